"""Sums on a line for a kernel that is a polynomial on its window, from running sums of powers of x.

frames.py lays out the windows. The data are never sorted, only dealt into the segments between the windows'
ends; a slot is a segment that holds data.
"""

import numpy as np

from kreg_sim.arrays import Floats, Ints, packed
from kreg_sim.compiled import LANES, compiled, inlined, item, lanes, load, splat, store, subroutine, total
from kreg_sim.smoothing.sums.frames import layout_for
from kreg_sim.smoothing.sums.request import Request, Sums

_BLOCKS_A_PASS = 3


def prefix_sums(request: Request) -> Sums:
    rows, layout, sums = request.rows, layout_for(request), Sums(request)
    dealt = np.empty((len(request.x), request.n, 1 + request.columns.shape[1]))
    starts, bounds = _deal(packed(request.x[:, 0]), request.columns, layout.edges, layout.ends, dealt)

    # Running sums are kept four powers to a block, and each column has as many blocks as its longest row needs.
    row_blocks = -(-(layout.lengths[rows[:, 0]] + rows[:, 2]) // LANES)
    widths = np.zeros(request.columns.shape[1], np.int64)
    np.maximum.at(widths, rows[:, 1], row_blocks)
    blocks = [(1 + column, block) for column, count in enumerate(widths) for block in range(count)]
    blocks += [(1, 0)] * (-len(blocks) % _BLOCKS_A_PASS)
    places, running = LANES * (np.cumsum(widths) - widths), np.empty((starts.shape[1], LANES * len(blocks)))

    shared = dealt, starts, bounds, layout.order, rows, row_blocks, np.array(blocks), places, running, sums.table
    for frames in layout.runs:
        _fill(*frames, *shared)
    sums.subtract_left_out(request)
    return sums


@compiled
def _deal(x: Floats, columns: Floats, edges: Floats, ends: Ints, rows: Floats) -> tuple[Ints, Ints]:
    """Fill each set's `rows` with (x, columns) in order of slot. Returns the first row of each slot, and the number
    of slots before each of the ends."""
    (sets, n), count = x.shape, len(edges)
    ruler = np.zeros(2 * count + min(n // 16, 4 * count) + 2, np.int32)
    density = _fill_ruler(edges, ruler)
    starts = np.zeros((sets, min(n, count + 1) + 2), np.int64)
    bounds = np.empty((sets, *ends.shape), np.int32)
    segments, slots = np.empty(n, np.int32), np.empty(count + 2, np.int32)
    for index in range(sets):
        for i in range(n):
            segments[i] = _edges_up_to(x[index, i], edges, ruler, density)
        _number_slots(segments, slots)
        of_set = bounds[index].reshape(-1)
        for i in range(len(of_set)):
            of_set[i] = item(slots, item(ends, i))
        _sort_by_slot(x[index], columns[index], segments, slots, starts[index], rows[index])
    return starts, bounds


@subroutine
def _fill_ruler(edges: Floats, ruler: Ints) -> float:
    """The number of edges before each of some even marks, which shortens a search. Returns the marks per unit of x."""
    density = min((len(ruler) - 2) / (edges[-1] - edges[0]), 1e300)
    for edge in edges:
        ruler[np.uint64((edge - edges[0]) * density) + np.uint64(1)] += 1
    for mark in range(1, len(ruler)):
        ruler[mark] += ruler[mark - 1]
    return density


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


@compiled
def _fill(
    first_h: int, frame_starts: Ints, centres: Floats, unit: float, coefficients: Floats, gains: Floats,
    dealt: Floats, slot_starts: Ints, bounds: Ints, order: Ints, rows: Ints, row_blocks: Ints, blocks: Ints,
    places: Ints, running: Floats, table: Floats,
) -> None:  # fmt: skip
    """The sums of one run of bandwidths. It starts with the fields of `Frames`."""
    queries, depth, kinds, terms, pieces, powers = coefficients.shape
    sets, _, bandwidths, _ = bounds.shape
    line, stride = running.shape[1], kinds * terms * pieces * powers
    # For each window of a frame: its ends in `running`, its coefficients, and its place in the table.
    ends, sources = np.empty((pieces + 1, queries * depth), np.int64), np.empty(queries * depth, np.int64)
    targets, errors = np.empty(queries * depth, np.uint64), table[len(rows)]
    for index in range(sets):
        # Clearing these sums in order brings them into cache far sooner than the scattered writes would.
        first_fit = (index * bandwidths + first_h) * queries
        for row in range(len(table)):
            cleared = table[row, first_fit : first_fit + depth * queries]
            for i in range(len(cleared)):
                cleared[i] = 0.0
        for frame in range(len(centres)):
            first, last, widest = frame_starts[frame], frame_starts[frame + 1], first_h + depth - 1
            low, high = bounds[index, first, widest, 0], bounds[index, last - 1, widest, pieces]
            _run_outwards(dealt[index], slot_starts[index], low, high, centres[frame], unit, blocks, running)
            count = np.uint64(0)
            for k in range(depth):
                for j in range(first, last):
                    at = ((index * queries + j) * bandwidths + first_h + k) * (pieces + 1)
                    left, right = (item(bounds, at) - low) * line, (item(bounds, at + pieces) - low) * line
                    ends[0, count], ends[1, count] = left, (item(bounds, at + 1) - low) * line
                    ends[-1, count], sources[count] = right, (j * depth + k) * stride
                    targets[count] = first_fit + k * queries + item(order, j)
                    mass = abs(item(running, left)) + abs(item(running, right))
                    errors[targets[count]] = item(gains, j * depth + k) * mass
                    count += np.uint64(1)
            for row in range(len(rows)):
                for piece in range(pieces):
                    source = ((rows[row, 0] * terms + rows[row, 2]) * pieces + piece) * powers
                    place, length, out = places[rows[row, 1]], row_blocks[row] * LANES, table[row]
                    for i in range(count):
                        left, right, here = ends[piece, i] + place, ends[piece + 1, i] + place, sources[i] + source
                        value = (load(running, right) - load(running, left)) * load(coefficients, here)
                        if length > LANES:
                            for m in range(LANES, length, LANES):
                                difference = load(running, right + m) - load(running, left + m)
                                value += difference * load(coefficients, here + m)
                        out[targets[i]] += total(value)


@subroutine
def _run_outwards(
    dealt: Floats, starts: Ints, low: int, high: int, centre: float, unit: float, blocks: Ints, running: Floats
) -> None:
    """running[slot - low] = the sums of column * t^k from the centre up to that slot, negative leftwards.

    blocks[b] is (column of `dealt`, k / 4) for the b-th four sums. Three blocks share each pass.
    """
    width, line = dealt.shape[1], running.shape[1]
    middle, above = np.int64(low), np.int64(high)
    while middle < above:
        probe = (middle + above) // 2
        is_before = starts[probe] < len(dealt) and dealt[starts[probe], 0] < centre
        middle, above = (probe + 1, above) if is_before else (middle, probe)
    for b in range(0, len(blocks), _BLOCKS_A_PASS):
        column_1, column_2, column_3 = blocks[b, 0], blocks[b + 1, 0], blocks[b + 2, 0]
        order_1, order_2, order_3 = blocks[b, 1], blocks[b + 1, 1], blocks[b + 2, 1]
        for step in (1, -1):
            sum_1 = sum_2 = sum_3 = splat(0.0)
            slot, sign = middle, splat(float(step))
            while True:
                at = (slot - low) * line + b * LANES
                store(running, at, sum_1)
                store(running, at + LANES, sum_2)
                store(running, at + 2 * LANES, sum_3)
                if slot == (high if step > 0 else low):
                    break
                part_1 = part_2 = part_3 = splat(0.0)
                inside = min(slot, slot + step)
                row, stop = item(starts, inside) * width, item(starts, inside + 1) * width
                while row < stop:
                    t = (item(dealt, row) - centre) * (1 / unit)
                    powers, fourth = lanes(1.0, t, t * t, t * t * t), (t * t) * (t * t)
                    part_1 += powers * splat(_raised(item(dealt, row + column_1), fourth, order_1))
                    part_2 += powers * splat(_raised(item(dealt, row + column_2), fourth, order_2))
                    part_3 += powers * splat(_raised(item(dealt, row + column_3), fourth, order_3))
                    row += width
                sum_1, sum_2, sum_3 = sum_1 + sign * part_1, sum_2 + sign * part_2, sum_3 + sign * part_3
                slot += step


@subroutine
def _raised(value: float, factor: float, times: int) -> float:
    if times > 0:
        value *= factor
        while times > 1:
            value, times = value * factor, times - 1
    return value
