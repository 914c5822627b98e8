"""What can be known before a study runs: its cost, and whether the user's functions work."""

from dataclasses import dataclass

import numpy as np
from joblib import cpu_count

from kreg_sim.errors import InputError, one_line
from kreg_sim.simulation.draws import replicate_columns
from kreg_sim.simulation.moments import GROUPS
from kreg_sim.simulation.replicates import Job, simulate
from kreg_sim.simulation.study import Study

MAX_BYTES = 8 * 2**30
# Starting workers takes about this long, so less work than twice this stays in one process.
_START_SECONDS = 1.5
_LIBRARY_BYTES = 300 * 2**20
_TRIALS = 3


@dataclass(frozen=True)
class Estimate:
    seconds: float  # on one core
    processes: int
    memory_bytes: int  # of the largest process
    disk_bytes: int


def processes_for(study: Study, seconds: float) -> int:
    if study.jobs is not None:
        return study.jobs if study.jobs > 0 else cpu_count()
    return 1 if seconds < 2 * _START_SECONDS else min(cpu_count(), int(seconds / _START_SECONDS))


def estimate(study: Study, jobs: list[Job], in_memory: bool) -> Estimate:
    seconds = sum(job.seconds * (1 if job.block.exact else study.replicates) for job in jobs)
    fits = sum(len(job.block.signals) * len(job.block.tunings) * len(job.queries) for job in jobs)
    working = max(8 * job.block.n * (4 * job.block.p + 6 * len(job.truths) + 24) for job in jobs)
    memory = _LIBRARY_BYTES + working + 4000 * len(study.cells) + (360 if study.precision else 104) * fits * in_memory
    if memory > MAX_BYTES:
        remedy = "give out=, or lower" if in_memory else "lower"
        raise InputError(
            f"the study needs about {memory / 2**30:.0f} GB of memory and the limit is 8; {remedy} n, p or queries"
        )
    disk = 8 * fits * (13 + min(study.replicates, GROUPS)) + 130 * len(study.cells) * max(
        len(job.queries) for job in jobs
    )
    return Estimate(seconds, processes_for(study, seconds), memory, disk)


def try_own_functions(study: Study, jobs: list[Job]) -> None:
    """Refuse a function that fails on the first draws. One that fails only later fails its cells instead."""
    for job in jobs:
        job.targets()
    drawn = {
        (c.truth, c.design, c.noise, c.p): c for c in study.cells if c.truth.is_own or c.design.is_own or c.noise.is_own
    }
    for cell in drawn.values():
        messages = []
        for replicate in range(_TRIALS):
            try:
                with np.errstate(all="ignore"):
                    if np.isfinite(replicate_columns(cell, study.seed, replicate)["truth"]).all():
                        break
                messages.append(f"truth {cell.truth.name} is not defined on all of design {cell.design.name}")
            except Exception as error:
                messages.append(one_line(error))
        else:
            raise InputError(messages[0])
    fitted: dict[object, list[Job]] = {}
    for job in jobs:
        if job.block.estimator.is_own or (job.block.kernel and job.block.kernel.is_own):
            fitted.setdefault((job.block.estimator.name, job.block.kernel), []).append(job)
    for candidates in fitted.values():
        trials = ((job, replicate) for job in candidates[:1] + candidates[1:][-1:] for replicate in range(_TRIALS))
        messages = []
        for job, replicate in trials:
            failures = simulate(job, replicate, replicate + 1).failures
            if len(failures) < len(job.block.signals):
                break
            messages.append(failures[0].message)
        else:
            raise InputError(messages[0])
