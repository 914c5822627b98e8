"""The windows of the running-sum engine, which depend on the queries and bandwidths alone.

Running sums over all the data would cancel catastrophically. So neighbouring queries share a frame, and powers
of t = (x - centre) / unit are added up outwards from its centre.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from kreg_sim.arrays import Floats, Ints
from kreg_sim.compiled import LANES
from kreg_sim.smoothing.kernels import CompactKernel
from kreg_sim.smoothing.sorting import sorted_order
from kreg_sim.smoothing.sums.request import EPSILON, Request, runs_within_ratio
from kreg_sim.smoothing.sums.slots import Segments, segments_between

_WINDOWS_WORTH_KEEPING = 2**15
# Of each window: t + OFFSET is (x - query) / unit, which PER_H turns into bandwidths and PER_UNIT into the unit of the
# terms. GAIN is the error of its sums, per unit of running mass.
OFFSET, PER_H, PER_UNIT, GAIN = range(4)


class Frames(NamedTuple):
    """Each has some neighbouring queries at a run of bandwidths. Its windows go by query, and then by bandwidth."""

    ends: Ints  # one past its last window
    widest: Ints  # its first query's widest window
    centres: Floats
    units: Floats


class Windows(NamedTuple):
    places: Ints  # among the fits of one set
    facts: Floats  # (4, windows and some spare lanes)


class Layout(NamedTuple):
    """A kernel with odd powers has two pieces in a window, one on either side of the query. Pieces are half-open."""

    frames: Frames
    windows: Windows
    pieces: int
    segments: Segments  # between the ends of all pieces, window by window
    shapes: Floats  # K and K^2, in powers of |u|
    lengths: Ints  # of those polynomials


def layout_for(request: Request) -> Layout:
    """The sweeps of an additive model ask for the same one again and again."""
    q, h = request.queries[:, 0], request.bandwidths
    # Long running sums and higher local degrees have less precision to spare.
    spare = max(3.0, 3e4 / np.sqrt(request.n) / 3**request.degree)
    diameter, with_square = request.diameter if request.degree else np.inf, bool(request.rows[-1, 0])
    make = _layout if len(q) * len(h) <= _WINDOWS_WORTH_KEEPING else _layout.__wrapped__
    return make(request.kernel, with_square, request.degree, q.tobytes(), tuple(h), diameter, spare)


@lru_cache(maxsize=4)
def _layout(
    kernel: CompactKernel,
    with_square: bool,
    degree: int,
    queries: bytes,
    bandwidths: tuple[float, ...],
    diameter: float,
    spare: float,
) -> Layout:
    order, h = sorted_order(np.frombuffer(queries)), np.array(bandwidths)
    q, shapes = np.frombuffer(queries)[order], _kernel_polynomials(kernel, with_square)
    pieces, units = 2 if shapes[0][1::2].any() else 1, np.minimum(h, diameter or np.inf)
    # A query d bandwidths from its frame's centre magnifies rounding by about (1 + 2d)^power.
    width = spare ** (1 / max(len(shapes[-1]) - 1 + degree, 2)) - 1
    count, frames = len(q) * len(h), []
    windows, ends = Windows(np.empty(count, np.int32), np.zeros((4, count + LANES))), np.empty((count, pieces + 1))
    for run in runs_within_ratio(h, ratio=3 + 2 * width, longest=len(h)):
        starts, unit, depth = _frame_starts(q, width * units[run][0]), units[run][-1], run.stop - run.start
        centres = (q[starts[:-1]] + q[starts[1:] - 1]) / 2
        firsts = run.start * len(q) + starts * depth
        frames.append(Frames(firsts[1:], firsts[:-1] + depth - 1, centres, np.full(len(centres), unit)))

        its, offsets = slice(firsts[0], firsts[-1]), (np.repeat(centres, np.diff(starts)) - q)[:, None]
        windows.places[its] = (order[:, None] + len(q) * np.arange(run.start, run.stop)).ravel()
        _fill_ends(q[:, None], kernel.radius * h[run], ends[its].reshape(len(q), depth, -1))
        facts = windows.facts[:, its].reshape(4, len(q), depth)
        facts[OFFSET], facts[PER_H], facts[PER_UNIT] = offsets / unit, unit / h[run], unit / units[run]
        # Rounding grows as the polynomials would with every sign positive, this far from the query.
        farthest = np.minimum(kernel.radius * h[run], diameter) + 2 * np.abs(offsets)
        of_kernel = polynomial.polyval(farthest / h[run], np.abs(shapes[-1]))
        of_terms = np.maximum(farthest / units[run], 1) ** degree if degree else 1.0
        facts[GAIN] = 4 * EPSILON * of_kernel * of_terms

    lengths = np.array([len(shape) for shape in shapes])
    padded = np.array([np.append(shape, np.zeros(lengths[-1] - len(shape))) for shape in shapes])
    all_frames = Frames(*map(np.concatenate, zip(*frames, strict=True)))
    return Layout(all_frames, windows, pieces, segments_between(ends.ravel()), padded, lengths)


def _kernel_polynomials(kernel: CompactKernel, with_square: bool) -> list[Floats]:
    """K, and if asked K^2, in powers of |u|."""
    shape = np.zeros(kernel.power * (len(kernel.coefficients) - 1) + 1)
    shape[:: kernel.power] = kernel.coefficients
    return [shape, polynomial.polytrim(np.convolve(shape, shape), EPSILON)] if with_square else [shape]


def _fill_ends(q: Floats, radii: Floats, out: Floats) -> None:
    """(queries, bandwidths, pieces + 1)."""
    low, high = q - radii, q + radii
    # Far from the origin these round; the window must stay exactly the set with |x - q| <= radius.
    np.nextafter(low, np.inf, out=low, where=q - low > radii)
    np.nextafter(high, np.inf, out=high, where=high - q <= radii)
    out[..., 1] = q
    out[..., 0], out[..., -1] = low, high


def _frame_starts(q: Floats, width: float) -> Ints:
    """Frames are cells of an even ruler, counted from the first query after each long gap."""
    follows_a_gap = np.append(True, np.diff(q) > width)
    origins = q[follows_a_gap][np.cumsum(follows_a_gap) - 1]
    cells = np.floor((q - origins) / width)
    is_first = follows_a_gap | np.append(True, np.diff(cells) != 0)
    return np.append(np.flatnonzero(is_first), len(q))
