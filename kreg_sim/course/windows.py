"""Figures of the window at a query, laid over the data that it weighs."""

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.config import values
from kreg_sim.course.fits import draw_weights
from kreg_sim.course.setup import MOST_PANELS, Setup, method_title
from kreg_sim.methods.local import LocalRegression
from kreg_sim.methods.neighbours import NearestNeighbours
from kreg_sim.reporting.figures.canvas import Sheet
from kreg_sim.reporting.figures.panel import Panel
from kreg_sim.reporting.figures.styles import FIT, GREY, INK, QUERY, level_style, literal
from kreg_sim.study import Cell

_WINDOW = {"color": "#E69F00", "linewidth": 1.2, "zorder": 0.5, "label": "the kernel at the query"}
_WEIGHED = {"color": "#B86E00", "marker": "o", "markersize": 4, "linestyle": "none", "label": "points that it weighs"}
_AT_THE_QUERY = {"color": INK, "marker": "o", "markersize": 7, "markerfacecolor": FIT["color"], "linestyle": "none"}
_LOCAL_FIT = {"color": "#B86E00", "linewidth": 1.8, "zorder": 3.5, "label": "the local fit"}
_KERNEL_FIT = {"color": "#332288", "linewidth": 6, "alpha": 0.25, "label": "kernel regression"}
_FAINT = 0.01  # of the kernel's peak
_NEAR_THE_BEST = 1.3  # times the least error


def _heights(setup: Setup, cell: Cell, query: float, x: Floats) -> Floats:
    """The kernel at these places, as a share of its peak."""
    method, distances = cell.method, np.abs(x - query)
    if not isinstance(method, NearestNeighbours):
        kernel, h = setup.kernel_and_h(cell)
        return kernel.shape(distances / h)
    setup.need(cell.has_fixed_tuning, "numbers for k")
    radius = np.sort(np.abs(setup.sample(cell)[0][:, 0] - query))[int(cell.tuning or 1) - 1]
    weighting = method.smoother.kernel
    return (distances <= radius) * (weighting.shape(distances / radius) if weighting else 1.0)


def _lay_window(panel: Panel, setup: Setup, cell: Cell, query: float, fit: float, radius: float = np.inf) -> None:
    """The kernel stands on the fit's value at the query. Its height is for show, and it is cut off at `radius`."""
    x, y = setup.sample(cell)
    at_line, at_data = (
        _heights(setup, cell, query, at) * (np.abs(at - query) <= radius) for at in (setup.line, x[:, 0])
    )
    top, weighed = fit + 0.3 * np.ptp(y) * at_line, np.abs(at_data) > _FAINT
    inside = np.convolve(np.abs(at_line) > _FAINT / 5, np.ones(3), "same") > 0
    panel.curve(setup.line[inside], top[inside], _WINDOW)
    if panel.look.shows(str(_WINDOW["label"])):
        panel.ax.fill_between(setup.line[inside], fit, top[inside], color="#FFD84D", alpha=0.5, linewidth=0, zorder=0.4)
    panel.curve(x[weighed, 0], y[weighed], _WEIGHED)
    panel.curve(query, fit, _AT_THE_QUERY, label="the fit there", zorder=6)


def _draw_fit_and_window(panel: Panel, setup: Setup, cell: Cell, queries: list[float], title: str) -> None:
    setup.scatter(panel, cell, title)
    fine = setup.across(np.linspace(0, 1, 2001))
    panel.curve(fine, setup.fit(cell, fine), FIT, linewidth=2)
    for query in queries:
        fit = float(setup.fit(cell, np.array([query]))[0])
        if cell.kernel or isinstance(cell.method, NearestNeighbours):
            _lay_window(panel, setup, cell, query, fit)


def bell_curves(setup: Setup) -> Sheet:
    cells, captions = setup.study.cells, setup.options["captions"]
    queries = [setup.across(values.number("figure.centres", value)) for value in setup.options["centres"]]
    if len(captions) != len(cells):
        captions = _widths_in_words(setup)
    with setup.sheet(len(cells), ("n", "sigma", "kernel")) as sheet:
        for panel, cell, caption in zip(sheet.panels, cells, captions, strict=True):
            _draw_fit_and_window(
                panel, setup, cell, queries, f"$h$ = {setup.kernel_and_h(cell)[1]:g}: {literal(caption)}"
            )
    return sheet


def _widths_in_words(setup: Setup) -> list[str]:
    """Each bandwidth against the one whose fit to this sample is nearest the truth."""
    first, shown = setup.study.cells[0], [setup.kernel_and_h(cell)[1] for cell in setup.study.cells]
    tried = [*shown, *(np.ptp(setup.line) * np.geomspace(1e-3, 3, 50)).tolist()]
    places = first.domain.whole.typical_points(400)
    truth = setup.truth(first, places)
    errors = np.array([np.mean((setup.fit(first._replace(tuning=h), places) - truth) ** 2) for h in tried])
    best = tried[int(errors.argmin())]
    return [
        "about right" if error <= _NEAR_THE_BEST * errors.min() else "too narrow" if h < best else "too wide"
        for h, error in zip(shown, errors, strict=False)
    ]


def neighbours(setup: Setup) -> Sheet:
    with setup.sheet(len(setup.study.cells), ("n", "sigma", "kernel")) as sheet:
        for panel, cell in zip(sheet.panels, setup.study.cells, strict=True):
            _draw_fit_and_window(panel, setup, cell, [setup.point(cell)], method_title(cell))
    return sheet


def weighted_neighbour_fit(setup: Setup, k: int, queries: Floats) -> Floats:
    """The kernel's weights, kept for the k nearest observations alone."""
    cell = setup.study.cells[0]
    (x, y), (kernel, h) = setup.sample(cell), setup.kernel_and_h(cell)
    distances = np.abs(queries[:, None] - x[:, 0])
    nearest = np.argsort(distances, axis=1)[:, :k]
    near = np.take_along_axis(distances, nearest, axis=1) / h
    weights = kernel.relative(near, near[:, :1])
    with np.errstate(invalid="ignore"):
        return (weights * y[nearest]).sum(axis=1) / weights.sum(axis=1)


def weighted_neighbours(setup: Setup) -> Sheet:
    cell = setup.study.cells[0]
    setup.need(isinstance(cell.method, LocalRegression) and cell.method.degree == 0, "estimator=nw")
    setup.need(cell.n <= 5000, "n up to 5000")
    asked = [values.whole(1, 10**7)("figure.k", value) for value in setup.options["k"]]
    ks, query, x = [*(k for k in asked if k < cell.n), cell.n], setup.point(cell), setup.sample(cell)[0][:, 0]
    setup.need(len(ks) <= MOST_PANELS, f"at most {MOST_PANELS - 1} values of figure.k")
    fine = setup.across(np.linspace(0, 1, 2001))
    of_the_kernel = setup.fit(cell, fine)
    with setup.sheet(len(ks), ("n", "sigma", "kernel", "bandwidth")) as sheet:
        for panel, k in zip(sheet.panels, ks, strict=True):
            fit, radius = weighted_neighbour_fit(setup, k, fine), np.sort(np.abs(x - query))[k - 1]
            setup.scatter(panel, cell, f"$k$ = $n$ = {k}" if k == cell.n else f"$k$ = {k}")
            gap = round(np.nanmax(np.abs(fit - of_the_kernel)), 10)
            panel.remark = f"greatest gap from kernel regression: {gap:.2g}"
            panel.curve(fine, of_the_kernel, _KERNEL_FIT)
            panel.curve(fine, fit, FIT, linewidth=1.8, label="weighted neighbours")
            (at_query,) = weighted_neighbour_fit(setup, k, np.array([query]))
            _lay_window(panel, setup, cell, query, at_query, radius)
    return sheet


def boundary(setup: Setup) -> Sheet:
    cells, query = setup.study.cells, setup.across(values.number("figure.query", setup.options["query"][0]))
    setup.need(setup.distinct("at") == ["average"], "at=average")
    with setup.sheet(len(cells) + 2, ("n", "sigma", "kernel")) as sheet:
        *of_fits, of_weights, of_bias = sheet.panels
        of_weights.axes("$x_i$", "weight $w(x, x_i)$")
        of_weights.ax.set_title(f"Weights at $x$ = {query:g}")
        of_bias.axes("$x$", "bias")
        of_bias.ax.set_title("Bias along $x$")
        of_bias.ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
        for position, (panel, cell) in enumerate(zip(of_fits, cells, strict=True)):
            _draw_fit_and_window(panel, setup, cell, [query], method_title(cell))
            _draw_local_fit(panel, setup, cell, query)
            style = level_style(2 * position + 1) | {"label": method_title(cell)}
            points, weights = setup.result.pointwise_of([position]), setup.weights(cell, query)
            error = np.sqrt(points["variance_design"].clip(lower=0) / setup.study.replicates)
            of_bias.curve(points["x1"], points["mean_fit"] - points["true_value"], style, error)
            used = np.abs(weights) > 1e-4 * np.abs(weights).max()
            draw_weights(of_weights, setup.sample(cell)[0][used, 0], weights[used], style)
        of_weights.rule(QUERY, x=query)
        of_weights.ax.locator_params("x", nbins=5)
    return sheet


def _draw_local_fit(panel: Panel, setup: Setup, cell: Cell, query: float) -> None:
    """The polynomial that is fitted in the window, of which only the value at the query is kept."""
    if not isinstance(cell.method, LocalRegression) or cell.method.ridge or cell.method.kernel.goes_negative:
        return
    x, y = setup.sample(cell)
    weights = _heights(setup, cell, query, x[:, 0])
    inside = setup.line[_heights(setup, cell, query, setup.line) > _FAINT]
    if np.count_nonzero(weights > _FAINT) > cell.method.degree:
        coefficients = np.polyfit(x[:, 0] - query, y, cell.method.degree, w=np.sqrt(weights))
        panel.curve(inside, np.polyval(coefficients, inside - query), _LOCAL_FIT)
