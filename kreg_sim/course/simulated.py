"""Figures of simulated error."""

import numpy as np

from kreg_sim.analysis.rates import populated
from kreg_sim.config import values
from kreg_sim.course.fits import QUERY, draw_weights
from kreg_sim.course.setup import MOST_PANELS, Setup, method_title
from kreg_sim.methods.local import LocalRegression
from kreg_sim.reporting.figures.canvas import BIAS, FIT, FLOOR, GREY, TEST_ERROR, VARIANCE, Panel, level_style, literal
from kreg_sim.reporting.figures.facets import levels, spelled, with_levels
from kreg_sim.reporting.figures.optima import against_p, draw_best, draw_split
from kreg_sim.reporting.figures.sweeps import BEST, THEORY
from kreg_sim.smoothing.rules.criteria import scores

_BOUND = {"color": "#332288", "linestyle": (0, (6, 1.2, 1, 1.2)), "label": r"bound $\sigma^2 + C_1 h^2 + C_2/(n h^p)$"}


def _needs_bandwidths(setup: Setup) -> None:
    tunings = setup.distinct("tuning")
    setup.need(len(tunings) > 2 and all(isinstance(h, float) for h in tunings), "three or more numbers for bandwidth")


def _truth_title(setup: Setup, position: int) -> str:
    labels = setup.study.cells[position].labels()
    return literal(spelled({key: value for key, value in labels.items() if key.split(".")[0] == "truth"}, brief=True))


def tradeoff(setup: Setup) -> list[Panel]:
    _needs_bandwidths(setup)
    rows, best = setup.result.summary.sort_values("bandwidth"), setup.result.best.iloc[0]
    h, floor = rows["bandwidth"], rows["noise_variance"].iloc[0]
    bound = floor + rows["bias2_bound"] + rows["variance_bound"]
    with setup.sheet(1, ("truth", "n", "sigma", "kernel", "at")) as panels:
        (panel,) = panels
        panel.axes("bandwidth", "squared error", log="x")
        panel.rule(FLOOR, y=floor)
        for name, style in (("bias2", BIAS), ("variance", VARIANCE), ("test_error", TEST_ERROR)):
            panel.curve(h, rows[name], style, rows[f"{name}_se"])
        panel.curve(
            best["best_bandwidth"],
            floor + best["best_mse"],
            BEST,
            label=f"least test error, $h$ = {best['best_bandwidth']:.2g}",
        )
        if np.isfinite(where := best["bandwidth_bound"]):
            # Each term of the bound is a power of h, so this is exact.
            least = floor + sum(
                np.exp(np.interp(np.log(where), np.log(h), np.log(rows[f"{part}_bound"])))
                for part in ("bias2", "variance")
            )
            panel.curve(h, bound, _BOUND)
            if h.min() <= where <= h.max():
                panel.curve(
                    where,
                    least,
                    BEST,
                    color=_BOUND["color"],
                    marker="D",
                    markersize=7,
                    label=f"least bound, $h$ = {where:.2g}",
                )
        panel.ax.set_ylim(0, 1.7 * np.nanmax([rows["test_error"].min(), bound.min()]))
    return panels


def cross_validation(setup: Setup) -> list[Panel]:
    _needs_bandwidths(setup)
    with setup.sheet(len(setup.distinct("truth")), ("n", "sigma", "kernel")) as panels:
        for panel, best in zip(panels, setup.result.bests, strict=True):
            cell, rows = setup.study.cells[best.position], setup.result.summary.loc[best.positions]
            method, h, (x, y) = cell.method, rows["bandwidth"].to_numpy(), setup.sample(cell)
            setup.need(isinstance(method, LocalRegression), "a local polynomial estimator")
            assert isinstance(method, LocalRegression)
            cv = scores("cv", method.smoother, x, y - y.mean(), h)
            training = [np.mean((y - setup.fit(setup.study.cells[i], x)) ** 2) for i in best.positions]
            panel.axes("bandwidth", "squared error", log="xy")
            panel.rule(FLOOR, y=rows["noise_variance"].iloc[0])
            panel.curve(h, training, level_style(1), label="training error")
            panel.curve(h, cv, level_style(0), label="cross-validation")
            panel.curve(h, rows["test_error"], TEST_ERROR, rows["test_error_se"], label="true test error")
            panel.curve(h[cv.argmin()], cv.min(), BEST, color=FIT["color"], label="least cross-validation")
            panel.curve(
                rows["bandwidth"][best.position],
                rows["test_error"].min(),
                BEST,
                marker="D",
                markersize=7,
                label="least test error",
            )
            panel.ax.set_title(_truth_title(setup, best.position))
    return panels


def boundary(setup: Setup) -> list[Panel]:
    query = setup.across(values.number("figure.query", setup.options["query"][0]))
    setup.need(setup.distinct("at") == ["average"], "at=average")
    with setup.sheet(2, ("n", "sigma", "kernel")) as panels:
        left, right = panels
        left.axes("$x_i$", "weight $w(x, x_i)$")
        right.axes("$x$", "bias")
        left.ax.set_title(f"Weights at $x$ = {query:g}")
        right.ax.set_title("Bias along $x$")
        right.ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
        for position, cell in enumerate(setup.study.cells):
            style = level_style(position) | {"label": method_title(cell)}
            points, weights = setup.result.pointwise_of([position]), setup.weights(cell, query)
            error = np.sqrt(points["variance_design"].clip(lower=0) / setup.study.replicates)
            right.curve(points["x1"], points["mean_fit"] - points["true_value"], style, error)
            used = np.abs(weights) > 1e-4 * np.abs(weights).max()
            draw_weights(left, setup.sample(cell)[0][used, 0], weights[used], style)
        left.rule(QUERY, x=query)
        left.ax.locator_params("x", nbins=5)
    return panels


def rates(setup: Setup) -> list[Panel]:
    _needs_bandwidths(setup)
    summary, best = setup.result.summary, setup.result.best
    rows = summary[(summary["n"] == summary["n"].max()) & populated(summary)]
    rows = with_levels(rows, [], [f"p = {p}" for p in rows["p"]])
    best = with_levels(best, [], [f"p = {p}" for p in best["p"]]).sort_values("p", kind="stable")
    rows["position"] = rows["p"].map(dict(zip(best["p"], best["position"], strict=True)))
    with setup.sheet(3, ("truth", "sigma", "kernel", "at")) as panels:
        variance, bandwidth, error = panels
        variance.axes("bandwidth", "variance from noise", log="xy")
        for line, style in levels(rows, "bandwidth"):
            variance.curve(line["bandwidth"], line["variance_noise"], style, line["variance_noise_se"])
            variance.curve(
                line["bandwidth"],
                line["variance_theory"],
                THEORY,
                label="asymptotic theory",
                series=f"{style['label']}, theory",
            )
        variance.ax.set_title(rf"Variance $\propto 1/(n h^p)$, at $n$ = {summary['n'].max()}")
        draw_best(bandwidth, best, "n", "best_bandwidth", "best bandwidth $h$", "bandwidth_theory")
        draw_best(error, best, "n", "best_mse", "least mse", "mse_theory")
        bandwidth.ax.set_title("The best bandwidth")
        error.ax.set_title("The least error")
    return panels


def curse(setup: Setup) -> list[Panel]:
    dimensions = [values.whole(1, 1000)("figure.dimensions", value) for value in setup.options["dimensions"]]
    setup.need(len(dimensions) <= MOST_PANELS, f"at most {MOST_PANELS} values of figure.dimensions")
    truths, fraction, summary = setup.distinct("truth"), np.linspace(0, 1, 201) ** 3 * 0.7, setup.result.summary
    with setup.sheet(1 + len(truths)) as panels:
        panels[0].axes("fraction $f$ of the data", "edge length $f^{1/p}$")
        panels[0].ax.set(title="A cube that holds a fraction of the data", ylim=(0, 1))
        for position, p in enumerate(dimensions):
            panels[0].curve(fraction, fraction ** (1 / p), level_style(position), marker="", label=f"$p$ = {p}")
        for panel, truth in zip(panels[1:], truths, strict=True):
            positions = [i for i, cell in enumerate(setup.study.cells) if cell.truth == truth]
            draw_split(panel, summary.loc[positions], setup.result, log="")
            panel.ax.set_title(f"{method_title(setup.study.cells[positions[0]])}\n{literal(truth.name)}")
    return panels


def additive(setup: Setup) -> list[Panel]:
    setup.need(len(setup.distinct("p")) > 1, "two or more values of p")
    truths, rows = setup.distinct("truth"), against_p(setup.result)
    with setup.sheet(len(truths), sharey=True) as panels:
        for panel, truth in zip(panels, truths, strict=True):
            own = rows[[setup.study.cells[i].truth == truth for i in rows["cell"]]]
            draw_best(panel, own, "p", "best_mse", "least mse")
            share = truth.arguments.get("share")
            panel.ax.set_title(
                _truth_title(setup, own["cell"].iloc[0])
                if share is None
                else f"{share:.0%} of the variance is interaction"
            )
    return panels
