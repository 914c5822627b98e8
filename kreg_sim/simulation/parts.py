"""From an option to the object that it names."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.errors import InputError
from kreg_sim.scenarios.designs import DESIGNS, Design, OwnDesign
from kreg_sim.scenarios.noises import NOISES, Noise, OwnNoise
from kreg_sim.scenarios.truths import TRUTHS, Truth, own_truth
from kreg_sim.simulation.study import Option, Place
from kreg_sim.smoothing.kernels import KERNELS, Kernel, as_kernel


def _function(option: Option) -> Any:
    if option.function is None:
        raise InputError(
            f"{option.name} is your own code, which a loaded result does not hold; "
            "use kreg_sim.replicate_data with the folder's config.yaml"
        )
    return partial(option.function, **option.arguments) if option.parameters else option.function


def design_of(option: Option) -> Design:
    return _design(option, id(option.function))


@lru_cache(maxsize=64)
def _design(option: Option, function_id: int) -> Design:
    """Cached, so that what is derived from a user's design is too."""
    return OwnDesign(option.name, _function(option)) if option.is_own else DESIGNS[option.name](**option.arguments)


def noise_of(option: Option) -> Noise:
    return OwnNoise(option.name, _function(option)) if option.is_own else NOISES[option.name](**option.arguments)


def kernel_of(option: Option) -> Kernel:
    return as_kernel(_function(option), option.name) if option.is_own else KERNELS[option.name]


def truth_of(option: Option, design: Option, p: int) -> Truth:
    return own_truth(option.name, _function(option)) if option.is_own else _built_in_truth(option, design_of(design), p)


@lru_cache(maxsize=256)
def _built_in_truth(option: Option, design: Design, p: int) -> Truth:
    return TRUTHS[option.name](p, design, **option.arguments)


def query_points(design: Option, p: int, at: Place, count: int) -> Floats:
    if isinstance(at, tuple):
        return np.array([at * p if len(at) == 1 else at], dtype=float)
    return _typical_points(design_of(design), count, p, at == "interior")


@lru_cache(maxsize=32)
def _typical_points(design: Design, count: int, p: int, interior: bool) -> Floats:
    return design.typical_points(count, p, interior)
