"""Remakes the tables and figures that the README and the docs show. `make results` runs it."""

from pathlib import Path

import kreg_sim
from kreg_sim.course.gallery import RECIPES
from kreg_sim.reporting.exports import csv_text

HERE = Path(__file__).parent
# For each study, its figures and its tables.
SHOWN = {
    "bias_rates": (["rates"], ["rates"]),
    "variance_rates": (["collapse"], ["rates"]),
    "kernel_choice": (["methods"], ["best"]),
    "curse": (["dimension", "whole_curves", "curve_slopes", "variance_dimension"], ["best"]),
    "additive_vs_kernel": (["winners"], ["comparisons"]),
    "sample_size": (["required_n"], ["required_n"]),
    "bandwidth_selection": (["criterion_curves"], ["selection"]),
}

if __name__ == "__main__":
    for study, (kinds, tables) in SHOWN.items():
        print(study)
        result = kreg_sim.run(study)
        for kind in kinds:
            (HERE / f"{study}_{kind}.png").write_bytes(result.plot(kind).png())
        for table in tables:
            (HERE / f"{study}_{table}.csv").write_bytes(csv_text(getattr(result, table)).encode())
    (HERE / "course").mkdir(exist_ok=True)
    for name in RECIPES:
        print(name)
        (HERE / "course" / f"{name}.png").write_bytes(kreg_sim.figure(name).png())
