"""Where a truth's error gathers in a small part of the design, so that an average needs more points there.

A focus changes how precise an average is, never what it estimates: the points' weights undo it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from kreg_sim.arrays import Floats
from kreg_sim.scenarios.truths import Function

# A jump, kink or spike fills less than this share of a line, and a peak less than this share of a cube.
_NARROW_ON_A_LINE, _NARROW_IN_SPACE = 0.02, 0.1
_SCALES = 4.0 ** -np.arange(1, 8)  # as shares of the distance between the quartiles
_PILOT_POINTS, _PILOT_ROUNDS, _HIGHEST = 4096, 6, 200


def share_filled(values: Floats) -> float:
    """1 if these non-negative values are all equal, and s if they are equal on a share s and zero elsewhere."""
    if not 0 < (largest := values.max()) < np.inf:
        return 1.0
    relative = values / largest
    return float(relative.mean() ** 2 / np.mean(relative**2))


def roughness_along(quantiles: Floats, truth: Function) -> Floats | None:
    """At each of the design's even quantiles, how rough the truth is, with mean 1. None if no place stands out.

    At each scale d, roughness is the square of r(x - d) - 2 r(x) + r(x + d). Every scale counts equally, since
    the bandwidth may be any of them.
    """
    centre = truth(quantiles[:, None])
    spread = quantiles[3 * len(quantiles) // 4] - quantiles[len(quantiles) // 4]
    rounding = 1e-12 * np.abs(centre).max()
    narrow = []
    for step in spread * _SCALES:
        inside = (quantiles - step >= quantiles[0]) & (quantiles + step <= quantiles[-1])
        x, bend = quantiles[inside, None], np.zeros(len(quantiles))
        bend[inside] = truth(x - step) - 2 * centre[inside] + truth(x + step)
        roughness = np.where(np.abs(bend) > rounding, bend, 0.0) ** 2
        if np.abs(bend).max() > 100 * rounding and share_filled(roughness) < _NARROW_ON_A_LINE:
            narrow.append(roughness / roughness.mean())
    return np.mean(narrow, axis=0) if narrow else None


def heights(values: Floats) -> Floats:
    """How far each of a truth's values stands out from the rest."""
    return (values - np.median(values)) ** 2


def has_peak(values: Floats) -> bool:
    return share_filled(heights(values)) < _NARROW_IN_SPACE


@dataclass(frozen=True)
class Peak:
    """A distribution on the unit cube whose normal scores are independent normals."""

    mean: Floats
    deviation: Floats

    def mix(self, u: Floats) -> tuple[Floats, Floats]:
        """Move the second half of some uniform points to the peak. Returns all the points, and their weights."""
        plain, moved = len(u) - len(u) // 2, len(u) // 2
        scores = special.ndtri(u)
        scores[plain:] = self.mean + self.deviation * scores[plain:]
        standardised = (scores - self.mean) / self.deviation
        log_density = ((scores**2 - standardised**2) / 2 - np.log(self.deviation)).sum(axis=1)
        weights = 1 / (plain + moved * np.exp(np.minimum(log_density, 600)))
        return np.clip(special.ndtr(scores), 1e-15, 1 - 1e-15), weights


def find_peak(truth_of_uniform: Function, p: int) -> Peak | None:
    """Close in on the place where the truth stands out, if it fills little of the cube."""
    rng = np.random.default_rng(0)
    values = truth_of_uniform(rng.random((_PILOT_POINTS, p)))
    if not has_peak(values):
        return None
    level, peak = np.median(values), Peak(np.zeros(p), np.ones(p))
    for _ in range(_PILOT_ROUNDS):
        u, weights = peak.mix(rng.random((_PILOT_POINTS, p)))
        mass = weights * (truth_of_uniform(u) - level) ** 2
        if (highest := np.sort(mass[mass > 0])[-_HIGHEST:]).size < 2:
            break
        # Levelling the highest keeps one lucky point from deciding the next round.
        mass, scores = np.minimum(mass / highest[0], 1), special.ndtri(u)
        mean = np.average(scores, axis=0, weights=mass)
        deviation = np.sqrt(np.average((scores - mean) ** 2, axis=0, weights=mass))
        peak = Peak(mean, 1.2 * deviation)
    return peak
