"""Bias-variance studies of kernel regression."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kreg_sim.api import load, replicate_data, run
    from kreg_sim.course.gallery import figure
    from kreg_sim.errors import InputError
    from kreg_sim.estimators import AdditiveRegression, KernelRegression
    from kreg_sim.result import Result

__version__ = "0.1.0"
__all__ = ["AdditiveRegression", "InputError", "KernelRegression", "Result", "figure", "load", "replicate_data", "run"]

# Exported lazily: worker processes import this package and must not pay for pandas, Hydra or scikit-learn.
_HOMES = {
    "AdditiveRegression": "estimators",
    "InputError": "errors",
    "KernelRegression": "estimators",
    "Result": "result",
    "figure": "course.gallery",
    "load": "api",
    "replicate_data": "api",
    "run": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kreg_sim' has no attribute {name!r}")
    return getattr(import_module(f"kreg_sim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
