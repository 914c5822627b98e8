"""From blocks' moments to the summary and pointwise tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from kreg_sim.analysis import exact
from kreg_sim.analysis.predictions import IN_THE_SUMMARY
from kreg_sim.arrays import Floats
from kreg_sim.jackknife import GROUPS, as_columns, with_errors
from kreg_sim.methods import TUNINGS
from kreg_sim.simulation.blocks import Block
from kreg_sim.simulation.decomposition import QUANTITIES, Decomposition
from kreg_sim.simulation.planning import Members, members_of
from kreg_sim.simulation.runner import is_precise
from kreg_sim.simulation.stores import Store
from kreg_sim.simulation.tally import Tally
from kreg_sim.study import KEYS, USUAL_KEYS, Cell, Study

MEASURED = (*with_errors(QUANTITIES), "noise_variance", "degenerate")
_DIAGNOSTICS = (
    "effective_points", "largest_share", "unconverged", "chosen_low", "chosen_high", "at_limit", "failures",
    "replicates",
)  # fmt: skip
RESERVED = (
    *exact.COLUMNS,
    *KEYS,
    *MEASURED,
    *IN_THE_SUMMARY,
    *_DIAGNOSTICS,
    "chosen",
    "queries",
    "seed",
    "tail_risk",
    "precise",
    "cell",
    "method",
    "on_edge",
)
ROWS_AT_ONCE = 50_000


def label_frame(labels: Sequence[dict[str, Any]], always: Sequence[str] = USUAL_KEYS) -> pd.DataFrame:
    """Labels as columns in the order of the keys, each option's parameters after its group."""
    names = dict.fromkeys([*always, *(name for row in labels for name in row)])
    columns = {}
    for name in sorted(names, key=lambda name: KEYS.index(name.split(".")[0])):
        values = [row.get(name) for row in labels]
        kinds = {type(value) for value in values}
        if name in TUNINGS or (kinds & {int, float} and kinds <= {int, float, type(None)}):
            columns[name] = pd.Series(values, dtype="int64" if kinds == {int} and name not in TUNINGS else float)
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
    exact: Floats  # as `estimates`, from the formulas; NaN where there is none
    surveys: pd.DataFrame = field(default_factory=pd.DataFrame)  # as surveys.py saved them
    laws: pd.DataFrame = field(default_factory=pd.DataFrame)  # as predictions.py saved them
    examples: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["cell", "part"]))  # examples.py

    def of(self, quantity: str) -> Floats:
        """(cells, 1 + groups)."""
        return self.estimates[:, QUANTITIES.index(quantity)]


def decompositions(
    study: Study, blocks: list[Block], store: Store, on_a_rules_noise: bool = False
) -> Iterator[Decomposition]:
    """A block may serve any number of sigmas, so its cells come some at a time."""
    for block, members in zip(blocks, members_of(study, blocks, on_a_rules_noise), strict=True):
        if members.positions:
            tally = store.get(block)
            assert tally is not None
            step = max(1, ROWS_AT_ONCE // max(len(tally.x), GROUPS))
            for first in range(0, len(members.positions), step):
                yield Decomposition(block, tally, Members._make(part[first : first + step] for part in members))


def measure_columns(cells: Sequence[Cell]) -> list[str]:
    """Those that the cells' measures add to the summary."""
    measures = dict.fromkeys(measure for cell in cells for measure in cell.measures)
    return list(dict.fromkeys(column for measure in measures for column in measure.part.columns))


def _counts(part: Decomposition) -> dict[str, Floats]:
    tally, members = part.tally, part.members
    failed = np.bincount([failure.response for failure in tally.failures], minlength=len(part.block.responses))
    counts = {
        "unconverged": tally.unconverged[members.tunings] / tally.count,
        "failures": failed[members.responses] * 1.0,
        "replicates": np.full(len(members.positions), float(tally.count)),
    }
    if len(tally.choices):
        chosen, at_limit = tally.choices.reshape(tally.count, -1, 2)[:, members.tunings].T
        counts["chosen_low"], counts["chosen"], counts["chosen_high"] = np.quantile(chosen, [0.25, 0.5, 0.75], axis=1)
        counts["at_limit"] = at_limit.mean(axis=1)
    return counts


def _of_one_rule(tally: Tally, position: int) -> tuple[Floats, Floats]:
    """The rows (replicate, value chosen), and the rows (replicate, value tried, criterion)."""
    rules = len(tally.choices) // tally.count
    replicates, positions = np.divmod(tally.curves[:, 0], rules)
    curves = np.column_stack([replicates, tally.curves[:, 1:]])[positions == position]
    return np.column_stack([np.arange(tally.count), tally.choices[position::rules, 0]]), curves


def key_frame(cells: Sequence[Cell], chosen: Floats) -> pd.DataFrame:
    """Under a rule, the tuning's column has the value that it typically chose."""
    labels = [cell.labels() for cell in cells]
    for row, cell in enumerate(cells):
        if cell.selector:
            labels[row][str(cell.tuning_column)] = float(chosen[row])
    return label_frame(labels)


def _summary(study: Study, columns: dict[str, Floats]) -> pd.DataFrame:
    keys = key_frame(study.cells, columns.pop("chosen"))
    settings = {"queries": [1 if isinstance(c.at, tuple) else study.queries for c in study.cells], "seed": study.seed}
    numbers = pd.DataFrame(columns | settings).astype({"failures": int, "replicates": int})
    summary = pd.concat([keys, numbers], axis=1).assign(tail_risk=None)
    if study.precision:
        summary["precise"] = is_precise(summary["mse"], summary["mse_se"], study.precision) & summary["mse"].notna()
    return summary


def _add_exact_values(study: Study, columns: dict[str, Floats], estimates: Floats) -> Floats:
    """They stand beside the measurements and, for a cell that is computed, in their place."""
    found, computed = exact.exact_values(study), np.array([cell.computed for cell in study.cells])
    columns |= as_columns({f"{name}_exact": found[name] for name in exact.SHOWN})
    in_their_place = as_columns({name: found[name] for name in QUANTITIES}) | {
        "noise_variance": found["noise_variance"][:, 0],
        "degenerate": found["degenerate"][:, 0].clip(0, 1),
        "effective_points": 1 / found["unit"][:, 0],
    }
    for name, values in (in_their_place | dict.fromkeys(("failures", "replicates", "unconverged"), 0)).items():
        columns[name] = np.where(computed, values, columns[name])
    exact_estimates = np.stack([found[name] for name in QUANTITIES], axis=1)
    estimates[computed] = exact_estimates[computed]
    return exact_estimates


def measure(study: Study, blocks: list[Block], store: Store) -> Measurements:
    """The summary's theory columns are left empty."""
    count = len(study.cells)
    extra = with_errors(measure_columns(study.cells))
    columns = {
        name: np.full(count, np.nan)
        for name in (*MEASURED, *extra, *exact.COLUMNS, *IN_THE_SUMMARY, *_DIAGNOSTICS, "chosen")
    }
    estimates = np.empty((count, len(QUANTITIES), 1 + GROUPS))
    failures: list[tuple[int, int, str]] = []
    choices, curves = [np.empty((0, 3))], [np.empty((0, 4))]
    for part in decompositions(study, blocks, store):
        rows, tally = part.members.positions, part.tally
        estimates[rows] = np.stack([part.estimates[name] for name in QUANTITIES], axis=1)
        for name, values in (part.summary() | _counts(part)).items():
            columns[name][rows] = values
        for row, response in zip(rows, part.members.responses, strict=True) if tally.failures else ():
            failures += [(row, f.replicate, f.message) for f in tally.failures if f.response == response]
        for row, rule in zip(rows, part.members.tunings, strict=True) if len(tally.choices) else ():
            chosen, curve = _of_one_rule(tally, rule)
            choices.append(np.insert(chosen, 0, row, axis=1))
            curves.append(np.insert(curve, 0, row, axis=1))
    exact_estimates = _add_exact_values(study, columns, estimates)
    paired_mse = np.full((count, 1 + GROUPS), np.nan)
    for part in decompositions(study, blocks, store, on_a_rules_noise=True):
        paired_mse[part.members.positions] = part.estimates["mse"]
    integers = {"cell": int, "replicate": int}
    return Measurements(
        _summary(study, columns),
        estimates,
        paired_mse,
        pd.DataFrame(sorted(failures), columns=["cell", "replicate", "message"]).astype(integers),
        pd.DataFrame(np.concatenate(choices), columns=["cell", "replicate", "chosen"]).astype(integers),
        pd.DataFrame(np.concatenate(curves), columns=["cell", "replicate", "tried", "criterion"]).astype(integers),
        exact_estimates,
    )


def key_columns(table: pd.DataFrame) -> list[str]:
    return [name for name in table.columns if name.split(".")[0] in KEYS]


def labelled(numbers: pd.DataFrame, summary: pd.DataFrame) -> pd.DataFrame:
    """Rows that name a `cell`, with that cell's keys in front. Words are categories, which keeps them small."""
    keys = summary[key_columns(summary)]
    keys = keys.astype({name: "category" for name in keys if not pd.api.types.is_numeric_dtype(keys[name])})
    return pd.concat(
        [keys.take(numbers["cell"].to_numpy()).reset_index(drop=True), numbers.reset_index(drop=True)], axis=1
    )
