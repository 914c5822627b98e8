"""A bandwidth for each column, by minimising a rule's criterion over all of them at once.

A column that says nothing about y gets a bandwidth far wider than its values, and so drops out.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.smoothing.local_polynomial import LocalPolynomial
from kreg_sim.smoothing.monomials import term_values
from kreg_sim.smoothing.rules import fold_count
from kreg_sim.smoothing.rules.criteria import centred_and_sorted, criterion_of, rounding_floor, scores, shuffled_folds
from kreg_sim.smoothing.rules.search import Choice, best_position, downhill, lowest_bandwidth, typical_spacing
from kreg_sim.smoothing.smoothed import Samples

# Each criterion costs time n^2, so the bandwidths' proportions come from this many rows, and their size from all.
_MOST_ROWS = 2000
_MAX_ITERATIONS = 40
# In a column's scales. A local polynomial still fits a slope to the column, which a wider one would leave to rounding.
_WIDEST_MEAN, _WIDEST_POLYNOMIAL = 1000.0, 30.0
_SMALL, _FOLDS = 150, 5
_STEP, _STEPS = 2 ** (1 / 3), 4  # between the multiples of the bandwidths that are scored, and how many on each side


class ColumnBandwidths(NamedTuple):
    smoother: LocalPolynomial
    bandwidths: Floats
    choice: Choice  # among multiples of them
    error: float  # the least criterion, on the scale of a mean square

    @property
    def narrow(self) -> int:
        """How many are below their widest."""
        return int((self.bandwidths < 0.5 * _widest(self.smoother)).sum())


def _widest(smoother: LocalPolynomial) -> float:
    return _WIDEST_POLYNOMIAL if smoother.degree else _WIDEST_MEAN


def choose_per_column(
    rule: str, smoother: LocalPolynomial, x: Floats, y: Floats, mass: Floats | None, start: Floats | None = None
) -> ColumnBandwidths:
    """For columns of x that each have a scale of about 1."""
    x, y, mass = centred_and_sorted(rule, x, y, mass)
    some = slice(None) if len(x) <= _MOST_ROWS else np.random.default_rng(0).permutation(len(x))[:_MOST_ROWS]
    h = _Criterion(rule, smoother, x[some], y[some], None if mass is None else mass[some]).minimum(start)
    return _Criterion(rule, smoother, x, y, mass).around(h)


def choose_with_degree(rule: str, mean: LocalPolynomial, x: Floats, y: Floats, mass: Floats | None) -> ColumnBandwidths:
    """The best of a local mean, a local plane, and one plane for all the data.

    Tuning flatters a criterion. In a large sample each bandwidth does so about as a coefficient flatters a sum of
    squares. In a small one it may by far more, so there the whole search is tried on rows that it has not seen.
    """
    n, p = x.shape
    if n < 3 * (p + 1):
        return choose_per_column(rule, mean, x, y, mass)
    x, y, mass = centred_and_sorted(rule, x, y, mass)
    found = _rivals(rule, mean, x, y, mass)
    errors = [rival.error * (1 + 2 * rival.narrow / n) for rival in found]
    if n <= _SMALL and int(np.argmin(errors)) != len(found) - 1 and n > 2 * (fold_count(rule) or _FOLDS):
        errors = _errors_on_unseen_rows(rule, mean, x, y, mass)
    return found[int(np.argmin(errors))]


def _rivals(rule: str, mean: LocalPolynomial, x: Floats, y: Floats, mass: Floats | None) -> list[ColumnBandwidths]:
    plane, widest = replace(mean, degree=1), np.full(x.shape[1], _WIDEST_POLYNOMIAL)
    local_mean = choose_per_column(rule, mean, x, y, mass)
    local_plane = choose_per_column(rule, plane, x, y, mass, start=2 * local_mean.bandwidths)
    return [local_mean, local_plane, _Criterion(rule, plane, x, y, mass).around(widest)]


def _errors_on_unseen_rows(rule: str, mean: LocalPolynomial, x: Floats, y: Floats, mass: Floats | None) -> list[float]:
    fold_of, errors = shuffled_folds(len(y), _FOLDS), np.empty((3, len(y)))
    for fold in range(_FOLDS):
        seen = fold_of != fold
        seen_mass = None if mass is None else mass[seen]
        for line, rival in zip(errors, _rivals(rule, mean, x[seen], y[seen], seen_mass), strict=True):
            scaled = x / rival.bandwidths
            fitted = rival.smoother.smooth(Samples.single(scaled[seen], y[seen], seen_mass), scaled[~seen], [1.0])
            line[~seen] = (y[~seen] - fitted.fit.ravel()) ** 2
    return np.average(errors, axis=1, weights=mass).tolist()


class _Criterion:
    def __init__(self, rule: str, smoother: LocalPolynomial, x: Floats, y: Floats, mass: Floats | None) -> None:
        self.rule, self.smoother, self.x, self.y, self.mass = rule, smoother, x, y, mass
        self.floor = 1e4 * rounding_floor(y)

    def at_multiples(self, h: Floats, multiples: Floats) -> Floats:
        found = scores(self.rule, self.smoother, self.x / h, self.y, multiples, self.mass)
        return np.exp(found) if self.rule == "aicc" else found

    def at(self, h: Floats) -> float:
        return float(self.at_multiples(h, np.ones(1))[0])

    def around(self, h: Floats) -> ColumnBandwidths:
        """These bandwidths or, if they came from fewer rows, the best multiple of them. The choice has the criterion
        on either side."""
        is_widest, is_large = (h >= _widest(self.smoother)).all(), len(self.x) > _MOST_ROWS
        multiples, best = _STEP ** np.arange(-_STEPS, _STEPS + 1), _STEPS
        if not is_large:
            errors = self.at_multiples(h, multiples)
        elif is_widest:
            errors = np.full(len(multiples), self._of_one_polynomial())
        else:
            multiples, errors = self._near_the_best_multiple(h)
            best = best_position(errors, self.floor)
        curve = np.log(errors) if self.rule == "aicc" else errors
        choice = Choice(1.0, "upper" if is_widest else None, multiples / multiples[best], curve)
        return ColumnBandwidths(self.smoother, h * multiples[best], choice, float(errors[best]))

    def _near_the_best_multiple(self, h: Floats) -> tuple[Floats, Floats]:
        """The best h shrinks as n^(-1 / (4 + p)). Wider ones, which cost the most, are tried only if the criterion
        falls towards them."""
        expected = (_MOST_ROWS / len(self.x)) ** (1 / (4 + (h < 0.5 * _widest(self.smoother)).sum()))
        grid = _STEP ** np.arange(-4 * _STEPS, _STEPS + 1)
        search = downhill(partial(self.at_multiples, h), self.floor, grid, int(np.abs(grid - expected).argmin()))
        return search.tried, search.scores

    def _of_one_polynomial(self) -> float:
        """The criterion of least squares, which the widest windows all but equal, in time n and not n^2. Folds are
        taken as single rows."""
        mass = np.ones(len(self.y)) if self.mass is None else self.mass
        terms = term_values((self.x - self.x.mean(axis=0)).T, self.smoother.degree)
        solved = np.linalg.pinv((terms * mass) @ terms.T, hermitian=True) @ (terms * mass)
        fits, own_weights = (solved @ self.y) @ terms, (terms * solved).sum(axis=0)
        rule = "cv" if fold_count(self.rule) else self.rule
        if rule == "cv":
            fits = self.y - (self.y - fits) / np.maximum(1 - own_weights, 1e-12)
        found = float(criterion_of(rule, self.y, fits, own_weights, self.mass))
        return float(np.exp(found)) if rule == "aicc" else found

    def minimum(self, start: Floats | None) -> Floats:
        from scipy.optimize import minimize  # Slow to import, and studies never come here.

        lowest, widest = self._lowest(), _widest(self.smoother)
        if start is None:
            multiples = np.geomspace(0.05, 6, 12)
            start = np.full(len(lowest), multiples[best_position(self.at_multiples(np.ones(1), multiples), self.floor)])
        start = np.clip(start, lowest, 6)

        # On this scale narrow windows change in proportion, and the widest is within reach.
        def log_error(sharpness: Floats) -> float:
            return float(np.log(min(self.at(1 / np.sinh(sharpness)), 1e300) + self.floor))

        # A compact kernel's criterion is jagged, so its slope is taken over a longer step.
        step = 0.03 if np.isfinite(self.smoother.kernel.radius) else 1e-5
        found = minimize(
            log_error,
            np.arcsinh(1 / start),
            method="L-BFGS-B",
            bounds=[(np.arcsinh(1 / widest), np.arcsinh(1 / least)) for least in lowest],
            options={"eps": step, "ftol": 1e-5, "gtol": 1e-3, "maxiter": _MAX_ITERATIONS, "maxls": 6},
        )
        return self._widened(1 / np.sinh(found.x), widest)

    def _lowest(self) -> Floats:
        n, kernel = len(self.x), self.smoother.kernel
        levels = [np.unique(column)[:, None] for column in self.x.T]
        spacings = [typical_spacing(values) if len(values) > 1 else 1.0 for values in levels]
        pairs = zip(spacings, levels, strict=True)
        return np.minimum([lowest_bandwidth(kernel, spacing, 1, 2 * len(values) <= n) for spacing, values in pairs], 1)

    def _widened(self, h: Floats, widest: float) -> Floats:
        """The slope fades as a window widens, so the search stops short of dropping a column. Try each."""
        error = self.at(h)
        for j in np.argsort(-h):
            without = np.where(np.arange(len(h)) == j, widest, h)
            if (trial := self.at(without)) <= error * (1 + 1e-5) + self.floor:
                h, error = without, trial
        return h
