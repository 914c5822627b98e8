"""Dealing data on a line into the segments between the ends of some windows, which is quicker than sorting them.

A slot is a segment that holds data.
"""

from typing import NamedTuple

import numpy as np

from kreg_sim.arrays import Floats, Ints, packed
from kreg_sim.compiled import compiled_in_place, inlined, item, subroutine
from kreg_sim.smoothing.sorting import sorted_order


class Segments(NamedTuple):
    edges: Floats  # all the ends, in order
    ruler: Ints  # the number of edges before each of some even marks, which shortens a search
    density: float  # marks per unit of x
    ranks: Ints  # for each end, how many edges there are up to it; so equal ends have one rank


class Dealt(NamedTuple):
    rows: Floats  # (sets, n, 1 + columns): x and the columns, in order of slot
    starts: Ints  # (sets, slots): the first row of each
    bounds: Ints  # (sets, ends): the number of slots before each


def segments_between(ends: Floats) -> Segments:
    edges = ends[sorted_order(ends)]
    ruler, ranks = np.zeros(3 * len(ends) + 2, np.int32), np.empty(len(ends), np.int32)
    with np.errstate(all="ignore"):
        density = float(min((len(ruler) - 2) / (edges[-1] - edges[0]), 1e300))
    _fill_ruler(edges, ruler, density)
    _rank(ends, edges, ruler, density, ranks)
    return Segments(edges, ruler, density, ranks)


def deal(x: Floats, columns: Floats, segments: Segments) -> Dealt:
    """x is (sets, n), and `columns` is (sets, columns, n)."""
    (sets, n), count = x.shape, len(segments.edges)
    of_points = np.empty(x.shape, np.int32)
    _rank(packed(x).ravel(), segments.edges, segments.ruler, segments.density, of_points.ravel())
    rows, starts = np.empty((sets, n, 1 + columns.shape[1])), np.zeros((sets, min(n, count + 1) + 2), np.int64)
    dealt = Dealt(rows, starts, np.empty((sets, count), np.int32))
    _deal(packed(x), columns, of_points, segments.ranks, np.empty(count + 2, np.int32), *dealt)
    return dealt


@compiled_in_place
def _fill_ruler(edges: Floats, ruler: Ints, density: float) -> None:
    for i in range(len(edges)):
        ruler[np.uint64((edges[i] - edges[0]) * density) + np.uint64(1)] += 1
    before = 0
    for mark in range(len(ruler)):
        before += ruler[mark]
        ruler[mark] = before


@compiled_in_place
def _rank(values: Floats, edges: Floats, ruler: Ints, density: float, out: Ints) -> None:
    for i in range(len(values)):
        out[i] = _edges_up_to(values[i], edges, ruler, density)


@inlined
def _edges_up_to(value: float, edges: Floats, ruler: Ints, density: float) -> np.int64:
    last = len(edges) - 1
    inside = min(max(value, item(edges, 0)), item(edges, last))
    mark = int((inside - item(edges, 0)) * density)
    low, high = np.int64(item(ruler, mark)), np.int64(item(ruler, mark + 1))
    while high - low > 2:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if item(edges, middle) <= value else (low, middle)
    return min(low + (item(edges, min(low, last)) <= value) + (item(edges, min(low + 1, last)) <= value), high)


@compiled_in_place
def _deal(
    x: Floats, columns: Floats, segments: Ints, ranks: Ints, slots: Ints, rows: Floats, starts: Ints, bounds: Ints
) -> None:
    for index in range(len(x)):
        _number_slots(segments[index], slots)
        for i in range(len(ranks)):
            bounds[index, i] = item(slots, ranks[i])
        _sort_by_slot(x[index], columns[index], segments[index], slots, starts[index], rows[index])


@subroutine
def _number_slots(segments: Ints, slots: Ints) -> None:
    """slots[segment] becomes the number of earlier segments that hold data."""
    crowded = len(segments) > 8 * len(slots)  # Then every segment may as well be a slot.
    for segment in range(len(slots)):
        slots[segment] = crowded
    for i in range(0 if crowded else len(segments)):
        slots[np.uint64(segments[i])] = 1
    used = 0
    for segment in range(len(slots)):
        slots[segment], used = used, used + slots[segment]


@subroutine
def _sort_by_slot(x: Floats, columns: Floats, segments: Ints, slots: Ints, starts: Ints, rows: Floats) -> None:
    """By counting."""
    for i in range(len(x)):
        segments[i] = item(slots, segments[i]) + 1
        starts[np.uint64(segments[i])] += 1
    position = 0
    for slot in range(len(starts)):
        starts[slot], position = position, position + starts[slot]
    for i in range(len(x)):
        to = np.uint64(item(starts, segments[i]))
        starts[np.uint64(segments[i])] += 1
        rows[to, 0] = x[i]
        for column in range(len(columns)):
            rows[to, 1 + column] = columns[column, i]
