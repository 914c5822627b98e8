"""The figures of a result. This package alone imports matplotlib and seaborn for them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from kreg_sim.analysis.findings import Findings
from kreg_sim.errors import InputError, require, unknown
from kreg_sim.reporting.figures import dimension, optima, selection, sweeps, tradeoff
from kreg_sim.reporting.figures.facets import Pages
from kreg_sim.reporting.figures.styles import Look

KINDS = {name: tradeoff.KINDS[name] for name in ("tradeoff", "fit")}
KINDS |= sweeps.KINDS | tradeoff.KINDS | optima.KINDS | dimension.KINDS | selection.KINDS


def suitable(findings: Findings) -> Iterator[tuple[str, Pages]]:
    """The kinds that suit the study, those nearest to its question first."""
    best, first = findings.best, list[str]()
    compares = best["estimator"].nunique() > 1
    if "coverage" in best:
        first += ["coverage", "interval_length"]
    if best["selector"].notna().any():
        first += selection.KINDS
    if compares and best["p"].nunique() > 1:
        first += [
            "winners",
            *(["required_n"] if findings.study.asks_required_n else []),
            "dimension",
            *dimension.KINDS,
            "dimension_split",
            "learning_curves",
            "windows",
        ]
    quantities = {check.quantity for check in findings.study.checks}
    if "best_mse" in quantities:
        first += ["best_bandwidth", "learning_curves"]
    elif quantities:
        first += ["rates", "variance_dimension", "collapse"]
    elif compares and not first:
        first += ["tradeoff", "split"]
    for name in dict.fromkeys([*first, *KINDS]):
        if (pages := Pages(KINDS[name], findings)).count:
            yield name, pages


def page_counts(findings: Findings) -> dict[str, int]:
    return {name: pages.count for name, pages in suitable(findings)}


def draw(findings: Findings, kind: str | None, page: int, look: Look, ax: Any) -> Any:
    """The figure, which is that of `ax` if there is one."""
    if kind is not None and kind not in KINDS:
        raise unknown("kind of figure", kind, KINDS)
    pages = next(suitable(findings))[1] if kind is None else Pages(KINDS[kind], findings)
    if not pages.count:
        raise InputError(
            f"the figure {kind!r} does not suit what this study sweeps; these do: {', '.join(page_counts(findings))}"
        )
    if ax is None:
        require(1 <= page <= pages.count, "page", f"from 1 to {pages.count}", page)
        return pages.draw(page, look)
    axes = list(np.ravel(ax))
    require(bool(axes) and all(isinstance(one, Axes) for one in axes), "ax", "one or more matplotlib axes", ax)
    count = -(-len(pages.panels) // len(axes))
    require(1 <= page <= count, "page", f"from 1 to {count}", page)
    pages.draw_on(axes, page, look)
    return axes[0].figure
