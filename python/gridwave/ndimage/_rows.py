"""SciPy's `labels` and `index` as the rows of the library's measures."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridwave import _core
from gridwave._call import Call
from gridwave._core import View
from gridwave._libraries import HOST, library_of
from gridwave._regions import FROM_FIRST, MEASURES, POSITIVE
from gridwave._types import Array
from gridwave.ndimage._arguments import as_array, dtype_of, to_host
from gridwave.ndimage._weights import stored

EXACT = 2.0**53  # float64 holds all whole numbers below this
_SPARE_ROWS = 1 << 16  # that are measured and not asked for, rather than renumber the labels
_SORTED_TYPES = {"uint8", "int8", "uint16", "int16", "int32", "int64", "float32", "float64"}
_NO_MEASURES = dict.fromkeys(MEASURES)


class Rows(NamedTuple):
    """Row i is for label `first` + i, or the one row for all positive labels."""

    labels: Array  # integers; None for a single label everywhere
    rule: int
    first: int
    count: int  # type: ignore[assignment]
    picks: Any  # indexes a table of rows, giving the shape of `index`


def is_compact(low: int, high: int, asked: int) -> bool:
    """Whether labels from `low` to `high` may each have a row. uint64 is read as int64."""
    return high - low < 4 * asked + _SPARE_ROWS and high < 2**63 - 1


def rows_of(labels: Array, index: Any) -> Rows:
    if labels is None:
        return Rows(None, POSITIVE, 0, 1, 0)
    whole = "float" not in dtype_of(labels, "labels")
    if index is None:
        return Rows(labels if whole else to_host(labels) > 0, POSITIVE, 0, 1, 0)
    if whole and type(index) is int and is_compact(index, index, 1):
        return Rows(labels, FROM_FIRST, index, 1, 0)
    if whole and type(index) is range and index.step == 1 and index.stop < 2**63:
        return Rows(labels, FROM_FIRST, index.start, len(index), slice(None))
    index = to_host(index, "index")
    if whole and index.dtype.kind in "iu" and index.size:
        low, high = int(index.min()), int(index.max())
        if is_compact(low, high, index.size):
            return Rows(labels, FROM_FIRST, low, high - low + 1, index.astype(np.int64) - low)
    wanted, picks = np.unique(index, return_inverse=True)
    labels = to_host(labels, "labels")
    if wanted.size == 0:
        return Rows(np.zeros(labels.shape, np.int32), FROM_FIRST, 1, 0, picks.reshape(index.shape))
    places = np.minimum(np.searchsorted(wanted, labels), wanted.size - 1)
    renumbered = np.where(wanted[places] == labels, places, -1)
    return Rows(renumbered, FROM_FIRST, 0, wanted.size, picks.reshape(index.shape))


def on_host_alike(input: Array, labels: Array) -> tuple[NDArray[Any], Any]:
    """Both as NumPy arrays of one shape. `labels` may be None."""
    if labels is None:
        return to_host(input), None
    values, labels = to_host(input), to_host(labels, "labels")
    if values.shape != labels.shape:
        values, labels = np.broadcast_arrays(values, labels)
    return values, labels


def alike(input: Array, labels: Array) -> tuple[Array, Array]:
    """Both as arrays of one shape, where they lie unless they have to be broadcast."""
    if labels is None:
        return input, None
    labels = as_array(labels, "labels")
    return (input, labels) if labels.shape == input.shape else on_host_alike(input, labels)


def measured(values: Array, rows: Rows, *names: str) -> list[Any]:
    """Measures on the host, each with the shape of `index` in place of its rows."""
    call = Call(values if rows.labels is None else rows.labels)
    labels = None if rows.labels is None else call.input("labels", rows.labels)
    source = None if values is None else call.input("input", values)
    like: Any = labels or source
    views: dict[str, View | None] = _NO_MEASURES.copy()
    tables = []
    for name in names:
        dtype, depth = MEASURES[name]
        tables.append(np.empty((rows.count, like.ndim, 2)[:depth], dtype))
        views[name] = View(name, tables[-1])
    plan = call.plan(_core.regions_plan, like, None, 1, 1, None, False)
    _core.measure(call, plan, labels, source, rows.count, rows.rule, rows.first, *views.values())
    return [table[rows.picks] for table in tables]


def grouped(rows: Rows) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Where each row starts in a list of cells, and that list, for labels on the host."""
    starts, cells = np.empty(rows.count + 1, np.int64), np.empty(rows.labels.size, np.int64)
    views = View("starts", starts), View("cells", cells)
    _core.group(Call(cells), View("labels", rows.labels), rows.first, *views)
    return starts, cells[: starts[-1]]


def sorts_on_gpu(*arrays: Array) -> bool:
    """Whether the arrays lie on one GPU, in a library that can sort and index them."""
    library = library_of(type(arrays[0]))
    return library.stable_sort is not None and all(
        type(array) is type(arrays[0])
        and library.gpu(array) == library.gpu(arrays[0]) != HOST
        and dtype_of(array) in _SORTED_TYPES
        for array in arrays
    )


def indexable(array: Array) -> Array:
    """Its cells in C order. PyTorch neither sorts nor gathers uint16."""
    return (stored(array, "int32") if dtype_of(array) == "uint16" else array).ravel()


def rising_order(array: Array) -> Array:
    """Of the cells of an array that `sorts_on_gpu`, as numbers in C order. Ties keep theirs."""
    return indexable(array).argsort(**library_of(type(array)).stable_sort or {})


def grouped_on_gpu(rows: Rows) -> tuple[NDArray[np.int64], Array]:
    """`grouped`, with the list on the GPU. It holds all cells, so the first row may start late."""
    sizes = measured(None, rows._replace(picks=slice(None)), "size")[0]
    earlier = int((stored(rows.labels, "int64") < rows.first).sum())
    return np.cumsum(np.append(earlier, sizes)), rising_order(rows.labels)


def chosen_cells(labels: Any, index: Any) -> Any:
    """Indexes a flat array by the cells of one label, or of all that are positive."""
    if labels is None:
        return slice(None)
    if index is None:
        return (labels > 0).ravel()
    return (labels == (index if isinstance(index, int) else to_host(index, "index"))).ravel()


def region(input: Array, labels: Array, index: Any) -> NDArray[Any]:
    """The values in those cells, on the host."""
    values, labels = on_host_alike(input, labels)
    return values if labels is None else values.ravel()[chosen_cells(labels, index)]


def coordinates(cells: Any, shape: tuple[int, ...]) -> list[Any]:
    """Along each axis, from numbers in C order. np.unravel_index takes several times as long."""
    lines = []
    for side in shape[:0:-1]:
        rest = cells // max(side, 1)
        lines.append(cells - rest * side)
        cells = rest
    return [cells, *lines[::-1]][: len(shape)]
