"""One sample of a condition with its own fits, along a line, for the pictures of data, truth and fit."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from kreg_sim.analysis.best import Best
from kreg_sim.arrays import Floats, evenly_chosen
from kreg_sim.cores import one_thread
from kreg_sim.errors import InputError
from kreg_sim.scenarios.places import point_of
from kreg_sim.simulation.draws import ESTIMATOR, Streams, replicate_columns
from kreg_sim.smoothing.smoothed import Samples
from kreg_sim.study import Cell, Study

MOST_CONDITIONS, _MOST_STEPS = 100, 60
_LINE_POINTS, _MOST_DATA, _LARGEST_COMPUTED_N = 240, 600, 10**6
_COLUMNS = {"cell": "int64", "part": "str", "x": "float64", "y": "float64"}


class Example(NamedTuple):
    line: Floats  # values of the first column. Any others are held at the study's point, or else at their medians.
    truth: Floats
    fits: dict[int, Floats]  # by row of the summary; none on a cluster, or if n is too large to draw
    data: Floats  # (2, points): x and y of some of the sample, if p is 1


def sample_of(cell: Cell, seed: int, replicate: int = 0) -> tuple[Floats, Floats]:
    columns = replicate_columns(cell, seed, replicate)
    return np.column_stack([columns[f"x{axis + 1}"] for axis in range(cell.p)]), columns["y"]


def fit_of(cell: Cell, seed: int, queries: Floats, replicate: int = 0) -> Floats:
    rng = Streams(seed, cell.n, cell.p).generator(replicate, ESTIMATOR)
    return cell.method.fit(*sample_of(cell, seed, replicate), queries, cell.tuning, rng).values


def steps_of(best: Best) -> list[int]:
    """The condition's cells or, if they are very many, some of them with the best."""
    chosen = {best.position, *evenly_chosen(best.positions, _MOST_STEPS)}
    return [position for position in best.positions if position in chosen]


def example_of(study: Study, best: Best, saved: pd.DataFrame) -> Example | None:
    """Those that rest on a user's code are saved, since a loaded result runs none."""
    rows = saved[saved["cell"].isin(best.positions)]
    if len(rows) or not study.cells[best.position].is_usable:
        return _from_table(rows)
    with suppress(InputError), np.errstate(all="ignore"), one_thread:  # A user's function may fail on this line.
        return _drawn(study, steps_of(best))
    return None


def _drawn(study: Study, positions: list[int]) -> Example:
    cells = [study.cells[position] for position in positions]
    first = cells[0]
    points = _line_through(first)
    line, truth, no_data = points[:, 0], first.true_function.function(points), np.empty((2, 0))
    # A cluster's samples are all to be drawn and fitted there.
    if study.cluster or (first.computed and first.n * first.p > _LARGEST_COMPUTED_N):
        return Example(line, truth, {}, no_data)
    x, y = sample_of(first, study.seed)
    if first.method.linear and first.has_fixed_tuning and not first.estimator.is_own:
        fits = first.method.smooth(Samples.single(x, y), points, [cell.tuning for cell in cells]).fit[0, 0]
    else:
        fits = np.array([fit_of(cell, study.seed, points) for cell in cells])
    shown = evenly_chosen(range(first.n), _MOST_DATA)
    data = np.array([x[shown, 0], y[shown]]) if first.p == 1 else no_data
    return Example(line, truth, dict(zip(positions, fits, strict=True)), data)


def _line_through(cell: Cell) -> Floats:
    low, high = cell.domain.extent
    if isinstance(cell.at, tuple):
        centre = point_of(cell.at, cell.p)[0]
        low, high = min(low, centre[0]), max(high, centre[0])
    else:
        centre = np.median(cell.domain.typical_points(256), axis=0)
    points = np.tile(centre, (_LINE_POINTS, 1))
    points[:, 0] = low + (high - low) * (np.arange(_LINE_POINTS) + 0.5) / _LINE_POINTS
    return points


def example_table(examples: dict[int, Example]) -> pd.DataFrame:
    """Each is given under one of its cells."""
    parts = []
    for position, example in examples.items():
        parts += [(position, "truth", example.line, example.truth), (position, "data", *example.data)]
        parts += [(cell, "fit", example.line, fit) for cell, fit in example.fits.items()]
    tables = [pd.DataFrame(dict(zip(_COLUMNS, part, strict=True))) for part in parts]
    return pd.concat(tables or [pd.DataFrame(columns=list(_COLUMNS))], ignore_index=True).astype(_COLUMNS)


def _from_table(rows: pd.DataFrame) -> Example | None:
    truth, data, fits = (rows[rows["part"] == part] for part in ("truth", "data", "fit"))
    if truth.empty:
        return None
    # Merged results may each bring the same sample.
    truth, data = (part[part["cell"] == truth["cell"].iloc[0]][["x", "y"]].to_numpy().T for part in (truth, data))
    return Example(truth[0], truth[1], {int(cell): fit["y"].to_numpy() for cell, fit in fits.groupby("cell")}, data)
