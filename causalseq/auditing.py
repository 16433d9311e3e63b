"""The verb `audit`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from causalseq.data import Demonstrations
from causalseq.graph import Graph
from causalseq.replay.baselines import baselines
from causalseq.replay.request import audit_of
from causalseq.results.audit_table import record_of, table_of, warn_of
from causalseq.threads import one_blas_thread


def audit(
    demos: Demonstrations,
    policies: Mapping[str, Any],
    steps: int = 200,
    *,
    plant: Any = None,
    graph: Graph | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Judge policies on a log: one step at a time, and in closed loop under its own disturbances.

    Args:
        demos: The log. For a fair test, one that the policies were not fitted to.
        policies: By name, each a `Policy`, a function from `(n, state)` to `(n, action)` arrays, or
            an object whose `start()` gives an agent. The others are compared with the first.
        steps: How long each replay runs.
        plant: A `Model`, or a function from `(n, state)` and `(n, action)` arrays to the next
            states. Left out, one is learned from the log.
        graph: The columns that it lets no action reach are exogenous, beside the log's own.
        columns: As for `fit`.
        seed: Seeds the intervals and the interventions.

    Returns:
        A row for each policy and each baseline. `attrs["notes"]` is printed below the table.

    Examples:
        >>> import numpy as np
        >>> pushes = np.random.default_rng(0).normal(size=(10, 100))
        >>> demos = Demonstrations.from_arrays(5 + np.cumsum(pushes, axis=1) - pushes, pushes)
        >>> table = audit(demos, {"brake": lambda s: -0.5 * s, "runaway": lambda s: 0.5 * s})
        >>> table["diverged"].to_dict()
        {'brake': 0.0, 'runaway': 1.0, 'mean action': 0.0, 'last action': 0.0}
    """
    with one_blas_thread():
        opened, contenders = audit_of(demos, policies, steps, plant, graph, columns, seed)
        for name, policy in contenders.items():
            opened.enter(name, policy)
        audited = opened.finished(baselines(opened.demos, opened.demos), whole=demos)
    warn_of(opened.doubts)
    return table_of(record_of(audited))
