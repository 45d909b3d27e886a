"""The options and results that SciPy's interpolating functions share."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from gridwave import _core
from gridwave._call import Call
from gridwave._convert import convert
from gridwave._tracing import traceable
from gridwave._types import Array
from gridwave.ndimage._arguments import (
    COMPLEX,
    Output,
    boundary,
    dtype_of,
    is_array,
    output_array,
)

FILTERS = ("nearest", "linear", "spline2", "spline3", "spline4", "spline5")
_NARROW = frozenset(
    {"bool", "uint8", "int8", "uint16", "int16", "float16", "bfloat16", "float32", "complex64"}
)


def filter_of(order: int, least: int = 0) -> str:
    if not least <= operator.index(order) < len(FILTERS):
        raise RuntimeError(f"spline order not supported: order is {order}; use {least} to 5")
    return FILTERS[order]


def options_of(
    input: Array, order: int, mode: str, cval: complex, prefilter: bool
) -> dict[str, Any]:
    """The keywords of `sample` and `warp`."""
    boundary(mode)
    if not input.shape:
        raise RuntimeError("input has no axes; input and output rank must be > 0")
    fill = complex(cval) if dtype_of(input) in COMPLEX else cval
    return {"filter": filter_of(order), "mode": mode, "fill": fill, "prefilter": bool(prefilter)}


def checked_shape(output_shape: Iterable[int]) -> tuple[int, ...]:
    shape = tuple(map(operator.index, output_shape))
    if not shape:
        raise RuntimeError("the output has no axes; input and output rank must be > 0")
    if min(shape) < 0:
        raise ValueError(f"the output's shape is {shape}; negative dimensions are not allowed")
    return shape


def working_dtype(*dtypes: str) -> str:
    """The type that holds values between two passes."""
    narrow = _NARROW.issuperset(dtypes)
    if dtypes[0] in COMPLEX:
        return "complex64" if narrow else "complex128"
    return "float32" if narrow else "float64"


def deliver(
    function: Callable[..., Array],
    arrays: tuple[Array, ...],
    output: Output,
    shape: tuple[int, ...],
    dtype: str,
    /,
    **keywords: Any,
) -> Array:
    """`function(*arrays)`, into `output` if that is an array. It may overlap them."""
    if not is_array(output):
        return function(*arrays, dtype=dtype, **keywords)
    call = Call(arrays[0])
    first, end = output_array(call, output, shape, dtype)[1].span
    spans = (call.input("input", array).span for array in arrays if is_array(array))
    if any(start < end and first < stop for start, stop in spans):
        convert(function(*arrays, dtype=dtype, **keywords), out=output)
    else:
        function(*arrays, out=output, **keywords)
    return output


@traceable
def sample_all_axes(
    input: Array,
    positions: Array,
    *,
    is_matrix: bool,
    shape: tuple[int, ...],
    filter: str,
    mode: str,
    fill: complex,
    prefilter: bool,
    dtype: str | None = None,
    out: Array = None,
) -> Array:
    call = Call(input)
    source, given = call.input("input", input), call.input("coordinates", positions)
    result, target = call.output(shape, source.dtype, dtype, out)
    options = None, filter, "constant", fill, mode, prefilter
    _core.sample_nd(call, source, is_matrix, given, target, *options)
    return result
