"""The one visual language: colours, axes, legends and titles. No global matplotlib setting is changed."""

import io
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Annotation
from matplotlib.ticker import FixedLocator, FuncFormatter, Locator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike
from PIL import Image

Style = dict[str, Any]
INK, GREY, PALE = "#1a1a1a", "#707070", "#b8b8b8"
# Hues that colour-blind readers tell apart, each with its own dash and marker for greyscale.
BIAS: Style = {"color": "#D55E00", "marker": "o", "label": "bias²"}
VARIANCE: Style = {"color": "#0072B2", "marker": "s", "linestyle": (0, (4, 1.5)), "label": "variance"}
MSE: Style = {"color": "#882255", "marker": "^", "linestyle": (0, (6, 1.2, 1, 1.2)), "label": "mse = bias² + variance"}
TEST_ERROR: Style = {"color": INK, "linewidth": 2.4, "label": "test error"}
FLOOR: Style = {"color": GREY, "linestyle": ":", "label": "noise σ²"}
TRUTH: Style = {"color": INK, "linestyle": (0, (4, 2)), "linewidth": 1.5, "label": "truth", "zorder": 4}
DATA: Style = {"color": PALE, "marker": "o", "linestyle": "none", "markersize": 4, "label": "data", "zorder": 1}
FIT: Style = {"color": "#009E73", "linewidth": 2.4, "label": "fit", "zorder": 3}
_LEVELS = (
    ("#009E73", "o", "-"),
    ("#332288", "s", (0, (4, 1.5))),
    ("#E69F00", "^", (0, (6, 1.2, 1, 1.2))),
    ("#CC79A7", "D", (0, (1, 1))),
    ("#56B4E9", "v", (0, (8, 2))),
    ("#706000", "X", (0, (3, 1, 1, 1, 1, 1))),
    ("#555555", "P", (0, (2, 2))),
)
MOST_LEVELS = len(_LEVELS)
AXIS_LABELS = {"bandwidth": "bandwidth $h$", "n": "sample size $n$", "p": "dimension $p$"}
DPI = 130


def level_style(position: int) -> Style:
    """For methods, dimensions and other levels: none of these colours means a part of the error."""
    return dict(zip(("color", "marker", "linestyle"), _LEVELS[position % MOST_LEVELS], strict=True))


def literal(text: object) -> str:
    """A user's text, safe from being read as mathematics."""
    return str(text).replace("$", r"\$")


@contextmanager
def theme() -> Iterator[None]:
    settings: Any = sns.axes_style("ticks") | sns.plotting_context("notebook")
    settings |= {
        "font.family": "DejaVu Sans",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "text.usetex": False,
    }
    settings |= {"lines.linewidth": 1.8, "lines.markersize": 4.5, "axes.titlesize": 11.5, "axes.edgecolor": "#444444"}
    settings |= {
        "axes.titley": 1.0,
        "figure.autolayout": False,
        "figure.constrained_layout.use": False,
        "savefig.bbox": None,
    }
    settings |= {"figure.constrained_layout.h_pad": 0.07, "figure.constrained_layout.w_pad": 0.07}
    with mpl.rc_context(
        settings | {"pdf.fonttype": 42, "legend.frameon": False, "savefig.dpi": DPI, "figure.dpi": DPI}
    ):
        yield


class Sheet(Figure):
    """A figure that knows the numbers it shows, and shows itself in a notebook without pyplot."""

    records: list[tuple[Axes, pd.DataFrame]]
    end_labels: list[Annotation]

    def numbers(self) -> pd.DataFrame:
        """Every plotted value: panel, series, x, y, and se or z where there is one."""
        names = {
            ax: ax.get_title().replace("\n", " ").replace("$", "") or f"panel {i + 1}" for i, ax in enumerate(self.axes)
        }
        table = pd.concat([values.assign(panel=names[ax]) for ax, values in self.records], ignore_index=True)
        return table[["panel", *table.columns.drop("panel")]]

    def _saved(self, **options: Any) -> bytes:
        # With a layout engine on, savefig would draw everything twice.
        engine = self.get_layout_engine()
        with theme():
            if engine:
                engine.execute(self)
            self.set_layout_engine(None)
            self.savefig(buffer := io.BytesIO(), **options)
        self.set_layout_engine(engine)
        return buffer.getvalue()

    def png(self) -> bytes:
        return self._saved(format="png", metadata={"Software": None}, pil_kwargs={"compress_level": 3})

    def small_png(self) -> bytes:
        """In 256 colours, at a third of the size. That is plenty for lines and bands."""
        pixels = self._saved(format="rgba", dpi=DPI)
        width = int(self.get_figwidth() * DPI)
        image = Image.frombytes("RGBA", (width, len(pixels) // (4 * width)), pixels).convert("RGB")
        image.quantize(dither=Image.Dither.NONE).save(buffer := io.BytesIO(), "png", compress_level=4)
        return buffer.getvalue()

    def pdf(self) -> bytes:
        return self._saved(format="pdf", metadata={"CreationDate": None})

    _repr_png_ = png


@dataclass
class Panel:
    """One pair of axes, and what is drawn on it."""

    ax: Axes
    sheet: Sheet
    legend: dict[str, Line2D] = field(default_factory=dict)  # shared by the sheet's panels

    def record(self, series: str, **columns: ArrayLike) -> None:
        self.sheet.records.append(
            (self.ax, pd.DataFrame({"series": series.replace("$", "")} | {k: np.ravel(v) for k, v in columns.items()}))
        )

    def curve(self, x: ArrayLike, y: ArrayLike, style: Style, se: ArrayLike | None = None, **changes: Any) -> Line2D:
        """A line, with a band of two standard errors. `series` names it in the numbers if no label does."""
        style = style | changes
        name, series = style.pop("label", None), style.pop("series", "")
        x, y = np.atleast_1d(np.asarray(x, float)), np.atleast_1d(np.asarray(y, float))
        self.record(series or name or "", x=x, y=y, **({} if se is None else {"se": se}))
        is_log = self.ax.get_yscale() == "log"
        shown = np.where(y > 0, y, np.nan) if is_log else y
        style.setdefault("markevery", max(1, len(x) // 14))
        (line,) = self.ax.plot(x, shown, gid=series or name, **style)
        if se is not None:
            margin = 2 * np.asarray(se, float)
            low = np.maximum(shown - margin, shown / 30) if is_log else y - margin
            if len(x) > 1:
                self.ax.fill_between(x, low, shown + margin, color=line.get_color(), alpha=0.2, linewidth=0)
            else:
                self.ax.vlines(x, low, shown + margin, color=line.get_color())
        if name and np.isfinite(shown).any():
            self.legend.setdefault(name, line)
        return line

    def measured(self, rows: pd.DataFrame, x: str, name: str, style: Style) -> None:
        """A column with its error. Where it has exact values beside it, those are the line and it is the points."""
        has_line = self.exact(rows, x, name, style)
        changes = {"linestyle": "none", "markevery": max(1, len(rows) // 30)} if has_line else {}
        self.curve(rows[x], rows[name], style, rows[f"{name}_se"], **changes)

    def exact(self, rows: pd.DataFrame, x: str, name: str, style: Style) -> bool:
        """Draws them under simulated values, and says whether there are any."""
        column = f"{name}_exact"
        if column not in rows or rows[column].isna().any() or not rows["replicates"].any():
            return False
        self.curve(
            rows[x], rows[column], style, marker="", label=None, series=f"{style['label']}, exact", linewidth=1.3
        )
        self.explain("lines: exact; points: simulated", marker="o")
        return True

    def explain(self, meaning: str, **style: Any) -> None:
        """An entry of the legend that holds for lines of every colour."""
        usual: Style = {"color": GREY, "linewidth": 1.3}
        self.legend.setdefault(meaning, Line2D([], [], **usual | style))

    def label_end(self, x: ArrayLike, y: ArrayLike, style: Style) -> None:
        """Names a line at its right end, in place of the legend."""
        if len(shown := np.flatnonzero(np.isfinite(y))):
            end = np.asarray(x)[shown[-1]], np.asarray(y)[shown[-1]]
            self.sheet.end_labels.append(
                self.ax.annotate(
                    style["label"],
                    end,
                    (5, 0),
                    textcoords="offset points",
                    color=style["color"],
                    va="center",
                    fontsize=10,
                )
            )

    def rule(self, style: Style, x: float | None = None, y: float | None = None, **changes: Any) -> None:
        """A vertical line at x, or a horizontal one at y."""
        style = style | changes
        name, series = style.pop("label", None), style.pop("series", "")
        self.record(series or name or "", x=np.nan if x is None else x, y=np.nan if y is None else y)
        line = self.ax.axhline(y or 0.0, **style) if x is None else self.ax.axvline(x, **style)
        if name:
            self.legend.setdefault(name, line)

    def axes(self, xlabel: str, ylabel: str, log: str = "", ticks: ArrayLike | None = None) -> None:
        """`log` names the logarithmic axes. `ticks` are the x values, to mark if they are few."""
        self.ax.set(xlabel=AXIS_LABELS.get(xlabel, xlabel.strip()), ylabel=AXIS_LABELS.get(ylabel, ylabel))
        for name in log:
            self.ax.set(**{f"{name}scale": "log"})
            _plain_log_ticks(getattr(self.ax, f"{name}axis"))
        if ticks is not None and "x" not in log:
            self.ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        if ticks is not None and len(marks := np.unique(ticks)) <= (6 if np.max(ticks) >= 1000 else 10):
            places = np.log(marks) if "x" in log else marks
            if len(marks) == 1 or np.diff(places).min() > np.ptp(places) * 0.027 * len(f"{marks[-1]:g}"):
                self.ax.xaxis.set_major_locator(FixedLocator(marks.tolist()))

    def note(self, lines: Sequence[tuple[str, str]], size: float = 9.5) -> None:
        """Coloured lines of text in the top left corner, which the caller keeps free."""
        for row, (text, colour) in enumerate(lines):
            self.ax.annotate(
                text,
                (0, 1),
                (6, -3 - 1.4 * size * row),
                "axes fraction",
                "offset points",
                color=colour,
                fontsize=size,
                va="top",
            )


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
        return ticks[:: -(-len(ticks) // 7) or 1]


_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def _tick_text(value: float, _: object) -> str:
    if 0.999e-3 <= value < 1e5:
        return f"{value:.5g}"
    mantissa, exponent = f"{value:.1e}".split("e")
    return (f"{float(mantissa):g}×" if mantissa != "1.0" else "") + "10" + str(int(exponent)).translate(_SUPERSCRIPTS)


def _plain_log_ticks(axis: Axis) -> None:
    axis.set_major_locator(_RoundLogLocator())
    axis.set_major_formatter(FuncFormatter(_tick_text))
    axis.set_minor_locator(NullLocator())


def _is_reference(artist: object) -> bool:
    return isinstance(artist, Line2D) and artist.get_color() in (INK, GREY) and artist.get_linewidth() < 1.4


def _part_labels(labels: list[Annotation], points: float) -> None:
    """Move labels that would overlap apart, on axes about this many points high."""
    if not labels or (ax := labels[0].axes) is None:
        return
    ax.autoscale_view()
    heights = (
        np.array([ax.transAxes.inverted().transform(ax.transData.transform(label.xy))[1] for label in labels]) * points
    )
    order, gap = np.argsort(heights), 12.0 * np.arange(len(labels))
    # The mean of pushing all up and pushing all down.
    free = heights[order] - gap
    parted = (np.maximum.accumulate(free) + np.minimum.accumulate(free[::-1])[::-1]) / 2 + gap
    for position, height in zip(order, parted, strict=True):
        labels[position].xyann = (5, height - heights[position])


def wrapped(text: str, inches: float, points: float) -> str:
    """Broken at spaces, but not at no-break spaces, and cut short after three lines."""
    return textwrap.fill(
        text, int(inches * 72 / (0.58 * points)), max_lines=3, placeholder=" …", break_on_hyphens=False
    )


@contextmanager
def sheet_of(title: str, subtitle: str, count: int, columns: int | None = None, **shared: Any) -> Iterator[list[Panel]]:
    """Panels to draw on. On leaving, their sheet gets its legend."""
    columns = columns or {1: 1, 2: 2, 3: 3, 4: 2, 5: 3, 6: 3, 9: 3}.get(count, 4)
    rows = -(-count // columns)
    width, height = {1: 8.0, 2: 10.5, 3: 12.5}.get(columns, 15.0), 1.3 + rows * (3.9 if rows == 1 else 3.2)
    with theme():
        sheet = Sheet(figsize=(width, height), layout="constrained")
        sheet.records, sheet.end_labels = [], []
        subtitle = wrapped(subtitle, width, 10.5)
        # Blank lines under the title hold the subtitle's place in the layout.
        blank = "\n" * len(subtitle.splitlines())
        heading = sheet.suptitle(literal(wrapped(title, width, 15.5)) + blank, fontsize=14, fontweight="bold")
        under = Annotation(
            literal(subtitle), (0.5, 0), xycoords=heading, ha="center", va="bottom", fontsize=10.5, color=GREY
        )
        sheet.add_artist(under).set_in_layout(False)
        grid, legend = sheet.subplots(rows, columns, squeeze=False, **shared).ravel(), dict[str, Line2D]()
        for spare in grid[count:]:
            spare.remove()
        yield [Panel(ax, sheet, legend) for ax in grid[:count]]
        for ax in grid[:count]:
            _part_labels([label for label in sheet.end_labels if label.axes is ax], (height - 1.9) / rows * 72)
        if legend:
            # Reference lines, which are thin and colourless, come last.
            legend = dict(sorted(legend.items(), key=lambda entry: _is_reference(entry[1])))
            names = [name if len(name) < 70 else name[:67] + "…" for name in legend]
            widths, across = sorted((0.75 + 0.088 * len(name) for name in names), reverse=True), 1
            while across < len(names) and sum(widths[: across + 1]) < width:
                across += 1
            across = -(-len(names) // -(-len(names) // across))
            box = sheet.legend(
                list(legend.values()), ["."] * len(names), loc="outside lower center", ncols=across, handlelength=2.8
            )
            for text, name in zip(box.get_texts(), names, strict=True):  # A label may start with an underscore.
                text.set_text(name)
