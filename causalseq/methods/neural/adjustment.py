"""Adjustment for a network: `action = π(state) + g(given) + noise`, with both parts learned."""

from __future__ import annotations

from causalseq.inference.moments import unexplained
from causalseq.inference.routes import Route
from causalseq.methods.neural.critic import given_features
from causalseq.methods.neural.learner import Learner, Solution
from causalseq.methods.neural.regression import regress_beside


def adjust(learner: Learner, route: Route) -> Solution:
    sample = learner.sample
    _, rows = sample.lagged(route.given)
    given = given_features(sample, route.given, learner.basis, rows)[:, 1:]
    controls = sample.spread_out(given, rows)
    network, _ = regress_beside(sample, learner.start, controls, rows, "Adjusting").finished(rows)
    return learner.regressed(network, rows, lambda _, columns: unexplained(columns, given))
