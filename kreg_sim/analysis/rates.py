"""Log-log slopes with their intervals, each fitted where its law can hold. docs/theory.md gives the rules."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kreg_sim.analysis import laws, ranges, tails
from kreg_sim.analysis.best import Best
from kreg_sim.analysis.expectation import Expectation, Expectations
from kreg_sim.analysis.series import STANDARD, Series, all_series
from kreg_sim.analysis.tables import KEYS, Measurements, label_frame
from kreg_sim.analysis.verdicts import Claim, Interval, Slope, verdict
from kreg_sim.arrays import Bools, Floats, Ints
from kreg_sim.simulation.jackknife import GROUPS, margin, standard_error
from kreg_sim.simulation.methods import method_facts
from kreg_sim.simulation.study import Cell, Check, Study

MIN_EFFECTIVE_POINTS = 10
MAX_DEGENERATE = 1e-3
MIN_ERRORS_FROM_ZERO = 3
# Curves flatter than these are on a plateau: half the least slope in h that any law gives; and one in n.
_FLAT_IN_H = {"bias2": 0.5, "variance_noise": -0.5}
FLAT_IN_N = -0.05
_COLUMNS = (
    "quantity", "against", "slope", "slope_low", "slope_high", "expected", "tolerance", "verdict", "reason",
    "declared", "fit_from", "fit_to", "points", "intercept", "cell",
)  # fmt: skip

FAILED = "some replicates failed; see failures.csv"
NO_ERRORS = "too few replicates for a standard error; use more replicates"
EMPTY = "windows empty or nearly so; raise n or h"
HEAVY = "heavy tails: a few replicates carry the estimate; raise h, or use the Gaussian kernel or a ridge"
LOST = "{quantity} lost in noise; use more replicates, or a setting where it is larger"
EDGE = "best {tuning} on the edge of the grid; widen the grid"
PLATEAU = "{quantity} is on a plateau, where windows are too wide for any law; use smaller {tuning} and larger n"


def heavy_tailed(summary: pd.DataFrame) -> Bools:
    """Cells where one replicate carries more of the mse than light tails would allow."""
    carries_much = summary["largest_share"] > 0.1 + 15 / summary["replicates"]
    return (carries_much & (summary["mse"] > 1e-20)).to_numpy()


def populated(summary: pd.DataFrame) -> Bools:
    few = summary["effective_points"] < MIN_EFFECTIVE_POINTS * (1 - 1e-9)
    return ~(few | (summary["degenerate"] > MAX_DEGENERATE)).to_numpy()


@dataclass(frozen=True)
class _Curve:
    """The measurements of a series."""

    series: Series
    cells: list[Cell]  # the cell behind each point
    positions: list[int]  # and its row in the summary
    x: Floats
    y: Floats  # (points, 1 + groups)
    least_mse: Floats | None = None  # for a best_ quantity
    at_an_end: Bools | bool = False  # of its grid, for a best_ quantity

    @property
    def enough(self) -> int:
        return min(3, len(self.x))

    @property
    def symbol(self) -> str:
        return "k" if self.cells[0].kernel is None else "h"

    @property
    def has_law_in_tuning(self) -> bool:
        return self.series.against != "n" and self.series.quantity in _FLAT_IN_H

    @property
    def dimension(self) -> int:
        return method_facts(self.cells[0].estimator).dimension(self.cells[0].p)

    def widths(self) -> Floats:
        """How wide the window is at each point, up to a factor. The best one shrinks no slower than this."""
        powers = {"bandwidth": 1, "k": 1 / self.dimension, "n": -1 / (4 + self.dimension)}
        return self.x ** powers[self.series.against]


class RateFitter:
    def __init__(self, study: Study, measurements: Measurements, bests: Sequence[Best]) -> None:
        self.study, self.measurements, summary = study, measurements, measurements.summary
        self.bests = {best.positions[0]: best for best in bests}
        self.expectations = Expectations(study)
        self.populated = populated(summary)
        self.heavy = heavy_tailed(summary) | summary["tail_risk"].isin(tails.UNRELIABLE).to_numpy()
        self.replicates = summary["replicates"].to_numpy()
        self.points = summary["effective_points"].to_numpy()

    def table(self) -> pd.DataFrame:
        study, labels, rows = self.study, [], []
        for quantity, against in dict.fromkeys([*STANDARD, *((c.quantity, c.against) for c in study.checks)]):
            relevant = [c for c in study.checks if (c.quantity, c.against) == (quantity, against)]
            for series in all_series(study.cells, quantity, against):
                first = study.cells[series.positions[0]]
                checks: list[Check | None] = [check for check in relevant if check.applies_to(first)]
                is_routine = (quantity, against) in STANDARD and not (quantity == "variance_noise" and first.sigma == 0)
                if not (checks or is_routine):
                    continue
                curve, expectation = self._curve(series), self.expectations.of(series, self.bests)
                slope = self._slope(curve, expectation)
                varying = {against, "bandwidth", "k"} if quantity.startswith("best") else {against}
                for check in checks or [None]:
                    labels.append({key: value for key, value in first.labels().items() if key not in varying})
                    rows.append(_row(curve, slope, _claim(curve, expectation, check)))
        return pd.concat([label_frame(labels, KEYS), pd.DataFrame(rows, columns=_COLUMNS)], axis=1)

    def _curve(self, series: Series) -> _Curve:
        cells = [self.study.cells[i] for i in series.positions]
        x = np.array([cell.n if series.against == "n" else cell.tuning for cell in cells], float)
        if not series.quantity.startswith("best"):
            return _Curve(series, cells, series.positions, x, self.measurements.of(series.quantity)[series.positions])
        bests = [self.bests[i] for i in series.positions]
        positions, mse = [best.position for best in bests], np.array([best.mse for best in bests])
        if series.quantity == "best_mse":
            y, at_an_end = mse, np.array([best.on_edge for best in bests])
        else:
            y, at_an_end = np.array([best.tuning for best in bests]), np.array([best.unbracketed for best in bests])
        return _Curve(series, [self.study.cells[i] for i in positions], positions, x, y, mse, at_an_end)

    def _slope(self, curve: _Curve, expectation: Expectation) -> Slope:
        usable, obstacle = self._usable(curve)
        if len(usable) < curve.enough:
            return Slope(usable[:0], obstacle=obstacle)
        used = _range(curve, usable, expectation)
        if not len(used):
            quantity = "bias" if curve.series.quantity == "bias2" else "the variance"
            return Slope(used, obstacle=PLATEAU.format(quantity=quantity, tuning=curve.symbol))
        if curve.has_law_in_tuning:
            used = used[ranges.noisy_count(curve.x[used], np.log(curve.y[used]), curve.enough) :]
        return replace(self._fit(curve, used, expectation), obstacle=obstacle)

    def _usable(self, curve: _Curve) -> tuple[Ints, str | None]:
        """The points that pass every test or, if too few do, the reason."""
        quantity, y, rows = curve.series.quantity, curve.y, curve.positions
        # Below this, a bias is the rounding of the fits.
        floor = 1e-18 if quantity in ("bias2", "variance_design", "best_mse") else 0.0
        clear = (y > floor).all(axis=1) & (y[:, 0] > MIN_ERRORS_FROM_ZERO * standard_error(y))
        bracketed = ~np.broadcast_to(curve.at_an_end, len(y))
        # The variance of a mean of k neighbours is exact at every k.
        full = self.populated[rows] | (curve.cells[0].kernel is None and quantity == "variance_noise")
        tests = {
            FAILED: np.isfinite(y[:, 0]),
            NO_ERRORS: np.isfinite(y).all(axis=1),
            EMPTY: full,
            HEAVY: ~self.heavy[rows],
            EDGE.format(tuning=curve.symbol): bracketed,
            LOST.format(quantity="bias" if quantity == "bias2" else quantity): clear,
        }
        passed = np.ones(len(y), bool)
        for reason, test in tests.items():
            passed &= test
            if passed.sum() < curve.enough:
                # How a well-tuned method gains from n is worth seeing, though no law holds yet.
                return np.flatnonzero(clear & bracketed & quantity.startswith("best")), reason
        return np.flatnonzero(passed), None

    def _fit(self, curve: _Curve, used: Ints, expectation: Expectation) -> Slope:
        x, log_y, rows = curve.x[used], np.log(curve.y[used]), np.array(curve.positions)[used]
        weights = ranges.slope_weights(x)
        slopes = weights @ log_y
        intercept = float(np.mean(log_y[:, 0] - slopes[0] * np.log(x)))
        slack = float(np.abs(weights) @ self._finite_window_error(curve)[used])
        slope = Slope(used, float(slopes[0]), margin(slopes), intercept, slack=slack)
        if expectation.exact is not None:
            with np.errstate(all="ignore"):
                drift = float(weights @ np.log(expectation.exact[used])) - expectation.slope
            trusted = self.replicates[rows].max() >= GROUPS or slope.margin == 0
            settled = bool(expectation.has_set_in(len(curve.x))[used].all() and trusted)
            return replace(slope, drift=drift if math.isfinite(drift) else math.inf, settled=settled)
        slope = replace(slope, unguided=curve.cells[0].tuning is not None)
        if not (curve.has_law_in_tuning or curve.least_mse is not None):
            return slope
        if len(used) < 3:
            return replace(slope, heading=Interval(-math.inf, math.inf))
        limit = ranges.limiting_slope(x, log_y, curve.widths()[used])
        heading = Interval.around(limit[0], margin(limit))
        return replace(slope, heading=heading, bend_is_known=curve.has_law_in_tuning)

    def _finite_window_error(self, curve: _Curve) -> Floats:
        """The relative size of the terms in 1 / (points in a window), which the laws leave out."""
        first, quantity = curve.cells[0], curve.series.quantity
        if first.tuning is None or first.selector or (first.kernel is None and quantity == "variance_noise"):
            return np.zeros(len(curve.x))
        terms = 1 + method_facts(first.estimator).degree * first.p
        error = np.nan_to_num(terms / self.points[curve.positions], nan=0.1)
        theory = self.expectations.theory(first)
        if theory and theory.design.fixed:  # A window holds whole grid steps, and may sit lopsided on them.
            steps = np.array([cell.n ** (-1 / cell.p) for cell in curve.cells])
            widths = np.array([theory.widths(np.array([cell.tuning], float), cell.n).mean() for cell in curve.cells])
            error = error + theory.p * steps / widths
            if quantity == "bias2":
                error = error + theory.steepest * steps / np.sqrt(np.abs(curve.y[:, 0]) + 1e-300)
        return error


def _range(curve: _Curve, usable: Ints, expectation: Expectation) -> Ints:
    """Those of the usable points where the law can hold; none if all are on a plateau."""
    x, enough = curve.x[usable], curve.enough
    if curve.least_mse is not None:
        with np.errstate(all="ignore"):
            falling = max(ranges.sloping_runs(x, np.log(curve.least_mse[usable]), FLAT_IN_N), key=len)
        # An error that never falls has the slope that it shows: that is how a method at its floor is found out.
        return usable[falling] if len(falling) >= 2 else usable
    if not curve.has_law_in_tuning:
        return usable
    if expectation.leading is not None:
        run = ranges.first_run(expectation.has_set_in(len(curve.x))[usable])
        if ranges.is_long_enough(x[run], enough):
            return usable[run]
    log_y, flat = np.log(curve.y[usable]), _FLAT_IN_H[curve.series.quantity]
    if (curve.series.quantity, curve.series.against) == ("bias2", "k"):
        flat /= curve.dimension
    for run in ranges.sloping_runs(x, log_y, flat):
        if len(run) >= enough:
            return usable[run[: ranges.straight_count(x[run], log_y[run], enough)]]
    return usable[:0]


def _claim(curve: _Curve, expectation: Expectation, check: Check | None) -> Claim:
    quantity, against = curve.series.quantity, curve.series.against
    expected = check.expected if check else expectation.slope
    if math.isnan(expected):
        return Claim(math.nan, math.nan, [], declared=False)
    slopes = laws.possible_slopes(curve.cells[0], quantity, against, expected)
    tolerance = (check and check.tolerance) or laws.default_tolerance(quantity, against, expected, slopes[1:])
    return Claim(float(expected), tolerance, slopes, declared=check is not None)


def _row(curve: _Curve, slope: Slope, claim: Claim) -> list[Any]:
    fitted = curve.x[slope.used] if len(slope.used) else [math.nan]
    return [
        curve.series.quantity, curve.series.against, slope.value, *slope.interval, claim.expected, claim.tolerance,
        *verdict(slope, claim), claim.declared, fitted[0], fitted[-1], len(slope.used), slope.intercept,
        curve.series.positions[0],
    ]  # fmt: skip
