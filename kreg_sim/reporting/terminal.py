"""What the command prints."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from rich import box
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.progress import Progress as Bar
from rich.table import Table
from rich.text import Text

from kreg_sim.analysis.comparisons import labels_without
from kreg_sim.analysis.findings import Findings
from kreg_sim.analysis.notes import about_the_keys
from kreg_sim.analysis.series import conditions, with_swept_parameters_as_tunings
from kreg_sim.analysis.tables import key_columns, label_frame
from kreg_sim.analysis.windows import points_in_a_window
from kreg_sim.reporting.exports import headline_rates, plain, readable, telling_keys, verdict_counts
from kreg_sim.simulation.planning import plan_blocks
from kreg_sim.simulation.preflight import estimate, try_own_functions
from kreg_sim.simulation.runner import Progress
from kreg_sim.study import Cell, Study

_MOST_ROWS, _MOST_RATES, _MOST_STATEMENTS = 60, 24, 8
_COLOURS = {"agrees": "green", "disagrees": "bold red", "inconclusive": "yellow"}


def _console(file: io.StringIO | None = None) -> Console:
    console = Console(file=file, markup=False, highlight=False, emoji=False, force_jupyter=False)
    if not console.is_terminal:  # A file has no edge to wrap at.
        console.width = 400
    return console


def _print_table(console: Console, title: str, table: pd.DataFrame, more: str = "") -> None:
    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name in table:
        shown.add_column(Text(str(name)), overflow="fold")
    for row in table.itertuples(index=False):
        shown.add_row(*(Text(cell, _COLOURS.get(cell, "")) for cell in row))
    console.print(f"\n{title}", style="bold")
    console.print(shown)
    if more:
        console.print(more)


def _print_findings(console: Console, findings: Findings) -> None:
    def table(title: str, name: str, **options: bool) -> None:
        if count := len(getattr(findings, name)):
            more = f"... and {count - _MOST_ROWS:,} more in {name}.csv" * (count > _MOST_ROWS)
            _print_table(console, title, readable(findings, name, lambda rows: rows.head(_MOST_ROWS), **options), more)

    compares = findings.best["estimator"].nunique() > 1
    console.print(findings.study.question, style="bold")
    table("Error at the best tuning (standard errors in brackets)", "best", brief=True)
    if compares and len(findings.comparisons):
        closest = readable(
            findings, "comparisons", lambda rows: rows.drop_duplicates(key_columns(rows)).head(_MOST_ROWS)
        )
        _print_table(console, "The best method against the runner-up, paired", closest)
    if findings.study.asks_required_n or compares:
        table(f"The n needed for an mse of {findings.study.target_mse:g}", "required_n")
    table("Rules against the best fixed value", "selection")
    if len(headline_rates(findings.rates)):
        rates = readable(findings, "rates", lambda rows: headline_rates(rows, _MOST_RATES))
        reasons = {reason: str(mark) for mark, reason in enumerate(dict.fromkeys(filter(None, rates["reason"])), 1)}
        rates = rates.assign(why=[reasons.get(reason, "") for reason in rates["reason"]]).drop(columns="reason")
        lines = [f"  {mark}: {reason}" for reason, mark in reasons.items()] + [
            f"All slopes, in rates.csv: {verdict_counts(findings.rates)}."
        ]
        _print_table(
            console,
            "Log-log slopes, with 95% intervals",
            rates if reasons else rates.drop(columns="why"),
            "\n".join(lines),
        )
    if statement := findings.match_statement:
        console.print(f"\n{statement}", style="" if findings.matches_exact else "bold red")
    if statements := findings.bound_statements:
        console.print("\n" + "\n".join(statements[:_MOST_STATEMENTS]))
        if len(statements) > _MOST_STATEMENTS:
            console.print(f"... and {len(statements) - _MOST_STATEMENTS:,} more in the report")
    if findings.warnings:
        console.print(
            "\n" + "\n".join(f"note: {warning}" for warning in findings.warnings if warning != statement),
            style="yellow",
        )


def show(findings: Findings, folder: Path | None) -> None:
    console = _console()
    _print_findings(console, findings)
    console.print(f"\nResults: {folder}\nOpen {Path(folder or '') / 'report.html'}", soft_wrap=True)


def plain_text(findings: Findings) -> str:
    _print_findings(_console(file := io.StringIO()), findings)
    return file.getvalue()


def _window_points(cell: Cell) -> str:
    """To two digits, which is as far as the estimate is good."""
    points = points_in_a_window(cell) if cell.has_fixed_tuning and not cell.computed else math.nan
    return "" if math.isnan(points) else f"{float(f'{points:.2g}') if cell.kernel else points:.10g}"


def _duration(seconds: float) -> str:
    if seconds > 5400:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.0f} min" if seconds > 120 else f"{max(seconds, 0.1):.1f} s"


def show_plan(study: Study) -> None:
    blocks, cells, console = plan_blocks(study), with_swept_parameters_as_tunings(study.cells), _console()
    cost, groups = estimate(study, blocks, in_memory=False), conditions(cells)
    try_own_functions(study, blocks)
    ends = [(cells[group[0]], cells[group[-1]]) for group in groups[:_MOST_ROWS]]
    labels = label_frame([labels_without(first, ()) for first, _ in ends])
    table = labels[telling_keys(labels) or ["truth", "n", "p"]].map(plain)

    def span(first: object, last: object) -> str:
        return " to ".join(dict.fromkeys([plain(first), plain(last)]))

    table["cells"] = [str(len(group)) for group in groups[:_MOST_ROWS]]
    table["tuning"] = [span(first.tuning, last.tuning) for first, last in ends]
    table["points per window"] = [span(_window_points(first), _window_points(last)) for first, last in ends]
    title = f"{len(cells):,} cells in {len(groups):,} conditions, {study.replicates:,} replicates each"
    _print_table(
        console, title, table, f"... and {len(groups) - _MOST_ROWS:,} more" if len(groups) > _MOST_ROWS else ""
    )
    for reason in list(dict.fromkeys(reason for _, reason in study.skipped))[:10]:
        console.print(f"Not run: {reason}")
    for note in about_the_keys(study):
        console.print(f"note: {note}", style="yellow")
    duration = _duration(cost.seconds / cost.processes)
    console.print(
        f"\nEstimated time: about {duration} of simulation on {cost.processes} process{'es' * (cost.processes > 1)}"
        + ", and more to reach the precision" * bool(study.precision)
    )
    console.print(
        f"Estimated memory: {cost.memory_bytes / 2**20:,.0f} MB a process; disk: {cost.disk_bytes / 2**20:,.1f} MB"
    )


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """A bar on a terminal; elsewhere a line for each fifth of the work."""
    console, shown = Console(stderr=True), 0
    if not console.is_terminal:

        def print_fifths(done: float, total: float) -> None:
            nonlocal shown
            if shown != (shown := int(5 * done / total + 1e-6)):
                console.print(f"Simulating {label}: {done / total:.0%}")

        yield print_fifths
        return
    columns = f"Simulating {label}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TimeRemainingColumn()
    with Bar(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
