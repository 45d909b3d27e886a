"""Gaussian, box and separable filters against SciPy and plain float64."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import gridwave as gw

MODES = {
    "constant": "constant",
    "clamp": "nearest",
    "wrap": "wrap",
    "symmetric": "reflect",
    "reflect101": "mirror",
}
every_rule = pytest.mark.parametrize("rule", MODES)


def noise(*shape, dtype="float32"):
    return (255 * np.random.default_rng(shape).random(shape)).astype(dtype)


def scipy(function, a, *arguments, rule="clamp", **keywords):
    return function(a.astype(float), *arguments, mode=MODES[rule], cval=7, **keywords)


def outer(factors):
    return functools.reduce(np.multiply.outer, factors)


@every_rule
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "sigma"),
    [
        ((301,), (3,)),
        ((70, 261), (1, 1)),
        ((90, 140), (0.6, 4.5)),
        ((100, 130), (12, 7)),
        ((21, 35, 68), (1, 1, 1)),
        ((30, 20, 77), (2, 1.3, 2.6)),
        ((20, 30, 40), (2, 0, 1)),
        ((9, 1, 12), (40, 5, 300)),
    ],
)
def test_gaussians_match_scipy(device, shape, sigma, dtype, rule):
    a = noise(*shape, dtype=dtype)
    got = gw.gaussian(a, sigma, boundary=rule, fill=7, device=device)
    wanted = scipy(ndimage.gaussian_filter, a, sigma, rule=rule)
    assert_allclose(got, wanted, rtol=1e-12 if dtype == "float64" else 3e-6)


@pytest.mark.parametrize("order", [1, 2, 3, (0, 1), (3, 2)])
def test_derivatives_match_scipy(device, order):
    a = noise(50, 90, dtype="float64")
    got = gw.gaussian(a, (1.5, 2.5), order=order, truncate=3, device=device)
    wanted = scipy(ndimage.gaussian_filter, a, (1.5, 2.5), order, truncate=3)
    assert_allclose(got, wanted, atol=1e-11)


def test_which_axes_a_sigma_means():
    a = noise(6, 7, 8, 9)
    for given, axes, sigmas in [
        (1, None, (0, 0, 1, 1)),
        ([1], None, (0, 0, 0, 1)),
        (np.array([1, 0, 2]), None, (0, 1, 0, 2)),
        (np.float32(1), (0, 1, 3), (1, 1, 0, 1)),
        ((1, 2), (2, 0), (2, 0, 1, 0)),
        (np.array(2), 1, (0, 2, 0, 0)),
    ]:
        wanted = scipy(ndimage.gaussian_filter, a, sigmas)
        assert_allclose(gw.gaussian(a, given, axes=axes), wanted, rtol=2e-6)
    assert_array_equal(gw.gaussian(a, 0, order=1), a)
    assert gw.gaussian(np.empty((0, 4)), 9).shape == (0, 4)


@every_rule
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32", "float64"])
@pytest.mark.parametrize(
    "size", [(5, 5), (2, 4), (51, 51), (26, 64), (3, 100), (90, 1), (999, 777), (4, 33, 35)]
)
def test_boxes_match_scipy(device, size, dtype, rule):
    a = noise(*(5, 97, 150)[-len(size) :], dtype=dtype)
    got = gw.box_mean(a, size, boundary=rule, fill=7, device=device)
    wanted = scipy(ndimage.uniform_filter, a, size, rule=rule)
    assert_allclose(got, wanted, rtol=1e-12 if dtype == "float64" else 3e-6)


@every_rule
@pytest.mark.parametrize("shape", [(67, 1203), (45, 411, 3), (40, 130, 4)])
def test_pictures_round_to_the_nearest_byte(device, shape, rule):
    a = noise(*shape, dtype="uint8")
    keywords = {"axes": (0, 1), "boundary": rule, "fill": 7, "dtype": "uint8", "device": device}
    for ours, theirs, sizes in [
        (gw.gaussian, ndimage.gaussian_filter, (1, 2.2)),
        (gw.box_mean, ndimage.uniform_filter, (5, 16, 51)),
    ]:
        for size in sizes:
            wanted = scipy(theirs, a, size, rule=rule, axes=(0, 1))
            assert_allclose(ours(a, size, **keywords), wanted, rtol=0, atol=0.5005)


@pytest.mark.parametrize("flaw", [np.nan, np.inf, 1e17, -3.4e38])
@pytest.mark.parametrize("size", [(3, 3), (6, 14), (51, 51), (70, 81), (4, 7, 8), (35, 3, 5)])
def test_nothing_reaches_past_its_window(device, size, flaw):
    a = noise(*(40, 100, 160)[-len(size) :])
    wanted = scipy(ndimage.uniform_filter, a, size)
    a[(19, 37, 85)[-len(size) :]] = flaw
    reached = ndimage.maximum_filter(~(abs(a) < 256), size)
    got = gw.box_mean(a, size, device=device)
    assert_allclose(got[~reached], wanted[~reached], rtol=3e-6)
    assert_allclose(got[reached], flaw / np.prod(size), rtol=1e-5)


def test_the_largest_numbers_do_not_overflow(device):
    a = np.full((80, 140), -np.finfo("float32").max)
    for got in gw.gaussian(a, 2, device=device), gw.box_mean(a, 51, device=device):
        assert_allclose(got, a, rtol=1e-5)


@every_rule
@pytest.mark.parametrize("method", ["auto", "separable", "direct", "fft"])
@pytest.mark.parametrize(
    "keywords",
    [
        {"extent": "full", "fill": 3},
        {"extent": "valid", "axes": (2, 0, 1)},
        {"anchor": "peak", "normalize": True},
        {"anchor": (0, 3, 1), "nan": "interpolate"},
        {"mask": noise(20, 75) > 50},
    ],
)
def test_factors_do_what_their_product_does(device, keywords, method, rule):
    a, factors = noise(9, 20, 75), [[3, -1, 2], [0.5, 1, 4, 2], np.arange(1, 7, dtype="uint8")]
    a[4, 5, 6] = np.nan
    got = gw.separable(a, factors, boundary=rule, method=method, device=device, **keywords)
    wanted = gw.convolve(
        a, outer(factors), boundary=rule, method="direct", dtype="float64", device="cpu", **keywords
    )
    assert_allclose(got, wanted, atol=1e-5 * np.nanmax(wanted))


@every_rule
@pytest.mark.parametrize("anchor", [(0, 0), (40, 3), (20, 52)])
def test_factors_may_be_far_longer_than_their_axes(device, anchor, rule):
    a, factors = noise(5, 8, dtype="float64"), [noise(41) - 99, noise(53)]
    keywords = {"boundary": rule, "fill": 2, "anchor": anchor}
    wanted = gw.convolve(a, outer([f.astype(float) for f in factors]), **keywords)
    assert_allclose(gw.separable(a, factors, device=device, **keywords), wanted, rtol=1e-10)


def test_a_wide_gaussian_keeps_to_a_budget(monkeypatch):
    monkeypatch.setenv("GRIDWAVE_MEMORY", "16M")
    a = noise(130, 140, 150)
    got = gw.gaussian(a, (30, 30, 30), device="cpu", threads=8)
    wanted = a.astype(float)
    for axis in range(3):
        wanted = scipy(ndimage.gaussian_filter1d, wanted, 30, axis).take([0, 77, -1], axis)
    assert_allclose(got[np.ix_(*[[0, 77, -1]] * 3)], wanted, rtol=3e-6)


@every_rule
def test_dask_arrays_stay_lazy(rule):
    da = pytest.importorskip("dask.array")
    a = noise(12, 40, 50)
    for function, argument in [
        (gw.gaussian, (1, 2, 1.5)),
        (gw.box_mean, (4, 9)),
        (gw.separable, [[1, 2], [1, 0, 3]]),
    ]:
        lazy = function(da.from_array(a, (6, 15, 20)), argument, boundary=rule, mask=a > 9)
        assert isinstance(lazy, da.Array)
        assert_allclose(lazy.compute(), function(a, argument, boundary=rule, mask=a > 9), rtol=2e-6)


@pytest.mark.parametrize(
    ("function", "argument", "keywords", "message"),
    [
        (gw.gaussian, -1, {}, "sigma is -1"),
        (gw.gaussian, (1, np.nan), {}, "sigma is nan"),
        (gw.gaussian, np.inf, {}, "sigma is inf"),
        (gw.gaussian, 1e300, {}, "sigma gives"),
        (gw.gaussian, "wide", {}, "sigma"),
        (gw.gaussian, (), {}, "sigma is"),
        (gw.gaussian, (1, 1, 1, 1), {}, "sigma is"),
        (gw.gaussian, (1, 1, 1), {}, "3 axes"),
        (gw.gaussian, (1, 1), {"axes": 0}, "sigma has 2 values but axes has 1"),
        (gw.gaussian, (1, 1), {"order": (1,)}, "order has 1 values but sigma has 2"),
        (gw.gaussian, 1, {"order": 4}, "order is 4"),
        (gw.gaussian, 1, {"order": 0.5}, "order"),
        (gw.gaussian, 1, {"truncate": -2}, "truncate is -2"),
        (gw.gaussian, 1, {"order": 1, "nan": "interpolate"}, "positive sum"),
        (gw.gaussian, 1e4, {"method": "fft"}, "use auto or separable"),
        (gw.box_mean, 0, {}, "size is 0"),
        (gw.box_mean, 2.5, {}, "size"),
        (gw.separable, 3, {}, "factors is 3"),
        (gw.separable, [], {}, "factors has 0"),
        (gw.separable, [1, 2, 1], {}, r"factors\[0\] has shape \(\)"),
        (gw.separable, [[1], []], {}, r"factors\[1\] has shape"),
        (gw.separable, [[1, 1], [1, np.nan]], {}, r"factors\[1\] holds nan"),
        (gw.separable, [[1e200, 1], [1e200, 1]], {}, "product overflows"),
        (gw.separable, [[1, 1]], {"axes": (0, 1)}, "axes names 2, but there are 1 factors"),
        (gw.separable, [[1], [1, 1]], {"axes": 0}, "axes names 1, but there are 2 factors"),
    ],
)
def test_bad_input_is_named(function, argument, keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        function(noise(8, 9), argument, **keywords)


def test_factors_of_one_length_do_not_share_their_taps(device):
    a = noise(30, 80)
    for sigma in 1, 1.05, 1:
        wanted = scipy(ndimage.gaussian_filter, a, sigma)
        assert_allclose(gw.gaussian(a, sigma, device=device), wanted, rtol=3e-6)


def test_complex_data_and_kept_holes(device):
    a = noise(30, 80) + 1j * noise(80, 30).T
    got = gw.gaussian(a, 2, device=device)
    assert_allclose(got, ndimage.gaussian_filter(a, 2, mode="nearest"), rtol=3e-6)
    holed = np.where(a.real < 20, np.nan, 5)
    assert_allclose(gw.box_mean(holed, (4, 200), nan="preserve", device=device), holed)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("sigma", [0.3, 0.5, 1, 2])
def test_the_bits_do_not_depend_on_where_the_rows_start(dtype, sigma, rng):
    a = rng.random((30, 4500)).astype(dtype)
    whole = gw.gaussian(a, sigma, device="cpu")[10:, 30:]
    for y, x in (1, 5), (2, 21):
        part = gw.gaussian(a[y:, x:], sigma, device="cpu")
        np.testing.assert_array_equal(part[10 - y :, 30 - x :], whole)
