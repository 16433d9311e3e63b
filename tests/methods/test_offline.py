"""What an estimator that is written in one file gets from its base."""

import numpy as np
import pytest

import causalseq as cs
from causalseq.diagnosis.findings import Findings
from causalseq.methods.linear_estimates import linear_estimate
from causalseq.methods.offline import Offline
from tests import plant
from tests.codes import cause


class Careless(Offline):
    def _linear(self, problem):
        weights = problem.cloning.point()
        draws = weights + np.random.default_rng(0).normal(0, 0.01, (100, *weights.shape))
        return linear_estimate(problem, "Careless", weights, draws, Findings())


def test_one_that_tests_nothing_is_never_identified():
    fit = cs.fit(plant.log(steps=30), Careless())
    assert (fit.verdict, cause(fit)) == ("weak", "assumptions_tested")


def test_one_that_cannot_follow_a_graph_refuses_it():
    with pytest.raises(cs.InputError, match="does not read a graph"):
        cs.fit(plant.log(steps=30), Careless(), graph=cs.Graph.parse("s -> a; s <-> a"))
