"""Sentences that set methods, rules or intervals side by side."""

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
from kreg_sim.reporting.keys import best_against_runner_up
from kreg_sim.reporting.words import listed, plain, span, times


def winners(findings: Findings) -> str | None:
    table, best = findings.comparisons, findings.best
    differ_in_rule_alone = best["selector"].notna().any() and len(best.value_counts(["estimator", "kernel"])) < 2
    if differ_in_rule_alone or (table := table[table["ratio"] > 0]).empty:
        return None
    closest = best_against_runner_up(table)
    return _in_one_condition(findings, closest.iloc[0]) if len(closest) == 1 else _in_many(findings, closest)


def _in_one_condition(findings: Findings, pair: pd.Series) -> str:
    first, second, mse = method_in_a_sentence(pair["method"]), method_in_a_sentence(pair["other"]), plain(pair["mse"])
    if pair["on_edge"]:
        return f"No winner can be named yet; {first} leads, with an mse of {mse}."
    if pd.isna(pair["winner"]):
        return f"The two best methods, {first} and {second}, tie at an mse of {mse}."
    rivals = findings.comparisons[findings.comparisons["method"] == pair["method"]].dropna(subset="ratio")
    costs = [f"{method_in_a_sentence(row.other)} has {times(1 / row.ratio)} that" for row in rivals.itertuples()]
    shown = costs if len(costs) < MOST_METHODS else [costs[0], f"the worst, {costs[-1]}"]
    return f"The best method is {first}, with an mse of {mse}; {listed(shown)}."


def _in_many(findings: Findings, closest: pd.DataFrame) -> str:
    wins = closest["winner"].value_counts()
    if wins.empty:
        return f"None of the {len(closest):,} conditions has a clear winner."
    tally = [f"{method_in_a_sentence(method)} wins {count:,}" for method, count in wins.head(MOST_METHODS).items()]
    if undecided := len(closest) - wins.sum():
        tally.append(f"{undecided:,} {'has' if undecided == 1 else 'have'} no clear winner")
    widest = closest.loc[closest.loc[closest["winner"].notna(), "ratio"].idxmin()]
    winner, other = method_in_a_sentence(widest["winner"]), method_in_a_sentence(widest["other"])
    return (
        f"Of {len(closest):,} conditions, {listed(tally)}. "
        f"The lead is widest for {name_of(widest, condition_keys(findings, closest))}: the runner-up, "
        f"{other}, has {times(1 / widest['ratio'])} the mse of {winner}."
    )


def n_needed(findings: Findings) -> str | None:
    if not findings.study.asks_required_n or findings.required_n.empty:
        return None
    table = findings.required_n
    # The highest dimension that the most methods share is the most telling.
    rows, setting = one_setting(findings, table.sort_values("p", ascending=False, kind="stable"), METHOD)
    if table["p"].nunique() > 1 and (several := table[table.groupby("p")["method"].transform("nunique") > 2]).size:
        rows, setting = one_setting(findings, several[several["p"] == several["p"].max()], METHOD)
        setting = ", ".join(filter(None, [setting, f"p = {rows['p'].iloc[0]}"]))
    needs = [f"{method_in_a_sentence(row['method'])} {_need(row)}" for _, row in rows.head(MOST_METHODS).iterrows()]
    return sentence(setting, f"to reach an mse of {findings.study.target_mse:g}, {listed(needs)}")


def _need(row: pd.Series) -> str:
    if pd.isna(row["required_n"]):
        return f"has no such n ({row['note']})"
    size = plain(float(f"{row['required_n']:.2g}"))
    if row["source"] == "exact" and pd.isna(row["required_n_low"]):
        return f"needs at most n = {size}"
    return f"needs n ≈ {size}" + (" (extrapolated)" if row["extrapolated"] else "")


def rules(findings: Findings) -> str | None:
    table = findings.selection.dropna(subset="mse")
    if table.empty:
        return None
    if table["ratio"].notna().any():
        column, opening = "ratio", "Against the best fixed value, a tuning chosen from the data multiplies the mse by"
    elif "oracle_ratio" in table:
        column, opening = "oracle_ratio", "Against each sample's own best tuning, a rule multiplies the error by"
    else:
        column, opening = "mse", "With the tuning chosen from the data, the mse is"
    by_rule = table.dropna(subset=column).groupby("selector", sort=False)[column]
    each = [f"{span(plain(values.min()), plain(values.max()))} under {rule}" for rule, values in by_rule]
    return f"{opening} {listed(each)}."


def coverage(findings: Findings) -> str | None:
    if "coverage" not in findings.best or (rows := findings.best.dropna(subset="coverage")).empty:
        return None
    covered = [
        f"{kind} {level:.0%} intervals cover the truth {span(f'{shares.min():.0%}', f'{shares.max():.0%}')} of the time"
        for (kind, level), shares in rows.groupby(["interval", "level"], sort=False)["coverage"]
    ]
    is_swept = len(with_results(findings)) < len(findings.cells) / len(covered)
    return sentence("", ("at the tuning with the least mse, " if is_swept else "") + listed(covered[:MOST_METHODS]))
