"""The estimators of a study, behind one face."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from kreg_sim.arrays import Bools, Floats
from kreg_sim.errors import ImpossibleCell, InputError, one_line, require
from kreg_sim.scenarios.own import checked
from kreg_sim.simulation.parts import kernel_of
from kreg_sim.simulation.study import Option, Tuning
from kreg_sim.smoothing.additive import DIRECT_RANK, Additive, column_smoother
from kreg_sim.smoothing.kernels import CompactKernel, GaussianKernel, Kernel, OwnKernel, as_kernel
from kreg_sim.smoothing.least_squares import least_squares
from kreg_sim.smoothing.local_polynomial import MAX_TERMS, LocalPolynomial
from kreg_sim.smoothing.low_rank import rank_of
from kreg_sim.smoothing.monomials import term_count
from kreg_sim.smoothing.neighbours import Neighbours
from kreg_sim.smoothing.routes import FEW_QUERIES
from kreg_sim.smoothing.rules import fold_count
from kreg_sim.smoothing.rules.additive_gcv import tuned_additive
from kreg_sim.smoothing.rules.criteria import choose_bandwidth, choose_k
from kreg_sim.smoothing.rules.plugin import plugin_obstacle
from kreg_sim.smoothing.rules.search import Choice
from kreg_sim.smoothing.smoothed import Samples, Smoothed

# The generator of one set, or None if a fit may not rest on random numbers.
Generators = Callable[[int], Generator] | None
NANOSECOND = 1e-9


@dataclass(frozen=True)
class Prediction:
    values: Floats
    degenerate: Bools | bool = False
    choice: Choice | None = None
    converged: bool = True


class Method:
    """`smooth` serves fixed tunings of a linear smoother; `predict` serves rules and anything else."""

    tuning_key: ClassVar[str | None] = None
    linear: ClassVar[bool] = True
    # Whether replicates gain from being fitted together.
    batched: ClassVar[bool] = True
    # In several dimensions, with the noise integrated out, an average takes this many times `queries` points.
    points_factor: ClassVar[int] = 1

    @property
    def degree(self) -> int:
        """Of the polynomial that it fits."""
        return 0

    @property
    def extrapolates(self) -> bool:
        """Whether a fit can run far outside the responses, when its points barely determine it."""
        return self.degree > 0

    def terms(self, p: int) -> int:
        """How many coefficients it fits once a window holds all the data."""
        return term_count(p, self.degree)

    def dimension(self, p: int) -> int:
        """Of its windows."""
        return p

    def check(self, n: int, p: int, tuning: Tuning) -> None:
        """Raise ImpossibleCell if these cannot go together."""

    def smooth(self, samples: Samples, queries: Floats, tunings: Any, generators: Generators) -> Smoothed:
        raise NotImplementedError

    def predict(self, x: Floats, y: Floats, queries: Floats, rule: Any, rng: Generator) -> Prediction:
        raise NotImplementedError

    def seconds(self, n: int, p: int, queries: int, tunings: Any, columns: int) -> float:
        """A rough cost of one replicate on one core. It sizes tasks, so it must not depend on the machine."""
        raise NotImplementedError

    def floats(self, n: int, points: Floats, tunings: Any, columns: int) -> int:
        """Roughly how many a fit at these points holds at once, beyond a few copies of its data."""
        return 0


def _needs_observations(what: str, least: int, n: int) -> None:
    if n < least:
        raise ImpossibleCell(f"{what} needs n of at least {least}, got n={n}")


def _prediction(smoothed: Smoothed, choice: Choice) -> Prediction:
    return Prediction(smoothed.fit.ravel(), smoothed.degenerate.ravel(), choice)


@dataclass(frozen=True)
class LocalMethod(Method):
    smoother: LocalPolynomial
    tuning_key = "bandwidth"

    @property
    def degree(self) -> int:
        return self.smoother.degree

    @property
    def extrapolates(self) -> bool:
        return self.degree > 0 and not self.smoother.ridge

    def check(self, n: int, p: int, tuning: Tuning) -> None:
        terms = self.terms(p)
        what = f"a local polynomial of degree {self.smoother.degree} at p={p} has {terms} terms"
        if terms > MAX_TERMS:
            raise ImpossibleCell(f"{what}; the limit is {MAX_TERMS}")
        _needs_observations(f"{what}, so it", terms, n)
        if tuning == "plugin" and (obstacle := plugin_obstacle(self.smoother, n, p)):
            raise ImpossibleCell(obstacle)
        if isinstance(tuning, str):
            _needs_observations(f"the rule {tuning}", fold_count(tuning) or 3, n)

    def smooth(self, samples: Samples, queries: Floats, tunings: Any, generators: Generators) -> Smoothed:
        return self.smoother.smooth(samples, queries, tunings)

    def predict(self, x: Floats, y: Floats, queries: Floats, rule: Any, rng: Generator) -> Prediction:
        choice = choose_bandwidth(rule, self.smoother, x, y)
        return _prediction(self.smoother.smooth(Samples.single(x, y), queries, [choice.value]), choice)

    def seconds(self, n: int, p: int, queries: int, tunings: Any, columns: int) -> float:
        if isinstance(tunings[0], str):
            return len(tunings) * columns * (4e-3 + 2.5 * self.seconds(n, p, n, [1.0] * 20, 1))
        kernel, degree, count = self.smoother.kernel, self.smoother.degree, len(tunings)
        sums = term_count(p, 2 * degree) + columns * term_count(p, degree)
        solving = queries * count * (10 + 4 * sums + term_count(p, degree) ** 3 / 10)
        if isinstance(kernel, OwnKernel):
            return NANOSECOND * (solving + queries * (3e4 + n * (p + count * (30 + sums / 4))))
        if p == 1 and queries > FEW_QUERIES and isinstance(kernel, GaussianKernel):
            return NANOSECOND * (solving + (queries * count * 20 + n * 15 * min(count, 8)) * (1 + sums))
        if p == 1 and queries > FEW_QUERIES and isinstance(kernel, CompactKernel):
            return NANOSECOND * (
                solving + (queries * count + 3 * n) * 4 * sums * len(kernel.coefficients) * kernel.power / 2
            )
        per_sum = 1.5 if isinstance(kernel, CompactKernel) else 3.5
        return NANOSECOND * (solving + queries * n * (4 + p / 3 + per_sum * sums))

    def floats(self, n: int, points: Floats, tunings: Any, columns: int) -> int:
        if isinstance(tunings[0], str):
            return 22 * n
        return self.smoother.floats(n, points, np.sort(tunings), columns)


@dataclass(frozen=True)
class NeighbourMethod(Method):
    neighbours: Neighbours
    tuning_key = "k"

    def check(self, n: int, p: int, tuning: Tuning) -> None:
        if isinstance(tuning, str):
            _needs_observations("choosing k by cv", 2, n)
        elif tuning is not None and tuning > n:
            raise ImpossibleCell(f"k={tuning} is larger than n={n}")

    def smooth(self, samples: Samples, queries: Floats, tunings: Any, generators: Generators) -> Smoothed:
        return self.neighbours.smooth(samples, queries, tunings)

    def predict(self, x: Floats, y: Floats, queries: Floats, rule: Any, rng: Generator) -> Prediction:
        choice = choose_k(self.neighbours, x, y)
        return _prediction(self.neighbours.smooth(Samples.single(x, y), queries, [int(choice.value)]), choice)

    def seconds(self, n: int, p: int, queries: int, tunings: Any, columns: int) -> float:
        if isinstance(tunings[0], str):
            return columns * self.seconds(n, p, n, [n] * 20, 1)
        weighting = 0 if self.neighbours.kernel is None else 30 * sum(tunings)
        return 5e-5 + NANOSECOND * (30 * n + queries * (n * (p > 1) * (2 + p / 3) + 20 * max(tunings) + weighting))


@dataclass(frozen=True)
class AdditiveMethod(Method):
    smoother: LocalPolynomial
    tuning_key = "bandwidth"
    batched = False
    # Where exact weights cost too much, the variance is the mean square of this many smoothed random signs.
    probes: ClassVar[int] = 3

    @property
    def degree(self) -> int:
        return self.smoother.degree

    def terms(self, p: int) -> int:
        return 1 + p * self.degree

    def dimension(self, p: int) -> int:
        return 1

    def check(self, n: int, p: int, tuning: Tuning) -> None:
        if isinstance(tuning, str) and tuning != "gcv":
            raise ImpossibleCell(f"the additive model is tuned by gcv, not by {tuning}")
        terms = 1 + p * max(self.smoother.degree, 1)
        _needs_observations(f"an additive model at p={p} has {terms} polynomial terms, so it", terms, n)

    def smooth(self, samples: Samples, queries: Floats, tunings: Any, generators: Generators) -> Smoothed:
        shape = len(samples.x), len(tunings), len(queries)
        responses, variances = samples.responses, samples.variance_rows
        fit, variance = np.empty((responses.shape[1], *shape)), np.empty((variances.shape[1], *shape))
        degenerate, unconverged = np.zeros(shape, bool), np.zeros(shape[:2], bool)
        for index, k in np.ndindex(shape[:2]):
            x = samples.x[index]
            model = Additive(self.smoother, x, np.full(x.shape[1], tunings[k]))
            if len(variance) and (direct := model.direct_weights(queries)):
                weights, degenerate[index, k] = direct
                fit[:, index, k], variance[:, index, k] = responses[index] @ weights.T, variances[index] @ weights.T**2
                continue
            columns = responses[index]
            if generators is not None:
                signs = generators(index).choice([-1.0, 1.0], (self.probes, len(x)))
                columns = np.concatenate([columns, *(np.sqrt(variances[index])[:, None] * signs)])
            values, degenerate[index, k], converged = model.predict(columns, queries)
            fit[:, index, k], unconverged[index, k] = values[: len(fit)], not converged
            if generators is not None:
                variance[:, index, k] = (values[len(fit) :] ** 2).reshape(-1, self.probes, len(queries)).mean(axis=1)
            elif len(variance):
                variance[:, index, k] = variances[index] @ model.weights(queries).T ** 2
        return Smoothed(fit, variance, degenerate | unconverged[..., None], unconverged=unconverged)

    def predict(self, x: Floats, y: Floats, queries: Floats, rule: Any, rng: Generator) -> Prediction:
        model = tuned_additive(self.smoother.kernel, self.degree, x, y)
        values, degenerate, converged = model.predict(y[None], queries)
        return Prediction(
            values[0], degenerate | (not converged), Choice(float(np.median(model.bandwidths))), converged
        )

    def seconds(self, n: int, p: int, queries: int, tunings: Any, columns: int) -> float:
        if isinstance(tunings[0], str):
            return columns * p * (4e-3 + n * 1e-6)
        total = 0.0
        for h in tunings:
            rank = p * min(n, rank_of(self.smoother, 1 / h))
            if rank < DIRECT_RANK:
                total += p * 1e-3 + NANOSECOND * ((n + queries) * rank * (20 + rank / 8) + rank**3 / 25)
            else:
                total += p * (columns + self.probes) * 15 * (3e-4 + n * 2e-7)
        return total

    def floats(self, n: int, points: Floats, tunings: Any, columns: int) -> int:
        return 4 * DIRECT_RANK**2 + min(1000 * n, 2**24) + n * points.shape[1] * (12 + 6 * columns)


@dataclass(frozen=True)
class LinearMethod(Method):
    # Its error is mostly bias, which varies far more between points than between replicates; and points are cheap.
    points_factor = 8

    @property
    def degree(self) -> int:
        return 1

    def check(self, n: int, p: int, tuning: Tuning) -> None:
        _needs_observations(f"linear regression at p={p} has {p + 1} terms, so it", p + 1, n)

    def smooth(self, samples: Samples, queries: Floats, tunings: Any, generators: Generators) -> Smoothed:
        return least_squares(samples, queries)

    def seconds(self, n: int, p: int, queries: int, tunings: Any, columns: int) -> float:
        return 1e-5 + NANOSECOND * (n + queries) * p * (10 + p / 4)


@dataclass(frozen=True)
class OwnMethod(Method):
    """A scikit-learn regressor, its class, or a function that makes one."""

    name: str
    source: Any
    parameters: dict[str, Any] = field(default_factory=dict)
    linear = False
    batched = False

    def fresh(self, rng: Generator) -> Any:
        from sklearn.base import clone  # Slow to import, and only these studies need it.

        try:
            if inspect.isclass(self.source) or not hasattr(self.source, "fit"):
                model = clone(self.source(**self.parameters), safe=False)
            else:
                model = clone(self.source, safe=False)
                model = model.set_params(**self.parameters) if self.parameters else model
        except Exception as error:
            raise InputError(
                f"estimator {self.name} is not a regressor, and making one raised {one_line(error)}"
            ) from error
        if not (hasattr(model, "fit") and hasattr(model, "predict")):
            raise InputError(f"estimator {self.name} needs fit and predict methods")
        for name, value in (model.get_params() if hasattr(model, "get_params") else {}).items():
            if name.split("__")[-1] == "random_state" and value is None:
                model.set_params(**{name: int(rng.integers(2**31))})
        return model

    def check(self, n: int, p: int, tuning: Tuning) -> None:
        self.fresh(np.random.default_rng(0))

    def predict(self, x: Floats, y: Floats, queries: Floats, rule: Any, rng: Generator) -> Prediction:
        def call() -> Any:
            model.fit(x.copy(), y.copy())
            return model.predict(queries.copy())

        model = self.fresh(rng)
        # Parts that take no seed, such as a shuffling splitter, draw from NumPy's global generator.
        state = np.random.get_state()  # noqa: NPY002
        np.random.seed(rng.integers(2**31))  # noqa: NPY002
        try:
            return Prediction(checked(f"estimator {self.name}", call, (len(queries),)))
        finally:
            np.random.set_state(state)  # noqa: NPY002

    def seconds(self, n: int, p: int, queries: int, tunings: Any, columns: int) -> float:
        return columns * (1e-2 + n * p * 1e-5)


def _smoother(name: str, kernel: Kernel, degree: int, ridge: float = 0.0) -> LocalPolynomial:
    require(degree == int(degree) >= 0, f"estimator.{name}.degree", "a whole number from 0", degree)
    require(ridge >= 0, f"estimator.{name}.ridge", "at least 0", ridge)
    return LocalPolynomial(kernel, int(degree), ridge)


# Estimators that take the study's kernel and bandwidth.
WITH_KERNEL: dict[str, Callable[..., Method]] = {
    "nw": lambda kernel: LocalMethod(LocalPolynomial(kernel)),
    "local_linear": lambda kernel, ridge: LocalMethod(_smoother("local_linear", kernel, 1, ridge)),
    "local_quadratic": lambda kernel, ridge: LocalMethod(_smoother("local_quadratic", kernel, 2, ridge)),
    "local_polynomial": lambda kernel, degree, ridge: LocalMethod(_smoother("local_polynomial", kernel, degree, ridge)),
    "additive": lambda kernel, degree: AdditiveMethod(
        column_smoother(kernel, _smoother("additive", kernel, degree).degree)
    ),
}
WITHOUT_KERNEL: dict[str, Callable[..., Method]] = {
    "knn": lambda weights: NeighbourMethod(Neighbours(None if weights == "uniform" else as_kernel(weights))),
    "linear": LinearMethod,
}


def method_of(estimator: Option, kernel: Option | None) -> Method:
    if estimator.is_own:
        return OwnMethod(estimator.name, estimator.function, estimator.arguments)
    if kernel is None:
        return WITHOUT_KERNEL[estimator.name](**estimator.arguments)
    return WITH_KERNEL[estimator.name](kernel_of(kernel), **estimator.arguments)


@lru_cache(maxsize=256)
def method_facts(estimator: Option) -> Method:
    """The method, for what holds whatever the kernel. It runs no code of a user's, so serves a loaded result."""
    if estimator.is_own:
        return Method()
    return method_of(estimator, Option("gaussian") if estimator.name in WITH_KERNEL else None)
