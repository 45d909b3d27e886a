"""Binary morphology, labels, distances and measurements under SciPy's names, against SciPy."""

import numpy as np
import pytest
from scipy import ndimage as theirs

from gridwave import ndimage as ours

SHAPES = [(3000,), (130, 200), (11, 30, 70), (40, 50, 3), (5, 6, 7, 13)]
STATISTICS = ["sum_labels", "mean", "variance", "standard_deviation", "center_of_mass", "median"]
EXTREMES = ["minimum", "maximum", "minimum_position", "maximum_position"]

pytestmark = pytest.mark.usefixtures("on_device")
each_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)


def blobs(rng, shape, share=0.6):
    smooth = theirs.uniform_filter(rng.random(shape), 3)
    return smooth < np.quantile(smooth, share)


def assert_alike(result, expected, context, tolerance=0):
    assert type(result) is type(expected), context
    if isinstance(expected, tuple | list):
        assert len(result) == len(expected), context
        for ours_part, theirs_part in zip(result, expected, strict=True):
            assert_alike(ours_part, theirs_part, context, tolerance)
    elif tolerance:
        np.testing.assert_allclose(
            result, expected, tolerance, tolerance, err_msg=context, strict=True
        )
    else:
        np.testing.assert_array_equal(result, expected, context, strict=True)


def assert_same(name, *arguments, tolerance=0, **options):
    with np.errstate(all="ignore"):
        expected = getattr(theirs, name)(*arguments, **options)
    result = getattr(ours, name)(*arguments, **options)
    assert_alike(result, expected, f"{name} {options}", tolerance)


def structure(rng, ndim):
    """Arguments for a random structure that holds its anchor, along random axes."""
    axes = np.sort(rng.permutation(ndim)[: max(rng.integers(1, ndim + 1, 2))])
    if rng.random() < 0.3:
        cells = theirs.generate_binary_structure(len(axes), rng.integers(1, 4))
        return {"structure": cells, "axes": tuple(axes.tolist()), "origin": 0}
    sizes = rng.integers(1, [24, 12, 4, 4][len(axes) - 1], len(axes))
    sizes = np.minimum(sizes, 3) if ndim > 2 else sizes
    anchor = rng.integers(sizes)
    cells = rng.random(sizes) < rng.choice([0.3, 0.9, 1])
    cells[tuple(anchor)] = True
    origin = (anchor - sizes // 2).tolist()
    return {"structure": cells, "axes": tuple(axes.tolist()), "origin": origin}


@each_shape
def test_binary_morphology_matches_scipy(rng, shape):
    for turn in range(24):
        name = ["erosion", "dilation", "opening", "closing"][turn % 4]
        a = blobs(rng, shape, 0.02 if turn % 2 else 0.98).astype(rng.choice(["?", "i2", ">f4"]))
        assert_same(
            f"binary_{name}",
            a,
            iterations=int(rng.integers(4)),
            mask=blobs(rng, shape) if rng.random() < 0.5 else None,
            border_value=int(rng.integers(2)),
            **structure(rng, a.ndim),
        )


@each_shape
def test_holes_propagation_and_hit_or_miss_match_scipy(rng, shape):
    for turn in range(8):
        a, options = blobs(rng, shape, 0.4 + turn / 20), structure(rng, len(shape))
        assert_same("binary_fill_holes", a, **options)
        seeds = rng.random(shape) < 0.003
        assert_same("binary_propagation", seeds, mask=a, border_value=turn % 2, **options)
        hits = options["structure"] & (rng.random(options["structure"].shape) < 0.2)
        misses = (rng.random(hits.shape) < 0.1) & ~hits
        assert_same(
            "binary_hit_or_miss", a, hits, misses, origin1=options["origin"], axes=options["axes"]
        )


def test_a_large_mask_matches_scipy(rng):
    a = blobs(rng, (1100, 1024), 0.5)
    seeds = rng.random(a.shape) < 1e-4
    assert_same("binary_dilation", seeds, iterations=20)
    assert_same("binary_dilation", seeds, np.tri(3), 0, a)
    assert_same("binary_closing", a, np.ones((4, 4)))
    assert_same("binary_propagation", seeds, mask=a.T.copy().T)
    assert_same("binary_fill_holes", a)


@each_shape
def test_labels_match_scipy_for_any_structure(rng, shape):
    a, ndim = blobs(rng, shape, 0.35), len(shape)
    structures = [None, *(theirs.generate_binary_structure(ndim, n + 1) for n in range(ndim))]
    for axis in range(ndim):  # the same within planes
        structures.append(structures[-1] & (np.indices((3,) * ndim)[axis] == 1))
        structures.append(theirs.generate_binary_structure(ndim, ndim))
    for share in 0.1, 0.2, 0.4:
        cells = rng.random((3,) * ndim) < share
        structures.append(cells | np.flip(cells))
    for cells in structures:
        assert_same("label", a, cells)
    assert_same("label", a, output="uint16")


@each_shape
def test_distances_and_their_ties_match_scipy(rng, shape):
    for share in 0.7, 0.999, 1:
        a = rng.random(shape) < share
        assert_same("distance_transform_edt", a, return_indices=True, tolerance=1e-14)
        assert_same("distance_transform_edt", a, rng.uniform(1, 3, a.ndim), tolerance=1e-14)
        for metric in "taxicab", "chessboard", rng.random((3,) * a.ndim) < 0.6:
            assert_same("distance_transform_cdt", a, metric, return_indices=True)
        corner = a[tuple(slice(round(900 ** (1 / a.ndim))) for _ in shape)]
        for metric in "euclidean", "taxicab", "chessboard":
            assert_same(
                "distance_transform_bf", corner, metric, return_indices=True, tolerance=1e-14
            )


@each_shape
@pytest.mark.parametrize("dtype", ["uint16", "float64"])
def test_statistics_match_scipy(rng, shape, dtype):
    labels, count = theirs.label(blobs(rng, shape, 0.2))
    a = rng.permutation(labels.size).reshape(shape).astype(dtype)  # SciPy's ties are arbitrary
    some = rng.integers(0, count + 1, 12)
    cases = [(None, None), (labels, None), (labels, count), (labels, some), (labels - 3, some - 3)]
    cases += [(labels / 2, some / 2), (labels.astype("i8") << 33, some << 33)]
    for given, index in cases:
        for name in [*STATISTICS, *EXTREMES, "extrema"]:
            assert_same(name, a, given, index, tolerance=1e-12)
        assert_same("histogram", a, 100, 2000, 19, given, None if np.ndim(index) else index)


def test_a_radial_profile_matches_scipy(rng):
    """Its runs of one label are a cell or two long."""
    a = rng.standard_normal((300, 400))
    rings, index = np.hypot(*(np.indices(a.shape) - 140)).astype(int), np.arange(3, 200)
    for name in "mean", "variance", "extrema":
        assert_same(name, a, rings, index, tolerance=1e-12)
    assert_same("center_of_mass", a + 9, rings, index, tolerance=1e-12)


def test_iterated_structures_match_scipy(rng):
    for shape in (4,), (3, 3), (2, 5), (3, 4, 2):
        assert_same("iterate_structure", rng.random(shape) < 0.6, 3)


def test_absent_labels_and_rows_of_indices_match_scipy(rng):
    a, labels = rng.random((30, 40), "float32"), rng.integers(0, 9, (30, 40), "uint8")
    for name in "sum", "mean", "variance", *EXTREMES:
        assert_same(name, a, labels, np.array([[3, 20], [0, 3]]), tolerance=1e-6)
    assert np.isnan(ours.median(a, labels, [3, 20])[1])
    counts = ours.histogram(a, 0.25, 0.75, 5, labels, [2, 20])
    assert counts[0].tolist() == theirs.histogram(a, 0.25, 0.75, 5, labels, 2).tolist()
    assert counts[1] is None


def test_extremes_keep_digits_and_sort_nans_last():
    labels = [1, 1, 1, 2, 2]
    assert_same("extrema", 2**62 + np.array([5, 1, 4, 2, 3]), labels, [1, 2, 3])
    assert_same("sum_labels", 2**60 + np.array([5, 1, 4, 2, 3]), labels, 1)
    assert_same("extrema", np.array([5, np.nan, 4, 2, 3]), labels, [1, 2])


@each_shape
def test_the_cells_of_each_label_match_scipy(rng, shape):
    labels, count = theirs.label(blobs(rng, shape, 0.2))
    labels[labels == 2] = -4
    assert ours.find_objects(labels) == theirs.find_objects(labels)
    assert ours.find_objects(labels, count + 2) == theirs.find_objects(labels, count + 2)
    for given, ignored in (labels, 0), (labels.astype("i8") << 40, None), (abs(labels), 0):
        result = ours.value_indices(given, ignore_value=ignored)
        expected = (
            theirs.value_indices(given, ignore_value=ignored)
            if given.max() < 2**40
            else {key: np.nonzero(given == key) for key in np.unique(given)}
        )
        assert_alike(list(result.items()), list(expected.items()), "value_indices")
    arguments = rng.random(shape), labels, [1, 2, count, -4], lambda v, at: v @ at, float, -1, True
    assert_same("labeled_comprehension", *arguments, tolerance=1e-12)


def highest_steps(a, seeds):
    """The least, over the paths from a seed, of the greatest step, by relaxation."""
    costs, a = np.where(seeds, 0, np.inf), np.pad(a.astype(float), 1, constant_values=np.inf)
    inner = (slice(1, -1),) * a.ndim
    while True:
        last = costs
        for axis in range(a.ndim):
            for way in -1, 1:
                beside = np.roll(np.pad(last, 1, constant_values=np.inf), way, axis)[inner]
                step = np.abs(a[inner] - np.roll(a, way, axis)[inner])
                costs = np.minimum(costs, np.maximum(beside, step))
        if (costs == last).all():
            return costs


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("shape", [(60, 70), (12, 13, 14)], ids=str)
def test_a_watershed_takes_the_lowest_paths(rng, shape, dtype):
    """SciPy's paths leak from the end of one row to the start of the next, so it is no guide."""
    a, markers = rng.integers(0, 250, shape).astype(dtype), np.zeros(shape, "int8")
    markers.flat[rng.choice(a.size, 4, replace=False)] = 1, 2, 3, -1
    result, lowest = ours.watershed_ift(a, markers), highest_steps(a, markers != 0)
    assert result.dtype == markers.dtype and result.all()
    for marker in 1, 2, 3, -1:
        own = result == marker
        np.testing.assert_array_equal(highest_steps(a, markers == marker)[own], lowest[own])
