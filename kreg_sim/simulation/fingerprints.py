"""What each of a user's functions gives on fixed inputs, in a few numbers that are saved with the result.

They tell which function has changed, whatever changed it, and let two folders be compared without running
any code.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Any

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.errors import InputError
from kreg_sim.methods.own import Regressor
from kreg_sim.study import Cell, Study, rounded

Fingerprints = dict[str, list[float]]  # under "group name|the inputs"
_POINTS, _OBSERVATIONS = 2000, 100
_ROUNDING = 1e-9


def fingerprints_of(study: Study) -> Fingerprints:
    """A function that fails on these inputs has no fingerprint for them."""
    calls = {key: call for cell in _distinct_settings(study) for key, call in _calls(cell)}
    found = {}
    for key, call in calls.items():
        with suppress(InputError), np.errstate(all="ignore"):
            values = np.nan_to_num(np.ravel(call()), posinf=0, neginf=0)
            found[key] = [float(values @ _rng().standard_normal(len(values))), float(np.linalg.norm(values))]
    return found


def first_changed(old: Fingerprints, new: Fingerprints) -> str | None:
    """The group and name of a function whose values differ. A design goes first: the others are run on it."""
    for key in sorted(old.keys() & new.keys()):
        if not np.allclose(old[key], new[key], rtol=0, atol=_ROUNDING * old[key][1]):
            return key.partition("|")[0]
    return None


def _rng() -> np.random.Generator:
    return np.random.default_rng(0)


def _distinct_settings(study: Study) -> list[Cell]:
    own = (cell.for_a_trial() for cell in study.cells if any(option.is_own for option in cell.options))
    return list(
        {cell.without("sigma", "at", *([] if cell.estimator.is_own else ["tuning"])): cell for cell in own}.values()
    )


def _calls(cell: Cell) -> Iterator[tuple[str, Callable[[], Floats]]]:
    def sample() -> Floats:
        return cell.design.part.draw(_rng(), cell.n, cell.p)

    def cube(count: int = _POINTS) -> Floats:
        return _rng().random((count, cell.p))

    def truth(x: Callable[[], Floats]) -> Floats:
        return cell.true_function.function(x())

    def noise(x: Callable[[], Floats]) -> Floats:
        return cell.unit_noise.draw(_rng(), x())

    inputs: dict[str, Callable[[], Floats]] = {f"p={cell.p}": cube}
    if cell.design.is_own:
        yield f"design {cell.design}|n={cell.n} p={cell.p}", sample
        inputs[f"{cell.design} n={cell.n} p={cell.p}"] = sample
    for name, x in inputs.items():
        if cell.truth.is_own:
            yield f"truth {cell.truth}|{name}", partial(truth, x)
        if cell.noise.is_own:
            yield f"noise {cell.noise}|{name}", partial(noise, x)
    if (kernel := cell.kernel) and kernel.is_own:
        yield f"kernel {kernel}|", lambda: kernel.part.shape(np.linspace(0, 4, _POINTS) ** 2)
    if cell.estimator.is_own:
        inputs_of_a_fit = f"p={cell.p} {cell.kernel} {rounded(cell.tuning)}"
        yield f"estimator {cell.estimator}|{inputs_of_a_fit}", lambda: _fit(cell, cube(_OBSERVATIONS))
        if isinstance(regressor := cell.estimator.part.definition, Regressor):
            yield f"estimator {cell.estimator}|parameters", lambda: _as_numbers(_described(regressor.fresh(_rng())))


def _fit(cell: Cell, x: Floats) -> Floats:
    y = np.sin(6 * x).sum(axis=1) + _rng().standard_normal(len(x)) / 2
    return cell.method.fit(x, y, 1 - x, cell.tuning, _rng()).values


def _described(value: Any) -> Any:
    """A model's parameters. One fit could miss a change in them, as in the far end of a grid of tunings."""
    if hasattr(value, "get_params") and not inspect.isclass(value):
        # A library's next version may have more parameters, so those at their defaults are left out.
        usual = {name: _described(p.default) for name, p in inspect.signature(type(value)).parameters.items()}
        given = {name: _described(item) for name, item in value.get_params(deep=False).items()}
        ignored = ("n_jobs", "verbose")
        return type(value).__name__, sorted(i for i in given.items() if i not in usual.items() and i[0] not in ignored)
    if isinstance(value, dict):
        return sorted((str(name), _described(item)) for name, item in value.items())
    if isinstance(value, np.ndarray | np.generic):
        return _described(value.tolist())
    if isinstance(value, list | tuple | range):
        return [_described(item) for item in value]
    if isinstance(value, float):
        return f"{value:.10g}"
    if hasattr(value, "dist") and hasattr(value, "kwds"):  # A SciPy distribution, in a random search.
        return value.dist.name, _described(value.args), _described(value.kwds)
    return repr(value) if isinstance(value, int | str | None) else getattr(value, "__name__", type(value).__name__)


def _as_numbers(description: Any) -> Floats:
    return np.frombuffer(sha256(repr(description).encode()).digest(), np.uint8) * 1.0
