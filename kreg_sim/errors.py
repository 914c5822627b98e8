"""The package's errors, and the wording that their messages share."""

import re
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


# What other books and programs call things, without hyphens or spaces.
_ALSO_CALLED = {
    "bandwidth": "h b bw width span", "p": "d dim dimension dimensions", "n": "size samples samplesize",
    "sigma": "sd std noisesd noiselevel", "replicates": "r reps nsim repeats", "truth": "f function",
    "estimator": "method model", "box": "uniform boxcar flat tophat", "gaussian": "normal gauss rbf",
    "cv": "loocv loo leaveoneout crossvalidation", "plugin": "dpi dpill rot ruleofthumb",
    "nw": "nadarayawatson nadaraya kernel localconstant ksmooth", "local_linear": "ll loess lowess locpoly",
    "knn": "nn nearestneighbours nearestneighbors", "linear": "ols lm leastsquares", "additive": "gam backfitting",
    "spline": "smoothingspline smoothspline", "smooth_additive": "sbf smoothbackfitting", "normal": "gaussian",
}  # fmt: skip


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`."""
    names = list(known)
    spelled = re.sub(r"[-_ ]", "", str(name).lower())
    meant = [word for word, spellings in _ALSO_CALLED.items() if word in names and spelled in spellings.split()]
    close = meant or get_close_matches(str(name).lower(), names, n=1)
    if close:
        return InputError(f"unknown {what} {name!r}; did you mean {close[0]!r}? (known: {', '.join(names)})")
    return InputError(f"unknown {what} {name!r} (known: {', '.join(names) or 'none'})")


def one_line(error: BaseException) -> str:
    text = " ".join(str(error).split())
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text}"


def require(condition: bool, name: str, allowed: str, value: object) -> None:
    if not condition:
        raise InputError(f"{name} must be {allowed}, got {value!r}")
