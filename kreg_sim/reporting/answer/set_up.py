"""The sentence that says what was run."""

import pandas as pd

from kreg_sim.analysis.findings import Findings
from kreg_sim.analysis.tables import key_columns
from kreg_sim.reporting.keys import implied_keys
from kreg_sim.reporting.words import capitalised, heading, is_usual, label, listed, option_words, phrase

_MOST_VALUES, _MOST_PARAMETERS = 5, 4


def set_up(findings: Findings) -> str:
    table = findings.cell_table
    method = _values(table, "estimator")
    if table["kernel"].notna().any():
        method += f" ({_values(table, 'kernel')} kernel)"
    noise = "snr" if "sigma" in implied_keys(table) else "sigma"
    size = f"n = {_values(table, 'n')}"
    if (table["p"] > 1).any():
        size += f" in p = {_values(table, 'p')} dimensions"
    places = _some([phrase("at", text) for text in _texts(table, "at")])
    if not places.startswith("averaged"):
        places = f"measured {places}"
    truths = "functions" if table["truth"].nunique() > 1 else "function"
    truth, design, kind = (_values(table, group) for group in ("truth", "design", "noise"))
    return (
        f"{capitalised(method)}, fitted to the true {truths} {truth}{_parameters(table, 'truth')}, with {size}, "
        f"{design} x{_parameters(table, 'design')} and {kind} noise{_parameters(table, 'noise')} of "
        f"{heading(noise)} = {_values(table, noise)}. The error is {places}, {_source(table['replicates'])}."
    )


def _texts(table: pd.DataFrame, key: str) -> list[str]:
    return [label(value) for value in table[key].dropna().unique().tolist()]


def _some(texts: list[str]) -> str:
    if len(texts) > _MOST_VALUES + 1:
        texts = [*texts[: _MOST_VALUES - 1], f"{len(texts) - _MOST_VALUES + 1:,} others"]
    return listed(texts)


def _values(table: pd.DataFrame, key: str) -> str:
    column = table[key]
    if not pd.api.types.is_numeric_dtype(column):
        return _some([option_words(key, text) for text in _texts(table, key)])
    if column.nunique() > 3:
        return f"{label(column.min().item())} to {label(column.max().item())}"
    return listed(_texts(table, key))


def _parameters(table: pd.DataFrame, group: str) -> str:
    """Unless they all have their usual values."""
    keys = [key for key in key_columns(table) if key.startswith(f"{group}.")]
    if all(is_usual(key, text) for key in keys for text in _texts(table, key)):
        return ""
    named = [f"{heading(key)} = {_values(table, key)}" for key in keys[:_MOST_PARAMETERS]]
    return f" ({'; '.join(named)})"


def _source(replicates: pd.Series) -> str:
    simulated = replicates[replicates > 0]
    if simulated.empty:
        return "computed by formula with no simulation"
    if simulated.max() == 1:
        return "from one fit to a fixed design"
    up_to = "up to " if simulated.nunique() > 1 else ""
    by_formula = " or by formula" if (replicates == 0).any() else ""
    return f"from {up_to}{simulated.max():,} simulated samples{by_formula}"
