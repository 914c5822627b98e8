"""The part of the running-sum engine that depends on the queries and bandwidths alone, so is made once.

Running sums over all the data would cancel catastrophically. So neighbouring queries share a frame, and powers
of t = (x - centre) / unit are added up outwards from its centre. Each window's sums are then a short
polynomial's coefficients times the difference of two running sums.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial import polynomial

from kreg_sim.arrays import Floats, Ints
from kreg_sim.compiled import compiled
from kreg_sim.smoothing.sums.request import EPSILON, runs_within_ratio, whole_lanes

_WINDOWS_WORTH_KEEPING = 2**15


@dataclass(frozen=True)
class Frames:
    """Windows are numbered frame by frame. A kernel with odd powers has two pieces, either side of the query."""

    edges: Floats  # the sorted ends of all pieces, which are half-open
    ruler: Ints  # the number of edges before each of some even marks, which shortens a search among them
    density: float  # marks per unit of x
    ends: Ints  # (pieces + 1, windows): positions among the edges
    targets: Ints  # (windows,): bandwidth * queries + query
    spans: Ints  # (frames, 5): first window, one past the last; and the leftmost, middle and rightmost edge
    centres: Floats
    units: Floats
    lengths: Ints  # of the polynomials K and K^2, before a term multiplies them
    coefficients: Floats  # (K and K^2, terms, pieces, blocks, windows, lanes)
    gains: Floats  # (windows,): the error of the sums, per unit of running mass


def frames_for(
    queries: Floats,
    h: Floats,
    units: Floats,
    shape: Floats,
    radius: float,
    diameter: float,
    n: int,
    degree: int,
    kinds: int,
) -> Frames:
    """For the kernel sum_k shape[k] |u|^k on |u| <= radius, terms up to `degree`, and K alone or also K^2."""
    make = _frames if len(queries) * len(h) <= _WINDOWS_WORTH_KEEPING else _frames.__wrapped__
    return make(queries.tobytes(), tuple(h), tuple(units), tuple(shape), radius, diameter, n, degree, kinds)


@lru_cache(maxsize=4)
def _frames(
    query_bytes: bytes, bandwidths: tuple[float, ...], term_units: tuple[float, ...], shape: tuple[float, ...],
    radius: float, diameter: float, n: int, degree: int, kinds: int,
) -> Frames:  # fmt: skip
    queries, h, units = np.frombuffer(query_bytes), np.array(bandwidths), np.array(term_units)
    order = np.argsort(queries, kind="stable")
    q = queries[order]
    powers = [np.array(shape), polynomial.polytrim(np.convolve(shape, shape), EPSILON)][:kinds]
    lengths = np.array([len(power) for power in powers])
    shapes = np.array([np.pad(power, (0, lengths.max() - len(power))) for power in powers])
    edges, positions = _window_ends(q, radius * h, split=any(shape[1::2]))
    # A query d bandwidths from the frame's centre magnifies rounding by about (1 + 2d)^degree. Long running
    # sums and higher local degrees have less precision to spare.
    spare = max(3.0, 3e4 / np.sqrt(n) / 3**degree)
    span = spare ** (1 / max(lengths.max() + degree - 1, 2)) - 1
    pieces, count = len(positions) - 1, len(h) * len(q)
    ks, js, spans, centres, frame_units, done = [], [], [], [], [], 0
    for level in runs_within_ratio(h, ratio=3 + 2 * span, longest=len(h)):
        # Frames are cells of an even ruler, counted from the first query after each long gap.
        width, last = span * units[level.start], level.stop - 1
        origins = q[np.maximum.accumulate(np.arange(len(q)) * (np.diff(q, prepend=q[0]) > width))]
        starts = np.flatnonzero(
            (np.diff((q - origins) // width, prepend=-1) != 0) | (np.diff(origins, prepend=q[0]) != 0)
        )
        stops, depth = np.append(starts[1:], len(q)), level.stop - level.start
        centre = (q[starts] + q[stops - 1]) / 2
        left, right = positions[0, last, starts], positions[pieces, last, stops - 1]
        middle = np.clip(np.searchsorted(edges, centre), left, right)
        spans.append(np.column_stack([done + starts * depth, done + stops * depth, left, middle, right]))
        centres.append(centre)
        frame_units.append(np.full(len(centre), units[last]))
        # Within a frame, queries vary fastest, as they do in the sums.
        rank, first, size = (
            np.arange(depth * len(q)),
            *(np.repeat(v, depth * (stops - starts)) for v in (starts, stops - starts)),
        )
        js.append(first + (rank - first * depth) % size)
        ks.append(level.start + (rank - first * depth) // size)
        done += depth * len(q)
    k, j, all_spans, centre, unit = map(np.concatenate, (ks, js, spans, centres, frame_units))
    frame = np.repeat(np.arange(len(centre)), all_spans[:, 1] - all_spans[:, 0])
    coefficients = np.empty((kinds, degree + 1, pieces, whole_lanes(lengths.max() + degree) // 4, count, 4))
    gains = _expand(
        shapes, unit[frame], centre[frame] - q[j], h[k], units[k], np.minimum(radius * h, diameter)[k], coefficients
    )
    marks = 2 * len(edges) + min(n // 16, 4 * len(edges))
    density = float(min(marks / (edges[-1] - edges[0]), 1e300))
    ruler = np.cumsum(
        np.bincount(((edges - edges[0]) * density).astype(np.int64) + 1, minlength=marks + 2), dtype=np.int32
    )
    return Frames(
        edges,
        ruler,
        density,
        np.ascontiguousarray(positions[:, k, j]),
        k * len(q) + order[j],
        all_spans,
        centre,
        unit,
        lengths,
        coefficients,
        gains,
    )


def _window_ends(q: Floats, radii: Floats, split: bool) -> tuple[Floats, Ints]:
    """The sorted ends, and (2 or 3, bandwidths, queries) positions among them."""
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


@compiled
def _expand(
    shapes: Floats, units: Floats, offsets: Floats, h: Floats, term_units: Floats, reaches: Floats, out: Floats
) -> Floats:
    """Write each shape(u) * term as a polynomial in t, where x - q = unit t + offset.

    Returns for each window how much those polynomials can magnify rounding in the powers of t.
    """
    kinds, terms, pieces, blocks, windows, lanes = out.shape
    gains, c = np.empty(windows), np.empty(blocks * lanes)
    for window in range(windows):
        unit, offset, gain = units[window], offsets[window], 1.0
        farthest = (reaches[window] + abs(offset)) / unit
        for kind in range(kinds):
            for piece in range(pieces):
                for k in range(len(c)):
                    c[k] = 0.0
                # Horner's rule in u for the kernel, and then one more factor for each term.
                for step in range(-shapes.shape[1] + 1, terms):
                    scale = (-1.0 if piece < pieces - 1 else 1.0) / h[window] if step <= 0 else 1 / term_units[window]
                    carried, size = shapes[kind, -step] if step <= 0 else 0.0, 0.0
                    for k in range(shapes.shape[1] + step):
                        c[k], carried = c[k] * (offset * scale) + carried, c[k] * (unit * scale)
                    for k in range(len(c) - 1 if step >= 0 else -1, -1, -1):
                        out[kind, step, piece, k // 4, window, k % 4] = c[k]
                        size = size * farthest + abs(c[k])
                    gain = max(gain, size)
        gains[window] = 4 * EPSILON * gain
    return gains
