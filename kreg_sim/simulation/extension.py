"""Whether a study may go on in a folder that holds another, and with which blocks."""

from kreg_sim.errors import InputError
from kreg_sim.simulation.blocks import Block, Signal, members_of, needed, plan_blocks, slot_of
from kreg_sim.simulation.fingerprints import first_changed
from kreg_sim.simulation.study import Cell, Study, describe, options_of, rounded

WHAT_TO_DO = "old and new numbers must not be mixed, so undo the change or run into a new folder"


def check_same_experiment(old: Study, new: Study) -> None:
    if old.fixed_points != new.fixed_points:
        raise InputError(
            "a result of format version 1 averaged over fixed points, so cannot be extended or mixed with newer "
            "ones; repeat it in a new folder with: kreg-sim run FOLDER --out NEW"
        )
    for key in ("seed", "queries", "sample_noise"):
        if getattr(old, key) != getattr(new, key):
            raise InputError(f"{key}={getattr(new, key)} differs from the saved {key}={getattr(old, key)}")
    if changed := first_changed(old.fingerprints, new.fingerprints):
        raise InputError(
            f"{changed} gives other values than it did for the saved cells: it or something that it reads has "
            f"changed, or it draws random numbers that no seed controls; {WHAT_TO_DO}"
        )
    digests = {(group, option.name): option.digest for group, option in options_of(old)}
    for group, option in options_of(new):
        if digests.get((group, option.name), option.digest) != option.digest:
            raise InputError(
                f"the code of {group} {option.name} differs from the code that the saved cells used; {WHAT_TO_DO}"
            )


def extended_blocks(old: Study, old_blocks: list[Block], saved: list[Block], new: Study) -> list[Block]:
    """The old blocks, now with their functions, and new ones for the rest of the new study."""
    cells = {cell.identity() for cell in new.cells}
    for members in members_of(old, saved):
        for position in members.positions:
            if old.cells[position].identity() not in cells:
                lacking = _difference(old.cells[position], new)
                raise InputError(f"the study would drop saved cells with {lacking}; keep them, or use a new folder")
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
