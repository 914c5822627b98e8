"""One bandwidth for each column of an additive model, by generalised cross-validation.

Backfitting sweeps choose each column's bandwidth in turn, given the other components. They run on binned
columns, so the choice is near the minimum of the exact criterion, not at it; the final fit is exact.
"""

from dataclasses import replace
from functools import reduce

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.smoothing.local_polynomial import LocalPolynomial
from kreg_sim.smoothing.rules.binning import bin_column
from kreg_sim.smoothing.rules.criteria import gcv_score, rounding_floor
from kreg_sim.smoothing.rules.search import Choice, best_position, candidates, parabola_minimum, typical_spacing

_MAX_SWEEPS = 30
_SETTLED = 2e-3  # relative change of the criterion in a sweep


def choose_additive_bandwidths(
    smoother: LocalPolynomial, x: Floats, y: Floats, mass: Floats | None = None
) -> list[Choice]:
    n, p = x.shape
    mass = np.ones(n) if mass is None else mass
    shares = mass / mass.sum()
    residual = y - shares @ y
    floor = rounding_floor(residual)
    bins = [bin_column(column, mass, max(40, int(1.1 * np.sqrt(n)))) for column in x.T]
    grids = []
    for column in bins:
        grid = candidates(smoother.kernel, 3 * typical_spacing(column.centres), float(np.ptp(column.centres)), 1, 1.7)
        grids.append(np.append(grid[:-6], grid[-2]))
    # Sweeps crawl along the directions that correlated columns share, so start from the linear fit.
    centred = (x - shares @ x) / np.ptp(x, axis=0)
    slopes = np.linalg.pinv((centred.T * shares) @ centred, hermitian=True) @ ((shares * residual) @ centred)
    components = (centred * slopes).T.copy()
    residual = residual - components.sum(axis=0)
    extra_df, positions, previous = np.ones(p), [0] * p, np.inf
    # The first sweep tries every other bandwidth and the second all. Later ones move a step at a time.
    curves, near = [np.zeros(len(grid)) for grid in grids], [np.arange(len(grid))[::-2][::-1] for grid in grids]
    for sweep in range(_MAX_SWEEPS):
        for j, (column, grid) in enumerate(zip(bins, grids, strict=True)):
            partial = residual + components[j]
            means = column.means(mass * partial)
            smoothed = smoother.smooth(column.samples(means), column.centres, grid[near[j]])
            assert smoothed.leverage is not None
            within = shares @ (partial - means[column.of]) ** 2
            errors = within + (means - smoothed.fit[0, 0]) ** 2 @ column.mass / mass.sum()
            traces = smoothed.leverage[0] @ column.mass
            scores = gcv_score(errors, extra_df.sum() - extra_df[j] + traces, n)
            best = best_position(scores, floor)
            fitted = smoothed.fit[0, 0, best, column.of]
            components[j], extra_df[j] = fitted - shares @ fitted, traces[best] - 1
            residual = partial - components[j]
            # The other columns have moved, which shifts this one's whole curve.
            with np.errstate(invalid="ignore"):
                shift = scores[best] - curves[j][near[j]][best] if sweep > 1 else 0.0
            curves[j] += shift if np.isfinite(shift) else 0.0
            curves[j][near[j]], positions[j] = scores, near[j][best]
            near[j] = np.flatnonzero((np.abs(np.arange(len(grid)) - positions[j]) <= 1) | (sweep == 0))
        if sweep and not scores[best] < previous * (1 - _SETTLED) - floor:
            break
        previous = scores[best]
    return _identifiable(list(map(_refined, grids, curves, positions)), smoother, x)


def _identifiable(choices: list[Choice], smoother: LocalPolynomial, x: Floats) -> list[Choice]:
    """Widen bandwidths until no observation is isolated in two columns.

    Both components would then pass through it, in shares that nothing determines, and the fit would blow up.
    """
    h, count = np.array([choice.value for choice in choices]), smoother.degree + 1
    if len(h) == 1 or len(x) <= count:
        return choices
    order = np.argsort(x.T, axis=1)
    ranked = np.pad(np.take_along_axis(x.T, order, 1), ((0, 0), (count, count)))
    ranked[:, :count], ranked[:, -count:] = -np.inf, np.inf
    middle = ranked[:, count:-count]
    # The distance to the neighbour that gives a local polynomial more points than it can pass through.
    sides = (
        np.maximum(middle - ranked[:, s : s + len(x)], ranked[:, s + count :][:, : len(x)] - middle)
        for s in range(count + 1)
    )
    needed = np.empty(middle.shape)
    np.put_along_axis(
        needed, order, reduce(np.minimum, sides) * (1.2 if np.isfinite(smoother.kernel.radius) else 0.5), 1
    )
    needed[(needed / h[:, None]).argmax(axis=0), np.arange(len(x))] = 0
    return [
        replace(c, value=float(least), limit="lower") if least > c.value else c
        for c, least in zip(choices, needed.max(axis=1), strict=True)
    ]


def _refined(grid: Floats, scores: Floats, best: int) -> Choice:
    usable = np.isfinite(scores)
    if best == len(grid) - 1 or not usable[:best].any():
        return Choice(float(grid[best]), "upper" if best == len(grid) - 1 else "lower", grid[usable], scores[usable])
    vertex, _ = parabola_minimum(np.log(grid[best - 1 : best + 2]), scores[best - 1 : best + 2])
    return Choice(float(np.exp(vertex)), None, grid[usable], scores[usable])
