"""Correlation, smoothing and derivatives."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial, reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.polynomial.hermite_e import hermeval

from gridwave import _smooth
from gridwave._libraries import NUMPY, library_of
from gridwave._tracing import is_traced, traceable
from gridwave._types import Array, Axes
from gridwave.ndimage._arguments import (
    MOST_AXES,
    Output,
    anchor,
    anchors,
    as_array,
    boundaries,
    boundary,
    dtype_of,
    is_array,
    listed_axes,
    one_axis,
    output_dtype,
    per_axis,
    remembered,
)
from gridwave.ndimage._weights import (
    KEEPING_ZEROS,
    SKIPPING_ZEROS,
    Placing,
    by_factors,
    by_kernel,
    check_fill,
    stored,
)

Modes: TypeAlias = str | Sequence[str]
Origins: TypeAlias = int | Sequence[int]
Sigmas: TypeAlias = float | Sequence[float]
_Factors: TypeAlias = tuple[list[Array], Placing]

_NO_SIGMA = 1e-15  # and below, for which SciPy leaves an axis alone
_DIFFERENCE = np.array([-1.0, 0, 1])
_SECOND_DIFFERENCE = np.array([1.0, -2, 1])
_SOBEL = np.array([1.0, 2, 1])
_PREWITT = np.ones(3)

# ---- Given weights ----


@remembered
def place_window(
    name: str, ndim: int, axes: Axes, shape: tuple[int, ...], mode: str, origin: Origins
) -> Placing:
    """A window's axes rise. Its origins follow `axes` as listed, unless that lists them all."""
    listed = listed_axes(axes, ndim)
    if len(shape) != len(listed) or 0 in shape:
        raise RuntimeError(
            f"{name} has shape {shape}; {name}.ndim ({len(shape)}) must match "
            f"len(axes) ({len(listed)}), and no axis be empty"
        )
    if axes is not None and len(listed) < ndim:
        origins = sorted(zip(listed, per_axis("origin", origin, len(listed)), strict=True))
        origin = [own for _, own in origins]
    rising = listed if axes is None else tuple(sorted(listed))
    return Placing(rising, (boundary(mode),) * len(listed), anchors(origin, shape))


@remembered
def _place_line(ndim: int, axis: int, size: int, mode: str, origin: int) -> Placing:
    return Placing((one_axis(axis, ndim),), (boundary(mode),), (anchor(origin, size),))


def _along_axes(
    correlating: bool,
    input: Array,
    weights: Array,
    output: Output,
    mode: str,
    cval: Any,
    origin: Origins,
    axes: Axes,
) -> Array:
    input, weights = as_array(input), as_array(weights, "weights")
    placing = place_window("weights", input.ndim, axes, tuple(weights.shape), mode, origin)
    return by_kernel(input, weights, output, placing, cval, correlating, SKIPPING_ZEROS)


def _along_axis(
    correlating: bool,
    input: Array,
    weights: Array,
    axis: int,
    output: Output,
    mode: str,
    cval: Any,
    origin: int,
) -> Array:
    input, weights = as_array(input), as_array(weights, "weights")
    if weights.ndim != 1 or weights.shape[0] == 0:
        check_fill(input, cval)
        raise RuntimeError(f"weights has shape {tuple(weights.shape)}; give one axis, not empty")
    placing = _place_line(input.ndim, axis, weights.shape[0], mode, origin)
    return by_kernel(input, weights, output, placing, cval, correlating, KEEPING_ZEROS)


@traceable
def correlate(
    input: Array,
    weights: Array,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: Origins = 0,
    *,
    axes: Axes = None,
) -> Array:
    """Sums the cells around each one, times `weights`. A zero weight hides even a NaN.

    >>> gw.ndimage.correlate([[1, 2, 3], [4, 5, 6]], [[1, 0, -1]])
    array([[-1, -2, -1],
           [-1, -2, -1]])
    """
    return _along_axes(True, input, weights, output, mode, cval, origin, axes)


@traceable
def convolve(
    input: Array,
    weights: Array,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: Origins = 0,
    *,
    axes: Axes = None,
) -> Array:
    """`correlate` with the weights mirrored, and not conjugated."""
    return _along_axes(False, input, weights, output, mode, cval, origin, axes)


@traceable
def correlate1d(
    input: Array,
    weights: Array,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Array:
    """`correlate` along one axis. Here a NaN under a zero weight does spread."""
    return _along_axis(True, input, weights, axis, output, mode, cval, origin)


@traceable
def convolve1d(
    input: Array,
    weights: Array,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Array:
    """`correlate1d` with the weights mirrored, and not conjugated."""
    return _along_axis(False, input, weights, axis, output, mode, cval, origin)


# ---- Smoothing ----


@lru_cache(32, typed=True)
def _bell(sigma: float, order: int, truncate: float, radius: int | None) -> Array:
    """Taps to correlate with. A derivative is the bell times a Hermite polynomial."""
    reach = int(truncate * sigma + 0.5) if radius is None else radius
    if not isinstance(reach, int | np.integer) or reach < 0:
        raise ValueError(f"the radius is {reach}. Radius must be a nonnegative integer.")
    if operator.index(order) < 0:
        raise ValueError(f"order is {order}; order must be non-negative")
    taps = _smooth.bell(sigma, 0, reach / sigma)
    distances = np.arange(-reach, reach + 1) / sigma
    return taps * hermeval(distances, [0] * order + [sigma**-order])


@traceable
def gaussian_filter1d(
    input: Array,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Array:
    """`gaussian_filter` along one axis."""
    input, taps = as_array(input), _bell(float(sigma), order, float(truncate), radius)
    return by_factors(
        input, (taps,), output, _place_line(input.ndim, axis, len(taps), mode, 0), cval
    )


@remembered
def _bells(
    ndim: int, sigma: Sigmas, order: Any, mode: Modes, truncate: float, radius: Any, axes: Axes
) -> _Factors:
    listed = listed_axes(axes, ndim)
    count = len(listed)
    sigmas, orders = per_axis("sigma", sigma, count), per_axis("order", order, count)
    radii, rules = per_axis("radius", radius, count), boundaries(mode, count)
    kept = [i for i in range(count) if sigmas[i] > _NO_SIGMA]
    factors = [_bell(float(sigmas[i]), orders[i], float(truncate), radii[i]) for i in kept]
    if len(kept) < count:
        listed, rules = tuple(listed[i] for i in kept), tuple(rules[i] for i in kept)
    middles = tuple([len(factor) // 2 for factor in factors])
    return factors, Placing(listed, rules, middles)


@traceable
def gaussian_filter(
    input: Array,
    sigma: Sigmas,
    order: int | Sequence[int] = 0,
    output: Output = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | Sequence[int] | None = None,
    axes: Axes = None,
) -> Array:
    """Smooths with a Gaussian, or takes its derivatives of any `order`.

    The taps reach `radius` cells each way, by default `truncate` times `sigma`.

    >>> gw.ndimage.gaussian_filter(np.array([0, 0, 200, 0, 0], np.uint8), 1)
    array([11, 48, 79, 48, 11], dtype=uint8)
    """
    input = as_array(input)
    factors, placing = _bells(input.ndim, sigma, order, mode, truncate, radius, axes)
    return by_factors(input, factors, output, placing, cval)


@traceable
def uniform_filter1d(
    input: Array,
    size: int,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Array:
    """`uniform_filter` along one axis."""
    input, size = as_array(input), operator.index(size)
    if size < 1:
        raise RuntimeError(f"incorrect filter size: size is {size}; it must be 1 or more")
    placing = _place_line(input.ndim, axis, size, mode, origin)
    return by_factors(input, (_smooth.flat(size),), output, placing, cval)


@remembered
def _flats(ndim: int, size: Any, mode: Modes, origin: Origins, axes: Axes) -> _Factors:
    listed = listed_axes(axes, ndim)
    count = len(listed)
    sizes, origins = per_axis("size", size, count), per_axis("origin", origin, count)
    rules = boundaries(mode, count)
    kept = [i for i in range(count) if sizes[i] > 1]
    if len(kept) < count:
        listed, rules = tuple(listed[i] for i in kept), tuple(rules[i] for i in kept)
    placing = Placing(listed, rules, tuple([anchor(origins[i], int(sizes[i])) for i in kept]))
    return [_smooth.flat(int(sizes[i])) for i in kept], placing


@traceable
def uniform_filter(
    input: Array,
    size: int | Sequence[int] = 3,
    output: Output = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    origin: Origins = 0,
    *,
    axes: Axes = None,
) -> Array:
    """The mean over a box. Neither a NaN nor a huge value reaches past its window."""
    input = as_array(input)
    factors, placing = _flats(input.ndim, size, mode, origin, axes)
    return by_factors(input, factors, output, placing, cval)


# ---- Derivatives ----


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
        return stored(stored(total, "float64") ** 0.5, dtype) if whole else total**0.5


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

    def part(axis: int, own: str) -> Array:
        if not writes:
            return term(input, axis, dtype, own)
        room = library.empty(shape, dtype, input)
        found = term(input, axis, room, own)
        return room if found is None or found is room else stored(found, room)

    parts = map(part, listed, per_axis("mode", mode, len(listed)))
    if not getattr(input, "__array_ufunc__", None):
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
