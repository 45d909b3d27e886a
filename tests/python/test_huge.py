"""Each operation past 2^31 elements. Runs if GRIDWAVE_TEST_HUGE is set and memory allows.

The results are checked in the last corner, whose offsets do not fit in 32 bits.
"""

import os

import numpy as np
import pytest
from scipy import ndimage, signal

import gridwave as gw

pytestmark = pytest.mark.skipif(
    not os.environ.get("GRIDWAVE_TEST_HUGE"), reason="GRIDWAVE_TEST_HUGE is not set"
)

SIDE = 47 * 1009  # its square is 2.25e9
CUBE = 11 * 119  # its cube is 2.24e9
CORNER = 300


class Place:
    """Makes arrays on one device, and brings their corners to the host."""

    def __init__(self, xp):
        self.xp = xp

    def need(self, gigabytes):
        if self.xp is np:
            room = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        else:
            room = self.xp.cuda.Device().mem_info[1]
        if room < (gigabytes + 2) * 1e9:
            pytest.skip(f"needs {gigabytes} GB")

    def repeated(self, block, times):
        whole = self.xp.empty((times, *block.shape), block.dtype)
        whole[:] = self.xp.asarray(block)
        return whole.reshape(-1, *block.shape[1:])

    def host(self, array):
        return array if self.xp is np else array.get()

    def corner(self, array, side=CORNER):
        return self.host(array[(slice(-side, None),) * array.ndim]).astype(np.float64)


@pytest.fixture
def place(device, request, monkeypatch):
    monkeypatch.setenv("GRIDWAVE_DEVICE", device)
    xp = np if device == "cpu" else request.getfixturevalue("cupy")
    yield Place(xp)
    gw.clear_cache()
    if xp is not np:
        xp.get_default_memory_pool().free_all_blocks()


@pytest.fixture(scope="module")
def block():
    return np.random.default_rng(1).integers(0, 256, (1009, SIDE), np.uint8)


@pytest.fixture
def image(place, block):
    place.need(12)
    return place.repeated(block, 47)


def test_histogram(place, image, block):
    wanted = 47 * np.bincount(block.ravel())
    assert np.array_equal(place.host(gw.histogram(image).counts), wanted)
    floats = gw.convert(image, "float32")
    assert np.array_equal(place.host(gw.histogram(floats, 256, (0, 256)).counts), wanted)


@pytest.mark.parametrize(
    "method, size", [("direct", 5), ("separable", 9), ("fft", 21), ("fft", 129)]
)
def test_convolve(place, image, rng, method, size):
    kernel = np.outer(rng.random(size), rng.random(size))
    got = place.corner(gw.convolve(image, kernel, method=method, boundary="constant"))
    wanted = signal.fftconvolve(place.corner(image), kernel, "same")
    np.testing.assert_allclose(got[size:, size:], wanted[size:, size:], rtol=2e-5)


def test_warp(place, image):
    turn = np.array([[0.96, 0.03], [-0.02, 0.97]])
    last = np.full(2, SIDE - 1.0)
    got = place.corner(gw.warp(image, np.c_[turn, last - 9.3 - turn @ last]))
    offset = CORNER - 10.3 - turn @ np.full(2, CORNER - 1.0)
    wanted = ndimage.affine_transform(place.corner(image), turn, offset, order=1)
    np.testing.assert_allclose(got[50:, 50:], wanted[50:, 50:], atol=255e-4)


def test_sample(place, image, rng):
    points = rng.uniform(0, CORNER - 1, (2, 1000))
    got = gw.sample(image, place.xp.asarray(points + (SIDE - CORNER)))
    wanted = ndimage.map_coordinates(place.corner(image), points, order=1)
    np.testing.assert_allclose(place.host(got), wanted, atol=255e-4)


def test_resize(place, image):
    got = gw.resize(image[1:, 1:], (SIDE // 2, SIDE // 2))
    taps = np.array([1, 3, 3, 1]) / 8
    wanted = signal.convolve2d(place.corner(image)[1:, 1:], np.outer(taps, taps), "valid")[::2, ::2]
    np.testing.assert_allclose(place.corner(got, CORNER // 2)[1:-1, 1:-1], wanted, rtol=1e-5)


def test_stencil(place, rng):
    place.need(18)
    volume = place.repeated(rng.random((11, CUBE, CUBE), np.float32), 119)
    got = place.corner(gw.stencil(volume, (0.4, 0.07, 0.03), boundary="clamp"), 40)
    small = place.corner(volume, 40)
    taps = [0.03, 0.07, 0.4 / 3, 0.07, 0.03]
    wanted = sum(ndimage.correlate1d(small, taps, axis, mode="nearest") for axis in range(3))
    np.testing.assert_allclose(got[2:, 2:, 2:], wanted[2:, 2:, 2:], rtol=1e-5)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_wave(place):
    """In 12 steps the wave does not feel the far faces of either model."""
    place.need(30)

    def shot(side):
        velocity = place.xp.broadcast_to(place.xp.asarray(1500, "float32"), (side,) * 3)
        points = {"sources": [[-30, -40, -20]], "receivers": [[-20, -30, -10]]}
        options = {"dt": 0.002, "origin": -10 * (side - 1), "absorb": 4, "correct": False}
        result = gw.wave(velocity, 10, wavelet=np.hanning(13) * 1e3, **points, **options)
        return place.host(result.traces)

    wanted = shot(64)
    assert np.abs(wanted).max() > 0.1
    np.testing.assert_allclose(shot(CUBE), wanted, atol=1e-5 * np.abs(wanted).max())


@pytest.fixture
def grid(place):
    """Squares of 99 cells a side, between lines of zeros."""
    place.need(22)
    inside = place.xp.arange(SIDE) % 100 != 0
    return inside[:, None] & inside


def test_label_and_measure(place, grid):
    labels, count = gw.label(grid)
    across = SIDE // 100 + 1
    assert (count, labels.dtype) == (across**2, np.int64)
    place_of = np.arange(SIDE - CORNER, SIDE) // 100
    wanted = (place_of[:, None] * across + place_of + 1) * place.corner(grid)
    assert np.array_equal(place.corner(labels), wanted)
    assert place.host(gw.measure(labels).box)[-1].tolist() == [[SIDE // 100 * 100 + 1, SIDE]] * 2


def test_distance(place):
    place.need(21)
    a = place.xp.ones((CUBE, CUBE, CUBE), bool)
    a[::40, ::40, ::40] = False
    side = CUBE % 40 + 40
    wanted = ndimage.distance_transform_edt(place.corner(a, side)).astype(np.float32)
    assert np.array_equal(place.corner(gw.distance(a), side), wanted)
