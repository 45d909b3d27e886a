"""Histograms and contrast adjustments against NumPy and scikit-image."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gridwave as gw

INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("u", "")]
DTYPES = [*INTEGERS, "float16", "float32", "float64"]


def inverted_cdf(a, q, **keywords):
    return np.percentile(a, q, method="inverted_cdf", **keywords)


def test_values_lying_on_bin_edges(device):
    h = gw.histogram([0.0, 49.0, 98.0, 147.0], bins=3, range=(0, 147), device=device)
    assert h.counts.tolist() == [1, 1, 2]


def test_a_count_above_2_to_the_24(device):
    h = gw.histogram(np.full((4099, 4099), 3, "uint8"), bins=4, range=(0, 4), device=device)
    assert h.counts.tolist() == [0, 0, 0, 16801801]


def test_a_range_wider_than_the_signed_type(device):
    a = np.array([-30000, -20000, -1, 0, 12000, 29999], "int16")
    h = gw.histogram(a, bins=7, range=(-30000, 30000), device=device)
    assert h.counts.tolist() == [1, 1, 0, 2, 1, 0, 1]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    dtype=st.sampled_from(DTYPES),
    bins=st.integers(1, 5000),
    low=st.floats(-3e4, 3e4),
    width=st.floats(1e-3, 3e4),
)
def test_values_on_and_beside_edges_match_numpy(device, dtype, bins, low, width):
    edges = np.linspace(low, low + width, bins + 1)
    if dtype in INTEGERS:
        near = np.add.outer([-1, 0, 1], edges.round())
        a = near.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    else:
        on = edges.astype(dtype)
        a = np.stack([np.nextafter(on, -np.inf), on, np.nextafter(on, np.inf)])
    exact = a.astype("float64")
    for asked in ((bins, (low, low + width)), (edges,)):
        h = gw.histogram(a, *asked, device=device)
        assert_array_equal(h.edges, edges)
        assert_array_equal(h.counts, np.histogram(exact, edges)[0])
        assert (h.below, h.above) == ((exact < edges[0]).sum(), (exact > edges[-1]).sum())


def test_defaults(device, rng):
    a = rng.integers(0, 256, 1000, "uint8")
    assert_array_equal(gw.histogram(a, 64, device=device).counts, np.bincount(a >> 2, minlength=64))
    assert_array_equal(gw.histogram(a, range=(10, 20)).edges, np.arange(10, 21))
    h = gw.histogram([np.nan, -np.inf, 2, 3, np.inf, np.inf], device=device)
    assert_array_equal(h.edges, np.linspace(2, 3, 257))
    assert (h.counts[0], h.counts[-1], h.below, h.above, h.nan) == (1, 1, 1, 2, 1)
    assert gw.histogram([1.0, 5.0, 9.0], mask=[1, 1, 0], device=device).edges[-1] == 5
    assert_array_equal(gw.histogram(np.zeros((2, 0)), 4, axes=1).counts, np.zeros((2, 4)))


def test_layers_masks_and_weights(device, rng):
    a, mask, weights = rng.random((30, 40, 3)), rng.random((30, 40, 1)) < 0.5, rng.random((40, 1))
    h = gw.histogram(a, 9, (0.1, 1), axes=(0, 1), mask=mask, weights=weights, device=device)
    assert h.counts.dtype == np.float64
    for colour in range(3):
        plane, kept = a[..., colour], (mask * weights)[..., 0]
        assert_allclose(h.counts[colour], np.histogram(plane, 9, (0.1, 1), weights=kept)[0])
        assert_allclose(h.below[colour], kept[plane < 0.1].sum())


def test_histograms_add_up(device, rng):
    frames = rng.normal(size=(3, 2, 500))
    whole = gw.histogram(frames, 10, (-1, 1), axes=(0, 2), device=device)
    parts = [gw.histogram(frame, 10, (-1, 1), axes=1, device=device) for frame in frames]
    total = pickle.loads(pickle.dumps(sum(parts)))
    for frame in frames[1:]:
        parts[0].add(frame, axes=1, device=device)
    for h in (total, parts[0]):
        assert_array_equal(h.counts, whole.counts)
        assert_array_equal(h.above, whole.above)
    with pytest.raises(ValueError, match="different edges"):
        whole + gw.histogram(frames[0], 10, (-1, 2), axes=1)
    with pytest.raises(ValueError, match="different layers"):
        whole + gw.histogram(frames[0], 10, (-1, 1))
    with pytest.raises(TypeError, match="counts float64"):
        whole.add(np.zeros((2, 1), "uint8"), axes=1)


def test_percentiles(rng):
    a, q = rng.integers(-90, 900, (2, 3, 200), "int16"), np.arange(0, 100.1, 0.5)
    assert_array_equal(gw.histogram(a, axes=2).percentile(q), inverted_cdf(a, q, axis=2))
    assert gw.histogram(a, range=(0, 800)).percentile(50) == inverted_cdf(a, 50)
    assert gw.histogram([0.5] * 4, 2, (0, 2)).percentile(25) == 0.25


def test_statistics_of_a_time_lapse(device, sample_image):
    threshold_otsu = pytest.importorskip("skimage.filters").threshold_otsu
    a, q = sample_image("timelapse_cells.tif"), [0, 0.5, 1, 25, 50, 99, 99.9, 100]
    pooled, apart = gw.histogram(a, device=device), gw.histogram(a, axes=(-2, -1), device=device)
    assert_array_equal(pooled.percentile(q), inverted_cdf(a, q))
    assert_array_equal(apart.percentile(q), inverted_cdf(a, q, axis=(-2, -1)))
    assert pooled.otsu() == threshold_otsu(a)
    planes = a.reshape(-1, *a.shape[-2:])
    assert apart.otsu().ravel().tolist() == [threshold_otsu(plane) for plane in planes]


@pytest.mark.parametrize("dtype", DTYPES)
def test_contrast_matches_numpy(device, rng, dtype):
    a = rng.uniform(0, 120, (3, 700)).astype(dtype)
    low, high = inverted_cdf(a.astype("float64"), [2, 90], axis=1, keepdims=True)
    stretched = gw.stretch(a, 2, 90, axes=1, device=device)
    assert stretched.dtype == np.promote_types(dtype, "float32")
    assert_allclose(stretched, ((a - low) / (high - low)).clip(0, 1), atol=1e-7)
    shares = (a[:, None] <= a[..., None]).mean(axis=2)
    assert_allclose(gw.equalize(a, axes=1, device=device), shares, atol=1e-7)
    above = a > gw.histogram(a, axes=1).otsu()[:, None]
    assert_array_equal(gw.binarize(a, axes=1, dtype=bool, device=device), above)


def test_stretch_of_a_sky_with_nans_and_an_outlier(device, sample_image):
    sky = sample_image("sky_bolocam.fits").copy()
    sky.flat[np.nanargmax(sky)] = 1e9
    low, high = inverted_cdf(sky[~np.isnan(sky)].astype("float64"), [0.5, 99.5])
    assert_allclose(
        gw.stretch(sky, device=device), ((sky - low) / (high - low)).clip(0, 1), atol=1e-6
    )


def test_gpu_arrays_stay_there(cupy, rng):
    a = rng.integers(0, 4096, (3, 100, 100), "uint16")
    there = cupy.asarray(a)
    h = gw.histogram(there, axes=(1, 2), mask=a > 5)
    h.add(there, axes=(1, 2), mask=there <= 5)
    assert_array_equal((h + h).counts.get(), 2 * gw.histogram(a, axes=(1, 2)).counts)
    assert_array_equal(h.nan.get(), [0, 0, 0])
    assert_array_equal(h.percentile(50), inverted_cdf(a, 50, axis=(1, 2)))
    assert_array_equal(
        gw.histogram(there, cupy.arange(9)).counts.get(), np.histogram(a, range(9))[0]
    )
    assert_array_equal(gw.equalize(there).get(), gw.equalize(a))


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"bins": 0}, ValueError, "bins is 0"),
        ({"bins": 2**24 + 1}, ValueError, "16777216"),
        ({"bins": 2.5}, TypeError, "bins"),
        ({"bins": "auto"}, TypeError, "bins"),
        ({"bins": [1]}, ValueError, "2 or more edges"),
        ({"bins": [0, 2, 1]}, ValueError, "must increase"),
        ({"bins": [0, 1], "range": (0, 1)}, ValueError, "together"),
        ({"range": (3, 1)}, ValueError, "the lower first"),
        ({"range": 3}, ValueError, "low, high"),
        ({"mask": [True] * 2}, ValueError, "mask has shape"),
        ({"weights": [1j] * 3}, TypeError, "weights"),
        ({"axes": 1}, ValueError, "axes"),
    ],
)
def test_wrong_arguments_are_refused(keywords, error, words):
    with pytest.raises(error, match=words):
        gw.histogram([1.0, 2.0, 3.0], **keywords)


def otsu_by_trial(values):
    """The value after which a split leaves the least variance inside the two classes."""
    levels = np.unique(values)
    spread = [
        sum(part.var() * part.size for part in (values[values <= t], values[values > t]))
        for t in levels[:-1]
    ]
    return levels[np.argmin(spread) if spread else 0]


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16"])
@pytest.mark.parametrize("cells", [1, 40, 20000])
def test_binarize_splits_layers_of_any_size(device, rng, dtype, cells):
    limits = np.iinfo(dtype)
    levels = [limits.min, limits.max, *rng.integers(limits.min, limits.max, 30)]
    a, mask = rng.choice(levels, (5, cells)).astype(dtype), rng.random((5, cells)) < 0.8
    mask[0], mask[1:, 0] = False, True
    got = gw.binarize(a, axes=1, mask=mask, device=device)
    assert np.isnan(got[0]).all()
    for values, kept, found in zip(a[1:], mask[1:], got[1:], strict=True):
        assert_array_equal(found, values > otsu_by_trial(values[kept].astype("float64")))


@pytest.mark.parametrize("dtype", ["uint8", ">i2", "float16", "float32", ">f8"])
@pytest.mark.parametrize("adjust", [gw.stretch, gw.equalize, gw.binarize])
def test_contrast_is_the_same_in_any_layout(device, rng, adjust, dtype):
    a = rng.uniform(0, 250, (3, 131, 277)).astype(dtype)
    for axes in (None, (1, 2), (0,), (1,)):
        wanted = adjust(a, axes=axes, device="cpu")
        for order in ((2, 1, 0), (1, 2, 0), (0, 2, 1)):
            turned = np.ascontiguousarray(a.transpose(order))
            got = adjust(turned.transpose(np.argsort(order)), axes=axes, device=device)
            assert got.flags.c_contiguous
            assert_array_equal(got, wanted)
            moved = axes and tuple(order.index(axis) for axis in axes)
            assert_array_equal(adjust(turned, axes=moved, device=device), wanted.transpose(order))


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_many_layers_go_in_groups(device, rng, monkeypatch, dtype):
    a = rng.uniform(0, 60000, (3, 4096, 7)).astype(dtype)

    def results():
        h = gw.histogram(a, axes=1, device="cpu")
        adjusted = [f(a, axes=1, device=device) for f in (gw.stretch, gw.equalize, gw.binarize)]
        return h.otsu(), h.percentile([1, 50]), *adjusted

    wanted = results()
    monkeypatch.setenv("GRIDWAVE_MEMORY", "600K" if dtype == "uint16" else "400K")
    for got, whole in zip(results(), wanted, strict=True):
        assert_array_equal(got, whole)


@pytest.mark.linux
def test_many_small_layers_take_little_memory():
    code = """if True:
        import numpy as np, gridwave as gw
        for shape, dtype in ((2000, 64, 64), "uint16"), ((150000, 2, 2), "float32"):
            a = np.random.default_rng(0).integers(0, 60000, shape, "uint16").astype(dtype)
            for adjust in gw.binarize, gw.equalize, gw.stretch:
                adjust(a, axes=(1, 2), device="cpu")
        print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
    """
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 250_000  # KiB


@pytest.mark.parametrize("scale", [1e-300, 1e-170, 1e170, 1e306])
def test_statistics_do_not_depend_on_the_scale_of_weights(rng, scale):
    a = np.concatenate([rng.integers(0, 90, 300), rng.integers(150, 250, 200)]).astype("uint8")
    plain, weighed = gw.histogram(a), gw.histogram(a, weights=scale)
    assert weighed.otsu() == plain.otsu()
    assert_array_equal(weighed.percentile([10.1, 70.1]), plain.percentile([10.1, 70.1]))


@pytest.mark.parametrize(
    ("dtype", "unit"),
    [("float32", 2.0**125), ("float32", 2.0**-149), ("float64", 2.0**1021), ("float64", 5e-324)],
)
def test_contrast_at_the_limits_of_floats(device, dtype, unit):
    a = (np.array([-7, -6, -5, 5, 6, 7]) * unit).astype(dtype)
    assert_allclose(gw.stretch(a, 0, 100, device=device) * 14, [0, 1, 2, 12, 13, 14], rtol=1e-6)
    assert_allclose(gw.equalize(a, device=device) * 6, [1, 2, 3, 4, 5, 6], rtol=1e-6)
    assert_array_equal(gw.histogram(a, 2, device=device).counts, [3, 3])


@pytest.mark.parametrize("dtype", ["uint8", ">i2", "float16", "float32", "float64", "int32"])
@pytest.mark.parametrize("frames", [3, 5, 32, 67, 1600])
def test_each_frame_of_a_fortran_stack(device, rng, dtype, frames):
    levels = rng.uniform(0, 90, (frames, 1, 1))
    shape = (frames, 9, 40000 // frames)
    a = np.asfortranarray((levels + rng.uniform(0, 40, shape)).astype(dtype))
    h = gw.histogram(a, 25, (10, 110), axes=(1, 2), device=device)
    exact = np.ascontiguousarray(a, "float64")
    assert_array_equal(h.counts, [np.histogram(frame, 25, (10, 110))[0] for frame in exact])
    assert_array_equal(h.below, (exact < 10).sum(axis=(1, 2)))
    low, high = inverted_cdf(exact, [2, 90], axis=(1, 2), keepdims=True)
    stretched = gw.stretch(a, 2, 90, axes=(1, 2), device=device)
    assert_allclose(stretched, ((exact - low) / (high - low)).clip(0, 1), atol=1e-7)


@pytest.mark.parametrize("dtype", [">u2", ">i2"])
@pytest.mark.parametrize("spread", [100, 30000])
def test_a_large_big_endian_image(device, rng, dtype, spread):
    a = rng.integers(1000, 1000 + spread, 600_001).astype(dtype)
    counts = gw.histogram(a, device=device, threads=1).counts
    assert_array_equal(counts, np.bincount(a.astype(int) - np.iinfo(dtype).min, minlength=65536))


@pytest.mark.parametrize("no_data", [-3.4e38, 3.4e38, -np.inf, np.inf, np.nan])
def test_a_few_extreme_values_leave_a_stretch_alone(device, rng, no_data):
    a = rng.normal(1, 0.01, 5000).astype("float32")
    a[::500] = no_data
    low, high = inverted_cdf(a[np.isfinite(a)].astype("float64"), [1, 99])
    wanted = ((a.astype("float64") - low) / (high - low)).clip(0, 1)
    assert_allclose(gw.stretch(a, 1, 99, device=device), wanted, atol=1e-7)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64"])
@pytest.mark.parametrize(("low", "width"), [(0, 1), (-21, 7), (5, 49), (2**30, 3), (0, 2**25 + 1)])
def test_integers_on_whole_edges(device, dtype, low, width):
    edges, limits = low + width * np.arange(41), np.iinfo(dtype)
    a = np.append(np.add.outer([-1, 0, 1], edges), [limits.min, limits.max])
    a = a.clip(limits.min, limits.max)
    h = gw.histogram(a.astype(dtype), 40, (low, edges[-1]), device=device)
    assert_array_equal(h.counts, np.histogram(a, edges)[0])
    assert (h.below, h.above) == ((a < low).sum(), (a > edges[-1]).sum())


@pytest.mark.parametrize("dtype", ["uint8", "int16", ">u2", "float16", "float32", "int32"])
def test_a_stretch_is_the_rounded_float64_quotient(device, rng, dtype):
    tops = rng.uniform(3, 255 if dtype == "uint8" else 32767, (50, 1))
    a = (tops * rng.random((50, 1001))).astype(dtype)
    exact = a.astype("float64")
    low, high = inverted_cdf(exact, [3, 98], axis=1, keepdims=True)
    wanted = ((exact - low) / (high - low)).clip(0, 1).astype("float32")
    assert_array_equal(gw.stretch(a, 3, 98, axes=1, dtype="float32", device=device), wanted)


@pytest.mark.parametrize("dtype", ["uint16", "int16"])
@pytest.mark.parametrize("spread", [300, 30000])
def test_each_colour_of_a_large_16_bit_image(device, rng, dtype, spread):
    a = (rng.integers(0, spread, (520, 531, 3)) + np.array([0, 7, 90])).astype(dtype)[:, :529]
    counts = gw.histogram(a, axes=(0, 1), device=device, threads=1).counts
    for colour in range(3):
        values = a[..., colour].ravel().astype(int) - np.iinfo(dtype).min
        assert_array_equal(counts[colour], np.bincount(values, minlength=65536))
