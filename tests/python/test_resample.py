"""Splines, Lanczos and area filters, lines, fitted boxes and matrices as operands."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import gridwave as gw

PADS = {
    "constant": "constant",
    "clamp": "edge",
    "wrap": "wrap",
    "symmetric": "symmetric",
    "reflect101": "reflect",
}
RULES = list(PADS)
SPLINES = [f"spline{order}" for order in (2, 3, 4, 5)]
TOLERANCE = {"float32": 2e-5, "float64": 1e-11}
FAR = 70  # cells of padding, past which no spline feels the end


def lanczos(distance):
    return np.where(abs(distance) < 3, np.sinc(distance) * np.sinc(distance / 3), 0)


def cubic(distance):
    d = abs(distance)
    return np.where(d < 1, (1.5 * d - 2.5) * d * d + 1, -0.5 * (d - 1) * np.minimum(d - 2, 0) ** 2)


CURVES = {"linear": lambda d: np.maximum(1 - abs(d), 0), "cubic": cubic, "lanczos3": lanczos}


@functools.cache
def impulse(order):
    return ndimage.spline_filter1d(np.eye(1, 4 * FAR + 1, 2 * FAR)[0], order)


def weights(filter, positions, n, rule):
    """(points, n): each cell's share at each position. What is missing from 1 is the fill's."""
    distance = positions.reshape(-1, 1) - np.arange(-FAR, n + FAR)
    if filter in SPLINES:
        order = int(filter[-1])
        each = ndimage.map_coordinates(
            impulse(order), [distance + 2 * FAR], order=order, prefilter=False
        )
    else:
        each = CURVES[filter](distance)
        each /= each.sum(1, keepdims=True)
    return each @ np.pad(np.eye(n), ((FAR, FAR), (0, 0)), PADS[rule])


def sampled(a, coords, filter, rules, fill):
    """`a` has one axis of layers first."""
    each = [weights(filter, *x) for x in zip(coords, a.shape[1:], rules, strict=True)]
    values = np.einsum("l...x,px->l...p", a - float(fill), each.pop())
    while each:
        values = np.einsum("l...yp,py->l...p", values, each.pop())
    return values.reshape(len(a), *coords.shape[1:]) + fill


def positions(matrix, shape):
    cells = np.indices(shape, float)
    return np.tensordot(matrix, np.concatenate([cells, np.ones_like(cells[:1])]), 1)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("filter", [*SPLINES, *CURVES])
def test_points_on_lines_layers_and_volumes(device, rng, filter, dtype):
    shapes = [(1,), (9,), (40,), (2, 3), (30, 41), (1, 7), (7, 8, 9)]
    for nth, shape in enumerate([*shapes, *shapes[1:3], *shapes[3:5], shapes[4], shapes[1]]):
        rules = [RULES[(nth + axis * (nth % 3)) % 5] for axis in range(len(shape))]
        a = rng.random((2, *shape)).astype(dtype)
        coords = np.array([rng.uniform(-15, n + 15, 96) for n in shape], dtype)
        coords[:, :64] = [rng.uniform(0, n - 1, 64) for n in shape]
        coords[:, :8] = np.round(coords[:, :8] * 2) / 2
        got = gw.sample(a, coords, filter=filter, boundary=rules, fill=0.75, device=device)
        wanted = sampled(a.astype(float), coords.astype(float), filter, rules, 0.75)
        assert_allclose(got, wanted, atol=TOLERANCE[dtype], err_msg=f"{shape} {rules}")


@pytest.mark.parametrize("filter", [*SPLINES, "lanczos3"])
@pytest.mark.parametrize("rule", RULES)
def test_warps_of_any_type_and_layout(device, rng, filter, rule):
    matrix = np.array([[0.8, 0.45, -14.3], [-0.5, 0.9, 3.1]])
    a = rng.integers(0, 256, (3, 37, 45), np.uint8)
    coords = positions(matrix, (40, 67))
    wanted = sampled(a.astype(float), coords, filter, [rule] * 2, 20.5)
    options = {"shape": (40, 67), "filter": filter, "boundary": rule, "fill": 20.5}
    for given in a.astype("f4"), np.asfortranarray(a, ">i2"), a.astype("f8"):
        got, mask = gw.warp(given, matrix, return_mask=True, device=device, **options)
        assert_allclose(got, wanted, atol=2e-3)
        assert_array_equal(mask[0], ((coords >= -1e-9) & (coords.T <= [36, 44]).T).all(0))
    colours = gw.warp(np.dstack(a), matrix, axes=(0, 1), device=device, **options)
    assert_allclose(colours, np.dstack(wanted), atol=2e-3)


@pytest.mark.parametrize("order", [2, 3, 4, 5])
def test_splines_equal_scipys(device, rng, order):
    a, options = rng.random((60, 70)), {"filter": f"spline{order}", "device": device}
    wanted = ndimage.rotate(a, 25, reshape=False, order=order, mode="mirror")
    assert_allclose(gw.rotate(a, 25, boundary="reflect101", **options), wanted, atol=1e-11)
    wanted = ndimage.zoom(a, (1.5, 0.7), order=order, mode="nearest", grid_mode=True)
    assert_allclose(gw.resize(a, (90, 49), **options), wanted, atol=1e-7)  # SciPy pads by only 12


@pytest.mark.parametrize(("filter", "reach"), list(zip(SPLINES, (9, 12, 16, 20), strict=True)))
def test_a_nan_spoils_only_the_prefilters_reach(device, filter, reach):
    a = np.ones((70, 70), "f4")
    a[35, 35] = np.nan
    got = gw.shift(a, (0.25, 0.25), filter=filter, boundary="clamp", device=device)
    assert abs(np.argwhere(np.isnan(got)) - 35).max() in (reach + 2, reach + 3)
    assert_allclose(got[~np.isnan(got)], 1, atol=1e-5)


def test_lanczos_returns_whole_pixels_beside_a_nan(device, rng):
    a = rng.random((20, 30), "f4")
    a[9, 9] = np.nan
    got = gw.shift(a, (1, -2), filter="lanczos3", boundary="wrap", device=device)
    assert_array_equal(got, np.roll(a, (1, -2), (0, 1)))


def test_a_line_along_any_axis(device, rng):
    a, x = rng.random((11, 3, 4)), np.array([0, 0.5, 3.25, 10, 10.5, np.nan])
    got = gw.sample(a, [x], axes=0, fill=2, device=device)
    wanted = np.apply_along_axis(lambda line: np.interp(x, range(12), [*line, 2]), 0, a)
    assert_allclose(got, np.nan_to_num(np.moveaxis(wanted, 0, -1), nan=2))
    assert_array_equal(gw.sample([1, 5, 9], [[0.4, 1.5]], filter="nearest", device=device), [1, 9])


def test_a_spline_texture_follows_a_replaced_layer(device, rng):
    a, coords = rng.random((3, 9, 8), "f4"), rng.uniform(-2, 10, (2, 30))
    texture, layer = gw.Texture(a, filter="spline3", device=device), np.arange(30) % 3
    for _ in range(2):
        wanted = sampled(a, coords, "spline3", ["clamp"] * 2, 0)
        assert_allclose(texture.sample(coords, layer), wanted[layer, range(30)], atol=1e-5)
        a[1] = rng.random((9, 8))
        texture.replace(1, a[1])


# ---- Resizing


def resizer(filter, n, m):
    """(m, n)"""
    if filter == "area":
        return np.eye(n).repeat(m, 0).reshape(m, n, n).mean(1)
    far = 3 * n
    distance = (np.arange(m)[:, None] + 0.5) * n / m - 0.5 - np.arange(-far, n + far)
    each = CURVES[filter](distance / max(n / m, 1))
    each /= each.sum(1, keepdims=True)
    return each @ np.pad(np.eye(n), ((far, far), (0, 0)), "edge")


def resized(a, shape, filter):
    """Along the first axes."""
    for axis, size in enumerate(shape):
        a = np.moveaxis(np.tensordot(resizer(filter, a.shape[axis], size), a, (1, axis)), 0, axis)
    return a


@pytest.mark.parametrize("filter", ["area", *CURVES])
@pytest.mark.parametrize("shape", [(9, 50), (36, 200), (7, 141), (25, 27), (2, 3), (18, 100)])
def test_resizing_pictures(device, rng, filter, shape):
    for colours, dtype in (3, "u1"), (1, "u1"), (4, "u2"), (1, "f4"), (2, "f8"):
        a = rng.integers(0, 256, (18, 100, colours)).astype(dtype)
        wanted = resized(a, shape, filter)
        resize = functools.partial(gw.resize, a, shape, axes=(0, 1), filter=filter, device=device)
        assert_allclose(resize(), wanted, atol=3e-4)
        assert_allclose(resize(dtype="u1"), wanted.clip(0, 255), atol=0.5003)


@pytest.mark.parametrize("filter", ["area", "linear"])
@pytest.mark.parametrize("colours", [1, 2, 3, 4])
def test_halved_bytes_round_half_to_even(device, rng, filter, colours):
    for width in 3, 40, 1100:
        a = rng.integers(0, 256, (6, 2 * width, colours), np.uint8)
        got = gw.resize(a, (3, width), axes=(0, 1), filter=filter, dtype="u1", device=device)
        outer = 1 / 8 * (filter == "linear")
        taps = np.array([outer, 0.5 - outer, 0.5 - outer, outer])
        kernel = np.outer(taps, taps)[..., None]
        sums = ndimage.correlate(a.astype(float), kernel, mode="nearest")
        assert_array_equal(got, np.rint(sums[1::2, 1::2]))


@pytest.mark.parametrize("dtype", ["u1", ">u2", "f4", "i8"])
@pytest.mark.parametrize("colours", [1, 2, 3, 4])
def test_the_nearest_filter_copies_pixels(device, rng, dtype, colours):
    """Halving puts every position on a tie, and so do some of the other ratios."""
    a = rng.integers(0, 256, (3, 60, 90, colours)).astype(dtype)
    for shape in (30, 45), (130, 201), (36, 135), (7, 20, 27):
        axes, wanted = tuple(range(3 - len(shape), 3)), a
        for axis, size in zip(axes, shape, strict=True):
            wanted = wanted.take((2 * np.arange(size) + 1) * a.shape[axis] // (2 * size), axis)
        out = np.empty(wanted.shape, dtype)
        gw.resize(a, shape, axes=axes, filter="nearest", out=out, device=device)
        assert_array_equal(out, wanted)


@pytest.mark.parametrize("filter", ["area", "lanczos3"])
def test_resizing_volumes(device, rng, filter):
    a = rng.random((9, 10, 11))
    got = gw.resize(a, (4, 15, 5), filter=filter, device=device)
    assert_allclose(got, resized(a, (4, 15, 5), filter), atol=1e-12)


@pytest.mark.parametrize("shape", [(20, 33), (75, 100)])
def test_lanczos_and_area_equal_pillows(device, rng, shape):
    image = pytest.importorskip("PIL.Image")
    a = rng.random((60, 66), "f4")
    wanted = np.asarray(image.fromarray(a).resize(shape[::-1], image.LANCZOS))
    got = gw.resize(a, shape, filter="lanczos3", device=device)
    assert_allclose(got[5:-5, 5:-5], wanted[5:-5, 5:-5], atol=1e-5)  # Pillow does not clamp
    wanted = np.asarray(image.fromarray(a).reduce((2, 3)))
    assert_allclose(gw.resize(a, (20, 33), filter="area", device=device), wanted, atol=1e-6)


def test_area_keeps_a_nan_and_no_data_to_their_footprints(device):
    a = np.ones((8, 160), "f4")
    a[2, 70], a[4:6, 10:12] = np.nan, np.finfo("f4").min
    got = gw.resize(a, (4, 80), filter="area", device=device)
    assert_array_equal(got, a[::2, ::2])


# ---- Matrices


def test_fit_holds_a_turned_or_sheared_input(device, rng):
    a = rng.random((3, 4, 6))
    assert_array_equal(
        gw.warp(a, [[0, 1, 50], [-1, 0, -9]], shape="fit", device=device), np.rot90(a, 1, (1, 2))
    )
    shear = [[1, 0, 0, 0], [0, 1, 0, 0], [2, 0, 1, 0]]
    wanted = [np.pad(plane, ((0, 0), (4 - 2 * k, 2 * k))) for k, plane in enumerate(a)]
    assert_array_equal(gw.warp(a, shear, shape="fit", device=device), wanted)
    each = [[[1, 0, 0], [0, 1, 2 * k], [0, 0, 1]] for k in range(3)]
    assert_array_equal(gw.warp(a, each, shape="fit", device=device), wanted)
    assert gw.warp(a, [[1, 0, 0.5], [0, 0.1, 0]], shape="fit").shape == (3, 5, 51)


@pytest.mark.parametrize("filter", CURVES)
def test_deskewing(device, rng, filter):
    a = rng.random((2, 5, 9, 30), "f4")
    shears = np.array([[[1, 0, 0, 0], [0.1, 1, 0, 0], [k, 0, 1, 0.3]] for k in (-2.3, 1.1)])
    got = gw.warp(a, shears, shape=(4, 9, 40), filter=filter, fill=3, device=device)
    for volume, shear, made in zip(a, shears, got, strict=True):
        wanted = sampled(volume[None], positions(shear, (4, 9, 40)), filter, ["constant"] * 3, 3)
        assert_allclose(made, wanted[0], atol=1e-5)


def test_new_values_need_no_new_plan(device, rng):
    a = rng.random((3, 10, 12))
    gw.clear_cache()
    for step in 1, 2, 2, 1:
        moves = step * np.array([[0, 1], [1, 0], [-1, 2]])
        wanted = [np.roll(layer, by, (0, 1)) for layer, by in zip(a, moves, strict=True)]
        assert_array_equal(gw.shift(a, moves, boundary="wrap", device=device), wanted)
        got = gw.rotate(a[:, :, :10], 90 * step, device=device)
        assert_array_equal(got, np.rot90(a[:, :, :10], step, (1, 2)))
    assert len(gw._cache._plans) == 2


def test_a_gpu_matrix_is_read_by_each_replay_of_a_graph(cupy, rng):
    """A capture fails if the call waits."""
    a = rng.random((2, 10, 12), "f4")
    given, out, matrices = cupy.asarray(a), cupy.empty(a.shape, "f4"), cupy.zeros((2, 2, 3), "f4")
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        warp = functools.partial(gw.warp, given, matrices, boundary="wrap", fill=7, out=out)
        warp()
        stream.begin_capture()
        warp()
        graph = stream.end_capture()
        matrices[...] = cupy.asarray([[[1, 0, 0], [0, 1, -3]], [[1, 0, np.nan], [0, 1, 0]]])
        graph.launch(stream)
        stream.synchronize()
    assert_array_equal(out.get(), [np.roll(a[0], 3, 1), np.full((10, 12), 7)])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda a: gw.rotate(a, 3, filter="area"), "area, which only resize has"),
        (lambda a: gw.rotate(a, 3, filter="spline6"), "spline6.*spline5"),
        (lambda a: gw.warp(a, np.eye(3), shape="all"), "shape is 'all'"),
        (lambda a: gw.warp(a, np.ones((2, 3)), shape="fit"), "matrix 0 is singular"),
        (lambda a: gw.warp(a, [[1, 0, 0], [0, 1, 0], [0.5, 0, 1]], shape="fit"), "infinity"),
        (lambda a: gw.warp(a, 3), r"matrix has shape \(\)"),
        (lambda a: gw.Texture(a, filter="spline3", precision="hardware"), "spline3; hardware"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(ValueError, match=words):
        call(np.ones((6, 7)))
