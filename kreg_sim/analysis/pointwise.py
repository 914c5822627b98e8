"""The pointwise table without its labels, in pieces."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from kreg_sim.analysis import exact
from kreg_sim.analysis.predictions import LEADING, pointwise_theory
from kreg_sim.analysis.tables import MEASURED, ROWS_AT_ONCE, decompositions
from kreg_sim.arrays import Floats
from kreg_sim.jackknife import as_columns
from kreg_sim.simulation.blocks import Block, Response
from kreg_sim.simulation.planning import block_of
from kreg_sim.simulation.stores import Store
from kreg_sim.study import Study

Part = tuple[list[int], Floats, dict[str, Floats]]  # some cells, their points, and their columns (cells, points)


def pointwise_numbers(study: Study, blocks: list[Block], store: Store) -> Iterator[pd.DataFrame]:
    axes = max(cell.p for cell in study.cells)
    waiting: list[dict[str, Floats]] = []

    def joined() -> pd.DataFrame:
        columns = {name: np.concatenate([piece[name] for piece in waiting]) for name in waiting[0]}
        return pd.DataFrame(columns, copy=False)

    size = 0
    for rows, x, values in chain(_simulated(study, blocks, store), _computed(study)):
        values |= pointwise_theory([study.cells[i] for i in rows], x)
        piece: dict[str, Floats] = {"cell": np.repeat(rows, len(x)), "query": np.tile(np.arange(len(x)), len(rows))}  # type: ignore[dict-item]
        for axis in range(axes):
            piece[f"x{axis + 1}"] = np.tile(x[:, axis] if axis < x.shape[1] else np.full(len(x), np.nan), len(rows))
        waiting.append(piece | {name: values[name].ravel() for name in ("true_value", "mean_fit", *MEASURED, *LEADING)})
        if (size := size + len(rows) * len(x)) >= ROWS_AT_ONCE:
            yield joined()
            waiting, size = [], 0
    if waiting:
        yield joined()


def _simulated(study: Study, blocks: list[Block], store: Store) -> Iterator[Part]:
    for part in decompositions(study, blocks, store):
        yield part.members.positions, part.tally.x, part.pointwise()


def _computed(study: Study) -> Iterator[Part]:
    for request in exact.requests(study, [row for row, cell in enumerate(study.cells) if cell.computed]):
        cell, problem = study.cells[request.rows[0]], request.problem
        x = block_of(study, cell, Response(cell.truth, cell.noise, None)).shared_points
        if not isinstance(cell.at, tuple):
            problem = replace(problem, setting=problem.setting.at_points(x), at_each_query=True)
        found, truth = exact.solve(problem), cell.true_function.function(x)
        step = max(1, ROWS_AT_ONCE // len(x))
        for first in range(0, len(request.rows), step):
            some = request._replace(rows=request.rows[first : first + step])
            columns = as_columns(some.of_cells(study.cells, found))
            columns["true_value"] = np.tile(truth, (len(some.rows), 1))
            yield some.rows, x, columns | {"mean_fit": truth + columns["bias"]}
