"""Every observation's weight at a run of queries and at every bandwidth."""

import math
from typing import TypeGuard

import numpy as np

from kreg_sim.arrays import Floats, Ints
from kreg_sim.compiled import LANES, compiled, item, lesser, load, splat, store, subroutine
from kreg_sim.lane_math import half_to_the
from kreg_sim.smoothing.kernels import CompactKernel, GaussianKernel, Kernel
from kreg_sim.smoothing.sums.geometry import squared_distances
from kreg_sim.smoothing.sums.request import Request

MOST_FLOATS = 2**27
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


@compiled
def _fill(
    x: Floats, queries: Floats, left_out: Ints, start: int, h: Floats, kind: int, power: int, exponent: int,
    radius: float, out: Floats,
) -> Floats:  # fmt: skip
    width, count = out.shape[2], queries.shape[1]
    d, nearest, squarings = np.full(width, np.inf), np.empty(len(out)), np.empty(len(h), np.int64)
    _count_squarings(h, squarings)
    for index in range(start // count, (start + len(out) - 1) // count + 1):
        points, places = x[index], queries[index % len(queries)]
        for view in range(max(index * count - start, 0), min((index + 1) * count - start, len(out))):
            q = start + view - index * count
            least = squared_distances(points, places[q], left_out[q], d)
            nearest[view] = np.sqrt(least)
            if kind == _GAUSSIAN:
                _fill_gaussians(d, least, h, squarings, out, view * len(h) * width)
            else:
                _fill_from_distances(d, h, kind, power, exponent, radius, out[view])
    return nearest


@subroutine
def _fill_gaussians(d: Floats, least: float, h: Floats, squarings: Ints, out: Floats, start: int) -> None:
    """d holds the squared distances. From the widest bandwidth down, since a narrower one may be its square."""
    width, k = len(d), len(h) - 1
    while k >= 0:
        at = start + k * width
        if item(squarings, k):
            while k >= 0 and item(squarings, k):
                k -= 1
            for i in range(at + width - LANES, start + (k + 1) * width - LANES, -LANES):
                wider = load(out, i + 2 * width)
                store(out, i, wider * wider + splat(2.0**-400))
            continue
        rate = splat(1 / (2 * np.log(2) * item(h, k) ** 2))
        for i in range(0, width, LANES):
            store(out, at + i, half_to_the(lesser((load(d, i) - splat(least)) * rate, splat(400.0))))
        k -= 1


@subroutine
def _fill_from_distances(
    d: Floats, h: Floats, kind: int, power: int, exponent: int, radius: float, out: Floats
) -> None:
    """d holds their squares, and is overwritten."""
    if kind == _DISTANCES or power % 2:
        for i in range(len(d)):
            d[i] = np.sqrt(d[i]) * (d[i] if power == 3 else 1.0)
    for k in range(len(h)):
        if kind == _DISTANCES:
            rate = 1 / h[k]
            for i in range(len(d)):
                out[k, i] = d[i] * rate
            continue
        edge, rate = (radius * h[k]) ** power, 1 / h[k] ** power
        for i in range(len(d)):
            base = 1 - d[i] * rate
            value = (base if exponent > 0 else 1.0) * (base if exponent > 1 else 1.0) * (base if exponent > 2 else 1.0)
            out[k, i] = value if d[i] <= edge else 0.0


@subroutine
def _count_squarings(h: Floats, counts: Ints) -> None:
    """A Gaussian at h is the square of that at sqrt(2) h, which on a search's grid is two places on. For each
    bandwidth, how many squarings in a row lead to it."""
    for k in range(len(h) - 1, -1, -1):
        is_a_square = k + 2 < len(h) and abs((h[k + 2] / h[k]) ** 2 - 2) < 4e-15
        counts[k] = counts[k + 2] + 1 if is_a_square and counts[k + 2] < _MOST_SQUARINGS else 0
