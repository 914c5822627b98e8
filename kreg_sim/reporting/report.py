"""report.html, one file that works offline, and the view in a notebook."""

import operator
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from kreg_sim.analysis.findings import Findings
from kreg_sim.cores import in_forks
from kreg_sim.files import Ledger
from kreg_sim.reporting.answer import answer_paragraphs
from kreg_sim.reporting.exports import headline_rates, in_words, readable, verdict_counts, without_remarks
from kreg_sim.reporting.pages import TEMPLATES, inline_png
from kreg_sim.reporting.slider import slider_data
from kreg_sim.reporting.words import TERMS, in_plain_words
from kreg_sim.simulation.preflight import helpers_for

if TYPE_CHECKING:
    from kreg_sim.reporting.figures.facets import Pages

_MOST_ROWS, _NOTEBOOK_ROWS, _MOST_STATEMENTS = 2000, 20, 200
# Drawing must not take longer than simulating; the rest are a call to Result.plot away.
_PAGES_OF_THE_FIRST_KIND, _FURTHER_PANELS = 2, 16
_TABLES = {
    "best": "Error at the best tuning",
    "selection": "Tunings chosen from the data",
    "comparisons": "Paired comparisons",
    "required_n": "Sample size needed",
    "rates": "Slopes and verdicts",
    "failures": "Failures",
    "skipped": "Cells not run",
    "summary": "Every cell",
}


def _table(findings: Findings, name: str, most: int) -> dict[str, Any]:
    rows = getattr(findings, name)
    if name == "rates":
        headline = headline_rates(rows)
        rows = pd.concat([headline, rows.drop(headline.index)])
    table, remarks = without_remarks(readable(findings, name, rows.head(most)))
    cells = in_words(table)
    return {
        "name": name,
        "title": _TABLES[name],
        "columns": list(cells.columns),
        "rows": list(zip(cells.to_numpy().tolist(), remarks, strict=True)),
        "count": len(rows),
    }


def _context(findings: Findings, names: list[str], most: int) -> dict[str, Any]:
    return {
        "study": findings.study,
        "answer": answer_paragraphs(findings),
        "terms": TERMS,
        "warnings": [in_plain_words(note) for note in findings.warnings],
        "verdicts": verdict_counts(findings.rates),
        "tables": [_table(findings, name, most) for name in names if len(getattr(findings, name))],
    }


def notebook_html(findings: Findings) -> str:
    return TEMPLATES.get_template("notebook.html").render(_context(findings, ["best", "rates"], _NOTEBOOK_ROWS))


def _pages_to_draw(kinds: dict[str, "Pages"]) -> dict[str, int]:
    """Past the budget, only the fit and kinds that say much in a few panels are drawn."""
    first, *others = kinds
    counts, room = {first: min(kinds[first].count, _PAGES_OF_THE_FIRST_KIND)}, _FURTHER_PANELS
    for name in others:
        counts[name] = int(name == "fit" or kinds[name].size <= max(room, 2))
        room -= kinds[name].size * counts[name]
    return counts


def _write_figures(findings: Findings, ledger: Ledger) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """A section for each kind that suits the study, with the images of those pages that are drawn; and the slider's
    data, which takes as long as a page."""
    from kreg_sim.reporting.figures import suitable  # Slow to import, and figures may be switched off.

    kinds = dict(suitable(findings))
    kinds.pop("test_error", None)  # It is half of the trade-off.
    wanted = [(name, page) for name, count in _pages_to_draw(kinds).items() for page in range(1, count + 1)]
    for name, _ in wanted:
        kinds[name].prepare()

    def png_of(name: str, page: int) -> bytes:
        return kinds[name].draw(page).small_png()

    jobs: list[Callable[[], Any]] = [*(partial(png_of, *which) for which in wanted), partial(slider_data, findings)]
    *pngs, slider = in_forks(operator.call, jobs, helpers_for(findings.study))
    images: dict[str, list[dict[str, str]]] = {name: [] for name in kinds}
    for (name, page), png in zip(wanted, pngs, strict=True):
        file = ledger.write(f"figures/{name}.png" if page == 1 else f"figures/{name}_{page}.png", png)
        images[name].append({"file": file, "source": inline_png(png)})
    sections = [
        {"name": name, "words": pages.kind.words(pages.rows, findings), "pages": pages.count, "images": images[name]}
        for name, pages in kinds.items()
    ]
    return sections, slider


def write_report(findings: Findings, ledger: Ledger) -> list[str]:
    """Returns the figure files. Those of a former report are removed if now out of date."""
    sections, slider = _write_figures(findings, ledger) if findings.study.figures else ([], {"conditions": []})
    files = [image["file"] for section in sections for image in section["images"]]
    for path in (ledger.folder / "figures").glob("*.png"):
        if f"figures/{path.name}" not in files:
            ledger.remove(f"figures/{path.name}")
    statements = [findings.match_statement] if findings.matches_exact and findings.match_statement else []
    statements += map(in_plain_words, findings.bound_statements[:_MOST_STATEMENTS])
    page = TEMPLATES.get_template("report.html").render(
        _context(findings, list(_TABLES), _MOST_ROWS),
        sections=sections,
        slider=slider,
        statements=statements,
        about=findings.about,
    )
    ledger.write("report.html", page.encode())
    return files
