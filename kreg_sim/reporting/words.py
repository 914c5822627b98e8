"""The words and numbers that readers see, in place of the names of keys, options and columns."""

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from kreg_sim.methods import ESTIMATORS

HEADINGS = {
    "sigma": "σ", "snr": "signal / noise", "estimator": "method", "bandwidth": "h", "selector": "rule", "at": "where",
    "bias2": "bias²", "variance_noise": "variance from noise", "variance_design": "variance from design",
    "mse": "mse", "mse_exact": "exact mse", "test_error": "test error", "degenerate": "degenerate fits",
    "best_mse": "least mse", "best_bandwidth": "best h", "other": "against", "other_mse": "its mse",
    "variance_difference": "in variance", "chosen": "median choice", "chosen_low": "lower quartile",
    "chosen_high": "upper quartile", "best_fixed": "best fixed", "target_mse": "target mse", "required_n": "n needed",
    "slope_exact": "exact slope", "range": "95% interval", "fitted": "fitted over", "interval_length": "length",
    "oracle_ratio": "error / sample's best", "error_low": "error, lower quartile", "error_median": "median error",
    "error_high": "error, upper quartile", "absolute_error": "absolute error",
}  # fmt: skip
TERMS = {
    "h": "the bandwidth, which sets how wide a window of data each fit uses",
    "bias²": "the squared gap between the mean fit and the truth",
    "variance": "how much the fit changes from sample to sample",
    "variance from noise": "its part that comes from the noise in y, and not from where the x fall",
    "mse": "the mean squared error, bias² + variance",
    "test error": "the error on a new y, σ² + mse",
    "slope": "the power in a law such as bias² ∝ h⁴",
}
_PROPER_NAMES = {
    "gaussian": "Gaussian",
    "epanechnikov": "Epanechnikov",
    "silverman": "Silverman",
    "student_t": "Student's t",
}
_PLACES = {"average": "averaged over x", "interior": "in the interior", "observed": "at the observations"}
_USUAL = {
    "design": "uniform",
    "noise": "gaussian",
    "low": "0",
    "high": "1",
    "level": "0.95",
    "ridge": "0",
    "frequency": "1",
    "weights": "uniform",
    "sharpness": "32",
}
# A key that a reader is told to type, as in "It is for estimator=knn", stays as it is.
_NAMED_ESTIMATOR = re.compile(r"(?<!for )\bestimator=(\w+)")
_BARE_ESTIMATOR = re.compile(r"(?<![\w=,.])(nw|knn|local_[a-z]+|smooth_additive)\b(?!\.\w)")
_BARE_COLUMN = re.compile(r"(?<![\w=,.])(bias2|variance_noise|variance_design|best_mse|best_bandwidth|test_error)\b")


def plain(value: object) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if 1000 <= abs(value) < 1e7 else f"{value:.3g}"
    if isinstance(value, int | np.integer) and value >= 1e7:
        return f"{value:.3g}"
    return {"True": "yes", "False": "no"}.get(str(value), str(value))


def label(value: object) -> str:
    """The value of a key."""
    if isinstance(value, float) and not math.isnan(value):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e9 else f"{value:.4g}"
    return plain(value)


def times(ratio: float) -> str:
    """To two digits or, near 1, as many as tell it from 1."""
    if 1e-3 < abs(ratio - 1) < 0.2:
        return f"{ratio:.{2 if abs(ratio - 1) > 0.01 else 3}f} times"
    return f"{float(f'{ratio:.2g}'):,g} times"


def listed(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def span(first: str, last: str) -> str:
    return first if first == last else f"{first} to {last}"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def heading(column: str) -> str:
    """A parameter goes by its own name."""
    if column in HEADINGS or "." in column:
        return HEADINGS.get(column, column.rpartition(".")[2])
    return column.replace("_", " ", 1) if column.startswith("best_") else column


def option_words(group: str, name: str) -> str:
    if group == "estimator" and name in ESTIMATORS:
        return str(getattr(ESTIMATORS[name], "title", name))
    return _PROPER_NAMES.get(name, name) if group in ("kernel", "noise") else name.rpartition(".py:")[2]


def method_words(method: str) -> str:
    """For a name from `method_names`."""
    estimator, *rest = method.split(", ")
    return ", ".join([option_words("estimator", estimator), *(option_words("kernel", part) for part in rest)])


def phrase(key: str, text: str) -> str:
    """One key with its value."""
    if key in ("truth", "estimator"):
        return option_words(key, text)
    if key in ("design", "noise", "kernel", "interval"):
        return f"{option_words(key, text)} {key}"
    if key == "selector":
        return f"tuned by {text}"
    return _PLACES.get(text, f"at {text}") if key == "at" else f"{heading(key)} = {text}"


def is_usual(key: str, text: str) -> bool:
    return _USUAL.get(key.split(".")[-1]) == text


def phrases(values: dict[str, Any], brief: bool = False) -> list[str]:
    """If `brief`, usual values go without saying."""
    texts = {key: label(value) for key, value in values.items()}
    return [phrase(key, text) for key, text in texts.items() if text and not (brief and is_usual(key, text))]


def in_plain_words(note: str) -> str:
    """A note, a reason or a statement of the analysis."""
    for pattern in (_NAMED_ESTIMATOR, _BARE_ESTIMATOR):
        note = pattern.sub(lambda match: option_words("estimator", match[1]), note)
    return _BARE_COLUMN.sub(lambda match: heading(match[1]), note)


def terms_in(text: str) -> dict[str, str]:
    return {term: meaning for term, meaning in TERMS.items() if re.search(rf"\b{term}s?(?![\w])", text)}
