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
    import xarray as xr
    from arviz_plots import plot_ecdf_pit

    # ArviZ stretches ranks to their largest, which would make small ones look uniform.
    ranks = result["prior_sbc"].to_dataset().drop_vars("draw")
    ranks = ranks.pad(draw=1, constant_values=(0.0, 1.0))
    result = xr.DataTree.from_dict({"prior_sbc": ranks})
    rows = -(-len(ranks.data_vars) // 4)
    layout = {"figsize": (11, 2.6 * rows), "layout": "constrained"}
    figure = plot_ecdf_pit(result, backend="matplotlib", figure_kwargs=layout).viz["figure"].item()
    for ax in figure.axes:
        ax.title.set_parse_math(False)
    return figure
