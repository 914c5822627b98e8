"""Times each feature through each interface, at a small and a large size, to show where cost jumps.

python benchmarks/features.py [WORD ...]     the features whose names hold one of the words, or all
"""

import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np

import kreg_sim

STUDIES = {
    "formula": {"truth": "x*sin(10*x)"},
    "formula, p=3": {"truth": "x1*x2+exp(x3)"},
    "normal design": {"design": "normal"},
    "mixture design, p=2": {"design": "mixture", "p": 2},
    "scipy design": {"design": "scipy.stats.expon"},
    "table design, p=3": {"design": "rows.csv"},
    "snr": {"snr": 3, "truth": "bumps"},
    "at=observed": {"at": "observed"},
    "at=observed, p=3": {"at": "observed", "p": 3},
    "spline": {"estimator": "spline"},
    "spline by gcv": {"estimator": "spline", "df": "gcv"},
    "polynomial, p=3": {"estimator": "polynomial", "p": 3},
    "polynomial by cv": {"estimator": "polynomial", "degree": "cv"},
    "smooth backfitting, p=3": {"estimator": "smooth_additive", "p": 3, "bandwidth": "0.05,0.1"},
    "library regressor": {"estimator": "sklearn.tree.DecisionTreeRegressor"},
    "intervals": {"interval": "plain,robust", "estimator": "local_linear", "bandwidth": "0.03,0.1"},
    "measures": {"measure": "absolute_error,quartiles", "bandwidth": "0.03,0.1"},
    "oracle": {"measure": "oracle", "bandwidth": "cv"},
    "four rules": {"bandwidth": "cv,gcv,aicc,plugin"},
    "computed": {"replicates": 0},
    "computed, p=6": {"replicates": 0, "p": 6},
}
MODELS = {
    "KernelRegression": lambda: kreg_sim.KernelRegression(),
    "KernelRegression, Epanechnikov": lambda: kreg_sim.KernelRegression("epanechnikov"),
    "AdditiveRegression": lambda: kreg_sim.AdditiveRegression(),
}


def seconds(function, *arguments, **keys):
    started = time.perf_counter()
    function(*arguments, **keys)
    return f"{time.perf_counter() - started:.2f}"


def study_times(keys, folder):
    """20 replicates: by `run`, with the summary, at n = 130 and 7000; and by the command, with its report, at 7000."""
    keys = {"replicates": 20} | {key: f"{folder}/{v}" if v == "rows.csv" else v for key, v in keys.items()}

    def run(n):
        return kreg_sim.run(**keys, n=n).summary

    run(120)
    words = [sys.executable, "-m", "kreg_sim", "run", "n=7000", *(f"{key}={value}" for key, value in keys.items())]
    by_command = seconds(subprocess.run, words, cwd=folder, check=True, capture_output=True)
    return seconds(run, 130), seconds(run, 7000), by_command


def model_times(make, n, p):
    """The fit, and then 500 predictions and 500 intervals."""
    rng = np.random.default_rng([n, p])
    x, at = rng.normal(size=(n, p)), rng.normal(size=(500, p))
    y, model = np.sin(2 * x[:, :2]).sum(axis=1) + rng.normal(0, 0.5, n), make()
    return seconds(model.fit, x, y), seconds(model.predict, at), seconds(model.interval, at)


def is_wanted(name):
    return any(word in name for word in sys.argv[1:] or [""])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| study | run, n=130 | run, n=7000 | command, n=7000 |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        rows = np.random.default_rng(0).lognormal(size=(20_000, 3))
        np.savetxt(f"{folder}/rows.csv", rows, delimiter=",", header="a,b,c", comments="")
        for name in filter(is_wanted, STUDIES):
            print(f"| {name} | {' | '.join(study_times(STUDIES[name], folder))} |", flush=True)
    print("\n| estimator | fit | predict | interval |\n|---|---|---|---|")
    for name in filter(is_wanted, MODELS):
        model_times(MODELS[name], 300, 2)
        for n, p in ((130, 1), (130, 4), (20_000, 1), (20_000, 2), (20_000, 4)):
            print(f"| {name}, n={n}, p={p} | {' | '.join(model_times(MODELS[name], n, p))} |", flush=True)
