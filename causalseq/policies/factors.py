"""Conditional distributions with one version for each hidden context.

Each reads columns of a row laid out as (last state, last action, state, action). They are named
tuples of arrays, so the same code runs on NumPy arrays and, as pytrees, under JAX.
"""

from typing import Any, NamedTuple

import numpy as np

from causalseq.stats.logistic import log_normalised


def _equal(values: Any, levels: Any) -> Any:
    # An environment may report in single precision what the log holds in double.
    return abs(values - levels) <= 2e-7 * abs(levels)


class Features(NamedTuple):
    """A constant, then standardised columns and `indicator`s of a column equalling `centre`."""

    columns: Any
    centre: Any
    gain: Any
    indicator: Any

    def __call__(self, rows: Any) -> Any:
        xp, values = rows.__array_namespace__(), rows[..., self.columns]
        scaled = (values - self.centre) * self.gain
        features = xp.where(self.indicator, _equal(values, self.centre), scaled)
        return xp.concatenate([xp.ones_like(rows[..., :1]), features], axis=-1)


class ProbabilityTable(NamedTuple):
    """A discrete column given discrete parents.

    Attributes:
        parents: Their columns.
        parent_levels: (parent, level) values, padded with NaN.
        strides: What turns the parents' level numbers into the code of a cell.
        cells: The sorted codes of the cells that the data reached.
        log_table: (cell, context, level). A further, last cell stands for all others.
    """

    target: Any
    levels: Any
    parents: Any
    parent_levels: Any
    strides: Any
    cells: Any
    log_table: Any

    def cell(self, rows: Any) -> Any:
        xp = rows.__array_namespace__()
        hits = _equal(rows[..., self.parents, None], self.parent_levels)
        code = hits.argmax(-1) @ self.strides
        place = xp.searchsorted(self.cells, code) % len(self.cells)
        reached = (self.cells[place] == code) & (hits.sum((-2, -1)) == len(self.parents))
        return xp.where(reached, place, len(self.cells))

    def log_chances(self, rows: Any) -> Any:
        """(..., context, level)."""
        return self.log_table[self.cell(rows)]

    def log_likelihood(self, rows: Any) -> Any:
        """(..., context). A value that the data never held is no evidence."""
        hits = _equal(rows[..., self.target, None], self.levels)
        return self.log_table[self.cell(rows), :, hits.argmax(-1)] * hits.any(-1, keepdims=True)


class Softmax(NamedTuple):
    """A discrete column whose logits are linear. `weights` is (feature, context, level)."""

    target: Any
    levels: Any
    features: Features
    weights: Any

    def log_chances(self, rows: Any) -> Any:
        xp = rows.__array_namespace__()
        return log_normalised(xp.tensordot(self.features(rows), self.weights, 1))

    def log_likelihood(self, rows: Any) -> Any:
        hits = _equal(rows[..., self.target, None], self.levels)
        return (self.log_chances(rows) * hits[..., None, :]).sum(-1)


class Gaussian(NamedTuple):
    """A continuous column whose mean is linear. `weights` is (feature, context)."""

    target: Any
    features: Features
    weights: Any
    scale: Any

    def log_likelihood(self, rows: Any) -> Any:
        xp = rows.__array_namespace__()
        miss = (rows[..., self.target, None] - self.features(rows) @ self.weights) / self.scale
        return -0.5 * miss**2 - xp.log(self.scale * np.sqrt(2 * np.pi))


class Gains(NamedTuple):
    """A linear expert in each context: (context, action, state) and (context, action)."""

    gain: Any
    intercept: Any


Factor = ProbabilityTable | Softmax | Gaussian
# These names are part of the saved format.
_FAMILIES = {
    "Features": Features,
    "Table": ProbabilityTable,
    "Softmax": Softmax,
    "Gaussian": Gaussian,
    "Gains": Gains,
}
_NAMES = {family: name for name, family in _FAMILIES.items()}


def to_record(value: Any) -> Any:
    """Factors, and tuples of them, as the dictionaries that a saved run can hold."""
    if hasattr(value, "_asdict"):
        parts = {name: to_record(part) for name, part in value._asdict().items()}
        return {"family": _NAMES[type(value)], **parts}
    return tuple(map(to_record, value)) if isinstance(value, tuple) else value


def from_record(record: Any) -> Any:
    """Undo `to_record`."""
    if isinstance(record, dict):
        parts = {name: from_record(part) for name, part in record.items() if name != "family"}
        return _FAMILIES[record["family"]](**parts)
    return tuple(map(from_record, record)) if isinstance(record, tuple) else record
