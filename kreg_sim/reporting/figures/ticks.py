"""Logarithmic axes with plain numbers on them."""

from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, Locator, NullLocator


class _RoundLogLocator(Locator):
    """Decades, or 1-2-5 and finer steps where the axis spans few."""

    def __call__(self) -> Any:
        assert self.axis is not None
        low, high = np.sort(np.maximum(self.axis.get_view_interval(), 1e-300))
        decades = np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
        for steps in ([1], [1, 3], [1, 2, 5], [1, 1.5, 2, 3, 5, 7], np.arange(1, 10, 0.5), np.arange(1, 10, 0.1)):
            ticks = np.outer(10.0**decades, steps).ravel()
            if len(ticks := ticks[(ticks >= low) & (ticks <= high)]) >= 3:
                break
        most = max(2, min(7, self.axis.get_tick_space()))
        return ticks[:: -(-len(ticks) // most) or 1]


_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def _tick_text(value: float, _: object) -> str:
    if 0.999e-3 <= value < 1e5:
        return f"{value:.5g}"
    mantissa, exponent = f"{value:.1e}".split("e")
    return (f"{float(mantissa):g}×" if mantissa != "1.0" else "") + "10" + str(int(exponent)).translate(_SUPERSCRIPTS)


def use_plain_log_ticks(axis: Axis) -> None:
    axis.set_major_locator(_RoundLogLocator())
    axis.set_major_formatter(FuncFormatter(_tick_text))
    axis.set_minor_locator(NullLocator())
