"""Which block simulates each cell of a study."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from kreg_sim.methods.tuning import Value
from kreg_sim.simulation.blocks import Block, Response
from kreg_sim.study import Cell, Option, Study, grouped, rounded

# Bounds the memory of a task, which holds a few floats for each replicate of a set, response, tuning and point.
_FITS_IN_A_BLOCK = 2**16
_MOST_TUNINGS, _MOST_RESPONSES = 256, 64


class Members(NamedTuple):
    """The cells that a block serves."""

    positions: list[int]  # in the study
    responses: list[int]  # positions in the block
    tunings: list[int]
    sigmas: list[float]


def draws_noise(cell: Cell, sample_noise: bool) -> bool:
    """Whether it must, where it could not be integrated out."""
    can_integrate = cell.estimator.part.linear and cell.noise.part.known_variance and not cell.selector
    return sample_noise or not can_integrate or bool(cell.measures)


def _shared(of: Cell | Block) -> tuple[Any, ...]:
    """What all the cells of a block have in common."""
    return of.design, of.n, of.p, of.at, of.estimator, of.kernel, of.measures


def key_of(of: Cell | Block, response: Response, tuning: Value) -> tuple[Any, ...]:
    """What finds a cell in any block."""
    return *_shared(of), response.truth, response.noise, rounded(response.sigma), rounded(tuning)


def keys_in(block: Block) -> dict[tuple[Any, ...], tuple[int, int]]:
    """The key of each pairing, with the positions of its response and tuning."""
    pairings = product(enumerate(block.responses), enumerate(block.tunings))
    return {key_of(block, response, tuning): (r, t) for (r, response), (t, tuning) in pairings}


def _responses(study: Study, on_a_rules_noise: bool) -> dict[int, Response]:
    """Of the simulated cells, by position. A fixed tuning beside a rule is run on the rule's noise too, which pairs
    the two: `on_a_rules_noise` asks for those runs instead."""
    cells = {position: cell for position, cell in enumerate(study.cells) if not cell.computed}
    if on_a_rules_noise:
        ruled = {cell.without("tuning") for cell in study.cells if cell.selector}
        cells = {
            i: cell for i, cell in cells.items() if ruled and not cell.selector and cell.without("tuning") in ruled
        }
    drawn = study.sample_noise or on_a_rules_noise
    return {i: Response(c.truth, c.noise, c.sigma if draws_noise(c, drawn) else None) for i, c in cells.items()}


def needed(study: Study) -> list[tuple[Cell, Response]]:
    """All that is to be simulated."""
    return [(study.cells[i], r) for paired in (False, True) for i, r in _responses(study, paired).items()]


def plan_blocks(study: Study, existing: Iterable[Block] = ()) -> list[Block]:
    """The existing blocks, and new ones for the cells that they do not cover."""
    blocks = list(existing)
    covered = {key for block in blocks for key in keys_in(block)}
    missing = [
        (c, response) for c, response in needed(study) if not (covered and key_of(c, response, c.tuning) in covered)
    ]
    for first, tunings in _sharing(study, missing):
        responses = list(tunings)
        # A block holds every pairing, so its responses must all want the same tunings.
        for grid, positions in grouped(map(tuple, tunings.values()), lambda grid: grid).items():
            blocks += _cut_to_size(replace(first, responses=tuple(responses[i] for i in positions), tunings=grid))
    return blocks


def _sharing(
    study: Study, wanted: list[tuple[Cell, Response]]
) -> Iterable[tuple[Block, dict[Response, dict[Value, None]]]]:
    """For each kind of cells that can share their weights: the first one's block, and each response's tunings."""

    def kind_and_truth(pair: tuple[Cell, Response]) -> tuple[Any, Option]:
        cell, response = pair
        return (_shared(cell), response.sigma is None, not cell.selector), cell.truth

    sharing: dict[Any, tuple[Block, dict[Response, dict[Value, None]]]] = {}
    for (kind, truth), positions in grouped(wanted, kind_and_truth).items():
        first = block_of(study, *wanted[positions[0]])
        # A truth whose average needs points of its own shares them with no other.
        focused = first.region is not None and first.region.focused
        _, tunings = sharing.setdefault((kind, truth if focused else None), (first, {}))
        for cell, response in (wanted[position] for position in positions):
            tunings.setdefault(response, {})[cell.tuning] = None
    return sharing.values()


def block_of(study: Study, cell: Cell, response: Response) -> Block:
    """The cell alone."""
    *shared, measures = _shared(cell)
    return Block(*shared, (response,), (cell.tuning,), measures, study.seed, study.queries, study.route)  # type: ignore[call-arg]


def _cut_to_size(whole: Block) -> list[Block]:
    """Cells that are not linear are slow, and each is a block, except that rules may share a search."""
    if not whole.linear:
        shared = tuple(value for value in whole.tunings if replace(whole, tunings=(value,)).shares_a_search)
        grids = [grid for grid in (shared, *((value,) for value in whole.tunings if value not in shared)) if grid]
        return [replace(whole, responses=(response,), tunings=grid) for response in whole.responses for grid in grids]
    room = max(1, _FITS_IN_A_BLOCK // whole.points)
    width = min(room, len(whole.tunings), _MOST_TUNINGS)
    height = min(room // width, _MOST_RESPONSES)
    return [
        replace(whole, responses=whole.responses[r : r + height], tunings=whole.tunings[t : t + width])
        for r in range(0, len(whole.responses), height)
        for t in range(0, len(whole.tunings), width)
    ]


def members_of(study: Study, blocks: list[Block], on_a_rules_noise: bool = False) -> list[Members]:
    members = [Members([], [], [], []) for _ in blocks]
    if not (responses := _responses(study, on_a_rules_noise)):
        return members
    homes = {
        key: (home, *at) for home, block in zip(members, blocks, strict=True) for key, at in keys_in(block).items()
    }
    for position, response in responses.items():
        cell = study.cells[position]
        if found := homes.get(key_of(cell, response, cell.tuning)):
            home, r, t = found
            home.positions.append(position)
            home.responses.append(r)
            home.tunings.append(t)
            home.sigmas.append(cell.sigma)
    return members
