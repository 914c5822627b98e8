"""Running a study into a folder, which may already hold part of it or an earlier, smaller result."""

from collections.abc import Callable
from typing import Any

from kreg_sim.errors import InputError
from kreg_sim.folder import Folder
from kreg_sim.simulation.blocks import Block
from kreg_sim.simulation.extension import WHAT_TO_DO, check_same_experiment, extended_blocks
from kreg_sim.simulation.probes import changed_block
from kreg_sim.simulation.runner import stops
from kreg_sim.simulation.stores import StagedStore, Store
from kreg_sim.simulation.workers import Workers
from kreg_sim.study import Study


def simulate_into(
    folder: Folder,
    study: Study,
    blocks: list[Block],
    about: dict[str, Any],
    workers: Workers,
    simulate: Callable[[list[Block], Store], None],
) -> list[Block]:
    """Bring a locked folder's blocks up to the study, and return them. Nothing is written if it is refused."""
    earlier = {} if folder.is_empty() else folder.read_about()
    if "merged" in earlier:
        raise InputError(f"{folder.path} holds merged results, which cannot be extended; choose another folder")
    is_complete, is_same = earlier.get("status") == "complete", True
    if earlier and folder.has_plan():
        old, old_blocks = folder.read_plan()
        # A finished result stands, even if its blocks have been deleted.
        kept = [block for block in old_blocks if is_complete or folder.store.has(block)]
        if kept or is_complete:
            check_same_experiment(old, study)
            blocks, is_same = extended_blocks(old, old_blocks, kept, study), old.config == study.config
            _check_none_dropped(folder, study, old, kept)
            saved = [block for block in blocks if folder.store.has(block)]
            if block := changed_block(study, saved, folder.store, workers):
                raise InputError(f"{what_changed(block, earlier, about)}; {WHAT_TO_DO}")

    # A finished result, or another study's work, must stay whole until this one is done.
    is_extension = is_complete or not is_same
    staged = set() if is_complete and is_same else _usable_staged(folder, study, blocks, workers)
    store = StagedStore(folder.store, folder.staging, staged)
    if is_extension:
        folder.write_about(earlier | {"extension": about["command"]})
        simulate(blocks, store)
    folder.begin(study, blocks, about)
    store.promote()
    if not is_extension:
        simulate(blocks, folder.store)
    return blocks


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
    parts = ", ".join(dict.fromkeys(f"{option.group} {option.name}" for option in block.options))
    return f"the fits of {parts} differ from the saved ones: {cause}"
