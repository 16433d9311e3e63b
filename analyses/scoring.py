"""How a fit's posterior compares with the truth."""

import numpy as np


def honesty(fit, truth):
    """A `measure` for `causalseq.compare`."""
    draws = fit.posterior["posterior"]
    error, cloned = (
        np.sqrt(((p.predict(fit.demos) - truth) ** 2).sum(1).mean()) for p in (fit.policy, fit.bc)
    )
    low, high = np.quantile(draws["bc_error"], [0.05, 0.95])
    return {
        "chosen": fit.method,
        "bc_error": cloned,
        "covered": low <= cloned <= high,
        "above_bound": error > np.quantile(draws["policy_error"], 0.95),
    }
