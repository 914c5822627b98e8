"""One panel for each condition, so that no line ever mixes two; many panels go on several pages."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from kreg_sim.analysis.findings import Findings
from kreg_sim.analysis.tables import key_columns
from kreg_sim.methods import TUNINGS
from kreg_sim.methods.tuning import Tuning
from kreg_sim.reporting.exports import label, plain, telling_keys
from kreg_sim.reporting.figures.canvas import MOST_LEVELS, Panel, Sheet, Style, level_style, literal, sheet_of, wrapped

METHOD = ("estimator", "kernel", "selector")
_PANELS_ON_A_PAGE = 8
_SYMBOLS = {"sigma": "σ", "bandwidth": "h"}
_SELF_EXPLAINING = ("truth", "estimator", "kernel", "selector")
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


@dataclass(frozen=True)
class Kind:
    """A kind of figure. `rows` is empty where it does not suit the study."""

    title: str
    caption: str
    rows: Callable[[Findings], pd.DataFrame]
    within: tuple[str, ...]  # keys that vary inside a panel, beside the tuning; with_levels adds more
    draw: Callable[[Panel, pd.DataFrame, Findings], None]
    shared: bool = False  # panels share their y axis


def spelled(values: dict[str, Any], brief: bool = False) -> str:
    """Keys and values for a title. If `brief`, usual values go without saying."""
    texts = {key: label(value) for key, value in values.items()}
    parts = [
        _phrase(key, text)
        for key, text in texts.items()
        if text and not (brief and _USUAL.get(key.split(".")[-1]) == text)
    ]
    return ", ".join(part.replace(" ", "\N{NO-BREAK SPACE}") for part in parts)


def _phrase(key: str, text: str) -> str:
    if key in _SELF_EXPLAINING or (key == "at" and text in ("average", "interior", "observed")):
        return text
    if key in ("design", "noise", "interval"):
        return f"{text} {key}"
    name = key.split(".")[-1]
    return f"at {text}" if key == "at" else f"{_SYMBOLS.get(name, name)} = {text}"


def plotted(findings: Findings, rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of the summary or of `best`, each with its `cell` and its tuning's `value`, which never splits a panel."""
    cells = rows.get("cell", rows.index)
    rows = rows.assign(cell=cells, value=findings.tuning_values[cells].to_numpy())
    for column in set(findings.tuning_columns) - set(TUNINGS):
        rows[column] = rows[column].where([findings.cells[i].tuning_column != column for i in cells])
    return rows


def best_rows(findings: Findings) -> pd.DataFrame:
    return plotted(findings, findings.best)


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


def by_method_or_p(rows: pd.DataFrame) -> pd.DataFrame:
    if rows["method"].nunique() > 1:
        return with_levels(rows, METHOD, rows["method"].tolist())
    return with_levels(rows, ["p"], [f"p = {p}" for p in rows["p"]])


def levels(rows: pd.DataFrame, x: str) -> Iterator[tuple[pd.DataFrame, Style]]:
    """Each line's rows, in order of x, with its style."""
    for position, line in rows.groupby("position"):
        yield line.sort_values(x), level_style(int(position)) | {"label": literal(line["line"].iloc[0])}


def facet_keys(rows: pd.DataFrame, within: Sequence[str]) -> list[str]:
    follows_snr = ["sigma"] if "snr" in rows and rows["snr"].notna().all() else []
    return [key for key in key_columns(rows) if key not in (*within, *TUNINGS, *follows_snr)]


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
        self.count = 1 if len(self.panels) == 9 else -(-len(self.panels) // _PANELS_ON_A_PAGE)

    def draw(self, page: int) -> Sheet:
        size = -(-len(self.panels) // self.count)
        parts = [self.rows.iloc[positions] for positions in self.panels[(page - 1) * size : page * size]]
        labels = pd.concat(parts)[self.keys]
        telling = telling_keys(labels)
        common = {key: labels[key].iloc[0] for key in self.keys if key not in telling and labels[key].notna().all()}
        title = self.kind.title + f" ({page} of {self.count})" * (self.count > 1)
        with sheet_of(title, spelled(common, brief=True), len(parts), sharey=self.kind.shared) as panels:
            for panel, rows in zip(panels, parts, strict=True):
                self.kind.draw(panel, rows, self.findings)
                inches = panel.sheet.get_figwidth() / panel.ax.get_gridspec().ncols - 0.8  # type: ignore[union-attr]
                panel.ax.set_title(literal(wrapped(spelled(rows.iloc[0][telling].to_dict()), inches, 11.5)))
        return panels[0].sheet
