"""What a reader must be told about a result, in plain words."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from kreg_sim.analysis.comparisons import differing_keys
from kreg_sim.analysis.rates import heavy_tailed
from kreg_sim.analysis.tails import EXPLANATIONS, UNRELIABLE
from kreg_sim.arrays import Bools
from kreg_sim.methods import ESTIMATORS
from kreg_sim.methods.local import LocalRegression
from kreg_sim.study import Cell, Study, describe


def cell_name(cell: Cell, keys: set[str]) -> str:
    return describe({key: value for key, value in cell.labels().items() if key in keys}) or f"truth={cell.truth.name}"


def _cells(count: int) -> str:
    return "1 cell" if count == 1 else f"{count:,} cells"


def _takers(key: str) -> str:
    def takes_it(kind: Any) -> bool:
        if key == "interval":
            return issubclass(kind, LocalRegression)
        return kind.takes_kernel if key == "kernel" else kind.tuning is not None and kind.tuning.key == key

    return ",".join(name for name, kind in ESTIMATORS.items() if takes_it(kind))


def about_the_keys(study: Study) -> list[str]:
    """Those that were given to no effect."""
    estimators = ", ".join(dict.fromkeys(cell.estimator.name for cell in study.cells))
    return [
        f"{key} is ignored: no estimator in this study ({estimators}) takes it. It is for estimator={_takers(key)}."
        for key in study.unused_keys
    ]


def about_the_match(study: Study, differences: pd.DataFrame) -> str | None:
    if differences.empty:
        return None
    cells, wrong = differences["cell"].nunique(), differences[differences["mismatch"]]
    if wrong.empty:
        which = f"all {cells:,} cells that have" if cells > 1 else "the one cell that has"
        return f"The simulation matches the exact values in {which} them."
    worst, keys = wrong.loc[wrong["chance"].idxmin()], differing_keys(map(Cell.labels, study.cells))
    return (
        f"MISMATCH: the simulation does not match the exact values in {wrong['cell'].nunique():,} of {cells:,} cells. "
        f"At {cell_name(study.cells[worst['cell']], keys)}, {worst['quantity']} is "
        f"{worst['simulated']:.4g} against {worst['exact']:.4g}, which is {abs(worst['z']):.0f} standard errors. "
        "Either the replicates missed rare samples, which more of them would show, or one of the two is at fault."
    )


def warnings(
    study: Study, summary: pd.DataFrame, best: pd.DataFrame, failures: pd.DataFrame, ignores_target: bool
) -> list[str]:
    notes, keys = about_the_keys(study), differing_keys(map(Cell.labels, study.cells))
    if ignores_target:
        notes.append("target_mse is ignored: the n that reaches it is found from a sweep of two or more n.")
    if study.fixed_points and not all(isinstance(cell.at, tuple) for cell in study.cells):
        notes.append(
            f"This result has format version 1: its averages used {study.queries} fixed points, whose error is not in "
            "the standard errors and can be far larger. It cannot be extended; for true averages, repeat it with "
            "kreg-sim run FOLDER --out NEW."
        )

    def note(flags: Bools | pd.Series, what: str) -> None:
        if len(rows := np.flatnonzero(flags)):
            joint = ":" if len(rows) == 1 else ", such as"
            notes.append(f"{what} ({_cells(len(rows))}{joint} {cell_name(study.cells[rows[0]], keys)}).")

    if len(failures):
        first = failures.iloc[0]
        note(
            summary["failures"] > 0,
            f"Replicate {first['replicate']} failed: {first['message']}. A cell with a failure has no numbers; "
            f"failures.csv lists all {len(failures):,}",
        )
    for reason, count in Counter(reason for _, reason in study.skipped).most_common(5):
        notes.append(f"Not run: {reason} ({_cells(count)}; see skipped.csv).")
    if study.precision:
        note(
            ~summary["precise"] & (summary["failures"] == 0),
            f"precision={study.precision:g} was not reached within {study.max_replicates:,} replicates; "
            "the column precise says where",
        )
    note(
        (summary["replicates"] == 0) & summary["mse"].isna(),
        "No exact value: the truth jumps, and in several dimensions a window this narrow is too seldom near the jump",
    )
    if "coverage" in summary:
        note(
            summary["interval"].notna() & summary["coverage"].isna() & summary["mse"].notna(),
            "No coverage is given where some window held too few points for an interval; raise h",
        )
    note(
        summary["unconverged"] > 0,
        "Backfitting did not converge in some replicates, which are kept and counted in the column unconverged",
    )
    note(
        summary["degenerate"] > 0.01,
        "Over 1% of fits had an empty or singular window, and took the nearest observation or a lower degree",
    )
    for risk, explanation in EXPLANATIONS.items():
        note(summary["tail_risk"] == risk, explanation)
    note(
        summary["mse"].notna() & summary["mse_se"].isna(),
        "Two replicates share one set of points, which gives an average no standard error; use more",
    )
    note(
        heavy_tailed(summary) & ~summary["tail_risk"].isin(UNRELIABLE),
        "A few replicates carry the estimate, so it and its error are unreliable; raise h, "
        "or use the Gaussian kernel or a ridge",
    )
    note(
        summary.index.isin(best.loc[best["on_edge"], "cell"]),
        "The best tuning is on the edge of its grid, so a wider grid may do better",
    )
    note(summary["at_limit"] > 0.1, "The rule stopped at a limit of its search in over 10% of replicates")
    # A user's noise may not have variance 1, and then sigma is not its standard deviation.
    own = np.array([not cell.noise.part.known_variance for cell in study.cells])
    gap, error = (
        summary["test_error"] - summary["mse"] - summary["sigma"] ** 2,
        summary["test_error_se"] + summary["mse_se"],
    )
    note(
        own & (gap.abs() > 4 * error + 0.1 * summary["sigma"] ** 2),
        "test_error - mse is not sigma²: your noise does not have mean 0 and variance 1 there",
    )
    return notes
