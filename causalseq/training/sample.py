"""A log as a network is trained on it: standardised, and with some episodes held out."""

from collections.abc import Sequence

import numpy as np

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.stats.clusters import block_edges
from causalseq.stats.least_squares import Units, orthonormal, residualise, with_constant
from causalseq.stats.route import Term, values_of
from causalseq.training.splits import Split, held_out

_FEWEST_ROWS = 50


class Sample:
    """Every array has one row for each row of `demos`, and zeros where the log has gaps.

    Attributes:
        states: Standardised states.
        actions: Standardised actions.
        rows: The usable rows.
    """

    def __init__(self, demos: Demonstrations, seed: int) -> None:
        self.demos, self.random = demos, np.random.default_rng(seed)
        self.rows = _enough(demos.usable, "complete steps")
        self.state_units = Units.of(demos.states[self.rows])
        self.action_units = Units.of(demos.actions[self.rows])
        self.states = np.nan_to_num(self.state_units.standard(demos.states))
        self.actions = np.nan_to_num(self.action_units.standard(demos.actions))
        self._fold = held_out(demos, self.random, evenly=True)
        self._linear = orthonormal(with_constant(self.states[self.rows]))

    def split(self, rows: np.ndarray) -> Split:
        """Those of `rows` to train on, and those that are held out."""
        if min((~self._fold.near[rows]).sum(), self._fold.held[rows].sum()) < 5:
            raise InputError(
                "The complete steps lie in too few stretches of the log to hold some of them out "
                "from training. Give more episodes, or use policy=Linear()."
            )
        return self._fold.split(rows)

    def lagged(self, terms: Sequence[Term]) -> tuple[np.ndarray, np.ndarray]:
        """The terms' standardised values, and the usable rows that have them all."""
        if not terms:
            return np.zeros((len(self.states), 0)), self.rows
        values = values_of(self.demos, terms)
        known = self.demos.usable & ~np.isnan(values).any(axis=1)
        rows = _enough(known, f"complete steps with {max(terms, key=lambda term: term.lag)} known")
        return np.nan_to_num(Units.of(values[rows]).standard(values)), rows

    def wherever_known(self, terms: Sequence[Term]) -> np.ndarray:
        """The standardised values of earlier states and actions, and zero where there are none."""
        names = self.demos.state_names + self.demos.action_names
        steps = np.hstack([self.states, self.actions])
        at_lag = {lag: self.earlier(steps, lag) for lag in {term.lag for term in terms}}
        columns = [at_lag[lag][:, [names.index(name)]] for name, lag in terms]
        return np.hstack([steps[:, :0], *columns])

    def earlier(self, values: np.ndarray, lag: int) -> np.ndarray:
        """Each row's `values` from `lag` steps before, and zero where the log does not reach."""
        source = self.demos.earlier(lag)
        return values[source] * (source >= 0)[:, None]

    def blocks(self, reach: int) -> np.ndarray:
        """Each row's stretch of the log. They are long next to noise that lasts `reach` steps."""
        edges = block_edges(self.demos, min(10 * (reach + 1), len(self.states) / 30))
        return np.repeat(np.arange(len(edges) - 1), np.diff(edges))

    def curvature(self, outputs: np.ndarray) -> np.ndarray:
        """The part of a policy's outputs that is not linear in the state."""
        return self.spread_out(residualise(outputs[self.rows], self._linear), self.rows)

    def spread_out(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The `values` of some rows, among zeros for the others."""
        full = np.zeros((len(self.states), *values.shape[1:]))
        full[rows] = values
        return full


def _enough(known: np.ndarray, what: str) -> np.ndarray:
    rows = np.flatnonzero(known)
    if len(rows) < _FEWEST_ROWS:
        raise InputError(
            f"A network needs at least {_FEWEST_ROWS} {what}, and the log has {len(rows)}. "
            "Give more steps, or use policy=Linear()."
        )
    return rows
