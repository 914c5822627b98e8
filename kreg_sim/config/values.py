"""From what a user typed, wrote or passed for one key to the list of its values."""

import math
import re
from collections.abc import Callable
from itertools import accumulate
from numbers import Real
from typing import Any

import numpy as np
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import QuotedString
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from kreg_sim.config.interpolation import Template
from kreg_sim.config.tables import is_table
from kreg_sim.errors import InputError, require
from kreg_sim.methods.tuning import Tuning
from kreg_sim.scenarios.places import Place
from kreg_sim.smoothing.local_polynomial import check_bandwidths
from kreg_sim.smoothing.rules import RULES, rule_name
from kreg_sim.study import rounded

MAX_CELLS = 200_000
MAX_DEPTH, MAX_VALUES = 20, 500_000  # of any one file or value
_SEQUENCE = re.compile(r"(?:np\.|numpy\.)?(geomspace|linspace|range)\s*\(([^()]*)\)", re.IGNORECASE)
_FORMS = {
    "range": "range(start,stop,step) with some values",
    "linspace": "linspace(first,last,count)",
    "geomspace": "geomspace(first,last,count) with positive ends",
}
# What Hydra's grammar would misread: our sequences, and paths with unusual characters.
_TO_QUOTE = re.compile(
    rf"""('[^']*'|"[^"]*")|({_SEQUENCE.pattern}|[^,\[\]{{}}\s][^,\[\]{{}}]*\.(py:\w+|[ct]sv\b))""", re.IGNORECASE
)


class Sweep(list[Any]):
    """Values separated by commas, as opposed to a list in brackets, which for `at` may be one point."""


def parse_text(key: str, text: str) -> Any:
    """A value in Hydra's override grammar."""
    if max(accumulate((c in "[{(") - (c in "]})") for c in text), default=0) > MAX_DEPTH:
        raise InputError(f"the brackets of {key} are nested over {MAX_DEPTH} deep")
    if key.lower() == "truth" and not re.search(r"""[{'"]""", text):
        return _formulas(text)
    quoted = _TO_QUOTE.sub(lambda match: match[1] or "'" + match[2].replace("'", r"\'") + "'", text.strip())
    try:
        override = OverridesParser.create().parse_override(f"key={quoted}")
        value = Sweep(override.sweep_iterator()) if override.is_sweep_override() else override.value()
    except (HydraException, TypeError):
        raise InputError(f"cannot read {key}={text}; separate values with commas, as in n=100,200") from None
    return _unquoted(value)


def _formulas(text: str) -> Any:
    """Hydra's grammar has no room for one, so truths are parted here, at the commas outside brackets."""
    inner = text.strip()[1:-1] if re.fullmatch(r"\[[^\[\]]*\]", text.strip()) else text
    depths = accumulate((c == "(") - (c == ")") for c in inner)
    parts = "".join("\0" if c == "," and depth == 0 else c for c, depth in zip(inner, depths, strict=True)).split("\0")
    if not all(parts := [part.strip() for part in parts]):
        raise InputError(f"cannot read truth={text}; separate values with commas, as in truth=sine,x^2")
    return parts[0] if len(parts) == 1 else Sweep(parts)


def _unquoted(value: Any) -> Any:
    if isinstance(value, list):
        return type(value)(map(_unquoted, value))
    if isinstance(value, dict):
        return {key: _unquoted(part) for key, part in value.items()}
    return Template.if_needed(value.text if isinstance(value, QuotedString) else value)


def plain(value: Any, depth: int = 0) -> Any:
    """With the containers of a calling Hydra program as lists and dictionaries, resolved as that program has them."""
    if depth > MAX_DEPTH:
        raise InputError(f"a value is nested over {MAX_DEPTH} deep, or holds itself")
    if OmegaConf.is_config(value):
        try:
            return OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
        except OmegaConfBaseException as error:
            raise InputError(f"cannot read a config: {str(error).splitlines()[0]}") from None
    if isinstance(value, dict):
        return {key: plain(item, depth + 1) for key, item in value.items()}
    if type(value) in (list, tuple, Sweep):
        return type(value)(plain(item, depth + 1) for item in value)
    return value


def _sequence(key: str, text: str, kind: str, arguments: str) -> list[float]:
    try:
        numbers = [float(part) for part in arguments.split(",")]
    except ValueError:
        numbers = []
    count = _range_count(numbers) if kind == "range" else _space_count(numbers, kind)
    require(count > 0, key, _FORMS[kind], text)
    if count > MAX_CELLS:
        raise InputError(f"{key}={text} has {count:,} values; the limit is {MAX_CELLS:,} cells")
    start, stop, step = [*numbers, 1.0][:3]
    values = start + step * np.arange(count) if kind == "range" else getattr(np, kind)(start, stop, count)
    return [float(f"{value:.14g}") for value in values]


def _range_count(numbers: list[float]) -> int:
    start, stop, step = [*numbers, 1.0][:3] if len(numbers) in (2, 3) else (0.0, 0.0, 0.0)
    if step == 0 or not 0 < (stop - start) / step < math.inf:
        return 0
    return math.ceil((stop - start) / step - 1e-9)  # The end is left out, whatever rounding does.


def _space_count(numbers: list[float], kind: str) -> int:
    start, stop, count = numbers if len(numbers) == 3 else (0.0, 0.0, 0.0)
    has_ends = math.isfinite(start + stop) and (kind == "linspace" or min(start, stop) > 0)
    return int(count) if has_ends and count.is_integer() else 0


def listed(key: str, value: Any, whole: bool = False) -> list[Any]:
    """Every value that this stands for. With `whole`, sequences are rounded to whole numbers."""
    if isinstance(value, range) and len(value) > MAX_CELLS:
        raise InputError(f"{key} has {len(value):,} values; the limit is {MAX_CELLS:,} cells")
    if isinstance(value, str):
        if match := _SEQUENCE.fullmatch(value.strip()):
            values = _sequence(key, value, match[1].lower(), match[2])
            return [round(number) for number in values] if whole else values
        if (
            not re.search(r"\.py:|\.[ct]sv$", value, re.IGNORECASE)
            and re.search(r"[,(\[]", value)
            and (parsed := parse_text(key, value)) != value
        ):
            return listed(key, parsed, whole)
        return [value.strip()]
    if key == "design" and is_table(value):
        return [value]
    if hasattr(value, "tolist"):
        value = value.tolist()
    if not isinstance(value, list | tuple | range | set):
        return [value]
    parts = sorted(value) if isinstance(value, set) else list(value)
    # In brackets, YAML splits geomspace(a,b,count) at its commas.
    if len(parts) > 1 and any(isinstance(part, str) and part.count("(") != part.count(")") for part in parts):
        parts = [parse_text(key, ",".join(map(str, parts)))]
    if not parts:
        raise InputError(f"{key} has no values")
    items: list[Any] = []
    for part in parts:
        items += listed(key, part, whole)
        if len(items) > MAX_VALUES:
            raise InputError(f"{key} has over {MAX_VALUES:,} values; the limit is {MAX_CELLS:,} cells")
    return items


def distinct(values: list[Any]) -> list[Any]:
    first: dict[Any, Any] = {}
    for value in values:
        first.setdefault(rounded(value), value)
    return list(first.values())


def number(key: str, value: Any) -> float:
    if match := re.fullmatch(r"(\d+)(?:\.\.\.?|:|-)(\d+)", str(value)):
        raise InputError(
            f"{key} must be a number, got {value!r}; "
            f"for every one in between write '{key}=range({match[1]},{int(match[2]) + 1})'"
        )
    try:
        require(isinstance(value, Real | str) and not isinstance(value, bool), key, "a number", value)
        result = float(value)
    except (ValueError, OverflowError):
        raise InputError(f"{key} must be a number, got {value!r}") from None
    require(math.isfinite(result), key, "a finite number", value)
    return result


def whole(least: int, most: int) -> Callable[[str, Any], int]:
    def convert(key: str, value: Any) -> int:
        result = value if type(value) is int else number(key, value)
        require(abs(result - round(result)) <= 1e-9, key, "a whole number", value)
        require(result >= least, key, f"at least {least}", value)
        require(result <= most, key, f"at most {most:,}", value)
        return round(result)

    return convert


def positive(key: str, value: Any) -> float:
    require(number(key, value) > 0, key, "positive", value)
    return float(value)


def deviation(key: str, value: Any) -> float:
    require(0 <= number(key, value) <= 1e30, key, "between 0 and 1e30", value)
    return float(value)


def _is_word(value: Any) -> bool:
    return isinstance(value, str) and re.fullmatch(r"[-+]?([\d._]+(e[-+]?\d+)?|nan|inf)", value.lower()) is None


def tuning_value(tuning: Tuning, key: str, value: Any) -> float | int | str:
    """A number that the tuning can take, or one of its rules."""
    if tuning.rules == RULES and _is_word(value):
        return rule_name(value)
    if _is_word(value):
        kind = "a whole number" if tuning.whole else "a number"
        require(value.lower() in tuning.rules, key, " or ".join([kind, *tuning.rules]), value)
        return value.lower()
    if tuning.sets == "width":
        return float(check_bandwidths([number(key, value)], key)[0])
    found = whole(-(10**18), 10**18)(key, value) if tuning.whole else number(key, value)
    require(tuning.least is None or found >= tuning.least, key, f"at least {tuning.least}", value)
    require(tuning.most is None or found <= tuning.most, key, f"at most {tuning.most}", value)
    return found


def one_of(*words: str) -> Callable[[str, Any], str]:
    def convert(key: str, value: Any) -> str:
        require(str(value).strip().lower() in words, key, " or ".join(words), value)
        return str(value).strip().lower()

    return convert


def flag(key: str, value: Any) -> bool:
    spelled = str(value).strip().lower()
    require(spelled in ("true", "false", "yes", "no", "on", "off", "1", "0"), key, "true or false", value)
    return spelled in ("true", "yes", "on", "1")


def places(value: Any, on_a_line: bool) -> list[Place]:
    """A flat list of numbers is one point, unless the study is on a line, where it can only be a sweep."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str) and value.strip().lower() in ("average", "interior", "observed"):
        return [value.strip().lower()]
    if isinstance(value, str) and _is_word(value):
        if _SEQUENCE.fullmatch(value.strip()):
            return [(point,) for point in listed("at", value)]
        require(
            (parsed := parse_text("at", value)) != value.strip(), "at", "average, interior, observed or a point", value
        )
        return places(parsed, on_a_line)
    if not isinstance(value, list | tuple):
        return [(number("at", value),)]
    require(len(value) > 0, "at", "average, interior, observed or a point", value)
    flat = all(isinstance(part, Real) for part in value)
    if flat and not isinstance(value, Sweep) and (isinstance(value, tuple) or not on_a_line):
        return [tuple(number("at", part) for part in value)]
    return [place for part in value for place in places(part, on_a_line=False)]
