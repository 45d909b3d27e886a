"""Values near the limit of their type, such as the no-data value -3.4e38 of many rasters.

A result that can be represented is finite, even if a partial sum on the way to it would not be.
"""

import numpy as np
import pytest

import gridwave as gw

SHRINK = 2.0**-20  # exact, and brings every sum well into range


def raster(shape, dtype):
    """Ordinary values, with no data in one corner and in scattered cells."""
    rng = np.random.default_rng(3)
    a = (1 + rng.random(shape)).astype(dtype)
    a[tuple(slice(n // 2) for n in shape)] = np.finfo(dtype).min
    a[rng.random(shape) < 0.002] = np.finfo(dtype).min
    return a


def check(operation, a, device):
    """Every operation here is linear, so scaled-down input gives the true result, scaled down."""
    limit, eps = float(np.finfo(a.dtype).max) * SHRINK, float(np.finfo(a.dtype).eps)
    expected = operation(a.astype(np.float64) * SHRINK, device="cpu")
    result = operation(a, device=device)
    assert result.dtype == a.dtype
    found = result.astype(np.float64) * SHRINK
    inside, beyond = abs(expected) <= limit * (1 + 8 * eps), abs(expected) > limit * 1.001
    assert (abs(expected[inside]) > limit * 0.99).any()
    assert np.isfinite(found[inside]).all()
    assert np.array_equal(found[beyond], np.copysign(np.inf, expected[beyond]))
    np.testing.assert_allclose(found[inside], expected[inside], rtol=0, atol=limit * 1e-5)
    # Cells out of the reach of the no-data values keep their digits.
    clean = expected == operation(np.maximum(a, 0).astype(np.float64) * SHRINK, device="cpu")
    assert clean.any()
    np.testing.assert_allclose(found[clean], expected[clean], rtol=0, atol=SHRINK * 1e-4)


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.mark.parametrize("boundary", ["fixed", "clamp", "wrap"])
@pytest.mark.parametrize("radius, steps", [(1, 1), (1, 5), (2, 2), (4, 1)])
@pytest.mark.parametrize("shape", [(150, 301), (30, 41, 70)])
def test_diffusion(device, dtype, shape, radius, steps, boundary):
    weight = 1 / 32
    coefficients = [1 - 2 * len(shape) * radius * weight] + [weight] * radius

    def diffuse(a, **where):
        return gw.stencil(a, coefficients, steps, boundary=boundary, **where)

    check(diffuse, raster(shape, dtype), device)


@pytest.mark.parametrize("shape", [(40, 70), (12, 20, 70)])
def test_laplacian_of_a_plateau_is_zero(device, dtype, shape):
    a = np.full(shape, -(2.0 ** (np.finfo(dtype).maxexp - 1)), dtype)
    assert not gw.stencil(a, [-2 * len(shape), 1], boundary="clamp", device=device).any()


@pytest.mark.parametrize("filter", ["linear", "cubic"])
@pytest.mark.parametrize("shape", [(150, 301), (30, 41, 70)])
@pytest.mark.parametrize("name", ["shift", "rotate", "sample", "enlarge", "halve", "shrink"])
def test_sampling(device, dtype, shape, filter, name):
    dims = len(shape)
    coords = np.random.default_rng(4).integers(0, 32 * np.c_[list(shape)], (dims, 5000)) / 32
    operation, argument = {
        "shift": (gw.shift, [0.375, -1.25, 0.5][:dims]),
        "rotate": (gw.rotate, 17),
        "sample": (gw.sample, coords),
        "enlarge": (gw.resize, [n * 3 // 2 for n in shape]),
        "halve": (gw.resize, [n // 2 for n in shape]),
        "shrink": (gw.resize, [n * 2 // 7 for n in shape]),
    }[name]

    def resample(a, **where):
        return operation(a, argument, filter=filter, **where)

    check(resample, raster(shape, dtype), device)


def test_infinities_and_nans_still_spread(device):
    a = raster((64, 64), "float32")
    a[10, 10], a[20, 20] = np.nan, np.inf
    result = gw.stencil(a, [0.5, 0.125], boundary="clamp", device=device)
    assert np.isnan(result).sum() == 5
    assert np.isposinf(result).sum() == 5
    assert not np.isneginf(result).any()
