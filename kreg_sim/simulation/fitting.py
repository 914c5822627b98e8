"""From the numbers of some replicates to their fits: draw the data, run the method, subtract the truth."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

import numpy as np

from kreg_sim.arrays import Bools, Floats
from kreg_sim.errors import InputError, one_line
from kreg_sim.scenarios.truths import Truth
from kreg_sim.simulation.draws import DESIGN, ESTIMATOR, FRESH_NOISE, NOISE
from kreg_sim.simulation.jobs import Job
from kreg_sim.simulation.measures import Outcomes
from kreg_sim.simulation.study import Option
from kreg_sim.smoothing.rules.search import Choice
from kreg_sim.smoothing.smoothed import Samples, Smoothed

T = TypeVar("T")


class Fitter:
    """Beside the fits, it notes what became of each replicate."""

    def __init__(self, job: Job, may_estimate: bool = True) -> None:
        """Unless it `may_estimate`, a variance is exact, however slow that is."""
        self.job, self.method, self.may_estimate, signals = job, job.method, may_estimate, job.block.signals
        self.truth_rows = np.array([list(job.truths).index(signal.truth) for signal in signals])
        self.noise_rows = np.array([list(job.noises).index(signal.noise) for signal in signals])
        self.sigmas = np.array([signal.sigma or 0.0 for signal in signals])
        # Smoothers reproduce constants, and are most precise on responses without an offset.
        self.offsets = np.median(job.targets(), axis=1, keepdims=True) * job.block.linear
        self.failures: dict[tuple[int, int], str] = {}  # by replicate and signal
        self.choices: dict[int, Choice] = {}  # by replicate
        self.unconverged: dict[int, Bools] = {}  # by replicate, for each tuning

    def attempt(self, call: Callable[[], T], replicates: Iterable[int], signals: Bools | bool = True) -> T | None:
        """The call's result, or None after noting that it failed these signals in these replicates. A user's
        function fails with an InputError; anything else is a fault in this package, and is not caught."""
        try:
            return call()
        except InputError as error:
            for replicate in replicates:
                for s in np.flatnonzero(np.broadcast_to(signals, len(self.sigmas))):
                    self.failures.setdefault((replicate, int(s)), one_line(error))
            return None

    def floor(self, points: Floats) -> Floats:
        """(signals, points): the variance of unit noise."""
        return np.array([noise.variance(points) for noise in self.job.noises.values()])[self.noise_rows]

    def outcomes(self, replicates: range, points: Floats) -> Outcomes:
        targets = self._truths(replicates[:1], points[None])[0, self.truth_rows, None, None]
        return Outcomes.joined([self._batch(batch, points, targets) for batch in self.job.batches(replicates)])

    def _batch(self, replicates: range, points: Floats, targets: Floats) -> Outcomes:
        job, block = self.job, self.job.block
        x = self._each(replicates, DESIGN, lambda rng, _: job.design.draw(rng, block.n, block.p), (block.n, block.p))
        truths = self._truths(replicates, x)
        fit = self._integrated if not block.sampled else self._sampled if block.linear else self._predicted
        fitted = self.attempt(lambda: fit(replicates, x, truths, points), replicates)
        if fitted is None:
            zeros = np.zeros((len(self.sigmas), len(replicates), len(block.tunings), len(points)))
            fitted = Smoothed(zeros, self._by_signal(zeros[: len(job.noises)]), zeros[0] > 0)
        if fitted.unconverged is not None:
            self.unconverged |= dict(zip(replicates, fitted.unconverged, strict=True))
        fresh = None
        if block.sampled:
            unit = self._noise(replicates, np.broadcast_to(points, (len(x), *points.shape)), FRESH_NOISE)
            fresh = (unit.swapaxes(0, 1)[self.noise_rows] * self.sigmas[:, None, None])[:, :, None]
        return Outcomes(fitted.fit - targets, fitted.variance, fitted.degenerate[None], fresh)

    def _each(
        self,
        replicates: range,
        purpose: int,
        draw: Callable[[np.random.Generator, int], Floats],
        shape: tuple[int, ...],
        signals: Bools | bool = True,
    ) -> Floats:
        """draw(generator, position) for each replicate, or zeros where that fails."""
        out = np.empty((len(replicates), *shape))
        for i, replicate in enumerate(replicates):
            rng = self.job.streams.generator(replicate, purpose)
            values = self.attempt(partial(draw, rng, i), [replicate], signals)
            out[i] = 0.0 if values is None else values
        return out

    def _truths(self, replicates: range, x: Floats) -> Floats:
        """(replicates, truths, rows of x), less their offsets."""
        values = np.empty((len(x), len(self.job.truths), x.shape[1]))
        for row, (option, truth) in enumerate(self.job.truths.items()):
            if not (option.is_own or self.job.block.design.is_own):
                values[:, row] = truth.function(x.reshape(-1, x.shape[2])).reshape(x.shape[:2])
                continue
            for i, replicate in enumerate(replicates):
                found = self.attempt(partial(_finite, option, truth, x[i]), [replicate], self.truth_rows == row)
                values[i, row] = 0.0 if found is None else found
        values -= self.offsets
        return values

    def _noise(self, replicates: range, x: Floats, purpose: int) -> Floats:
        """(replicates, noises, rows of x)."""
        lines = [
            self._each(replicates, purpose, lambda rng, i: noise.draw(rng, x[i]), x.shape[1:2], self.noise_rows == row)  # noqa: B023
            for row, noise in enumerate(self.job.noises.values())
        ]
        return np.stack(lines, axis=1)

    def _by_signal(self, by_noise: Floats) -> Floats:
        """Signals that all have one noise share its array."""
        if len(self.job.noises) == 1:
            return by_noise
        return np.broadcast_to(by_noise, (len(self.job.noises), *by_noise.shape[1:]))[self.noise_rows]

    def _integrated(self, replicates: range, x: Floats, truths: Floats, points: Floats) -> Smoothed:
        job = self.job

        def generator(i: int) -> np.random.Generator:
            return job.streams.generator(replicates[i], ESTIMATOR)

        constant = all(noise.constant_variance for noise in job.noises.values())
        variances = None if constant else np.stack([noise.variance(x) for noise in job.noises.values()], axis=1)
        generators = generator if self.may_estimate else None
        found = self.method.smooth(Samples(x, truths, variances), points, job.block.tunings, generators)
        fits = found.fit if len(job.noises) == 1 else found.fit[self.truth_rows]
        return Smoothed(fits, self._by_signal(found.variance), found.degenerate, unconverged=found.unconverged)

    def _sampled(self, replicates: range, x: Floats, truths: Floats, points: Floats) -> Smoothed:
        """A linear smoother's fit to y is its fit to the truth, plus sigma times its fit to the noise."""
        noise = self._noise(replicates, x, NOISE)
        samples = Samples(x, np.concatenate([truths, noise], axis=1), noise[:, :0])
        found = self.method.smooth(samples, points, self.job.block.tunings, None)
        of_truths, of_noise = np.split(found.fit, [len(self.job.truths)])
        fits = of_truths[self.truth_rows] + self.sigmas[:, None, None, None] * self._by_signal(of_noise)
        return Smoothed(fits, self._by_signal(of_noise**2), found.degenerate, unconverged=found.unconverged)

    def _predicted(self, replicates: range, x: Floats, truths: Floats, points: Floats) -> Smoothed:
        """One replicate of one cell, by a rule or a user's estimator."""
        (replicate,) = replicates
        y = truths[0, 0] + self.sigmas[0] * self._noise(replicates, x, NOISE)[0, 0]
        rng = self.job.streams.generator(replicate, ESTIMATOR)
        prediction = self.method.predict(x[0], y, points, self.job.block.tunings[0], rng)
        if prediction.choice:
            self.choices[replicate] = prediction.choice
        fit = prediction.values.reshape(1, 1, 1, -1)
        degenerate = np.broadcast_to(prediction.degenerate, fit.shape[1:])
        return Smoothed(fit, fit * np.nan, degenerate, unconverged=np.array([[not prediction.converged]]))


def _finite(option: Option, truth: Truth, x: Floats) -> Floats:
    with np.errstate(all="ignore"):
        values = truth.function(x)
    if not np.isfinite(values).all():
        raise InputError(f"truth {option.name} is not defined on all of the design")
    return values
