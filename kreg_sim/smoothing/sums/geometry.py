"""Compiled steps that look at the data from one query."""

from typing import Any

import numpy as np

from kreg_sim.arrays import Floats, Ints
from kreg_sim.compiled import (
    LANES,
    compiled_in_place,
    inlined,
    item,
    lanes,
    lesser,
    load,
    smallest,
    splat,
    store,
    subroutine,
)


@compiled_in_place
def squared_distances(x: Floats, query: Floats, left_out: int, out: Floats) -> float:
    """Fill `out` for x of shape (p, n), with infinity at `left_out` unless that is -1. Returns the least."""
    p, n = x.shape
    whole, least = n - n % (2 * LANES), np.inf
    lowest = splat(np.inf)
    for i in range(0, whole, 2 * LANES):
        first = second = splat(0.0)
        for axis in range(p):
            centre = splat(item(query, axis))
            a, b = load(x, axis * n + i) - centre, load(x, axis * n + i + LANES) - centre
            first += a * a
            second += b * b
        store(out, i, first)
        store(out, i + LANES, second)
        if i <= left_out < i + 2 * LANES:
            out[left_out] = np.inf
            first, second = load(out, i), load(out, i + LANES)
        lowest = lesser(lowest, lesser(first, second))
    for i in range(whole, n):
        square = np.inf if i == left_out else 0.0
        for axis in range(p):
            square += (x[axis, i] - query[axis]) ** 2
        out[i], least = square, min(least, square)
    return min(least, smallest(lowest))


@subroutine
def within(squares: Floats, limit: float, out: Ints) -> int:
    """List the positions of the squares up to `limit` in `out`, and count them."""
    count = 0
    for i in range(len(squares)):
        out[np.uint64(count)] = i
        count += squares[i] <= limit
    return count


@compiled_in_place
def fill_features(
    x: Floats,
    columns: Floats,
    query: Floats,
    unit: float,
    points: Ints,
    recipe: Ints,
    offsets: Floats,
    out: Floats,
) -> None:
    """out[f] = column * term((x - query) / unit) at `points`. `offsets` is scratch space with p rows.

    recipe[f] is (column, -1, 0, end) for a bare column, or (column, earlier feature, axis, end) for a product.
    The column's features stop at `end`.
    """
    count, n, width, p = len(points), x.shape[1], out.shape[1], len(x)
    inverse = splat(1 / unit)
    for i in range(0, count, LANES):
        # Past the end, the last point stands in.
        a, b = item(points, i), item(points, min(i + 1, count - 1))
        c, d = item(points, min(i + 2, count - 1)), item(points, min(i + 3, count - 1))
        for axis in range(p):
            store(offsets, axis * width + i, (_picked(x, axis * n, a, b, c, d) - splat(item(query, axis))) * inverse)
        feature = 0
        while feature < len(recipe):
            store(out, feature * width + i, _picked(columns, item(recipe, 4 * feature) * n, a, b, c, d))
            feature = item(recipe, 4 * feature + 3)
    for feature in range(len(recipe)):
        parent, axis = recipe[feature, 1], recipe[feature, 2]
        for i in range(0, count if parent >= 0 else 0, LANES):
            store(out, feature * width + i, load(out, parent * width + i) * load(offsets, axis * width + i))


@inlined
def _picked(rows: Floats, start: int, a: int, b: int, c: int, d: int) -> Any:
    return lanes(item(rows, start + a), item(rows, start + b), item(rows, start + c), item(rows, start + d))
