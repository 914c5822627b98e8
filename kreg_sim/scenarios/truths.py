"""True regression functions. Each takes p, the domain of its data and its own parameters, and gives a `Truth`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from math import e, inf, pi, sqrt
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.errors import ImpossibleCell, require
from kreg_sim.scenarios.formulas import parse_formula
from kreg_sim.scenarios.own import checked
from kreg_sim.scenarios.waves import wave

if TYPE_CHECKING:
    from kreg_sim.scenarios.places import Domain

Function = Callable[[Floats], Floats]
# smooth: twice differentiable; inside: the same, except on the cube's faces; cone: except at its centre;
# rough: Lipschitz, and no smoother at any scale of interest. smoothness.py looks into an unknown one, and may
# also find a kink at the point where error is measured, or a jump within an average.
Smoothness = Literal["smooth", "inside", "cone", "rough", "kink", "jump", "unknown"]
CENTRE = 0.5
_SCALING_POINTS = 2**15


@dataclass(frozen=True)
class Truth:
    function: Function  # (n, p) to (n,)
    lipschitz: float = inf  # in the Euclidean norm; a built-in states it for the unit cube
    smoothness: Smoothness = "smooth"
    additive: bool = False


TRUTHS: dict[str, Callable[..., Truth]] = {}


def _built_in(definition: Callable[..., Truth]) -> Callable[..., Truth]:
    TRUTHS[definition.__name__] = definition
    return definition


@lru_cache(maxsize=256)
def truth_on(definition: Callable[..., Truth], data: "Domain") -> Truth:
    truth, (low, high) = definition(data.p, data), data.design.support
    return truth if low >= 0 and high <= 1 else replace(truth, lipschitz=inf)


def formula_truth(text: str, parameters: dict[str, float], p: int, data: "Domain") -> Truth:
    formula = parse_formula(text)
    _needs(p, formula.columns, f"the formula {text}")

    def function(x: Floats) -> Floats:
        return np.array(formula.evaluate(x, parameters))

    return Truth(function if formula.columns else _across_axes(function), smoothness="unknown")


def own_truth(name: str, function: Callable[..., Any], p: int, data: "Domain") -> Truth:
    return Truth(lambda x: checked(f"truth {name}", lambda: function(x.copy()), (len(x),)), smoothness="unknown")


def _across_axes(curve: Function) -> Function:
    """sum_j curve(x_j) / sqrt(p), which keeps the curve's variance and Lipschitz constant."""
    return lambda x: curve(x) @ np.full(x.shape[1], 1 / sqrt(x.shape[1]))


def _squared_radius(x: Floats) -> Floats:
    offsets = x - CENTRE
    return np.einsum("ij,ij->i", offsets, offsets)


def _deviation(function: Function, p: int, data: "Domain", if_flat: float) -> float:
    if data.design.flat and data.design.support == (0, 1):
        return if_flat
    return float(function(data.typical_points(_SCALING_POINTS)).std())


def _needs(p: int, least: int, what: str) -> None:
    if p < least:
        raise ImpossibleCell(f"{what} needs p of at least {least}, got p={p}")


@_built_in
def constant(p: int, data: "Domain", value: float) -> Truth:
    return Truth(lambda x: np.full(len(x), float(value)), 0.0, additive=True)


@_built_in
def linear(p: int, data: "Domain") -> Truth:
    return Truth(_across_axes(lambda x: x), 1.0, additive=True)


@_built_in
def sine(p: int, data: "Domain", frequency: float) -> Truth:
    return Truth(_across_axes(lambda x: wave(frequency * x)), 2 * pi * abs(frequency), additive=True)


@_built_in
def exponential(p: int, data: "Domain") -> Truth:
    return Truth(_across_axes(np.exp), e, additive=True)


@_built_in
def cone(p: int, data: "Domain") -> Truth:
    return Truth(lambda x: np.sqrt(_squared_radius(x)), 1.0, "cone")


@_built_in
def bowl(p: int, data: "Domain") -> Truth:
    return Truth(lambda x: 2 * _squared_radius(x), 2 * sqrt(p), additive=True)


@_built_in
def bump(p: int, data: "Domain", sharpness: float) -> Truth:
    require(sharpness > 0, "truth.bump.sharpness", "positive", sharpness)
    return Truth(lambda x: np.exp(-sharpness * _squared_radius(x)), sqrt(2 * sharpness / e), additive=p == 1)


@_built_in
def step(p: int, data: "Domain") -> Truth:
    return Truth(lambda x: (x[:, 0] > CENTRE) * 1.0, smoothness="unknown")


@_built_in
def doppler(p: int, data: "Domain") -> Truth:
    return Truth(_across_axes(lambda x: np.sqrt(x * (1 - x)) * wave(1.05 / (x + 0.05))), smoothness="inside")


# Donoho and Johnstone's (1994) places, and the sizes of their steps and spikes there.
_PLACES = (0.1, 0.13, 0.15, 0.23, 0.25, 0.4, 0.44, 0.65, 0.76, 0.78, 0.81)
_STEPS = (4, -5, 3, -4, 5, -4.2, 2.1, 4.3, -3.1, 2.1, -4.2)
_HEIGHTS = (4, 5, 3, 4, 5, 4.2, 2.1, 4.3, 3.1, 5.1, 4.2)
_WIDTHS = (0.005, 0.005, 0.006, 0.01, 0.01, 0.03, 0.01, 0.01, 0.005, 0.008, 0.005)


@_built_in
def blocks(p: int, data: "Domain") -> Truth:
    levels = np.cumsum([0, *_STEPS])
    return Truth(_across_axes(lambda x: levels[np.searchsorted(_PLACES, x)]), smoothness="unknown")


@_built_in
def bumps(p: int, data: "Domain") -> Truth:
    def curve(x: Floats) -> Floats:
        total = np.zeros(x.shape)
        for place, height, width in zip(_PLACES, _HEIGHTS, _WIDTHS, strict=True):
            total += height / np.square(np.square(1 + np.abs(x - place) / width))
        return total

    return Truth(_across_axes(curve), smoothness="unknown")


@_built_in
def heavisine(p: int, data: "Domain") -> Truth:
    return Truth(_across_axes(lambda x: 4 * wave(2 * x) - np.sign(x - 0.3) - np.sign(0.72 - x)), smoothness="unknown")


@_built_in
def weierstrass(p: int, data: "Domain") -> Truth:
    terms = 12

    def curve(x: Floats) -> Floats:
        total = np.zeros(x.shape)
        for j in range(terms):
            total += wave(0.25 - 2**j * x) / 2**j
        return total

    return Truth(_across_axes(curve), 2 * pi * terms, "rough")


@_built_in
def cubic(p: int, data: "Domain") -> Truth:
    return Truth(lambda x: 4 * x[:, 0] ** 3, 12.0, additive=True)


@_built_in
def ripple(p: int, data: "Domain") -> Truth:
    return Truth(_across_axes(lambda x: np.sin(3 * x) * np.cos(60 * x)), 60.0, additive=True)


@_built_in
def logarithm(p: int, data: "Domain") -> Truth:
    return Truth(_across_axes(lambda x: np.log1p(3 * x)), 3.0, additive=True)


@_built_in
def sparse(p: int, data: "Domain", relevant: int) -> Truth:
    require(relevant == int(relevant) >= 1, "truth.sparse.relevant", "a whole number from 1", relevant)
    _needs(p, relevant, f"the sparse truth with {relevant} relevant columns")
    waves = _across_axes(wave)
    scale = 1 / _deviation(lambda x: waves(x[:, : int(relevant)]), p, data, if_flat=sqrt(0.5))
    return Truth(lambda x: scale * waves(x[:, : int(relevant)]), 2 * pi * scale, additive=True)


@_built_in
def additive(p: int, data: "Domain") -> Truth:
    return sparse(p, data, relevant=p)


@_built_in
def interaction(p: int, data: "Domain", share: float) -> Truth:
    require(0 <= share <= 1, "truth.interaction.share", "between 0 and 1", share)
    main = additive(p, data)
    if share == 0:
        return main
    _needs(p, 2, "an interaction")

    def product(x: Floats) -> Floats:
        return wave(0.25 - x[:, 0] / 2) * wave(0.25 - x[:, 1] / 2)

    a, b = sqrt(1 - share), sqrt(share) / _deviation(product, p, data, if_flat=0.5)
    scale = 1 / _deviation(lambda x: a * main.function(x) + b * product(x), p, data, if_flat=1.0)
    return Truth(lambda x: scale * (a * main.function(x) + b * product(x)), scale * (a * main.lipschitz + b * pi))


@_built_in
def friedman(p: int, data: "Domain") -> Truth:
    _needs(p, 5, "Friedman's function")

    def function(x: Floats) -> Floats:
        return 10 * wave(x[:, 0] * x[:, 1] / 2) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]

    return Truth(function, sqrt(2 * (10 * pi) ** 2 + 20**2 + 10**2 + 5**2))
