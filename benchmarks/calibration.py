"""Whether standard errors and verdicts mean what they say. Each check prints what it measured.

python benchmarks/calibration.py [coverage | slopes | least_squares | careless | own_designs | required_n ...]

The true averages come from a plain loop that shares no code with the package.
"""

import sys
from collections import Counter

import numpy as np
from joblib import Parallel, delayed
from scipy.spatial.distance import cdist

import kreg_sim
from kreg_sim.config.catalog import load_catalog
from kreg_sim.smoothing.kernels import KERNELS

ERRORS = ["bias2", "variance", "mse"]


def uniform(rng, n, p):
    return rng.random((n, p))


def two_normals(rng, n, p):
    return rng.choice([-1, 1], (n, p)) + 0.6 * rng.standard_normal((n, p))


def sine(x):
    return np.sin(2 * np.pi * x).sum(axis=1) / np.sqrt(x.shape[1])


def step(x):
    return 1.0 * (x[:, 0] > 0.5)


def doppler(x):
    return (np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.05))).sum(axis=1) / np.sqrt(x.shape[1])


def slow_sine(x):
    return np.sin(2.5 * x).sum(axis=1) / np.sqrt(x.shape[1])


# A truth, a design, n, p, sigma and h. On the uniform design, both are run as built-ins.
SET_UPS = [
    (sine, uniform, 200, 1, 0.5, 0.04),
    (step, uniform, 400, 1, 0.1, 0.005),
    (doppler, uniform, 400, 1, 0.1, 0.005),
    (slow_sine, two_normals, 100, 1, 0.4, 0.155),
    (sine, uniform, 200, 3, 0.5, 0.12),
    (step, uniform, 200, 3, 0.1, 0.08),
    (doppler, uniform, 200, 3, 0.1, 0.1),
    (slow_sine, two_normals, 200, 3, 0.4, 0.4),
    (sine, uniform, 200, 10, 0.5, 0.25),
    (step, uniform, 200, 10, 0.1, 0.2),
    (doppler, uniform, 200, 10, 0.1, 0.3),
    (slow_sine, two_normals, 200, 10, 0.4, 1.0),
]


def true_averages(truth, design, n, p, sigma, h, pairs=20_000, points=400):
    """Gaussian Nadaraya-Watson on two samples at fresh points. The product of their errors has mean bias^2."""
    rng, rows = np.random.default_rng(12345), []
    for _ in range(pairs):
        at, errors, noise = design(rng, points, p), [], 0
        if design is uniform and p == 1:
            at = (np.arange(points)[:, None] + at) / points
        for _ in range(2):
            x = design(rng, n, p)
            squares = cdist(at, x, "sqeuclidean")
            w = np.exp(np.maximum((squares.min(axis=1, keepdims=True) - squares) / (2 * h * h), -300))
            w /= w.sum(axis=1, keepdims=True)
            errors.append(w @ truth(x) - truth(at))
            noise += sigma**2 * (w * w).sum(axis=1).mean() / 2
        bias2, variance = np.mean(errors[0] * errors[1]), np.mean((errors[0] - errors[1]) ** 2) / 2 + noise
        rows.append([bias2, variance, bias2 + variance])
    return np.mean(rows, axis=0), np.std(rows, axis=0) / np.sqrt(pairs)


def coverage_of(truth, design, n, p, sigma, h):
    true, true_error = true_averages(truth, design, n, p, sigma, h)
    keys = {"n": n, "p": p, "sigma": sigma, "bandwidth": h, "jobs": 1}
    keys |= {"truth": truth.__name__} if design is uniform else {"truth": truth, "design": design}
    runs = [kreg_sim.run(**keys, seed=seed).summary.iloc[0] for seed in range(200)]
    values, errors = (np.array([[run[name + end] for name in ERRORS] for run in runs]) for end in ("", "_se"))
    covered = " | ".join(f"{share:.1%}" for share in np.mean(np.abs(values - true) < 2 * errors, axis=0))
    rough = (true_error / errors.mean(axis=0)).max()
    return f"| {truth.__name__} | {design.__name__} | {p} | {covered} | {rough:.2f} |"


def coverage():
    print("| truth | design | p | bias2 | variance | mse | the loop's error, in standard errors |")
    for line in Parallel(-1, return_as="generator")(delayed(coverage_of)(*set_up) for set_up in SET_UPS):
        print(line, flush=True)


def slopes():
    """How often the 95% interval of a slope holds that of a very long run."""
    keys = {"truth": "cone", "at": 0.5, "n": [500, 2000], "kernel": "epanechnikov", "jobs": 1, "exact": False}
    keys["bandwidth"] = "geomspace(0.03,0.2,7)"
    chosen = "n == 2000 or quantity.str.startswith('best')"
    long_run = kreg_sim.run(**keys, replicates=50_000, seed=10**6).rates.query(chosen)
    runs = (kreg_sim.run(**keys, replicates=100, seed=seed).rates.query(chosen) for seed in range(200))
    covered = np.mean([long_run["slope"].between(run["slope_low"], run["slope_high"]) for run in runs], axis=0)
    for row, share in zip(long_run.itertuples(), covered, strict=True):
        print(f"{row.quantity} against {row.against}: {share:.1%}")


def least_squares():
    truths = sorted(set(load_catalog().options["truth"]))
    summary = kreg_sim.run(estimator="linear", truth=truths, p=list(range(1, 11))).summary
    worst = summary.loc[(summary["mse_se"] / summary["mse"]).idxmax()]
    share = worst["mse_se"] / worst["mse"]
    print(f"least squares, {len(summary)} cells: at most {share:.2%} ({worst['truth']}, p={worst['p']})")
    default = kreg_sim.run().summary
    print(f"the default study: at most {(default['mse_se'] / default['mse']).max():.2%}")


OWN_TRUTHS = {
    "own_sine": sine,
    "own_step": lambda x: 1.0 * (x[:, 0] > 0.3137),
    "own_kink": lambda x: np.abs(x[:, 0] - 0.37),
    "own_root": lambda x: np.sqrt(x[:, 0]),
    "own_two_scales": lambda x: np.sin(3 * x[:, 0]) + 0.05 * np.sin(90 * x[:, 0]),
    "own_staircase": lambda x: np.floor(5 * x[:, 0]) + x[:, -1] ** 2,
}
BUILT_IN_TRUTHS = "sine cone bowl bump exponential linear doppler weierstrass ripple step step".split()  # noqa: SIM905


def careless_study(number):
    """A random study, on a grid that pays no heed to where the laws hold."""
    rng = np.random.default_rng(number)

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    low, truth = rng.uniform(-2.7, -0.5), one_of(*BUILT_IN_TRUTHS, *OWN_TRUTHS)
    return {
        "truth": {truth: OWN_TRUTHS[truth]} if truth in OWN_TRUTHS else truth,
        "design": one_of("uniform", "uniform", "uniform", "grid", "grid", "beta", "correlated"),
        "estimator": one_of("nw", "nw", "nw", "local_linear", "local_linear", "local_quadratic", "knn"),
        "kernel": one_of(*KERNELS),
        "at": one_of("average", "average", "average", "interior", 0, 0.02, 0.25, 0.37, 0.5, 0.9),
        "noise": one_of("gaussian", "heteroskedastic"),
        "p": one_of(1, 1, 2),
        "sigma": one_of(0.02, 0.5),
        "bandwidth": np.geomspace(10**low, 10 ** (low + rng.uniform(0.1, 2.5)), 7),
        "n": [64, 256, 1024],
        "queries": one_of(24, 60),
        "replicates": 40,
        "seed": number,
        "jobs": 1,
    }


def careless_verdicts(number):
    """Every slope that such a study expects is a true law, so any `disagrees` is false."""
    return tallied(number, kreg_sim.run(**careless_study(number)).rates)


def tallied(number, rates):
    for row in rates[rates["verdict"] == "disagrees"].itertuples():
        what = f"{row.truth}, {row.estimator}, p={row.p}, at {row.at}: {row.quantity} against {row.against}"
        print(f"study {number}, {what}, from {row.fit_from:.3g} to {row.fit_to:.3g}: {row.reason}", flush=True)
    return Counter(rates["verdict"].dropna())


def careless_checks(number):
    """The same laws as declared checks, on a uniform design that the package is told nothing about."""
    keys = careless_study(number) | {"design": "uniform"}
    laws = kreg_sim.run(**keys | {"replicates": 2}).rates.dropna(subset="expected")
    checks = laws[["quantity", "against", "expected"]].drop_duplicates().to_dict("records")
    return tallied(number, kreg_sim.run(**keys | {"design": uniform}, checks=checks).rates)


def careless(verdicts=careless_verdicts, count=2000):
    counts = sum(Parallel(-1)(delayed(verdicts)(number) for number in range(count)), Counter())
    print(f"{count} studies: {dict(counts)}")


def own_designs():
    careless(careless_checks, 500)


def required_n():
    """Extrapolate from n up to 1600 to an error that was measured at a far larger n."""
    for p, estimator, large in (
        (1, "nw", 200_000),
        (2, "nw", 200_000),
        (3, "local_linear", 50_000),
        (5, "nw", 200_000),
    ):
        keys = {"truth": "additive", "p": p, "estimator": estimator, "bandwidth": "geomspace(0.004,0.4,24)"}
        target = kreg_sim.run(**keys, n=large, replicates=16).best["best_mse"].item()
        (row,) = kreg_sim.run(**keys, n=[200, 400, 800, 1600], replicates=64, target_mse=target).required_n.itertuples()
        span = f"{row.required_n_low:.3g} to {row.required_n_high:.3g}"
        print(f"{estimator}, p={p}: true n {large:.3g}, extrapolated {row.required_n:.3g} ({span})", flush=True)


if __name__ == "__main__":
    checks = {check.__name__: check for check in (coverage, slopes, least_squares, careless, own_designs, required_n)}
    for chosen in sys.argv[1:] or checks:
        checks[chosen]()
