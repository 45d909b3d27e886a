"""The coefficients of interpolating B-splines."""

import functools
from collections.abc import Sequence

import numpy as np

from gridwave import _core
from gridwave._call import Call
from gridwave._tracing import traceable
from gridwave._types import Array
from gridwave.ndimage._arguments import (
    BOUNDARIES,
    Output,
    as_array,
    boundary,
    dtype_of,
    is_array,
    one_axis,
    output_dtype,
    remembered,
)
from gridwave.ndimage._resampling import (
    FILTERS,
    filter_of,
    working_dtype,
)
from gridwave.ndimage._weights import Placing, by_factors

# `spline_filter` pads nothing, so the modes that are no rule of a spline take the nearest one.
_PREFILTER_RULES = {
    **BOUNDARIES,
    **dict.fromkeys(["constant", "grid-constant", "wrap"], "reflect101"),
    "nearest": "symmetric",
}


@functools.cache
def _taps(filter: str, dtype: str) -> Array:
    if filter in FILTERS[:2]:
        return np.ones(1)
    return np.frombuffer(_core.spline_taps(Call(None, "cpu"), filter, dtype))


@remembered
def _prefilter(
    filter: str, axes: tuple[int, ...], mode: str, given: str, dtype: str
) -> tuple[tuple[Array, ...], Placing]:
    rule, count = boundary(mode, _PREFILTER_RULES), len(axes)
    taps = _taps(filter, working_dtype(given, dtype))
    return (taps,) * count, Placing(axes, (rule,) * count, (len(taps) // 2,) * count)


def _coefficients(
    input: Array, filter: str, axes: Sequence[int], output: Output, mode: str
) -> Array:
    given = dtype_of(input)
    dtype = output_dtype(output, given)
    factors, placing = _prefilter(filter, tuple(axes), mode, given, dtype)
    return by_factors(input, factors, output if is_array(output) else dtype, placing, 0)


@traceable
def spline_filter1d(
    input: Array, order: int = 3, axis: int = -1, output: Output = np.float64, mode: str = "mirror"
) -> Array:
    """The coefficients, along one axis, of the B-spline that passes through the cells.

    >>> gw.ndimage.spline_filter1d([0.0, 6.0, 0.0]).round(9)
    array([-6., 12., -6.])
    """
    input = as_array(input)
    return _coefficients(input, filter_of(order), [one_axis(axis, len(input.shape))], output, mode)


@traceable
def spline_filter(
    input: Array, order: int = 3, output: Output = np.float64, mode: str = "mirror"
) -> Array:
    """`spline_filter1d` along every axis, for an `order` from 2. It suits `prefilter=False`.

    >>> gw.ndimage.spline_filter([[0.0, 6.0, 0.0]]).round(9)
    array([[-6., 12., -6.]])
    """
    input = as_array(input)
    return _coefficients(input, filter_of(order, 2), range(len(input.shape)), output, mode)
