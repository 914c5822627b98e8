"""Noise of unit variance; a study multiplies it by sigma."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from kreg_sim.arrays import Floats
from kreg_sim.errors import require
from kreg_sim.scenarios.own import by_name, checked
from kreg_sim.scenarios.places import Domain


@dataclass(frozen=True)
class Noise:
    """Independent standard normal."""

    constant_variance: ClassVar[bool] = True
    known_variance: ClassVar[bool] = True  # so that it can be integrated out

    @property
    def tail_index(self) -> float:
        """Moments of this order and above are infinite."""
        return np.inf

    def draw(self, rng: Generator, x: Floats) -> Floats:
        return rng.standard_normal(len(x))

    def variance(self, x: Floats) -> Floats:
        """For x (..., p)."""
        return np.ones(x.shape[:-1])

    def on(self, domain: Domain) -> "Noise":
        """As it is on this design."""
        return self


@dataclass(frozen=True)
class StudentT(Noise):
    df: float

    def __post_init__(self) -> None:
        require(self.df > 2, "df", "above 2, for a finite variance", self.df)

    @property
    def tail_index(self) -> float:
        return self.df

    def draw(self, rng: Generator, x: Floats) -> Floats:
        return rng.standard_t(self.df, len(x)) * np.sqrt(1 - 2 / self.df)


@dataclass(frozen=True)
class Heteroskedastic(Noise):
    """Normal, with variance 1 + slope (t - 1/2), where t goes from 0 to 1 as x_1 crosses the design."""

    slope: float
    extent: tuple[float, float] = (0.0, 1.0)
    constant_variance = False

    def __post_init__(self) -> None:
        require(abs(self.slope) < 2, "slope", "between -2 and 2", self.slope)

    def draw(self, rng: Generator, x: Floats) -> Floats:
        return rng.standard_normal(len(x)) * np.sqrt(self.variance(x))

    def variance(self, x: Floats) -> Floats:
        low, high = self.extent
        return 1 + self.slope * (np.clip((x[..., 0] - low) / (high - low), 0, 1) - 0.5)

    def on(self, domain: Domain) -> Noise:
        return replace(self, extent=domain.extent)


@dataclass(frozen=True)
class OwnNoise(Noise):
    """function(rng, x) returns one value for each row. Its covariance is unknown, so it is always drawn."""

    name: str
    function: Callable[..., Any]
    constant_variance = known_variance = False
    # Caches must never take one study's function for another's.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def variance(self, x: Floats) -> Floats:
        return np.full(x.shape[:-1], np.nan)

    @cached_property
    def _call(self) -> Callable[..., Any]:
        return by_name(self.function, "rng", "x")

    def draw(self, rng: Generator, x: Floats) -> Floats:
        return checked(f"noise {self.name}", lambda: self._call(rng, x.copy()), (len(x),))


NOISES: dict[str, Callable[..., Noise]] = {"gaussian": Noise, "student_t": StudentT, "heteroskedastic": Heteroskedastic}
