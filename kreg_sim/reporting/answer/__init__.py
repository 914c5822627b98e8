"""The few sentences that answer a study's question. Every number in them is read from its tables."""

from kreg_sim.analysis.findings import Findings
from kreg_sim.reporting.answer import comparisons, errors, slopes
from kreg_sim.reporting.answer.set_up import set_up

_MOST_FINDINGS = 3


def answer_paragraphs(findings: Findings) -> list[str]:
    """The set-up; what was found; and how the slopes compare with the theory."""
    if findings.best["mse"].isna().all():
        return [set_up(findings), "No cell has a result; the notes say why."]
    return list(filter(None, [set_up(findings), _found(findings), slopes.against_the_theory(findings)]))


def _found(findings: Findings) -> str:
    """What the study sweeps says what it asks. The most particular questions come first."""
    candidates = [comparisons.n_needed(findings), comparisons.coverage(findings), comparisons.rules(findings)]
    if findings.study.checks:  # It asks about its slopes, and sweeps p or n for their sake.
        candidates += [comparisons.winners(findings)]
    else:
        candidates += [errors.along(findings, "p"), comparisons.winners(findings), errors.along(findings, "n")]
    sentences = [sentence for sentence in candidates if sentence][:_MOST_FINDINGS]
    if findings.study.checks and not sentences:
        return ""
    if not sentences:
        sentences = [errors.least_error(findings)]
    if findings.best["on_edge"].any():
        sentences.append("A best tuning is on the edge of its grid, so a wider grid may do better.")
    return " ".join(sentences)
