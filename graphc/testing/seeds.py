"""The seed that makes random tests repeatable."""

from __future__ import annotations

import numpy as np

from graphc.config import config


def fetch_seed(pseed: int | None = None) -> int:
    """The seed for a test: `pseed` if it is given, and else the setting `unittests.rseed`."""
    return int(config.unittests.rseed if pseed is None else pseed)


def seed_rng(pseed: int | None = None) -> int:
    """Seeds NumPy's global generator with `fetch_seed(pseed)`, and returns that seed."""
    seed = fetch_seed(pseed)
    np.random.seed(seed)
    return seed
