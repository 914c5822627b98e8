"""The log-log slope of one series with its interval, fitted where its law can hold. docs/theory.md gives the rules."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kreg_sim.analysis import laws, ranges
from kreg_sim.analysis.expectation import Expectation
from kreg_sim.analysis.verdicts import Interval, Slope
from kreg_sim.arrays import Bools, Floats, Ints
from kreg_sim.jackknife import GROUPS, margin, standard_error
from kreg_sim.study import Cell

# Of each cell: whether its windows are full and its tails heavy, two columns of the summary, and two of `law_table`.
FACTS = ("populated", "heavy", "replicates", "effective_points", "grid_error", "grid_bias")
MIN_ERRORS_FROM_ZERO = 3
# Curves flatter than these are on a plateau: half the least slope in h that any law gives; and one in n.
_FLAT_IN_H = {"bias2": 0.5, "variance_noise": -0.5}
FLAT_IN_N = -0.05

FAILED = "some replicates failed; see failures.csv"
NO_ERRORS = "too few replicates for a standard error; use more replicates"
EMPTY = "windows empty or nearly so; raise n or h"
HEAVY = "heavy tails: a few replicates carry the estimate; raise h, or use the Gaussian kernel or a ridge"
LOST = "{quantity} lost in noise; use more replicates, or a setting where it is larger"
EDGE = "best {tuning} on the edge of the grid; widen the grid"
PLATEAU = "{quantity} is on a plateau, where windows are too wide for any law; use smaller {tuning} and larger n"


@dataclass(frozen=True)
class Curve:
    """All that is known of a series. Lists and arrays have an entry for each of its points."""

    quantity: str
    against: str
    cells: list[Cell]
    x: Floats
    y: Floats  # (points, 1 + groups)
    exact: Floats  # y by the formulas for a finite n, or NaN
    facts: dict[str, Any]  # under the names of FACTS
    expectation: Expectation
    least_mse: Floats | None  # for a best_ quantity
    at_an_end: Bools  # of its grid, for a best_ quantity

    @property
    def is_of_optima(self) -> bool:
        return self.least_mse is not None

    @property
    def enough(self) -> int:
        return min(3, len(self.x))

    @property
    def symbol(self) -> str:
        return self.cells[0].tuned_by.short if self.cells[0].tuned_by else "tuning"

    @property
    def has_law_in_tuning(self) -> bool:
        return laws.has_windows(self.cells[0]) and self.against != "n" and self.quantity in _FLAT_IN_H

    @property
    def needs_full_windows(self) -> bool:
        """The variance of a mean of k neighbours is exact at every k."""
        is_exact = laws.counts_points(self.cells[0]) and self.quantity == "variance_noise"
        return laws.has_windows(self.cells[0]) and not is_exact

    def widths(self) -> Floats:
        """How wide the window is at each point, up to a factor. The best one shrinks no slower than this."""
        if self.against == "n":
            return self.x ** (-1 / (4 + laws.dimension_of(self.cells[0])))
        return self.x ** float(laws.width_power(self.cells[0], self.against))


def slope_of(curve: Curve) -> Slope:
    usable, obstacle = _usable(curve)
    if len(usable) < curve.enough:
        return Slope(usable[:0], obstacle=obstacle)
    used = _range(curve, usable)
    if not len(used):
        quantity = "bias" if curve.quantity == "bias2" else "the variance"
        return Slope(used, obstacle=PLATEAU.format(quantity=quantity, tuning=curve.symbol))
    if curve.has_law_in_tuning:
        used = used[ranges.noisy_count(curve.x[used], np.log(curve.y[used]), curve.enough) :]
    return replace(_fit(curve, used), obstacle=obstacle)


def _usable(curve: Curve) -> tuple[Ints, str | None]:
    """The points that pass every test or, if too few do, the reason."""
    quantity, y = curve.quantity, curve.y
    # Below this, a bias is the rounding of the fits.
    floor = 1e-18 if quantity in ("bias2", "variance_design", "best_mse") else 0.0
    clear = (y > floor).all(axis=1) & (y[:, 0] > MIN_ERRORS_FROM_ZERO * standard_error(y))
    tests = {
        FAILED: np.isfinite(y[:, 0]),
        NO_ERRORS: np.isfinite(y).all(axis=1),
        EMPTY: curve.facts["populated"] | (not curve.needs_full_windows),
        HEAVY: ~curve.facts["heavy"],
        EDGE.format(tuning=curve.symbol): ~curve.at_an_end,
        LOST.format(quantity="bias" if quantity == "bias2" else quantity): clear,
    }
    passed = np.ones(len(y), bool)
    for reason, test in tests.items():
        passed &= test
        if passed.sum() < curve.enough:
            # How a well-tuned method gains from n is worth seeing, though no law holds yet.
            return np.flatnonzero(clear & ~curve.at_an_end & curve.is_of_optima), reason
    return np.flatnonzero(passed), None


def _range(curve: Curve, usable: Ints) -> Ints:
    """Those of the usable points where the law can hold; none if all are on a plateau."""
    x, enough, expectation = curve.x[usable], curve.enough, curve.expectation
    if curve.least_mse is not None:
        with np.errstate(all="ignore"):
            falling = max(ranges.sloping_runs(x, np.log(curve.least_mse[usable]), FLAT_IN_N), key=len)
        # An error that never falls has the slope that it shows: that is how a method at its floor is found out.
        return usable[falling] if len(falling) >= 2 else usable
    if not curve.has_law_in_tuning:
        is_a_bias_in_the_tuning = curve.quantity == "bias2" and curve.against != "n"
        return _off_its_plateaus(curve, usable) if is_a_bias_in_the_tuning else usable
    if expectation.leading is not None:
        run = ranges.first_run(expectation.has_set_in(len(curve.x))[usable])
        if ranges.is_long_enough(x[run], enough):
            return usable[run]
    log_y, flat = np.log(curve.y[usable]), _FLAT_IN_H[curve.quantity]
    if curve.quantity == "bias2":
        flat *= laws.width_power(curve.cells[0], curve.against)
    for run in ranges.sloping_runs(x, log_y, flat):
        if len(run) >= enough:
            return usable[run[: ranges.straight_count(x[run], log_y[run], enough)]]
    return usable[:0]


def _off_its_plateaus(curve: Curve, usable: Ints) -> Ints:
    """Where the tuning is no window's width, the bias may rise with it or fall."""
    log_y = np.log(curve.y[usable])
    flat = math.copysign(_FLAT_IN_H["bias2"], log_y[-1, 0] - log_y[0, 0])
    sloping = max(ranges.sloping_runs(curve.x[usable], log_y, flat), key=len)
    return usable[sloping] if len(sloping) >= curve.enough else usable


def _fit(curve: Curve, used: Ints) -> Slope:
    """The line through the points, and then all that could keep its slope from its law's."""
    x, log_y, expectation = curve.x[used], np.log(curve.y[used]), curve.expectation
    weights = ranges.slope_weights(x)
    slopes = weights @ log_y
    intercept = float(np.mean(log_y[:, 0] - slopes[0] * np.log(x)))
    slope = Slope(used, float(slopes[0]), margin(slopes), intercept)
    if all(cell.computed for cell in curve.cells) and math.isfinite(expectation.slope):
        return replace(slope, drift=slope.value - expectation.slope)  # The curve is its own quadrature.
    slope = replace(slope, slack=float(np.abs(weights) @ _finite_window_error(curve)[used]))
    if expectation.exact is None:
        return _with_its_bend(slope, curve)

    # Quadrature says what the terms beyond the leading one add to the slope.
    with np.errstate(all="ignore"):
        drift = float(weights @ np.log(expectation.exact[used])) - expectation.slope
    has_set_in = expectation.has_set_in(len(curve.x))[used].all()
    error_is_trusted = curve.facts["replicates"][used].max() >= GROUPS or slope.margin == 0
    settled = bool(has_set_in and error_is_trusted)
    return replace(slope, drift=drift if math.isfinite(drift) else math.inf, settled=settled)


def _finite_window_error(curve: Curve) -> Floats:
    """The relative size of the terms in 1 / (points in a window), which the laws leave out."""
    first, facts = curve.cells[0], curve.facts
    if first.selector or not curve.needs_full_windows:
        return np.zeros(len(curve.x))
    terms = 1 + first.estimator.part.degree * first.p
    error = np.nan_to_num(terms / facts["effective_points"], nan=0.1) + np.nan_to_num(facts["grid_error"])
    if curve.quantity == "bias2":
        error += np.nan_to_num(facts["grid_bias"]) / np.sqrt(np.abs(curve.y[:, 0]) + 1e-300)
    return error


def _with_its_bend(slope: Slope, curve: Curve) -> Slope:
    """With no quadrature, the curve's own bend says where its slope is heading."""
    used, slope = slope.used, replace(slope, unguided=laws.has_windows(curve.cells[0]))
    if not (curve.has_law_in_tuning or curve.is_of_optima):
        return slope
    if len(used) < 3:
        return replace(slope, heading=Interval(-math.inf, math.inf))
    limit = ranges.limiting_slope(curve.x[used], np.log(curve.y[used]), curve.widths()[used])
    return replace(slope, heading=Interval.around(limit[0], margin(limit)), bend_is_known=curve.has_law_in_tuning)
