"""The windows of the running-sum engine, which depend on the queries and bandwidths alone.

Running sums over all the data would cancel catastrophically. So neighbouring queries share a frame, and powers
of t = (x - centre) / unit are added up outwards from its centre. Each window's sums are then a short
polynomial's coefficients times the difference of two running sums.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from kreg_sim.arrays import Floats, Ints
from kreg_sim.smoothing.kernels import CompactKernel
from kreg_sim.smoothing.sorting import distinct_values, sorted_order
from kreg_sim.smoothing.sums.request import EPSILON, Request, runs_within_ratio, whole_lanes

_WINDOWS_WORTH_KEEPING = 2**15


class Frames(NamedTuple):
    """For a run of bandwidths."""

    first_bandwidth: int
    starts: Ints  # (frames + 1,): the first of each frame's sorted queries
    centres: Floats
    unit: float
    coefficients: Floats  # (queries, bandwidths, K and K^2, terms, pieces, powers of t)
    gains: Floats  # (queries, bandwidths): the error of the sums, per unit of running mass


class Layout(NamedTuple):
    """A kernel with odd powers has two pieces in a window, one on either side of the query. Pieces are half-open."""

    order: Ints  # of the queries
    edges: Floats  # the distinct ends of all pieces, in order
    ends: Ints  # (queries, bandwidths, pieces + 1): how many edges there are up to each
    lengths: Ints  # of the polynomials K and K^2
    runs: list[Frames]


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
    split, units = bool(shapes[0][1::2].any()), np.minimum(h, diameter or np.inf)
    # A query d bandwidths from its frame's centre magnifies rounding by about (1 + 2d)^power.
    width = spare ** (1 / max(len(shapes[-1]) - 1 + degree, 2)) - 1

    def frames_for(run: slice) -> Frames:
        starts, unit = _frame_starts(q, width * units[run][0]), units[run][-1]
        centres = (q[starts[:-1]] + q[starts[1:] - 1]) / 2
        offsets = np.repeat(centres, np.diff(starts)) - q
        in_v = _weighted_terms(shapes, unit / h[run], unit / units[run], degree, split)
        coefficients = np.tensordot(np.vander(offsets / unit, in_v.shape[-1], increasing=True), _shifts(in_v), 1)
        # Rounding grows as the polynomials would with every sign positive, this far from the query.
        farthest = np.minimum(kernel.radius * h[run], diameter) + 2 * np.abs(offsets)[:, None]
        of_kernel = polynomial.polyval(farthest / h[run], np.abs(shapes[-1]))
        of_terms = np.maximum(farthest / units[run], 1) ** degree
        return Frames(run.start, starts, centres, unit, coefficients, 4 * EPSILON * of_kernel * of_terms)

    runs = [frames_for(run) for run in runs_within_ratio(h, ratio=3 + 2 * width, longest=len(h))]
    lengths = np.array([len(shape) for shape in shapes])
    return Layout(order, *_window_ends(q, kernel.radius * h, split), lengths, runs)


def _kernel_polynomials(kernel: CompactKernel, with_square: bool) -> list[Floats]:
    """K, and if asked K^2, in powers of |u|."""
    shape = np.zeros(kernel.power * (len(kernel.coefficients) - 1) + 1)
    shape[:: kernel.power] = kernel.coefficients
    return [shape, polynomial.polytrim(np.convolve(shape, shape), EPSILON)] if with_square else [shape]


def _window_ends(q: Floats, radii: Floats, split: bool) -> tuple[Floats, Ints]:
    """A layout's `edges` and `ends`."""
    q = q[:, None]
    low, high = q - radii, q + radii
    # Far from the origin these round; the window must stay exactly the set with |x - q| <= radius.
    np.nextafter(low, np.inf, out=low, where=q - low > radii)
    np.nextafter(high, np.inf, out=high, where=high - q <= radii)
    ends = np.stack([low, np.broadcast_to(q, low.shape), high] if split else [low, high], axis=2)
    # Equal ends are one edge. Ranked apart, a window could reach outside its frame.
    edges, positions = distinct_values(ends.ravel())
    return edges, (positions + 1).astype(np.int32).reshape(ends.shape)


def _frame_starts(q: Floats, width: float) -> Ints:
    """Frames are cells of an even ruler, counted from the first query after each long gap."""
    follows_a_gap = np.append(True, np.diff(q) > width)
    origins = q[follows_a_gap][np.cumsum(follows_a_gap) - 1]
    cells = np.floor((q - origins) / width)
    is_first = follows_a_gap | np.append(True, np.diff(cells) != 0)
    return np.append(np.flatnonzero(is_first), len(q))


def _weighted_terms(shapes: list[Floats], per_h: Floats, per_unit: Floats, degree: int, split: bool) -> Floats:
    """(bandwidths, K and K^2, terms, pieces, powers): shape(|v| per_h) (v per_unit)^term, in powers of v."""
    sides = np.array([-1.0, 1.0] if split else [1.0])
    out = np.zeros((len(per_h), len(shapes), degree + 1, len(sides), len(shapes[-1]) + degree))
    for kind, shape in enumerate(shapes):
        scaled = shape * np.outer(per_h, sides)[:, :, None] ** np.arange(len(shape))
        for term in range(degree + 1):
            out[:, kind, term, :, term : term + len(shape)] = scaled * per_unit[:, None, None] ** term
    return out


def _shifts(in_v: Floats) -> Floats:
    """[j, ..., m] is the coefficient of offset^j t^m, where v = t + offset. They are the polynomials' derivatives."""
    length = in_v.shape[-1]
    out = np.zeros((length, *in_v.shape[:-1], whole_lanes(length)))
    out[0, ..., :length] = in_v
    for j in range(1, length):
        out[j, ..., : length - 1] = out[j - 1, ..., 1:length] * np.arange(1, length) / j
    return out
