"""Contrast adjustments, which map each layer's values into 0..1."""

from collections.abc import Callable, Sequence

from gridwave import _core, _dask
from gridwave._call import Call
from gridwave._histogram import optional
from gridwave._libraries import HOST
from gridwave._tracing import traceable
from gridwave._types import Array, Axes, DType, Stream

_STRETCH, _EQUALIZE, _BINARIZE = range(3)  # gw_contrast_kind


def _adjust(
    call: Call,
    kind: int,
    a: Array,
    axes: Axes,
    mask: Array,
    dtype: DType,
    out: Array,
    low: float = 0,
    high: float = 0,
) -> Array:
    source = call.input("a", a)
    result, target = call.output(source.shape, source.result_dtype, dtype, out)
    if call.gpu == HOST:  # a kept plan would hold memory and save no time
        plan = _core.contrast_plan(call, source, kind, axes)
    else:
        plan = call.plan(_core.contrast_plan, source, kind, axes)
    _core.contrast_run(call, plan, source, optional(call, "mask", mask), low, high, target)
    return result


@traceable
def stretch(
    a: Array,
    low: float = 0.5,
    high: float = 99.5,
    *,
    axes: Axes = None,
    mask: Array = None,
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
) -> Array:
    """Maps each layer's `low` and `high` percentiles to 0 and 1, and clips the rest.

    The percentiles are exact ("inverted_cdf") over the finite values where `mask` is true, so an
    outlier has no effect. NaN stays NaN.

    >>> gw.stretch([10.0, 20.0, 30.0, 1e9], 25, 75)
    array([0. , 0.5, 1. , 1. ])
    """
    call = Call(a, device, threads, stream)
    return _adjust(call, _STRETCH, a, axes, mask, dtype, out, low, high)


@traceable
def equalize(
    a: Array,
    *,
    axes: Axes = None,
    mask: Array = None,
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
) -> Array:
    """Maps each value to the share of its layer's values that are no greater.

    The shares are exact for every type, over the values where `mask` is true. NaN stays NaN.

    >>> gw.equalize([7.0, 1e9, 7.0, -2.0])
    array([0.75, 1.  , 0.75, 0.25])
    """
    call = Call(a, device, threads, stream)
    return _adjust(call, _EQUALIZE, a, axes, mask, dtype, out)


@traceable
def binarize(
    a: Array,
    *,
    axes: Axes = None,
    mask: Array = None,
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
) -> Array:
    """Gives 1 where a value is above its layer's Otsu threshold, and 0 elsewhere.

    >>> gw.binarize([1, 50, 3, 52], dtype=bool)
    array([False,  True, False,  True])
    """
    call = Call(a, device, threads, stream)
    return _adjust(call, _BINARIZE, a, axes, mask, dtype, out)


@traceable
def clahe(
    a: Array,
    tiles: int | Sequence[int] = 8,
    clip: float = 2.0,
    *,
    bins: int | None = None,
    axes: Axes = None,
    mask: Array = None,
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
    progress: Callable[[float], object] | None = None,
) -> Array:
    """Contrast-limited adaptive histogram equalisation into 0..1, as OpenCV defines it.

    `axes` are 1 to 3, by default the last 2. `tiles` counts the tiles along each, as one number or
    one for each axis. No bin of a tile's histogram keeps more than `clip` times the bins' mean; 0
    sets no limit. The 256 `bins` span the type's range if it has 8 bits or no more values than
    bins, and otherwise each layer's finite values. NaN stays NaN, and neither it nor a value where
    `mask` is false is counted.

    >>> gw.clahe([[10.0, 11.0], [12.0, 900.0]], tiles=1, clip=0)
    array([[0.75, 0.75],
           [0.75, 1.  ]])
    """
    if _dask.is_lazy(a):
        return _dask.by_layers(clahe, **locals())
    call = Call(a, device, threads, stream, progress)
    source = call.input("a", a)
    plan = call.plan(_core.clahe_plan, source, tiles, clip, bins, axes)
    result, target = call.output(source.shape, source.result_dtype, dtype, out)
    _core.clahe_run(call, plan, source, optional(call, "mask", mask), target)
    return result
