import re
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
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
    """No title, label or legend is cut off, lies on another, or lies where lines are drawn."""
    renderer = FigureCanvasAgg(figure).get_renderer()
    figure.draw(renderer)
    texts = [
        *figure.texts,
        *figure.legends,
        *(t for ax in figure.axes for t in (ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts)),
    ]
    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
        low, high = sorted(axis.get_view_interval())
        texts += [tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
    shown = [t for t in texts if t.get_visible() and (not isinstance(t, Text) or t.get_text())]
    boxes = [(str(text), text.get_window_extent(renderer).padded(-1)) for text in shown]
    assert [
        name for name, box in boxes if not (figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max))
    ] == []
    inside = [(name, ax) for name, box in boxes for ax in figure.axes if box.overlaps(ax.bbox)]
    assert inside == [] or any(ax.collections and not ax.lines for _, ax in inside)  # Only a heat map holds text.
    assert [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)] == []


@pytest.fixture(scope="module")
def sweep():
    keys = {"truth": ["sine", "cone"], "sigma": [0.1, 1], "n": [50, 200], "p": [1, 2], "kernel": ["gaussian", "box"]}
    return kreg_sim.run(**keys, bandwidth="geomspace(0.03,0.5,6)", replicates=12, queries=20, exact=False)


def test_the_tradeoff_shows_the_summary_and_a_u_above_its_floor():
    result = kreg_sim.run(replicates=20)
    figure = result.plot()
    drawn = {line.get_gid(): line.get_ydata() for ax in figure.axes for line in ax.lines}
    for name, column in (("variance", "variance"), ("test error", "test_error")):
        assert drawn[name] == pytest.approx(result.summary[column])
        assert series(figure, name)["se"].tolist() == result.summary[f"{column}_se"].tolist()
    assert series(figure, "noise σ²")["y"].item() == 0.25
    left_arm = drawn["test error"][0] - drawn["test error"].min()
    assert left_arm > 0.3 * np.ptp(figure.axes[0].get_ylim())
    rates = result.plot("rates")
    assert series(rates, "bias2, leading term")["y"].tolist() == result.summary["bias2_theory"].tolist()
    fitted = np.log(series(rates, "bias², fitted slope")[["x", "y"]].to_numpy().T)
    assert np.polyfit(*fitted, 1)[0] == pytest.approx(result.rates["slope"][0])


def test_five_swept_keys_are_faceted_and_paginated_never_averaged(sweep):
    figures = [sweep.plot("tradeoff", page) for page in range(1, sweep.plot_kinds()["tradeoff"] + 1)]
    assert [len(figure.axes) for figure in figures] == [8] * 8
    assert sorted(pd.concat(series(figure, "variance") for figure in figures)["y"]) == sorted(sweep.summary["variance"])


def test_every_kind_is_legible(sweep):
    rules = kreg_sim.run(n=60, bandwidth=["cv", "aicc", 0.03, 0.1], replicates=5, jobs=1, measure="absolute_error")
    shares = kreg_sim.run(
        truth={"interaction": {"share": [0, 1]}}, p=[2, 3], estimator=["nw", "linear"], n=60, replicates=4
    )
    seen = set()
    curves = kreg_sim.run(p=[1, 2, 3], n=100, at=0.3, bandwidth=[0.05, 0.1, 0.2], replicates=8)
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
        return kreg_sim.figure(name, **{"replicates": 30, "jobs": 1, "exact": False} | keys)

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
    page = Path("set/index.html").read_text()
    assert "<h2>Three kernels</h2>" in page and "figures kernels</pre>" in page and "figures weights k=5</pre>" in page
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
    assert "<b>&" not in page and page.count("<script") == 3 and "=a&lt;b&gt;&amp;_$x^$" in page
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
        cli(
            "run",
            *words,
            "replicates=8",
            "queries=10",
            "bandwidth=0.05,0.1,0.2",
            "figures=false",
            "exact=false",
            "--out",
            out,
        )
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


def test_panels_for_comparison_share_axes_and_name_their_lines():
    figure = kreg_sim.run("bias_rates", replicates=64).plot("rates")
    assert len({(ax.get_xlim(), ax.get_ylim()) for ax in figure.axes}) == 1
    labels = [text.get_text() for ax in figure.axes for text in ax.texts if "bias²" in text.get_text()]
    assert [round(float(re.search(r"h\^\{(.*)\}", label)[1])) for label in labels] == [2, 3, 4]
    assert_legible(figure)


def test_variances_collapse_onto_one_line():
    keys = {"p": [1, 2, 3], "n": [2000, 8000], "at": 0.5, "kernel": "epanechnikov", "bandwidth": [0.2, 0.4]}
    points = kreg_sim.run(**keys, replicates=32).plot("collapse").numbers().query("series.str.startswith('p =')")
    assert len(points) == 12 and (points["x"] * points["y"]).to_numpy() == pytest.approx(1, rel=0.08)


@pytest.mark.parametrize("keys", [{}, {"at": 0.3}, {"bandwidth": "cv"}, {"estimator": "linear"}, {"replicates": 0}])
def test_a_run_on_a_line_shows_its_first_sample(keys):
    result = kreg_sim.run(**{"n": 50, "replicates": 4, "bandwidth": 0.1} | keys)
    figure, data = result.plot("fit"), result.data()
    truth, fit = series(figure, "truth"), series(figure, "fit")
    assert series(figure, "data")["y"].tolist() == data["y"].tolist()
    assert truth["y"].to_numpy() == pytest.approx(np.sin(2 * np.pi * truth["x"]))
    if not keys.keys() & {"bandwidth", "estimator"}:
        weights = np.exp(-(((fit["x"].to_numpy()[:, None] - data["x1"].to_numpy()) / 0.1) ** 2) / 2)
        assert fit["y"].to_numpy() == pytest.approx(weights @ data["y"] / weights.sum(axis=1))


def test_the_picture_of_a_users_truth_outlives_their_code(tmp_path):
    result = kreg_sim.run(truth=lambda x: x[:, 0] ** 2, replicates=4, n=30, figures=False, out=tmp_path)
    pd.testing.assert_frame_equal(kreg_sim.load(tmp_path).plot("fit").numbers(), result.plot("fit").numbers())
    assert len(series(kreg_sim.load(tmp_path).plot("fit"), "data")) == 30


def test_a_lecturer_sets_the_size_the_axes_and_the_lines(sweep, course):
    plain, large = sweep.plot("rates"), sweep.plot("rates", font_scale=1.5, linear=True, lines="bias2")
    assert large.axes[0].xaxis.label.get_fontsize() == 1.5 * plain.axes[0].xaxis.label.get_fontsize()
    assert {ax.get_xscale() for ax in large.axes} | {ax.get_yscale() for ax in large.axes} == {"linear"}
    assert large.numbers()["series"].str.startswith("bias²").all()
    assert_legible(large)
    assert_legible(course("bell_curves", font_scale=1.8))
    assert set(course("tradeoff", lines=["variance", "noise"]).numbers()["series"]) == {"variance", "noise σ²"}
    with pytest.raises(InputError, match="unknown line 'varience'; did you mean 'variance"):
        sweep.plot(lines="varience")


def test_a_plot_goes_on_the_users_axes(sweep):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert sweep.plot("tradeoff", 3, ax=right) is figure and not left.lines and len(figure.axes) == 2
    (drawn,) = [line.get_ydata() for line in right.lines if line.get_gid() == "variance"]
    assert drawn == pytest.approx(sweep.summary["variance"][sweep.bests[2].positions])


def test_captions_are_computed_and_claims_go_with_their_set_up(course):
    usual, rippled = course("bell_curves"), course("bell_curves", truth="ripple")
    assert [ax.get_title().split(": ")[1] for ax in usual.axes] == ["too narrow", "about right", "too wide"]
    assert [ax.get_title().split(": ")[1] for ax in rippled.axes] == ["about right", "too wide", "too wide"]
    assert "repairs" in course("boundary").get_suptitle()
    assert "repairs" not in course("boundary", estimator="nw").get_suptitle()


def test_the_test_error_is_drawn_under_a_noise_of_unknown_variance():
    result = kreg_sim.run(n=100, replicates=8, bandwidth=[0.03, 0.1], noise=lambda rng, x: rng.normal(size=len(x)))
    low, high = result.plot("test_error").axes[0].get_ylim()
    assert low < result.summary["test_error"].min() < high


def test_course_figures_measure_the_floor_of_a_users_noise(cli):
    Path("own.py").write_text("def f(rng, x): return 2 * rng.normal(size=len(x))")
    words = "noise=own.py:f", "sigma=0.5", "replicates=100", "bandwidth=geomspace(0.01,0.2,6)", "jobs=1"
    assert cli("figures", "tradeoff", "cross_validation", *words, "--out", "set")[0] == 0
    for name in ("tradeoff", "cross_validation"):
        numbers = pd.read_csv(f"set/{name}.csv")
        floors, stars = (numbers[numbers["series"].str.startswith(start)]["y"] for start in ("noise", "least test"))
        assert floors.to_numpy() == pytest.approx(1, rel=0.1)
        assert len(stars) and (stars.to_numpy() > floors.to_numpy()).all()


def test_the_fit_is_titled_one_sample_only_where_it_has_one(tmp_path):
    keys = {"n": 50, "replicates": 4, "bandwidth": 0.1}
    assert "One sample" in kreg_sim.run(**keys).plot("fit").get_suptitle()
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        figure = kreg_sim.run(**keys, cluster=cluster.scheduler_address, out=tmp_path).plot("fit")
    assert series(figure, "data").empty and figure.get_suptitle().strip() == "The truth and the mean fit"
    page = (tmp_path / "report.html").read_text()
    assert "<b>The truth and the mean fit.</b>" in page and "The first sample" not in page


def test_a_line_of_the_n_needed_is_named_where_it_ends():
    grids = [{"estimator": "nw", "p": [1, 2, 4]}, {"estimator": "knn", "p": [1, 2]}]
    figure = kreg_sim.run(grids=grids, n=200, at=0.3, replicates=0, target_mse=0.01).plot("required_n")
    figure.draw(FigureCanvasAgg(figure).get_renderer())
    (ax,) = figure.axes
    boxes = {text.get_text().replace("\n", " "): text.get_window_extent() for text in ax.texts}
    x, y = ax.transData.transform(series(figure, "nearest neighbours")[["x", "y"]].to_numpy()[-1])
    assert 0 < boxes["nearest neighbours"].x0 - x < 30 and boxes["nearest neighbours"].containsy(y)
    assert boxes["Nadaraya-Watson"].x0 > ax.bbox.x1
