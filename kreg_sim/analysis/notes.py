"""What a reader must be told about a result, in plain words."""

from collections import Counter

import numpy as np
import pandas as pd

from kreg_sim.analysis.rates import heavy_tailed, populated
from kreg_sim.analysis.series import conditions
from kreg_sim.arrays import Bools
from kreg_sim.simulation.study import Cell, Study, describe

_SHARP = 0.7


def _telling(study: Study) -> set[str]:
    """The keys whose values differ between cells."""
    seen: dict[str, set[object]] = {}
    for cell in study.cells:
        for key, value in cell.labels().items():
            seen.setdefault(key, set()).add(value)
    return {key for key, values in seen.items() if len(values) > 1}


def _name(cell: Cell, keys: set[str]) -> str:
    return describe({key: value for key, value in cell.labels().items() if key in keys}) or f"truth={cell.truth.name}"


def warnings(study: Study, summary: pd.DataFrame, best: pd.DataFrame, failures: pd.DataFrame) -> list[str]:
    notes, keys = [], _telling(study)

    def note(flags: Bools | pd.Series, what: str) -> None:
        if len(rows := np.flatnonzero(flags)):
            count = "1 cell" if len(rows) == 1 else f"{len(rows):,} cells"
            notes.append(
                f"{what} ({count}{':' if len(rows) == 1 else ', such as'} {_name(study.cells[rows[0]], keys)})."
            )

    if len(failures):
        first = failures.iloc[0]
        note(
            summary["failures"] > 0,
            f"Replicate {first['replicate']} failed: {first['message']}. A cell with a failure has no numbers; "
            f"failures.csv lists all {len(failures):,}",
        )
    for reason, count in Counter(reason for _, reason in study.skipped).most_common(5):
        notes.append(f"Not run: {reason} ({count:,} cell{'s' * (count > 1)}; see skipped.csv).")
    if study.precision:
        note(
            ~summary["precise"] & (summary["failures"] == 0),
            f"precision={study.precision:g} was not reached within {study.max_replicates:,} replicates; "
            "the column precise says where",
        )
    note(
        summary["unconverged"] > 0,
        "Backfitting did not converge in some replicates, which are kept and counted in the column unconverged",
    )
    note(
        summary["degenerate"] > 0.01,
        "Over 1% of fits had an empty or singular window, and took the nearest observation or a lower degree",
    )
    note(
        heavy_tailed(summary),
        "A few replicates carry the estimate, so it and its error are unreliable; raise h, "
        "or use the Gaussian kernel or a ridge",
    )
    note(
        summary.index.isin(best.loc[best["on_edge"], "cell"]),
        "The best bandwidth or k is on the edge of its grid, so a wider grid may do better",
    )
    note(summary["at_limit"] > 0.1, "The rule stopped at a limit of its search in over 10% of replicates")
    # A user's noise may not have variance 1, and then sigma is not its standard deviation.
    own = np.array([cell.noise.is_own for cell in study.cells])
    gap, error = (
        summary["test_error"] - summary["mse"] - summary["sigma"] ** 2,
        summary["test_error_se"] + summary["mse_se"],
    )
    note(
        own & (gap.abs() > 4 * error + 0.1 * summary["sigma"] ** 2),
        "test_error - mse is not sigma²: your noise does not have mean 0 and variance 1 there",
    )
    return notes


def bound_statements(study: Study, summary: pd.DataFrame) -> list[str]:
    """Whether bias² <= C1 h² holds where windows are populated, and whether it is sharp."""
    keys = _telling(study) & {"truth", "p", "at"} | {"truth", "at"}
    bias2, error, bound, points = (
        summary[name].to_numpy() for name in ("bias2", "bias2_se", "bias2_bound", "effective_points")
    )
    usable = populated(summary) & (bound > 0) & np.isfinite(bias2)
    found: dict[str, list[tuple[float, float, bool]]] = {}
    for positions in conditions(study.cells):
        if rows := [i for i in positions if usable[i]]:
            # The bound is a limit in n; a window of N points may exceed it by a share of order 1 / N.
            broken = bias2[rows] - 4 * error[rows] > bound[rows] * (1 + 3 / np.nan_to_num(points[rows], nan=10))
            ratios = bias2[rows] / bound[rows]
            found.setdefault(_name(study.cells[rows[0]], keys), []).append(
                (ratios[0], ratios.max(), bool(broken.any()))
            )
    statements = []
    for name, results in found.items():
        smallest, largest, broken = np.array(results).T
        if broken.any():
            statements.append(
                f"{name}: the bound bias² ≤ C1 h² is exceeded; bias² reaches {largest.max():.2g} times it."
            )
        elif smallest.min() > _SHARP:
            statements.append(
                f"{name}: the bound bias² ≤ C1 h² holds, and is sharp: at the smallest h, "
                f"bias² is {smallest.mean():.0%} of it."
            )
        else:
            share = f"at most {largest.max():.0%}" if largest.max() >= 0.01 else "under 1%"
            statements.append(f"{name}: the bound bias² ≤ C1 h² holds, but is not sharp: bias² is {share} of it.")
    return statements
