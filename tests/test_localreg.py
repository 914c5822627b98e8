import numpy as np
import pytest
from brute_force import KERNELS, smoother_weights

from kreg_sim.errors import DegenerateFitWarning, InputError
from kreg_sim.localreg import localreg, rbf


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("name", KERNELS)
def test_radius_and_frac_match_weighted_least_squares(name, p):
    rng = np.random.default_rng(0)
    x, y, x0 = rng.random((90, p)), rng.normal(size=90), rng.random((5, p))
    flat, kernel = (x[:, 0], y, x0[:, 0]) if p == 1 else (x, y, x0), getattr(rbf, name)
    assert localreg(*flat, kernel=kernel) == pytest.approx([smoother_weights(x, q, 1, name, 2) @ y for q in x0])
    expected = []
    for q in x0:
        distances = np.linalg.norm(x - q, axis=1)
        near = np.argsort(distances)[: int(0.35 * 90)]
        expected.append(smoother_weights(x[near], q, distances[near].max() * (1 + 1e-13), name, 1) @ y[near])
    assert localreg(*flat, degree=1, kernel=kernel, frac=0.35) == pytest.approx(expected)


def test_the_course_call_and_an_own_kernel():
    x, y = [0, 1, 2], [0, 0, 3]
    assert localreg(x, y, degree=0, kernel=rbf.gaussian, radius=1)[1] == pytest.approx(0.8222058572)
    assert localreg(x, y, 1, 0, kernel=lambda t: 7 * np.exp(-(t**2) / 2)) == pytest.approx([0.8222058572])
    assert localreg(x, y, [1], 0, rbf.rectangular) == pytest.approx([1])


def test_an_empty_window_gives_nan_and_a_warning():
    with pytest.warns(DegenerateFitWarning, match="1 of 2 windows are empty"):
        fit = localreg([0, 1, 2], [5, 5, 8], [0.5, 2], degree=0, radius=0.1)
    assert fit == pytest.approx([np.nan, 8], nan_ok=True)


def test_points_tied_for_the_last_place_share_it():
    assert localreg([0, 1, 2, 9], [2, 0, 6, 9], [1], 0, rbf.rectangular, frac=0.5) == pytest.approx([2])
    assert localreg([1, 1, 1, 9], [2, 0, 7, 9], [1], 0, frac=0.5) == pytest.approx([3])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"radius": 0}, "radius must be positive"),
        ({"frac": 0.1}, "frac must be between"),
        ({"degree": 1.5}, "degree must be"),
        ({"y": [1, 2]}, "unequal lengths"),
        ({"x": [0, None, 2]}, "x has NaN"),
        ({"x": ["a", "b", "c"]}, "x holds text"),
        ({"x0": [[1, 2]]}, "x0 must have 1 columns"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        localreg(**{"x": [0, 1, 2], "y": [0, 0, 3]} | changes)
