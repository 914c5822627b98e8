"""The data of each replicate. They depend on the seed, the design, n, p and the replicate's number alone."""

from dataclasses import dataclass
from hashlib import shake_128
from typing import Any

import numpy as np
from numpy.random import PCG64, Generator
from numpy.random.bit_generator import ISpawnableSeedSequence

from kreg_sim.arrays import Floats
from kreg_sim.errors import require
from kreg_sim.scenarios.places import Place
from kreg_sim.simulation.sets import set_of
from kreg_sim.study import MAX_SIMULATED_N, Cell

DESIGN, NOISE, FRESH_NOISE, ESTIMATOR = range(4)


class _Seed(ISpawnableSeedSequence):
    """Hashes a key into a generator's state. NumPy's SeedSequence does the same, but takes as long as a whole
    replicate of a small study."""

    def __init__(self, key: bytes) -> None:
        self.key, self.children = key, 0

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return np.frombuffer(shake_128(self.key).digest(n_words * np.dtype(dtype).itemsize), dtype)

    def spawn(self, n_children: int) -> list[Any]:
        self.children += n_children
        return [_Seed(b"%s/%d" % (self.key, child)) for child in range(self.children - n_children, self.children)]


@dataclass(frozen=True)
class Streams:
    seed: int
    n: int
    p: int

    def generator(self, replicate: int, purpose: int) -> Generator:
        return _generator(b"%d %d %d %d %d" % (self.seed, self.n, self.p, purpose, replicate))

    def for_design(self, replicate: int, at: Place) -> Generator:
        """Where error is measured at the observations, the replicates of a set share them."""
        return self.generator(set_of(replicate).replicates.start if at == "observed" else replicate, DESIGN)

    def for_points(self, set_number: int) -> Generator:
        """The same for every n, so that the error of the points cancels from a slope in n."""
        return _generator(b"%d %d points %d" % (self.seed, self.p, set_number))


def _generator(key: bytes) -> Generator:
    return Generator(PCG64(_Seed(key)))  # type: ignore[arg-type]


def replicate_columns(cell: Cell, seed: int, replicate: int) -> dict[str, Floats]:
    """x1..xp, the truth, and y, as a cell that draws its noise sees them."""
    require(replicate >= 0, "replicate", "at least 0", replicate)
    require(cell.n <= MAX_SIMULATED_N, "n", f"at most {MAX_SIMULATED_N:,} to draw a sample", cell.n)
    streams = Streams(seed, cell.n, cell.p)
    x = cell.design.part.draw(streams.for_design(replicate, cell.at), cell.n, cell.p)
    truth = cell.true_function.function(x)
    y = truth + cell.sigma * cell.unit_noise.draw(streams.generator(replicate, NOISE), x)
    return {f"x{axis + 1}": x[:, axis] for axis in range(cell.p)} | {"truth": truth, "y": y}
