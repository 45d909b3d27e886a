"""Connected regions, their holes and measures, and distances to the background."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

import numpy as np

from gridwave import _core
from gridwave._call import Call
from gridwave._tracing import traceable
from gridwave._types import Array, Axes, DType, Stream

# The values of gw_rows.
FROM_1, FROM_FIRST, POSITIVE = range(3)

# The arrays of gw_measures in their order: each one's type, and its axes of (count, ndim, 2).
MEASURES = {
    "size": ("int64", 1),
    "centroid": ("float64", 2),
    "box": ("int64", 3),
    **dict.fromkeys(["sum", "mean", "variance", "min", "max"], ("float64", 1)),
    "min_at": ("int64", 1),
    "max_at": ("int64", 1),
    "centre_of_mass": ("float64", 2),
}


@traceable
def label(
    a: Array,
    *,
    axes: Axes = None,
    connectivity: int = 1,
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
    progress: Callable[[float], object] | None = None,
) -> tuple[Array, int]:
    """Numbers the connected regions of non-zero cells, and returns the labels and their count.

    `axes` are by default the last 3. `connectivity` is the most axes along which two
    neighbours may differ. Labels go from 1 by each region's first cell in C order, and run on from
    layer to layer. They are int32, or int64 for over 2^31 cells.

    >>> gw.label([[1, 0, 1], [0, 1, 1]])
    (array([[1, 0, 2],
           [0, 2, 2]], dtype=int32), 2)
    """
    call = Call(a, device, threads, stream, progress)
    source = call.input("a", a)
    plan = call.plan(_core.regions_plan, source, axes, connectivity, 1, None, False)
    labels, target = call.output(source.shape, _core.label_dtype(call, source), dtype, out)
    return labels, _core.label(call, plan, source, target)


@traceable
def fill_holes(
    a: Array,
    *,
    axes: Axes = None,
    connectivity: int = 1,
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
    progress: Callable[[float], object] | None = None,
) -> Array:
    """A bool mask of the non-zero cells, and of the zeros that have no path to the border.

    `axes` are 1 to 3, by default the last 3, and `connectivity` is that of the zeros.

    >>> gw.fill_holes([0, 5, 0, 0, 7, 0])
    array([False,  True,  True,  True,  True, False])
    """
    call = Call(a, device, threads, stream, progress)
    source = call.input("a", a)
    plan = call.plan(_core.regions_plan, source, axes, connectivity, 1, None, False)
    filled, target = call.output(source.shape, "bool", dtype, out)
    _core.fill_holes(call, plan, source, target)
    return filled


@traceable
def distance(
    a: Array,
    *,
    axes: Axes = None,
    spacing: float | Sequence[float] = 1,
    return_indices: bool = False,
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
    progress: Callable[[float], object] | None = None,
) -> Any:
    """The exact Euclidean distance from each cell to the nearest zero; infinite if there is none.

    `axes` are as in `label`. `spacing` is one number, or one for each of them. `return_indices`
    adds an int32 array with a leading axis for `axes`: the coordinates of that zero, or -1. Of
    zeros equally near, it names the first in C order.

    >>> gw.distance([True, True, False, True], spacing=0.5, return_indices=True)
    (array([1. , 0.5, 0. , 0.5], dtype=float32), array([[2, 2, 2, 2]], dtype=int32))
    """
    call = Call(a, device, threads, stream, progress)
    source = call.input("a", a)
    plan = call.plan(_core.regions_plan, source, axes, 1, spacing, None, False)
    distances, target = call.output(source.shape, source.result_dtype, dtype, out)
    if not return_indices:
        _core.distance(call, plan, source, target, None)
        return distances
    count = min(source.ndim, 3) if axes is None else np.size(axes)
    indices, nearest = call.output((count, *source.shape), "int32")
    _core.distance(call, plan, source, target, nearest)
    return distances, indices


@dataclass(eq=False)
class Measures:
    """What `measure` returns. Row i of each array is for label i + 1.

    `size` counts cells. `centroid` is (count, ndim), and `box` (count, ndim, 2): start and stop.
    `sum`, `mean`, `variance`, `min` and `max` are float64, or None without values. An absent label
    has size 0, sum 0, a box of zeros, and otherwise NaN.

    >>> gw.measure([[0, 1, 1]]).box
    array([[[0, 1],
            [1, 3]]])
    """

    size: Array
    centroid: Array
    box: Array
    sum: Array = None
    mean: Array = None
    variance: Array = None
    min: Array = None
    max: Array = None


@traceable
def measure(
    labels: Array,
    values: Array = None,
    *,
    count: int | None = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
    progress: Callable[[float], object] | None = None,
) -> Measures:
    """The size and place of labels 1 to `count`, and the statistics of `values` within each.

    `count` defaults to the highest label, which takes a pass to find. `values` broadcasts to
    `labels`. The variance divides by the size. A NaN makes the statistics of its label NaN.

    >>> m = gw.measure([1, 1, 0, 2], [3.0, 5.0, 9.0, 7.0])
    >>> m.size, m.mean
    (array([2, 1]), array([4., 7.]))
    """
    call = Call(labels, device, threads, stream, progress)
    source = call.input("labels", labels)
    measured = None if values is None else call.input("values", values)
    plan = call.plan(_core.regions_plan, source, None, 1, 1, None, False)
    if count is None:
        count = _core.highest_label(call, plan, source)
    elif not isinstance(count, Integral):
        raise TypeError(f"count is {count!r}; use a whole number")
    elif count < 0:
        raise ValueError(f"count is {count}; it must be 0 or more")
    rows = int(count)
    names = [field.name for field in fields(Measures)][: 3 if measured is None else None]
    results = {
        name: call.output((rows, source.ndim, 2)[: MEASURES[name][1]], MEASURES[name][0])
        for name in names
    }
    views = [results[name][1] if name in results else None for name in MEASURES]
    _core.measure(call, plan, source, measured, rows, FROM_1, 0, *views)
    return Measures(*(array for array, _ in results.values()))
