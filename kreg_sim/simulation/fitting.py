"""From the numbers of some replicates to their fits: draw the data, run the method, subtract the truth."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from typing import TypeVar

import numpy as np

from kreg_sim.arrays import Bools, Floats
from kreg_sim.errors import InputError, one_line
from kreg_sim.measures.base import Fits
from kreg_sim.methods.base import Prediction
from kreg_sim.scenarios.places import Points
from kreg_sim.scenarios.truths import Truth
from kreg_sim.simulation.blocks import Block
from kreg_sim.simulation.draws import ESTIMATOR, FRESH_NOISE, NOISE
from kreg_sim.simulation.outcomes import MEASURE, Measured, Outcomes
from kreg_sim.smoothing.rules.search import Choice
from kreg_sim.smoothing.smoothed import Samples, Smoothed
from kreg_sim.study import Option

T = TypeVar("T")


class Fitter:
    """Beside the fits, it notes what became of each replicate."""

    def __init__(self, block: Block, may_estimate: bool = True) -> None:
        """Unless it `may_estimate`, a variance is exact, however slow that is."""
        self.block, self.method, self.may_estimate, responses = block, block.method, may_estimate, block.responses
        self.smooth = self.method.smooth_by_textbook if block.route == "textbook" else self.method.smooth
        self.truth_rows = np.array([list(block.truths).index(response.truth) for response in responses])
        self.noise_rows = np.array([list(block.noises).index(response.noise) for response in responses])
        self.sigmas = np.array([response.sigma or 0.0 for response in responses])
        # Smoothers are most precise on responses without an offset, which those that keep constants do not need.
        self.offsets = np.median(block.targets(), axis=1, keepdims=True) * (
            block.linear and self.method.keeps_constants
        )
        self.failures: dict[tuple[int, int], str] = {}  # by replicate and response
        self.choices: dict[tuple[int, int], Choice] = {}  # by replicate and rule
        self.unconverged: dict[int, Bools] = {}  # by replicate, for each tuning

    def attempt(self, call: Callable[[], T], replicates: Iterable[int], responses: Bools | bool = True) -> T | None:
        """The call's result, or None after noting that it failed these responses in these replicates. A user's
        function fails with an InputError; anything else is a fault in this package, and is not caught."""
        try:
            return call()
        except InputError as error:
            for replicate in replicates:
                for s in np.flatnonzero(np.broadcast_to(responses, len(self.sigmas))):
                    self.failures.setdefault((replicate, int(s)), one_line(error))
            return None

    def choices_of(self, replicates: range) -> list[Choice | None]:
        """Each replicate's, rule by rule. None where it failed."""
        return [self.choices.get(key) for key in product(replicates, range(len(self.block.tunings)))]

    def floor(self, points: Floats) -> Floats:
        """(responses, points): the variance of unit noise."""
        return np.array([noise.variance(points) for noise in self.block.noises.values()])[self.noise_rows]

    def outcomes(self, replicates: range, points: Floats, weights: Floats | None = None) -> Outcomes:
        """The block's measures are taken at the first points, if those have `weights` (replicates, points)."""
        targets = self._truths(replicates[:1], points[None])[0, self.truth_rows, None, None]
        batches = []
        for batch in self.block.batches(replicates):
            rows = slice(batch.start - replicates.start, batch.stop - replicates.start)
            batches.append(self._batch(batch, points, None if weights is None else weights[rows], targets))
        if len(batches) == 1:
            return batches[0]
        return {name: np.concatenate([batch[name] for batch in batches], axis=1) for name in batches[0]}

    def _batch(self, replicates: range, points: Floats, weights: Floats | None, targets: Floats) -> Outcomes:
        block = self.block
        x = self.designs(replicates)
        truths = self._truths(replicates, x)
        noise = self._noise(replicates, x, NOISE) if block.sampled else None
        fitted = self._fitted(replicates, x, truths, noise, points)
        if fitted.unconverged is not None:
            self.unconverged |= dict(zip(replicates, fitted.unconverged, strict=True))
        outcomes: Outcomes = {
            "error": fitted.fit - targets,
            "noise": fitted.variance,
            "degenerate": fitted.degenerate[None],
        }
        if noise is None:
            return outcomes
        unit = self._noise(replicates, np.broadcast_to(points, (len(x), *points.shape)), FRESH_NOISE)
        outcomes["fresh"] = (unit.swapaxes(0, 1)[self.noise_rows] * self.sigmas[:, None, None])[:, :, None]
        if weights is None or not block.measures:
            return outcomes
        offsets, some = self.offsets[self.truth_rows], slice(weights.shape[1])
        y = truths[:, self.truth_rows] + offsets + self.sigmas[:, None] * noise[:, self.noise_rows]
        truth = targets[:, 0, 0, some] + offsets
        measured = self._measures(replicates, x, y, Points(points[some], weights), truth, outcomes["error"][..., some])
        return outcomes | {MEASURE + column: values for column, values in measured.items()}

    def designs(self, replicates: range) -> Floats:
        block, design, streams = self.block, self.block.design.part, self.block.streams
        draws = (partial(design.draw, streams.for_design(r, block.at), block.n, block.p) for r in replicates)
        return self._each(replicates, draws, (block.n, block.p))

    def _fitted(self, replicates: range, x: Floats, truths: Floats, noise: Floats | None, points: Floats) -> Smoothed:
        if noise is None:
            fit = partial(self._integrated, replicates, x, truths, points)
        elif self.block.linear:
            fit = partial(self._sampled, x, truths, noise, points)
        else:
            return self._predicted(replicates, x, truths[:, 0] + self.sigmas[0] * noise[:, 0], points)
        if (fitted := self.attempt(fit, replicates)) is not None:
            return fitted
        zeros = np.zeros((len(self.sigmas), len(replicates), len(self.block.tunings), len(points)))
        return Smoothed(zeros, self._by_response(zeros[: len(self.block.noises)]), zeros[0] > 0)

    def _measures(
        self, replicates: range, x: Floats, y: Floats, points: Points, truth: Floats, error: Floats
    ) -> Measured:
        """(responses, replicates, tunings) under the name of each column."""
        measures = [option.part for option in self.block.measures]
        measured: Measured = {column: np.zeros(error.shape[:3]) for measure in measures for column in measure.columns}
        if isinstance(self.block.tunings[0], str):
            chosen = [choice.value if choice else np.nan for choice in self.choices_of(replicates)]
            tunings = np.reshape(np.array(chosen, float), (len(replicates), -1))
        else:
            tunings = np.tile(np.array(self.block.tunings, float), (len(replicates), 1))
        weights = points.weights / points.weights.sum(axis=1, keepdims=True).clip(1e-300)
        for r, sigma in enumerate(self.sigmas):
            if any((replicate, r) in self.failures for replicate in replicates):
                continue
            fits = Fits(x, y[:, r], points.x, weights, truth[r], truth[r] + error[r], sigma, self.method, tunings)
            for measure in measures:
                values = self.attempt(partial(measure.of_all, fits), replicates, np.arange(len(truth)) == r)
                for column, value in zip(measure.columns, () if values is None else values, strict=False):
                    measured[column][r] = value
        return measured

    def _each(
        self,
        replicates: range,
        calls: Iterable[Callable[[], Floats]],
        shape: tuple[int, ...],
        responses: Bools | bool = True,
    ) -> Floats:
        """The result of each replicate's call, or zeros where that fails."""
        out = np.empty((len(replicates), *shape))
        for i, (replicate, call) in enumerate(zip(replicates, calls, strict=True)):
            values = self.attempt(call, [replicate], responses)
            out[i] = 0.0 if values is None else values
        return out

    def _truths(self, replicates: range, x: Floats) -> Floats:
        """(replicates, truths, rows of x), less their offsets."""
        values = np.empty((len(x), len(self.block.truths), x.shape[1]))
        for row, (option, truth) in enumerate(self.block.truths.items()):
            if not option.is_own:
                with np.errstate(all="ignore"):
                    values[:, row] = truth.function(x.reshape(-1, x.shape[2])).reshape(x.shape[:2])
                if np.isfinite(values[:, row].sum()):
                    continue
            calls = (partial(_finite, option, truth, sample) for sample in x)
            values[:, row] = self._each(replicates, calls, x.shape[1:2], self.truth_rows == row)
        values -= self.offsets
        return values

    def _noise(self, replicates: range, x: Floats, purpose: int) -> Floats:
        """(replicates, noises, rows of x)."""
        streams, lines = self.block.streams, []
        for row, noise in enumerate(self.block.noises.values()):
            draws = (partial(noise.draw, streams.generator(r, purpose), x[i]) for i, r in enumerate(replicates))
            lines.append(self._each(replicates, draws, x.shape[1:2], self.noise_rows == row))
        return np.stack(lines, axis=1)

    def _by_response(self, by_noise: Floats) -> Floats:
        """Signals that all have one noise share its array."""
        if len(self.block.noises) == 1:
            return by_noise
        return np.broadcast_to(by_noise, (len(self.block.noises), *by_noise.shape[1:]))[self.noise_rows]

    def _integrated(self, replicates: range, x: Floats, truths: Floats, points: Floats) -> Smoothed:
        block = self.block

        def generator(i: int) -> np.random.Generator:
            return block.streams.generator(replicates[i], ESTIMATOR)

        constant = all(noise.constant_variance for noise in block.noises.values())
        variances = None if constant else np.stack([noise.variance(x) for noise in block.noises.values()], axis=1)
        generators = generator if self.may_estimate else None
        found = self.smooth(Samples(x, truths, variances), points, block.tunings, generators)
        fits = found.fit if len(block.noises) == 1 else found.fit[self.truth_rows]
        return Smoothed(fits, self._by_response(found.variance), found.degenerate, unconverged=found.unconverged)

    def _sampled(self, x: Floats, truths: Floats, noise: Floats, points: Floats) -> Smoothed:
        """A linear smoother's fit to y is its fit to the truth, plus sigma times its fit to the noise."""
        samples = Samples(x, np.concatenate([truths, noise], axis=1), noise[:, :0])
        found = self.smooth(samples, points, self.block.tunings, None)
        of_truths, of_noise = np.split(found.fit, [len(self.block.truths)])
        fits = of_truths[self.truth_rows] + self.sigmas[:, None, None, None] * self._by_response(of_noise)
        return Smoothed(fits, self._by_response(of_noise**2), found.degenerate, unconverged=found.unconverged)

    def _predicted(self, replicates: range, x: Floats, y: Floats, points: Floats) -> Smoothed:
        """The replicates of one response, by rules or by an estimator that is not linear."""
        block = self.block
        together = self.method.fit_together(x, y, points, block.tunings) if block.shares_a_search else {}
        shape = len(replicates), len(block.tunings), len(points)
        fits, degenerate, unconverged = np.zeros(shape), np.zeros(shape, bool), np.zeros(shape[:2], bool)

        def alone(i: int, t: int) -> Prediction:
            rng = block.streams.generator(replicates[i], ESTIMATOR)
            return self.method.fit(x[i], y[i], points, block.tunings[t], rng)

        for i, t in product(range(len(replicates)), range(len(block.tunings))):
            if prediction := together.get((i, t)) or self.attempt(partial(alone, i, t), [replicates[i]]):
                fits[i, t], degenerate[i, t] = prediction.values, prediction.degenerate
                unconverged[i, t] = not prediction.converged
                if prediction.choice:
                    self.choices[replicates[i], t] = prediction.choice
        return Smoothed(fits[None], fits[None] * np.nan, degenerate, unconverged=unconverged)


def _finite(option: Option, truth: Truth, x: Floats) -> Floats:
    with np.errstate(all="ignore"):
        values = truth.function(x)
    if not np.isfinite(values).all():
        raise InputError(f"truth {option.name} is not defined on all of the design")
    return values
