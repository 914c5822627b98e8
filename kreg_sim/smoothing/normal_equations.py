"""Local polynomial fits from kernel sums, with an estimate of what rounding did to each.

With b_i the terms at observation i, G = sum K_i b_i b_i' and beta = G^-1 e_0, the smoother's weights are
l_i = K_i beta' b_i. So the fit is beta' sum K_i b_i y_i, and its variance beta' (sum K_i^2 b_i b_i' s_i) beta.
"""

import numpy as np

from kreg_sim.arrays import Floats, Ints
from kreg_sim.compiled import LANES, compiled, inlined, item, lesser, load, magnitude, splat, store
from kreg_sim.smoothing.sums.request import EPSILON


@compiled
def solve_normal_equations(
    sums: Floats, products: Ints, penalties: Floats, targets: Floats, responses: int, variance_rows: Ints,
    variance_scale: float, is_signed: bool, out: Floats,
) -> None:  # fmt: skip
    """Fill the lines of `out`: the fits, the variances, as much of beta as there is room for, and last
    the squared relative error to expect.

    `sums` has the lines of G, then of each response, and the error last; `variance_rows` says where each
    variance's lines start. `penalties` (terms, fits) holds the ridge as a share of G_00, or is empty.
    `targets` (terms, fits) takes the place of e_0 if the basis is not centred on the query, or is empty.
    `is_signed` says that the kernel goes negative.
    """
    terms = len(products)
    given = sums, products, penalties, targets, responses, variance_rows, variance_scale, is_signed
    room = np.empty((2 * terms + 2, terms, LANES))
    if terms == 1:  # With the size known, the compiler removes every inner loop.
        _solve(np.int64(1), *given, room, out)
    else:
        _solve(terms, *given, room, out)


@inlined
def _solve(
    terms: int, sums: Floats, products: Ints, penalties: Floats, targets: Floats, responses: int, variance_rows: Ints,
    variance_scale: float, is_signed: bool, room: Floats, out: Floats,
) -> None:  # fmt: skip
    fits = sums.shape[1]
    first_response = products[-1, -1] + 1
    # G = L D L': `lower` holds L, `scaled` holds L D, and `inverse` holds 1 / D.
    lower, scaled, inverse, beta = room[:terms], room[terms:], room[2 * terms], room[2 * terms + 1]
    zero, one = splat(0.0), splat(1.0)
    for fit in range(0, fits, LANES):
        weight = load(sums, fit)
        # Minus the largest size on the diagonal of G, and minus that of a step in its factoring.
        softness = least = least_step = zero
        for i in range(terms):
            value = zero
            for j in range(i + 1):
                value = load(sums, item(products, i * terms + j) * fits + fit)
                if i == j:
                    least = lesser(least, zero - magnitude(value))
                    if len(penalties):
                        value += weight * load(penalties, i * fits + fit)
                for k in range(j):
                    value -= load(lower, (i * terms + k) * LANES) * load(scaled, (j * terms + k) * LANES)
                if j < i:
                    store(scaled, (i * terms + j) * LANES, value)
                    store(lower, (i * terms + j) * LANES, value * load(inverse, j * LANES))
            if is_signed:  # A small pivot then makes later rows far larger than G, and their rounding with them.
                for k in range(i):
                    at = (i * terms + k) * LANES
                    least_step = lesser(least_step, zero - magnitude(load(lower, at) * load(scaled, at)))
            store(inverse, i * LANES, one / value)
            softness += magnitude(load(inverse, i * LANES))
            value = load(targets, i * fits + fit) if len(targets) else one if i == 0 else zero
            for k in range(i):
                value -= load(lower, (i * terms + k) * LANES) * load(beta, k * LANES)
            store(beta, i * LANES, value)
        size = zero
        for i in range(terms - 1, -1, -1):
            value = load(beta, i * LANES) * load(inverse, i * LANES)
            for k in range(i + 1, terms):
                value -= load(lower, (k * terms + i) * LANES) * load(beta, k * LANES)
            store(beta, i * LANES, value)
            size += magnitude(value)
        for response in range(responses):
            value = zero
            for i in range(terms):
                value += load(beta, i * LANES) * load(sums, (first_response + response * terms + i) * fits + fit)
            store(out, response * fits + fit, value)
        # The squared size of the local polynomial, over `softness`. Positive weights keep it far smaller.
        spread = softness * least * least if is_signed else magnitude(weight)
        doubt = softness * (softness + size * size * spread)
        for variance in range(len(variance_rows)):
            value = zero
            for i in range(terms):
                part = zero
                for j in range(terms):
                    row = item(variance_rows, variance) + item(products, i * terms + j)
                    part += load(beta, j * LANES) * load(sums, row * fits + fit)
                value += load(beta, i * LANES) * part
            store(out, (responses + variance) * fits + fit, value)
            ratio = splat(variance_scale) * size * size / value
            doubt += ratio * ratio
        for line in range(responses + len(variance_rows), len(out) - 1):
            store(out, line * fits + fit, load(beta, (line - responses - len(variance_rows)) * LANES))
        error = load(sums, (len(sums) - 1) * fits + fit) - splat(2 * EPSILON) * lesser(least, least_step)
        store(out, (len(out) - 1) * fits + fit, error * error * doubt)
