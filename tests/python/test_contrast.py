"""Bright stars and no-data values must not spoil the faint cells around them."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gridwave as gw

LOWEST = np.finfo("f4").min
SHAPES = {1: (20000,), 2: (230, 310), 3: (30, 44, 52)}
RADII = {1: 150, 2: 12, 3: 4}
each_ndim = pytest.mark.parametrize("ndim", [1, 2, 3])
each_method = pytest.mark.parametrize("method", ["auto", "fft"])


def windows(kernel, shape):
    for at in zip(*np.nonzero(kernel), strict=True):
        yield kernel[at], tuple(slice(i, i + n) for i, n in zip(at, shape, strict=True))


def direct(a, kernel, mode="edge"):
    """The convolution with a kernel of odd sizes, summed tap by tap in float64."""
    padded = np.pad(a.astype(float), [(n // 2,) for n in kernel.shape], mode)
    return sum(tap * padded[window] for tap, window in windows(np.flip(kernel), a.shape))


@cache
def ball(ndim):
    """Uneven taps on a ball, and zeros in the corners of its box."""
    radius = RADII[ndim]
    squares = ((np.indices((2 * radius + 1,) * ndim) - radius) ** 2).sum(0)
    taps = (squares <= radius**2) * np.random.default_rng(2).uniform(0.5, 1, squares.shape)
    return taps / taps.sum()


def scene(name, ndim):
    rng = np.random.default_rng(3)
    a = rng.uniform(0.5, 1.5, SHAPES[ndim]).astype("f4")
    if "stars" in name:
        a.flat[rng.choice(a.size, 12)] = np.geomspace(1e4, 1e9, 12)
    if "crowd" in name:
        places = rng.choice(a.size, 2 * a.size // ball(ndim).size)
        a.flat[places] = 10 ** rng.uniform(2, 7, places.size)
    if "no-data" in name:
        a[(slice(0, 3 * RADII[ndim]),) * ndim] = LOWEST
        a.flat[rng.choice(a.size, 3)] = LOWEST
    if "island" in name:
        inside = tuple(slice(n // 3, n // 3 + 2 * RADII[ndim] + 3) for n in a.shape)
        a, sky = np.full_like(a, LOWEST if "no-data" in name else 1e9), a
        a[inside] = np.abs(sky[inside]).clip(max=2)
    return a


@cache
def solved(name, ndim):
    a = scene(name, ndim)
    return a, direct(a, ball(ndim))


@each_ndim
@each_method
@pytest.mark.parametrize(
    "name", ["stars", "crowd", "no-data", "stars and no-data", "island", "island in no-data"]
)
def test_each_output_is_close_to_the_direct_sum(device, name, method, ndim):
    a, wanted = solved(name, ndim)
    assert_allclose(gw.convolve(a, ball(ndim), method=method, device=device), wanted, rtol=1e-3)


@each_method
@pytest.mark.parametrize("no_data", [-9999, -1e20, LOWEST, np.finfo("f8").min / 2])
def test_float64_data_keeps_its_sky_too(device, method, no_data):
    a = scene("stars", 2).astype(float)
    a[40:90, 100:180] = no_data
    got = gw.convolve(a, ball(2), method=method, device=device)
    assert_allclose(got, direct(a, ball(2)), rtol=1e-3)


@each_method
@pytest.mark.parametrize("scale", [1e-25, 1e-9, 1e20])
def test_contrast_is_found_at_any_scale(device, method, scale):
    a, wanted = solved("stars", 2)
    got = gw.convolve(a * np.float32(scale), ball(2), method=method, device=device)
    assert_allclose(got, wanted * scale, rtol=1e-3)


@each_method
def test_the_faintest_taps_count_beside_no_data(device, method):
    y, x = np.indices((25, 25)) - 12
    psf = np.exp(-(x * x + x * y + y * y) / 6)
    psf /= psf.sum()
    a = scene("stars and no-data", 2)
    assert_allclose(gw.convolve(a, psf, method=method, device=device), direct(a, psf), rtol=1e-3)


def test_a_narrow_psf_in_a_wide_box_finds_the_sky_in_a_crowd(device, rng):
    y, x = np.indices((49, 49)) - 24
    psf = np.exp(-(x * x + x * y + y * y) / 1.5)
    psf /= psf.sum()
    a = np.where(rng.random((120, 130)) < 0.05, 1e7, 1).astype("f4")
    got = gw.convolve(a, psf, boundary="wrap", device=device)
    assert_allclose(got, direct(a, psf, "wrap"), rtol=1e-3)


@pytest.mark.parametrize("sides", [(140, 3), (3, 9001)])
@pytest.mark.parametrize("bright", [1e9, LOWEST])
def test_kernels_too_long_for_a_gpu_tile(device, rng, sides, bright):
    a = rng.uniform(0.5, 1.5, [3 * n for n in sides]).astype("f4")
    a[: sides[0] // 2, :2] = bright
    kernel = rng.uniform(0.5, 1, sides) / np.prod(sides)
    got = gw.convolve(a, kernel, extent="valid", method="fft", device=device)
    for y, x in zip(*(np.linspace(0, n - 1, 9, dtype=int) for n in got.shape), strict=True):
        for row, column in (y, x), (y, 0), (0, x):
            window = a[row : row + sides[0], column : column + sides[1]]
            assert got[row, column] == pytest.approx((window * np.flip(kernel)).sum(), rel=1e-3)


@each_method
def test_a_black_sky_stays_black_beside_no_data(device, method):
    a = np.zeros(SHAPES[2], "f4")
    a[50:70, 60:90] = LOWEST
    got = gw.convolve(a, ball(2), method=method, device=device)
    assert_allclose(got, direct(a, ball(2)), rtol=1e-3)


@each_method
def test_no_data_may_be_the_fill(device, method):
    a = scene("sky", 2)
    wanted = direct(a, ball(2), "constant")
    wanted += LOWEST * direct(np.pad(0 * a, 12, constant_values=1), ball(2))[12:-12, 12:-12]
    got = gw.convolve(a, ball(2), boundary="constant", fill=LOWEST, method=method, device=device)
    assert_allclose(got, wanted, rtol=1e-3)


@each_method
def test_a_plan_serves_layers_and_runs_of_any_contrast(device, method):
    cases = [solved(name, 2) for name in ("sky", "stars", "sky", "no-data", "crowd")]
    stack, wanted = np.stack([a for a, _ in cases]), np.stack([sums for _, sums in cases])
    plan = gw.ConvolvePlan(stack, ball(2), method=method, device=device)
    for order in [0, 0, 0, 0, 0], [0, 1, 2, 3, 4], [3, 3, 1, 0, 0], [0, 0, 0, 0, 0]:
        assert_allclose(plan(stack[order]), wanted[order], rtol=1e-3)


@each_ndim
@each_method
@pytest.mark.parametrize("name", ["stars", "stars and no-data"])
def test_holes_and_masks(device, rng, name, method, ndim):
    a, kernel = scene(name, ndim), ball(ndim)
    valid = rng.random(a.shape) > 0.1
    valid[tuple(slice(n // 2, n // 2 + 2 * RADII[ndim] - 1) for n in a.shape)] = False
    wanted = direct(a * valid, kernel) / direct(valid, kernel)
    options = {"method": method, "device": device}
    assert_allclose(gw.convolve(a, kernel, mask=valid, **options), wanted, rtol=1e-3)
    holed = np.where(valid, a, np.float32("nan"))
    assert_allclose(gw.convolve(holed, kernel, nan="interpolate", **options), wanted, rtol=1e-3)


@each_method
def test_a_thin_share_does_not_magnify_a_modest_star(device, method):
    a, valid = scene("sky", 2), np.ones(SHAPES[2], bool)
    a[20:80, 20:80], valid[90:130, 90:130] = 900, False
    share = direct(valid, ball(2))
    wanted = np.where(share > 0, direct(a * valid, ball(2)) / share.clip(1e-9), np.nan)
    got = gw.convolve(a, ball(2), mask=valid, method=method, device=device)
    assert_allclose(got, wanted, rtol=1e-3)


@each_method
def test_a_nan_stays_local_among_outliers(device, method):
    a, wanted = (array.copy() for array in solved("stars and no-data", 2))
    a[40, 45], wanted[28:53, 33:58] = np.nan, np.nan
    assert_allclose(gw.convolve(a, ball(2), method=method, device=device), wanted, rtol=1e-3)


@each_ndim
@each_method
def test_the_adjoint(device, method, ndim):
    a = scene("stars and no-data", ndim)
    plan = gw.ConvolvePlan(a, ball(ndim), boundary="wrap", method=method, device=device)
    assert_allclose(plan.adjoint(a), direct(a, np.flip(ball(ndim)), "wrap"), rtol=1e-3)


@each_method
def test_the_adjoint_with_a_fold(device, method):
    a, kernel = scene("stars", 2), ball(2)
    padded = np.zeros([n + 24 for n in a.shape])
    for tap, window in windows(np.flip(kernel), a.shape):
        padded[window] += tap * a.astype(float)
    wanted = np.zeros(a.shape)
    np.add.at(wanted, np.ix_(*(np.pad(np.arange(n), 12, "edge") for n in a.shape)), padded)
    plan = gw.ConvolvePlan(a, kernel, method=method, device=device)
    assert_allclose(plan.adjoint(a), wanted, rtol=1e-3)


# ---- Near the largest number ----


@each_ndim
@pytest.mark.parametrize("method", ["auto", "direct", "separable", "fft"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("line", [[1, 2, 5, 9, 5, 2, 1], [1] * 5, [-1, -2, 9, 3, -2]])
def test_sums_near_the_limit_do_not_overflow(device, line, dtype, method, ndim):
    lowest, kernel = np.finfo(dtype).min, np.ones(())
    for _ in range(ndim):
        kernel = np.multiply.outer(kernel, np.divide(line, sum(line)))
    a = np.ones((24,) * (ndim - 1) + (70,), dtype)
    a[(slice(0, 12),) * ndim] = lowest
    wanted = direct(a / 64, kernel)
    fits = np.abs(wanted) <= -lowest / 64 * (1 + 1e-14)
    for options in {}, {"mask": np.ones(a.shape, bool)}:
        got = gw.convolve(a, kernel, method=method, device=device, **options)
        assert_allclose(got[fits] / 64, wanted[fits], rtol=1e-3)
        assert not np.isfinite(got[np.abs(wanted) > -lowest / 63]).any()


# ---- Deconvolution ----


def richardson_lucy(a, psf, iterations):
    x = np.full(a.shape, a.mean(dtype=float))
    for _ in range(iterations):
        x *= direct(a / direct(x, psf, "wrap"), np.flip(psf), "wrap")
    return x


@each_ndim
@each_method
def test_deconvolution_keeps_the_sky_beside_stars(device, method, ndim):
    a = direct(scene("stars", ndim), ball(ndim), "wrap").astype("f4")
    got = gw.deconvolve(a, ball(ndim), 3, boundary="wrap", method=method, device=device)
    assert_allclose(got, richardson_lucy(a, ball(ndim), 3), rtol=1e-3)


@pytest.mark.parametrize("method", ["direct", "separable", "fft"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("scale", [1e-28, 1e-8, 1, 1e26])
def test_deconvolution_leaves_a_faint_sky_at_any_scale(device, scale, dtype, method):
    truth, psf = np.ones((96, 96)), gw.kernels.gaussian(1.5)
    truth[20, 20] = 1e8
    a = (direct(truth, psf) * scale).astype(dtype)
    got = gw.deconvolve(a, psf, method=method, device=device).astype(float) / scale
    assert_allclose(got[60:], 1, rtol=1e-3)
    assert got.sum() == pytest.approx(truth.sum(), rel=1e-4)


@pytest.mark.parametrize("method", ["direct", "separable", "fft"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_deconvolution_keeps_the_flux_on_a_black_field(device, scale, dtype, method):
    truth, psf = np.zeros((96, 96)), gw.kernels.gaussian(1.5)
    truth[20, 20], truth[70, 30], truth[40, 75] = 1e7, 300, 1
    a = (direct(truth, psf) * scale).astype(dtype)
    got = gw.deconvolve(a, psf, 60, method=method, device=device).astype(float) / scale
    assert (got >= 0).all()
    for y, x in np.argwhere(truth):
        assert got[y - 8 : y + 9, x - 8 : x + 9].sum() == pytest.approx(truth[y, x], rel=1e-3)
    assert got.sum() == pytest.approx(truth.sum(), rel=1e-4)
    assert not gw.deconvolve(0 * a, psf, method=method, device=device).any()
