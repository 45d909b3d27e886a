"""label, fill_holes, distance and measure, against SciPy and brute force."""

import math

import numpy as np
import pytest
from scipy import ndimage

import gridwave as gw

SHAPES = [(1,), (1500,), (1, 70), (70, 1), (37, 64), (45, 131), (20, 1100), (9, 11, 48), (3, 1, 33)]
FIELDS = ["size", "centroid", "box", "sum", "mean", "variance", "min", "max"]


def structure(ndim, connectivity):
    return ndimage.generate_binary_structure(ndim, connectivity)


def spiral(side):
    """One path, a cell wide, that winds in to the middle."""
    a = np.zeros((side, side), bool)
    for k in range(0, side // 2 - 1, 2):
        end = side - k
        a[k, max(k - 2, 0) : end] = a[k:end, end - 1] = True
        a[end - 1, k:end] = a[k + 2 : end, k] = True
    return a


def nearest_zeros(a, spacing=1):
    """The distance to, and the coordinates of, the first nearest zero in C order."""
    cells, zeros = np.indices(a.shape).reshape(a.ndim, -1).T, np.argwhere(a == 0)
    squares = (((cells[:, None] - zeros) * spacing) ** 2).sum(-1)
    nearest = zeros[squares.argmin(1)].T.reshape(a.ndim, *a.shape)
    return np.sqrt(squares.min(1)).reshape(a.shape), nearest


def assert_labelled(a, device, connectivity=1, **keywords):
    neighbours = structure(a.ndim, connectivity)
    wanted, count = ndimage.label(a, neighbours)
    got = gw.label(a, connectivity=connectivity, device=device, **keywords)
    assert got[1] == count
    np.testing.assert_array_equal(got[0], wanted, strict=True)
    filled = gw.fill_holes(a, connectivity=connectivity, device=device, **keywords)
    np.testing.assert_array_equal(filled, ndimage.binary_fill_holes(a, neighbours), strict=True)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_labels_and_holes_are_scipys(device, rng, shape):
    for share in 0, 0.3, 0.6, 0.97, 1:
        for connectivity in range(1, len(shape) + 1):
            assert_labelled(rng.random(shape) < share, device, connectivity)


def test_spirals_and_checkerboards(device):
    assert gw.label(spiral(201), device=device)[1] == 1
    for a in spiral(201), np.indices((70, 99)).sum(0) % 2, np.indices((6, 7, 66)).sum(0) % 2:
        for connectivity in range(1, a.ndim + 1):
            assert_labelled(a, device, connectivity)


@pytest.mark.parametrize("shape", [(400_000,), (3000, 200), (20, 150, 130)], ids=str)
def test_regions_cross_the_seams_between_threads(rng, shape):
    for share in 0.35, 0.62, 0.99999:
        for connectivity in {1, len(shape)}:
            assert_labelled(rng.random(shape) < share, "cpu", connectivity, threads=3)


def test_labels_run_on_from_layer_to_layer(device, rng):
    a = rng.random((12, 3, 40)) < 0.5
    labels, count = gw.label(a, axes=(2, 0), dtype="int64", device=device)
    before = 0
    for layer in range(3):
        own, found = ndimage.label(a[:, layer])
        np.testing.assert_array_equal(labels[:, layer], np.where(own, own + before, 0))
        before += found
    assert (count, labels.dtype) == (before, np.int64)


@pytest.mark.parametrize("dtype", ["i1", ">f2", "u2", "f4", ">f4", "i4", "f8", ">f8", "i8"])
def test_only_zeros_are_background(device, dtype):
    odd = [-0.0, np.nan, np.finfo(dtype).smallest_subnormal] if "f" in dtype else [0, -128, 1]
    a = np.array([0, odd[1], odd[0], odd[2], 0]).astype(dtype)
    assert gw.label(a, device=device)[0].tolist() == [0, 1, 0, 2, 0]
    assert gw.distance(a, device=device).tolist() == [0, 1, 0, 1, 0]


@pytest.mark.parametrize("shape", [*SHAPES, (150, 40), (80, 5, 7), (5, 90, 7)], ids=str)
def test_distances_and_ties_match_brute_force(device, rng, shape):
    for zeros in 1, 5, 90:
        a = np.ones(shape, bool)
        a.flat[rng.integers(0, a.size, zeros)] = False
        for spacing in 1, (2, 1, 3)[: a.ndim], (1.5, 1, 2.5)[-a.ndim :]:
            wanted, nearest = nearest_zeros(a, np.array(spacing))
            got, indices = gw.distance(a, spacing=spacing, return_indices=True, device=device)
            np.testing.assert_array_equal(got, wanted.astype("f4"), strict=True)
            np.testing.assert_array_equal(indices, nearest)
            np.testing.assert_array_equal(gw.distance(a, spacing=spacing, device=device), got)


@pytest.mark.parametrize("shape", [(70_000,), (5000, 3), (3, 5000), (66_000, 2), (1300, 2, 2)])
def test_far_distances_are_exact(device, shape):
    a = np.ones(shape, bool)
    a.flat[[7, a.size // 20]] = False
    wanted, nearest = nearest_zeros(a)
    got, indices = gw.distance(a, return_indices=True, dtype="f8", device=device)
    np.testing.assert_array_equal(got, wanted)
    np.testing.assert_array_equal(indices, nearest)
    np.testing.assert_array_equal(gw.distance(a, device=device), wanted.astype("f4"))


@pytest.mark.parametrize("share", [0.5, 0.001])
def test_any_spacing_gives_scipys_distances_and_the_cpus_bits(device, rng, share):
    a, spacing = (rng.random((70, 9, 80)) > share).astype("f8"), (0.3, 1.1, 0.13)
    got = gw.distance(a, spacing=spacing, return_indices=True, device=device)
    np.testing.assert_allclose(got[0], ndimage.distance_transform_edt(a, spacing), rtol=1e-14)
    np.testing.assert_equal(got, gw.distance(a, spacing=spacing, return_indices=True, device="cpu"))


def test_spacing_and_indices_follow_axes_and_a_full_layer_is_infinite(device, rng):
    a = rng.random((70, 2, 30)) < 0.99
    a[:, 1] = True
    got, indices = gw.distance(a, axes=(2, 0), spacing=(1, 3), return_indices=True, device=device)
    wanted, nearest = nearest_zeros(a[:, 0], np.array([3, 1]))
    np.testing.assert_array_equal(got[:, 0], wanted.astype("f4"))
    np.testing.assert_array_equal(indices[:, :, 0], nearest[::-1])
    assert (got[:, 1] == np.inf).all()
    assert (indices[:, :, 1] == -1).all()


@pytest.mark.parametrize("shape", [(3000,), (70, 90), (4, 9, 35), (2, 3, 2, 5, 7)], ids=str)
@pytest.mark.parametrize("dtype", ["u1", ">i4", "u8"])
def test_measures_match_brute_force(device, rng, shape, dtype):
    labels = np.sort(rng.integers(0, 9, shape)).astype(dtype)
    labels[labels == 4] = 0
    values = rng.normal(1e6, 1, shape) * 10.0 ** (labels * 3.0 - 12)
    m = gw.measure(labels, values, device=device)
    assert m.size.shape == (8,)
    for row in 0, 1, 2, 4, 5, 6, 7:
        cells, own = np.argwhere(labels == row + 1), values[labels == row + 1]
        assert m.size[row] == len(cells)
        np.testing.assert_array_equal(m.centroid[row], cells.mean(0))
        np.testing.assert_array_equal(m.box[row].T, [cells.min(0), cells.max(0) + 1])
        assert (m.min[row], m.max[row]) == (own.min(), own.max())
        np.testing.assert_allclose(m.sum[row], math.fsum(own), rtol=3e-16)
        np.testing.assert_allclose([m.mean[row], m.variance[row]], [own.mean(), own.var()], 1e-12)
    assert (m.size[3], m.sum[3], m.box[3].any()) == (0, 0, False)
    assert np.isnan([*m.centroid[3], m.mean[3], m.variance[3], m.min[3], m.max[3]]).all()


@pytest.mark.parametrize("count", [1, 3, 50_000])
def test_measures_have_the_same_bits_everywhere(device, rng, count):
    labels = rng.integers(0, count + 1, (300, 500), "int32")
    labels[100:200, ::2] = count  # one large region among the small
    values = rng.normal(size=labels.shape).astype("f4")
    wanted = gw.measure(labels, values, count=count, device="cpu", threads=1)
    got = gw.measure(labels, values, count=count, device=device, threads=3)
    np.testing.assert_array_equal(got.size, np.bincount(labels.ravel(), minlength=count + 1)[1:])
    for field in FIELDS:
        assert getattr(got, field).tobytes() == getattr(wanted, field).tobytes(), field


def test_extreme_values_stay_within_their_label(device):
    inf, nan = np.inf, np.nan
    values = [[1, nan, 2], [1, inf, 2], [-inf, inf, 0], [1e25, 1, -1e25], [0.1] * 3, [5e-324] * 3]
    m = gw.measure(np.arange(1, 7).repeat(3).reshape(6, 3), values, device=device)
    np.testing.assert_array_equal(m.sum, [nan, inf, nan, 1, math.fsum([0.1] * 3), 1.5e-323])
    np.testing.assert_array_equal(m.mean, [nan, inf, nan, 1 / 3, 0.1, 5e-324])
    np.testing.assert_allclose(m.variance, [nan, nan, nan, 2e50 / 3, 0, 0], rtol=1e-15)
    np.testing.assert_array_equal(m.min, [nan, 1, -inf, -1e25, 0.1, 5e-324])


def test_count_leaves_higher_labels_out(device):
    m = gw.measure([1, 5, 2, 2], count=2, device=device)
    assert (m.size.tolist(), m.sum) == ([1, 2], None)


def test_empty_inputs_and_single_numbers(device):
    empty = np.zeros((3, 0), "int32")
    assert gw.label(empty, device=device)[1] == 0
    assert gw.fill_holes(empty, device=device).shape == (3, 0)
    assert gw.distance(empty, return_indices=True, device=device)[1].shape == (2, 3, 0)
    assert gw.measure(empty, device=device).box.shape == (0, 2, 2)
    assert gw.measure(empty, empty, count=2, device=device).sum.tolist() == [0, 0]
    assert gw.label(np.array(3), device=device) == (1, 1)
    assert gw.distance(np.array(3), device=device) == np.inf


@pytest.mark.parametrize(
    ("function", "keywords", "error", "words"),
    [
        (gw.label, {"connectivity": 3}, ValueError, "connectivity is 3"),
        (gw.fill_holes, {"connectivity": 0}, ValueError, "connectivity is 0"),
        (gw.label, {"dtype": "uint8"}, TypeError, "labels is uint8"),
        (gw.distance, {"spacing": (1, 2, 3)}, ValueError, "spacing has 3"),
        (gw.distance, {"spacing": (1, 0)}, ValueError, "spacing holds 0"),
        (gw.distance, {"spacing": np.nan}, ValueError, "spacing holds nan"),
        (gw.measure, {}, ValueError, "labels holds -7"),
        (gw.measure, {"count": 1}, ValueError, "labels holds -7"),
        (gw.measure, {"count": -1}, ValueError, "count is -1"),
        (gw.measure, {"count": 1, "values": [1, 2, 3]}, ValueError, "values has shape"),
    ],
)
def test_errors_name_the_cause(device, function, keywords, error, words):
    with pytest.raises(error, match=words):
        function(np.array([[1, -7], [-2, 0]]), device=device, **keywords)


def test_other_types_are_refused_by_name():
    with pytest.raises(TypeError, match="labels is float64"):
        gw.measure([1.0])
    for function in gw.label, gw.fill_holes, gw.distance, gw.measure:
        with pytest.raises(TypeError, match="complex64"):
            function(np.ones(3, "complex64"))


@pytest.mark.parametrize("function", [gw.label, gw.distance])
def test_what_cannot_fit_is_refused_before_it_starts(device, monkeypatch, function):
    monkeypatch.setenv("GRIDWAVE_MEMORY", "1M")
    out = np.full((3000, 3000), 7, "int32")
    with pytest.raises(MemoryError, match="cannot be worked on in pieces"):
        function(np.ones(out.shape, bool), out=out, device=device)
    assert (out == 7).all()
