import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.integrate import dblquad

import kreg_sim
from kreg_sim.smoothing.kernel_constants import ball_volume, kernel_constants
from kreg_sim.smoothing.kernels import KERNELS
from kreg_sim.smoothing.local_polynomial import LocalPolynomial
from kreg_sim.theory.equivalent_kernel import equivalent_kernel

POINT = {"kernel": "epanechnikov", "n": 2000, "bandwidth": np.geomspace(0.02, 0.2, 10)}
AVERAGE = {"kernel": "epanechnikov", "n": 1000, "bandwidth": np.geomspace(0.025, 0.2, 10)}


def own_sine(x):
    return np.sin(2 * np.pi * x[:, 0])


def own_uniform(rng, n, p):
    return rng.random((n, p))


def check(expected, quantity="bias2", against="bandwidth", **more):
    return {"checks": {"quantity": quantity, "against": against, "expected": expected, **more}}


def rate(result, quantity="bias2", against="bandwidth"):
    (row,) = result.rates.query("quantity == @quantity and against == @against").itertuples()
    return row


@pytest.mark.parametrize(
    ("name", "roughness", "second", "efficiency"),
    [
        ("epanechnikov", 0.6, 0.2, 1),
        ("tricube", 0.708502, 0.144033, 0.9979),
        ("biweight", 0.714286, 0.142857, 0.9939),
        ("triweight", 0.815851, 0.111111, 0.9867),
        ("triangular", 0.666667, 0.166667, 0.9859),
        ("gaussian", 0.282095, 1, 0.9512),
        ("box", 0.5, 0.333333, 0.9295),
        ("logistic", 1 / 6, np.pi**2 / 3, 0.8876),
    ],
)
def test_kernel_constants_on_a_line(name, roughness, second, efficiency):
    found = kernel_constants(KERNELS[name], 1)
    assert (found.roughness, found.second_moment) == pytest.approx((roughness, second), abs=1e-6)
    assert 0.6 * np.sqrt(0.2) / (found.roughness * np.sqrt(found.second_moment)) == pytest.approx(efficiency, abs=1e-4)


@pytest.mark.parametrize("p", [2, 5, 30, 100])
def test_kernel_constants_in_more_dimensions(p):
    assert kernel_constants(KERNELS["gaussian"], p).roughness == pytest.approx((4 * np.pi) ** (-p / 2), rel=1e-9, abs=0)
    assert kernel_constants(KERNELS["epanechnikov"], p).roughness == pytest.approx(
        2 * (p + 2) / ((p + 4) * ball_volume(p))
    )


def test_local_linear_constants_in_a_corner_match_plain_integrals():
    def integral(function):
        return dblquad(
            lambda b, a: function(a, b, 2 / np.pi * (1 - a * a - b * b)), 0, 1, 0, lambda a: np.sqrt(1 - a * a)
        )[0]

    gram = [[integral(lambda a, b, k, i=i, j=j: k * (1, a, b)[i] * (1, a, b)[j]) for j in range(3)] for i in range(3)]
    beta, found = np.linalg.inv(gram)[0], equivalent_kernel(KERNELS["epanechnikov"], 2, 1, 2)
    assert found.roughness == pytest.approx(integral(lambda a, b, k: (k * (beta @ [1, a, b])) ** 2))
    assert found.second[0, 1] == pytest.approx(integral(lambda a, b, k: k * (beta @ [1, a, b]) * a * b))


@pytest.mark.parametrize(
    ("keys", "expected", "tolerance"),
    [
        (POINT | {"truth": "cone", "at": 0.5}, 2, 0.05),
        (POINT | {"truth": "linear", "at": 0}, 2, 0.05),
        (POINT | {"at": 0.25}, 4, 0.15),
        (POINT | {"truth": "exponential", "at": 0, "estimator": "local_linear"}, 4, 0.15),
        (AVERAGE, 3, 0.15),
        ({"truth": "bump", "n": 20_000, "kernel": "epanechnikov", "bandwidth": "geomspace(0.03,0.08,6)"}, 4, 0.15),
        (AVERAGE | {"at": "interior"}, 4, 0.15),
        (AVERAGE | {"estimator": "local_linear"}, 4, 0.2),
        (AVERAGE | {"truth": "weierstrass"}, 2, 0.15),
    ],
)
def test_bias_rates(keys, expected, tolerance):
    found = rate(kreg_sim.run(**keys))
    assert (found.expected, found.verdict) == (expected, "agrees")
    assert expected - tolerance < found.slope_low < found.slope_high < expected + tolerance


def test_traps():
    none_at_all, noisy = (rate(kreg_sim.run(at=at, **POINT)) for at in (0.5, 0.4))
    assert none_at_all.verdict == noisy.verdict == "inconclusive"
    assert "lost in noise" in none_at_all.reason and "more replicates" in noisy.reason
    inflection = rate(kreg_sim.run(at=0, estimator="local_linear", **POINT))
    assert np.isnan(inflection.expected) and inflection.slope == pytest.approx(5.93, abs=0.1)
    empty = rate(
        kreg_sim.run(kernel="epanechnikov", p=10, bandwidth="geomspace(0.05,0.5,8)", replicates=20), "variance_noise"
    )
    assert (empty.verdict, empty.reason[:13], empty.points) == ("inconclusive", "windows empty", 0)
    # Drawn noise leaves a floor under the squared mean error that would pass for h^2 if it stayed.
    assert rate(kreg_sim.run(at=0.25, sample_noise=True, replicates=100, **POINT)).slope > 3.3


@pytest.mark.parametrize(
    ("p", "n", "low", "high", "bent"),
    [
        (1, 1000, 0.02, 0.2, -0.96),
        (2, 2000, 0.08, 0.3, -1.84),
        (3, 4000, 0.15, 0.4, -2.66),
        (5, 8000, 0.28, 0.5, -4.29),
    ],
)
def test_variance_rates(p, n, low, high, bent):
    h = np.geomspace(low, high, 8)
    centre = kreg_sim.run(
        truth="constant", kernel="epanechnikov", p=p, n=[n, 4 * n], at=0.5, bandwidth=h, replicates=400
    )
    cells = centre.summary
    formula = 0.25 * 2 * (p + 2) / ((p + 4) * ball_volume(p) * cells["n"] * cells["bandwidth"] ** p)
    assert cells["variance_theory"].to_numpy() == pytest.approx(formula)
    assert (np.abs(cells["variance_noise"] - formula) < 0.03 * formula + 2 * cells["variance_noise_se"]).all()
    rates = centre.rates.query("quantity == 'variance_noise'")
    assert set(zip(rates["against"], rates["expected"], rates["verdict"], strict=True)) == {
        ("bandwidth", -p, "agrees"),
        ("n", -1, "agrees"),
    }
    cube = kreg_sim.run(truth="constant", kernel="epanechnikov", p=p, n=n, bandwidth=h, replicates=20)
    assert np.polyfit(np.log(h), np.log(cube.summary["variance_noise"]), 1)[0] == pytest.approx(bent, abs=0.05)
    assert rate(cube, "variance_noise").verdict != "disagrees"


@pytest.mark.parametrize(
    "study", ["bias_rates", "variance_rates", "optimal_bandwidth", "boundary_bias", "kernel_choice"]
)
def test_shipped_checks_agree(study):
    rates = kreg_sim.run(study).rates
    assert set(rates.loc[rates["declared"], "verdict"]) == {"agrees"}
    assert "disagrees" not in set(rates["verdict"])


@pytest.mark.parametrize(
    "keys",
    [
        {"truth": "cone", "at": 0.5, "p": 2, "bandwidth": 0.1},
        {"at": 0.25, "kernel": "gaussian", "bandwidth": 0.02},
        {
            "at": ["interior", "average"],
            "estimator": ["nw", "local_linear"],
            "bandwidth": 0.01,
            "n": 100_000,
            "queries": 1000,
            "replicates": 50,
        },
        {"truth": "exponential", "at": [0, 1], "estimator": ["nw", "local_linear"], "kernel": "tricube"},
        {"truth": "bowl", "p": 2, "at": [(0, 0.3), (1, 0)], "estimator": "local_linear", "bandwidth": 0.15},
        {"truth": "interaction", "p": 2, "at": (0, 1), "estimator": "local_linear", "bandwidth": 0.12},
        {"truth": "linear", "design": "beta", "noise": "heteroskedastic", "at": 0.2, "replicates": 3000},
        {"truth": "bowl", "design": {"correlated": {"correlation": 0.5}}, "p": 2, "at": (0.4, 0.6), "bandwidth": 0.1},
        {"at": 0.25, "estimator": "knn", "k": 2000},
        {"truth": "cone", "p": 3, "at": 0.5, "estimator": "knn", "k": 200},
    ],
)
def test_theory_constants_are_within_five_percent(keys):
    summary = kreg_sim.run(
        **{"kernel": "epanechnikov", "n": 20_000, "bandwidth": 0.05, "replicates": 400} | keys
    ).summary
    assert summary["bias2"].to_numpy() == pytest.approx(summary["bias2_theory"], rel=0.05)
    assert summary["variance_noise"].to_numpy() == pytest.approx(summary["variance_theory"], rel=0.05)


def test_stated_constants_and_the_bound():
    kink, smooth = kreg_sim.run(truth="cone", at=0.5, **POINT), kreg_sim.run(at=0.25, **POINT)
    h = POINT["bandwidth"]
    assert kink.summary["bias2_theory"].to_numpy() == pytest.approx((3 * h / 8) ** 2)
    assert smooth.summary["bias2_theory"].to_numpy() == pytest.approx((h**2 * 4 * np.pi**2 / 10) ** 2)
    assert any("C1 h² holds, and is sharp" in text for text in kink.bound_statements)
    assert any("C1 h² holds, but is not sharp" in text for text in smooth.bound_statements)
    assert kink.best["bandwidth_bound"].item() == pytest.approx((0.25 * 0.6 / (2 * (3 / 8) ** 2 * 2000)) ** (1 / 3))
    for result in (kink, smooth):
        assert result.best["best_bandwidth"].item() == pytest.approx(result.best["bandwidth_theory"].item(), rel=0.05)
    assert kreg_sim.run(truth="step", replicates=2).summary["bias2_theory"].isna().all()


def test_neighbours_have_their_rates_in_k():
    result = kreg_sim.run(truth="cone", p=2, at=0.5, n=4000, estimator="knn", k="geomspace(20,500,8)")
    assert [(r.expected, r.verdict) for r in result.rates.itertuples()] == [(1, "agrees"), (-1, "agrees")]


@pytest.mark.parametrize(
    "words",
    [
        ["at=0.25", "checks=[{quantity:bias2,against:bandwidth,expected:2}]"],
        ["p=2", "at=0.5", "checks=[{quantity: variance_noise, against: bandwidth, expected: -1, tolerance: 0.1}]"],
        ["p=2", "replicates=30", "checks={quantity:variance_noise,against:bandwidth,expected:-1}"],
    ],
)
def test_wrong_expectations_disagree_and_exit_with_one(cli, words):
    status, out, _ = cli("run", "n=2000", "figures=false", *words)
    assert status == 1 and "disagrees" in out


def test_a_users_truth_gets_the_range_and_the_law_of_the_same_built_in():
    built_in, own = (rate(kreg_sim.run(truth=truth)) for truth in ("sine", own_sine))
    assert (own.expected, own.verdict, own.fit_from, own.fit_to) == (3, "agrees", built_in.fit_from, built_in.fit_to)
    assert own.slope == pytest.approx(built_in.slope) and own.slope == pytest.approx(3.01, abs=0.05)


def test_a_users_truth_is_analysed_as_it_was_when_it_ran():
    results = []
    for speed in (1, 40):
        results.append(kreg_sim.run(truth=lambda x: np.sin(2 * np.pi * speed * x[:, 0]), exact=False))  # noqa: B023
    assert rate(results[0]).verdict == "agrees"


@pytest.mark.parametrize("own", [{"design": own_uniform}, {"kernel": lambda u: np.exp(-(u**2) / 2)}])
def test_without_a_theory_the_range_stops_before_the_plateau(own):
    own = own | {"exact": False}
    found = rate(kreg_sim.run(**own, **check(3)))
    assert found.verdict == "agrees" and found.fit_to < 0.12
    assert rate(kreg_sim.run(**own, **check(2))).verdict == "disagrees"
    # On its way to the plateau the slope passes 2, and at last there is none to fit.
    passing = rate(kreg_sim.run(**own, **check(2), bandwidth="geomspace(0.11,0.22,5)"))
    assert (passing.slope, passing.verdict) == (pytest.approx(2, abs=0.15), "inconclusive")
    assert rate(kreg_sim.run(**own, **check(3), bandwidth="geomspace(0.1,0.4,5)")).verdict == "inconclusive"
    flat = rate(kreg_sim.run(**own, **check(3), bandwidth="geomspace(1,10,5)"))
    assert np.isnan(flat.slope) and "plateau" in flat.reason


def test_a_step_has_the_rate_of_a_jump():
    keys = {"truth": "step", "sigma": 0.1, "n": [1000, 4000, 16000], "bandwidth": "geomspace(0.0001,0.03,16)"}
    found = rate(kreg_sim.run(**keys), "best_mse", "n")
    assert (found.expected, found.verdict) == (-0.5, "agrees")


@pytest.mark.parametrize("tolerance", [None, 0.03])
def test_agreement_rules_out_the_nearest_rival_law(tolerance):
    keys = {"truth": "bowl", "p": 10, "at": 0.5, "kernel": "epanechnikov", "n": [1e5, 3e5], "replicates": 32}
    kinks = check(-1 / 12, "best_bandwidth", "n", tolerance=tolerance)
    found = rate(kreg_sim.run(**keys, bandwidth="geomspace(0.25,0.6,12)", sigma=1, **kinks), "best_bandwidth", "n")
    assert abs(found.slope + 1 / 14) < abs(found.slope + 1 / 12) < 0.03 and found.verdict != "agrees"
    assert found.tolerance == (tolerance or 0.006)


def test_the_fitted_range_is_printed():
    result = kreg_sim.run(replicates=40)
    assert f"{rate(result).fit_from:.3g} to {rate(result).fit_to:.3g}" in repr(result)


def test_a_faulty_simulation_disagrees_without_being_asked(monkeypatch):
    smooth = LocalPolynomial.smooth
    monkeypatch.setattr(
        LocalPolynomial, "smooth", lambda self, samples, at, h: smooth(self, samples, at, np.sqrt(h) / 3)
    )
    assert set(kreg_sim.run(at=0.25, jobs=1, **POINT).rates["verdict"]) == {"disagrees"}


def test_a_best_bandwidth_on_the_edge_is_flagged():
    result = kreg_sim.run(n=[500, 1000, 2000], bandwidth=[0.1, 0.2, 0.3], replicates=20)
    assert result.best["on_edge"].all()
    assert "edge" in rate(result, "best_bandwidth", "n").reason


@settings(max_examples=40, phases=[Phase.generate])
@given(
    truth=st.sampled_from(
        ["sine", "cone", "bowl", "bump", "exponential", "linear", "doppler", "weierstrass", "ripple", "step"]
        + [own_sine, lambda x: np.abs(x[:, 0] - 0.37), lambda x: np.floor(5 * x[:, 0])]
    ),
    design=st.sampled_from(["uniform", "uniform", "grid", "beta", "correlated"]),
    estimator=st.sampled_from(["nw", "nw", "local_linear", "local_quadratic", "knn"]),
    kernel=st.sampled_from(list(KERNELS)),
    at=st.sampled_from(["average", "interior", 0, 0.02, 0.25, 0.37, 0.5, 0.9]),
    noise=st.sampled_from(["gaussian", "heteroskedastic"]),
    p=st.sampled_from([1, 1, 2]),
    sigma=st.sampled_from([0.02, 0.5]),
    low=st.floats(-2.7, -0.5),
    decades=st.floats(0.1, 2.5),
)
def test_a_careless_grid_never_disagrees(low, decades, **keys):
    grid = np.geomspace(10**low, 10 ** (low + decades), 7)
    rates = kreg_sim.run(
        **keys, bandwidth=grid, n=[64, 256, 1024], queries=24, replicates=40, jobs=1, exact=False
    ).rates
    assert rates.query("verdict == 'disagrees'").empty
