"""Times every feature beside its fastest exact peer, on one core, and prints a Markdown table.

    python benchmarks/run.py [WORD ...]     the jobs whose names hold one of the words, or all

R's peers are used if Rscript is on the PATH with np, KernSmooth and mgcv.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", NUMBA_NUM_THREADS="1")

import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy_scripts import Polynomials, cv_bandwidth, local_fits, study_script, windowed_fit

import kreg_sim
from kreg_sim.localreg import localreg, rbf
from kreg_sim.smoothing.kernels import KERNELS

HERE = Path(__file__).parent
LINE, SPACE = np.geomspace(0.005, 0.5, 30), np.geomspace(0.1, 1, 20)
JOBS = []


def job(name, function, *arguments):
    JOBS.append((name, partial(function, *arguments)))


def once(call):
    started = time.perf_counter()
    answer = call()
    return time.perf_counter() - started, answer


def timed(call, budget=1.0):
    """The least time of up to seven calls within the budget, and the answer. A first call may have to compile."""
    times = []
    while len(times) < 2 or (len(times) < 7 and sum(times[1:]) < budget):
        seconds, answer = once(call)
        times.append(seconds)
    return min(times), answer


def count_for(run, budget):
    """How many replicates take about the budget."""
    count, (seconds, _) = 2, timed(partial(run, 2), 0)
    while seconds < budget / 2:
        count = int(count * min(20, budget / seconds))
        seconds, _ = once(partial(run, count))
    return count


def per_replicate(run, budget):
    """Seconds for each replicate of a whole run, set-up included."""
    count = count_for(run, budget)
    return timed(partial(run, count), 0)[0] / count


def ours(keys):
    return lambda replicates: kreg_sim.run(**keys, replicates=replicates, jobs=1).summary


def gap(a, b):
    return f"differ by {np.max(np.abs(np.subtract(a, b)) / np.max(np.abs(b))):.0e}"


def study(keys, budget=0.5):
    script = study_script(keys)
    agreement = f"differ by {np.max(np.abs(ours(keys)(2)['mse'].to_numpy() / script(2)[0] - 1)):.0e}"
    runs = [(run, count_for(run, seconds)) for run, seconds in ((ours(keys), budget), (script, budget / 3))]
    # They take turns, since a shared machine's speed drifts.
    seconds, theirs = np.min([[once(partial(run, count))[0] / count for run, count in runs] for _ in range(3)], axis=0)
    return seconds, "NumPy", theirs, agreement


def sample(n, p, queries=200):
    rng = np.random.default_rng([n, p])
    x, at = rng.random((n, p)), rng.random((queries, p))
    truth = lambda points: np.sqrt(2 / p) * np.sin(2 * np.pi * points).sum(axis=1)  # noqa: E731
    return x, truth(x) + rng.normal(0, 0.5, n), at, truth(at)


def in_r(name, x, y, queries, h=0.0):
    if not shutil.which("Rscript"):
        raise ModuleNotFoundError("Rscript")
    with tempfile.TemporaryDirectory() as folder:
        columns = [f"x{j + 1}" for j in range(x.shape[1])]
        pd.DataFrame(x, columns=columns).assign(y=y).to_csv(data := Path(folder, "data.csv"), index=False)
        pd.DataFrame(queries, columns=columns).to_csv(at := Path(folder, "queries.csv"), index=False)
        done = subprocess.run(["Rscript", HERE / "peers.R", name, data, at, str(h)], capture_output=True, text=True)
    if "there is no package" in done.stderr:
        raise ModuleNotFoundError(name.partition("_")[0])
    done.check_returncode()
    seconds, *answer = map(float, done.stdout.split())
    return seconds, np.array(answer)


def fit(n, p, kernel, h, peer, queries):
    x, y, at, _ = sample(n, p, queries)
    seconds, answer = timed(lambda: kreg_sim.KernelRegression(kernel, bandwidth=h).fit(x, y).predict(at))
    if peer == "statsmodels":
        from statsmodels.nonparametric.kernel_regression import KernelReg

        theirs, other = timed(lambda: KernelReg(y, x, "c" * p, "lc", bw=[h] * p).fit(at)[0])
    elif peer == "NumPy" and p == 1:
        theirs, other = timed(lambda: windowed_fit(x[:, 0], y, at[:, 0], h, kernel))
    elif peer == "NumPy":
        theirs, other = timed(lambda: local_fits(x, y, None, at, [h], kernel, Polynomials(p, 0))[0][0])
    else:
        theirs, other = in_r(f"{peer}_fit", x, y, at, h)
    return seconds, peer, theirs, gap(answer, other)


def course_call(n):
    x, y, _, _ = sample(n, 1)
    seconds, answer = timed(lambda: localreg(10 * x[:, 0], y, degree=0, kernel=rbf.gaussian, radius=1))
    theirs, other = timed(lambda: local_fits(10 * x, y, None, 10 * x, [1.0], "gaussian", Polynomials(1, 0))[0][0])
    return seconds, "NumPy", theirs, gap(answer, other)


def rule(n, p, name, peer):
    x, y, at, _ = sample(n, p)
    seconds, model = timed(
        lambda: kreg_sim.KernelRegression(bandwidth=name, per_column=False, standardize=False).fit(x, y)
    )
    if peer is None:
        return seconds, "", np.nan, f"h = {model.bandwidth_:.3g}"
    if peer != "NumPy":
        theirs, h = in_r(f"{peer}_{name}", x, y, at)
        return seconds, peer, theirs, f"h {gap(model.bandwidth_, h)}"
    theirs, (h, score) = timed(lambda: cv_bandwidth(x, y))
    _, exact = cv_bandwidth(x, y, bounds=(model.bandwidth_,) * 2)
    return (
        seconds,
        peer,
        theirs,
        f"h {gap(model.bandwidth_, h)}, scores {gap(model.criterion_curve_['criterion'].min(), exact)}",
    )


def additive(n, p, bandwidth):
    x, y, at, truth = sample(n, p)
    seconds, answer = timed(lambda: kreg_sim.AdditiveRegression(bandwidth=bandwidth).fit(x, y).predict(at))
    theirs, other = in_r("mgcv_tuned" if bandwidth == "gcv" else "mgcv_fixed", x, y, at)
    ratio = np.mean((answer - truth) ** 2) / np.mean((other - truth) ** 2)
    return seconds, "mgcv bam" if bandwidth == "gcv" else "mgcv gam", theirs, f"mse {ratio:.2f} times its own"


def neighbours_by_scikit_learn(n, p):
    from sklearn.neighbors import KNeighborsRegressor

    keys = {"n": n, "p": p, "k": 20, "sample_noise": True}
    x, y, at, _ = sample(n, p)
    theirs = min(
        timed(lambda a=a: KNeighborsRegressor(20, algorithm=a).fit(x, y).predict(at), 0.3)[0]
        for a in ("brute", "kd_tree")
    )
    return per_replicate(ours(keys | {"estimator": "knn"}), 1.0), "scikit-learn", theirs, "the peer only fits"


def sharing():
    keys = {"n": 1000, "bandwidth": LINE}
    many = keys | {"truth": ["sine", "doppler", "bump", "cone"], "sigma": [0.1, 0.5, 1]}
    return per_replicate(ours(many), 2.0), "one of each", per_replicate(ours(keys), 2.0), "0.5 means twice the cost"


def time_to_precision():
    """Seconds until the mse at the best bandwidth has a standard error of 0.1% of itself."""
    keys = {"n": 1000, "bandwidth": LINE}
    summary, script = ours(keys)(4000), study_script(keys | {"sample_noise": True})
    best = summary["mse"].idxmin()
    wanted = 1e-3 * summary["mse"][best]
    needed = round(4000 * (summary["mse_se"][best] / wanted) ** 2)
    theirs = (script(200)[1][best] / wanted) ** 2
    return (
        timed(lambda: ours(keys)(needed))[0],
        "NumPy, sampled",
        theirs * per_replicate(script, 1.0),
        f"{needed} replicates against {theirs:,.0f}",
    )


def command(words, keys=None):
    with tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        seconds, _ = timed(lambda: run([sys.executable, "-m", "kreg_sim", *words.split()]), 8.0)
    if keys is None:
        return seconds, "", np.nan, "whole command"
    replicates = int(words.split("replicates=")[1].split()[0])
    return (
        seconds,
        "NumPy",
        replicates * per_replicate(study_script(keys), 1.0),
        "whole command, against the script's loop alone",
    )


def growth_of_cv(p):
    """Choosing one bandwidth, at 8 times the rows."""
    times = []
    for n in (12_500, 100_000):
        x, y, _, _ = sample(n, p)
        times.append(timed(lambda x=x, y=y: kreg_sim.KernelRegression(per_column=False, degree=0).fit(x, y), 3.0)[0])
    return times[1], "an eighth of the rows", times[0], f"{times[1] / times[0]:.0f} times as long"


for estimator, p, n, count, kernels in [
    ("nw", 1, 1100, 32, ["gaussian", "epanechnikov"]),
    ("local_linear", 1, 1100, 32, ["gaussian"]),
    ("nw", 5, 2200, 21, ["gaussian", "epanechnikov"]),
    ("nw", 12, 900, 8, ["gaussian"]),
    ("local_linear", 4, 1700, 18, ["gaussian", "epanechnikov"]),
    ("local_linear", 8, 1200, 12, ["gaussian"]),
]:
    for kernel in kernels:
        # The least h of a polynomial keeps the script's normal equations from being singular.
        least = 0.005 if p == 1 else 0.1 if estimator == "nw" else 0.07 * p**0.5 if kernel == "gaussian" else 0.45
        grid = np.geomspace(least, 0.5 if p == 1 else 1.2, count)
        keys = {"estimator": estimator, "p": p, "n": n, "kernel": kernel, "bandwidth": grid}
        job(f"headline: replicate, {estimator}, {kernel}, p={p}, n={n}, {count} h", study, keys, 2.0)
job("headline: replicate, cv, n=50", study, {"n": 50, "bandwidth": "cv"}, 2.0)
job("headline: fit, n=100", fit, 100, 1, "gaussian", 0.05, "NumPy", 200)
job("headline: fit, n=100, p=5", fit, 100, 5, "gaussian", 0.2, "NumPy", 200)
job("headline: fit, n=1,000,000, beside locpoly", fit, 10**6, 1, "gaussian", 0.01, "KernSmooth", 401)
job("headline: plugin, n=1,000,000, beside dpill", rule, 10**6, 1, "plugin", "KernSmooth")
job("headline: cv, n=5000, p=1", rule, 5000, 1, "cv", "NumPy")
job("headline: cv, n=2200, p=3", rule, 2200, 3, "cv", "NumPy")
job("headline: additive, fixed h, n=2000, p=10", additive, 2000, 10, 0.05)
job("headline: additive, tuned, n=2000, p=10", additive, 2000, 10, "gcv")
for p in (2, 3):
    job(f"large: cv, n=100,000, p={p}", growth_of_cv, p)
job("four truths and three sigmas", sharing)
job("time to a standard error", time_to_precision)
for kernel in ("gaussian", "epanechnikov"):
    job(f"fit, n=1,000,000, 1000 queries, {kernel}", fit, 10**6, 1, kernel, 0.01, "NumPy", 1000)
job("cv, n=1,000,000, p=1", rule, 10**6, 1, "cv", None)

for n in (100, 1000, 10_000):
    # Polynomials get bandwidths at which the script's normal equations are not singular.
    line, full_line = np.geomspace(5 / n, 0.5, 30), np.geomspace(25 / n, 0.5, 30)
    for kernel in KERNELS:
        job(f"study, {kernel}, n={n}", study, {"n": n, "kernel": kernel, "bandwidth": line})
        job(f"study, {kernel}, p=3, n={n}", study, {"n": n, "p": 3, "kernel": kernel, "bandwidth": SPACE})
    for kernel in ("gaussian", "epanechnikov"):
        for p in (1, 2, 3, 5, 10, 20):
            for estimator in ("nw", "local_linear", "local_quadratic"):
                plain = estimator == "nw"
                grid = (
                    SPACE * (p / 3) ** 0.5
                    if plain
                    else np.geomspace(0.7, 1.2, 10) * p**0.5 / (3 if kernel == "gaussian" else 1.3)
                )
                too_many_terms = estimator == "local_quadratic" and (p + 1) * (p + 2) > n
                if not (plain and p in (1, 3)) and not too_many_terms:
                    keys = {
                        "n": n,
                        "p": p,
                        "kernel": kernel,
                        "estimator": estimator,
                        "bandwidth": full_line if p == 1 else grid,
                    }
                    job(
                        f"study, {estimator}, {kernel}, p={p}, n={n}",
                        study,
                        keys | ({"queries": 20} if estimator == "local_quadratic" and p >= 10 else {}),
                    )
    others = {
        "beta design": {"design": "beta"},
        "correlated design, p=3": {"design": "correlated", "p": 3, "bandwidth": SPACE},
        "grid design, sampled noise": {"design": "grid", "sample_noise": True},
        "heteroskedastic noise": {"noise": "heteroskedastic"},
        "sampled noise": {"sample_noise": True},
        "sampled t noise": {"noise": "student_t", "sample_noise": True},
        "own kernel": {"kernel": lambda u: 1 / (1 + np.square(u * u))},
        "one bandwidth": {"bandwidth": 0.1},
        "one bandwidth, p=5": {"bandwidth": 0.3, "p": 5},
        "one bandwidth at one point": {"bandwidth": 0.1, "at": 0.25},
        "linear regression, p=5": {"estimator": "linear", "p": 5},
        **{f"k-NN, p={p}": {"estimator": "knn", "p": p, "k": [1, 2, 5, 10, 20, 50]} for p in (1, 3, 20)},
    }
    for name, keys in others.items():
        job(f"study, {name}, n={n}", study, {"n": n, "bandwidth": line} | keys)
    job(f"study, cv, n={n // 2}", study, {"n": n // 2, "bandwidth": "cv"})
    for p in (1, 10):
        job(f"study, k-NN, one k, p={p}, n={n}", neighbours_by_scikit_learn, n, p)
    for peer in ("NumPy", "statsmodels", "np", "KernSmooth"):
        job(f"fit, beside {peer}, n={n}", fit, n, 1, "gaussian", 0.05, peer, 200)
    job(f"fit, p=5, n={n}", fit, n, 5, "gaussian", 0.2, "NumPy", 200)
    job(f"localreg, the course's call, n={n}", course_call, n)
    job(f"cv, beside np, n={n // 2}", rule, n // 2, 1, "cv", "np")
    job(f"plugin, n={n}", rule, n, 1, "plugin", "KernSmooth")
    job(f"additive, fixed h, p=10, n={2 * n}", additive, 2 * n, 10, 0.05)
    job(f"additive, tuned, p=10, n={2 * n}", additive, 2 * n, 10, "gcv")
    words = f"run n={n} bandwidth=geomspace(0.005,0.5,30) replicates=200 figures=false jobs=1"
    job(f"command, one study, no figures, n={n}", command, words, {"n": n, "bandwidth": LINE})
job("additive, fixed h, p=10, n=100,000", additive, 100_000, 10, 0.025)
job("additive, fixed h, p=50, n=2000", additive, 2000, 50, 0.07)
for words in ("--help", "list", "run", "run figures=false"):
    job(f"command, kreg-sim {words}", command, words)


def duration(seconds):
    return "" if np.isnan(seconds) else f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| job | kreg_sim | peer | its time | ratio | agreement |\n|---|---|---|---|---|---|")
    for name, measure in JOBS:
        if any(word in name for word in sys.argv[1:] or [""]):
            try:
                seconds, peer, theirs, note = measure()
            except ModuleNotFoundError as missing:
                print(f"| {name} | | not installed: {missing} | | | |")
                continue
            ratio = (
                "" if np.isnan(theirs) else f"{theirs / seconds:.{int(theirs < 10 * seconds) + int(theirs < seconds)}f}"
            )
            print(f"| {name} | {duration(seconds)} | {peer} | {duration(theirs)} | {ratio} | {note} |", flush=True)
