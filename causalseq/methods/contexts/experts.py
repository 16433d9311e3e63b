"""Each context's expert, for continuous actions.

Once every episode has its context, the log is an ordinary one. So it goes to the offline routes,
and noise that lasts is dealt with as it is anywhere else.
"""

from dataclasses import replace

import numpy as np

from causalseq.data.selection import select_rows
from causalseq.graph.causal_graph import with_variables
from causalseq.graph.structure import Node, Variable
from causalseq.methods.best_route import BestRoute
from causalseq.methods.contexts.mixture import Mixture
from causalseq.methods.estimate import Estimate
from causalseq.methods.method import Problem
from causalseq.policies.factors import Gains
from causalseq.policies.linear import Linear

_FEWEST_STEPS = 30  # for each coefficient of a context's own gain
_DOUBT = ["identified", "weak", "contradicted", "unidentified"]


def linear_experts(problem: Problem, mixture: Mixture) -> tuple[Gains, Estimate]:
    """The experts, and the most doubtful of the fits that they come from."""
    demos, count = problem.demos, mixture.contexts
    problem = replace(problem, policy=Linear(), env=None, expert=None)
    varying = max((part.varying for part in mixture.varying("expert")), default=0)
    context = mixture.membership.argmax(1)[demos.episode]
    gains, fits = np.zeros((count, len(demos.action_names), len(demos.state_names) + 1)), []
    steps = np.bincount(context[demos.usable], minlength=count)
    own = (steps >= _FEWEST_STEPS * gains.shape[2]) & (varying > 1)
    if not own[steps > 0].all():
        marked = np.flatnonzero(steps)[1:] if varying else np.zeros(0, dtype=int)
        fits.append(BestRoute()._estimate(_with_indicators(problem, context[:, None] == marked)))
        weights, width = fits[0].weights, len(demos.state_names)
        gains[:] = np.delete(weights, np.s_[width:-1], axis=1)
        gains[marked, :, -1] += weights[:, width:-1].T
    for index in np.flatnonzero(own):
        its_rows = select_rows(demos, np.flatnonzero(context == index))
        fits.append(BestRoute()._estimate(replace(given_context(problem), demos=its_rows)))
        gains[index] = fits[-1].weights
    worst = max(fits, key=lambda fit: _DOUBT.index(str(fit.verdict)))
    return Gains(gains[..., :-1], gains[..., -1]), worst


def _with_indicators(problem: Problem, indicators: np.ndarray) -> Problem:
    """The context as further state columns, which gives one gain and an intercept for each."""
    demos = problem.demos
    names = tuple(f"(context {index + 1})" for index in range(indicators.shape[1]))
    states, state_names = np.hstack([demos.states, indicators]), demos.state_names + names
    widened = replace(demos, states=states, state_names=state_names, recipe=None)
    return replace(given_context(problem, names), demos=widened)


def given_context(problem: Problem, columns: tuple[str, ...] = ()) -> Problem:
    """The problem once the context is known: held fixed, or else recorded in these `columns`."""
    graph, contexts = problem.graph, problem.hidden.contexts
    if graph is None or not contexts:
        return problem
    recorded = [Node(contexts[0])] if columns else []
    variables = [Variable(node.name) for node in recorded]
    for variable in graph.variables.values():
        if variable.name not in contexts:
            others = [parent for parent in variable.parents if parent.name not in contexts]
            parents = others + recorded * (len(others) < len(variable.parents))
            measures = None if variable.measures in contexts else variable.measures
            variables.append(replace(variable, parents=tuple(parents), measures=measures))
    pairs = [pair for pair in graph.bidirected if not any(n.name in contexts for n in pair)]
    named = {**problem.columns, **{node.name: columns for node in recorded}}
    return replace(problem, graph=with_variables(graph, variables, pairs), columns=named)
