"""The data of each replicate. They depend on the seed, the design, n, p and the replicate's number alone."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from kreg_sim.arrays import Floats
from kreg_sim.errors import require
from kreg_sim.simulation.parts import design_of, noise_of, truth_of
from kreg_sim.simulation.study import Cell

DESIGN, NOISE, FRESH_NOISE, ESTIMATOR = range(4)


@dataclass(frozen=True)
class Streams:
    seed: int
    n: int
    p: int

    def generator(self, replicate: int, purpose: int) -> Generator:
        sequence = np.random.SeedSequence(self.seed, spawn_key=(self.n, self.p, purpose, replicate))
        return Generator(np.random.PCG64(sequence))


def replicate_columns(cell: Cell, seed: int, replicate: int) -> dict[str, Floats]:
    """x1..xp, the truth, and y, as a cell that draws its noise sees them."""
    require(replicate >= 0, "replicate", "at least 0", replicate)
    streams = Streams(seed, cell.n, cell.p)
    x = design_of(cell.design).draw(streams.generator(replicate, DESIGN), cell.n, cell.p)
    truth = truth_of(cell.truth, cell.design, cell.p).function(x)
    y = truth + cell.sigma * noise_of(cell.noise).draw(streams.generator(replicate, NOISE), x)
    return {f"x{axis + 1}": x[:, axis] for axis in range(cell.p)} | {"truth": truth, "y": y}
