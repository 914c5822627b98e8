"""What a study can measure of each fit, beside its bias and variance."""

from collections.abc import Callable

from kreg_sim.measures.base import Measure
from kreg_sim.measures.coverage import Coverage
from kreg_sim.measures.errors import AbsoluteError, OracleRatio, Quartiles

# A study asks for coverage by the key `interval`.
MEASURES: dict[str, Callable[..., Measure]] = {
    "absolute_error": AbsoluteError,
    "quartiles": Quartiles,
    "oracle": OracleRatio,
    "coverage": Coverage,
}
