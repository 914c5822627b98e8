"""Gaussian sums in two dimensions, in time linear in observations plus queries.

The kernel is a product over the axes, so the bells of bells.py serve for each. Every bandwidth has its own grid.
"""

import math

import numpy as np

from kreg_sim.arrays import Floats, Ints, packed
from kreg_sim.compiled import LANES, compiled, item, load, splat, store, total
from kreg_sim.smoothing.sums.bells import SPREAD, SPREAD_TAPS, SPREADING, fill_errors, write_gathering, write_taps
from kreg_sim.smoothing.sums.request import Request, Sums, whole_lanes

_STEPS_IN_A_DEVIATION = SPREAD * math.sqrt(2)
_MARGIN = SPREAD_TAPS // 2 + LANES


def node_count(request: Request) -> float:
    """Of the finest grid that it would take."""
    low, high = request.corners
    deviation = request.bandwidths[0] / math.sqrt(1 + request.rows[-1, 0])
    return float(np.prod((high - low) / deviation * _STEPS_IN_A_DEVIATION + 2 * _MARGIN))


def plane_sums(request: Request) -> Sums:
    sums, rows, (low, high) = Sums(request), request.rows, request.corners
    # Terms are in order of degree, and within one by the power of the second axis.
    of_second = rows[:, 2] - request.row_degrees * (request.row_degrees + 1) // 2
    wanted = np.column_stack([np.arange(len(rows)), rows[:, 1], request.row_degrees - of_second, of_second])
    for squared in range(1 + rows[-1, 0]):
        some = wanted[rows[:, 0] == squared]
        some = packed(some[np.lexsort((some[:, 2], some[:, 1]))], np.int64)
        for index, k in np.ndindex(request.shape[:2]):
            # K^2 is the Gaussian of deviation h / sqrt(2).
            step = request.bandwidths[k] / math.sqrt(1 + squared) / _STEPS_IN_A_DEVIATION
            sides = [whole_lanes(int(length / step) + 2 * _MARGIN + LANES) for length in high - low]
            grid = np.zeros((request.columns.shape[1], *sides))
            _spread((request.x[index] - low[:, None]) / step, request.columns[index], np.unique(some[:, 1]), grid)
            found = _gather((request.queries - low) / step, request.units[k] / step, request.degree, some, grid)
            sums.values[some[:, 0], index, k] = found
    fill_errors(request, sums)
    sums.error *= 2 * (request.bandwidths / request.units)[:, None] ** request.degree
    sums.has_proportional_errors = False
    sums.subtract_left_out(request)
    return sums


@compiled
def _spread(x: Floats, columns: Floats, used: Ints, grid: Floats) -> None:
    """x (2, n) is in grid steps, and the grid is (columns, first axis, second axis)."""
    (_, height, width), half, origin = grid.shape, SPREAD_TAPS // 2, float(-_MARGIN)
    taps = np.empty((1, 2, SPREAD_TAPS))
    for i in range(x.shape[1]):
        top = write_taps(x[0, i], origin, half, SPREAD**2, 1.0, SPREADING, taps, np.int64(0))
        left = write_taps(x[1, i], origin, half, SPREAD**2, 1.0, SPREADING, taps, np.int64(SPREAD_TAPS))
        for column in used:
            for line in range(SPREAD_TAPS):
                value, at = splat(columns[column, i] * item(taps, line)), (column * height + top + line) * width + left
                for tap in range(0, SPREAD_TAPS, LANES):
                    store(grid, at + tap, load(grid, at + tap) + value * load(taps, SPREAD_TAPS + tap))


@compiled
def _gather(queries: Floats, unit: float, degree: int, wanted: Ints, grid: Floats) -> Floats:
    """(wanted, queries). Each of `wanted` is (row, column, power of the first axis, power of the second). Those that
    differ in the last alone are adjacent, and share the sum down the first axis."""
    (_, height, width), half, origin = grid.shape, SPREAD_TAPS // 2, float(-_MARGIN)
    taps, down = np.empty((degree + 1, 2, SPREAD_TAPS)), np.empty(SPREAD_TAPS)
    out = np.empty((len(wanted), len(queries)))
    for q in range(len(queries)):
        top = write_gathering(queries[q, 0], origin, half, SPREAD**2, unit, SPREADING, taps, np.int64(0))
        left = write_gathering(queries[q, 1], origin, half, SPREAD**2, unit, SPREADING, taps, np.int64(SPREAD_TAPS))
        for w in range(len(wanted)):
            column, of_first, of_second = wanted[w, 1], wanted[w, 2], wanted[w, 3]
            if w == 0 or column != wanted[w - 1, 1] or of_first != wanted[w - 1, 2]:
                for tap in range(0, SPREAD_TAPS, 2 * LANES):
                    a = b = splat(0.0)
                    for line in range(SPREAD_TAPS):
                        weight, at = splat(taps[of_first, 0, line]), (column * height + top + line) * width + left + tap
                        a, b = a + weight * load(grid, at), b + weight * load(grid, at + LANES)
                    store(down, tap, a)
                    store(down, tap + LANES, b)
            across = splat(0.0)
            for tap in range(0, SPREAD_TAPS, LANES):
                across += load(down, tap) * load(taps, (2 * of_second + 1) * SPREAD_TAPS + tap)
            out[w, q] = total(across)
    return out
