"""The one visual language: colours, marks and sizes. No global matplotlib setting is changed."""

import re
import textwrap
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from numbers import Real
from typing import Any

import matplotlib as mpl

from kreg_sim.errors import require

Style = dict[str, Any]
INK, GREY, PALE = "#1a1a1a", "#707070", "#b8b8b8"
# Hues that colour-blind readers tell apart, each with its own dash and marker for greyscale.
BIAS: Style = {"color": "#D55E00", "marker": "o", "label": "bias²"}
VARIANCE: Style = {"color": "#0072B2", "marker": "s", "linestyle": (0, (4, 1.5)), "label": "variance"}
MSE: Style = {"color": "#882255", "marker": "^", "linestyle": (0, (6, 1.2, 1, 1.2)), "label": "mse"}
PARTS = {"bias2": BIAS, "variance": VARIANCE, "mse": MSE}
TEST_ERROR: Style = {"color": INK, "linewidth": 2.4, "label": "test error"}
FLOOR: Style = {"color": GREY, "linestyle": ":", "label": "noise σ²"}
TRUTH: Style = {"color": INK, "linestyle": (0, (4, 2)), "linewidth": 1.5, "label": "truth", "zorder": 4}
DATA: Style = {"color": PALE, "marker": "o", "linestyle": "none", "markersize": 4, "label": "data", "zorder": 1}
SMALL_DATA: Style = DATA | {"markersize": 3}
FIT: Style = {"color": "#009E73", "linewidth": 2.4, "label": "fit", "zorder": 3}
QUERY: Style = {"color": GREY, "linestyle": ":", "linewidth": 1.3, "label": "query"}
# Theory lies under the measurements.
THEORY: Style = {"color": INK, "linewidth": 0.9, "linestyle": "-", "marker": "", "zorder": 1.2, "label": "leading term"}
BOUND: Style = THEORY | {"color": GREY, "linewidth": 1.3, "linestyle": ":", "label": "the course's bound"}
# A star is always the least true error. The minimum of anything else, such as a criterion or a bound, is a diamond.
BEST: Style = {
    "color": INK,
    "marker": "*",
    "markersize": 13,
    "markerfacecolor": "white",
    "linestyle": "none",
    "zorder": 5,
}
OTHER_MINIMUM: Style = BEST | {"marker": "D", "markersize": 7}
_LEVELS = (
    ("#009E73", "o", "-"),
    ("#332288", "s", (0, (4, 1.5))),
    ("#C98700", "^", (0, (6, 1.2, 1, 1.2))),
    ("#C2609A", "h", (0, (1, 1))),
    ("#3A9BD0", "v", (0, (8, 2))),
    ("#706000", "X", (0, (3, 1, 1, 1, 1, 1))),
    ("#555555", "P", (0, (2, 2))),
)
MOST_LEVELS = len(_LEVELS)
DPI, FONT_SIZE = 130, 12.0
_SETTINGS = {
    "font.family": "DejaVu Sans", "text.usetex": False, "text.color": INK, "axes.labelcolor": INK,
    "axes.titlesize": "medium", "axes.labelsize": "medium", "xtick.labelsize": "small", "ytick.labelsize": "small",
    "legend.fontsize": "small", "legend.frameon": False, "axes.titley": 1.0, "axes.grid": False,
    "axes.spines.top": False, "axes.spines.right": False, "axes.edgecolor": "#444444", "axes.linewidth": 1.1,
    "xtick.color": INK, "ytick.color": INK, "axes.facecolor": "white", "figure.facecolor": "white",
    "lines.linewidth": 1.8, "lines.markersize": 4.5, "lines.solid_capstyle": "round",
    "figure.autolayout": False, "figure.constrained_layout.use": False, "savefig.bbox": None,
    "figure.constrained_layout.h_pad": 0.07, "figure.constrained_layout.w_pad": 0.07,
    "pdf.fonttype": 42, "savefig.dpi": DPI, "figure.dpi": DPI, "savefig.facecolor": "white",
}  # fmt: skip


@dataclass(frozen=True)
class Look:
    """What a lecturer can set."""

    font_scale: float = 1.0
    linear: bool = False  # in place of logarithmic axes
    lines: tuple[str, ...] | None = None  # the only ones to show

    @classmethod
    def checked(cls, font_scale: float, linear: bool, lines: Sequence[str] | str | None) -> "Look":
        require(isinstance(font_scale, Real) and 0.5 <= font_scale <= 3, "font_scale", "from 0.5 to 3", font_scale)
        require(isinstance(linear, bool), "linear", "true or false", linear)
        names = lines.split(",") if isinstance(lines, str) else lines
        return cls(float(font_scale), linear, None if names is None else tuple(map(str, names)))

    def shows(self, name: str) -> bool:
        return self.lines is None or not name or any(is_called(name, wanted) for wanted in self.lines)

    def theme(self) -> AbstractContextManager[None]:
        return mpl.rc_context(_SETTINGS | {"font.size": FONT_SIZE * self.font_scale})  # type: ignore[arg-type]


def is_called(name: str, typed: str) -> bool:
    """Whether the name starts with the words typed, however they are spelt: bias2 is bias², and p=1 is p = 1."""

    def words(text: str) -> list[str]:
        return re.findall(r"[^\W_]+(?:\.\d+)?", text.lower().replace("²", "2"))

    return words(name)[: len(words(typed))] == words(typed)


def level_style(position: int) -> Style:
    """For methods, dimensions and other levels: none of these colours means a part of the error."""
    return dict(zip(("color", "marker", "linestyle"), _LEVELS[position % MOST_LEVELS], strict=True))


def literal(text: object) -> str:
    """A user's text, safe from being read as mathematics."""
    return str(text).replace("$", r"\$")


def wrapped(text: str, inches: float, relative_size: float = 1.0) -> str:
    """Each line broken at spaces, but not at no-break spaces, and cut short after four parts."""
    characters = max(int(inches * 72 / (0.57 * relative_size * mpl.rcParams["font.size"])), 8)

    def broken(line: str) -> str:
        if line.replace(r"\$", "").count("$"):  # Mathematics may be broken after a comma only.
            return line if len(line.replace("$", "")) <= characters else line.replace(", ", ",\n")
        return textwrap.fill(line, characters, max_lines=4, placeholder=" …", break_on_hyphens=False)

    return "\n".join(map(broken, text.splitlines()))
