"""From blocks' moments to the summary and pointwise tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kreg_sim.analysis.theory import theory_of
from kreg_sim.arrays import Floats
from kreg_sim.simulation.blocks import Block, members_of
from kreg_sim.simulation.decomposition import QUANTITIES, Decomposition
from kreg_sim.simulation.moments import GROUPS
from kreg_sim.simulation.runner import is_precise
from kreg_sim.simulation.stores import Store
from kreg_sim.simulation.study import Cell, Study, grouped

KEYS = ("truth", "design", "noise", "sigma", "n", "p", "estimator", "kernel", "bandwidth", "k", "selector", "at")
MEASURED = (*(name + suffix for name in QUANTITIES for suffix in ("", "_se")), "noise_variance", "degenerate")
THEORY = ("bias2_theory", "variance_theory")
_SUMMARY = (
    *MEASURED, *THEORY, "bias2_bound", "variance_bound", "effective_points", "largest_share", "unconverged",
    "chosen_low", "chosen_high", "at_limit", "failures", "replicates",
)  # fmt: skip
_ROWS_AT_ONCE = 100_000


def label_frame(labels: Sequence[dict[str, Any]], always: Sequence[str] = KEYS) -> pd.DataFrame:
    """Labels as columns in the order of the keys, each option's parameters after its group."""
    names = dict.fromkeys([*always, *(name for row in labels for name in row)])
    columns = {}
    for name in sorted(names, key=lambda name: KEYS.index(name.split(".")[0])):
        values = [row.get(name) for row in labels]
        kinds = {type(value) for value in values} - {type(None)}
        if name in ("bandwidth", "k") or (kinds and kinds <= {int, float}):
            columns[name] = pd.Series(
                values, dtype="int64" if kinds == {int} and None not in values and name != "k" else float
            )
        else:
            columns[name] = pd.Series([None if value is None else str(value) for value in values])
    return pd.DataFrame(columns)


@dataclass(frozen=True)
class Measurements:
    """Row i of `summary` and of `left_out` is cell i of the study."""

    summary: pd.DataFrame
    left_out: Floats  # (cells, quantities, groups)
    paired_mse: Floats  # (cells, 1 + groups): on the noise that a rule beside the cell saw; else NaN
    failures: pd.DataFrame  # cell, replicate, message
    choices: pd.DataFrame  # cell, replicate, chosen
    curves: pd.DataFrame  # cell, replicate, tried, criterion


def decompositions(study: Study, blocks: list[Block], store: Store, of_twins: bool = False) -> Iterator[Decomposition]:
    for block, members in zip(blocks, members_of(study, blocks, of_twins), strict=True):
        if members.positions:
            moments = store.get(block)
            assert moments is not None
            yield Decomposition(block, moments, members, np.array([study.cells[i].sigma for i in members.positions]))


def _theory_columns(cells: list[Cell], queries: int, width: int) -> dict[str, Floats]:
    """(cells, queries), for cells of one block."""
    columns = {name: np.full((len(cells), width), np.nan) for name in (*THEORY, "bias2_bound", "variance_bound")}
    for rows in grouped(cells, lambda cell: (cell.truth, cell.noise)).values():
        first = cells[rows[0]]
        if (theory := theory_of(first, queries)) is None:
            continue
        tunings, inverse = np.unique(np.array([cells[i].tuning for i in rows], float), return_inverse=True)
        scale, h = np.array([[cells[i].sigma ** 2] for i in rows]), tunings[inverse, None]
        columns["bias2_theory"][rows] = theory.bias2(tunings, first.n)[inverse]
        columns["variance_theory"][rows] = scale * theory.variance(tunings, first.n)[inverse]
        with np.errstate(all="ignore"):
            columns["bias2_bound"][rows] = theory.bound[0] * h**2
            columns["variance_bound"][rows] = scale * theory.bound[1] / (first.n * h**first.p)
    return columns


def measure(study: Study, blocks: list[Block], store: Store) -> Measurements:
    count = len(study.cells)
    columns = {name: np.full(count, np.nan) for name in (*_SUMMARY, "chosen")}
    left_out = np.empty((count, len(QUANTITIES), GROUPS))
    failures: list[tuple[int, int, str]] = []
    choices, curves = [np.empty((0, 3))], [np.empty((0, 4))]
    for part in decompositions(study, blocks, store):
        rows, moments = part.members.positions, part.moments
        values, left_out[rows] = part.averages()
        theory = _theory_columns([study.cells[i] for i in rows], study.queries, len(moments.queries))
        values |= {name: value.mean(axis=1) for name, value in theory.items()}
        with np.errstate(divide="ignore"):
            values["effective_points"] = 1 / values["unit_variance"]
        values["unconverged"] = moments.unconverged[part.members.tunings] / moments.count
        failed = np.bincount([failure.signal for failure in moments.failures], minlength=len(part.block.signals))
        values["failures"], values["replicates"] = failed[part.members.signals] * 1.0, np.full(len(rows), moments.count)
        for row, signal in zip(rows, part.members.signals, strict=True) if moments.failures else ():
            failures += [(row, f.replicate, f.message) for f in moments.failures if f.signal == signal]
        if len(moments.choices):
            chosen, at_limit = moments.choices.T
            values["chosen_low"], values["chosen"], values["chosen_high"] = np.quantile(chosen, [0.25, 0.5, 0.75])
            values["at_limit"] = at_limit.mean()
            choices.append(np.column_stack([np.full(len(chosen), rows[0]), np.arange(len(chosen)), chosen]))
            curves.append(np.column_stack([np.full(len(moments.curves), rows[0]), moments.curves]))
        for name in columns.keys() & values.keys():
            columns[name][rows] = values[name]
    paired_mse = np.full((count, 1 + GROUPS), np.nan)
    for part in decompositions(study, blocks, store, of_twins=True):
        values, without = part.averages()
        paired_mse[part.members.positions] = np.column_stack([values["mse"], without[:, QUANTITIES.index("mse")]])
    summary = label_frame([cell.labels() for cell in study.cells])
    chosen = columns.pop("chosen")
    for key in ("bandwidth", "k"):
        summary[key] = summary[key].where([not (c.selector and c.tuning_key == key) for c in study.cells], chosen)
    settings = {"queries": [1 if isinstance(c.at, tuple) else study.queries for c in study.cells], "seed": study.seed}
    summary = pd.concat(
        [summary, pd.DataFrame(columns | settings).astype({"failures": int, "replicates": int})], axis=1
    )
    if study.precision:
        summary["precise"] = is_precise(summary["mse"], summary["mse_se"], study.precision) & summary["mse"].notna()
    integers = {"cell": int, "replicate": int}
    return Measurements(
        summary,
        left_out,
        paired_mse,
        pd.DataFrame(sorted(failures), columns=["cell", "replicate", "message"]).astype(integers),
        pd.DataFrame(np.concatenate(choices), columns=["cell", "replicate", "chosen"]).astype(integers),
        pd.DataFrame(np.concatenate(curves), columns=["cell", "replicate", "tried", "criterion"]).astype(integers),
    )


def pointwise_numbers(study: Study, blocks: list[Block], store: Store) -> Iterator[pd.DataFrame]:
    """The pointwise table without its labels, in pieces."""
    axes = max(cell.p for cell in study.cells)
    waiting: list[dict[str, Any]] = []

    def joined() -> pd.DataFrame:
        return pd.DataFrame(
            {name: np.concatenate([piece[name] for piece in waiting]) for name in waiting[0]}, copy=False
        )

    size = 0
    for part in decompositions(study, blocks, store):
        rows, (count, p) = part.members.positions, part.moments.queries.shape
        values = part.pointwise() | _theory_columns([study.cells[i] for i in rows], study.queries, count)
        piece = {"cell": np.repeat(rows, count), "query": np.tile(np.arange(count), len(rows))}
        for axis in range(axes):
            piece[f"x{axis + 1}"] = np.tile(
                part.moments.queries[:, axis] if axis < p else np.full(count, np.nan), len(rows)
            )
        piece |= {"true_value": values["truth"].ravel()} | {
            name: values[name].ravel() for name in ("mean_fit", *MEASURED, *THEORY)
        }
        waiting.append(piece)
        if (size := size + len(rows) * count) >= _ROWS_AT_ONCE:
            yield joined()
            waiting, size = [], 0
    if waiting:
        yield joined()


def key_columns(table: pd.DataFrame) -> list[str]:
    return [name for name in table.columns if name.split(".")[0] in KEYS]


def labelled(numbers: pd.DataFrame, summary: pd.DataFrame) -> pd.DataFrame:
    """Rows that name a `cell`, with that cell's keys in front. Words are categories, which keeps them small."""
    keys = summary[key_columns(summary)]
    keys = keys.astype({name: "category" for name in keys if not pd.api.types.is_numeric_dtype(keys[name])})
    return pd.concat(
        [keys.take(numbers["cell"].to_numpy()).reset_index(drop=True), numbers.reset_index(drop=True)], axis=1
    )
