"""The cubic smoothing spline: it minimises sum (y_i - f(x_i))^2 + penalty * integral f''^2, for x on a line.

That is the posterior mean when f'' is white noise of variance 1 / penalty. So two Kalman filters, one from each
side, give it in linear time, and stay precise where close knots would spoil the usual banded equations.
"""

import math

import numpy as np

from kreg_sim.arrays import Floats, packed
from kreg_sim.compiled import compiled, subroutine
from kreg_sim.smoothing.rules.search import Choice, choice_at
from kreg_sim.smoothing.smoothed import Samples, Smoothed

_TINY = 1e-30  # a step in the imaginary direction, which gives a derivative with no rounding


class _Line:
    """The observations and the queries in order, scaled so that the observations span 1."""

    def __init__(self, x: Floats, queries: Floats) -> None:
        self.span, self.distinct = float(np.ptp(x)), len(np.unique(x))
        places = np.concatenate([x, queries])
        self.order = np.argsort(places, kind="stable")
        self.steps = np.diff(places[self.order]) / (self.span or 1)
        self.observed = (self.order < len(x)) * 1.0
        self.at_queries = np.argsort(self.order)[len(x) :]

    def spread(self, rows: Floats) -> Floats:
        """From (rows, observations), with zeros at the queries."""
        return packed(np.pad(rows, ((0, 0), (0, len(self.at_queries))))[:, self.order])

    def roughness(self, dfs: Floats) -> Floats:
        """The 1 / penalty that gives each trace. As many as there are distinct x would need it infinite."""
        gaps = np.diff(np.cumsum(np.append(0, self.steps))[self.observed > 0])
        return _roughness_for(gaps, np.minimum(dfs, max(self.distinct - 0.01, 2.0)))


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
        y, noises = line.spread(responses[index]), line.observed + 1j * _TINY * line.spread(variances[index])
        for k, roughness in enumerate(line.roughness(dfs)):
            fit[:, index, k] = _posterior(line.steps, line.observed, y, roughness)[1:, line.at_queries]
            # sum l_i^2 s_i is how fast the posterior variance falls as each observation gains weight s_i.
            for row, weights in enumerate(noises):
                variance[row, index, k] = (
                    -_posterior(line.steps, weights, y[:0], roughness)[0, line.at_queries].imag / _TINY
                )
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
        fits = np.array([_posterior(line.steps, line.observed, ordered, roughness) for roughness in roughnesses])
        traces = fits[:, 0].sum(axis=1)
        return np.array([traces, ((fits[:, 1] - ordered) ** 2).mean(axis=1) / (1 - traces / n) ** 2])

    least, most = line.roughness(np.array([2.002, line.distinct / 2]))
    grid = np.geomspace(least, most, math.ceil(math.log(most / least, 2.5)) + 2)
    found = scores(grid)
    for _ in range(2):
        best = int(np.argmin(found[1]))
        finer = np.geomspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], 10)[1:-1]
        grid, order = np.unique(np.append(grid, finer), return_index=True)
        found = np.hstack([found, scores(finer)])[:, order]
    return choice_at(found[0], found[1], int(np.argmin(found[1])))


@compiled
def _roughness_for(steps: Floats, dfs: Floats) -> Floats:
    """By secants on log(trace - 2), whose slope in log roughness lies between 0 and 1."""
    n, out = len(steps) + 1, np.zeros(len(dfs))
    weights, none = np.ones(n), np.empty((0, n))
    for k in range(len(dfs)):
        if dfs[k] <= 2:
            continue
        position, low, high = math.log(64 * ((dfs[k] - 1) ** 4 - 1) / n), -200.0, 200.0
        slope, before, missed = (dfs[k] - 1) / (4 * (dfs[k] - 2)) if dfs[k] > 2.4 else 1.0, np.nan, np.nan
        for _ in range(100):
            trace = _filtered(steps, weights, none, math.exp(position))[0].sum()
            miss = math.log(max(trace - 2, 1e-300) / (dfs[k] - 2))
            if abs(trace - dfs[k]) < 1e-10 * dfs[k]:
                break
            low, high = (low, position) if miss > 0 else (position, high)
            slope = slope if math.isnan(before) else (miss - missed) / (position - before)
            before, missed = position, miss
            position -= min(max(miss / slope, -10.0), 10.0)
            position = position if low < position < high else (low + high) / 2
        out[k] = math.exp(position)
    return out


@compiled
def _posterior(steps: Floats, weights: Floats, y: Floats, roughness: float) -> Floats:
    return _filtered(steps, weights, y, roughness)


@subroutine
def _filtered(steps: Floats, weights: Floats, y: Floats, roughness: float) -> Floats:
    """(1 + responses, places): the posterior variance of f at each place, and then its means.

    What one side knows of (f, f') is an information matrix (a, b; b, c) and, for each response, a vector (u, v).
    """
    count, responses = len(weights), len(y)
    known, out = np.zeros((count, 3 + 2 * responses), weights.dtype), np.empty((1 + responses, count), weights.dtype)
    vectors = np.zeros((responses, 2), weights.dtype)
    for side in (1, -1):
        a = b = c = weights[0] * 0
        vectors[:] = 0
        for visited in range(count):
            i = visited if side > 0 else count - 1 - visited
            if visited:
                # Move along the line through (f, f'), and then forget as much as the noise in f'' has blurred.
                gap = steps[i - 1 if side > 0 else i]
                step = side * gap
                b, c = b - step * a, c - step * (2 * b - step * a)
                q11, q12, q22 = roughness * gap**3 * (1 / 3), roughness * gap * step * 0.5, roughness * gap
                m11, m12, m21, m22 = 1 + a * q11 + b * q12, a * q12 + b * q22, b * q11 + c * q12, 1 + b * q12 + c * q22
                share = 1 / (m11 * m22 - m12 * m21)
                a, b, c = (m22 * a - m12 * b) * share, (m22 * b - m12 * c) * share, (m11 * c - m21 * b) * share
                for r in range(responses):
                    u, v = vectors[r, 0], vectors[r, 1] - step * vectors[r, 0]
                    vectors[r, 0], vectors[r, 1] = (m22 * u - m12 * v) * share, (m11 * v - m21 * u) * share
            if side > 0:
                known[i, 0], known[i, 1], known[i, 2] = a, b, c
                for r in range(responses):
                    known[i, 3 + 2 * r], known[i, 4 + 2 * r] = vectors[r, 0], vectors[r, 1]
            a += weights[i]
            for r in range(responses):
                vectors[r, 0] += weights[i] * y[r, i]
            if side < 0:
                both_a, both_b, both_c = a + known[i, 0], b + known[i, 1], c + known[i, 2]
                share = 1 / (both_a * both_c - both_b * both_b)
                out[0, i] = both_c * share
                for r in range(responses):
                    u, v = vectors[r, 0] + known[i, 3 + 2 * r], vectors[r, 1] + known[i, 4 + 2 * r]
                    out[1 + r, i] = (both_c * u - both_b * v) * share
    return out
