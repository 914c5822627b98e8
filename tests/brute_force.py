"""Slow formulas that share no code with the package's fast routes."""

import numpy as np
from scipy import stats

from kreg_sim.smoothing import textbook

KERNELS = {
    "gaussian": lambda u: np.exp(-(u**2) / 2) / np.sqrt(2 * np.pi),
    "epanechnikov": lambda u: 0.75 * (1 - u**2) * (u <= 1),
    "box": lambda u: 0.5 * (u <= 1),
    "triangular": lambda u: (1 - u) * (u <= 1),
    "biweight": lambda u: 15 / 16 * (1 - u**2) ** 2 * (u <= 1),
    "triweight": lambda u: 35 / 32 * (1 - u**2) ** 3 * (u <= 1),
    "tricube": lambda u: 70 / 81 * (1 - u**3) ** 3 * (u <= 1),
    "cosine": lambda u: np.pi / 4 * np.cos(np.pi * u / 2) * (u <= 1),
    "logistic": lambda u: 1 / (np.exp(u) + 2 + np.exp(-u)),
    "sigmoid": lambda u: 2 / np.pi / (np.exp(u) + np.exp(-u)),
    "silverman": lambda u: np.exp(-u / np.sqrt(2)) * np.sin(u / np.sqrt(2) + np.pi / 4) / 2,
}


def smoother_weights(x, query, h, kernel="gaussian", degree=0, mass=1.0, ridge=0.0, term=0):
    """The weighted least-squares weights at one query, for x of shape (n, p)."""
    weights = textbook.local_coefficients(x, query, h, KERNELS[kernel], degree, mass, ridge)[term]
    return weights / h if term else weights


def widening(shares):
    """Student's t over the normal, for groups with these shares of the replicates."""
    return stats.t.ppf(0.975, 1 / np.sum(shares**2) - 1) / stats.norm.ppf(0.975)
