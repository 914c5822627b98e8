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

from kreg_sim.arrays import Floats, Ints
from kreg_sim.compiled import LANES, compiled, inlined, item, lanes, load, splat, store, subroutine
from kreg_sim.smoothing.kernels import TIE, CompactKernel, ExponentialKernel, GaussianKernel, Kernel
from kreg_sim.smoothing.sums.features import features
from kreg_sim.smoothing.sums.geometry import fill_features, squared_distances, within
from kreg_sim.smoothing.sums.request import EPSILON, REMOTE, Request, Sums, runs_within_ratio, whole_lanes

# What a shell's position is measured in.
_COMPACT, _SQUARE_BEYOND_NEAREST, _DISTANCE = range(3)
_NONE, _SEVERAL = -1, -2
_MANTISSA_BITS = 52
_LOOKUP_SHIFT = _MANTISSA_BITS - 7
_TILE = 256
_MOMENTS_AT_ONCE = 2**17


@dataclass(frozen=True)
class _Shells:
    kind: int
    power: int  # compact: the polynomial's variable is (distance / scale)^power
    scale: float  # compact: the largest bandwidth; otherwise what is added before the bits are read
    reach: float  # the largest squared distance (for the Gaussian, beyond the nearest) that counts
    shift: int  # bits >> shift, less `first`, is the shell or, if compact, the index into `lookup`
    first: int
    lookup: Ints  # compact: the lowest shell that a square with these bits can be in
    edges: Floats  # compact: the squared radius of each shell
    maps: Floats  # (squared, shells, powers, bandwidths)
    errors: Floats  # (squared, shells, bandwidths): for one observation


def serves(kernel: Kernel) -> bool:
    if isinstance(kernel, CompactKernel):
        return kernel.power <= 3  # The compiled loop spells out these powers of the distance.
    return isinstance(kernel, GaussianKernel | ExponentialKernel)


def shell_sums(request: Request) -> Sums:
    sums = Sums(request)
    for run in runs_within_ratio(request.bandwidths, ratio=1000, longest=64):
        _fill(request, run, sums)
    return sums


def _fill(request: Request, run: slice, sums: Sums) -> None:
    kernel, h = request.kernel, request.bandwidths[run]
    shells = _shells(kernel, tuple(h))
    plan = features(request.p, request.degrees)
    sets, _, queries = request.shape
    _, count, width, _ = shells.maps.shape
    unit = request.units[run][-1]
    left_out = np.full(queries, -1) if request.left_out is None else request.left_out
    views = sets * queries
    step = min(views, max(1, _MOMENTS_AT_ONCE // (len(plan.recipe) * count * width)))
    moments = np.empty((len(plan.recipe) + len(plan.recipe) % 2, step, count, width))
    values = np.empty((len(request.rows), views, len(h)))
    errors, nearest = np.empty((2, views, len(h))), np.empty(views)
    for start in range(0, views, step):
        done = min(step, views - start)
        here = slice(start, start + done)
        high = _add_moments(
            request.x, request.columns, request.queries, left_out, unit, plan.recipe, start, nearest[here],
            sums.lone_nearest[here], shells.kind, shells.power, shells.scale, shells.reach, shells.shift,
            shells.first, shells.lookup, shells.edges, moments,
        )  # fmt: skip
        used = moments.reshape(-1, count * width)[:, : high * width]
        for squared, rows, span in plan.spans:
            product = used[span.start * step : span.stop * step] @ shells.maps[squared, :high].reshape(-1, len(h))
            values[rows, here] = product.reshape(-1, step, len(h))[:, :done]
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
def _shells(kernel: Kernel, bandwidths: tuple[float, ...]) -> _Shells:
    h = np.array(bandwidths)
    return _compact_shells(kernel, h) if isinstance(kernel, CompactKernel) else _smooth_shells(kernel, h)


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
    lookup = np.searchsorted(edges, _bit_edges(edges[0], edges[-1], _LOOKUP_SHIFT))
    first = _bits(edges[0], _LOOKUP_SHIFT)
    return _Shells(_COMPACT, kernel.power, h[-1], edges[-1], _LOOKUP_SHIFT, first, lookup, edges, maps, errors)


def _smooth_shells(kernel: Kernel, h: Floats) -> _Shells:
    if isinstance(kernel, GaussianKernel):
        kind, width, shift = _SQUARE_BEYOND_NEAREST, 8, _MANTISSA_BITS - 4
        offset, reach = 4 * h[0] ** 2, (10 * h[-1]) ** 2
        edges = _bit_edges(offset, offset + reach, shift)
    else:
        kind, width, shift = _DISTANCE, 12, _MANTISSA_BITS - 5
        offset, reach = 8 * h[0], (1.1 * kernel.tail * h[-1]) ** 2
        edges = _bit_edges(offset, offset + np.sqrt(reach), shift)
    offset = edges[0]

    def weights(t: Floats) -> Floats:
        position = (edges[:-1] - offset)[:, None] + np.diff(edges)[:, None] * (t + 1) / 2
        distance = np.sqrt(position) if kind == _SQUARE_BEYOND_NEAREST else position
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


@compiled
def _add_moments(
    x: Floats, columns: Floats, queries: Floats, left_out: Ints, unit: float, recipe: Ints, start: int,
    nearest: Floats, lone: Ints, kind: int, power: int, scale: float, reach: float, shift: int, first: int,
    lookup: Ints, edges: Floats, moments: Floats,
) -> int:  # fmt: skip
    """Fill moments[feature, view] for the (set, query) views from `start`. Returns how many shells were used."""
    _, p, n = x.shape
    planes, views, shell_count, width = moments.shape
    stride, plain = views * shell_count * width, recipe[:, 1].max() < 0
    squares, points, ranks = np.empty(n), np.empty(n, np.int64), np.arange(_TILE)
    offsets, table = np.zeros((p, _TILE)), np.zeros((planes, _TILE))
    t, places = np.empty(_TILE), np.empty(_TILE, np.int64)
    high = shell_count if kind == _COMPACT else 1
    for i in range(0, moments.size, LANES):
        store(moments, i, splat(0.0))
    for view in range(len(nearest)):
        index, q = divmod(start + view, len(queries))
        nearest[view] = squared_distances(x[index], queries[q], left_out[q], squares)
        floor = nearest[view] if kind == _SQUARE_BEYOND_NEAREST else 0.0
        count = within(squares, min(floor + reach, 1e300), points)
        tied, found = nearest[view] * (1 + 4 * TIE), np.int64(_NONE)
        for tile in range(0, count, _TILE):
            some = points[tile : min(tile + _TILE, count)]
            if kind == _COMPACT:
                found = _place_by_radius(
                    squares, some, power, scale, shift, first, lookup, edges, tied, found, t, places
                )
            else:
                high = max(high, 1 + _place_by_bits(squares, some, kind, floor, scale, reach, shift, first, t, places))
            if not plain:
                fill_features(x[index], columns[index], queries[q], unit, some, recipe, offsets, table)
            source, at = (columns[index], some) if plain else (table, ranks[: len(some)])
            for feature in range(0, len(recipe), 2):
                a, b = feature, min(feature + 1, len(recipe) - 1)
                a, b = (recipe[a, 0], recipe[b, 0]) if plain else (a, b)
                _scatter(
                    t, places, source[a], source[b], at, feature * stride + view * shell_count * width, stride, moments
                )
        lone[view] = found if found >= 0 and tied <= reach else _NONE
    return high


@subroutine
def _place_by_radius(
    squares: Floats, points: Ints, power: int, scale: float, shift: int, first: int, lookup: Ints, edges: Floats,
    tied: float, lone: int, t: Floats, shells: Ints,
) -> int:  # fmt: skip
    """Returns `lone`, updated to the one point so far whose square is at most `tied`, or to _SEVERAL."""
    for i in range(len(points)):
        square = item(squares, points[i])
        if square <= tied:
            lone = points[i] if lone == _NONE else _SEVERAL
        found = item(lookup, max((np.float64(square).view(np.int64) >> shift) - first, 0))
        while square > item(edges, found):
            found += 1
        shells[i], t[i] = found, square * (1 / scale**2)
    if power != 2:
        for i in range(len(points)):
            t[i] = np.sqrt(t[i]) * (t[i] if power == 3 else 1.0)
    return lone


@subroutine
def _place_by_bits(
    squares: Floats, points: Ints, kind: int, floor: float, offset: float, reach: float, shift: int, first: int,
    t: Floats, shells: Ints,
) -> int:  # fmt: skip
    """Returns the highest shell."""
    for i in range(len(points)):
        t[i] = min(item(squares, points[i]) - floor, reach)
    if kind == _DISTANCE:
        for i in range(len(points)):
            t[i] = np.sqrt(t[i])
    highest = 0
    for i in range(len(points)):
        bits = np.float64(t[i] + offset).view(np.int64)
        shells[i] = (bits >> shift) - first
        highest = max(highest, shells[i])
        # The bits below the shell's number place the point within it: make them a float in [2, 4).
        t[i] = np.int64(((bits & ((1 << shift) - 1)) << (_MANTISSA_BITS - shift)) | (1 << 62)).view(np.float64) - 3.0
    return highest


@subroutine
def _scatter(t: Floats, shells: Ints, a: Floats, b: Floats, at: Ints, base: int, stride: int, moments: Floats) -> None:
    """Add two features times the powers of t to their shells. Unrolling the usual widths halves the time."""
    width = moments.shape[3]
    if width == LANES:
        _scatter_width(t, shells, a, b, at, base, stride, moments, LANES)
    elif width == 2 * LANES:
        _scatter_width(t, shells, a, b, at, base, stride, moments, 2 * LANES)
    else:
        _scatter_width(t, shells, a, b, at, base, stride, moments, width)


@inlined
def _scatter_width(
    t: Floats, shells: Ints, a: Floats, b: Floats, at: Ints, base: int, stride: int, moments: Floats, width: int
) -> None:
    for i in range(len(at)):
        square, one, other = t[i] * t[i], splat(item(a, at[i])), splat(item(b, at[i]))
        powers, to = lanes(1.0, t[i], square, square * t[i]), base + shells[i] * width
        for block in range(width // LANES):
            here, there = to + block * LANES, to + block * LANES + stride
            mine, theirs = load(moments, here) + powers * one, load(moments, there) + powers * other
            store(moments, here, mine)
            store(moments, there, theirs)
            powers *= splat(square * square)
