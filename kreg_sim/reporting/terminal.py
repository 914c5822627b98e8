"""What the command prints of a result: the answer, and as much of the tables as fits on one screen."""

import io
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from kreg_sim.analysis.findings import Findings
from kreg_sim.arrays import evenly_chosen
from kreg_sim.reporting.answer import answer_paragraphs
from kreg_sim.reporting.exports import headline_rates, in_words, readable, without_remarks
from kreg_sim.reporting.keys import best_against_runner_up
from kreg_sim.reporting.words import heading, in_plain_words, terms_in

MOST_LINES = 40
_MOST_ROWS = 24
_COLOURS = {"agrees": "green", "disagrees": "bold red", "inconclusive": "yellow"}
# On a narrow screen these columns are left to the files, the first of them first.
_DISPENSABLE = (
    "slope_exact", "mse_exact", "variance_difference", "error_low", "error_high", "source", "target_mse", "range",
    "chosen_low", "chosen_high", "loss", "test_error", "other_mse", "fitted", "bias2", "variance",
)  # fmt: skip


def new_console(file: io.StringIO | None = None) -> Console:
    console = Console(file=file, markup=False, highlight=False, emoji=False, force_jupyter=False)
    if not console.is_terminal:  # A file has no edge to wrap at.
        console.width = 1000
    return console


def titled_table(title: str, table: pd.DataFrame) -> Group:
    shown = Table(box=None, pad_edge=False, header_style="underline")
    for name in table:
        shown.add_column(Text(str(name)), overflow="fold")
    for row in table.itertuples(index=False):
        shown.add_row(*(Text(cell, _COLOURS.get(cell, "")) for cell in row))
    return Group(Text(f"\n{title}", "bold"), shown)


@dataclass(frozen=True)
class _Section:
    title: str
    name: str  # of the table's file
    rows: pd.DataFrame  # as text
    count: int  # of rows in the file
    is_ranked: bool = False  # so that its first rows matter most

    def shown(self, most: int, width: int) -> Group:
        positions = range(min(most, len(self.rows))) if self.is_ranked else evenly_chosen(range(len(self.rows)), most)
        rows, remarks = _with_footnotes(self.rows.iloc[list(positions)])
        more = f" ({len(rows)} of the {self.count:,} rows of {self.name}.csv)" if len(rows) < self.count else ""
        return Group(titled_table(self.title + more, _narrowed(in_words(rows), width)), *remarks)


def _with_footnotes(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[Text]]:
    rows, remarks = without_remarks(rows)
    marks = {remark: str(mark) for mark, remark in enumerate(dict.fromkeys(filter(None, remarks)), 1)}
    if marks:
        rows = rows.assign(see=[marks.get(remark, "") for remark in remarks])
    return rows, [Text(f"  {mark}: {remark}") for remark, mark in marks.items()]


def _narrowed(table: pd.DataFrame, width: int) -> pd.DataFrame:
    for column in _DISPENSABLE:
        if sum(2 + max(map(len, [name, *table[name]])) for name in table) - 2 > width:
            table = table.drop(columns=heading(column), errors="ignore")
    return table


def _sections(findings: Findings) -> list[_Section]:
    """The most telling first."""
    most, sections = _MOST_ROWS, []

    def add(title: str, name: str, rows: pd.DataFrame, is_ranked: bool = False) -> None:
        if len(rows):
            some = rows.iloc[evenly_chosen(range(len(rows)), most)]
            table = readable(findings, name, some, brief=True)
            sections.append(_Section(title, name, table, len(getattr(findings, name)), is_ranked))

    rates = headline_rates(findings.rates, most)
    slopes = "Slopes on log-log axes", "rates", rates, bool((rates["verdict"] == "disagrees").any())
    if findings.study.checks:
        add(*slopes)
    if findings.study.asks_required_n:
        add(f"The n needed for an mse of {findings.study.target_mse:g}", "required_n", findings.required_n)
    add("Tunings chosen from the data", "selection", findings.selection)
    if findings.best["selector"].isna().any():
        add("Error at the best tuning, with standard errors in brackets", "best", findings.best)
    if not findings.study.checks:
        add(*slopes)
    if findings.best["estimator"].nunique() > 1:
        add("The best method against the runner-up", "comparisons", best_against_runner_up(findings.comparisons))
    return sections


def _remarks(findings: Findings, most: int) -> list[Text]:
    """Whether the numbers can be trusted, and then the course's bounds."""
    notes, statements = findings.warnings, findings.bound_statements
    lines = [
        Text(f"note: {in_plain_words(note)}", "bold red" if note == findings.match_statement else "yellow")
        for note in notes[:most]
    ]
    if findings.matches_exact and findings.match_statement:
        lines.append(Text(findings.match_statement))
    lines += [Text(in_plain_words(statement)) for statement in statements[: min(most - 1, 2)]]
    if left_out := len(notes[most:]) + len(statements[min(most - 1, 2) :]):
        lines.append(Text(f"The report has {left_out:,} more notes and statements on the course's bounds."))
    return [Text(""), *lines] if lines else []


def _screen(findings: Findings, console: Console, room: int) -> Group:
    """Tables give up rows, and then drop out, before any note does."""
    answer, sections = answer_paragraphs(findings), _sections(findings)
    used = " ".join([*answer, *(heading(name) for section in sections for name in section.rows)])
    terms = " ".join(f"{term}: {meaning}." for term, meaning in terms_in(used).items())
    lead = [Text(findings.study.question, "bold"), *(Text(f"\n{paragraph}") for paragraph in answer)]

    def screen(tables: int, rows: int, notes: int, with_terms: bool = True) -> Group:
        parts: list[RenderableType] = [*lead, *(section.shown(rows, console.width) for section in sections[:tables])]
        return Group(*parts, *_remarks(findings, notes), *([Text(f"\n{terms}", "dim")] if with_terms else []))

    for tables, rows, notes in _sizes_to_try(sections, all_notes=len(findings.warnings) + 3):
        if len(console.render_lines(shown := screen(tables, rows, notes), pad=False)) <= room:
            return shown
    return screen(0, 0, 1, with_terms=False)


def _sizes_to_try(sections: list[_Section], all_notes: int) -> list[tuple[int, int, int]]:
    """How many tables, rows of each and notes to show, from the most to the least."""
    # A few rows of each of many tables would say little.
    sizes = [(len(sections), rows) for rows in (_MOST_ROWS, 12, 8)] + [(2, rows) for rows in (12, 8, 6)]
    sizes += [(1, rows) for rows in (_MOST_ROWS, 18, 14, 10, 8, 6, 4, 2)]
    longest = max((len(section.rows) for section in sections), default=0)
    with_tables = [(min(tables, len(sections)), min(rows, longest), all_notes) for tables, rows in sizes]
    without_tables = [(0, 0, notes) for notes in (all_notes, 6, 4, 3, 2, 1)]
    return list(dict.fromkeys(with_tables + without_tables))


def show(findings: Findings, folder: Path) -> None:
    console = new_console()
    console.print(_screen(findings, console, MOST_LINES - 2))
    console.print(f"\nOpen {folder / 'report.html'} for the figures and all the tables.", soft_wrap=True)


def plain_text(findings: Findings) -> str:
    console = new_console(file := io.StringIO())
    console.print(_screen(findings, console, MOST_LINES))
    return file.getvalue()
