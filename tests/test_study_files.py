"""A study file means what the command line does, and is no danger to whoever reads it."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kreg_sim
from kreg_sim import InputError
from kreg_sim.config.build import build_study
from kreg_sim.config.documents import parse_yaml, yaml_text
from kreg_sim.config.layers import parse_overrides
from kreg_sim.config.values import parse_text


def study(tmp_path, text, *words):
    (tmp_path / "study.yaml").write_text(text)
    return build_study(tmp_path / "study.yaml", parse_overrides(words))


WORDS = st.sampled_from(["true", "False", "TRUE", "yes", "no", "off", "null", "Null", "inf", "-inf", "2020-01-02"])


@settings(max_examples=400)
@given(
    st.from_regex(r"[-+]?[01.][0-9_.:xoeE+-]{0,5}[0-9]?", fullmatch=True).filter(lambda text: text[-1] != ":") | WORDS
)
def test_a_value_means_the_same_in_a_file_and_on_the_command_line(text):
    from_file, typed = parse_yaml(f"key: {text}")["key"], parse_text("key", text)
    assert (type(from_file), from_file) == (type(typed), typed)


@given(st.lists(st.text() | WORDS | st.sampled_from(["1e3", "0100", "${n}", "a ${oc.env:A}"]) | st.floats(0, 1e30)))
def test_a_saved_config_reads_back_as_it_was(values):
    assert parse_yaml(yaml_text({"key": values})) == {"key": values}


def test_yamls_own_numbers_are_not_taken(tmp_path):
    found = study(tmp_path, "n: 0100\nseed: 0123\nquestion: no\nfigures: no")
    assert (found.cells[0].n, found.seed, found.question, found.figures) == (100, 123, "no", False)
    with pytest.raises(InputError, match="p must be a number, got '1:5'"):
        study(tmp_path, "p: 1:5")


def test_a_config_folder_is_read_by_the_same_rules(tmp_path):
    (tmp_path / "truth").mkdir()
    for text, frequency in (("010", 10), ("${n}", 500)):
        (tmp_path / "truth" / "sine.yaml").write_text(f"sine:\n  frequency: {text}")
        assert build_study(None, {}, tmp_path).cells[0].truth.arguments == {"frequency": frequency}


def test_interpolation_resolves_after_overrides(tmp_path):
    text = "sigma: 0.5\nbandwidth: ${sigma}\nquestion: Is ${n} enough at ${truth.sine.frequency}? \\${n}"
    found = study(tmp_path, text, "sigma=0.1", "n=7")
    assert ([cell.tuning for cell in found.cells], found.question) == ([0.1], "Is 7 enough at 1? ${n}")
    assert study(tmp_path, found.config).question == found.question
    assert study(tmp_path, "sigma: 0.2", "bandwidth=${sigma}").cells[0].tuning == 0.2
    in_grids = study(tmp_path, "bandwidth: geomspace(${sigma},1,2)\ngrids: [{sigma: 0.1}, {sigma: 0.3}]")
    assert [cell.tuning for cell in in_grids.cells] == [0.1, 1, 0.3, 1]


ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 10)}]\n" for i in range(8))
CHAIN = "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(2000))
DOUBLING = "question: ${k.12}\nk:\n- ten letters\n" + "".join(f"- {f'${{k.{i}}}' * 10}\n" for i in range(12))


@pytest.mark.parametrize(
    ("text", "words", "cause"),
    [
        ('question: "${oc.env:SECRET}"', [], "cannot read the environment"),
        ('question: "${${k}:SECRET}"\nk: oc.env', [], "cannot read the environment"),
        ("n: 5", ["question=${oc.env:SECRET}"], "cannot read the environment"),
        ("n: ${SECRET}", [], "not a key"),
        ("n: ${p}\np: ${n}", [], "refers to itself"),
        (ALIASES, [], "over 500,000 values"),
        (CHAIN, [], "nested over 20 deep"),
        (DOUBLING, [], "grows past"),
        ("n: &a [*a]", [], "inside itself"),
        ("n: " + "[" * 500 + "]" * 500, [], "nested over 20 deep"),
        ("n: '" + "[" * 500 + "]" * 500 + "'", [], "nested over 20 deep"),
        ("n: 5", ["n=" + "[" * 500 + "]" * 500], "nested over 20 deep"),
        ("n:\n" + "- range(1,200000)\n" * 1000, [], "the limit is 200,000"),
        ("# " + "a" * 6_000_000, [], "over the limit of 5 MB"),
        ("n: !!python/object/apply:os.getcwd []", [], "broken YAML"),
        ("n: !!bool perhaps", [], "cannot read"),
        ("n: 5", ["~kernel"], "~kernel is not supported"),
        ("truth: ~nobody/own.py:f", [], "no file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_hostile_or_huge_file_gets_one_line(cli, monkeypatch, text, words, cause):
    monkeypatch.setenv("SECRET", "swordfish")
    Path("study.yaml").write_text(text)
    status, out, err = cli("run", "study.yaml", *words)
    assert (status, len(err.splitlines())) == (2, 1) and cause in err and "swordfish" not in out + err


def test_a_list_that_holds_itself_is_refused():
    sizes = [5]
    sizes.append(sizes)
    with pytest.raises(InputError, match="holds itself"):
        kreg_sim.run(n=sizes)


@pytest.mark.parametrize("group", ["truth", "design", "noise", "kernel", "estimator"])
def test_cfg_runs_no_file(cli, group):
    Path("own.py").write_text("open('ran', 'w').close()")
    Path("study.yaml").write_text(yaml_text({"truth": "additive", group: "own.py:f"}))
    status, out, _ = cli("run", "study.yaml", "--cfg")
    assert status == 0 and "own.py:f" in out and not Path("ran").exists()
