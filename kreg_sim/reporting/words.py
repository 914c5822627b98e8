"""The words that readers see in place of the names of keys, options and columns."""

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
_OPTIONS = {
    "gaussian": "Gaussian",
    "epanechnikov": "Epanechnikov",
    "silverman": "Silverman",
    "student_t": "Student's t",
}


def heading(column: str) -> str:
    """A parameter goes by its own name."""
    if column in HEADINGS or "." in column:
        return HEADINGS.get(column, column.rpartition(".")[2])
    return column.replace("_", " ", 1) if column.startswith("best_") else column


def option_words(group: str, name: str) -> str:
    if group == "estimator" and name in ESTIMATORS:
        return str(getattr(ESTIMATORS[name], "title", name))
    return _OPTIONS.get(name, name) if group in ("kernel", "noise") else name.rpartition(".py:")[2]


def method_words(method: str) -> str:
    """For a name from `method_names`."""
    estimator, *rest = method.split(", ")
    return ", ".join([option_words("estimator", estimator), *(option_words("kernel", part) for part in rest)])
