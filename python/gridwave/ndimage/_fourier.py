"""Filters that multiply an array's Fourier transform. Their weights are formed on the host."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gridwave._libraries import HOST, library_of
from gridwave._tracing import traceable
from gridwave._types import Array
from gridwave.ndimage._arguments import (
    COMPLEX,
    Output,
    as_array,
    dtype_of,
    from_host,
    is_array,
    one_axis,
    output_dtype,
    per_axis,
    remembered,
    to_host,
)
from gridwave.ndimage._weights import stored

Lengths: TypeAlias = float | Sequence[float]
Lines: TypeAlias = list[NDArray[np.float64]]
# Weights, or two factors whose product they are: one for the first axis, and one for the others.
Weights: TypeAlias = tuple[NDArray[Any], ...]
# From each axis's frequencies, in cycles for each cell, times its length in cells.
Response: TypeAlias = Callable[[Lines], Weights]

_MOST_KEPT_CELLS = 1 << 12  # of a response that is worth keeping for the next call
_SLAB_CELLS = 1 << 14  # that are weighed at once, to stay in the L2 cache


def _outer(lines: Sequence[NDArray[Any]]) -> Weights:
    if len(lines) == 1 or math.prod(map(len, lines)) <= _MOST_KEPT_CELLS:
        return (reduce(np.multiply.outer, lines),)
    return lines[0].reshape(-1, *[1] * (len(lines) - 1)), reduce(np.multiply.outer, lines[1:])


def _gaussian(cycles: Lines) -> Weights:
    return _outer([np.exp(-2 * (np.pi * line) ** 2) for line in cycles])


def _box(cycles: Lines) -> Weights:
    return _outer([np.sinc(line) for line in cycles])


def _shift(cycles: Lines) -> Weights:
    return _outer([np.exp(-2j * np.pi * line) for line in cycles])


def _disk(y: NDArray[Any], x: NDArray[Any]) -> NDArray[Any]:
    """2 J1(r) / r, as a sum over the disk's chords. In the angle to a chord's end the midpoint rule
    is exact to rounding once it has a little over r / 4 nodes."""
    most = math.hypot(y[-1], x[-1])
    count = math.ceil(most / 4 + 3 * most ** (1 / 3)) + 6
    angles = (np.arange(count) + 0.5) * (np.pi / 2 / count)
    across = np.cos(np.outer(y, np.cos(angles))) * (2 / count * np.sin(angles) ** 2)
    disk: NDArray[Any] = across @ np.sinc(np.outer(np.sin(angles), x / np.pi))
    return disk


def _ball(*lines: NDArray[Any]) -> NDArray[Any]:
    squares = reduce(np.add.outer, [line**2 for line in lines])
    radii = np.sqrt(np.maximum(squares, 1e-4))
    ball: NDArray[Any] = 3 * (np.sin(radii) - radii * np.cos(radii)) / radii**3
    near = squares <= 1e-4  # where those terms cancel, and the series serves
    ball[near] = 1 - squares[near] / 10 + squares[near] ** 2 / 280
    return ball


def _ellipsoid(cycles: Lines) -> Weights:
    """It is even along each axis, so only the magnitudes of the frequencies are worked out."""
    if len(cycles) == 1:
        return _box(cycles)
    found = [np.unique(np.pi * abs(line), return_inverse=True) for line in cycles]
    response = (_disk if len(cycles) == 2 else _ball)(*(line for line, _ in found))
    for axis, (_, places) in reversed(list(enumerate(found))):
        response = response.take(places, axis)
    return (response,)


_RESPONSES: dict[str, Response] = {
    "gaussian": _gaussian,
    "box": _box,
    "shift": _shift,
    "ellipsoid": _ellipsoid,
}


def _respond(
    kind: str, shape: tuple[int, ...], lengths: tuple[float, ...], n: int, axis: int
) -> Weights:
    frequencies = [np.fft.fftfreq(size) for size in shape]
    if n >= 0:
        frequencies[axis] = np.arange(shape[axis]) / n
    return _RESPONSES[kind](
        [line * length for line, length in zip(frequencies, lengths, strict=True)]
    )


_respond_again = remembered(_respond)


def _apply_on_gpu(weights: Weights, input: Array, dtype: str) -> Array:
    """With the products of the input's own library."""
    first, *rest = (from_host(factor.astype(dtype), input) for factor in weights)
    with library_of(type(input)).keeping(dtype):
        products = input * first
        for factor in rest:
            products *= factor
    return products


def _apply(weights: Weights, values: NDArray[Any], products: NDArray[Any]) -> None:
    if len(weights) == 1:
        np.multiply(values, weights[0], out=products)
        return
    first, rest = weights
    alike = values.dtype == products.dtype and values.flags.c_contiguous
    if alike and values.dtype.kind == "c" and rest.dtype.kind == "f":  # to spare complex products
        values, products = values.view(values.real.dtype), products.view(values.real.dtype)
        rest = rest.repeat(2, -1)
    dtype = np.result_type(products, values, np.float32)
    first, rest = first.astype(dtype), rest.astype(dtype)
    step = max(_SLAB_CELLS // rest.size, 1)
    for start in range(0, len(values), step):
        slab = slice(start, start + step)
        np.multiply(values[slab] * rest, first[slab], out=products[slab])


def _multiply(
    kind: str, input: Array, name: str, given: Lengths, n: int, axis: int, output: Output
) -> Array:
    input = as_array(input)
    shape, usual = tuple(input.shape), dtype_of(input)
    if usual not in COMPLEX:
        usual = "complex128" if kind == "shift" else "float32" if usual == "float32" else "float64"
    dtype = output_dtype(output, usual)
    if dtype not in COMPLEX and "float" not in dtype:
        raise RuntimeError(f"output is {dtype}; the output type is not supported, use floats")
    axis, lengths = one_axis(axis, len(shape)), per_axis(name, given, len(shape))
    output = output if is_array(output) else None
    if 0 in shape:
        return from_host(np.empty(shape), input, output, dtype)
    kept = math.prod(shape if kind == "ellipsoid" else shape[1:] or shape) <= _MOST_KEPT_CELLS
    weights = (_respond_again if kept else _respond)(kind, shape, lengths, n, axis)
    on_gpu = library_of(type(input)).gpu(input) != HOST
    if on_gpu and kind != "ellipsoid" and dtype == usual == dtype_of(input):
        products = _apply_on_gpu(weights, input, dtype)
        return products if output is None else stored(products, output)
    products = np.empty(shape, usual if dtype == "bfloat16" else dtype)
    _apply(weights, to_host(input), products)
    return from_host(products, input, output, dtype)


@traceable
def fourier_gaussian(
    input: Array, sigma: Lengths, n: int = -1, axis: int = -1, output: Output = None
) -> Array:
    """Multiplies a transform by that of a Gaussian.

    If `n` is 0 or more, the input is the real transform of `n` cells along `axis`.
    """
    return _multiply("gaussian", input, "sigma", sigma, n, axis, output)


@traceable
def fourier_uniform(
    input: Array, size: Lengths, n: int = -1, axis: int = -1, output: Output = None
) -> Array:
    """Multiplies a transform by that of a box. `n` and `axis` are as for `fourier_gaussian`."""
    return _multiply("box", input, "size", size, n, axis, output)


@traceable
def fourier_ellipsoid(
    input: Array, size: Lengths, n: int = -1, axis: int = -1, output: Output = None
) -> Array:
    """As `fourier_uniform`, for the ellipsoid of 1 to 3 axes that fills the box."""
    input = as_array(input)
    if input.ndim > 3:
        raise NotImplementedError(f"input has {input.ndim} axes; an ellipsoid has 1, 2 or 3")
    return _multiply("ellipsoid", input, "size", size, n, axis, output)


@traceable
def fourier_shift(
    input: Array, shift: Lengths, n: int = -1, axis: int = -1, output: Output = None
) -> Array:
    """Multiplies a transform by that of a shift. `n` and `axis` are as for `fourier_gaussian`.

    >>> np.fft.ifft(gw.ndimage.fourier_shift(np.fft.fft([1, 2, 3]), 1)).real.round(9)
    array([3., 1., 2.])
    """
    return _multiply("shift", input, "shift", shift, n, axis, output)
