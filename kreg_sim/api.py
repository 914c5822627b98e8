"""Running, loading and merging studies."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from kreg_sim.config.build import build_study
from kreg_sim.config.own_code import Loader
from kreg_sim.continuation import simulate_into
from kreg_sim.cores import may_fork
from kreg_sim.errors import InputError
from kreg_sim.folder import Folder, new_about
from kreg_sim.result import Result
from kreg_sim.simulation.blocks import Block
from kreg_sim.simulation.draws import replicate_columns
from kreg_sim.simulation.fingerprints import fingerprints_of
from kreg_sim.simulation.planning import members_of, plan_blocks
from kreg_sim.simulation.preflight import estimate, shares_a_process, try_own_functions, with_possible_jobs
from kreg_sim.simulation.runner import Progress, simulate_study
from kreg_sim.simulation.stores import Store
from kreg_sim.simulation.workers import workers_for
from kreg_sim.study import Study

REPEAT = "kreg-sim run config.yaml"


def run(
    study: str | Path | Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    config_dir: str | Path | None = None,
    **keys: Any,
) -> Result:
    """Run a study: a shipped one's name, a YAML file, a mapping, or just keys, which are those of the command.

    A list sweeps a key, and a function or scikit-learn regressor stands where the command takes file.py:name.
    An option's parameters are given as truth={"sine": {"frequency": [1, 2]}}. Nothing is written without
    `out`; with it, a folder that holds part of the study is finished or extended.
    """
    with Loader() as loader:
        built = build_study(study, keys, config_dir, loader)
        return run_study(built, None if out is None else lambda: Path(out))


def run_study(
    study: Study, out: Callable[[], Path] | None, command: str = REPEAT, progress: Progress | None = None
) -> Result:
    """`out` is asked for the folder only once the input has passed every test."""
    blocks = plan_blocks(study)
    estimate(study, blocks, in_memory=out is None)
    try_own_functions(study, blocks)
    study, about = with_possible_jobs(study), new_about(command)
    with workers_for(study.cluster, forked=may_fork() and shares_a_process(study)) as workers:

        def simulate(blocks: list[Block], store: Store) -> None:
            started = time.perf_counter()
            simulate_study(study, blocks, store, workers, progress)
            workers.stop()
            about["seconds"] = {"simulation": round(time.perf_counter() - started, 3)}

        if out is None:
            store: Store = {}
            simulate(blocks, store)
            study = replace(study, fingerprints=fingerprints_of(study))
            result = Result.of_blocks(study, blocks, store, about)
            if any(option.is_own for option in study.options):
                result.settle()
            return result
        study, folder = replace(study, fingerprints=fingerprints_of(study)), Folder(out())
        with folder.locked():
            blocks = simulate_into(folder, study, blocks, about, workers, simulate)
            result = Result.of_blocks(study, blocks, folder.store, about)
            result.finish(folder)
            result.pointwise_numbers = folder.pointwise_reader()
            return result


def load(path: str | Path) -> Result:
    """The result saved in a folder, or as much as is finished of a run that was stopped. It runs no code of
    yours. The theory, verdicts and comparisons are derived anew from the saved measurements."""
    folder = Folder(path)
    about = folder.read_about()
    if about["status"] == "running" and not folder.has_plan():
        raise InputError(f"{folder.path} holds no results yet")
    study, blocks = folder.read_plan()
    if about["status"] == "complete":
        measured = folder.read_measurements(study)
        result = Result(study, measured, folder.pointwise_reader(), about, blocks=blocks, store=folder.store)
    else:
        usable = [block for block in blocks if (saved := folder.store.get(block)) and (saved.count > 1 or block.fixed)]
        positions = sorted(position for members in members_of(study, usable) for position in members.positions)
        if not positions:
            raise InputError(f"{folder.path} holds no results yet")
        about["unfinished"] = True
        about["notes"] = [
            f"The run is unfinished: {len(positions):,} of {len(study.cells):,} cells have results, "
            "some perhaps from fewer replicates than planned."
        ]
        done = replace(study, cells=tuple(study.cells[position] for position in positions))
        result = Result.of_blocks(done, usable, folder.store, about)
    result.folder = folder.path
    return result


def replicate_data(study: str | Path | None = None, *, cell: int = 0, replicate: int = 0, **keys: Any) -> pd.DataFrame:
    """One replicate's data for a row of a study's summary, without running it. This does load the study's
    own functions, so it serves a saved folder's config.yaml where `Result.data` cannot."""
    with Loader() as loader:
        built = build_study(study, keys, loader=loader)
        return pd.DataFrame(replicate_columns(built.cell(cell), built.seed, replicate))
