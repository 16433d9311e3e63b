"""The base of the methods that take a continuous action for the expert's plus noise."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.action_checks import pile_check
from causalseq.diagnosis.copycat import copycat_note
from causalseq.diagnosis.direction_checks import direction_check
from causalseq.diagnosis.group_checks import group_findings
from causalseq.diagnosis.position_targets import unseen_inputs_check
from causalseq.errors import InputError
from causalseq.methods.estimate import Estimate
from causalseq.methods.linear_estimates import with_linear_checks
from causalseq.methods.method import Method, Problem, require_continuous
from causalseq.methods.networks.alternation import fit_network
from causalseq.methods.networks.clone import Clone, NetworkFit
from causalseq.methods.networks.habitual import fit_habitual_network
from causalseq.policies.window import Window, WindowDraws, WindowPolicy
from causalseq.stats.subsamples import affordable_sample, study_sample


class Offline(Method):
    """A subclass writes `_linear`, and `_network` if it also fits networks.

    This class adds a window of history, and the checks that every linear estimate must pass.
    """

    # Whether `_linear` lets a declared graph decide, as `by_graph` does. If not, one is refused.
    _takes_graph: ClassVar[bool] = False
    _takes_laws: ClassVar = True

    def _estimate(self, problem: Problem) -> Estimate:
        name, traits = type(self).__name__, problem.traits
        if problem.graph is not None and not self._takes_graph:
            raise InputError(f"{name} does not read a graph. Leave graph= out, or use Auto.")
        require_continuous(problem.demos, name)
        if not traits.deconfoundable:
            raise InputError(
                f"{name} cannot fit a {type(problem.policy).__name__} policy. Use Linear or MLP, "
                "with history= (--history) if the expert has memory."
            )
        if traits.history:
            return _with_history(self, problem)
        if traits.parametric:
            from causalseq.methods.parametric.alternation import fit_law  # it loads JAX

            estimate = with_linear_checks(
                problem, _with_log_checks(problem, fit_law(self, problem))
            )
        elif traits.linear:
            estimate = _with_log_checks(problem, self._linear(problem))
            differing = group_findings(
                study_sample(problem.demos), estimate.fitted or estimate.route
            )
            estimate = with_linear_checks(problem, estimate.adding(*differing))
        else:
            fitter = fit_habitual_network if traits.habits else fit_network
            estimate = _with_log_checks(problem, fitter(self, problem))
        # A law that only carries its own motion on explains a smooth log, whatever led the expert.
        habits = estimate.habits
        if not (estimate.verdict == "contradicted" or habits.inertia or habits.derivative):
            return estimate
        return estimate.adding(unseen_inputs_check(study_sample(problem.demos)))

    @abstractmethod
    def _linear(self, problem: Problem) -> Estimate:
        """Estimate a linear policy, with `by_route` or `linear_estimate`."""

    def _network(self, problem: Problem, clone: Clone, linear: Estimate) -> NetworkFit:
        """Take a cloned network along the route, or to the noise model, that `linear` found."""
        raise InputError(f"{type(self).__name__} fits only policy=Linear().")

    def _pilot(self, problem: Problem) -> Estimate | None:
        """If `_linear` would weigh every explanation, a quick estimate under the commonest."""
        return None


def _with_log_checks(problem: Problem, estimate: Estimate) -> Estimate:
    """Is the action a policy's plus noise, and is it the state's effect and not its cause?"""
    sample = study_sample(problem.demos)
    limited = estimate.fitted is not None and estimate.fitted.explanation.limits
    # A plant's inverse has at most a derivative, so an exact law with more is the expert's.
    lawful = estimate.fitted and estimate.fitted.residual_share < thresholds.EXACT_LAW
    directed = problem.graph is not None or (lawful and replace(estimate.habits, derivative=False))
    sharp = problem.traits.linear or problem.traits.parametric
    exact = thresholds.EXACT_LAW if sharp else thresholds.MATERIAL_DEPARTURE
    return estimate.adding(
        pile_check(sample, problem.piles, estimate.policy, limited, exact),
        None if directed else direction_check(affordable_sample(sample)),
    )


def _with_history(method: Method, problem: Problem) -> Estimate:
    """Fit the class without memory to a log whose state is the window, and put the window back.

    Only rows with a whole window are fitted, so what stands in for the time before an episode
    biases nothing.
    """
    assert problem.policy is not None
    demos, history = problem.demos, problem.traits.history
    window = Window.of(demos, history)
    widened = window.widen(demos)
    if not widened.steps:
        raise InputError(
            f"history={history} needs {history + 1} complete steps in a row, and no episode has "
            "them. Choose a shorter history."
        )
    inner = method._estimate(
        replace(problem, demos=widened, policy=problem.policy._without_history())
    )
    policy = WindowPolicy(demos.state_names, window, inner.policy)
    bc = inner.bc and (policy if inner.bc is inner.policy else replace(policy, inner=inner.bc))
    posterior = inner.posterior and replace(
        inner.posterior,
        experts=WindowDraws(len(demos.state_names), window, inner.posterior.experts),
    )
    return replace(inner, policy=policy, bc=bc, posterior=posterior).adding(copycat_note(demos))
