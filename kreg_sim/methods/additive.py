"""The additive model, by backfitting with a local polynomial for each column."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from kreg_sim.arrays import Bools, Floats
from kreg_sim.errors import ImpossibleCell, require
from kreg_sim.methods.base import NANOSECOND, Generators, KernelEstimator, Prediction, needs_observations
from kreg_sim.methods.tuning import Value
from kreg_sim.smoothing import textbook
from kreg_sim.smoothing.additive import DIRECT_RANK, Additive, column_smoother
from kreg_sim.smoothing.low_rank import rank_of
from kreg_sim.smoothing.rules.additive_gcv import tuned_additive
from kreg_sim.smoothing.rules.search import Choice
from kreg_sim.smoothing.smoothed import Samples, Smoothed
from kreg_sim.theory.asymptotics import AdditiveTheory, Theory, has_constants
from kreg_sim.theory.setting import Setting

# Where exact weights cost too much, the variance is the mean square of this many smoothed random signs.
_SIGNS = 3


@dataclass(frozen=True)
class AdditiveEstimator(KernelEstimator):
    """What every way to fit a sum of local polynomials shares."""

    degree: int = 1
    keeps_constants = True

    def terms(self, p: int) -> int:
        return 1 + p * self.degree

    def dimension(self, p: int) -> int:
        return 1

    def check(self, n: int, p: int, value: Value) -> None:
        terms = 1 + p * max(self.degree, 1)
        needs_observations(f"an additive model at p={p} has {terms} polynomial terms, so it", terms, n)

    def theory(self, setting: Setting) -> Theory | None:
        applies = has_constants(self.kernel, self.degree, setting.p)
        return AdditiveTheory(setting, self.kernel, self.degree) if applies else None


@dataclass(frozen=True)
class AdditiveModel(AdditiveEstimator):
    title = "additive model"

    def __post_init__(self) -> None:
        require(self.degree == int(self.degree) >= 0, "degree", "a whole number from 0", self.degree)

    def check(self, n: int, p: int, value: Value) -> None:
        if isinstance(value, str) and value != "gcv":
            raise ImpossibleCell(f"the additive model is tuned by gcv, not by {value}")
        super().check(n, p, value)

    def weights(self, x: Floats, queries: Floats, value: float) -> Floats:
        windows = ((x[:, [j]], point[[j]]) for point in (*x, *queries) for j in range(x.shape[1]))
        if all(textbook.is_determined(*window, value, self.kernel, self.degree) for window in windows):
            return textbook.additive(x, queries, value, self.kernel, self.degree)
        return np.full((len(queries), len(x)), np.nan)

    def model(self, x: Floats, h: float) -> Additive:
        return Additive(column_smoother(self.kernel, self.degree), x, np.full(x.shape[1], h))

    def tuned_model(self, x: Floats, y: Floats) -> Additive:
        return tuned_additive(self.kernel, self.degree, x, y)

    def smooth(self, samples: Samples, queries: Floats, values: Any, generators: Generators = None) -> Smoothed:
        shape = len(samples.x), len(values), len(queries)
        responses, variances = samples.responses, samples.variance_rows
        fit, variance = np.empty((responses.shape[1], *shape)), np.empty((variances.shape[1], *shape))
        degenerate, converged = np.zeros(shape, bool), np.ones(shape[:2], bool)
        for index, k in np.ndindex(shape[:2]):
            model, rng = self.model(samples.x[index], values[k]), generators(index) if generators else None
            fit[:, index, k], variance[:, index, k], degenerate[index, k], converged[index, k] = _backfit(
                model, responses[index], variances[index], queries, rng
            )
        return Smoothed(fit, variance, degenerate | ~converged[..., None], unconverged=~converged)

    def fit(self, x: Floats, y: Floats, queries: Floats, value: Value, rng: Generator) -> Prediction:
        if not isinstance(value, str):
            return super().fit(x, y, queries, value, rng)
        model = self.tuned_model(x, y)
        fits, degenerate, converged = model.predict(y[None], queries)
        return Prediction(fits[0], degenerate | (not converged), Choice(float(np.median(model.bandwidths))), converged)

    def seconds(self, n: int, p: int, queries: int, values: Any, columns: int) -> float:
        if isinstance(values[0], str):
            return p * (4e-3 + n * 1e-6)
        total = 0.0
        for h in values:
            rank = p * min(n, rank_of(column_smoother(self.kernel, self.degree), 1 / h))
            if rank < DIRECT_RANK:
                total += p * 1e-3 + NANOSECOND * ((n + queries) * rank * (20 + rank / 8) + rank**3 / 25)
            else:
                total += p * (columns + _SIGNS) * 15 * (3e-4 + n * 2e-7)
        return total

    def floats(self, n: int, points: Floats, values: Any, columns: int) -> int:
        return 4 * DIRECT_RANK**2 + min(1000 * n, 2**24) + n * points.shape[1] * (12 + 6 * columns)


def _backfit(
    model: Additive, responses: Floats, variances: Floats, queries: Floats, rng: Generator | None
) -> tuple[Floats, Floats, Bools, bool]:
    """The fits, their variances, which were degenerate, and whether the iteration converged."""
    if len(variances) and (direct := model.direct_weights(queries)):
        weights, degenerate = direct
        return responses @ weights.T, variances @ weights.T**2, degenerate, True
    if rng is None:
        fits, degenerate, converged = model.predict(responses, queries)
        variance = variances @ model.weights(queries).T ** 2 if len(variances) else fits[:0]
        return fits, variance, degenerate, converged
    noise = np.sqrt(variances)[:, None] * rng.choice([-1.0, 1.0], (_SIGNS, responses.shape[1]))
    smoothed, degenerate, converged = model.predict(np.concatenate([responses, *noise]), queries)
    fits, of_noise = np.split(smoothed, [len(responses)])
    return fits, (of_noise**2).reshape(-1, _SIGNS, len(queries)).mean(axis=1), degenerate, converged
