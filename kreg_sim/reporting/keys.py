"""Which keys tell the rows of a table apart, for its columns, a panel's title or a sentence."""

import pandas as pd

from kreg_sim.analysis.tables import key_columns


def telling_keys(table: pd.DataFrame) -> list[str]:
    """The keys that differ between rows. A parameter that only some rows have does not tell them apart."""
    return [name for name in key_columns(table) if table[name].nunique(dropna="." in name or name == "kernel") > 1]


def implied_keys(table: pd.DataFrame) -> list[str]:
    """Those that another key decides: a signal-to-noise ratio gives sigma."""
    return ["sigma"] if "snr" in table and table["snr"].notna().all() else []


def best_against_runner_up(comparisons: pd.DataFrame) -> pd.DataFrame:
    """The first row of each condition."""
    return comparisons.drop_duplicates(key_columns(comparisons) or None)
