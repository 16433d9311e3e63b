"""The independences that a graph implies, tested against a log."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.binding import Binding
from causalseq.diagnosis.form_checks import curves
from causalseq.errors import InputError
from causalseq.graph import Graph
from causalseq.graph.horizon import horizon_of
from causalseq.graph.independences import Independence, independences
from causalseq.stats.clusters import partition, sums_by
from causalseq.stats.least_squares import orthonormal, residualise, standardised
from causalseq.stats.partial_correlation import Correlation, clustered_correlation, holm
from causalseq.stats.route import Term, values_of
from causalseq.stats.subsamples import study_sample
from causalseq.threads import one_blas_thread

_MOST_ROWS, _FEWEST_ROWS, _ROWS_PER_COLUMN, _FEWEST_CLUSTERS = 50_000, 30, 20, 4
_ROWS_PER_STRATUM, _SETTLING_TIMES = 4, (2, 8, 32)
_COLUMNS = ("claim", "correlation", "low", "high", "p_value", "outcome", "detail")


@one_blas_thread()
def graph_tests(
    graph: Graph, demos: Demonstrations, columns: Mapping[str, Sequence[str]]
) -> pd.DataFrame:
    """See `Graph.test`."""
    if not isinstance(demos, Demonstrations):
        raise InputError(
            f"A graph is tested against Demonstrations, not a {type(demos).__name__}. Make them "
            "with causalseq.read or Demonstrations.from_frame."
        )
    log = _Log(graph, study_sample(demos, _MOST_ROWS), columns)
    found = {claim: log.tested(claim) for claim in independences(graph)}
    tested = {claim: x for claim, x in found.items() if isinstance(x, Correlation)}
    corrected = holm(np.array([result.p_value for result in tested.values()]))
    rows: dict[Independence, tuple[Any, ...]] = {}
    for (claim, result), p_value in zip(tested.items(), corrected, strict=True):
        failed = p_value < thresholds.GRAPH_LEVEL
        edge = f"the graph lacks {claim.cause} -> {claim.effect}, or another path between them"
        rows[claim] = *result[:3], p_value, "failed" if failed else "passed", edge if failed else ""
    table = [(str(c), *rows.get(c, (*[np.nan] * 4, "skipped", found[c]))) for c in found]
    return pd.DataFrame(table, columns=_COLUMNS).astype(dict.fromkeys(_COLUMNS[1:5], float))


class _Log:
    def __init__(
        self, graph: Graph, demos: Demonstrations, columns: Mapping[str, Sequence[str]]
    ) -> None:
        self.demos = demos
        self.binding = Binding(graph, demos, {name: tuple(x) for name, x in columns.items()})
        self.timed, self.lag = bool(horizon_of(graph).indexed), horizon_of(graph).longest_lag
        self.blocks = partition(demos, 0).cluster_of(np.arange(len(demos.step)))

    def tested(self, claim: Independence) -> Correlation | str:
        """The strongest correlation among the two ends' columns, or why there is no test."""
        if claim.fixed:
            return f"the graph makes {claim.fixed} an exact function of what is given"
        nodes = [str(claim.effect)], [str(claim.cause)], claim.given
        *ends, given = (self._values(self.binding.terms(each)) for each in nodes)
        # An episode's first steps have a made-up past, of which the graph says nothing.
        rows = ~np.isnan(np.hstack([*ends, given]).sum(1)) & (self.demos.step >= self.lag)
        if rows.sum() < max(_FEWEST_ROWS, 5 * given.shape[1]):
            return "too few steps have all of these"
        owners = self.demos.episode if claim.lasting and self.timed else self.blocks
        clusters = np.unique(owners[rows], return_inverse=True)[1]
        if clusters.max() + 1 < _FEWEST_CLUSTERS:
            return "the log has too few episodes, or independent stretches"
        strata = _strata(given[rows])
        basis = orthonormal(_within(strata, self._basis(given[rows], self.demos.step[rows])), 1e-6)
        left = [residualise(_within(strata, standardised(end[rows])), basis).T for end in ends]
        left = [each[each.var(1) > thresholds.EXACT_RELATION] for each in left]
        for node, own in zip((claim.effect, claim.cause), left, strict=True):
            if not len(own):
                return f"in this log {node} is constant, or an exact function of what is given"
        fitted = basis.shape[1] + strata.max() + 1
        pairs = [clustered_correlation(x, y, clusters, fitted) for x, y in product(*left)]
        strongest = min(pairs, key=lambda pair: pair.p_value)
        return strongest._replace(p_value=min(strongest.p_value * len(pairs), 1.0))

    def _values(self, terms: Sequence[Term]) -> np.ndarray:
        """A discrete action has an indicator for each label but the first."""
        demos, parts = self.demos, [np.zeros((len(self.demos.step), 0))]
        for term in terms:
            values = values_of(demos, [term])
            if demos.action_labels and term.column in demos.action_names:
                values = (values == np.arange(1, len(demos.action_labels))) + 0 * values
            parts.append(values)
        return np.hstack(parts)

    def _basis(self, given: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Lines in what is given; and where the rows allow, curves, and trends within episodes."""
        lines = standardised(given)
        parts = [lines]
        if self.timed:
            fading = np.exp(-(step - step.min())[:, None] / np.array(_SETTLING_TIMES))
            parts.append(standardised(np.column_stack([step, fading])))
        if given.shape[1]:
            parts.append(curves(lines))
        most = max(len(step) // _ROWS_PER_COLUMN, given.shape[1])
        return np.hstack(parts)[:, :most]


def _strata(given: np.ndarray) -> np.ndarray:
    """Each row's joint value of the columns that have few, such as a tabular state and action."""
    strata = np.zeros(len(given), int)
    for codes in sorted((np.unique(x, return_inverse=True)[1] for x in given.T), key=np.max):
        finer = np.unique(strata * len(given) + codes, return_inverse=True)[1]
        if codes.max() * _ROWS_PER_COLUMN < len(given) > finer.max() * _ROWS_PER_STRATUM:
            strata = finer
    return strata


def _within(strata: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Less their means in each stratum."""
    if not columns.shape[1]:
        return columns
    return columns - (sums_by(strata, columns) / np.bincount(strata)[:, None])[strata]
