"""What is measured of each fit, under the names that the rest of the package uses.

error       m: the fit less the truth; with the noise integrated out, its mean given the design
square      m^2
noise       v: the variance that unit noise adds; where the noise is drawn, the square of the smoothed noise
test        the squared error against a fresh response, where the noise is drawn
spread      the variance of m between replicates
floor       the variance of unit noise at the point
unit        v / floor: one over the effective number of points
degenerate  1 if the fit needed a fallback
weight      1, so that the others can be divided by its sum

The columns of a study's measures stand beside these, with MEASURE in front.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kreg_sim.arrays import Bools, Floats

Measured = dict[str, Floats]
MEASURE = "measure "


@dataclass(frozen=True)
class Outcomes:
    """The fits of some replicates. Arrays are (responses, replicates, tunings, points), where an axis of length 1
    stands for all."""

    error: Floats
    noise: Floats
    degenerate: Bools
    fresh: Floats | None = None  # the noise of new responses, where the noise is drawn
    measured: Measured = field(default_factory=dict)  # (responses, replicates, tunings), by a study's measures

    def _arrays(self) -> list[Any]:
        return [self.error, self.noise, self.degenerate, *([] if self.fresh is None else [self.fresh])]

    def part(self, replicates: slice = slice(None), points: slice = slice(None)) -> "Outcomes":
        arrays = [array[:, replicates, :, points] for array in self._arrays()]
        return replace(Outcomes(*arrays), measured={name: v[:, replicates] for name, v in self.measured.items()})

    @classmethod
    def joined(cls, batches: Sequence["Outcomes"]) -> "Outcomes":
        if len(batches) == 1:
            return batches[0]
        arrays: list[Any] = [np.concatenate(parts, axis=1) for parts in zip(*map(cls._arrays, batches), strict=True)]
        measured = {name: np.concatenate([b.measured[name] for b in batches], axis=1) for name in batches[0].measured}
        return replace(cls(*arrays), measured=measured)


def at_each_point(outcomes: Outcomes) -> Measured:
    measured = {"error": outcomes.error, "square": outcomes.error**2, "noise": outcomes.noise}
    if outcomes.fresh is not None:
        measured["test"] = (outcomes.error - outcomes.fresh) ** 2
    return measured


def over_the_points(outcomes: Outcomes, weights: Floats, floor: Floats) -> Measured:
    """Each replicate's weighted sums, (responses, replicates, tunings). `weights` is (replicates, points), and
    `floor` is (responses, points)."""

    def summed(values: Any, weights: Floats = weights) -> Floats:
        return (values @ weights[..., None])[..., 0]

    measured = {name: summed(values) for name, values in at_each_point(outcomes).items()}
    measured["weight"] = weights.sum(axis=1)[None, :, None]
    measured["floor"] = (floor @ weights.T)[:, :, None]
    measured["unit"] = summed(outcomes.noise, weights / floor[:, None])
    measured["degenerate"] = summed(outcomes.degenerate)
    return measured | {MEASURE + name: values * measured["weight"] for name, values in outcomes.measured.items()}


def spread_within(outcomes: Outcomes, weights: Floats) -> Floats:
    """(responses, tunings): the sample variance of m among the replicates that count at each point, summed over
    those replicates and the points."""
    counts = np.count_nonzero(weights, axis=0)
    if (counts == len(weights)).all():
        centred = outcomes.error - outcomes.error.mean(axis=1, keepdims=True)
    else:
        counted = (weights > 0)[:, None]
        centred = (outcomes.error - (outcomes.error * counted).sum(axis=1, keepdims=True) / counts.clip(1)) * counted
    return np.einsum("srtq,srtq->stq", centred, centred) @ (weights.sum(axis=0) / (counts - 1).clip(1))
