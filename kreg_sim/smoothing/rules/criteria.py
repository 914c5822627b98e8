"""Cross-validation and its relatives, each from one pass over the data for a whole set of bandwidths.

cv      mean (y_i - fit without i at x_i)^2
K-fold  the same, leaving out a fold at a time
gcv     mean (y_i - fit_i)^2 / (1 - df / n)^2                       df = the trace of the smoother
aicc    log mean (y_i - fit_i)^2 + (1 + df / n) / (1 - (df + 2) / n)
"""

from dataclasses import replace
from typing import Any

import numpy as np

from kreg_sim.arrays import Floats, Ints
from kreg_sim.errors import InputError
from kreg_sim.smoothing.local_polynomial import LocalPolynomial
from kreg_sim.smoothing.neighbours import Neighbours
from kreg_sim.smoothing.rules import fold_count
from kreg_sim.smoothing.rules.binning import Bins
from kreg_sim.smoothing.rules.plugin import plugin_bandwidth
from kreg_sim.smoothing.rules.search import Choice, best_position, minimise
from kreg_sim.smoothing.smoothed import Samples
from kreg_sim.smoothing.sorting import sorted_order

_FITS_AT_ONCE, _ROUGH_ROWS = 2**20, 1000
_PLACES, _MOST_VARIANCE, _TRIED_AT_ONCE = 500, 2.0, 8
# A new observation falls further beyond the ends than this many mean gaps about once in a thousand samples.
_GAPS_BEYOND = 7


def rounding_floor(y: Floats) -> Any:
    """A mean squared error that is indistinguishable from zero, for each row of centred y."""
    return 1e-18 * np.mean(y**2, axis=-1) + 1e-300


def criterion_floor(rule: str, y: Floats) -> Any:
    return 1e-12 if rule == "aicc" else rounding_floor(y)


def gcv_score(mean_square: Floats | float, df: Floats | float, n: int) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(df <= n - 1 + 1e-6, mean_square / np.square(1 - df / n), np.inf)


def scores(rule: str, smoother: LocalPolynomial, x: Floats, y: Floats, h: Floats, mass: Floats | None = None) -> Floats:
    """The rule's criterion at each bandwidth, for x (n, p) and centred y."""
    n = len(y)
    if len(h) > 1 and n * len(h) > _FITS_AT_ONCE and x.shape[1] == 1:
        return np.concatenate([scores(rule, smoother, x, y, half, mass) for half in np.array_split(h, 2)])
    if folds := fold_count(rule):
        return criterion_of("cv", y, out_of_fold(folds, smoother, Samples.single(x, y, mass), x, h)[0], None, mass)
    return criterion_of(rule, y, *_fits_at_data(smoother, x, y, h, mass, leave_out=rule == "cv"), mass)


def criterion_of(rule: str, y: Floats, fits: Floats, own_weights: Floats | None, mass: Floats | None) -> Floats:
    """The formulas above. Observations run along the last axis; for cv, each was left out of its own fit."""
    n, mean_square = y.shape[-1], np.average((y - fits) ** 2, -1, mass)
    if rule == "cv":
        return mean_square
    assert own_weights is not None
    df = own_weights.sum(axis=-1)
    if rule == "gcv":
        return gcv_score(mean_square, df, n)
    with np.errstate(divide="ignore"):
        return np.where(df + 2 < n, np.log(mean_square + rounding_floor(y)) + (n + df) / (n - df - 2), np.inf)


def _fits_at_data(
    smoother: LocalPolynomial, x: Floats, y: Floats, h: Floats, mass: Floats | None, leave_out: bool
) -> tuple[Floats, Floats]:
    """(bandwidths, n): the fits and, unless they leave it out, each observation's weight on itself."""
    is_new = np.append(True, (x[1:] != x[:-1]).any(axis=1))
    if 2 * is_new.sum() > len(x) or smoother.ridge:
        smoothed = smoother.smooth(Samples.single(x, y, mass), x, h, leave_out=leave_out)
        assert smoothed.leverage is not None
        return smoothed.fit[0, 0], smoothed.leverage[0] if mass is None else smoothed.leverage[0] * mass
    # Tied rows share one window, which would otherwise be gone through once for each of them.
    mass, group = np.ones(len(y)) if mass is None else mass, np.cumsum(is_new) - 1
    ties = Bins(group, x[is_new], np.bincount(group, mass).astype(float))
    samples = ties.samples(ties.means(mass * y))
    smoothed = smoother.smooth(samples, ties.centres, h)
    assert smoothed.leverage is not None
    fits, own_weights = smoothed.fit[0, 0][:, group], smoothed.leverage[0][:, group] * mass
    if leave_out:
        # While a twin stays, the window keeps its degree, and the usual identity holds.
        alone = (np.bincount(group) == 1)[group]
        fits = (fits - own_weights * y) / np.where(alone, 1.0, 1 - own_weights)
        if alone.any():
            fits[:, alone] = smoother.smooth(samples, ties.centres, h, leave_out=True).fit[0, 0][:, group[alone]]
    return fits, own_weights


def shuffled_folds(n: int, folds: int) -> Ints:
    """Each row's fold, the same on every call."""
    return np.random.default_rng(0).permutation(n) % folds


def out_of_fold(folds: int, smoother: LocalPolynomial, samples: Samples, x: Floats, h: Floats) -> Floats:
    """(sets, bandwidths, n): the fit at each observation from the other folds. x is theirs, as queries."""
    sets, n, _ = samples.x.shape
    if folds > n:
        raise InputError(f"{folds}-fold cross-validation needs at least {folds} observations, got {n}")
    fold_of, predictions = shuffled_folds(n, folds), np.empty((sets, len(h), n))
    for fold in range(folds):
        kept = fold_of != fold
        predictions[..., ~kept] = smoother.smooth(samples.rows(kept), x[..., ~kept, :], h).fit[0]
    return predictions


def centred_and_sorted(rule: str, x: Floats, y: Floats, mass: Floats | None) -> tuple[Floats, Floats, Floats | None]:
    """Sorted rows make folds and blocks independent of the order of the data, and bring ties together."""
    order = sorted_order(x[:, -1])
    has_ties = not np.diff(x[order, -1]).all()
    if has_ties and not (x.shape[1] == 1 and rule in ("cv", "gcv", "aicc")):
        order = np.lexsort((y, *x.T))
    return x[order], y[order] - np.average(y, weights=mass), None if mass is None else mass[order]


def choose_bandwidth(rule: str, smoother: LocalPolynomial, x: Floats, y: Floats, mass: Floats | None = None) -> Choice:
    x, y, mass = centred_and_sorted(rule, x, y, mass)
    if rule == "plugin":
        return plugin_bandwidth(smoother, x, y, mass)
    floor = criterion_floor(rule, y)
    least = least_safe_bandwidth(smoother, x, mass)

    def criterion(h: Floats) -> Floats:
        return np.where(h < least, np.inf, scores(rule, smoother, x, y, h, mass))

    def rough(h: Floats) -> Floats:
        """Leaving one out, at some of the rows: by how much each h is clearly worse than the best. Every rule has its
        minimum near the widest h that is not."""
        rows = np.arange(0, len(x), len(x) // _ROUGH_ROWS)
        fits = smoother.smooth(Samples.single(x, y, mass), x[rows], h, leave_out=rows).fit[0, 0]
        errors = (y[rows] - fits) ** 2 * (1 if mass is None else mass[rows] / mass[rows].mean())
        excess = errors - errors[np.where(h < least, np.inf, errors.mean(axis=1)).argmin()]
        clear_excess = np.maximum(excess.mean(axis=1) - excess.std(axis=1) / np.sqrt(len(rows)), 0)
        return np.where(h < least, np.inf, clear_excess)

    is_slow = x.shape[1] > 1 and len(x) > 4 * _ROUGH_ROWS
    return minimise(criterion, smoother.kernel, x, floor, rough if is_slow else None)


def with_its_own_score(
    choice: Choice, rule: str, smoother: LocalPolynomial, x: Floats, y: Floats, mass: Floats | None
) -> Choice:
    """A search may end between the bandwidths that it scored. This adds that point to its curve."""
    if not len(choice.tried) or choice.value in choice.tried:
        return choice
    x, y, mass = centred_and_sorted(rule, x, y, mass)
    place, (score,) = (
        np.searchsorted(choice.tried, choice.value),
        scores(rule, smoother, x, y, np.array([choice.value]), mass),
    )
    return replace(
        choice, tried=np.insert(choice.tried, place, choice.value), scores=np.insert(choice.scores, place, score)
    )


def least_safe_bandwidth(smoother: LocalPolynomial, x: Floats, mass: Floats | None) -> float:
    """A kernel with negative values can make a window singular between the observations, where no criterion
    looks. Above this bandwidth, no fit there is much noisier than one observation."""
    if not smoother.kernel.goes_negative or len(x) < 2:
        return 0.0
    rng, diameter = np.random.default_rng(0), float(np.linalg.norm(np.ptp(x, axis=0)))
    some = x[:: -(-len(x) // _PLACES)]
    between = some[1:] + rng.random((4, len(some) - 1, 1)) * (some[:-1] - some[1:])
    margin = _GAPS_BEYOND * np.ptp(x, axis=0) / len(x)
    along = np.linspace(x.min(axis=0) - margin, x.max(axis=0) + margin, _PLACES if x.shape[1] == 1 else 0)
    places = np.concatenate([some, *between, along])
    samples = Samples(x[None], np.empty((1, 0, len(x))), None, None if mass is None else mass[None])
    descending = diameter / 1.2 ** np.arange(52)  # to 1e-4 of it
    for first in range(1, len(descending), _TRIED_AT_ONCE):
        variances = smoother.smooth(samples, places, descending[first : first + _TRIED_AT_ONCE]).variance[0, 0]
        if not (is_safe := variances.max(axis=1) < _MOST_VARIANCE).all():
            return float(descending[first - 1 + is_safe.argmin()])
    return float(descending[-1])


def choose_k(neighbours: Neighbours, x: Floats, y: Floats) -> Choice:
    """Leave-one-out over every k up to 40, and beyond that in steps of 5% up to n - 1."""
    n, y = len(y), y - y.mean()
    ks = np.unique(np.geomspace(1, n - 1, int(20 * np.log(n)) + 2).round().tolist() + list(range(1, min(n, 41))))
    fits = neighbours.smooth(Samples.single(x, y), x, ks.astype(int).tolist(), leave_out=True).fit[0, 0]
    errors = np.mean((y - fits) ** 2, axis=1)
    best = best_position(errors, rounding_floor(y))
    return Choice(float(ks[best]), {0: "lower", len(ks) - 1: "upper"}.get(best), ks, errors)
