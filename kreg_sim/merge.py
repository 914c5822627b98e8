"""Several results of one experiment as one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from kreg_sim.analysis.tables import Measurements, key_columns, key_frame
from kreg_sim.config.documents import parse_yaml, yaml_text
from kreg_sim.continuation import what_changed
from kreg_sim.errors import InputError
from kreg_sim.folder import new_about
from kreg_sim.result import Result
from kreg_sim.simulation.extension import WHAT_TO_DO, check_same_experiment
from kreg_sim.simulation.probes import changed_block
from kreg_sim.simulation.workers import workers_for
from kreg_sim.study import SWEPT, Cell


def merge(results: Sequence[Result], command: str) -> Result:
    """A cell that stands in several has the same draws in each, so the one with most replicates is kept."""
    about = new_about(command)
    _check_mergeable(results, about)
    about |= {key: results[0].about.get(key) for key in ("code", "versions")}  # Those that made the numbers.
    cells = [cell for result in results for cell in result.study.cells]
    starts = np.cumsum([0, *(len(result.study.cells) for result in results)])[:-1]
    parts = [result.measured for result in results]
    summary = pd.concat([part.summary for part in parts], ignore_index=True)
    replicates, chosen = summary["replicates"].to_numpy(), dict[Cell, int]()
    for row, cell in enumerate(cells):
        if replicates[row] > replicates[chosen.setdefault(cell.identity(), row)]:
            chosen[cell.identity()] = row
    rows = list(chosen.values())
    renumbered = np.full(len(cells), -1)
    renumbered[rows] = np.arange(len(rows))

    def kept(table: pd.DataFrame, start: int) -> pd.DataFrame:
        table = table.assign(cell=renumbered[table["cell"] + start])
        return table[table["cell"] >= 0]

    def joined(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(map(kept, tables, starts), ignore_index=True)

    def pointwise() -> Iterator[pd.DataFrame]:
        axes = [f"x{axis + 1}" for axis in range(max(cell.p for cell in cells))]
        for result, start in zip(results, starts, strict=True):
            for piece in result.pointwise_numbers():
                rest = [name for name in piece.columns[2:] if name not in axes]
                yield kept(piece, start).reindex(columns=["cell", "query", *axes, *rest])

    summary = summary.iloc[rows].reset_index(drop=True)
    keys = key_frame([cells[row] for row in rows], np.concatenate([result.tuning_values for result in results])[rows])
    laws = pd.concat([part.laws.reindex(part.summary.index) for part in parts])
    measurements = Measurements(
        summary=pd.concat([keys, summary.drop(columns=[*key_columns(summary), "precise"], errors="ignore")], axis=1),
        estimates=np.concatenate([part.estimates for part in parts])[rows],
        paired_mse=np.concatenate([part.paired_mse for part in parts])[rows],
        exact=np.concatenate([part.exact for part in parts])[rows],
        laws=laws.iloc[rows].reset_index(drop=True),
        failures=joined(part.failures for part in parts),
        choices=joined(part.choices for part in parts),
        curves=joined(part.curves for part in parts),
        examples=joined(result.own_examples for result in results),
        surveys=pd.concat([part.surveys for part in parts]).drop_duplicates(["survey", "n", "value"]),
    )
    studies = [result.study for result in results]
    checks = {repr(check): check for study in studies for check in study.checks}
    study = replace(
        studies[0],
        name="merged",
        cells=tuple(cells[row] for row in rows),
        skipped=tuple(dict.fromkeys(entry for study in studies for entry in study.skipped)),
        checks=tuple(checks.values()),
        precision=None,
        unused_keys=(),
        fingerprints={key: value for study in studies for key, value in study.fingerprints.items()},
        config=_merged_config([study.config for study in studies]),
    )
    about["merged"] = [str(result.folder) for result in results]
    if any(result.is_unfinished for result in results):
        about["merged_unfinished"] = True
    if notes := [f"{result.folder}: {note}" for result in results for note in result.about.get("notes", [])]:
        about["notes"] = notes
    return Result(study, measurements, pointwise, about, blocks=[], store={})


def _check_mergeable(results: Sequence[Result], about: dict[str, Any]) -> None:
    """A user's functions are compared by what each folder saved of them, since merging runs none."""
    for earlier, later in combinations(results, 2):
        try:
            check_same_experiment(earlier.study, later.study)
        except InputError as error:
            raise InputError(f"{later.folder} and {earlier.folder} are not the same experiment: {error}") from None
    if results[0].study.fixed_points:  # Format 1 saved nothing to probe.
        return
    confirmed = [_is_confirmed(result, about) for result in results]
    makers = {(result.about["code"], result.about["versions"]["numpy"]) for result in results}
    if not all(confirmed) and len(makers) > 1:
        raise InputError(
            f"{results[confirmed.index(False)].folder} and the others were made by different versions of kreg_sim or "
            "NumPy, and it cannot be recomputed here; run each study again into its own folder, which checks it"
        )


def _is_confirmed(result: Result, about: dict[str, Any]) -> bool:
    """Whether all of it could be probed. What can be must come out as it was saved."""
    built_in = [block for block in result.blocks if not block.has_own_parts and result.store.get(block)]
    with workers_for(None) as workers:
        if block := changed_block(result.study, built_in, result.store, workers):
            raise InputError(f"in {result.folder}, {what_changed(block, result.about, about)}; {WHAT_TO_DO}")
    return len(built_in) == len(result.blocks) > 0


def _merged_config(configs: list[str]) -> str:
    documents = [parse_yaml(config) for config in configs]
    merged = {key: value for key, value in documents[0].items() if key not in SWEPT}
    merged["replicates"] = max(document["replicates"] for document in documents)
    merged["checks"] = [check for document in documents for check in document["checks"]]
    merged["grids"] = [
        grid for d in documents for grid in d.get("grids") or [{key: d[key] for key in SWEPT if key in d}]
    ]
    return yaml_text(merged)
