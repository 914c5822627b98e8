"""One polynomial for all the data, by least squares."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.errors import ImpossibleCell
from kreg_sim.methods.base import NANOSECOND, Estimator, Generators, needs_observations
from kreg_sim.methods.tuning import DEGREE, Value
from kreg_sim.smoothing import textbook
from kreg_sim.smoothing.local_polynomial import MAX_TERMS
from kreg_sim.smoothing.monomials import term_count
from kreg_sim.smoothing.polynomial import polynomial_fits
from kreg_sim.smoothing.rules.search import Choice, choice_at
from kreg_sim.smoothing.smoothed import Samples, Smoothed

_HIGHEST_BY_DEFAULT = 20


def _usual_degrees(n: int, p: int) -> list[int]:
    return [d for d in range(_HIGHEST_BY_DEFAULT + 1) if term_count(p, d) <= min(max(n / 4, 1), MAX_TERMS)]


class GlobalPolynomial(Estimator):
    title = "polynomial"
    tuning = DEGREE
    keeps_constants = keeps_its_bias = batched = True

    def default_grid(self, n: int, p: int, computed: bool) -> Sequence[float]:
        return _usual_degrees(n, p)

    def degree_at(self, value: Value) -> int:
        return value if isinstance(value, int) else 0

    def check(self, n: int, p: int, value: Value) -> None:
        terms = term_count(p, self.degree_at(value))
        what = f"a polynomial of degree {value} at p={p} has {terms} terms"
        if terms > MAX_TERMS:
            raise ImpossibleCell(f"{what}; the limit is {MAX_TERMS}")
        needs_observations(f"{what}, so it", 2 if isinstance(value, str) else terms, n)

    def weights(self, x: Floats, queries: Floats, value: int) -> Floats:
        centre, spread = x.mean(axis=0), float(x.std()) or 1.0
        if not textbook.is_determined(x, centre, spread, np.ones_like, value):
            return np.full((len(queries), len(x)), np.nan)
        return np.array(
            [textbook.least_squares((x - centre) / spread, (query - centre) / spread, value) for query in queries]
        )

    def smooth(self, samples: Samples, queries: Floats, values: Any, generators: Generators = None) -> Smoothed:
        return polynomial_fits(samples, queries, list(values))

    def choose(self, rule: str, x: Floats, y: Floats) -> Choice:
        """A projection's variance at an observation is its leverage, which gives the leave-one-out errors."""
        degrees = _usual_degrees(*x.shape)
        found = polynomial_fits(Samples(x[None], y[None, None]), x, degrees)
        errors = (((y - found.fit[0, 0]) / np.maximum(1 - found.variance[0, 0], 1e-12)) ** 2).mean(axis=1)
        choice = choice_at(np.array(degrees, float), errors, int(np.argmin(errors)))
        return Choice(int(choice.value), choice.limit if choice.value else None, choice.tried, choice.scores)

    def _most_terms(self, n: int, p: int, values: Any) -> int:
        return term_count(p, max(_usual_degrees(n, p) if isinstance(values[0], str) else values))

    def seconds(self, n: int, p: int, queries: int, values: Any, columns: int) -> float:
        terms = self._most_terms(n, p, values)
        return 3e-5 + NANOSECOND * (n + queries) * terms * (5 + terms / 3)

    def floats(self, n: int, points: Floats, values: Any, columns: int) -> int:
        return 3 * n * self._most_terms(n, points.shape[1], values)
