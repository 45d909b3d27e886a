"""The filters that call a Python function. They run on the host."""

import functools
import itertools
import math
import numbers
import operator
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gridwave._types import Array, Axes
from gridwave.ndimage._arguments import (
    BOUNDARIES,
    COMPLEX,
    Output,
    anchor,
    anchors,
    as_array,
    boundary,
    dtype_of,
    from_host,
    listed_axes,
    one_axis,
    per_axis,
    to_host,
)
from gridwave.ndimage._linear import Origins, place_window
from gridwave.ndimage._padded import margins, padded

_GATHERED_CELLS = 1 << 15  # of the windows that are copied out at once, to stay in the L2 cache
_FEW_CELLS = 27  # of a window; with more, sorting loses by the copy that sums and extremes gain by


def _real(input: Array) -> NDArray[Any]:
    if dtype_of(input) in COMPLEX:
        raise TypeError(f"input is {input.dtype}. Complex type not supported")
    return to_host(input)


def _call_on_each(
    function: Callable[..., Any],
    extras: Iterable[Any],
    keywords: Mapping[str, Any] | None,
    *rows: Iterable[Any],
) -> Iterator[Any]:
    """With no Python code between one call and the next."""
    if not callable(function):
        raise ValueError(f"function is {function!r}; give a Python callable")
    function = functools.partial(function, **keywords) if keywords else function
    return map(function, *rows, *map(itertools.repeat, extras))


def _batches(shape: Sequence[int], most: float) -> Iterator[Any]:
    """Boxes of at most `most` cells, 1 or more, that cover a shape in C order."""
    if math.prod(shape) <= most:
        yield ()
        return
    axis = next(i for i in range(len(shape)) if math.prod(shape[i + 1 :]) <= most)
    step = int(most // math.prod(shape[axis + 1 :]))
    for index in np.ndindex(*shape[:axis]):
        for start in range(0, shape[axis], step):
            yield *(slice(at, at + 1) for at in index), slice(start, start + step)


def _windows(
    values: NDArray[Any], sizes: Sequence[int], axes: Sequence[int], shape: Sequence[int]
) -> NDArray[Any]:
    """The window of each of the outputs, which have `shape`, along further axes."""
    if 0 in shape:
        return np.empty((*shape, *sizes), values.dtype)
    return sliding_window_view(values, tuple(sizes), tuple(axes))


def generic_filter(
    input: Array,
    function: Callable[..., float],
    size: int | Sequence[int] | None = None,
    footprint: Array = None,
    output: Output = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Origins = 0,
    extra_arguments: Iterable[Any] = (),
    extra_keywords: Mapping[str, Any] | None = None,
    *,
    axes: Axes = None,
) -> Array:
    """Calls `function(cells, *extras)` for each output, with its window's cells in float64.

    >>> gw.ndimage.generic_filter([1, 5, 2, 8], np.ptp, 3)
    array([4, 4, 6, 6])
    """
    input = as_array(input)
    values = _real(input)
    if footprint is not None and size is not None:
        warnings.warn("ignoring size because footprint is set", stacklevel=2)
    if footprint is None and size is None:
        raise RuntimeError("no footprint or filter size provided; give one of them")
    if footprint is None:
        footprint = np.ones(per_axis("size", size, len(listed_axes(axes, values.ndim))), bool)
    cells = to_host(footprint, "footprint").astype(bool)
    placing = place_window("footprint", values.ndim, axes, cells.shape, mode, origin)
    widths = margins(values.ndim, placing.axes, cells.shape, placing.anchors)
    whole = padded(values, widths, boundary(mode), cval, np.float64)
    windows = _windows(whole, cells.shape, placing.axes, values.shape)
    results = np.empty(values.shape)
    for box in _batches(values.shape, max(_GATHERED_CELLS // cells.size, 1)):
        part = results[*box, ...]
        rows = np.array(windows[*box, ...]).reshape(part.size, cells.size)
        rows = rows if cells.all() else rows.take(np.flatnonzero(cells), 1)
        each = _call_on_each(function, extra_arguments, extra_keywords, rows)
        part[...] = np.fromiter(each, np.float64, part.size).reshape(part.shape)
    return from_host(results, input, output, dtype_of(input))


def generic_filter1d(
    input: Array,
    function: Callable[..., Any],
    filter_size: int,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
    extra_arguments: Iterable[Any] = (),
    extra_keywords: Mapping[str, Any] | None = None,
) -> Array:
    """Calls `function(line, results, *extras)` for each line along `axis`, in float64.

    The line is padded by `filter_size - 1` cells in all, and the function writes its results.
    """
    input = as_array(input)
    values = _real(input)
    if filter_size < 1:
        raise RuntimeError(f"invalid filter size: filter_size is {filter_size}; use 1 or more")
    last, axis = values.ndim - 1, one_axis(axis, values.ndim)
    order = *range(axis), *range(axis + 1, last + 1), axis
    lines = values.transpose(order)
    widths = margins(values.ndim, [last], [filter_size], [anchor(origin, filter_size)])
    rule, dtype = boundary(mode), dtype_of(input)
    results = np.empty(lines.shape, dtype if output is None and dtype == "float32" else np.float64)
    for box in _batches(lines.shape[:last], max(_GATHERED_CELLS // max(lines.shape[last], 1), 1)):
        longer = padded(lines[box], widths, rule, cval, np.float64)
        part = np.zeros(results[box].shape)
        if part.size:
            rows = (array.reshape(-1, array.shape[last]) for array in (longer, part))
            deque(_call_on_each(function, extra_arguments, extra_keywords, *rows), 0)
        results[box] = part
    back = results.transpose(*range(axis), last, *range(axis, last))
    return from_host(np.ascontiguousarray(back), input, output, dtype)


# ---- vectorized_filter, which raises ValueError for every bad argument ----


def _integers(name: str, given: Any, kind: str = "integers") -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, given if np.ndim(given) else (given,)))
    except TypeError:
        raise ValueError(f"{name} is {given!r}. All elements of `{name}` must be {kind}.") from None


def _window_shape(
    ndim: int, size: Any, footprint: Array, axes: Axes
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The window's sizes, and the axes that they lie along."""
    if size is None and footprint is None:
        raise ValueError("Either `size` or `footprint` must be provided.")
    if size is not None and footprint is not None:
        raise ValueError("Either `size` or `footprint` may be provided, not both.")
    count = ndim if axes is None else np.size(axes)
    if count > ndim:
        raise ValueError(f"axes is {axes}. The length of `axes` may not exceed ndim, {ndim}.")
    sizes = footprint.shape if size is None else _integers("size", size, "positive integers")
    if min(sizes, default=1) < 1:
        raise ValueError(f"the size is {sizes}. All elements of `size` must be positive integers.")
    sizes = sizes * count if size is not None and np.ndim(size) == 0 else sizes
    if len(sizes) != count:
        raise ValueError(
            f"the window has shape {sizes}, for {count} axes; "
            "`axes` must be compatible with the dimensionality of the window"
        )
    return sizes, listed_axes(axes, ndim)


def _extended(
    values: NDArray[Any],
    sizes: tuple[int, ...],
    axes: tuple[int, ...],
    mode: str,
    cval: Any,
    origin: Origins | None,
) -> NDArray[Any]:
    origins = _integers("origin", 0 if origin is None else origin)
    if origin is not None and np.ndim(origin) and len(origins) != len(axes):
        raise ValueError(
            f"`origin` must be an integer or tuple of integers with length {len(axes)} here"
        )
    if mode != "valid" and mode not in BOUNDARIES:
        raise ValueError(f"mode is {mode!r}; `mode` must be one of valid, {', '.join(BOUNDARIES)}")
    if mode == "valid" and any(origins):
        raise ValueError("`mode='valid'` is incompatible with use of `origin`.")
    if cval is not None and BOUNDARIES.get(mode) != "constant":
        raise ValueError("Use of `cval` is compatible only with `mode='constant'`.")
    fill = to_host(0 if cval is None else cval, "cval")
    if fill.dtype.kind not in "biufc":
        raise ValueError(f"cval is {cval!r}; `cval` must include only numbers.")
    if mode == "valid":
        return values
    at = anchors(origins if len(origins) == len(axes) else origins[0], sizes)
    return padded(values, margins(values.ndim, axes, sizes, at), boundary(mode), fill)


def _in_planes(windows: NDArray[Any], count: int) -> NDArray[Any]:
    """A copy whose last `count` axes are the slowest in memory. NumPy then reduces along them by
    whole planes, ten times as fast as by a few cells at a time."""
    axes, rest = range(windows.ndim), windows.ndim - count
    planes = windows.transpose(*axes[rest:], *axes[:rest]).copy()
    return planes.transpose(*axes[count:], *axes[:count])


def vectorized_filter(
    input: Array,
    function: Callable[..., Array],
    *,
    size: int | Sequence[int] | None = None,
    footprint: Array = None,
    output: Array = None,
    mode: str = "reflect",
    cval: Any = None,
    origin: Origins | None = None,
    axes: Axes = None,
    batch_memory: float = 1 << 30,
) -> Array:
    """Calls `function(windows, axis=...)` on many windows at once, to reduce them along `axis`.

    The windows keep the input's type and library, and take at most `batch_memory` bytes. With
    `mode="valid"` nothing is padded, and the result shrinks.

    >>> gw.ndimage.vectorized_filter([1.0, np.nan, 5.0, 7.0], np.nanmean, size=3)
    array([1.        , 3.        , 6.        , 6.33333333])
    """
    input = as_array(input)
    values = to_host(input)
    if not callable(function):
        raise ValueError(f"function is {function!r}; `function` must be a callable.")
    if not (isinstance(batch_memory, numbers.Real) and batch_memory > 0):
        raise ValueError(f"it is {batch_memory!r}, but `batch_memory` must be positive number.")
    cells = None if footprint is None else to_host(footprint, "footprint").astype(bool)
    sizes, along = _window_shape(values.ndim, size, cells, axes)
    whole = _extended(values, sizes, along, mode, cval, origin)
    lost = margins(values.ndim, along, sizes, [0] * len(along))
    shape = [length - after for length, (_, after) in zip(whole.shape, lost, strict=True)]
    windows = _windows(whole, sizes, along, shape)
    window_bytes = math.prod(sizes) * values.itemsize
    if batch_memory < window_bytes:
        raise ValueError(
            f"one window has {window_bytes} bytes; "
            "`batch_memory` is insufficient for minimum chunk size."
        )
    # A window without axes has one for a footprint's cells all the same, which is not reduced.
    axis = tuple(range(-len(along), 0)) if cells is None or not along else -1
    results = None
    for box in _batches(shape, batch_memory / window_bytes):
        batch = windows[*box, ...] if cells is None else windows[*box, ..., cells]
        if cells is None and type(input) is np.ndarray and math.prod(sizes) <= _FEW_CELLS:
            batch = _in_planes(batch, len(sizes))
        part = function(
            from_host(batch, input, None, None if batch.dtype == input.dtype else dtype_of(input)),
            axis=axis,
        )
        if not box and output is None:
            return as_array(part)
        part = to_host(part, "the function's result")
        if not box:
            return from_host(part, input, output)
        if results is None:
            results = np.empty((*shape, *part.shape[len(shape) :]), part.dtype)
        results[box] = part
    assert results is not None
    return from_host(results, input, output)
