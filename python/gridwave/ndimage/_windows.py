"""SciPy's sizes, footprints and origins as windows, and one rank taken over such a window."""

import math
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gridwave import _core
from gridwave._call import Call
from gridwave._core import View
from gridwave._rank import NTH
from gridwave._types import Array
from gridwave.ndimage._arguments import (
    COMPLEX,
    MOST_AXES,
    Output,
    anchors,
    apart,
    as_array,
    boundaries,
    boundary,
    cast,
    dtype_of,
    listed_axes,
    output_array,
    per_axis,
    remembered,
    to_host,
)
from gridwave.ndimage._padded import margins, padded

Size: TypeAlias = int | Sequence[int] | None
Origin: TypeAlias = int | Sequence[int]
Mode: TypeAlias = str | Sequence[str]

_INTEGERS = {
    name: (int(np.iinfo(name).min), int(np.iinfo(name).max))
    for name in (f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
}


class Window(NamedTuple):
    """Each tuple has an entry for each axis. Without `cells` it is a box."""

    axes: tuple[int, ...]
    sizes: tuple[int, ...]
    anchors: tuple[int, ...]
    rules: tuple[str, ...]
    cells: NDArray[np.bool_] | None = None
    offsets: NDArray[np.float64] | None = None  # added to the value under each cell

    @property
    def area(self) -> int:
        """The number of cells that count."""
        return math.prod(self.sizes) if self.cells is None else int(np.count_nonzero(self.cells))

    def tables(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> tuple[Any, Any]:
        """`cells` and `offsets` after the same change."""
        cells, offsets = self.cells, self.offsets
        return None if cells is None else change(cells), None if offsets is None else change(
            offsets
        )

    def along(self, kept: Sequence[int]) -> "Window":
        """Only these entries. Unless it is a box, it has size 1 along the others."""
        fields: list[Any] = [tuple(field[i] for i in kept) for field in self[:4]]
        return Window._make([*fields, *self.tables(lambda table: table.reshape(fields[1]))])

    def mirrored(self) -> "Window":
        """Reflected through the output's cell."""
        indices = tuple(size - 1 - at for size, at in zip(self.sizes, self.anchors, strict=True))
        return Window(self.axes, self.sizes, indices, self.rules, *self.tables(np.flip))


def real_input(input: Array) -> tuple[Call, View]:
    """A call, and the view of its input, which must not be complex."""
    input = as_array(input)
    if dtype_of(input) in COMPLEX:
        raise TypeError(f"input is {input.dtype}; complex numbers are not supported here")
    call = Call(input)
    return call, call.input("input", input)


def begin_real(input: Array, output: Output) -> tuple[Call, View, Array, View]:
    """`begin`, for an input that must not be complex."""
    call, source = real_input(input)
    result, target = output_array(call, output, source.shape, source.dtype)
    return call, apart(call, source, target) if result is output else source, result, target


def laid(
    ndim: int, listed: tuple[int, ...], sizes: tuple[int, ...], origin: Origin
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The axes and anchors of a footprint, whose own axes rise.

    The origins follow the axes as listed, unless all are listed.
    """
    if len(listed) < ndim:
        pairs = sorted(zip(listed, per_axis("origin", origin, len(listed)), strict=True))
        origin = [at for _, at in pairs]
    return tuple(sorted(listed)), anchors(origin, sizes)


def window_of(
    ndim: int,
    size: Size,
    footprint: Array,
    mode: Any,
    origin: Origin,
    axes: Any,
    separable: bool = False,
) -> Window:
    """A `separable` filter's box has a size and a mode for each of the axes as listed."""
    if footprint is not None:
        if size is not None:
            warnings.warn("ignoring size because footprint is set", stacklevel=5)
        size, footprint = None, to_host(footprint, "footprint")
    return _window(ndim, size, footprint, mode, origin, axes, separable)


@remembered
def _window(
    ndim: int, size: Size, footprint: Array, mode: Any, origin: Origin, axes: Any, separable: bool
) -> Window:
    listed = listed_axes(axes, ndim)
    count = len(listed)
    if footprint is not None:
        cells = footprint.astype(bool)
        if separable and cells.size and cells.all():
            return _window(ndim, cells.shape, None, mode, origin, axes, True)
        if cells.ndim != count:
            raise RuntimeError(f"footprint.ndim ({cells.ndim}) must match len(axes) ({count})")
        sizes = cells.shape
    elif size is None:
        raise RuntimeError("size and footprint are both None; give one of them")
    elif separable:
        sizes = tuple([max(int(side), 1) for side in per_axis("size", size, count)])
        return Window(listed, sizes, _box_anchors(origin, sizes), boundaries(mode, count))
    else:
        cells, sizes = None, tuple(map(operator.index, per_axis("size", size, count)))
        if min(sizes, default=1) < 1:
            raise RuntimeError(f"size is {size!r}; each side must be 1 or more")
    rising, indices = laid(ndim, listed, sizes, origin)
    return Window(rising, sizes, indices, (boundary(mode),) * count, cells)


def _box_anchors(origin: Origin, sizes: tuple[int, ...]) -> tuple[int, ...]:
    """An axis that is not filtered may have any origin."""
    if type(origin) is int and origin == 0:
        return tuple([side // 2 for side in sizes])
    origins = per_axis("origin", origin, len(sizes))
    return anchors([at * (side > 1) for at, side in zip(origins, sizes, strict=True)], sizes)


def _fill(cval: float, dtype: str, wraps: bool) -> float:
    """`cval` as SciPy reads it beside values of a type. The library saturates what is left."""
    if cval == 0 or dtype not in _INTEGERS or not math.isfinite(cval):
        return cval
    low, high = _INTEGERS[dtype]
    return (int(cval) - low) % (high - low + 1) + low if wraps and cval < 2**63 - 1 else int(cval)


def converted(call: Call, source: View, dtype: str) -> View:
    """`source`, or a copy of it in another type."""
    if source.dtype == dtype:
        return source
    copy = call.output(source.shape, dtype)[1]
    cast(call, source, copy)
    return copy


def select(call: Call, source: View, target: View, window: Window, rank: int, cval: float) -> None:
    """Writes the value of a rank in each window: 0 is the least, and -1 the greatest."""
    separable = window.cells is None and rank in (0, -1)
    if separable and "constant" in window.rules and target.dtype.startswith("float"):
        # SciPy's passes along single axes keep the whole of such a `cval`.
        source = converted(call, source, np.promote_types(source.dtype, target.dtype).name)
    if window.offsets is not None and (source.dtype != target.dtype or "float16" in source.dtype):
        source = converted(call, source, "float64")
    if source.dtype != target.dtype:
        selected = call.output(source.shape, source.dtype)[1]
        _select(call, source, selected, window, rank, _fill(cval, source.dtype, not separable))
        cast(call, selected, target)
    else:
        _select(call, source, target, window, rank, _fill(cval, source.dtype, not separable))


def _select(call: Call, source: View, target: View, window: Window, rank: int, fill: float) -> None:
    if len(window.axes) > MOST_AXES:
        window = window.along([i for i, side in enumerate(window.sizes) if side > 1] or [0])
    axes, sizes, indices, rules, cells, offsets = window
    if not axes:
        _core.copy(call, source, target)
    elif len(axes) <= MOST_AXES:
        box = sizes if cells is None else None
        table = None if cells is None else call.table("footprint", cells)
        added = None if offsets is None else call.table("structure", offsets)
        options = None, NTH, rank, axes, rules, fill, indices, "propagate", added
        plan = call.plan(_core.rank_plan, source, table, None, box, *options)
        _core.rank_run(call, plan, source, target)
    elif cells is None and rank in (0, -1):
        between = call.output(source.shape, source.dtype)[1]
        _select(call, source, between, window.along(range(MOST_AXES)), rank, fill)
        _select(call, between, target, window.along(range(MOST_AXES, len(axes))), rank, fill)
    else:
        _select_interleaved(call, source, target, window, rank, fill)


def _select_interleaved(
    call: Call, source: View, target: View, window: Window, rank: int, fill: float
) -> None:
    """Takes the window's first two axes as one, by way of the host.

    Each plane along the second is followed by those that the window meets along the first. Of the
    outputs along the longer axis that this makes, one in every `depth` is wanted.
    """
    values = np.empty(source.shape, "float32" if source.dtype == "bfloat16" else source.dtype)
    _core.copy(call, source, View("input", values))
    if values.size == 0:
        return
    beyond = np.empty((), values.dtype)
    _core.copy(call, View("cval", np.array(fill, float)), View("cval", beyond))
    for axis, side, at, rule in list(zip(*window[:4], strict=True))[:2]:
        values = padded(values, margins(values.ndim, [axis], [side], [at]), rule, beyond)
    (first, second), (depth, side) = window.axes[:2], window.sizes[:2]
    planes = np.moveaxis(
        np.lib.stride_tricks.sliding_window_view(values, depth, first), -1, second + 1
    )
    merged = planes.reshape(*planes.shape[:second], -1, *planes.shape[second + 2 :])
    sizes = (side * depth, *window.sizes[2:])
    tables = window.tables(lambda table: table.swapaxes(0, 1).reshape(sizes))
    shorter = Window(window.axes[1:], sizes, (0, *window.anchors[2:]), window.rules[1:], *tables)
    selected = np.empty(merged.shape, merged.dtype)
    _select(call, View("input", merged), View("the result", selected), shorter, rank, fill)
    wanted = (slice(None),) * second + (slice(0, source.shape[second] * depth, depth),)
    _core.copy(call, View("the result", selected[wanted]), target)
