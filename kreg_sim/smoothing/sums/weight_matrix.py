"""Every observation's weight at a run of queries and at every bandwidth."""

import math
from typing import TypeGuard

import numpy as np

from kreg_sim.arrays import Floats, Ints
from kreg_sim.compiled import LANES, compiled, load, splat, store, subroutine
from kreg_sim.smoothing.kernels import CompactKernel, GaussianKernel, Kernel
from kreg_sim.smoothing.sums.geometry import squared_distances
from kreg_sim.smoothing.sums.request import Request

MOST_FLOATS = 2**27
_EXP_SERIES = tuple(math.log(2) ** k / math.factorial(k) for k in range(13))
_DISTANCES, _GAUSSIAN, _COMPACT = range(3)
_MOST_SQUARINGS = 12  # Each doubles the rounding of a weight.


def is_a_small_power(kernel: Kernel) -> TypeGuard[CompactKernel]:
    """Whether it is (1 - |u|^power)^exponent with both at most 3, as the compiled loop spells out."""
    return isinstance(kernel, CompactKernel) and kernel.exponent is not None and max(kernel.power, kernel.exponent) <= 3


def fill_weights(request: Request, start: int, h: Floats, out: Floats) -> Floats:
    """Fill out (views, bandwidths, whole lanes) for the (set, query) views from `start`, as `Kernel.relative`
    would. Returns each one's distance from its nearest observation."""
    kernel, data = request.kernel, (request.x, request.queries_by_set, request.skipped, start, h)
    if isinstance(kernel, GaussianKernel):
        return _fill(*data, _GAUSSIAN, 0, 0, 0.0, out)
    if is_a_small_power(kernel):
        return _fill(*data, _COMPACT, kernel.power, kernel.exponent, kernel.radius, out)
    distances = _fill(*data, _DISTANCES, 0, 0, 0.0, out)
    nearest = (distances[:, None] * (1 / h))[:, :, None] * math.isfinite(kernel.tail)
    # What is left out, or only pads a row, is infinitely far. The kernel is not asked about that.
    views, absent = np.nonzero(np.isinf(out[:, 0]))
    out[views, :, absent] = nearest[views, :, 0]
    step = max(1, 2**14 // out[0].size)  # NumPy is quickest on pieces that stay in cache.
    for view in range(0, len(out), step):
        out[view : view + step] = kernel.relative(out[view : view + step], nearest[view : view + step])
    out[views, :, absent] = 0.0
    return distances


@subroutine
def _half_to_the(power: float) -> float:
    """2^-power for power in [0, 400], in a form that vectorises, which the library's exp does not."""
    shifted = 2.0**52 + 1023 - power  # Rounds to a whole number, which is left in the low bits.
    rest, c = (2.0**52 + 1023 - shifted) - power, _EXP_SERIES
    # In three parts, which the processor works on side by side.
    square = rest * rest
    low = c[0] + c[1] * rest + square * (c[2] + c[3] * rest)
    middle = c[4] + c[5] * rest + square * (c[6] + c[7] * rest)
    high = c[8] + c[9] * rest + square * (c[10] + c[11] * rest + square * c[12])
    value = low + square * square * (middle + square * square * high)
    return value * np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64)


@compiled
def _fill(
    x: Floats, queries: Floats, left_out: Ints, start: int, h: Floats, kind: int, power: int, exponent: int,
    radius: float, out: Floats,
) -> Floats:  # fmt: skip
    width = out.shape[2]
    d, nearest, squarings = np.full(width, np.inf), np.empty(len(out)), _squarings(h)
    for view in range(len(out)):
        index, q = divmod(start + view, queries.shape[1])
        least = squared_distances(x[index], queries[index % len(queries), q], left_out[q], d)
        nearest[view] = np.sqrt(least)
        if kind == _DISTANCES or power % 2:
            for i in range(width):
                d[i] = np.sqrt(d[i]) * (d[i] if power == 3 else 1.0)
        for k in range(len(h) - 1, -1, -1):
            if kind == _GAUSSIAN and squarings[k]:
                at = (view * len(h) + k) * width
                for i in range(at, at + width, LANES):
                    wider = load(out, i + 2 * width)
                    store(out, i, wider * wider + splat(2.0**-400))
                continue
            weights = out[view, k]
            if kind == _GAUSSIAN:
                rate = 1 / (2 * np.log(2) * h[k] ** 2)
                for i in range(width):
                    weights[i] = _half_to_the(min((d[i] - least) * rate, 400.0))
            elif kind == _COMPACT:
                edge, rate = (radius * h[k]) ** power, 1 / h[k] ** power
                for i in range(width):
                    base = 1 - d[i] * rate
                    value = (
                        (base if exponent > 0 else 1.0)
                        * (base if exponent > 1 else 1.0)
                        * (base if exponent > 2 else 1.0)
                    )
                    weights[i] = value if d[i] <= edge else 0.0
            else:
                rate = 1 / h[k]
                for i in range(width):
                    weights[i] = d[i] * rate
    return nearest


@subroutine
def _squarings(h: Floats) -> Ints:
    """A Gaussian at h is the square of that at sqrt(2) h, which on a search's grid is two places on. For each
    bandwidth, how many squarings in a row lead to it."""
    counts = np.zeros(len(h), np.int64)
    for k in range(len(h) - 3, -1, -1):
        if abs((h[k + 2] / h[k]) ** 2 - 2) < 4e-15 and counts[k + 2] < _MOST_SQUARINGS:
            counts[k] = counts[k + 2] + 1
    return counts
