"""Bringing every block of a study up to its number of replicates."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from typing import Any

from kreg_sim.cores import one_thread
from kreg_sim.jackknife import GROUPS, standard_error
from kreg_sim.simulation.blocks import Block
from kreg_sim.simulation.decomposition import Decomposition
from kreg_sim.simulation.planning import Members, members_of
from kreg_sim.simulation.preflight import processes_for, tally_bytes
from kreg_sim.simulation.stores import Store
from kreg_sim.simulation.tally import Tally
from kreg_sim.simulation.workers import Task, Workers
from kreg_sim.study import Study

Progress = Callable[[float, float], None]  # work done and work in all, in estimated seconds
SAVE_SECONDS = 2.0
# Results wait in this process until they are merged, so only this many bytes of them are asked for at once.
_BYTES_AT_ONCE = 2**26
_TASKS_AT_ONCE = 5000
_GROWTH = 1.5
# Unless the study asks for a precision, a fixed design draws points until it has this one, or this many sets.
_FIXED_PRECISION, _FIXED_MOST = 0.002, 1000


def _precision(study: Study, block: Block) -> float | None:
    return study.precision or (_FIXED_PRECISION if block.fixed else None)


def stops(study: Study, block: Block) -> list[int]:
    """The replicate counts at which a block may stop. Fixed steps make an interrupted run stop where an
    unbroken one would."""
    if block.exact:
        return [1]
    counts = [max(study.replicates, GROUPS) if block.fixed else study.replicates]
    most = study.max_replicates if study.precision else _FIXED_MOST
    while _precision(study, block) and counts[-1] < most:
        counts.append(min(max(math.ceil(counts[-1] * _GROWTH), GROUPS), most))
    return counts


def is_precise(mse: Any, error: Any, precision: float) -> Any:
    """A failed cell, or one with no error at all, has nothing to gain from more replicates."""
    return (error <= precision * mse) | ~(mse > 1e-20)


def _target(study: Study, block: Block, members: Members, tally: Tally | None) -> int:
    count, counts = 0 if tally is None else tally.count, stops(study, block)
    if count >= counts[-1]:
        return count
    # A standard error from fewer replicates than groups is too rough to stop on.
    if tally is not None and (precision := _precision(study, block)) and count in counts and count >= GROUPS:
        mse = Decomposition(block, tally, members).estimates["mse"]
        if is_precise(mse[:, 0], standard_error(mse), precision).all():
            return count
    return next(stop for stop in counts if stop > count)


def simulate_study(
    study: Study, blocks: list[Block], store: Store, workers: Workers, progress: Progress | None = None
) -> None:
    """Fill the store. Whatever stops this, the store keeps every replicate up to about its last few seconds."""
    pending = list(zip(blocks, members_of(study, blocks), strict=True))
    work_done = 0.0
    while True:
        spans, still = [], []
        for block, members in pending:
            tally = store.get(block)
            done, target = 0 if tally is None else tally.count, _target(study, block, members, tally)
            if done < target:
                spans.append((block, done, target))
                if _precision(study, block):
                    still.append((block, members))
        if not spans:
            return
        work = work_done + sum(block.seconds * (stop - start) for block, start, stop in spans)
        with one_thread, closing(_advance(spans, store, workers, processes_for(study, work))) as steps:
            for seconds in steps:
                work_done += seconds
                if progress:
                    progress(work_done, work)
        pending = still


def _some_at_a_time(spans: list[Task]) -> Iterator[list[Task]]:
    tasks: list[Task] = []
    size = 0
    for block, start, stop in spans:
        for first, last in block.tasks(start, stop):
            tasks.append((block, first, last))
            size += tally_bytes(block)
            if size > _BYTES_AT_ONCE or len(tasks) == _TASKS_AT_ONCE:
                yield tasks
                tasks, size = [], 0
    if tasks:
        yield tasks


def _advance(spans: list[Task], store: Store, workers: Workers, processes: int) -> Generator[float]:
    """Merge results in the order of their replicates, yielding the estimated cost of each."""
    targets = {id(block): stop for block, _, stop in spans}
    under_way: dict[Block, Tally] = {}
    saved_at = time.monotonic()
    try:
        for tasks in _some_at_a_time(spans):
            with closing(workers.execute(tasks, processes)) as results:
                for later, (block, start, stop) in zip(results, tasks, strict=True):
                    earlier = (under_way.get(block) or store.get(block)) if start else None
                    under_way[block] = earlier.merged(later) if earlier else later
                    is_finished = stop == targets[id(block)]
                    if is_finished or time.monotonic() - saved_at > SAVE_SECONDS:
                        store[block], saved_at = under_way[block], time.monotonic()
                    if is_finished:
                        del under_way[block]
                    yield block.seconds * (stop - start)
    finally:
        with suppress(OSError):  # A full disk must not hide the error that ended the run.
            for block, tally in under_way.items():
                store[block] = tally
