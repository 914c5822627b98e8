"""Tables as people read them, and as CSV and LaTeX. Users' labels stay text in each."""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from kreg_sim.analysis.comparisons import METHOD
from kreg_sim.analysis.findings import Findings
from kreg_sim.analysis.tables import measure_columns
from kreg_sim.reporting.keys import implied_keys, telling_keys
from kreg_sim.reporting.words import heading, in_plain_words, label, listed, method_words, option_words, plain
from kreg_sim.study import GROUPS

_SHOWN = {
    "summary": ["bias2", "variance", "mse", "test_error", "mse_exact", "degenerate", "replicates"],
    "best": ["bias2", "variance", "mse", "test_error", "mse_exact"],
    "rates": [
        "quantity",
        "against",
        "slope",
        "range",
        "expected",
        "fitted",
        "verdict",
        "slope_exact",
        "reason",
        "advice",
    ],
    "comparisons": ["method", "other", "mse", "other_mse", "difference", "variance_difference", "winner", "note"],
    "selection": ["chosen", "chosen_low", "chosen_high", "best_fixed", "mse", "loss", "ratio"],
    "required_n": ["method", "target_mse", "required_n", "range", "source", "note"],
    "failures": ["cell", "replicate", "message"],
    "skipped": ["reason"],
}
_IF_ANY = ("note", "mse_exact", "slope_exact", "advice")
_REMARKS = ("reason", "advice", "note", "message")
_UNFINISHED = "From an unfinished run: cells and replicates may be missing."
# What pandas leaves unescaped.
_LATEX = str.maketrans(
    {
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "²": "$^2$",
        "σ": r"$\sigma$",
        "λ": r"$\lambda$",
        "π": r"$\pi$",
        "[": "{[}",
        "]": "{]}",
    }
)


def csv_text(table: pd.DataFrame) -> str:
    """A leading apostrophe keeps a spreadsheet from taking a label for a formula."""

    def guarded(value: object) -> object:
        is_formula = isinstance(value, str) and re.match(r"[=@\t\r]|[+-](?![\d.]+(e[+-]?\d+)?$)", value)
        return f"'{value}" if is_formula else value

    words = {
        name: table[name].astype(object).map(guarded)
        for name in table
        if not pd.api.types.is_numeric_dtype(table[name])
    }
    return table.assign(**words).to_csv(index=False, lineterminator="\n")


def with_error(value: float, error: float) -> str:
    """To the second digit of the error, but to no more than five of the value."""
    if not (math.isfinite(value) and error > 1e-12 * abs(value)):
        return "" if math.isnan(value) else f"{value:.4g}"
    size = math.floor(math.log10(max(abs(value), error)))
    last = max(math.floor(math.log10(error)) - 1, size - 4)
    if size < -4 or last > 0:
        return f"{value:.{size - last}e} ({error:.1e})"
    return f"{value:.{-last}f} ({max(error, 10.0**last):.{-last}f})"


def headline_rates(rates: pd.DataFrame, most: int | None = None) -> pd.DataFrame:
    """The declared checks and any that disagree, and then the others, up to `most`; slopes in n at each fixed
    bandwidth are too many and too alike, unless there are no others."""
    first = rates["declared"].astype(bool) | (rates["verdict"] == "disagrees")
    routine = (rates["quantity"] == "variance_noise") & (rates["against"] == "n")
    others = rates[~first & (~routine | routine.all())]
    if most is None:
        return pd.concat([rates[first], others])
    ranked = rates[first].sort_values("verdict", key=lambda verdicts: verdicts != "disagrees", kind="stable")
    informative = others.sort_values("expected", key=lambda expected: expected.isna(), kind="stable")
    return ranked.head(most) if first.any() else informative.head(most).sort_index()


def verdict_counts(rates: pd.DataFrame) -> str:
    counts = rates["verdict"].fillna("none").value_counts()
    words = {
        "agrees": ("agrees", "agree"),
        "disagrees": ("disagrees", "disagree"),
        "inconclusive": ("is inconclusive", "are inconclusive"),
        "none": ("has no expected value", "have no expected value"),
    }
    found = [(int(counts[verdict]), forms) for verdict, forms in words.items() if verdict in counts]
    if len(found) == 1 and len(rates) > 1:
        return f"all {found[0][1][1]}"
    return listed([f"{count:,} {one if count == 1 else many}" for count, (one, many) in found] or ["there are none"])


def readable(findings: Findings, name: str, rows: pd.DataFrame, brief: bool = False) -> pd.DataFrame:
    """Some rows of a table, as text. Standard errors are in brackets; if `brief`, only that of mse."""
    table = _with_intervals(rows, name)
    keys = _keys_to_show(findings, name, table)
    columns = {_heading(key, keys): list(map(label, table[key])) for key in keys if table[key].notna().any()}
    for column in _columns_to_show(findings, name, table):
        if f"{column}_se" in table and not (brief and column in ("bias2", "variance", "test_error")):
            columns[column] = list(map(with_error, table[column], table[f"{column}_se"]))
        else:
            columns[column] = list(map(plain, table[column]))
    if name == "best" and table["on_edge"].any():
        columns["edge"] = ["on edge" if on_edge else "" for on_edge in table["on_edge"]]
    return pd.DataFrame(columns)


def _keys_to_show(findings: Findings, name: str, rows: pd.DataFrame) -> list[str]:
    whole = getattr(findings, name)
    keys = telling_keys(rows if name == "rates" else whole)
    if name in ("best", "summary"):
        keys += [key for key in findings.tuning_columns if key not in keys]
    left_out = [*implied_keys(whole), *(METHOD if name == "required_n" else ())]
    return [key for key in keys if key.split(".")[0] not in left_out]


def _columns_to_show(findings: Findings, name: str, rows: pd.DataFrame) -> list[str]:
    shown, measures = list(_SHOWN[name]), measure_columns(findings.cells)
    if name == "selection":
        return [column for column in shown + measures if rows[column].notna().any() or rows.empty]
    if name in ("best", "summary"):
        shown[4:4] = measures
        if not rows["replicates"].any():  # Then mse is itself the exact value.
            shown.remove("mse_exact")
    return [column for column in shown if column not in _IF_ANY or rows[column].notna().any()]


def _heading(key: str, keys: list[str]) -> str:
    """A parameter of a user's function goes without its file's name, if that tells it from the others."""
    group, _, rest = key.partition(".")
    short = f"{group}.{rest.rpartition('.py:')[2]}" if ".py:" in rest else key
    return short if sum(other.endswith(short.partition(".")[2]) for other in keys) == 1 else key


def _with_intervals(table: pd.DataFrame, name: str) -> pd.DataFrame:
    def joined(first: str, second: str, word: str, text: Callable[[float], str] = plain) -> list[str]:
        pairs = zip(table[first], table[second], strict=True)
        return ["" if pd.isna(a) else f"{text(a)} {word} {text(b)}" for a, b in pairs]

    if name == "required_n":
        return table.assign(range=joined("required_n_low", "required_n_high", "to"))
    if name != "rates":
        return table
    return table.assign(
        range=joined("slope_low", "slope_high", "to", "{:.3f}".format),
        fitted=joined("fit_from", "fit_to", "to"),
        expected=joined("expected", "tolerance", "±"),
        **{name: table[name].map("{:.3f}".format, na_action="ignore") for name in ("slope", "slope_exact")},
    )


def without_remarks(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """A readable table without its sentences, which would crowd the numbers; and those of each row as one."""
    columns = [name for name in _REMARKS if name in table]
    if len(columns) in (0, table.shape[1]):
        return table, [""] * len(table)
    return table.drop(columns=columns), [_remark(row) for row in table[columns].to_dict("records")]


def _remark(row: dict[str, str]) -> str:
    remark, advice = row.get("message") or in_plain_words(row.get("reason") or row.get("note") or ""), row.get("advice")
    if not advice:
        return remark
    return f"{remark}. To see it, add {advice}" if "=" in advice else f"{remark}; {advice}"


def in_words(table: pd.DataFrame) -> pd.DataFrame:
    """A readable table with headings and names as a reader knows them."""
    columns = {}
    for name, column in table.items():
        if name in ("method", "other", "winner"):
            column = column.map(method_words)
        elif name in GROUPS:
            column = column.map(partial(option_words, name))
        elif name in ("quantity", "against"):
            column = column.map(heading)
        elif name in ("reason", "note"):
            column = column.map(in_plain_words)
        columns[name if heading(name) in columns else heading(name)] = column
    return pd.DataFrame(columns)


def latex_text(findings: Findings, name: str) -> str:
    table = in_words(readable(findings, name, getattr(findings, name)))
    alignment = "".join(
        "r" if table[column].astype(str).str.fullmatch(r"[-+\d.e ()]*").all() else "l" for column in table
    )
    escaped: dict[str, Any] = {"formatter": lambda text: text.translate(_LATEX), "escape": "latex"}
    styled = table.style.hide().format(**escaped).format_index(axis="columns", **escaped)
    text = str(styled.to_latex(column_format=alignment, hrules=True))
    if findings.is_unfinished:
        return text.replace(
            r"\end{tabular}", rf"\multicolumn{{{table.shape[1]}}}{{l}}{{{_UNFINISHED}}} \\" + "\n\\end{tabular}"
        )
    return text
