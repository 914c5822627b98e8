"""The sums as they are defined, for any kernel: weights times features."""

import numpy as np

from kreg_sim.smoothing.sums.features import features
from kreg_sim.smoothing.sums.geometry import fill_features, squared_distances
from kreg_sim.smoothing.sums.request import EPSILON, REMOTE, Request, Sums, whole_lanes

# Pieces are sized so that the weights stay in cache and the features stay small.
_WEIGHTS_AT_ONCE = 2**15
_FEATURES_AT_ONCE = 2**20


def direct_sums(request: Request) -> Sums:
    sums = Sums(request)
    plan = features(request.p, request.degrees)
    n, h = request.x.shape[2], request.bandwidths[:, None]
    step = whole_lanes(min(n, max(64, min(_WEIGHTS_AT_ONCE // len(h), _FEATURES_AT_ONCE // len(plan.recipe)))))
    unit = request.units[-1]
    points, squares = np.arange(n), np.empty(n)
    offsets, table = np.zeros((request.p, step)), np.zeros((len(plan.recipe), step))
    for index, (x, columns) in enumerate(zip(request.x, request.columns, strict=True)):
        for q, query in enumerate(request.queries):
            left_out = -1 if request.left_out is None else request.left_out[q]
            nearest = np.sqrt(squared_distances(x, query, left_out, squares))
            kept = points if left_out < 0 else np.delete(points, left_out)
            distances = np.sqrt(squares if left_out < 0 else squares[kept])
            values, size = np.zeros((len(request.rows), len(h))), np.zeros(len(h))
            for start in range(0, len(kept), step):
                piece = kept[start : start + step]
                fill_features(x, columns, query, unit, piece, plan.recipe, offsets, table)
                weights = request.kernel.relative(distances[start : start + step] / h, nearest / h)
                for squared, rows, span in plan.spans:
                    values[rows] += table[span, : len(piece)] @ (weights * weights if squared else weights).T
                size += np.abs(weights) @ table[0, : len(piece)]
            sums.values[:, index, :, q] = values
            sums.error[index, :, q] = np.where(nearest > REMOTE * request.bandwidths, np.inf, 4 * EPSILON * size)
    sums.values *= (unit / request.units)[:, None] ** request.row_degrees[:, None, None, None]
    return sums
