"""A saved folder opens with today's analysis and runs no code; a damaged or newer one gets a clear error."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from brute_force import widening
from saved_results import assert_close, contents

import kreg_sim
from kreg_sim import InputError
from kreg_sim.analysis import laws
from kreg_sim.folder import Folder

FORMAT_1 = Path(__file__).parent / "data" / "format_1"


def test_a_format_1_folder_opens_whole(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "old")
    result = kreg_sim.load(folder)
    # The theory is derived anew, and so are the errors of all that is derived.
    for name, renewed in (("summary", "theory"), ("best", "theory|best_.*_se"), ("selection", "(loss|ratio)_se")):
        written = pd.read_csv(folder / f"{name}.csv").select_dtypes("number").dropna(axis=1, how="all")
        written = written.drop(columns=written.filter(regex=renewed).columns)
        pd.testing.assert_frame_equal(getattr(result, name)[written.columns], written, check_dtype=False)
    assert result.pointwise.groupby("cell")["mse"].mean().to_numpy() == pytest.approx(result.summary["mse"])
    assert result.plot().numbers()["y"].notna().any()
    assert "averages used 3 fixed points" in result.warnings[0]
    saved = pd.read_csv(folder / "comparisons.csv")["difference_se"]
    assert result.comparisons["difference_se"].to_numpy() == pytest.approx(saved * widening(np.full(4, 0.25)))
    assert len(result.rates) >= len(pd.read_csv(folder / "rates.csv"))
    copy = kreg_sim.load(result.save(tmp_path / "copy"))
    assert_close(copy, result)
    assert copy.warnings == result.warnings


def test_report_brings_todays_analysis_to_an_old_folder_and_keeps_an_edited_table(cli):
    shutil.copytree(FORMAT_1, "old")
    Path("old/best.csv").write_text("mine")
    measured = contents("old/data")
    assert "note" not in pd.read_csv("old/comparisons.csv")
    assert cli("report", "old")[0] == 0
    assert "note" in pd.read_csv("old/comparisons.csv") and Path("old/best.csv").read_text() == "mine"
    assert measured.items() <= contents("old/data").items()


def test_a_loaded_result_follows_a_changed_theory(cli, monkeypatch):
    assert cli("run", "bias_rates", "checks=[]", "replicates=64", "figures=false", "--out", "a")[0] == 0
    before = kreg_sim.load("a").rates["expected"]
    monkeypatch.setattr(laws, "variance_slope", lambda *_: -7.0)
    assert (kreg_sim.load("a").rates["expected"] == -7).sum() == (before == -1).sum() == 3


def test_an_unfinished_format_1_folder_is_rebuilt_from_its_blocks(tmp_path):
    complete, folder = kreg_sim.load(FORMAT_1), Folder(shutil.copytree(FORMAT_1, tmp_path / "old"))
    folder.write_about(folder.read_about() | {"status": "running"})
    rebuilt = kreg_sim.load(folder.path)
    for name in ("summary", "pointwise"):
        old, new = (
            getattr(result, name).filter(regex="^(?!.*_(theory|bound|se)$|unfinished)")
            for result in (complete, rebuilt)
        )
        pd.testing.assert_frame_equal(new, old, check_like=True, rtol=1e-7, atol=1e-12, check_categorical=False)
    widened = complete.summary["mse_se"] * widening(np.full(4, 0.25))
    assert rebuilt.summary["mse_se"].to_numpy() == pytest.approx(widened)
    assert rebuilt.pointwise["mse_se"].to_numpy() == pytest.approx(complete.pointwise["mse_se"])


def test_format_1_is_neither_extended_nor_mixed_with_newer_results(cli):
    before = contents(shutil.copytree(FORMAT_1, Path("old")))
    assert cli("run", "old", "--out", "new")[0] == 0
    for words in (["run", "old", "replicates=8", "--out", "old"], ["report", "old", "new"]):
        status, _, err = cli(*words)
        assert status == 2 and "kreg-sim run FOLDER --out NEW" in err
    assert contents("old") == before
    assert cli("report", "old")[0] == 0 and "fixed points" in Path("old/report.html").read_text()
    assert_close(kreg_sim.load("old"), kreg_sim.load(FORMAT_1))


@pytest.mark.parametrize(
    "name", ["run.json", "data/plan.json", "data/summary.parquet", "data/left_out.npz", "pointwise.parquet"]
)
@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(path.read_bytes()[:200]), Path.unlink])
def test_a_damaged_folder_gets_a_clear_error(cli, name, damage):
    damage(shutil.copytree(FORMAT_1, Path("old")) / name)
    status, _, err = cli("report", "old")
    assert (status, len(err.splitlines())) == (2, 1) and name in err


def test_a_newer_folder_gets_a_clear_error(tmp_path):
    folder = Folder(shutil.copytree(FORMAT_1, tmp_path / "new"))
    folder.write_about(json.loads((folder.path / "run.json").read_text()) | {"format_version": 3})
    for use in (lambda: kreg_sim.load(folder.path), lambda: kreg_sim.run(out=folder.path)):
        with pytest.raises(InputError, match="format version 3, newer"):
            use()


def test_loading_and_reporting_run_no_code(cli):
    Path("own.py").write_text("open('ran', 'w').close()\ndef truth(x): return x[:, 0]")
    assert cli("run", "truth=own.py:truth", "replicates=3", "figures=false", "--out", "out")[0] == 0
    Path("ran").unlink()
    assert cli("report", "out")[0] == 0
    with pytest.raises(InputError, match="your own code"):
        kreg_sim.load("out").data()
    assert not Path("ran").exists()
