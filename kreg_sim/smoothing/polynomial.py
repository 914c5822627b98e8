"""Least squares on one polynomial for all the data, at every degree at once.

Its terms are made orthonormal over the observations as they are built, each from an earlier one times a column.
That stays precise at degrees where powers of x would not, and a fit of lower degree is the start of the same sum.
"""

import numpy as np

from kreg_sim.arrays import Floats, Ints, packed
from kreg_sim.compiled import compiled
from kreg_sim.smoothing.monomials import monomials, term_count
from kreg_sim.smoothing.smoothed import Samples, Smoothed

_AT_ONCE = 32  # terms


def polynomial_fits(samples: Samples, queries: Floats, degrees: list[int]) -> Smoothed:
    """A term that the observations do not determine is left out, and the fit counts as degenerate."""
    (sets, n, p), terms = samples.x.shape, monomials(samples.x.shape[2], max(degrees))
    centre = samples.x.mean(axis=1, keepdims=True)
    basis, at = np.empty((sets, len(terms.parent), n)), np.empty((sets, len(terms.parent), len(queries)))
    x, places = (packed((points - centre).swapaxes(1, 2)) for points in (samples.x, queries[None]))
    _orthonormalise(x, places, terms.parent, terms.axis, terms.degree, basis, at)
    # (degrees, terms): which terms each degree has.
    has = (np.arange(len(terms.parent)) < np.array([term_count(p, degree) for degree in degrees])[:, None]) * 1.0
    coefficients = (samples.responses @ basis.swapaxes(1, 2)).swapaxes(0, 1)
    fit = (has * coefficients[:, :, None]) @ at
    if samples.variances is None:
        variance = (has @ at**2)[None]
    else:
        spreads = ((basis[:, None] * samples.variances[:, :, None]) @ basis[:, None].swapaxes(2, 3)).swapaxes(0, 1)
        variance = has @ (at * ((2 * np.tril(spreads, -1) + spreads * np.eye(len(terms.parent))) @ at))
    is_lacking = (~basis.any(axis=2)) @ has.T > 0
    return Smoothed(fit, variance, np.repeat(is_lacking[:, :, None], len(queries), axis=2))


@compiled
def _orthonormalise(
    x: Floats, queries: Floats, parents: Ints, axes: Ints, degrees: Ints, basis: Floats, at: Floats
) -> None:
    """Fill basis (sets, terms, n), and `at` with the same polynomials at the queries. Terms of one degree are built
    some at a time, so that one matrix product takes all earlier terms out of them."""
    lengths, is_on_a_line = np.empty(len(parents)), x.shape[1] == 1
    for index in range(len(x)):
        rows, values, start = basis[index], at[index], 1
        rows[0], values[0] = 1 / np.sqrt(x.shape[2]), 1 / np.sqrt(x.shape[2])
        while start < len(parents):
            stop = start
            while stop < min(start + _AT_ONCE, len(parents)) and degrees[stop] == degrees[start]:
                np.multiply(rows[parents[stop]], x[index, axes[stop]], rows[stop])
                np.multiply(values[parents[stop]], queries[index, axes[stop]], values[stop])
                lengths[stop], stop = np.sqrt(np.dot(rows[stop], rows[stop])), stop + 1
            if not is_on_a_line:
                overlaps = np.dot(rows[start:stop], rows[:start].T)
                for table in (rows, values):
                    block = table[start:stop].ravel()
                    block -= np.dot(overlaps, table[:start]).ravel()
            for t in range(start, stop):
                # On a line a new term overlaps only the last two, until rounding builds up, which the constant shows.
                size = _take_out(max(t - 2, 0) if is_on_a_line else min(start, t - 1), t, rows, values)
                term, value = rows[t], values[t]
                has_drifted = is_on_a_line and abs(np.dot(rows[0], term)) > 1e-14 * size
                if has_drifted or size < 0.3 * lengths[t]:  # A pass that cancels much loses precision too.
                    size = _take_out(0, t, rows, values)
                scale = 1 / size if size > 1e-9 * lengths[t] else 0.0
                term *= scale
                value *= scale
            start = stop


@compiled
def _take_out(start: int, t: int, rows: Floats, values: Floats) -> float:
    """Make term t orthogonal to the terms from `start`, and return its length."""
    term, value = rows[t], values[t]
    overlaps = np.dot(rows[start:t], term)
    term -= np.dot(overlaps, rows[start:t])
    value -= np.dot(overlaps, values[start:t])
    return np.sqrt(np.dot(term, term))
