"""Claims about several dimensions."""

import numpy as np

from kreg_sim.api import run
from kreg_sim.course.claims.evidence import Claim, Evidence, Keys, course_setup, is_below, setting_words, weakest
from kreg_sim.course.gallery import draw_figure
from kreg_sim.reporting.figures.canvas import sheet_of
from kreg_sim.reporting.figures.styles import level_style
from kreg_sim.reporting.words import heading, listed, times
from kreg_sim.smoothing.monomials import term_count
from kreg_sim.study import grouped

_FEW_DIMENSIONS = 3


def _rates(keys: Keys) -> Evidence:
    setup = course_setup("rates", {"p": [1, 2, 3], "bandwidth": "geomspace(0.04,0.5,22)"} | keys)
    rates, found = setup.result.rates, []
    of_variance = (rates["quantity"] == "variance_noise") & (rates["n"] == rates["n"].max())
    rates = rates[of_variance | rates["quantity"].isin(["best_bandwidth", "best_mse"])]
    for (quantity, against), rows in rates.groupby(["quantity", "against"], sort=False):
        slopes, expected = listed(rows["slope"].map("{:.2f}".format)), listed(rows["expected"].map("{:.2f}".format))
        found.append(f"{heading(quantity)} against {heading(against)} has slopes {slopes} (expected {expected})")
    return Evidence(
        f"{setting_words(setup, 'truth', 'sigma', 'kernel', 'at')}: a kink, where bias² does go as h².",
        f"At p = {listed(map(str, setup.distinct('p')))}: {'; '.join(found)}.",
        weakest(rates["verdict"]),
        draw_figure(setup),
    )


def _additive(keys: Keys) -> Evidence:
    setup = course_setup("variance", keys)
    cells, variance = setup.study.cells, setup.result.measured.of("variance")
    methods = grouped(cells, lambda cell: cell.estimator.name)
    kernel, additive = (
        variance[methods[name][-1]] / variance[methods[name][0]] for name in ("local_linear", "additive")
    )
    low, high = setup.distinct("p")[0], setup.distinct("p")[-1]
    return Evidence(
        f"{setting_words(setup, 'truth', 'n', 'sigma', 'bandwidth', 'at')}. Both fit local lines, at the same h.",
        f"From p = {low} to {high}, the whole variance of local linear regression grows {times(kernel[0])}, "
        f"and that of the additive model {times(additive[0])}.",
        weakest([is_below(additive, 2 * high / low), is_below(additive / kernel, 0.1)]),
        draw_figure(setup),
    )


def _polynomials(keys: Keys) -> Evidence:
    own = {"truth": "additive", "estimator": "polynomial", "n": 400, "p": [1, 2, 3, 4, 5], "degree": [0, 1, 2, 3, 4, 5]}
    result = run(own | {"replicates": 64} | keys)
    mse, on_a_line = result.measured.of("mse"), result.bests[0]
    place, degree = on_a_line.positions.index(on_a_line.position), int(result.best["degree"][0])
    # Its error over that of a plane, which is the second degree of each grid.
    ratios = np.array([mse[best.positions[place]] / mse[best.positions[1]] for best in result.bests])
    dimensions, setting = result.best["p"].to_numpy(), setting_words(result, "truth", "n", "sigma")
    with sheet_of("A global polynomial's error at each degree", setting, 1) as sheet:
        (panel,) = sheet.panels
        panel.axes("degree", "mse", log="y", ticks=result.summary["degree"])
        for position, (p, rows) in enumerate(result.summary.groupby("p")):
            terms = f"p = {p}, {term_count(p, int(rows['degree'].max()))} terms"
            style = level_style(position) | {"label": f"p = {p}"}
            panel.curve(rows["degree"], rows["mse"], style, rows["mse_se"], end_label=terms)
    return Evidence(
        f"{setting}. On a line the best degree is {degree}, which has "
        f"{listed(str(term_count(p, degree)) for p in dimensions)} terms at p = {listed(map(str, dimensions))}.",
        f"Its mse over that of a plane is {listed(f'{ratio:.2g}' for ratio in ratios[:, 0])}.",
        weakest([is_below(ratios[dimensions <= _FEW_DIMENSIONS], 1.0), is_below(-ratios[-1], -1.0)]),
        sheet,
        f"A lower degree may still serve: the best at p = {dimensions[-1]} is {result.best['degree'].iloc[-1]:.0f}. "
        "What grows is the cost of choosing wrongly.",
    )


CLAIMS = {
    11: Claim(
        "In p dimensions the variance suffers, and the best h and error follow",
        "variance ∝ 1 / (n hᵖ), so the best h ∝ n^(−1/(2+p)) and the least mse ∝ n^(−2/(2+p))",
        "every slope's interval is within its tolerance of the expected one, and rules out the rival laws",
        _rates,
    ),
    12: Claim(
        "An additive model does not suffer that variance",
        "its variance goes as p / (n h), in place of 1 / (n hᵖ)",
        "its variance grows less than twice as fast as p, and less than a tenth as much as the kernel fit's",
        _additive,
    ),
    13: Claim(
        "A global polynomial is hard to choose beyond about three dimensions",
        "degree d has (p + d)! / (p! d!) terms, and each adds at least σ² / n of variance",
        "the degree that the curve needs beats a plane up to p = 3, and loses to it in the highest dimension",
        _polynomials,
    ),
}
