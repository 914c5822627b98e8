"""Truths as formulas, and the hints for everyday slips."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kreg_sim
from kreg_sim import InputError
from kreg_sim.config.build import build_study
from kreg_sim.config.layers import parse_overrides
from kreg_sim.scenarios.formulas import parse_formula
from kreg_sim.scenarios.waves import wave

X = np.linspace(0.05, 0.95, 7)[:, None]


def truth_at(x, *words):
    return build_study(None, parse_overrides(["bandwidth=1", *words])).cells[0].true_function.function(x)


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("x*sin(10*x)", lambda x: x * math.sin(10 * x)),
        ("x sin(10x)", lambda x: x * math.sin(10 * x)),
        ("1 - 48x + 218x^2 - 315x**3", lambda x: 1 - 48 * x + 218 * x**2 - 315 * x**3),
        ("-x^2 + 2^-x", lambda x: -(x**2) + 2**-x),
        ("y = 2x(1−x)² + sin(2πx)", lambda x: 2 * x * (1 - x) ** 2 + math.sin(2 * math.pi * x)),
        ("np.exp(-1e1*x) + 2e", lambda x: math.exp(-10 * x) + 2 * math.e),
        ("(x>0.3) - (x>=0.6)", lambda x: float(x > 0.3) - float(x >= 0.6)),
        ("0.3<x<0.6", lambda x: float(0.3 < x < 0.6)),
        ("x>0.3 & x<0.6 | x>0.9", lambda x: float(0.3 < x < 0.6 or x > 0.9)),
        ("max(x-0.5,0) + ifelse(x<0.5, 1, log(x))", lambda x: max(x - 0.5, 0) + (1 if x < 0.5 else math.log(x))),
        ("x-1", lambda x: x - 1),
        ("x", lambda x: x),
        ("3", lambda x: 3),
    ],
)
def test_a_formula_means_what_it_says_everywhere(text, function, tmp_path):
    expected = [function(x) for x in X[:, 0]]
    assert truth_at(X, f"truth={text}") == pytest.approx(expected)
    (tmp_path / "a.yaml").write_text(f"truth: [{text}, sine]\nbandwidth: 1", encoding="utf-8")
    from_file, from_python = build_study(tmp_path / "a.yaml", {}), build_study(None, {"truth": text})
    (tmp_path / "saved.yaml").write_text(from_python.config, encoding="utf-8")
    for study in (from_file, from_python, build_study(tmp_path / "saved.yaml", {})):
        assert study.cells[0].true_function.function(X) == pytest.approx(expected)


@given(st.floats(-1e12, 1e12))
def test_the_truths_sine_is_the_librarys(turns):
    assert wave(np.array([turns]))[0] == pytest.approx(math.sin(math.tau * math.remainder(turns, 1)), abs=1e-15)


def test_the_truths_sine_keeps_the_shape_and_what_is_undefined():
    turns = np.array([[0.25, np.inf, -0.25], [np.nan, 0.5, 1.0]])
    np.testing.assert_allclose(wave(turns.T), [[1, np.nan], [np.nan, 0], [-1, 0]], atol=1e-15)


def test_columns_curves_and_parameters():
    x = np.random.default_rng(0).random((5, 3))
    assert truth_at(x, "truth=x1*x3") == pytest.approx(x[:, 0] * x[:, 2])
    assert truth_at(x, "truth=x^2", "p=3") == pytest.approx((x**2).sum(axis=1) / np.sqrt(3))
    summary = kreg_sim.run(truth="a*sin(0.5*x)", bandwidth=0.2, replicates=4, **{"truth.a": [1, 3]}).summary
    assert summary["truth.a*sin(0.5*x).a"].tolist() == [1, 3] and summary["bias2"][1] == pytest.approx(
        9 * summary["bias2"][0]
    )
    assert [
        cell.truth.name for cell in build_study(None, parse_overrides(["truth=sine,max(x,0.5)", "bandwidth=1"])).cells
    ] == ["sine", "max(x,0.5)"]


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        (["truth=__import__('os').system('true')"], "cannot|unknown"),
        (["truth=x.__class__"], "cannot hold '.'"),
        (["truth=(lambda: x)"], "cannot hold ':'"),
        (["truth=x if x else 1"], "cannot read|put \\*|ambiguous"),
        (["truth=9**9**9**9**9*x"], "not defined"),
        (["truth=" + "-" * 500 + "x"], "nest 100"),
        (["truth=x" + "+x" * 600], "1000 characters"),
        (["truth=1/2x"], r"1/2\*x or 1/\(2\*x\)"),
        (["truth=e^-2x"], "ambiguous"),
        (["truth=sin x"], r"sin\(x\)"),
        (["truth=|x-1|"], r"abs\(x\)"),
        (["truth=sine(x)"], "did you mean 'sin'"),
        (["truth=sin(x"], "brackets"),
        (["truth=x+x2"], "use one kind"),
        (["truth=a*x"], "truth.a=NUMBER"),
        (["truth=sin(pix)"], r"with \* between"),
        (["truth=log(x-0.5)"], "not defined"),
        (["truth=x3", "p=2"], "p of at least 3"),
        (["truth=sien"], "did you mean 'sine'"),
        (["h=0.1"], "did you mean 'bandwidth'"),
        (["b=0.1"], "did you mean 'bandwidth'"),
        (["d=3"], "did you mean 'p'"),
        (["noise=0.3"], "sigma=0.3"),
        (["p=1..10"], r"p=range\(1,11\)"),
        (["kernel=uniform"], "did you mean 'box'"),
        (["bandwidth=loocv"], "did you mean 'cv'"),
        (["estimator=nadaraya-watson"], "did you mean 'nw'"),
        (["sigma=1", "snr=3"], "not both"),
        (["truth=constant", "snr=3"], "a truth that varies"),
        (["estimator=os.system"], "the class of a regressor"),
        (["estimator=sklearn.svm.SVC"], "the class of a regressor"),
        (["estimator=sklearn.ensemble.RandomForestRegresor"], "RandomForestRegressor"),
        (["design=subprocess.run"], "scipy.stats"),
        (["design=scipy.stats.gamma"], "missing 1 required"),
        (["design=scipy.stats.gamma", "design.gamma.a=-1"], "does not allow"),
        (["design.uniform.low=2"], "design.uniform.high must be above low"),
    ],
)
def test_a_slip_gets_one_line_with_its_remedy(cli, words, hint):
    status, _, err = cli("run", *words)
    assert (status, len(err.splitlines())) == (2, 1) and not list(Path().iterdir())
    assert pd.Series([err]).str.contains(hint).item(), err


TOKENS = "x;a;2;.5;1e9;(;);,;+;-;*;/;^;<;==;&;not;sin;max;pi;e;%;.;[;';for;in; "


@settings(max_examples=300)
@given(st.lists(st.sampled_from(TOKENS.split(";")), max_size=12))
def test_any_text_gives_numbers_or_one_line(parts):
    try:
        formula = parse_formula("".join(parts))
    except InputError:
        return
    if formula.columns <= 1:
        assert formula.evaluate(X, dict.fromkeys(formula.parameters, 2.0)).size == len(X)


@pytest.mark.parametrize(
    ("formula", "name", "keys"),
    [
        ("sin(2*pi*x)", "sine", {}),
        ("exp(x)", "exponential", {"p": 2, "estimator": ["nw", "additive"], "at": "interior"}),
        ("abs(x-0.5)", "cone", {"at": 0.5}),
        ("x1>0.5", "step", {}),
    ],
)
def test_a_formula_has_the_numbers_and_verdicts_of_its_built_in_twin(formula, name, keys):
    keys = {"bandwidth": "geomspace(0.02,0.2,6)", "n": 300, "replicates": 32, "queries": 40} | keys
    written, built_in = (kreg_sim.run(truth=truth, **keys) for truth in (formula, name))
    for table in ("summary", "rates", "best"):
        a, b = (getattr(result, table).filter(regex="^(?!truth)") for result in (written, built_in))
        pd.testing.assert_frame_equal(a, b, rtol=1e-4, atol=1e-12)


def test_donoho_and_johnstones_truths():
    x = np.array([[0.05], [0.12], [0.5], [0.9]])
    assert truth_at(x, "truth=blocks") == pytest.approx([0, 4, 0.9, 0], abs=1e-12)
    assert truth_at(x, "truth=heavisine") == pytest.approx(4 * np.sin(4 * np.pi * x[:, 0]) + [0, 0, -2, 0])
    assert truth_at(np.array([[0.4], [0.65]]), "truth=bumps") == pytest.approx([4.2, 4.3], abs=0.01)
    # Their standard deviations on a grid of 2048, before any scaling.
    grid = (np.arange(2048)[:, None] + 0.5) / 2048
    assert [truth_at(grid, f"truth={name}").std() for name in ("blocks", "heavisine")] == pytest.approx(
        [1.914, 2.97], abs=0.01
    )
