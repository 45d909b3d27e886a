"""bfloat16 and the complex types, against NumPy, ml_dtypes and SciPy."""

import dask.array as da
import numpy as np
import pytest
from ml_dtypes import bfloat16
from operations import EVERY, KERNEL, each, image
from scipy import ndimage, signal

import gridwave as gw

MODES = {
    "constant": "constant",
    "clamp": "nearest",
    "wrap": "wrap",
    "symmetric": "reflect",
    "reflect101": "mirror",
}


def waves(shape, dtype="complex64", seed=3):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return (real + 1j * imaginary).astype(dtype)


def assert_close(got, wanted, dtype="complex64"):
    assert got.dtype == dtype
    tolerance = 1e-12 if dtype == "complex128" else 1e-5
    scale = np.abs(wanted[np.isfinite(wanted)]).max()
    for part in np.real, np.imag:
        np.testing.assert_allclose(part(got), part(wanted), rtol=0, atol=tolerance * scale)


# ---- bfloat16 ----


def test_every_bfloat16_is_read_exactly(device):
    a = np.arange(2**16, dtype="uint16").view(bfloat16).reshape(256, 256)
    wanted = (np.arange(2**16, dtype="uint32") << 16).view("float32").reshape(a.shape)
    for layout in np.asarray, np.transpose, lambda x: x[::-1, ::3]:
        got = gw.convert(layout(a), "float32", device=device)
        np.testing.assert_array_equal(got, layout(wanted))


def test_floats_round_to_bfloat16_half_to_even(device):
    upper = np.arange(2**16, dtype="uint32")[:, None] << 16
    a = (upper | np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF])).view("float32")
    got = gw.convert(a, "bfloat16", device=device)
    assert got.dtype == bfloat16
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(got.astype("float32"), a.astype(bfloat16).astype("float32"))
    # By way of float32 the first would become a tie, and go down.
    assert gw.convert([257.000001, 257], bfloat16, device=device).tolist() == [258, 256]


@each(EVERY)
def test_bfloat16_gives_what_float32_gives(operation, device):
    a = (image() / 4).astype(bfloat16)  # whose differences it holds too
    got = operation(a, device=device)
    wanted = operation(a.astype("float32"), device=device).astype(got.dtype)
    np.testing.assert_allclose(got.astype(float), wanted.astype(float), rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize(
    "operation",
    [
        lambda a, **k: gw.convolve(a, np.ones((15, 15)) / 225, method="fft", **k),
        lambda a, **k: gw.box_mean(a, 21, **k),
        lambda a, **k: gw.rotate(a, 20, filter="cubic", **k),
        lambda a, **k: gw.resize(a, (30, 50), filter="cubic", **k),
    ],
)
def test_bfloat16_has_the_range_of_float32(operation, device):
    a = image(bfloat16, (96, 128)) + bfloat16(1)
    a[20, 30], a[60:68, 80:88] = 1e9, -3e38
    wanted = operation(a.astype("float32"), device=device)
    np.testing.assert_allclose(operation(a, device=device), wanted, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("method", ["direct", "fft"])
def test_results_are_stored_as_bfloat16(method, device):
    a = image(bfloat16)
    wanted = gw.convolve(a, KERNEL, method=method, device=device).astype(bfloat16)
    out = np.empty_like(a)
    gw.convolve(a, KERNEL.astype(bfloat16), method=method, out=out, device=device)
    np.testing.assert_array_equal(out, wanted)


def test_histograms_of_bfloat16_span_its_whole_range(device):
    a = (image() * 1e30).astype(bfloat16)
    counts, edges = np.histogram(a.astype("float64"), 7)
    for found in gw.histogram(a, 7, device=device), gw.histogram(da.from_array(a, 25), 7):
        np.testing.assert_array_equal(found.counts, counts)
        np.testing.assert_allclose(found.edges, edges)
        np.testing.assert_array_equal((found + found).counts, 2 * counts)


@pytest.mark.parametrize("name", ["bfloat16", "complex64", "complex128"])
def test_torch_and_jax_keep_the_types(name, torch, jax):
    a = image(bfloat16) if name == "bfloat16" else waves((40, 56), name)
    wide = a.astype("float32") if name == "bfloat16" else a
    wanted = ndimage.convolve(wide, np.eye(3), mode="nearest").astype(a.dtype).astype(wide.dtype)
    for place in "cpu", "cuda":
        tensor = torch.from_numpy(wide).to(place, getattr(torch, name))
        got = gw.convolve(tensor, np.eye(3), dtype=tensor.dtype)
        assert (got.dtype, got.device) == (tensor.dtype, tensor.device)
        np.testing.assert_allclose(got.cpu().to(torch.complex128), wanted, atol=1e-5)
    got = gw.convolve(jax.numpy.asarray(a), np.eye(3), dtype=name)
    assert isinstance(got, jax.Array)
    assert got.dtype == a.dtype
    np.testing.assert_allclose(np.asarray(got).astype(wide.dtype), wanted, atol=1e-5)


# ---- Complex data ----


@pytest.mark.parametrize("source", ["complex64", ">c8", "complex128", "uint8", ">f8"])
@pytest.mark.parametrize("target", ["complex64", "complex128", ">c8"])
def test_conversion_is_numpys(source, target, device):
    for shape in (), (0, 3), (70, 90), (2,) * 8:
        a = waves(shape, source) if np.dtype(source).kind == "c" else image(source, shape)
        for laid in np.asarray(a), np.asarray(a).T:
            out = np.full(laid.shape, 7 + 7j, target)
            gw.convert(laid, out=out, device=device)
            np.testing.assert_array_equal(out, laid.astype(target))


def test_gpu_arrays_are_converted_where_they_lie(cupy):
    for a in image(), waves((70, 90)).T, waves((70, 90), "complex128")[::2]:
        got = gw.convert(cupy.asarray(a), "complex64")
        np.testing.assert_array_equal(got.get(), a.astype("complex64"))


ROWS_AND_COLUMNS = np.mgrid[-3:44:0.9, -2:60:1.3]

# Each takes an array and `fill`. The real operations have references of their own.
LINEAR = {
    "convolve": lambda a, **k: gw.convolve(a, KERNEL, boundary="constant", extent="full", **k),
    "correlate": lambda a, **k: gw.correlate(a, KERNEL, boundary="constant", method="fft", **k),
    "gaussian": lambda a, **k: gw.gaussian(a, 1.5, order=(0, 1), boundary="constant", **k),
    "box_mean": lambda a, **k: gw.box_mean(a, (3, 6), boundary="constant", **k),
    "stencil": lambda a, **k: gw.stencil(a, (0.6, 0.1), 3, axes=(-2, -1), boundary="constant", **k),
    "rotate": lambda a, **k: gw.rotate(a, 20, filter="cubic", **k),
    "spline": lambda a, **k: gw.shift(a, (1.5, -2.25), filter="spline3", **k),
    "sample": lambda a, **k: gw.sample(a, ROWS_AND_COLUMNS, **k),
    "shrink": lambda a, fill, **k: gw.resize(a, (17, 23), **k),
    "grow": lambda a, fill, **k: gw.resize(a, (50, 70), **k),
}


@each(LINEAR)
@pytest.mark.parametrize(
    ("a", "fill"),
    [
        (waves((40, 56)), 0),
        (waves((3, 40, 56), "complex128"), 0),
        (waves((56, 40, 2), ">c8").T, 0),
        (waves((40, 56)), 2.5),
        (waves((2, 1, 1, 2, 1, 1, 20, 24)), 0),
    ],
    ids=["image", "stack", "swapped", "fill", "8 axes"],
)
def test_each_part_is_treated_as_a_real_array(operation, a, fill, device):
    wanted = operation(a.real.copy(), fill=fill) + 1j * operation(a.imag.copy(), fill=0)
    assert_close(operation(a, fill=fill, device=device), wanted, a.dtype.name)


@each(LINEAR)
def test_dtype_may_widen_but_not_drop_a_part(operation, device):
    a = waves((40, 56))
    wanted = operation(a.astype("complex128"), fill=0)
    assert_close(operation(a, fill=0, dtype=complex, device=device), wanted, "complex128")
    out = np.full(wanted.shape, 1j, "complex64")
    assert_close(operation(a.real, fill=0, out=out, device=device), wanted.real)
    with pytest.raises(TypeError, match="is float32, which cannot hold complex numbers"):
        operation(a, fill=0, dtype="float32", device=device)


@pytest.mark.parametrize("name", ["convolve", "gaussian", "stencil", "rotate"])
@pytest.mark.parametrize("fill", [0, 2])
def test_complex_data_streams_and_is_lazy(name, fill, device, monkeypatch):
    a = waves((4, 100, 120))
    wanted = LINEAR[name](a, fill=fill)
    if name != "stencil":
        assert_close(LINEAR[name](da.from_array(a, 50), fill=fill).compute(), wanted)
    monkeypatch.setenv("GRIDWAVE_MEMORY", "600K")
    assert_close(LINEAR[name](a, fill=fill, device=device), wanted)


@pytest.mark.parametrize("fill", [0, 1])
def test_each_layer_keeps_its_matrix_and_mask(fill, device):
    a, offsets = waves((3, 30, 40)), [[1.5, 0], [0, -2.25], [3, 4]]
    got, mask = gw.shift(a, offsets, fill=fill, return_mask=True, device=device)
    options = {"order": 1, "mode": "grid-constant", "cval": fill}
    wanted = [ndimage.shift(*pair, **options) for pair in zip(a, offsets, strict=True)]
    assert_close(got, np.array(wanted))
    np.testing.assert_array_equal(mask, gw.shift(a.real, offsets, return_mask=True)[1])


def test_a_nan_spreads_within_its_part(device):
    a = waves((30, 40))
    a.real[10, 10] = a.imag[20, 30] = np.nan
    assert_close(gw.convolve(a, KERNEL, device=device), ndimage.convolve(a, KERNEL, mode="nearest"))


@pytest.mark.parametrize("nan", ["interpolate", "preserve"])
@pytest.mark.parametrize("fill", [0, np.nan])
def test_a_hole_in_either_part_leaves_the_cell_out(nan, fill, device):
    a, mask = waves((2, 30, 40)), np.arange(40) % 7 > 0
    a[0, 10, 10], a.imag[1, 20, 30] = np.nan, np.inf
    valid, kernel = np.isfinite(a) & mask, KERNEL[None] / KERNEL.sum()
    weights = ndimage.convolve(valid * 1.0, kernel, mode="constant", cval=fill == 0)
    wanted = ndimage.convolve(np.where(valid, a, 0), kernel, mode="constant") / weights
    options = {"nan": nan, "mask": mask, "boundary": "constant", "fill": fill, "device": device}
    got = gw.convolve(a, kernel[0], **options)
    if nan == "preserve":
        assert np.isnan(got[~np.isfinite(a)].view("float32")).all()
        got, wanted = got[valid], wanted[valid]
    assert_close(got, wanted)


# ---- Complex kernels ----


@pytest.mark.parametrize("boundary", MODES)
@pytest.mark.parametrize("name", ["convolve", "correlate"])
@pytest.mark.parametrize("dtype", ["uint8", "float64", "complex64", "complex128"])
def test_complex_kernels_match_scipy(name, boundary, dtype, device):
    a = waves((2, 30, 40), dtype) if "complex" in dtype else image(dtype, (2, 30, 40))
    kernel = waves((3, 5), "complex128", seed=4)
    fill = 1.5 if boundary == "constant" else 0
    wanted = getattr(ndimage, name)(
        a.astype(complex), kernel[None], mode=MODES[boundary], cval=fill
    )
    got = getattr(gw, name)(a, kernel, boundary=boundary, fill=fill, device=device)
    assert_close(got, wanted, "complex64" if dtype in ("uint8", "complex64") else "complex128")


@pytest.mark.parametrize("method", ["auto", "direct", "fft"])
@pytest.mark.parametrize("extent", ["full", "valid"])
def test_complex_kernels_by_each_method(method, extent, device):
    a, kernel = waves((12, 20, 24)), waves((4, 3, 6), seed=4)
    options = {"extent": extent, "boundary": "constant", "method": method, "device": device}
    wanted = signal.correlate(a.astype(complex), kernel, extent)
    assert_close(gw.correlate(a, kernel, **options), wanted)
    out = np.empty(wanted.shape[::-1], ">c8").T
    assert_close(gw.correlate(a, kernel, out=out, **options).astype("complex64"), wanted)


def test_complex_kernels_are_normalized_anchored_and_multiplied_out(device):
    a, line, other = waves((30, 40)), np.array([1, 2, 5j, -1 + 1j]), np.array([1j, 2, 3])
    got = gw.convolve(a, line, normalize=True, device=device)
    assert_close(got, gw.convolve(a, line / line.sum()))
    for taps, peak in (line, 2), (line[::-1], 1):
        got = gw.convolve(a, taps, anchor="peak", device=device)
        assert_close(got, gw.convolve(a, taps, anchor=peak))
    assert_close(
        gw.separable(a, [line, other], device=device), gw.convolve(a, np.outer(line, other))
    )


@pytest.mark.parametrize("boundary", ["wrap", "symmetric"])
def test_complex_kernels_stream_and_are_lazy(boundary, device, monkeypatch):
    a, kernel = waves((200, 240)), waves((5, 7), seed=4)
    wanted = ndimage.convolve(a.astype(complex), kernel, mode=MODES[boundary])
    assert_close(gw.convolve(da.from_array(a, 90), kernel, boundary=boundary).compute(), wanted)
    monkeypatch.setenv("GRIDWAVE_MEMORY", "360K")
    assert_close(gw.convolve(a, kernel, boundary=boundary, device=device), wanted)


@pytest.mark.parametrize("correlate", [False, True])
@pytest.mark.parametrize(("data", "taps"), [(1j, 0), (0, 1j), (1j, 1j)])
def test_the_adjoint_is_the_conjugate_transpose(data, taps, correlate, device):
    x = image("float64", (2, 20, 30)) + data * waves((2, 20, 30)).real
    kernel, y = KERNEL + taps * KERNEL[::-1], waves(x.shape, "complex128", seed=5)
    plan = gw.ConvolvePlan(x, kernel, correlate=correlate, device=device)
    for given in y, y.real:
        assert np.vdot(given, plan(x)) == pytest.approx(np.vdot(plan.adjoint(given), x), rel=1e-11)


@pytest.mark.parametrize("correlate", [False, True])
@pytest.mark.parametrize(("data", "taps"), [(1j, 0), (0, 1j), (1j, 1j)])
def test_other_taps_and_the_gradient_in_them(data, taps, correlate, device):
    x = image("float64", (2, 20, 30)) + data * waves((2, 20, 30)).real
    y = waves(x.shape, "complex128", seed=5)
    first, other = (k.real + taps * k.imag for k in waves((2, 3, 5), "complex128"))
    options = {"boundary": "constant", "fill": 2, "device": device}
    plan = gw.ConvolvePlan(x, first, correlate=correlate, **options)
    reference = ndimage.correlate if correlate else ndimage.convolve
    gradient = plan.kernel_adjoint(x, y)
    assert gradient.dtype == first.dtype
    for kernel in other, first.real, 2 * other:
        wanted = reference(x + 0j, kernel[None], mode="constant", cval=2)
        assert_close(plan(x, kernel=kernel), wanted, "complex128")
        assert np.vdot(gradient, kernel).real == pytest.approx(np.vdot(y, wanted).real, rel=1e-11)


@pytest.mark.parametrize("taps", [0, 1j])
def test_each_layer_keeps_its_kernel(taps, device):
    a, kernels = waves((3, 20, 30)), waves((3, 3, 5), seed=4)
    kernels = kernels.real + taps * kernels.imag
    wanted = [ndimage.correlate(*pair, mode="nearest") for pair in zip(a, kernels, strict=True)]
    assert_close(gw.correlate(a, kernels, axes=(1, 2), device=device), np.array(wanted))


def test_a_complex_kernel_may_lie_on_the_gpu(cupy):
    a, kernel = waves((30, 40)), waves((3, 5), seed=4)
    for data in a, a.real:
        for taps in kernel, 1j * kernel:
            got = gw.correlate(cupy.asarray(data), cupy.asarray(taps)).get()
            assert_close(got, ndimage.correlate(data, taps, mode="nearest"))


# ---- Refusals ----


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("input|like", lambda z: gw.histogram(z)),
        ("input|like", lambda z: gw.histogram(da.from_array(z))),
        ("weights", lambda z: gw.histogram(z.real, weights=z)),
        ("bins", lambda z: gw.histogram(z.real, z[0])),
        ("input|like", lambda z: gw.stretch(z)),
        ("output", lambda z: gw.equalize(z.real, dtype=z.dtype)),
        ("input", lambda z: gw.deconvolve(z, KERNEL, 1)),
        ("psf", lambda z: gw.deconvolve(z.real, z[:3, :3], 1)),
        ("output", lambda z: gw.deconvolve(z.real, KERNEL, 1, dtype=z.dtype)),
        ("mask", lambda z: gw.convolve(z, KERNEL, mask=z)),
        ("kernel", lambda z: gw.convolve(z, z[:3, :3], nan="interpolate")),
        ("coords", lambda z: gw.sample(z, z[:2])),
        ("matrix", lambda z: gw.warp(z, z[:2, :3])),
        ("coefficients", lambda z: gw.stencil(z, z[0, :2], 1)),
        ("input", lambda z: gw.median(z, 3)),
        ("window", lambda z: gw.erode(z.real, z[:3, :3])),
        ("input", lambda z: gw.label(z)),
        ("input", lambda z: gw.distance(z)),
        ("values", lambda z: gw.measure(np.ones(z.shape, int), z)),
        (
            "velocity",
            lambda z: gw.wave(z, 1.0, dt=0.1, sources=[[1, 1]], wavelet=[1], receivers=[[2, 2]]),
        ),
        ("layers", lambda z: gw.Texture(z[None])),
    ],
)
def test_complex_numbers_are_refused_by_name_elsewhere(name, call):
    with pytest.raises(TypeError, match=f"({name}) is complex(64|128)"):
        call(waves((20, 24)))


def test_a_complex_fill_is_used_or_refused():
    assert gw.rotate(waves((8, 8)), 45, fill=np.complex128(2 + 1j))[0, 0] == 2 + 1j
    with pytest.raises(TypeError, match="fill is complex, but the input is float64"):
        gw.rotate(np.ones((8, 8)), 45, fill=np.complex128(1j))
    with pytest.raises(TypeError, match=r"fill is .*1j.*; use a real number"):
        gw.convolve(waves((8, 8)), np.ones((3, 3)), fill=np.complex128(1j))
