"""Which block simulates each cell of a study."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from kreg_sim.methods.tuning import Value
from kreg_sim.simulation.blocks import Block, Response
from kreg_sim.study import Cell, Study, grouped, rounded

# Bounds the memory of a task, which holds a few floats for each replicate of a set, response, tuning and point.
_FITS_IN_A_BLOCK = 2**16
_MOST_TUNINGS, _MOST_RESPONSES = 256, 64


class Members(NamedTuple):
    """The cells that a block serves: their positions in the study, and their responses and tunings in the block."""

    positions: list[int]
    responses: list[int]
    tunings: list[int]


def draws_noise(cell: Cell, sample_noise: bool) -> bool:
    """Whether it must, where it could not be integrated out."""
    can_integrate = cell.estimator.part.linear and cell.noise.part.known_variance and not cell.selector
    return sample_noise or not can_integrate or bool(cell.measures)


def _response(cell: Cell, sample_noise: bool) -> Response:
    return Response(cell.truth, cell.noise, cell.sigma if draws_noise(cell, sample_noise) else None)


def _shared(of: Cell | Block) -> tuple[Any, ...]:
    """What all the cells of a block have in common."""
    return of.design, of.n, of.p, of.at, of.estimator, of.kernel, of.measures


def _key(of: Cell | Block, response: Response, tuning: Value) -> tuple[Any, ...]:
    return *_shared(of), response.truth, response.noise, rounded(response.sigma), rounded(tuning)


def key_of(cell: Cell, sample_noise: bool) -> tuple[Any, ...]:
    """What finds the cell in any block."""
    return _key(cell, _response(cell, sample_noise), cell.tuning)


def keys_in(block: Block) -> Iterator[tuple[tuple[Any, ...], int, int]]:
    """The key of each pairing, with the positions of its response and tuning."""
    for r, response in enumerate(block.responses):
        for t, tuning in enumerate(block.tunings):
            yield _key(block, response, tuning), r, t


def beside_a_rule(study: Study) -> list[int]:
    """Cells with a fixed tuning beside a rule. They are run on the rule's noise too, to pair the two."""
    ruled = {cell.without("tuning") for cell in study.cells if cell.selector}
    return [
        i
        for i, cell in enumerate(study.cells)
        if ruled and not (cell.selector or cell.computed) and cell.without("tuning") in ruled
    ]


def needed(study: Study) -> list[tuple[Cell, bool]]:
    """Every cell to simulate, and whether its noise is to be drawn in any case."""
    return [(cell, study.sample_noise) for cell in study.cells if not cell.computed] + [
        (study.cells[i], True) for i in beside_a_rule(study)
    ]


def plan_blocks(study: Study, existing: Iterable[Block] = ()) -> list[Block]:
    """The existing blocks, and new ones for the cells that they do not cover."""
    blocks = list(existing)
    covered = {key for block in blocks for key, _, _ in keys_in(block)}
    missing = [(c, _response(c, drawn)) for c, drawn in needed(study) if not (covered and key_of(c, drawn) in covered)]
    # A truth whose average needs points of its own shares them with no other.
    sharing: dict[Any, tuple[Block, dict[Response, dict[Value, None]]]] = {}
    alike = grouped(
        missing, lambda pair: (_shared(pair[0]), pair[1].sigma is None, not pair[0].selector, pair[0].truth)
    )
    for (*kind, truth), positions in alike.items():
        first = block_of(study, *missing[positions[0]])
        focused = first.region is not None and first.region.focused
        _, tunings = sharing.setdefault((*kind, truth if focused else None), (first, {}))
        for cell, response in (missing[position] for position in positions):
            tunings.setdefault(response, {})[cell.tuning] = None
    for first, tunings in sharing.values():
        responses = list(tunings)
        for grid, positions in grouped(responses, lambda response: tuple(tunings[response])).items():  # noqa: B023
            blocks += _cut_to_size(replace(first, responses=tuple(responses[i] for i in positions), tunings=grid))
    return blocks


def block_of(study: Study, cell: Cell, response: Response) -> Block:
    """The cell alone."""
    *shared, measures = _shared(cell)
    return Block(*shared, (response,), (cell.tuning,), measures, study.seed, study.queries, study.route)  # type: ignore[call-arg]


def _cut_to_size(whole: Block) -> list[Block]:
    """Cells that are not linear share nothing but the draws, and are slow: each is a block."""
    room = max(1, _FITS_IN_A_BLOCK // whole.points) if whole.linear else 1
    width = min(room, len(whole.tunings), _MOST_TUNINGS)
    height = min(room // width, _MOST_RESPONSES)
    return [
        replace(whole, responses=whole.responses[r : r + height], tunings=whole.tunings[t : t + width])
        for r in range(0, len(whole.responses), height)
        for t in range(0, len(whole.tunings), width)
    ]


def members_of(study: Study, blocks: list[Block], on_a_rules_noise: bool = False) -> list[Members]:
    members = [Members([], [], []) for _ in blocks]
    positions = beside_a_rule(study) if on_a_rules_noise else range(len(study.cells))
    if not positions:
        return members
    homes = {key: (home, r, t) for home, block in zip(members, blocks, strict=True) for key, r, t in keys_in(block)}
    for position in positions:
        if not study.cells[position].computed and (
            found := homes.get(key_of(study.cells[position], study.sample_noise or on_a_rules_noise))
        ):
            home, r, t = found
            home.positions.append(position)
            home.responses.append(r)
            home.tunings.append(t)
    return members
