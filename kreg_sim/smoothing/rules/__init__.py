"""Rules that choose a bandwidth, or k, from the data."""

import re

from kreg_sim.errors import InputError, unknown

RULES = ("cv", "gcv", "aicc", "plugin", "10-fold")


def rule_name(spelled: str) -> str:
    """The rule's own spelling. K-fold cross-validation is "5-fold", "10-fold" and so on."""
    name = spelled.strip().lower()
    if match := re.fullmatch(r"(\d+)[-_ ]?fold", name):
        if int(match[1]) < 2:
            raise InputError(f"bandwidth rule {spelled!r} needs at least 2 folds")
        return f"{int(match[1])}-fold"
    if name not in RULES:
        raise unknown("bandwidth rule", spelled, RULES)
    return name


def fold_count(rule: str) -> int | None:
    """The K of a rule in its own spelling, if it is K-fold cross-validation."""
    return int(rule.removesuffix("-fold")) if rule.endswith("-fold") else None
