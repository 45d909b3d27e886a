"""Dask arrays give the answers of NumPy arrays, on a real cluster of two processes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gridwave as gw

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

RNG = np.random.default_rng(5)
STACK = RNG.random((5, 23, 30))
UNEVEN = ((2, 3), (1, 9, 2, 11), (14, 3, 13))  # some are smaller than the kernels
LAZY = da.from_array(STACK, chunks=UNEVEN)


@pytest.fixture(scope="module", autouse=True)
def cluster():
    layout = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", **layout) as made, distributed.Client(made):
        yield


@pytest.mark.parametrize("extent", ["same", "full", "valid"])
@pytest.mark.parametrize("rule", ["constant", "clamp", "wrap", "symmetric", "reflect101"])
def test_the_boundary_rule_holds_at_the_outer_edges_only(rule, extent):
    kernel, options = RNG.random((7, 4)), {"boundary": rule, "fill": 2, "extent": extent}
    got = gw.convolve(LAZY, kernel, **options)
    wanted = gw.convolve(STACK, kernel, **options)
    assert isinstance(got, da.Array)
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    assert_allclose(got.compute(), wanted)


def test_correlate_with_a_mask_an_anchor_and_a_kernel_longer_than_an_axis():
    kernel = RNG.random((9, 5))
    options = {"axes": (0, -2), "anchor": (1, 4), "boundary": ("symmetric", "wrap")}
    got = gw.correlate(LAZY, kernel, mask=LAZY > 0.2, **options)
    assert got.chunks == UNEVEN
    assert_allclose(got.compute(), gw.correlate(STACK, kernel, mask=STACK > 0.2, **options))


def test_warps_go_layer_by_layer():
    matrices = np.eye(2, 3) + RNG.normal(0, 0.1, (5, 2, 3))
    got = da.compute(*gw.warp(LAZY, matrices, shape=(9, 40), return_mask=True))
    wanted = gw.warp(STACK, matrices, shape=(9, 40), return_mask=True)
    assert_allclose(got[0], wanted[0])
    assert_array_equal(got[1], wanted[1])
    assert_allclose(gw.rotate(LAZY, 20, axes=(0, 1)).compute(), gw.rotate(STACK, 20, axes=(0, 1)))
    assert_allclose(gw.shift(LAZY, matrices[:, 0, :2]), gw.shift(STACK, matrices[:, 0, :2]))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bins": 7, "axes": (1, 2), "mask": STACK[0] > 0.3},
        {"bins": [0.1, 0.2, 0.7], "axes": 1, "weights": STACK},
        {"range": (0.2, 0.6)},
    ],
)
def test_histogram(options):
    got, wanted = gw.histogram(LAZY, **options), gw.histogram(STACK, **options)
    assert_array_equal(got.edges, wanted.edges)
    assert_allclose(got.counts, wanted.counts, rtol=1e-13)
    assert_allclose(got.below, wanted.below, rtol=1e-13)
    assert_allclose(got.percentile(30), wanted.percentile(30))


def test_from_one_zarr_store_to_another(tmp_path):
    pytest.importorskip("zarr")
    counts, kernel = (STACK * 4000).astype("uint16"), gw.kernels.gaussian(1.5, 3)
    da.from_array(counts, chunks=(2, 4, 16)).to_zarr(tmp_path / "in.zarr")
    stored = da.from_zarr(tmp_path / "in.zarr")
    gw.convolve(stored, kernel).to_zarr(tmp_path / "out.zarr")
    assert_allclose(da.from_zarr(tmp_path / "out.zarr"), gw.convolve(counts, kernel), rtol=1e-5)
    assert gw.histogram(stored).otsu() == gw.histogram(counts).otsu()


def test_mistakes_are_found_before_anything_is_computed():
    with pytest.raises(ValueError, match="reflect101"):
        gw.convolve(LAZY, [1, 1], boundary="reflect")
    with pytest.raises(ValueError, match="longer than axis 2"):
        gw.convolve(LAZY, np.ones(31), extent="valid")
    with pytest.raises(TypeError, match="out="):
        gw.rotate(LAZY, 3, out=STACK.copy())


def test_masked_values_are_refused():
    a, masked = da.ones((6, 6), chunks=3), np.ma.masked_less(np.eye(6), 1)
    for call in [
        lambda: gw.convolve(a, masked[:3, :3]),
        lambda: gw.warp(a, masked[:2, :3]),
        lambda: gw.histogram(a, 4, (0, 1), weights=masked),
        lambda: gw.convolve(da.from_array(masked, 3), np.ones((3, 3))).compute(),
        lambda: gw.histogram(da.from_array(masked, 3), 4, (0, 1)).counts.compute(),
    ]:
        with pytest.raises(TypeError, match="masked array"):
            call()


def test_resampling_is_lazy():
    coords = RNG.uniform(0, 20, (2, 4, 6))
    for call in (
        lambda a: gw.resize(a, (9, 41), filter="area"),
        lambda a: gw.resize(a, (7, 8), axes=(2, 0), filter="spline3"),
        lambda a: gw.sample(a, coords, filter="lanczos3"),
        lambda a: gw.sample(a, coords[:1], axes=1),
        lambda a: gw.warp(a, [[0.8, 0.5, 0], [-0.5, 0.8, 0]], shape="fit"),
    ):
        got, wanted = call(LAZY), call(STACK)
        assert isinstance(got, da.Array)
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        assert_allclose(got.compute(), wanted, atol=1e-12)


def test_a_function_that_loads_the_whole_array_says_so():
    with pytest.warns(UserWarning, match="a is a Dask array, which this function must load whole"):
        assert_array_equal(gw.stretch(LAZY), gw.stretch(STACK))
