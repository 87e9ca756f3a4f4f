"""`sample`: `pymc.sample` with graphc's code."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import nutpie
import pymc
import pytensor
from pymc.stats.convergence import log_warnings, run_convergence_checks

from graphc.pymc.for_nutpie import compile_model
from graphc.pymc.traces import as_pymcs
from graphc.pytensor import GRAPHC

_IN_GRAPHC = {"mode": "GRAPHC"}
#: With these values, an option of PyMC's own steppers asks for nothing that nutpie does not do.
_HARMLESS = {
    "init": ("auto", "jitter+adapt_diag"),
    "nuts_sampler": ("nutpie", None),
    "return_inferencedata": (True,),
    "step": (None,),
}


def sample(
    draws: int = 1000,
    *,
    tune: int | None = None,
    chains: int | None = None,
    cores: int | None = None,
    random_seed: int | Sequence[int] | np.random.Generator | None = None,
    progressbar: bool | str = True,
    quiet: bool = False,
    var_names: Sequence[str] | None = None,
    initvals: Mapping[Any, Any] | Sequence[Mapping[Any, Any]] | None = None,
    discard_tuned_samples: bool = True,
    compute_convergence_checks: bool = True,
    idata_kwargs: Mapping[str, Any] | None = None,
    model: pymc.Model | None = None,
    **options: Any,
) -> Any:
    """`pymc.sample`, with its arguments and its result. Ctrl-C gives the draws so far.

    A model of continuous variables is sampled by nutpie. `target_accept`, `max_treedepth` and what the dict
    `nuts` holds go to it. A model with discrete variables goes to PyMC's own steppers, in the mode "GRAPHC".
    So does a call with an option that only they have, such as `step`, `init` or `callback`.
    """
    model, idata_kwargs = pymc.modelcontext(model), dict(idata_kwargs or {})
    options = {name: value for name, value in options.items() if value not in _HARMLESS.get(name, ())}
    if {"backend", "compile_kwargs"} & options.keys() or options.pop("nuts_sampler", "pymc") != "pymc":
        raise TypeError("graphc.pymc.sample chooses the backend itself. For another, call pymc.sample.")
    others = dict(options)
    nuts = others.pop("nuts_sampler_kwargs", {}) | others.pop("nuts", {})
    nuts |= {name: others.pop(name) for name in ("target_accept", "max_treedepth") if name in others}
    if others or model.discrete_value_vars or isinstance(initvals, Sequence):
        # PyMC compiles some functions in the default mode, whatever it is asked for.
        with pytensor.config.change_flags(mode=GRAPHC):
            return pymc.sample(
                draws, tune=1000 if tune is None else tune, chains=chains, cores=cores, model=model,
                random_seed=random_seed, progressbar=progressbar, quiet=quiet, var_names=var_names,
                initvals=initvals, discard_tuned_samples=discard_tuned_samples, idata_kwargs=idata_kwargs,
                nuts_sampler="pymc", compute_convergence_checks=compute_convergence_checks,
                compile_kwargs=_IN_GRAPHC, **options,
            )  # fmt: skip

    likelihoods = idata_kwargs.pop("log_likelihood", False)
    keeps_transformed = idata_kwargs.pop("include_transformed", False)
    if idata_kwargs:
        raise TypeError(f"With nutpie, idata_kwargs cannot have {sorted(idata_kwargs)}.")
    compiled = compile_model(model, initial_points=initvals, var_names=var_names)
    start = time.perf_counter()
    trace = nutpie.sample(
        compiled,
        draws=draws,
        tune=None if tune is None else max(tune, 1),
        chains=chains or max(2, cores or 4),
        cores=cores,
        seed=int(np.random.default_rng(random_seed).integers(2**63)),
        save_warmup=not discard_tuned_samples,
        progress_bar=bool(progressbar) and not quiet,
        store_unconstrained=keeps_transformed,
        **{"maxdepth" if name == "max_treedepth" else name: value for name, value in nuts.items()},
    )
    as_pymcs(trace, model, keeps_transformed)
    trace.posterior.attrs["sampling_time"] = time.perf_counter() - start
    if likelihoods:
        names = None if likelihoods is True else likelihoods
        pymc.compute_log_likelihood(
            trace, var_names=names, model=model, progressbar=False, compile_kwargs=_IN_GRAPHC
        )
    if compute_convergence_checks and not quiet:
        log_warnings(run_convergence_checks(trace, model))
    return trace
