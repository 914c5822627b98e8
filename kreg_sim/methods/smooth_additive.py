"""The additive model by smooth backfitting."""

from dataclasses import dataclass
from typing import Any

from kreg_sim.arrays import Bools, Floats
from kreg_sim.errors import ImpossibleCell, require
from kreg_sim.methods.additive import AdditiveEstimator
from kreg_sim.methods.base import NANOSECOND
from kreg_sim.methods.tuning import Value
from kreg_sim.smoothing.smooth_backfitting import MOST_UNKNOWNS, grid_size, smooth_backfit


@dataclass(frozen=True)
class SmoothBackfitting(AdditiveEstimator):
    title = "smooth backfitting"

    def __post_init__(self) -> None:
        require(self.degree in (0, 1), "degree", "0 or 1", self.degree)

    def check(self, n: int, p: int, value: Value) -> None:
        if isinstance(value, str):
            raise ImpossibleCell(f"smooth backfitting takes numbers for bandwidth, not {value}")
        if self.kernel.goes_negative:
            raise ImpossibleCell(f"smooth backfitting needs a kernel that is never negative, not {self.kernel.name}")
        super().check(n, p, value)

    def weights(self, x: Floats, queries: Floats, value: float) -> Floats:
        return self.weights_and_flags(x, queries, value)[0]

    def weights_and_flags(self, x: Floats, queries: Floats, value: float) -> tuple[Floats, Bools]:
        return smooth_backfit(x, queries, self.kernel, self.degree, value)

    def _unknowns(self, p: int, h: float) -> int:
        """As if each column spanned 1."""
        return min(p * (1 + self.degree) * grid_size(1.0, self.kernel, h), MOST_UNKNOWNS)

    def seconds(self, n: int, p: int, queries: int, values: Any, columns: int) -> float:
        sizes = [self._unknowns(p, h) for h in values]
        return NANOSECOND * sum(
            p * (1e6 + 40 * n * queries) + (n + 3 * queries + size / 3) * size**2 / 20 for size in sizes
        )

    def floats(self, n: int, points: Floats, values: Any, columns: int) -> int:
        size = self._unknowns(points.shape[1], min(values))
        return 3 * size * (size + n) + (points.shape[1] + 4) * n * len(points)
