"""What goes in and comes out on the host: NumPy, lists, buffers and DLPack."""

import array
import sys
import tracemalloc

import numpy as np
import pytest
from operations import EVERY, WITH_OUT, assert_same, each, image

import gridwave as gw

LAYOUTS = {
    "reversed": lambda a: a[::-1, ::-1],
    "transposed": lambda a: a.T,
    "gaps": lambda a: a[::2, 1::3],
    "broadcast": lambda a: np.broadcast_to(a[0], a.shape),
    "big-endian": lambda a: a.astype(">f4"),
    "unaligned": lambda a: np.frombuffer(b"." + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
}


class Versioned:
    """An array of a library that gridwave has never heard of."""

    def __init__(self, values):
        self.values = values

    def __dlpack_device__(self):
        return self.values.__dlpack_device__()

    def __dlpack__(self, *, stream=None, max_version=None):
        return self.values.__dlpack__(stream=stream, max_version=max_version)


class Legacy(Versioned):
    def __dlpack__(self, *, stream=None):
        return self.values.__dlpack__(stream=stream)


class WithNamespace(Versioned):
    device = "the only one"

    def __array_namespace__(self):
        class Namespace:
            float32 = np.float32

            def empty(shape, *, dtype, device):
                assert device == "the only one"
                return WithNamespace(np.empty(shape, dtype))

        return Namespace


@each(EVERY)
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS.keys())
def test_layout_does_not_change_the_result(operation, layout, device):
    a = layout(image())
    assert_same(operation(a, device=device), operation(np.array(a, "float32", order="C")))


@each(EVERY)
@pytest.mark.parametrize("kind", [Versioned, Legacy, memoryview])
def test_other_host_arrays_give_numpy_results(operation, kind):
    a = image()[::-1, ::2]
    np.testing.assert_array_equal(operation(kind(a)), operation(a), strict=True)


@each(EVERY)
def test_a_list_is_read_as_numpy_reads_it(operation):
    a = image("float64")
    np.testing.assert_array_equal(operation(a.tolist()), operation(a), strict=True)


def test_scalars_and_standard_arrays_are_read():
    assert gw.convert(2.5, "int8").tolist() == 2
    assert gw.convert(array.array("H", [1, 65535])).tolist() == [1, 65535]


def test_the_result_comes_from_the_inputs_namespace():
    result = gw.convert(WithNamespace(image("uint8")), "float32")
    assert isinstance(result, WithNamespace)
    np.testing.assert_array_equal(result.values, image(), strict=True)


@pytest.mark.parametrize("kind", [np.asarray, Versioned, Legacy])
def test_arrays_are_neither_copied_nor_leaked(kind):
    a, out = np.ones((500, 1000))[::-1, ::2], np.empty((500, 500))
    references = sys.getrefcount(a), sys.getrefcount(out)
    tracemalloc.start()
    gw.convert(kind(a), out=kind(out))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < out.nbytes / 10
    assert (out == 1).all()
    assert (sys.getrefcount(a), sys.getrefcount(out)) == references


@each(WITH_OUT)
def test_out_is_filled_and_returned(operation, device):
    a = image()
    around = np.full((*a.shape, 2), -1, "float32")
    out = around[..., 0]
    assert operation(a, out=out, device=device) is out
    assert_same(out, operation(a))
    assert (around[..., 1] == -1).all()


@each(WITH_OUT)
def test_a_wrong_out_is_refused_and_left_alone(operation):
    a = image()
    frozen = np.zeros_like(a)
    frozen.flags.writeable = False
    for out, error, message in [
        (a, ValueError, "overlaps"),
        (a[::-1], ValueError, "overlaps"),
        (frozen, ValueError, "out is read-only"),
        (Versioned(frozen), ValueError, "out is read-only"),
        (np.zeros((3, 3), "float32"), ValueError, r"out has shape \(3, 3\).*\(40, 56\)"),
        (a.tolist(), TypeError, "out is a list"),
    ]:
        with pytest.raises(error, match=message):
            operation(a, out=out)
    np.testing.assert_array_equal(a, image())


@each(EVERY)
@pytest.mark.parametrize(
    ("a", "error", "message"),
    [
        (image("clongdouble"), TypeError, "complex64 or 128"),
        (image("datetime64[s]"), TypeError, "use bool, integers"),
        (image("object"), TypeError, "use bool, integers"),
        (image("longdouble"), TypeError, "use bool, integers"),
        ("image.tif", TypeError, "use bool, integers"),
        (None, TypeError, "use bool, integers"),
        ([[1, 2], [3]], ValueError, "not a regular array"),
        (np.zeros((1,) * 9), ValueError, "9 axes; the most is 8"),
        (np.ma.masked_less(image(), 5), TypeError, "masked array"),
    ],
)
def test_input_that_is_not_numbers_is_refused(operation, a, error, message):
    with pytest.raises(error, match=message):
        operation(a)


@each(EVERY)
@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"device": "gpu"}, ValueError, 'device is "gpu"; use auto, cpu, cuda or cuda:N'),
        ({"device": "cuda:99"}, RuntimeError, "cuda"),
        ({"threads": 0}, ValueError, "threads is 0"),
        ({"threads": -2}, ValueError, "threads is -2"),
        ({"threads": 2**40}, ValueError, "threads is 1099511627776"),
        ({"threads": 1.0}, TypeError, "threads is 1.0"),
        ({"stream": "default"}, TypeError, "stream is 'default'"),
    ],
)
def test_wrong_shared_keywords_are_named(operation, keywords, error, message):
    with pytest.raises(error, match=message):
        operation(image(), **keywords)


@pytest.mark.parametrize("dtype", ["clongdouble", "real", object, [1]])
def test_a_wrong_dtype_is_named(dtype):
    if dtype == "clongdouble" and np.dtype(dtype) == np.complex128:
        pytest.skip("long double is double on this system")
    with pytest.raises(TypeError, match=r"dtype is .*; use one of bool, uint8"):
        gw.convert([1], dtype)


def test_dtype_must_agree_with_out():
    with pytest.raises(TypeError, match="out is float64 but dtype is uint8"):
        gw.convert([1], "uint8", out=np.empty(1))


class Image:
    """Carries a mask beside its values, as astropy's CCDData does, and drops it on conversion."""

    def __init__(self, values, mask):
        self.values, self.mask = values, mask

    def __array__(self, dtype=None, copy=None):
        return self.values


class Variable:
    """Converts to a masked array, as a netCDF variable does."""

    def __array__(self, dtype=None, copy=None):
        return np.ma.masked_less(image(), 5)


MASKED = {
    "image": lambda: Image(image(), image() < 5),
    "variable": Variable,
    "list of layers": lambda: [image(), np.ma.masked_less(image(), 5)],
    "nested rows": lambda: [list(np.ma.masked_less(image(), 5))],
    "CCDData": lambda: pytest.importorskip("astropy.nddata").CCDData(
        image(), unit="adu", mask=image() < 5
    ),
    "Masked": lambda: pytest.importorskip("astropy.utils.masked").Masked(image(), image() < 5),
}


@pytest.mark.parametrize("make", MASKED.values(), ids=MASKED)
def test_masked_values_are_refused_in_any_wrapping_and_argument(make):
    for name, call in [
        ("a", gw.histogram),
        ("a", lambda x: gw.rotate(x, 10)),
        ("kernel", lambda x: gw.convolve(image(), x)),
        ("weights", lambda x: gw.histogram(image(), weights=x)),
    ]:
        with pytest.raises(TypeError, match=f"^{name} is a masked array"):
            call(make())


@pytest.mark.parametrize("mask", [None, False, np.zeros((40, 56), bool), print])
def test_a_mask_that_hides_nothing_is_no_obstacle(mask):
    np.testing.assert_array_equal(gw.convert(Image(image(), mask)), image())
