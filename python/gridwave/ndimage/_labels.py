"""Making labels, and finding the cells of each."""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridwave import _core
from gridwave._call import Call
from gridwave._core import View
from gridwave._libraries import library_of
from gridwave._regions import FROM_FIRST
from gridwave._tracing import traceable
from gridwave._types import Array, DType
from gridwave.ndimage._arguments import (
    Output,
    apart,
    as_array,
    dtype_of,
    from_host,
    is_array,
    output_array,
    to_host,
)
from gridwave.ndimage._rows import (
    EXACT,
    Rows,
    chosen_cells,
    coordinates,
    grouped,
    grouped_on_gpu,
    is_compact,
    measured,
    on_host_alike,
    rows_of,
    sorts_on_gpu,
)
from gridwave.ndimage._structures import cells_of, neighbours
from gridwave.ndimage._windows import real_input

_FEW_CELLS = 1 << 14

# The highest whole number up to which a type holds them all.
_CAPACITIES = {"bool": 255, "bfloat16": 2**8, "float16": 2**11, "float32": 2**24, "float64": 2**53}


def _neighbourhood(structure: Array, ndim: int, side_error: type[Exception]) -> NDArray[Any]:
    if structure is None:
        return neighbours(ndim, 1)
    cells = cells_of(structure)
    if cells.shape != (3,) * ndim:
        error = side_error if cells.ndim == ndim else RuntimeError
        raise error(f"structure has shape {cells.shape}; it must be {(3,) * ndim}")
    return cells


@traceable
def label(input: Array, structure: Array = None, output: Output = None) -> Any:
    """Numbers the connected regions of non-zero cells, and returns the labels and their count.

    `structure` has a side of 3 and marks the middle cell's neighbours, by default a cross. Given an
    `output` array, it returns only the count.

    >>> gw.ndimage.label([1, 1, 0, 1])
    (array([1, 1, 0, 2], dtype=int32), 2)
    """
    call, source = real_input(input)
    cells = _neighbourhood(structure, source.ndim, ValueError)
    if structure is not None and (flat := cells.tobytes()) != flat[::-1]:
        raise AssertionError("structure is not symmetric about its middle cell")
    if is_array(output) and tuple(output.shape) != source.shape:
        raise ValueError(f"output has shape {tuple(output.shape)}; it must be {source.shape}")
    usual = _core.label_dtype(call, source)
    result, target = output_array(call, output, source.shape, usual)
    plan = call.plan(_core.regions_plan, source, None, 1, 1, call.table("structure", cells), False)
    if target.dtype in (usual, "int64"):
        source = apart(call, source, target) if result is output else source
        count = _core.label(call, plan, source, target)
    else:
        labels = call.output(source.shape, usual)[1]
        count = _core.label(call, plan, source, labels)
        if count > (_CAPACITIES.get(target.dtype) or np.iinfo(target.dtype).max):
            raise RuntimeError(f"output is {target.dtype}, which cannot hold {count} labels")
        _core.copy(call, labels, target)
    return count if result is output else (result, count)


def _highest(labels: Array) -> int:
    if type(labels) is np.ndarray and labels.size < _FEW_CELLS:
        return int(labels.flat[labels.argmax()])  # max() takes 2 us to start
    if type(labels) is np.ndarray:
        return int(labels.max())
    highest = measured(labels, rows_of(None, None), "max")[0]
    return 0 if np.isnan(highest) else int(highest)


def find_objects(input: Array, max_label: int = 0) -> list[tuple[slice, ...] | None]:
    """The slices that bound each of labels 1 to `max_label`, by default the highest, or None.

    >>> gw.ndimage.find_objects([0, 2, 2])
    [None, (slice(1, 3, None),)]
    """
    input, count = as_array(input), operator.index(max_label)
    if "float" in dtype_of(input):
        if count < 1:
            raise TypeError(f"input is {input.dtype}; use integers, or give max_label")
        input = to_host(input).astype(np.int64)
    count = count if count > 0 else max(_highest(input), 0)
    rows = Rows(input, FROM_FIRST, 1, count, slice(None))
    if input.ndim == 0:
        return [() if size else None for size in measured(None, rows, "size")[0]]
    table = measured(None, rows, "box")[0]
    return _core.box_slices(Call(table), View("box", table))


def _cells_by_value(arr: Array, ignored: int | None) -> tuple[Any, NDArray[Any], list[Any]]:
    """Values that may be present, where each starts in a list of cells, and their coordinates."""
    if sorts_on_gpu(arr):
        low, high = map(int, measured(arr, rows_of(None, None), "min", "max"))
        if is_compact(low, high, 0) and max(-low, high) < EXACT:
            with library_of(type(arr)).keeping("int64"):
                starts, cells = grouped_on_gpu(rows_of(arr, range(low, high + 1)))
                return range(low, high + 1), starts, coordinates(cells, arr.shape)
    values = to_host(arr, "arr")
    low, high = int(values.min()), int(values.max())
    low += low == ignored
    index = range(low, high + 1) if is_compact(low, high, 0) else np.unique(values)
    starts, cells = grouped(rows_of(values, index))
    return index, starts, [from_host(line, arr) for line in coordinates(cells, arr.shape)]


@functools.lru_cache(64)
def _is_integer(dtype: DType) -> bool:
    return "int" in str(dtype)  # which takes NumPy 3 us


def value_indices(arr: Array, *, ignore_value: int | None = None) -> dict[Any, tuple[Array, ...]]:
    """For each value but `ignore_value`, the indices of its cells as `nonzero` gives them.

    >>> gw.ndimage.value_indices([0, 7, 0, 7], ignore_value=0)[7]
    (array([1, 3]),)
    """
    arr = as_array(arr, "arr")
    if not _is_integer(arr.dtype):
        raise ValueError(f"Parameter 'arr' must be an integer array, not {arr.dtype}")
    if 0 in arr.shape:
        return {}
    keys, starts, lines = _cells_by_value(arr, ignore_value)
    rows, key_of = (starts[1:] > starts[:-1]).nonzero()[0], np.dtype(dtype_of(arr)).type
    bounds = itertools.pairwise([*starts[rows].tolist(), int(starts[-1])])
    found = {
        key_of(keys[row]): tuple([line[first:end] for line in lines])
        for row, (first, end) in zip(rows.tolist(), bounds, strict=True)
    }
    found.pop(ignore_value, None)
    return found


def labeled_comprehension(
    input: Array,
    labels: Array,
    index: Any,
    func: Callable[..., Any],
    out_dtype: DType,
    default: Any,
    pass_positions: bool = False,
) -> Any:
    """`func` of the values of each label in `index`, on the host; `default` for an absent one.

    `pass_positions` also gives it their cells' numbers in C order. Without an index it is called
    once, for all positive labels.

    >>> gw.ndimage.labeled_comprehension([4, 5, 6], [1, 2, 2], [2, 3], sum, int, -1)
    array([11, -1])
    """
    input = as_array(input)
    if labels is None and index is not None:
        raise ValueError("index is given without labels; give both, or neither")
    values, labels = on_host_alike(input, labels)
    if index is None:
        cells = chosen_cells(labels, None)
        chosen = values.ravel()[cells]
        return func(chosen, np.arange(values.size)[cells]) if pass_positions else func(chosen)
    index = to_host(index, "index")
    if np.any(index.astype(labels.dtype) != index):
        raise ValueError(f"index is {index}, which labels of {labels.dtype} cannot hold")
    rows = rows_of(labels, index)
    starts, cells = grouped(rows)
    chosen, bounds = values.ravel()[cells], starts.tolist()
    results = np.empty(rows.count, out_dtype)
    results[:] = default
    for row in sorted(set(np.ravel(rows.picks).tolist())):
        if (part := slice(bounds[row], bounds[row + 1])).start < part.stop:
            results[row] = func(chosen[part], cells[part]) if pass_positions else func(chosen[part])
    picked = results[rows.picks]
    return picked if results.dtype.hasobject or index.ndim == 0 else from_host(picked, input)


@traceable
def watershed_ift(
    input: Array, markers: Array, structure: Array = None, output: Output = None
) -> Array:
    """Gives each cell the marker whose path to it has the lowest greatest step, on the host.

    The input is uint8 or uint16. Negative markers spread after the others.

    >>> gw.ndimage.watershed_ift(np.array([0, 1, 9, 8, 8], "uint8"), [1, 0, 0, 0, 2])
    array([1, 1, 2, 2, 2])
    """
    call, source = real_input(input)
    if source.dtype not in ("uint8", "uint16"):
        raise TypeError(f"input is {source.dtype}; it must be uint8 or uint16")
    cells = _neighbourhood(structure, source.ndim, RuntimeError)
    seeds = call.input("markers", as_array(markers, "markers"))
    if seeds.shape != source.shape or "int" not in seeds.dtype:
        raise RuntimeError(
            f"markers is {seeds.dtype} of shape {seeds.shape}; "
            f"it must hold integers, and have shape {source.shape}"
        )
    result, target = output_array(call, output, source.shape, seeds.dtype)
    source, seeds = apart(call, source, target), apart(call, seeds, target)
    _core.watershed(call, source, seeds, call.table("structure", cells), target)
    return result
