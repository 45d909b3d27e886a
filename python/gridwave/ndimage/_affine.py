"""Interpolation under an affine map. Each function becomes matrices for `warp`."""

import operator
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from gridwave._sample import cosine_and_sine, warp
from gridwave._tracing import traceable
from gridwave._types import Array
from gridwave.ndimage._arguments import (
    MOST_AXES,
    Output,
    as_array,
    dtype_of,
    is_array,
    output_dtype,
    per_axis,
    remembered,
)
from gridwave.ndimage._matrices import (
    Route,
    Rows,
    affine_rows,
    diagonal,
    each_axis,
    matrix_of,
    route_of,
)
from gridwave.ndimage._resampling import (
    checked_shape,
    deliver,
    options_of,
    sample_all_axes,
    working_dtype,
)


def _keeps_cells(order: int, prefilter: bool) -> bool:
    return bool(prefilter) or order < 2


def _warp_to_fewer_axes(
    input: Array, rows: Rows, shape: tuple[int, ...], out: Array = None, **keywords: Any
) -> Array:
    """The output gains leading axes of one cell."""
    extra = len(rows) - len(shape)
    matrix = matrix_of([[0.0] * extra + row for row in rows])
    out = None if out is None else out[(None,) * extra]
    return warp(input, matrix, shape=(1,) * extra + shape, out=out, **keywords)[(0,) * extra]


def _transform(input: Array, route: Route, output: Output, options: dict[str, Any]) -> Array:
    """Reads `input` where the route's rows send each cell of the output."""
    rows, shape, on_cells, warps = route
    dtype = output_dtype(output, dtype_of(input))
    if on_cells:
        options["filter"] = "nearest"
    if warps:
        *early, (matrix, axes, sizes) = warps
        for own, along, lengths in early:
            between = working_dtype(dtype_of(input), dtype)
            input = warp(input, own, shape=lengths, axes=along, dtype=between, **options)
        return deliver(
            warp, (input, matrix), output, shape, dtype, shape=sizes, axes=axes, **options
        )
    options["shape"] = shape
    if len(shape) < len(rows) <= MOST_AXES and hasattr(input, "__getitem__"):
        return deliver(_warp_to_fewer_axes, (input,), output, shape, dtype, rows=rows, **options)
    arrays = input, matrix_of(rows)
    return deliver(sample_all_axes, arrays, output, shape, dtype, is_matrix=True, **options)


@remembered
def _affine_route(
    before: Sequence[int], after: tuple[int, ...], matrix: Array, offset: Any, keeps_cells: bool
) -> Route:
    return route_of(
        affine_rows(matrix, offset, len(before), len(after)), before, after, keeps_cells
    )


@traceable
def affine_transform(
    input: Array,
    matrix: Array,
    offset: Array = 0.0,
    output_shape: Iterable[int] | None = None,
    output: Output = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Array:
    """`map_coordinates` at `matrix @ index + offset` for each output index.

    A matrix of one axis is a diagonal. One with a column more than `input` has axes holds the
    offset too, and may be square.

    >>> gw.ndimage.affine_transform([0.0, 10.0, 20.0], [0.5], output_shape=(4,), order=1)
    array([ 0.,  5., 10., 15.])
    """
    input = as_array(input)
    options = options_of(input, order, mode, cval, prefilter)
    like = output if is_array(output) else input
    shape = checked_shape(like.shape if output_shape is None else output_shape)
    route = _affine_route(input.shape, shape, matrix, offset, _keeps_cells(order, prefilter))
    return _transform(input, route, output, options)


@remembered
def _shift_route(shape: Sequence[int], shift: Array, keeps_cells: bool) -> Route:
    offsets = [-step for step in each_axis("shift", shift, len(shape))]
    return route_of(diagonal([1.0] * len(shape), offsets), shape, tuple(shape), keeps_cells)


@traceable
def shift(
    input: Array,
    shift: Array,
    output: Output = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Array:
    """Moves the content by `shift`, one number or one per axis. See `map_coordinates`.

    >>> gw.ndimage.shift([4.0, 8.0, 0.0], 0.25, order=1)
    array([0., 7., 2.])
    """
    input = as_array(input)
    options = options_of(input, order, mode, cval, prefilter)
    return _transform(
        input, _shift_route(input.shape, shift, _keeps_cells(order, prefilter)), output, options
    )


@remembered
def _zoom_route(sizes: Sequence[int], zoom: Any, grid_mode: bool, keeps_cells: bool) -> Route:
    factors = per_axis("zoom", zoom, len(sizes))
    shape = checked_shape([round(n * z) for n, z in zip(sizes, factors, strict=True)])
    less = 0 if grid_mode else 1
    scales = [
        (n - less) / (m - less) if m > less else 1.0 for n, m in zip(sizes, shape, strict=True)
    ]
    offsets = [(scale - 1) / 2 if grid_mode else 0.0 for scale in scales]
    return route_of(diagonal(scales, offsets), sizes, shape, keeps_cells)


@traceable
def zoom(
    input: Array,
    zoom: float | Iterable[float],
    output: Output = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
) -> Array:
    """Scales each axis to `round(size * zoom)` cells. See `map_coordinates`.

    The outermost centres stay in place, or with `grid_mode` the outer edges.

    >>> gw.ndimage.zoom([0.0, 9.0], 2, order=1)
    array([0., 3., 6., 9.])
    """
    input = as_array(input)
    options = options_of(input, order, mode, cval, prefilter)
    route = _zoom_route(input.shape, zoom, grid_mode, _keeps_cells(order, prefilter))
    if grid_mode and mode in ("constant", "wrap"):
        warnings.warn(
            f"It is recommended to use mode 'grid-{mode}' with grid_mode, since the outermost "
            f"outputs lie beyond the centres, where {mode!r} is not continuous",
            stacklevel=3,
        )
    return _transform(input, route, output, options)


@remembered
def _rotation_route(
    sizes: Sequence[int], angle: Array, axes: Iterable[int], reshape: bool, keeps_cells: bool
) -> Route:
    shape, listed = list(sizes), tuple(axes)
    ndim = len(shape)
    plane = sorted({axis % ndim for axis in listed if axis in range(-ndim, ndim)})
    if len(listed) != 2 or len(plane) != 2:
        raise ValueError(f"axes is {axes!r}; give two different axes of an input that has {ndim}")
    y, x = map(operator.index, plane)
    cosine, sine = cosine_and_sine(each_axis("angle", angle, 1)[0])
    height, width = shape[y], shape[x]
    if reshape:
        shape[y] = int(height * abs(cosine) + width * abs(sine) + 0.5)
        shape[x] = int(height * abs(sine) + width * abs(cosine) + 0.5)
    middle_y, middle_x = (shape[y] - 1) / 2, (shape[x] - 1) / 2
    rows = diagonal([1.0] * ndim, [0.0] * ndim)
    rows[y][y], rows[y][x], rows[x][y], rows[x][x] = cosine, sine, -sine, cosine
    rows[y][-1] = (height - 1) / 2 - (cosine * middle_y + sine * middle_x)
    rows[x][-1] = (width - 1) / 2 - (cosine * middle_x - sine * middle_y)
    return route_of(rows, sizes, tuple(shape), keeps_cells, (y, x))


@traceable
def rotate(
    input: Array,
    angle: Array,
    axes: Iterable[int] = (1, 0),
    reshape: bool = True,
    output: Output = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Array:
    """Turns the planes of two `axes` anticlockwise by `angle` degrees. See `map_coordinates`.

    With `reshape` the result grows to hold all of the input.

    >>> gw.ndimage.rotate([[1, 2, 3]], 90).tolist()
    [[3], [2], [1]]
    """
    input = as_array(input)
    route = _rotation_route(input.shape, angle, axes, reshape, _keeps_cells(order, prefilter))
    return _transform(input, route, output, options_of(input, order, mode, cval, prefilter))
