"""PyMC's models: their densities against PyMC's own, and their posteriors against those known exactly."""

import ctypes
import os
import signal

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from pytensor.graph import Op

import graphc.pymc
from graphc.pytensor import PythonOpWarning

pytestmark = pytest.mark.filterwarnings("error::graphc.pytensor.PythonOpWarning")
Y = np.random.default_rng(0).normal(1.5, 1, 40)
GROUPS = np.arange(40) % 4
QUICKLY = {"draws": 400, "tune": 300, "chains": 2, "progressbar": False, "random_seed": 1}
IN_GRAPHC = {"mode": "GRAPHC"}


def density_at(compiled, point):
    """The status, the density and the gradient, called as nutpie calls them."""
    address = ctypes.c_void_p
    f = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[address] * 4)(compiled.compiled_logp_func.address)
    density, gradient = np.zeros(()), np.zeros(len(point))
    status = f(len(point), *[x.ctypes.data for x in (point, gradient, density, compiled.user_data)])
    return status, density, gradient


def hierarchy():
    spread, weights = pm.HalfCauchy("spread", 1), pm.Dirichlet("weights", np.ones(4))
    effects = pm.ZeroSumNormal("effects", spread, shape=4)
    pm.StudentT("y", pm.Gamma("nu", 2, 0.1), mu=effects[GROUPS], sigma=weights[GROUPS], observed=Y)
    pm.NegativeBinomial("counts", mu=pt.exp(effects[GROUPS]), alpha=spread, observed=GROUPS)


def mixture():
    centres = pm.Normal("centres", shape=2, transform=pm.distributions.transforms.ordered, initval=[0, 1])
    pm.NormalMixture("y", pm.Dirichlet("w", [1, 1]), centres, 1, observed=Y)
    pm.Censored("z", pm.Normal.dist(centres[0], 2), lower=0, upper=2, observed=Y.clip(0, 2))
    pm.OrderedLogistic("grades", Y, centres, observed=GROUPS % 3, compute_p=False)


def matrices():
    factor, _, _ = pm.LKJCholeskyCov("factor", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
    pm.MvNormal("pairs", pm.Normal("mean", shape=2), chol=factor, observed=Y.reshape(-1, 2))
    process = pm.gp.Marginal(cov_func=pm.gp.cov.Matern52(1, pm.Gamma("length", 2, 1)))
    process.marginal_likelihood("y", np.arange(40.0)[:, None], Y, pm.HalfNormal("noise"))


def series():
    rho, sigma = pm.Uniform("rho", -1, 1, shape=2), pm.HalfNormal("sigma")
    pm.AR("x", rho, sigma=sigma, init_dist=pm.Normal.dist(), observed=Y)
    pm.GARCH11("y", sigma, pm.Beta("a", 2, 5), pm.Beta("b", 2, 5), 1.0, observed=Y)


@pytest.mark.parametrize("define", [hierarchy, mixture, matrices, series])
def test_the_density_and_its_gradient_are_pymcs(define, rng):
    with pm.Model() as model:
        define()
    compiled = graphc.pymc.compile_model(model)
    point = rng.normal(0, 0.3, compiled.n_dim)
    status, *found = density_at(compiled, point)
    f = model.logp_dlogp_function(ravel_inputs=True, mode=Mode("py", None))
    f.set_extra_values({})
    assert status == 0
    np.testing.assert_allclose(np.hstack(found), np.hstack(f(point)), 1e-9, 1e-10)


def conjugate():
    """The posterior of `mean` is normal, with the mean `y.sum() / (n + 1)` and the variance `1 / (n + 1)`."""
    with pm.Model(coords={"side": ["left", "right"]}) as model:
        mean, y = pm.Normal("mean"), pm.Data("data", Y)
        pm.HalfNormal("scale", dims="side")
        pm.Deterministic("residuals", y - mean)
        pm.Normal("y", mean, observed=y)
    return model


def assert_posterior(trace, y=Y):
    draws, sd = trace.posterior["mean"].values, (len(y) + 1) ** -0.5
    assert abs(draws.mean() - y.sum() / (len(y) + 1)) < 0.25 * sd
    assert 0.85 * sd < draws.std() < 1.15 * sd


def test_sample_gives_what_pymc_gives():
    model = conjugate()
    trace = graphc.pymc.sample(
        **QUICKLY, target_accept=0.9, model=model, idata_kwargs={"log_likelihood": True}
    )
    assert_posterior(trace)
    posterior = trace.posterior
    assert set(posterior.data_vars) == {"mean", "scale", "residuals"}
    assert posterior["scale"].sel(side="left").shape == trace.sample_stats["diverging"].shape == (2, 400)
    assert trace.sample_stats["lp"].shape == (2, 400)
    np.testing.assert_allclose(posterior["residuals"], Y - posterior["mean"].values[..., None])
    np.testing.assert_array_equal(trace.observed_data["y"], Y)
    assert trace.log_likelihood["y"].shape == (2, 400, 40)
    again = graphc.pymc.sample(**QUICKLY, target_accept=0.9, model=model)
    np.testing.assert_array_equal(again.posterior["mean"], posterior["mean"])
    predicted = pm.sample_posterior_predictive(trace, model, progressbar=False, compile_kwargs=IN_GRAPHC)
    assert abs(predicted.posterior_predictive["y"].mean() - posterior["mean"].mean()) < 0.05


def test_other_data_of_any_length_leave_the_first_model_as_it_is():
    compiled = graphc.pymc.compile_model(conjugate())
    for y, variant in [(y, compiled.with_data(data=y)) for y in (-Y, Y[:7])] + [(Y, compiled)]:
        trace = nutpie.sample(variant, draws=400, chains=2, seed=1, progress_bar=False)
        assert_posterior(trace, y)
        assert trace.posterior["residuals"].shape == (2, 400, len(y))
    with pytest.raises(KeyError, match="named 'date'"):
        compiled.with_data(date=Y)


def test_a_failed_check_or_factorisation_rejects_the_proposal():
    with pm.Model() as model:
        sigma, rho = pm.Normal("sigma", 1, 1), pm.Normal("rho", 0, 0.7)
        pm.Normal("y", 0, sigma, observed=0.5)
        pm.MvNormal("pair", 0, cov=pt.stack([[1, rho], [rho, 1]]), observed=[0.1, 0.2])
    compiled = graphc.pymc.compile_model(model)
    for point in np.array([[-1.0, 0], [1, 2]]):
        status, density, _ = density_at(compiled, point)
        assert status > 0 or density == -np.inf
    posterior = nutpie.sample(compiled, draws=300, chains=2, seed=1, progress_bar=False).posterior
    assert posterior["sigma"].min() > 0
    assert abs(posterior["rho"]).max() < 1


class Copy(Op):
    """An Op in Python, which can press Ctrl-C."""

    itypes = otypes = (pt.dscalar,)
    calls_until_interrupt = -1

    def perform(self, node, inputs, outputs):
        self.calls_until_interrupt -= 1
        if self.calls_until_interrupt == 0:
            os.kill(os.getpid(), signal.SIGINT)
        outputs[0][0] = inputs[0].copy()

    def L_op(self, inputs, outputs, gradients):
        return gradients


def test_a_model_with_a_python_op_samples_and_ctrl_c_keeps_the_draws():
    copy = Copy()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background ignores it.
    with pm.Model(), pytest.warns(PythonOpWarning, match="Copy"):
        pm.Normal("y", copy(pm.Normal("mean")), observed=Y)
        assert_posterior(graphc.pymc.sample(**QUICKLY))
        copy.calls_until_interrupt = 8000
        trace = graphc.pymc.sample(**QUICKLY | {"draws": 10**5, "cores": 2})
    assert 100 < trace.posterior.sizes["draw"] < 10**5
    assert np.isfinite(trace.posterior["mean"]).all()


def test_a_discrete_model_goes_to_pymcs_steppers(monkeypatch):
    monkeypatch.setattr("pytensor.link.numba.linker.NumbaLinker.jit_compile", None)
    with pm.Model():
        pm.Normal("y", pm.Bernoulli("side", 0.5) + pm.Normal("noise", 0, 0.01), observed=1.0)
        trace = graphc.pymc.sample(**QUICKLY, cores=1, compute_convergence_checks=False)
        with pytest.raises(ValueError, match="continuous"):
            graphc.pymc.compile_model()
    assert abs(trace.posterior["side"].mean() - 1 / (1 + np.exp(-0.5))) < 0.07


def test_the_prior_the_mode_and_advi():
    with conjugate():
        prior = pm.sample_prior_predictive(2000, random_seed=1, compile_kwargs=IN_GRAPHC)
        with pytensor.config.change_flags(mode=graphc.pytensor.GRAPHC):
            mode = pm.find_MAP(progressbar=False)
        fitted = pm.fit(8000, progressbar=False, random_seed=1, compile_kwargs=IN_GRAPHC)
    assert abs(prior.prior_predictive["y"].std() - 2**0.5) < 0.05
    assert mode["mean"] == pytest.approx(Y.sum() / 41, abs=1e-4)
    assert fitted.mean.eval(mode="GRAPHC")[0] == pytest.approx(Y.sum() / 41, abs=0.1)
