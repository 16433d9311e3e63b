"""A stretch of a log beside each policy's replay of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain, cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from causalseq.errors import InputError, suggest
from causalseq.plot import canvas
from causalseq.threads import one_blas_thread

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from causalseq.data import Demonstrations
    from causalseq.graph import Graph
    from causalseq.replay.rollout import Loop
    from causalseq.replay.windows import Windows

_FURTHER = ("#2e8b57", "#8e44ad", "#b3261e", "#7a5c00")
_DASHES = ("dashdot", "dotted", (0, (6, 2)))


@one_blas_thread()
def replay(
    demos: Demonstrations,
    policies: Mapping[str, Any],
    ax: Axes | None = None,
    *,
    state: str | None = None,
    episode: Any = None,
    steps: int = 200,
    plant: Any = None,
    graph: Graph | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
) -> Axes:
    """One state as it was logged, and as it would have gone under each policy.

    It shows the window whose errors are most like those over all windows, which the key gives.
    A replay that diverges is drawn until it is well outside the log's range.

    Args:
        demos: As for `causalseq.audit`, as are `policies`, `steps`, `plant`, `graph` and `columns`.
        ax: Where to draw. A new figure if left out.
        state: The column to show. Left out, the one that strays most, in its standard deviations.
        episode: The label of the episode to take the window from. Any, if left out.
    """
    from causalseq.replay.request import audit_of
    from causalseq.results.audit_table import warn_of

    audit, contenders = audit_of(demos, policies, steps, plant, graph, columns)
    if (loop := audit.loop) is None:
        raise InputError(
            "This log cannot be replayed. That needs continuous actions, steps in a row, and a "
            "state that the actions move."
        )
    demos, windows = audit.demos, audit.windows
    column = canvas.position("state", state, demos.state_names)
    warn_of(audit.doubts)
    replays = [loop.replay(each.agents(windows.first), windows) for each in contenders.values()]
    paths = np.array([each.deviations for each in replays])
    squares = np.square(paths).sum(2)  # (policy, window, state)
    if column is None:
        strays = squares.sum((0, 1))[loop.scored] / loop.spread[loop.scored] ** 2
        column = int(loop.scored[strays.argmax()])
    overall = np.sqrt(squares[..., column].sum(1) / windows.steps.sum())
    unlike = np.abs(np.sqrt(squares[..., column] / windows.steps) - overall[:, None]).sum(0)
    allowed = _within(loop, windows, episode)
    chosen = allowed[unlike[allowed].argmin()]

    rows = windows.first[chosen] + np.arange(windows.steps[chosen] + 1)
    times, logged = demos.step[rows] * (demos.step_duration or 1), demos.states[rows, column]
    ax = canvas.blank(ax)
    ax.plot(times, logged, color=canvas.LOGGED, linewidth=3.5, label="Logged")
    further = ({"color": c, "linestyle": d} for c, d in zip(cycle(_FURTHER), cycle(_DASHES)))
    low, high = (bounds[column] for bounds in loop.inside)
    for name, (path, diverged), error, style in zip(
        contenders, replays, overall, chain(canvas.STYLES, further), strict=False
    ):
        replayed = logged + np.append(0, path[chosen, : len(rows) - 1, column])
        if diverged[chosen]:  # it is drawn until it leaves, so that it does not flatten the rest
            replayed[np.maximum.accumulate((replayed < low) | (replayed > high))] = np.nan
        label = f" {canvas.short(str(name))}: {error:.3g}"  # matplotlib hides a name led by "_"
        label += f" ({diverged.mean():.0%} diverge)" * bool(diverged.any())
        ax.plot(times, replayed, linewidth=1.8)[0].set(**style | {"label": label})
    unit = "Time" if demos.step_duration else "Step"
    label = canvas.short(str(demos.episode_labels[demos.episode[rows[0]]]))
    return canvas.finished(
        ax, f"{unit} in episode {label}", canvas.short(demos.state_names[column])
    )


def _within(loop: Loop, windows: Windows, episode: Any) -> np.ndarray:
    """The longest windows of an episode, or of all."""
    labels = [str(loop.demos.episode_labels[i]) for i in loop.demos.episode[windows.first]]
    if episode is not None and str(episode) not in labels:
        nearest = suggest(str(episode), dict.fromkeys(labels))
        raise InputError(f"No episode {episode!r} can be replayed. {nearest}")
    steps = windows.steps * np.array([episode is None or each == str(episode) for each in labels])
    return np.flatnonzero(steps >= 0.9 * steps.max())
