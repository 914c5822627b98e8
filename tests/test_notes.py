"""What a run says about itself: infinite variances, the course's bounds, idle keys, and the dry run."""

import re
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import kreg_sim

QUICK = {"replicates": 4, "queries": 10, "jobs": 1}
SPARSE = {"estimator": "local_linear", "kernel": "epanechnikov", "n": 100, "bandwidth": 0.05}


@pytest.mark.parametrize("seed", range(4))
def test_an_infinite_variance_is_flagged_whatever_the_seed(seed):
    assert any("variance is infinite" in note for note in kreg_sim.run(**SPARSE, seed=seed).warnings)


@pytest.mark.parametrize(
    ("keys", "risk"),
    [
        (SPARSE | {"estimator": "additive", "p": 2}, "sparse windows"),
        (SPARSE | {"estimator": "local_quadratic", "kernel": lambda u: 1.0 * (u < 2)}, "sparse windows"),
        (SPARSE | {"n": 2000, "design": "beta"}, "sparse windows"),
        (SPARSE | {"n": 2000}, "compact kernel"),
        (SPARSE | {"n": 2000, "design": lambda rng, n, p: rng.random((n, p))}, "compact kernel"),
        ({"kernel": "silverman"}, "negative weights"),
        ({"estimator": "linear", "n": 5, "p": 3}, "few observations"),
        ({"noise": {"student_t": {"df": 3}}, "sample_noise": True}, "heavy-tailed noise"),
        ({"noise": {"student_t": {"df": 4}}, "bandwidth": "cv"}, "heavy-tailed noise"),
        ({"noise": lambda rng, x: rng.standard_cauchy(len(x))}, "heavy-tailed noise"),
        ({"noise": lambda rng, x: rng.standard_t(3, len(x))}, "heavy-tailed noise"),
        ({"noise": lambda rng, x: rng.laplace(size=len(x)) / np.sqrt(2)}, None),
        ({"noise": lambda rng, x: rng.choice([-1.0, 1.0], len(x))}, None),
        ({"noise": {"student_t": {"df": 3}}}, None),
        (SPARSE | {"estimator": {"local_linear": {"ridge": 0.01}}}, None),
        (SPARSE | {"design": "grid"}, None),
        (SPARSE | {"estimator": "nw"}, None),
        (SPARSE | {"kernel": lambda u: np.exp(-(u**4))}, None),
    ],
)
def test_tail_risks_follow_from_the_set_up(keys, risk):
    result = kreg_sim.run(**{"bandwidth": 0.1} | keys | QUICK)
    assert result.summary["tail_risk"].dropna().tolist() == ([risk] if risk else [])
    assert any("infinite" in note for note in result.warnings) == bool(risk)


def test_the_bias_bound_fails_where_windows_are_empty():
    result = kreg_sim.run(truth="additive", n=400, p=10, bandwidth="geomspace(0.015,0.6,24)", replicates=32)
    (statement,) = [text for text in result.bound_statements if "C1" in text]
    share = int(re.search(r"fails in 1 of 24 cells.*bias² is (\d+)% of it at h=0.015", statement)[1])
    # A plain loop over 3000 pairs of samples gives bias² = 0.227, against a bound of 0.169.
    assert share == pytest.approx(134, abs=200 * result.summary["bias2_se"][0] / 0.169)
    assert "so few points" in statement


def test_the_variance_bound_is_judged_on_the_whole_variance():
    result = kreg_sim.run(sigma=0.1, n=200)
    worst = (result.summary["variance"] / result.summary["variance_bound"]).max()
    assert worst > 34 and f"the variance is {worst:.0f} times it at h=0.5" in result.bound_statements[0]
    assert "the random design adds variance of its own" in result.bound_statements[0]
    assert "the whole variance rises with h" in result.bound_statements[0]
    assert "is in doubt" in kreg_sim.run(sigma=0.1, n=200, bandwidth=0.5, replicates=3).bound_statements[1]
    on_a_grid = kreg_sim.run(sigma=0.1, n=200, design="grid", bandwidth=[0.01, 0.1, 0.3])
    assert all("holds" in text for text in on_a_grid.bound_statements) and len(on_a_grid.bound_statements) == 2
    assert "span the data" in kreg_sim.run(design="grid", bandwidth=5).bound_statements[0]
    assert "above a bound of 0" in kreg_sim.run(sigma=0, bandwidth=0.1).bound_statements[0]


@pytest.mark.parametrize(
    ("keys", "ignored"),
    [
        ({"k": 5}, ["k"]),
        ({"estimator": "knn", "bandwidth": 0.1}, ["bandwidth"]),
        ({"estimator": "linear", "kernel": "gaussian", "k": 3}, ["kernel", "k"]),
        ({"estimator": "knn", "k": 3, "bandwidth": "cv"}, ["bandwidth"]),
        ({"grids": [{"estimator": "knn", "kernel": "box"}]}, ["kernel"]),
        ({"target_mse": 0.01, "estimator": "local_linear"}, ["target_mse"]),
        ({"target_mse": 0.01}, []),
        ({"estimator": "knn", "interval": "plain", "df": 4}, ["df", "interval"]),
        ({"estimator": "knn", "bandwidth": "cv"}, []),
        ({"estimator": ["nw", "knn"], "k": 3, "bandwidth": 0.1}, []),
        ({"estimator": "knn"}, []),
    ],
)
def test_a_key_that_nothing_takes_gets_a_note(keys, ignored, tmp_path):
    def noted(result):
        return [note.split()[0] for note in result.warnings if " is ignored" in note]

    assert noted(kreg_sim.run(**keys, **QUICK, n=30, figures=False, out=tmp_path)) == ignored
    assert noted(kreg_sim.load(tmp_path)) == ignored
    assert set(noted(kreg_sim.run(tmp_path))) <= set(ignored)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("design=beta at=0.1", 1000 * np.diff(stats.beta.cdf([0.05, 0.15], 2, 2)).item()),
        ("design=own.py:wide at=0", 1000 * np.diff(stats.norm.cdf([-0.05, 0.05], scale=0.25)).item()),
        ("design=own.py:long", 1000 * 0.1 / 2),
        ("at=0 p=2 bandwidth=0.3", 1000 * np.pi * 0.3**2 / 4),
        ("kernel=gaussian at=interior", 1000 * 0.05 * 2 * np.sqrt(np.pi)),
        ("estimator=additive p=4", 100),
    ],
)
def test_the_dry_run_counts_a_windows_points_under_any_design(cli, tmp_path, words, expected):
    (tmp_path / "own.py").write_text(
        "def wide(rng, n, p): return rng.normal(0, 0.25, (n, p))\ndef long(rng, n, p): return rng.uniform(0, 2, (n, p))"
    )
    out = cli("run", "--dry-run", "n=1000", "kernel=box", "bandwidth=0.05", *words.split())[1]
    assert float(out.split("\n\nEstimated")[0].split()[-1]) == pytest.approx(expected, rel=0.08)


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is counted in other units elsewhere")
@pytest.mark.parametrize("words", ["sigma=linspace(0.1,1,1000) replicates=5", "n=5e6 p=2 replicates=2 bandwidth=0.1"])
def test_the_dry_runs_memory_is_near_the_peak(cli, words):
    words = ["run", *words.split(), "jobs=1"]
    estimate = float(re.search(r"memory: ([\d,]+) MB", cli(*words, "--dry-run")[1])[1].replace(",", ""))
    cli(*words, "n=100", "sigma=1", "figures=false")  # Compiling takes memory too, once.
    # A process inherits its parent's peak, so a small one stands in between.
    code = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL)"
    code += "; print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    peak = float(subprocess.check_output([sys.executable, "-c", code, sys.executable, "-m", "kreg_sim", *words]))
    assert 1 / 1.5 < estimate / peak < 1.5
