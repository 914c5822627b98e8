"""Cells that share their work.

A block is every pairing of some signals with some tunings, on one design with one estimator. Its replicates
draw x once and compute the smoother's weights once.
"""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import NamedTuple

from kreg_sim.arrays import Floats
from kreg_sim.scenarios.places import Region
from kreg_sim.simulation.methods import method_facts
from kreg_sim.simulation.parts import domain_of, is_fixed_design, point_of, region_for
from kreg_sim.simulation.study import Cell, Option, Place, Study, Tuning, rounded

# Bounds the memory of a task, which holds a few floats for each replicate of a set, signal, tuning and point.
_FITS_IN_A_BLOCK = 2**16
_LEAST_SHARED = 25


class Signal(NamedTuple):
    truth: Option
    noise: Option
    sigma: float | None  # None where the noise is integrated out, which serves every sigma


class Block(NamedTuple):
    design: Option
    n: int
    p: int
    at: Place
    estimator: Option
    kernel: Option | None
    signals: tuple[Signal, ...]
    tunings: tuple[Tuning, ...]

    @property
    def sampled(self) -> bool:
        return self.signals[0].sigma is not None

    @property
    def linear(self) -> bool:
        """Whether the weights are the same for every response."""
        return not (self.estimator.is_own or isinstance(self.tunings[0], str))

    @property
    def fixed(self) -> bool:
        """Whether every replicate has the same fit, so that only the points of an average vary."""
        return not self.sampled and is_fixed_design(self.design)

    @property
    def exact(self) -> bool:
        """Whether nothing varies, so that one replicate is enough."""
        return self.fixed and isinstance(self.at, tuple)

    @property
    def has_own_parts(self) -> bool:
        options = self.design, self.estimator, self.kernel, *(part for s in self.signals for part in (s.truth, s.noise))
        return any(option and option.is_own for option in options)

    @property
    def file_name(self) -> str:
        return sha256(repr(self).encode()).hexdigest()[:20] + ".npz"

    def drawn_points(self, study: Study) -> int:
        """How many points each set of replicates draws for an average."""
        if isinstance(self.at, tuple):
            return 0
        return study.queries * (1 if self.p == 1 or self.sampled else method_facts(self.estimator).points_factor)

    def region(self, study: Study) -> Region:
        """A truth that needs points of its own has blocks of its own, so the first speaks for all."""
        return region_for(self.signals[0].truth, self.design, self.n, self.p, self.at, self.drawn_points(study))

    def shared_count(self, study: Study) -> int:
        """How many points the pointwise table has. They are there to be looked at, which takes most on a line."""
        if isinstance(self.at, tuple):
            return 1
        return max(study.queries // (2 if self.p == 1 else 8), min(study.queries, _LEAST_SHARED))

    def shared_points(self, study: Study) -> Floats:
        if isinstance(self.at, tuple):
            return point_of(self.at, self.p)
        return domain_of(self.design, self.n, self.p, self.at).typical_points(self.shared_count(study))

    def slots(self) -> Iterator[tuple["Block", int, int]]:
        """Each pairing as `slot_of` gives it, with the positions of its signal and tuning."""
        for s, signal in enumerate(self.signals):
            for t, tuning in enumerate(self.tunings):
                yield _slot(self, signal, tuning), s, t


def _slot(block: Block, signal: Signal, tuning: Tuning) -> Block:
    return Block(*block[:6], (Signal(signal.truth, signal.noise, rounded(signal.sigma)),), (rounded(tuning),))


def block_of(cell: Cell, sample_noise: bool) -> Block:
    """The cell alone, as a block."""
    sampled = sample_noise or cell.selector or cell.estimator.is_own or cell.noise.is_own
    signal = Signal(cell.truth, cell.noise, cell.sigma if sampled else None)
    return Block(cell.design, cell.n, cell.p, cell.at, cell.estimator, cell.kernel, (signal,), (cell.tuning,))


def slot_of(cell: Cell, sample_noise: bool) -> Block:
    """What identifies the cell's place in any block."""
    alone = block_of(cell, sample_noise)
    return _slot(alone, alone.signals[0], cell.tuning)


def twins(study: Study) -> list[int]:
    """Cells with a fixed tuning beside a rule. They are run on the rule's noise too, to pair the two."""
    ruled = {cell._replace(tuning=None) for cell in study.cells if cell.selector}
    return [
        i for i, cell in enumerate(study.cells) if ruled and not cell.selector and cell._replace(tuning=None) in ruled
    ]


def needed(study: Study) -> list[tuple[Cell, bool]]:
    """Every cell to simulate, and whether its noise must be drawn."""
    return [(cell, study.sample_noise) for cell in study.cells] + [(study.cells[i], True) for i in twins(study)]


def plan_blocks(study: Study, existing: Iterable[Block] = ()) -> list[Block]:
    """The existing blocks, and new ones for the cells that they do not cover."""
    blocks = list(existing)
    covered = {slot for block in blocks for slot, _, _ in block.slots()}
    wanted: dict[tuple[object, ...], tuple[Block, dict[Signal, dict[Tuning, None]]]] = {}
    focused: dict[tuple[object, Option], bool] = {}
    for cell, sample_noise in needed(study):
        if not covered or slot_of(cell, sample_noise) not in covered:
            alone = block_of(cell, sample_noise)
            kind = (*alone[:6], alone.sampled, alone.linear)
            if (kind, cell.truth) not in focused:
                focused[kind, cell.truth] = alone.region(study).focused
            _, signals = wanted.setdefault((*kind, cell.truth if focused[kind, cell.truth] else None), (alone, {}))
            signals.setdefault(alone.signals[0], {})[cell.tuning] = None
    for first, signals in wanted.values():
        rectangles: dict[tuple[Tuning, ...], list[Signal]] = {}
        for signal, tunings in signals.items():
            rectangles.setdefault(tuple(tunings), []).append(signal)
        # Cells that are not linear share nothing but the draws, and are slow: each is a block.
        points = first.drawn_points(study) + first.shared_count(study)
        room = max(1, _FITS_IN_A_BLOCK // points) if first.linear else 1
        for tuning_list, signal_list in rectangles.items():
            width = min(room, len(tuning_list), 256)
            height = min(room // width, 64)
            blocks += [
                first._replace(signals=tuple(signal_list[s : s + height]), tunings=tuning_list[t : t + width])
                for s in range(0, len(signal_list), height)
                for t in range(0, len(tuning_list), width)
            ]
    return blocks


class Members(NamedTuple):
    """The cells that a block serves: their positions in the study, and their signals and tunings in the block."""

    positions: list[int]
    signals: list[int]
    tunings: list[int]


def members_of(study: Study, blocks: list[Block], of_twins: bool = False) -> list[Members]:
    members = [Members([], [], []) for _ in blocks]
    positions = twins(study) if of_twins else range(len(study.cells))
    homes = {
        slot: (members[b], s, t) for b, block in enumerate(blocks if positions else ()) for slot, s, t in block.slots()
    }
    for position in positions:
        if found := homes.get(slot_of(study.cells[position], study.sample_noise or of_twins)):
            home, s, t = found
            home.positions.append(position)
            home.signals.append(s)
            home.tunings.append(t)
    return members
