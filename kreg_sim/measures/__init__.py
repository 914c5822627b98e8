"""What a study can measure of each fit, beside its bias and variance."""

from collections.abc import Callable

from kreg_sim.measures.base import AbsoluteError, Measure

MEASURES: dict[str, Callable[..., Measure]] = {"absolute_error": AbsoluteError}
