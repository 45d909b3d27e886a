"""Interpolation under SciPy's names, against SciPy, at sizes that reach every kernel."""

import itertools

import numpy as np
import pytest
from scipy import ndimage as theirs

import gridwave as gw
from gridwave import ndimage as ours

MODES = ["constant", "grid-constant", "nearest", "mirror", "reflect", "wrap", "grid-wrap"]
TYPES = ["float32", "uint8", "float64", "int16", "complex64", "float32", "int32", "uint8"]
SHAPES = [(3000,), (140, 192), (19, 22, 40)]
RANGE = 200


@pytest.fixture(autouse=True)
def on_device(device, monkeypatch):
    monkeypatch.setenv("GRIDWAVE_DEVICE", device)


def values(rng, shape, dtype):
    a = rng.random(shape) * RANGE - (0 if dtype.startswith("u") else RANGE / 2)
    return (a + 1j * np.flip(a) if dtype.startswith("complex") else a).astype(dtype)


def assert_close(name, a, *arguments, **options):
    """Floats agree to rounding, and integers unless the value is that near a half."""
    result = getattr(ours, name)(a, *arguments, **options)
    wide = np.promote_types(a.dtype, float)
    exact = getattr(theirs, name)(a.astype(wide), *arguments, **options)
    assert (result.dtype, result.shape) == (a.dtype, exact.shape)
    bound = RANGE * (1e-10 if a.dtype in (np.float64, np.int32) else 5e-6)
    if a.dtype.kind in "iu":
        exact, bound = exact.clip(np.iinfo(a.dtype).min, np.iinfo(a.dtype).max), bound + 0.5
    assert abs(result - exact).max() <= bound, (name, a.dtype, options)


def cases(rng, shape, mode):
    """An array and options for each order, in types that change with the mode."""
    types = itertools.islice(itertools.cycle(TYPES), MODES.index(mode), None)
    for order, dtype in zip([0, 1, 1, 2, 3, 3, 4, 5], types, strict=False):
        cval = 7.25 - 3j if dtype.startswith("complex") else 7.25
        options = {"order": order, "mode": mode, "cval": cval, "prefilter": rng.random() < 0.7}
        a = values(rng, shape, dtype)
        yield np.asfortranarray(a) if rng.random() < 0.2 else a, options


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_transforms_match_scipy(rng, shape, mode):
    ndim = len(shape)
    for a, options in cases(rng, shape, mode):
        matrix = np.eye(ndim) + rng.uniform(-0.3, 0.3, (ndim, ndim))
        assert_close("affine_transform", a, matrix, rng.uniform(-9, 9, ndim), **options)
        assert_close("shift", a, rng.uniform(-15, 15, ndim), **options)
        # SciPy loses a last row that falls outside by rounding.
        sizes = [round((n - 1) * rng.choice([0.25, 1, 2])) + 1 for n in shape]
        if all((n - 1) / (m - 1) * (m - 1) <= n - 1 for n, m in zip(shape, sizes, strict=True)):
            assert_close("zoom", a, np.divide(sizes, shape), **options)
        scattered = [rng.uniform(-1.5 * n, 2.5 * n, 500) for n in shape]
        assert_close("map_coordinates", a, np.array(scattered), **options)
        smooth = np.indices(shape)[..., :320] * 1.1 + rng.uniform(-2, 1, (1, *shape))[..., :320]
        assert_close("map_coordinates", a, smooth.astype(np.float32), **options)


@pytest.mark.parametrize("mode", MODES)
def test_colour_pictures_and_stacks_match_scipy(rng, mode):
    for a, options in cases(rng, (71, 151, 3), mode):  # an even size puts a tie at the centre
        assert_close("rotate", a, rng.uniform(-180, 180), reshape=rng.random() < 0.5, **options)
        if mode != "reflect":  # under which SciPy's spline of three colours is off
            assert_close("shift", a, (2.3, -4.6, 0), **options)
    for a, options in cases(rng, (21, 19, 23), mode):
        assert_close("rotate", a, 33, axes=(0, -1), **options)
        assert_close("affine_transform", a, rng.random((3, 2)), 0.3, (20, 30), **options)


@pytest.mark.parametrize("mode", MODES)
def test_a_volume_turns_about_its_last_axis(rng, mode):
    for dtype, order in ("float32", 3), ("uint16", 3), ("float64", 2):
        a = values(rng, (23, 27, 139), dtype)
        assert_close("rotate", a, 33, reshape=order == 2, order=order, mode=mode, cval=5)


@pytest.mark.parametrize("mode", MODES)
def test_more_than_three_axes_match_scipy(rng, mode):
    shape = (14, 15, 14, 16) if mode == "reflect" else (3, 4, 5, 4)  # see the test below
    for a, options in itertools.islice(cases(rng, shape, mode), 5):
        matrix = np.eye(4) + rng.uniform(-0.2, 0.2, (4, 4))
        assert_close("affine_transform", a, matrix, -0.3, (3, 4, 5, 2), **options)
        assert_close("map_coordinates", a, rng.uniform(-1, 4, (4, 7, 9)), **options)
        assert_close("shift", a, (0.3, -1.2, 0.7, 1.4), **options)


@pytest.mark.parametrize("order", [2, 3, 4, 5])
def test_a_short_reflected_spline_passes_through_its_cells(order):
    """SciPy 1.17's misses them by up to 1%."""
    result = ours.map_coordinates([1.0, 5.0], [[0, 1]], order=order, mode="reflect")
    np.testing.assert_allclose(result, [1, 5], rtol=1e-13)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", ["int16", "int32"])
def test_ties_break_as_scipys_do(rng, mode, dtype):
    a = values(rng, (37, 70), dtype)
    halves = np.mgrid[-80:120:1.5, -150:234:1.5]
    for order in 0, 1:
        for name, argument in [
            ("map_coordinates", halves),
            ("map_coordinates", halves.astype(np.float32)),
            ("shift", (40.5, -20.5)),
            ("shift", (0.5, -0.5)),
            ("affine_transform", [[0.5, 0.5, -9], [-1.5, 2, -3.5]]),
        ]:
            options = {"order": order, "mode": mode, "cval": -2.5}
            expected = getattr(theirs, name)(a, argument, **options)
            np.testing.assert_array_equal(getattr(ours, name)(a, argument, **options), expected)


@pytest.mark.parametrize("grid_mode", [False, True])
def test_zooming_labels_breaks_ties_as_scipy_does(grid_mode):
    """SciPy's own rounding decides about one size in fifty."""
    for before, after in itertools.product(range(2, 60, 3), range(2, 120, 7)):
        labels = np.arange(2 * before, dtype=np.uint16).reshape(2, before)
        options = {"order": 0, "mode": "mirror", "grid_mode": grid_mode}
        expected = theirs.zoom(labels, (1, after / before), **options)
        np.testing.assert_array_equal(ours.zoom(labels, (1, after / before), **options), expected)


@pytest.mark.parametrize("mode", MODES)
def test_steep_and_reversed_scales_match_scipy(rng, mode):
    for a, options in cases(rng, (40, 2500), mode):
        for scales in (-1.3, -0.7), (0.6, 3.1), (2.2, 19.3):
            assert_close(
                "affine_transform", a, np.diag(scales), (30.123, 77.456), (17, 2100), **options
            )


def test_a_mask_is_true_from_one(rng):
    a = rng.random((60, 70)) < 0.7
    np.testing.assert_array_equal(ours.shift(a, 0.5, order=1), theirs.shift(a, 0.5, order=1))
    assert ours.rotate(np.ones((60, 70), bool), 20, mode="nearest").all()


def test_zoom_keeps_its_last_row():
    assert ours.zoom(np.ones((8, 8)), 26 / 8).min() == pytest.approx(1)


def test_a_nan_fill_stays_outside(rng):
    a = values(rng, (90, 130), "float32")
    result, expected = ours.rotate(a, 25, cval=np.nan), theirs.rotate(a, 25, cval=np.nan)
    np.testing.assert_allclose(result, expected, atol=1e-3)


@pytest.mark.parametrize("mode", MODES)
def test_spline_filters_match_scipy(rng, mode):
    for order, shape in zip([2, 3, 4, 5], [(22, 21, 20, 23), *SHAPES[::-1]], strict=True):
        a = values(rng, shape, "float32")
        for name, options in ("spline_filter", {}), ("spline_filter1d", {"axis": 0}):
            expected = getattr(theirs, name)(a, order, mode=mode, **options)
            result = getattr(ours, name)(a, order, mode=mode, **options)
            np.testing.assert_allclose(result, expected, atol=1e-9, strict=True)


def test_the_output_may_be_an_argument(rng):
    a = values(rng, (50, 60), "float64")
    coordinates = np.indices(a.shape) * 0.9
    expected = theirs.map_coordinates(a, coordinates, order=1)
    assert ours.map_coordinates(a, coordinates, coordinates[0], 1).base is coordinates
    np.testing.assert_allclose(coordinates[0], expected, atol=1e-10)
    expected = theirs.shift(a, 2.5, order=1)
    assert ours.shift(a, 2.5, a, 1) is a
    np.testing.assert_allclose(a, expected, atol=1e-10)


def test_bad_arguments_are_named():
    a = np.zeros((4, 5))
    with pytest.raises(RuntimeError, match="order is 6; use 0 to 5"):
        ours.zoom(a, 2, order=6)
    with pytest.raises(RuntimeError, match="'edge'"):
        ours.shift(a, 2, mode="edge")
    with pytest.raises(RuntimeError, match="must have length 2"):
        ours.map_coordinates(a, [[1.0]])
    with pytest.raises(RuntimeError, match="columns: 1, not 2"):
        ours.affine_transform(a, [[1], [1]])
    with pytest.raises(TypeError, match="fill is complex"):
        ours.shift(a, 2, cval=1j)
    with pytest.raises(ValueError, match="must be finite"):
        ours.shift(a, np.nan)
    with pytest.raises(IndexError):
        ours.geometric_transform(a, lambda index: index[:1])
    with pytest.raises(ValueError, match="mode is wrap and boundary is clamp"):
        gw.sample(a, [[0], [0]], mode="wrap", boundary="clamp")
