"""Rank filters and grey morphology under SciPy's names, against SciPy."""

import numpy as np
import pytest
from scipy import ndimage as theirs

from gridwave import ndimage as ours

MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]
TYPES = ["bool", "uint8", "int8", "uint16", "int16", "int32", "uint64", "float32", "float64"]
SHAPES = [(5000,), (150, 131), (12, 40, 37), (5, 6, 11, 13), (4, 4, 4, 5, 6)]


pytestmark = pytest.mark.usefixtures("on_device")


def values(rng, shape, dtype):
    if dtype == "bool":
        return rng.random(shape) < rng.choice([0.05, 0.5, 0.95])
    low = 0 if dtype.startswith("u") else -120
    return (rng.random(shape) * 240 + low).astype(dtype)


def window(rng, ndim):
    """Arguments for a random box or footprint along random axes, and its number of cells."""
    axes = np.sort(rng.permutation(ndim)[: max(rng.integers(1, ndim + 1, 2))])
    sizes = rng.integers(1, 7 if ndim < 4 else 4, len(axes))
    options = {
        "axes": tuple(axes.tolist()),
        "origin": [int(rng.integers(-(side // 2), (side + 1) // 2)) for side in sizes],
        "mode": str(rng.choice(MODES)),
        "cval": int(rng.integers(2)),
    }
    if rng.random() < 0.5:
        return {"size": sizes.tolist(), **options}, sizes.prod()
    footprint = rng.random(sizes) < 0.6
    footprint.flat[rng.integers(footprint.size)] = True
    return {"footprint": footprint, **options}, footprint.sum()


def assert_same(name, a, *arguments, **options):
    if (
        a.ndim == 1 and "footprint" in options and name not in GREY
    ):  # SciPy 1.17 ranks a signal without its holes
        expected = getattr(theirs, name)(a[:, None], *arguments, **options)[:, 0]
    else:
        expected = getattr(theirs, name)(a, *arguments, **options)
    result = getattr(ours, name)(a, *arguments, **options)
    np.testing.assert_array_equal(result, expected, f"{name} {options}", strict=True)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_filters_match_scipy(rng, shape):
    for dtype in TYPES:
        a = values(rng, shape, dtype)
        for name in "minimum_filter", "maximum_filter", "median_filter":
            assert_same(name, a, **window(rng, a.ndim)[0])
        options, count = window(rng, a.ndim)
        assert_same("rank_filter", a, int(rng.integers(-count, count)), **options)
        assert_same("percentile_filter", a, rng.uniform(-100, 100), **options)
        axis, mode = int(rng.integers(a.ndim)), str(rng.choice(MODES))
        assert_same("minimum_filter1d", a, 4, axis, mode=mode, origin=-2)
        assert_same("maximum_filter1d", a, 3, axis, mode=mode, origin=1)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_a_large_image_matches_scipy(rng, dtype):
    a = values(rng, (600, 700), dtype)
    assert_same("median_filter", a, 3)
    assert_same("maximum_filter", a, (9, 15), mode=("wrap", "constant"), cval=100)


@pytest.mark.parametrize("output", ["uint8", "int16", "float64"])
@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_outputs_and_cval_are_cast_as_in_scipy(rng, dtype, output):
    a = values(rng, (40, 50), dtype)
    assert_same("median_filter", a, 3, output=output, mode="constant", cval=300.7)
    assert_same("minimum_filter1d", a, 3, output=output, mode="constant", cval=-2.5)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "bool"])
def test_large_boxes_of_bytes_match_scipy(rng, dtype):
    assert_same("median_filter", values(rng, (40, 300), dtype), (16, 13), mode="constant", cval=1)
    assert_same("percentile_filter", values(rng, (12, 20, 21), dtype), 80, (6, 7, 8))


def test_the_output_may_be_the_input(rng):
    a = values(rng, (90, 80), "uint16")
    expected = theirs.median_filter(a, 5)
    assert ours.median_filter(a, 5, output=a) is a
    np.testing.assert_array_equal(a, expected)


def test_int64_keeps_its_digits():
    a = 2**62 + np.array([5, 1, 4, 2, 3])
    assert (ours.maximum_filter(a, 3) - 2**62).tolist() == [5, 5, 4, 4, 3]


@pytest.mark.parametrize("shape", [(20, 21), (20, 21, 5)], ids=str)
@pytest.mark.parametrize("name", ["maximum_filter", "median_filter"])
def test_falling_axes_match_scipy(rng, name, shape):
    a = values(rng, shape, "uint8")
    for form in {"size": (3, 5)}, {"footprint": np.ones((3, 5))}, {"footprint": np.tri(3, 5)}:
        assert_same(name, a, axes=(1, 0), origin=(1, 0), **form)


GREY = [
    "grey_erosion",
    "grey_dilation",
    "grey_opening",
    "grey_closing",
    "white_tophat",
    "black_tophat",
    "morphological_gradient",
    "morphological_laplace",
]


@pytest.mark.parametrize("flat", [True, False])
@pytest.mark.parametrize("shape", [*SHAPES[:4], (60, 70, 3)], ids=str)
def test_grey_morphology_matches_scipy(rng, shape, flat):
    for dtype in TYPES:
        a = values(rng, shape, dtype)
        for name in rng.choice(GREY[: 4 if dtype == "bool" else 8], 3):
            options = window(rng, a.ndim)[0]
            if not flat:
                sizes = options.pop("size", None) or options["footprint"].shape
                options["structure"] = rng.integers(-20, 20, sizes)
            # SciPy reads uint64 as float64, which loses the digits of one that has wrapped around.
            # Its sum under the first cell wraps later than the others, and is the only one to
            # depend on the order of over three axes.
            if not flat and (dtype == "uint64" or len(options["axes"]) > 3):
                a = a.astype("float64")
            assert_same(name, a, **options)


def test_colours_are_filtered_as_they_lie(rng):
    for channels, dtype in (3, "uint8"), (2, "int16"), (4, "float32"):
        a = values(rng, (2, 70, 300, channels), dtype)
        for size in 3, 5, (2, 3):
            assert_same("median_filter", a, size, axes=(1, 2), mode="mirror")
        assert_same("maximum_filter", a, (5, 9), axes=(1, 2), mode="constant", cval=90)
        assert_same("grey_erosion", a, structure=np.eye(3), axes=(1, 2))
