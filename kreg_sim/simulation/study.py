"""A study: the cells to simulate, and the settings that they share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from kreg_sim.errors import require

GROUPS = ("truth", "design", "noise", "estimator", "kernel")
Place = str | tuple[float, ...]  # "average", "interior" or a point; one coordinate stands for all
Tuning = float | int | str | None  # a bandwidth, a k, or the rule that chooses it


@dataclass(frozen=True)
class Option:
    """One value of a config group. A user's own has a digest of its source, and its function unless loaded."""

    name: str
    parameters: tuple[tuple[str, Any], ...] = ()
    digest: str | None = None
    function: Any = field(default=None, compare=False, repr=False)

    @property
    def is_own(self) -> bool:
        return self.digest is not None

    @property
    def is_usable(self) -> bool:
        """False for a user's own in a loaded result, which holds no code."""
        return not self.is_own or self.function is not None

    @cached_property
    def arguments(self) -> dict[str, Any]:
        return dict(self.parameters)

    def __str__(self) -> str:
        return self.name + ("(" + ", ".join(f"{k}={v}" for k, v in self.parameters) + ")" if self.parameters else "")


class Cell(NamedTuple):
    truth: Option
    design: Option
    noise: Option
    sigma: float
    n: int
    p: int
    estimator: Option
    kernel: Option | None
    tuning: Tuning
    at: Place

    @property
    def selector(self) -> str | None:
        return self.tuning if isinstance(self.tuning, str) else None

    @property
    def tuning_key(self) -> str | None:
        """The key that `tuning` came from."""
        return None if self.tuning is None else "k" if self.kernel is None else "bandwidth"

    def identity(self) -> "Cell":
        """Equal for cells that differ by rounding alone, as the same point of two geomspace grids may."""
        return self._replace(sigma=rounded(self.sigma), tuning=rounded(self.tuning))

    def labels(self) -> dict[str, Any]:
        """The cell under the names of keys and columns. What does not apply is left out."""
        labels: dict[str, Any] = {}
        for key, value in zip(self._fields, self, strict=True):
            if isinstance(value, Option):
                labels[key] = value.name
                labels.update({f"{key}.{value.name}.{name}": v for name, v in value.parameters})
            elif key == "tuning":
                if self.tuning_key:
                    labels["selector" if self.selector else self.tuning_key] = value
            elif isinstance(value, tuple):
                labels[key] = value[0] if len(value) == 1 else str(list(value))
            elif value is not None:
                labels[key] = value
        return labels

    def __str__(self) -> str:
        return describe(self.labels())


def rounded(value: Any) -> Any:
    return float(f"{value:.11g}") if isinstance(value, float) else value


def describe(labels: dict[str, Any]) -> str:
    return " ".join(
        f"{key}={value:.6g}" if isinstance(value, float) else f"{key}={value}" for key, value in labels.items()
    )


def grouped(cells: Iterable[Cell], key: Callable[[Cell], Any]) -> dict[Any, list[int]]:
    """The positions of the cells that share each key, leaving out those whose key is None."""
    groups: dict[Any, list[int]] = {}
    for position, cell in enumerate(cells):
        if (value := key(cell)) is not None:
            groups.setdefault(value, []).append(position)
    return groups


@dataclass(frozen=True)
class Check:
    """A slope that the study expects, for the cells whose labels match `where`."""

    quantity: str
    against: str
    expected: float
    tolerance: float | None = None
    where: dict[str, list[Any]] = field(default_factory=dict)

    def applies_to(self, cell: Cell) -> bool:
        labels = cell.labels() if self.where else {}
        return all(rounded(labels.get(key)) in map(rounded, values) for key, values in self.where.items())


@dataclass(frozen=True)
class Study:
    name: str
    question: str
    cells: tuple[Cell, ...]
    skipped: tuple[tuple[Cell, str], ...]  # impossible cells, with the reason
    checks: tuple[Check, ...]
    queries: int
    replicates: int
    seed: int
    sample_noise: bool
    precision: float | None
    max_replicates: int
    target_mse: float
    jobs: int | None
    cluster: str | None
    figures: bool
    config: str  # a study file that repeats the run
    asks_required_n: bool  # target_mse was given
    unused_keys: tuple[str, ...]  # given, but taken by no estimator of the study
    fingerprints: dict[str, list[float]] = field(default_factory=dict)  # of the user's functions, once it has run
    fixed_points: bool = False  # from format 1, whose averages were over one fixed set of points

    def cell(self, position: int) -> Cell:
        require(0 <= position < len(self.cells), "cell", f"a row of the summary, 0 to {len(self.cells) - 1}", position)
        return self.cells[position]


def options_of(study: Study) -> dict[tuple[str, Option], Option]:
    """By group and option. An equal option from a saved plan finds the one here, which has its function."""
    return {(group, option): option for cell in study.cells for group in GROUPS if (option := getattr(cell, group))}
