"""From the names, references and callables given for a config group to its options."""

import re
from itertools import count, product
from math import prod
from numbers import Real
from pathlib import Path
from typing import Any

from kreg_sim.config import values
from kreg_sim.config.catalog import Catalog
from kreg_sim.config.layers import Layer
from kreg_sim.config.own_code import DOTTED, REFERENCE, Loader, absolute, imported, is_code, reference_to
from kreg_sim.config.source_digest import source_digest
from kreg_sim.config.tables import TABLE_FILE, is_table, read_table, table_digest, table_of
from kreg_sim.errors import InputError, unknown
from kreg_sim.methods import TUNINGS
from kreg_sim.methods.own import estimator_facts
from kreg_sim.scenarios.formulas import looks_like_a_formula, parse_formula
from kreg_sim.scenarios.outside_designs import Table
from kreg_sim.smoothing.kernels import ALIASES, Kernel
from kreg_sim.study import Option

_NOT_IN_A_FILE = "<a Python object; write file.py:name here>"


def _digest(source: Any, function: Any) -> str:
    if isinstance(function, Table):
        return table_digest(function)
    return "library" if isinstance(source, str) and not REFERENCE.fullmatch(source) else source_digest(source)


def _formula_parameters(text: str, given: dict[str, Any]) -> dict[str, Any]:
    names = parse_formula(text).parameters
    for name in sorted(names - given.keys()):
        if name.lower() in ("x", "pi") or re.fullmatch(r"(pi|[a-z])x\d*|x[a-z0]", name):
            raise InputError(f"the formula {text!r} has {name}; write x or x1, x2, ..., with * between factors")
        raise InputError(f"the formula {text!r} needs a value for {name}; give truth.{name}=NUMBER")
    for name in given.keys() - names:
        raise unknown(f"parameter of the formula {text!r}:", name, sorted(names))
    return given


def _name_of(item: Any) -> str:
    if is_table(item):
        return "table"
    if hasattr(item, "dist") and hasattr(item, "kwds"):  # A SciPy distribution.
        return f"{item.dist.name}({', '.join([*map(str, item.args), *(f'{k}={v}' for k, v in item.kwds.items())])})"
    if hasattr(item, "get_params") and not isinstance(item, type):
        return " ".join(repr(item).split())
    return item.name if isinstance(item, Kernel) else getattr(item, "__name__", type(item).__name__)


class OptionResolver:
    def __init__(self, catalog: Catalog, loader: Loader | None) -> None:
        """Without a loader no file is run, and its options have no functions."""
        self.catalog, self.loader = catalog, loader
        self.used: set[tuple[str, str]] = set()  # the (group, name) under which parameters were looked up
        self._objects: dict[tuple[str, str], Any] = {}
        self._options: dict[Option, Option] = {}  # so that every grid has the same objects
        self._sources: dict[tuple[str, str], Any] = {}

    def resolve(self, group: str, layer: Layer) -> tuple[list[Option], dict[str, Any]]:
        """The options, and a study file's entry for them."""
        options: list[Option] = []
        written: dict[str, Any] = {}
        resolved = layer.interpolator(self.catalog.options).resolved
        for item in values.listed(group, resolved(layer.values[group])) if layer.values[group] else ():
            if group == "truth" and type(item) in (int, float):  # YAML reads a constant formula as a number.
                item = str(item)
            name, parameters = self._definition(group, item, layer)
            parameters = resolved(parameters)
            source = parameters.pop("function", None)
            function = self._function(group, name, source)
            digest = None if source is None else _digest(source, function)
            if not isinstance(item, str):
                name = self._free_name(group, name, item)
            if (known := self._sources.setdefault((group, name), source)) is not source and not (
                isinstance(known, str) and known == source
            ):
                raise InputError(f"two different functions are both called {group} {name}; rename one")
            sweeps = {
                key: self._values(f"{group}.{name}.{key}", group, name, key, value, digest)
                for key, value in sorted(parameters.items())
            }
            if (total := prod(map(len, sweeps.values()))) > values.MAX_CELLS:
                raise InputError(f"{group} {name} has {total:,} settings; the limit is {values.MAX_CELLS:,} cells")
            facts = estimator_facts(name, function, TUNINGS) if group == "estimator" else {}
            options += [
                Option(group, name, tuple(zip(sweeps, chosen, strict=True)), digest, facts, function)
                for chosen in product(*sweeps.values())
            ]
            if source is not None:
                sweeps["function"] = source if isinstance(source, str) else reference_to(source) or _NOT_IN_A_FILE  # type: ignore[assignment]
            written[name] = sweeps
        return [self._options.setdefault(option, option) for option in dict.fromkeys(options)], written

    def _definition(self, group: str, item: Any, layer: Layer) -> tuple[str, dict[str, Any]]:
        """The option's name and its parameters, among them `function` if it is the user's own."""
        known = self.catalog.options[group]

        def given(*names: str) -> dict[str, Any]:
            self.used.update((group, name) for name in names)
            return {key: value for name in names for key, value in layer.parameters.get((group, name), {}).items()}

        if is_code(item) or is_table(item):
            name = _name_of(item)
            return name.strip("<>"), {"function": item} | given(name)
        if group == "noise" and isinstance(item, Real):
            raise InputError(f"noise is the kind of noise ({', '.join(known)}); for its size write sigma={item}")
        if not isinstance(item, str):
            raise InputError(f"{group} must be a name, file.py:name or a function, got {item!r}")
        if "function" in layer.parameters.get((group, item), {}):
            return item, given(item) | (given(match["name"]) if (match := REFERENCE.fullmatch(item)) else {})
        if match := REFERENCE.fullmatch(item):
            return f"{Path(match['path']).name}:{match['name']}", {"function": item} | given(item, match["name"])
        if item.endswith(".py"):
            raise InputError(f"{group}={item} needs the name of a function in it, as in {item}:name")
        if group == "design" and TABLE_FILE.fullmatch(item):
            return Path(item).name, {"function": item} | given(item, Path(item).stem)
        if group in ("estimator", "design") and DOTTED.fullmatch(item):
            short = item.rpartition(".")[2]
            return item if short in known else short, {"function": item} | given(item, short)
        name = item if item in known else item.lower().replace("-", "_").replace(" ", "_")
        name = ALIASES.get(name, name) if group == "kernel" else name
        if name not in known and group == "truth" and looks_like_a_formula(item):
            return " ".join(item.split()), _formula_parameters(item, given(item))
        if name not in known:
            raise unknown(group, item, known)
        defaults, parameters = dict(known[name]), given(name, item)
        if "function" in defaults:
            assert self.catalog.folder is not None
            reference = str(defaults["function"])
            beside = self.catalog.folder / group
            defaults["function"] = absolute(
                reference, beside if (beside / reference.rpartition(":")[0]).is_file() else beside.parent
            )
        else:
            for parameter in parameters.keys() - defaults.keys():
                raise unknown(f"parameter of {group} {name}:", parameter, defaults)
        return name, defaults | parameters

    def _function(self, group: str, name: str, source: Any) -> Any:
        if group == "design" and is_table(source):
            return table_of(source)
        if isinstance(source, str) and group == "design" and TABLE_FILE.fullmatch(source):
            return read_table(Path(source))
        if isinstance(source, str) and group in ("estimator", "design") and DOTTED.fullmatch(source):
            return self.loader and imported(group, source)
        if isinstance(source, str) and not REFERENCE.fullmatch(source):
            raise InputError(f"{group} {name} needs function: file.py:name, got {source!r}")
        function = source
        if isinstance(source, str):
            if self.loader is None:
                return None
            function = self.loader.load(source)
        if source is not None and not (callable(function) or (group in ("estimator", "design") and is_code(function))):
            raise InputError(f"{group} {name} must be a function, got {type(function).__name__}")
        return function

    def _free_name(self, group: str, name: str, item: Any) -> str:
        """Python objects have no chosen names, so two may share one, or take a built-in's."""
        candidates = (name if tries == 1 else f"{name}_{tries}" for tries in count(1))
        free = (candidate for candidate in candidates if candidate not in self.catalog.options[group])
        return next(candidate for candidate in free if self._objects.setdefault((group, candidate), item) is item)

    def _values(self, key: str, group: str, name: str, parameter: str, value: Any, digest: str | None) -> list[Any]:
        found = values.listed(key, value)
        if digest is None and (
            name not in self.catalog.options[group] or self.catalog.is_number(group, name, parameter)
        ):
            found = [int(x) if (x := values.number(key, item)).is_integer() else x for item in found]
        elif digest is None:
            found = [str(item).lower() for item in found]
        for item in found:
            if not isinstance(item, Real | str | None):
                raise InputError(f"{key} must be numbers or words, got {item!r}")
        return values.distinct(found)
