"""Every fast engine against the direct sums, and both against fits made one window at a time."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kreg_sim.smoothing import local_polynomial, routes, textbook, tiles
from kreg_sim.smoothing.kernels import KERNELS, Kernel, as_kernel, compact_kernel
from kreg_sim.smoothing.local_polynomial import LocalPolynomial
from kreg_sim.smoothing.refits import Refitter
from kreg_sim.smoothing.smoothed import Samples
from kreg_sim.smoothing.sorting import sorted_order
from kreg_sim.smoothing.sums.direct import direct_sums
from kreg_sim.smoothing.sums.plane import plane_sums
from kreg_sim.smoothing.sums.prefix import prefix_sums
from kreg_sim.smoothing.sums.request import Sums
from kreg_sim.smoothing.sums.shells import shell_sums
from kreg_sim.smoothing.sums.slots import segments_between

DESIGNS = {
    "uniform": lambda rng, shape: rng.random(shape),
    "ties": lambda rng, shape: rng.integers(0, 11, shape) / 10,
    "skewed": lambda rng, shape: rng.lognormal(-2, 2, shape),
    "outliers": lambda rng, shape: rng.random(shape) + 1e7 * (rng.random(shape) < 0.02),
    "clusters": lambda rng, shape: rng.integers(0, 3, shape) / 2 + rng.normal(0, 1e-3, shape),
}


@pytest.fixture(autouse=True, scope="module")
def no_job_is_small():
    """Or the direct sums would take most of these."""
    with patch.object(routes, "_FEW_PRODUCTS", 0):
        yield


def automatic_sums(request):
    return routes.choose_engine(request)(request)


def no_sums(request):
    """Hands every fit back to its window."""
    sums = Sums(request)
    sums.table[:] = np.nan
    return sums


def assert_same(fast, slow):
    # An extrapolating fit magnifies the responses by about the root of its variance.
    scale = np.maximum(1, np.sqrt(slow.variance[0]))
    assert (np.abs(fast.fit - slow.fit) <= 1e-9 * scale).all()
    assert (np.abs(fast.variance - slow.variance) <= 1e-9 * slow.variance).all()
    assert (fast.degenerate == slow.degenerate).all()


@settings(max_examples=400)
@given(
    seed=st.integers(0, 2**32),
    kernel=st.sampled_from([*KERNELS, "gaussian", "gaussian", "epanechnikov"]),
    design=st.sampled_from(list(DESIGNS)),
    n=st.sampled_from([1, 2, 7, 60, 700]),
    p=st.sampled_from([1, 1, 1, 2, 5]),
    degree=st.integers(0, 2),
    shift=st.sampled_from([0, -37.3, 1.7e9]),
    weighted=st.booleans(),
)
def test_fast_sums_match_direct_sums(seed, kernel, design, n, p, degree, shift, weighted):
    rng = np.random.default_rng(seed)
    x = DESIGNS[design](rng, (2, n, p)) + shift
    far = rng.normal(0, 30, (2, p))
    queries = np.vstack([x[0, :3], rng.random((8, p)) + shift, np.full((1, p), 0.5 + shift), far + shift])
    bandwidths = np.concatenate([10 ** rng.uniform(-3, 0.5, 6), [1e-9, 0.1, 0.5, 1e4]])
    extras = (rng.uniform(0.1, 3, (2, 1, n)), rng.uniform(0.1, 3, (2, n))) if weighted else ()
    samples = Samples(x, rng.uniform(-1, 1, (2, 2, n)), *extras)
    model = LocalPolynomial(KERNELS[kernel], degree)
    direct = model.smooth(samples, queries, bandwidths, engine=direct_sums)
    for engine in (None, automatic_sums, shell_sums, no_sums):
        assert_same(model.smooth(samples, queries, bandwidths, engine=engine), direct)
    with patch.object(routes, "takes_dense", return_value=True):
        assert_same(model.smooth(samples, queries, bandwidths), direct)


@pytest.mark.parametrize(("p", "degree"), [(1, 0), (1, 1), (1, 2), (3, 0), (3, 1)])
@pytest.mark.parametrize("kernel", KERNELS)
def test_ordinary_fits_are_not_handed_back(kernel, p, degree, monkeypatch):
    """Otherwise the agreement above could hold with no fast engine at work."""
    handed_back = []
    monkeypatch.setattr(Refitter, "refit", lambda _, fits: handed_back.extend(fits))
    rng = np.random.default_rng(1)
    samples = Samples(rng.random((1, 3000, p)), rng.normal(size=(1, 1, 3000)))
    bandwidths = np.geomspace(0.03 if p == 1 else 0.3, 50, 12)
    for is_dense in (False, True):
        monkeypatch.setattr(routes, "takes_dense", lambda *_, answer=is_dense: answer)
        wide = bandwidths[2 * is_dense :]
        result = LocalPolynomial(KERNELS[kernel], degree).smooth(samples, rng.uniform(0.1, 0.9, (40, p)), wide)
        assert np.isfinite(result.fit).all()
    # Silverman's second moment on a line is zero, so some of a polynomial's 880 windows are all but singular.
    has_no_spread = kernel == "silverman" and p == 1 and degree > 0
    assert len(handed_back) <= (0.02 * 880 if has_no_spread else 0)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "tricube", "logistic", lambda u: 3 / (1 + u**4)])
@pytest.mark.parametrize(("p", "degree"), [(1, 0), (1, 1), (2, 0), (2, 1)])
@pytest.mark.parametrize("is_dense", [False, True])
def test_leaving_out_equals_refitting_and_leverage_is_the_own_weight(kernel, p, degree, is_dense, monkeypatch):
    monkeypatch.setattr(routes, "takes_dense", lambda *_: is_dense)
    rng = np.random.default_rng(2)
    x, y, bandwidths = rng.random((1, 30, p)).round(2), rng.normal(size=(1, 1, 30)), [0.004, 0.1, 0.6]
    model = LocalPolynomial(as_kernel(kernel), degree)
    left_out = model.smooth(Samples(x, y), x[0], bandwidths, leave_out=True)
    for i in range(30):
        refit = model.smooth(Samples(np.delete(x, i, 1), np.delete(y, i, 2)), x[0, [i]], bandwidths)
        assert left_out.fit[..., i] == pytest.approx(refit.fit[..., 0], rel=1e-7, abs=1e-8)
    hat = model.smooth(Samples(x, np.eye(30)[None]), x[0], bandwidths)
    assert hat.leverage[0] == pytest.approx(np.einsum("ihi->hi", hat.fit[:, 0]), abs=1e-8)


@pytest.mark.parametrize("p", [1, 2])
def test_work_in_pieces_equals_work_at_once(p, monkeypatch):
    rng = np.random.default_rng(3)
    samples = Samples(rng.random((1, 90, p)), rng.normal(size=(1, 1, 90)))
    arguments = samples, samples.x[0], [0.3, 0.02, 0.1]
    model = LocalPolynomial(KERNELS["epanechnikov"], 1)
    whole = model.smooth(*arguments, leave_out=True)
    monkeypatch.setattr(local_polynomial, "_WINDOWS_AT_ONCE", 40)
    assert_same(model.smooth(*arguments, leave_out=True), whole)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "tricube"])
def test_long_sums_keep_their_precision(kernel):
    rng = np.random.default_rng(4)
    x = rng.random((1, 300_000, 1))
    arguments = Samples(x, 1 + np.sin(9 * x.swapaxes(1, 2))), np.linspace(0, 1, 9)[:, None], [1e-4, 0.01, 0.3]
    model = LocalPolynomial(KERNELS[kernel], 1)
    assert_same(model.smooth(*arguments), model.smooth(*arguments, engine=direct_sums))


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.sampled_from(list(DESIGNS)), st.integers(0, 2), st.sampled_from([0, 1.7e9]))
def test_sums_at_many_queries_match_direct_sums(seed, design, degree, shift):
    rng = np.random.default_rng(seed)
    x = np.minimum(DESIGNS[design](rng, (1, 1000, 1)), 4) + shift
    samples, model = Samples(x, rng.uniform(-1, 1, (1, 1, 1000))), LocalPolynomial(KERNELS["gaussian"], degree)
    queries, bandwidths = rng.uniform(-0.5, 2, (500, 1)) + shift, 10 ** rng.uniform(-1.7, 0.7, 3)
    fast = model.smooth(samples, queries, bandwidths)
    assert_same(fast, model.smooth(samples, queries, bandwidths, engine=direct_sums))


class Cauchy(Kernel):
    def relative(self, u, nearest):
        return 1 / (1 + u**2)


NEW_KERNELS = [
    *(
        (compact_kernel("new", 1.0, a, b), lambda u, a=a, b=b: (1 - u**a) ** b * (u <= 1))
        for a, b in [(2, 4), (1, 5), (4, 1), (5, 2), (6, 4)]
    ),
    (Cauchy("cauchy", 1 / np.pi), lambda u: 1 / (1 + u**2)),
]


@pytest.mark.parametrize(("kernel", "formula"), NEW_KERNELS)
@pytest.mark.parametrize(("p", "count"), [(1, 2), (1, 30), (3, 30)])
@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize("is_dense", [False, True])
def test_a_new_kernel_is_right_on_whichever_route_takes_it(kernel, formula, p, count, degree, is_dense, monkeypatch):
    monkeypatch.setattr(routes, "takes_dense", lambda *_: is_dense)
    rng = np.random.default_rng(5)
    x, y, queries, bandwidths = rng.random((400, p)), rng.normal(size=400), rng.random((count, p)), [0.4, 0.7]
    fits = LocalPolynomial(kernel, degree).smooth(Samples.single(x, y), queries, bandwidths).fit[0, 0]
    expected = [[textbook.local_polynomial(x, q, h, formula, degree) @ y for q in queries] for h in bandwidths]
    assert fits == pytest.approx(np.array(expected), abs=1e-9)


@pytest.mark.parametrize("kernel", ["gaussian", "logistic"])
@pytest.mark.parametrize("engine", [None, direct_sums, shell_sums])
def test_a_tiny_bandwidth_averages_the_nearest_although_rounding_parts_them(kernel, engine):
    samples = Samples.single(np.array([[0.3], [0.5], [0.9]]), np.array([0.0, 1, 7]))
    smoothed = LocalPolynomial(KERNELS[kernel]).smooth(samples, np.array([[0.4]]), [1e-6, 1e-9, 1e-20], engine=engine)
    assert smoothed.fit.ravel() == pytest.approx([0.5] * 3, abs=1e-12)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "logistic"])
@pytest.mark.parametrize(("design", "degree"), [("uniform", 0), ("skewed", 0), ("ties", 0), ("uniform", 1)])
def test_tiles_skip_nothing_that_counts(kernel, design, degree, monkeypatch):
    rng = np.random.default_rng(0)
    x = DESIGNS[design](rng, (900, 2))
    samples = Samples(x[None], rng.uniform(-1, 1, (1, 1, 900)), None, rng.uniform(0.1, 3, (1, 900)))
    model, bandwidths = LocalPolynomial(KERNELS[kernel], degree), [0.002, 0.005 if kernel == "logistic" else 0.03]
    jobs = [(x, True), (rng.uniform(-0.3, 1.3, (300, 2)), False)]
    whole = [model.smooth(samples, queries, bandwidths, leave_out=leave_out) for queries, leave_out in jobs]
    monkeypatch.setattr(tiles, "_LEAST_PAIRS", 0)
    monkeypatch.setattr(tiles, "_TILE", 40)
    monkeypatch.setattr(local_polynomial, "spare_cores", lambda: 2)
    for (queries, leave_out), expected in zip(jobs, whole, strict=True):
        assert_same(model.smooth(samples, queries, bandwidths, leave_out=leave_out), expected)


def test_a_large_fit_visits_a_small_share_of_the_pairs():
    x = np.random.default_rng(0).random((20_000, 2))
    request, _ = LocalPolynomial(KERNELS["gaussian"])._request(Samples.single(x, x[:, 0]), x, np.array([0.005]), True)
    assert sum(len(some) * len(near) for some, near in tiles.tiles(request)) < 0.06 * len(x) ** 2


@pytest.mark.parametrize("degree", [0, 2])
def test_crowded_cells_on_a_line_match_the_direct_sums(degree):
    rng = np.random.default_rng(0)
    samples, queries = Samples(rng.random((1, 60_000, 1)), rng.uniform(-1, 1, (1, 1, 60_000))), rng.random((9, 1))
    model = LocalPolynomial(KERNELS["gaussian"], degree)
    fast, slow = (model.smooth(samples, queries, [0.05], engine=engine) for engine in (automatic_sums, direct_sums))
    assert_same(fast, slow)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    design=st.sampled_from(["uniform", "ties", "clusters"]),
    degree=st.integers(0, 2),
    shift=st.sampled_from([0, 1.7e9]),
    leave_out=st.booleans(),
)
def test_the_planes_grid_matches_direct_sums(seed, design, degree, shift, leave_out):
    rng = np.random.default_rng(seed)
    x = DESIGNS[design](rng, (1, 300, 2)) * [1, rng.uniform(0.05, 2)] + shift
    samples = Samples(
        x, rng.uniform(-1, 1, (1, 2, 300)), rng.uniform(0.1, 3, (1, 1, 300)), rng.uniform(0.1, 3, (1, 300))
    )
    arguments = samples, x[0] if leave_out else rng.uniform(-0.2, 1.2, (50, 2)) + shift, 10 ** rng.uniform(-2, 0, 3)
    model = LocalPolynomial(KERNELS["gaussian"], degree)
    assert_same(*(model.smooth(*arguments, leave_out=leave_out, engine=engine) for engine in (plane_sums, direct_sums)))


@pytest.mark.parametrize("degree", [0, 1])
def test_a_large_job_in_a_plane_is_done_on_the_grid(degree, monkeypatch):
    rng = np.random.default_rng(5)
    x, y = rng.random((8000, 2)), rng.normal(size=8000)
    monkeypatch.delattr(Refitter, "refit")
    monkeypatch.delattr(LocalPolynomial, "_tile_by_tile")
    found = LocalPolynomial(KERNELS["gaussian"], degree).smooth(Samples.single(x, y), x, [0.03, 0.06], leave_out=True)
    weights = textbook.local_polynomial(x[1:], x[0], 0.03, KERNELS["gaussian"], degree)
    assert found.fit[0, 0, 0, 0] == pytest.approx(weights @ y[1:], abs=1e-10)


@given(st.integers(0, 2**32), st.sampled_from(list(DESIGNS)), st.sampled_from([1, 50, 401, 5000]), st.floats(-200, 100))
def test_sorting_by_counting_sorts(seed, design, n, log_scale):
    values = (DESIGNS[design](np.random.default_rng(seed), n) - 0.3) * 10**log_scale
    order = sorted_order(values)
    assert (values[order] == np.sort(values)).all() and len(set(order)) == n


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("engine", [shell_sums, direct_sums])
def test_a_column_far_narrower_than_the_window_is_not_handed_back(kernel, engine, monkeypatch):
    rng = np.random.default_rng(6)
    x = rng.random((1, 2000, 3)) * [1, 1e-3, 1e-5]
    arguments = Samples(x, rng.uniform(-1, 1, (1, 1, 2000))), 0.2 * x[0, :20] + 0.8 * x[0].mean(axis=0), [0.3, 0.5]
    model = LocalPolynomial(KERNELS[kernel], 2)
    by_windows = model.smooth(*arguments, engine=no_sums)
    monkeypatch.delattr(Refitter, "refit")
    assert_same(model.smooth(*arguments, engine=engine), by_windows)


@pytest.mark.parametrize("kernel", ["epanechnikov", "triangular"])
@pytest.mark.parametrize("seed", range(5))
def test_repeated_queries_among_tied_data_have_the_same_fit(kernel, seed):
    rng = np.random.default_rng(seed)
    x = DESIGNS["ties"](rng, (1, 1500, 1))
    samples = Samples(x, rng.uniform(-1, 1, (1, 1, 1500)))
    queries = rng.permutation(np.repeat(x[0, :5] + 1e-3, 2, axis=0))
    h = np.geomspace(0.02, 0.3, 3) * np.ptp(x)
    model = LocalPolynomial(KERNELS[kernel], 1)
    assert_same(*(model.smooth(samples, queries, h, engine=engine) for engine in (prefix_sums, direct_sums)))


@given(st.integers(0, 2**32))
def test_equal_ends_of_windows_have_equal_ranks(seed):
    q = np.sort(np.random.default_rng(seed).integers(0, 9, 150) / 8)
    ends = np.add.outer(q, [-0.25, -0.125, 0, 0.125, 0.25]).ravel()
    assert (segments_between(ends).ranks == np.searchsorted(np.sort(ends), ends, side="right")).all()


@pytest.mark.parametrize(("p", "degree", "ridge"), [(2, 1, 0.0), (3, 2, 0.0), (2, 2, 0.01)])
def test_fits_are_precise_where_negative_weights_nearly_cancel(p, degree, ridge):
    """Of this many windows, some are all but singular."""
    rng = np.random.default_rng([p, degree])
    x, h = rng.random((6, 60, p)), np.geomspace(0.02, 0.5, 40)
    model, samples = LocalPolynomial(KERNELS["silverman"], degree, ridge), Samples(x, rng.uniform(-1, 1, (6, 2, 60)))
    assert_same(*(model.smooth(samples, x, h, leave_out=True, engine=engine) for engine in (None, no_sums)))
