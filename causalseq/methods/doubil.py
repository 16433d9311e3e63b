"""DoubIL: model where the state would have been without recent noise, and imitate there.

After Swamy, Choudhury, Bagnell and Wu (2022). For an instrument z:

    stage 1     learn p(s | z) from the log, or simulate it
    stage 2     minimise  E[(a − π(s′))·(a − π(s″))]  over independent draws s′, s″ ~ p(s | z)

Up to a constant that loss is the mean square of E[a | z] − E[π(s) | z]. With one draw used twice it
would also hold the variance of π(s) given z, which flattens the policy. With ε the excess loss and
δ the first stage's error, the value gap is at most c(√ε + √δ)κT².

For a linear policy the minimum is two-stage least squares: see `instrumental`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from causalseq.diagnosis.findings import Note
from causalseq.methods.instrumental import Instrumental, Lags
from causalseq.methods.method import Problem
from causalseq.methods.moment_fit import Moments
from causalseq.methods.networks.clone import NetworkFit
from causalseq.methods.networks.critic import Critic, curves, leading
from causalseq.methods.networks.network_checks import density_check
from causalseq.policies.policy_class import Trainable
from causalseq.stats.least_squares import residualise
from causalseq.stats.route import terms
from causalseq.training.trainer import BATCH, SLOW, STEPS, Objective, rounds

# Draws one standardised state for each of some rows, given that row's instruments.
Draw = Callable[[np.ndarray], np.ndarray]
_DRAWS = 6


@dataclass(frozen=True)
class DoubIL(Instrumental):
    """Generative instrumental-variable imitation.

    Stage 1 models `p(s[t] | z)` for an instrument `z`, such as an earlier state. Stage 2 minimises
    `E[(a − π(s′))·(a − π(s″))]` over two independent draws `s′`, `s″` from it. For a linear policy
    the minimum is two-stage least squares, which is solved exactly.

    Args:
        lag: The states this many steps back are the instruments; several lags are stacked. Left
            out, they come from the graph, or from the data if there is no graph.
    """

    lag: Lags = None

    def _descend(self, problem: Problem, moments: Moments) -> NetworkFit:
        clone, stage, critic = moments.clone, moments.stage, moments.critic
        start = moments.controlled()
        draw, judge, note = _state_sampler(problem, moments)
        fit = moments.solved(moments.descended(start, partial(two_draw_rounds, draw, critic)))
        imitated = _expected(fit.network.on, draw, stage.rows)

        def gap(real: np.ndarray) -> np.ndarray:
            difference = residualise(real[stage.rows] - imitated, critic.given)
            return judge.violation(difference, stage.rows).by_action

        bound = {"epsilon": gap(clone.sample.actions), "delta": gap(fit.outputs)}
        found = (*fit.found, note, density_check(draw, critic))
        return replace(fit, measures=fit.measures | bound, found=found)


def two_draw_loss(network: Trainable, first: Any, second: Any, actions: Any) -> Any:
    return ((actions - network(first)) * (actions - network(second))).mean()


def two_draw_rounds(
    draw: Draw, critic: Critic, network: Trainable, rows: np.ndarray, count: int
) -> Iterator[Trainable]:
    """Stage 2: the policy after each of `count` rounds on `rows`."""
    sample = critic.sample

    def batches(network: Trainable, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        # What is conditioned on may move the noise. That part of the action is not the policy's.
        actions, given = sample.actions.copy(), critic.given[:, 1:]
        noise = (actions - network.on(sample.states))[critic.rows]
        actions[critic.rows] -= noise - residualise(noise, given)
        chosen = sample.random.choice(rows, STEPS * BATCH)
        arrays = draw(chosen), draw(chosen), actions[chosen]
        return tuple(array.reshape(STEPS, BATCH, -1) for array in arrays)

    return rounds(Objective(two_draw_loss, batches), network, rows, [SLOW] * count)


def _state_sampler(problem: Problem, moments: Moments) -> tuple[Draw, Critic, Note | None]:
    """Stage 1, by a simulator if `env` can be one, and a critic of what it conditions on."""
    from causalseq.methods.networks.state_density import StateDensity
    from causalseq.methods.networks.state_simulation import simulated_sampler
    from causalseq.scm.environment import simulator_of

    stage, critic, simulator = moments.stage, moments.critic, simulator_of(problem.env)
    sample, route = stage.sample, stage.route
    settable = simulator is not None and simulator.settable
    origin = terms(sample.demos.state_names, [route.lag])
    if simulator and settable and not route.given and set(origin) <= set(route.instruments):
        draw = simulated_sampler(sample, simulator, moments.clone.start, route.lag, stage.rows)
        known = sample.wherever_known(origin)[stage.rows]
        return draw, replace(critic, features=leading(known, critic.given, curves(known))), None
    unused = None if problem.env is None else Note("unused_env", settable=settable)
    return StateDensity.fitted(sample, stage.instruments, stage.states, stage.rows), critic, unused


def _expected(
    function: Callable[[np.ndarray], np.ndarray], draw: Draw, rows: np.ndarray
) -> np.ndarray:
    """A function of the state, averaged over a few draws for each row."""
    return reduce(np.add, (function(draw(rows)) for _ in range(_DRAWS))) / _DRAWS
