"""SciPy's interpolation: each function becomes a matrix for `warp`, or coordinates for `sample`."""

import functools
import itertools
import operator
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from gridwave import _core
from gridwave._call import Call
from gridwave._convert import convert
from gridwave._sample import cosine_and_sine, sample, warp
from gridwave._tracing import is_traced, namespace, traceable
from gridwave._types import Array
from gridwave.ndimage._arguments import (
    BOUNDARIES,
    COMPLEX,
    Output,
    as_array,
    boundary,
    dtype_of,
    is_array,
    one_axis,
    output_array,
    output_dtype,
    per_axis,
    to_host,
)
from gridwave.ndimage._weights import Placing, by_factors

# An affine map, with its offsets as the last column. An entry is a number, or a traced scalar.
Rows: TypeAlias = list[list[Any]]

_MOST_AXES = 3  # of `sample` and `warp`
_FILTERS = ("nearest", "linear", "spline2", "spline3", "spline4", "spline5")
_NARROW = frozenset(
    {"bool", "uint8", "int8", "uint16", "int16", "float16", "bfloat16", "float32", "complex64"}
)
# `spline_filter` pads nothing, so the modes that are no rule of a spline take the nearest one.
_PREFILTER_RULES = {
    **BOUNDARIES,
    **dict.fromkeys(["constant", "grid-constant", "wrap"], "reflect101"),
    "nearest": "symmetric",
}

# ---- Arguments and results ----


def _filter(order: int, least: int = 0) -> str:
    if not least <= operator.index(order) < len(_FILTERS):
        raise RuntimeError(f"spline order not supported: order is {order}; use {least} to 5")
    return _FILTERS[order]


def _options(input: Array, order: int, mode: str, cval: complex, prefilter: bool) -> dict[str, Any]:
    """The keywords of `sample` and `warp`."""
    boundary(mode)
    if not input.shape:
        raise RuntimeError("input has no axes; input and output rank must be > 0")
    fill = complex(cval) if dtype_of(input) in COMPLEX else cval
    return {"filter": _filter(order), "mode": mode, "fill": fill, "prefilter": bool(prefilter)}


def _shape(input: Array, output_shape: Iterable[int] | None, output: Output) -> tuple[int, ...]:
    if output_shape is None:
        output_shape = (output if is_array(output) else input).shape
    shape = tuple(map(operator.index, output_shape))
    if not shape:
        raise RuntimeError("the output has no axes; input and output rank must be > 0")
    if min(shape) < 0:
        raise ValueError(f"the output's shape is {shape}; negative dimensions are not allowed")
    return shape


def _working_dtype(*dtypes: str) -> str:
    """The type that holds values between two passes."""
    narrow = _NARROW.issuperset(dtypes)
    if dtypes[0] in COMPLEX:
        return "complex64" if narrow else "complex128"
    return "float32" if narrow else "float64"


def _deliver(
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
def _sample_all_axes(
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


def _in_threes(axes: Sequence[int]) -> list[tuple[int, ...]]:
    """As few groups as hold the axes, of even sizes."""
    count = -(-len(axes) // _MOST_AXES)
    ends = [len(axes) * nth // count for nth in range(count + 1)]
    return [tuple(axes[first:end]) for first, end in itertools.pairwise(ends)]


# ---- Matrices ----


def _entries(given: Any) -> Any:
    """A number or an array as nested lists of floats, or of traced scalars."""
    if type(given) in (int, float):
        return float(given)
    if isinstance(given, list | tuple):
        return [_entries(item) for item in given]
    if is_traced(given):
        return [_entries(given[i]) for i in range(given.shape[0])] if given.ndim else given
    return to_host(given, "a matrix, offset or angle").astype(float, casting="same_kind").tolist()


def _each_axis(name: str, given: Any, count: int) -> Sequence[Any]:
    values = _entries(given)
    return per_axis(name, values, count) if type(values) is list else [values] * count


def _diagonal(scales: Sequence[Any], offsets: Sequence[Any]) -> Rows:
    rows = [[0.0] * len(scales) + [offset] for offset in offsets]
    for axis, scale in enumerate(scales):
        rows[axis][axis] = scale
    return rows


def _matrix(rows: Rows) -> Array:
    traced = [entry for row in rows for entry in row if type(entry) is not float]
    if not traced:
        return np.array(rows)
    stack, zero = namespace(traced[0]).stack, namespace(traced[0]).zeros_like(traced[0])
    return stack([stack([zero + entry for entry in row]) for row in rows])


def _is(entry: Any, number: float) -> bool:
    return type(entry) is float and entry == number


def _stands_alone(rows: Rows, axis: int) -> bool:
    others = (i for i in range(len(rows)) if i != axis)
    return all(_is(rows[axis][i], 0) and _is(rows[i][axis], 0) for i in others)


def _moving_axes(rows: Rows, before: Sequence[int], after: Sequence[int]) -> list[int]:
    """The axes that are not layers. The longest others make them two, which is faster than one."""
    still = [
        axis
        for axis, row in enumerate(rows)
        if before[axis] == after[axis]
        and _is(row[axis], 1)
        and _is(row[-1], 0)
        and _stands_alone(rows, axis)
    ]
    layers = sorted(still, key=before.__getitem__)[: max(len(rows) - 2, 0)]
    return [axis for axis in range(len(rows)) if axis not in layers]


def _warp_along(
    input: Array, rows: Rows, axes: Sequence[int], shape: Sequence[int], **keywords: Any
) -> Array:
    matrix = _matrix([[rows[i][j] for j in (*axes, -1)] for i in axes])
    return warp(input, matrix, shape=tuple(shape[i] for i in axes), axes=tuple(axes), **keywords)


def _warp_to_fewer_axes(
    input: Array, rows: Rows, shape: tuple[int, ...], out: Array = None, **keywords: Any
) -> Array:
    """The output gains leading axes of one cell."""
    extra = len(rows) - len(shape)
    matrix = _matrix([[0.0] * extra + row for row in rows])
    out = None if out is None else out[(None,) * extra]
    return warp(input, matrix, shape=(1,) * extra + shape, out=out, **keywords)[(0,) * extra]


def _transform(
    input: Array,
    rows: Rows,
    shape: tuple[int, ...],
    output: Output,
    options: dict[str, Any],
    axes: Sequence[int] | None = None,
) -> Array:
    """Reads `input` where `rows` sends each cell of an output of `shape`."""
    ndim, dtype = len(rows), output_dtype(output, dtype_of(input))
    keeps_cells = options["prefilter"] or options["filter"] in _FILTERS[:2]
    if keeps_cells and all(type(x) is float and x.is_integer() for row in rows for x in row):
        options["filter"] = "nearest"
    if axes is None:
        has_layers = keeps_cells and len(shape) == ndim > 2
        axes = _moving_axes(rows, input.shape, shape) if has_layers else range(ndim)

    def deliver(function: Callable[..., Array], **own: Any) -> Array:
        return _deliver(function, (input,), output, shape, dtype, shape=shape, **own, **options)

    if len(shape) < ndim <= _MOST_AXES and hasattr(input, "__getitem__"):
        return deliver(_warp_to_fewer_axes, rows=rows)
    is_coupled = len(axes) > _MOST_AXES and not (
        len(shape) == ndim and all(_stands_alone(rows, axis) for axis in axes)
    )
    if len(shape) != ndim or is_coupled:
        return deliver(_sample_all_axes, positions=_matrix(rows), is_matrix=True)
    *early, last = _in_threes(axes)
    for group in early:
        between = _working_dtype(dtype_of(input), dtype)
        input = _warp_along(input, rows, group, shape, dtype=between, **options)
    return deliver(_warp_along, rows=rows, axes=last)


def _affine_rows(matrix: Array, offset: Any, ndim: int, columns: int) -> Rows:
    """Each form of `affine_transform`'s matrix, for an output of `columns` axes."""
    given = _entries(matrix)
    form = tuple(matrix.shape) if hasattr(matrix, "shape") else np.shape(_zeros_like(given))
    if len(form) not in (1, 2) or not form[0]:
        raise RuntimeError(f"no proper affine matrix provided: its shape is {form}")
    if form in ((ndim, ndim + 1), (ndim + 1, ndim + 1)):
        for row in given[ndim:]:
            if any(type(x) is float and x != (i == ndim) for i, x in enumerate(row)):
                raise ValueError(
                    f"a homogeneous matrix of shape {form} must end in the row "
                    f"{[0] * ndim + [1]}, not {row}"
                )
        offset, given = [row[-1] for row in given[:ndim]], [row[:-1] for row in given[:ndim]]
    if len(given) != ndim:
        raise RuntimeError(f"affine matrix has wrong number of rows: {len(given)}, not {ndim}")
    offsets = _each_axis("offset", offset, ndim)
    if len(form) == 1:
        rows = _diagonal(given, offsets)
    else:
        rows = [[*row, last] for row, last in zip(given, offsets, strict=True)]
    if len(rows[0]) != columns + 1:
        raise RuntimeError(
            f"affine matrix has wrong number of columns: {len(rows[0]) - 1}, not {columns}"
        )
    return rows


def _zeros_like(entries: Any) -> Any:
    return [_zeros_like(item) for item in entries] if type(entries) is list else 0


# ---- SciPy's functions ----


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
    options, ndim = _options(input, order, mode, cval, prefilter), len(input.shape)
    shape = _shape(input, coordinates.shape[1:], None)
    if coordinates.shape[0] != ndim:
        raise RuntimeError(
            f"invalid shape for coordinate array: {tuple(coordinates.shape)}; "
            f"its first axis must have length {ndim}"
        )
    dtype, arrays = output_dtype(output, dtype_of(input)), (input, coordinates)
    if ndim <= _MOST_AXES:
        return _deliver(sample, arrays, output, shape, dtype, **options)
    return _deliver(
        _sample_all_axes, arrays, output, shape, dtype, is_matrix=False, shape=shape, **options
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
    _options(input, order, mode, cval, prefilter)
    if not callable(mapping):
        raise TypeError(f"mapping is {mapping!r}; use a Python function")
    shape, ndim = _shape(input, output_shape, None), len(input.shape)
    keywords = extra_keywords or {}
    indices = itertools.product(*map(range, shape))
    if extra_arguments or keywords:
        positions = (mapping(index, *extra_arguments, **keywords) for index in indices)
    else:
        positions = map(mapping, indices)  # type: ignore[assignment]
    take = operator.itemgetter(*range(ndim))  # which refuses a position that is too short
    numbers = map(take, positions)
    flat = np.fromiter(itertools.chain.from_iterable(numbers) if ndim > 1 else numbers, float)
    coordinates = np.moveaxis(flat.reshape(*shape, ndim), -1, 0)
    return map_coordinates(input, coordinates, output, order, mode, cval, prefilter)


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
    options = _options(input, order, mode, cval, prefilter)
    shape = _shape(input, output_shape, output)
    rows = _affine_rows(matrix, offset, len(input.shape), len(shape))
    return _transform(input, rows, shape, output, options)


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
    options, shape = _options(input, order, mode, cval, prefilter), tuple(input.shape)
    offsets = [-step for step in _each_axis("shift", shift, len(shape))]
    return _transform(input, _diagonal([1.0] * len(shape), offsets), shape, output, options)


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
    options, sizes = _options(input, order, mode, cval, prefilter), tuple(input.shape)
    factors = per_axis("zoom", zoom, len(sizes))
    shape = _shape(input, [round(n * z) for n, z in zip(sizes, factors, strict=True)], None)
    if grid_mode and mode in ("constant", "wrap"):
        warnings.warn(
            f"It is recommended to use mode 'grid-{mode}' with grid_mode, since the outermost "
            f"outputs lie beyond the centres, where {mode!r} is not continuous",
            stacklevel=3,
        )
    less = 0 if grid_mode else 1
    scales = [
        (n - less) / (m - less) if m > less else 1.0 for n, m in zip(sizes, shape, strict=True)
    ]
    offsets = [(scale - 1) / 2 if grid_mode else 0.0 for scale in scales]
    return _transform(input, _diagonal(scales, offsets), shape, output, options)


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
    shape, listed = list(input.shape), tuple(axes)
    ndim = len(shape)
    plane = sorted({axis % ndim for axis in listed if axis in range(-ndim, ndim)})
    if len(listed) != 2 or len(plane) != 2:
        raise ValueError(f"axes is {axes!r}; give two different axes of an input that has {ndim}")
    y, x = map(operator.index, plane)
    cosine, sine = cosine_and_sine(_each_axis("angle", angle, 1)[0])
    height, width = shape[y], shape[x]
    if reshape:
        shape[y] = int(height * abs(cosine) + width * abs(sine) + 0.5)
        shape[x] = int(height * abs(sine) + width * abs(cosine) + 0.5)
    middle_y, middle_x = (shape[y] - 1) / 2, (shape[x] - 1) / 2
    rows = _diagonal([1.0] * ndim, [0.0] * ndim)
    rows[y][y], rows[y][x], rows[x][y], rows[x][x] = cosine, sine, -sine, cosine
    rows[y][-1] = (height - 1) / 2 - (cosine * middle_y + sine * middle_x)
    rows[x][-1] = (width - 1) / 2 - (cosine * middle_x - sine * middle_y)
    options = _options(input, order, mode, cval, prefilter)
    return _transform(input, rows, tuple(shape), output, options, (y, x))


@functools.cache
def _taps(filter: str, dtype: str) -> Array:
    if filter in _FILTERS[:2]:
        return np.ones(1)
    return np.frombuffer(_core.spline_taps(Call(None, "cpu"), filter, dtype))


def _coefficients(
    input: Array, filter: str, axes: Sequence[int], output: Output, mode: str
) -> Array:
    rule, dtype = boundary(mode, _PREFILTER_RULES), output_dtype(output, dtype_of(input))
    taps, count = _taps(filter, _working_dtype(dtype_of(input), dtype)), len(axes)
    placing = Placing(tuple(axes), (rule,) * count, (len(taps) // 2,) * count)
    return by_factors(input, (taps,) * count, output if is_array(output) else dtype, placing, 0)


@traceable
def spline_filter1d(
    input: Array, order: int = 3, axis: int = -1, output: Output = np.float64, mode: str = "mirror"
) -> Array:
    """The coefficients, along one axis, of the B-spline that passes through the cells.

    >>> gw.ndimage.spline_filter1d([0.0, 6.0, 0.0]).round(9)
    array([-6., 12., -6.])
    """
    input = as_array(input)
    return _coefficients(input, _filter(order), [one_axis(axis, len(input.shape))], output, mode)


@traceable
def spline_filter(
    input: Array, order: int = 3, output: Output = np.float64, mode: str = "mirror"
) -> Array:
    """`spline_filter1d` along every axis, for an `order` from 2. It suits `prefilter=False`.

    >>> gw.ndimage.spline_filter([[0.0, 6.0, 0.0]]).round(9)
    array([[-6., 12., -6.]])
    """
    input = as_array(input)
    return _coefficients(input, _filter(order, 2), range(len(input.shape)), output, mode)
