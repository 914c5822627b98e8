"""Sums on a line for a kernel that is a polynomial on its window, from running sums of powers of x.

frames.py lays out the windows. The data are never sorted, only dealt into the segments between the windows'
ends; a slot is a segment that holds data.
"""

import numpy as np

from kreg_sim.arrays import Floats, Ints, packed
from kreg_sim.compiled import LANES, compiled, item, lanes, load, splat, store, subroutine, total
from kreg_sim.smoothing.kernels import CompactKernel
from kreg_sim.smoothing.sums.frames import frames_for
from kreg_sim.smoothing.sums.request import Request, Sums

_BLOCKS_A_PASS = 3


def prefix_sums(request: Request) -> Sums:
    kernel = request.kernel
    assert isinstance(kernel, CompactKernel)
    sums = Sums(request)
    shape = np.zeros(kernel.power * (len(kernel.coefficients) - 1) + 1)
    shape[:: kernel.power] = kernel.coefficients
    rows, (_, count, queries), n = request.rows, request.shape, request.x.shape[2]
    diameter, kinds = request.diameter if request.degree else np.inf, 1 + int(rows[-1, 0])
    frames = frames_for(
        request.queries[:, 0],
        request.bandwidths,
        request.units,
        shape,
        kernel.radius,
        diameter,
        n,
        request.degree,
        kinds,
    )
    row_blocks = -(-(frames.lengths[rows[:, 0]] + rows[:, 2]) // LANES)
    widths = np.zeros(request.columns.shape[1], np.int64)
    np.maximum.at(widths, rows[:, 1], row_blocks)
    blocks = [(1 + column, order) for column, width in enumerate(widths) for order in range(width)]
    blocks += [(1, 0)] * (-len(blocks) % _BLOCKS_A_PASS)
    places = LANES * (np.cumsum(widths) - widths)
    slots, starts = np.empty(len(frames.edges), np.int32), np.empty(min(n, len(frames.edges)) + 2, np.int64)
    _fill(
        packed(request.x[:, 0]), request.columns, frames.edges, frames.ruler, frames.density, frames.ends,
        frames.targets, frames.spans, frames.centres, frames.units, frames.coefficients, frames.gains, rows,
        row_blocks, np.array(blocks), places, count * queries, slots, starts, np.empty((n, 1 + len(widths))),
        np.empty((len(starts), LANES * len(blocks))), sums.table,
    )  # fmt: skip
    sums.subtract_left_out(request)
    return sums


@compiled
def _fill(
    x: Floats, columns: Floats, edges: Floats, ruler: Ints, density: float, ends: Ints, targets: Ints, spans: Ints,
    centres: Floats, units: Floats, coefficients: Floats, gains: Floats, rows: Ints, row_blocks: Ints, blocks: Ints,
    places: Ints, set_stride: int, slots: Ints, starts: Ints, dealt: Floats, running: Floats, table: Floats,
) -> None:  # fmt: skip
    _, terms, pieces, depth, windows, _ = coefficients.shape
    line, segments, bounds = running.shape[1], np.empty(x.shape[1], np.int32), np.empty(ends.shape, np.int64)
    for index in range(len(x)):
        _deal(x[index], columns[index], edges, ruler, density, segments, slots, starts, dealt)
        for frame in range(len(spans)):
            first, last, base = np.uint64(spans[frame, 0]), np.uint64(spans[frame, 1]), slots[spans[frame, 2]]
            _run_outwards(
                dealt,
                starts,
                base,
                slots[spans[frame, 3]],
                slots[spans[frame, 4]],
                centres[frame],
                units[frame],
                blocks,
                running,
            )
            for piece in range(pieces + 1):
                for window in range(first, last):
                    bounds[piece, window] = (item(slots, ends[piece, window]) - base) * line
            at = index * set_stride
            for row in range(len(rows)):
                for piece in range(pieces):
                    source = (((rows[row, 0] * terms + rows[row, 2]) * pieces + piece) * depth) * windows * LANES
                    place, count = places[rows[row, 1]], row_blocks[row]
                    for window in range(first, last):
                        low, high = bounds[piece, window] + place, bounds[piece + 1, window] + place
                        here = source + np.int64(window) * LANES
                        value = (load(running, high) - load(running, low)) * load(coefficients, here)
                        for block in range(1, count):
                            powers = load(running, high + block * LANES) - load(running, low + block * LANES)
                            value += powers * load(coefficients, here + block * windows * LANES)
                        to = np.uint64(at + targets[window])
                        table[row, to] = total(value) + table[row, to] if piece else total(value)
            for window in range(first, last):
                mass = abs(item(running, bounds[0, window])) + abs(item(running, bounds[pieces, window]))
                table[len(rows), np.uint64(at + targets[window])] = gains[window] * mass


@subroutine
def _deal(
    x: Floats, columns: Floats, edges: Floats, ruler: Ints, density: float, segments: Ints, slots: Ints, starts: Ints,
    dealt: Floats,
) -> None:  # fmt: skip
    """Fill `dealt` with the rows (x, columns) in order of segment, slots[edge] with the number of slots before
    the edge, and starts[slot] with the first row in it."""
    n, count, origin, end = len(x), len(edges), edges[0], edges[-1]
    for i in range(n):
        value, low = x[i], count
        if origin <= value < end:
            mark = int((value - origin) * density)
            low, high = item(ruler, mark), item(ruler, mark + 1)
            while high - low > 2:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if item(edges, middle) <= value else (low, middle)
            low += (item(edges, low) <= value) + (item(edges, min(low + 1, count - 1)) <= value)
        segments[i] = low
    crowded = n > 8 * count  # Then every segment may as well be a slot.
    for edge in range(count):
        slots[edge] = crowded
    for i in range(0 if crowded else n):
        if segments[i] < count:
            slots[np.uint64(segments[i])] = 1
    used = 0
    for edge in range(count):
        used += slots[edge]
        slots[edge] = used
    for slot in range(used + 2):
        starts[slot] = 0
    for i in range(n):
        if not crowded:
            segments[i] = item(slots, segments[i]) - 1 if segments[i] < count else used
        starts[np.uint64(segments[i] + 1)] += 1
    position = 0
    for slot in range(1, used + 2):
        starts[slot], position = position, position + starts[slot]
    for i in range(n):
        to = np.uint64(item(starts, segments[i] + 1))
        starts[np.uint64(segments[i] + 1)] += 1
        dealt[to, 0] = x[i]
        for column in range(len(columns)):
            dealt[to, 1 + column] = columns[column, i]


@subroutine
def _run_outwards(
    dealt: Floats,
    starts: Ints,
    low: int,
    middle: int,
    high: int,
    centre: float,
    unit: float,
    blocks: Ints,
    running: Floats,
) -> None:
    """running[slot - low] = the sums of column * t^k from slot `middle` up to that slot, negative leftwards.

    blocks[b] is (column of `dealt`, k / 4) for the b-th four sums. Three blocks share each pass.
    """
    width, line = dealt.shape[1], running.shape[1]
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
