"""The course's two bounds, held against every cell: bias^2 <= C1 h^2, and the whole variance <= C2 / (n h^p)."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from kreg_sim.analysis.notes import cell_name, differing_keys
from kreg_sim.analysis.rates import populated
from kreg_sim.simulation.study import Cell, Study, grouped

_SHARP = 0.7
# A bound is a limit in n. It fails where it is exceeded by more than this factor, and by three standard errors.
_NEARLY = 1.05
_SETTING = {"truth", "p", "at"}


class _Bound(NamedTuple):
    quantity: str
    words: str
    formula: str


_BOUNDS = _Bound("bias2", "bias²", "bias² ≤ C1 h²"), _Bound("variance", "the variance", "variance ≤ C2 / (n hᵖ)")


def bound_statements(study: Study, summary: pd.DataFrame) -> list[str]:
    """One for each bound, truth, p and place; failures first, and the worst of each bound before the rest."""
    differing = differing_keys(study)
    named = {key for key in differing if key.split(".")[0] in _SETTING} | {"truth", "at"}
    settings = grouped(study.cells, lambda cell: cell_name(cell, named))
    failed, held = [], []
    for bound in _BOUNDS:
        value, limit = summary[bound.quantity], summary[f"{bound.quantity}_bound"]
        error = summary[f"{bound.quantity}_se"].fillna(0)
        rows = summary.assign(
            ratio=(value / limit).where(value > 1e-18, 0),
            fails=value - 3 * error > np.maximum(_NEARLY * limit, 1e-18),
            full=populated(summary),
        )
        rows, failures = rows[value.notna() & limit.notna() & ((limit > 0) | rows["fails"])], []
        for name, positions in settings.items():
            if len(own := rows.loc[rows.index.intersection(positions)]) == 0:
                continue
            if own["fails"].any():
                text = _failure(bound, own, study.cells, differing - named - {"bandwidth"})
                failures.append((own["ratio"].max(), f"{name}: the bound {bound.formula} {text}."))
            else:
                held.append(f"{name}: the bound {bound.formula} {_success(bound, own)}.")
        failed += [(rank, text) for rank, (_, text) in enumerate(sorted(failures, key=lambda found: -found[0]))]
    return [text for _, text in sorted(failed, key=lambda found: found[0])] + held


def _times(ratio: float) -> str:
    return f"{ratio:.0%} of it" if ratio < 2 else f"{float(f'{ratio:.2g}'):,g} times it"


def _failure(bound: _Bound, rows: pd.DataFrame, cells: tuple[Cell, ...], other_keys: set[str]) -> str:
    failing = rows[rows["fails"]]
    position = failing["ratio"].idxmax()
    worst, h = failing.loc[position], failing["bandwidth"]
    where = f"h={h.min():.2g}" if h.min() == h.max() else f"h from {h.min():.2g} to {h.max():.2g}"
    others = f" ({cell_name(cells[position], other_keys)})" if other_keys else ""
    size = _times(worst["ratio"]) if np.isfinite(worst["ratio"]) else "above a bound of 0"
    return (
        f"fails in {len(failing)} of {len(rows)} cells, at {where}: {bound.words} is {size} at "
        f"h={worst['bandwidth']:.2g}{others}. {_cause(bound, worst, rows)}"
    )


def _cause(bound: _Bound, worst: pd.Series, rows: pd.DataFrame) -> str:
    if bound.quantity == "bias2":
        if worst["full"]:
            return "The bound is a limit in n, and the points of a finite window sit farther out than the kernel's mean"
        return "Windows there hold so few points that the nearest lie farther away than h"
    from_noise = worst["variance_noise"] / worst["variance_bound"] if worst["variance_bound"] > 0 else 0
    if from_noise <= _NEARLY:
        rises = worst["variance"] > _least_variance_at_smaller_h(worst, rows) * _NEARLY
        trend = ", which makes the whole variance rise with h" if rises else ""
        return f"C2 counts the noise alone; the random design adds variance of its own{trend}"
    if not worst["full"] or worst["effective_points"] < worst["n"] / 4:
        return "Windows there hold few points, and the mean of 1 / (their number) is above 1 / (its mean)"
    return "Windows there span the data, so the variance stays near sigma² / n while the bound falls on"


def _least_variance_at_smaller_h(worst: pd.Series, rows: pd.DataFrame) -> float:
    keys = ["sigma", "n", "kernel", "design", "noise"]
    alike = (rows[keys] == worst[keys]).all(axis=1)
    return float(rows.loc[alike & (rows["bandwidth"] <= worst["bandwidth"]), "variance"].min())


def _success(bound: _Bound, rows: pd.DataFrame) -> str:
    largest = rows["ratio"].max()
    if largest > 1:
        return f"holds, and is sharp: {bound.words} reaches {_times(largest)}, which is no clear excess"
    if largest > _SHARP:
        return f"holds, and is sharp: {bound.words} reaches {_times(largest)}"
    share = f"at most {_times(largest)}" if largest >= 0.01 else "under 1% of it"
    return f"holds, but is not sharp: {bound.words} is {share}"
