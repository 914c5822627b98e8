"""The sums as they are defined, for any kernel: weights times features.

It prepares nothing, so it is the quickest for small jobs, and it alone lets each data set have its own queries.
"""

import numpy as np

from kreg_sim.arrays import Floats, Ints
from kreg_sim.compiled import LANES, compiled, load, magnitude, splat, subroutine, total
from kreg_sim.smoothing.sums.features import features
from kreg_sim.smoothing.sums.geometry import fill_features
from kreg_sim.smoothing.sums.request import EPSILON, REMOTE, Request, Sums, whole_lanes
from kreg_sim.smoothing.sums.weight_matrix import fill_weights

# Pieces are sized so that the weights and the features stay in cache.
_WEIGHTS_AT_ONCE, _MOST_WEIGHTS, _FEATURES_AT_ONCE = 2**16, 2**22, 2**16


def direct_sums(request: Request) -> Sums:
    sums, plan = Sums(request), features(request.p, request.degrees)
    (sets, count, queries), width = request.shape, whole_lanes(request.n)
    h_step = min(count, max(1, _MOST_WEIGHTS // width))
    view_step = min(sets * queries, max(1, _WEIGHTS_AT_ONCE // (h_step * width)))
    tile = min(width, whole_lanes(max(64, _FEATURES_AT_ONCE // len(plan.recipe))))
    unit, at, scratch = (
        request.units[-1] if request.degree else 1.0,
        request.queries_by_set,
        np.empty(view_step * h_step * width),
    )
    for first in range(0, count, h_step):
        h = request.bandwidths[first : first + h_step]
        for start in range(0, sets * queries, view_step):
            shape = min(view_step, sets * queries - start), len(h), width
            weights = np.ndarray(shape, float, scratch)
            nearest = fill_weights(request, start, h, weights)
            _add_up(request.x, request.columns, at, unit, plan.recipe, plan.of_rows, start, first, count, h, nearest,
                    weights, tile, sums.table)  # fmt: skip
    if request.degree:
        sums.values *= (unit / request.units)[:, None] ** request.row_degrees[:, None, None, None]
    return sums


@compiled
def _add_up(
    x: Floats, columns: Floats, queries: Floats, unit: float, recipe: Ints, of_rows: Ints, start: int, first_h: int,
    bandwidths: int, h: Floats, nearest: Floats, weights: Floats, tile: int, table: Floats,
) -> None:  # fmt: skip
    """Fill the table for the (set, query) views from `start`. of_rows[row] is (squared, feature)."""
    (_, p, n), count, rows = x.shape, queries.shape[1], len(of_rows)
    points, offsets, values = np.arange(n), np.zeros((p, tile)), np.zeros((len(recipe), tile))
    found, is_a_mean, filled = np.empty((len(h), rows + 1)), recipe[:, 1].max() < 0, -1
    for view in range(len(weights)):
        index, q = divmod(start + view, count)
        found[:] = 0.0
        for low in range(0, n, tile):
            some = points[low : low + tile]
            if not (is_a_mean and n <= tile and filled == index):  # A mean's features are the same at every query.
                fill_features(x[index], columns[index], queries[index % len(queries), q], unit, some, recipe, offsets,
                              values)  # fmt: skip
            filled = index
            _add_products(weights, view, low, len(some), values, of_rows, found)
        for k in range(len(h)):
            fit = (index * bandwidths + first_h + k) * count + q
            for row in range(rows):
                table[row, fit] = found[k, row]
            table[rows, fit] = np.inf if nearest[view] > REMOTE * h[k] else 4 * EPSILON * found[k, rows]


@subroutine
def _add_products(weights: Floats, view: int, low: int, size: int, values: Floats, of_rows: Ints, out: Floats) -> None:
    """Add each row's sum over some points to out[bandwidth], and last the sum of |weight| * mass. Up to three rows
    share each load of the weights."""
    (_, count, width), tile, rows = weights.shape, values.shape[1], len(of_rows)
    row = 0
    while row < rows:
        squared, stop = of_rows[row, 0], row + 1
        while stop < min(row + 3, rows) and of_rows[stop, 0] == squared:
            stop += 1
        first, second, third = (
            of_rows[row, 1] * tile,
            of_rows[min(row + 1, stop - 1), 1] * tile,
            of_rows[stop - 1, 1] * tile,
        )
        for k in range(count):
            a = b = c = gross = splat(0.0)
            at = (view * count + k) * width + low
            for i in range(0, size, LANES):
                weight = load(weights, at + i)
                weight = weight * weight if squared else weight
                a, b = a + weight * load(values, first + i), b + weight * load(values, second + i)
                c, gross = c + weight * load(values, third + i), gross + magnitude(weight) * load(values, first + i)
            out[k, row] += total(a)
            if stop > row + 1:
                out[k, row + 1] += total(b)
            if stop > row + 2:
                out[k, row + 2] += total(c)
            if row == 0:
                out[k, rows] += total(gross)
        row = stop
