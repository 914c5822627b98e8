"""The checks that take too long for the tests. Each prints what it measured.

python benchmarks/endurance.py [CHECK ...]     the functions of these names below, or all
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import kreg_sim

CHECKOUT = Path(__file__).resolve().parents[1]
COMMAND = [sys.executable, "-m", "kreg_sim"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
LONG = ["n=1000,2000", "p=1,2", "bandwidth=geomspace(0.01,0.5,25)", "figures=false"]


def measured(*words, program=COMMAND, **options):
    """Seconds, and the peak megabytes of the largest process that was waited for."""
    started = time.perf_counter()
    process = subprocess.Popen([*program, *words], **QUIET, **options)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, words
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def kills():
    """Twenty runs, each killed at a random moment and then finished."""
    words, moments = ["run", *LONG, "replicates=120", "jobs=2", "--out"], random.Random(0)
    seconds, _ = measured(*words, "whole")
    same = killed = 0
    while killed < 20:
        process = subprocess.Popen([*COMMAND, *words, out := tempfile.mkdtemp(dir=".")], **QUIET)
        time.sleep(moments.uniform(0.5, seconds))
        process.kill()
        if process.wait() != 0:
            killed += 1
            measured(*words, out)
            same += all(
                Path(out, name).read_bytes() == Path("whole", name).read_bytes()
                for name in ("summary.csv", "rates.csv", "pointwise.parquet")
            )
    print(f"{same} of {killed} killed runs resumed to the bytes of the unbroken run")


TIMING_THE_CHECK = """
import sys, time
import kreg_sim.cli, kreg_sim.continuation

def timed(*arguments, check=kreg_sim.continuation.changed_block):
    started = time.perf_counter()
    found = check(*arguments)
    print(time.perf_counter() - started, file=open("checking", "a"))
    return found

kreg_sim.continuation.changed_block = timed
sys.exit(kreg_sim.cli.main())
"""


def probes():
    """The share of the default command, run again into its own folder, that goes on checking the saved work."""
    measured("run", "--out", "out")
    seconds = sum(
        measured("run", "--out", "out", program=[sys.executable, "-c", TIMING_THE_CHECK])[0] for _ in range(7)
    )
    checking = sum(map(float, Path("checking").read_text().split()))
    print(f"checking saved work takes {checking / 7:.3f} s of {seconds / 7:.2f} s: {checking / seconds:.1%}")


def workers():
    one, two = (measured("run", *LONG, "replicates=5000", f"jobs={jobs}")[0] for jobs in (1, 2))
    print(f"one worker {one:.1f} s, two {two:.1f} s: {one / two:.2f} times as fast")


def saving():
    keys = {"n": [1000, 2000], "p": [1, 2], "bandwidth": "geomspace(0.01,0.5,25)", "figures": False, "jobs": 1}
    kreg_sim.run(**keys, replicates=2)
    times = {None: [], "saved": []}
    for trial in range(2):
        for out, found in times.items():
            started = time.perf_counter()
            kreg_sim.run(**keys, replicates=1500, out=out and f"{out}{trial}")
            found.append(time.perf_counter() - started)
    plain, saved = map(min, times.values())
    print(f"{plain:.1f} s in memory, {saved:.1f} s with a folder: {saved / plain - 1:+.1%}")


def memory():
    cells = ["bandwidth=geomspace(0.01,0.5,50)", "truth=sine,bump", "replicates=40", "figures=false", "jobs=1"]
    studies = {
        "2,000 cells": [*cells, "n=range(100,120)"],
        "20,000 cells": [*cells, "n=range(100,120)", "p=1", "truth=sine", "truth.sine.frequency=range(1,21)"],
        "1,000,000 replicates": ["n=100", "bandwidth=0.05,0.1,0.2", "replicates=1e6", "figures=false"],
        "n=1,000,000": ["n=1e6", "kernel=gaussian,epanechnikov", "replicates=4", "figures=false", "jobs=1"],
    }
    for name, words in studies.items():
        print("{}: {:.1f} s, {:.0f} MB".format(name, *measured("run", *words)), flush=True)


def seeds():
    for study in ("bias_rates", "variance_rates", "optimal_bandwidth", "boundary_bias", "kernel_choice"):
        rates = (kreg_sim.run(study, seed=seed).rates for seed in range(10))
        agreeing = sum((table.loc[table["declared"], "verdict"] == "agrees").all() for table in rates)
        print(f"{study}: every check agrees on {agreeing} of 10 seeds", flush=True)


def studies():
    for path in sorted((CHECKOUT / "experiments").glob("*.yaml")):
        print(f"kreg-sim run {path.stem}: {measured('run', path.stem)[0]:.1f} s", flush=True)
    print(f"kreg-sim figures: {measured('figures')[0]:.1f} s")


def compilation():
    every_engine = ["p=1,2", "kernel=gaussian,box", "estimator=nw,local_linear,knn", "bandwidth=cv,0.01,2", "n=60,3000"]
    for name, words in (("the default study", []), ("every engine", every_engine)):
        environment = os.environ | {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=".")}
        cold, warm = (
            measured("run", *words, "replicates=2", "figures=false", "jobs=1", env=environment)[0] for _ in range(2)
        )
        print(f"compiling for {name}: {cold - warm:.1f} s", flush=True)


def install():
    """Each way to install, into one empty environment, and a shipped study from another folder."""
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    pip = ["env/bin/pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", CHECKOUT], check=True)
    ways = {"wheel": [next(Path().glob("*.whl"))], "git": [f"git+{CHECKOUT.as_uri()}"], "editable": ["-e", CHECKOUT]}
    for name, words in ways.items():
        subprocess.run([*pip, "install", *words], check=True)
        print(
            f"{name}: bias_rates ran in {measured('run', 'bias_rates', program=['env/bin/kreg-sim'])[0]:.1f} s",
            flush=True,
        )
        subprocess.run([*pip, "uninstall", "--yes", "kreg-sim"], check=True)


if __name__ == "__main__":
    checks = {
        check.__name__: check
        for check in (kills, probes, workers, saving, memory, seeds, studies, compilation, install)
    }
    for chosen in sys.argv[1:] or checks:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            checks[chosen]()
            os.chdir(CHECKOUT)
