"""Sums on a line for a kernel that is a polynomial on its window, from running sums of powers of x.

Running sums over all the data would cancel catastrophically, so neighbouring queries share a frame: powers
are taken about its centre and added up outwards from there. The data are never sorted, only dealt into the
segments between the windows' ends.
"""

import numpy as np
from numpy.polynomial import polynomial

from kreg_sim.arrays import Floats, Ints
from kreg_sim.compiled import LANES, compiled, item, lanes, load, splat, store, total
from kreg_sim.smoothing.kernels import CompactKernel
from kreg_sim.smoothing.sums.request import EPSILON, Request, Sums, runs_within_ratio, whole_lanes


def prefix_sums(request: Request) -> Sums:
    kernel = request.kernel
    assert isinstance(kernel, CompactKernel)
    sums = Sums(request)
    shape = np.zeros(kernel.power * (len(kernel.coefficients) - 1) + 1)
    shape[:: kernel.power] = kernel.coefficients
    fill_polynomial_sums(request, slice(0, len(request.bandwidths)), shape, kernel.radius, sums)
    sums.subtract_left_out(request)
    return sums


def fill_polynomial_sums(request: Request, run: slice, shape: Floats, radius: float, sums: Sums) -> None:
    """Fill a run of bandwidths, for the kernel sum_k shape[k] |u|^k on |u| <= radius."""
    order = np.argsort(request.queries[:, 0], kind="stable")
    q, h, units = request.queries[order, 0], request.bandwidths[run], request.units[run]
    squared = polynomial.polytrim(np.convolve(shape, shape), EPSILON)
    shapes = np.zeros((2, max(len(shape), len(squared))))
    shapes[0, : len(shape)], shapes[1, : len(squared)] = shape, squared
    edges, ends = _window_ends(q, radius * h, split=bool(shape[1::2].any()))
    x, columns, slots, starts = _deal(request.x[:, 0], request.columns, edges)

    rows = request.rows
    lengths = np.array([len(shape), len(squared)])[rows[:, 0]] + rows[:, 2]
    widths = np.zeros(columns.shape[1], np.int64)
    np.maximum.at(widths, rows[:, 1], [whole_lanes(length) for length in lengths])
    # A query d bandwidths from the frame's centre magnifies rounding by about (1 + 2d)^degree. Long running
    # sums and higher local degrees have less precision to spare.
    spare = max(3.0, 3e4 / np.sqrt(x.shape[1]) / 3**request.degree)
    span = spare ** (1 / max(lengths.max() - 1, 2)) - 1
    reach = radius * h if request.degree == 0 else np.minimum(radius * h, request.diameter)
    for level in runs_within_ratio(h, ratio=3 + 2 * span, longest=len(h)):
        _fill_frames(
            x, columns, slots, starts, edges, ends, q, order, h, units, reach, level.start, level.stop,
            span * units[level.start], shapes, rows, lengths, widths, run.start, len(request.bandwidths),
            sums.table,
        )  # fmt: skip


def _window_ends(q: Floats, radii: Floats, split: bool) -> tuple[Floats, Ints]:
    """The sorted ends of all half-open windows, and (2 or 3, bandwidths, queries) positions among them."""
    radii = radii[:, None]
    low, high = q - radii, q + radii
    # Far from the origin these round; the window must stay exactly the set with |x - q| <= radius.
    np.nextafter(low, np.inf, out=low, where=q - low > radii)
    np.nextafter(high, np.inf, out=high, where=high - q <= radii)
    ends = np.stack([low, np.broadcast_to(q, low.shape), high] if split else [low, high])
    order = np.argsort(ends, axis=None, kind="stable" if len(radii) < 4 else "quicksort")
    positions = np.empty(ends.size, np.int64)
    positions[order] = np.arange(ends.size)
    return ends.ravel()[order], positions.reshape(ends.shape)


def _deal(x: Floats, columns: Floats, edges: Floats) -> tuple[Floats, Floats, Ints, Ints]:
    """Order the data by segment. A slot is a segment that holds data; slots[set, edge] counts those before
    the edge, and starts[set, slot] is the first observation in one."""
    dealt_x, dealt_columns = np.empty(x.shape), np.empty(columns.shape)
    slots = np.empty((len(x), len(edges)), np.int32)
    starts = np.empty((len(x), min(x.shape[1], len(edges)) + 1), np.int64)
    _deal_into(np.ascontiguousarray(x), columns, edges, dealt_x, dealt_columns, slots, starts)
    return dealt_x, dealt_columns, slots, starts  # type: ignore[return-value]


@compiled
def _deal_into(
    x: Floats, columns: Floats, edges: Floats, dealt_x: Floats, dealt_columns: Floats, slots: Ints, starts: Ints
) -> None:
    n, count = x.shape[1], len(edges)
    # An even ruler narrows each search to the few edges that share a mark with the observation.
    marks = 2 * count + min(n // 16, 8 * count)
    origin, end = edges[0], edges[-1]
    density = min(marks / (end - origin), 1e300)
    ruler = np.zeros(marks + 2, np.int32)
    for edge in range(count):
        ruler[int((edges[edge] - origin) * density) + 1] += 1
    for mark in range(marks + 1):
        ruler[mark + 1] += ruler[mark]
    segment, filled = np.empty(n, np.int32), np.zeros(count + 1, np.int32)
    for index in range(len(x)):
        for edge in range(count + 1):
            filled[edge] = 0
        for i in range(n):
            value = x[index, i]
            low = count
            if origin <= value < end:
                mark = int((value - origin) * density)
                low, high = item(ruler, mark), item(ruler, mark + 1)
                while high - low > 2:
                    middle = (low + high) // 2
                    low, high = (middle + 1, high) if item(edges, middle) <= value else (low, middle)
                low += item(edges, low) <= value
                low += item(edges, low) <= value
            segment[i] = low
            filled[np.uint64(low)] += 1
        slot = position = 0
        first, before = starts[index], slots[index]
        for edge in range(count):
            size = filled[edge]
            filled[edge] = first[np.uint64(slot)] = position
            position += size
            slot += size > 0
            before[edge] = slot
        first[slot] = filled[count] = position
        for i in range(n):
            to = np.uint64(item(filled, segment[i]))
            filled[np.uint64(segment[i])] += 1
            dealt_x[index, to] = x[index, i]
            for column in range(columns.shape[1]):
                dealt_columns[index, column, to] = columns[index, column, i]


@compiled
def _fill_frames(
    x: Floats, columns: Floats, slots: Ints, starts: Ints, edges: Floats, ends: Ints, q: Floats, order: Ints,
    h: Floats, units: Floats, reach: Floats, first_h: int, last_h: int, span: float, shapes: Floats,
    rows: Ints, lengths: Ints, widths: Ints, h_offset: int, h_count: int, table: Floats,
) -> None:  # fmt: skip
    sets, column_count, n = columns.shape
    pieces, unit = len(ends) - 1, units[last_h - 1]
    # Rows that differ only in their column share one polynomial.
    places, terms, width, line = np.empty(column_count, np.int64), 0, 0, 0
    for column in range(column_count):
        places[column] = line
        line += widths[column]
        width = max(width, widths[column])
    for row in range(len(rows)):
        terms = max(terms, rows[row, 2] + 1)
    kinds = 1 + rows[-1, 0]
    running = np.empty((starts.shape[1], line))
    stop = capacity = 0
    coefficients, gains = np.empty((0, 0, 0, 0, 0)), np.empty(0)
    bounds, targets = np.empty((0, 0), np.int64), np.empty(0, np.int64)
    while stop < len(q):
        start = stop
        while stop < len(q) and q[stop] - q[start] <= span:
            stop += 1
        centre, windows = (q[start] + q[stop - 1]) / 2, (last_h - first_h) * (stop - start)
        if windows > capacity:
            capacity = windows
            coefficients, gains = np.empty((kinds, terms, pieces, capacity, width)), np.empty(capacity)
            bounds, targets = np.empty((2 * pieces + 2, capacity), np.int64), np.empty(capacity, np.int64)
        for window in range(windows):
            k, j = first_h + window // (stop - start), start + window % (stop - start)
            targets[window] = (h_offset + k) * len(q) + order[j]
            for piece in range(pieces + 1):
                bounds[pieces + 1 + piece, window] = ends[piece, k, j]
            gains[window] = 4 * EPSILON * _expand(
                shapes, unit, centre - q[j], h[k], units[k], reach[k], coefficients, window
            )  # fmt: skip
        left, right = ends[0, last_h - 1, start], ends[pieces, last_h - 1, stop - 1]
        middle, top = left, right
        while middle < top:
            probe = (middle + top) // 2
            middle, top = (probe + 1, top) if edges[probe] < centre else (middle, probe)
        for index in range(sets):
            base = slots[index, left]
            _run_outwards(
                x[index], columns[index], starts[index], base, slots[index, middle], slots[index, right],
                centre, unit, widths, running,
            )  # fmt: skip
            for piece in range(pieces + 1):
                found, edge = bounds[piece], bounds[pieces + 1 + piece]
                for window in range(windows):
                    found[window] = (item(slots, index * len(edges) + edge[window]) - base) * line
            for row in range(len(rows)):
                out, place = table[row, index * h_count * len(q) :], places[rows[row, 1]]
                first = (rows[row, 0] * terms + rows[row, 2]) * pieces
                for piece in range(pieces):
                    for block in range(0, lengths[row], LANES):
                        fresh, at = piece == 0 and block == 0, (first + piece) * capacity * width + block
                        for window in range(windows):
                            low, high = item(bounds, piece * capacity + window), item(bounds, (piece + 1) * capacity + window)
                            powers = load(running, high + place + block) - load(running, low + place + block)
                            value = total(powers * load(coefficients, at + window * width))
                            to = np.uint64(targets[window])
                            out[to] = value if fresh else out[to] + value
            out = table[len(rows), index * h_count * len(q) :]
            for window in range(windows):
                low, high = item(bounds, window), item(bounds, pieces * capacity + window)
                out[np.uint64(targets[window])] = gains[window] * (abs(item(running, low)) + abs(item(running, high)))


@compiled
def _expand(
    shapes: Floats, unit: float, offset: float, h: float, term_unit: float, reach: float, out: Floats, window: int
) -> float:
    """Write each shape(u) * term as a polynomial in t = (x - centre) / unit, where x - q = unit t + offset.

    Returns how much those polynomials can magnify an error in the powers of t.
    """
    kinds, terms, pieces, _, width = out.shape
    farthest, gain = (reach + abs(offset)) / unit, 1.0
    for kind in range(kinds):
        for piece in range(pieces):
            sign = -1.0 if piece < pieces - 1 else 1.0
            slope, intercept = sign * unit / h, sign * offset / h
            for k in range(width):
                out[kind, 0, piece, window, k] = 0.0
            for power in range(min(shapes.shape[1], width) - 1, -1, -1):
                carried = shapes[kind, power]
                for k in range(min(shapes.shape[1], width) - power):
                    old = out[kind, 0, piece, window, k]
                    out[kind, 0, piece, window, k] = old * intercept + carried
                    carried = old * slope
            for term in range(1, terms):
                carried = 0.0
                for k in range(width):
                    old = out[kind, term - 1, piece, window, k]
                    out[kind, term, piece, window, k] = old * (offset / term_unit) + carried
                    carried = old * (unit / term_unit)
            for term in range(0, terms, max(terms - 1, 1)):
                size = 0.0
                for k in range(width - 1, -1, -1):
                    size = size * farthest + abs(out[kind, term, piece, window, k])
                gain = max(gain, size)
    return gain


@compiled
def _run_outwards(
    x: Floats, columns: Floats, starts: Ints, low: int, middle: int, high: int, centre: float, unit: float,
    widths: Ints, running: Floats,
) -> None:  # fmt: skip
    """running[slot - low] = the sums of column * t^k from slot `middle` up to that slot, negative leftwards."""
    n, line, place = len(x), running.shape[1], 0
    for column in range(len(widths)):
        for block in range(0, widths[column], LANES):
            store(running, (middle - low) * line + place, splat(0.0))
            for step in (1, -1):
                so_far = splat(0.0)
                for slot in range(middle, high if step > 0 else low, step):
                    inside = slot if step > 0 else slot - 1
                    part = splat(0.0)
                    for i in range(item(starts, inside), item(starts, inside + 1)):
                        t = (item(x, i) - centre) * (1 / unit)
                        square, value = t * t, item(columns, column * n + i)
                        for _ in range(0, block, LANES):
                            value *= square * square
                        part += lanes(1.0, t, square, square * t) * splat(value)
                    so_far += part * splat(float(step))
                    store(running, (slot + step - low) * line + place, so_far)
            place += LANES
