"""Methods side by side, each at its best tuning. They saw the same draws, so differences are paired."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from kreg_sim.analysis.best import Best, with_left_out
from kreg_sim.analysis.tables import Measurements, label_frame
from kreg_sim.arrays import Floats
from kreg_sim.simulation.decomposition import jackknife_error
from kreg_sim.simulation.study import Cell, Study, describe, grouped

_METHOD_KEYS = ("estimator", "kernel", "selector", "bandwidth", "k")
# With more methods than this, each is compared with the winner alone.
_ALL_PAIRS = 10
# An error that falls more slowly than this in n is taken to be at its floor.
_FLOOR_SLOPE = -0.05


def _without(cell: Cell, keys: Sequence[str]) -> dict[str, Any]:
    return {key: value for key, value in cell.labels().items() if key.split(".")[0] not in keys}


def method_names(cells: Sequence[Cell]) -> list[str]:
    """Each cell's estimator, with whatever else tells the study's methods apart."""
    labels = [{k: v for k, v in c.labels().items() if k.split(".")[0] in _METHOD_KEYS[:3]} for c in cells]
    seen: dict[str, set[Any]] = {}
    for row in labels:
        for key, value in row.items():
            seen.setdefault(key, set()).add(value)
    names = []
    for row in labels:
        telling = {key.split(".")[-1]: value for key, value in row.items() if "." in key and len(seen[key]) > 1}
        parts = [
            row["estimator"],
            row.get("kernel") if len(seen.get("kernel", ())) > 1 else None,
            describe(telling),
            row.get("selector"),
        ]
        names.append(", ".join(part for part in parts if part))
    return names


def _paired(measurements: Measurements, mse: Floats, a: int, b: int) -> list[float]:
    """The difference of two cells' mse and their ratio, each with its standard error."""
    replicates = int(measurements.summary["replicates"].to_numpy()[[a, b]].max())
    with np.errstate(all="ignore"):
        difference, ratio = mse[a] - mse[b], mse[a] / mse[b]
        return [
            difference[0],
            float(jackknife_error(difference[1:], replicates)),
            ratio[0],
            float(jackknife_error(ratio[1:], replicates)),
        ]


def comparison_table(study: Study, measurements: Measurements, bests: Sequence[Best]) -> pd.DataFrame:
    mse, cells = with_left_out(measurements, "mse"), [study.cells[best.position] for best in bests]
    names, labels, rows = method_names(cells), [], []
    for group in grouped(cells, lambda c: (c.truth, c.design, c.noise, c.sigma, c.n, c.p, c.at)).values():
        ranked = sorted(group, key=lambda i: np.nan_to_num(mse[bests[i].position, 0], nan=np.inf))
        for i, j in combinations(ranked, 2) if len(group) <= _ALL_PAIRS else ((ranked[0], j) for j in ranked[1:]):
            a, b = bests[i].position, bests[j].position
            difference, error, ratio, ratio_error = _paired(measurements, mse, a, b)
            winner = names[i] if difference < -2 * error - 1e-9 * mse[b, 0] else None
            labels.append(_without(cells[i], _METHOD_KEYS))
            rows.append(
                [
                    names[i],
                    names[j],
                    mse[a, 0],
                    mse[b, 0],
                    difference,
                    error,
                    ratio,
                    ratio_error,
                    winner,
                    bests[i].on_edge or bests[j].on_edge,
                ]
            )
    columns = [
        "method",
        "other",
        "mse",
        "other_mse",
        "difference",
        "difference_se",
        "ratio",
        "ratio_se",
        "winner",
        "on_edge",
    ]
    return pd.concat([label_frame(labels, ()), pd.DataFrame(rows, columns=columns)], axis=1)


def selection_table(study: Study, measurements: Measurements, bests: Sequence[Best]) -> pd.DataFrame:
    """Each rule: what it chose, and what that cost against the best fixed value of the grid on the same noise."""
    mse, summary, labels, rows = with_left_out(measurements, "mse"), measurements.summary, [], []
    paired = np.where(np.isnan(measurements.paired_mse), mse, measurements.paired_mse)
    fixed = {
        study.cells[b.position]._replace(tuning=None): b.position for b in bests if not study.cells[b.position].selector
    }
    for position, cell in enumerate(study.cells):
        if cell.selector:
            own, other = summary.iloc[position], fixed.get(cell._replace(tuning=None))
            against = (
                [math.nan] * 6
                if other is None
                else [study.cells[other].tuning, mse[other, 0], *_paired(measurements, paired, position, other)]
            )
            labels.append(cell.labels())
            rows.append(
                [
                    own[cell.tuning_key],
                    *own[["chosen_low", "chosen_high", "at_limit", "mse", "mse_se"]],
                    *against,
                    position,
                ]
            )
    columns = [
        "chosen",
        "chosen_low",
        "chosen_high",
        "at_limit",
        "mse",
        "mse_se",
        "best_fixed",
        "best_fixed_mse",
        "loss",
        "loss_se",
        "ratio",
        "ratio_se",
        "cell",
    ]
    return pd.concat([label_frame(labels, ()), pd.DataFrame(rows, columns=columns)], axis=1)


def required_n_table(study: Study, measurements: Measurements, bests: Sequence[Best]) -> pd.DataFrame:
    """The n at which each method's best mse reaches the target, on the log-log line through the two nearest
    sample sizes, or beyond them through the last three."""
    cells, labels, rows = [study.cells[best.position] for best in bests], [], []
    names, replicates = method_names(cells), int(measurements.summary["replicates"].max())
    for group in grouped(cells, lambda cell: cell._replace(n=0, tuning=cell.selector)).values():
        group = sorted((i for i in group if (bests[i].mse > 0).all()), key=lambda i: cells[i].n)
        if len(group) < 2:
            continue
        log_n, excess = np.log([cells[i].n for i in group]), np.log([bests[i].mse / study.target_mse for i in group])
        reached = np.flatnonzero(excess[:, 0] <= 0)
        extrapolated = len(reached) == 0 or reached[0] == 0
        used = (
            slice(-3, None)
            if len(reached) == 0
            else slice(3)
            if extrapolated
            else slice(reached[0] - 1, reached[0] + 1)
        )
        slope, intercept = np.polyfit(log_n[used], excess[used], 1)
        if extrapolated and slope[0] + 2 * jackknife_error(slope[1:], replicates) > _FLOOR_SLOPE:
            sizes, note = (
                [math.nan] * 3,
                "the error does not fall with n" if len(reached) == 0 else "reached at every n",
            )
        else:
            crossing = -intercept / slope
            margin = 2 * jackknife_error(crossing[1:], replicates)
            sizes = np.exp(np.clip(crossing[0] + np.array([0, -margin, margin]), 0, 700)).tolist()
            note = "best tuning on the edge of the grid" if any(bests[i].on_edge for i in group[used]) else ""
        labels.append(_without(cells[group[0]], ("n", "bandwidth", "k")))
        rows.append([names[group[0]], study.target_mse, *sizes, bool(extrapolated), slope[0], note or None])
    columns = [
        "method",
        "target_mse",
        "required_n",
        "required_n_low",
        "required_n_high",
        "extrapolated",
        "slope",
        "note",
    ]
    return pd.concat([label_frame(labels, ()), pd.DataFrame(rows, columns=columns)], axis=1)
