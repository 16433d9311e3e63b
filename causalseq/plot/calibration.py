"""The picture of a `calibrate` result."""

from __future__ import annotations

from typing import TYPE_CHECKING

from causalseq.errors import InputError

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


def calibration(result: xr.DataTree) -> Figure:
    """ArviZ's rank plot for each quantity: the ranks' distribution function less the uniform one.

    A calibrated method stays near zero. A hump or a dip is bias, and a wave is a wrong width.
    """
    if "prior_sbc" not in getattr(result, "children", ()):
        raise InputError("plot.calibration takes what causalseq.calibrate returns.")
    from arviz_plots import plot_ecdf_pit

    rows = -(-len(result["prior_sbc"].data_vars) // 4)
    layout = {"figsize": (11, 2.6 * rows), "layout": "constrained"}
    figure = plot_ecdf_pit(result, backend="matplotlib", figure_kwargs=layout).viz["figure"].item()
    for ax in figure.axes:
        ax.title.set_parse_math(False)
    return figure
