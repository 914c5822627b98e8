"""What a user of Hydra types, and what the shell offers."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from kreg_sim.config.build import build_study


def printed_config(cli, *words):
    status, out, err = cli("run", *words, "--cfg")
    assert (status, err) == (0, "")
    return out


@pytest.mark.parametrize("key", ["experiment", "+experiment"])
def test_an_experiment_is_a_study(cli, key):
    Path("mine.yaml").write_text("n: 77")
    for name in ("curse", "mine.yaml"):
        assert printed_config(cli, "seed=3", f"{key}={name}") == printed_config(cli, name, "seed=3")


@pytest.mark.parametrize(
    ("text", "short", "full"),
    [
        ("n: 50", "truth.frequency=2,3", "truth.sine.frequency=2,3"),
        ("n: 50", "design.a=3 design=beta", "design=beta design.beta.a=3"),
        ("truth: {sine: {frequency: 5}}", "truth.frequency=2", "truth.sine.frequency=2"),
        ("grids: [{truth: bump, n: 9}, {truth: bump}]", "truth.sharpness=2", "truth.bump.sharpness=2"),
    ],
)
def test_a_parameter_needs_no_name_where_one_option_is_chosen(cli, text, short, full):
    Path("mine.yaml").write_text(text)
    assert printed_config(cli, "mine.yaml", *short.split()) == printed_config(cli, "mine.yaml", *full.split())


def test_a_short_parameter_in_a_study_belongs_to_the_option_chosen_there():
    def truths(study, **overrides):
        return list(dict.fromkeys(str(cell.truth) for cell in build_study(study, overrides).cells))

    assert truths({"truth.frequency": 2}) == ["sine(frequency=2)"]
    assert truths({"truth.frequency": 2}, truth="bump") == ["bump(sharpness=32)"]
    assert truths({"truth.frequency": 2}, **{"truth.sine.frequency": 3}) == ["sine(frequency=3)"]
    grids = [{"truth.frequency": 2}, {"truth": "bump", "truth.sharpness": 3}]
    assert truths({"grids": grids}) == ["sine(frequency=2)", "bump(sharpness=3)"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("truth=sine,bump truth.frequency=2", "truth.OPTION.PARAMETER"),
        ("truth.sine=2", "truth.OPTION.PARAMETER"),
        ("truth=null truth.frequency=2", "unknown truth 'null'"),
        ("truth.frequncy=2", "did you mean 'frequency'"),
        ("curse experiment=bias_rates", "expected one study"),
        ("hydra.run.dir=out/${now:%Y}", "--out DIR"),
        ("hydra/launcher=joblib", "jobs=NUMBER"),
        ("+hydra.launcher.n_jobs=4", "jobs=NUMBER"),
    ],
)
def test_what_cannot_be_done_names_what_can(cli, words, message):
    status, _, err = cli("run", *words.split())
    assert status == 2 and message in err and err.count("\n") == 1


def test_help_lists_the_keys(cli, capsys):
    with pytest.raises(SystemExit):
        cli("run", "--help")
    out = capsys.readouterr().out
    assert "doppler" in out and all(f"\n  {key} " in out for key in ("truth", "kernel", "sigma", "bandwidth", "grids"))


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("r", ["run", "report"]),
        ("run cur", ["curse"]),
        ("run mi", ["mine.yaml"]),
        ("figures sur", ["surface"]),
        ("run curse ker", ["kernel="]),
        ("run truth=sine,do", ["sine,doppler"]),
        ("run truth.si", ["truth.sine.frequency="]),
        ("run bandwidth=g", ["gcv"]),
    ],
)
def test_the_shell_completes(line, offered, tmp_path):
    (tmp_path / "mine.yaml").write_text("n: 77")
    line, answer = f"kreg-sim {line}", tmp_path / "answer"
    asked = {"_ARGCOMPLETE": "1", "_ARGCOMPLETE_STDOUT_FILENAME": str(answer), "_ARGCOMPLETE_COMP_WORDBREAKS": " ="}
    asked |= {"COMP_LINE": line, "COMP_POINT": str(len(line))}
    subprocess.run([sys.executable, "-m", "kreg_sim"], env=os.environ | asked, cwd=tmp_path, check=True)
    assert answer.read_text().split() == offered


def config_of(cli, *words):
    status, out, err = cli("run", *words, "--cfg")
    assert status == 0, err
    return out


@pytest.mark.parametrize(
    ("defaults", "words"),
    [
        ("[curse]", ["curse", "n=77"]),
        ("[config, {experiment: curse}, _self_]", ["curse", "n=77"]),
        ("[_self_, curse]", ["curse"]),
        ("[{override /truth: cone}, {kernel: [box, gaussian]}]", ["truth=cone", "kernel=box,gaussian", "n=77"]),
        ("[curse, {override /truth: sine}]", ["curse", "truth=sine", "n=77"]),
        ("[common/base]", ["truth=sine", "truth.frequency=3", "sigma=0.2", "bandwidth=0.2", "p=2", "n=77"]),
        ("[common/base.yaml, {truth: cone}]", ["truth=cone", "sigma=0.2", "bandwidth=0.2", "p=2", "n=77"]),
    ],
)
def test_a_defaults_list_composes_studies_and_options(cli, defaults, words):
    Path("studies/common").mkdir(parents=True)
    Path("studies/common/base.yaml").write_text("defaults: [deeper]\ntruth.frequency: 3\nsigma: 0.2\nn: 5")
    Path("studies/common/deeper.yaml").write_text("sigma: 0.9\np: 2\nbandwidth: ${sigma}")
    Path("studies/mine.yaml").write_text(f"# @package _global_\ndefaults: {defaults}\nn: 77\n")
    assert config_of(cli, "studies/mine.yaml") == config_of(cli, *words)


def test_a_later_study_overrides_the_grids_of_an_earlier_one(cli):
    Path("curse.yaml").write_text("defaults: [curse]\nestimator: linear\np: 2")
    assert config_of(cli, "curse.yaml", "n=50") == config_of(cli, "curse", "estimator=linear", "p=2", "n=50")


@pytest.mark.parametrize(
    ("defaults", "message"),
    [
        ("[other]", "lead back to it"),
        ("[curs]", "did you mean 'curse'"),
        ("[{kernal: box}]", "did you mean 'kernel'"),
        ("[{kernel: bx}]", "did you mean 'box'"),
        ("[{override hydra/launcher: joblib}]", "jobs=NUMBER"),
        ("curse", "defaults must be a list"),
        ("[_self_, _self_]", "one _self_"),
        ("[3]", "an entry of defaults"),
        ("['${oc.env:HOME}']", "cannot read the environment"),
    ],
)
def test_a_bad_defaults_list_gets_one_line(cli, defaults, message):
    Path("mine.yaml").write_text(f"defaults: {defaults}")
    Path("other.yaml").write_text("defaults: [mine]")
    status, _, err = cli("run", "mine.yaml")
    assert (status, len(err.splitlines())) == (2, 1) and message in err
