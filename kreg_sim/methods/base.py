"""What an estimator tells a study about itself. docs/extending.md shows how to write one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from kreg_sim.arrays import Bools, Floats
from kreg_sim.errors import ImpossibleCell
from kreg_sim.methods.tuning import BANDWIDTH, Tuning, Value
from kreg_sim.smoothing.kernels import KERNELS, Kernel
from kreg_sim.smoothing.monomials import term_count
from kreg_sim.smoothing.rules.search import Choice
from kreg_sim.smoothing.smoothed import Samples, Smoothed
from kreg_sim.theory.asymptotics import Theory
from kreg_sim.theory.exact.formulas import Formula
from kreg_sim.theory.setting import Setting

# The generator of each data set, or None if a fit may not rest on random numbers.
Generators = Callable[[int], Generator] | None
NANOSECOND = 1e-9


@dataclass(frozen=True)
class Prediction:
    values: Floats
    degenerate: Bools | bool = False
    choice: Choice | None = None
    converged: bool = True


class Estimator:
    """Define `weights` if the fit is linear in y, and its noise is then integrated out. Otherwise define `predict`.

    x is (n, p), y is (n,), the queries are (queries, p), and `value` is that of the tuning, or None.
    """

    title = ""  # for readers; by default its name in the study
    tuning: Tuning | None = None
    takes_kernel = False
    degree = 0  # of the polynomial that it fits
    keeps_constants = False  # its weights sum to 1
    keeps_its_bias = False  # at one value of the tuning, however large n grows
    batched = False  # replicates gain from being fitted together
    points_factor = 1  # in several dimensions, an average takes this many times `queries` points

    def weights(self, x: Floats, queries: Floats, value: Any) -> Floats:
        """(queries, n): the fit is `weights @ y`."""
        raise NotImplementedError

    def predict(self, x: Floats, y: Floats, queries: Floats, value: Any, rng: Generator) -> Floats:
        """(queries,). Any random numbers must come from `rng`."""
        raise NotImplementedError

    def choose(self, rule: str, x: Floats, y: Floats) -> Choice:
        """The value that one of the tuning's rules picks."""
        raise NotImplementedError

    def check(self, n: int, p: int, value: Value) -> None:
        """Raise ImpossibleCell if these cannot go together."""

    def theory(self, setting: Setting) -> Theory | None:
        """Its leading terms, if they are known."""
        return None

    def formula(self) -> Formula | None:
        """For its exact error at a finite n, if there is one."""
        return None

    @property
    def linear(self) -> bool:
        return type(self).weights is not Estimator.weights

    @property
    def tuning_column(self) -> str | None:
        return self.tuning.key if self.tuning else None

    @property
    def extrapolates(self) -> bool:
        """Whether a fit can run far outside the responses, when its points barely determine it."""
        return self.degree > 0

    def with_kernel(self, kernel: Kernel) -> "Estimator":
        raise NotImplementedError

    def degree_at(self, value: Value) -> int:
        return self.degree

    def terms(self, p: int) -> int:
        """How many coefficients it fits once a window holds all the data."""
        return term_count(p, self.degree)

    def dimension(self, p: int) -> int:
        """Of its windows."""
        return p

    def default_grid(self, n: int, p: int, computed: bool) -> Sequence[float]:
        return self.tuning.default if self.tuning else ()

    def greatest_value(self, n: int) -> float | None:
        return self.tuning.most if self.tuning else None

    def plateaus(self, values: Floats, points: Floats, n: int, p: int) -> tuple[bool, bool]:
        """Whether the fit has stopped changing at the low and at the high end of a grid, where its windows hold
        these effective numbers of points."""
        return False, False

    def weights_and_flags(self, x: Floats, queries: Floats, value: Any) -> tuple[Floats, Bools]:
        """The weights, and which queries needed a fallback."""
        return self.weights(x, queries, value), np.zeros(len(queries), bool)

    def smooth(self, samples: Samples, queries: Floats, values: Any, generators: Generators = None) -> Smoothed:
        """A linear estimator's fits and variances, from its weights. A built-in has a faster way to the same."""
        shape = len(samples.x), len(values), len(queries)
        responses, variances = samples.responses, samples.variance_rows
        fit, variance = np.empty((responses.shape[1], *shape)), np.empty((variances.shape[1], *shape))
        degenerate = np.zeros(shape, bool)
        for index, k in np.ndindex(shape[:2]):
            weights, degenerate[index, k] = self.weights_and_flags(samples.x[index], queries, values[k])
            fit[:, index, k] = responses[index] @ weights.T
            variance[:, index, k] = variances[index] @ weights.T**2
        return Smoothed(fit, variance, degenerate)

    def smooth_by_textbook(self, samples: Samples, queries: Floats, values: Any, generators: Generators) -> Smoothed:
        """The plain formulas decline an empty or singular window, with NaN, and leave it to the fast route."""
        plain = Estimator.smooth(self, samples, queries, values)
        declined = np.isnan(plain.fit[0])
        if not declined.any():
            return plain
        fast = self.smooth(samples, queries, values, generators)
        fit, variance = np.where(declined, fast.fit, plain.fit), np.where(declined, fast.variance, plain.variance)
        return replace(fast, fit=fit, variance=variance)

    def fit(self, x: Floats, y: Floats, queries: Floats, value: Value, rng: Generator) -> Prediction:
        """One data set, at a value or by a rule."""
        choice = self.choose(value, x, y) if isinstance(value, str) else None
        chosen = choice.value if choice else value
        if not self.linear:
            return Prediction(self.predict(x, y, queries, chosen, rng), choice=choice)
        smoothed = self.smooth(Samples.single(x, y), queries, [chosen])
        return Prediction(smoothed.fit.ravel(), smoothed.degenerate.ravel(), choice)

    def fit_together(self, x: Floats, y: Floats, queries: Floats, rules: Any) -> dict[tuple[int, int], Prediction]:
        """What `fit` would give, by set and rule, for those sets of x (sets, n, p) and y (sets, n) that gain from
        sharing the work."""
        return {}

    def shares_a_search(self, rule: str, n: int, p: int) -> bool:
        """Whether `fit_together` is worth calling."""
        return False

    def seconds(self, n: int, p: int, queries: int, values: Any, columns: int) -> float:
        """A rough cost of one replicate on one core. It sizes tasks, so it must not depend on the machine."""
        return len(values) * (1e-3 + 30 * NANOSECOND * queries * n * p) if self.linear else 1e-2 + n * p * 1e-5

    def floats(self, n: int, points: Floats, values: Any, columns: int) -> int:
        """Roughly how many a fit at these points holds at once, beyond a few copies of its data."""
        return 0


@dataclass(frozen=True)
class KernelEstimator(Estimator):
    """One that takes the study's `kernel` and `bandwidth`. `self.kernel(u)` is the kernel at u bandwidths."""

    kernel: Kernel = field(default=KERNELS["gaussian"], kw_only=True)
    tuning = BANDWIDTH
    takes_kernel = True
    keeps_its_bias = True

    def with_kernel(self, kernel: Kernel) -> Estimator:
        return replace(self, kernel=kernel)

    def plateaus(self, values: Floats, points: Floats, n: int, p: int) -> tuple[bool, bool]:
        is_nearest_neighbour = self.degree == 0 and points[0] < 1.001
        has_stopped_growing = abs(np.log(points[-1] / points[-2])) < 0.02 * np.log(values[-1] / values[-2])
        holds_all_data = has_stopped_growing and points[-1] > 0.6 * n / self.terms(p) + 1
        return is_nearest_neighbour, holds_all_data


def needs_observations(what: str, least: int, n: int) -> None:
    if n < least:
        raise ImpossibleCell(f"{what} needs n of at least {least}, got n={n}")
