"""Whether a study may go on in a folder that holds another, and with which blocks."""

from collections.abc import Callable

from kreg_sim.errors import InputError
from kreg_sim.simulation.blocks import Block, Signal, members_of, needed, plan_blocks, slot_of
from kreg_sim.simulation.study import GROUPS, Cell, Option, Study, describe, rounded


def options_of(study: Study) -> dict[tuple[str, Option], Option]:
    return {(group, option): option for cell in study.cells for group in GROUPS if (option := getattr(cell, group))}


def check_same_experiment(old: Study, new: Study) -> None:
    if old.fixed_points != new.fixed_points:
        raise InputError(
            "a result of format version 1 averaged over fixed points, so cannot be extended or mixed with newer "
            "ones; repeat it in a new folder with: kreg-sim run FOLDER --out NEW"
        )
    for key in ("seed", "queries", "sample_noise"):
        if getattr(old, key) != getattr(new, key):
            raise InputError(f"{key}={getattr(new, key)} differs from the saved {key}={getattr(old, key)}")
    digests = {(group, option.name): option.digest for group, option in options_of(old)}
    for group, option in options_of(new):
        if digests.get((group, option.name), option.digest) != option.digest:
            raise InputError(f"the code of {group} {option.name} differs from the code that the saved cells used")


def extended_blocks(old: Study, old_blocks: list[Block], is_saved: Callable[[Block], bool], new: Study) -> list[Block]:
    """The old blocks, now with their functions, and new ones for the rest of the new study."""
    saved = [is_saved(block) for block in old_blocks]
    if not any(saved):
        return plan_blocks(new)
    check_same_experiment(old, new)
    cells = {cell.identity() for cell in new.cells}
    for block_is_saved, members in zip(saved, members_of(old, old_blocks), strict=True):
        for position in members.positions if block_is_saved else ():
            if old.cells[position].identity() not in cells:
                raise InputError(f"the study would drop saved cells with {_difference(old.cells[position], new)}")
    slots, live = {slot_of(*wanted) for wanted in needed(new)}, options_of(new)
    kept = [
        block._replace(
            design=live["design", block.design],
            estimator=live["estimator", block.estimator],
            kernel=block.kernel and live["kernel", block.kernel],
            signals=tuple(Signal(live["truth", s.truth], live["noise", s.noise], s.sigma) for s in block.signals),
        )
        for block in old_blocks
        if all(slot in slots for slot, _, _ in block.slots())
    ]
    return plan_blocks(new, kept)


def _difference(cell: Cell, study: Study) -> str:
    """The cell's values that the study lacks or, if it has each somewhere, the whole cell."""
    present = {(key, rounded(value)) for other in study.cells for key, value in other.labels().items()}
    missing = {key: value for key, value in cell.labels().items() if (key, rounded(value)) not in present}
    return describe(missing or cell.labels())
