"""The verb `load`."""

import os
from functools import wraps
from typing import Any

from causalseq.policies.legend import attach_legend
from causalseq.results import saved_runs
from causalseq.results.result import Fit


@wraps(saved_runs.load)
def load(path: str | os.PathLike[str], like: Any = None) -> Fit:
    fit = saved_runs.load(path, like)
    attach_legend(fit.demos, fit.policy, fit.bc)
    return fit
