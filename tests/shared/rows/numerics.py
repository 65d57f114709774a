"""Rows for numerical methods, summaries, and more ways to arrange arrays."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.shared.table import call, joined, positive, real, row

grid = np.array([-1.0, 0.1, 0.5, 1.4])
call(np.interp, [-2.0, -0.3, 0.9, 3.0], grid, real(4))
call(np.interp, [-2.2, 0.3], grid, real(4), period=3.0)
call(np.convolve, real(2), real(4))
call(np.correlate, real(2), real(4), mode="same")
call(np.trapezoid, real(4, 2), grid, axis=0)
call(np.gradient, real(4, 2), grid, axis=0, edge_order=2)
row("gradient", lambda f, h: joined(np.gradient(f, h)), real(2, 3), positive())
call(np.polyval, real(3), real(2))
call(np.linspace, real(2), real(), num=3, axis=1)
call(np.sinc, [0.0, 0.1, -0.9, 2.3])

call(np.partition, real(2, 5), kth=2)
call(np.median, real(2, 3, 2), axis=(0, 2), keepdims=True)
call(np.quantile, real(5, 2), q=[0.1, 1], axis=0)
call(np.percentile, real(5), q=30, method="nearest")
call(np.cov, real(3, 2), real(3), rowvar=False)
row("cov", lambda x, w: np.cov(x, aweights=w, fweights=[1, 2, 1]), real(2, 3), positive(3))
row("corrcoef", lambda x: np.corrcoef(x)[0, 1], real(2, 4))
row("bincount", lambda w: np.bincount([2, 0, 2], w, minlength=4), real(3))
for function in (np.nansum, np.nanmean):
    row(function.__name__, lambda x, f=function: f(np.where([0, 1, 0], np.nan, x), axis=1), real(2, 3))

row("block", lambda a, v, s: np.block([[a, v[:, None]], [v, s]]), real(2, 2), real(2), real())
row("meshgrid", lambda x, y: joined(np.meshgrid(x, y)), real(2), real(3))
row("dsplit", lambda x: joined(np.dsplit(x, 2)), real(1, 2, 2))
call(np.rot90, real(2, 3))
call(np.rollaxis, real(2, 1, 3), axis=0, start=3)
call(sliding_window_view, real(4), window_shape=2)
call(sliding_window_view, real(3, 4), window_shape=(2, 3))
call(np.cross, real(3, 2), real(3), axisa=0, axisc=0)
call(np.linalg.cross, real(3), real(3))
