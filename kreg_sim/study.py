"""A study: the cells to simulate, and the settings that they share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache, partial
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from kreg_sim.errors import InputError, require
from kreg_sim.measures import MEASURES
from kreg_sim.measures.base import OwnMeasure
from kreg_sim.methods import ESTIMATORS, TUNINGS
from kreg_sim.methods.base import Estimator
from kreg_sim.methods.own import own_estimator
from kreg_sim.methods.tuning import Tuning, Value
from kreg_sim.scenarios.designs import DESIGNS
from kreg_sim.scenarios.noises import NOISES, Noise, OwnNoise
from kreg_sim.scenarios.outside_designs import own_design
from kreg_sim.scenarios.places import Domain, Place, domain_of
from kreg_sim.scenarios.truths import TRUTHS, Truth, formula_truth, own_truth, truth_on
from kreg_sim.smoothing.kernels import KERNELS, as_kernel

GROUPS = ("truth", "design", "noise", "estimator", "kernel", "measure")
# The columns that name a cell, in order; and the keys that a grid of a study can set.
KEYS = (
    "truth",
    "design",
    "noise",
    "sigma",
    "snr",
    "n",
    "p",
    "estimator",
    "kernel",
    *TUNINGS,
    "selector",
    "at",
    "interval",
    "level",
)
USUAL_KEYS = tuple(key for key in KEYS if key not in ("snr", "df", "degree", "interval", "level"))  # in every summary
SWEPT = (*GROUPS, "sigma", "snr", "n", "p", *TUNINGS, "at", "interval", "level")
MAX_SIMULATED_N = 10**7
T = TypeVar("T")


@dataclass(frozen=True)
class Option:
    """One value of a config group. A user's own has a digest of its source, and its function unless loaded."""

    group: str
    name: str
    parameters: tuple[tuple[str, Any], ...] = ()
    digest: str | None = None
    facts: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)  # saved, in place of the function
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

    @cached_property
    def part(self) -> Any:
        """The object that it names. A user's own is made anew for each study, so that no cache holds what it
        gave before an edit."""
        return _own_part(self) if self.is_own else _built_in_part(self)

    def without(self, parameter: str) -> "Option":
        return replace(self, parameters=tuple(pair for pair in self.parameters if pair[0] != parameter))

    def __str__(self) -> str:
        return self.name + ("(" + ", ".join(f"{k}={v}" for k, v in self.parameters) + ")" if self.parameters else "")


@lru_cache(maxsize=1024)
def _built_in_part(option: Option) -> Any:
    if option.group == "kernel":
        return KERNELS[option.name]
    if option.group == "truth":
        if option.name not in TRUTHS:
            return partial(formula_truth, option.name, option.arguments)
        return partial(TRUTHS[option.name], **option.arguments)
    definitions: Any = {"design": DESIGNS, "noise": NOISES, "estimator": ESTIMATORS, "measure": MEASURES}
    try:
        return definitions[option.group][option.name](**option.arguments)
    except InputError as error:
        if str(error).partition(" ")[0] in option.arguments:
            raise InputError(f"{option.group}.{option.name}.{error}") from None
        raise


def _own_part(option: Option) -> Any:
    name, source = option.name, option.function
    if option.group == "estimator":
        return own_estimator(name, source, option.arguments, option.facts)
    if source is None:
        source = partial(_not_held, name)
    if option.group == "design":
        return own_design(name, source, option.arguments)
    function = partial(source, **option.arguments) if option.parameters else source
    if option.group == "measure":
        return OwnMeasure((str(replace(option, name=name.rpartition(".py:")[2])),), function)
    if option.group == "kernel":
        return as_kernel(function, name)
    return partial(own_truth, name, function) if option.group == "truth" else OwnNoise(name, function)


def _not_held(name: str, *_: Any, **__: Any) -> None:
    raise InputError(
        f"{name} is your own code, which a loaded result does not hold; "
        "use kreg_sim.replicate_data with the folder's config.yaml"
    )


def method_of(estimator: Option, kernel: Option | None) -> Estimator:
    """The estimator, with its kernel if it takes one."""
    return _with_kernel(estimator.part, kernel.part) if kernel else estimator.part


@lru_cache(maxsize=256)
def _with_kernel(estimator: Estimator, kernel: Any) -> Estimator:
    return estimator.with_kernel(kernel)


class Cell(NamedTuple):
    """One value of every swept key."""

    truth: Option
    design: Option
    noise: Option
    sigma: float
    n: int
    p: int
    estimator: Option
    kernel: Option | None
    tuning: Value
    at: Place
    measures: tuple[Option, ...] = ()
    computed: bool = False  # from the exact formulas, with no replicates
    snr: float | None = None  # if that gave sigma

    @property
    def options(self) -> list[Option]:
        return [value for value in (*self, *self.measures) if isinstance(value, Option)]

    @property
    def is_usable(self) -> bool:
        return all(option.is_usable for option in self.options)

    @property
    def method(self) -> Estimator:
        return method_of(self.estimator, self.kernel)

    @property
    def true_function(self) -> Truth:
        return truth_on(self.truth.part, self.domain.whole)

    @property
    def unit_noise(self) -> Noise:
        return self.noise.part.on(self.domain.whole)

    @property
    def domain(self) -> Domain:
        return domain_of(self.design.part, self.n, self.p, self.at)

    @property
    def tuned_by(self) -> Tuning | None:
        return self.estimator.part.tuning

    @property
    def tuning_column(self) -> str | None:
        return self.estimator.part.tuning_column

    @property
    def selector(self) -> str | None:
        """The rule that chooses the tuning, if one does."""
        return self.tuning if isinstance(self.tuning, str) else None

    @property
    def has_fixed_tuning(self) -> bool:
        return isinstance(self.tuning, float | int)

    def for_a_trial(self) -> "Cell":
        """A computed cell draws no sample, and its n may be far too large to."""
        return self._replace(n=min(self.n, 1000)) if self.computed else self

    def without(self, *fields: str) -> tuple[Any, ...]:
        """Its other values: equal for cells that differ in these fields alone."""
        return _all_but(fields)(self)

    def identity(self) -> "Cell":
        """Equal for cells that differ by rounding alone, as the same point of two geomspace grids may."""
        return self._replace(sigma=rounded(self.sigma), tuning=rounded(self.tuning), computed=False)

    def labels(self) -> dict[str, Any]:
        """The cell under the names of keys and columns. What does not apply is left out."""
        labels: dict[str, Any] = {}
        for key, value in zip(self._fields, self, strict=True):
            if isinstance(value, Option):
                labels[key] = value.name
                labels.update({f"{key}.{value.name}.{name}": v for name, v in value.parameters})
            elif key == "tuning" and value is not None:
                labels["selector" if self.selector else str(self.tuning_column)] = value
            elif key == "at":
                labels[key] = place_label(self.at)
            elif key in KEYS and value is not None:
                labels[key] = value
        for measure in self.measures:
            labels |= measure.part.labels
        return labels

    def __str__(self) -> str:
        return describe(self.labels())


@cache
def _all_but(fields: tuple[str, ...]) -> Callable[[Cell], Any]:
    return itemgetter(
        *(
            position
            for position, name in enumerate(Cell._fields)
            if name not in (*fields, "computed", *(["snr"] if "sigma" in fields else []))
        )
    )


def place_label(at: Place) -> str | float:
    if isinstance(at, str):
        return at
    return at[0] if len(at) == 1 else str(list(at))


def rounded(value: Any) -> Any:
    return float(f"{value:.11g}") if isinstance(value, float) else value


def describe(labels: dict[str, Any]) -> str:
    return " ".join(
        f"{key}={value:.6g}" if isinstance(value, float) else f"{key}={value}" for key, value in labels.items()
    )


def grouped(items: Iterable[T], key: Callable[[T], Any]) -> dict[Any, list[int]]:
    """The positions of the items that share each key, leaving out those whose key is None."""
    groups: dict[Any, list[int]] = {}
    for position, item in enumerate(items):
        if (value := key(item)) is not None:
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
    route: str = "fast"
    exact: bool = False  # values stand beside the simulated ones
    asks_required_n: bool = False  # target_mse was given
    unused_keys: tuple[str, ...] = ()  # given, but taken by no estimator of the study
    fingerprints: dict[str, list[float]] = field(default_factory=dict)  # of the user's functions, once it has run
    fixed_points: bool = False  # from format 1, whose averages were over one fixed set of points

    @cached_property
    def options(self) -> dict[Option, Option]:
        """An equal option from a saved plan finds the one here, which has its function."""
        return {option: option for cell in self.cells for option in cell.options}

    def cell(self, position: int) -> Cell:
        require(0 <= position < len(self.cells), "cell", f"a row of the summary, 0 to {len(self.cells) - 1}", position)
        return self.cells[position]
