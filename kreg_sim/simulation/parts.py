"""From an option to the object that it names."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.errors import InputError
from kreg_sim.scenarios.designs import DESIGNS, Design, OwnDesign
from kreg_sim.scenarios.noises import NOISES, Noise, OwnNoise
from kreg_sim.scenarios.places import Domain, OnePoint, Region, region_of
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


def identity_of(option: Option) -> int:
    """For the key of a cache, beside the option itself. What a user's function gave in one study must not
    serve another, since the function may have changed in between."""
    return id(option) if option.is_own else 0


def design_of(option: Option) -> Design:
    return _design(option, identity_of(option))


@lru_cache(maxsize=64)
def _design(option: Option, identity: int) -> Design:
    """Cached, so that what is derived from a user's design is too."""
    return OwnDesign(option.name, _function(option)) if option.is_own else DESIGNS[option.name](**option.arguments)


def is_fixed_design(option: Option) -> bool:
    """It runs no code of a user's, so serves a loaded result."""
    return not option.is_own and design_of(option).fixed


def noise_of(option: Option) -> Noise:
    return OwnNoise(option.name, _function(option)) if option.is_own else NOISES[option.name](**option.arguments)


def kernel_of(option: Option) -> Kernel:
    return as_kernel(_function(option), option.name) if option.is_own else KERNELS[option.name]


def truth_of(option: Option, design: Option, p: int) -> Truth:
    return own_truth(option.name, _function(option)) if option.is_own else _built_in_truth(option, design_of(design), p)


@lru_cache(maxsize=256)
def _built_in_truth(option: Option, design: Design, p: int) -> Truth:
    return TRUTHS[option.name](p, design, **option.arguments)


def domain_of(design: Option, n: int, p: int, at: Place) -> Domain:
    return Domain(design_of(design), n if design.is_own else 1, p, at == "interior")


def point_of(at: tuple[float, ...], p: int) -> Floats:
    """(1, p)."""
    return np.array([at * p if len(at) == 1 else at], dtype=float)


def region_for(truth: Option, design: Option, n: int, p: int, at: Place, count: int) -> Region:
    if isinstance(at, tuple):
        return OnePoint(point_of(at, p))
    return _region(truth, identity_of(truth), design, domain_of(design, n, p, at), count)


@lru_cache(maxsize=256)
def _region(truth: Option, truth_identity: int, design: Option, domain: Domain, count: int) -> Region:
    return region_of(domain, count, truth_of(truth, design, domain.p).function)
