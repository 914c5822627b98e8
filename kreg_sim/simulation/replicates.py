"""One task: a run of a block's replicates, from the draws to their moments. This is what workers execute."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.errors import InputError, one_line
from kreg_sim.scenarios.designs import Design
from kreg_sim.scenarios.noises import Noise
from kreg_sim.scenarios.truths import Truth
from kreg_sim.simulation.blocks import Block
from kreg_sim.simulation.draws import DESIGN, ESTIMATOR, FRESH_NOISE, NOISE, Streams
from kreg_sim.simulation.methods import Method, method_of
from kreg_sim.simulation.moments import Accumulator, Failure, Moments, Outcomes
from kreg_sim.simulation.parts import design_of, noise_of, query_points, truth_of
from kreg_sim.simulation.study import Option, Study
from kreg_sim.smoothing.smoothed import Samples

CURVES_KEPT = 10
_TASK_SECONDS = 0.5
_FLOATS_IN_A_BATCH = 2**21


@dataclass(frozen=True)
class Job:
    """A block with its options turned into objects, ready to send to a worker."""

    block: Block
    streams: Streams
    queries: Floats
    design: Design
    truths: dict[Option, Truth]
    noises: dict[Option, Noise]

    @classmethod
    def of(cls, block: Block, study: Study) -> "Job":
        return cls(
            block,
            Streams(study.seed, block.n, block.p),
            query_points(block.design, block.p, block.at, study.queries),
            design_of(block.design),
            {s.truth: truth_of(s.truth, block.design, block.p) for s in block.signals},
            {s.noise: noise_of(s.noise) for s in block.signals},
        )

    @property
    def method(self) -> Method:
        return method_of(self.block.estimator, self.block.kernel)

    def targets(self) -> Floats:
        """(truths, queries)."""
        with np.errstate(all="ignore"):
            values = np.array([truth.function(self.queries) for truth in self.truths.values()])
        for option, row in zip(self.truths, values, strict=True):
            if not np.isfinite(row).all():
                raise InputError(f"truth {option.name} is not defined at {self.queries[~np.isfinite(row)][0].tolist()}")
        return values

    @cached_property
    def seconds(self) -> float:
        """The estimated cost of a replicate."""
        block, count = self.block, len(self.queries)
        columns = len(self.truths) + len(self.noises) * block.sampled
        drawing = 3e-5 * (1 + 2 * block.sampled) + block.n * block.p * (5e-9 + 2e-8 * columns)
        adding = len(block.signals) * len(block.tunings) * count * (5e-9 + 1e-8 * block.sampled)
        return (
            drawing
            + adding
            + self.method.seconds(block.n, block.p, count, block.tunings, columns if block.linear else 1)
        )

    @cached_property
    def batch_size(self) -> int:
        block = self.block
        if not (block.linear and self.method.batched) or (block.kernel and block.kernel.is_own):
            return 1
        floats = (len(block.signals) + 5) * (len(block.tunings) * len(self.queries) + block.n) + 2 * block.n * block.p
        return max(1, min(256, _FLOATS_IN_A_BATCH // floats, int(_TASK_SECONDS / self.seconds)))

    @cached_property
    def task_size(self) -> int:
        """Replicates in a task. It depends on the block alone, so results do not depend on the workers."""
        block = self.block
        if block.estimator.is_own:  # Its cost is unknown; joblib groups quick tasks by itself.
            return 1
        own = any(option and option.is_own for option in (block.design, block.kernel, *self.truths, *self.noises))
        return self.batch_size * max(1, round(_TASK_SECONDS / (8 if own else 1) / self.seconds / self.batch_size))


def simulate(job: Job, start: int, stop: int) -> Moments:
    # Freeing one large block teaches glibc to keep freed memory, where it would fault in each batch's anew.
    np.empty(31 * 2**20, np.uint8)
    return _Task(job).run(start, stop)


@dataclass
class _Task:
    job: Job
    failures: dict[tuple[int, int], str] = field(default_factory=dict)  # by replicate and signal
    choices: list[tuple[float, float]] = field(default_factory=list)
    curves: list[Floats] = field(default_factory=list)

    def __post_init__(self) -> None:
        job, signals = self.job, self.job.block.signals
        self.method = job.method
        self.truth_rows = np.array([list(job.truths).index(signal.truth) for signal in signals])
        self.noise_rows = np.array([list(job.noises).index(signal.noise) for signal in signals])
        self.sigmas = np.array([signal.sigma or 0.0 for signal in signals])
        self.targets = job.targets()
        # Smoothers reproduce constants, and are most precise on responses without an offset.
        self.offsets = np.median(self.targets, axis=1, keepdims=True) * job.block.linear

    def run(self, start: int, stop: int) -> Moments:
        job, block = self.job, self.job.block
        total = Accumulator(
            (self.targets - self.offsets)[self.truth_rows], len(block.tunings), stop - start, block.sampled
        )
        for first in range(start, stop, job.batch_size):
            total.add(self._outcomes(range(first, min(first + job.batch_size, stop))))
        # Dropping a replicate would change what is measured, so a cell with a failure has no numbers.
        for s in {signal for _, signal in self.failures}:
            total.sums[:, s] = total.group_averages[:, :, s] = np.nan
        floor = np.array([noise.variance(job.queries) for noise in job.noises.values()])
        failures = tuple(Failure(*key, message) for key, message in sorted(self.failures.items()))
        return Moments(
            total.count, job.queries, self.targets[self.truth_rows], floor[self.noise_rows], total.first, total.sums,
            total.group_errors, total.group_averages, total.peaks, total.unconverged,
            np.reshape(self.choices, (-1, 2)), np.concatenate([np.empty((0, 3)), *self.curves]), failures,
        )  # fmt: skip

    def _attempt(self, call: Callable[[], Any], replicates: Iterable[int], signals: Any = True) -> Any:
        """The call's result, or None after noting that it failed these signals in these replicates."""
        try:
            return call()
        except MemoryError:
            raise
        except Exception as error:
            for replicate in replicates:
                for s in np.flatnonzero(np.broadcast_to(signals, len(self.sigmas))):
                    self.failures.setdefault((replicate, int(s)), one_line(error))
            return None

    def _rows(self, call: Callable[[int, int], Floats], replicates: range, out: Floats, signals: Any = True) -> None:
        """out[i] = call(i, replicate), or zeros where that fails."""
        for i, replicate in enumerate(replicates):
            values = self._attempt(lambda: call(i, replicate), [replicate], signals)  # noqa: B023
            out[i] = 0.0 if values is None else values

    def _draw(self, replicates: range) -> tuple[Floats, Floats]:
        """x (replicates, n, p), and the truths less their offsets (replicates, truths, n)."""
        job, n, p = self.job, self.job.block.n, self.job.block.p
        x, values = np.empty((len(replicates), n, p)), np.empty((len(replicates), len(job.truths), n))
        self._rows(lambda _, r: job.design.draw(job.streams.generator(r, DESIGN), n, p), replicates, x)
        for row, (option, truth) in enumerate(job.truths.items()):
            if option.is_own or job.block.design.is_own:
                call = lambda i, _: _finite(option, truth, x[i])  # noqa: E731, B023
                self._rows(call, replicates, values[:, row], self.truth_rows == row)
            else:
                values[:, row] = truth.function(x.reshape(-1, p)).reshape(-1, n)
        values -= self.offsets
        return x, values

    def _noise(self, replicates: range, x: Floats, purpose: int) -> Floats:
        """(replicates, noises, rows of x)."""
        values = np.empty((len(replicates), len(self.job.noises), x.shape[1]))
        for row, noise in enumerate(self.job.noises.values()):
            call = lambda i, r: noise.draw(self.job.streams.generator(r, purpose), x[i])  # noqa: E731, B023
            self._rows(call, replicates, values[:, row], self.noise_rows == row)
        return values

    def _outcomes(self, replicates: range) -> Outcomes:
        job, block = self.job, self.job.block
        x, truths = self._draw(replicates)
        outcomes = self._attempt(lambda: self._fit(replicates, x, truths), replicates)
        if outcomes is not None:
            return outcomes
        if isinstance(block.tunings[0], str):
            self.choices.append((np.nan, 0.0))
        zeros = np.zeros((1, len(replicates), len(block.tunings), len(job.queries)))
        return Outcomes(zeros, 0 * self.truth_rows, zeros, 0 * self.truth_rows, zeros[0] > 0)

    def _fit(self, replicates: range, x: Floats, truths: Floats) -> Outcomes:
        job, block = self.job, self.job.block

        def generator(i: int) -> np.random.Generator:
            return job.streams.generator(replicates[i], ESTIMATOR)

        if not block.sampled:
            constant = all(noise.constant_variance for noise in job.noises.values())
            variances = None if constant else np.stack([noise.variance(x) for noise in job.noises.values()], axis=1)
            samples = Samples(x, truths, variances)
            fitted = self.method.smooth(samples, job.queries, block.tunings, None if block.exact else generator)
            rows = self.noise_rows * (not constant)
            return Outcomes(fitted.fit, self.truth_rows, fitted.variance, rows, fitted.degenerate, fitted.unconverged)

        noise = self._noise(replicates, x, NOISE)
        fresh = self._noise(replicates, np.broadcast_to(job.queries, (len(x), *job.queries.shape)), FRESH_NOISE)
        fresh = np.ascontiguousarray(fresh.swapaxes(0, 1)[self.noise_rows] * self.sigmas[:, None, None])
        signals = np.arange(len(self.sigmas))
        if block.linear:
            samples = Samples(x, np.concatenate([truths, noise], axis=1), noise[:, :0])
            fitted = self.method.smooth(samples, job.queries, block.tunings, None)
            of_truths, of_noise = np.split(fitted.fit, [len(job.truths)])
            fits = np.empty((len(signals), *of_noise.shape[1:]))
            for s in signals:
                np.multiply(of_noise[self.noise_rows[s]], self.sigmas[s], out=fits[s])
                fits[s] += of_truths[self.truth_rows[s]]
            return Outcomes(fits, signals, of_noise**2, self.noise_rows, fitted.degenerate, fitted.unconverged, fresh)

        y = truths[0, 0] + self.sigmas[0] * noise[0, 0]
        prediction = self.method.predict(x[0], y, job.queries, block.tunings[0], generator(0))
        if choice := prediction.choice:
            self.choices.append((choice.value, float(choice.limit is not None)))
            if replicates[0] < CURVES_KEPT:
                self.curves.append(
                    np.column_stack([np.full(len(choice.tried), replicates[0]), choice.tried, choice.scores])
                )
        fit = prediction.values.reshape(1, 1, 1, -1)
        degenerate = np.broadcast_to(prediction.degenerate, fit.shape[1:])
        return Outcomes(fit, signals, fit * np.nan, signals, degenerate, np.array([[not prediction.converged]]), fresh)


def _finite(option: Option, truth: Truth, x: Floats) -> Floats:
    with np.errstate(all="ignore"):
        values = truth.function(x)
    if not np.isfinite(values).all():
        raise InputError(f"truth {option.name} is not defined on all of the design")
    return values
