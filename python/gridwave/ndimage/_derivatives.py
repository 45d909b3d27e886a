"""Edge filters, and the sums of derivatives over the axes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np

from gridwave._libraries import NUMPY, library_of
from gridwave._tracing import is_traced, traceable
from gridwave._types import Array, Axes
from gridwave.ndimage._arguments import (
    MOST_AXES,
    Output,
    as_array,
    boundaries,
    dtype_of,
    is_array,
    listed_axes,
    one_axis,
    output_dtype,
    per_axis,
    remembered,
)
from gridwave.ndimage._linear import Modes, Sigmas, correlate1d, gaussian_filter
from gridwave.ndimage._weights import (
    SKIPPING_ZEROS,
    Placing,
    by_factors,
    by_kernel,
    stored,
)

_DIFFERENCE = np.array([-1.0, 0, 1])
_SECOND_DIFFERENCE = np.array([1.0, -2, 1])
_SOBEL = np.array([1.0, 2, 1])
_PREWITT = np.ones(3)


@remembered
def _place_edges(ndim: int, axis: int, mode: Modes) -> Placing:
    first, rules = one_axis(axis, ndim), boundaries(mode, ndim)
    axes = first, *range(first), *range(first + 1, ndim)
    return Placing(axes, tuple([rules[i] for i in axes]), (1,) * ndim)


def _edges(
    smoothing: Array, input: Array, axis: int, output: Output, mode: Modes, cval: Any
) -> Array:
    input = as_array(input)
    ndim = input.ndim
    placing = _place_edges(ndim, axis, mode)
    return by_factors(input, [_DIFFERENCE] + [smoothing] * (ndim - 1), output, placing, cval)


@traceable
def prewitt(
    input: Array,
    axis: int = -1,
    output: Output = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
) -> Array:
    """The central difference along `axis`, weighted 1, 1, 1 along each other axis."""
    return _edges(_PREWITT, input, axis, output, mode, cval)


@traceable
def sobel(
    input: Array,
    axis: int = -1,
    output: Output = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
) -> Array:
    """The central difference along `axis`, weighted 1, 2, 1 along each other axis."""
    return _edges(_SOBEL, input, axis, output, mode, cval)


def _is_whole(dtype: str) -> bool:
    return dtype == "bool" or "int" in dtype


def _sum_in_place(parts: Iterator[Array], in_squares: bool) -> Array:
    """For NumPy and CuPy. The parts are overwritten."""
    total = next(parts)
    if in_squares:
        total *= total
    for part in parts:
        if in_squares:
            part *= part
        total += part
        del part  # so that the next may have its memory
    return np.sqrt(total, out=total, casting="unsafe") if in_squares else total


def _root(array: Array) -> Array:
    """On a GPU, JAX's 9.0 ** 0.5 is just short of 3."""
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__().sqrt(array)
    return array**0.5


def _sum_anew(parts: Iterable[Array], in_squares: bool, like: Array, dtype: str) -> Array:
    """Integers go through int64, which wraps to the same bits. PyTorch adds no uint16."""
    whole = _is_whole(dtype)
    total: Any = None
    keeping = partial(library_of(type(like)).keeping, "int64" if whole else dtype)
    for part in parts:
        with keeping():
            part = stored(part, "int64") if whole else part
            part = part * part if in_squares else part
            total = part if total is None else total + part
    total = stored(total, dtype) if whole else total
    if not in_squares:
        return total
    with keeping():
        return stored(_root(stored(total, "float64")), dtype) if whole else _root(total)


def _sum_over_axes(
    term: Callable[[Array, int, Output, str], Array],
    input: Array,
    output: Output,
    mode: Modes,
    axes: Axes,
    in_squares: bool,
) -> Array:
    """The sum of `term(input, axis, output, mode)`, or their length, in the output's type."""
    input = as_array(input)
    listed = listed_axes(axes, input.ndim)
    if not listed:
        return stored(input, output)
    dtype = output_dtype(output, dtype_of(input))

    library, shape = library_of(type(input)), tuple(input.shape)
    writes = library.mutable and not is_traced(input)
    in_place = bool(getattr(input, "__array_ufunc__", None))

    def part(axis: int, own: str) -> Array:
        if not writes:
            return term(input, axis, dtype, own)
        if in_place and not in_squares and axis != listed[0]:  # it is only read
            return term(input, axis, np.dtype(dtype), own)
        room = library.empty(shape, dtype, input)
        found = term(input, axis, room, own)
        return room if found is None or found is room else stored(found, room)

    parts = map(part, listed, per_axis("mode", mode, len(listed)))
    if not in_place:
        total = _sum_anew(parts, in_squares, input, dtype)
    elif in_squares and len(listed) > 1 and dtype.startswith("float") and library is not NUMPY:
        total = reduce(lambda a, b: np.hypot(a, b, out=a), parts)  # one launch for four
    else:
        total = _sum_in_place(parts, in_squares)
    return stored(total, output) if is_array(output) else total


def generic_laplace(
    input: Array,
    derivative2: Callable[..., Array],
    output: Output = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    extra_arguments: Iterable[Any] = (),
    extra_keywords: Mapping[str, Any] | None = None,
    *,
    axes: Axes = None,
) -> Array:
    """The sum over the axes of `derivative2(input, axis, output, mode, cval, *extras)`."""

    def term(*arguments: Any) -> Array:
        return derivative2(*arguments, cval, *extra_arguments, **(extra_keywords or {}))

    return _sum_over_axes(term, input, output, mode, axes, False)


def generic_gradient_magnitude(
    input: Array,
    derivative: Callable[..., Array],
    output: Output = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    extra_arguments: Iterable[Any] = (),
    extra_keywords: Mapping[str, Any] | None = None,
    *,
    axes: Axes = None,
) -> Array:
    """The length of the vector of `derivative(input, axis, output, mode, cval, *extras)`."""

    def term(*arguments: Any) -> Array:
        return derivative(*arguments, cval, *extra_arguments, **(extra_keywords or {}))

    return _sum_over_axes(term, input, output, mode, axes, True)


@lru_cache
def _star(ndim: int) -> Array:
    taps = np.zeros((3,) * ndim)
    for axis in range(ndim):
        taps[(1,) * axis + (slice(None),) + (1,) * (ndim - 1 - axis)] += _SECOND_DIFFERENCE
    return taps


@traceable
def laplace(
    input: Array,
    output: Output = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axes = None,
) -> Array:
    """The sum of the second differences along the axes."""
    input = as_array(input)
    listed = listed_axes(axes, input.ndim)
    count, given = len(listed), dtype_of(input)
    dtype = output_dtype(output, given)
    # One kernel serves, unless each difference has a fraction to lose in the output's type.
    truncates = _is_whole(dtype) and not (_is_whole(given) and cval.real % 1 == 0)
    if truncates or dtype == "bool" or not 1 <= count <= MOST_AXES:
        return _sum_over_axes(
            lambda a, axis, to, own: correlate1d(a, _SECOND_DIFFERENCE, axis, to, own, cval),
            *(input, output, mode, axes, False),
        )
    placing = Placing(listed, boundaries(mode, count), (1,) * count)
    placing = placing if axes is None else placing.only(np.argsort(listed).tolist())
    to = output if is_array(output) else dtype
    return by_kernel(input, _star(count), to, placing, cval, True, SKIPPING_ZEROS)


def _gaussian_terms(
    order: int,
    input: Array,
    sigma: Sigmas,
    output: Output,
    mode: Modes,
    cval: Any,
    axes: Axes,
    keywords: dict[str, Any],
) -> Array:
    input = as_array(input)
    listed = listed_axes(axes, input.ndim)

    # SciPy's gradient smooths along every axis, and a sigma for every axis is in their own order.
    everywhere = np.size(sigma) == input.ndim if np.ndim(sigma) else order == 1
    smoothed = range(input.ndim) if everywhere else listed
    along = dict(zip(smoothed, per_axis("sigma", sigma, len(smoothed)), strict=True))
    sigmas = [along.get(axis, 0) for axis in range(input.ndim)]

    def term(a: Array, axis: int, to: Output, own: str) -> Array:
        orders = [order * (other == axis) for other in range(a.ndim)]
        return gaussian_filter(a, sigmas, orders, to, own, cval, **keywords)

    return _sum_over_axes(term, input, output, mode, listed, order == 1)


@traceable
def gaussian_laplace(
    input: Array,
    sigma: Sigmas,
    output: Output = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axes = None,
    **kwargs: Any,
) -> Array:
    """The sum of a Gaussian's second derivatives. `kwargs` go to `gaussian_filter`."""
    return _gaussian_terms(2, input, sigma, output, mode, cval, axes, kwargs)


@traceable
def gaussian_gradient_magnitude(
    input: Array,
    sigma: Sigmas,
    output: Output = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axes = None,
    **kwargs: Any,
) -> Array:
    """The length of the vector of a Gaussian's first derivatives. See `gaussian_laplace`."""
    return _gaussian_terms(1, input, sigma, output, mode, cval, axes, kwargs)
