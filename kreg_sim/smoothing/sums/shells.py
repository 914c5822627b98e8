"""Sums in any dimension, with one pass over the data for all bandwidths.

Seen from a query, each observation falls in a shell of distances on which the kernel, at every bandwidth, is
a short polynomial. The pass adds up powers per shell; one matrix product then gives every bandwidth's sums.

A compact kernel's shells end at the bandwidths, and its polynomial is exact. For the others, shells are read
off the bits of a float, and the polynomial interpolates the kernel to an error that is measured and reported.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from kreg_sim.arrays import SMALL_PRODUCT, Floats, Ints, aligned
from kreg_sim.smoothing.kernels import CompactKernel, ExponentialKernel, GaussianKernel, Kernel
from kreg_sim.smoothing.sums.features import features
from kreg_sim.smoothing.sums.request import EPSILON, REMOTE, Request, Sums, runs_within_ratio, whole_lanes
from kreg_sim.smoothing.sums.shell_moments import (
    COMPACT,
    DISTANCE,
    MANTISSA_BITS,
    SQUARE_BEYOND_NEAREST,
    add_moments,
    planes_for,
)

_LOOKUP_SHIFT = MANTISSA_BITS - 7
_MOMENTS_AT_ONCE = 2**17


@dataclass(frozen=True)
class _Shells:
    kind: int
    power: int  # compact: the polynomial's variable is (distance / scale)^power
    scale: float  # compact: the largest bandwidth; otherwise what is added before the bits are read
    reach: float  # the largest squared distance (for the Gaussian, beyond the nearest) that counts
    shift: int  # bits >> shift, less `first`, is the shell or, if compact, the index into `lookup`
    first: int
    lookup: Ints  # compact: the shell of a square with these bits or, if there are several, ~ the lowest
    edges: Floats  # compact: the squared radius of each shell
    maps: Floats  # (squared, shells, powers, bandwidths)
    errors: Floats  # (squared, shells, bandwidths): for one observation


def serves(kernel: Kernel) -> bool:
    if isinstance(kernel, CompactKernel):
        return kernel.power <= 3  # The compiled loop spells out these powers of the distance.
    return isinstance(kernel, GaussianKernel | ExponentialKernel)


def has_few_points(request: Request) -> bool:
    """Beside its bandwidths. Fewer, thicker shells then pay for the higher powers that each point must add."""
    return request.n < (200 if request.degree else 60) * len(request.bandwidths)


def shell_sums(request: Request) -> Sums:
    sums = Sums(request)
    # Each run is a pass over the data. Only the Gaussian's shells are as precise for one bandwidth as for another.
    ratio = 1e6 if isinstance(request.kernel, GaussianKernel) else 1000
    for run in runs_within_ratio(request.bandwidths, ratio, longest=64):
        _fill(request, run, sums)
    return sums


def _fill(request: Request, run: slice, sums: Sums) -> None:
    kernel, h = request.kernel, request.bandwidths[run]
    shells = _shells(kernel, tuple(h), request.diameter, has_few_points(request))
    plan = features(request.p, request.degrees)
    sets, _, queries = request.shape
    _, count, width, _ = shells.maps.shape
    unit = request.units[run][-1]
    views = sets * queries
    in_a_plane = min(_MOMENTS_AT_ONCE // len(plan.recipe), SMALL_PRODUCT // len(h))
    step = min(views, max(1, in_a_plane // (count * width)))
    moments = aligned(planes_for(plan.recipe), step, count + 1, width)
    everyone = np.arange(request.n)
    values = np.empty((len(request.rows), views, len(h)))
    errors, nearest = np.empty((2, views, len(h))), np.empty(views)
    for start in range(0, views, step):
        done = min(step, views - start)
        here = slice(start, start + done)
        high = add_moments(
            request.x, request.columns, request.queries, request.skipped, unit, plan.recipe, everyone, start,
            nearest[here], sums.lone_nearest[here], shells.kind, shells.power, shells.scale, shells.reach,
            shells.shift, shells.first, shells.lookup, shells.edges, moments,
        )  # fmt: skip
        used = moments.reshape(len(moments), step, -1)[:, :done, : high * width]
        for squared, rows, span in plan.spans:
            np.matmul(used[span], shells.maps[squared, :high].reshape(-1, len(h)), out=values[rows, here])
        errors[:, here] = np.ascontiguousarray(moments[0, :done, :high, 0]) @ shells.errors[:, :high]
    if request.degree:
        values *= (unit / request.units[run]) ** request.row_degrees[:, None, None]
    if isinstance(kernel, ExponentialKernel):
        # Relative to the nearest observation, so that K and K^2 sums are of one size. Farther out, the
        # shells' reach would cut off weight that matters.
        decay = kernel.rate * np.sqrt(nearest)[:, None] / h
        lifts = np.exp(np.where(decay < 35, decay, np.nan) * np.array([1, 2])[:, None, None])
        values *= lifts[request.rows[:, 0]]
        errors *= lifts
    if isinstance(kernel, GaussianKernel):
        errors[:, nearest[:, None] > (REMOTE * h) ** 2] = np.inf
    sums.values[:, :, run] = values.reshape(-1, sets, queries, len(h)).swapaxes(2, 3)
    sums.error[:, run] = np.maximum(*errors).reshape(sets, queries, len(h)).swapaxes(1, 2)


@lru_cache(maxsize=16)
def _shells(kernel: Kernel, bandwidths: tuple[float, ...], diameter: float, few_points: bool) -> _Shells:
    h = np.array(bandwidths)
    if isinstance(kernel, CompactKernel):
        return _compact_shells(kernel, h)
    return _smooth_shells(kernel, h, max(1.001 * diameter, h[0]), few_points)


def _bits(value: float, shift: int) -> int:
    return int(np.float64(value).view(np.int64)) >> shift


def _bit_edges(low: float, high: float, shift: int) -> Floats:
    return (np.arange(_bits(low, shift), _bits(high, shift) + 2) << shift).view(np.float64)


def _compact_shells(kernel: CompactKernel, h: Floats) -> _Shells:
    edges = (kernel.radius * h) ** 2
    squared = polynomial.polytrim(polynomial.polypow(kernel.coefficients, 2), EPSILON)
    coefficients = np.zeros((2, whole_lanes(len(squared))))
    coefficients[0, : len(kernel.coefficients)] = kernel.coefficients
    coefficients[1, : len(squared)] = squared
    inside = np.arange(len(h))[:, None] <= np.arange(len(h))
    scaling = (h[-1] / h) ** (kernel.power * np.arange(coefficients.shape[1]))[:, None]
    maps = coefficients[:, None, :, None] * scaling * inside[:, None, :]
    errors = 2 * EPSILON * np.abs(coefficients).sum(axis=1)[:, None, None] * inside
    lowest = np.searchsorted(edges, _bit_edges(edges[0], edges[-1], _LOOKUP_SHIFT))
    lookup = np.where(np.diff(lowest, append=len(edges)) == 0, lowest, ~lowest)
    first = _bits(edges[0], _LOOKUP_SHIFT)
    return _Shells(COMPACT, kernel.power, h[-1], edges[-1], _LOOKUP_SHIFT, first, lookup, edges, maps, errors)


def _smooth_shells(kernel: Kernel, h: Floats, farthest: float, few_points: bool) -> _Shells:
    if isinstance(kernel, GaussianKernel):
        width, bits, offset = (12, 2, 2 * h[0] ** 2) if few_points else (8, 4, 4 * h[0] ** 2)
        kind, shift, reach = SQUARE_BEYOND_NEAREST, MANTISSA_BITS - bits, min(10 * h[-1], farthest) ** 2
        edges = _bit_edges(offset, offset + reach, shift)
    else:
        kind, width, shift = DISTANCE, 12, MANTISSA_BITS - 5
        offset, reach = 8 * h[0], min(1.1 * kernel.tail * h[-1], farthest) ** 2
        edges = _bit_edges(offset, offset + np.sqrt(reach), shift)
    offset = edges[0]

    def weights(t: Floats) -> Floats:
        position = (edges[:-1] - offset)[:, None] + np.diff(edges)[:, None] * (t + 1) / 2
        distance = np.sqrt(position) if kind == SQUARE_BEYOND_NEAREST else position
        shape = kernel.shape(distance[:, :, None] / h)
        # Subnormal numbers would slow the matrix product a hundredfold.
        shape[np.abs(shape) < 1e-60] = 0
        return np.stack([shape, shape * shape])

    nodes, ends = chebyshev.chebpts1(width), np.array([-1.0, 0.0, 1.0])
    maps = np.linalg.solve(polynomial.polyvander(nodes, width - 1), weights(nodes))
    misfit = np.abs(polynomial.polyvander(ends, width - 1) @ maps - weights(ends)).max(axis=2)
    errors = misfit + 2 * EPSILON * np.abs(maps).sum(axis=2)
    first = _bits(offset, shift)
    return _Shells(kind, 0, offset, reach, shift, first, np.zeros(1, np.int64), edges, maps, errors)
