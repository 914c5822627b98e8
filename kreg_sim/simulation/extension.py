"""Whether a study may go on in a folder that holds another, and with which blocks."""

from dataclasses import replace

from kreg_sim.errors import InputError
from kreg_sim.simulation.blocks import Block, Response
from kreg_sim.simulation.fingerprints import first_changed
from kreg_sim.simulation.planning import key_of, keys_in, members_of, needed, plan_blocks
from kreg_sim.study import Cell, Study, describe, rounded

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
    saved, asked = ({option.name for option in s.options if option.group == "measure"} for s in (old, new))
    if saved != asked:
        raise InputError(f"measure={sorted(asked)} differs from the saved measure={sorted(saved)}")
    if changed := first_changed(old.fingerprints, new.fingerprints):
        raise InputError(
            f"{changed} gives other values than it did for the saved cells: it or something that it reads has "
            f"changed, or it draws random numbers that no seed controls; {WHAT_TO_DO}"
        )
    digests = {(option.group, option.name): option.digest for option in old.options}
    for option in new.options:
        if digests.get((option.group, option.name), option.digest) != option.digest:
            raise InputError(
                f"the code of {option.group} {option.name} differs from the code that the saved cells used; "
                + WHAT_TO_DO
            )


def extended_blocks(old: Study, old_blocks: list[Block], saved: list[Block], new: Study) -> list[Block]:
    """The old blocks, now with their functions, and new ones for the rest of the new study."""
    cells = {cell.identity() for cell in new.cells}
    simulated = {cell.identity() for cell in new.cells if not cell.computed}
    kept_cells = [old.cells[position] for members in members_of(old, saved) for position in members.positions]
    for cell in (*kept_cells, *(cell for cell in old.cells if cell.computed)):
        if cell.identity() not in cells:
            raise InputError(
                f"the study would drop saved cells with {_difference(cell, new)}; keep them, or use a new folder"
            )
        if not cell.computed and cell.identity() not in simulated:
            raise InputError("the folder holds replicates and replicates=0 would drop them; use a new folder")
    wanted = {key_of(cell, response, cell.tuning) for cell, response in needed(new)}
    kept = [block for block in old_blocks if keys_in(block).keys() <= wanted]
    return plan_blocks(new, [_with_functions(block, new) for block in kept])


def _with_functions(block: Block, study: Study) -> Block:
    live = study.options
    return replace(
        block,
        design=live[block.design],
        estimator=live[block.estimator],
        kernel=block.kernel and live[block.kernel],
        responses=tuple(Response(live[r.truth], live[r.noise], r.sigma) for r in block.responses),
        measures=tuple(live[measure] for measure in block.measures),
        route=study.route,
    )


def _difference(cell: Cell, study: Study) -> str:
    """The cell's values that the study lacks or, if it has each somewhere, the whole cell."""
    present = {(key, rounded(value)) for other in study.cells for key, value in other.labels().items()}
    missing = {key: value for key, value in cell.labels().items() if (key, rounded(value)) not in present}
    return describe(missing or cell.labels())
