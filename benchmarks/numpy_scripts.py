"""The peers that are hardest to beat: what a careful user writes in NumPy."""

from itertools import combinations_with_replacement

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist

from kreg_sim.config.build import build_study
from kreg_sim.simulation.draws import DESIGN, FRESH_NOISE, NOISE
from kreg_sim.simulation.planning import plan_blocks
from kreg_sim.simulation.sets import set_of

EXPONENTS = {"epanechnikov": 1, "biweight": 2, "triweight": 3, "triangular": 1, "tricube": 3}


def distances_for(kernel, squares):
    """The power of the distance that the kernel needs, taken once, and that power."""
    if kernel == "gaussian":
        return squares - squares.min(axis=1, keepdims=True), 2
    if kernel in ("epanechnikov", "biweight", "triweight", "box"):
        return squares, 2
    return (squares * np.sqrt(squares), 3) if kernel == "tricube" else (np.sqrt(squares), 1)


def fill_weights(kernel, distances, scale, w):
    """The kernel at distances / scale, in place and up to a constant."""
    if callable(kernel):
        w[:] = kernel(distances / scale)
    elif kernel == "box":
        np.less_equal(distances, scale, out=w)
    elif kernel in EXPONENTS:
        np.subtract(scale, distances, out=w)
        np.maximum(w, 0, out=w)
        if EXPONENTS[kernel] > 1:
            w *= w if EXPONENTS[kernel] == 2 else w * w
    elif kernel == "cosine":
        np.multiply(distances, np.pi / 2 / scale, out=w)
        inside = w < np.pi / 2
        np.cos(w, out=w, where=inside)
        w *= inside
    else:
        np.multiply(distances, -{"gaussian": 0.5, "silverman": 0.5**0.5}.get(kernel, 1) / scale, out=w)
        wave = np.sin(np.pi / 4 - w) if kernel == "silverman" else None
        np.maximum(w, -200, out=w)  # exp is slow where it underflows.
        np.exp(w, out=w)
        if kernel == "silverman":
            w *= wave
        elif kernel != "gaussian":
            w /= np.square(1 + w) if kernel == "logistic" else 1 + w * w


class Polynomials:
    def __init__(self, p, degree):
        self.terms = [t for d in range(2 * degree + 1) for t in combinations_with_replacement(range(p), d)]
        self.position = {term: i for i, term in enumerate(self.terms)}
        basis = [term for term in self.terms if len(term) <= degree]
        self.size = len(basis)
        self.gram = np.array([[self.position[tuple(sorted(a + b))] for b in basis] for a in basis])

    def at(self, x):
        out, centred = np.ones((len(self.terms), len(x))), x.T - 0.5
        for i, term in enumerate(self.terms[1:], 1):
            np.multiply(out[self.position[term[:-1]]], centred[term[-1]], out=out[i])
        return out


def local_fits(x, y, variances, queries, bandwidths, kernel, polynomials):
    """Fits and variances (bandwidths, queries): distances once, weights in place, one product per bandwidth."""
    squares = cdist(queries, x, "sqeuclidean")
    (distances, power), w = distances_for(kernel, squares), np.empty(squares.shape)
    terms, at = polynomials.at(x), polynomials.at(queries)[: polynomials.size].T
    columns = np.concatenate([terms, terms[: polynomials.size] * y]).T
    noise_columns = None if variances is None else (terms * variances).T
    fits, spreads = np.zeros((2, len(bandwidths), len(queries)))
    nearest, constant = None, variances is not None and np.ptp(variances) == 0
    for k, h in enumerate(bandwidths):
        fill_weights(kernel, distances, h**power, w)
        sums = w @ columns
        if polynomials.size == 1:
            empty = sums[:, 0] == 0
            sums[empty, 0] = 1
            fits[k] = sums[:, 1] / sums[:, 0]
            if variances is not None:
                spreads[k] = (np.vecdot(w, w) if constant else np.square(w, out=w) @ variances) / sums[:, 0] ** 2
            if empty.any():
                nearest = squares.argmin(axis=1) if nearest is None else nearest
                fits[k, empty] = y[nearest[empty]]
                spreads[k, empty] = 0 if variances is None else variances[nearest[empty]]
            continue
        beta = np.linalg.solve(sums[:, polynomials.gram], at[:, :, None])[:, :, 0]
        fits[k] = np.vecdot(beta, sums[:, len(terms) :])
        if variances is not None:
            meat = (np.square(w, out=w) @ noise_columns)[:, polynomials.gram]
            spreads[k] = np.vecdot(beta, (meat @ beta[:, :, None])[:, :, 0])
    return fits, spreads


def neighbour_fits(x, y, queries, ks):
    squares = cdist(queries, x, "sqeuclidean")
    near = np.argpartition(squares, ks[-1] - 1, axis=1)[:, : ks[-1]]
    order = np.take_along_axis(near, np.take_along_axis(squares, near, 1).argsort(axis=1), 1)
    return (np.cumsum(y[order], axis=1)[:, ks - 1] / ks).T


def cv_bandwidth(x, y, kernel="gaussian", bounds=(1e-3, 1.0)):
    """Leave-one-out for Nadaraya-Watson under a bounded optimiser: the bandwidth and its score."""
    squares = cdist(x, x, "sqeuclidean")
    np.fill_diagonal(squares, 1e300)
    (distances, power), w = distances_for(kernel, squares), squares if kernel == "gaussian" else np.empty(squares.shape)
    columns = np.column_stack([np.ones(len(y)), y])

    def score(log_h):
        fill_weights(kernel, distances, np.exp(power * log_h), w)
        sums = w @ columns
        return np.mean((y - sums[:, 1] / sums[:, 0]) ** 2)

    found = minimize_scalar(score, bounds=np.log(bounds), method="bounded", options={"xatol": 1e-3})
    return np.exp(found.x), found.fun


def windowed_fit(x, y, queries, h, kernel):
    """Nadaraya-Watson on a line: sort once, then a window for each query."""
    order = np.argsort(x)
    x, y, fits = x[order], y[order], np.empty(len(queries))
    reach = 7 * h if kernel == "gaussian" else h
    for i, (query, low, high) in enumerate(
        zip(queries, *np.searchsorted(x, [queries - reach, queries + reach]), strict=True)
    ):
        w = x[low:high] - query
        w *= w
        if kernel == "gaussian":
            w *= -0.5 / h**2
            np.exp(w, out=w)
        else:
            np.subtract(h * h, w, out=w)
        fits[i] = w @ y[low:high] / w.sum()
    return fits


def study_script(keys):
    """A function of the number of replicates that gives the mse of each tuning, on the study's own draws."""
    study = build_study(None, keys)
    cell, tunings = study.cells[0], np.array([cell.tuning for cell in study.cells])
    design, noise = cell.design.part, cell.noise.part
    truth = cell.true_function.function
    block = plan_blocks(study)[0]
    streams = block.streams
    kernel = cell.kernel and (cell.kernel.function or cell.kernel.name)
    polynomials = Polynomials(cell.p, {"local_linear": 1, "local_quadratic": 2}.get(cell.estimator.name, 0))
    sampled = study.sample_noise or cell.selector

    def run(replicates):
        """The script measures the averages alone, and makes no pointwise table."""
        errors, squares, spreads, tests = np.zeros((4, len(tunings), block.drawn_points or 1))
        averages, current = [], None
        for replicate in range(replicates):
            if current != (current := set_of(replicate).number):
                queries, weights = (
                    block.region.draw(streams.for_points(current))[:2]
                    if block.region
                    else (block.shared_points, np.ones(1))
                )
                target = truth(queries)
            x = design.draw(streams.generator(replicate, DESIGN), cell.n, cell.p)
            y = truth(x) + (cell.sigma * noise.draw(streams.generator(replicate, NOISE), x) if sampled else 0)
            if cell.estimator.name == "knn":
                fits, spread = neighbour_fits(x, y, queries, tunings), 1 / tunings[:, None]
            elif cell.estimator.name == "linear":
                rows, at = np.column_stack([np.ones(cell.n), x]), np.column_stack([np.ones(len(queries)), queries])
                beta = np.linalg.solve(rows.T @ rows, at.T)
                fits, spread = (y @ rows @ beta)[None], np.vecdot(at, beta.T)
            else:
                bandwidths = [cv_bandwidth(x, y, kernel)[0]] if cell.selector else tunings
                fits, spread = local_fits(
                    x, y, None if sampled else noise.variance(x), queries, bandwidths, kernel, polynomials
                )
            fits -= target
            errors += fits
            squares += fits**2
            spreads += spread
            averages.append((fits**2 + cell.sigma**2 * spread) @ weights)
            if sampled:
                tests += (fits - cell.sigma * noise.draw(streams.generator(replicate, FRESH_NOISE), queries)) ** 2
        return np.mean(averages, axis=0), np.std(averages, axis=0)

    return run
