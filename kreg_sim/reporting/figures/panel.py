"""One pair of axes, with a record of all that is drawn on it."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, MaxNLocator
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike

from kreg_sim.reporting.figures.styles import GREY, Look, Style
from kreg_sim.reporting.figures.ticks import use_plain_log_ticks

_AXIS_LABELS = {"bandwidth": "bandwidth $h$", "n": "sample size $n$", "p": "dimension $p$"}


class EndLabel(NamedTuple):
    name: str | None  # of the line in the legend, where it is then not needed
    text: str
    x: float  # infinite for the right edge
    height: float
    colour: ColorType


@dataclass
class Panel:
    ax: Axes
    look: Look
    is_roomy: bool  # enough to name its lines beside it
    family: Hashable = None  # Panels of one family share each axis that has the same label.
    remark: str = ""  # under the title
    last_x: float = -np.inf  # A line that ends before it is named there, and not at the right edge.
    legend: dict[str, Artist] = field(default_factory=dict)
    end_labels: list[EndLabel] = field(default_factory=list)
    records: list[dict[str, Any]] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # of its lines, shown or not

    @property
    def inches(self) -> tuple[float, float]:
        return self.ax.bbox.width / self.ax.figure.dpi, self.ax.bbox.height / self.ax.figure.dpi

    def record(self, series: str, **columns: ArrayLike) -> None:
        self.records.append({"series": series.replace("$", "")} | {k: np.ravel(v) for k, v in columns.items()})

    def shows(self, name: str) -> bool:
        self.names.append(name)
        return self.look.shows(name)

    def curve(
        self,
        x: ArrayLike,
        y: ArrayLike,
        style: Style,
        se: ArrayLike | None = None,
        *,
        end_label: bool | str = False,
        **changes: Any,
    ) -> None:
        """A line, with a band of two standard errors. `series` names it in the numbers if no label does.

        `end_label` names it to the right of the axes, where nothing can cross it, if there is room. A text in place
        of True says more than the legend could, so it is always shown.
        """
        style = style | changes
        name, series = style.pop("label", None), style.pop("series", "")
        if not self.shows(name or series):
            return
        x, y = np.atleast_1d(np.asarray(x, float)), np.atleast_1d(np.asarray(y, float))
        self.record(series or name or "", x=x, y=y, **({} if se is None else {"se": se}))
        is_log = self.ax.get_yscale() == "log"
        shown = np.where(y > 0, y, np.nan) if is_log else y
        style.setdefault("markevery", 1 if style.get("linestyle") == "none" else max(1, len(x) // 14))
        (line,) = self.ax.plot(x, shown, gid=series or name, **style)
        if se is not None:
            margin = 2 * np.asarray(se, float)
            low = np.maximum(shown - margin, shown / 30) if is_log else y - margin
            if len(x) > 1:
                self.band(x, low, shown + margin, style)
            else:
                self.ax.vlines(x, low, shown + margin, color=line.get_color())
        if (is_drawn := np.isfinite(shown)).any():
            self._name(line, name, end_label, x[is_drawn][-1], y[is_drawn][-1])

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, style: Style) -> Artist:
        return self.ax.fill_between(x, low, high, color=style["color"], alpha=0.2, linewidth=0)

    def measured(self, rows: pd.DataFrame, x: str, name: str, style: Style, end_label: bool | str = False) -> None:
        """A column with any error. Where it has exact values beside it, those are the line and it is the points."""
        if self.exact(rows, x, name, style):
            style = style | {"linestyle": "none", "markevery": max(1, len(rows) // 30)}
        self.curve(rows[x], rows[name], style, rows.get(f"{name}_se"), end_label=end_label)

    def exact(self, rows: pd.DataFrame, x: str, name: str, style: Style) -> bool:
        """Draws them under simulated values, and says whether there are any."""
        column = f"{name}_exact"
        if column not in rows or rows[column].isna().any() or not rows["replicates"].any():
            return False
        thin = {"marker": "", "label": None, "linewidth": 1.3, "zorder": 1.5}
        self.curve(rows[x], rows[column], style | thin, series=f"{style['label']}, exact")
        self.explain("points: simulated; lines: exact where known", marker="o")
        return True

    def explain(self, meaning: str, **style: Any) -> None:
        """An entry of the legend that holds for lines of every colour."""
        usual: Style = {"color": GREY, "linewidth": 1.3}
        self.legend.setdefault(meaning, Line2D([], [], **usual | style))

    def rule(self, style: Style, x: float | None = None, y: float | None = None, end_label: bool = False) -> None:
        """A vertical line at x, or a horizontal one at y."""
        style = dict(style)
        if self.shows(name := style.pop("label")):
            self.record(name, x=np.nan if x is None else x, y=np.nan if y is None else y)
            line = self.ax.axhline(y or 0.0, **style) if x is None else self.ax.axvline(x, **style)
            self._name(line, name, end_label, np.inf, y or 0.0)

    def _name(self, line: Line2D, name: str | None, end_label: bool | str, x: float, y: float) -> None:
        """In the legend and, if asked, beside its last point, (x, y)."""
        if name:
            self.legend.setdefault(name, line)
        if isinstance(end_label, str):
            text: str | None = end_label
        else:
            text = name if end_label and self.is_roomy else None
        if text:
            self.end_labels.append(EndLabel(name, text, x if x < self.last_x else np.inf, y, line.get_color()))

    def axes(self, xlabel: str, ylabel: str, log: str = "", ticks: ArrayLike | None = None) -> None:
        """`log` names the logarithmic axes. `ticks` are the x values, to mark if they are few."""
        self.ax.set_xlabel(_AXIS_LABELS.get(xlabel, xlabel.strip()))
        self.ax.set_ylabel(_AXIS_LABELS.get(ylabel, ylabel))
        log = "" if self.look.linear else log
        for name in log:
            getattr(self.ax, f"set_{name}scale")("log")
            use_plain_log_ticks(getattr(self.ax, f"{name}axis"))
        if ticks is not None:
            self._mark(np.unique(ticks), is_log="x" in log)

    def _mark(self, values: Any, is_log: bool) -> None:
        places, digits = np.log(values) if is_log else values, len(f"{values[-1]:g}")
        least_gap = np.ptp(places) * 0.035 * digits * self.look.font_scale
        if len(values) == 1 or (len(values) <= 10 and np.diff(places).min() > least_gap):
            self.ax.xaxis.set_major_locator(FixedLocator(values.tolist()))
        elif not is_log:
            self.ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))

    def fit_heights(self, values: ArrayLike, lowest: float = 0.0) -> None:
        """Fit the y axis to the measured values above `lowest`, whatever theory lines and bands do."""
        shown = np.ravel(values)[np.ravel(values) > max(lowest, 1e-20)]
        if len(shown) and self.ax.get_yscale() == "log":
            margin = max(shown.max() / shown.min(), 3) ** 0.06
            self.ax.set_ylim(shown.min() / margin, shown.max() * margin)
        elif len(shown):
            self.ax.set_ylim(0, 1.05 * shown.max())
