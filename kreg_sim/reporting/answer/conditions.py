"""Picking the rows that a sentence is about, and naming them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from kreg_sim.analysis.findings import Findings
from kreg_sim.reporting.keys import implied_keys, telling_keys
from kreg_sim.reporting.words import capitalised, method_words, phrases

MOST_METHODS = 5


def with_results(findings: Findings) -> pd.DataFrame:
    """A row for each condition at its best tuning. Each kind of interval would repeat it."""
    best = findings.best[findings.best["mse"].notna()]
    return best.drop_duplicates([*condition_keys(findings, best, ("interval", "level")), "method"])


def condition_keys(findings: Findings, table: pd.DataFrame, varied: Sequence[str] = ()) -> list[str]:
    """Those that tell the rows apart, beside the `varied` ones."""
    ignored = {*findings.tuning_columns, *implied_keys(table)}
    return [key for key in telling_keys(table) if key not in ignored and key.split(".")[0] not in varied]


def method_in_a_sentence(method: str) -> str:
    name, *details = method_words(method).split(", ")
    article = "the " if name.endswith((" model", " spline", "polynomial")) else ""
    return f"{article}{name} ({', '.join(details)})" if details else article + name


def name_of(row: pd.Series, keys: Sequence[str]) -> str:
    return ", ".join(phrases(row[list(keys)].to_dict()))


def one_setting(findings: Findings, table: pd.DataFrame, varied: Sequence[str]) -> tuple[pd.DataFrame, str]:
    """The largest group of rows that differ in the `varied` keys alone, and the name of its setting."""
    if not (keys := condition_keys(findings, table, varied)):
        return table, ""
    groups = table.groupby(keys, dropna=False, sort=False).ngroup()
    rows = table[groups == np.bincount(groups).argmax()]
    return rows, name_of(rows.iloc[0], keys)


def sentence(setting: str, text: str) -> str:
    return f"For {setting}: {text}." if setting else f"{capitalised(text)}."
