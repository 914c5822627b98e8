import base64
import os
import re
import shutil
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

import kreg_sim
from kreg_sim import InputError
from kreg_sim.course.gallery import RECIPES
from kreg_sim.reporting.figures import KINDS

NASTY = "=a<b>&_$x^$ ${n}"


def series(figure, name, panel=None):
    numbers = figure.numbers()
    return numbers[(numbers["series"] == name) & ((numbers["panel"] == panel) | (panel is None))]


def assert_legible(figure):
    """No title, label or legend is cut off or lies on another."""
    renderer = FigureCanvasAgg(figure).get_renderer()
    figure.draw(renderer)
    texts = [
        *figure.texts,
        *figure.legends,
        *(t for ax in figure.axes for t in (ax.title, ax.xaxis.label, ax.yaxis.label)),
    ]
    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
        low, high = sorted(axis.get_view_interval())
        texts += [tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
    shown = [t for t in texts if t.get_visible() and (not isinstance(t, Text) or t.get_text())]
    boxes = [(str(text), text.get_window_extent(renderer).padded(-1)) for text in shown]
    assert [
        name for name, box in boxes if not (figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max))
    ] == []
    assert [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)] == []


@pytest.fixture(scope="module")
def sweep():
    keys = {"truth": ["sine", "cone"], "sigma": [0.1, 1], "n": [50, 200], "p": [1, 2], "kernel": ["gaussian", "box"]}
    return kreg_sim.run(**keys, bandwidth="geomspace(0.03,0.5,6)", replicates=12, queries=20)


def test_the_tradeoff_shows_the_summary_and_its_floor():
    result = kreg_sim.run(replicates=20)
    figure = result.plot()
    drawn = {line.get_gid(): line.get_ydata() for line in figure.axes[0].lines}
    for name, column in (("variance", "variance"), ("test error", "test_error")):
        assert drawn[name] == pytest.approx(result.summary[column])
        assert series(figure, name)["se"].tolist() == result.summary[f"{column}_se"].tolist()
    assert series(figure, "noise σ²")["y"].item() == 0.25
    rates = result.plot("rates")
    assert series(rates, "bias2, leading term")["y"].tolist() == result.summary["bias2_theory"].tolist()
    assert np.polyfit(*np.log(series(rates, "fit to bias²")[["x", "y"]].to_numpy().T), 1)[0] == pytest.approx(
        result.rates["slope"][0]
    )


def test_five_swept_keys_are_faceted_and_paginated_never_averaged(sweep):
    figures = [sweep.plot("tradeoff", page) for page in range(1, sweep.plot_kinds()["tradeoff"] + 1)]
    assert [len(figure.axes) for figure in figures] == [8] * 4
    assert sorted(pd.concat(series(figure, "variance") for figure in figures)["y"]) == sorted(sweep.summary["variance"])


def test_every_kind_is_legible(sweep):
    rules = kreg_sim.run(n=60, bandwidth=["cv", "aicc", 0.03, 0.1], replicates=5, jobs=1, measure="absolute_error")
    shares = kreg_sim.run(
        truth={"interaction": {"share": [0, 1]}}, p=[2, 3], estimator=["nw", "linear"], n=60, replicates=4
    )
    seen = set()
    curves = kreg_sim.run(p=[1, 2, 3], n=100, at=0.3, bandwidth=[0.1, 0.2, 0.4], replicates=8)
    intervals = kreg_sim.run(bandwidth=[0.05, 0.1, 0.2], at=0.3, interval=["plain", "robust"], replicates=8)
    for result in (sweep, rules, shares, curves, intervals):
        for kind in result.plot_kinds().keys() - seen:
            assert_legible(result.plot(kind))
            seen.add(kind)
    assert seen == set(KINDS)
    with pytest.raises(InputError, match="does not suit"):
        rules.plot("dimension")


@pytest.fixture(scope="module")
def course():
    def draw(name, **keys):
        return kreg_sim.figure(name, **{"replicates": 30, "jobs": 1} | keys)

    return draw


@pytest.mark.parametrize("name", RECIPES)
def test_course_figures_are_legible(course, name):
    assert_legible(course(name, **({"replicates": 3, "p": [2, 5]} if name == "additive" else {})))


def test_course_figures_show_the_right_numbers(course):
    for name, curve in course("kernels").numbers().groupby("series"):
        assert np.trapezoid(curve["y"], curve["x"]) == pytest.approx(1, abs=0.005), name
    assert course("weights").numbers().query("series == 'weight'").groupby("panel")[
        "y"
    ].sum().tolist() == pytest.approx([1] * 3)
    bells = course("bell_curves", bandwidth=0.1)
    data, fit = series(bells, "data"), series(bells, "fit")
    weights = np.exp(-(((fit["x"].to_numpy()[:, None] - data["x"].to_numpy()) / 0.1) ** 2) / 2)
    assert fit["y"].to_numpy() == pytest.approx(weights @ data["y"] / weights.sum(axis=1))
    edge = series(course("curse"), "p = 10")
    assert edge["y"].to_numpy() == pytest.approx(edge["x"] ** 0.1)
    tradeoff = course("tradeoff", replicates=300).numbers()
    bound, test = (
        tradeoff[tradeoff["series"].str.startswith(name)]["y"].to_numpy() for name in ("bound", "test error")
    )
    assert (bound > test).all()
    assert tradeoff[tradeoff["series"].str.startswith("least bound")]["y"].item() == pytest.approx(
        bound.min(), rel=1e-3
    )


def test_the_figures_command(cli):
    assert cli("figures", "kernels", "4", "--out", "set")[0] == cli("figures", "weights", "k=5", "--out", "set")[0] == 0
    assert {path.name for path in Path("set").glob("weights.*")} == {"weights.png", "weights.pdf", "weights.csv"}
    assert pd.read_csv("set/weights.csv")["y"].max() == pytest.approx(0.2)
    assert re.findall(r'src="(\w+)', Path("set/index.html").read_text()) == ["kernels", "weights"]
    for words, cause in (
        (["kernel"], "bell_curves, polynomials"),
        (["weights", "n=5,6"], "one value of n"),
        (["surface", "p=1"], "p=2"),
    ):
        status, _, err = cli("figures", *words)
        assert status == 2 and cause in err and not Path("results").exists()


def test_labels_stay_text(tmp_path):
    result = kreg_sim.run(
        truth={NASTY: lambda x: x[:, 0], "_b": np.sin}, question=f"</title><script>{NASTY}", replicates=4, out=tmp_path
    )
    page = (tmp_path / "report.html").read_text()
    assert "<b>" not in page and page.count("<script") == 2 and "=a&lt;b&gt;&amp;_$x^$" in page
    assert "<b>&" not in result._repr_html_() and NASTY in repr(result)
    assert pd.read_csv(tmp_path / "summary.csv")["truth"][0] == "'" + NASTY
    assert kreg_sim.load(tmp_path).summary["truth"][0] == NASTY
    assert r"=a\textless{}b\textgreater{}\&\_\$x\textasciicircum \$ \$\{n\} &" in result.to_latex()
    assert result.plot().axes[0].get_title().startswith(r"=a<b>&_\$x^\$")


def test_drawing_changes_no_global_setting():
    code = "import matplotlib as m; before = dict(m.rcParams); import kreg_sim; kreg_sim.run(replicates=3).plot().png()"
    subprocess.run([sys.executable, "-c", code + "; assert dict(m.rcParams) == before"], check=True)


def test_report_redraws_and_merges(cli):
    for out, *words in (("a", "n=50,100"), ("b", "n=100,200", "p=1,2"), ("c", "n=50", "seed=1")):
        cli("run", *words, "replicates=8", "queries=10", "bandwidth=0.05,0.1,0.2", "figures=false", "--out", out)
    assert not Path("a/figures").exists()
    assert cli("report", "a")[0] == 0 and Path("a/figures/tradeoff.png").exists()
    assert cli("report", "a", "b", "--out", "both")[0] == 0
    merged, whole = kreg_sim.load("both"), kreg_sim.run("both")
    assert len(merged.summary) == 15
    for name in ("summary", "pointwise", "rates"):
        pd.testing.assert_frame_equal(getattr(merged, name), getattr(whole, name), check_categorical=False)
    status, _, err = cli("report", "a", "c")
    assert status == 2 and "not the same experiment: seed=1" in err and not Path("results").exists()
    assert cli("report", "a", "--latex", "best")[1].startswith(r"\begin{tabular}")


def test_the_slider_works_offline_by_keyboard(tmp_path):
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        assert not os.environ.get("CI"), "chromium and chromedriver are needed"
        pytest.skip("needs chromium and chromedriver on the PATH")
    from selenium import webdriver
    from selenium.webdriver.common.keys import Keys

    result = kreg_sim.run(truth=["sine", "bump"], replicates=20, out=tmp_path / "out")
    page = shutil.copy(tmp_path / "out" / "report.html", tmp_path)
    assert base64.b64encode((tmp_path / "out/figures/tradeoff.png").read_bytes()) in Path(page).read_bytes()
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = (
        "headless disable-gpu disable-quic no-first-run disable-background-networking "
        "disable-component-update disable-sync"
    )
    for flag in flags.split() + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        browser.get(Path(page).as_uri())

        def state():
            shapes = [
                browser.find_element("id", name).get_attribute("points") for name in ("mean-fit", "spread", "marker")
            ]
            return float(browser.find_element("css selector", "[data-part=variance]").text.split()[-1]), shapes

        at_best, before = state()
        browser.find_element("id", "tuning").send_keys(Keys.ARROW_RIGHT)
        wider, after = state()
        best = result.best["cell"][0]
        assert [at_best, wider] == pytest.approx(result.summary["variance"][best : best + 2], rel=0.006)
        assert all(a != b for a, b in zip(before, after, strict=True))
        browser.find_element("id", "condition").send_keys(Keys.ARROW_DOWN)
        assert state()[0] == pytest.approx(result.best["variance"][1], rel=0.006)
        assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
        assert browser.get_log("browser") == []
