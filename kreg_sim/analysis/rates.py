"""The table of slopes: a row for each series and each claim about it, with the verdict and any advice."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from kreg_sim.analysis import laws, ranges, tails
from kreg_sim.analysis.advice import Advice, advice_for
from kreg_sim.analysis.best import Best
from kreg_sim.analysis.comparisons import labels_without
from kreg_sim.analysis.expectation import expectation_of, optima_under
from kreg_sim.analysis.series import Series, all_series, routine_slopes, splits_its_variance
from kreg_sim.analysis.slopes import FACTS, Curve, slope_of
from kreg_sim.analysis.surveys import Surveys
from kreg_sim.analysis.tables import Measurements, label_frame
from kreg_sim.analysis.verdicts import Claim, Slope, verdict
from kreg_sim.arrays import Bools
from kreg_sim.simulation.decomposition import QUANTITIES
from kreg_sim.study import Cell, Check, Study

MIN_EFFECTIVE_POINTS = 10
MAX_DEGENERATE = 1e-3
_MOST_SURVEYS = 12
_COLUMNS = (
    "quantity", "against", "slope", "slope_low", "slope_high", "expected", "tolerance", "verdict", "reason",
    "declared", "fit_from", "fit_to", "points", "intercept", "cell", "slope_exact",
)  # fmt: skip

RUN_ALONE = "a smaller study would say from which n"


def heavy_tailed(summary: pd.DataFrame) -> Bools:
    """Cells where one replicate carries more of the mse than light tails would allow."""
    carries_much = summary["largest_share"] > 0.1 + 15 / summary["replicates"]
    return (carries_much & (summary["mse"] > 1e-20)).to_numpy()


def populated(summary: pd.DataFrame) -> Bools:
    few = summary["effective_points"] < MIN_EFFECTIVE_POINTS * (1 - 1e-9)
    return ~(few | (summary["degenerate"] > MAX_DEGENERATE)).to_numpy()


def rate_table(
    cells: Sequence[Cell], study: Study, measurements: Measurements, bests: Sequence[Best], surveys: Surveys
) -> pd.DataFrame:
    by_first_cell, facts = {best.positions[0]: best for best in bests}, _facts(measurements)
    labels, rows, open_questions = [], list[dict[str, Any]](), {}
    for series, checks in _wanted(cells, study.checks, [best.positions for best in bests]):
        first, curve = cells[series.positions[0]], _curve(series, cells, measurements, facts, by_first_cell)
        slope = slope_of(curve)
        of_the_series = _about_the_slope(curve, slope) | {"cell": series.positions[0]}
        for claim in [_claim(curve, check) for check in checks] or [_claim(curve, None)]:
            outcome, reason = verdict(slope, claim)
            is_the_law = abs(claim.expected - curve.expectation.slope) <= claim.tolerance
            if is_the_law and outcome == "inconclusive":
                open_questions[len(rows)] = series, first, claim
            labels.append(_labels(series, first))
            rows.append(of_the_series | vars(claim) | {"verdict": outcome, "reason": reason})
    advice = _advice(study, surveys, open_questions).reindex(range(len(rows)))
    return pd.concat([label_frame(labels), pd.DataFrame(rows, columns=_COLUMNS), advice], axis=1)


def _wanted(
    cells: Sequence[Cell], declared: Sequence[Check], conditions: list[list[int]]
) -> Iterator[tuple[Series, list[Check]]]:
    """Each series that is reported, with the study's checks of it."""
    routine = routine_slopes(cells)
    for kind in dict.fromkeys([*routine, *((check.quantity, check.against) for check in declared)]):
        for series in all_series(cells, conditions, *kind):
            first = cells[series.positions[0]]
            checks = [
                check for check in declared if (check.quantity, check.against) == kind and check.applies_to(first)
            ]
            if checks or (kind in routine and _is_worth_a_row(series, first)):
                yield series, checks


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


def _facts(measurements: Measurements) -> dict[str, Any]:
    """For every cell: the columns of `law_table`, and the others that a `Curve` needs."""
    summary = measurements.summary
    table = measurements.laws.assign(
        replicates=summary["replicates"],
        effective_points=summary["effective_points"],
        populated=populated(summary),
        heavy=heavy_tailed(summary) | summary["tail_risk"].isin(tails.UNRELIABLE),
    )
    return {name: column.to_numpy() for name, column in table.items()}


def _curve(
    series: Series, cells: Sequence[Cell], measurements: Measurements, facts: dict[str, Any], bests: dict[int, Best]
) -> Curve:
    quantity, against, rows = series
    x = np.array([cells[row].n if against == "n" else cells[row].tuning for row in rows], float)
    if series.is_of_optima:
        optima = [bests[row] for row in rows]
        rows, least_mse = [best.position for best in optima], np.array([best.mse for best in optima])
        y = least_mse if quantity == "best_mse" else np.array([best.tuning for best in optima])
        exact = optima_under(measurements.exact[:, QUANTITIES.index("mse"), 0], series, bests)
        at_an_end = np.array([best.on_edge if quantity == "best_mse" else best.unbracketed for best in optima])
    else:
        y, least_mse, at_an_end = measurements.of(quantity)[rows], None, np.zeros(len(rows), bool)
        exact = measurements.exact[rows, QUANTITIES.index(quantity), 0]
    expectation, its_cells = expectation_of(series, cells, facts, bests), [cells[row] for row in rows]
    positions = np.array(rows)
    its_facts = {name: facts[name][positions] for name in FACTS}
    return Curve(quantity, against, its_cells, x, y, exact, its_facts, expectation, least_mse, at_an_end)


def _about_the_slope(curve: Curve, slope: Slope) -> dict[str, Any]:
    fitted = curve.x[slope.used] if len(slope.used) else [math.nan]
    fitted_or_all = slope.used if len(slope.used) else slice(None)
    with np.errstate(all="ignore"):
        exact = ranges.slope_weights(curve.x[fitted_or_all]) @ np.log(curve.exact[fitted_or_all])
    return {
        "quantity": curve.quantity,
        "against": curve.against,
        "slope": slope.value,
        "slope_low": slope.interval.low,
        "slope_high": slope.interval.high,
        "fit_from": fitted[0],
        "fit_to": fitted[-1],
        "points": len(slope.used),
        "intercept": slope.intercept,
        "slope_exact": float(exact),
    }


def _claim(curve: Curve, check: Check | None) -> Claim:
    expected = check.expected if check else curve.expectation.slope
    if math.isnan(expected):
        return Claim(math.nan, math.nan, [], declared=False)
    slopes = laws.possible_slopes(curve.cells[0], curve.quantity, curve.against, expected)
    usual = laws.default_tolerance(curve.quantity, curve.against, expected, slopes[1:])
    return Claim(float(expected), (check and check.tolerance) or usual, slopes, declared=check is not None)


def _advice(study: Study, surveys: Surveys, questions: dict[int, tuple[Series, Cell, Claim]]) -> pd.DataFrame:
    """On the rows whose verdict is open. Those that share a survey are answered on one core."""
    sharing: dict[object, list[int]] = {}
    for row, (_, cell, _) in questions.items():
        if surveys.may_have(cell):
            sharing.setdefault(cell.without("sigma", "n", "tuning"), []).append(row)
    declared = {row for row, (_, _, claim) in questions.items() if claim.declared}
    groups = sorted(sharing.values(), key=declared.isdisjoint)

    def answer(rows: list[int]) -> dict[int, Advice]:
        return {row: advice_for(*questions[row], surveys) for row in rows}

    # Each group needs a survey, which can take longer than its simulation did.
    answers = {row: Advice(advice=RUN_ALONE) for rows in groups[_MOST_SURVEYS:] for row in rows}
    for found in surveys.on_every_core(study, answer, groups[:_MOST_SURVEYS]):
        answers |= found
    table = pd.DataFrame(answers.values(), index=list(answers), columns=Advice._fields)
    return table.astype({"n_needed": float, "advice": "str"})
