"""Means and covariances over replicates, in memory that does not grow with their number."""

from dataclasses import dataclass, field
from itertools import combinations_with_replacement

import numpy as np

from kreg_sim.arrays import Floats


@dataclass(frozen=True)
class Moments:
    count: int = 0
    means: dict[str, Floats] = field(default_factory=dict)
    # Under "a b": the sum of (a - its mean) (b - its mean).
    products: dict[str, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, values: dict[str, Floats]) -> "Moments":
        """Each array is (responses, replicates, tunings, points); an axis of length 1 stands for all."""
        means = {name: value.mean(axis=1) for name, value in values.items()}
        centred = {name: value - means[name][:, None] for name, value in values.items()}
        products = {
            f"{a} {b}": np.einsum("...rtq,...rtq->...tq", centred[a], centred[b])
            for a, b in combinations_with_replacement(sorted(values), 2)
        }
        return cls(next(iter(values.values())).shape[1], means, products)

    def merged(self, later: "Moments") -> "Moments":
        """With further replicates, by the formulas of Chan, Golub and LeVeque."""
        if not (self.count and later.count):
            return self if self.count else later
        count = self.count + later.count
        steps = {name: later.means[name] - mean for name, mean in self.means.items()}
        means: dict[str, Floats] = {
            name: mean + steps[name] * (later.count / count) for name, mean in self.means.items()
        }
        products: dict[str, Floats] = {}
        for pair, product in self.products.items():
            a, b = pair.split()
            products[pair] = product + later.products[pair] + steps[a] * steps[b] * (self.count * later.count / count)
        return Moments(count, means, products)

    def covariance(self, a: str, b: str) -> Floats:
        return self.products[" ".join(sorted([a, b]))] / max(self.count - 1, 1)

    def variance_of_mean(self, **coefficients: Floats | float) -> Floats:
        """Of the mean of the sum of coefficient * quantity."""
        terms = (u * v * self.covariance(a, b) for a, u in coefficients.items() for b, v in coefficients.items())
        return np.maximum(sum(terms), 0) / self.count
