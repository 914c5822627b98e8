"""One panel for each condition, so that no line ever mixes two; many panels go on several pages."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from kreg_sim.analysis.comparisons import METHOD, method_names
from kreg_sim.analysis.findings import Findings
from kreg_sim.analysis.tables import key_columns
from kreg_sim.methods import TUNINGS
from kreg_sim.methods.tuning import Tuning
from kreg_sim.reporting.figures.canvas import USUAL_LOOK, Sheet, panels_on, sheet_of
from kreg_sim.reporting.figures.panel import Panel
from kreg_sim.reporting.figures.styles import MOST_LEVELS, Look, Style, level_style, literal
from kreg_sim.reporting.keys import implied_keys, telling_keys
from kreg_sim.reporting.words import method_words, phrases, plain

Drawing = Callable[[Panel, pd.DataFrame, Findings], None]


@dataclass(frozen=True)
class Kind:
    """A kind of figure. `rows` is empty where it does not suit the study."""

    title: str
    caption: str
    rows: Callable[[Findings], pd.DataFrame]
    draw: Drawing
    within: tuple[str, ...] = ()  # keys that vary inside a panel, beside the tuning; with_levels adds more
    before: Drawing | None = None  # on a second panel for each condition
    on_a_page: int = 8  # conditions
    prepare: Callable[[pd.DataFrame, Findings], None] | None = None  # does slow work that the findings then keep
    reworded: Callable[[pd.DataFrame, Findings], tuple[str, str] | None] | None = None  # where the title would mislead

    def words(self, rows: pd.DataFrame, findings: Findings) -> tuple[str, str]:
        """The title and the caption for these rows."""
        return (self.reworded and self.reworded(rows, findings)) or (self.title, self.caption)


def spelled(values: dict[str, Any], brief: bool = False) -> str:
    """Keys and values for a title, which may be broken only between them."""
    return ", ".join(
        part.replace(" ", "\N{NO-BREAK SPACE}") if len(part) < 22 else part for part in phrases(values, brief)
    )


def plotted(findings: Findings, rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of the summary or of `best`, each with its `cell` and its tuning's `value`, which never splits a panel."""
    cells = rows.get("cell", rows.index)
    rows = rows.assign(cell=cells, value=findings.tuning_values[cells].to_numpy())
    for column in set(findings.tuning_columns) - set(TUNINGS):
        rows[column] = rows[column].where([findings.cells[i].tuning_column != column for i in cells])
    return rows


def best_rows(findings: Findings) -> pd.DataFrame:
    return plotted(findings, findings.best)


def tuned(findings: Findings, least: int = 2) -> pd.DataFrame:
    """The summary's rows of conditions that sweep a tuning."""
    positions = [i for best in findings.bests if len(best.positions) >= least for i in best.positions]
    return plotted(findings, findings.cell_table.loc[positions])


def tuning_of(rows: pd.DataFrame, findings: Findings) -> Tuning:
    tuning = findings.cells[rows["cell"].iloc[0]].tuned_by
    assert tuning is not None
    return tuning


def symbol_of(tuning: Tuning) -> str:
    return (
        f"${tuning.short}$"
        if len(tuning.short) == 1 and tuning.short.isascii() and tuning.short.isalpha()
        else literal(tuning.short)
    )


def tuning_text(row: pd.Series, findings: Findings) -> str:
    tuning = findings.cells[row["cell"]].tuned_by
    return f"{symbol_of(tuning)} = {plain(row['value'])}" if tuning else ""


def tuning_axes(panel: Panel, rows: pd.DataFrame, findings: Findings, ylabel: str, log_y: bool = True) -> None:
    """The tuning along the bottom, on a logarithmic scale if it has one."""
    tuning, values = tuning_of(rows, findings), rows["value"]
    log = ("x" if values.min() > 0 else "") + ("y" if log_y else "")
    panel.axes(f"{literal(tuning.meaning)} {symbol_of(tuning)}", ylabel, log, ticks=values if tuning.whole else None)


def with_levels(rows: pd.DataFrame, keys: Sequence[str], names: Sequence[str]) -> pd.DataFrame:
    """Rows whose `keys` become the lines of a panel, one for each distinct name."""
    order = {name: position for position, name in enumerate(dict.fromkeys(names))}
    hidden = [column for column in key_columns(rows) if column.split(".")[0] in keys]
    levels = rows.assign(line=list(names), position=[order[name] for name in names])
    return levels.rename(
        columns={column: f"level_{column}" for column in hidden if rows[column].nunique(dropna=False) > 1}
    )


def by_method(rows: pd.DataFrame, findings: Findings) -> pd.DataFrame:
    """Each method has the same style in every figure of a result."""
    names = rows["method"] if "method" in rows else method_names([findings.cells[i] for i in rows["cell"]])
    rows = with_levels(rows, METHOD, [method_words(name) for name in names])
    order = {method_words(name): position for position, name in enumerate(findings.best["method"].unique())}
    is_known = len(order) <= MOST_LEVELS and rows["line"].isin(order).all()
    return rows.assign(position=rows["line"].map(order)) if is_known else rows


def by_p(rows: pd.DataFrame) -> pd.DataFrame:
    return with_levels(rows, ["p"], [f"p = {p}" for p in rows["p"]])


def levels(rows: pd.DataFrame, x: str) -> Iterator[tuple[pd.DataFrame, Style]]:
    """Each line's rows, in order of x, with its style."""
    for position, line in rows.groupby("position"):
        yield line.sort_values(x), level_style(int(position)) | {"label": literal(line["line"].iloc[0])}


def draw_levels(panel: Panel, rows: pd.DataFrame, x: str, y: str, end_label: bool = False) -> None:
    for line, style in levels(rows, x):
        panel.measured(line, x, y, style, end_label)


def facet_keys(rows: pd.DataFrame, within: Sequence[str]) -> list[str]:
    return [key for key in key_columns(rows) if key not in (*within, *TUNINGS, *implied_keys(rows))]


def varying(rows: pd.DataFrame, x: str, within: Sequence[str] = (), least: int = 2) -> pd.DataFrame:
    """The rows of those panels that have at least this many values of x."""
    if rows.empty:
        return rows
    return rows[rows.groupby(facet_keys(rows, (x, *within)), dropna=False)[x].transform("nunique") >= least]


class Pages:
    def __init__(self, kind: Kind, findings: Findings) -> None:
        self.kind, self.findings, self.rows = kind, findings, kind.rows(findings)
        self.keys = facet_keys(self.rows, kind.within)
        self.panels: list[Any] = []
        if len(self.rows):
            # More lines than there are styles go on to another panel.
            batch = self.rows["position"] // MOST_LEVELS if "position" in self.rows else 0
            numbers = self.rows.assign(batch=batch).groupby([*self.keys, "batch"], dropna=False, sort=False).ngroup()
            self.panels = list(numbers.groupby(numbers.to_numpy()).indices.values())
        fills_a_square = len(self.panels) == 9 and kind.on_a_page == 8
        self.count = 1 if fills_a_square else -(-len(self.panels) // kind.on_a_page)

    @property
    def size(self) -> int:
        """How many conditions a page has."""
        return -(-len(self.panels) // self.count)

    def prepare(self) -> None:
        if self.kind.prepare:
            self.kind.prepare(self.rows, self.findings)

    def draw(self, page: int, look: Look = USUAL_LOOK) -> Sheet:
        self.prepare()
        parts = self._parts(page, self.size)
        shown = pd.concat(parts)
        labels = shown[self.keys]
        telling = telling_keys(labels)
        common = {key: labels[key].iloc[0] for key in self.keys if key not in telling and labels[key].notna().all()}
        title, _ = self.kind.words(shown, self.findings)
        if self.count > 1:
            title += f" ({page} of {self.count})"
        count, columns = len(parts), None
        if self.kind.before:  # Above each other, or side by side if there is one condition.
            count, columns = 2 * len(parts), max(len(parts), 2)
        with sheet_of(title, spelled(common, brief=True), count, columns, look) as sheet:
            for panel, rows in zip(sheet.panels[-len(parts) :], parts, strict=True):
                self.kind.draw(panel, rows, self.findings)
            for panel, rows in zip(sheet.panels, parts, strict=False):
                panel.ax.set_title(literal(spelled(rows.iloc[0][telling].to_dict())))
                if self.kind.before:
                    self.kind.before(panel, rows, self.findings)
        return sheet

    def draw_on(self, axes: Sequence[Axes], page: int, look: Look) -> None:
        parts, telling = self._parts(page, len(axes)), telling_keys(self.rows[self.keys])
        with panels_on(axes[: len(parts)], look) as panels:
            for panel, rows in zip(panels, parts, strict=True):
                panel.ax.set_title(literal(spelled(rows.iloc[0][telling].to_dict())))
                self.kind.draw(panel, rows, self.findings)

    def _parts(self, page: int, size: int) -> list[pd.DataFrame]:
        return [self.rows.iloc[positions] for positions in self.panels[(page - 1) * size : page * size]]
