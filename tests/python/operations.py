"""A small call of each operation, for the tests of what they all share."""

import numpy as np
import pytest

import gridwave as gw

KERNEL = np.arange(1.0, 16.0).reshape(3, 5)

# Each takes a 2D array and the shared keywords, and returns an array.
WITH_OUT = {
    "convert": lambda a, **keywords: gw.convert(a, "float32", **keywords),
    "convolve": lambda a, **keywords: gw.convolve(a, KERNEL, **keywords),
    "correlate-fft": lambda a, **keywords: gw.correlate(a, KERNEL, method="fft", **keywords),
    "gaussian": lambda a, **keywords: gw.gaussian(a, 1.5, **keywords),
    "median": lambda a, **keywords: gw.median(a, 3, dtype="float32", **keywords),
    "top_hat": lambda a, **keywords: gw.top_hat(a, KERNEL > 2, dtype="float32", **keywords),
    "rotate": lambda a, **keywords: gw.rotate(a, 20, **keywords),
    "shift": lambda a, **keywords: gw.shift(a, (1.5, -2), filter="cubic", **keywords),
    "stencil": lambda a, **keywords: gw.stencil(a, (0.6, 0.1), 3, **keywords),
    "clahe": lambda a, **keywords: gw.clahe(a, 3, **keywords),
    "distance": lambda a, **keywords: gw.distance(a, **keywords),
    "fill_holes": lambda a, **keywords: gw.fill_holes(a, dtype="float32", **keywords),
}
QUEUED = {
    **WITH_OUT,
    "resize": lambda a, **keywords: gw.resize(a, (17, 90), **keywords),
    "combine": lambda a, **keywords: gw.combine(a, "clipped", **keywords),
    "histogram": lambda a, **keywords: gw.histogram(a, 9, (0, 99), **keywords).counts,
}
# The others wait for the GPU.
EVERY = {
    **QUEUED,
    "histogram-own-range": lambda a, **keywords: gw.histogram(a, 9, **keywords).counts,
    "label": lambda a, **keywords: gw.label(a, **keywords)[0],
    "stretch": lambda a, **keywords: gw.stretch(a, **keywords),
    "equalize": lambda a, **keywords: gw.equalize(a, **keywords),
    "deconvolve": lambda a, **keywords: gw.deconvolve(a, KERNEL, 2, **keywords),
}


def each(table):
    return pytest.mark.parametrize("operation", table.values(), ids=table.keys())


def image(dtype="float32", shape=(40, 56)):
    return np.random.default_rng(7).integers(0, 100, shape).astype(dtype)


def assert_same(got, wanted):
    """Equal but for rounding, which differs between devices."""
    assert got.dtype == wanted.dtype
    np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5 * np.abs(wanted).max())
