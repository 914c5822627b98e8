"""Methods side by side, each at its best tuning. They saw the same draws, so differences are paired."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from kreg_sim.analysis.best import Best
from kreg_sim.analysis.tables import Measurements, label_frame, measure_columns
from kreg_sim.arrays import Floats
from kreg_sim.jackknife import as_columns, margin, with_errors
from kreg_sim.study import Cell, describe, grouped

METHOD = ("estimator", "kernel", "selector")
# With more methods than this, each is compared with the winner alone.
_ALL_PAIRS = 10
# Paired differences are so precise that two forms of one method would have a winner. Within this share, they tie.
_ALIKE = 0.002
_COMPARISON = (
    "method", "other", "mse", "other_mse", "difference", "difference_se", "ratio", "ratio_se", "winner", "on_edge",
    "note", "variance", "other_variance", "variance_difference", "variance_difference_se",
)  # fmt: skip
_SELECTION = (
    "chosen", "chosen_low", "chosen_high", "at_limit", "mse", "mse_se", "best_fixed", "best_fixed_mse", "loss",
    "loss_se", "ratio", "ratio_se", "cell",
)  # fmt: skip


def labels_without(cell: Cell, keys: Sequence[str]) -> dict[str, Any]:
    """Nor with the tuning's value."""
    return {k: v for k, v in cell.labels().items() if k.split(".")[0] not in keys and k != cell.tuning_column}


def differing_keys(labels: Iterable[dict[str, Any]]) -> set[str]:
    """The keys whose values differ between these cells' labels."""
    seen: dict[str, set[object]] = {}
    for row in labels:
        for key, value in row.items():
            seen.setdefault(key, set()).add(value)
    return {key for key, values in seen.items() if len(values) > 1}


def method_names(cells: Sequence[Cell]) -> list[str]:
    """Each cell's estimator, with whatever else tells the study's methods apart."""
    labels = [labels_without(cell, ()) for cell in cells]
    differing, names = differing_keys(labels), []
    for cell, row in zip(cells, labels, strict=True):
        telling = {key: value for key, value in row.items() if key in differing}
        parameters = {k.split(".")[-1]: v for k, v in telling.items() if k.startswith(("estimator.", "kernel."))}
        parts = cell.estimator.name, telling.get("kernel"), describe(parameters), cell.selector
        names.append(", ".join(part for part in parts if part))
    return names


def _with_errors(**quantities: Floats) -> dict[str, float]:
    return {name: float(value) for name, value in as_columns(quantities).items()}


def _table(labels: list[dict[str, Any]], rows: list[dict[str, Any]], columns: Sequence[str]) -> pd.DataFrame:
    return pd.concat([label_frame(labels, ()), pd.DataFrame(rows, columns=columns)], axis=1)


def comparison_table(cells: Sequence[Cell], measurements: Measurements, bests: Sequence[Best]) -> pd.DataFrame:
    cells, positions = [cells[best.position] for best in bests], [best.position for best in bests]
    mse, variance = (measurements.of(name)[positions] for name in ("mse", "variance"))
    names, labels, rows = method_names(cells), [], []
    for alike in grouped(cells, lambda cell: cell.without("estimator", "kernel", "tuning", "measures")).values():
        group = list({names[i]: i for i in alike}.values())  # Each kind of interval has a cell for the same method.
        ranked = sorted(group, key=lambda i: np.nan_to_num(mse[i, 0], nan=np.inf))
        for i, j in combinations(ranked, 2) if len(group) <= _ALL_PAIRS else ((ranked[0], j) for j in ranked[1:]):
            # The first pair names the best of all, which any method that is not yet tuned might overturn.
            untuned = [names[k] for k in (ranked if [i, j] == ranked[:2] else (i, j)) if bests[k].on_edge]
            difference = mse[i] - mse[j]
            is_clear = difference[0] + margin(difference) < 0 and difference[0] < -_ALIKE * mse[j, 0]
            row = {"method": names[i], "other": names[j], "mse": mse[i, 0], "other_mse": mse[j, 0]}
            row |= {"variance": variance[i, 0], "other_variance": variance[j, 0]}
            with np.errstate(all="ignore"):
                row |= _with_errors(difference=difference, ratio=mse[i] / mse[j])
                row |= _with_errors(variance_difference=variance[i] - variance[j])
            row |= {"winner": names[i] if is_clear and not untuned else None, "on_edge": bool(untuned)}
            row["note"] = f"no winner: widen the grid of {' and '.join(untuned)}" if untuned else None
            labels.append(labels_without(cells[i], (*METHOD, "interval", "level")))
            rows.append(row)
    return _table(labels, rows, _COMPARISON)


def selection_table(cells: Sequence[Cell], measurements: Measurements, bests: Sequence[Best]) -> pd.DataFrame:
    """Each rule: what it chose, and what that cost against the best fixed value of the grid on the same noise."""
    mse, summary, labels, rows = measurements.of("mse"), measurements.summary, [], []
    extra = with_errors(measure_columns(cells))
    same_noise = np.where(np.isnan(measurements.paired_mse), mse, measurements.paired_mse)
    fixed = {cells[b.position].without("tuning"): b.position for b in bests if not cells[b.position].selector}
    for position, cell in enumerate(cells):
        if not cell.selector:
            continue
        own = summary.iloc[position]
        row = dict(own[["chosen_low", "chosen_high", "at_limit", "mse", "mse_se"]])
        row |= {"chosen": own[cell.tuning_column], "cell": position}
        row |= own[extra].to_dict()
        if (other := fixed.get(cell.without("tuning"))) is not None:
            row |= {"best_fixed": cells[other].tuning, "best_fixed_mse": mse[other, 0]}
            of_rule, of_fixed = same_noise[position], same_noise[other]
            with np.errstate(all="ignore"):
                row |= _with_errors(loss=of_rule - of_fixed, ratio=of_rule / of_fixed)
        labels.append(cell.labels())
        rows.append(row)
    return _table(labels, rows, [*_SELECTION, *extra])
