"""Sentences on the slopes: what was measured, what was expected, and why."""

import pandas as pd

from kreg_sim.analysis.findings import Findings
from kreg_sim.reporting.answer.conditions import condition_keys, name_of, sentence
from kreg_sim.reporting.exports import headline_rates, verdict_counts
from kreg_sim.reporting.words import heading, span

_MOST_KINDS, _MOST_NAMED = 2, 3
_WHY = {
    1: "1 across a jump, which no window can follow",
    2: "2 at a kink or on the boundary, where nothing cancels",
    3: "3 for a local mean averaged up to the boundary, since its errors cancel except in a layer h thick there",
    4: "4 where the truth is smooth, since errors on the two sides of a window cancel and leave a bias of order h²",
}
_VERDICTS = {"agrees": "agrees with", "disagrees": "disagrees with", "inconclusive": "is inconclusive about"}


def against_the_theory(findings: Findings) -> str:
    rates = headline_rates(findings.rates)
    rates = rates[rates["declared"]] if rates["declared"].any() else rates.dropna(subset="expected")
    if rates.empty:
        return ""
    kinds = rates.groupby(["quantity", "against"], sort=False)
    if findings.study.checks or kinds.size().max() <= _MOST_NAMED:
        sentences = [_of_one_kind(findings, rows) for _, rows in kinds][:_MOST_KINDS]
    else:
        sentences = [f"Of {len(rates):,} slopes held against the theory, {verdict_counts(rates)}."]
    if kinds.ngroups > _MOST_KINDS and findings.study.checks:
        sentences.append(f"Of all {len(rates):,} checks, {verdict_counts(rates)}.")
    if rates["n_needed"].gt(findings.cell_table["n"].max()).any():
        sentences.append("Some laws set in only at a larger n than was run.")
    return " ".join(filter(None, [*sentences, _why(findings, rates)]))


def _of_one_kind(findings: Findings, rows: pd.DataFrame) -> str:
    first, fitted = rows.iloc[0], rows.dropna(subset="slope")
    what = f"{heading(first['quantity'])} against {heading(first['against'])}"
    if fitted.empty:
        return sentence("", f"no slope could be fitted to {what}")
    if len(rows) > _MOST_NAMED:
        found, expected = _span(fitted["slope"], ".2f"), _span(rows["expected"], ".3g")
        return sentence("", f"the slope of {what} is {found}, where {expected} is expected: {verdict_counts(rows)}")
    keys, parts = condition_keys(findings, rows), []
    for _, row in fitted.iterrows():
        name = f" ({name_of(row, keys)})" if keys else ""
        parts.append(f"{row['slope']:.2f}{name}, which {_VERDICTS[row['verdict']]} {row['expected']:.3g}")
    return sentence("", f"the slope of {what} is {'; '.join(parts)}")


def _span(values: pd.Series, spelling: str) -> str:
    nearest, farthest = sorted([values.min(), values.max()], key=abs)
    return span(format(nearest, spelling), format(farthest, spelling))


def _why(findings: Findings, rates: pd.DataFrame) -> str:
    on_bias = rates[~rates["quantity"].str.startswith("variance")]
    exponents = sorted(findings.measurements.laws["exponent"][on_bias["cell"]].dropna().astype(int).unique())
    if not exponents:
        return ""
    reasons = "; ".join(_WHY[exponent] for exponent in exponents)
    return f"The course's h² is only a bound: the power of h to expect in bias² is {reasons}."
