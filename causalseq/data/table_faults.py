"""Faults that show only in a table's own columns, or in the condition that chose its rows."""

from collections.abc import Iterator

import numpy as np

from causalseq.data import symptoms
from causalseq.data.conditions import cut_by
from causalseq.data.demonstrations import Demonstrations, Fault
from causalseq.data.evaluation import Evaluator
from causalseq.data.expressions import Expression, spelt
from causalseq.data.faults import (
    Locate,
    angle_jumps,
    faults_in_law,
    wild_cells,
    wild_faults,
    wrapping,
)
from causalseq.data.plan import ColumnPlan
from causalseq.data.values import label_column

# A cut of k rows in n moves a gain by about 4 k / √n standard errors if it is by the action, and by
# under a quarter of that if it is by the state. These allow about 0.4 of one.
_HARMLESS_CUT = {"action": 0.1, "state": 0.5}
_CUT_ADVICE = {
    "action": "Choose rows by what the noise does not move, such as a mode or the time.",
    "state": "If the noise lasts, choose rows by what it does not move: a mode, the time, or a "
    "column that is declared exogenous.",
}


def faults_in_table(
    demos: Demonstrations, plan: ColumnPlan, evaluate: Evaluator, kept: np.ndarray, locate: Locate
) -> list[Fault]:
    """`demos` still has the rows that are not `kept`, with nothing in them."""
    terms = list((plan.state | plan.action).values())
    columns = _columns_in_use(terms, plan, evaluate, kept)
    if wild := _wild(columns, terms, plan, evaluate, locate):  # It distorts every other symptom.
        return wild
    spikes = list(_spikes(demos, plan, columns, evaluate, locate))
    return [*(spikes or faults_in_law(demos, locate)), *_cuts(demos, plan, evaluate, kept)]


def faults_in_states(
    plan: ColumnPlan, evaluate: Evaluator, kept: np.ndarray, locate: Locate
) -> list[Fault]:
    """The faults that would spoil a prediction."""
    terms = list(plan.state.values())
    return _wild(_columns_in_use(terms, plan, evaluate, kept), terms, plan, evaluate, locate)


def _wild(
    columns: dict[str, np.ndarray],
    terms: list[Expression],
    plan: ColumnPlan,
    evaluate: Evaluator,
    locate: Locate,
) -> list[Fault]:
    def feeds_fit(name: str) -> bool:  # A logarithm, say, may tame it.
        return any(symptoms.outliers(evaluate(t)).size for t in terms if name in t.reach)

    wild = wild_cells(columns, feeds_fit)
    return wild_faults(columns, wild, locate, plan.recipe.where, lambda name: _lags(name, terms))


def _lags(name: str, terms: list[Expression]) -> list[int]:
    return sorted({lag for term in terms for lag in term.reach.get(name, ())})


def _columns_in_use(
    terms: list[Expression], plan: ColumnPlan, evaluate: Evaluator, kept: np.ndarray
) -> dict[str, np.ndarray]:
    numeric = {name for term in terms for kind, name in term.sources if kind == "column"}
    names = [name for name in plan.columns if name in numeric and name != label_column(plan)]
    return {name: _cells_in_use(name, terms, evaluate, kept) for name in names}


def _cells_in_use(
    name: str, terms: list[Expression], evaluate: Evaluator, kept: np.ndarray
) -> np.ndarray:
    """A column, without the cells that no kept row reads."""
    if kept.all():
        return evaluate.columns["column", name]
    used = np.zeros(len(kept) + 1, dtype=bool)  # The last place stands for no row.
    for lag in _lags(name, terms):
        used[evaluate.timeline.earlier(lag)[kept]] = True
    return np.where(used[:-1], evaluate.columns["column", name], np.nan)


def _spikes(
    demos: Demonstrations,
    plan: ColumnPlan,
    columns: dict[str, np.ndarray],
    evaluate: Evaluator,
    locate: Locate,
) -> Iterator[Fault]:
    """Differences of an angle, which leap wherever it wraps."""
    for name, term in (plan.state | plan.action).items():
        for angle, (least, most) in term.reach.items():
            if least == most or angle not in columns:
                continue
            jumps = symptoms.turns(columns[angle], evaluate.timeline.earlier(1) >= 0)
            sizes = np.nan_to_num(np.abs(evaluate(term)))
            if jumps and _stand_out(sizes, evaluate.timeline.earlier(-least)[jumps.rows]):
                later, earlier = ("[t+1]", "") if least < 0 else ("", "[t-1]")
                change = wrapping(f"{spelt(angle)}{later} - {spelt(angle)}{earlier}", jumps.period)
                step = demos.step_duration or 1
                rate = f", divided by the step of {step:g} if it is a rate" * (step != 1)
                yield Fault(
                    "wrapped_action",
                    f"{angle_jumps(angle, jumps, locate)}, and {name!r} leaps there.",
                    f"Derive {name!r} from the change {change}{rate}.",
                )


def _stand_out(sizes: np.ndarray, rows: np.ndarray) -> bool:
    rows = rows[rows >= 0]
    return bool(rows.size and np.median(sizes[rows]) > 3 * np.quantile(np.delete(sizes, rows), 0.9))


def _cuts(
    demos: Demonstrations, plan: ColumnPlan, evaluate: Evaluator, kept: np.ndarray
) -> Iterator[Fault]:
    """Rows chosen by the size of the action or the state, and so in part by the noise."""
    if plan.where is None or demos.discrete or kept.all():
        return
    outcomes = {c: least for term in plan.action.values() for c, (least, _) in term.reach.items()}
    seen = {
        (c, lag) for term in plan.state.values() for c, lags in term.reach.items() for lag in lags
    }
    moved = {c for n, t in plan.state.items() if n not in plan.exogenous_names for c in t.reach}
    moved -= {c for n in plan.exogenous_names for c in plan.terms[n].reach}

    def reads_action(term: Expression) -> bool:
        return any(
            (column in outcomes and least <= outcomes[column] and (column, least) not in seen)
            or (column in moved and least < 0)
            for column, (least, _) in term.reach.items()
        )

    def reads_state(term: Expression) -> bool:
        return not term.reach.keys().isdisjoint(moved | set(outcomes))

    states, actions = (
        np.column_stack(list(map(evaluate, role.values()))) for role in (plan.state, plan.action)
    )
    by_value = symptoms.cut_by_value(states, actions, kept)
    for what, cut in (
        ("action", cut_by(plan.where, evaluate, reads_action) | by_value),
        ("state", cut_by(plan.where, evaluate, reads_state)),
    ):
        for term in (plan.state | plan.action).values() if cut.any() else ():
            cut[symptoms.outliers(evaluate(term))] = False  # To drop a glitch selects nothing.
            cut &= ~np.isin(evaluate(term), symptoms.missing_codes(evaluate(term)))
        if np.count_nonzero(cut) > _HARMLESS_CUT[what] * np.sqrt(demos.steps):
            yield Fault(
                f"{what}_cut",
                f"{plan.recipe.where!r} chooses rows by the size of the {what}, and so by any "
                "noise that moved it.",
                _CUT_ADVICE[what],
            )
            return
