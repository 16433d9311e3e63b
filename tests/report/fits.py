"""Small fits of every shape that a report meets. Each is made once, and none needs JAX."""

from dataclasses import replace
from functools import cache

import numpy as np

import causalseq as cs
from causalseq.diagnosis.findings import Findings
from causalseq.diagnosis.wording import Diagnosis
from causalseq.methods.estimate import Estimate, Posterior
from causalseq.methods.method import Problem
from causalseq.report.pages import page
from causalseq.results.building import build_fit

GAIN = np.array([-0.9, 0.4])
AWKWARD = ("<b>x", "$a^$", "=1+1 速度\x07")


def loop(order=2, episodes=20, steps=150, state=("gap", "speed"), action="push", curve=0.0):
    """A closed loop whose action noise is the sum of `order` + 1 equal shocks."""
    random = np.random.default_rng(0)
    shocks = random.normal(size=(episodes, steps + order))
    states, actions = np.zeros((episodes, steps, 2)), np.zeros((episodes, steps))
    now = random.normal(size=(episodes, 2))
    for t in range(steps):
        states[:, t] = now
        noise = shocks[:, t : t + order + 1].sum(1)
        actions[:, t] = now @ GAIN + curve * np.cos(now[:, 1]) + noise
        now = 0.9 * now + np.outer(actions[:, t], [0.2, 0]) + random.normal(size=now.shape)
    return cs.Demonstrations.from_arrays(states, actions, state=state, action=action)


@cache
def identified():
    return cs.fit(loop(), cs.DoubIL(lag=2))


@cache
def weak():
    return cs.fit(loop(), cs.DoubIL(lag=40))


@cache
def awkward():
    """Cloning of a confounded log, with names that markup and mathtext would take for their own."""
    fit = cs.fit(loop(state=AWKWARD[:2], action=AWKWARD[2]), cs.BC())
    suggested = tuple(f"{name}[t-2]" for name in AWKWARD[:2])
    return replace(
        fit,
        diagnosis=replace(fit.diagnosis, suggested_state=suggested, warnings=AWKWARD),
        graph=cs.Graph.parse('"</textarea><b>x" -> "$a^$"'),
    )


@cache
def wide():
    """26 states and 26 actions, in which joint 7 follows joint 19 and nothing else matters."""
    random = np.random.default_rng(0)
    states, actions = random.normal(size=(2, 12, 100, 26))
    actions[..., 7] += 3 * states[..., 19]
    state, action = ([f"{kind}.kRightHandJoint{i}" for i in range(26)] for kind in ("seen", "sent"))
    demos = cs.Demonstrations.from_arrays(states, actions, state=state, action=action)
    return cs.fit(demos, cs.BC())


@cache
def html(make):
    """The report of one of the fits above. Its pictures take a second to draw."""
    return page(make())


def bare(policy, demos):
    """A fit with no verdict, posterior, graph or cloned policy, as online methods give."""
    return cs.Fit(policy, "DAgger", demos, Diagnosis(None, "It was learned by asking the expert."))


def sampled(apart=0.0, divergences=0):
    """A fit whose draws are laid out as four chains. One chain's error is moved `apart`."""
    import xarray as xr

    fit, random = identified(), np.random.default_rng(0)
    experts = replace(
        fit._experts,
        gains=random.permutation(fit._experts.gains[0]).reshape(4, -1, 1, 2),
        intercepts=random.permutation(fit._experts.intercepts[0]).reshape(4, -1, 1),
    )
    experts.gains[0] += apart
    samples, lags = ("chain", "draw"), {"residual_lag": [1, 2, 3]}
    dimensions, name = ("action", "residual_lag"), "residual_autocorrelation"
    simulated = np.array([0.6, 0.3, 0.0]) + 0.1 * random.normal(size=(4, 1000, 1, 3))
    groups = {
        "sample_stats": xr.Dataset(
            {"diverging": (samples, np.arange(4000).reshape(4, -1) < divergences)}
        ),
        "observed_data": xr.Dataset({name: (dimensions, [[0.6, 0.3, 0.5]])}, lags),
        "posterior_predictive": xr.Dataset({name: (samples + dimensions, simulated)}, lags),
    }
    gains = {"coefficients": (("action", "state"), experts.gains)}
    gains["intercepts"] = ("action",), experts.intercepts
    posterior = Posterior(experts, None, gains, {}, {"state": fit.demos.state_names}, groups)
    estimate = Estimate(fit.method, fit.policy, Findings(), posterior, fit.bc)
    return replace(fit, posterior=build_fit(cs.BC(), Problem(fit.demos), estimate).posterior)
