"""How well the exact values hold, and what they cost: python benchmarks/exact.py [agreement advice speed]"""

import shlex
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd

import kreg_sim
from kreg_sim.config.layers import parse_overrides

TRUTHS = ["sine", "cone", "bump", "step", "doppler", "exponential", "additive", "weierstrass"]
KERNELS = ["gaussian", "epanechnikov", "box", "triangular", "tricube", "logistic", "cosine"]
DEMO = "truth=sine,doppler sigma=0.1,0.5 n=200,1000 p=1,2 kernel=gaussian,epanechnikov,box"


def random_keys(rng):
    def pick(values):
        return values[rng.integers(len(values))]

    return {
        "truth": pick(TRUTHS),
        "design": pick(["uniform", "uniform", "beta", "correlated"]),
        "noise": pick(["gaussian", "heteroskedastic"]),
        "kernel": pick(KERNELS),
        "estimator": pick(["nw", "nw", "nw", "knn"]),
        "p": pick([1, 1, 1, 2, 3, 5, 10]),
        "at": pick(["average", "average", "interior", 0.02, 0.3, 0.5]),
        "sigma": pick([0.1, 0.5]),
    }


def agreement(count=320):
    """One random cell in each study, so that they are independent."""
    rng, tables = np.random.default_rng(0), []
    for seed in range(count):
        keys = random_keys(rng) | {"n": round(10 ** rng.uniform(1, 2.7)), "seed": seed, "jobs": 1}
        keys |= {"bandwidth": keys["p"] ** 0.7 * 10 ** rng.uniform(-2.3, -0.5), "k": int(rng.integers(1, 10))}
        result = kreg_sim.run(replicates=2000 if isinstance(keys["at"], float) else 400, queries=50, **keys)
        row = result.summary.iloc[0]
        for name in ("bias2", "variance", "mse"):
            error = np.hypot(row[f"{name}_se"], row[f"{name}_exact_se"]) or np.nan
            z, own = (row[name] - row[f"{name}_exact"]) / error, row[f"{name}_exact_se"] > row[f"{name}_se"]
            tables.append(keys | {"quantity": name, "z": z, "own": own, "sparse": row["effective_points"] < 2})
        if not result.matches_exact:
            print(keys, result.match_statement)
    table = pd.DataFrame(tables).dropna(subset="z")
    print(f"{len(table) // 3} cells, {table['sparse'].sum() // 3} with under two points in a window")
    table = table.assign(covered=table["z"].abs() < 2, size=table["z"].abs())
    print(table.groupby("quantity").agg({"covered": "mean", "z": ["mean", "std"], "size": "max"}).round(3))
    print(
        "where the quadrature's error is the larger:",
        table.groupby("own")["covered"].agg(["mean", "size"]).loc[True].tolist(),
    )


def advice(count=40):
    """Follow the advice beside each inconclusive slope."""
    rng, verdicts = np.random.default_rng(1), []
    for _ in range(count):
        keys = random_keys(rng) | {"n": [100, 400, 1600], "bandwidth": "geomspace(0.05,0.5,8)", "replicates": 0}
        rates = kreg_sim.run(**keys).rates
        for _, row in rates[np.isfinite(rates["n_needed"])].drop_duplicates(["quantity", "against"]).iterrows():
            again = kreg_sim.run(**keys | parse_overrides(shlex.split(row["advice"]))).rates
            found = again[(again["quantity"] == row["quantity"]) & (again["against"] == row["against"])].iloc[0]
            verdicts.append(found["verdict"])
            if found["verdict"] != "agrees":
                print(
                    keys, row["quantity"], row["advice"], found[["slope", "slope_low", "expected", "reason"]].tolist()
                )
    print(pd.Series(verdicts).value_counts().to_dict())


def seconds_for(words):
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "kreg_sim", "run", *words, "--out", folder], check=True, capture_output=True
        )
        return time.perf_counter() - started


def speed():
    keys = {"truth": "additive", "replicates": 0, "jobs": 1}
    kreg_sim.run(p=2, **keys)
    started = time.perf_counter()
    summary = kreg_sim.run(p=10, n="geomspace(300,1e12,20)", bandwidth="geomspace(0.025,0.5,30)", **keys).summary
    worst = (summary["mse_se"] / summary["mse"]).max()
    print(f"learning curve at p=10: {time.perf_counter() - started:.1f} s on one core; worst error {worst:.2%}")
    for name, words in (("default study", []), ("demo", [*DEMO.split(), "bandwidth=geomspace(0.01,0.5,25)"])):
        plain, exact = (min(seconds_for([*words, f"exact={on}"]) for _ in range(2)) for on in ("false", "true"))
        print(f"{name}: {plain:.1f} s without exact values, {exact:.1f} s with: {exact / plain - 1:+.0%}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["agreement", "advice", "speed"]:
        {"agreement": agreement, "advice": advice, "speed": speed}[name]()
