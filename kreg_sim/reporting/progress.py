"""What the command prints before and while it simulates."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.progress import Progress as Bar

from kreg_sim.analysis.comparisons import labels_without
from kreg_sim.analysis.notes import about_the_keys
from kreg_sim.analysis.series import conditions, with_swept_parameters_as_tunings
from kreg_sim.analysis.tables import label_frame
from kreg_sim.analysis.windows import points_in_a_window
from kreg_sim.reporting.exports import in_words
from kreg_sim.reporting.keys import telling_keys
from kreg_sim.reporting.terminal import new_console, titled_table
from kreg_sim.reporting.words import plain, span
from kreg_sim.simulation.planning import plan_blocks
from kreg_sim.simulation.preflight import estimate, try_own_functions
from kreg_sim.simulation.runner import Progress
from kreg_sim.study import Cell, Study

_MOST_ROWS, _WORTH_A_LINE_SECONDS = 30, 2.0


def _window_points(cell: Cell) -> str:
    """To two digits, which is as far as the estimate is good."""
    points = points_in_a_window(cell) if cell.has_fixed_tuning and not cell.computed else math.nan
    return "" if math.isnan(points) else f"{float(f'{points:.2g}') if cell.kernel else points:.10g}"


def _duration(seconds: float) -> str:
    if seconds > 5400:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.0f} min" if seconds > 120 else f"{max(seconds, 0.1):.1f} s"


def show_plan(study: Study) -> None:
    blocks, cells, console = plan_blocks(study), with_swept_parameters_as_tunings(study.cells), new_console()
    cost, groups = estimate(study, blocks, in_memory=False), conditions(cells)
    try_own_functions(study, blocks)
    ends = [(cells[group[0]], cells[group[-1]]) for group in groups[:_MOST_ROWS]]
    labels = label_frame([labels_without(first, ()) for first, _ in ends])
    table = labels[telling_keys(labels) or ["truth", "n", "p"]].map(plain)
    table["cells"] = [str(len(group)) for group in groups[:_MOST_ROWS]]
    table["tuning"] = [span(plain(first.tuning), plain(last.tuning)) for first, last in ends]
    table["points per window"] = [span(_window_points(first), _window_points(last)) for first, last in ends]
    title = f"{len(cells):,} cells in {len(groups):,} conditions, {study.replicates:,} replicates each"
    console.print(titled_table(title, in_words(table)))
    if len(groups) > _MOST_ROWS:
        console.print(f"... and {len(groups) - _MOST_ROWS:,} more")
    for reason in list(dict.fromkeys(reason for _, reason in study.skipped))[:10]:
        console.print(f"Not run: {reason}")
    for note in about_the_keys(study):
        console.print(f"note: {note}", style="yellow")
    duration = _duration(cost.seconds / cost.processes)
    processes = "1 process" if cost.processes == 1 else f"{cost.processes} processes"
    more = ", and more to reach the precision" if study.precision else ""
    console.print(f"\nEstimated time: about {duration} of simulation on {processes}{more}")
    console.print(
        f"Estimated memory: {cost.memory_bytes / 2**20:,.0f} MB a process; disk: {cost.disk_bytes / 2**20:,.1f} MB"
    )


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """A bar on a terminal; elsewhere a line for each fifth of the work that takes a while."""
    console, shown = Console(stderr=True), 0
    if not console.is_terminal:

        def print_fifths(done: float, total: float) -> None:
            nonlocal shown
            if shown != (shown := int(5 * done / total + 1e-6)) and total > _WORTH_A_LINE_SECONDS:
                console.print(f"Simulating {label}: {done / total:.0%}")

        yield print_fifths
        return
    columns = f"Simulating {label}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TimeRemainingColumn()
    with Bar(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
