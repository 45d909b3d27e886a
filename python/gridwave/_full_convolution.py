"""`scipy.signal`'s convolution of two arrays, either of which may be the larger."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gridwave import _convolve
from gridwave._libraries import dtype_name
from gridwave._tracing import is_traced, namespace
from gridwave._types import Array
from gridwave.ndimage._arguments import MOST_AXES, from_host, to_host
from gridwave.ndimage._padded import correlate_inside, padded
from gridwave.ndimage._weights import stored

_IN_NUMPY_ALONE = frozenset({"object", "float96", "float128", "complex192", "complex256"})

# Sums of integers below this are exact by any method in float64; below the second, by direct ones.
_EXACT_BY_FFT, _EXACT_DIRECTLY = 2.0**46, 2.0**52


class Problem(NamedTuple):
    mode: str
    correlating: bool
    dtype: str
    rule: str = "constant"
    fill: complex = 0
    direct: bool = False
    late: bool = False  # "same" starts at cell size // 2 of the full result, not (size - 1) // 2
    flush: bool = False  # zeros stay 0, as in a direct sum, at some cost to results near 0
    layers: tuple[int, ...] = ()  # axes that broadcast instead


@lru_cache(64)
def _common_dtype(dtypes: tuple[Any, ...], floating: bool) -> str:
    names = {dtype.name if isinstance(dtype, np.dtype) else dtype_name(dtype) for dtype in dtypes}
    if len(names) == 1 and not floating:
        return names.pop()
    kinds = [np.dtype("float32" if name == "bfloat16" else name) for name in names]
    if floating:
        kinds = [
            np.dtype(float if kind.kind in "biuO" else np.promote_types(kind, "f"))
            for kind in kinds
        ]
    return np.result_type(*kinds).name


def common_dtype(in1: Array, in2: Array, floating: bool = False) -> str:
    """The type of the result. `floating` takes integers as float64, and float16 as float32."""
    return _common_dtype((in1.dtype, in2.dtype), floating)


def _mirrored(array: Array) -> Array:
    """Also conjugated."""
    axes = tuple(range(array.ndim))
    if hasattr(array, "flip"):  # PyTorch has no negative strides
        return array.flip(axes).conj()
    return (
        (namespace(array) if is_traced(array) else np)
        .flip(array if is_traced(array) or type(array) is np.ndarray else to_host(array), axes)
        .conj()
    )


def _should_swap(in1: Array, in2: Array, problem: Problem) -> bool:
    """Whether `in2` is to be the data, and `in1` the kernel."""
    pairs = [
        pair
        for axis, pair in enumerate(zip(in1.shape, in2.shape, strict=True))
        if axis not in problem.layers
    ]
    if all(first >= second for first, second in pairs):
        return False
    smaller = all(first <= second for first, second in pairs)
    if problem.mode == "valid" and not smaller:
        raise ValueError(
            f"in1 and in2 have shapes {tuple(in1.shape)} and {tuple(in2.shape)}. For 'valid' mode, "
            "one must be at least as large as the other in every dimension"
        )
    return smaller and (
        problem.mode == "valid"
        or (problem.mode == "full" and problem.rule == "constant" and problem.fill == 0)
    )


def _anchor(size: int, problem: Problem) -> int:
    start = size // 2 if problem.late else (size - 1) // 2
    return size - 1 - start if problem.correlating else start


def _on_host(data: Array, kernel: Array, problem: Problem) -> Any:
    """For what the library has no types or axes for, or cannot sum exactly."""
    whole = "int" in problem.dtype or problem.dtype == "bool"
    dtype = (
        problem.dtype
        if whole or problem.dtype in _IN_NUMPY_ALONE
        else "D"
        if "complex" in problem.dtype
        else "d"
    )
    values, taps = to_host(data).astype(dtype), to_host(kernel).astype(dtype)
    paired = next((axis for axis in problem.layers if taps.shape[axis] > 1), None)
    if paired is not None:
        parts = zip(
            *(np.split(array, taps.shape[paired], paired) for array in (values, taps)), strict=True
        )
        return np.concatenate([_on_host(one, own, problem) for one, own in parts], paired)
    widths = []
    for size in taps.shape:
        at = _anchor(size, problem)
        before = at if problem.correlating else size - 1 - at
        widths.append(
            {"full": (size - 1,) * 2, "valid": (0, 0)}.get(
                problem.mode, (before, size - 1 - before)
            )
        )
    taps = taps.conj() if problem.correlating else np.flip(taps)
    return correlate_inside(padded(values, widths, problem.rule, problem.fill), taps)


def _largest_sum(data: Array, kernel: Array, fill: complex) -> float:
    values = data if hasattr(data, "max") and "uint" not in str(data.dtype) else to_host(data)
    largest = max(float(values.max()), -float(values.min()), abs(fill))
    return largest * float(np.abs(to_host(kernel), dtype=float).sum())


def _in_library(data: Array, kernel: Array, problem: Problem) -> Array | None:
    """None if the library cannot serve."""
    shape = kernel.shape
    axes = [axis for axis, size in enumerate(shape) if size > 1 and axis not in problem.layers]
    axes = axes or [axis for axis, size in enumerate(shape) if size == 1][-1:]
    dtype, conventions = problem.dtype, "flush" if problem.flush else ""
    if (
        not 1 <= len(axes) <= MOST_AXES
        or dtype in _IN_NUMPY_ALONE
        or problem.fill.imag
        or 0 in (*data.shape, *shape)
    ):
        return None
    if "int" in dtype:
        largest = (
            _largest_sum(data, kernel, problem.fill)
            if dtype.endswith(("32", "64"))
            else _EXACT_BY_FFT
        )
        if largest >= _EXACT_DIRECTLY:
            return None
        dtype, conventions = ("int64", "") if largest < _EXACT_BY_FFT else (dtype, "truncate")
    if len(axes) < len(shape):
        order = [axis for axis in range(len(shape)) if axis not in axes] + axes
        kernel = (
            kernel.permute(order)
            if hasattr(kernel, "permute")
            else kernel.transpose(order)
            if hasattr(kernel, "transpose")
            else to_host(kernel).transpose(order)
        )
    try:
        result = (_convolve.correlate if problem.correlating else _convolve.convolve)(
            data,
            kernel,
            axes=axes,
            boundary=problem.rule,
            fill=problem.fill.real,
            anchor=[_anchor(shape[axis], problem) for axis in axes],
            extent=problem.mode,
            method="direct" if problem.direct else "auto",
            dtype=dtype,
            conventions=conventions,
        )
    except ValueError:
        if is_traced(kernel) or np.isfinite(to_host(kernel)).all():
            raise
        return None
    return result if dtype == problem.dtype else stored(result, problem.dtype)


def solve(in1: Array, in2: Array, problem: Problem) -> Array:
    """The arrays have the same number of axes."""
    if in1.ndim == 0:
        return solve(in1.reshape(1), in2.reshape(1), problem)[0]
    data, kernel = in1, in2
    if _should_swap(in1, in2, problem):
        data, kernel = _mirrored(in2) if problem.correlating else in2, in1
        problem = problem._replace(correlating=False)
    for axis in problem.layers:
        size, before = kernel.shape[axis], (slice(None),) * axis
        if data.shape[axis] < size and problem.mode == "same":
            kernel = kernel[*before, (size - 1) // 2 : (size + 1) // 2]
        elif data.shape[axis] < size:
            data = data[*before, np.zeros(size, int)]
    result = _in_library(data, kernel, problem)
    if result is not None:
        return result if type(result) is type(in1) or is_traced(result) else from_host(result, in1)
    sums = _on_host(data, kernel, problem)
    return sums if problem.dtype in _IN_NUMPY_ALONE else from_host(sums, in1, None, problem.dtype)
