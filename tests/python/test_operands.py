"""A kernel as an operand: other taps in one plan, a kernel for each layer, and its gradient."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

import gridwave as gw
from gridwave import _cache

nan = np.nan
PAD_MODES = {
    "constant": "constant",
    "clamp": "edge",
    "wrap": "wrap",
    "symmetric": "symmetric",
    "reflect101": "reflect",
}


def padded(a, shape, boundary, extent="same", fill=0):
    """As a convolution by a kernel of this shape on the last axes sees it."""
    margins = {
        "same": lambda k: (k - 1 - k // 2, k // 2),
        "full": lambda k: (k - 1, k - 1),
        "valid": lambda k: (0, 0),
    }
    pads = [(0, 0)] * (a.ndim - len(shape)) + [margins[extent](k) for k in shape]
    outside = {"constant_values": fill} if boundary == "constant" else {}
    return np.pad(a.astype(float), pads, PAD_MODES[boundary], **outside)


def reference(a, kernel, count, boundary="clamp", extent="same"):
    wide = padded(a, kernel.shape[-count:], boundary, extent)
    kernel = kernel.reshape((1,) * (a.ndim - kernel.ndim) + kernel.shape).astype(float)
    return signal.fftconvolve(wide, kernel, "valid", range(-count, 0))


def gradient(a, b, shape, count, boundary, extent="same", fill=0):
    wide, axes = padded(a, shape[-count:], boundary, extent, fill), tuple(range(-count, 0))
    each = np.flip(signal.fftconvolve(wide, np.flip(b.astype(float), axes), "valid", axes), axes)
    whole = (1,) * (a.ndim - len(shape)) + shape
    shared = tuple(axis for axis in range(a.ndim - count) if whole[axis] == 1)
    return each.sum(shared).reshape(shape)


def close(got, wanted):
    assert got.shape == wanted.shape
    tolerance = 1e-12 if got.dtype == np.float64 else 3e-6
    assert np.linalg.norm(got - wanted) <= tolerance * np.linalg.norm(wanted)


@pytest.mark.parametrize("method", ["auto", "direct", "fft"])
@pytest.mark.parametrize("shape", [(3, 3), (12, 17), (3, 4, 5)])
def test_other_taps_of_any_rank_go_through_one_plan(device, rng, method, shape):
    a, b = rng.random((2, 6, 40, 50), np.float32)
    flat, dense = np.ones(shape), rng.random(shape)
    plan = gw.ConvolvePlan(a, flat, boundary="symmetric", method=method, device=device)
    for kernel in dense, 3 * flat, dense[::-1], dense.astype(">f4"), dense.astype("f4"), None:
        taps = flat if kernel is None else kernel
        got = plan(a, kernel=kernel)
        close(got, reference(a, taps, len(shape), "symmetric"))
        back = plan.adjoint(b, kernel=kernel).astype(float)
        assert np.vdot(a, back) == pytest.approx(np.vdot(got.astype(float), b), 1e-6)


def test_plain_calls_find_their_plan_by_the_kernels_shape(device, rng):
    a, kernel = rng.random((50, 60)), np.empty((21, 21))
    gw.clear_cache()
    for _ in range(3):
        kernel[:] = rng.random(kernel.shape)
        close(gw.convolve(a, kernel, device=device), reference(a, kernel, 2))
    assert len(_cache._plans) == 1


@pytest.mark.parametrize("method", ["direct", "fft"])
def test_what_follows_from_the_taps_follows_new_ones(device, rng, method):
    a, mask = rng.random((30, 40)), rng.random((30, 40)) > 0.2
    a[rng.random(a.shape) < 0.1] = nan
    options = {"anchor": "peak", "nan": "interpolate", "method": method, "device": device}
    plan = gw.ConvolvePlan(a, rng.random((5, 6)), mask=mask, **options)
    for kernel in rng.random((3, 5, 6)):
        wanted = gw.ConvolvePlan(a, kernel, mask=mask, **options)(a)
        assert_array_equal(plan(a, kernel=kernel), wanted)
        assert_array_equal(gw.convolve(a, kernel, mask=mask, **options), wanted)


def test_bad_taps_are_named_and_leave_the_plan_usable(device, rng):
    a, box = rng.random((20, 20)), np.ones((3, 3))
    plan = gw.ConvolvePlan(a, box, method="separable", device=device)
    plan(a, kernel=2 * box)
    for kernel, words in (
        (np.ones((3, 4)), r"kernel has shape \(3, 4\)"),
        (box * [1, nan, 1], r"kernel holds nan at \(0, 1\)"),
        (np.eye(3), "away from rank 1"),
    ):
        for _ in range(2):
            with pytest.raises(ValueError, match=words):
                plan(a, kernel=kernel)
        close(plan(a, kernel=2 * box), reference(a, 2 * box, 2))


LAYERED = [
    ((4, 3, 20, 27), (3, 7, 7), 2),
    ((4, 3, 20, 27), (4, 1, 2, 13), 2),
    ((2, 3, 2, 9, 70), (2, 1, 2, 4, 3), 2),
    ((3, 2, 40, 36), (3, 2, 35, 34), 2),
    ((2, 2, 56, 56), (2, 13, 11), 2),
    ((3, 70, 130), (3, 6, 19), 2),
    ((5, 300), (5, 9), 1),
    ((2, 6, 9, 11), (2, 3, 2, 5), 3),
    ((3, 70, 150), (1, 5, 6), 2),
]


@pytest.mark.parametrize(("shape", "taps", "count"), LAYERED)
@pytest.mark.parametrize("boundary", PAD_MODES)
def test_a_kernel_for_each_layer_and_both_adjoints(device, rng, shape, taps, count, boundary):
    turn = list(PAD_MODES).index(boundary) + len(taps) + taps[-1]
    extent, dtype = (
        ("same", "full", "valid")[turn % 3],
        "f4" if boundary == "constant" else ("f4", "f8")[turn % 2],
    )
    a, (first, second) = rng.random(shape).astype(dtype), rng.random((2, *taps))
    options = {"axes": range(-count, 0), "boundary": boundary, "extent": extent, "device": device}
    options["axes"] = tuple(options["axes"])
    wanted = reference(a, second, count, boundary, extent)
    close(gw.convolve(a, second, **options), wanted)
    plan, b = gw.ConvolvePlan(a, first, **options), rng.random(wanted.shape).astype(dtype)
    close(plan(a, kernel=second), wanted)
    back = plan.adjoint(b, kernel=second).astype(float)
    assert np.vdot(a, back) == pytest.approx(np.vdot(wanted, b), 1e-6)
    close(plan.kernel_adjoint(a, b), gradient(a, b, taps, count, boundary, extent))


@pytest.mark.parametrize("method", ["auto", "direct", "separable", "fft"])
@pytest.mark.parametrize("holes", [{}, {"nan": "interpolate", "anchor": "peak"}])
def test_each_colour_has_its_own_kernel(device, rng, method, holes):
    a, mask = rng.random((20, 30, 3)), rng.random((20, 30, 3)) > 0.1
    kernels = rng.random((3, 5, 1)) * rng.random((3, 1, 4))
    options = holes | {"axes": (1, 0), "normalize": True, "method": method, "device": device}
    got = gw.correlate(a, kernels, mask=mask if holes else None, **options)
    for i, kernel in enumerate(kernels):
        close(
            got[..., i],
            gw.correlate(a[..., i], kernel, mask=mask[..., i] if holes else None, **options),
        )


@pytest.mark.parametrize("taps", [(4, 5), (3, 4, 5)])
@pytest.mark.parametrize("correlate", [False, True])
def test_the_gradient_includes_fill_and_normalize(device, rng, taps, correlate):
    (a, b), (kernel, step) = rng.random((2, 17, 3, 19)), rng.random((2, *taps))
    options = {"boundary": "constant", "fill": 3, "normalize": True, "anchor": (0, 3)}
    plan = gw.ConvolvePlan(a, step, correlate=correlate, axes=(2, 0), device=device, **options)
    up, down = (np.vdot(plan(a, kernel=kernel + h * step), b) for h in (1e-4, -1e-4))
    got = plan.kernel_adjoint(a, b, kernel=kernel)
    assert np.vdot(got, step) == pytest.approx((up - down) / 2e-4, 1e-5)


def test_the_gradient_takes_any_type_and_is_zero_without_data(device, rng):
    a, b = rng.integers(0, 999, (40, 90, 2), np.uint16).T, rng.random((2, 90, 40))[:, ::-1]
    out = np.empty((300, 3), ">f4").T
    gw.ConvolvePlan(a, np.ones((3, 300)), device=device).kernel_adjoint(a, b, out)
    close(out, gradient(a, b, (3, 300), 2, "clamp"))
    empty = np.empty((0, 2, 5))
    plan = gw.ConvolvePlan(empty, np.ones((2, 3)), axes=-1, device=device)
    assert_array_equal(plan.kernel_adjoint(empty, empty), np.zeros((2, 3)))


def test_bad_layers_and_gradients_are_named(device):
    a, options = np.ones((4, 3, 8, 8)), {"axes": (2, 3), "device": device}
    for shape in (4, 3, 3), (1, 4, 3, 3, 3):
        with pytest.raises(ValueError, match=r"must then broadcast to the .* \(4, 3\)"):
            gw.convolve(a, np.ones(shape), **options)
    kernels = np.ones((3, 2, 2))
    plan = gw.ConvolvePlan(a, kernels, normalize=True, **options)
    with pytest.raises(ValueError, match="one layer's kernel sums to 0"):
        plan(a, kernel=kernels * [[[1]], [[0]], [[1]]])
    with pytest.raises(ValueError, match=r"kernel holds inf at \(2, 0, 0\)"):
        gw.convolve(a, kernels * [[[1]], [[1]], [[np.inf]]], **options)
    with pytest.raises(ValueError, match="cotangent has shape"):
        plan.kernel_adjoint(a, a[1:])
    with pytest.raises(ValueError, match="nan=propagate"):
        gw.ConvolvePlan(a, kernels, nan="preserve", **options).kernel_adjoint(a, a)


@pytest.mark.parametrize("method", ["direct", "separable", "fft"])
@pytest.mark.parametrize(("extent", "margin"), [("same", 0), ("valid", -1), ("full", 1)])
def test_preserve_leaves_the_holes(device, rng, method, extent, margin):
    a, mask = rng.random((2, 30, 300), np.float32), rng.random(300) > 0.1
    a[rng.random(a.shape) < 0.05], a[1, 7, 7] = nan, np.inf
    options = {"extent": extent, "method": method, "boundary": "constant", "device": device}
    for valid in None, mask:
        holes = ~np.isfinite(a) | (valid is not None and ~mask)
        holes = np.pad(holes, [(0, 0), (1, 1), (2, 2)])
        holes = holes[:, 1 - margin : 31 + margin, 2 - 2 * margin : 302 + 2 * margin]
        filled = gw.convolve(a, np.ones((3, 5)), nan="interpolate", mask=valid, **options)
        got = gw.convolve(a, np.ones((3, 5)), nan="preserve", mask=valid, **options)
        assert_array_equal(got, np.where(holes, nan, filled))


def test_preserve_reaches_the_smoothing_functions(device):
    got = gw.box_mean([2.0, 4, nan, 8], 3, nan="preserve", device=device)
    assert_allclose(got, [8 / 3, 3, nan, 8])


def test_layers_and_holes_stream_and_stay_lazy(device, rng, monkeypatch):
    da = pytest.importorskip("dask.array")
    a, kernels = rng.random((2, 3, 300, 400), np.float32), rng.random((2, 3, 5, 4))
    a[rng.random(a.shape) < 0.01] = nan
    options = {"axes": (2, 3), "nan": "preserve", "boundary": "wrap", "device": device}
    for kernel in kernels[0], kernels[:, :1]:
        wanted = gw.convolve(a, kernel, **options)
        lazy = gw.convolve(da.from_array(a, (1, 2, 150, 250)), kernel, **options)
        assert_allclose(lazy.compute(scheduler="sync"), wanted, 1e-5)
    monkeypatch.setenv("GRIDWAVE_MEMORY", "1M")
    assert_allclose(gw.convolve(a, kernel, **options), wanted, 1e-5)


@pytest.mark.parametrize("taps", [(3, 3), (31, 31), (150, 150), (4, 13, 13)])
def test_a_graph_follows_a_kernel_on_the_gpu(cupy, rng, taps):
    """A capture fails on any wait or allocation."""
    a, kernel = rng.random((4, 200, 210), np.float32), rng.random(taps, np.float32)
    stream = cupy.cuda.Stream(non_blocking=True)
    with stream:
        x, k = cupy.asarray(a), cupy.ones(taps, "f4")
        plan = gw.ConvolvePlan(x, k, axes=(1, 2))
        out, slope = cupy.empty_like(x), cupy.empty_like(k)
        for capturing in False, True:
            if capturing:
                stream.begin_capture()
            gw.convolve(x, k, axes=(1, 2), out=out)
            plan.kernel_adjoint(x, x, slope)
        graph = stream.end_capture()
        k.set(kernel)
        graph.launch(stream)
        close(out.get(), reference(a, kernel, 2))
        close(slope.get(), gradient(a, a, taps, 2, "clamp"))
        k[..., 1, 1] = np.inf
        assert cupy.isnan(gw.convolve(x, k, axes=(1, 2))).all()


def test_a_graph_keeps_the_host_kernels_that_it_captured(cupy, rng):
    a, kernels = rng.random((200, 210), np.float32), rng.random((3, 35, 35))
    stream = cupy.cuda.Stream(non_blocking=True)
    with stream:
        x, outs = cupy.asarray(a), cupy.empty((2, *a.shape), "f4")
        gw.convolve(x, kernels[0])
        stream.begin_capture()
        for kernel, out in zip(kernels, outs, strict=False):
            gw.convolve(x, kernel, out=out)
        graph = stream.end_capture()
        gw.convolve(x, kernels[2])
        graph.launch(stream)
        got = [*outs, gw.convolve(x, kernels[2])]
        for kernel, out in zip(kernels, got, strict=True):
            close(out.get(), reference(a, kernel, 2))
