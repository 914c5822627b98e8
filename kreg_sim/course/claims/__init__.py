"""`kreg-sim claims`: each claim of the course, held against a measurement."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import cpu_count

from kreg_sim.cores import in_forks
from kreg_sim.course.claims import dimension, errors, smoothers
from kreg_sim.course.folders import read_index, write_index
from kreg_sim.reporting.exports import csv_text, verdict_counts
from kreg_sim.reporting.pages import TEMPLATES, inline_png
from kreg_sim.reporting.words import TERMS

CLAIMS = smoothers.CLAIMS | errors.CLAIMS | dimension.CLAIMS
_INDEX, _MARK = "claims.json", "kreg_sim_claims"


def _checked(number: int) -> tuple[dict[str, Any], bytes]:
    """Its row of the table, and its figure."""
    claim = CLAIMS[number]
    evidence = claim.check({})
    row = {"number": number, "claim": claim.statement, "verdict": evidence.verdict, "formula": claim.formula}
    row |= {"constants": evidence.constants, "measurement": evidence.measurement, "rule": claim.rule}
    return row | {"note": evidence.note}, evidence.figure.small_png()


def _answer(table: pd.DataFrame) -> str:
    sentences = [f"Of the course's {len(table)} claims, {verdict_counts(table)}."]
    for row in table[table["verdict"] != "agrees"].itertuples():
        sentences.append(f"Claim {row.number} is: “{row.claim}”. {row.measurement} {row.note}".strip())
    return " ".join(sentences)


def check_claims(out: Path | None, new_folder: Callable[[], Path]) -> Path:
    """Returns the page. Nothing is written until every claim is checked."""
    read_index(out, _INDEX, _MARK, "a folder of claims")
    rows, figures = [], []
    for row, figure in in_forks(_checked, list(CLAIMS), cpu_count()):
        print(f"{row['number']:>2}. {row['verdict']:<12} {row['claim']}")
        rows.append(row)
        figures.append(figure)
    table = pd.DataFrame(rows)
    print(f"\n{_answer(table)}\n")
    ledger = write_index(out or new_folder(), _INDEX, {_MARK: {row["number"]: row["verdict"] for row in rows}})
    ledger.write("claims.csv", csv_text(table).encode())
    for number, figure in zip(CLAIMS, figures, strict=True):
        ledger.write(f"claim_{number:02}.png", figure)
    page = TEMPLATES.get_template("claims.html").render(
        rows=rows, answer=_answer(table), terms=TERMS, pictures=[inline_png(figure) for figure in figures]
    )
    return ledger.folder / ledger.write("index.html", page.encode())
