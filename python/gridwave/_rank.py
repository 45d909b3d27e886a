"""Rank filters and morphology."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from gridwave import _core, _dask
from gridwave._call import Call
from gridwave._family import member
from gridwave._tracing import traceable
from gridwave._types import Array, Axes, Boundary, DType, Stream

# A size, one for each axis, or an array whose non-zero cells count.
Window: TypeAlias = int | Sequence[int] | Array
Anchor: TypeAlias = int | Sequence[int] | None

# The values of gw_rank_kind.
_MEDIAN, NTH, _ERODE, _DILATE, _OPENING, _CLOSING, _TOP_HAT = range(7)


def _sort_window(window: Window) -> tuple[Array, Any, Any]:
    """The window as its cells, one size or several sizes; the other two are None."""
    if isinstance(window, int):
        return None, window, None
    if isinstance(window, tuple | list):
        cells = any(isinstance(x, bool | np.bool_) or np.ndim(x) for x in window)
        return (window, None, None) if cells else (None, None, window)
    if window is None:
        raise TypeError("window is None; give a size, or an array whose non-zero cells count")
    return (window, None, None) if np.ndim(window) else (None, window, None)


def _lazily(kind: int, a: Array, window: Window, n: int, keywords: dict[str, Any]) -> Array:
    cells, size, sizes = _sort_window(window)
    if cells is not None:
        window = Call(None).host("window", cells)
        sizes = window.shape

    def function(block: Array, **given: Any) -> Array:
        return _filter(kind, block, window, n, **given)

    def halos(count: int) -> list[int]:
        steps = 1 if kind <= NTH else n if kind <= _DILATE else 2 * n
        sides = np.broadcast_to(size if sizes is None else sizes, count).tolist()
        centred = keywords["anchor"] is None
        return [steps * (side // 2 if centred else side - 1) for side in sides]

    usual = min(a.ndim, 2) if sizes is None else len(sizes)
    return _dask.overlapped(function, a, usual, halos, keywords)


def _filter(
    kind: int,
    a: Array,
    window: Window,
    n: int,
    axes: Axes,
    boundary: Boundary,
    fill: float,
    anchor: Anchor,
    nan: str,
    dtype: DType,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
    progress: Callable[[float], object] | None = None,
) -> Array:
    if _dask.is_lazy(a):
        keywords = dict(locals())
        for name in "kind", "a", "window", "n":
            del keywords[name]
        return _lazily(kind, a, window, n, keywords)
    call = Call(a, device, threads, stream, progress)
    source = call.input("a", a)
    cells, size, sizes = _sort_window(window)
    table = None if cells is None else call.table("window", cells)
    result, target = call.output(source.shape, source.dtype, dtype, out)
    options = target.dtype, kind, n, axes, boundary, fill, anchor, nan, None
    plan = call.plan(_core.rank_plan, source, table, size, sizes, *options)
    _core.rank_run(call, plan, source, target)
    return result


@traceable
def median(
    a: Array,
    window: Window,
    *,
    axes: Axes = None,
    boundary: Boundary = "clamp",
    fill: float = 0,
    anchor: Anchor = None,
    nan: str = "propagate",
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
    progress: Callable[[float], object] | None = None,
) -> Array:
    """The value of rank `n // 2` among the n in each cell's window, in the type of `a`.

    window
        A size for the last two axes, or for each of `axes`; a tuple or list of sizes for the last
        ones; or an array of 1 to 3 axes whose non-zero cells count, such as `gw.kernels.disk(7)`.
    axes
        One for each axis of the window. The others are layers.
    boundary, fill
        "constant" (`fill`), "clamp", "wrap", "symmetric" or "reflect101"; one, or one per axis.
    anchor
        The window's index that lies over the output. The default is `size // 2`.
    nan
        "propagate" gives NaN where the window holds one. "omit" uses the other values.

    >>> gw.median(np.array([1, 2, 90, 4, 5], "uint8"), 3)
    array([1, 2, 4, 5, 5], dtype=uint8)
    """
    options = axes, boundary, fill, anchor, nan, dtype, out, device, threads, stream, progress
    return _filter(_MEDIAN, a, window, 0, *options)


@traceable
def rank(
    a: Array,
    window: Window,
    rank: int,
    *,
    axes: Axes = None,
    boundary: Boundary = "clamp",
    fill: float = 0,
    anchor: Anchor = None,
    nan: str = "propagate",
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
    progress: Callable[[float], object] | None = None,
) -> Array:
    """The value of a rank in each window: 0 is the least, and -1 the greatest.

    It takes the arguments of `median`, but for `nan="omit"`.

    >>> gw.rank([5, 1, 4, 2, 3], 5, -2)
    array([5, 5, 4, 3, 3])
    """
    options = axes, boundary, fill, anchor, nan, dtype, out, device, threads, stream, progress
    return _filter(NTH, a, window, rank, *options)


def _morphology(
    kind: int,
    /,
    a: Array,
    window: Window,
    iterations: int = 1,
    *,
    axes: Axes = None,
    boundary: Boundary = "clamp",
    fill: float = 0,
    anchor: Anchor = None,
    nan: str = "propagate",
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
    progress: Callable[[float], object] | None = None,
) -> Array:
    options = axes, boundary, fill, anchor, nan, dtype, out, device, threads, stream, progress
    return _filter(kind, a, window, iterations, *options)


erode = member(
    _morphology,
    _ERODE,
    "erode",
    """The least value in each window, `iterations` times over, with the arguments of `median`.

    >>> gw.erode([5, 1, 4, 2, 3], 3)
    array([1, 1, 1, 2, 2])
    """,
)

dilate = member(
    _morphology,
    _DILATE,
    "dilate",
    """The greatest value in each mirrored window, with the arguments of `erode`.

    >>> gw.dilate([0, 0, 0, 7, 0, 0, 0], 3, iterations=2)
    array([0, 7, 7, 7, 7, 7, 0])
    """,
)

opening = member(
    _morphology,
    _OPENING,
    "opening",
    """`erode`, then `dilate`: removes what is bright and too small to hold the window.

    >>> gw.opening([0, 9, 0, 5, 5, 5, 0], 3)
    array([0, 0, 0, 5, 5, 5, 0])
    """,
)

closing = member(
    _morphology,
    _CLOSING,
    "closing",
    """`dilate`, then `erode`: fills what is dark and too small to hold the window.

    >>> gw.closing([5, 0, 5, 1, 1, 1, 5], 3)
    array([5, 5, 5, 1, 1, 1, 5])
    """,
)

top_hat = member(
    _morphology,
    _TOP_HAT,
    "top_hat",
    """`a` less its `opening`: what is bright and small, without its background.

    The difference saturates to 0 and the type's maximum. For bool it is `a & ~opening`.

    >>> gw.top_hat([2, 9, 2, 5, 5, 5, 2], 3)
    array([0, 7, 0, 0, 0, 0, 0])
    """,
)
