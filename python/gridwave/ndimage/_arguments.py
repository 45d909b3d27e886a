"""The arguments that the functions under SciPy's names share, with SciPy's exception types.

A call on 32 x 32 cells takes SciPy about 10 us, as does one on 2048 x 2048 a GPU. So each function
tries the usual case first, and remembers what its options come to.
"""

import functools
import operator
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, TypeVar, TypeVarTuple

import numpy as np
from numpy.typing import NDArray

from gridwave import _core
from gridwave._call import Call
from gridwave._core import View
from gridwave._libraries import NUMPY, dtype_name, library_of
from gridwave._types import Array

# None, an element type, or an array to write into.
Output: TypeAlias = Any

MOST_AXES = 3  # along which the library filters or samples at once
COMPLEX = frozenset({"complex64", "complex128"})

# The boundary rule of each of a filter's modes.
BOUNDARIES = {
    "reflect": "symmetric",
    "constant": "constant",
    "nearest": "clamp",
    "mirror": "reflect101",
    "wrap": "wrap",
    "grid-mirror": "symmetric",
    "grid-constant": "constant",
    "grid-wrap": "wrap",
}

# Copies as SciPy's filters store: integers are truncated, and wrap around.
cast = _core.cast

_ALL_AXES = [tuple(range(ndim)) for ndim in range(65)]  # NumPy has at most 64
_SINGLE = frozenset({int, float, str, bool, type(None)})
_AxisError: Any = getattr(np, "exceptions", np).AxisError  # moved in NumPy 1.25

_MOST_REMEMBERED = 64  # translations of one function

Options = TypeVarTuple("Options")
Translation = TypeVar("Translation")


def remembered(translate: Callable[[*Options], Translation]) -> Callable[[*Options], Translation]:
    """Keeps results, which must never be changed, nor share memory with an argument.

    Unlike `lru_cache`, it takes lists and NumPy arrays, tells (1,) from (1.0,), and keeps nothing
    for a tensor, whose hash outlives its value.
    """
    known: dict[bytes | None, Translation] = {}

    @functools.wraps(translate)
    def recall(*options: *Options) -> Translation:
        key = _core.fingerprint(options)
        found = known.get(key)
        if found is None:
            found = translate(*options)
            if len(known) >= _MOST_REMEMBERED:
                known.clear()
            if key is not None:
                known[key] = found
        return found

    return recall


# ---- Arrays ----


def as_array(given: Array, name: str = "input") -> Array:
    """An array of any library as it is, and anything else as a NumPy array."""
    if type(given) is np.ndarray or library_of(type(given)) is not NUMPY:
        return given
    # Unlike gridwave's own functions, SciPy's read a masked array's data.
    return np.asarray(given) if isinstance(given, np.ndarray) else NUMPY.export(name, given, None)


def dtype_of(array: Array, name: str = "input") -> str:
    """The name of an array's element type."""
    try:
        return dtype_name(array.dtype)
    except TypeError:
        raise RuntimeError(f"{name} is {array.dtype}; use bool, integers or floats") from None


def is_array(output: Output) -> bool:
    """Whether `output=` is an array to write into, and not a type or None."""
    return hasattr(output, "__dlpack__") and not isinstance(output, type)


def complex_dtype(dtype: str) -> str:
    """The smallest complex type that holds this one."""
    return "complex64" if dtype == "bfloat16" else np.promote_types(dtype, np.complex64).name


def output_dtype(output: Output, usual: str) -> str:
    """The type of the result. If the `usual` one is complex, so is this."""
    if output is None:
        return usual
    if is_array(output):
        dtype = dtype_of(output, "output")
        if usual in COMPLEX and dtype not in COMPLEX:
            raise RuntimeError(f"output is {dtype}; the output must have complex dtype here")
        return dtype
    try:
        dtype = dtype_name(output)
    except TypeError:
        np.dtype(output)  # a TypeError for what is no type at all
        raise RuntimeError(f"output is {output!r}; the output must have numeric dtype") from None
    if usual in COMPLEX and dtype not in COMPLEX:
        warnings.warn(f"promoting specified output dtype to complex from {dtype}", stacklevel=3)
        return complex_dtype(dtype)
    return dtype


def output_array(
    call: Call, output: Output, shape: tuple[int, ...], usual: str
) -> tuple[Array, View]:
    """The result and its view: `output` itself, or a new array of the call's library."""
    if output is None:
        return call.output(shape, usual)
    dtype = output_dtype(output, usual)
    if not is_array(output):
        return call.output(shape, dtype)
    if tuple(output.shape) != shape:
        raise RuntimeError(f"output shape not correct: it is {tuple(output.shape)}, not {shape}")
    return output, call.output(shape, dtype, None, as_array(output))[1]


def apart(call: Call, source: View, target: View) -> View:
    """`source`, or a copy of it if writing `target` could change it."""
    (first, end), (other_first, other_end) = source.span, target.span
    if first >= other_end or other_first >= end:
        return source
    copy = call.output(source.shape, source.dtype)[1]
    _core.copy(call, source, copy)
    return copy


def begin(
    input: Array, output: Output, usual: str | None = None, shape: tuple[int, ...] | None = None
) -> tuple[Call, View, Array, View]:
    """The call, the input's view, the result and its view, which never overlaps the input's.

    `input` comes from `as_array`. The result's usual type and its shape default to the input's.
    """
    call = Call(input)
    try:
        source = call.input("input", input)
    except TypeError:
        dtype_of(input)
        raise
    shape = source.shape if shape is None else shape
    result, target = output_array(call, output, shape, usual or source.dtype)
    return call, (apart(call, source, target) if result is output else source), result, target


def to_host(array: Array, name: str = "input") -> NDArray[Any]:
    """An argument as a NumPy array. Only another library's is copied, and bfloat16 widened."""
    array = as_array(array, name)
    if type(array) is np.ndarray:
        return array
    call = Call(array)
    view = call.input(name, array)
    values = np.empty(view.shape, "float32" if view.dtype == "bfloat16" else view.dtype)
    _core.copy(call, view, View(name, values))
    return values


def from_host(
    values: NDArray[Any], like: Array, output: Output = None, usual: str | None = None
) -> Array:
    """A result formed on the host, cast into `output` or an array of the library of `like`."""
    if output is None and type(like) is np.ndarray and usual in (None, values.dtype):
        return values
    call = Call(like)
    source = call.input("the result", values)
    result, target = output_array(call, output, source.shape, usual or source.dtype)
    cast(call, source, target)
    return result


# ---- Axes, modes and origins ----


def one_axis(axis: int, ndim: int) -> int:
    """`axis=` as an index from 0."""
    index = operator.index(axis)
    if not -ndim <= index < ndim:
        raise _AxisError(index, ndim)
    return index % ndim


def listed_axes(axes: int | Iterable[int] | None, ndim: int) -> tuple[int, ...]:
    """`axes=` as indices from 0, in the order given. None means all."""
    if axes is None:
        return _ALL_AXES[ndim]
    listed = tuple(map(operator.index, axes if isinstance(axes, Iterable) else (axes,)))
    for axis in listed:
        if not -ndim <= axis < ndim:
            raise ValueError(f"axes holds {axis}, which is out of range for an input of {ndim}")
    indices = tuple(axis % ndim for axis in listed)
    if len(set(indices)) != len(indices):
        raise ValueError(f"axes is {axes!r}; axes must be unique")
    return indices


def per_axis(name: str, given: Any, count: int) -> tuple[Any, ...]:
    """One value, or a sequence of `count`, as a tuple of `count`."""
    if type(given) in _SINGLE:
        return (given,) * count
    if hasattr(given, "tolist"):
        given = given.tolist()
    if isinstance(given, str) or not isinstance(given, Iterable):
        return (given,) * count
    values = tuple(given)
    if len(values) != count:
        raise RuntimeError(
            f"{name} has {len(values)} values for {count} axes; "
            "a sequence argument must have length equal to input rank"
        )
    return values


def boundary(mode: str, rules: Mapping[str, str] = BOUNDARIES) -> str:
    """The rule of a `mode=` that is one for all axes."""
    if not isinstance(mode, str):
        raise RuntimeError(f"mode is {mode!r}; a sequence of modes is not supported here")
    if mode not in rules:
        raise RuntimeError(f"boundary mode not supported: {mode!r}; use {', '.join(rules)}")
    return rules[mode]


def boundaries(mode: str | Iterable[str], count: int) -> tuple[str, ...]:
    """The rules of a `mode=` that may differ by axis."""
    if type(mode) is str:
        return (boundary(mode),) * count
    return tuple(map(boundary, per_axis("mode", mode, count)))


def anchor(origin: int, size: int) -> int:
    """The cell of a window that lies over the output, as `correlate` lays it."""
    index: int = size // 2 + operator.index(origin)
    if not 0 <= index < size:
        raise ValueError(
            f"invalid origin {origin} for a window of {size}; "
            f"use {-(size // 2)} to {(size - 1) // 2}"
        )
    return index


def anchors(origin: int | Iterable[int], sizes: tuple[int, ...]) -> tuple[int, ...]:
    """`anchor` along each axis of a window."""
    return tuple(map(anchor, per_axis("origin", origin, len(sizes)), sizes))
