"""A block with its options turned into objects, ready to send to a worker, and how its work is cut up."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.errors import InputError
from kreg_sim.scenarios.designs import Design
from kreg_sim.scenarios.noises import Noise
from kreg_sim.scenarios.places import Region
from kreg_sim.scenarios.truths import Truth
from kreg_sim.simulation.blocks import Block
from kreg_sim.simulation.draws import Streams
from kreg_sim.simulation.methods import Method, method_of
from kreg_sim.simulation.parts import design_of, noise_of, truth_of
from kreg_sim.simulation.sets import set_of
from kreg_sim.simulation.study import Option, Study

_TASK_SECONDS = 0.5
_FLOATS_IN_A_BATCH = 2**21
_USUAL_SET = 8


@dataclass(frozen=True)
class Job:
    block: Block
    streams: Streams
    region: Region
    drawn_points: int  # how many the region gives each set; 0 at a point
    shared_points: Floats  # (points, p): those of the pointwise table
    design: Design
    truths: dict[Option, Truth]
    noises: dict[Option, Noise]

    @classmethod
    def of(cls, block: Block, study: Study) -> "Job":
        return cls(
            block,
            Streams(study.seed, block.n, block.p),
            block.region(study),
            block.drawn_points(study),
            block.shared_points(study),
            design_of(block.design),
            {s.truth: truth_of(s.truth, block.design, block.p) for s in block.signals},
            {s.noise: noise_of(s.noise) for s in block.signals},
        )

    @property
    def method(self) -> Method:
        return method_of(self.block.estimator, self.block.kernel)

    @property
    def points(self) -> int:
        """How many each replicate is fitted at."""
        return self.drawn_points + len(self.shared_points)

    @property
    def columns(self) -> int:
        """How many responses each replicate smooths."""
        return len(self.truths) + len(self.noises) * self.block.sampled

    def targets(self) -> Floats:
        """(truths, shared points)."""
        with np.errstate(all="ignore"):
            values = np.array([truth.function(self.shared_points) for truth in self.truths.values()])
        for option, row in zip(self.truths, values, strict=True):
            if not np.isfinite(row).all():
                where = self.shared_points[~np.isfinite(row)][0].tolist()
                raise InputError(f"truth {option.name} is not defined at {where}")
        return values

    @cached_property
    def seconds(self) -> float:
        """The estimated cost of a replicate."""
        block, columns = self.block, self.columns
        drawing = 3e-5 * (1 + 2 * block.sampled) + block.n * block.p * (5e-9 + 2e-8 * columns)
        adding = len(block.signals) * len(block.tunings) * self.points * (5e-9 + 1e-8 * block.sampled)
        placing = 1e-3 / _USUAL_SET if self.drawn_points else 0
        fitting = self.method.seconds(block.n, block.p, self.points, block.tunings, columns if block.linear else 1)
        return drawing + adding + placing + fitting

    @cached_property
    def batch_size(self) -> int:
        """How many replicates are fitted in one call, at most."""
        block = self.block
        if not (block.linear and self.method.batched) or (block.kernel and block.kernel.is_own):
            return 1
        floats = (len(block.signals) + 5) * (len(block.tunings) * self.points + block.n) + 2 * block.n * block.p
        return max(1, min(256, _FLOATS_IN_A_BATCH // floats, int(_TASK_SECONDS / self.seconds)))

    def batches(self, replicates: range) -> list[range]:
        return [replicates[first : first + self.batch_size] for first in range(0, len(replicates), self.batch_size)]

    @cached_property
    def task_size(self) -> int:
        block = self.block
        if block.estimator.is_own:  # Its cost is unknown.
            return 1
        seconds = _TASK_SECONDS / (8 if block.has_own_parts else 1)
        return self.batch_size * max(1, round(seconds / self.seconds / self.batch_size))

    def tasks(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Runs of replicates that split no set. They depend on the block alone, so results do not depend on
        the workers."""
        while start < stop:
            end = start + self.task_size
            if self.drawn_points and not self.block.fixed:
                end = set_of(end - 1).replicates.stop
            yield start, min(end, stop)
            start = end
