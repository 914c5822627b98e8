"""Log-log slopes with their intervals, each fitted where its law can hold. docs/theory.md gives the rules."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kreg_sim.analysis import laws, ranges, tails
from kreg_sim.analysis.advice import Advice, advice_for
from kreg_sim.analysis.best import Best
from kreg_sim.analysis.comparisons import labels_without
from kreg_sim.analysis.exact import in_threads
from kreg_sim.analysis.expectation import Expectation, expectation_of, optimum
from kreg_sim.analysis.series import Series, all_series, routine_slopes, splits_its_variance
from kreg_sim.analysis.surveys import Surveys
from kreg_sim.analysis.tables import Measurements, label_frame
from kreg_sim.analysis.verdicts import Claim, Interval, Slope, verdict
from kreg_sim.arrays import Bools, Floats, Ints
from kreg_sim.jackknife import GROUPS, margin, standard_error
from kreg_sim.simulation.decomposition import QUANTITIES
from kreg_sim.study import Cell, Check, Study, grouped

MIN_EFFECTIVE_POINTS = 10
MAX_DEGENERATE = 1e-3
MIN_ERRORS_FROM_ZERO = 3
# Curves flatter than these are on a plateau: half the least slope in h that any law gives; and one in n.
_FLAT_IN_H = {"bias2": 0.5, "variance_noise": -0.5}
FLAT_IN_N = -0.05
_MOST_SURVEYS = 12
_COLUMNS = (
    "quantity", "against", "slope", "slope_low", "slope_high", "expected", "tolerance", "verdict", "reason",
    "declared", "fit_from", "fit_to", "points", "intercept", "cell", "slope_exact",
)  # fmt: skip

FAILED = "some replicates failed; see failures.csv"
NO_ERRORS = "too few replicates for a standard error; use more replicates"
EMPTY = "windows empty or nearly so; raise n or h"
HEAVY = "heavy tails: a few replicates carry the estimate; raise h, or use the Gaussian kernel or a ridge"
LOST = "{quantity} lost in noise; use more replicates, or a setting where it is larger"
EDGE = "best {tuning} on the edge of the grid; widen the grid"
RUN_ALONE = "a smaller study would say from which n"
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
        return self.cells[0].tuned_by.short if self.cells[0].tuned_by else "tuning"

    @property
    def has_law_in_tuning(self) -> bool:
        return laws.has_windows(self.cells[0]) and self.series.against != "n" and self.series.quantity in _FLAT_IN_H

    @property
    def needs_full_windows(self) -> bool:
        """The variance of a mean of k neighbours is exact at every k."""
        is_exact = laws.counts_points(self.cells[0]) and self.series.quantity == "variance_noise"
        return laws.has_windows(self.cells[0]) and not is_exact

    def widths(self) -> Floats:
        """How wide the window is at each point, up to a factor. The best one shrinks no slower than this."""
        if self.series.against == "n":
            return self.x ** (-1 / (4 + laws.dimension_of(self.cells[0])))
        return self.x ** float(laws.width_power(self.cells[0], self.series.against))


class RateFitter:
    def __init__(self, cells: Sequence[Cell], measurements: Measurements, bests: Sequence[Best]) -> None:
        self.cells, self.measurements, summary = cells, measurements, measurements.summary
        self.bests = {best.positions[0]: best for best in bests}
        self.laws = {name: column.to_numpy() for name, column in measurements.laws.items()}
        self.populated = populated(summary)
        self.heavy = heavy_tailed(summary) | summary["tail_risk"].isin(tails.UNRELIABLE).to_numpy()
        self.replicates = summary["replicates"].to_numpy()
        self.points = summary["effective_points"].to_numpy()

    def table(self, study: Study, surveys: Surveys) -> pd.DataFrame:
        declared, open_questions = study.checks, list[tuple[int, Series, Cell, Claim]]()
        routine, groups, labels, rows = routine_slopes(self.cells), [b.positions for b in self.bests.values()], [], []
        for kind in dict.fromkeys([*routine, *((check.quantity, check.against) for check in declared)]):
            for series in all_series(self.cells, groups, *kind):
                first = self.cells[series.positions[0]]
                checks = [c for c in declared if (c.quantity, c.against) == kind and c.applies_to(first)]
                if not (checks or (kind in routine and _is_worth_a_row(series, first))):
                    continue
                curve, expectation = self._curve(series), expectation_of(series, self.cells, self.laws, self.bests)
                slope = self._slope(curve, expectation)
                claims = [_claim(curve, expectation, check) for check in checks] or [_claim(curve, expectation, None)]
                for claim in claims:
                    rows.append([*_row(curve, slope, claim), self._exact_slope(curve, slope)])
                    is_the_law = abs(claim.expected - expectation.slope) <= claim.tolerance
                    if is_the_law and verdict(slope, claim)[0] == "inconclusive":
                        open_questions.append((len(rows) - 1, series, first, claim))
                labels += [_labels(series, first)] * len(claims)
        advice = _advice(study, surveys, open_questions).reindex(range(len(rows)))
        return pd.concat([label_frame(labels), pd.DataFrame(rows, columns=_COLUMNS), advice], axis=1)

    def _exact_slope(self, curve: _Curve, slope: Slope) -> float:
        """Over the fitted range or, if there is none, over the whole series."""
        used = slope.used if len(slope.used) else np.arange(len(curve.x))
        with np.errstate(all="ignore"):
            return float(ranges.slope_weights(curve.x[used]) @ np.log(self._exact_curve(curve)[used]))

    def _exact_curve(self, curve: _Curve) -> Floats:
        series, exact = curve.series, self.measurements.exact[..., 0]
        if not series.is_of_optima:
            return exact[series.positions, QUANTITIES.index(series.quantity)]
        mse = exact[:, QUANTITIES.index("mse")]
        optima = np.array([optimum(self.bests[position], mse) for position in series.positions])
        return np.where(np.isnan(optima[:, 1]), np.nan, optima[:, int(series.quantity == "best_mse")])

    def _curve(self, series: Series) -> _Curve:
        cells = [self.cells[i] for i in series.positions]
        x = np.array([cell.n if series.against == "n" else cell.tuning for cell in cells], float)
        if not series.is_of_optima:
            return _Curve(series, cells, series.positions, x, self.measurements.of(series.quantity)[series.positions])
        bests = [self.bests[i] for i in series.positions]
        positions, mse = [best.position for best in bests], np.array([best.mse for best in bests])
        if series.quantity == "best_mse":
            y, at_an_end = mse, np.array([best.on_edge for best in bests])
        else:
            y, at_an_end = np.array([best.tuning for best in bests]), np.array([best.unbracketed for best in bests])
        return _Curve(series, [self.cells[i] for i in positions], positions, x, y, mse, at_an_end)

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
        tests = {
            FAILED: np.isfinite(y[:, 0]),
            NO_ERRORS: np.isfinite(y).all(axis=1),
            EMPTY: self.populated[rows] | (not curve.needs_full_windows),
            HEAVY: ~self.heavy[rows],
            EDGE.format(tuning=curve.symbol): bracketed,
            LOST.format(quantity="bias" if quantity == "bias2" else quantity): clear,
        }
        passed = np.ones(len(y), bool)
        for reason, test in tests.items():
            passed &= test
            if passed.sum() < curve.enough:
                # How a well-tuned method gains from n is worth seeing, though no law holds yet.
                return np.flatnonzero(clear & bracketed & curve.series.is_of_optima), reason
        return np.flatnonzero(passed), None

    def _fit(self, curve: _Curve, used: Ints, expectation: Expectation) -> Slope:
        """The line through the points, and then all that could keep its slope from its law's."""
        x, log_y = curve.x[used], np.log(curve.y[used])
        weights = ranges.slope_weights(x)
        slopes = weights @ log_y
        intercept = float(np.mean(log_y[:, 0] - slopes[0] * np.log(x)))
        slack = float(np.abs(weights) @ self._finite_window_error(curve)[used])
        slope = Slope(used, float(slopes[0]), margin(slopes), intercept, slack=slack)
        if all(cell.computed for cell in curve.cells) and math.isfinite(expectation.slope):
            return replace(slope, drift=slope.value - expectation.slope, slack=0.0)  # The curve is its own quadrature.
        return (
            _with_its_bend(slope, curve) if expectation.exact is None else self._with_drift(slope, curve, expectation)
        )

    def _with_drift(self, slope: Slope, curve: _Curve, expectation: Expectation) -> Slope:
        """Quadrature says what the terms beyond the leading one add to the slope."""
        assert expectation.exact is not None
        used, rows = slope.used, np.array(curve.positions)[slope.used]
        with np.errstate(all="ignore"):
            drift = float(ranges.slope_weights(curve.x[used]) @ np.log(expectation.exact[used])) - expectation.slope
        has_set_in = expectation.has_set_in(len(curve.x))[used].all()
        error_is_trusted = self.replicates[rows].max() >= GROUPS or slope.margin == 0
        return replace(
            slope, drift=drift if math.isfinite(drift) else math.inf, settled=bool(has_set_in and error_is_trusted)
        )

    def _finite_window_error(self, curve: _Curve) -> Floats:
        """The relative size of the terms in 1 / (points in a window), which the laws leave out."""
        first, rows = curve.cells[0], curve.positions
        if first.selector or not curve.needs_full_windows:
            return np.zeros(len(curve.x))
        terms = 1 + first.estimator.part.degree * first.p
        error = np.nan_to_num(terms / self.points[rows], nan=0.1) + np.nan_to_num(self.laws["grid_error"][rows])
        if curve.series.quantity == "bias2":
            error += np.nan_to_num(self.laws["grid_bias"][rows]) / np.sqrt(np.abs(curve.y[:, 0]) + 1e-300)
        return error


def _advice(study: Study, surveys: Surveys, questions: list[tuple[int, Series, Cell, Claim]]) -> pd.DataFrame:
    """By row. Those that share a survey are answered in one thread."""

    def answer(positions: list[int]) -> dict[int, Advice]:
        return {questions[i][0]: advice_for(*questions[i][1:], surveys) for i in positions}

    def survey_of(question: tuple[int, Series, Cell, Claim]) -> object:
        return question[2].without("sigma", "n", "tuning") if surveys.may_have(question[2]) else None

    groups = sorted(
        grouped(questions, survey_of).values(), key=lambda group: not any(questions[i][3].declared for i in group)
    )
    # Each group needs a survey, which can take longer than its simulation did.
    advised, others = groups[:_MOST_SURVEYS], groups[_MOST_SURVEYS:]
    answers = {row: advice for found in in_threads(study, answer, advised) for row, advice in found.items()}
    answers |= {questions[i][0]: Advice(advice=RUN_ALONE) for positions in others for i in positions}
    return pd.DataFrame(answers.values(), index=list(answers), columns=Advice._fields).astype(
        {"n_needed": float, "advice": "str"}
    )


def _is_worth_a_row(series: Series, first: Cell) -> bool:
    if series.quantity == "variance":
        return not splits_its_variance(first)
    return not (series.quantity == "variance_noise" and first.sigma == 0)


def _labels(series: Series, first: Cell) -> dict[str, Any]:
    """Those that the series' cells share."""
    if series.against != "n":
        return labels_without(first, ())
    labels = labels_without(first, ()) if series.is_of_optima else first.labels()
    return {key: value for key, value in labels.items() if key != "n"}


def _with_its_bend(slope: Slope, curve: _Curve) -> Slope:
    """With no quadrature, the curve's own bend says where its slope is heading."""
    used, slope = slope.used, replace(slope, unguided=laws.has_windows(curve.cells[0]))
    if not (curve.has_law_in_tuning or curve.series.is_of_optima):
        return slope
    if len(used) < 3:
        return replace(slope, heading=Interval(-math.inf, math.inf))
    limit = ranges.limiting_slope(curve.x[used], np.log(curve.y[used]), curve.widths()[used])
    return replace(slope, heading=Interval.around(limit[0], margin(limit)), bend_is_known=curve.has_law_in_tuning)


def _range(curve: _Curve, usable: Ints, expectation: Expectation) -> Ints:
    """Those of the usable points where the law can hold; none if all are on a plateau."""
    x, enough = curve.x[usable], curve.enough
    if curve.least_mse is not None:
        with np.errstate(all="ignore"):
            falling = max(ranges.sloping_runs(x, np.log(curve.least_mse[usable]), FLAT_IN_N), key=len)
        # An error that never falls has the slope that it shows: that is how a method at its floor is found out.
        return usable[falling] if len(falling) >= 2 else usable
    if not curve.has_law_in_tuning:
        is_a_bias_in_the_tuning = curve.series.quantity == "bias2" and curve.series.against != "n"
        return _off_its_plateaus(curve, usable) if is_a_bias_in_the_tuning else usable
    if expectation.leading is not None:
        run = ranges.first_run(expectation.has_set_in(len(curve.x))[usable])
        if ranges.is_long_enough(x[run], enough):
            return usable[run]
    log_y, flat = np.log(curve.y[usable]), _FLAT_IN_H[curve.series.quantity]
    if curve.series.quantity == "bias2":
        flat *= laws.width_power(curve.cells[0], curve.series.against)
    for run in ranges.sloping_runs(x, log_y, flat):
        if len(run) >= enough:
            return usable[run[: ranges.straight_count(x[run], log_y[run], enough)]]
    return usable[:0]


def _off_its_plateaus(curve: _Curve, usable: Ints) -> Ints:
    """Where the tuning is no window's width, the bias may rise with it or fall."""
    log_y = np.log(curve.y[usable])
    flat = math.copysign(_FLAT_IN_H["bias2"], log_y[-1, 0] - log_y[0, 0])
    sloping = max(ranges.sloping_runs(curve.x[usable], log_y, flat), key=len)
    return usable[sloping] if len(sloping) >= curve.enough else usable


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
