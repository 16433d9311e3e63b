"""A gain's estimate against the lag of its instruments."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from causalseq.errors import InputError
from causalseq.plot import canvas
from causalseq.threads import one_blas_thread

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from causalseq.results.result import Fit


@one_blas_thread()
def lags(
    fit: Fit, ax: Axes | None = None, *, action: str | None = None, state: str | None = None
) -> Axes:
    """One gain, estimated with the states at each lag as instruments, with 90% intervals.

    Lag 0 is cloning. Under noise that ends, the estimates settle from the lag at which it does.
    Under noise that only fades they may settle too, on a wrong value. Hollow points rest on weak
    instruments. For a network, the gain is its average slope.

    Args:
        fit: From `causalseq.fit` or `causalseq.load`, with continuous actions.
        ax: Where to draw. A new figure if left out.
        action: The action to show. Left out, the one that matters most.
        state: The state whose gain to show. Left out, the one that matters most.
    """
    found = canvas.evidence_of(fit)
    if not found.has_curves:
        raise InputError(
            "A discrete or recurrent policy has no gains to plot. Use plot.policy instead."
        )
    row, column = canvas.pair(found, action, state)
    profile = found.lag_profile
    if len(profile.lags) < 2:
        raise InputError(
            "The log has too few consecutive steps for any lag. Record longer episodes."
        )
    ax = canvas.opened(fit, ax)
    gains, margins = profile.gains[:, row, column], profile.margins[:, row, column]
    own, cloning = profile.own[row, column], profile.lags == 0
    for shown, colour, fill, label in (
        (cloning, canvas.CLONED, canvas.CLONED, "Cloning (lag 0)"),
        (~cloning & ~profile.weak, canvas.INK, canvas.INK, "From that lag"),
        (profile.weak, canvas.LOGGED, "white", "Too weak to trust"),
    ):
        if shown.any():
            at, middle, margin = profile.lags[shown], gains[shown], margins[shown]
            ax.vlines(at, middle - margin, middle + margin, color=colour, linewidth=1.2)
            ax.plot(at, middle, "o", color=colour, mfc=fill, markersize=5, label=label)
    ax.axhline(own, zorder=1, **canvas.STYLES[0])
    if fit.lag:
        ax.axvline(fit.lag, color=canvas.FIT, alpha=0.12, linewidth=12, zorder=0)

    # Weak instruments give wild values, which must not flatten the rest.
    firm = ~profile.weak
    ends = np.r_[own, (gains - margins)[firm], (gains + margins)[firm]]
    span = max(np.ptp(ends), 0.01 * abs(own)) or 1.0
    reached = np.clip(np.r_[ends, gains], ends.min() - 2 * span, ends.max() + 2 * span)
    ax.set_ylim(reached.min() - 0.1 * span, reached.max() + 0.1 * span)
    ax.locator_params("x", integer=True, nbins=7)
    state = canvas.short(found.demos.state_names[column])
    action = canvas.short(found.demos.action_names[row])
    gain = canvas.wrapped(f"Gain of {action}", f"on {state}")
    return canvas.finished(ax, "Lag: steps looked back", gain)
