"""The commands and examples in the README, the docs and the docstrings."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

import kreg_sim
from kreg_sim import localreg, result
from kreg_sim.config.catalog import load_catalog
from kreg_sim.estimators import additive, kernel
from kreg_sim.smoothing import textbook

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def quickened(words):
    """The same command with fewer replicates and figures."""
    if words[0] == "run":
        keys = [*([] if "replicates=0" in words else ["replicates=4", "exact=false"]), "figures=false", "jobs=1"]
        return [*words[:-1], *keys, "--latex"] if words[-1] == "--latex" else [*words, *keys]
    return [*words, "kernels"] if words[0] == "figures" and not any("=" in word for word in words) else words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, cli):
    text, names = page.read_text(encoding="utf-8"), {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if file := re.match(r"# (\S+\.(py|yaml))\n", code):
            Path(file[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(file[1]).write_text(code, encoding="utf-8")
        elif language == "python" and not code.startswith("# Not run"):
            exec(code, names)
        for line in re.findall(r"^kreg-sim (?!claims)(.*)", code, re.MULTILINE):  # The claims have a test of their own.
            status, _, err = cli(*quickened(shlex.split(line)))
            assert status == 0, (line, err)
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace("'", "").replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("module", [additive, kernel, localreg, result, textbook])
def test_docstrings(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed


def test_the_reference_names_every_key_option_and_summary_column():
    text, catalog = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8"), load_catalog()
    columns = kreg_sim.run(truth="cone", replicates=32, precision=1).summary.columns
    names = [*catalog.defaults, *(name for group in catalog.options.values() for name in group), *columns]
    assert [name for name in names if f"`{name.removesuffix('_se').split('.')[-1]}`" not in text] == []
