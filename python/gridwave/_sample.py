"""Sampling at points, warps and resizing."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gridwave import _core, _dask
from gridwave._call import Call
from gridwave._core import View
from gridwave._tracing import is_traced, namespace, traceable
from gridwave._types import Array, Axes, Boundary, DType, Stream


@traceable
def sample(
    a: Array,
    coords: Array,
    *,
    axes: Axes = None,
    filter: str = "linear",
    boundary: Boundary = "constant",
    fill: complex = 0,
    mode: str | None = None,
    prefilter: bool = True,
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
) -> Array:
    """The values of `a` at `coords`, of shape (n, points...): 1 for lines, up to 3 for volumes.

    The result has shape (layers..., points...). Pixel centres are at integers, and a non-finite
    coordinate gives `fill`.

    axes
        One for each coordinate; by default the last ones. The others are layers.
    filter
        "nearest", "linear", "cubic" (Catmull-Rom), "lanczos3", or "spline2" to "spline5": the
        interpolating B-spline of `a` as its boundary rule extends it.
    boundary, fill
        "constant" (`fill`), "clamp", "wrap", "symmetric" or "reflect101"; one, or one per axis.
    mode
        One of the modes of `scipy.ndimage`, in place of `boundary`. Integer results then round as
        SciPy's do.
    prefilter
        False if `a` holds a spline's coefficients already.

    >>> gw.sample([[0.0, 10.0], [20.0, 30.0]], [[0, 0.5], [0.25, 1]])
    array([ 2.5, 20. ])
    """
    if _dask.is_lazy(a):
        return _dask.sample(sample, **locals())
    call = Call(a, device, threads, stream)
    source, points = call.input("a", a), call.input("coords", coords)
    shape = _core.sample_shape(call, source, points, axes)
    options = axes, filter, boundary, fill, mode, prefilter
    plan = call.plan(_core.sample_plan, source, points.shape, *options)
    result, target = call.output(shape, source.result_dtype, dtype, out)
    _core.sample_run(call, plan, source, points, target)
    return result


def _fit(
    a: Array, matrix: Array, shape: str, axes: Axes, stream: Stream
) -> tuple[Array, tuple[int, ...]]:
    """The matrices and sizes of the box that holds all of `a`."""
    if shape != "fit":
        raise ValueError(f"shape is {shape!r}; give 2 or 3 sizes, or 'fit'")
    if _dask.is_lazy(a):
        a, stream = _dask.stand_in(a), None
    call = Call(a, None, None, stream)
    entries = call.input("matrix", matrix)
    fitted = np.empty(entries.shape)
    return fitted, _core.warp_fit(call, call.input("a", a), entries, axes, View("matrix", fitted))


@traceable
def warp(
    a: Array,
    matrix: Array,
    *,
    shape: Sequence[int] | str | None = None,
    axes: Axes = None,
    filter: str = "linear",
    boundary: Boundary = "constant",
    fill: complex = 0,
    mode: str | None = None,
    prefilter: bool = True,
    return_mask: bool = False,
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
) -> Array:
    """Samples `a` where `matrix` sends each output cell, with the options of `sample`.

    matrix
        Maps output (y, x, 1) to input (y, x): 2x3, or projective 3x3. For volumes it is 3x4 or
        4x4, and for lines 1x2. Leading axes give one matrix per layer, and broadcast to the layers'
        shape. One on the GPU of `a` is not read back, and gives `fill` if it is not finite.
    shape
        The output's sizes along `axes`; by default the input's. "fit" gives the smallest box of
        output cells that holds all of the input, wherever that box starts.
    return_mask
        Returns `(result, mask)`. The mask has the result's shape, and is true where the position
        lies within the outermost pixel centres.

    >>> gw.warp([[0.0, 10.0, 20.0]], [[1, 0, 0], [0, 0.5, 0]], shape=(1, 5))
    array([[ 0.,  5., 10., 15., 20.]])
    """
    if isinstance(shape, str):
        matrix, shape = _fit(a, matrix, shape, axes, stream)
    if _dask.is_lazy(a):
        return _dask.warp(warp, "matrix", 2, **locals())
    call = Call(a, device, threads, stream)
    source, entries = call.input("a", a), call.input("matrix", matrix)
    whole = source.shape if shape is None else _core.warp_shape(call, source, axes, shape)
    if shape is not None and axes is None:  # so that the matrix is checked against `shape`
        axes = tuple(range(-len(shape), 0))
    options = axes, filter, boundary, fill, mode, prefilter
    plan = call.plan(_core.warp_plan, source, entries.shape or None, whole, *options)
    result, target = call.output(whole, source.result_dtype, dtype, out)
    mask, inside = call.output(whole, "bool") if return_mask else (None, None)
    _core.warp_run(call, plan, source, entries, target, inside)
    return (result, mask) if return_mask else result


def cosine_and_sine(degrees: Any) -> tuple[Any, Any]:
    """Of a number or a traced array. Whole quarter turns are exact."""
    if not is_traced(degrees):
        return _core.cosine_and_sine(Call(None, "cpu"), float(degrees))
    xp = namespace(degrees)
    quarters = xp.round(degrees / 90)
    rest = (degrees - 90 * quarters) * (math.pi / 180)
    c, s = (xp.round(function(quarters * (math.pi / 2))) for function in (xp.cos, xp.sin))
    return c * xp.cos(rest) - s * xp.sin(rest), s * xp.cos(rest) + c * xp.sin(rest)


@traceable
def rotate(
    a: Array,
    degrees: float,
    *,
    axes: Axes = None,
    filter: str = "linear",
    boundary: Boundary = "constant",
    fill: complex = 0,
    return_mask: bool = False,
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
) -> Array:
    """Turns each layer anticlockwise as displayed, about its centre, with the options of `warp`.

    >>> gw.rotate([[1.0, 2.0], [3.0, 4.0]], 90)
    array([[2., 4.],
           [1., 3.]])
    """
    if _dask.is_lazy(a):
        return _dask.warp(rotate, "degrees", 0, **locals())
    call = Call(a, device, threads, stream)
    source = call.input("a", a)
    whole = source.shape
    options = axes, filter, boundary, fill, None, True
    plan = call.plan(_core.warp_plan, source, (2, 3), whole or None, *options)
    result, target = call.output(whole, source.result_dtype, dtype, out)
    mask, inside = call.output(whole, "bool") if return_mask else (None, None)
    _core.rotate_run(call, plan, source, degrees, axes, target, inside)
    return (result, mask) if return_mask else result


@traceable
def shift(
    a: Array,
    offsets: Array,
    *,
    axes: Axes = None,
    filter: str = "linear",
    boundary: Boundary = "constant",
    fill: complex = 0,
    return_mask: bool = False,
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
) -> Array:
    """Moves the content by `offsets`, (dy, dx) or (dz, dy, dx), with the options of `warp`.

    Leading axes of `offsets` give one row per layer, and broadcast to the layers' shape.

    >>> gw.shift([[0.0, 8.0, 0.0, 0.0]], (0, 1.25))
    array([[0., 0., 6., 2.]])
    """
    if _dask.is_lazy(a):
        return _dask.warp(shift, "offsets", 1, **locals())
    call = Call(a, device, threads, stream)
    source, moves = call.input("a", a), call.input("offsets", offsets)
    options = axes, filter, boundary, fill, None, True
    plan = call.plan(_core.shift_plan, source, moves.shape or None, *options)
    result, target = call.output(source.shape, source.result_dtype, dtype, out)
    mask, inside = call.output(source.shape, "bool") if return_mask else (None, None)
    _core.warp_run(call, plan, source, moves, target, inside)
    return (result, mask) if return_mask else result


@traceable
def resize(
    a: Array,
    shape: Sequence[int],
    *,
    axes: Axes = None,
    filter: str = "linear",
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
) -> Array:
    """Scales to `shape`, 2 or 3 sizes along `axes`, aligning outer pixel edges and clamping.

    Along an axis that shrinks, "linear", "cubic" and "lanczos3" widen in proportion, so they do not
    alias. "area" is the mean over each output's footprint. "nearest" always returns values of the
    input, and "spline2" to "spline5" those of the interpolating B-spline.

    >>> gw.resize([[0.0, 8.0]], (1, 4))
    array([[0., 2., 6., 8.]])
    """
    if _dask.is_lazy(a):
        return _dask.resize(resize, **locals())
    call = Call(a, device, threads, stream)
    source = call.input("a", a)
    whole = _core.warp_shape(call, source, axes, shape)
    axes = tuple(range(-len(shape), 0)) if axes is None else axes
    plan = call.plan(_core.resize_plan, source, whole, axes, filter)
    result, target = call.output(whole, source.result_dtype, dtype, out)
    _core.resize_run(call, plan, source, target)
    return result
