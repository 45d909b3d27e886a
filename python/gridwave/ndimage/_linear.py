"""Correlation and smoothing."""

import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.polynomial.hermite_e import hermeval

from gridwave import _smooth
from gridwave._tracing import traceable
from gridwave._types import Array, Axes
from gridwave.ndimage._arguments import (
    Output,
    anchor,
    anchors,
    as_array,
    boundaries,
    boundary,
    listed_axes,
    one_axis,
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
)

Modes: TypeAlias = str | Sequence[str]
Origins: TypeAlias = int | Sequence[int]
Sigmas: TypeAlias = float | Sequence[float]
_Factors: TypeAlias = tuple[list[Array], Placing]

_NO_SIGMA = 1e-15  # and below, for which SciPy leaves an axis alone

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
