"""Bias-variance studies of kernel regression."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kreg_sim.api import load, replicate_data, run  # noqa: F401
    from kreg_sim.course.gallery import figure  # noqa: F401
    from kreg_sim.errors import InputError  # noqa: F401
    from kreg_sim.estimators import AdditiveRegression, KernelRegression  # noqa: F401
    from kreg_sim.methods.base import Estimator, KernelEstimator  # noqa: F401
    from kreg_sim.methods.tuning import Tuning  # noqa: F401
    from kreg_sim.result import Result  # noqa: F401
    from kreg_sim.scenarios.designs import Design  # noqa: F401
    from kreg_sim.smoothing.kernels import compact_kernel  # noqa: F401

__version__ = "0.1.0"

# Exported lazily: worker processes import this package and must not pay for pandas, Hydra or scikit-learn.
_HOMES = {
    "AdditiveRegression": "estimators",
    "Design": "scenarios.designs",
    "Estimator": "methods.base",
    "InputError": "errors",
    "KernelEstimator": "methods.base",
    "KernelRegression": "estimators",
    "Result": "result",
    "Tuning": "methods.tuning",
    "compact_kernel": "smoothing.kernels",
    "figure": "course.gallery",
    "load": "api",
    "replicate_data": "api",
    "run": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kreg_sim' has no attribute {name!r}")
    globals()[name] = found = getattr(import_module(f"kreg_sim.{_HOMES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return __all__
