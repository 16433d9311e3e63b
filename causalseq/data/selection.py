"""A log cut down to some of its rows or episodes, or with its columns reordered."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalseq.data.arrays import count_off
from causalseq.data.demonstrations import Demonstrations


def select_rows(demos: Demonstrations, rows: np.ndarray) -> Demonstrations:
    """The rows at these positions, in this order.

    Rows keep their distance in steps, so no lag bridges what was left out. Going back to an
    earlier row opens a new episode.
    """
    source, step = demos.episode[rows], demos.step[rows]
    opens = np.ones(len(rows), dtype=bool)
    opens[1:] = (source[1:] != source[:-1]) | (step[1:] <= step[:-1])
    episode = np.cumsum(opens, dtype=np.int32) - 1
    return replace(
        demos,
        states=demos.states[rows],
        actions=demos.actions[rows],
        extras=demos.extras[rows],
        episode=episode,
        step=step - step[opens][episode],
        episode_labels=tuple(demos.episode_labels[index] for index in source[opens]),
        group_labels=demos.group_labels and tuple(demos.group_labels[i] for i in source[opens]),
        _keys=demos._keys and {name: values[rows] for name, values in demos._keys.items()},
    )


def select_episodes(demos: Demonstrations, indices: Sequence[int] | np.ndarray) -> Demonstrations:
    """The episodes at these positions, in this order. One may be taken several times."""
    chosen = np.arange(demos.episodes)[np.asarray(indices)]
    bounds = np.searchsorted(demos.episode, np.arange(demos.episodes + 1))
    episode, offset = count_off(np.diff(bounds)[chosen])
    return select_rows(demos, bounds[chosen][episode] + offset)


def with_state_order(demos: Demonstrations, names: Sequence[str]) -> Demonstrations:
    """The log with its state in the order of `names`, if those are its columns. Else as it is."""
    if tuple(names) == demos.state_names or sorted(names) != sorted(demos.state_names):
        return demos
    places = list(map(demos.state_names.index, names))
    return replace(demos, states=demos.states[:, places], state_names=tuple(names))
