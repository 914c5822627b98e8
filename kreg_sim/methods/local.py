"""Nadaraya-Watson, and local polynomials of higher degree."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.errors import ImpossibleCell, require
from kreg_sim.methods.base import NANOSECOND, Generators, KernelEstimator, Prediction, needs_observations
from kreg_sim.methods.tuning import Value
from kreg_sim.smoothing import routes, textbook
from kreg_sim.smoothing.local_polynomial import MAX_TERMS, LocalPolynomial
from kreg_sim.smoothing.rules import fold_count, together
from kreg_sim.smoothing.rules.criteria import choose_bandwidth
from kreg_sim.smoothing.rules.plugin import plugin_obstacle
from kreg_sim.smoothing.rules.search import Choice
from kreg_sim.smoothing.smoothed import Samples, Smoothed
from kreg_sim.theory.asymptotics import Theory, has_constants
from kreg_sim.theory.exact.formulas import Formula, KernelFormula
from kreg_sim.theory.setting import Setting


@dataclass(frozen=True)
class LocalRegression(KernelEstimator):
    degree: int = 0
    ridge: float = 0.0
    title = "local polynomial"
    keeps_constants = batched = True

    def __post_init__(self) -> None:
        require(self.degree == int(self.degree) >= 0, "degree", "a whole number from 0", self.degree)
        require(self.ridge >= 0, "ridge", "at least 0", self.ridge)

    @property
    def smoother(self) -> LocalPolynomial:
        return LocalPolynomial(self.kernel, self.degree, self.ridge)

    @property
    def extrapolates(self) -> bool:
        return self.degree > 0 and not self.ridge

    def check(self, n: int, p: int, value: Value) -> None:
        terms = self.terms(p)
        what = f"a local polynomial of degree {self.degree} at p={p} has {terms} terms"
        if terms > MAX_TERMS:
            raise ImpossibleCell(f"{what}; the limit is {MAX_TERMS}")
        needs_observations(f"{what}, so it", terms, n)
        if value == "plugin" and (obstacle := plugin_obstacle(self.smoother, n, p)):
            raise ImpossibleCell(obstacle)
        if isinstance(value, str):
            needs_observations(f"the rule {value}", fold_count(value) or 3, n)

    def weights(self, x: Floats, queries: Floats, value: float) -> Floats:
        weights = np.full((len(queries), len(x)), np.nan)
        for row, query in enumerate(queries):
            if textbook.is_determined(x, query, value, self.kernel, self.degree):
                weights[row] = textbook.local_polynomial(x, query, value, self.kernel, self.degree, self.ridge)
        return weights

    def smooth(self, samples: Samples, queries: Floats, values: Any, generators: Generators = None) -> Smoothed:
        return self.smoother.smooth(samples, queries, values)

    def choose(self, rule: str, x: Floats, y: Floats) -> Choice:
        return choose_bandwidth(rule, self.smoother, x, y)

    def shares_a_search(self, rule: str, n: int, p: int) -> bool:
        return together.serves(rule, self.smoother, n, p)

    def fit_together(self, x: Floats, y: Floats, queries: Floats, rules: Any) -> dict[tuple[int, int], Prediction]:
        sets, predictions = np.flatnonzero(together.is_free_of_ties(x)).tolist(), {}
        x, y = x[sets], y[sets]
        for position, choices in enumerate(together.choose_together(rules, self.smoother, x, y) if sets else ()):
            found = together.fit_together(self.smoother, x, y, queries, np.array([choice.value for choice in choices]))
            for i, choice in enumerate(choices):
                predictions[sets[i], position] = Prediction(found.fit[0, i, 0], found.degenerate[i, 0], choice)
        return predictions

    def theory(self, setting: Setting) -> Theory | None:
        applies = not self.ridge and has_constants(self.kernel, self.degree, setting.p)
        return Theory(setting, self.kernel, self.degree) if applies else None

    def formula(self) -> Formula | None:
        return None if self.degree or self.kernel.goes_negative else KernelFormula(self.kernel)

    def seconds(self, n: int, p: int, queries: int, values: Any, columns: int) -> float:
        if isinstance(values[0], str) and self.shares_a_search(values[0], n, p):
            return len(values) * (1e-4 + 25 * NANOSECOND * n * (n + 60) * self.terms(p))
        if isinstance(values[0], str):
            return 4e-3 + 2.5 * self.seconds(n, p, n, [1.0] * 20, 1)
        return NANOSECOND * routes.study_cost(self.kernel, self.degree, n, p, queries, len(values), columns)

    def floats(self, n: int, points: Floats, values: Any, columns: int) -> int:
        if isinstance(values[0], str):
            return 22 * n
        return self.smoother.floats(n, points, np.sort(values), columns)


@dataclass(frozen=True)
class NadarayaWatson(LocalRegression):
    title = "Nadaraya-Watson"


@dataclass(frozen=True)
class LocalLinear(LocalRegression):
    degree: int = field(default=1, init=False)
    title = "local linear"


@dataclass(frozen=True)
class LocalQuadratic(LocalRegression):
    degree: int = field(default=2, init=False)
    title = "local quadratic"
