"""The convolutions and order filters of `scipy.signal`, for NumPy, CuPy, PyTorch and JAX arrays.

They take SciPy's arguments, and give its result types. A result is of the first input's library,
and on its device.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from gridwave import _full_convolution as _full
from gridwave import ndimage
from gridwave._full_convolution import Problem, common_dtype
from gridwave._libraries import library_of
from gridwave._tracing import traceable
from gridwave._types import Array, Axes
from gridwave.ndimage._arguments import COMPLEX, as_array, dtype_of, from_host, per_axis, to_host
from gridwave.ndimage._weights import stored

__all__ = [
    "convolve",
    "convolve2d",
    "correlate",
    "correlate2d",
    "fftconvolve",
    "medfilt",
    "medfilt2d",
    "oaconvolve",
    "order_filter",
    "wiener",
]

_BOUNDARIES = {
    "fill": "constant",
    "pad": "constant",
    "wrap": "wrap",
    "circular": "wrap",
    "symm": "symmetric",
    "symmetric": "symmetric",
}

# ---- Convolutions ----


def _operands(in1: Array, in2: Array, mode: str) -> tuple[Array, Array]:
    in1, in2 = as_array(in1, "in1"), as_array(in2, "in2")
    if in1.ndim != in2.ndim:
        raise ValueError(
            f"they have {in1.ndim} and {in2.ndim} axes, but "
            "in1 and in2 should have the same dimensionality"
        )
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"mode is {mode!r}; acceptable mode flags are 'valid', 'same', or 'full'")
    return in1, in2


def _by_method(in1: Array, in2: Array, mode: str, method: str, correlating: bool) -> Array:
    in1, in2 = _operands(in1, in2, mode)
    if method not in ("auto", "direct", "fft"):
        raise ValueError(f"method is {method!r}; use 'auto', 'direct' or 'fft'")
    if 0 in in1.shape or 0 in in2.shape:
        raise ValueError(
            f"in1 has shape {tuple(in1.shape)} and in2 {tuple(in2.shape)}; neither may be empty"
        )
    problem = Problem(mode, correlating, common_dtype(in1, in2), direct=method == "direct")
    result = _full.solve(in1, in2, problem)
    if (
        method == "fft"
        and type(result) is np.ndarray
        and result.dtype.kind in "fc"
        and not np.isfinite(result).all()
    ):
        warnings.warn(
            "Use of fft convolution on non-finite input spoils the outputs that it reaches",
            RuntimeWarning,
            stacklevel=4,
        )
    return result


@traceable
def convolve(in1: Array, in2: Array, mode: str = "full", method: str = "auto") -> Array:
    """Convolves two arrays with the same number of axes, in their common type.

    `mode` is "full", "same" for the middle in the shape of `in1`, or "valid" for the outputs that
    need no padding. Integers are exact, and wrap around. Any `method` but "direct" is the fastest.

    >>> gw.signal.convolve([1, 2, 3], [1, 10])
    array([ 1, 12, 23, 30])
    """
    return _by_method(in1, in2, mode, method, False)


@traceable
def correlate(in1: Array, in2: Array, mode: str = "full", method: str = "auto") -> Array:
    """`convolve` with `in2` mirrored and conjugated."""
    return _by_method(in1, in2, mode, method, True)


def _convolved_axes(axes: Axes, ndim: int) -> tuple[int, ...]:
    listed = np.atleast_1d(np.asarray(axes))
    if listed.size == 0:
        raise ValueError("when provided, axes cannot be empty")
    if listed.ndim > 1 or listed.dtype.kind not in "iu":
        raise ValueError(f"axes is {axes!r}; axes must be a scalar or iterable of integers")
    if not all(-ndim <= axis < ndim for axis in listed):
        raise ValueError(f"axes is {axes!r}; axes exceeds dimensionality of input, {ndim}")
    if len(set(listed % ndim)) < len(listed):
        raise ValueError(f"axes is {axes!r}; all axes must be unique")
    return tuple((listed % ndim).tolist())


@traceable
def fftconvolve(in1: Array, in2: Array, mode: str = "full", axes: Axes = None) -> Array:
    """`convolve` in floating point, by the fastest method, along `axes`. The others broadcast."""
    in1, in2 = _operands(in1, in2, mode)
    if 0 in in1.shape or 0 in in2.shape:
        return from_host(np.empty(0), in1)
    listed = range(in1.ndim) if axes is None else _convolved_axes(axes, in1.ndim)
    sizes = list(zip(in1.shape, in2.shape, strict=True))
    paired = [axis for axis in range(in1.ndim) if axis not in listed and 1 not in sizes[axis]]
    if any(sizes[axis][0] != sizes[axis][1] for axis in paired):
        raise ValueError(
            f"incompatible shapes for in1 and in2: {tuple(in1.shape)} and {tuple(in2.shape)}"
        )
    layers = tuple(axis for axis, pair in enumerate(sizes) if axis in paired or 1 in pair)
    dtype = common_dtype(in1, in2, floating=len(layers) < in1.ndim)
    return _full.solve(in1, in2, Problem(mode, False, dtype, layers=layers))


@traceable
def oaconvolve(in1: Array, in2: Array, mode: str = "full", axes: Axes = None) -> Array:
    """The same as `fftconvolve`, which works in overlapping tiles wherever that is faster."""
    return fftconvolve(in1, in2, mode, axes)


def _fill(fillvalue: Any, dtype: str) -> Any:
    """It is cast to the result's type."""
    value = to_host(fillvalue, "fillvalue")
    if value.size != 1:
        raise ValueError(
            f"it has {value.size} values; `fillvalue` must be scalar or an array with one element"
        )
    if value.dtype.kind == "c" and "complex" not in dtype:
        raise ValueError(f"could not cast `fillvalue` directly to the output type, {dtype}")
    return value.astype("float32" if dtype == "bfloat16" else dtype).item()


def _in_plane(
    in1: Array, in2: Array, mode: str, boundary: str, fillvalue: Any, correlating: bool
) -> Array:
    in1, in2 = _operands(in1, in2, mode)
    if in1.ndim != 2:
        raise ValueError(f"in1 and in2 have {in1.ndim} axes; they must both be 2-D arrays")
    if boundary not in _BOUNDARIES:
        raise ValueError(f"boundary is {boundary!r}; use 'fill', 'wrap' or 'symm'")
    dtype, rule = common_dtype(in1, in2), _BOUNDARIES[boundary]
    fill = (
        0
        if rule != "constant" or (type(fillvalue) is int and fillvalue == 0)
        else _fill(fillvalue, dtype)
    )
    problem = Problem(mode, correlating, dtype, rule, fill, late=correlating, flush=True)
    return _full.solve(in1, in2, problem)


@traceable
def convolve2d(
    in1: Array, in2: Array, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Array:
    """`convolve` in 2D, with `in1` continued by `boundary`: "fill", "wrap" or "symm"."""
    return _in_plane(in1, in2, mode, boundary, fillvalue, False)


@traceable
def correlate2d(
    in1: Array, in2: Array, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Array:
    """`correlate` with the boundaries of `convolve2d`.

    Under "same", an even `in2` lies one cell further on than in `correlate`.
    """
    return _in_plane(in1, in2, mode, boundary, fillvalue, True)


# ---- Order filters ----


def _ordered(name: str, given: Array, function: str) -> Array:
    array = as_array(given, name)
    if (
        not any(kind in str(array.dtype) for kind in ("int", "float"))
        or array.dtype == np.longdouble != np.float64
    ):
        raise ValueError(
            f"dtype={array.dtype} is not supported by {function}; use integers or floats"
        )
    return array.reshape(1) if array.ndim == 0 else array


def _median(name: str, given: Array, kernel_size: int | Sequence[int]) -> Array:
    array = _ordered(name, given, "medfilt")
    sizes = per_axis("kernel_size", kernel_size, array.ndim)
    if any(size % 2 != 1 for size in sizes):
        raise ValueError(f"kernel_size is {kernel_size}; each of its sizes must be odd")
    if name == "volume" and any(
        size > length for size, length in zip(sizes, array.shape, strict=True)
    ):
        warnings.warn(
            f"kernel_size exceeds volume extent, {tuple(array.shape)}; zeros lie outside",
            stacklevel=4,
        )
    return ndimage.median_filter(array, sizes, mode="constant")


@traceable
def medfilt(volume: Array, kernel_size: int | Sequence[int] | None = None) -> Array:
    """The median over a box of odd sizes, by default 3, with zeros outside.

    >>> gw.signal.medfilt([1, 9, 2, 3, 4])
    array([1, 2, 3, 3, 3])
    """
    return _median("volume", volume, 3 if kernel_size is None else kernel_size)


@traceable
def medfilt2d(input: Array, kernel_size: int | Sequence[int] = 3) -> Array:
    """`medfilt` in 2D."""
    input = as_array(input)
    if input.ndim != 2:
        raise ValueError(f"input has {input.ndim} axes; it must have 2")
    return _median("input", input, 3 if kernel_size is None else kernel_size)


@traceable
def order_filter(a: Array, domain: Array, rank: int) -> Array:
    """The value of `rank`, from 0, under the non-zero cells of `domain`, with zeros outside."""
    domain = as_array(domain, "domain")
    if any(size % 2 != 1 for size in domain.shape):
        raise ValueError(f"domain has shape {tuple(domain.shape)}; each of its sizes must be odd")
    return ndimage.rank_filter(
        _ordered("a", a, "order_filter"), rank, footprint=domain, mode="constant"
    )


@traceable
def wiener(
    im: Array, mysize: int | Sequence[int] | None = None, noise: float | None = None
) -> Array:
    """Draws each cell towards its box's mean, by the share of the box's variance that is noise.

    `mysize` is 3 by default, and `noise` the mean of the variances. The result is float64.
    """
    im = as_array(im, "im")
    sizes = 3 if mysize is None else mysize
    if np.ndim(sizes) and np.size(sizes) != im.ndim:
        raise ValueError(f"mysize is {mysize}; give one size, or one for each of {im.ndim} axes")
    dtype = "complex128" if dtype_of(im, "im") in COMPLEX else "float64"
    values = stored(im, dtype)
    with library_of(type(values)).keeping(dtype):
        mean = ndimage.uniform_filter(values, sizes, mode="constant")
        variance = ndimage.uniform_filter(values * values, sizes, mode="constant")
        variance -= mean * mean
        noise = variance.mean() if noise is None else noise
        return values - (values - mean) * (noise / variance.clip(noise, None))
