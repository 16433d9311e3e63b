"""What each stage of DoubIL and ResiduIL earns, and what DoubIL's mixture density does."""

from functools import partial

import numpy as np
import pandas as pd

import causalseq as cs
from analyses import neural_gym
from analyses.common import write_table
from analyses.networks import distance, out_of
from analyses.neural_instrument import DRAWS, RESPONSES
from analyses.plants import KICKED
from causalseq.methods.doubil import two_draw_rounds
from causalseq.methods.moment_fit import Moments
from causalseq.methods.networks.clone import Clone
from causalseq.methods.networks.finite_noise import FiniteNoise
from causalseq.methods.networks.first_stage import FirstStage
from causalseq.methods.networks.network_checks import density_check
from causalseq.methods.networks.state_density import COMPONENTS, StateDensity
from causalseq.methods.residuil import game_rounds
from causalseq.stats.route import Route, lagged_route, present_state, terms
from causalseq.training.sample import Sample
from models import pendulum


def instrumented(response, move=np.add, noise=np.positive):
    """`x = move(z, u)` plus a little noise, and `y = response(x) + noise(u)`."""

    def log(seed):
        random = np.random.default_rng(seed)
        z, u = random.uniform(-3, 3, (DRAWS, 1, 1)), random.normal(size=(DRAWS, 1, 1))
        x = move(z, u) + 0.1 * random.normal(size=z.shape)
        demos = cs.Demonstrations.from_arrays(x, response(x) + noise(u), extra={"z": z})
        return demos, response(demos.states)

    return log


def swinging(seed):
    demos = pendulum.model().demonstrate(50, 200, seed=seed)
    return demos, np.asarray(pendulum.expert({"s[t]": demos.states.T})).T


def kicked(plant, seed):
    demos = plant.log(50, 200, seed)
    return demos, plant.expert(demos.states)


def played(name, seed):
    env, expert = neural_gym.task_of(name)
    demos = neural_gym.logged(neural_gym.episodes(name, env, expert, seed))
    return demos, expert(demos.states)


# Each problem's log and truth for a seed, and its number of seeds.
PROBLEMS = {
    "Pendulum": (swinging, 10),
    **{f"Instrument, {name}": (instrumented(h), 3) for name, h in RESPONSES.items()},
    "Instrument, scaled noise": (instrumented(np.abs, move=lambda z, u: z * (1 + u / 2)), 5),
    "Instrument, squared noise": (instrumented(np.sin, noise=lambda u: u**2 - 1), 5),
    **{f"{name} kicks": (partial(kicked, plant), 5) for name, plant in KICKED.items()},
    **{name: (partial(played, name), 3) for name in neural_gym.SHOCKS},
}


def measure(problem, seed):
    """The rows of the table of stages and, for a kicked plant, those of the table of densities."""
    demos, truth = PROBLEMS[problem][0](seed)
    sample, lagged = Sample(demos, seed), not demos.extra_names
    clone = Clone(sample, cs.MLP()._network(demos.states.shape[1], truth.shape[1], sample.random))
    route = lagged_route(demos, [1]) if lagged else Route(present_state(demos), terms(["z"], [0]))
    stage = FirstStage.of(clone, route, FiniteNoise(sample, 1) if lagged else None)
    moments = Moments.of(clone, stage)
    critic, controlled = moments.critic, moments.controlled()

    def share(fit):
        units = demos.state_names, sample.state_units, sample.action_units
        errors = (
            distance(each.network.policy(*units), demos.states, truth) for each in (fit, clone.fit)
        )
        return np.divide(*errors)

    def density(components):
        return StateDensity.fitted(sample, stage.instruments, stage.states, stage.rows, components)

    mixture, stages, densities = density(COMPONENTS), [], []
    descents = {
        "DoubIL": partial(two_draw_rounds, mixture, critic),
        "ResiduIL": partial(game_rounds, critic),
    }
    shared = {"No own loss": share(moments.solved(controlled))}
    if lagged:
        plain = Moments.of(clone, FirstStage.of(clone, route))
        shared["Lag 1 only"] = share(plain.solved(plain.controlled()))
    for method, descend in descents.items():
        alone = moments.descended(moments.cloned(), descend)
        both = moments.descended(controlled, descend) if controlled.controlled else alone
        stages.append(
            {
                "Problem": problem,
                "Method": method,
                "Own loss alone": share(alone),
                "All stages": share(moments.solved(both)),
                "No control function": share(moments.solved(alone)),
                "No linear part": share(both),
                "controlled": both.controlled,
                "descended": both.rounds > 0,
                **shared,
            }
        )
    if problem.endswith("kicks"):
        for name, draw in (("One normal", density(1)), ("Mixture", mixture)):
            check = density_check(draw, critic)
            alone = moments.descended(moments.cloned(), partial(two_draw_rounds, draw, critic))
            row = problem, name, check.effect_size, not check.failed, share(alone)
            densities.append(row)
    print(seed, *stages, *densities, sep="\n", flush=True)
    return stages, densities


def main():
    runs = [measure(name, seed) for name, (_, seeds) in PROBLEMS.items() for seed in range(seeds)]
    stages, densities = ([row for run in runs for row in run[part]] for part in (0, 1))
    shares = [
        "Own loss alone",
        "All stages",
        "No control function",
        "No own loss",
        "No linear part",
    ]
    table = (
        pd.DataFrame(stages)
        .groupby(["Problem", "Method"], sort=False)
        .agg(
            **{name: (name, "median") for name in [*shares, "Lag 1 only"]},
            **{"Kept control": ("controlled", out_of), "Kept rounds": ("descended", out_of)},
        )
    )
    write_table("neural_stages", table.round(2).reset_index())
    columns = ["Plant", "First stage", "Kolmogorov distance", "Check passed", "Own loss alone"]
    table = pd.DataFrame(densities, columns=columns).groupby(columns[:2], sort=False)
    table = table.agg(dict(zip(columns[2:], ["median", out_of, "median"], strict=True)))
    write_table("neural_stages", table.round(3).reset_index(), "density")


if __name__ == "__main__":
    main()
