"""Running a study into a folder, which may already hold part of it or an earlier, smaller result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kreg_sim.errors import InputError
from kreg_sim.folder import Folder
from kreg_sim.simulation.blocks import Block
from kreg_sim.simulation.extension import WHAT_TO_DO, check_same_experiment, extended_blocks
from kreg_sim.simulation.probes import changed_block, parts_of
from kreg_sim.simulation.runner import stops
from kreg_sim.simulation.stores import StagedStore, Store
from kreg_sim.simulation.workers import Workers
from kreg_sim.study import Study


@dataclass(frozen=True)
class _Start:
    blocks: list[Block]
    # The folder holds another study's work, or a finished result, which must stay whole until this one is done.
    is_extension: bool = False
    repeats_a_result: bool = False


def simulate_into(
    folder: Folder,
    study: Study,
    blocks: list[Block],
    about: dict[str, Any],
    workers: Workers,
    simulate: Callable[[list[Block], Store], None],
) -> list[Block]:
    """Bring a locked folder's blocks up to the study, and return them. Nothing is written if it is refused."""
    earlier = None if folder.is_empty() else folder.read_about()
    start = _start(folder, study, blocks, earlier, about, workers) if earlier else _Start(blocks)
    staged = set() if start.repeats_a_result else _usable_staged(folder, study, start.blocks, workers)
    store = StagedStore(folder.store, folder.staging, staged)
    if start.is_extension and earlier:
        folder.write_about(earlier | {"extension": about["command"]})
        simulate(start.blocks, store)
    folder.begin(study, start.blocks, about)
    store.promote()
    if not start.is_extension:
        simulate(start.blocks, folder.store)
    return start.blocks


def _start(
    folder: Folder, study: Study, blocks: list[Block], earlier: dict[str, Any], about: dict[str, Any], workers: Workers
) -> _Start:
    if "merged" in earlier:
        raise InputError(f"{folder.path} holds merged results, which cannot be extended; choose another folder")
    if not folder.has_plan():
        return _Start(blocks)
    (old, old_blocks), is_complete = folder.read_plan(), earlier["status"] == "complete"
    # A finished result stands, even if its blocks have been deleted.
    kept = [block for block in old_blocks if is_complete or folder.store.has(block)]
    if not (kept or is_complete):
        return _Start(blocks)
    check_same_experiment(old, study)
    blocks = extended_blocks(old, old_blocks, kept, study)
    _check_none_dropped(folder, study, old, kept)
    saved = [block for block in blocks if folder.store.has(block)]
    if block := changed_block(study, saved, folder.store, workers):
        raise InputError(f"{what_changed(block, earlier, about)}; {WHAT_TO_DO}")
    is_same = old.config == study.config
    return _Start(blocks, is_extension=is_complete or not is_same, repeats_a_result=is_complete and is_same)


def _check_none_dropped(folder: Folder, study: Study, old: Study, blocks: list[Block]) -> None:
    for block in blocks:
        tally = folder.store.get(block)
        count, most = tally.count if tally else stops(old, block)[0], stops(study, block)[-1]
        if count > most:
            key = "max_replicates" if study.precision else "replicates"
            raise InputError(f"the folder holds {count} replicates and {key}={most} would drop some")


def _usable_staged(folder: Folder, study: Study, blocks: list[Block], workers: Workers) -> set[Block]:
    """What an unfinished extension computed that this study wants. It is no part of any result, so the rest is
    passed over, and all of it if the code has changed."""
    wanted = []
    for block in blocks:
        if staged := folder.staging.get(block):
            saved = folder.store.get(block)
            if (saved.count if saved else 0) < staged.count <= stops(study, block)[-1]:
                wanted.append(block)
    return set() if changed_block(study, wanted, folder.staging, workers) else set(wanted)


def what_changed(block: Block, earlier: dict[str, Any], about: dict[str, Any]) -> str:
    old, new = earlier["versions"], about["versions"]
    causes = [f"{name} {old.get(name)} is now {new[name]}" for name in new if old.get(name) != new[name]]
    if earlier.get("code") != about["code"]:
        causes.append("the code of kreg_sim has changed")
    cause = " and ".join(causes) or "their code, or something that it reads, has changed"
    return f"the fits of {parts_of(block)} differ from the saved ones: {cause}"
