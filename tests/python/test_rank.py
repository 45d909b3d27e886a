"""Rank filters and morphology, against brute force and SciPy."""

import numpy as np
import pytest

import gridwave as gw

RULES = ["constant", "clamp", "wrap", "symmetric", "reflect101"]
PADS = dict(zip(RULES, ["constant", "edge", "wrap", "symmetric", "reflect"], strict=True))
MODES = dict(zip(RULES, ["constant", "nearest", "wrap", "reflect", "mirror"], strict=True))
TYPES = ["bool", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
CROSS = gw.kernels.disk(1) > 0


def noise(rng, shape, dtype, nans=0.0):
    """Values from the type's whole range, with its ends among them."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < rng.choice([0.03, 0.5, 0.97])
    if dtype.kind == "f":
        a, ends = rng.normal(0, 50, shape).astype(dtype), [-np.inf, np.inf, -0.0, 0.0]
        a[rng.random(shape) < nans] = np.nan
    else:
        ends = np.iinfo(dtype).min, np.iinfo(dtype).max
        a = rng.integers(*ends, shape, dtype, endpoint=True)
    for end in ends:
        a[rng.random(shape) < 0.01] = end
    return a


def brute(a, window, rank, *, boundary="clamp", fill=0, anchor=None, nan="propagate"):
    """Sorts every window, which lies along the last axes. A rank of None is the median."""
    anchor = [n // 2 for n in window.shape] if anchor is None else anchor
    axes = range(a.ndim - window.ndim, a.ndim)
    rules = np.broadcast_to(boundary, window.ndim)
    for axis, n, before, rule in zip(axes, window.shape, anchor, rules, strict=True):
        widths = [(before, n - 1 - before) if i == axis else (0, 0) for i in range(a.ndim)]
        a = np.pad(a, widths, PADS[rule], **{"constant_values": fill} if rule == "constant" else {})
    values = np.lib.stride_tricks.sliding_window_view(a, window.shape, axes)[..., window != 0]
    values = np.sort(values)
    numbers = (values == values).sum(-1, keepdims=True)
    index = numbers // 2 if rank is None else rank % np.maximum(numbers, 1)
    if nan == "propagate":
        index = np.where(numbers < values.shape[-1], -1, index)
    return np.take_along_axis(values, index, -1)[..., 0]


def morph(a, window, steps, *, anchor=None, **options):
    """`steps` has an "e" for each erosion and a "d" for each dilation."""
    anchor = np.array(window.shape) // 2 if anchor is None else np.array(anchor)
    for step in steps:
        if step == "e":
            a = brute(a, window, 0, anchor=anchor, **options)
        else:
            a = brute(a, np.flip(window), -1, anchor=window.shape - anchor - 1, **options)
    return a


def excess(a, b):
    if a.dtype.kind == "b":
        return a & ~b
    if a.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            return np.where(a <= b, 0, a - b).astype(a.dtype)
    return np.clip(a.astype(object) - b.astype(object), 0, np.iinfo(a.dtype).max).astype(a.dtype)


def assert_equal(got, wanted):
    np.testing.assert_array_equal(got, wanted, strict=True)


def random_case(rng, dtype):
    ndim = rng.integers(1, 4)
    sides = rng.integers(1, [40, 10, 5][ndim - 1], ndim)
    window = rng.random(sides) < rng.choice([0.3, 0.8, 1, 1])
    window.flat[rng.integers(window.size)] = True
    if rng.random() < 0.25:
        window = gw.kernels.disk(rng.choice([1, 1.5, 2, 2.5]), ndim) > 0
    shape = *rng.integers(1, 3, rng.integers(2)), *rng.integers(1, [300, 45, 11][ndim - 1], ndim)
    options = {
        "boundary": list(rng.choice(RULES, ndim)),
        "fill": int(rng.integers(2)),
        "anchor": None if rng.random() < 0.6 else rng.integers(window.shape).tolist(),
        "nan": str(rng.choice(["propagate", "omit"])),
    }
    return noise(rng, shape, dtype, rng.choice([0, 0.01, 0.6])), window, options


@pytest.mark.parametrize("dtype", TYPES)
def test_random_ranks_match_brute_force(device, dtype):
    rng = np.random.default_rng(TYPES.index(dtype))
    for _ in range(12):
        a, window, options = random_case(rng, dtype)
        got = gw.median(a, window, device=device, **options)
        assert_equal(got, brute(a, window, None, **options))
        rank, options["nan"] = int(rng.integers(-window.sum(), window.sum())), "propagate"
        got = gw.rank(a, window, rank, device=device, **options)
        assert_equal(got, brute(a, window, rank, **options))


@pytest.mark.parametrize("dtype", TYPES)
def test_random_morphology_matches_brute_force(device, dtype):
    rng = np.random.default_rng(100 + TYPES.index(dtype))
    for _ in range(10):
        a, window, options = random_case(rng, dtype)
        n = int(rng.choice([0, 1, 1, 2, 3]))
        eroded, dilated = (morph(a, window, step * n, **options) for step in "ed")
        opened = morph(eroded, window, "d" * n, **options)
        for function, wanted in [
            (gw.erode, eroded),
            (gw.dilate, dilated),
            (gw.opening, opened),
            (gw.closing, morph(dilated, window, "e" * n, **options)),
            (gw.top_hat, excess(a, opened)),
        ]:
            assert_equal(function(a, window, n, device=device, **options), wanted)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "f4", "i8"])
@pytest.mark.parametrize("size", [(3, 3), (5, 5), (7, 7), (3, 3, 3)], ids=str)
def test_small_medians(device, rng, dtype, size):
    a = noise(rng, (5, 27, 70) if len(size) == 3 else (83, 135), dtype)
    assert_equal(gw.median(a, size, device=device), brute(a, np.ones(size), None))
    if a.dtype.kind == "f":
        a = noise(rng, a.shape, dtype, 0.03)[..., :20, :]
        a[..., :9, :9] = np.nan
        for nan in "propagate", "omit":
            got = gw.median(a, size, nan=nan, device=device)
            assert_equal(got, brute(a, np.ones(size), None, nan=nan))


@pytest.mark.parametrize("rule", RULES)
def test_scipy_agrees(device, rng, rule):
    ndimage = pytest.importorskip("scipy.ndimage")
    a, window = noise(rng, (60, 90), "u2"), rng.random((4, 7)) < 0.7
    ours, theirs = {"boundary": rule, "fill": 9, "device": device}, {"mode": MODES[rule], "cval": 9}
    for function, peer in [
        (gw.median, ndimage.median_filter),
        (gw.erode, ndimage.grey_erosion),
        (gw.dilate, ndimage.grey_dilation),
        (gw.opening, ndimage.grey_opening),
        (gw.closing, ndimage.grey_closing),
    ]:
        assert_equal(function(a, window, **ours), peer(a, footprint=window, **theirs))
        assert_equal(function(a, (6, 11), **ours), peer(a, (6, 11), **theirs))
    mask = rng.random((60, 90)) < 0.003
    for n in 5, 11:
        wanted = morph(mask, CROSS, "d" * n, boundary=rule)
        assert_equal(gw.dilate(mask, CROSS, n, boundary=rule, device=device), wanted)
    assert_equal(gw.dilate(mask, CROSS, 5), ndimage.binary_dilation(mask, iterations=5))


def test_large_windows(device, rng):
    ndimage = pytest.importorskip("scipy.ndimage")
    a = rng.normal(size=(130, 170)).astype("f4")
    for window in gw.kernels.disk(15) > 0, rng.random((25, 41)) < 0.5, np.ones((51, 101), bool):
        wanted = ndimage.minimum_filter(a, footprint=window, mode="nearest")
        assert_equal(gw.erode(a, window, device=device), wanted)
    a = a[:20, :40]
    for window in gw.kernels.disk(9), np.ones((45, 37)):
        assert_equal(gw.median(a, window, device=device), brute(a, window, None))


@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_an_image_of_many_long_tiles(device, rng, dtype):
    ndimage = pytest.importorskip("scipy.ndimage")
    a = noise(rng, (300, 4200), dtype)
    for window in np.ones((3, 3), bool), gw.kernels.disk(2) > 0:
        wanted = ndimage.minimum_filter(a, footprint=window, mode="nearest")
        assert_equal(gw.erode(a, window, device=device, threads=1), wanted)
    assert_equal(gw.median(a, 3, device=device), ndimage.median_filter(a, 3, mode="nearest"))


@pytest.mark.parametrize("rule", RULES)
def test_windows_longer_than_the_array(device, rule):
    a, options = np.array([3, 9, 1, 7], "i1"), {"boundary": rule, "fill": 5}
    for n in 9, 30:
        wanted = brute(a, np.ones(n), None, **options)
        assert_equal(gw.median(a, n, device=device, **options), wanted)
    assert gw.dilate(a, 10**12, device=device, **options).tolist() == [9] * 4


def test_results_are_the_inputs_own_bits(device):
    top = np.iinfo("i8").max
    a = np.array([top - 2, top, top - 1])
    assert gw.median(a, 3, device=device).tolist() == [top - 2, top - 1, top - 1]
    assert np.signbit(gw.median(np.full(5, -0.0), 3, device=device)).all()
    bytes_as_bool = np.array([2, 255, 1, 0], "u1").view(bool)
    assert gw.erode(bytes_as_bool, 3, device=device).view("u1").tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("dtype", ["i1", "i8", "f2", "f4", "f8"])
def test_a_top_hat_saturates(device, dtype):
    info = (np.finfo if dtype[0] == "f" else np.iinfo)(dtype)
    a = np.array([info.min, info.max, info.min], dtype)
    assert gw.top_hat(a, 3, device=device).tolist() == [0, info.max, 0]


def test_axes_sizes_and_types(device, rng):
    a = noise(rng, (9, 3, 20, 6), "u1")
    window = rng.random((4, 3)) < 0.7
    moved = np.moveaxis(a, (2, 0), (-2, -1))
    wanted = np.moveaxis(brute(moved, window, None, boundary=RULES[1:3]), (-2, -1), (2, 0))
    assert_equal(gw.median(a, window, axes=(2, 0), boundary=RULES[1:3], device=device), wanted)
    wanted = brute(a, np.ones((5, 1, 1, 1)), None)
    assert_equal(gw.median(a, 5, axes=0, device=device), wanted)
    assert_equal(gw.median(a, 5, axes=0, dtype="f4", device=device), wanted.astype("f4"))
    assert_equal(gw.median(a, np.int64(3), device=device), brute(a, np.ones((3, 3)), None))
    assert_equal(gw.erode(a, [4], device=device), brute(a, np.ones(4), 0))
    assert_equal(gw.erode(a, [True, False, True], device=device), brute(a, CROSS[0] == 0, 0))
    assert_equal(gw.erode(a, 1, device=device), a)
    assert gw.opening(a[:0], 3, device=device).shape == (0, 3, 20, 6)


CALLS = [
    lambda a, **k: gw.median(a, (4, 5), **k),
    lambda a, **k: gw.dilate(a, CROSS, 3, **k),
    lambda a, **k: gw.top_hat(a, (3, 4), anchor=(0, 3), **k),
]


@pytest.mark.parametrize("rule", RULES)
def test_pieces_and_chunks_give_the_same(device, rng, monkeypatch, rule):
    da = pytest.importorskip("dask.array")
    a = noise(rng, (150, 300), "f4")
    wanted = [call(a, boundary=rule, device="cpu") for call in CALLS]
    monkeypatch.setenv("GRIDWAVE_MEMORY", "200K")
    for call, whole in zip(CALLS, wanted, strict=True):
        assert_equal(call(a, boundary=rule, device=device), whole)
        lazy = call(da.from_array(a, ((70, 78, 2), 150)), boundary=rule, device="cpu")
        assert isinstance(lazy, da.Array)
        assert_equal(lazy.compute(scheduler="sync"), whole)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda a: gw.median(a, np.zeros((3, 3))), ValueError, "window is empty"),
        (lambda a: gw.erode(a, (3, 0)), ValueError, r"window is empty, of size \(3, 0\)"),
        (lambda a: gw.erode(a, np.ones((0, 3))), ValueError, "window is empty"),
        (lambda a: gw.erode(a, [[np.nan, 1]]), ValueError, "window holds nan"),
        (lambda a: gw.median(a, 2.5), TypeError, "window"),
        (lambda a: gw.median(a, None), TypeError, "window"),
        (lambda a: gw.median(a, (3, 3, 3)), ValueError, "window has 3 axes"),
        (lambda a: gw.median(a, 10**5), ValueError, "window spans"),
        (lambda a: gw.median(a, (3, 3), axes=0), ValueError, "axes names 1"),
        (lambda a: gw.rank(a, 3, 9), ValueError, "rank is 9; a window of 9 cells allows -9 to 8"),
        (lambda a: gw.rank(a, 3, -10), ValueError, "rank is -10"),
        (lambda a: gw.rank(a, 3, 2, nan="omit"), ValueError, "nan is omit"),
        (lambda a: gw.median(a, 3, nan="skip"), ValueError, "propagate or omit"),
        (lambda a: gw.erode(a, 3, -1), ValueError, "iterations is -1"),
        (lambda a: gw.erode(a, 3, anchor=(1, 3)), ValueError, r"anchor is \(1, 3\)"),
        (lambda a: gw.erode(a, 3, boundary="fixed"), ValueError, "fixed"),
        (lambda a: gw.median(a.astype("c8"), 3), TypeError, "complex64"),
    ],
)
def test_bad_arguments_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call(np.zeros((5, 6)))
