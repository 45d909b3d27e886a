"""Interpolation at positions that are listed one by one."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gridwave import _core
from gridwave._call import Call
from gridwave._core import View
from gridwave._sample import sample
from gridwave._tracing import traceable
from gridwave._types import Array
from gridwave.ndimage._arguments import (
    MOST_AXES,
    Output,
    as_array,
    dtype_of,
    output_dtype,
)
from gridwave.ndimage._resampling import (
    checked_shape,
    deliver,
    options_of,
    sample_all_axes,
)


@traceable
def map_coordinates(
    input: Array,
    coordinates: Array,
    output: Output = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Array:
    """The values of `input` at `coordinates`, of shape (input.ndim, the result's shape...).

    order
        0 takes the nearest cell, 1 is linear, and 2 to 5 are interpolating B-splines.
    mode, cval
        "constant" gives `cval` beyond the outermost centres, and "wrap" repeats the span between
        them. "grid-constant", "nearest", "mirror", "reflect" and "grid-wrap" extend the cells.
    prefilter
        False if `input` comes from `spline_filter`.

    >>> gw.ndimage.map_coordinates([0.0, 10.0, 20.0], [[0.5, 2.5]], order=1, cval=-1)
    array([ 5., -1.])
    """
    input, coordinates = as_array(input), as_array(coordinates, "coordinates")
    options, ndim = options_of(input, order, mode, cval, prefilter), len(input.shape)
    shape = checked_shape(coordinates.shape[1:])
    if coordinates.shape[0] != ndim:
        raise RuntimeError(
            f"invalid shape for coordinate array: {tuple(coordinates.shape)}; "
            f"its first axis must have length {ndim}"
        )
    dtype, arrays = output_dtype(output, dtype_of(input)), (input, coordinates)
    if ndim <= MOST_AXES:
        return deliver(sample, arrays, output, shape, dtype, **options)
    return deliver(
        sample_all_axes, arrays, output, shape, dtype, is_matrix=False, shape=shape, **options
    )


def geometric_transform(
    input: Array,
    mapping: Callable[..., Sequence[float]],
    output_shape: Iterable[int] | None = None,
    output: Output = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    extra_arguments: tuple[Any, ...] = (),
    extra_keywords: Mapping[str, Any] | None = None,
) -> Array:
    """`map_coordinates` at `mapping(index, *extra_arguments, **extra_keywords)` for each output.

    >>> gw.ndimage.geometric_transform([1.0, 2.0, 3.0], lambda index: (2 - index[0],), order=1)
    array([3., 2., 1.])
    """
    input = as_array(input)
    options_of(input, order, mode, cval, prefilter)
    if not callable(mapping):
        raise TypeError(f"mapping is {mapping!r}; use a Python function")
    shape = checked_shape(input.shape if output_shape is None else output_shape)
    ndim = len(input.shape)
    keywords = extra_keywords or {}
    indices = itertools.product(*map(range, shape))
    if extra_arguments or keywords:
        positions = (mapping(index, *extra_arguments, **keywords) for index in indices)
    else:
        positions = map(mapping, indices)  # type: ignore[assignment]
    table = np.empty((math.prod(shape), ndim))
    _core.read_positions(Call(table), positions, View("positions", table))
    coordinates = table.T.reshape(ndim, *shape)
    return map_coordinates(input, coordinates, output, order, mode, cval, prefilter)
