"""nutpie's trace as `pymc.sample` gives it: a `DataTree` in PyMC 6, and an `InferenceData` in PyMC 5."""

from typing import Any

import numpy as np
import pymc
import xarray
from pymc.backends import arviz

#: PyMC's names for the statistics that nutpie has under others.
_STATISTICS = {"lp": "logp", "tree_depth": "depth", "acceptance_rate": "mean_tree_accept"}


def as_pymcs(trace: Any, model: pymc.Model, keeps_transformed: bool) -> None:
    """Gives a trace the model's data and PyMC's names, and cuts it to the draws that were made."""
    is_tree = isinstance(trace, xarray.DataTree)
    posterior, statistics = (x.to_dataset() if is_tree else x for x in (trace.posterior, trace.sample_stats))
    transformed = [model.rvs_to_values[x].name for x in model.free_RVs if model.rvs_to_transforms[x]]
    posterior = posterior.drop_vars([] if keeps_transformed else transformed, errors="ignore")
    statistics = statistics.assign({pymcs: statistics[name] for pymcs, name in _STATISTICS.items()})
    made = _largest_block(statistics["lp"].notnull().sum("draw").values)
    groups = {"posterior": posterior.isel(made), "sample_stats": statistics.isel(made)}
    coords, dims = arviz.coords_and_dims_for_inferencedata(model)
    without_draws = {"sample_dims" if is_tree else "default_dims": list[str]()}
    for name, find in {
        "observed_data": arviz.find_observations,
        "constant_data": arviz.find_constants,
    }.items():
        groups[name] = arviz.dict_to_dataset(find(model), coords=coords, dims=dims, **without_draws)
    for name, group in groups.items():
        if is_tree:
            trace[name] = xarray.DataTree(group)
        elif name in trace:
            setattr(trace, name, group)
        elif group:
            trace.add_groups({name: group})


def _largest_block(lengths: np.ndarray) -> dict[str, np.ndarray | slice]:
    """The most draws that chains of one length hold. After Ctrl-C their lengths differ."""
    length = max(lengths, key=lambda n: n * np.sum(lengths >= n))
    return {"chain": np.flatnonzero(lengths >= length), "draw": slice(length)}
