"""What a reader meets first: the answer, the terminal, and the course's claims."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kreg_sim
from kreg_sim.course.claims import CLAIMS
from kreg_sim.reporting import terminal

QUICK = {"replicates": 16, "queries": 30, "jobs": 1, "exact": False}
JARGON = re.compile(r"\b(nw|knn|bias2|variance_noise|local_linear|best_mse|nan|None)\b")


def test_the_default_answer_leads_everywhere(cli):
    _, out, _ = cli("run", "figures=false", "--out", "a")
    result = kreg_sim.load("a")
    best, answer = result.best.iloc[0], result.answer
    assert all(f"{best[name]:.3g}" in answer for name in ("bandwidth", "mse", "bias2", "variance"))
    assert all(
        words in answer for words in ("Nadaraya-Watson", "n = 500", "agrees with 3", "layer h thick", "only a bound")
    )
    first = answer.splitlines()[0]
    for text in (out, repr(result), result._repr_html_(), Path("a/report.html").read_text()):
        assert text.index(first) < text.index("Error at the best tuning") and text.count("the mean squared error") == 1


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"at": 0.25, "n": 4000}, "is 4 where the truth is smooth"),
        ({"truth": "cone", "at": 0.5}, "is 2 at a kink"),
        ({"bandwidth": [0.2, 0.3]}, "edge of its grid"),
        ({"estimator": ["nw", "linear"]}, "The best method is Nadaraya-Watson"),
        ({"estimator": ["nw", "linear"], "bandwidth": [0.2, 0.3]}, "No winner can be named"),
        (
            {"estimator": ["nw", "linear"], "truth": ["sine", "linear"]},
            "Nadaraya-Watson wins 1 and linear regression wins 1",
        ),
        ({"estimator": ["nw", "local_polynomial"], "estimator.local_polynomial.degree": 0}, "tie at"),
        ({"p": [1, 3]}, "From p = 1 to 3"),
        ({"n": [100, 400], "target_mse": 0.01}, "needs n ≈"),
        ({"bandwidth": ["cv", 0.03, 0.05], "n": 100}, "under cv"),
        ({"interval": "plain", "bandwidth": 0.1}, "Plain 95% intervals cover the truth"),
        ({"replicates": 0, "n": 1e9, "at": 0.3}, "by formula"),
        ({"truth": "constant", "sigma": 0, "n": [20, 40]}, "the least mse"),
        ({"estimator": "linear", "design": "grid", "at": 0.3}, "one fit to a fixed design"),
    ],
)
def test_the_answer_follows_what_was_swept(keys, words):
    result = kreg_sim.run(**QUICK | keys)
    assert words in result.answer and not JARGON.search(repr(result))


def test_the_answer_gives_the_growth_that_the_table_has():
    result = kreg_sim.run(p=[1, 2, 4], sigma=[0.5, 1], estimator=["nw", "knn"], n=100, **QUICK)
    first, *_, last = result.best.query("sigma == 0.5 and estimator == 'knn'")["mse"]
    assert "For σ = 0.5" in result.answer and f"from {first:.3g} to {last:.3g} for nearest neighbours" in result.answer


@pytest.mark.parametrize("width", [80, 120])
def test_the_terminal_fits_one_screen_whatever_the_sweep(width, monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", str(width))
    keys = {"truth": ["sine", "step", "cone"], "n": [30, 60], "p": [1, 2], "estimator": ["nw", "local_linear", "knn"]}
    keys |= {"kernel": ["box", "gaussian"], "bandwidth": [0.02, 0.1, 0.3], "k": [1, 5, 40], "df": 3, "target_mse": 0.01}
    terminal.show(kreg_sim.run(**keys, **QUICK), Path("a"))
    out = capsys.readouterr().out
    assert 25 < len(out.splitlines()) <= 40 and "df is ignored" in out


def test_the_claims_command(cli):
    status, out, _ = cli("claims", "--out", "a")
    table, page = pd.read_csv("a/claims.csv"), Path("a/index.html").read_text()
    assert status == 0 and table["verdict"].tolist() == ["agrees"] * 7 + ["disagrees"] + ["agrees"] * 5
    assert "misprint" in out and "misprint" in page and page.count("data:image/png") == 13
    # C1 = (3/8)^2 and C2 = 0.6 sigma^2, for the Epanechnikov kernel on a kink.
    assert f"gives {(0.6 * 0.04 / (2 * (3 / 8) ** 2 * 2000)) ** (1 / 3):.3g}" in table["note"][7]
    Path("b").mkdir()
    Path("b/index.html").write_text("mine")
    assert cli("claims", "--out", "b")[0] == 2


class Shrinker(kreg_sim.Estimator):
    def weights(self, x, queries, value):
        return np.full((len(queries), len(x)), 0.9 / len(x))


@pytest.mark.parametrize(
    ("number", "keys"),
    [
        (1, {"estimator": Shrinker}),
        (2, {"kernel": lambda u: np.exp(-(u**2))}),
        (3, {"kernel": "box", "bandwidth": 0.2}),
        (4, {"truth": "constant", "bandwidth": [5, 15, 45]}),
        (5, {"noise": lambda rng, x: 2 * rng.normal(size=len(x)), "replicates": 64}),
        (6, {"n": 20, "exact": False}),
        (7, {"bandwidth": [0.0002, 0.0004], "p": 1, "exact": False}),
        (9, {"truth": "cone", "at": 0.5, "sigma": 2, "n": 100}),
        (10, {"truth": "bump", "replicates": 100}),
        (12, {"bandwidth": 5, "p": [1, 2, 3], "n": 100}),
        (13, {"n": 5000, "replicates": 8}),
    ],
)
def test_a_claim_fails_where_it_is_false(number, keys):
    assert CLAIMS[number].check(keys).verdict == "disagrees"


def test_the_rates_are_not_confirmed_where_they_do_not_hold():
    assert CLAIMS[11].check({"n": [10, 20, 40], "replicates": 32, "exact": False}).verdict != "agrees"
