"""A block: cells that share their draws and weights, and so are simulated together.

It holds every pairing of some responses with some tunings, on one design with one estimator. Its work is cut into
tasks, which are runs of replicates.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.errors import InputError
from kreg_sim.methods.base import Estimator
from kreg_sim.methods.tuning import Value
from kreg_sim.scenarios.noises import Noise
from kreg_sim.scenarios.places import Domain, Place, Region, domain_of, point_of, region_of
from kreg_sim.scenarios.truths import Truth, truth_on
from kreg_sim.simulation.draws import Streams
from kreg_sim.simulation.sets import set_of
from kreg_sim.study import Option, method_of

_LEAST_SHARED = 25
_TASK_SECONDS = 0.5
_FLOATS_IN_A_BATCH = 3 * 2**20
_USUAL_SET = 8
_TEXTBOOK_SECONDS = 1e-4  # for one fit, beyond its arithmetic


class Response(NamedTuple):
    """How y is made from x."""

    truth: Option
    noise: Option
    sigma: float | None  # None where the noise is integrated out, which serves every sigma


@dataclass(frozen=True)
class Block:
    design: Option
    n: int
    p: int
    at: Place
    estimator: Option
    kernel: Option | None
    responses: tuple[Response, ...]
    tunings: tuple[Value, ...]
    measures: tuple[Option, ...] = ()
    # The study's settings, which are the same for all its blocks.
    seed: int = field(default=0, repr=False)
    queries: int = field(default=0, repr=False)
    route: str = field(default="fast", repr=False, compare=False)

    @property
    def options(self) -> list[Option]:
        of_responses = [option for response in self.responses for option in (response.truth, response.noise)]
        return [
            option for option in (self.estimator, self.kernel, self.design, *of_responses, *self.measures) if option
        ]

    @property
    def has_own_parts(self) -> bool:
        return any(option.is_own for option in self.options)

    @property
    def sampled(self) -> bool:
        """Whether the noise is drawn."""
        return self.responses[0].sigma is not None

    @property
    def linear(self) -> bool:
        """Whether the weights are the same for every response."""
        return self.estimator.part.linear and not isinstance(self.tunings[0], str)

    @property
    def shares_a_search(self) -> bool:
        """Whether its rules choose their tunings together, for several replicates at once."""
        return isinstance(rule := self.tunings[0], str) and self.method.shares_a_search(rule, self.n, self.p)

    @property
    def fixed(self) -> bool:
        """Whether every replicate has the same fit, so that only the points of an average vary."""
        return not self.sampled and self.design.part.fixed

    @property
    def exact(self) -> bool:
        """Whether nothing varies, so that one replicate is enough."""
        return self.fixed and self.at not in ("average", "interior")

    @property
    def quantiles(self) -> dict[str, float]:
        """The columns that are a quantile over the replicates."""
        return {c: q for m in self.measures for c, q in zip(m.part.columns, m.part.quantiles, strict=False)}

    @property
    def method(self) -> Estimator:
        return method_of(self.estimator, self.kernel)

    @property
    def domain(self) -> Domain:
        return domain_of(self.design.part, self.n, self.p, self.at)

    @property
    def streams(self) -> Streams:
        return Streams(self.seed, self.n, self.p)

    @cached_property
    def truths(self) -> dict[Option, Truth]:
        return {r.truth: truth_on(r.truth.part, self.domain.whole) for r in self.responses}

    @cached_property
    def noises(self) -> dict[Option, Noise]:
        return {response.noise: response.noise.part.on(self.domain.whole) for response in self.responses}

    @property
    def columns(self) -> int:
        """How many responses each replicate smooths."""
        return len(self.truths) + len(self.noises) * self.sampled

    @property
    def drawn_points(self) -> int:
        """How many points each set of replicates draws for an average."""
        if isinstance(self.at, tuple):
            return 0
        if self.at == "observed":
            return self.n
        return self.queries * (1 if self.p == 1 or self.sampled else self.estimator.part.points_factor)

    @cached_property
    def region(self) -> Region | None:
        """It draws them. A truth that needs points of its own has blocks of its own, so the first speaks for all."""
        if self.at not in ("average", "interior"):
            return None
        truth = self.truths[self.responses[0].truth]
        return region_of(self.domain, self.drawn_points, truth.function)

    @property
    def shared_count(self) -> int:
        """How many points the pointwise table has. They are there to be looked at, which takes most on a line."""
        if isinstance(self.at, tuple):
            return 1
        return max(self.queries // (2 if self.p == 1 else 8), min(self.queries, _LEAST_SHARED))

    @cached_property
    def shared_points(self) -> Floats:
        if isinstance(self.at, tuple):
            return point_of(self.at, self.p)
        return self.domain.typical_points(self.shared_count)

    @property
    def points(self) -> int:
        """How many each replicate is fitted at."""
        return self.drawn_points + self.shared_count

    def targets(self) -> Floats:
        """(truths, shared points)."""
        with np.errstate(all="ignore"):
            values = np.array([truth.function(self.shared_points) for truth in self.truths.values()])
        for option, row in zip(self.truths, values, strict=True):
            if not np.isfinite(row).all():
                where = self.shared_points[~np.isfinite(row)][0].tolist()
                raise InputError(f"truth {option.name} is not defined at {where}")
        return values

    @cached_property
    def seconds(self) -> float:
        """The estimated cost of a replicate."""
        fits = len(self.responses) * len(self.tunings)
        drawing = 3e-5 * (1 + 2 * self.sampled) + self.n * self.p * (5e-9 + 2e-8 * self.columns)
        adding = fits * self.points * (5e-9 + 1e-8 * self.sampled) + fits * len(self.measures) * (
            1e-5 + 2e-8 * self.n * max(self.drawn_points, 1)
        )
        placing = 1e-3 / _USUAL_SET if self.drawn_points else 0
        fitting = self.method.seconds(self.n, self.p, self.points, self.tunings, self.columns)
        if self.route == "textbook" and self.linear:
            fitting = len(self.tunings) * self.points * (_TEXTBOOK_SECONDS + 1e-7 * self.n * self.p)
        return drawing + adding + placing + fitting

    @cached_property
    def batch_size(self) -> int:
        """How many replicates are fitted in one call, at most."""
        gains = (self.linear and self.method.batched) or self.shares_a_search
        if not gains or any(option and option.is_own for option in (self.kernel, *self.measures)):
            return 1
        floats = (len(self.responses) + 5) * (len(self.tunings) * self.points + self.n) + 2 * self.n * self.p
        return max(1, min(256, _FLOATS_IN_A_BATCH // floats, int(_TASK_SECONDS / self.seconds)))

    def batches(self, replicates: range) -> list[range]:
        return [replicates[first : first + self.batch_size] for first in range(0, len(replicates), self.batch_size)]

    def tasks(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Runs of replicates that split no set. They depend on the block alone, so results do not depend on
        the workers."""
        seconds = _TASK_SECONDS / (8 if self.has_own_parts else 1)
        batches = 1 if self.estimator.is_own else max(1, round(seconds / self.seconds / self.batch_size))
        while start < stop:
            end = start + batches * self.batch_size
            if self.drawn_points and not self.fixed:
                end = set_of(end - 1).replicates.stop
            yield start, min(end, stop)
            start = end
