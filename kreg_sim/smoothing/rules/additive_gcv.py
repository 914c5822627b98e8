"""A bandwidth for each column of an additive model and, if asked, a degree, by generalised cross-validation.

Backfitting sweeps choose each column's smoother in turn, given the other components. They run on bins, which are
made finer wherever the data show more detail. A last sweep confirms each choice on the observations themselves.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.smoothing.additive import Additive, column_smoother
from kreg_sim.smoothing.kernels import Kernel
from kreg_sim.smoothing.local_polynomial import LocalPolynomial
from kreg_sim.smoothing.rules.binning import bin_column
from kreg_sim.smoothing.rules.criteria import gcv_score, rounding_floor
from kreg_sim.smoothing.rules.search import (
    Choice,
    best_position,
    candidates,
    choice_at,
    parabola_minimum,
    typical_spacing,
)
from kreg_sim.smoothing.sorting import sorted_order

_MAX_SWEEPS, _MAX_STEPS = 30, 6
_SETTLED = 2e-3  # relative change of the criterion in a sweep
_GRID_RATIO, _FINE_RATIO = 1.6, 1.2
# In ranges of the column: a window that gives one polynomial, and one in which a local mean is a constant.
_GLOBAL, _LEFT_OUT = 15, 1e6
# Where scores are flat, the least is a dip of noise. So a curve with df degrees of freedom is charged this many
# times log(df) more, which a real pattern pays easily.
_CAUTION = 2.0
_ALONE = 0.9  # a leverage
_DETAIL = 3.5  # standard errors


def tuned_additive(kernel: Kernel, degree: int, x: Floats, y: Floats) -> Additive:
    return additive_with(kernel, choose_additive(kernel, degree, x, y, None), x, None)


def choose_additive(kernel: Kernel, degree: int | None, x: Floats, y: Floats, mass: Floats | None) -> list[Choice]:
    """One for each column. With no degree, a column may be constant, locally linear or quadratic."""
    search = _Search(kernel, x, y, np.ones(len(y)) if mass is None else mass, degree)
    search.settle()
    while search.refine():
        search.settle()
    return _identifiable(search.confirmed(), kernel, x)


def additive_with(kernel: Kernel, choices: Sequence[Choice], x: Floats, mass: Floats | None) -> Additive:
    degrees, bandwidths = tuple(choice.degree or 0 for choice in choices), np.array([c.value for c in choices])
    return Additive(column_smoother(kernel, max(degrees)), x, bandwidths, mass, degrees, tame=True)


class _Trial(NamedTuple):
    """One degree on a column, at ascending bandwidths."""

    degree: int
    bandwidths: Floats
    scores: Floats
    fits: Floats  # (bandwidths, bins)
    charges: Floats  # in degrees of freedom

    def moved_to(self, beyond: "_Trial") -> "_Trial":
        """With one more bandwidth at one end, and one fewer at the other."""
        pairs = zip(self[1:], beyond[1:], strict=True)
        if beyond.bandwidths[0] > self.bandwidths[-1]:
            return _Trial(self.degree, *(np.concatenate([old[1:], new]) for old, new in pairs))
        return _Trial(self.degree, *(np.concatenate([new, old[:-1]]) for old, new in pairs))


class _Partial(NamedTuple):
    """What the other components leave of y, on one column's bins."""

    means: Floats
    within: Floats  # mean squares about them


class _Column:
    """Its bins, and its component as it stands."""

    def __init__(self, x: Floats, mass: Floats, component: Floats) -> None:
        self.x, self.mass, self.order, self.length = x, mass, sorted_order(x), float(np.ptp(x))
        self.levels = 1 + int(np.count_nonzero(np.diff(x[self.order])))
        self.component, self.charge = component, 1.0
        self.trial: _Trial
        self.best = 0  # in the trial
        self.use_bins(max(40, int(1.1 * np.sqrt(len(x)))))

    def use_bins(self, most: int) -> None:
        self.most, self.bins = most, bin_column(self.x, self.mass, most, self.order)
        self.counts = np.bincount(self.bins.of)
        self.is_exact = len(self.bins.mass) == self.levels
        self._grids: dict[int, Floats] = {}  # by degree

    def smooth(self, smoother: LocalPolynomial, means: Floats, bandwidths: Floats) -> tuple[Floats, Floats]:
        """(bandwidths, bins): the fits, and each bin's weight on itself per unit of its mass."""
        bins = self.bins
        if bandwidths[0] == _LEFT_OUT * self.length:
            per_mass = np.full((1, len(means)), 1 / bins.mass.sum())
            return per_mass * (means @ bins.mass), per_mass
        smoothed = smoother.smooth(bins.samples(means), bins.centres, bandwidths)
        assert smoothed.leverage is not None
        return smoothed.fit[0, 0], smoothed.leverage[0]

    def grid(self, kernel: Kernel, degree: int) -> Floats:
        if degree not in self._grids:
            tied = self.is_exact and 2 * self.levels <= len(self.x) and degree < 2
            spacing = typical_spacing(self.bins.centres) * (1 if self.is_exact else 3)
            found = candidates(kernel, spacing * max(degree, 1), self.length, 1, _GRID_RATIO, tied)
            self._grids[degree] = np.append(found[found < 0.9 * self.length], _GLOBAL * self.length)
        return self._grids[degree]

    def shows_detail(self, residual: Floats) -> bool:
        """Whether neighbouring residuals agree more than chance allows, in runs too short for the bins."""
        r, size = (residual * np.sqrt(self.mass))[self.order], 2
        while size <= 4 * len(r) / len(self.bins.mass):
            runs = r[: len(r) - len(r) % size].reshape(-1, size)
            squares = runs * runs
            energy = squares.sum(axis=1)
            agreement = (runs.sum(axis=1) ** 2 - energy).sum()
            if agreement > _DETAIL * np.sqrt(max(2 * (energy @ energy - np.vdot(squares, squares)), 0)):
                return True
            size *= 3
        return False


class _Search:
    def __init__(self, kernel: Kernel, x: Floats, y: Floats, mass: Floats, degree: int | None) -> None:
        self.kernel, self.degree, self.shares = kernel, degree, mass / mass.sum()
        centred_y = y - self.shares @ y
        self.floor = 1e4 * rounding_floor(centred_y)
        # Sweeps crawl along the directions that correlated columns share, so start from the linear fit.
        centred = (x - self.shares @ x) / np.maximum(np.ptp(x, axis=0), 1e-300)
        gram = (centred.T * self.shares) @ centred
        lines = centred * (np.linalg.pinv(gram, hermitian=True) @ ((self.shares * centred_y) @ centred))
        self.residual = centred_y - lines.sum(axis=1)
        self.columns = [_Column(column, mass, line) for column, line in zip(x.T.copy(), lines.T.copy(), strict=True)]

    def settle(self) -> None:
        previous = np.inf
        for _ in range(_MAX_SWEEPS):
            for column in self.columns:
                self._take_best(column, self._trials(column))
            score = column.trial.scores[column.best]
            if not score < previous * (1 - _SETTLED) - self.floor:
                return
            previous = score

    def refine(self) -> bool:
        """Give finer bins to the columns that need them, and say whether any did."""
        noise_is_left = self.shares @ self.residual**2 > self.floor
        coarse = [
            column
            for column in self.columns
            if not column.is_exact and noise_is_left
            if (column.best == 0 and len(column.trial.bandwidths) > 1) or column.shows_detail(self.residual)
        ]
        for column in coarse:
            column.use_bins(4 * column.most)
        return bool(coarse)

    def confirmed(self) -> list[Choice]:
        choices = []
        for column in self.columns:
            on_bins = choice_at(column.trial.bandwidths, column.trial.scores, column.best)
            h = on_bins.value if on_bins.limit else self._exact_minimum(column)
            choices.append(replace(on_bins, value=h, degree=column.trial.degree))
        return choices

    def _exact_minimum(self, column: _Column) -> float:
        """Walk downhill from the choice on the bins, with each distinct value a bin of its own."""
        trial, around = column.trial, slice(column.best - 1, column.best + 2)
        h = np.exp(parabola_minimum(np.log(trial.bandwidths[around]), trial.scores[around])[0])
        column.use_bins(column.levels)
        partial = self._partial(column)
        exact = self._trial(column, partial, trial.degree, h * _FINE_RATIO ** np.arange(-1.0, 2))
        for _ in range(_MAX_STEPS - 1):
            if (best := best_position(exact.scores, self.floor)) == 1:
                break
            beyond = exact.bandwidths[[best]] * _FINE_RATIO ** (best - 1)
            exact = exact.moved_to(self._trial(column, partial, trial.degree, beyond))
        self._take_best(column, [exact])
        best, h = column.best, exact.bandwidths[column.best]
        if best == 1 and np.isfinite(exact.scores).all():
            h = np.exp(parabola_minimum(np.log(exact.bandwidths), exact.scores)[0])
        return float(h)

    def _trials(self, column: _Column) -> list[_Trial]:
        """In order of preference between equals."""
        partial = self._partial(column)
        if self.degree is not None:
            return [self._trial(column, partial, self.degree, column.grid(self.kernel, self.degree))]
        constant = self._trial(column, partial, 0, np.array([_LEFT_OUT * column.length]))
        degrees = (1, 2) if column.levels > 3 else (1,)
        return [constant, *(self._trial(column, partial, d, column.grid(self.kernel, d)) for d in degrees)]

    def _partial(self, column: _Column) -> _Partial:
        bins = column.bins
        # The component's own slope across a bin is no noise, so only the residual is averaged out.
        of_residual = bins.means(column.mass * self.residual)
        within = bins.means(column.mass * (self.residual - of_residual[bins.of]) ** 2)
        return _Partial(of_residual + bins.means(column.mass * column.component), within)

    def _trial(self, column: _Column, partial: _Partial, degree: int, bandwidths: Floats) -> _Trial:
        bins, n, (means, within) = column.bins, len(self.residual), partial
        fits, per_mass = column.smooth(column_smoother(self.kernel, degree), means, bandwidths)
        df, leverages = per_mass @ bins.mass - 1, per_mass * bins.mass / column.counts
        errors = _left_out_errors(bins.centres[:, 0], means, within, fits, leverages) @ bins.mass / bins.mass.sum()
        # Leaving out has paid for this column's degrees of freedom; the factor of gcv pays for the rest.
        charges = df + _CAUTION * np.log(np.maximum(df, 1))
        others = sum(other.charge for other in self.columns) - column.charge
        scores = gcv_score(errors * (1 - (1 + df) / n) ** 2, 1 + others + charges, n)
        return _Trial(degree, bandwidths, scores, fits, charges)

    def _take_best(self, column: _Column, trials: list[_Trial]) -> None:
        trial = trials[::-1][best_position(np.array([trial.scores.min() for trial in trials[::-1]]), self.floor)]
        best = best_position(trial.scores, self.floor)
        centres, fit = column.bins.centres[:, 0], trial.fits[best]
        component = fit[column.bins.of]
        if not column.is_exact:
            component = component + np.gradient(fit, centres)[column.bins.of] * (column.x - centres[column.bins.of])
        component = component - self.shares @ component
        self.residual = self.residual + column.component - component
        column.trial, column.best, column.component, column.charge = trial, best, component, trial.charges[best]


def _left_out_errors(centres: Floats, means: Floats, within: Floats, fits: Floats, leverages: Floats) -> Floats:
    """(bandwidths, bins): the mean squared error at an observation that its own column's fit has not seen.

    Plain gcv gives every observation the mean leverage, and so rewards chasing a few noisy ones in a long tail.
    """
    errors = (within + (means - fits) ** 2) / (1 - np.minimum(leverages, _ALONE)) ** 2
    if len(centres) < 3 or leverages.max() < _ALONE:
        return errors
    # Where the fit passes through one, it would go straight without it, as in anchors.py.
    bins, middle = np.arange(len(centres)), len(centres) // 2
    near, far = bins - 1, bins + 1
    near[0], far[0], far[-1] = 1, max(middle, 2), min(middle, len(centres) - 3)
    share = (centres - centres[near]) / (centres[far] - centres[near])
    straight = fits[:, near] + share * (fits[:, far] - fits[:, near])
    return np.where(leverages < _ALONE, errors, within + (means - straight) ** 2)


def _identifiable(choices: list[Choice], kernel: Kernel, x: Floats) -> list[Choice]:
    """Widen bandwidths until no observation is isolated in two columns.

    Both components would then pass through it, in shares that nothing determines, and the fit would blow up.
    """
    h = np.array([choice.value for choice in choices])
    reach = 1.2 if np.isfinite(kernel.radius) else 0.5
    needed = reach * np.array([_isolation(column, 1 + (c.degree or 0)) for column, c in zip(x.T, choices, strict=True)])
    needed[(needed / h[:, None]).argmax(axis=0), np.arange(len(x))] = 0  # One column may keep it.
    return [
        replace(choice, value=float(least), limit=None) if least > choice.value else choice
        for choice, least in zip(choices, needed.max(axis=1), strict=True)
    ]


def _isolation(x: Floats, terms: int) -> Floats:
    """From each observation to the neighbour that gives a polynomial more points than it can pass through."""
    if len(x) <= terms:
        return np.zeros(len(x))
    order = sorted_order(x)
    ranked = x[order]
    padded = np.concatenate([np.full(terms, -np.inf), ranked, np.full(terms, np.inf)])
    sides = [
        np.maximum(ranked - padded[s:][: len(x)], padded[s + terms :][: len(x)] - ranked) for s in range(terms + 1)
    ]
    distances = np.empty(len(x))
    distances[order] = np.min(sides, axis=0)
    return distances
