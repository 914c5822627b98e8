"""Sums on a line for a kernel that is a polynomial on its window, from running sums of powers of x.

frames.py lays out the windows, and slots.py deals the data between their ends. For each window:

1. The difference of two running sums gives its moments about the centre of its frame.
2. The binomial theorem moves them to the query.
3. The kernel's coefficients combine them.
"""

import numpy as np

from kreg_sim.arrays import Floats, Ints, aligned
from kreg_sim.compiled import LANES, compiled_in_place, item, load, splat, store, subroutine, transposed
from kreg_sim.lane_math import first_powers
from kreg_sim.smoothing.sums.frames import GAIN, OFFSET, PER_H, PER_UNIT, layout_for
from kreg_sim.smoothing.sums.request import Request, Sums
from kreg_sim.smoothing.sums.slots import deal

_BLOCKS_A_PASS = 3
_AT_ONCE = 96  # windows, whose moments stay in the nearest cache
_ROOM = _AT_ONCE + LANES


def prefix_sums(request: Request) -> Sums:
    rows, layout, sums = request.rows, layout_for(request), Sums(request)
    dealt = deal(request.x[:, 0], request.columns, layout.segments)

    # Each column has as many powers as its longest row needs, and running sums are kept four powers to a block.
    powers = np.zeros(request.columns.shape[1], np.int64)
    np.maximum.at(powers, rows[:, 1], layout.lengths[rows[:, 0]] + rows[:, 2])
    widths = -(-powers // LANES)
    blocks = [(1 + column, block) for column, count in enumerate(widths) for block in range(count)]
    blocks += [(1, 0)] * (-len(blocks) % _BLOCKS_A_PASS)
    firsts, running = LANES * (np.cumsum(widths) - widths), aligned(dealt.starts.shape[1], LANES * len(blocks))
    moments = aligned(layout.pieces, LANES * int(widths.sum()), _ROOM)
    moments.fill(0.0)

    _fill(
        *dealt, *layout.frames, *layout.windows, layout.shapes, layout.lengths, rows, powers, firsts, np.array(blocks),
        running, moments, aligned(_ROOM), sums.table,
    )  # fmt: skip
    sums.subtract_left_out(request)
    return sums


@compiled_in_place
def _fill(
    dealt: Floats, slot_starts: Ints, bounds: Ints, frame_ends: Ints, widest: Ints, centres: Floats, units: Floats,
    places: Ints, facts: Floats, shapes: Floats, lengths: Ints, rows: Ints, powers: Ints, firsts: Ints, blocks: Ints,
    running: Floats, moments: Floats, scratch: Floats, table: Floats,
) -> None:  # fmt: skip
    """It starts with the fields of `Dealt`, `Frames` and `Windows`. `moments` (pieces, powers, windows) collects
    step 1, from one frame or several, until it is full."""
    count, ends = len(places), len(moments) + 1
    for index in range(len(dealt)):
        its_bounds, errors = bounds[index], table[len(rows), index * count :]
        window = held_from = np.int64(0)
        for frame in range(len(centres)):
            low, high = item(its_bounds, widest[frame] * ends), item(its_bounds, frame_ends[frame] * ends - 1)
            _run_outwards(dealt[index], slot_starts[index], low, high, centres[frame], units[frame], blocks, running)
            while window < frame_ends[frame]:
                stop = min(frame_ends[frame], held_from + _AT_ONCE)
                _take_differences(running, its_bounds, low, window, stop, held_from, moments)
                for i in range(window, stop):
                    left, right = item(its_bounds, i * ends) - low, item(its_bounds, i * ends + ends - 1) - low
                    mass = abs(item(running, left * running.shape[1])) + abs(item(running, right * running.shape[1]))
                    errors[np.uint64(item(places, i))] = item(facts, GAIN * facts.shape[1] + i) * mass
                window = stop
                if stop == held_from + _AT_ONCE or stop == count:
                    _move_to_the_queries(moments, powers, firsts, facts, held_from, stop - held_from)
                    for row in range(len(rows)):
                        shape, term = shapes[rows[row, 0], : lengths[rows[row, 0]]], rows[row, 2]
                        first, out = firsts[rows[row, 1]] + term, table[row, index * count :]
                        _combine(moments, first, shape, term, facts, held_from, places[held_from:stop], scratch, out)
                    held_from = stop


@subroutine
def _take_differences(
    running: Floats, bounds: Ints, low: int, start: int, stop: int, held_from: int, moments: Floats
) -> None:
    """For the windows from `start` to `stop`, four at a time. Past the end, the last stands in."""
    (pieces, powers, _), line = moments.shape, running.shape[1]

    def difference(window: int, piece: int, power: int) -> Floats:
        end = min(window, stop - 1) * (pieces + 1) + piece
        left, right = item(bounds, end) - low, item(bounds, end + 1) - low
        return load(running, right * line + power) - load(running, left * line + power)

    for piece in range(pieces):
        for i in range(start, stop, LANES):
            for power in range(0, powers, LANES):
                a, b = difference(i, piece, power), difference(i + 1, piece, power)
                c, d = difference(i + 2, piece, power), difference(i + 3, piece, power)
                to = (piece * powers + power) * _ROOM + i - held_from
                for of_one_power in transposed(a, b, c, d):
                    store(moments, to, of_one_power)
                    to += _ROOM


@subroutine
def _move_to_the_queries(moments: Floats, powers: Ints, firsts: Ints, facts: Floats, start: int, count: int) -> None:
    """From the sums of t^m to those of (t + offset)^m, by Pascal's triangle."""
    offsets = OFFSET * facts.shape[1] + start
    for piece in range(len(moments)):
        for column in range(len(powers)):
            for least in range(1, powers[column]):
                for power in range(powers[column] - 1, least - 1, -1):
                    at = (piece * moments.shape[1] + firsts[column] + power) * _ROOM
                    for i in range(0, count, LANES):
                        lower = load(moments, at - _ROOM + i)
                        store(moments, at + i, load(moments, at + i) + load(facts, offsets + i) * lower)


@subroutine
def _combine(
    moments: Floats, first: int, shape: Floats, term: int, facts: Floats, start: int, places: Ints, scratch: Floats,
    out: Floats,
) -> None:  # fmt: skip
    """One row of sums, from the moments that begin at `first`, by Horner's rule."""
    pieces, powers, _ = moments.shape
    per_h, per_unit = PER_H * facts.shape[1] + start, PER_UNIT * facts.shape[1] + start
    for i in range(0, len(places), LANES):
        value = splat(0.0)
        for piece in range(pieces):
            # Left of the query, |u| is -u.
            step, part = load(facts, per_h + i) * splat(-1.0 if piece < pieces - 1 else 1.0), splat(0.0)
            for power in range(len(shape) - 1, -1, -1):
                moment = load(moments, (piece * powers + first + power) * _ROOM + i)
                part = part * step + splat(item(shape, power)) * moment
            value += part
        for _ in range(term):
            value *= load(facts, per_unit + i)
        store(scratch, i, value)
    for i in range(len(places)):
        out[np.uint64(places[i])] = item(scratch, i)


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
                    powers, fourth = first_powers(t), (t * t) * (t * t)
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
