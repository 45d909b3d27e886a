"""gridwave.signal against SciPy at real sizes, and putting both modules in SciPy's place."""

import subprocess
import sys
import types

import numpy as np
import pytest
import scipy.ndimage
from scipy import signal as theirs

import gridwave as gw
from gridwave import signal as ours

MODES = "full", "same", "valid"
SHAPES = [
    ((30000,), (700,)),
    ((120, 170), (4, 7)),
    ((100, 90), (32, 41)),
    ((12, 30, 40), (3, 4, 5)),
    ((4, 5, 12, 13), (2, 3, 2, 4)),
]


@pytest.fixture
def on_device(device, monkeypatch):
    monkeypatch.setenv("GRIDWAVE_DEVICE", device)


def noise(rng, shape, dtype):
    values = rng.uniform(0, 50, shape)
    if "complex" in dtype:
        values = values + 1j * rng.uniform(-50, 50, shape)
    return (values > 49 if dtype == "bool" else values).astype(dtype)


def compare(name, *arguments, **keywords):
    got, wanted = (getattr(library, name)(*arguments, **keywords) for library in (ours, theirs))
    case = f"{name} of {[np.shape(argument) or argument for argument in arguments]}, {keywords}"
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), case
    if wanted.dtype.kind in "fc":
        error = 100 * np.finfo(wanted.dtype).eps * np.abs(wanted[np.isfinite(wanted)]).max()
        np.testing.assert_allclose(got, wanted, rtol=0, atol=error, err_msg=case)
    else:
        np.testing.assert_array_equal(got, wanted, err_msg=case)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "float32", "float64", "complex64"])
def test_either_array_may_be_the_larger(dtype, rng, on_device):
    for i, shapes in enumerate(SHAPES):
        large, small = (noise(rng, shape, dtype) for shape in shapes)
        for j, mode in enumerate(MODES):
            for pair in (large, small), (small, large):
                compare(("convolve", "correlate")[(i + j) % 2], *pair, mode, "fft")
                compare(("fftconvolve", "oaconvolve")[(i + j) % 2], *pair, mode)


@pytest.mark.parametrize("boundary", ["fill", "wrap", "symm"])
@pytest.mark.parametrize("dtypes", ["uint8 uint8", "int16 float32", "complex128 complex64"])
def test_boundaries_in_2d(boundary, dtypes, rng, on_device):
    first, second = dtypes.split()
    a, kernel = noise(rng, (100, 130), first), noise(rng, (6, 5), second)
    for mode in MODES:
        compare("convolve2d", a, kernel, mode, boundary, 3)
        compare("correlate2d", a, kernel, mode, boundary, 3 + 1j if "complex" in first else 3)


@pytest.mark.parametrize("mode", MODES)
def test_axes_that_are_not_convolved_broadcast(mode, rng, on_device):
    for shapes in [(50, 6, 1), (9, 6, 4)], [(50, 1, 7), (9, 4, 7)], [(9, 6, 7), (50, 1, 7)]:
        compare("fftconvolve", *(noise(rng, shape, "float64") for shape in shapes), mode, 0)


def test_integers_are_exact_at_any_magnitude(rng, on_device):
    for bits in 20, 38, 45, 62:
        a, kernel = rng.integers(-(2**bits), 2**bits, (60, 70)), rng.integers(-9, 9, (7, 8))
        compare("convolve", a, kernel, method="direct")
    compare("convolve", noise(rng, 5000, "bool"), noise(rng, 90, "bool"), method="direct")


def test_either_array_may_hold_nan(rng, on_device):
    a, kernel = noise(rng, (60, 70), "float64"), noise(rng, (5, 4), "float64")
    a[20, 30] = np.nan
    compare("convolve2d", a, kernel)
    kernel[1, 1] = np.nan
    assert np.isnan(ours.convolve2d(a, kernel, "valid")).all()


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_order_filters_and_wiener(dtype, rng, on_device):
    a = noise(rng, (130, 170), dtype)
    compare("medfilt", a.reshape(13, 10, 170), (3, 1, 5))
    compare("medfilt2d", a, 7)
    compare("order_filter", a, rng.random((5, 3)) < 0.7, 2)
    for size, level in (None, None), ((4, 7), 100.0):
        wanted = theirs.wiener(
            a.astype(float), size, level
        )  # which would square in the input's type
        np.testing.assert_allclose(ours.wiener(a, size, level), wanted, atol=1e-9)


def test_a_patch_reaches_names_imported_before_it_and_is_undone(monkeypatch):
    script = types.ModuleType("script")
    script.blur, script.fast = scipy.ndimage.uniform_filter, gw.ndimage.uniform_filter
    monkeypatch.setitem(sys.modules, "script", script)
    originals = scipy.ndimage.uniform_filter, theirs.convolve
    line = [np.nan, 0, 3, 3, 3]  # whose NaN SciPy carries to the end
    with gw.patch_scipy():
        with gw.patch_scipy():
            assert theirs.convolve.__wrapped__ is ours.convolve
        assert scipy.ndimage.uniform_filter(line, 3)[-1] == script.blur(line, 3)[-1] == 3
    assert (script.blur, theirs.convolve) == originals
    assert scipy.ndimage.uniform_filter is originals[0]
    assert script.fast is gw.ndimage.uniform_filter


def test_scipy_is_not_imported():
    code = """
import sys, gridwave as gw
gw.signal.wiener(gw.signal.fftconvolve(gw.ndimage.fourier_ellipsoid([[1, 2], [3, 4]], 1), [[1, 2]]))
assert "scipy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
