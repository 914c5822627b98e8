import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kreg_sim
from kreg_sim.config.build import build_study
from kreg_sim.config.catalog import load_catalog
from kreg_sim.config.layers import parse_overrides

QUICK = ["replicates=4", "queries=10", "figures=false"]
OWN = """
import numpy as np
from neighbour import SCALE
from sklearn.linear_model import Ridge

def wave(x, speed=3):
    return SCALE * np.sin(speed * x[:, 0])

def skewed(n, p, rng):
    return rng.random((n, p)) ** 2

def signs(rng, x):
    return rng.choice([-1.0, 1.0], len(x))

def cauchy(u):
    return 1 / (1 + u**2)

ridge = Ridge(alpha=2)
"""
BROKEN = """
def raises(*_, **__): raise KeyError("two\\nlines")
def nan(x): return x[:, 0] * float("nan")
def short(x): return x[:3, 0]
def words(x): return ["a"] * len(x)
def flat(rng, n, p): return rng.random(3)
number = 3
import numpy
own_generator = numpy.random.default_rng(1)
def stubborn(rng, x): return own_generator.normal(size=len(x))
"""


def cells(*words, study=None):
    return build_study(study, parse_overrides(words)).cells


def test_a_run_writes_the_folder_and_python_gives_the_same_numbers(cli):
    status, out, _ = cli("run", "truth=sine,doppler", "n=50,80", "bandwidth=geomspace(0.05,0.5,4)", "replicates=5")
    (folder,) = Path("results").iterdir()
    assert status == 0 and str(folder) in out and "doppler" in out
    names = {"summary.csv", "pointwise.parquet", "rates.csv", "config.yaml", "run.json", "report.html", "figures"}
    assert names <= {path.name for path in folder.iterdir()}
    result = kreg_sim.run(truth=["sine", "doppler"], n=[50, 80], bandwidth=np.geomspace(0.05, 0.5, 4), replicates=5)
    assert len(list(Path("results").iterdir())) == 1
    for name in ("bias2", "variance_se", "test_error"):
        assert pd.read_csv(folder / "summary.csv")[name].to_numpy() == pytest.approx(result.summary[name], rel=1e-9)
        assert pd.read_parquet(folder / "pointwise.parquet")[name].mean() == pytest.approx(
            result.pointwise[name].mean()
        )
    assert json.loads((folder / "run.json").read_text())["format_version"] == 2
    pd.testing.assert_frame_equal(kreg_sim.run(folder / "config.yaml").summary, kreg_sim.load(folder).summary)


def test_runs_in_the_same_second_get_their_own_folders(cli):
    for _ in range(3):
        cli("run", "n=9", "bandwidth=1", *QUICK)
    assert len(list(Path("results").iterdir())) == 3


@pytest.mark.parametrize(
    ("spellings", "plain"),
    [
        (
            [
                "n=[100,200,300]",
                "n=range(100,400,100)",
                "n=1e2,2e2,300.0",
                "N=100, 200, 300,100",
                "+n=linspace(100,300,3)",
            ],
            "n=100,200,300",
        ),
        (["kernel=Box", "kernel=rectangular", "kernel='box'"], "kernel=box"),
        (["sigma=range(0.1,0.4,0.1)", "sigma=linspace(0.1, 0.3, 3)"], "sigma=0.1,0.2,0.3"),
        (["bandwidth=[geomspace(0.01,1,3),CV]", "bandwidth=np.geomspace(.01,1,3),cv"], "bandwidth=0.01,0.1,1,cv"),
        (["estimator=local-linear", "estimator=Local_Linear"], "estimator=local_linear"),
        (["at=[0.2,0.4]", "at=[[0.2],[0.4]]"], "at=0.2,0.4"),
    ],
)
def test_spellings_give_the_same_cells(spellings, plain):
    for spelling in spellings:
        assert cells(spelling) == cells(plain)


def test_a_list_is_a_point_in_two_dimensions_and_commas_sweep():
    assert {cell.at for cell in cells("p=2", "at=[0.2,0.4]")} == {(0.2, 0.4)}
    assert {cell.at for cell in cells("p=2", "at=0.2,[0.4,0.4],interior")} == {(0.2,), (0.4,), "interior"}


def test_keys_that_do_not_apply_do_not_multiply():
    assert len(cells("estimator=nw,knn,linear", "kernel=box,gaussian", "bandwidth=1,2,3", "k=1,2")) == 6 + 2 + 1


def test_parameters_sweep_and_become_columns():
    summary = kreg_sim.run(
        truth=["sine", "cone"], bandwidth=0.1, replicates=3, **{"truth.sine.frequency": [1, 2]}
    ).summary
    assert summary["truth.sine.frequency"].tolist() == pytest.approx([1, 2, np.nan], nan_ok=True)
    assert summary["bias2"][1] > 2 * summary["bias2"][0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_study_saved_on_windows(tmp_path, encoding):
    text = (
        "question: Größe?\r\ntruth: Sine \r\ntruth.sine.frequency: 2\r\nn: 1e3\r\nbandwidth: "
        "[geomspace(0.01,1,3), 5e-1]\r\n"
    )
    (path := tmp_path / "my study.yaml").write_bytes(text.encode(encoding))
    assert cells(study=path) == cells("truth.sine.frequency=2", "n=1000", "bandwidth=0.01,0.1,1,0.5")
    assert {cell.truth.name for cell in cells("truth=doppler", study=path)} == {"doppler"}


def test_own_functions_from_a_file_reach_workers(cli):
    Path("my código").mkdir()
    Path("my código/own.py").write_text(OWN)
    Path("my código/neighbour.py").write_text("SCALE = 2")
    Path("my código/study.yaml").write_text(
        "truth: own.py:wave\ndesign: own.py:skewed\nnoise: own.py:signs\nestimator: [nw, own.py:ridge]"
    )
    words = [
        "run",
        "my código/study.yaml",
        "kernel=my código/own.py:cauchy",
        "truth.wave.speed=3,5",
        "bandwidth=0.1",
        "n=30",
        *QUICK,
    ]
    assert cli(*words, "jobs=2", "--out", "two")[0] == cli(*words, "jobs=1", "--out", "one")[0] == 0
    assert Path("one/summary.csv").read_bytes() == Path("two/summary.csv").read_bytes()
    functions = {
        "truth": lambda x: 2 * np.sin(3 * x),
        "design": lambda rng, n, p: rng.random((n, p)) ** 2,
        "noise": lambda rng, x: rng.choice([-1.0, 1.0], len(x)),
        "kernel": lambda u: 1 / (1 + u**2),
    }
    direct = kreg_sim.run(**functions, bandwidth=0.1, n=30, replicates=4, queries=10).summary
    assert direct["mse"].item() == pytest.approx(kreg_sim.load("one").summary["mse"][0])
    pd.testing.assert_frame_equal(kreg_sim.run("one").summary, kreg_sim.load("one").summary)
    status, out, _ = cli("data", "one", "--replicate", "2")
    x, truth, y = np.loadtxt(out.splitlines()[1:], delimiter=",").T
    assert (status, truth, np.abs(y - truth)) == (0, pytest.approx(2 * np.sin(3 * x)), pytest.approx(0.5))


def test_a_config_folder_adds_options_and_wins_over_shipped_files(cli):
    Path("conf/truth").mkdir(parents=True)
    Path("conf/own.py").write_text("def power(x, exponent): return x[:, 0] ** exponent")
    Path("conf/truth/power.yaml").write_text("power: {function: own.py:power, exponent: 2}")
    Path("conf/truth/sine.yaml").write_text("sine: {frequency: 7}")
    Path("conf/curse.yaml").write_text("question: Mine\ntruth: [power, sine]\nbandwidth: 0.1")
    assert cli("run", "curse", "--config-dir", "conf", "truth.power.exponent=1", "-m", *QUICK, "--out", "out")[0] == 0
    summary = kreg_sim.run("out").summary
    assert summary["truth.sine.frequency"][1] == 7
    assert summary["mse"][0] == pytest.approx(
        kreg_sim.run(truth="linear", bandwidth=0.1, replicates=4, queries=10).summary["mse"][0]
    )
    assert "Mine" in cli("list", "--config-dir", "conf")[1]


def test_list_cfg_and_dry_run_write_nothing(cli):
    status, out, _ = cli("list")
    assert status == 0 and all(
        word in out for word in ("bias_rates", "bell_curves", "doppler", "silverman", "precision")
    )
    assert "n: [7]" in cli("run", "--cfg", "n=7")[1] == cli("run", "n=7", "--cfg", "job")[1]
    status, out, _ = cli("run", "--dry-run", "n=1000", "kernel=box", "bandwidth=0.01,0.2")
    assert status == 0 and all(part in out for part in ("2 cells", "20 to 400", "Estimated time", "Estimated memory"))
    assert not list(Path().iterdir())


@pytest.mark.parametrize("study", load_catalog().studies())
def test_every_shipped_study_runs_at_toy_size(cli, study):
    assert (
        cli(
            "run",
            study,
            "replicates=2",
            "queries=5",
            "n=40,50,60",
            "checks=[]",
            "figures=false",
            "jobs=1",
            "exact=false",
        )[0]
        == 0
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("kernel=gausian", "unknown kernel 'gausian'; did you mean 'gaussian'?"),
        ("bandwith=0.1", "did you mean 'bandwidth'?"),
        ("typo.yaml", "unknown key 'sigmaa'"),
        ("truth.sine.freq=2", "did you mean 'frequency'?"),
        ("truth.bump.sharpness=2", "bump is not a truth of this study"),
        ("truth.sine.frequency=fast", "must be a number"),
        ("bandwidth=-0.1", "bandwidth must be positive, got -0.1"),
        ("bandwidth=0", "bandwidth must be positive"),
        ("bandwidth=nan", "bandwidth must be a finite number"),
        ("bandwidth=geomspace(0,1,5)", "positive ends"),
        ("bandwidth=geomspace(0.1,1", "cannot read bandwidth"),
        ("bandwidth=cvv", "did you mean 'cv'?"),
        ("bandwidth=plugin p=2", "needs one dimension"),
        ("n=0", "n must be at least 1"),
        ("n=10.5", "whole number"),
        ("n=", "expected key=value"),
        ("n=[]", "no values"),
        ("sigma=-1", "sigma must be"),
        ("seed=1,2", "cannot be swept"),
        ("replicates=1", "at least 2"),
        ("p=2 at=[0.1,0.2,0.3]", "3 coordinates but p=2"),
        ("at=[[0.1,0.2]]", "2 coordinates but p=1"),
        ("at=middle", "average, interior, observed or a point"),
        ("at=2 truth=doppler", "not defined at"),
        ("design=grid p=2", "484 would do"),
        ("estimator=knn k=501", "k=501 is larger than n=500"),
        ("truth=interaction", "needs p of at least 2"),
        ("estimator=local_quadratic p=4 n=10", "15 terms"),
        ("broken.yaml", "line 2: broken YAML"),
        ("twice.yaml", "duplicate key"),
        ("comma.yaml", "write 0.5 for one number"),
        ("equals.yaml", "with a colon"),
        ("empty.yaml", "must hold keys and values"),
        ("missing.yaml", "no study file"),
        ("curs", "did you mean 'curse'?"),
        ("--fast", "unknown option --fast"),
        ("n=1e8", "at most 10,000,000"),
        ("p=101", "at most 100"),
        ("n=1e7 p=100", "GB of memory"),
        ("n=range(1,1000) sigma=range(1,1000)", "the limit is 200,000"),
        ("n=range(1,1e12)", "the limit is 200,000"),
        ("truth=bad.py:raises", "bad.py:raises raised KeyError"),
        ("truth=bad.py:nan", "returned NaN"),
        ("truth=bad.py:short", "returned shape (3,)"),
        ("truth=bad.py:words", "not real numbers"),
        ("truth=bad.py:number", "must be a function"),
        ("truth=bad.py:nann", "did you mean 'nan'?"),
        ("truth=nowhere.py:f", "no file nowhere.py"),
        ("truth=syntax.py:f", "SyntaxError"),
        ("design=bad.py:flat", "design bad.py:flat returned shape"),
        ("noise=bad.py:raises", "noise bad.py:raises raised"),
        ("noise=bad.py:stubborn", "from the rng that it is given"),
        ("kernel=bad.py:raises", "kernel bad.py:raises raised"),
        ("estimator=bad.py:nan", "is not a regressor"),
        ("checks=[{quantity:bias,against:bandwidth,expected:2}]", "did you mean 'bias2'?"),
        ("checks=[{quantity:bias2,against:bandwidth}]", "needs 'expected'"),
        ("checks=[{quantity:bias2,against:p,expected:2}]", "'against' in a check"),
        ("checks=[{quantity:variance_noise,against:n,expected:-1}]", "needs a sweep of two values of n"),
        ("checks=[{quantity:bias2,against:bandwidth,expected:2,where:{truth:cone}}]", "among the cells where"),
        ("checks=[{quantity:bias2,against:bandwidth,expected:2,tolerance:-1}]", "must be positive"),
    ],
)
def test_bad_input_gets_one_line_and_no_folder(cli, words, cause):
    files = {
        "typo.yaml": "sigmaa: 1",
        "broken.yaml": "n: [1,\n}",
        "twice.yaml": "n: 5\nn: 6",
        "comma.yaml": "sigma: 0,5",
    }
    files |= {"equals.yaml": "n=5", "empty.yaml": "", "bad.py": BROKEN, "syntax.py": "def f(:"}
    for name, text in files.items():
        Path(name).write_text(text)
    status, _, err = cli("run", *words.split())
    assert (status, len(err.splitlines())) == (2, 1)
    assert err.startswith("error: ") and cause in err
    assert {path.name for path in Path().iterdir()} == set(files)


@pytest.mark.parametrize(
    ("module", "absent"),
    [("kreg_sim.simulation.workers", ["pandas", "hydra", "matplotlib", "sklearn"]), ("kreg_sim.cli", ["numpy"])],
)
def test_imports_stay_light(module, absent):
    code = f"import sys, {module}; print([name for name in {absent} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_the_command_gives_the_same_files_on_forks_as_in_one_process(tmp_path):
    for jobs in ("1", "2"):
        words = [
            "run",
            "n=40,60",
            "replicates=40",
            "queries=10",
            "exact=false",
            f"jobs={jobs}",
            "--out",
            tmp_path / jobs,
        ]
        subprocess.run([sys.executable, "-m", "kreg_sim", *words], check=True, capture_output=True)
    for name in ("summary.csv", "pointwise.parquet", "figures/tradeoff.png", "figures/fit.png"):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "2" / name).read_bytes()
