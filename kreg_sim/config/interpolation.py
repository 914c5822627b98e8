"""${key} in a study file or on the command line stands for that key's value, once every override is in.

It can name nothing but the study's own keys. OmegaConf's would also call resolvers, which read the environment
or whatever the calling program has registered, and would let someone's study file copy that into a report.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kreg_sim.errors import InputError

_REFERENCE = re.compile(r"(?<!\\)\$\{\s*([\w.\-\[\]]+)\s*\}")
_MOST_STEPS, _MOST_SIZE = 20, 10**6


@dataclass(frozen=True)
class Template:
    """Text with references in it. Text that is given in Python is never one."""

    text: str

    @classmethod
    def if_needed(cls, value: Any) -> Any:
        if not isinstance(value, str) or "${" not in value:
            return value
        if re.search(r"(?<!\\)\$\{", _REFERENCE.sub("", value)):
            raise InputError(
                f"{value[:60]!r} is not allowed: ${{...}} can only name a key of the study, as in ${{sigma}}, and "
                "cannot read the environment; write \\${ for the text itself"
            )
        return cls(value) if _REFERENCE.search(value) else _unescaped(value)

    def __str__(self) -> str:
        return self.text


def _unescaped(text: str) -> str:
    return text.replace("\\${", "${")


def escaped(value: Any) -> Any:
    """So that text stays text when it is read back."""
    if isinstance(value, dict):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [escaped(item) for item in value]
    return value.replace("${", "\\${") if isinstance(value, str) else value


class Interpolator:
    def __init__(self, look_up: Callable[[list[str]], Any]) -> None:
        """`look_up` takes the parts of a dotted name, and raises LookupError if there is no such key."""
        self._look_up, self._size = look_up, 0

    def resolved(self, value: Any, through: tuple[str, ...] = ()) -> Any:
        """`through` holds the references that led here."""
        if through:
            self._size += len(value) if isinstance(value, str) else 1
            if self._size > _MOST_SIZE:
                raise InputError(f"${{{through[0]}}} grows past {_MOST_SIZE:,} values or characters")
        if isinstance(value, dict):
            return {key: self.resolved(item, through) for key, item in value.items()}
        if isinstance(value, list):
            return type(value)(self.resolved(item, through) for item in value)
        if not isinstance(value, Template):
            return value
        if whole := _REFERENCE.fullmatch(value.text):
            return self._value_of(whole[1], through)
        pieces = _REFERENCE.split(value.text)  # Text and names, in turn.
        return "".join(
            _as_text(self._value_of(piece, through)) if i % 2 else self.resolved(_unescaped(piece), through)
            for i, piece in enumerate(pieces)
        )

    def _value_of(self, name: str, through: tuple[str, ...]) -> Any:
        if name in through or len(through) >= _MOST_STEPS:
            raise InputError(f"${{{name}}} refers to itself, or through over {_MOST_STEPS} other keys")
        try:
            value = self._look_up(re.findall(r"[\w\-]+", name))
        except (LookupError, TypeError, ValueError):
            raise InputError(f"${{{name}}} is not a key of this study") from None
        return self.resolved(value, (*through, name))


def _as_text(value: Any) -> str:
    return ",".join(map(_as_text, value)) if isinstance(value, list) else str(value)
