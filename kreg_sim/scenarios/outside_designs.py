"""Designs that a user supplies: a `Design` of their own, a function, a SciPy distribution, or a table's rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.random import Generator

from kreg_sim.arrays import Bools, Floats, Ints
from kreg_sim.errors import ImpossibleCell, InputError, require
from kreg_sim.scenarios.designs import Design, even_points
from kreg_sim.scenarios.own import by_name, checked, guarded, instance_of, is_a


@dataclass(frozen=True, eq=False)
class OwnDesign(Design):
    """Checks all that a user's `Design` returns."""

    name: str
    definition: Design

    def from_uniform(self, u: Floats) -> Floats:
        return checked(f"design {self.name}", lambda: self.definition.from_uniform(u.copy()), u.shape)

    def density(self, x: Floats) -> Floats:
        return guarded(f"design {self.name}", lambda: np.reshape(self.definition.density(x.copy()), x.shape[:-1]))

    @cached_property
    def support(self) -> tuple[float, float]:
        return guarded(f"design {self.name}", lambda: self.definition.support)

    def check(self, n: int, p: int) -> None:
        """A density that belongs to other points would give false theory lines and verdicts."""
        guarded(f"design {self.name}", lambda: self.definition.check(n, p))
        u, step = 0.05 + 0.9 * even_points(31, p), 1e-6
        stretch = (self.from_uniform(u + step) - self.from_uniform(u - step)) / (2 * step)
        ratio = np.median(self.density(self.from_uniform(u)) * np.abs(stretch).prod(axis=1))
        if abs(ratio - 1) > 1e-3 or np.isnan(self.support).any():
            raise InputError(
                f"design {self.name}: from_uniform must be each column's quantile function on [0, 1], and density "
                f"the product of their densities; at p={p} it is {ratio:.3g} times that"
            )


@dataclass(frozen=True, eq=False)
class DrawnDesign(Design):
    """function(rng, n, p) returns the (n, p) observations."""

    name: str
    function: Callable[..., Any]
    pooled = True
    support = (-np.inf, np.inf)

    @cached_property
    def _call(self) -> Callable[..., Any]:
        return by_name(self.function, "rng", "n", "p")

    def draw(self, rng: Generator, n: int, p: int) -> Floats:
        return checked(f"design {self.name}", lambda: self._call(rng, n, p), (n, p))


@dataclass(frozen=True, eq=False)
class Distribution(Design):
    """Independent columns from a continuous SciPy distribution, of the classic kind or the newer."""

    distribution: Any

    def from_uniform(self, u: Floats) -> Floats:
        return (self.distribution.ppf if hasattr(self.distribution, "ppf") else self.distribution.icdf)(u)

    def density(self, x: Floats) -> Floats:
        return self.distribution.pdf(x).prod(axis=-1)


@dataclass(frozen=True, eq=False)
class Table(Design):
    """Rows of real covariates, sampled without replacement. An average is over the rows that a sample leaves out."""

    rows: Floats
    pooled = True
    support = (-np.inf, np.inf)

    def check(self, n: int, p: int) -> None:
        count, columns = self.rows.shape
        if p > columns:
            raise ImpossibleCell(f"the design's table has {columns} columns, so p cannot be {p}")
        if n > 0.9 * count:
            raise ImpossibleCell(
                f"the design's table has {count:,} rows, so n can be at most {int(0.9 * count):,}, "
                f"which leaves a tenth to measure on; got n={n:,}"
            )

    def draw(self, rng: Generator, n: int, p: int) -> Floats:
        return self.rows[self._chosen(rng, n), :p]

    def population(self, p: int) -> Floats:
        return self.rows[:, :p]

    def leaves_out(self, rng: Generator, n: int, rows: Ints) -> Bools:
        return ~np.isin(rows, self._chosen(rng, n))

    def _chosen(self, rng: Generator, n: int) -> Ints:
        return rng.choice(len(self.rows), n, replace=False)


def is_distribution(value: Any) -> bool:
    return hasattr(value, "rvs") or hasattr(value, "icdf")


def own_design(name: str, source: Any, arguments: dict[str, Any]) -> Design:
    if isinstance(source, Table):
        require(set(arguments) <= {"rescale"}, f"a parameter of design {name}", "rescale", ", ".join(arguments))
        if str(arguments.get("rescale")).lower() not in ("true", "yes", "1"):
            return Table(source.rows)
        spans = np.ptp(source.rows, axis=0)
        return Table((source.rows - source.rows.min(axis=0)) / np.where(spans > 0, spans, 1))
    if is_distribution(source):
        return _of_a_distribution(name, source, arguments)
    if not is_a(source, Design):
        return DrawnDesign(name, partial(source, **arguments))
    definition = instance_of(f"design {name}", source, arguments)
    if type(definition).from_uniform is Design.from_uniform:
        return DrawnDesign(name, definition.draw)
    return OwnDesign(name, definition)


def _of_a_distribution(name: str, source: Any, arguments: dict[str, Any]) -> Design:
    frozen = guarded(f"design {name}", lambda: source(**arguments)) if callable(source) else source
    if hasattr(frozen, "dim"):
        return DrawnDesign(name, lambda rng, n, p: np.reshape(frozen.rvs(n, random_state=rng), (n, -1)))
    if hasattr(frozen, "rvs") and not (hasattr(frozen, "ppf") and hasattr(getattr(frozen, "dist", frozen), "pdf")):
        return DrawnDesign(name, lambda rng, n, p: frozen.rvs((n, p), random_state=rng))
    if np.isnan(frozen.support()).any():
        raise InputError(f"design {name} has parameters that its distribution does not allow")
    return OwnDesign(name, Distribution(frozen))
