"""Each of SciPy's names on the GPU arrays of CuPy, PyTorch and JAX, against its result in NumPy."""

import re
from pathlib import Path

import numpy as np
import pytest

import gridwave as gw
from gridwave import _core
from gridwave._tracing import FUNCTIONS

SHAPE = 90, 128
MANUAL = Path(__file__).parents[2] / "docs/coming-from.md"


class Arrays:
    def __init__(self, dtype, convert):
        rng = np.random.default_rng(3)
        smooth = gw.box_mean(rng.random(SHAPE), 5, device="cpu")
        labels, self.count = gw.label(smooth > 0.53, device="cpu")
        self.convert = convert
        self.a = convert(rng.permutation(labels.size).reshape(SHAPE).astype(dtype))
        self.mask, self.labels = convert(smooth > 0.5), convert(labels)
        self.regions = self.labels, convert(np.array([5, 1, self.count, 2], "int32"))
        self.taps = convert(rng.integers(0, 3, (3, 5)).astype(dtype))
        self.line = convert(np.array([1, 2, 0, 1], dtype))
        self.points = convert((rng.random((2, 20, 30)) * 95).astype("float32"))
        self.spectrum = convert(np.fft.fft2(smooth - 0.5).astype("complex64"))
        self.heights = convert((smooth * 255).astype("uint8"))


def mean_of_three(line, out):
    out[:] = (line[:-2] + line[1:-1] + line[2:]) / 4


# Several functions for each list of arguments.
ARGUMENTS = {
    "convolve correlate": lambda x: (x.a, x.taps),
    "convolve1d correlate1d": lambda x: (x.a, x.line),
    "gaussian_filter gaussian_filter1d gaussian_laplace": lambda x: (x.a, 1.5),
    "gaussian_gradient_magnitude": lambda x: (x.a, 1.5, "float64"),
    "uniform_filter uniform_filter1d median_filter minimum_filter maximum_filter minimum_filter1d "
    "maximum_filter1d grey_dilation grey_erosion grey_opening grey_closing": lambda x: (x.a, 5),
    "white_tophat black_tophat morphological_gradient morphological_laplace": lambda x: (
        (x.a, None, x.taps)
    ),
    "laplace prewitt sobel spline_filter spline_filter1d": lambda x: (x.a,),
    "rank_filter percentile_filter": lambda x: (x.a, 4, None, x.taps),
    "generic_filter": lambda x: (x.a, max, 2),
    "generic_filter1d": lambda x: (x.a, mean_of_three, 3),
    "generic_laplace generic_gradient_magnitude": lambda x: (x.a, gw.ndimage.sobel, "float32"),
    "vectorized_filter": lambda x: (x.a, lambda cells, axis: cells[..., 0, 1]),
    "fourier_gaussian fourier_uniform fourier_ellipsoid fourier_shift": lambda x: (x.spectrum, 2.5),
    "map_coordinates": lambda x: (x.a, x.points),
    "affine_transform": lambda x: (x.a, x.convert(np.float32([[0.9, 0.2], [-0.1, 1]])), 0.123),
    "shift zoom rotate": lambda x: (x.a, 1.3),
    "geometric_transform": lambda x: (x.a, lambda index: index[::-1], (30, 20)),
    "binary_erosion binary_dilation binary_opening binary_closing binary_hit_or_miss "
    "binary_fill_holes label distance_transform_cdt distance_transform_bf": lambda x: (x.mask,),
    "binary_propagation": lambda x: (x.labels == 3, None, x.mask),
    "distance_transform_edt": lambda x: (x.mask, (1, 2), True, True),
    "iterate_structure": lambda x: (x.taps, 2),
    "sum sum_labels mean variance standard_deviation minimum maximum median minimum_position "
    "maximum_position extrema center_of_mass": lambda x: (x.a, *x.regions),
    "histogram": lambda x: (x.a, 0, 9000, 7, *x.regions),
    "labeled_comprehension": lambda x: (x.a, *x.regions, len, "int32", 0),
    "find_objects value_indices": lambda x: (x.labels,),
    "watershed_ift": lambda x: (x.heights, x.labels),
    "signal.convolve signal.correlate signal.fftconvolve signal.oaconvolve signal.convolve2d "
    "signal.correlate2d": lambda x: (x.a, x.taps),
    "signal.medfilt signal.medfilt2d signal.wiener": lambda x: (x.a, 3),
    "signal.order_filter": lambda x: (x.a, x.taps, 2),
}
CALLS = {name: given for names, given in ARGUMENTS.items() for name in names.split()}


def call(name, arguments):
    part, _, own = name.rpartition(".")
    keywords = {"size": 2} if name == "vectorized_filter" else {}
    return getattr(getattr(gw, part or "ndimage"), own)(*arguments, **keywords)


@pytest.fixture(scope="module", params=["cupy", "torch", "jax"])
def upload(request, gpu):
    library = request.getfixturevalue(request.param)
    if request.param == "torch":
        return lambda array: library.as_tensor(array, device="cuda")
    return library.asarray if request.param == "cupy" else library.numpy.asarray


def assert_alike(got, wanted, kind, name):
    """An array is of the library's `kind`, and on the GPU."""
    if isinstance(wanted, dict):
        got, wanted = list(got.items()), list(wanted.items())
    if isinstance(wanted, list | tuple) or getattr(wanted, "dtype", None) == np.dtype(object):
        for got_part, wanted_part in zip(got, wanted, strict=True):
            assert_alike(got_part, wanted_part, kind, name)
    elif type(got) is kind or isinstance(wanted, np.ndarray):
        assert type(got) is kind and got.__dlpack_device__()[0] == 2, name
        assert str(got.dtype).endswith(wanted.dtype.name), name
        values = gw.convert(got, out=np.empty(wanted.shape, wanted.dtype))
        if wanted.dtype.kind in "fc":
            np.testing.assert_allclose(values, wanted, 0, 1e-5 * abs(wanted).max(), err_msg=name)
        else:  # a sum within rounding of a step may fall on either side
            steps = abs(values.astype(int) - wanted)
            assert steps.max() <= 1 and steps.mean() < 0.01, name
    else:
        assert got == (wanted if isinstance(wanted, slice) else pytest.approx(wanted)), name


def test_every_function_has_a_call():
    names = {*gw.ndimage.__all__, *(f"signal.{name}" for name in gw.signal.__all__)}
    assert names - set(CALLS) == {"generate_binary_structure"}


@pytest.mark.parametrize("dtype", ["float32", "uint16"])
@pytest.mark.parametrize("names", ARGUMENTS, ids=lambda names: names.split()[0])
def test_results_are_numpys_on_the_gpu(upload, names, dtype, monkeypatch):
    monkeypatch.setenv("GRIDWAVE_DEVICE", "cpu")
    ours, plain = Arrays(dtype, upload), Arrays(dtype, np.asarray)
    for name in names.split():
        wanted = call(name, CALLS[name](plain))
        assert_alike(call(name, CALLS[name](ours)), wanted, type(ours.a), name)


@pytest.mark.parametrize("names", ARGUMENTS, ids=lambda names: names.split()[0])
def test_results_are_the_same_under_jit(jax, names):
    arrays = Arrays("int16", jax.numpy.asarray)
    for name in names.split():
        if (name if "." in name else f"ndimage.{name}") not in FUNCTIONS:
            continue  # the shapes of its results depend on values, or it calls back
        first, *rest = CALLS[name](arrays)
        compiled = jax.jit(lambda a, name=name, rest=rest: call(name, (a, *rest)))
        for got, wanted in zip(
            *map(jax.tree.leaves, (compiled(first), call(name, (first, *rest)))), strict=True
        ):
            wanted = np.asarray(wanted)
            np.testing.assert_allclose(got, wanted, 0, 1e-5 * abs(wanted).max(), err_msg=name)


@pytest.mark.parametrize("border_value", [0, 1])
@pytest.mark.parametrize("name", ["binary_erosion", "binary_dilation"])
def test_one_step_of_a_cross_heeds_the_border(cupy, name, border_value):
    mask, step = Arrays("float32", np.asarray).mask, getattr(gw.ndimage, name)
    got = step(cupy.asarray(mask), border_value=border_value)
    np.testing.assert_array_equal(got.get(), step(mask, border_value=border_value), strict=True)


def test_one_region_is_measured_on_the_gpu(upload):
    ours, plain = Arrays("float32", upload), Arrays("float32", np.asarray)
    for name in next(names for names in ARGUMENTS if "extrema" in names).split():
        for count, index in (1, ()), (2, ()), (2, (3,)):
            got, wanted = (call(name, (x.a, x.labels)[:count] + index) for x in (ours, plain))
            assert_alike(got, wanted, type(ours.a), name)


def test_the_manual_names_what_runs_on_the_host(cupy, monkeypatch):
    copy, fetched = _core.copy, set()

    def watched(context, source, target):
        if source.shape == SHAPE and source.gpu >= 0 > target.gpu:
            fetched.add(name)
        copy(context, source, target)

    arrays = Arrays("float32", cupy.asarray)
    monkeypatch.setattr(_core, "copy", watched)
    for name, arguments in CALLS.items():
        call(name, arguments(arrays))
    table = MANUAL.read_text().partition("## What runs on the host")[2].partition("| Rare")[0]
    staged_in_c = {"watershed_ift"}
    on_no_image = {"geometric_transform", "generate_binary_structure", "iterate_structure"}
    listed = set(re.findall(r"`(\w+)`", table)) & set(CALLS)
    assert fetched == listed - staged_in_c - on_no_image
