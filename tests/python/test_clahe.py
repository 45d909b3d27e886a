"""clahe, against OpenCV."""

import cv2
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gridwave as gw


def scene(rng, shape):
    smooth = gw.gaussian(rng.random(shape), 3, device="cpu")
    return (smooth * 1500 % 200 + rng.integers(0, 9, shape)).astype(np.uint8)


@pytest.mark.parametrize("shape", [(256, 320), (203, 320), (5, 37)])
@pytest.mark.parametrize(
    ("tiles", "clip"), [((8, 8), 2), ((3, 5), 40), ((1, 2), 0), ((16, 16), 0.3)]
)
def test_bytes_are_within_1_of_opencv(shape, tiles, clip, rng, device):
    image = scene(rng, shape)
    wanted = cv2.createCLAHE(clip, tiles[::-1]).apply(image)
    assert_allclose(gw.clahe(image, tiles, clip, device=device) * 255, wanted, rtol=0, atol=1)


def test_a_bin_for_each_16_bit_value_is_opencvs_too(rng):
    image = scene(rng, (90, 70)).astype(np.uint16) * 37
    wanted = cv2.createCLAHE(3, (2, 2)).apply(image)
    assert_allclose(gw.clahe(image, 2, 3, bins=65536) * 65535, wanted, rtol=0, atol=1.01)


def test_each_colour_of_a_photo(sample_image):
    photo = sample_image("photo_coffee.png")
    wanted = np.dstack([cv2.createCLAHE(2).apply(photo[..., i].copy()) for i in range(3)])
    assert_allclose(gw.clahe(photo, axes=(0, 1)) * 255, wanted, rtol=0, atol=1)


@pytest.mark.parametrize(
    ("dtype", "unit"), [("i2", 100), ("f4", 2.0**-100), ("f4", 2.0**120), ("f8", 2.0**1016)]
)
def test_bins_span_each_layers_values(dtype, unit, rng, device):
    image = scene(rng, (60, 64))
    image[0, :2] = 0, 255
    layers = (np.stack([image - 128.0, image / 2.0 if unit != 100 else image]) * unit).astype(dtype)
    assert_allclose(gw.clahe(layers, device=device), [gw.clahe(image)] * 2, atol=1e-6)


def test_nans_stay_and_infinities_take_the_end_bins(rng, device):
    image = rng.random((40, 40))
    image[:20, :20], image[30, 30], image[30, 31] = np.nan, np.inf, -np.inf
    result = gw.clahe(image, 4, device=device)
    assert_array_equal(np.isnan(result), np.isnan(image))
    assert result[30, 31] < 0.05
    assert result[30, 30] == np.nanmax(result) == 1
    assert gw.clahe(image[:0], device=device).shape == (0, 40)


def test_a_dask_array_stays_lazy(rng):
    movie, mask = scene(rng, (5, 40, 50)), rng.random((40, 50)) < 0.9
    lazy = gw.clahe(da.from_array(movie, (2, 15, 50)), 2, mask=mask)
    assert isinstance(lazy, da.Array)
    assert_array_equal(lazy.compute(), gw.clahe(movie, 2, mask=mask, device="cpu"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tiles": 0}, "tiles is 0"),
        ({"tiles": (2, 2, 2)}, "tiles has 3 numbers"),
        ({"clip": -1}, "clip is -1"),
        ({"bins": 0}, "bins is 0"),
        ({"bins": 70000}, "bins is 70000"),
        ({"axes": (0, 1, 2, 3)}, "use 1 to 3"),
    ],
)
def test_wrong_arguments_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        gw.clahe(np.ones((2, 2, 9, 9)), **options)
