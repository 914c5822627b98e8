"""Sweeps of the spline and the polynomial, and the coverage study, against loops on the same draws. Needs nprobust."""

import time

import numpy as np
from scipy import linalg, optimize
from scipy.interpolate import BSpline
from threadpoolctl import threadpool_limits

import kreg_sim


def seconds(function, *arguments, **keys):
    started = time.perf_counter()
    result = function(*arguments, **keys)
    return time.perf_counter() - started, result


def polynomial_script(x, truth, queries, degrees):
    """One QR serves every degree."""
    basis, at = (np.polynomial.legendre.legvander(2 * points - 1, max(degrees)) for points in (x, queries))
    q, r = linalg.qr(basis, mode="economic", check_finite=False)
    at = linalg.solve_triangular(r, at.T, trans="T", check_finite=False)
    return np.cumsum(at * (truth @ q)[:, None], axis=0)[degrees], np.cumsum(at**2, axis=0)[degrees]


def spline_script(x, truth, queries, dfs):
    """Demmler and Reinsch's basis serves every df. As in R, it has 100 knots, so is close and not exact."""
    knots = np.concatenate([[x.min()] * 3, np.quantile(x, np.linspace(0, 1, 100)), [x.max()] * 3])
    basis, at = (BSpline.design_matrix(points, knots, 3, extrapolate=True).toarray() for points in (x, queries))
    nodes = (knots[3:-4, None] + np.diff(knots[3:-3])[:, None] * (0.5 + np.array([-0.5, 0.5]) / np.sqrt(3))).ravel()
    bends = (
        BSpline(knots, np.eye(basis.shape[1]), 3)(nodes, 2) * np.sqrt(np.repeat(np.diff(knots[3:-3]), 2) / 2)[:, None]
    )
    strengths, vectors = linalg.eigh(bends.T @ bends, basis.T @ basis)
    strengths[:2] = 0
    logs = [
        optimize.brentq(lambda log, df=df: (1 / (1 + np.exp(log) * strengths)).sum() - df, -40, 20, xtol=1e-8)
        for df in dfs
    ]
    shrinking, at = 1 / (1 + np.exp(logs)[:, None] * strengths), at @ vectors
    return (shrinking * (truth @ basis @ vectors)) @ at.T, shrinking**2 @ at.T**2


def sweep(estimator, key, values, script, n, replicates=256):
    keys = {"estimator": estimator, key: values, "n": n, "jobs": 1}
    kreg_sim.run(replicates=4, **keys)
    ours, result = seconds(kreg_sim.run, replicates=replicates, **keys)

    def loop():
        rng, total = np.random.default_rng(0), 0
        for _ in range(replicates):
            x, queries = rng.random(n), (np.arange(200) + rng.random(200)) / 200
            fits, variances = script(x, np.sin(2 * np.pi * x), queries, values)
            total += ((fits - np.sin(2 * np.pi * queries)) ** 2 + 0.25 * variances).mean(axis=1)
        return total / replicates

    theirs, mse = seconds(loop)
    least = f"least mse {result.best['mse'][0]:.4g}, its {mse.min():.4g}"
    print(f"{estimator}, n={n}: {theirs / ours:.1f} times the script; {least}")


def coverage(loops=40, checked=2000):
    from nprobust import lprobust

    kreg_sim.run("calonico", replicates=4)
    ours, result = seconds(kreg_sim.run, "calonico", jobs=1)
    table = result.summary[result.summary["interval"] == "robust"]
    points, bandwidths = table["at"].unique().astype(float), table["bandwidth"].unique()
    truth = result.study.cells[0].true_function.function(points[:, None])

    def covered(count, bandwidths):
        hits = []
        for data in (result.data(0, replicate) for replicate in range(count)):
            fits = np.array(
                [lprobust(data["y"].values, data["x1"].values, eval=points, h=h).Estimate for h in bandwidths]
            )
            hits.append(np.abs(fits[..., 5] - truth) <= 1.96 * fits[..., 7])
        return np.mean(hits, axis=0)

    theirs, _ = seconds(covered, loops, bandwidths)
    ratio = theirs * result.study.replicates / loops / ours
    print(f"coverage study: {ours:.1f} s, {ratio:.0f} times a loop over nprobust")
    for h, row in zip(bandwidths[4::4], covered(checked, bandwidths[4::4]), strict=True):
        own = table[table["bandwidth"] == h]
        print(f"h={h:.2f}: ours {own['coverage'].round(3).tolist()}, se {own['coverage_se'].max():.3f}")
        print(f"    nprobust {row.round(3).tolist()}")


if __name__ == "__main__":
    with threadpool_limits(1):
        for n in (200, 2000):
            sweep("spline", "df", np.geomspace(2.5, 30, 15).tolist(), spline_script, n)
            sweep("polynomial", "degree", list(range(16)), polynomial_script, n, replicates=2048)
        coverage()
