"""Whether a log's groups, or its episodes, follow one policy.

If they do, each group's score for a parameter is zero but for chance. Cochran's Q tests that, with
each group's own variance, and DerSimonian and Laird's estimate says how far the groups differ.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betaincc, chdtrc, ndtr

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, advisory, judged
from causalseq.diagnosis.findings import Note
from causalseq.diagnosis.tangent import Tangent, groups_of
from causalseq.diagnosis.weighing.likelihood import Fitted
from causalseq.stats.clusters import block_edges, sums_by
from causalseq.stats.least_squares import (
    NEGLIGIBLE,
    Units,
    residualise,
    standardised,
    with_constant,
)
from causalseq.stats.route import Route
from causalseq.stats.two_stage import Stages

_MOST_GAINS = 60


class Scores(NamedTuple):
    """For one action, (row, parameter) `scores` and `informations` at some `rows` of the log.

    Attributes:
        effects: How far a unit of each parameter moves the action, in its standard deviations.
        memory: Scores that are more steps apart than this are unrelated.
    """

    rows: np.ndarray
    scores: np.ndarray
    informations: np.ndarray
    effects: np.ndarray
    memory: int = 0


def group_findings(
    demos: Demonstrations, fit: Fitted | Route | None, tangent: Tangent | None = None
) -> list[Check | Note]:
    """For a linear policy, or for a law at its tangent. A route is tested on `demos`."""
    wide = not tangent and len(demos.state_names) * len(demos.action_names) > _MOST_GAINS
    if fit is None or wide or demos.episodes < 2:
        return []
    if isinstance(fit, Route):
        return differences(demos, list(_along(demos, fit, tangent)), tangent)
    return [] if fit.noise_free else differences(fit.design.demos, list(_under(fit)), tangent)


def differences(
    demos: Demonstrations, by_action: Sequence[Scores], tangent: Tangent | None
) -> list[Check | Note]:
    """A failure and a warning that name what plainly differs; nothing if nothing does."""
    groups = groups_of(demos)[1]
    names = [*demos.state_names, "the intercept"]
    if tangent:
        names = [
            name for name, shape in tangent.policy.formula.shapes.items() for _ in np.ndindex(shape)
        ]
    found, beyond_episodes = [], False
    for each in by_action:
        for name, *test in zip(names, *_cochran(demos, groups[demos.episode], each), strict=True):
            statistic, p_value, share, among_episodes = test
            # An offset in each episode leaves Q little power, and the analysis of variance much.
            p_value = min(p_value, among_episodes) * len(names) * len(by_action)
            plain = p_value < thresholds.PLAIN_LEVEL and share > thresholds.GROUP_DIFFERENCE
            if plain and not (tangent and name in tangent.policy.varying):
                found.append((statistic, p_value, share, name))
                beyond_episodes |= among_episodes * len(names) < thresholds.LEVEL
    if not found:
        return []
    found.sort(reverse=True)
    # A linear policy's intervals allow for episodes that differ, and hold for their average.
    allowed = not (tangent or beyond_episodes)
    facts = {
        "names": list(dict.fromkeys(each[-1] for each in found)),
        "kind": "groups" if demos.group_labels and not allowed else "episodes",
        "law": tangent is not None,
        "share": found[0][2],
    }
    check = judged(Code.GROUPS_ALIKE, False, *found[0][:3], **facts)
    return [advisory(check) if allowed else check, Note("groups_differ", **facts)]


def _cochran(demos: Demonstrations, groups: np.ndarray, own: Scores) -> list[np.ndarray]:
    """For each parameter: Q, its p-value, the groups' spread as a share of the action's, and the
    p-value of an analysis of variance that takes episodes as the replicates."""
    groups, blocks = groups[own.rows], np.arange(len(own.rows))
    if own.memory:
        edges = block_edges(demos, 4 * (1 + own.memory), len(demos.step))
        blocks = np.unique(np.searchsorted(edges, own.rows, side="right"), return_inverse=True)[1]
    informations = sums_by(groups, own.informations)
    total = informations.sum(0) + 1e-300
    scores = own.scores - own.informations * own.scores.sum(0) / total
    owners = groups[np.flatnonzero(np.diff(blocks, prepend=-1))]
    squares, variances = sums_by(groups, scores) ** 2, sums_by(owners, sums_by(blocks, scores) ** 2)
    told = (informations > NEGLIGIBLE * total) & (variances > 0)
    statistics = (squares / np.where(told, variances, np.inf)).sum(0)
    excess = ((squares - variances) / np.where(told, informations, np.inf)).sum(0) / total
    p_values = np.where(told.sum(0) > 1, chdtrc(np.maximum(told.sum(0) - 1, 1), statistics), 1)
    # Q assumes symmetric scores, which a few lopsided choices lack. The excess is unbiased anyway.
    noise = np.sqrt(2 * ((variances / np.where(told, informations, np.inf)) ** 2).sum(0)) / total
    p_values = np.maximum(p_values, ndtr(-excess / (noise + 1e-300)))

    def explained(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        known = sums_by(labels, own.informations)
        shown = known > NEGLIGIBLE * total
        return (sums_by(labels, scores) ** 2 / np.where(shown, known, np.inf)).sum(0), shown.sum(0)

    (between, few), (whole, many) = explained(groups), explained(demos.episode[own.rows])
    shares = np.clip(between / (whole + 1e-300), 0, 1)
    replicated = np.nan_to_num(betaincc((few - 1) / 2, (many - few) / 2, shares), nan=1)
    replicated[many <= few] = 1
    return [statistics, p_values, np.sqrt(np.maximum(excess, 0)) * own.effects, replicated]


def _under(fitted: Fitted) -> Iterator[Scores]:
    design = fitted.design
    for action, equation in enumerate(fitted.equations):
        rows = fitted.rows(action)
        columns = _columns(design.demos, rows, fitted.late(action), design.tangent)[:, action]
        white = equation.whitened(shown := fitted.shown(action, columns))[0]
        effects = np.sqrt(np.mean(shown**2, axis=0))
        yield Scores(rows, white * equation.innovations[:, None], white**2, effects)


def _along(demos: Demonstrations, route: Route, tangent: Tangent | None) -> Iterator[Scores]:
    log, own = tangent.along(demos, route) if tangent else (demos, route)
    stages = Stages(log, own, block_edges(demos, 8000))
    table = stages.moments.values(np.hstack([stages.variates, stages.residuals]))
    rows = np.flatnonzero(~np.isnan(table.sum(1)))
    if len(rows) < thresholds.FEWEST_STEPS:
        return
    variates, residuals = np.split(table[rows], [stages.variates.shape[1]], axis=1)
    residuals = residuals / Units.of(demos.actions[rows]).divisor
    columns = _columns(demos, rows, demos.states[rows], tangent)
    memory = max(route.lag, 1) if route.memory is not None else int(np.sqrt(len(rows)) / 4)
    for action, residual in enumerate(residuals.T):
        whole = columns[:, action]
        moved = whole - residualise(whole, with_constant(variates))
        effects = np.sqrt(np.mean(whole**2, axis=0))
        yield Scores(rows, moved * residual[:, None], moved**2, effects, memory)


def _columns(
    demos: Demonstrations, rows: np.ndarray, states: np.ndarray, tangent: Tangent | None
) -> np.ndarray:
    """(row, action, parameter): how each parameter moves the settled response."""
    if tangent:
        return tangent.at(demos, rows, states)[1]
    columns = with_constant(standardised(states))
    return np.broadcast_to(columns[:, None], (len(rows), len(demos.action_names), columns.shape[1]))
