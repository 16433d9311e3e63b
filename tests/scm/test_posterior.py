import arviz_stats
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.infer import Predictive
from numpyro.infer.util import log_density
from scipy import special, stats

import causalseq as cs
from models import lqg
from tests.scm.examples import BANDIT, LQG, REGULATOR


def density(program, values, **arguments):
    return float(jax.jit(lambda: log_density(program, (), arguments, values)[0])())


def test_nuts_recovers_the_bandit_with_its_context_summed_out():
    demos = BANDIT.demonstrate(30, 40)
    unknown = BANDIT.do(expert_error=dist.Uniform(0, 0.5), observation_error=dist.Uniform(0, 0.5))
    tree = unknown.infer(demos, draws=600, warmup=150, chains=2)
    for name, truth in {"expert_error": 0.2, "observation_error": 0.3}.items():
        draws = tree["posterior"][name]
        assert abs(draws.mean() - truth) < 3 * draws.std() < 0.06
        assert arviz_stats.rhat(tree)[name] < 1.01
    assert not tree["sample_stats"]["diverging"].any()

    first = tree["posterior"].dataset.isel(chain=0, draw=0)
    errs, flips = float(first["expert_error"]), float(first["observation_error"])
    right = demos.actions.reshape(30, 40, 1) == np.arange(3)
    truthful = right[:, :-1] == demos.states.reshape(30, 40, 1)[:, 1:]
    joint = np.log(np.where(right, 1 - errs, errs / 2)).sum(1)
    joint += np.log(np.where(truthful, 1 - flips, flips)).sum(1)
    expected = special.logsumexp(joint - np.log(3), axis=1)
    np.testing.assert_allclose(tree["log_likelihood"]["log"][0, 0], expected, rtol=1e-5)


def test_nuts_gives_the_conjugate_posterior_through_a_sampled_latent_variable():
    mechanisms = {
        "s": dist.Normal(),
        "b": dist.Normal(),
        "a": lambda v: dist.Normal(v["k"] * v["s[t]"] + v["b"], 1.0),
    }
    graph = cs.Graph.parse("s[t] -> a[t] <- b; b [latent]")
    model = cs.Model(graph, mechanisms, priors={"k": dist.Normal()})
    s, a = np.array([1.0, 2.0, 3.0]), np.array([2.0, 1.0, 4.0])
    tree = model.infer(cs.Demonstrations.from_arrays([s], [a]), draws=1000, warmup=200, chains=2)
    weighted = np.linalg.solve(np.eye(3) + 1, s)
    precision, draws = 1 + weighted @ s, tree["posterior"]["k"]
    assert float(draws.mean()) == pytest.approx(weighted @ a / precision, abs=0.04)
    assert float(draws.std()) == pytest.approx(precision**-0.5, rel=0.1)
    assert (draws[0] != draws[1]).all()


def test_predictive_draws_follow_the_model():
    model = lqg.model(process_noise=0.5)
    drawn = Predictive(model.program(2000, 3), num_samples=2)(jax.random.key(0))
    s, a = (np.swapaxes(drawn[name], 1, 2).reshape(4000, 3, -1) for name in "sa")
    np.testing.assert_allclose(s[:, 0].std(0), 1, rtol=0.05)
    np.testing.assert_allclose((a - s @ lqg.K.T).var(0), 2, rtol=0.08)
    assert np.std(s[:, 1:] - s[:, :-1] @ lqg.A.T - a[:, :-1] @ lqg.B.T) == pytest.approx(0.5, 0.03)


def test_conditioning_by_a_handler_and_by_a_log_give_the_density():
    drawn = REGULATOR.sample(4, 400)
    s, a = drawn["s"].values, drawn["a"].values
    values = {"gain": -0.4, "scale": 0.7}
    expected = stats.norm(-0.4 * s, 0.7).logpdf(a).sum() + stats.halfnorm.logpdf(0.7)
    demos = REGULATOR.demonstrate(4, 400)
    assert density(REGULATOR.program, values, demos=demos) == pytest.approx(expected, rel=1e-4)
    conditioned = handlers.condition(REGULATOR.program, {"a": jnp.array(a.T), "s[0]": s[:, 0]})
    expected += stats.norm.logpdf(s[:, 0]).sum()
    assert density(conditioned, values, episodes=4, steps=400) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("through", ["u[t-1] -> a[t]", "u[t] -> w[t]; w[t-1] -> a[t]; w [latent]"])
def test_continuous_latent_variables_are_sampled_and_gaps_are_skipped(through):
    graph = cs.Graph.parse(f"s[t] -> a[t] <- b; {through}; u [latent]; b [latent]")
    carried = "w" if "w" in through else "u"
    mechanisms = {
        "s": dist.Normal(),
        "u": dist.Normal(),
        "w": lambda v: v["u[t]"],
        "b": dist.HalfNormal(),
        "a": lambda v: dist.Normal(v["k"] * v["s[t]"] + v["b"] + v[f"{carried}[t-1]"], 1.0),
    }
    model = cs.Model(
        graph, {n: mechanisms[n] for n in graph.variables}, priors={"k": dist.Normal()}
    )
    s, a, u = np.array([1.0, np.nan, 3.0]), np.array([0.5, 1.0, 2.0]), np.array([0.1, -0.2, 0.3])
    values = {"k": 0.5, "b": jnp.array([0.4]), "u": u[None], "u[-1]": jnp.array([0.7])}
    before = [0.7 * (carried == "u"), *u[:-1]]
    expected = np.nansum(stats.norm(0.5 * s + 0.4 + before).logpdf(a)) + stats.halfnorm.logpdf(0.4)
    expected += stats.norm.logpdf([0.5, *u, *[0.7] * (carried == "u")]).sum()
    program = model.program(demos=cs.Demonstrations.from_arrays([s], [a]))
    assert density(program, values) == pytest.approx(expected, rel=1e-5)
    trace = handlers.trace(handlers.substitute(program, values)).get_trace()
    assert not trace["b"]["fn"].support(jnp.array([-1.0]))


def test_inference_says_what_it_lacks():
    demos = LQG.demonstrate(4, 30)
    with pytest.raises(cs.InputError, match="no unknown parameter"):
        LQG.infer(demos)
    with pytest.raises(cs.InputError, match="state has 1 numbers"):
        REGULATOR.infer(demos)
    exact = REGULATOR.do(a=lambda v: v["gain"] * v["s[t]"])
    with pytest.raises(cs.InputError, match="needs a distribution on 'a'"):
        exact.infer(REGULATOR.demonstrate(4, 400))
