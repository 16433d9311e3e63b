"""The arguments that `audit` and its plot share, checked."""

from collections.abc import Mapping
from typing import Any

from causalseq.data import Demonstrations
from causalseq.diagnosis.binding import Binding, checked_columns
from causalseq.errors import InputError, whole_number
from causalseq.replay.audit import Audit
from causalseq.replay.contenders import Contender, contender
from causalseq.replay.roles import exogenous_in, with_exogenous
from causalseq.stats.subsamples import study_sample

_MOST_ROWS, _MOST_CELLS = 200_000, 4_000_000


def audit_of(
    demos: Any, policies: Any, steps: Any, plant: Any, graph: Any, columns: Any, seed: Any = 0
) -> tuple[Audit, dict[Any, Contender]]:
    """An audit of the log with nothing entered yet, and the policies by name."""
    if not isinstance(demos, Demonstrations):
        raise InputError(
            f"An audit takes Demonstrations, not a {type(demos).__name__}. Make them with "
            "causalseq.read, or pass fit.demos."
        )
    if not (isinstance(policies, Mapping) and policies):
        raise InputError('Give the policies by name, as in {"mine": policy, "clone": fit.bc}.')
    if not demos.steps:
        raise InputError(
            "An audit needs rows that have both a state and an action. This log has none."
        )
    steps, seed = whole_number("steps", steps), whole_number("seed", seed, least=0, most=2**32 - 1)
    contenders = {name: contender(name, policy, demos) for name, policy in policies.items()}
    columns = checked_columns(graph, columns)
    if graph is not None:
        demos = with_exogenous(demos, exogenous_in(Binding(graph, demos, columns)))
    rows = min(_MOST_ROWS, _MOST_CELLS // len(demos.state_names + demos.action_names))
    return Audit(study_sample(demos, rows), steps, plant, seed), contenders
