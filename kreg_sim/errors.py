"""The package's errors, and the wording that their messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Input that cannot be used. The message is one line that names the cause."""


class ImpossibleCell(InputError):
    """Values that are each valid but cannot go together. A sweep lists such cells and runs the rest."""


class RunStopped(RuntimeError):
    """A run could not go on, through no fault of its input. What was finished is saved."""


class DegenerateFitWarning(UserWarning):
    """Some windows were empty, or too sparse for the degree asked for."""


class AmplifiedFitWarning(UserWarning):
    """Some fits magnify the noise in the data many times over."""


class AutocorrelationWarning(UserWarning):
    """Neighbouring observations share their noise, which a bandwidth rule takes for a pattern."""


class SearchLimitWarning(UserWarning):
    """A bandwidth rule stopped at a limit of its search."""


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`."""
    names = list(known)
    close = get_close_matches(str(name).lower(), names, n=1)
    if close:
        return InputError(f"unknown {what} {name!r}; did you mean {close[0]!r}? (known: {', '.join(names)})")
    return InputError(f"unknown {what} {name!r} (known: {', '.join(names) or 'none'})")


def one_line(error: BaseException) -> str:
    text = " ".join(str(error).split())
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text}"


def require(condition: bool, name: str, allowed: str, value: object) -> None:
    if not condition:
        raise InputError(f"{name} must be {allowed}, got {value!r}")
