"""The cubic smoothing spline: it minimises sum (y_i - f(x_i))^2 + penalty * integral f''^2, for x on a line.

That is the posterior mean when f'' is white noise of variance 1 / penalty. So two Kalman filters, one from each
side, give it in linear time, and stay precise where close knots would spoil the usual banded equations.
"""

import math

import numpy as np

from kreg_sim.arrays import Floats, Ints, packed
from kreg_sim.compiled import LANES, compiled, load, splat, store
from kreg_sim.smoothing.rules.search import Choice, choice_at
from kreg_sim.smoothing.smoothed import Samples, Smoothed
from kreg_sim.smoothing.sorting import sorted_order
from kreg_sim.smoothing.sums.request import whole_lanes

# From a smooth function at four points near zero come its value and its slope there, to about 1e-11.
_NUDGES = 1e-3 * np.array([-2.0, -1.0, 1.0, 2.0])
_VALUE_AT_ZERO, _SLOPE_AT_ZERO = np.array([-1, 4, 4, -1]) / 6, np.array([1, -8, 8, -1]) / 12e-3


class _Line:
    """The observations and the queries in order, scaled so that the observations span 1."""

    def __init__(self, x: Floats, queries: Floats) -> None:
        places = np.concatenate([x, queries])
        self.span, self.order = float(np.ptp(x)), sorted_order(places)
        is_observed, ordered = self.order < len(x), places[self.order]
        self.steps = np.diff(ordered) / (self.span or 1)
        self.gaps = np.diff(ordered[is_observed]) / (self.span or 1)
        self.distinct = 1 + np.count_nonzero(self.gaps)
        self.weights = np.repeat(is_observed[:, None] * 1.0, LANES, axis=1)
        self.at_queries = np.empty(len(queries), np.int64)
        self.at_queries[self.order[~is_observed] - len(x)] = np.flatnonzero(~is_observed)

    def spread(self, rows: Floats) -> Floats:
        """From (rows, observations), with zeros at the queries."""
        return packed(np.hstack([rows, np.zeros((len(rows), len(self.at_queries)))])[:, self.order])

    def roughness(self, dfs: Floats) -> Floats:
        """The 1 / penalty that gives each trace. As many as there are distinct x would need it infinite."""
        possible = np.minimum(dfs, max(self.distinct - 0.01, 2.0))
        return _roughness_for(self.gaps, np.resize(possible, whole_lanes(len(dfs))))[: len(dfs)]

    def posteriors(self, y: Floats, roughnesses: Floats, places: Ints | slice) -> Floats:
        """(1 + responses, roughnesses, places), as `_posterior` gives them."""
        groups = np.resize(roughnesses, whole_lanes(len(roughnesses))).reshape(-1, LANES)
        found = [_posterior(self.steps, self.weights, y, group)[:, places] for group in groups]
        return np.concatenate(found, axis=2)[..., : len(roughnesses)].swapaxes(1, 2)

    def fits_and_variance(self, y: Floats, variances: Floats, roughnesses: Floats) -> tuple[Floats, Floats]:
        """sum l_i^2 s_i is how fast the posterior variance falls as each observation gains weight s_i."""
        largest = variances.max() or 1.0
        weights = self.weights + np.outer(variances / largest, _NUDGES)
        found = np.empty((len(roughnesses), 1 + len(y), len(self.at_queries), LANES))
        for roughness, out in zip(roughnesses, found, strict=True):
            _posterior(self.steps, weights, y, np.full(LANES, roughness)).take(self.at_queries, axis=1, out=out)
        return (found[:, 1:] @ _VALUE_AT_ZERO).swapaxes(0, 1), -largest * (found[:, 0] @ _SLOPE_AT_ZERO)


def spline_fits(samples: Samples, queries: Floats, dfs: Floats) -> Smoothed:
    """At each number of degrees of freedom, the trace of the smoother."""
    shape = len(samples.x), len(dfs), len(queries)
    responses, variances = samples.responses, samples.variance_rows
    fit, variance = np.empty((responses.shape[1], *shape)), np.empty((variances.shape[1], *shape))
    degenerate = np.zeros(shape, bool)
    for index, x in enumerate(samples.x[:, :, 0]):
        line = _Line(x, queries[:, 0])
        degenerate[index] = (dfs > line.distinct)[:, None]
        if line.distinct == 1:
            fit[:, index] = responses[index].mean(axis=1)[:, None, None]
            variance[:, index] = variances[index].mean(axis=1)[:, None, None] / len(x)
            continue
        y, roughnesses = line.spread(responses[index]), line.roughness(dfs)
        for row, noise in enumerate(line.spread(variances[index])):
            fit[:, index], variance[row, index] = line.fits_and_variance(y, noise, roughnesses)
        if not len(variance):
            fit[:, index] = line.posteriors(y, roughnesses, line.at_queries)[1:]
    return Smoothed(fit, variance, degenerate)


def penalty_for(x: Floats, df: float) -> float:
    """In the units of x."""
    line = _Line(x, x[:0])
    return line.span**3 / float(line.roughness(np.array([float(df)]))[0])


def df_by_gcv(x: Floats, y: Floats) -> Choice:
    """Up to half the distinct x: beyond that, the criterion has false dips."""
    line = _Line(x, x[:0])
    if line.distinct < 5:
        return Choice(2.0, "lower")
    n, ordered = len(x), line.spread((y - y.mean())[None])

    def scores(roughnesses: Floats) -> Floats:
        """(2, count): the trace and the criterion."""
        leverages, fits = line.posteriors(ordered, roughnesses, slice(None))
        traces = leverages.sum(axis=1)
        return np.array([traces, ((fits - ordered) ** 2).mean(axis=1) / (1 - traces / n) ** 2])

    least, most = line.roughness(np.array([2.002, line.distinct / 2]))
    grid = np.geomspace(least, most, math.ceil(math.log(most / least, 2.5)) + 2)
    found = np.hstack([scores(grid[first : first + LANES]) for first in range(0, len(grid), LANES)])
    for _ in range(2):
        best = int(np.argmin(found[1]))
        finer = np.geomspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], 10)[1:-1]
        grid, order = np.unique(np.append(grid, finer), return_index=True)
        found = np.hstack([found, scores(finer)])[:, order]
    return choice_at(found[0], found[1], int(np.argmin(found[1])))


@compiled
def _roughness_for(steps: Floats, dfs: Floats) -> Floats:
    """By secants on log(trace - 2), whose slope in log roughness lies between 0 and 1. Four are sought at once."""
    n, out = len(steps) + 1, np.zeros(len(dfs))
    weights, none = np.ones((n, LANES)), np.empty((0, n))
    position, slope, low, high, before, missed = np.empty((6, LANES))
    for first in range(0, len(dfs), LANES):
        wanted, roughness = dfs[first : first + LANES], out[first : first + LANES]
        for k in range(LANES):
            if wanted[k] > 2:
                missed[k] = 1.0
                roughness[k] = 64 * ((wanted[k] - 1) ** 4 - 1) / n  # About right for evenly spread x.
                position[k], low[k], high[k], before[k] = math.log(roughness[k]), -200.0, 200.0, np.nan
                slope[k] = (wanted[k] - 1) / (4 * (wanted[k] - 2)) if wanted[k] > 2.4 else 1.0
        for _ in range(100):
            leverages, is_done = _posterior(steps, weights, none, roughness)[0], True
            for k in range(LANES):
                trace = leverages[:, k].sum()
                if wanted[k] <= 2 or abs(trace - wanted[k]) < 1e-10 * wanted[k]:
                    continue
                miss = math.log(max(trace - 2, 1e-300) / (wanted[k] - 2))
                low[k], high[k] = (low[k], position[k]) if miss > 0 else (position[k], high[k])
                if not math.isnan(before[k]):
                    slope[k] = (miss - missed[k]) / (position[k] - before[k])
                earlier, before[k], missed[k] = missed[k], position[k], miss
                position[k] -= min(max(miss / slope[k], -10.0), 10.0)
                if not low[k] < position[k] < high[k]:
                    position[k] = (low[k] + high[k]) / 2
                roughness[k] = math.exp(position[k])
                # The next miss is about the product of the last two, so a tiny one needs no further trial.
                is_done &= abs(miss * earlier) < 1e-11
            if is_done:
                break
    return out


@compiled
def _posterior(steps: Floats, weights: Floats, y: Floats, roughnesses: Floats) -> Floats:
    """(1 + responses, places, lanes): the posterior variance of f at each place, and then its means. Each lane has
    its own roughness and its own weights (places, lanes).

    What one side knows of (f, f') is an information matrix (a, b; b, c) and, for each response, a vector (u, v).
    """
    count, responses = len(weights), len(y)
    known, out = np.empty((count, 3 + 2 * responses, LANES)), np.empty((1 + responses, count, LANES))
    roughness, one = load(roughnesses, 0), splat(1.0)
    for side in (1, -1):
        a = b = c = splat(0.0)
        vectors = np.zeros((responses, 2, LANES))
        for visited in range(count):
            i = visited if side > 0 else count - 1 - visited
            gap = steps[i - 1 if side > 0 else i] if visited else 0.0
            step, weight, here = splat(side * gap), load(weights, i * LANES), i * known.shape[1] * LANES
            # Move along the line through (f, f'), and then forget as much as the noise in f'' has blurred.
            b, c = b - step * a, c - step * (b + b - step * a)
            q22 = roughness * splat(gap)
            q11, q12 = q22 * splat(gap * gap * (1 / 3)), q22 * step * splat(0.5)
            m11, m12 = one + a * q11 + b * q12, a * q12 + b * q22
            m21, m22 = b * q11 + c * q12, one + b * q12 + c * q22
            share = one / (m11 * m22 - m12 * m21)
            a, b, c = (m22 * a - m12 * b) * share, (m22 * b - m12 * c) * share, (m11 * c - m21 * b) * share
            if side > 0:
                store(known, here, a)
                store(known, here + LANES, b)
                store(known, here + 2 * LANES, c)
            a += weight
            # On the way back, both sides together give the posterior.
            of_u = of_v = one
            if side < 0:
                both_a, both_b = a + load(known, here), b + load(known, here + LANES)
                both_c = c + load(known, here + 2 * LANES)
                inverse = one / (both_a * both_c - both_b * both_b)
                of_u, of_v = both_c * inverse, both_b * inverse
                store(out, i * LANES, of_u)
            for r in range(responses):
                own, saved = 2 * r * LANES, here + (3 + 2 * r) * LANES
                u = load(vectors, own)
                v = load(vectors, own + LANES) - step * u
                u, v = (m22 * u - m12 * v) * share, (m11 * v - m21 * u) * share
                if side > 0:
                    store(known, saved, u)
                    store(known, saved + LANES, v)
                u += weight * splat(y[r, i])
                store(vectors, own, u)
                store(vectors, own + LANES, v)
                if side < 0:
                    mean = of_u * (u + load(known, saved)) - of_v * (v + load(known, saved + LANES))
                    store(out, ((1 + r) * count + i) * LANES, mean)
    return out
