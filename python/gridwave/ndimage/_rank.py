"""The filters that pick a value from each window by its rank."""

import operator
from collections.abc import Callable

from gridwave._tracing import traceable
from gridwave._types import Array, Axes
from gridwave.ndimage._arguments import Output, as_array, one_axis
from gridwave.ndimage._windows import Mode, Origin, Size, begin_real, select, window_of


def _extreme(
    rank: int,
    input: Array,
    size: Size,
    footprint: Array,
    output: Output,
    mode: Mode,
    cval: float,
    origin: Origin,
    axes: Axes,
) -> Array:
    call, source, result, target = begin_real(input, output)
    window = window_of(source.ndim, size, footprint, mode, origin, axes, True)
    select(call, source, target, window, rank, cval)
    return result


def _ranked(
    choose: Callable[[int], int],
    input: Array,
    size: Size,
    footprint: Array,
    output: Output,
    mode: Mode,
    cval: float,
    origin: Origin,
    axes: Axes,
) -> Array:
    """`choose` gives the rank among so many values."""
    call, source, result, target = begin_real(input, output)
    window = window_of(source.ndim, size, footprint, mode, origin, axes)
    count = window.area
    rank = choose(count)
    if not -count <= rank < count:
        raise RuntimeError(f"rank is {rank}, which is not within a footprint of {count} cells")
    rank %= count
    select(call, source, target, window, -1 if rank == count - 1 else rank, cval)
    return result


def _along(rank: int, input: Array, size: int, axis: int, *options: Output) -> Array:
    input = as_array(input)
    if operator.index(size) < 1:
        raise RuntimeError(f"size is {size}; a filter's size must be 1 or more")
    output, mode, cval, origin = options
    axes = (one_axis(axis, input.ndim),)
    return _extreme(rank, input, size, None, output, mode, cval, origin, axes)


@traceable
def minimum_filter1d(
    input: Array,
    size: int,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> Array:
    """The least of `size` neighbouring values along an axis.

    >>> gw.ndimage.minimum_filter1d([5, 1, 4, 2, 3], 3)
    array([1, 1, 1, 2, 2])
    """
    return _along(0, input, size, axis, output, mode, cval, origin)


@traceable
def maximum_filter1d(
    input: Array,
    size: int,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> Array:
    """The greatest of `size` neighbouring values along an axis.

    >>> gw.ndimage.maximum_filter1d([5, 1, 4, 2, 3], 3)
    array([5, 5, 4, 4, 3])
    """
    return _along(-1, input, size, axis, output, mode, cval, origin)


@traceable
def minimum_filter(
    input: Array,
    size: Size = None,
    footprint: Array = None,
    output: Output = None,
    mode: Mode = "reflect",
    cval: float = 0.0,
    origin: Origin = 0,
    *,
    axes: Axes = None,
) -> Array:
    """The least value in a box of `size`, or under the non-zero cells of `footprint`.

    >>> gw.ndimage.minimum_filter([5, 1, 4, 2, 3], footprint=[1, 0, 1])
    array([1, 4, 1, 3, 2])
    """
    return _extreme(0, input, size, footprint, output, mode, cval, origin, axes)


@traceable
def maximum_filter(
    input: Array,
    size: Size = None,
    footprint: Array = None,
    output: Output = None,
    mode: Mode = "reflect",
    cval: float = 0.0,
    origin: Origin = 0,
    *,
    axes: Axes = None,
) -> Array:
    """The greatest value in a box of `size`, or under the non-zero cells of `footprint`.

    >>> gw.ndimage.maximum_filter([5, 1, 4, 2, 3], footprint=[1, 0, 1])
    array([5, 5, 2, 4, 3])
    """
    return _extreme(-1, input, size, footprint, output, mode, cval, origin, axes)


@traceable
def median_filter(
    input: Array,
    size: Size = None,
    footprint: Array = None,
    output: Output = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Origin = 0,
    *,
    axes: Axes = None,
) -> Array:
    """The value of rank `n // 2` among the n in a box of `size`, or under `footprint`.

    >>> gw.ndimage.median_filter([1, 2, 90, 4, 5], 3)
    array([1, 2, 4, 5, 5])
    """
    return _ranked(lambda n: n // 2, input, size, footprint, output, mode, cval, origin, axes)


@traceable
def rank_filter(
    input: Array,
    rank: int,
    size: Size = None,
    footprint: Array = None,
    output: Output = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Origin = 0,
    *,
    axes: Axes = None,
) -> Array:
    """The value of a rank in each window: 0 is the least, and -1 the greatest.

    >>> gw.ndimage.rank_filter([5, 1, 4, 2, 3], -2, 5)
    array([5, 4, 4, 3, 3])
    """
    wanted = operator.index(rank)
    return _ranked(lambda _: wanted, input, size, footprint, output, mode, cval, origin, axes)


@traceable
def percentile_filter(
    input: Array,
    percentile: float,
    size: Size = None,
    footprint: Array = None,
    output: Output = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Origin = 0,
    *,
    axes: Axes = None,
) -> Array:
    """The value with that percentage of each window below it. A negative one counts from 100.

    >>> gw.ndimage.percentile_filter([5, 1, 4, 2, 3], 20, 5)
    array([1, 2, 2, 2, 2])
    """
    if not -100 <= percentile <= 100:
        raise RuntimeError(f"percentile is {percentile}; it must be from -100 to 100")

    def choose(count: int) -> int:
        return min(int(count * (percentile + 100 * (percentile < 0)) / 100), count - 1)

    return _ranked(choose, input, size, footprint, output, mode, cval, origin, axes)
