"""Claims about what a kernel fit is."""

import numpy as np

from kreg_sim.api import run
from kreg_sim.course.claims.evidence import (
    ROUNDING,
    Claim,
    Evidence,
    Keys,
    course_setup,
    is_below,
    setting_words,
    verdict_if,
    weakest,
)
from kreg_sim.course.gallery import draw_figure
from kreg_sim.course.windows import weighted_neighbour_fit
from kreg_sim.reporting.words import listed, option_words, times
from kreg_sim.smoothing.smoothed import Samples


def _linear_smoothers(keys: Keys) -> Evidence:
    setup = course_setup("weights", keys)
    queries, gaps, sums = setup.across(np.linspace(0, 1, 11)), [], []
    for cell in setup.study.cells:
        weights = np.array([setup.weights(cell, query) for query in queries])
        gaps.append(np.abs(weights @ setup.sample(cell)[1] - setup.fit(cell, queries)).max())
        sums.append(np.abs(weights.sum(axis=1) - 1).max())
    return Evidence(
        f"{setting_words(setup, 'truth', 'n', 'sigma')}. Each weight is found without y, as the fit to a response that "
        "is 1 at one observation and 0 at the others.",
        f"At {len(queries)} queries, the weights times y differ from the fit by at most {max(gaps):.0e}, "
        f"and their sum differs from 1 by at most {max(sums):.0e}.",
        verdict_if(max(*gaps, *sums) < ROUNDING),
        draw_figure(setup),
    )


def _kernels(keys: Keys) -> Evidence:
    setup, step = course_setup("kernels", keys), 1e-4
    u = step * (np.arange(-100_000, 100_000) + 0.5)
    integrals, leanings = {}, []
    for cell in setup.study.cells:
        kernel, h = setup.kernel_and_h(cell)
        integrals[option_words("kernel", kernel.name)] = kernel(u).sum() * step
        # On evenly spread data, a symmetric kernel leaves no odd function in the fit at the centre.
        odd = Samples.single(h * u[:, None], np.array([np.sign(u), u]))
        leanings.append(np.abs(cell.method.smooth(odd, np.zeros((1, 1)), [h]).fit).max())
    return Evidence(
        f"The integral is a sum over steps of {step:g}, from u = -10 to 10.",
        f"It is {listed(f'{value:.6f} for {name}' for name, value in integrals.items())}. The weight to the left of "
        f"a query differs from that to its right by at most {max(leanings):.0e}.",
        verdict_if(max(leanings) < ROUNDING and all(abs(value - 1) < 1e-6 for value in integrals.values())),
        draw_figure(setup),
    )


def _weighted_neighbours(keys: Keys) -> Evidence:
    setup = course_setup("weighted_neighbours", keys)
    cell, k = setup.study.cells[0], int(setup.options["k"][0])
    coarse, fine = (setup.across(np.linspace(0, 1, count)) for count in (1001, 10_001))
    gap = np.abs(weighted_neighbour_fit(setup, cell.n, coarse) - setup.fit(cell, coarse)).max()
    # The largest step of a smooth curve shrinks with the grid's, and a jump stays.
    smooth = [np.abs(np.diff(setup.fit(cell, grid))).max() for grid in (coarse, fine)]
    jumpy = [np.abs(np.diff(weighted_neighbour_fit(setup, k, grid))).max() for grid in (coarse, fine)]
    return Evidence(
        setting_words(setup, "truth", "n", "sigma", "kernel", "bandwidth") + ".",
        f"At k = n the two fits differ by at most {gap:.0e}. On a grid ten times as fine, "
        f"the kernel fit's largest step goes from {smooth[0]:.2g} to {smooth[1]:.2g}; "
        f"that of {k} neighbours goes from {jumpy[0]:.2g} to {jumpy[1]:.2g}.",
        verdict_if(gap < ROUNDING and smooth[1] < smooth[0] / 5 and jumpy[1] > jumpy[0] / 2),
        draw_figure(setup),
    )


def _kernel_or_bandwidth(keys: Keys) -> Evidence:
    steps_to_triple = 6
    grid = 0.005 * 3 ** (np.arange(28) / steps_to_triple)
    result = run({"kernel": ["gaussian", "epanechnikov", "box"], "n": 500, "bandwidth": grid} | keys)
    mse, least = result.measured.of("mse"), np.array([best.mse for best in result.bests])
    by_kernel = least[least[:, 0].argmax()] / least[least[:, 0].argmin()]
    by_bandwidth = []
    for best in result.bests:
        place = best.positions.index(best.position)
        sides = np.clip([place - steps_to_triple, place + steps_to_triple], 0, len(best.positions) - 1)
        by_bandwidth += [mse[best.positions[side]] / mse[best.position] for side in sides]
    costs = np.array(by_bandwidth)
    return Evidence(
        setting_words(result, "truth", "n", "sigma", "at") + ".",
        f"Each at its best h, the worst kernel has {times(by_kernel[0])} the mse of the best. An h that is three times "
        f"too small or too large gives from {times(costs[:, 0].min())} to {times(costs[:, 0].max())} the least mse.",
        weakest([is_below(by_kernel, 1.15), is_below(-costs, -1.5)]),
        result.plot("methods"),  # type: ignore[arg-type]
    )


CLAIMS = {
    1: Claim(
        "Kernel regression, nearest neighbours and linear regression are linear smoothers, and kernel weights sum to 1",
        "fit(x) = Σ w(x, xᵢ) yᵢ, with weights that do not depend on y, and Σ w(x, xᵢ) = 1",
        "both differences are below 1e-9",
        _linear_smoothers,
    ),
    2: Claim(
        "The three kernels are symmetric and integrate to 1",
        "K(−u) = K(u) and ∫ K(u) du = 1, for the box ½, the Gaussian exp(−u²/2) / √(2π) and Epanechnikov's ¾ (1 − u²)",
        "each integral is within 1e-6 of 1, and the sides differ by less than 1e-9",
        _kernels,
    ),
    3: Claim(
        "Kernel regression is weighted nearest neighbours with k = n, and is smooth where their fit jumps",
        "fit(x) = Σ Kᵢ yᵢ / Σ Kᵢ over the k nearest, with Kᵢ = K((xᵢ − x) / h)",
        "the fits differ by less than 1e-9, the kernel's step falls over fivefold, and the other by less than half",
        _weighted_neighbours,
    ),
    4: Claim(
        "The kernel matters little, and the bandwidth a lot",
        "the least mse is proportional to (R(K)² μ₂(K))^(2/5) in the interior, which barely differs between kernels",
        "the kernel costs less than 15%, and the wrong h more than 50%",
        _kernel_or_bandwidth,
    ),
}
