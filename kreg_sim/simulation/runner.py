"""Bringing every block of a study up to its number of replicates."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from functools import partial
from typing import Any

import numpy as np

from kreg_sim.simulation.blocks import Block, Members, members_of
from kreg_sim.simulation.decomposition import Decomposition
from kreg_sim.simulation.jackknife import GROUPS, standard_error
from kreg_sim.simulation.jobs import Job
from kreg_sim.simulation.preflight import processes_for, tally_bytes
from kreg_sim.simulation.stores import Store
from kreg_sim.simulation.study import Study
from kreg_sim.simulation.tally import Tally
from kreg_sim.simulation.workers import Task, Workers, one_thread

Progress = Callable[[float, float], None]  # work done and work in all, in estimated seconds
SAVE_SECONDS = 2.0
# Results wait in this process until they are merged, so only this many bytes of them are asked for at once.
_WAVE_BYTES = 2**26
_WAVE_TASKS = 5000
_GROWTH = 1.5
# Unless the study asks for a precision, a fixed design draws points until it has this one, or this many sets.
_FIXED_PRECISION, _FIXED_MOST = 0.002, 1000


def _precision(study: Study, block: Block) -> float | None:
    return study.precision or (_FIXED_PRECISION if block.fixed else None)


def ladder(study: Study, block: Block) -> list[int]:
    """The replicate counts at which a block may stop. Fixed steps make an interrupted run stop where an
    unbroken one would."""
    if block.exact:
        return [1]
    rungs = [max(study.replicates, GROUPS) if block.fixed else study.replicates]
    most = study.max_replicates if study.precision else _FIXED_MOST
    while _precision(study, block) and rungs[-1] < most:
        rungs.append(min(max(math.ceil(rungs[-1] * _GROWTH), GROUPS), most))
    return rungs


def is_precise(mse: Any, error: Any, precision: float) -> Any:
    """A failed cell, or one with no error at all, has nothing to gain from more replicates."""
    return (error <= precision * mse) | ~(mse > 1e-20)


def _target(study: Study, job: Job, members: Members, tally: Tally | None) -> int:
    count, rungs = 0 if tally is None else tally.count, ladder(study, job.block)
    if count >= rungs[-1]:
        return count
    # A standard error from fewer replicates than groups is too rough to stop on.
    if tally is not None and (precision := _precision(study, job.block)) and count in rungs and count >= GROUPS:
        sigma = np.array([study.cells[position].sigma for position in members.positions])
        mse = Decomposition(job.block, tally, members, sigma).estimates["mse"]
        if is_precise(mse[:, 0], standard_error(mse), precision).all():
            return count
    return next(rung for rung in rungs if rung > count)


def simulate_study(
    study: Study, jobs: list[Job], store: Store, workers: Workers, progress: Progress | None = None
) -> None:
    """Fill the store. Whatever stops this, the store keeps every replicate up to about its last few seconds."""
    pending = list(zip(jobs, members_of(study, [job.block for job in jobs]), strict=True))
    work_done = 0.0
    while True:
        spans, still = [], []
        for job, members in pending:
            tally = store.get(job.block)
            done, target = 0 if tally is None else tally.count, _target(study, job, members, tally)
            if done < target:
                spans.append((job, done, target))
                if _precision(study, job.block):
                    still.append((job, members))
        if not spans:
            return
        work = work_done + sum(job.seconds * (stop - start) for job, start, stop in spans)
        execute = partial(workers.execute, processes=processes_for(study, work))
        with one_thread, closing(_advance(spans, store, execute)) as steps:
            for seconds in steps:
                work_done += seconds
                if progress:
                    progress(work_done, work)
        pending = still


def _waves(spans: list[Task]) -> Iterator[list[Task]]:
    wave: list[Task] = []
    size = 0
    for job, start, stop in spans:
        for first, last in job.tasks(start, stop):
            wave.append((job, first, last))
            size += tally_bytes(job)
            if size > _WAVE_BYTES or len(wave) == _WAVE_TASKS:
                yield wave
                wave, size = [], 0
    if wave:
        yield wave


def _advance(spans: list[Task], store: Store, execute: Callable[[list[Task]], Generator[Tally]]) -> Generator[float]:
    """Merge results in the order of their replicates, yielding the estimated cost of each."""
    targets = {id(job): stop for job, _, stop in spans}
    unsaved: tuple[Block, Tally] | None = None
    tally, saved_at = None, time.monotonic()
    try:
        for wave in _waves(spans):
            with closing(execute(wave)) as results:
                for later, (job, start, stop) in zip(results, wave, strict=True):
                    if start and tally is None:
                        tally = store.get(job.block)
                    tally = later if tally is None else tally.merged(later)
                    unsaved, finished = (job.block, tally), stop == targets[id(job)]
                    if finished or time.monotonic() - saved_at > SAVE_SECONDS:
                        store.put(job.block, tally)
                        unsaved, saved_at = None, time.monotonic()
                    if finished:
                        tally = None
                    yield job.seconds * (stop - start)
    finally:
        if unsaved is not None:
            with suppress(OSError):  # A full disk must not hide the error that ended the run.
                store.put(*unsaved)
