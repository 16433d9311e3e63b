"""Whether a log is one that the user's own model could have made."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import compress

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import chdtrc, stdtr

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, by_p_value, failure, judged, skipped
from causalseq.diagnosis.form_checks import shapes
from causalseq.scm.likelihood import Likelihood
from causalseq.scm.residuals import Residuals
from causalseq.scm.system import name_of
from causalseq.stats.least_squares import (
    orthonormal,
    residualise,
    standardised,
    whitener,
    with_constant,
)
from causalseq.stats.significance import Significance, bonferroni

_LAGS, _PAST_COLUMNS, _ROWS_PER_COLUMN = 5, 30, 10
_ENDED_EARLY = 0.05
_Test = Callable[[Residuals, np.ndarray], Iterator[Significance | None]]


def residual_checks(by_draw: Sequence[Mapping[str, Residuals]], log: np.ndarray) -> list[Check]:
    """From some posterior draws' residuals, and the (episode, step, column) log with NaN gaps."""
    tests: dict[Code, tuple[_Test, float, float]] = {
        Code.MODEL_MEMORY: (_by_past, thresholds.LEVEL, 0),
        Code.MODEL_FORM: (_by_present, thresholds.LEVEL, 0),
        Code.MODEL_NOISE: (_by_shape, thresholds.PLAIN_LEVEL, thresholds.MATERIAL_SHAPE),
    }
    checks = []
    for code, (test, level, size) in tests.items():
        found = {}
        for name in by_draw[0]:
            results = filter(None, (bonferroni(test(each[name], log)) for each in by_draw))
            if ordered := sorted(results, key=lambda result: result.p_value):
                found[name] = ordered[len(ordered) // 2]
        names = [
            name
            for name, each in found.items()
            if each.p_value * len(found) < level and each.effect_size > size
        ]
        worst = bonferroni(found.values())
        checks.append(
            judged(code, not names, *worst, names=names) if worst else skipped(code, "few_steps")
        )
    return checks


def _by_past(own: Residuals, log: np.ndarray) -> Iterator[Significance | None]:
    """What earlier steps add to the present one: the log's, the residuals' own, and the opening."""
    if own.counted.shape[1] < 3 or own.counted.sum() < _ROWS_PER_COLUMN:
        return
    present = orthonormal(_present(own))
    depth = int(np.clip(_PAST_COLUMNS // log.shape[2], 1, _LAGS))
    centred = np.nan_to_num(log - np.nanmean(log, axis=(0, 1)))
    earlier = [_earlier(centred, lag) for lag in range(1, depth + 1)]
    for column in range(own.values.shape[2]):
        values = np.where(own.counted, own.values[..., column], 0)[..., None]
        recent = [_earlier(values, lag) for lag in range(1, _LAGS + 1)]
        past = np.concatenate([_so_far(values), *recent, *earlier], axis=-1)[own.counted]
        past = np.hstack([standardised(past), _at_openings(own)])
        yield _regressed(own, column, residualise(_affordable(past), present))


def _by_present(own: Residuals, _: np.ndarray) -> Iterator[Significance | None]:
    if own.counted.sum() >= 2 * _ROWS_PER_COLUMN:
        present = _present(own)
        yield from (_regressed(own, column, present) for column in range(own.values.shape[2]))


def _by_shape(own: Residuals, _: np.ndarray) -> Iterator[Significance | None]:
    """Neyman's smooth test of the ranks, and whether their spread follows anything."""
    if own.counted.sum() < 5 * _ROWS_PER_COLUMN:
        return
    present = _present(own)
    for ranks in np.moveaxis(own.ranks, -1, 0):
        moments = (legvander(2 * ranks - 1, 4) * np.sqrt(2 * np.arange(5) + 1))[..., 2:]
        moments = np.where(own.counted[..., None], moments, 0)
        lasting = np.concatenate(
            [_so_far(moments[..., :1]), _earlier(moments[..., :1], 1)], axis=-1
        )
        basis = orthonormal(np.hstack([present, standardised(lasting[own.counted])]))
        spread, *others = moments[own.counted].T
        means = np.append(spread @ basis / len(basis), np.mean(others, axis=1))
        statistic = len(basis) * means @ means
        yield Significance(statistic, chdtrc(len(means), statistic), means @ means)


def _regressed(own: Residuals, column: int, inputs: np.ndarray) -> Significance | None:
    """The score test, with the variances that the model gives. Its size is a share of those."""
    values, variances = (x[own.counted, column] for x in (own.values, own.variances))
    basis, mean = orthonormal(inputs, floor=1e-6), variances.mean()
    if not basis.shape[1]:
        return None
    weights = whitener(basis.T * (variances / mean) @ basis / len(basis), floor=1e-3)
    statistic = np.sum((values @ basis @ weights) ** 2) / (len(basis) * mean)
    return Significance(statistic, chdtrc(weights.shape[1], statistic), statistic / len(basis))


def _present(own: Residuals) -> np.ndarray:
    """A constant, and lines and curves in the inputs and in the step."""
    step = np.nonzero(own.counted)[1]
    times = standardised(np.column_stack([step, np.log1p(step)]))
    if not own.inputs.shape[2]:
        return _affordable(with_constant(times)[:, ::-1])
    curved = shapes(own.inputs[own.counted])
    return _affordable(np.hstack([curved[:, -1:], times, curved[:, :-1]]))


def _at_openings(own: Residuals) -> np.ndarray:
    """The inputs at an episode's first step. A log cut from a longer run shows there."""
    first = (own.counted.cumsum(1) == 1)[own.counted]
    inputs = standardised(own.inputs[own.counted])
    return standardised(inputs * first[:, None]) * (first.sum() >= _ROWS_PER_COLUMN)


def _affordable(columns: np.ndarray) -> np.ndarray:
    return columns[:, : max(len(columns) // _ROWS_PER_COLUMN, 1)]


def _earlier(values: np.ndarray, lag: int) -> np.ndarray:
    return np.pad(values, ((0, 0), (lag, 0), (0, 0)))[:, : values.shape[1]]


def _so_far(values: np.ndarray) -> np.ndarray:
    """The sum over each episode's earlier steps, scaled as chance would scale it."""
    return _earlier(values.cumsum(1), 1) / np.sqrt(1 + np.arange(values.shape[1]))[:, None]


def gap_check(likelihood: Likelihood) -> Check | None:
    """A failure if gaps are frequent, and the model has a latent variable that outlasts a step."""
    plan = likelihood.plan
    whole = np.all([np.asarray(each.known) for each in likelihood.logged.values()], axis=0)
    gaps = int(np.count_nonzero(whole[:, 1:] & ~whole[:, :-1] & (whole.cumsum(1)[:, :-1] > 0)))
    drawn = [
        v.timed
        for v in (*plan.timed, *plan.constants)
        if v.words and name_of(v.name) not in plan.logged and not v.shared
    ]
    lagged = [name_of(key) in plan.logged for key, _ in plan.past]
    # A chain outlasts a step; so does a constant, in the logged values that it has moved.
    lasting = (any(drawn) and not all(lagged)) or (not all(drawn) and any(lagged))
    frequent = gaps > thresholds.MOST_GAPS * np.sqrt(whole.sum())
    return failure(Code.FEW_GAPS, gaps) if lasting and frequent else None


def prior_check(slopes: np.ndarray, labels: Sequence[str]) -> Check | None:
    """A failure if (term, parameter) scores, within the posterior, do not sum to about zero."""
    sizes = np.sqrt(np.sum(slopes**2, axis=0))
    unit = slopes / np.where(sizes > 1e-9, sizes, np.inf)
    white = unit.sum(0) @ whitener(unit.T @ unit, floor=1e-4)
    if not len(white) or (p_value := chdtrc(len(white), white @ white)) >= thresholds.LEVEL:
        return None
    pulls = np.abs(unit.sum(0))
    names = list(compress(labels, pulls >= pulls.max() / 2))
    return judged(Code.PRIORS_AGREE, False, white @ white, p_value, names=names)


def simulation_check(logged: np.ndarray, simulated: np.ndarray, acted: np.ndarray) -> Check:
    """Whether (row, action) actions stand out among (draw, row, action) simulated ones.

    The rows are the true entries of `acted`, which is (episode, step). Only the steps that nearly
    all episodes reach are compared: a real one may end at a goal or a crash, and a simulated one
    does not.
    """
    episode, step = np.nonzero(acted)
    early = step <= np.quantile(step[np.diff(episode, append=-1) != 0], _ENDED_EARLY)
    logged, simulated, episode = logged[early], simulated[:, early], episode[early]
    with np.errstate(all="ignore"):  # a draw's closed loop may diverge
        drawn = [_summaries(each.astype(float), episode) for each in simulated]
    found = {}
    for name, seen in _summaries(logged, episode).items():
        values = np.array([each[name] for each in drawn])
        if test := bonferroni(map(_among, seen, values.T)):
            found[name] = test
    names = [name for name, test in found.items() if test.p_value * len(found) < thresholds.LEVEL]
    return by_p_value(Code.MODEL_SIMULATIONS, bonferroni(found.values()), names=names)


def _summaries(actions: np.ndarray, episode: np.ndarray) -> dict[str, np.ndarray]:
    """Each is about normal over simulations."""
    centred, follows = actions - actions.mean(0), np.flatnonzero(np.diff(episode) == 0)
    variance = np.mean(centred**2, axis=0) + 1e-300
    found = {"mean": actions.mean(0), "spread": np.log(variance)}
    if len(follows):
        changes = np.mean((centred[follows + 1] - centred[follows]) ** 2, axis=0)
        found["smoothness"] = np.log(changes / variance + 1e-300)
    return found


def _among(seen: float, values: np.ndarray) -> Significance | None:
    """By its rank; or, if it lies beyond them all, by its distance in their standard deviations."""
    values = values[np.isfinite(values)]
    if len(values) < 2 * _ROWS_PER_COLUMN or not values.std():
        return None
    distance = abs(seen - values.mean()) / values.std(ddof=1)
    beyond = min(np.sum(values >= seen), np.sum(values <= seen))
    p_value = 2 * (beyond + 1) / (len(values) + 1)
    if not beyond:
        p_value = min(p_value, 2 * stdtr(_ROWS_PER_COLUMN, -distance))  # with room for long tails
    return Significance(distance, min(p_value, 1.0), distance)
