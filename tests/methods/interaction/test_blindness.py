"""No learner sees a reward or a latent variable: changing them alters not one bit of a fit."""

import numpy as np
import numpyro.distributions as dist
import pytest

import causalseq as cs
from tests.methods.interaction.worlds import Corridor, arrays_of, corridor_log

METHODS = [cs.DAgger(rounds=2), cs.GAIL(rounds=2), cs.MaxEntIRL(rounds=2)]
MODEL = cs.Model(
    cs.Graph.parse(
        "s[t-1] -> s[t] <- a[t-1]; z -> {s[t] a[t] r[t]}; s[t] -> a[t] -> r[t]; z [latent]"
    ),
    # The expert acts on the sign of z, so a new scale changes z and nothing that is observed.
    mechanisms={
        "z": lambda v: dist.Normal(0.0, v["scale"]),
        "s": lambda v: dist.Bernoulli(0.2 + 0.6 * (v["a[t-1]"] == (v["z"] > 0))),
        "a": lambda v: dist.Bernoulli(0.1 + 0.8 * (v["z"] > 0)),
        "r": lambda v: v["pay"] * (v["a[t]"] == (v["z"] > 0)),
    },
    priors={"scale": 1.0, "pay": 1.0},
    reward="r",
)


def same(first, second):
    ours, theirs = arrays_of(first.policy), arrays_of(second.policy)
    return all(np.array_equal(ours[name], theirs[name]) for name in ours)


def test_in_a_model():
    """All methods get their episodes from one simulation. DAgger's also hold labels."""
    random = np.random.default_rng(0)
    demos = cs.Demonstrations.from_arrays(*random.integers(2, size=(2, 10, 10)), discrete=True)

    def fit(model, seed=0):
        options = {"policy": cs.Tabular(), "env": model.env, "expert": model.expert, "seed": seed}
        return cs.fit(demos, METHODS[0], **options)

    poisoned = MODEL.do(pay=-1e30, scale=1e30)
    assert same(fit(MODEL), fit(poisoned))
    assert not same(fit(MODEL), fit(MODEL, seed=1))


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_in_gymnasium(method):
    plain, poisoned = (
        cs.fit(corridor_log(), method, policy=cs.Tabular(), env=env, expert=lambda o, i: i["best"])
        for env in (Corridor(), Corridor(reward=np.nan, secret=np.nan))
    )
    assert same(plain, poisoned)
