"""A sheet of panels: its title, their shared axes, the names of their lines, and its files."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Annotation
from PIL import Image

from kreg_sim.errors import unknown
from kreg_sim.reporting.figures.panel import Panel
from kreg_sim.reporting.figures.styles import DPI, FONT_SIZE, GREY, INK, Look, is_called, literal, wrapped
from kreg_sim.study import grouped

USUAL_LOOK = Look()
_COLUMNS = {1: 1, 2: 2, 3: 3, 4: 2, 5: 3, 6: 3, 9: 3}
_WIDTHS = {1: 8.0, 2: 11.0, 3: 13.5, 4: 15.0}
_SMALL = 0.833  # matplotlib's "small", as a share of the font size


class Sheet(Figure):
    """A figure that knows the numbers it shows, and shows itself in a notebook without pyplot."""

    panels: list[Panel]

    def numbers(self) -> pd.DataFrame:
        """Every plotted value: panel, series, x, y, and se or z where there is one."""
        tables = []
        for number, panel in enumerate(self.panels, 1):
            name = panel.ax.get_title().replace("\n", " ").replace("$", "") or f"panel {number}"
            tables += [pd.DataFrame({"panel": name} | record) for record in panel.records]
        return pd.concat(tables, ignore_index=True)

    def _saved(self, is_laid_out: bool = False, **options: Any) -> bytes:
        # With a layout engine on, savefig would draw everything twice.
        engine = self.get_layout_engine()
        with self.panels[0].look.theme():
            if engine and not is_laid_out:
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

    def png_and_pdf(self) -> tuple[bytes, bytes]:
        return self.png(), self._saved(is_laid_out=True, format="pdf", metadata={"CreationDate": None})

    _repr_png_ = png


@contextmanager
def sheet_of(
    title: str, subtitle: str, count: int, columns: int | None = None, look: Look = USUAL_LOOK
) -> Iterator[Sheet]:
    """With `count` panels to draw on. On leaving, they get their shared axes, their labels and one legend."""
    columns = columns or _COLUMNS.get(count, 4)
    rows, scale = -(-count // columns), look.font_scale
    panel_height = (3.9 if rows == 1 else 3.2) + 0.9 * (scale - 1)
    size = _WIDTHS[columns] * max(1, scale) ** 0.4, 1.3 * scale**1.5 + rows * panel_height
    with look.theme():
        sheet = Sheet(figsize=size, layout="constrained")
        _add_title(sheet, title, subtitle)
        grid = sheet.add_gridspec(rows, columns)
        is_roomy = columns < 3 or rows == 1
        sheet.panels = [Panel(sheet.add_subplot(grid[place]), look, is_roomy) for place in range(count)]
        yield sheet
        _finish(sheet.panels, (size[0] / columns - 0.8 * scale, panel_height - 1.1 * scale))
        _hide_repeated_y_axes(sheet.panels, columns)
        _add_legend(sheet, _legend_of(sheet.panels))


@contextmanager
def panels_on(axes: Sequence[Axes], look: Look) -> Iterator[list[Panel]]:
    """The same on a user's own axes, whose figure is left as it is."""
    with look.theme():
        panels = [Panel(ax, look, is_roomy=True) for ax in axes]
        yield panels
        if look.font_scale != 1:
            for ax in axes:
                ax.tick_params(labelsize="small")
                ax.xaxis.label.set_fontsize("medium")
                ax.yaxis.label.set_fontsize("medium")
        _finish(panels, panels[0].inches)
        if legend := _legend_of(panels):
            axes[0].legend(list(legend.values()), list(legend), fontsize="x-small")


def _add_title(sheet: Sheet, title: str, subtitle: str) -> None:
    width = sheet.get_figwidth()
    subtitle = wrapped(subtitle, width, _SMALL)
    # Blank lines under the title hold the subtitle's place in the layout.
    blank = "\n" * len(subtitle.splitlines())
    heading = sheet.suptitle(wrapped(literal(title), width, 1.35) + blank, fontsize="large", fontweight="bold")
    under = Annotation(
        literal(subtitle), (0.5, 0), xycoords=heading, ha="center", va="bottom", size="small", color=GREY
    )
    sheet.add_artist(under).set_in_layout(False)


def _finish(panels: list[Panel], inches: tuple[float, ...]) -> None:
    """`inches` is about the size of each."""
    names = list(
        dict.fromkeys(name.replace("$", "").split(", ")[0] for panel in panels for name in panel.names if name)
    )
    for wanted in panels[0].look.lines or ():
        if not any(is_called(name, wanted) for panel in panels for name in panel.names):
            raise unknown("line", wanted, names)
    for axis in "xy":
        _share(panels, axis)
    for panel in panels:
        title = "\n".join(filter(None, [panel.ax.get_title(), panel.remark]))
        panel.ax.set_title(wrapped(title, inches[0] - 0.7 * bool(panel.end_labels)))
        panel.ax.set_ylabel(wrapped(panel.ax.get_ylabel(), inches[1] + 0.9))
        for x in dict.fromkeys(label.x for label in panel.end_labels):
            _place_end_labels(panel, x, *inches)


def _share(panels: list[Panel], axis: str) -> None:
    def kind(panel: Panel) -> object:
        line = getattr(panel.ax, f"{axis}axis")
        is_drawn_on = np.isfinite(panel.ax.dataLim.get_points()).all()
        return (panel.family, line.get_label_text(), line.get_scale()) if is_drawn_on else None

    for positions in grouped(panels, kind).values():
        limits = [getattr(panels[i].ax, f"get_{axis}lim")() for i in positions]
        for i in positions if len(set(limits)) > 1 else ():
            getattr(panels[i].ax, f"set_{axis}lim")(np.min(limits), np.max(limits))


def _hide_repeated_y_axes(panels: list[Panel], columns: int) -> None:
    def y_axis(panel: Panel) -> object:
        return panel.family, panel.ax.get_ylabel(), panel.ax.get_ylim()

    repeats = [i for i in range(1, len(panels)) if i % columns and y_axis(panels[i]) == y_axis(panels[i - 1])]
    for i in repeats:
        panels[i].ax.yaxis.label.set_visible(False)
        panels[i].ax.tick_params(labelleft=bool(panels[i - 1].end_labels))


def _place_end_labels(panel: Panel, x: float, width: float, height: float) -> None:
    """Those at this x, each as near the end of its line as the others allow, on axes of about this size in inches."""
    ax = panel.ax
    labels = sorted((label for label in panel.end_labels if label.x == x), key=lambda label: label.height)
    texts = [wrapped(label.text, max(1.25, width / 4) * panel.look.font_scale, _SMALL) for label in labels]
    line_height = 1.25 * _SMALL * FONT_SIZE * panel.look.font_scale / (72 * height)
    sizes = line_height * np.array([text.count("\n") + 1.15 for text in texts])
    low, high, *ends = ax.yaxis.get_transform().transform([*ax.get_ylim(), *(label.height for label in labels)])
    wanted = (np.array(ends) - low) / (high - low)
    # Take away the room that they need, keep what is left in order, and put the room back.
    stacked = np.cumsum(sizes) - sizes / 2
    free = np.clip(wanted - stacked, 0, max(1 - sizes.sum(), 0))
    pushed_up, pushed_down = np.maximum.accumulate(free), np.minimum.accumulate(free[::-1])[::-1]
    across, units, gap = (1, "axes fraction", 4) if np.isinf(x) else (x, "data", 10)  # It must clear a marker.
    for label, text, place in zip(labels, texts, (pushed_up + pushed_down) / 2 + stacked, strict=True):
        ax.annotate(text, (across, place), (gap, 0), (units, "axes fraction"), "offset points", color=label.colour,
                    va="center", size="small", annotation_clip=False)  # fmt: skip


def _legend_of(panels: list[Panel]) -> dict[str, Artist]:
    """The lines that are not named where they end. Those for reference, which are thin and grey, come last."""

    def is_for_reference(artist: Artist) -> bool:
        return isinstance(artist, Line2D) and artist.get_color() in (INK, GREY) and artist.get_linewidth() < 1.4

    entries: dict[str, Artist] = {}
    for panel in panels:
        named = {label.name for label in panel.end_labels}
        entries |= {name: line for name, line in panel.legend.items() if name not in named and name not in entries}
    return dict(sorted(entries.items(), key=lambda entry: is_for_reference(entry[1])))


def _add_legend(sheet: Sheet, legend: dict[str, Artist]) -> None:
    if not legend:
        return
    names = [name if len(name) < 70 else name[:67] + "…" for name in legend]
    widths = sheet.panels[0].look.font_scale * np.sort([0.75 + 0.082 * len(name) for name in names])[::-1]
    fitting_across = max(1, int(np.searchsorted(np.cumsum(widths), sheet.get_figwidth())))
    rows = -(-len(names) // fitting_across)
    box = sheet.legend(
        list(legend.values()),
        ["."] * len(names),
        loc="outside lower center",
        ncols=-(-len(names) // rows),
        handlelength=2.8,
    )
    for text, name in zip(box.get_texts(), names, strict=True):  # A label may start with an underscore.
        text.set_text(name)
