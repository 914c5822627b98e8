"""Which cells belong together: conditions, and the series along which slopes are fitted."""

from collections.abc import Sequence
from typing import NamedTuple

from kreg_sim.simulation.study import Cell, grouped

_ALONG_ANY = ("bandwidth", "k", "n")
AGAINST = {
    "bias2": _ALONG_ANY,
    "variance_noise": _ALONG_ANY,
    "variance_design": _ALONG_ANY,
    "variance": _ALONG_ANY,
    "mse": _ALONG_ANY,
    "best_bandwidth": ("n",),
    "best_k": ("n",),
    "best_mse": ("n",),
}
# Reported for every study that sweeps them, checked or not.
STANDARD = (
    ("bias2", "bandwidth"),
    ("variance_noise", "bandwidth"),
    ("bias2", "k"),
    ("variance_noise", "k"),
    ("variance_noise", "n"),
    ("best_bandwidth", "n"),
    ("best_k", "n"),
    ("best_mse", "n"),
)


def is_fixed(cell: Cell) -> bool:
    return isinstance(cell.tuning, float | int)


def conditions(cells: Sequence[Cell]) -> list[list[int]]:
    """Positions of cells that differ only in a fixed bandwidth or k, ascending. Any other cell is alone."""
    groups = grouped(cells, lambda cell: cell._replace(tuning=None) if is_fixed(cell) else cell)
    return [sorted(group, key=lambda position: cells[position].tuning or 0) for group in groups.values()]


class Series(NamedTuple):
    """Cells in ascending order of what the slope is against. For a best_ quantity each stands for its condition."""

    quantity: str
    against: str
    positions: list[int]


def all_series(cells: Sequence[Cell], quantity: str, against: str) -> list[Series]:
    if against != "n":
        groups = [g for g in conditions(cells) if cells[g[0]].tuning_key == against]
    else:
        if quantity.startswith("best"):
            key = quantity.removeprefix("best_")
            chosen = [
                group[0]
                for group in conditions(cells)
                if (len(group) >= 3 and key in ("mse", cells[group[0]].tuning_key))
                or (key == "mse" and not is_fixed(cells[group[0]]))
            ]
            alike = [cells[i]._replace(n=0, tuning=cells[i].selector) for i in chosen]
        else:
            split = quantity in ("variance_noise", "variance_design")
            chosen = [i for i, cell in enumerate(cells) if not (split and (cell.selector or cell.estimator.is_own))]
            alike = [cells[i].identity()._replace(n=0) for i in chosen]
        groups = [
            sorted((chosen[i] for i in g), key=lambda i: cells[i].n) for g in grouped(alike, lambda cell: cell).values()
        ]
    return [Series(quantity, against, group) for group in groups if len(group) > 1]
