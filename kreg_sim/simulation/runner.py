"""Bringing every block of a study up to its number of replicates."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from typing import Any

import numpy as np

from kreg_sim.errors import InputError
from kreg_sim.simulation.blocks import Members, members_of
from kreg_sim.simulation.decomposition import Decomposition
from kreg_sim.simulation.moments import GROUPS, Moments
from kreg_sim.simulation.preflight import processes_for
from kreg_sim.simulation.replicates import Job
from kreg_sim.simulation.stores import Store
from kreg_sim.simulation.study import Study
from kreg_sim.simulation.workers import Execute, Task, executor

Progress = Callable[[float, float], None]  # work done and work in all, in estimated seconds
SAVE_SECONDS = 2.0
# Results wait in this process until they are merged, so only this many bytes of them are asked for at once.
_WAVE_BYTES = 2**27
_WAVE_TASKS = 5000
_GROWTH = 1.5


def ladder(study: Study) -> list[int]:
    """The replicate counts at which a block may stop. Fixed steps make an interrupted run stop where an
    unbroken one would."""
    rungs = [study.replicates]
    while study.precision and rungs[-1] < study.max_replicates:
        rungs.append(min(max(math.ceil(rungs[-1] * _GROWTH), GROUPS), study.max_replicates))
    return rungs


def is_precise(mse: Any, error: Any, precision: float) -> Any:
    """A failed cell, or one with no error at all, has nothing to gain from more replicates."""
    return ~((error > precision * mse) & (mse > 1e-20))


def _target(study: Study, job: Job, members: Members, moments: Moments | None) -> int:
    count, rungs = 0 if moments is None else moments.count, ladder(study)
    if job.block.exact:
        return 1
    if count >= rungs[-1]:
        return count
    # A standard error from fewer replicates than groups is too rough to stop on.
    if moments is not None and study.precision and count in rungs and count >= GROUPS:
        sigma = np.array([study.cells[position].sigma for position in members.positions])
        values, _ = Decomposition(job.block, moments, members, sigma).averages()
        if is_precise(values["mse"], values["mse_se"], study.precision).all():
            return count
    return next(rung for rung in rungs if rung > count)


def check_saved(study: Study, jobs: list[Job], store: Store) -> None:
    """Refuse to go on from moments that this study would drop, or that are of other points or truths."""
    for job in jobs:
        if (moments := store.get(job.block)) is None:
            continue
        if moments.count > ladder(study)[-1]:
            key = "max_replicates" if study.precision else "replicates"
            raise InputError(
                f"the folder holds {moments.count} replicates and {key}={ladder(study)[-1]} would drop some"
            )
        targets = dict(zip(job.truths, job.targets(), strict=True))
        if not np.allclose(moments.queries, job.queries, rtol=1e-9, atol=0):
            raise InputError(f"the query points of design {job.block.design.name} differ from those in the folder")
        for signal, saved in zip(job.block.signals, moments.truth, strict=True):
            if not np.allclose(saved, targets[signal.truth], rtol=1e-9, atol=1e-12):
                raise InputError(f"truth {signal.truth.name} gives other values than it did for the folder")


def simulate_study(
    study: Study, jobs: list[Job], store: Store, client: Any = None, progress: Progress | None = None
) -> None:
    """Fill the store. Whatever stops this, the store keeps every replicate up to about its last few seconds."""
    pending = list(zip(jobs, members_of(study, [job.block for job in jobs]), strict=True))
    work_done = 0.0
    while True:
        spans, still = [], []
        for job, members in pending:
            moments = store.get(job.block, extendable=True)
            target = _target(study, job, members, moments)
            if moments is None or moments.count < target:
                spans.append((job, 0 if moments is None or moments.group_errors is None else moments.count, target))
                still.append((job, members))
        if not spans:
            return
        work = work_done + sum(job.seconds * (stop - start) for job, start, stop in spans)
        with (
            executor(processes_for(study, work), client) as execute,
            closing(_advance(spans, study.precision is None, store, execute)) as steps,
        ):
            for seconds in steps:
                work_done += seconds
                if progress:
                    progress(work_done, work)
        if not study.precision:
            return
        pending = still


def _waves(spans: list[Task]) -> Iterator[list[Task]]:
    wave: list[Task] = []
    size = 0
    for job, start, stop in spans:
        fits = len(job.block.signals) * len(job.block.tunings) * len(job.queries)
        for first in range(start, stop, job.task_size):
            wave.append((job, first, min(first + job.task_size, stop)))
            size += 8 * fits * (13 + min(job.task_size, stop - first, GROUPS))
            if size > _WAVE_BYTES or len(wave) == _WAVE_TASKS:
                yield wave
                wave, size = [], 0
    if wave:
        yield wave


def _advance(spans: list[Task], final: bool, store: Store, execute: Execute) -> Generator[float]:
    """Merge results in the order of their replicates, yielding the estimated cost of each."""
    targets = {id(job): stop for job, _, stop in spans}
    unsaved: tuple[Job, Moments] | None = None
    moments, saved_at = None, time.monotonic()
    try:
        for wave in _waves(spans):
            with closing(execute(wave)) as results:
                for later, (job, start, stop) in zip(results, wave, strict=True):
                    if start and moments is None:
                        moments = store.get(job.block, extendable=True)
                    moments = later if moments is None else moments.merged(later)
                    unsaved, finished = (job, moments), stop == targets[id(job)]
                    if finished or time.monotonic() - saved_at > SAVE_SECONDS:
                        store.put(job.block, moments, finished and final)
                        unsaved, saved_at = None, time.monotonic()
                    if finished:
                        moments = None
                    yield job.seconds * (stop - start)
    finally:
        if unsaved is not None:
            with suppress(OSError):  # A full disk must not hide the error that ended the run.
                store.put(unsaved[0].block, unsaved[1], finished=False)
