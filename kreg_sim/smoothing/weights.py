"""A local polynomial's weights, one window at a time, without normal equations.

This is the slow and stable route. It takes the fits that the sums cannot be trusted with, and it alone decides
what is degenerate: an empty window takes the nearest observation, ties averaged, and a singular window drops
the terms that it cannot determine if the fit does not depend on them, and otherwise takes a lower degree.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kreg_sim.arrays import Bools, Floats, Ints
from kreg_sim.compiled import LANES, compiled, load, splat, store
from kreg_sim.lane_math import inner
from kreg_sim.smoothing.kernels import NEGLIGIBLE, TIE, Kernel
from kreg_sim.smoothing.monomials import monomials, products
from kreg_sim.smoothing.sums.geometry import squared_distances, within

# A term is undetermined when the part of it that lower terms cannot explain has a weighted mean square below
# this, in units of the window's extent.
_SINGULAR = 1e-16
_NOT_NEEDED = 1e-7
_POINTS_AT_ONCE = 2**17


@dataclass(frozen=True)
class Windows:
    """Fits to make. Those that share a set and a query are quickest when adjacent, widest first."""

    sets: Ints
    queries: Floats  # (fits, p)
    bandwidths: Floats
    left_out: Ints  # an observation to skip, or -1
    lone_nearest: Ints  # the nearest observation where it is known to have no tie, or -1
    # If given, each bandwidth is the distance to this neighbour, and farther points are left out.
    neighbours: int | None = None


@dataclass(frozen=True)
class Weights:
    """Fit f of `fits` gives values[starts[f]:starts[f + 1]] to the observations points[the same]."""

    fits: slice
    starts: Ints
    points: Ints
    values: Floats
    degree: Ints  # the degree fitted in full, or -1 for an empty window
    leverage: Floats  # the weight on an observation of unit mass at the query

    def apply(self, y: Floats, power: int = 1) -> Floats:
        return np.add.reduceat(self.values**power * y[self.points], self.starts[:-1])

    def matrix(self, n: int) -> Any:
        from scipy.sparse import csr_array  # Studies that never ask for it start sooner.

        return csr_array((self.values, self.points, self.starts), shape=(len(self.degree), n))


def local_weights(
    kernel: Kernel, degree: int, ridge: float, x: Floats, mass: Floats, windows: Windows, term: int = 0
) -> Iterator[Weights]:
    """Weights for x (sets, p, n) and mass (sets, n), in pieces of bounded size.

    They give the coefficient of `term` in the polynomial about the query: 0 is the fit, and 1 + j is the
    derivative along axis j, which is zero where the window does not determine it.
    """
    _, p, n = x.shape
    terms = monomials(p, degree)
    if p == 1:
        order = np.zeros((len(x), n), np.int64)
        needed = np.flatnonzero(np.bincount(windows.sets))
        order[needed] = np.argsort(x[needed, 0], axis=1)
    else:
        order = np.empty((0, 0), np.int64)
    count, capacity = len(windows.sets), n + min(_POINTS_AT_ONCE, n * len(windows.sets))
    radius, tail = kernel.radius if np.isfinite(kernel.radius) else 0.0, kernel.tail
    if windows.neighbours:
        radius, tail = 1 + TIE, 0.0
    first = 0
    while first < count:
        starts = np.zeros(min(count - first, capacity) + 1, np.int64)
        points, u, nearest = np.empty(capacity, np.int64), np.empty(capacity), np.empty(capacity)
        done = _gather(
            x, order, windows.sets, windows.queries, windows.bandwidths, windows.left_out, windows.lone_nearest,
            radius, tail, first, starts, points, u, nearest,
        )  # fmt: skip
        fits, size = slice(first, first + done), starts[done]
        starts, points = starts[: done + 1], points[:size]
        is_nearest = u[:size] <= nearest[:size] * (1 + TIE)
        values = np.array(kernel.relative(np.where(is_nearest, nearest[:size], u[:size]), nearest[:size]))
        if windows.neighbours:
            values = values * _tie_shares(u[:size], starts, windows.neighbours)
        fitted, leverage = np.empty(done, np.int64), np.empty(done)
        _orthogonalise(
            x, mass, windows.sets[fits], windows.queries[fits], windows.bandwidths[fits], starts, points,
            is_nearest, terms.parent, terms.axis, terms.degree, products(p, degree),
            ridge, term, values, fitted, leverage,
        )  # fmt: skip
        yield Weights(fits, starts, points, values, fitted, leverage)
        first += done


def _tie_shares(u: Floats, starts: Ints, neighbours: int) -> Floats:
    """1 inside each window. The points on its edge share the places that are left."""
    on_edge, sizes = u * (1 + TIE) >= 1, np.diff(starts)
    tied = np.add.reduceat(on_edge, starts[:-1], dtype=np.int64)
    return np.where(on_edge, np.repeat((neighbours - sizes + tied) / np.maximum(tied, 1), sizes), 1.0)


@compiled
def _gather(
    x: Floats, order: Ints, sets: Ints, queries: Floats, bandwidths: Floats, left_out: Ints, lone: Ints,
    radius: float, tail: float, first: int, starts: Ints, points: Ints, u: Floats, nearest: Floats,
) -> int:  # fmt: skip
    """List each window's observations, always with the nearest, while there is room. Returns the fits done."""
    _, p, n = x.shape
    squares, near = np.empty(n), np.empty(n, np.int64)
    size = count = middle = 0
    least, scanned = 0.0, False
    for done in range(len(starts) - 1):
        if size + n > len(points):
            return done
        fit = first + done
        index, h, skipped = sets[fit], bandwidths[fit], left_out[fit]
        if lone[fit] >= 0:
            square = 0.0
            for axis in range(p):
                square += (x[index, axis, lone[fit]] - queries[fit, axis]) ** 2
            if square > (radius * h * (1 + TIE)) ** 2:
                points[size], u[size], nearest[size] = lone[fit], np.sqrt(square) / h, np.sqrt(square) / h
                starts[done + 1] = size = size + 1
                scanned = False
                continue
        narrower = p > 1 and scanned and index == sets[fit - 1] and h <= bandwidths[fit - 1]
        narrower = narrower and skipped == left_out[fit - 1]
        for axis in range(p):
            narrower = narrower and queries[fit, axis] == queries[fit - 1, axis]
        if p == 1:
            middle, top = 0, n
            while middle < top:
                probe = (middle + top) // 2
                middle, top = (
                    (probe + 1, top) if x[index, 0, order[index, probe]] < queries[fit, 0] else (middle, probe)
                )
            least = np.inf
            for rank in range(max(middle - 2, 0), min(middle + 2, n)):
                if order[index, rank] != skipped:
                    least = min(least, abs(x[index, 0, order[index, rank]] - queries[fit, 0]))
        elif not narrower:
            least = np.sqrt(squared_distances(x[index], queries[fit], skipped, squares))
        scanned = True
        reach = max(radius * h, least * (1 + TIE) + tail * h)
        if p == 1:
            for step in (-1, 1):
                rank = middle if step > 0 else middle - 1
                while 0 <= rank < n and abs(x[index, 0, order[index, rank]] - queries[fit, 0]) <= reach:
                    point = order[index, rank]
                    points[size], u[size] = point, abs(x[index, 0, point] - queries[fit, 0]) / h
                    size += point != skipped
                    rank += step
        else:
            limit = min(reach**2, 1e300)
            if not narrower:
                count = within(squares, limit, near)
            kept = 0
            for i in range(count):
                near[kept] = near[i]
                kept += squares[near[i]] <= limit
            count = kept
            for i in range(count):
                points[size], u[size] = near[i], np.sqrt(squares[near[i]]) / h
                size += 1
        for i in range(starts[done], size):
            nearest[i] = least / h
        starts[done + 1] = size
    return len(starts) - 1


@compiled
def _orthogonalise(
    x: Floats, mass: Floats, sets: Ints, queries: Floats, bandwidths: Floats, starts: Ints, points: Ints,
    is_nearest: Bools, parent: Ints, axis_of: Ints, degree_of: Ints, products: Ints, ridge: float, target: int,
    values: Floats, fitted: Ints, leverage: Floats,
) -> None:  # fmt: skip
    """Turn kernel values into weights, in place, through polynomials orthonormal under those values.

    Each polynomial is an earlier one times a coordinate, less its projections (Arnoldi), which is stable at
    any degree. A row of `basis` holds its coefficients about the query, then its values in the window.
    """
    p, terms, longest = x.shape[1], len(parent), 0
    for fit in range(len(sets)):
        longest = max(longest, starts[fit + 1] - starts[fit])
    width = terms + longest + LANES
    basis, weights, kept = np.zeros((terms, width)), np.zeros(width), np.empty(width, np.int64)
    offsets, extents, shifts, signs = np.empty((p, width)), np.empty(p), np.empty(p), np.empty(terms)
    for fit in range(len(sets)):
        index, start, stop = sets[fit], starts[fit], starts[fit + 1]
        largest = net = gross = 0.0
        anchor = 0
        for i in range(start, stop):
            if abs(values[i]) > largest:
                largest, anchor = abs(values[i]), points[i]
        end = terms
        for i in range(start, stop):
            if abs(values[i]) > NEGLIGIBLE * largest:
                kept[end], weights[end] = i, values[i] * mass[index, points[i]]
                net += weights[end]
                gross += abs(weights[end])
                end += 1
            values[i] = 0.0
        if abs(net) <= 1e-12 * gross:
            net = 0.0
            for i in range(start, stop):
                net += is_nearest[i] * mass[index, points[i]]
            for i in range(start, stop):
                values[i] = is_nearest[i] * mass[index, points[i]] / net * (target == 0)
            fitted[fit], leverage[fit] = -1, 1 / net
            continue
        for i in range(terms, end + LANES):
            weights[i] = weights[i] / net if i < end else 0.0
            basis[0, i] = 1.0
        in_full = ridge > 0 or end - terms >= terms
        for axis in range(p if terms > 1 else 0):
            extent = square = 0.0
            for i in range(terms, end):
                offsets[axis, i] = x[index, axis, points[kept[i]]] - x[index, axis, anchor]
                extent = max(extent, abs(offsets[axis, i]))
                square += abs(weights[i]) * offsets[axis, i] ** 2
            flat = extent <= 1e-15 * abs(x[index, axis, anchor]) or (ridge == 0 and square <= _SINGULAR * extent**2)
            extents[axis] = bandwidths[fit] if flat or ridge > 0 else extent
            shifts[axis] = queries[fit, axis] - x[index, axis, anchor]
            if flat and ridge == 0:  # The window holds one level of this column, so the fit is that level's.
                in_full = in_full and (target > 0 or abs(shifts[axis]) <= TIE * bandwidths[fit])
                shifts[axis] = 0.0
            for i in range(terms, end):
                offsets[axis, i] = 0.0 if flat else offsets[axis, i] / extents[axis]
        # Coefficients are in units of the extents, which under a ridge are the bandwidth.
        for term in range(terms):
            weights[term], basis[0, term] = ridge * (term > 0), term == 0
        signs[0], degree, determined = 1.0, degree_of[-1], 1
        for term in range(1, terms):
            source, axis = parent[term], axis_of[term]
            for i in range(terms):
                basis[term, i] = basis[source, i] * shifts[axis] / extents[axis]
            for i in range(source + 1):
                basis[term, products[i, 1 + axis]] += basis[source, i]
            for i in range(terms, end + LANES):
                basis[term, i] = basis[source, i] * offsets[axis, i] if i < end else 0.0
            for _ in range(2):
                for other in range(term):
                    share = splat(signs[other] * inner(basis[term], basis[other], weights, end))
                    for i in range(0, end, LANES):
                        store(
                            basis,
                            term * width + i,
                            load(basis, term * width + i) - share * load(basis, other * width + i),
                        )
            norm = inner(basis[term], basis[term], weights, end)
            if not abs(norm) > _SINGULAR or (ridge == 0 and determined == end - terms):
                # What is left of the term is zero on the window. If it is at the query too, the fit does not need it.
                if not abs(basis[term, target]) < _NOT_NEEDED:
                    degree = degree_of[term] - 1
                    break
                signs[term] = 0.0
                for i in range(end + LANES):
                    basis[term, i] = 0.0
                continue
            signs[term], determined = np.sign(norm), determined + 1
            for i in range(end):
                basis[term, i] *= 1 / np.sqrt(abs(norm))
        is_short = degree == degree_of[-1] and not in_full and target == 0
        fitted[fit], leverage[fit] = degree - is_short, 0.0
        target_unit, factor = 1.0, target
        while factor:
            target_unit, factor = target_unit * extents[axis_of[factor]], parent[factor]
        for term in range(terms):
            if degree_of[term] <= degree:
                leverage[fit] += signs[term] * basis[term, 0] ** 2 / net
                share_of_term = signs[term] * basis[term, target] / target_unit
                for i in range(terms, end):
                    values[kept[i]] += share_of_term * basis[term, i] * weights[i]
