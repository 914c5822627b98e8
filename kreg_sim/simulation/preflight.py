"""What can be known before a study runs: its cost, and whether the user's functions work."""

import multiprocessing
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from joblib import cpu_count

from kreg_sim.cores import may_fork
from kreg_sim.errors import InputError, one_line
from kreg_sim.jackknife import GROUPS
from kreg_sim.scenarios.truths import TRUTHS
from kreg_sim.simulation.blocks import Block
from kreg_sim.simulation.draws import replicate_columns
from kreg_sim.simulation.fitting import Fitter
from kreg_sim.simulation.parcels import pack
from kreg_sim.study import Cell, Study

MAX_BYTES = 8 * 2**30
# Starting workers takes about this long, so less work than twice this stays in one process.
_START_SECONDS, _FORK_SECONDS = 1.5, 0.4
# Measured: the libraries; what writing the tables and drawing add to them; and what each cell does.
_LIBRARY_BYTES, _TABLE_BYTES, _DRAWING_BYTES, _CELL_BYTES = 270 * 2**20, 40 * 2**20, 75 * 2**20, 6500
_TRIALS = 3


@dataclass(frozen=True)
class Estimate:
    seconds: float  # on one core
    processes: int
    memory_bytes: int  # of the largest process
    disk_bytes: int


def cores_for(study: Study) -> int:
    if multiprocessing.parent_process() and study.jobs is None:  # Its parent is using them already.
        return 1
    return study.jobs if study.jobs and study.jobs > 0 else cpu_count()


def shares_a_process(study: Study) -> bool:
    """Whether threads and forks may do its work. A user's code may not be safe in either."""
    return not any(option.is_own for option in study.options) and not study.cluster


def helpers_for(study: Study) -> int:
    """How many threads or forks may share its analysis and drawing."""
    return cores_for(study) if shares_a_process(study) else 1


def processes_for(study: Study, seconds: float, at_most: bool = False) -> int:
    """As many as the study asks for or, if it does not say or that is only to be `at_most`, as the work is worth."""
    if study.jobs is not None and not at_most:
        return cores_for(study)
    start_seconds = _FORK_SECONDS if may_fork() and shares_a_process(study) else _START_SECONDS
    return max(1, min(cores_for(study), int(seconds / start_seconds)))


def tally_bytes(block: Block) -> int:
    fits = len(block.responses) * len(block.tunings)
    at_the_points = (14 if block.sampled else 10) * len(block.shared_points)
    in_the_groups = (5 + 3 * len(block.measures)) * GROUPS
    return 8 * fits * (at_the_points + in_the_groups) + 8000


def _working_bytes(block: Block) -> int:
    """The data of a replicate, the method's own arrays, and the fits of a set."""
    data = block.n * (3 * block.p + 3 * block.columns)
    fits = len(block.responses) * len(block.tunings) * block.points * (8 if block.drawn_points else 1)
    points = np.resize(block.shared_points, (block.points, block.p))
    return 8 * (data + block.method.floats(block.n, points, block.tunings, block.columns) + 16 * fits)


def estimate(study: Study, blocks: list[Block], in_memory: bool) -> Estimate:
    seconds = sum(block.seconds * (1 if block.exact else study.replicates) for block in blocks)
    tallies = sum(map(tally_bytes, blocks))
    reporting = _TABLE_BYTES + _DRAWING_BYTES * study.figures + _CELL_BYTES * len(study.cells)
    memory = _LIBRARY_BYTES + max([reporting, *map(_working_bytes, blocks)]) + tallies * in_memory
    if memory > MAX_BYTES:
        remedy = "give out=, or lower" if in_memory else "lower"
        raise InputError(
            f"the study needs about {memory / 2**30:.0f} GB of memory and the limit is 8; {remedy} n, p or queries"
        )
    points = max((block.shared_count for block in blocks), default=study.queries)
    disk = tallies + len(study.cells) * (2000 + 70 * points)
    return Estimate(seconds, processes_for(study, seconds), memory, disk)


def try_own_functions(study: Study, blocks: list[Block]) -> None:
    """Refuse a function that fails on the first draws. One that fails only later fails its cells instead."""
    for block in blocks:
        block.targets()
    drawn = {(c.truth, c.design, c.noise, c.p): c.for_a_trial() for c in study.cells if _may_fail(c)}
    for cell in drawn.values():
        _refuse_if_all_fail(partial(_try_drawing, cell, study.seed, replicate) for replicate in range(_TRIALS))
    fitted: dict[object, list[Block]] = {}
    for block in blocks:
        if any(option and option.is_own for option in (block.estimator, block.kernel, *block.measures)):
            fitted.setdefault((block.estimator.name, block.kernel, block.measures), []).append(block)
    for alike in fitted.values():
        first_and_last = alike[:1] + alike[1:][-1:]
        _refuse_if_all_fail(
            partial(_try_fitting, block, replicate) for block in first_and_last for replicate in range(_TRIALS)
        )


def _may_fail(cell: Cell) -> bool:
    """Built-in truths are all defined on the unit cube."""
    return (
        cell.truth.name not in TRUTHS or cell.noise.is_own or cell.design.is_own or cell.design.part.support != (0, 1)
    )


def with_possible_jobs(study: Study) -> Study:
    """A function that cannot be sent to workers runs in this process, unless the study insists on workers."""
    if study.jobs == 1 and not study.cluster:
        return study
    for option in study.options:
        try:
            if option.is_own:
                pack(option.function)
        except Exception as error:
            if study.jobs is None and not study.cluster:
                return replace(study, jobs=1)
            raise InputError(
                f"{option.group} {option.name} cannot be sent to workers ({one_line(error)}); use jobs=1 and no cluster"
            ) from None
    return study


def _refuse_if_all_fail(trials: Iterable[Callable[[], None]]) -> None:
    errors = []
    for trial in trials:
        try:
            return trial()
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _try_drawing(cell: Cell, seed: int, replicate: int) -> None:
    with np.errstate(all="ignore"):
        first, again = (replicate_columns(cell, seed, replicate) for _ in range(2))
    if not np.isfinite(first["truth"]).all():
        raise InputError(f"truth {cell.truth.name} is not defined on all of design {cell.design.name}")
    # A generator of the function's own would be copied to each worker, and repeat its draws there.
    for column in (name for name in first if not np.allclose(first[name], again[name], rtol=1e-9)):
        if column == "truth":
            raise InputError(f"truth {cell.truth.name} gave two answers for the same x; it must not be random")
        group = "noise" if column == "y" else "design"
        raise InputError(
            f"{group} {getattr(cell, group).name} must take all its random numbers from the rng that it is given"
        )


def _try_fitting(block: Block, replicate: int) -> None:
    fitter = Fitter(block)
    fitter.outcomes(
        range(replicate, replicate + 1), block.shared_points, np.full((1, block.shared_count), 1 / block.shared_count)
    )
    if len(fitter.failures) == len(block.responses):
        raise InputError(fitter.failures[replicate, 0])
