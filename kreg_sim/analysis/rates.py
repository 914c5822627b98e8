"""Log-log slopes, their intervals from whole replicates, and a verdict on each.

docs/theory.md gives the rules. None of those that choose the fitted range looks at the expected slope.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from kreg_sim.analysis.best import Best, with_left_out
from kreg_sim.analysis.expectation import Expectation, Expectations
from kreg_sim.analysis.series import STANDARD, Series, all_series
from kreg_sim.analysis.tables import KEYS, Measurements, label_frame
from kreg_sim.analysis.theory import theory_of
from kreg_sim.arrays import Bools, Floats
from kreg_sim.simulation.decomposition import jackknife_error
from kreg_sim.simulation.moments import GROUPS
from kreg_sim.simulation.study import Check, Study

MIN_EFFECTIVE_POINTS = 10
MAX_DEGENERATE = 1e-3
MIN_ERRORS_FROM_ZERO = 3
# How far the exact value at infinite n may be from the leading term, as a factor.
MAX_REMAINDER = 1.2
MIN_SPAN = 1.7
TOLERANCES = {"bias2": 0.15, "best_bandwidth": 0.03, "best_k": 0.06, "best_mse": 0.05, "n": 0.05, "other": 0.1}
_COLUMNS = (
    "quantity", "against", "slope", "slope_low", "slope_high", "expected", "tolerance", "verdict", "reason",
    "declared", "fit_from", "fit_to", "points", "intercept", "cell",
)  # fmt: skip

FAILED = "some replicates failed; see failures.csv"
EMPTY = "windows empty or nearly so; raise n or h"
HEAVY = "heavy tails: a few replicates carry the estimate; raise h, or use the Gaussian kernel or a ridge"
LOST = "{quantity} lost in noise; use more replicates, or a setting where it is larger"
EDGE = "best {tuning} on the edge of the grid; widen the grid"
TOO_LARGE = "h too large for the asymptotics; use smaller h and larger n"
FEW_POINTS = "too few points in a window for the asymptotics; raise n"
NOT_SETTLED = "the law is a limit that this range of h and n does not reach; use smaller h and larger n"
WIDE = "the interval crosses the edge of the tolerance; use more replicates or a wider range"


def heavy_tailed(summary: pd.DataFrame) -> Bools:
    """Cells where one replicate carries more of the mse than light tails would allow."""
    return (summary["largest_share"] > 0.1 + 15 / summary["replicates"]).to_numpy() & (
        summary["mse"] > 1e-20
    ).to_numpy()


def populated(summary: pd.DataFrame) -> Bools:
    few = summary["effective_points"] < MIN_EFFECTIVE_POINTS * (1 - 1e-9)
    return ~(few | (summary["degenerate"] > MAX_DEGENERATE)).to_numpy()


@dataclass(frozen=True)
class _Slope:
    used: Bools
    value: float = math.nan
    margin: float = math.nan
    intercept: float = math.nan
    obstacle: str | None = None  # why no verdict is possible
    drift: float = math.nan  # what the terms beyond the leading one add to the slope
    slack: float = 0.0  # the most that finite windows can add
    settled: bool = False  # the leading term is known to hold at every point, and the interval can be trusted


def _slope_weights(x: Floats) -> Floats:
    centred = np.log(x) - np.log(x).mean()
    return centred / (centred @ centred)


class RateFitter:
    def __init__(self, study: Study, measurements: Measurements, bests: Sequence[Best]) -> None:
        self.study, summary = study, measurements.summary
        self.bests = {best.positions[0]: best for best in bests}
        self.expectations = Expectations(study)
        self.values = cache(lambda quantity: with_left_out(measurements, quantity))
        self.populated, self.heavy = populated(summary), heavy_tailed(summary)
        self.replicates, self.points = summary["replicates"].to_numpy(), summary["effective_points"].to_numpy()

    def table(self) -> pd.DataFrame:
        study, labels, rows = self.study, [], []
        for quantity, against in dict.fromkeys([*STANDARD, *((c.quantity, c.against) for c in study.checks)]):
            relevant = [c for c in study.checks if (c.quantity, c.against) == (quantity, against)]
            for series in all_series(study.cells, quantity, against):
                first = study.cells[series.positions[0]]
                checks: list[Check | None] = [check for check in relevant if check.applies_to(first)]
                if not checks and (
                    (quantity, against) not in STANDARD or (quantity == "variance_noise" and first.sigma == 0)
                ):
                    continue
                expectation = self.expectations.of(series, self.bests)
                x, slope = self._fit(series, expectation)
                varying = {against, "bandwidth", "k"} if quantity.startswith("best") else {against}
                for check in checks or [None]:
                    labels.append({key: value for key, value in first.labels().items() if key not in varying})
                    rows.append(self._row(series, x, slope, expectation, check))
        return pd.concat([label_frame(labels, KEYS), pd.DataFrame(rows, columns=_COLUMNS)], axis=1)

    def _data(self, series: Series) -> tuple[Floats, Floats, list[int], list[tuple[Bools, str]]]:
        """x, y (points, 1 + groups), the cell behind each point, and the tests that a point must pass."""
        cells = [self.study.cells[i] for i in series.positions]
        x = np.array([cell.n if series.against == "n" else cell.tuning for cell in cells], float)
        tests = []
        if series.quantity.startswith("best"):
            bests = [self.bests[i] for i in series.positions]
            y = np.array([best.mse if series.quantity == "best_mse" else best.tuning for best in bests])
            behind = [best.position for best in bests]
            tests.append(
                (
                    ~np.array([best.on_edge for best in bests]),
                    EDGE.format(tuning="k" if cells[0].kernel is None else "h"),
                )
            )
        else:
            y, behind = self.values(series.quantity)[series.positions], series.positions
        # Below this, a bias is the rounding of the fits.
        floor = 1e-18 if series.quantity in ("bias2", "variance_design", "best_mse") else 0.0
        error = jackknife_error(y[:, 1:], self.replicates[behind].max())
        clear = (y > floor).all(axis=1) & (y[:, 0] > MIN_ERRORS_FROM_ZERO * error)
        lost = LOST.format(quantity="bias" if series.quantity == "bias2" else series.quantity)
        # The variance of a mean of k neighbours is exact at every k.
        full = self.populated[behind] | (cells[0].kernel is None and series.quantity == "variance_noise")
        return (
            x,
            y,
            behind,
            [(np.isfinite(y[:, 0]), FAILED), (full, EMPTY), (~self.heavy[behind], HEAVY), *tests, (clear, lost)],
        )

    def _fit(self, series: Series, expectation: Expectation) -> tuple[Floats, _Slope]:
        x, y, behind, tests = self._data(series)
        enough, used, obstacle = min(3, len(x)), np.ones(len(x), bool), None
        for passed, reason in tests:
            used &= passed
            if obstacle is None and used.sum() < enough:
                obstacle = reason
        close = np.ones(len(x), bool)
        if expectation.exact is not None and expectation.leading is not None:
            with np.errstate(all="ignore"):
                close = np.abs(np.log(expectation.exact / expectation.leading)) < math.log(MAX_REMAINDER)
        if obstacle:  # The slope of whatever can be logged is still worth seeing.
            used = tests[-1][0]
            if used.sum() < enough:
                return x, _Slope(used & False, obstacle=obstacle)
        elif series.against != "n":
            # The first unbroken run of points where the leading term has set in, if that is long enough.
            run = used & close & (np.cumsum(used & ~close & (np.cumsum(used & close) > 0)) == 0)
            if run.sum() >= enough and x[run].max() >= MIN_SPAN * x[run].min():
                used = run
        weights, replicates = _slope_weights(x[used]), int(self.replicates[behind].max())
        slopes = weights @ np.log(y[used])
        margin = stdtrit(max(min(replicates, GROUPS) - 1, 1), 0.975) * float(jackknife_error(slopes[1:], replicates))
        drift = math.nan
        if expectation.exact is not None:
            with np.errstate(all="ignore"):
                drift = float(weights @ np.log(expectation.exact[used])) - expectation.slope
            drift = drift if math.isfinite(drift) else math.inf
        slack = float(np.abs(weights) @ self._finite_window_error(series, behind, y[:, 0])[used])
        settled = bool(close[used].all()) and math.isfinite(drift) and (replicates >= GROUPS or margin == 0)
        intercept = float(np.mean(np.log(y[used, 0]) - slopes[0] * np.log(x[used])))
        return x, _Slope(used, float(slopes[0]), margin, intercept, obstacle, drift, slack, settled)

    def _finite_window_error(self, series: Series, behind: list[int], y: Floats) -> Floats:
        """The relative size of the terms in 1 / (points in a window), which quadrature leaves out."""
        cells = [self.study.cells[i] for i in behind]
        theory = theory_of(cells[0], self.study.queries)
        if theory is None or (theory.family == "knn" and series.quantity == "variance_noise"):
            return np.zeros(len(cells))
        error = np.nan_to_num((1 + theory.degree * theory.p) / self.points[behind], nan=0.1)
        if theory.design.fixed:  # A window holds whole grid steps, and may sit lopsided on them.
            step = np.array([cell.n ** (-1 / cell.p) for cell in cells])
            error = error + theory.p * step / np.array(
                [theory.widths(np.array([c.tuning], float), c.n).mean() for c in cells]
            )
            if series.quantity == "bias2":
                error = error + min(theory.truth.lipschitz, 1e6) * step / np.sqrt(np.abs(y) + 1e-300)
        return error

    def _row(
        self, series: Series, x: Floats, slope: _Slope, expectation: Expectation, check: Check | None
    ) -> list[Any]:
        expected = check.expected if check else expectation.slope
        usual = TOLERANCES.get(series.quantity) or TOLERANCES.get(series.against, TOLERANCES["other"])
        tolerance = (check and check.tolerance) or usual
        verdict, reason = _verdict(slope, expected, tolerance, declared=check is not None)
        fitted = x[slope.used] if slope.used.any() else [math.nan]
        return [
            series.quantity, series.against, slope.value, slope.value - slope.margin, slope.value + slope.margin,
            float(expected), math.nan if math.isnan(expected) else tolerance, verdict, reason, check is not None,
            fitted[0], fitted[-1], int(slope.used.sum()), slope.intercept, series.positions[0],
        ]  # fmt: skip


def _verdict(slope: _Slope, expected: float, tolerance: float, declared: bool) -> tuple[str | None, str | None]:
    if slope.obstacle:
        return "inconclusive", slope.obstacle
    if math.isnan(expected):
        return None, "no slope is expected here"
    if math.isinf(slope.drift):
        return "inconclusive", TOO_LARGE
    low, high = slope.value - slope.margin - expected, slope.value + slope.margin - expected
    drift = 0.0 if math.isnan(slope.drift) else slope.drift
    # The same interval, stretched to where it would lie without the higher terms.
    lowest, highest = min(low, low - drift), max(high, high - drift)
    if -tolerance <= low and high <= tolerance:
        return ("agrees", None) if max(-lowest, highest) <= 2 * tolerance else ("inconclusive", TOO_LARGE)
    if low <= tolerance and high >= -tolerance:
        return "inconclusive", WIDE if slope.margin > abs(drift) / 2 else TOO_LARGE
    # The regime's slope is held against many series at once, unasked, so it takes more to contradict it.
    doubt = slope.slack + slope.margin * (not declared)
    if lowest - doubt <= tolerance and highest + doubt >= -tolerance:
        return "inconclusive", max((abs(drift), TOO_LARGE), (slope.slack, FEW_POINTS), (doubt - slope.slack, WIDE))[1]
    if not declared and not (slope.settled and abs(drift) <= tolerance):
        return "inconclusive", TOO_LARGE if abs(drift) > tolerance else NOT_SETTLED
    return "disagrees", f"the slope is {slope.value:.2f}, not {expected:.3g} ± {tolerance:g}"
