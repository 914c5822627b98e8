"""The compiled pass of `shells.py`: for each query and shell, the sums of feature * t^k over the points in it.

t is a point's place within its shell. A local mean has few features, and adds each point to its shell in memory.
A polynomial has many, so its points are first put in order of shell, and each shell is added up in registers.
"""

import numpy as np

from kreg_sim.arrays import Floats, Ints
from kreg_sim.compiled import LANES, compiled, inlined, item, load, splat, store, subroutine
from kreg_sim.lane_math import first_powers
from kreg_sim.smoothing.kernels import TIE
from kreg_sim.smoothing.sums.geometry import fill_features, squared_distances, within

# What a shell's position is measured in.
COMPACT, SQUARE_BEYOND_NEAREST, DISTANCE = range(3)
MANTISSA_BITS = 52
_PLACED_AT_ONCE, _SORTED_AT_ONCE = 512, 4096
_TILE = 132  # points whose features stay in the nearest cache; a power of two would crowd one part of it
_FEATURES_A_PASS = 5


def planes_for(recipe: Ints) -> int:
    """The features, and spare ones up to a whole number of passes."""
    step = 2 if recipe[:, 1].max() < 0 else _FEATURES_A_PASS
    return -(-len(recipe) // step) * step


@compiled
def add_moments(
    x: Floats, columns: Floats, queries: Floats, left_out: Ints, unit: float, recipe: Ints, everyone: Ints,
    start: int, nearest: Floats, lone: Ints, kind: int, power: int, scale: float, reach: float, shift: int, first: int,
    lookup: Ints, edges: Floats, moments: Floats,
) -> int:  # fmt: skip
    """Fill moments[feature, view] for the (set, query) views from `start`. Returns how many shells were used.
    The last shell is a spare one, for points that are out of reach."""
    _, p, n = x.shape
    planes, _, shell_count, width = moments.shape
    is_a_mean, spare = True, shell_count - 1
    for feature in range(len(recipe)):
        is_a_mean &= recipe[feature, 1] < 0
    step = _PLACED_AT_ONCE if is_a_mean else _SORTED_AT_ONCE
    squares, near = np.empty(n), np.empty(n, np.int64)
    t, places, ends = np.empty(step), np.empty(step, np.int64), np.empty(shell_count + 1, np.int64)
    sorted_t, sorted_points = np.empty(step), np.empty(step, np.int64)
    offsets, table, powers = np.zeros((p, _TILE)), np.zeros((planes, _TILE)), np.empty((_TILE, width))
    high = spare if kind == COMPACT else 1
    for i in range(0, moments.size, LANES):
        store(moments, i, splat(0.0))
    for view in range(len(nearest)):
        index, q = divmod(start + view, len(queries))
        nearest[view] = squared_distances(x[index], queries[q], left_out[q], squares)
        if kind == COMPACT and nearest[view] > edges[0]:
            lone[view] = _lone_point(squares, nearest[view] * (1 + 4 * TIE))
        floor = nearest[view] if kind == SQUARE_BEYOND_NEAREST else 0.0
        limit = min(floor + reach, 1e300)
        points = near[: _keep_near(squares, limit, near)] if _most_are_beyond(squares, limit) else everyone
        for done in range(0, len(points), step):
            some = points[done : done + step]
            of_some = squares[done : done + len(some)]
            if kind == COMPACT:
                _place_by_radius(of_some, power, scale, shift, first, lookup, edges, t, places)
            else:
                high = max(high, 1 + _place_by_bits(of_some, kind, floor, scale, reach, shift, first, spare, t, places))
            if is_a_mean:
                _add_one_by_one(t, places, columns[index], recipe, some, view, moments)
                continue
            _sort_by_shell(t, places, some, ends, sorted_t, sorted_points)
            shell, in_reach = np.int64(0), ends[spare - 1]
            for low in range(0, in_reach, _TILE):
                tile = sorted_points[low : min(low + _TILE, in_reach)]
                fill_features(x[index], columns[index], queries[q], unit, tile, recipe, offsets, table)
                _fill_powers(sorted_t[low : low + len(tile)], powers)
                shell = _add_shell_by_shell(table, powers, ends, shell, low, low + len(tile), view, moments)
    return high


@subroutine
def _lone_point(squares: Floats, limit: float) -> int:
    """The position of the one square up to `limit`, or -1 if there are several."""
    count = positions = 0
    for i in range(len(squares)):
        count += squares[i] <= limit
        positions += i if squares[i] <= limit else 0
    return positions if count == 1 else -1


@subroutine
def _most_are_beyond(squares: Floats, limit: float) -> bool:
    """Or enough that it pays to pick out the others. A sample tells."""
    beyond = sample = 0
    for i in range(0, len(squares), 1 + len(squares) // 32):
        beyond, sample = beyond + (squares[i] > limit), sample + 1
    return 3 * beyond > sample


@subroutine
def _keep_near(squares: Floats, limit: float, points: Ints) -> int:
    """Move the squares up to `limit` to the front, list their `points`, and count them."""
    count = within(squares, limit, points)
    for i in range(count):
        squares[i] = item(squares, points[i])
    return count


@subroutine
def _place_by_radius(
    squares: Floats, power: int, scale: float, shift: int, first: int, lookup: Ints, edges: Floats, t: Floats,
    shells: Ints,
) -> None:  # fmt: skip
    inverse, last = 1 / scale**2, len(lookup) - 1
    for i in range(len(squares)):
        t[i] = min(squares[i] * inverse, 4.0)
        shells[i] = min(max(int(np.float64(squares[i]).view(np.int64) >> shift) - first, 0), last)
    for i in range(len(squares)):
        found = item(lookup, shells[i])
        if found < 0:
            found = ~found
            while found < len(edges) and squares[i] > item(edges, found):
                found += 1
        shells[i] = found
    if power != 2:
        for i in range(len(squares)):
            t[i] = np.sqrt(t[i]) * (t[i] if power == 3 else 1.0)


@subroutine
def _place_by_bits(
    squares: Floats, kind: int, floor: float, offset: float, reach: float, shift: int, first: int, spare: int,
    t: Floats, shells: Ints,
) -> int:  # fmt: skip
    """Returns the highest shell in reach."""
    for i in range(len(squares)):
        t[i] = squares[i] - floor
    if kind == DISTANCE:
        for i in range(len(squares)):
            t[i] = np.sqrt(t[i])
    highest, farthest = 0, np.sqrt(reach) if kind == DISTANCE else reach
    for i in range(len(squares)):
        bits, is_in_reach = np.float64(t[i] + offset).view(np.int64), t[i] <= farthest
        shell = int(bits >> shift) - first
        shells[i], highest = shell if is_in_reach else spare, max(highest, shell if is_in_reach else 0)
        # The bits below the shell's number place the point within it: make them a float in [2, 4).
        t[i] = np.int64(((bits & ((1 << shift) - 1)) << (MANTISSA_BITS - shift)) | (1 << 62)).view(np.float64) - 3.0
    return highest


@subroutine
def _add_one_by_one(
    t: Floats, shells: Ints, columns: Floats, recipe: Ints, points: Ints, view: int, moments: Floats
) -> None:
    """Two columns at a time. Unrolling the usual widths halves the time."""
    _, views, shell_count, width = moments.shape
    stride = views * shell_count * width
    for feature in range(0, len(recipe), 2):
        a, b = columns[recipe[feature, 0]], columns[recipe[min(feature + 1, len(recipe) - 1), 0]]
        base = feature * stride + view * shell_count * width
        if width == LANES:
            _add_two_columns(t, shells, a, b, points, base, stride, moments, np.int64(LANES))
        elif width == 2 * LANES:
            _add_two_columns(t, shells, a, b, points, base, stride, moments, np.int64(2 * LANES))
        else:
            _add_two_columns(t, shells, a, b, points, base, stride, moments, width)


@inlined
def _add_two_columns(
    t: Floats, shells: Ints, a: Floats, b: Floats, at: Ints, base: int, stride: int, moments: Floats, width: int
) -> None:
    for i in range(len(at)):
        square, one, other = t[i] * t[i], splat(item(a, at[i])), splat(item(b, at[i]))
        powers, to = first_powers(t[i]), base + shells[i] * width
        for block in range(width // LANES):
            here, there = to + block * LANES, to + block * LANES + stride
            mine, theirs = load(moments, here) + powers * one, load(moments, there) + powers * other
            store(moments, here, mine)
            store(moments, there, theirs)
            powers *= splat(square * square)


@subroutine
def _sort_by_shell(t: Floats, shells: Ints, points: Ints, ends: Ints, sorted_t: Floats, sorted_points: Ints) -> None:
    """By counting. Afterwards, ends[s] is one past the last point of shell s."""
    for shell in range(len(ends)):
        ends[shell] = 0
    for i in range(len(points)):
        ends[np.uint64(shells[i] + 1)] += 1
    for shell in range(1, len(ends)):
        ends[shell] += ends[shell - 1]
    for i in range(len(points)):
        to = item(ends, shells[i])
        ends[np.uint64(shells[i])] = to + 1
        sorted_t[np.uint64(to)], sorted_points[np.uint64(to)] = t[i], points[i]


@subroutine
def _fill_powers(t: Floats, out: Floats) -> None:
    width = out.shape[1]
    for i in range(len(t)):
        powers, square = first_powers(t[i]), splat(t[i]) * splat(t[i])
        store(out, i * width, powers)
        if width > LANES:
            store(out, i * width + LANES, powers * (square * square))
        if width > 2 * LANES:
            store(out, i * width + 2 * LANES, powers * (square * square) * (square * square))
    for block in range(3 * LANES, width, LANES):
        for i in range(len(t)):
            store(out, i * width + block, load(out, i * width + block - LANES) * splat((t[i] * t[i]) ** 2))


@subroutine
def _add_shell_by_shell(
    table: Floats, powers: Floats, ends: Ints, shell: int, low: int, high: int, view: int, moments: Floats
) -> int:
    """The sorted points from `low` to `high`, which are in `shell` or later ones. Returns the last one's shell."""
    planes, views, shell_count, width = moments.shape
    stride, begin = views * shell_count * width, low
    while begin < high:
        while item(ends, shell) <= begin:
            shell += 1
        end = min(item(ends, shell), high)
        for feature in range(0, planes, _FEATURES_A_PASS):
            row, to = feature * _TILE, feature * stride + (view * shell_count + shell) * width
            for block in range(0, width - LANES, 2 * LANES):
                _add_run(table, row, powers, block, begin - low, end - low, moments, to + block, stride, np.bool_(True))
            if width % (2 * LANES):
                last = width - LANES
                _add_run(table, row, powers, last, begin - low, end - low, moments, to + last, stride, np.bool_(False))
        begin = end
    return shell


@inlined
def _add_run(
    table: Floats, row: int, powers: Floats, block: int, begin: int, end: int, moments: Floats, to: int, stride: int,
    is_double: bool,
) -> None:  # fmt: skip
    """Five features times four powers or, if `is_double`, times eight: as many sums as any processor has registers."""
    a = b = c = d = e = a_2 = b_2 = c_2 = d_2 = e_2 = splat(0.0)
    width = powers.shape[1]
    for i in range(begin, end):
        lower = load(powers, i * width + block)
        higher = load(powers, i * width + block + LANES) if is_double else lower
        feature = splat(item(table, row + i))
        a, a_2 = a + feature * lower, a_2 + feature * higher
        feature = splat(item(table, row + _TILE + i))
        b, b_2 = b + feature * lower, b_2 + feature * higher
        feature = splat(item(table, row + 2 * _TILE + i))
        c, c_2 = c + feature * lower, c_2 + feature * higher
        feature = splat(item(table, row + 3 * _TILE + i))
        d, d_2 = d + feature * lower, d_2 + feature * higher
        feature = splat(item(table, row + 4 * _TILE + i))
        e, e_2 = e + feature * lower, e_2 + feature * higher
    for sums in ((a, a_2), (b, b_2), (c, c_2), (d, d_2), (e, e_2)):
        store(moments, to, load(moments, to) + sums[0])
        if is_double:
            store(moments, to + LANES, load(moments, to + LANES) + sums[1])
        to += stride
