"""A user's estimator: an `Estimator` of their own, or a scikit-learn regressor."""

import inspect
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from kreg_sim.arrays import Floats
from kreg_sim.errors import InputError, require
from kreg_sim.methods.base import Estimator
from kreg_sim.methods.tuning import Tuning, Value
from kreg_sim.scenarios.own import checked, guarded, instance_of, is_a
from kreg_sim.smoothing.kernels import Kernel
from kreg_sim.smoothing.rules.search import Choice


@dataclass(frozen=True, eq=False)
class OwnEstimator(Estimator):
    """Checks all that a user's definition returns. A loaded result has the facts alone, and no definition."""

    name: str
    definition: Any
    tuning: Tuning | None = None
    tuning_column: str | None = None
    linear: bool = False
    takes_kernel: bool = False
    title: str = ""

    def with_kernel(self, kernel: Kernel) -> Estimator:
        return replace(self, definition=self.definition.with_kernel(kernel))

    def check(self, n: int, p: int, value: Value) -> None:
        guarded(f"estimator {self.name}", lambda: self.definition.check(n, p, value))

    def weights(self, x: Floats, queries: Floats, value: Any) -> Floats:
        shape = len(queries), len(x)
        return checked(
            f"estimator {self.name}", lambda: self.definition.weights(x.copy(), queries.copy(), value), shape
        )

    def predict(self, x: Floats, y: Floats, queries: Floats, value: Any, rng: Generator) -> Floats:
        data = x.copy(), y.copy(), queries.copy()
        return checked(f"estimator {self.name}", lambda: self.definition.predict(*data, value, rng), (len(queries),))

    def choose(self, rule: str, x: Floats, y: Floats) -> Choice:
        chosen = checked(f"estimator {self.name}", lambda: self.definition.choose(rule, x.copy(), y.copy()), ())
        return Choice(round(chosen.item()) if self.tuning and self.tuning.whole else chosen.item())

    def floats(self, n: int, points: Floats, values: Any, columns: int) -> int:
        return 4 * n * len(points) if self.linear else 0


def own_estimator(name: str, source: Any, arguments: dict[str, Any], facts: dict[str, Any]) -> OwnEstimator:
    """`facts` are those of `estimator_facts`, as a folder saves them."""
    tuning = Tuning(**facts["tuning"]) if facts.get("tuning") else None
    if is_a(source, Estimator):
        parameters = {key: value for key, value in arguments.items() if not (tuning and key == tuning.key)}
        definition = instance_of(f"estimator {name}", source, parameters)
    else:
        definition = None if source is None else Regressor(name, source, arguments)
    return replace(OwnEstimator(name, definition, **facts), tuning=tuning)


def estimator_facts(name: str, source: Any, study_keys: dict[str, Tuning]) -> dict[str, Any]:
    """What the analysis must know of a user's estimator, in plain values."""
    if not is_a(source, Estimator):
        return {}
    kind: Any = source if inspect.isclass(source) else type(source)
    tuning = source.tuning
    linear = kind.weights is not Estimator.weights
    if not linear and kind.predict is Estimator.predict:
        raise InputError(f"estimator {name} must define weights, if it is linear in y, or else predict")
    facts = {"linear": linear, "takes_kernel": source.takes_kernel, "title": str(source.title)}
    if tuning is None:
        return facts
    require(isinstance(tuning, Tuning), f"the tuning of estimator {name}", "a kreg_sim.Tuning", tuning)
    require(tuning.key not in ("n", "mse"), f"the tuning of estimator {name}", "named otherwise", tuning.key)
    described = asdict(tuning) | {"default": [float(value) for value in tuning.default]}
    if kind.choose is Estimator.choose:
        described["rules"] = []
    column = tuning.key if tuning.key in study_keys else f"estimator.{name}.{tuning.key}"
    return facts | {"tuning": described, "tuning_column": column}


@dataclass(frozen=True, eq=False)
class Regressor(Estimator):
    """A scikit-learn regressor, its class, or a function that makes one."""

    name: str
    source: Any
    parameters: dict[str, Any]

    def fresh(self, rng: Generator) -> Any:
        model = guarded(f"estimator {self.name} is not a regressor, and making one", self._made)
        if not (hasattr(model, "fit") and hasattr(model, "predict")):
            raise InputError(f"estimator {self.name} needs fit and predict methods")
        for name, value in (model.get_params() if hasattr(model, "get_params") else {}).items():
            if name.split("__")[-1] == "random_state" and value is None:
                model.set_params(**{name: int(rng.integers(2**31))})
        return model

    def _made(self) -> Any:
        from sklearn.base import clone  # Slow to import, and only these studies need it.

        if inspect.isclass(self.source) or not hasattr(self.source, "fit"):
            return clone(self.source(**self.parameters), safe=False)
        model = clone(self.source, safe=False)
        return model.set_params(**self.parameters) if self.parameters else model

    def check(self, n: int, p: int, value: Value) -> None:
        self.fresh(np.random.default_rng(0))

    def predict(self, x: Floats, y: Floats, queries: Floats, value: Any, rng: Generator) -> Floats:
        model = self.fresh(rng)
        # Parts that take no seed, such as a shuffling splitter, draw from NumPy's global generator.
        state = np.random.get_state()  # noqa: NPY002
        np.random.seed(rng.integers(2**31))  # noqa: NPY002
        try:
            model.fit(x, y)
            return model.predict(queries)
        finally:
            np.random.set_state(state)  # noqa: NPY002
