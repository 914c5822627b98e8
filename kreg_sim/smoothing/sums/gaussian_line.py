"""Gaussian sums on a line. Each bandwidth goes the way that suits its size."""

import math

import numpy as np

from kreg_sim.smoothing.sums.bells import fill_errors
from kreg_sim.smoothing.sums.gridding import fill_gridded_sums
from kreg_sim.smoothing.sums.request import Request, Sums
from kreg_sim.smoothing.sums.taylor import GaussTransform, pays

# Below this, the grid's sharing of work between bandwidths and data sets outweighs cheaper points.
_MANY_POINTS = 1000


def gaussian_line_sums(request: Request) -> Sums:
    sums, h = Sums(request), request.bandwidths
    n, queries = request.x.shape[2], len(request.queries)
    # On the grid, data much narrower than h would lose their higher terms to rounding.
    narrow = int(np.searchsorted(h, request.diameter, side="right")) if request.degree else len(h)
    has_nothing_to_share = len(request.x) == len(h) == 1
    if has_nothing_to_share or (n >= _MANY_POINTS and (len(h) == 1 or 2 * queries >= n)):
        narrow = sum(not pays(request.diameter / value, n, queries) for value in h[:narrow])
    if narrow:
        fill_gridded_sums(request, narrow, sums)
    for k in range(narrow, len(h)):
        _fill_transformed(request, k, sums)
    fill_errors(request, sums)
    sums.subtract_left_out(request)
    return sums


def _fill_transformed(request: Request, k: int, sums: Sums) -> None:
    for index, (x, columns) in enumerate(zip(request.x, request.columns, strict=True)):
        row = 0
        for squared, degrees in enumerate(request.degrees):
            if max(degrees) >= 0:
                # K^2 is the Gaussian of deviation h / sqrt(2).
                deviation = request.bandwidths[k] / math.sqrt(1 + squared)
                transform = GaussTransform(x[0], request.queries[:, 0], deviation, *np.ravel(request.corners))
                lines = transform.sums(columns, degrees, request.units[k] / deviation)
                sums.values[row : row + len(lines), index, k] = lines
                row += len(lines)
