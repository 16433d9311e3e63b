"""What the analyses of neural policies share."""

import numpy as np

COLOURS = {
    "BC": "#7f7f7f",
    "DoubIL": "#0072b2",
    "ResiduIL": "#009e73",
    "NoiseModel": "#cc79a7",
    "Auto": "#d55e00",
}


def distance(policy, states, truth):
    """The policy error: the root mean square distance from the expert's actions on these states."""
    return float(np.sqrt(((policy(states) - truth) ** 2).sum(axis=1).mean()))


def covers(draws, truth):
    """Whether the central 90% interval of the draws holds the truth."""
    low, high = np.quantile(np.asarray(draws), [0.05, 0.95])
    return bool(low <= truth <= high)


def scored(fit, truth):
    """A fit's true errors, and whether its intervals hold them: a `measure` for `cs.compare`."""
    posterior, states = fit.posterior["posterior"], fit.demos.states
    error, cloned = distance(fit.policy, states, truth), distance(fit.bc, states, truth)
    beyond = posterior["error_beyond_last_layer"] ** 2
    last_layer = np.sqrt(np.maximum(posterior["policy_error"] ** 2 - beyond, 0))
    low, high = np.quantile(posterior["policy_error"], [0.05, 0.95])
    return {
        "error": error,
        "bc": cloned,
        "share": error / cloned,
        "identified": fit.verdict == "identified",
        "covers_bc": covers(posterior["bc_error"], cloned),
        "covers_own": covers(posterior["policy_error"], error),
        "above": error > high,
        "width": high / low,
        "last_layer_covers": covers(last_layer, error),
    }


def out_of(flags):
    return f"{int(flags.sum())} of {len(flags)}"
