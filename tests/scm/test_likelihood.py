"""The summed-out likelihood, and draws of what it sums out, against independent answers."""

import itertools
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpyro.infer.util import log_density
from scipy import integrate, linalg, special, stats
from statsmodels.tsa.arima_process import arma_acovf

import causalseq as cs
from causalseq.scm.affine import AFFINE, CURVED, degrees
from causalseq.scm.elimination import make_plan
from causalseq.scm.likelihood import Likelihood
from causalseq.scm.logs import from_demonstrations
from causalseq.scm.marginal import Marginal
from causalseq.scm.unknowns import Unknowns
from causalseq.stats import kalman
from causalseq.testing import lagged_graphs, linear_models
from models import gusts, two_loads

LOADS = two_loads.model()
TRUTH = {"gain": -1.0, "trim": -0.4, "memory": 0.7, "scale": 0.5}


@jax.jit
def _totals(likelihood, parameters):
    return likelihood.each(lambda episode: episode.terms(parameters, {}).sum())


def by_episode(model, logged, parameters=None, **options):
    with jax.enable_x64(True):
        likelihood = Likelihood.of(model._system, logged, **options)
        assert not likelihood.sampled
        return np.asarray(_totals(likelihood, parameters or {}))


def drawn(model, logged, parameters, names, count=4000):
    """Posterior draws of some latent variables, in as many copies of one episode."""
    copies = {name: np.repeat(values, count, axis=0) for name, values in logged.items()}

    def read(entries, *_):
        return [entries[name].value for name in names]

    with jax.enable_x64(True):
        likelihood = Likelihood.of(model._system, copies)
        complete = jax.jit(lambda each: each.completed(parameters, {}, jax.random.key(0), read)[1])
        return map(np.asarray, complete(likelihood))


def dense_covariance(model, steps):
    """Of a linear model's observed values, by writing each as a sum of independent shocks."""
    graph, system, basis = model.graph, model._system, iter(np.eye(100))
    weights, rows = iter(np.asarray(system.settings["weights"], float)), {}
    edges = {v.name: [(p, next(weights)) for p in v.parents] for v in graph.variables.values()}

    def row(name, step):
        variable = graph.variables[name]
        at = name, step if variable.indexed else None
        if at not in rows:
            if variable.indexed and step < 0 and variable.parents:
                return np.zeros(100)
            parents = sum(w * row(p.name, step - (p.lag or 0)) for p, w in edges[name])
            rows[at] = parents + (np.zeros(100) if variable.deterministic else next(basis))
        return rows[at]

    seen = [v for v in graph.variables.values() if not v.latent]
    loadings = np.array([row(v.name, t) for v in seen for t in range(steps if v.indexed else 1)])
    return seen, loadings @ loadings.T


@settings(max_examples=6)
@given(lagged_graphs(max_variables=4).flatmap(linear_models))
def test_the_likelihood_of_a_random_linear_model_is_the_dense_gaussians(model):
    seen, covariance = dense_covariance(model, steps=6)
    assume(len(seen) < len(model.graph.variables) and np.linalg.cond(covariance) < 1e8)
    sample = model.sample(2, 6)
    logged = {v.name: sample[v.name].values.astype(float) for v in seen}
    flat = np.hstack([logged[v.name][:, : 6 if v.indexed else 1] for v in seen])
    expected = stats.multivariate_normal(cov=covariance).logpdf(flat)
    np.testing.assert_allclose(by_episode(model, logged, required=logged), expected, rtol=1e-6)


def _first_noise(v):
    phi, theta = v["phi"], v["theta"]
    variance = (1 + 2 * phi * theta + theta**2) / (1 - phi**2)
    covariance = jnp.array([[variance, theta], [theta, theta**2 + 1e-13]])
    return dist.MultivariateNormal(jnp.zeros(2), v["scale"] ** 2 * covariance)


ARMA = cs.Model(
    cs.Graph.parse("s[t] -> a[t] <- n[t] <- {n[t-1] e[t]}; {n e} [latent]"),
    {
        "s": dist.Normal(),
        "e": lambda v: dist.Normal(0.0, v["scale"]),
        "n": lambda v: (
            jnp.array([v["phi"] * v["n[t-1]"][0] + v["n[t-1]"][1], 0.0])
            + jnp.array([1.0, v["theta"]]) * v["e[t]"]
        ),
        "a": lambda v: 2 * v["s[t]"] + v["n[t]"][0],
    },
    initial={"n": _first_noise},
    priors=dict.fromkeys(("phi", "theta", "scale"), dist.Uniform(0.1, 0.9)),
)


@settings(max_examples=12)
@given(st.floats(0.1, 0.95), st.floats(0.1, 1.0), st.sampled_from([1e-6, 1.0, 1e5]), st.booleans())
def test_the_likelihood_of_arma_noise_is_the_noise_models(phi, theta, scale, gap):
    s, noise = scale * np.random.default_rng(0).normal(size=(2, 3, 30))
    kept = np.arange(30) != (11 if gap else -1)
    logged = {"s": s, "a": np.where(kept, 2 * s + noise, np.nan)}
    ours = by_episode(ARMA, logged, {"phi": phi, "theta": theta, "scale": scale})
    covariance = linalg.toeplitz(arma_acovf([1, -phi], [1, theta], 30, scale**2))[kept][:, kept]
    np.testing.assert_allclose(
        ours, stats.multivariate_normal(cov=covariance).logpdf(noise[:, kept]), 1e-7
    )
    if not gap:
        with jax.enable_x64(True):
            theirs = _noise_model(np.array([phi]), np.array([theta]), scale, noise.T[..., None])
            np.testing.assert_allclose(ours, np.asarray(theirs).sum(0), 1e-7)


@jax.jit
def _noise_model(phi, theta, scale, noise):
    return kalman.log_densities(kalman.arma(phi, theta, scale), noise, 0 * noise)


def under_each_load(s, a):
    """(context,) log joint densities of one episode of LOADS, and each one's noise."""
    covariance = 0.25 / 0.51 * linalg.toeplitz(0.7 ** np.arange(len(a)))
    noises = [a + s + 0.4 * c for c in (0, 1)]
    moves = [stats.norm(0.8 * s[:-1] + 0.3 * a[:-1] + 0.2 * c, 0.3).logpdf(s[1:]) for c in (0, 1)]
    joint = stats.multivariate_normal(cov=covariance).logpdf(noises) + np.sum(moves, 1) - np.log(2)
    return joint, noises


def test_a_context_and_a_chain_are_summed_out_together_in_episodes_of_any_length():
    sample = LOADS.do(**TRUTH).sample(3, 9)
    s, a = ([x[:n].astype(float) for x, n in zip(sample[k].values, (9, 4, 6))] for k in "sa")  # noqa: B905
    logged = from_demonstrations(LOADS._system, cs.Demonstrations.from_arrays(s, a))
    expected = [special.logsumexp(under_each_load(*each)[0]) for each in zip(s, a, strict=True)]
    np.testing.assert_allclose(by_episode(LOADS, logged, TRUTH), expected, rtol=1e-6)

    joint, noises = under_each_load(s[0][:2], a[0][:2])
    first = {name: values[:1, :2] for name, values in logged.items()}
    c, u = drawn(LOADS, first, TRUTH, ["c", "u[t]"])
    assert 0.03 < c.mean() == pytest.approx(special.softmax(joint)[1], abs=0.025)
    np.testing.assert_allclose(u, np.array(noises)[c[:, 0]], atol=1e-6)


def test_the_program_of_an_action_that_is_a_sum_has_its_shocks_summed_out():
    s, a = np.random.default_rng(0).normal(size=(2, 5))
    program = gusts.model().program(demos=cs.Demonstrations.from_arrays([s], [a]))
    density = jax.jit(lambda: log_density(program, (), {}, {"gain": -2.0, "gust": 1.0})[0])()
    expected = stats.multivariate_normal(cov=linalg.toeplitz([2, 1, 0, 0, 0])).logpdf(a + 2 * s)
    expected += stats.norm(0, 0.6).logpdf(0) + stats.lognorm(0.5).logpdf(1)
    assert float(density) == pytest.approx(expected, rel=1e-5)


def test_a_chain_that_is_read_with_noise_is_drawn_from_its_smoothed_posterior():
    model = cs.Model(
        cs.Graph.parse("x[t-1] -> x[t] -> a[t] <- s[t]; x [latent]"),
        {
            "s": dist.Normal(),
            "x": lambda v: dist.Normal(v["x[t-1]"], 1.0),
            "a": lambda v: dist.Normal(v["s[t]"] * v["x[t]"], v["k"]),
        },
        priors={"k": dist.HalfNormal()},
    )
    s, a = np.array([1.0, -2.0, 0.5, 1.0]), np.array([1.0, -3.0, 2.0, 0.0])
    (x,) = drawn(model, {"s": s[None], "a": a[None]}, {"k": 1.0}, ["x[t]"])
    covariance = np.linalg.inv(
        np.linalg.inv(np.minimum.outer(*[np.arange(1, 5)] * 2)) + np.diag(s**2)
    )
    np.testing.assert_allclose(x.mean(0), covariance @ (s * a), atol=0.05)
    np.testing.assert_allclose(np.cov(x.T), covariance, atol=0.05)


def test_a_discrete_chain_is_drawn_from_its_smoothed_posterior():
    model = cs.Model(
        cs.Graph.parse("x[t-1] -> x[t] -> a[t] <- s[t]; x [latent]"),
        {
            "s": dist.Normal(),
            "x": lambda v: dist.Bernoulli(jnp.where(v["x[t-1]"] == 1, 0.9, 0.3)),
            "a": lambda v: dist.Normal(v["x[t]"], v["k"]),
        },
        initial={"x": dist.Bernoulli(0.5)},
        priors={"k": dist.HalfNormal()},
    )
    a, paths = np.array([0.2, 1.1, -0.4]), np.array(list(itertools.product((0, 1), repeat=3)))
    moves = np.array([[0.7, 0.3], [0.1, 0.9]])[paths[:, :-1], paths[:, 1:]]
    exact = moves.prod(1) * stats.norm(paths, 0.7).pdf(a).prod(1)
    (x,) = drawn(model, {"s": np.zeros((1, 3)), "a": a[None]}, {"k": 0.7}, ["x[t]"])
    np.testing.assert_allclose(np.bincount(x @ [4, 2, 1]) / len(x), exact / exact.sum(), atol=0.02)


@pytest.mark.parametrize("centred", [False, True])
def test_quadrature_integrates_a_latent_constant_that_enters_through_a_curve(centred):
    model = cs.Model(
        cs.Graph.parse("s[t] -> a[t] <- b; b [latent]"),
        {
            "s": dist.Normal(),
            "b": lambda v: dist.LogNormal(0.0, v["spread"]),
            "a": lambda v: dist.Bernoulli(logits=v["b"] * v["s[t]"]),
        },
        priors={"spread": dist.LogNormal(0.0, 0.3)},
    )
    logged = from_demonstrations(model._system, model.demonstrate(3, 150))
    with jax.enable_x64(True):
        likelihood = Likelihood.of(model._system, logged)
        likelihood = replace(
            likelihood, non_centred=frozenset() if centred else likelihood.shiftable
        )
        unknowns, position = Unknowns.of(model._system, 0)[0], np.ones(1)
        marginal = Marginal(likelihood, unknowns).near(position)
        kept = np.tile(np.arange(150) < (120 if centred else 150), (3, 1))
        terms = jax.jit(lambda: marginal.terms(position, counted=kept if centred else None))
        ours = np.asarray(terms())[:, 0]
        spread = unknowns.named(position)[0]["spread"]

    def joint(z, s, a, level):
        terms = stats.bernoulli(special.expit(np.exp(z) * s)).logpmf(a)
        return np.exp(terms.sum() - level) * stats.norm(0, spread).pdf(z)

    for each in zip(logged["s"][:, kept[0]], logged["a"][:, kept[0]], ours, strict=True):
        grid = np.linspace(-7, 3, 201)
        assert integrate.trapezoid([joint(z, *each) for z in grid], grid) == pytest.approx(1, 0.01)


@pytest.mark.parametrize(
    ("function", "degree"),
    [
        (lambda x, k: jnp.sin(k) @ x / k[0] - x.mean(), AFFINE),
        (lambda x, k: jnp.where(k > 0, x, 2 * x[::-1]).at[0].set(x[1]), AFFINE),
        (lambda x, k: jnp.array([x[jnp.argmax(k)], 1.0]), AFFINE),
        (lambda x, k: jnp.clip(x, -1e9, 1e9), CURVED),
        (lambda x, k: x + (x > 1e9), CURVED),
        (lambda x, k: jnp.where(x > 0, x, x), CURVED),
        (lambda x, k: x[0] * x[1], CURVED),
        (lambda x, k: k / x, CURVED),
        (lambda x, k: x.astype(int), CURVED),
    ],
)
def test_only_what_is_affine_everywhere_counts_as_affine(function, degree):
    assert degrees(function, jnp.ones(2), jnp.ones(2)) == [degree]


@pytest.mark.parametrize(
    ("action", "summed"),
    [
        (lambda v: dist.Normal(v["k"] * v["u[t]"] + v["b"], 1.0), {"u", "b"}),
        (lambda v: dist.Normal(v["k"] + v["b"] * v["u[t]"], 1.0), {"u"}),
        (lambda v: dist.Normal(v["k"] + v["b"], jnp.exp(v["u[t]"])), {"b"}),
        (lambda v: dist.StudentT(3.0, v["k"] + v["u[t]"] + v["b"]), set()),
        (lambda v: dist.Normal(v["k"] + v["u[t]"] * v["x[t]"], 1.0), set()),
    ],
    ids=["sum", "product", "scale", "heavy tails", "switch"],
)
def test_what_the_filter_cannot_sum_exactly_is_sampled(action, summed):
    graph = cs.Graph.parse("{s[t] u[t] x[t] b} -> a[t]; {u b x} [latent]")
    mechanisms = dict.fromkeys("sub", dist.Normal()) | {"x": dist.Bernoulli(0.5), "a": action}
    model = cs.Model(graph, mechanisms, priors={"k": dist.Normal()})
    assert make_plan(model._system, ("s", "a"), ["k"]).gaussian.latent == summed
