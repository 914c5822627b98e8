"""Measures of a replicate's own error."""

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.errors import ImpossibleCell
from kreg_sim.measures.base import Fit, Fits, Measure
from kreg_sim.methods.base import Estimator
from kreg_sim.scenarios.places import Place
from kreg_sim.smoothing.smoothed import Samples

_WIDE, _NEAR = 2.0 ** np.linspace(-4, 4, 17), 2.0 ** np.linspace(-0.5, 0.5, 13)


class AbsoluteError(Measure):
    columns = ("absolute_error",)

    def of_all(self, fits: Fits) -> Floats:
        return fits.mean(np.abs(fits.prediction - fits.truth))[None]


class Quartiles(Measure):
    """Of the mean squared error of one replicate, which a few wild ones do not move."""

    columns = ("error_low", "error_median", "error_high")
    quantiles = (0.25, 0.5, 0.75)

    def of_all(self, fits: Fits) -> Floats:
        return np.array([fits.mean((fits.prediction - fits.truth) ** 2)] * 3)


class OracleRatio(Measure):
    """A replicate's error over the least that any value of the tuning gives on the same sample."""

    columns = ("oracle_ratio",)

    def applies_to(self, estimator: Estimator) -> bool:
        return estimator.linear and estimator.tuning is not None

    def check(self, at: Place) -> None:
        if isinstance(at, tuple):
            raise ImpossibleCell("measure=oracle needs an average: at one point, some tuning has almost no error")

    def of(self, fit: Fit) -> tuple[float, ...]:
        error = float(fit.weights @ (fit.prediction - fit.truth) ** 2)
        best, least = _search(fit, float(fit.tuning or 0), _WIDE, np.inf)
        is_bracketed = least < np.inf and _WIDE[0] < best / float(fit.tuning or 1) < _WIDE[-1]
        if not is_bracketed:
            best, least = _search(fit, best, _WIDE, least)
        _, least = _search(fit, best, _NEAR, least)
        return (error / min(least, error) if error else 1.0,)


def _search(fit: Fit, centre: float, factors: Floats, least: float) -> tuple[float, float]:
    """The best of these multiples of a tuning, and the least error so far."""
    values = _possible(fit, max(centre, 1e-300) * factors)
    found = fit.estimator.smooth(Samples.single(fit.x, fit.y), fit.points, values)
    errors = (found.fit[0, 0] - fit.truth) ** 2 @ fit.weights
    return values[int(np.argmin(errors))], min(least, float(errors.min()))


def _possible(fit: Fit, values: Floats) -> list[float]:
    method, tuning, (n, p) = fit.estimator, fit.estimator.tuning, fit.x.shape
    assert tuning is not None
    values = values.clip(tuning.least, method.greatest_value(n)) if tuning.least is not None else values
    possible = []
    for value in sorted({*map(round, values), *method.default_grid(n, p, False)} if tuning.whole else set(values)):
        try:
            method.check(n, p, value)
        except ImpossibleCell:
            continue
        possible.append(value)
    return possible
