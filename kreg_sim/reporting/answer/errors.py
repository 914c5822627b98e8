"""Sentences on the least error: where it lies, and how it moves with p and n."""

import pandas as pd

from kreg_sim.analysis.comparisons import METHOD
from kreg_sim.analysis.findings import Findings
from kreg_sim.reporting.answer.conditions import (
    MOST_METHODS,
    condition_keys,
    method_in_a_sentence,
    name_of,
    one_setting,
    sentence,
    with_results,
)
from kreg_sim.reporting.words import label, listed, plain, times
from kreg_sim.study import Cell

# Below this, an error is the rounding of the fits.
_NOTHING = 1e-20


def least_error(findings: Findings) -> str:
    rows = with_results(findings)
    if len(rows) == 1:
        return " ".join(filter(None, [_parts(findings, rows.iloc[0]), _trade_off(findings, rows.iloc[0])]))
    keys = condition_keys(findings, rows)

    def described(row: pd.Series) -> str:
        where = filter(None, [name_of(row, keys), _tuning(findings.cells[row["cell"]])])
        return f"{plain(row['mse'])} ({', '.join(where)})"

    lowest, highest = rows.loc[rows["mse"].idxmin()], rows.loc[rows["mse"].idxmax()]
    return f"Over the {len(rows):,} conditions, the least mse runs from {described(lowest)} to {described(highest)}."


def _tuning(cell: Cell) -> str:
    return f"{cell.tuned_by.short} = {plain(cell.tuning)}" if cell.tuned_by and cell.has_fixed_tuning else ""


def _parts(findings: Findings, row: pd.Series) -> str:
    tuning, is_swept = _tuning(findings.cells[row["cell"]]), len(findings.bests[row.name].positions) > 1
    if is_swept:
        opening = f"The error is least at {tuning}, where the mse is"
    else:
        opening = f"At {tuning} the mse is" if tuning else "The mse is"
    is_uncertain = row["mse_se"] > _NOTHING and row["mse"] > _NOTHING
    error = f" (standard error {100 * row['mse_se'] / row['mse']:.2g}%)" if is_uncertain else ""
    return (
        f"{opening} {plain(row['mse'])}{error}: bias² {plain(row['bias2'])} plus variance {plain(row['variance'])}. "
        f"With the noise, the test error is {plain(row['test_error'])}."
    )


def _trade_off(findings: Findings, row: pd.Series) -> str:
    """What each end of the grid costs, and which part is to blame."""
    best, ends = findings.bests[row.name], []
    for position in (best.positions[0], best.positions[-1]):
        end = findings.cell_table.loc[position]
        if position != best.position and end["mse"] > 1.01 * row["mse"] > _NOTHING:
            part = max(("bias2", "variance"), key=lambda name: end[name] - row[name])
            where = _tuning(findings.cells[position])
            ends.append(
                f"at {where} more {part.replace('2', '²')} makes the mse {times(end['mse'] / row['mse'])} as large"
            )
    return sentence("", "; ".join(ends)) if ends else ""


def along(findings: Findings, key: str) -> str | None:
    """From the least value of the key to the greatest, for each method that has both."""
    rows, setting = one_setting(findings, with_results(findings), (key, *METHOD))
    low, high, changes = rows[key].min(), rows[key].max(), []
    for method, line in rows.groupby("method", sort=False):
        first, last = (line.loc[line[key] == end, "mse"] for end in (low, high))
        if low < high and len(first) and len(last) and min(first.iloc[0], last.iloc[0]) > _NOTHING:
            changes.append((method, first.iloc[0], last.iloc[0]))
    if not changes:
        return None
    span = f"from {key} = {label(low)} to {label(high)} the least mse goes"
    if rows["method"].nunique() == 1:
        _, first, last = changes[0]
        size = f"{times(last / first)} as large" if last > first else f"{times(first / last)} smaller"
        return sentence(setting, f"{span} from {plain(first)} to {plain(last)}, {size}")
    each = [
        f"from {plain(a)} to {plain(b)} for {method_in_a_sentence(str(name))}" for name, a, b in changes[:MOST_METHODS]
    ]
    return sentence(setting, f"{span} {listed(each)}")
