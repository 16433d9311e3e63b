"""Exogenous columns as instruments, at lags spread over their whole memory.

A column that no action affects, such as a leader's speed, moves the states and is unrelated to
noise of any memory. Its last few values are nearly equal, and so move the states in one direction
only. Values far apart move each in its own way.
"""

from causalseq.diagnosis.findings import Findings, Note
from causalseq.methods.by_route import by_route
from causalseq.methods.estimate import Estimate
from causalseq.methods.method import Problem
from causalseq.stats.route import Route, present_state, spread_lags, terms


def by_exogenous(problem: Problem, method: str, findings: Findings) -> Estimate:
    """The most precise spread of lags. The log must have exogenous columns."""
    demos, names = problem.demos, problem.demos.exogenous_names
    routes = [Route(present_state(demos), terms(names, lags)) for lags in spread_lags(demos)]
    return by_route(problem, method, routes, findings.adding(Note("exogenous", names=names)))
