"""The linear, callback and Fourier filters under SciPy's names, against SciPy at real sizes."""

import numpy as np
import pytest
from scipy import ndimage as theirs

import gridwave as gw
from gridwave import ndimage as ours

MODES = "reflect", "constant", "nearest", "mirror", "wrap", "grid-wrap"
WHOLE = "uint8", "int8", "uint16", "int16", "int32", "uint32", "int64"
SHAPES = (301, 417), (23, 45, 70), (130, 150, 3), (20011,), (5, 6, 19, 33)


@pytest.fixture(autouse=True)
def on_device(device, monkeypatch):
    monkeypatch.setenv("GRIDWAVE_DEVICE", device)


def noise(rng, shape, dtype):
    kind = np.dtype(dtype)
    if kind.kind == "c":
        return (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(kind)
    if kind.kind == "f":
        return rng.uniform(0, 100, shape).astype(kind)
    limits = np.iinfo(kind)
    return rng.integers(max(limits.min, -(10**6)), min(limits.max, 10**6), shape).astype(kind)


def cases(dtype, count=10):
    """Arrays of several shapes and layouts, with some of their axes in any order, and a mode."""
    rng = np.random.default_rng([ord(letter) for letter in dtype])
    for i in range(count):
        a = noise(rng, SHAPES[i % len(SHAPES)], dtype)
        a = (a, a, a.T, a[::-1])[rng.integers(4)]
        some = rng.permutation(a.ndim)[: rng.integers(1, a.ndim + 1)].tolist()
        axes = list(range(a.ndim)) if i < len(SHAPES) else some
        yield rng, a, axes, {"mode": MODES[i % len(MODES)], "cval": float(rng.choice([0, 7]))}


def compare(name, a, *arguments, passes=0, **keywords):
    """Floats agree to rounding. A few integers may differ by 1 for each of `passes`."""
    got = getattr(ours, name)(a, *arguments, **keywords)
    wanted = getattr(theirs, name)(a, *arguments, **keywords)
    case = f"{name} of {a.shape} {a.dtype}, {keywords}"
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), case
    if wanted.dtype.kind in "fc":
        scale = max(np.abs(x[np.isfinite(x)]).max(initial=0) for x in (a, wanted))
        error = 40 * np.finfo(wanted.dtype).eps * scale
        np.testing.assert_allclose(got, wanted, rtol=0, atol=error, err_msg=case)
    elif passes:
        assert np.abs(got.astype(float) - wanted).max() <= passes, case
        # Smoothing flattens a short axis, where SciPy's sums end just short of a step.
        assert np.mean(got != wanted) < 0.002 * passes or min(a.shape) < 20, case
    else:
        np.testing.assert_array_equal(got, wanted, err_msg=case)


def origins(rng, sizes):
    return [int(rng.integers(-(size // 2), (size + 1) // 2)) for size in sizes]


@pytest.mark.parametrize("dtype", [*WHOLE, "float32", "float64", "complex64"])
def test_whole_weights_are_exact_and_wrap(dtype):
    for i, (rng, a, axes, edges) in enumerate(cases(dtype)):
        sizes = rng.integers(1, 3 if a.ndim > 3 else 6, len(axes)) + (a.ndim > 3)
        weights = rng.integers(-9, 10, sizes)
        fitting = origins(rng, sizes)
        origin = fitting if len(axes) == a.ndim else np.take(fitting, np.argsort(np.argsort(axes)))
        name = ("correlate", "convolve")[i % 2]
        compare(name, a, weights, origin=origin, axes=axes, **edges)
        line = rng.integers(-9, 10, rng.integers(1, 40))
        compare(name + "1d", a, line, axes[0], origin=origins(rng, line.shape)[0], **edges)
        compare(("sobel", "prewitt")[i % 2], a, axes[0], **edges)
        compare("laplace", a, axes=axes, **edges)


@pytest.mark.parametrize("dtype", [*WHOLE, "float32", "float64"])
def test_box_means_are_exact(dtype):
    for rng, a, axes, edges in cases(dtype):
        sizes = rng.choice([1, 2, 3, 5, 8, 15, 51], len(axes))
        keywords = edges | {"origin": origins(rng, sizes), "axes": axes}
        if dtype == "float64":  # SciPy's running sums drift
            got, wanted = (
                library.uniform_filter(a, sizes, **keywords) for library in (ours, theirs)
            )
            np.testing.assert_allclose(got, wanted, atol=1e-10)
        else:
            compare("uniform_filter", a, sizes, **keywords)


@pytest.mark.parametrize("dtype", [*WHOLE, "float32", "float64", "complex128"])
def test_gaussians(dtype):
    for rng, a, axes, edges in cases(dtype):
        sigmas = rng.choice([0, 0.7, 1, 2.5, 6], len(axes))
        compare("gaussian_filter", a, sigmas, axes=axes, passes=len(axes), **edges)
        if a.dtype.kind in "fc":
            orders = rng.integers(0, 5, len(axes))
            compare("gaussian_filter", a, 1.5, orders, radius=5, axes=axes, **edges)
            modes = rng.choice(MODES, len(axes)).tolist()
            compare("gaussian_laplace", a, sigmas, mode=modes, cval=3, axes=axes)
            compare("gaussian_gradient_magnitude", a.real, 1.2, truncate=3, axes=axes, **edges)


@pytest.mark.parametrize("dtype", WHOLE)
def test_a_flat_region_keeps_its_value(dtype):
    limits = np.iinfo("int32" if dtype == "int64" else dtype)
    levels = np.linspace(limits.min, limits.max, 256).astype(dtype)
    flat = np.broadcast_to(levels[:, None, None], (256, 4, 40)).copy()
    disk = gw.kernels.disk(11)
    for sigma in 0.6, 1.3, 4, 25:
        np.testing.assert_array_equal(ours.gaussian_filter(flat, sigma, axes=(1, 2)), flat)
    np.testing.assert_array_equal(ours.convolve(flat, disk, axes=(1, 2)), flat)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(3, 3), (75, 301), (45, 70, 3), (21, 30, 150), (3000,)])
def test_an_odd_derivative_of_a_flat_region_is_zero(shape, dtype, monkeypatch):
    """Ridge filters divide by the largest derivative, and would blow round-off up to 1."""
    monkeypatch.setenv("GRIDWAVE_DEVICE", "cpu")
    flat = np.full(shape, 0.7, dtype)
    for a in flat, flat.T:
        for axis, orders in enumerate(np.eye(a.ndim, dtype=int)):
            for sigma in 0.3, 1, 6:
                assert not ours.gaussian_filter(a, sigma, orders).any()
                assert not ours.gaussian_filter1d(a, sigma, axis, 3).any()
            assert not ours.correlate1d(a, [0.1, 0.3, 0, -0.3, -0.1], axis).any()


@pytest.mark.parametrize("side", [5, 9])
def test_equal_windows_give_equal_bits(side, rng, monkeypatch):
    monkeypatch.setenv("GRIDWAVE_DEVICE", "cpu")
    sums = ours.convolve(np.tile(rng.random(11), (11, 1)), rng.normal(size=(side, side)))
    assert (sums == sums[0]).all()


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32"])
def test_large_kernels_on_integers(dtype, rng):
    a = noise(rng, (150, 190), dtype)
    compare("convolve", a, rng.integers(0, 50, (25, 23)))
    compare("correlate", a, np.outer([1, 3, 7, 3, 1], [2, 5, 1]))
    weights = rng.random((21, 21))
    compare("correlate", a, weights / weights.sum(), passes=1)


@pytest.mark.parametrize("output", ["uint8", "int16", bool, "float64"])
def test_results_between_axes_are_of_the_outputs_type(output, rng):
    a = noise(rng, (120, 200), "float32") / (50 if output is bool else 1)
    compare("gaussian_filter", a, 1.5, output=output, passes=2)
    compare("laplace", a, output=output)
    compare("uniform_filter", a.astype("uint8"), 4, output=output, mode="constant", cval=2.5)


@pytest.mark.parametrize("shape", [(3, 3), (1, 700), (27, 27), (3, 5, 3)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_zero_weight_hides_what_is_not_finite(shape, dtype, rng):
    a = noise(rng, (4, 90, 800), dtype)
    a.flat[rng.integers(0, a.size, 30)] = np.tile([np.nan, np.inf, -np.inf], 10)
    weights = rng.random(shape) * (rng.random(shape) < 8 / np.prod(shape) + 0.05)
    weights.flat[0] = 0
    axes = range(3 - len(shape), 3)
    compare("correlate", a, weights, axes=axes)
    compare("convolve", a, weights, axes=axes, mode="constant", cval=np.nan)
    compare("laplace", a)
    compare("correlate1d", a, [1, 0, 1])
    compare("correlate1d", a, [0.3, 0, -0.3])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_large_kernel_leaves_zeros_at_zero(dtype):
    a = np.zeros((300, 400), dtype)
    a[100:130, 150:260] = 1
    disk = gw.kernels.disk(15) > 0
    np.testing.assert_array_equal(ours.convolve(a, disk) != 0, theirs.convolve(a, disk) != 0)


def test_weights_that_are_not_finite_spread(rng):
    compare("convolve1d", noise(rng, (30, 40), "float64"), [1, np.inf, 2], 0)


def test_a_complex_fill_lies_outside_every_pass(rng):
    a = noise(rng, (60, 70), "complex128")
    compare("gaussian_filter", a, 2, (1, 0), mode="constant", cval=2 - 3j)
    compare("correlate", a, noise(rng, (3, 4), "complex64"), mode="constant", cval=2 - 3j)


@pytest.mark.parametrize("name", ["gaussian_filter", "uniform_filter", "gaussian_laplace"])
def test_the_output_may_be_the_input(name, rng):
    a = noise(rng, (200, 300), "float32")
    wanted = getattr(ours, name)(a, 3)
    assert getattr(ours, name)(a, 3, output=a) is a
    np.testing.assert_array_equal(a, wanted)


def test_steps_keep_within_a_memory_budget(rng, monkeypatch):
    a = noise(rng, (96, 200, 256), "uint8")
    wanted = ours.gaussian_filter(a, 1)
    monkeypatch.setenv("GRIDWAVE_MEMORY", "4M")
    np.testing.assert_array_equal(ours.gaussian_filter(a, 1), wanted)


@pytest.mark.parametrize("mode", MODES)
def test_callbacks_see_scipys_windows(mode, rng):
    a, edges = noise(rng, (9, 40, 50), "int16"), {"mode": mode, "cval": 2.5}
    footprint, weights = rng.random((4, 5)) < 0.6, rng.random(20)

    def weigh(cells, scale, *, shift):
        return cells @ weights[: cells.size] * scale + shift

    def differ(line, results):
        results[:] = line[3:] - line[:-3]

    extras = {"extra_arguments": (0.1,), "extra_keywords": {"shift": 3}}
    compare(
        "generic_filter",
        a[:2],
        weigh,
        None,
        footprint,
        origin=(1, -2),
        axes=(2, 0),
        **edges,
        **extras,
    )
    compare("generic_filter1d", a, differ, 4, 1, origin=-1, **edges)
    if mode != "grid-wrap":
        keywords = {"footprint": footprint, "axes": (2, 1), "origin": (1, 0), "mode": mode}
        compare("vectorized_filter", a, np.median, batch_memory=10**5, **keywords)
        keywords = {"size": (2, 3), "axes": (2, 1), "mode": mode, "batch_memory": 10**5}
        compare("vectorized_filter", a, lambda cells, axis: cells[..., 1, 0], **keywords)


@pytest.mark.parametrize("name", ["gaussian", "uniform", "ellipsoid", "shift"])
@pytest.mark.parametrize("shape", [(1001,), (200, 129), (20, 31, 24)])
def test_fourier_filters(name, shape, rng):
    for dtype, size in ("complex128", 40.0), ("complex64", 2.5), ("float32", 0.01), ("uint8", 3):
        a, sizes = noise(rng, shape, dtype), size * rng.uniform(0.5, 1, len(shape))
        for n in -1, 2 * shape[0] - 1:
            got, wanted = (
                getattr(library, "fourier_" + name)(a, sizes, n, 0) for library in (ours, theirs)
            )
            assert got.dtype == wanted.dtype
            np.testing.assert_allclose(got, wanted, atol=1e-4 if "32" in dtype else 1e-6)


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_results_are_of_the_inputs_library(library, rng):
    convert = pytest.importorskip(library).asarray
    a, weights = noise(rng, (40, 50), "float32"), noise(rng, (3, 4), "float32")
    for call in [
        lambda a, k: ours.convolve(a, k, output="int16"),
        lambda a, k: ours.gaussian_gradient_magnitude(a, 1),
        lambda a, k: ours.gaussian_gradient_magnitude(a, 1, output="int16"),
        lambda a, k: ours.generic_filter(a, max, footprint=k),
        lambda a, k: ours.vectorized_filter(a, lambda cells, axis: cells.sum(axis), size=2),
        lambda a, k: ours.fourier_shift(a, 1, output="complex64"),
        lambda a, k: gw.signal.correlate(k, a, "valid"),
        lambda a, k: gw.signal.fftconvolve(a[:1], k, axes=1),
    ]:
        got = call(convert(a), convert(weights))
        assert type(got) is type(convert(a))
        np.testing.assert_allclose(np.asarray(got), call(a, weights), rtol=1e-5, atol=1e-4)


def test_bad_conventions_are_named():
    with pytest.raises(ValueError, match=r"conventions.*round.*truncate"):
        gw.convolve([1], [1], conventions="flush, round")
    with pytest.raises(ValueError, match="conventions cannot go with"):
        gw.convolve([1], [1], conventions="flush", normalize=True)
    with pytest.raises(ValueError, match="extent must be same"):
        gw.separable([[1]], [[1], [1]], conventions="stepwise", extent="full")


def test_remembered_options_follow_their_values_and_types(rng):
    a, sigma, footprint = (
        noise(rng, (20, 30), "float64"),
        np.array([1.0, 2.0]),
        np.eye(3, dtype=bool),
    )
    for _ in range(2):
        np.testing.assert_allclose(ours.gaussian_filter(a, sigma), theirs.gaussian_filter(a, sigma))
        np.testing.assert_allclose(ours.shift(a, sigma), theirs.shift(a, sigma), atol=1e-9)
        wanted = theirs.median_filter(a, footprint=footprint)
        np.testing.assert_array_equal(ours.median_filter(a, footprint=footprint), wanted)
        sigma[0] += 0.5
        footprint[0, 1] = True
    wanted = theirs.median_filter(a, footprint=np.eye(3))
    np.testing.assert_array_equal(ours.median_filter(a, footprint=np.eye(3, dtype=bool)), wanted)
    ours.uniform_filter(a, 3, origin=(1, 0))
    with pytest.raises(TypeError):
        ours.uniform_filter(a, 3, origin=(1.0, 0))
