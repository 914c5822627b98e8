"""What `kreg-sim list` prints. The descriptions are the comments and questions in the YAML files."""

import re
from pathlib import Path

from kreg_sim.config.catalog import SHIPPED, Catalog
from kreg_sim.config.documents import read_yaml
from kreg_sim.study import GROUPS

_OTHERS = {
    "truth": ", or a formula such as x*sin(10*x)",
    "design": ", rows.csv or scipy.stats.NAME",
    "estimator": ", or a dotted name such as sklearn.svm.SVR",
}


def _section(title: str, rows: dict[str, str]) -> str:
    width = max(map(len, rows))
    return "\n".join([title, *(f"  {name:<{width}}  {text}".rstrip() for name, text in rows.items())])


def _questions(files: dict[str, Path]) -> dict[str, str]:
    return {name: " ".join(str(read_yaml(path).get("question", "")).split()) for name, path in files.items()}


def _first_comment(path: Path) -> str:
    match = re.match(r"#\s*(.*)", path.read_text(encoding="utf-8-sig", errors="replace"))
    return match[1].strip() if match else ""


def _default(catalog: Catalog, group: str) -> str:
    return ",".join(catalog.defaults[group]) or "none"


def listing(catalog: Catalog) -> str:
    sections = [
        _section("Studies (kreg-sim run NAME)", _questions(catalog.studies())),
        _section("Figures (kreg-sim figures NAME)", _questions(catalog.figures())),
    ]
    for group in GROUPS:
        rows = {}
        for name, path in catalog.files(group).items():
            parameters = "".join(
                f"  [{group}.{name}.{key}={value}]" for key, value in catalog.options[group][name].items()
            )
            rows[name] = _first_comment(path) + parameters
        sections.append(
            _section(
                f"{group} (default {_default(catalog, group)}; your own is file.py:name{_OTHERS.get(group, '')})", rows
            )
        )
    return "\n\n".join([*sections, key_listing("Other keys")])


def key_listing(title: str) -> str:
    """The keys that are no config group."""
    text = (SHIPPED / "conf" / "config.yaml").read_text(encoding="utf-8")
    keys = re.findall(r"^(\w+): (.*?)  # (.*)$", text, re.MULTILINE)
    return _section(title, {key: f"{meaning}  [{default}]" for key, default, meaning in keys})


def run_help(catalog: Catalog) -> str:
    groups = {group: ", ".join(catalog.options[group]) + f"  [{_default(catalog, group)}]" for group in GROUPS}
    return _section("keys with options (kreg-sim list describes them):", groups) + "\n\n" + key_listing("other keys:")
