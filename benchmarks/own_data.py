"""The estimators' defaults beside their peers, and the coverage of their intervals.

python benchmarks/own_data.py real FOLDER     test errors on data sets with a column y and a column fold; peers.csv
                                              there gives each set's errors under linear, np and mgcv
python benchmarks/own_data.py smooth          ten columns, five of them idle; needs Rscript with mgcv
python benchmarks/own_data.py intervals       needs nprobust
"""

import sys
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from kreg_sim import AdditiveRegression, KernelRegression


def held_out_error(model, table):
    """Over the folds, with the kinds of warning that came up."""
    x, errors = table.drop(columns=["y", "fold"]), []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for fold in table["fold"].unique():
            held = table["fold"] == fold
            errors += list(model.fit(x[~held], table["y"][~held]).predict(x[held]) - table["y"][held])
    return np.mean(np.square(errors)), dict(Counter(warning.category.__name__ for warning in caught))


def real(folder):
    peers = pd.read_csv(Path(folder, "peers.csv"))
    tables = [pd.read_csv(Path(folder, f"{name}.csv")) for name in peers["data"]]
    for model, peer in ((KernelRegression(), "np"), (AdditiveRegression(), "mgcv")):
        errors, caught = zip(*Parallel(-1)(delayed(held_out_error)(model, table) for table in tables), strict=True)
        errors = np.array(errors)
        ratios = {"to the peer": errors / peers[peer], "to the better": errors / peers[[peer, "linear"]].min(axis=1)}
        print(peers[["data"]].assign(**ratios, warnings=caught).round(2).to_string(index=False))
        mean, worst = np.exp(np.log(ratios["to the peer"]).mean()), ratios["to the better"].max()
        print(f"{model}: geometric mean {mean:.3f} of {peer}'s; at worst {worst:.2f} of it or least squares\n")


def smooth():
    from run import in_r

    ratios = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x, at = rng.random((2, 2000, 10))
        truth, at_truth = (np.sin(6 * z[:, :3]).sum(axis=1) + z[:, 3] ** 2 + z[:, 4] for z in (x, at))
        y = truth + rng.normal(0, 0.3, len(x))
        ours, theirs = AdditiveRegression().fit(x, y).predict(at), in_r("mgcv_tuned", x, y, at)[1]
        ratios.append(np.mean((ours - at_truth) ** 2) / np.mean((theirs - at_truth) ** 2))
    print(f"mse over mgcv's on 20 seeds: median {np.median(ratios):.2f}, at most {max(ratios):.2f}")
    for model, n, p in (
        *((AdditiveRegression(degree=d), 2000, 10) for d in (None, 2, 3)),
        (KernelRegression(), 500, 5),
    ):
        started = time.perf_counter()
        for _ in range(3):
            model.fit(x[:n, :p], y[:n])
        print(f"{model}, n={n}, p={p}: {(time.perf_counter() - started) / 3:.3f} s")


def interval_trial(model, n, p, unequal, seed):
    """For each kind of interval, whether it covers at each place, and its length there."""
    rng = np.random.default_rng(seed)
    x, at = rng.random((n, p)), np.linspace(0, 1, 21)[:, None] if p == 1 else np.random.default_rng(0).random((40, p))

    def respond(points):
        truth = np.sin(2 * np.pi * points).sum(axis=1) / np.sqrt(p)
        return truth, truth + rng.normal(0, 0.1 + 0.8 * points[:, 0] if unequal else 0.5, len(points))

    (_, y), (truth, new) = respond(x), respond(at)
    with warnings.catch_warnings(action="ignore"):
        model.fit(x, y)
        limits = {kind: model.interval(at, kind=kind) for kind in ("plain", "confidence", "prediction")}
        if p == 1 and isinstance(model, KernelRegression):
            from nprobust import lprobust

            *_, corrected, _, robust_error = lprobust(y, x[:, 0], eval=at[:, 0], bwselect="mse-dpi").Estimate.T
            limits["nprobust"] = corrected - 1.96 * robust_error, corrected + 1.96 * robust_error
    targets = {kind: new if kind == "prediction" else truth for kind in limits}
    return {kind: [(low < targets[kind]) & (targets[kind] < high), high - low] for kind, (low, high) in limits.items()}


def intervals(seeds=300):
    kernel, additive = KernelRegression(), AdditiveRegression()
    cases = [(kernel, n, 1, unequal) for n in (200, 1000) for unequal in (False, True)]
    cases += [(kernel, 300, 3, False), (additive, 200, 1, True), (additive, 300, 3, False)]
    for case in cases:
        trials = Parallel(-1)(delayed(interval_trial)(*case, seed) for seed in range(int(seeds)))
        cells = []
        for kind in trials[0]:
            covered, lengths = np.moveaxis([trial[kind] for trial in trials], 1, 0)
            cells.append(f"{kind} {covered.mean():.1%}, {covered.mean(axis=0).min():.1%}, {np.median(lengths):.2f}")
        print("{}, n={}, p={}, unequal={}:".format(*case), " | ".join(cells), flush=True)


if __name__ == "__main__":
    {check.__name__: check for check in (real, smooth, intervals)}[sys.argv[1]](*sys.argv[2:])
