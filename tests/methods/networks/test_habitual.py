from functools import cache

import numpy as np

import causalseq as cs
from analyses.habitual import curved_log


@cache
def fitted():
    demos, truth = curved_log(0)
    return cs.fit(demos, policy=cs.Dynamic(cs.MLP(width=32))), truth


def error(policy, demos, truth):
    return np.sqrt(np.mean((policy.predict(demos) - truth) ** 2))


def test_a_network_takes_a_delay_inertia_and_limits(tmp_path):
    fit, truth = fitted()
    draws, demos = fit.posterior["posterior"], fit.demos
    assert (fit.verdict, int(draws["delay"].median())) == ("identified", 3)
    assert abs(draws["inertia"].mean() - 0.6) < 0.08
    own = error(fit.policy, demos, truth)
    assert own < draws["policy_error"].quantile(0.995)
    assert own < min(error(fit.bc, demos, truth) / 4, error(cs.fit(demos).policy, demos, truth) / 2)
    assert abs(draws["bc_error"].mean() / error(fit.bc, demos, truth) - 1) < 0.15

    agent = fit.policy.start()
    acted = [agent(state) for state in demos.states[:30]]
    fit.save(tmp_path)
    np.testing.assert_allclose(cs.load(tmp_path).policy.predict(demos)[:30], acted, atol=1e-5)
