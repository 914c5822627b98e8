"""One source of settings (the defaults, a study file, a grid in it, or overrides), with its keys understood."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from kreg_sim.config.interpolation import Interpolator, Template
from kreg_sim.config.own_code import REFERENCE, absolute, is_code
from kreg_sim.config.tables import TABLE_FILE, is_table
from kreg_sim.config.values import listed, parse_text
from kreg_sim.errors import InputError, require, unknown
from kreg_sim.study import GROUPS, SWEPT

_TEXT = ("question", "cluster", "experiment")
# In place of an option's name, for a parameter written as truth.frequency=2.
THE_CHOSEN = ""
# Hydra's own settings, by a word in their keys.
_INSTEAD = {
    "dir": "give --out DIR",
    "launcher": "give jobs=NUMBER, or cluster=ADDRESS for Dask",
    "sweeper": "give a key several values, as in n=100,200",
    "searchpath": "give --config-dir DIR",
}


@dataclass
class Layer:
    values: dict[str, Any] = field(default_factory=dict)
    parameters: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)  # by group and option

    def interpolator(self, usual: dict[str, dict[str, dict[str, Any]]]) -> Interpolator:
        """`usual` holds the default parameters, by group and option."""

        def look_up(parts: list[str]) -> Any:
            if parts[0] in GROUPS and len(parts) > 2:
                group, name, *rest = parts
                value: Any = usual[group].get(name, {}) | self.parameters.get((group, name), {})
            else:
                value, rest = self.values[parts[0]], parts[1:]
            for part in rest:
                value = value[int(part)] if isinstance(value, list) else value[part]
            return value

        return Interpolator(look_up)


def parse_overrides(words: Iterable[str]) -> dict[str, Any]:
    overrides = {}
    for word in words:
        key, equals, text = word.partition("=")
        key = key.strip().lstrip("+")
        if key.startswith("~"):
            raise InputError(f"{word} is not supported: give {key[1:] or 'the key'} a value, or leave it out")
        refuse_hydra_setting(key)
        if not equals or not key or not text.strip():
            raise InputError(f"expected key=value with no spaces, got {word!r}")
        is_text = key.lower() in _TEXT and text != "null"
        overrides[key] = Template.if_needed(text) if is_text else parse_text(key, text)
    return overrides


def read_layer(settings: dict[str, Any], known: Iterable[str], base: Path | None = None) -> Layer:
    """`base` is the folder of the file that the settings came from, if any."""
    layer, known = Layer(), list(known)
    for spelled, value in settings.items():
        refuse_hydra_setting(str(spelled))
        head, _, rest = str(spelled).strip().partition(".")
        key = head.lower().replace("-", "_")
        if key not in known or (rest and key not in GROUPS):
            raise unknown("key", str(spelled), known)
        if key == "grids":
            is_a_list = value is None or (isinstance(value, list) and all(isinstance(entry, dict) for entry in value))
            require(is_a_list, key, "a list of mappings", value)
            layer.values[key] = [_read_grid(entry, base) for entry in value or []]
        elif key == "measure" and not rest and (value is None or value == []):
            layer.values[key] = []
        elif key not in GROUPS:
            _refuse_decimal_comma(key, value, base)
            layer.values[key] = value
        elif rest:
            name, _, parameter = rest.partition(".")
            if not name:
                raise misspelled_parameter(key, rest)
            if not (
                parameter or isinstance(value, dict) or (_is_a_function(value) and not isinstance(value, np.ndarray))
            ):
                name, parameter = THE_CHOSEN, name
            _set_parameters(layer, key, name, {parameter: value} if parameter else value, base)
        else:
            layer.values[key] = []
            for item in listed(key, value):
                for name, parameters in item.items() if isinstance(item, dict) else [(item, None)]:
                    # A saved config.yaml gives a reference's short name, with the full path as its function.
                    is_defined = isinstance(parameters, dict) and "function" in parameters
                    is_reference = _names_a_file(key, name) and not is_defined
                    option = absolute(name, base or Path()) if is_reference else name
                    layer.values[key].append(option)
                    if parameters is not None:
                        _set_parameters(layer, key, option, parameters, base)
    if layer.values.get("snr") is not None and layer.values.get("sigma") is not None:
        raise InputError("give sigma or snr, not both: each sets the size of the noise")
    for key, other in (("sigma", "snr"), ("snr", "sigma")):
        if layer.values.get(key) is not None:
            layer.values[other] = None
    return layer


def _read_grid(entry: dict[str, Any], base: Path | None) -> Layer:
    """A grid with no replicates is computed, however many the study has."""
    grid = read_layer(entry, (*SWEPT, "replicates"), base)
    if (replicates := grid.values.pop("replicates", None)) is not None:
        require(replicates == 0, "replicates in a grid", "0, to compute its cells, or else the study's", replicates)
        grid.values["computed"] = True
    return grid


def refuse_hydra_setting(key: str) -> None:
    first, *words = re.split(r"[./]", key.strip().lower())
    if first == "hydra":
        remedies = [_INSTEAD[word] for word in words if word in _INSTEAD] or ["for a folder " + _INSTEAD["dir"]]
        raise InputError(f"{key} is not supported, since a whole sweep is one run: {remedies[0]}")


def _names_a_file(group: str, value: Any) -> bool:
    return isinstance(value, str) and bool(
        REFERENCE.fullmatch(value) or (group == "design" and TABLE_FILE.fullmatch(value))
    )


def _is_a_function(value: Any) -> bool:
    return is_code(value) or is_table(value) or (isinstance(value, str) and bool(REFERENCE.fullmatch(value)))


def misspelled_parameter(group: str, name: str) -> InputError:
    return InputError(
        f"a parameter is written {group}.OPTION.PARAMETER=value, as in truth.sine.frequency=2; got {group}.{name}"
    )


def _set_parameters(layer: Layer, group: str, name: str, parameters: Any, base: Path | None) -> None:
    if _is_a_function(parameters):
        parameters = {"function": parameters}
    if not isinstance(parameters, dict):
        raise misspelled_parameter(group, name)
    parameters = dict(parameters)
    if _names_a_file(group, function := parameters.get("function")):
        parameters["function"] = absolute(str(function), base or Path())
    for parameter, value in parameters.items():
        _refuse_decimal_comma(".".join(filter(None, [group, name, str(parameter)])), value, base)
    layer.parameters.setdefault((group, name), {}).update(parameters)


def _refuse_decimal_comma(key: str, value: Any, base: Path | None) -> None:
    """In a file, 0,5 may be a half, and 1,000 a thousand, as well as two values."""
    if base is None or not isinstance(value, str):
        return
    counts = key in ("n", "p", "k", "queries", "replicates")
    if re.fullmatch(r"\d{1,2}(,\d{3})+|\d{3}(,000)+" if counts else r"\d+,\d+", value.strip()):
        one = value.replace(",", "" if counts else ".")
        raise InputError(
            f"{key}: {value} is ambiguous; write {one} for one number, or [{value.replace(',', ', ')}] for several"
        )
