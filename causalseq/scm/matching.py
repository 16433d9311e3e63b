"""Matches a state to what an environment observes, by name where both have names."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from causalseq.data import Demonstrations, with_state_order
from causalseq.errors import InputError
from causalseq.phrases import listed
from causalseq.scm.environment import simulator_of
from causalseq.scm.logs import columns


def observed_places(names: Sequence[str], env: Any) -> list[int] | None:
    """Where each of `names` stands in the flat observation. None if they go by position."""
    if (simulator := simulator_of(env)) is not None:
        observed = columns(simulator.system, *simulator.system.state)
        return list(map(observed.index, names)) if sorted(names) == sorted(observed) else None
    space: Any = getattr(env, "single_observation_space", getattr(env, "observation_space", None))
    if not hasattr(space, "spaces"):  # only a Dict or a Tuple names its parts
        return None
    from causalseq.scm.spaces import observation_names

    observed = observation_names(space)
    found = [_place(name, observed) for name in names]
    places = [place for place in found if place is not None]
    if len(set(places)) == len(names):
        return places
    if any(place not in (None, position) for position, place in enumerate(found)):
        raise InputError(
            f"The state ({listed(names)}) names only some of what the environment observes "
            f"({listed(observed)}), and in another order. Use its names, or its order."
        )
    return None


def in_observed_order(demos: Demonstrations, env: Any) -> Demonstrations:
    """The log with its state in the environment's order, so that the policy can act there."""
    places = observed_places(demos.state_names, env)
    if places is None or places == sorted(places):
        return demos
    names = [name for _, name in sorted(zip(places, demos.state_names, strict=True))]
    notice = f"The policy takes the state in the environment's order: {listed(names)}."
    return replace(with_state_order(demos, names), notices=(*demos.notices, notice))


def _place(name: str, observed: Sequence[str]) -> int | None:
    """A data set puts its own key first: `observations.goal.0` is the part `goal.0`."""
    parts = name.replace("/", ".").split(".")
    endings = (".".join(parts[start:]) for start in range(len(parts)))
    return next((observed.index(ending) for ending in endings if ending in observed), None)
