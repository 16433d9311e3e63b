"""One lower-triangular banded system, solved for many series at once."""

import numpy as np
from scipy.linalg import hankel, lapack

_BLOCK, _MANY_SERIES, _LONG_TAIL = 32, 64, 8000


def solved(factor: np.ndarray, series: np.ndarray) -> np.ndarray:
    """L⁻¹ times each of the contiguous (series, step) `series`, which are overwritten.

    `factor` is L in LAPACK's lower band form. Its last column stands for all the later ones.
    """
    reach, steps = len(factor) - 1, series.shape[1]
    if steps > (head := factor.shape[1] + reach) + _LONG_TAIL and reach:
        from scipy.signal import lfilter  # it is slow to import

        series[:, :head] = solved(factor, np.array(series[:, :head]))
        steady = factor[:, -1]
        carried = -series[:, head - 1 :: -1][:, :reach] @ hankel(steady[1:]) / steady[0]
        series[:, head:] = lfilter([1.0], steady, series[:, head:], zi=carried)[0]
        return series
    if len(series) < _MANY_SERIES:
        band = factor.T.take(np.arange(steps), axis=0, mode="clip").T
        return lapack.dtbtrs(band, series.T, uplo="L", overwrite_b=1)[0].T
    # LAPACK takes one series at a time. Products with blocks of L⁻¹ take them all.
    firsts, places = np.arange(0, steps, _BLOCK), np.arange(_BLOCK)
    blocks = np.zeros((len(firsts), _BLOCK, reach + _BLOCK))
    lags = np.arange(reach + 1)[:, None]
    columns = np.clip(firsts[:, None, None] + places - lags, 0, factor.shape[1] - 1)
    blocks[:, places, reach + places - lags] = factor[lags, columns]
    for first, block in zip(firsts.tolist(), blocks, strict=True):
        inverse = lapack.dtrtri(block[:, reach:], lower=1)[0]
        behind, size = min(first, reach), min(_BLOCK, steps - first)
        weights = np.hstack([-inverse @ block[:, reach - behind : reach], inverse[:, :size]])
        series[:, first : first + size] = (
            series[:, first - behind : first + size] @ weights[:size].T
        )
    return series
