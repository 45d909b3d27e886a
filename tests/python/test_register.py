"""register and combine, against scenes whose shifts are known and against NumPy."""

import warnings

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

import gridwave as gw


def film(scene, shifts):
    """The middle of a periodic scene, which `shifts` would bring back from where it has moved."""
    spectrum, axes = np.fft.rfftn(scene), range(scene.ndim)
    middle = tuple(slice(n // 6, n - n // 6) for n in scene.shape)
    moved = (ndimage.fourier_shift(spectrum, -np.array(s), scene.shape[-1]) for s in shifts)
    return np.stack([np.fft.irfftn(x, scene.shape, axes)[middle] for x in moved])


def drift(rng, scene, count=4):
    shifts = rng.uniform(-0.15, 0.15, (count, scene.ndim)) * scene.shape
    shifts[0] = 0
    return shifts


def spoil(rng, frames):
    each = (len(frames),) + (1,) * (frames.ndim - 1)
    noisy = frames + 0.05 * frames.std() * rng.normal(size=frames.shape)
    return noisy * rng.uniform(0.5, 2, each) + frames.std() * rng.uniform(0, 30, each)


def blobs(rng, shape=(120, 150), sigma=3):
    return ndimage.gaussian_filter(rng.normal(size=shape), sigma, mode="wrap")


def stars(rng):
    sky = np.zeros((330, 330))
    sky[tuple(rng.integers(0, 330, (2, 90)))] = rng.uniform(0.2, 1, 90)
    return ndimage.gaussian_filter(sky, 1.1, mode="wrap")


SCENES = {
    "stars": stars,
    "smooth": lambda rng: blobs(rng, (400, 400), 14),
    "white": lambda rng: rng.normal(size=(450, 450)),
    "volume": lambda rng: blobs(rng, (18, 60, 72), 1.5),
}


def assert_within(got, wanted, pixels=0.03):
    assert got.shape == wanted.shape
    np.testing.assert_allclose(got, wanted, rtol=0, atol=pixels)


@pytest.mark.parametrize("name", SCENES)
def test_shifts_are_found_under_noise_gain_and_holes(name, rng, device):
    scene = SCENES[name](rng)
    shifts = drift(rng, scene, 3)
    frames = spoil(rng, film(scene, shifts)).astype(np.float32)
    assert_within(gw.register(frames, device=device), shifts)
    frames[rng.random(frames.shape) < 0.05] = np.nan
    frames[1, ..., :20] = np.nan
    frames[2, ..., 30, 30] = np.inf
    assert_within(gw.register(frames, device=device), shifts)


@pytest.mark.parametrize("name", ["photo_coffee.png", "timelapse_cells.tif"])
def test_real_scenes(name, rng, sample_image):
    image = sample_image(name).astype(float)
    scene = image[..., 1] if name.endswith("png") else image[0]
    shifts = drift(rng, scene)
    assert_within(gw.register(spoil(rng, film(scene, shifts))), shifts)


def test_each_reference(rng):
    scene = blobs(rng)
    shifts = np.cumsum([[0, 0], *[[3.7, -2.2]] * 4], 0)
    frames = spoil(rng, film(scene, shifts))
    assert_within(gw.register(frames, "previous", max_shift=5), shifts)
    assert_within(gw.register(frames, "mean"), shifts - shifts.mean(0))
    assert_within(gw.register(frames.astype("f4"), frames[2]), shifts - shifts[2])
    assert np.abs(gw.register(frames, max_shift=(6, 0))).max(0).tolist() == [6, 0]


def test_shift_lays_frames_on_the_reference(rng):
    """The two channels cancel in their mean, and the third is flat."""
    scene = blobs(rng)
    grey = film(scene, shifts := drift(rng, scene))
    frames = np.stack([grey, -grey, 0 * grey], -1)
    found = gw.register(frames, axes=(1, 2))
    assert_within(found, shifts[:, None], 0.002)
    assert_within(gw.register(frames, axes=(2, 1)), shifts[:, None, ::-1], 0.002)
    assert_within(gw.register(frames), np.c_[shifts, np.zeros(4)], 0.002)
    steady = gw.shift(frames, found, axes=(1, 2), filter="cubic", fill=np.nan)
    assert np.nanmax(np.abs(steady - frames[0])) < 0.01 * grey.std()


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"),
    [("f4", 1e-30, 0), ("f4", 1e37, 0), ("f8", 1e300, 0), ("i8", 1e3, 1e14)],
)
def test_any_scale(dtype, gain, offset, rng, device):
    scene = blobs(rng)
    shifts = drift(rng, scene, 2)
    frames = (film(scene, shifts) * gain + offset).astype(dtype)
    assert_within(gw.register(frames, device=device), shifts, 0.002)


def test_a_direction_without_detail_stays_put(rng):
    stripes = np.repeat(blobs(rng, (1, 150)), 60, 0)
    assert_within(
        gw.register(film(stripes, [(0, 0), (0, 4.3)])), np.array([(0, 0), (0, 4.3)]), 0.002
    )


@pytest.mark.parametrize("reference", ["first", "previous", "mean"])
@pytest.mark.parametrize("lazy", [False, True])
def test_flat_frames_are_named_and_stepped_over(reference, lazy, rng):
    scene = blobs(rng)
    shifts = drift(rng, scene, 7)[[0, 0, 2, 2, 2, 5, 6]] / 2
    frames = film(scene, shifts)
    frames[0], frames[3], frames[4] = 0, 5, np.nan
    if reference == "mean":
        shifts[1:] -= shifts[[1, 2, 5, 6]].mean(0)
    with pytest.warns(UserWarning, match="frames 0, 3, 4 are flat") as caught:
        found = gw.register(da.from_array(frames, (3, 50, 50)) if lazy else frames, reference)
    assert [warning.filename for warning in caught] == [__file__]
    assert_within(found, shifts, 0.005)


def test_threads_change_no_bit(rng):
    frames = spoil(rng, film(stars(rng), rng.normal(size=(9, 2)))).astype(np.float32)
    np.testing.assert_array_equal(gw.register(frames, threads=1), gw.register(frames, threads=3))


@pytest.mark.parametrize(
    "shape", [(0, 9, 9), (3, 0, 9), (1, 9, 9), (2, 1, 1, 40), (3, 2, 3), (2, 5, 6, 7)]
)
def test_small_series(shape, rng):
    frames = np.broadcast_to(rng.random(shape[1:]), shape)
    assert_within(gw.register(frames), np.zeros((shape[0], len(shape) - 1)), 1e-9)


@pytest.mark.parametrize(
    ("shape", "options", "words"),
    [
        ((9, 9), {}, r"shape \(9, 9\); it needs an axis that counts"),
        ((2, 5, 5, 5, 5), {}, "along 4 axes; name 2 or 3"),
        ((2, 9, 9), {"axes": (0, 1)}, "axes holds 0, which counts the frames"),
        ((2, 9, 9), {"reference": "last"}, "first, previous"),
        ((2, 9, 9), {"reference": np.eye(8)}, r"\(8, 8\); it must be a frame's, \(9, 9\)"),
        ((2, 9, 9), {"reference": np.ones((9, 9))}, "reference is flat"),
        ((2, 9, 9), {"max_shift": -1}, "max_shift is -1"),
        ((2, 9, 9), {"max_shift": (1, 2, 3)}, "max_shift has 3 values"),
    ],
)
def test_register_refuses(shape, options, words, rng):
    with pytest.raises(ValueError, match=words):
        gw.register(rng.random(shape), **options)


def test_frames_of_unlike_shapes_are_refused():
    for function in gw.register, gw.combine:
        with pytest.raises(ValueError, match="frames is not a regular array"):
            function([np.eye(8), np.eye(9)])


def clipped(a, axis, sigma=3):
    distance = np.abs(a - np.nanmedian(a, axis, keepdims=True))
    reach = sigma * 1.4826 * np.nanmedian(distance, axis, keepdims=True)
    return np.nanmean(np.where(distance <= reach, a, np.nan), axis)


METHODS = {
    "mean": np.nanmean,
    "median": np.nanmedian,
    "clipped": clipped,
    "max": np.nanmax,
    "min": np.nanmin,
    "sum": lambda a, axis: np.nanmean(a, axis) * np.isfinite(a).sum(axis),
}


@pytest.mark.parametrize("method", METHODS)
def test_combine_matches_numpy(method, rng, device):
    frames = (rng.standard_cauchy((12, 30, 41)) * 9 + 500).clip(0, 60000).astype(np.uint16)
    mask = rng.random((12, 30, 1)) < 0.7
    mask[:, 3] = False
    for axis in 0, -1:
        with warnings.catch_warnings(action="ignore"):
            wanted = METHODS[method](np.where(mask, frames, np.nan), axis)
        got = gw.combine(frames, method, axis=axis, mask=mask, device=device)
        assert got.dtype == np.float32
        np.testing.assert_allclose(got, wanted, 1e-7)
        lazy = gw.combine(da.from_array(frames, 7), method, axis=axis, mask=mask)
        assert isinstance(lazy, da.Array)
        np.testing.assert_array_equal(lazy.compute(), got)


def test_combine_at_the_ends_of_the_range(device):
    most, inf = np.finfo(np.float32).max, np.inf
    frames = np.array([[most, inf, 1, -inf], [most, inf, 2, inf], [np.nan, 1, inf, np.nan]], "f4")
    for method, wanted in {
        "mean": [most, inf, inf, np.nan],
        "median": [most, inf, 2, np.nan],
        "clipped": [most, inf, 1.5, np.nan],
    }.items():
        np.testing.assert_array_equal(gw.combine(frames, method, device=device), wanted)
    assert np.isnan(gw.combine(frames[:0], "median", device=device)).tolist() == [True] * 4
    assert gw.combine(frames[:, :0], device=device).shape == (0,)
    assert gw.combine([1, 2, 4], "sum", device=device) == 7


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "mode"}, "mean, median"),
        ({"axis": 2}, "axis is 2"),
        ({"sigma": 0}, "sigma is 0"),
        ({"sigma": np.nan}, "sigma is nan"),
        ({"mask": [1, 1]}, "mask"),
    ],
)
def test_combine_refuses(options, words):
    with pytest.raises(ValueError, match=words):
        gw.combine(np.eye(3), **options)
