"""How smooth a truth is where error is measured, for one that does not say so itself.

As the step d shrinks, the mean square of r(x - d) - 2 r(x) + r(x + d) goes as a power of d: the fourth where r
is smooth, the first on average across a jump, and the second at a kink.
"""

import math

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.errors import InputError
from kreg_sim.scenarios.designs import Design
from kreg_sim.scenarios.truths import Function, Smoothness, Truth

_COARSE, _FINE = 2e-3, 2.5e-4  # as shares of the design's scale
_DIRECTIONS_AT_A_POINT = 64


def examined(truth: Truth, design: Design, points: Floats, reaches_faces: bool) -> Truth:
    """The truth with its smoothness at one point of the design, or over many. Where the function fails, as it
    may outside the support, it gives NaN."""

    def function(x: Floats) -> Floats:
        try:
            with np.errstate(all="ignore"):
                return truth.function(x)
        except InputError:
            return np.full(len(x), np.nan)

    if len(points) == 1:
        smoothness = _at_a_point(function, design, points)
    else:
        smoothness = _on_average(function, design, points, reaches_faces)
    additive = _is_additive(function, design, points.shape[1])
    return Truth(function, smoothness=smoothness, additive=additive)


def lipschitz_constant(truth: Truth, design: Design, p: int) -> float:
    """For a sum of curves on a bounded design, from the steepest slope of each. Otherwise it is not known."""
    low, high = design.support
    if not ((truth.additive or p == 1) and math.isfinite(high - low)):
        return math.inf
    along, squares = np.linspace(low, high, 2**16 // p + 1), np.zeros(2)
    for axis in range(p):
        points = np.full((len(along), p), (low + high) / 2)
        points[:, axis] = along
        with np.errstate(all="ignore"):
            values = truth.function(points)
        squares += [np.abs(np.diff(values[::every]) / np.diff(along[::every])).max() ** 2 for every in (1, 8)]
    # Across a jump or a cusp, the slope grows as the steps shrink.
    return math.sqrt(squares[0]) if squares[0] <= 1.02 * squares[1] + 1e-18 else math.inf


def _at_a_point(function: Function, design: Design, point: Floats) -> Smoothness:
    low, high = design.support
    power = _power(function, np.repeat(point, _DIRECTIONS_AT_A_POINT, axis=0), design.scale)
    if abs(power - 4) < 0.1:
        return "smooth"
    return "kink" if abs(power - 2) < 0.1 and ((point > low) & (point < high)).all() else "unknown"


def _on_average(function: Function, design: Design, points: Floats, reaches_faces: bool) -> Smoothness:
    (low, high), margin = design.support, _COARSE * design.scale
    power = _power(function, np.clip(points, low + margin, high - margin), design.scale)
    if abs(power - 1) < 0.3:
        return "jump"
    if not abs(power - 4) < 0.1:
        return "unknown"
    faces = [end for end in design.support if math.isfinite(end)]
    if not (reaches_faces and faces):
        return "smooth"
    on_faces, rows = points.copy(), np.arange(len(points))
    on_faces[rows, rows // 2 % points.shape[1]] = np.resize(faces, len(rows))
    return "smooth" if _power(function, on_faces, design.scale) > 3.9 else "inside"


def _power(function: Function, points: Floats, scale: float) -> float:
    """Each point is crossed in a direction of its own."""
    directions = np.random.default_rng(0).standard_normal(points.shape)
    directions *= scale / np.linalg.norm(directions, axis=1, keepdims=True)
    centre = function(points)
    coarse, fine = (
        float(np.mean((function(points - step * directions) - 2 * centre + function(points + step * directions)) ** 2))
        for step in (_COARSE, _FINE)
    )
    rounding = (1e-14 * max(1.0, np.abs(centre).max())) ** 2
    if coarse <= rounding:  # A straight line.
        return 4.0
    return math.log(coarse / max(fine, 1e-300)) / math.log(_COARSE / _FINE)


def _is_additive(function: Function, design: Design, p: int) -> bool:
    """Then swapping some coordinates between two points leaves the sum of their values as it was."""
    *uniform, coins = np.random.default_rng(0).random((3, 1000, p))
    a, b = map(design.from_uniform, uniform)
    before = function(a) + function(b)
    after = function(np.where(coins < 0.5, a, b)) + function(np.where(coins < 0.5, b, a))
    return bool(np.abs(after - before).max() <= 1e-9 * np.abs(before).max())
