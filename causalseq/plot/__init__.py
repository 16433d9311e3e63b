"""Pictures of fits and benchmarks.

Each but `calibration` draws on `ax`, or on a new figure, and returns the Axes.
"""

# Imported eagerly: two of these share their module's name, and must be what stays bound to it.
from causalseq.plot.autocorrelation import predictive_check, residuals
from causalseq.plot.calibration import calibration
from causalseq.plot.comparison import comparison
from causalseq.plot.error_posterior import errors
from causalseq.plot.groups import forest
from causalseq.plot.lag_profile import lags
from causalseq.plot.replaying import replay
from causalseq.plot.response import policy
from causalseq.plot.step import step_response

__all__ = [
    "calibration",
    "comparison",
    "errors",
    "forest",
    "lags",
    "policy",
    "predictive_check",
    "replay",
    "residuals",
    "step_response",
]
