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

from typing import Any

import numpy as np

from kreg_sim.arrays import Floats

# The fits of some replicates: `error`, `noise`, `degenerate` and, where the noise is drawn, `fresh`, that of new
# responses. Arrays are (responses, replicates, tunings, points), where an axis of length 1 stands for all. A
# measure's columns have no axis of points.
Outcomes = dict[str, Any]
Measured = dict[str, Floats]
MEASURE = "measure "


def part_of(outcomes: Outcomes, replicates: slice = slice(None), points: slice = slice(None)) -> Outcomes:
    return {
        name: values[:, replicates] if name.startswith(MEASURE) else values[:, replicates, :, points]
        for name, values in outcomes.items()
    }


def at_each_point(outcomes: Outcomes) -> Measured:
    error = outcomes["error"]
    measured = {"error": error, "square": error**2, "noise": outcomes["noise"]}
    if "fresh" in outcomes:
        measured["test"] = (error - outcomes["fresh"]) ** 2
    return measured


def over_the_points(outcomes: Outcomes, weights: Floats, floor: Floats) -> Measured:
    """Each replicate's weighted sums, (responses, replicates, tunings). `weights` is (replicates, points), and
    `floor` is (responses, points)."""

    def summed(values: Any, weights: Floats = weights) -> Floats:
        return (values @ weights[..., None])[..., 0]

    measured = {name: summed(values) for name, values in at_each_point(outcomes).items()}
    measured["weight"] = weights.sum(axis=1)[None, :, None]
    measured["floor"] = (floor @ weights.T)[:, :, None]
    measured["unit"] = summed(outcomes["noise"], weights / floor[:, None])
    measured["degenerate"] = summed(outcomes["degenerate"])
    return measured | {name: outcomes[name] * measured["weight"] for name in outcomes if name.startswith(MEASURE)}


def spread_within(outcomes: Outcomes, weights: Floats) -> Floats:
    """(responses, tunings): the sample variance of m among the replicates that count at each point, summed over
    those replicates and the points."""
    error, counts = outcomes["error"], np.count_nonzero(weights, axis=0)
    if (counts == len(weights)).all():
        centred = error - error.mean(axis=1, keepdims=True)
    else:
        counted = (weights > 0)[:, None]
        centred = (error - (error * counted).sum(axis=1, keepdims=True) / counts.clip(1)) * counted
    return np.einsum("srtq,srtq->stq", centred, centred) @ (weights.sum(axis=0) / (counts - 1).clip(1))
