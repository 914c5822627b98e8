"""From blocks' moments to the summary and pointwise tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kreg_sim.analysis.tails import tail_risk
from kreg_sim.analysis.theory import Theory, at_points, theory_of
from kreg_sim.arrays import Floats
from kreg_sim.simulation.blocks import Block, Members, block_of, members_of
from kreg_sim.simulation.decomposition import QUANTITIES, Decomposition
from kreg_sim.simulation.jackknife import GROUPS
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
_ROWS_AT_ONCE = 50_000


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
    """Row i of `summary` and of `estimates` is cell i of the study."""

    summary: pd.DataFrame
    estimates: Floats  # (cells, quantities, 1 + groups), as jackknife.py has them
    paired_mse: Floats  # (cells, 1 + groups): on the noise that a rule beside the cell saw; else NaN
    failures: pd.DataFrame  # cell, replicate, message
    choices: pd.DataFrame  # cell, replicate, chosen
    curves: pd.DataFrame  # cell, replicate, tried, criterion

    def of(self, quantity: str) -> Floats:
        """(cells, 1 + groups)."""
        return self.estimates[:, QUANTITIES.index(quantity)]


def decompositions(study: Study, blocks: list[Block], store: Store, of_twins: bool = False) -> Iterator[Decomposition]:
    """A block may serve any number of sigmas, so its cells come some at a time."""
    for block, members in zip(blocks, members_of(study, blocks, of_twins), strict=True):
        if members.positions:
            tally = store.get(block)
            assert tally is not None and tally.pointwise is not None
            step = max(1, _ROWS_AT_ONCE // max(len(tally.pointwise.x), GROUPS))
            for first in range(0, len(members.positions), step):
                some = Members(*(field[first : first + step] for field in members))
                yield Decomposition(block, tally, some, np.array([study.cells[i].sigma for i in some.positions]))


def _alike_theories(cells: list[Cell]) -> Iterator[tuple[list[int], Theory, Floats, Floats]]:
    """For cells of one block: the rows that share a theory, and that theory, their tunings and their sigma^2."""
    for rows in grouped(cells, lambda cell: (cell.truth, cell.noise)).values():
        if (theory := theory_of(cells[rows[0]])) is not None:
            tunings = np.array([cells[i].tuning for i in rows], float)
            yield rows, theory, tunings, np.array([cells[i].sigma ** 2 for i in rows])


def _average_theory(cells: list[Cell]) -> dict[str, Floats]:
    """(cells,)."""
    columns = {name: np.full(len(cells), np.nan) for name in (*THEORY, "bias2_bound", "variance_bound")}
    n, p = cells[0].n, cells[0].p
    for rows, theory, h, sigma2 in _alike_theories(cells):
        distinct, inverse = np.unique(h, return_inverse=True)
        columns["bias2_theory"][rows] = (theory.bias2(distinct, n) @ theory.weights)[inverse]
        columns["variance_theory"][rows] = sigma2 * (theory.variance(distinct, n) @ theory.weights)[inverse]
        with np.errstate(all="ignore"):
            columns["bias2_bound"][rows] = theory.bound[0] * h**2
            columns["variance_bound"][rows] = sigma2 * theory.bound[1] / (n * h**p)
    return columns


def _pointwise_theory(cells: list[Cell], x: Floats) -> dict[str, Floats]:
    """(cells, points)."""
    columns, n = {name: np.full((len(cells), len(x)), np.nan) for name in THEORY}, cells[0].n
    for rows, theory, tunings, sigma2 in _alike_theories(cells):
        distinct, inverse = np.unique(tunings, return_inverse=True)
        here = at_points(theory, x)
        columns["bias2_theory"][rows] = here.bias2(distinct, n)[inverse]
        columns["variance_theory"][rows] = sigma2[:, None] * here.variance(distinct, n)[inverse]
    return columns


def _counts(part: Decomposition) -> dict[str, Floats]:
    tally, members = part.tally, part.members
    failed = np.bincount([failure.signal for failure in tally.failures], minlength=len(part.block.signals))
    counts = {
        "unconverged": tally.unconverged[members.tunings] / tally.count,
        "failures": failed[members.signals] * 1.0,
        "replicates": np.full(len(members.positions), float(tally.count)),
    }
    if len(tally.choices):
        chosen, at_limit = tally.choices.T
        counts["chosen_low"], counts["chosen"], counts["chosen_high"] = np.quantile(chosen, [0.25, 0.5, 0.75])
        counts["at_limit"] = at_limit.mean()
    return counts


def tail_risks(study: Study, summary: pd.DataFrame) -> pd.Series:
    risks = [
        tail_risk(cell, bandwidth, block_of(cell, study.sample_noise).sampled)
        for cell, bandwidth in zip(study.cells, summary["bandwidth"], strict=True)
    ]
    return pd.Series(risks, dtype="str").where(pd.notna(risks))


def _summary(study: Study, columns: dict[str, Floats]) -> pd.DataFrame:
    summary, chosen = label_frame([cell.labels() for cell in study.cells]), columns.pop("chosen")
    for key in ("bandwidth", "k"):
        summary[key] = summary[key].where([not (c.selector and c.tuning_key == key) for c in study.cells], chosen)
    settings = {"queries": [1 if isinstance(c.at, tuple) else study.queries for c in study.cells], "seed": study.seed}
    numbers = pd.DataFrame(columns | settings).astype({"failures": int, "replicates": int})
    summary = pd.concat([summary, numbers], axis=1).assign(tail_risk=tail_risks(study, summary))
    if study.precision:
        summary["precise"] = is_precise(summary["mse"], summary["mse_se"], study.precision) & summary["mse"].notna()
    return summary


def measure(study: Study, blocks: list[Block], store: Store) -> Measurements:
    count = len(study.cells)
    columns = {name: np.full(count, np.nan) for name in (*_SUMMARY, "chosen")}
    estimates = np.empty((count, len(QUANTITIES), 1 + GROUPS))
    failures: list[tuple[int, int, str]] = []
    choices, curves = [np.empty((0, 3))], [np.empty((0, 4))]
    for part in decompositions(study, blocks, store):
        rows, tally = part.members.positions, part.tally
        estimates[rows] = np.stack([part.estimates[name] for name in QUANTITIES], axis=1)
        for name, values in (part.summary() | _average_theory([study.cells[i] for i in rows]) | _counts(part)).items():
            columns[name][rows] = values
        for row, signal in zip(rows, part.members.signals, strict=True) if tally.failures else ():
            failures += [(row, f.replicate, f.message) for f in tally.failures if f.signal == signal]
        if len(chosen := tally.choices[:, 0]):
            choices.append(np.column_stack([np.full(len(chosen), rows[0]), np.arange(len(chosen)), chosen]))
            curves.append(np.column_stack([np.full(len(tally.curves), rows[0]), tally.curves]))
    paired_mse = np.full((count, 1 + GROUPS), np.nan)
    for part in decompositions(study, blocks, store, of_twins=True):
        paired_mse[part.members.positions] = part.estimates["mse"]
    integers = {"cell": int, "replicate": int}
    return Measurements(
        _summary(study, columns),
        estimates,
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
        assert part.tally.pointwise is not None
        rows, x = part.members.positions, part.tally.pointwise.x
        values = part.pointwise() | _pointwise_theory([study.cells[i] for i in rows], x)
        piece = {"cell": np.repeat(rows, len(x)), "query": np.tile(np.arange(len(x)), len(rows))}
        for axis in range(axes):
            piece[f"x{axis + 1}"] = np.tile(x[:, axis] if axis < x.shape[1] else np.full(len(x), np.nan), len(rows))
        waiting.append(piece | {name: values[name].ravel() for name in ("true_value", "mean_fit", *MEASURED, *THEORY)})
        if (size := size + len(rows) * len(x)) >= _ROWS_AT_ONCE:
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
