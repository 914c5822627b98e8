"""What a claim is, and how its measurements become a verdict."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.config.catalog import load_catalog
from kreg_sim.config.own_code import Loader
from kreg_sim.course.gallery import set_up
from kreg_sim.course.setup import Setup
from kreg_sim.jackknife import standard_error
from kreg_sim.reporting.figures.canvas import Sheet
from kreg_sim.reporting.words import phrases
from kreg_sim.result import Result

Keys = dict[str, Any]  # of a study, which override the claim's own
ROUNDING = 1e-9


@dataclass(frozen=True)
class Evidence:
    constants: str
    measurement: str
    verdict: str
    figure: Sheet
    note: str = ""


@dataclass(frozen=True)
class Claim:
    statement: str
    formula: str
    rule: str  # when it agrees
    check: Callable[[Keys], Evidence]


def course_setup(name: str, keys: Keys) -> Setup:
    with Loader() as loader:
        return set_up(load_catalog(), name, keys, loader)


def setting_words(source: Result | Setup, *keys: str) -> str:
    labels = source.study.cells[0].labels()
    return ", ".join(phrases({key: labels.get(key) for key in keys}))


def verdict_if(holds: bool | np.bool_) -> str:
    """For a measurement that has no sampling error."""
    return "agrees" if holds else "disagrees"


def is_below(estimates: Floats, limits: Floats | float) -> str:
    """Whether each of some estimates (..., 1 + groups) is below its limit, by two standard errors."""
    excess, margin = estimates[..., 0] - limits, 2 * standard_error(estimates)
    if np.any(excess > margin):
        return "disagrees"
    return "agrees" if np.all(excess < -margin) else "inconclusive"


def weakest(verdicts: Iterable[str]) -> str:
    found = set(verdicts)
    return "disagrees" if "disagrees" in found else "agrees" if found == {"agrees"} else "inconclusive"
