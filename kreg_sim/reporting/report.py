"""report.html: one file that works offline."""

import base64
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from kreg_sim.analysis.findings import Findings
from kreg_sim.files import Ledger
from kreg_sim.reporting.exports import headline_rates, label, readable, telling_keys, verdict_counts
from kreg_sim.study import describe

TEMPLATES = Environment(
    loader=PackageLoader("kreg_sim.reporting"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_MOST_ROWS = 200
# Drawing must not take longer than simulating; the rest are a call to Result.plot away.
_PAGES_OF_THE_TRADEOFF, _PANELS_IN_ALL = 6, 16
_SLIDER_CONDITIONS, _SLIDER_STEPS, _SLIDER_POINTS = 24, 60, 200
_TABLES = {
    "best": "Error at the best tuning",
    "selection": "Rules against the best fixed value",
    "comparisons": "Paired comparisons",
    "required_n": "Sample size needed",
    "failures": "Failures",
    "skipped": "Cells not run",
    "summary": "Every cell",
}


def _table(findings: Findings, name: str, most: int) -> dict[str, Any]:
    table = readable(findings, name, lambda rows: (headline_rates(rows) if name == "rates" else rows).head(most))
    return {
        "name": name,
        "columns": list(table.columns),
        "rows": table.to_numpy().tolist(),
        "count": len(getattr(findings, name)),
    }


def _context(findings: Findings, most: int) -> dict[str, Any]:
    return {
        "study": findings.study,
        "warnings": findings.warnings,
        "statements": [*filter(None, [findings.match_statement]), *findings.bound_statements[:_MOST_ROWS]],
        "rates": _table(findings, "rates", most),
        "verdicts": verdict_counts(findings.rates),
        "tables": [
            _table(findings, name, most) | {"title": title}
            for name, title in _TABLES.items()
            if len(getattr(findings, name))
        ],
    }


def notebook_html(findings: Findings) -> str:
    return TEMPLATES.get_template("notebook.html").render(_context(findings, most=20))


def _spread(count: int, most: int) -> list[int]:
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int)).tolist()


def _slider_data(findings: Findings) -> list[dict[str, Any]]:
    """For one-dimensional sweeps: the mean fit, its spread and the error's parts at each bandwidth."""
    cells, summary = findings.cells, findings.cell_table
    bests = [
        b
        for b in findings.bests
        if len(b.positions) > 1 and cells[b.position].p == 1 and summary["mse"].loc[b.positions].notna().all()
    ]
    bests = bests[:_SLIDER_CONDITIONS]
    steps = [
        sorted({b.position, *(b.positions[i] for i in _spread(len(b.positions), _SLIDER_STEPS))}, key=b.positions.index)
        for b in bests
    ]
    if not steps:
        return []
    pointwise = findings.pointwise_of([position for positions in steps for position in positions])
    rows_of = pointwise.groupby("cell").indices
    keys = set(telling_keys(summary.loc[[b.position for b in bests]])) - set(findings.tuning_columns) or {"truth"}

    def short(values: Any) -> list[Any]:
        return [short(row) for row in values] if np.ndim(values) > 1 else [float(f"{value:.5g}") for value in values]

    data = []
    for best, positions in zip(bests, steps, strict=True):
        cell, rows = cells[best.position], np.array([rows_of[position] for position in positions])
        rows = rows[:, _spread(rows.shape[1], _SLIDER_POINTS)]
        values = {name: pointwise[name].to_numpy()[rows] for name in ("x1", "true_value", "mean_fit", "variance")}
        data.append(
            {
                "name": describe({key: value for key, value in cell.labels().items() if key in keys}),
                "symbol": cell.tuned_by and cell.tuned_by.short,
                "meaning": cell.tuned_by and cell.tuned_by.meaning,
                "labels": [label(cells[position].tuning) for position in positions],
                "tunings": short([cells[position].tuning for position in positions]),
                "best": positions.index(best.position),
                "x": short(values["x1"][0]),
                "truth": short(values["true_value"][0]),
                "mean": short(values["mean_fit"]),
                "sd": short(np.sqrt(values["variance"])),
            }
            | {name: short(summary[name].loc[positions]) for name in ("bias2", "variance", "mse", "test_error")}
        )
    return data


def _write_figures(findings: Findings, ledger: Ledger) -> list[dict[str, Any]]:
    from kreg_sim.reporting.figures import suitable  # Slow to import, and figures may be switched off.

    sections: list[dict[str, Any]] = []
    room = _PANELS_IN_ALL
    for name, pages in suitable(findings):
        # Past the budget, only kinds that say much in a few panels are drawn.
        size = min(len(pages.panels), -(-len(pages.panels) // pages.count))
        count = int(size <= max(room, 2)) if sections else _PAGES_OF_THE_TRADEOFF if name == "tradeoff" else 2
        room -= size * bool(sections and count)
        images = []
        for page in range(1, min(count, pages.count) + 1):
            png = pages.draw(page).small_png()
            file = ledger.write(f"figures/{name}.png" if page == 1 else f"figures/{name}_{page}.png", png)
            images.append({"file": file, "data": base64.b64encode(png).decode()})
        sections.append({"name": name, "kind": pages.kind, "images": images, "pages": pages.count})
    return sections


def write_report(findings: Findings, ledger: Ledger) -> list[str]:
    """Returns the figure files. Those of a former report are removed if now out of date."""
    sections = _write_figures(findings, ledger) if findings.study.figures else []
    files = [image["file"] for section in sections for image in section["images"]]
    for path in (ledger.folder / "figures").glob("*.png"):
        if f"figures/{path.name}" not in files:
            ledger.remove(f"figures/{path.name}")
    slider = _slider_data(findings) if findings.study.figures else []
    page = TEMPLATES.get_template("report.html").render(
        _context(findings, _MOST_ROWS), sections=sections, slider=slider, about=findings.about
    )
    ledger.write("report.html", page.encode())
    return files
