"""The course's two bounds, held against every cell: bias^2 <= C1 h^2, and the whole variance <= C2 / (n h^p)."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from kreg_sim.analysis.comparisons import differing_keys
from kreg_sim.analysis.notes import cell_name
from kreg_sim.analysis.rates import populated
from kreg_sim.study import Cell, Study, grouped

_SHARP = 0.7
# A bound is a limit in n. It fails where it is exceeded by more than this factor, and by two standard errors.
_NEARLY = 1.05
_DESIGN = "the random design adds variance of its own, which C2 leaves out"
_SETTING = {"truth", "p", "at"}


class _Bound(NamedTuple):
    quantity: str
    words: str
    formula: str


_BOUNDS = _Bound("bias2", "bias²", "bias² ≤ C1 h²"), _Bound("variance", "the variance", "variance ≤ C2 / (n hᵖ)")


def bound_statements(study: Study, summary: pd.DataFrame) -> list[str]:
    """One for each bound, truth, p and place; failures first, and the worst of each bound before the rest."""
    differing = differing_keys(map(Cell.labels, study.cells))
    named = {key for key in differing if key.split(".")[0] in _SETTING} | {"truth", "at"}
    settings = grouped(study.cells, lambda cell: cell_name(cell, named))
    failed, held = [], []
    for bound in _BOUNDS:
        value, limit = summary[bound.quantity], summary[f"{bound.quantity}_bound"]
        error = summary[f"{bound.quantity}_se"].fillna(0)
        rows = summary.assign(
            ratio=(value / limit).where(value > 1e-18, 0),
            fails=value - 2 * error > np.maximum(_NEARLY * limit, 1e-18),
            full=populated(summary),
        )
        rows, failures = rows[value.notna() & limit.notna() & ((limit > 0) | rows["fails"])], []
        for name, positions in settings.items():
            if len(own := rows.loc[rows.index.intersection(positions)]) == 0:
                continue
            if own["fails"].any():
                text = _failure(bound, own, study.cells)
                failures.append((own["ratio"].max(), f"{name}: the bound {bound.formula} {text}."))
            else:
                held.append(f"{name}: the bound {bound.formula} {_success(bound, own)}.")
        failed += [(rank, text) for rank, (_, text) in enumerate(sorted(failures, key=lambda found: -found[0]))]
    return [text for _, text in sorted(failed, key=lambda found: found[0])] + held


def _times(ratio: float) -> str:
    return f"{ratio:.0%} of it" if ratio < 2 else f"{float(f'{ratio:.2g}'):,g} times it"


def _failure(bound: _Bound, rows: pd.DataFrame, cells: tuple[Cell, ...]) -> str:
    """It may fail at both ends of the grid, for different reasons."""
    failing, other_keys = rows[rows["fails"]], differing_keys(cells[i].labels() for i in rows.index) - {"bandwidth"}
    sentences = [f"fails in {len(failing)} of {len(rows)} cells"]
    for cause, alike in failing.groupby(failing.apply(lambda row: _cause(bound, row), axis=1), sort=False):
        position = alike["ratio"].idxmax()
        worst, h = alike.loc[position], alike["bandwidth"]
        where = f"At h={h.min():.2g}" if h.min() == h.max() else f"From h={h.min():.2g} to {h.max():.2g}"
        size = _times(worst["ratio"]) if np.isfinite(worst["ratio"]) else "above a bound of 0"
        others = f", {cell_name(cells[position], other_keys)}" if other_keys else ""
        rises = cause == _DESIGN and worst["variance"] > _NEARLY * _least_variance_at_smaller_h(worst, rows)
        trend = ", and the whole variance rises with h" if rises else ""
        sentences.append(f"{where} {cause}{trend}: {bound.words} is {size} at h={worst['bandwidth']:.2g}{others}")
    return ". ".join(sentences)


def _cause(bound: _Bound, row: pd.Series) -> str:
    if bound.quantity == "bias2":
        if row["full"]:
            return "a window's points sit farther out than they would as n grows"
        return "windows hold so few points that the nearest lie farther away than h"
    if row["variance_noise"] <= _NEARLY * row["variance_bound"]:
        return _DESIGN
    if row["effective_points"] < row["n"] / 4:
        return "windows hold few points, and the mean of 1 / (their number) is above 1 / (its mean)"
    return "windows span the data, so the variance stays above sigma² / n while the bound falls on"


def _least_variance_at_smaller_h(worst: pd.Series, rows: pd.DataFrame) -> float:
    keys = ["sigma", "n", "kernel", "design", "noise"]
    alike = (rows[keys] == worst[keys]).all(axis=1)
    return float(rows.loc[alike & (rows["bandwidth"] <= worst["bandwidth"]), "variance"].min())


def _success(bound: _Bound, rows: pd.DataFrame) -> str:
    largest = rows["ratio"].max()
    if largest > _NEARLY:
        return f"is in doubt: {bound.words} reaches {_times(largest)}, but within its error; use more replicates"
    if largest > _SHARP:
        return f"holds, and is sharp: {bound.words} reaches {_times(largest)}"
    share = f"at most {_times(largest)}" if largest >= 0.01 else "under 1% of it"
    return f"holds, but is not sharp: {bound.words} is {share}"
