"""An average is the true integral over the design, and its standard error covers the error of the points."""

from itertools import pairwise

import numpy as np
import pytest
from brute_force import smoother_weights, widening
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import kreg_sim
from kreg_sim.scenarios.designs import Correlated
from kreg_sim.scenarios.places import Domain
from kreg_sim.simulation.planning import plan_blocks
from kreg_sim.simulation.sets import set_of, sets_between

ERRORS = ["bias2", "variance", "mse"]
CURVES = {
    "sine": lambda x: np.sin(2 * np.pi * x),
    "step": lambda x: 1.0 * (x > 0.5),
    "doppler": lambda x: np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.05)),
}
FINE = (np.arange(400_000) + 0.5) / 400_000


def one(**keys):
    return kreg_sim.run(**keys, jobs=1, exact=False).summary.iloc[0]


def normal(rng, n, p):
    return rng.standard_normal((n, p))


def own_uniform(rng, n, p):
    return rng.random((n, p))


def assert_near(row, name, value, known_to=0.0):
    """Within three standard errors, which are small."""
    assert abs(row[name] - value) <= 3 * row[f"{name}_se"] + known_to * value
    assert row[f"{name}_se"] < 0.03 * value


def box_averages(curve, n, h, sigma):
    """The box kernel on a uniform line. A window's fit is the mean of a binomial number of draws from it."""
    sums = [np.append(0, np.cumsum(curve(FINE) ** power)) / len(FINE) for power in (1, 2)]
    x = FINE[::10] + 4.5 / len(FINE)
    low, high = np.maximum(x - h, 0), np.minimum(x + h, 1)
    mean, square = (
        np.diff(np.interp([low, high], np.linspace(0, 1, len(s)), s), axis=0)[0] / (high - low) for s in sums
    )
    masses, counts = np.linspace(h, 2 * h, 200), np.arange(1, n + 1)
    assert (1 - h) ** n < 1e-6  # No window is empty.
    one_over_count = np.interp(high - low, masses, stats.binom.pmf(counts, n, masses[:, None]) @ (1 / counts))
    bias2, variance = np.mean((mean - curve(x)) ** 2), np.mean((sigma**2 + square - mean**2) * one_over_count)
    return [bias2, variance, bias2 + variance]


def mean_of_all(truth_variance, n, sigma):
    """A window that holds everything."""
    variance = (sigma**2 + truth_variance) / n
    return [truth_variance, variance, truth_variance + variance]


WHOLE = {"kernel": "box", "bandwidth": 1000, "n": 30, "sigma": 0.1}
LINE = {"kernel": "box", "bandwidth": 0.015, "n": 1000, "sigma": 0.1}
TAILS = {"truth": lambda x: (x**2).sum(axis=1), "design": normal, **WHOLE, "n": 200}


@pytest.mark.parametrize(
    ("keys", "true"),
    [
        (LINE | {"truth": "step"}, box_averages(CURVES["step"], 1000, 0.015, 0.1)),
        (LINE | {"sample_noise": True}, box_averages(CURVES["sine"], 1000, 0.015, 0.1)),
        (WHOLE | {"truth": "doppler", "p": 3}, mean_of_all(CURVES["doppler"](FINE).var(), 30, 0.1)),
        (TAILS, mean_of_all(2, 200, 0.1)),
    ],
)
def test_two_standard_errors_cover_the_true_average(keys, true):
    rows = [one(**keys, replicates=64, queries=100, seed=seed) for seed in range(200)]
    for name, value in zip(ERRORS, true, strict=True):
        assert 0.90 <= np.mean([abs(row[name] - value) < 2 * row[f"{name}_se"] for row in rows]) <= 0.99, name


def test_least_squares_has_its_known_bias_to_one_percent_at_every_p():
    summary = kreg_sim.run(truth="additive", estimator="linear", p=[1, 2, 3, 5, 10]).summary
    for _, row in summary.iterrows():
        assert_near(row, "bias2", 1 - 6 / np.pi**2, known_to=0.001)
    assert (summary["mse_se"] < 0.01 * summary["mse"]).all()


def test_the_default_study_is_precise_to_one_percent():
    summary = kreg_sim.run().summary
    assert (summary["mse_se"] < 0.01 * summary["mse"]).all()


@pytest.mark.parametrize(
    "keys",
    [
        {"truth": "step"},
        {"truth": lambda x: 1.0 * (x[:, 0] > 0.3137)},
        {"truth": lambda x: 1.0 * (x[:, 0] > 0.3137), "design": own_uniform},
    ],
)
def test_a_thin_layer_at_a_jump_is_found(keys):
    row = one(**keys, sigma=0.1, n=16_000, bandwidth=0.0005)
    assert_near(row, "bias2", 1.18e-4, known_to=0.005)
    assert_near(row, "mse", 4.88e-4, known_to=0.002)


def test_a_narrow_peak_in_ten_dimensions_is_found():
    assert_near(one(truth="bump", p=10, estimator="knn", k=1, n=1, sigma=0), "bias2", (np.pi / 64) ** 5, 0.001)


def test_points_do_not_fall_in_step_with_a_truth_or_a_grid():
    for frequency in (100, 200):
        assert_near(one(truth={"sine": {"frequency": frequency}}, bandwidth=0.05), "bias2", 0.5)
    assert one(design="grid", n=400, estimator="knn", k=1)["variance"] == pytest.approx(0.25)


def test_the_tails_of_a_design_count():
    def two_normals(rng, n, p):
        return rng.choice([-1, 1], (n, p)) + 0.6 * rng.standard_normal((n, p))

    row = one(truth=lambda x: np.sin(2.5 * x), design=two_normals, n=100, sigma=0.4, bandwidth=0.155)
    assert_near(row, "mse", 0.0303, known_to=0.013)


def test_a_users_design_in_several_dimensions():
    result = kreg_sim.run(
        truth=lambda x: (x * np.sin(10 * x)).sum(axis=1) / np.sqrt(x.shape[1]),
        design=lambda rng, n, p: rng.uniform(-3, 3, (n, p)),
        n=200,
        estimator="knn",
        p=[2, 3, 4],
        jobs=1,
    )
    for (_, row), mse in zip(result.best.iterrows(), [1.52, 1.54, 1.53], strict=True):
        assert_near(row, "mse", mse, known_to=0.005)


def test_a_users_design_is_drawn_at_the_studys_n_alone():
    sizes = set()
    one(design=lambda rng, n, p: sizes.add(n) or rng.random((n, p)), n=37, at=["average", "interior"], replicates=4)
    assert sizes == {37}


@pytest.mark.parametrize("p", [1, 3])
@pytest.mark.parametrize("design", ["uniform", own_uniform])
def test_the_interior_is_the_central_half_of_every_axis(design, p):
    # The mean of all has a bias of x - 1/2 on each axis, whose variance there is 1/48.
    assert_near(one(truth="linear", design=design, p=p, at="interior", **WHOLE | {"n": 500}), "bias2", 1 / 48)


def test_the_interior_of_a_correlated_design_is_the_design_cut_to_it():
    design, rng = Correlated(0.9), np.random.default_rng(0)
    sample = design.draw(rng, 400_000, 4)
    cut = sample[(np.abs(sample - 0.5) < 0.25).all(axis=1)]
    drawn = Domain(design, 1, 4, interior=True).from_uniform(rng.random((100_000, 4)), rng)
    assert np.abs(drawn - 0.5).max() <= 0.25
    assert np.cov(drawn.T) == pytest.approx(np.cov(cut.T), rel=0.03)


def test_an_interior_that_a_users_design_never_reaches_is_refused():
    with pytest.raises(kreg_sim.InputError, match="at=interior holds almost none"):
        kreg_sim.run(design=own_uniform, p=25, at="interior")


def test_a_fixed_design_draws_points_until_it_is_precise():
    x = (np.arange(400)[:, None] // [20, 1] % 20 + 0.5) / 20
    at = np.random.default_rng(0).random((40_000, 2))
    weights = np.exp(-((at[:, None] - x) ** 2).sum(axis=2) / (2 * 0.1**2))
    errors = weights @ CURVES["doppler"](x).sum(axis=1) / weights.sum(axis=1) - CURVES["doppler"](at).sum(axis=1)
    row = one(truth="doppler", design="grid", p=2, n=400, bandwidth=0.1, replicates=1)
    assert_near(row, "bias2", np.mean(errors**2) / 2, known_to=0.02)
    assert 0 < row["mse_se"] <= 0.002 * row["mse"] and row["replicates"] > 32 and row["variance_design"] == 0


def test_errors_fall_as_replicates_are_added():
    keys = {"truth": "doppler", "estimator": "knn", "k": 50, "n": 50, "p": 5}  # Nearly all its error is the points'.
    errors = [one(**keys, replicates=count)["mse_se"] for count in (40, 400, 6400)]
    assert errors[0] > 1.3 * errors[1] > 1.3**2 * errors[2]
    assert one(**keys, precision=0.005)["replicates"] > 200


@given(st.integers(0, 3000), st.integers(1, 300))
def test_sets_cover_the_replicates_once_and_have_two_members(start, count):
    sets = list(sets_between(start, start + count))
    assert start in sets[0].replicates and sets[-1].replicates.stop - (start + count) in (0, 1)
    assert all(len(found.replicates) >= 2 and set_of(found.replicates[-1]).number == found.number for found in sets)
    assert all((a.number + 1, a.replicates.stop) == (b.number, b.replicates.start) for a, b in pairwise(sets))


@pytest.mark.parametrize("replicates", [7, 45, 70])
def test_an_average_equals_a_loop_over_its_sets(replicates):
    result = kreg_sim.run(n=40, sigma=0.3, bandwidth=0.1, queries=6, replicates=replicates)
    block, sizes, rows = plan_blocks(result.study)[0], [], []
    for number, members in sets_between(0, replicates):
        at, point_weights, _ = block.region.draw(block.streams.for_points(number))
        samples = [result.data(0, replicate) for replicate in members]
        weights = np.array([[smoother_weights(d[["x1"]].to_numpy(), x, 0.1) for x in at] for d in samples])
        m = np.einsum("rqi,ri->rq", weights, [d["truth"] for d in samples]) - np.sin(2 * np.pi * at[:, 0])
        s2, noise = m.var(axis=0, ddof=1), 0.09 * (weights**2).sum(axis=2).mean(axis=0)
        rows.append(np.array([m.mean(axis=0) ** 2 - s2 / len(m), s2 + noise]) @ point_weights)
        sizes.append(len(members))
    shares = np.array(sizes) / sum(sizes)
    means = shares @ rows
    errors = np.sqrt((shares**2 / (1 - shares)) @ (rows - means) ** 2) * widening(shares)
    row = result.summary.iloc[0]
    assert row[["bias2", "variance", "bias2_se", "variance_se"]].tolist() == pytest.approx([*means, *errors])


def test_two_replicates_give_an_average_no_standard_error():
    result = kreg_sim.run(replicates=2, n=[50, 100], estimator=["nw", "linear"])
    assert result.summary["mse"].notna().all() and result.summary["mse_se"].isna().all()
    assert result.comparisons["winner"].isna().all() and set(result.rates["verdict"]) == {"inconclusive"}
    assert any("no standard error" in note for note in result.warnings)
