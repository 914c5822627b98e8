"""The sums as they are defined, for any kernel: weights times features.

It prepares nothing, so it is the quickest for small jobs, and it alone lets each data set have its own queries.
"""

import numpy as np

from kreg_sim.arrays import Floats, Ints
from kreg_sim.compiled import LANES, compiled, inlined, load, magnitude, splat, total
from kreg_sim.smoothing.sums.features import features
from kreg_sim.smoothing.sums.geometry import fill_features
from kreg_sim.smoothing.sums.request import EPSILON, REMOTE, Request, Sums, whole_lanes
from kreg_sim.smoothing.sums.weight_matrix import fill_weights

# Pieces are sized so that the weights and the features stay in cache.
_WEIGHTS_AT_ONCE, _MOST_WEIGHTS, _FEATURES_AT_ONCE = 2**16, 2**22, 2**16
_SIZE = 2  # a form of the weights, beside themselves and their squares


def direct_sums(request: Request) -> Sums:
    sums, plan = Sums(request), features(request.p, request.degrees)
    (sets, count, queries), width = request.shape, whole_lanes(request.n)
    h_step = min(count, max(1, _MOST_WEIGHTS // width))
    view_step = min(sets * queries, max(1, _WEIGHTS_AT_ONCE // (h_step * width)))
    tile = min(width, whole_lanes(max(64, _FEATURES_AT_ONCE // len(plan.recipe))))
    unit, scratch = request.units[-1] if request.degree else 1.0, np.empty(view_step * h_step * width)
    # The error goes with the sum of the weights' sizes, which is the first row unless some are negative.
    products = np.vstack([plan.of_rows, [_SIZE, 0]]) if request.kernel.goes_negative else plan.of_rows
    data = request.x, request.columns, request.queries_by_set, unit, plan.recipe, products, tile, count
    is_a_mean, points = request.degree == 0, np.arange(request.n)
    for first in range(0, count, h_step):
        h = request.bandwidths[first : first + h_step]
        for start in range(0, sets * queries, view_step):
            weights = np.ndarray((min(view_step, sets * queries - start), len(h), width), float, scratch)
            nearest = fill_weights(request, start, h, weights)
            _add_up(*data, is_a_mean, points, sums.table, start, first, h, nearest, weights)
    if request.degree:
        sums.values *= (unit / request.units)[:, None] ** request.row_degrees[:, None, None, None]
    return sums


@compiled
def _add_up(
    x: Floats, columns: Floats, queries: Floats, unit: float, recipe: Ints, products: Ints, tile: int, bandwidths: int,
    is_a_mean: bool, points: Ints, table: Floats, start: int, first_h: int, h: Floats, nearest: Floats, weights: Floats,
) -> None:  # fmt: skip
    """Fill the table for the (set, query) views from `start`. Each of `products` is a form of the weights and a
    feature."""
    (_, p, n), count, errors = x.shape, queries.shape[1], len(table) - 1
    offsets, values = np.zeros((p, tile)), np.zeros((len(recipe), tile))
    are_shared, filled = is_a_mean and n <= tile, -1  # A mean's features are the same at every query.
    sizes = errors if len(products) > errors else 0
    for view in range(len(weights)):
        index, q = divmod(start + view, count)
        fit = (index * bandwidths + first_h) * count + q
        for low in range(0, n, tile):
            if not (are_shared and filled == index):
                query, some = queries[index % len(queries), q], points[low : low + tile]
                fill_features(x[index], columns[index], query, unit, some, recipe, offsets, values)
            filled = index
            _add_products(weights, view, low, min(tile, n - low), values, products, table, fit, count)
        for k in range(len(h)):
            at = np.uint64(fit + k * count)
            table[errors, at] = np.inf if nearest[view] > REMOTE * h[k] else 4 * EPSILON * table[sizes, at]


@inlined
def _add_products(
    weights: Floats, view: int, low: int, size: int, values: Floats, products: Ints, table: Floats, fit: int,
    stride: int,
) -> None:  # fmt: skip
    """Over the points from `low`. Two rows share each load of the weights, if they take the same form of them."""
    (_, count, width), tile, row = weights.shape, values.shape[1], 0
    while row < len(products):
        form = products[row, 0]
        other = row + 1 if row + 1 < len(products) and products[row + 1, 0] == form else row
        first, second = products[row, 1] * tile, products[other, 1] * tile
        for k in range(count):
            a = b = splat(0.0)
            at, to = (view * count + k) * width + low, np.uint64(fit + k * stride)
            for i in range(0, size, LANES):
                weight = load(weights, at + i)
                if form:
                    weight = magnitude(weight) if form == _SIZE else weight * weight
                a, b = a + weight * load(values, first + i), b + weight * load(values, second + i)
            earlier = (table[row, to], table[other, to]) if low else (0.0, 0.0)
            table[row, to], table[other, to] = earlier[0] + total(a), earlier[1] + total(b)
        row = other + 1
