"""Edit and rerun: old and new numbers are never mixed, whatever was edited."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor

import kreg_sim
from kreg_sim import InputError
from kreg_sim.smoothing.local_polynomial import LocalPolynomial

SMALL = {"n": 40, "bandwidth": 0.2, "queries": 8, "replicates": 4, "figures": False, "jobs": 1}
HEAD = "import numpy as np\nfrom pathlib import Path\nHERE = Path(__file__).parent\n"
SHRUNKEN = """
from sklearn.base import BaseEstimator
class Model(BaseEstimator):
    {}
    def fit(self, x, y): self.mean_ = y.mean() * self.share
    def predict(self, x): return np.full(len(x), self.mean_)
"""
SEARCH = """
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor as K
"""
# The group, own.py, and any other files. The edit turns each @ from a 2 into a 3.
EDITS = {
    "a constant": ("truth", "def f(x): return @ * x[:, 0]"),
    "a global": ("kernel", "W = @\ndef f(u): return np.exp(-W * u)"),
    "a helper": ("kernel", "def g(u): return @ + u\ndef f(u): return 1 / g(u)"),
    "a default": ("truth", "def f(x, a=@): return x[:, 0] ** a"),
    "a closure": ("noise", "def make(df): return lambda rng, x: rng.standard_t(df, len(x))\nf = make(1@)"),
    "a partial": ("truth", "from functools import partial\nf = partial(lambda a, x: a * x[:, 0], @)"),
    "a class attribute": ("kernel", "class K:\n w = @\n def __call__(s, u): return np.exp(-s.w * u)\nf = K()"),
    "a private attribute": (
        "kernel",
        "class K:\n def __call__(s, u): return np.exp(-s._w * u)\nf = K()\nf._w = @",
    ),
    "a property": (
        "noise",
        "class N:\n @property\n def df(s): return 1@\n def __call__(s, rng, x): return rng.standard_t(s.df, len(x))\n"
        "f = N()",
    ),
    "a slots dataclass": (
        "design",
        "from dataclasses import dataclass\n@dataclass(slots=True)\nclass D:\n a: int\n"
        " def __call__(s, rng, n, p): return rng.beta(s.a, 2, (n, p))\nf = D(@)",
    ),
    "a spline's values": (
        "kernel",
        "from scipy.interpolate import PchipInterpolator as P\ns = P([0, 1, 99], [9, @, 0])\nf = lambda u: s(u)",
    ),
    "a fitted model": (
        "truth",
        "from sklearn.linear_model import Ridge\nm = Ridge()\nm.fit([[0], [1]], [0, @])\nf = lambda x: m.predict(x)",
    ),
    "a grid that no fit reaches": ("estimator", SEARCH + "f = GridSearchCV(K(), {'leaf_size': range(1, @)}, cv=2)"),
    "a grid in a factory": ("estimator", SEARCH + "def f(): return GridSearchCV(K(), {'p': range(1, @)}, cv=2)"),
    "an estimator's class attribute": ("estimator", SHRUNKEN.format("share = 0.@") + "f = Model"),
    "a pipeline's step": (
        "estimator",
        "from sklearn import pipeline, preprocessing, linear_model\ndef g(x): return x ** @\n"
        "f = pipeline.make_pipeline(preprocessing.FunctionTransformer(g), linear_model.Ridge())",
    ),
    "a branch that is seldom taken": ("design", "def f(rng, n, p): return rng.random((n, p)) * (1 if n < 99 else @)"),
    "a cached helper": (
        "truth",
        "from functools import cache\n@cache\ndef a(): return @\ndef f(x): return a() * x[:, 0]",
    ),
    "a helper in a subpackage": ("kernel", "from lib.helpers import g\ndef f(u): return g(u)"),
    "a helper imported inside": ("kernel", "def f(u):\n from lib import helpers\n return helpers.g(u)"),
    "a rare branch of a helper": ("truth", "import lib.helpers\ndef f(x): return lib.helpers.rare(x[:, 0])"),
    "a truth's data file": ("truth", "def f(x): return np.loadtxt(HERE / 'data.txt') * x[:, 0]"),
    "a design's data file": ("design", "def f(rng, n, p): return rng.random((n, p)) / np.loadtxt(HERE / 'data.txt')"),
    "a noise's data file": ("noise", "def f(rng, x): return rng.standard_t(np.loadtxt(HERE / 'data.txt'), len(x))"),
    "a kernel's data file": ("kernel", "def f(u): return np.exp(-np.loadtxt(HERE / 'data.txt') * u)"),
    "an estimator's data file": (
        "estimator",
        SHRUNKEN.format("share = property(lambda self: np.loadtxt(HERE / 'data.txt'))") + "f = Model()",
    ),
}
HELPERS = "def g(u): return 1 / (@ + u)\ndef rare(x): return x * (1 if len(x) != 777 else @)"


def write(folder, source, digit, remark=""):
    (folder / "lib").mkdir(exist_ok=True)
    for name, text in {"own.py": HEAD + source, "lib/helpers.py": HELPERS, "data.txt": "@"}.items():
        for mark in ("@property", "@dataclass", "@cache"):
            text = text.replace(mark, mark.replace("@", "\0"))
        text = text.replace("@", digit).replace("\0", "@")
        (folder / name).write_text(text if name == "data.txt" else f"{remark}\n{text}\n{remark}\n")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("kind", EDITS)
def test_an_edit_is_refused_by_name_and_a_comment_is_not(kind, cli, tmp_path):
    group, source = EDITS[kind]
    words = ["run", f"{group}=own.py:f", *(f"{key}={value}" for key, value in SMALL.items())]
    write(tmp_path, source, "2")
    assert cli(*words, "--out", "out")[0] == 0
    write(tmp_path, source, "2", remark="# A comment.\ndef unrelated(): pass")
    assert cli(*words, "replicates=6", "--out", "out")[0] == 0
    before = contents("out")
    write(tmp_path, source, "3")
    status, _, err = cli(*words, "replicates=8", "--out", "out")
    assert (status, len(err.splitlines())) == (2, 1) and f"{group} own.py:f" in err and "new folder" in err
    assert contents("out") == before
    # Nor can the two versions meet in a merge.
    assert cli(*words, "sigma=1", "--out", "other")[0] == 0
    status, _, err = cli("report", "out", "other")
    assert status == 2 and f"{group} own.py:f" in err


def test_a_docstring_and_layout_are_no_edit(tmp_path):
    keys = SMALL | {"truth": f"{tmp_path}/own.py:f", "out": tmp_path / "out"}
    (tmp_path / "own.py").write_text("from math import pi\nn = 1\ndef f(x, n=2): return x[:,0]**n*pi")
    first = kreg_sim.run(**keys)
    (tmp_path / "own.py").write_text(
        'from math import e, pi\nn = 5\n\ndef f(x, n=2):\n    """A power."""\n    return x[:, 0] ** n * pi  # Why.'
    )
    pd.testing.assert_frame_equal(kreg_sim.run(**keys).summary, first.summary)


def test_python_objects_are_compared_too(tmp_path):
    def search(most):
        return {"search": GridSearchCV(KNeighborsRegressor(), {"leaf_size": range(1, most)}, cv=2)}

    def wave(speed):
        return lambda x: np.sin(speed * x[:, 0])

    for group, make in (("estimator", search), ("truth", wave)):
        kreg_sim.run(**SMALL | {group: make(3)}, out=tmp_path / group)
        kreg_sim.run(**SMALL | {group: make(3), "replicates": 6}, out=tmp_path / group)
        with pytest.raises(InputError, match=f"{group} .* gives other values"):
            kreg_sim.run(**SMALL | {group: make(4), "replicates": 6}, out=tmp_path / group)


def test_a_lambda_is_not_edited_by_the_rest_of_its_line(tmp_path):
    script = "import kreg_sim\nfor count in {}: kreg_sim.run(truth=lambda x: x[:, 0], replicates=count, {})"
    rest = "n=20, queries=4, figures=False, out='out'"
    for counts in ("[4]", "[6, 8]"):
        (tmp_path / "script.py").write_text(script.format(counts, rest))
        subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True)
    assert set(kreg_sim.load(tmp_path / "out").summary["replicates"]) == {8}


@pytest.mark.parametrize("keys", [{}, {"at": 0.3}, {"design": "grid"}, {"bandwidth": "cv"}, {"sample_noise": True}])
def test_a_change_in_the_package_is_refused(tmp_path, monkeypatch, cli, keys):
    kreg_sim.run(**SMALL | keys, out="old")
    smooth = LocalPolynomial.smooth

    def slightly_off(*arguments, **options):
        found = smooth(*arguments, **options)
        return replace(found, fit=found.fit * 1.0001)

    monkeypatch.setattr(LocalPolynomial, "smooth", slightly_off)
    with pytest.raises(InputError, match="the fits of estimator nw, .* differ from the saved ones"):
        kreg_sim.run(**SMALL | keys, out="old")
    kreg_sim.run(**SMALL | keys | {"n": 50}, out="new")
    status, _, err = cli("report", "new", "old")
    assert status == 2 and "in old, the fits of estimator nw" in err


def test_an_edited_copy_of_the_package_is_named_as_the_cause(tmp_path):
    root = Path(kreg_sim.__file__).parents[1]
    for name in ("kreg_sim", "conf", "experiments"):
        shutil.copytree(root / name, tmp_path / name)
    command = [sys.executable, "-m", "kreg_sim", "run", "estimator=linear", "figures=false", "--out", "out"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    source = tmp_path / "kreg_sim" / "smoothing" / "least_squares.py"
    source.write_text(source.read_text() + "# A comment.\n")
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    source.write_text(source.read_text().replace("beta = inverse @ at", "beta = 0.9 * inverse @ at"))
    refused = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert refused.returncode == 2 and "the code of kreg_sim has changed" in refused.stderr
