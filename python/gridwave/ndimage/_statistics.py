"""Statistics of the values within labels.

`index` is one label or an array of them. Without it all positive labels count as one, and without
`labels` all cells do. A single region of a NumPy array is left to NumPy's own reductions, which
then round as SciPy's do.
"""

from typing import Any

import numpy as np

from gridwave import _histogram
from gridwave._libraries import library_of, numpy_name
from gridwave._tracing import traceable
from gridwave._types import Array
from gridwave.ndimage._arguments import COMPLEX, as_array, dtype_of, from_host, to_host
from gridwave.ndimage._labels import labeled_comprehension
from gridwave.ndimage._rows import (
    EXACT,
    Rows,
    alike,
    chosen_cells,
    coordinates,
    grouped,
    grouped_on_gpu,
    indexable,
    measured,
    on_host_alike,
    region,
    rising_order,
    rows_of,
    sorts_on_gpu,
)


def _is_single(input: Array, labels: Array, index: Any) -> bool:
    """Whether one region of a NumPy array is asked for."""
    one = labels is None or index is None or isinstance(index, int | np.integer)
    return one and type(input) is np.ndarray


def _returned(values: Any, like: Array) -> Array:
    return values if type(like) is np.ndarray else from_host(np.asarray(values), like)


def _one_measure(name: str, input: Array, labels: Array, index: Any) -> Any:
    if dtype_of(input) in COMPLEX and name in ("sum", "mean"):
        real, imaginary = (_one_measure(name, x, labels, index) for x in (input.real, input.imag))
        return real + 1j * imaginary
    values, labels = alike(input, labels)
    return measured(values, rows_of(labels, index), name)[0]


@traceable
def sum_labels(input: Array, labels: Array = None, index: Any = None) -> Array:
    """The sum within each label of `index`; 0 for one that is absent.

    >>> gw.ndimage.sum_labels([4, 5, 6], [1, 2, 2], [1, 2])
    array([ 4., 11.])
    """
    input = as_array(input)
    if _is_single(input, labels, index):
        return region(input, labels, index).sum()
    sums = _one_measure("sum", input, labels, index)
    if sums.ndim:
        return _returned(sums, input)
    kind = np.zeros(0, numpy_name(dtype_of(input))).sum().dtype
    if kind.kind in "iu" and abs(sums) >= EXACT:
        sums = region(input, labels, index).sum()
    return _returned(kind.type(sums), input)


@traceable
def sum(input: Array, labels: Array = None, index: Any = None) -> Array:
    """The older name of `sum_labels`.

    >>> print(gw.ndimage.sum([4, 5, 6], [0, 2, 2]))
    11
    """
    return sum_labels(input, labels, index)


@traceable
def mean(input: Array, labels: Array = None, index: Any = None) -> Array:
    """The mean within each label of `index`; NaN for one that is absent.

    >>> gw.ndimage.mean([4, 5, 6], [1, 2, 2], [1, 2])
    array([4. , 5.5])
    """
    input = as_array(input)
    if _is_single(input, labels, index):
        values = region(input, labels, index)
        return values.sum() / np.float64(values.size)
    return _returned(_one_measure("mean", input, labels, index), input)


def _variance(input: Array, labels: Array, index: Any) -> Any:
    if _is_single(input, labels, index):
        return np.float64(region(input, labels, index).var())
    return _one_measure("variance", input, labels, index)


@traceable
def variance(input: Array, labels: Array = None, index: Any = None) -> Array:
    """The mean squared deviation within each label of `index`.

    >>> gw.ndimage.variance([4, 5, 6], [1, 2, 2], [1, 2])
    array([0.  , 0.25])
    """
    input = as_array(input)
    return _returned(_variance(input, labels, index), input)


@traceable
def standard_deviation(input: Array, labels: Array = None, index: Any = None) -> Array:
    """The root of `variance`.

    >>> gw.ndimage.standard_deviation([4, 5, 6], [1, 2, 2], [1, 2])
    array([0. , 0.5])
    """
    input = as_array(input)
    return _returned(np.sqrt(_variance(input, labels, index)), input)


def _centre_of_one(input: Array, labels: Array, index: Any) -> tuple[Any, ...]:
    """From the sums across each axis."""
    weights, labels = on_host_alike(input, labels)
    if labels is not None:
        weights = np.where(chosen_cells(labels, index).reshape(weights.shape), weights, False)
    axes, dtype = set(range(weights.ndim)), np.promote_types(weights.dtype, np.float64)
    profiles = [weights.sum(tuple(axes - {axis}), dtype) for axis in range(weights.ndim)]
    return tuple((sums * np.arange(len(sums))).sum() / sums.sum() for sums in profiles)


def center_of_mass(input: Array, labels: Array = None, index: Any = None) -> Any:
    """The mean of each label's coordinates, weighted by its values: a tuple, or a list of them.

    >>> print(*gw.ndimage.center_of_mass([[0, 1], [0, 3]]))
    0.75 1.0
    """
    input = as_array(input)
    if _is_single(input, labels, index):
        return _centre_of_one(input, labels, index)
    centres = _one_measure("centre_of_mass", input, labels, index)
    if centres.ndim == 1:
        return tuple(centres)
    return list(zip(*centres.reshape(-1, centres.shape[-1]).T, strict=True))


def _sorted_within(values: Array, rows: Rows) -> tuple[Any, Any, Any, Any]:
    """The values, their cells by label and then by value, and each label's range of those."""
    values, labels = to_host(values).ravel(), to_host(rows.labels).ravel()
    order = np.argsort(values)
    starts, cells = grouped(rows._replace(labels=labels[order]))
    return values, order[cells], starts[:-1][rows.picks], starts[1:][rows.picks]


def _middles(values: Array, rows: Rows) -> tuple[Any, Any, Any]:
    """Which labels are present, and the two middle values of each of those."""
    values, cells, first, end = _sorted_within(values, rows)
    twice = (first + end)[end > first]
    return end > first, values[cells[(twice - 1) // 2]], values[cells[twice // 2]]


def _middles_on_gpu(values: Array, rows: Rows) -> tuple[Any, Any, Any]:
    with library_of(type(values)).keeping("int64"):
        values = indexable(values)
        order = rising_order(values)
        starts, cells = grouped_on_gpu(rows._replace(labels=indexable(rows.labels)[order]))
        first, end = starts[:-1][rows.picks], starts[1:][rows.picks]
        twice = (first + end)[end > first]
        places = from_host(np.stack([twice - 1, twice]) // 2, values)
        low, high = to_host(values[order[cells[places]]])
    return end > first, low, high


@traceable
def median(input: Array, labels: Array = None, index: Any = None) -> Array:
    """The median within each label of `index`; NaN for one that is absent.

    >>> gw.ndimage.median([4, 5, 6], [1, 2, 2], [1, 2])
    array([4. , 5.5])
    """
    input = as_array(input)
    if labels is None or index is None or np.ndim(index) == 0:
        return _returned(np.median(region(input, labels, index)), input)
    values, labels = alike(input, labels)
    rows = rows_of(labels, index)
    present, low, high = (_middles_on_gpu if sorts_on_gpu(values, rows.labels) else _middles)(
        values, rows
    )
    medians = np.full(present.shape, np.nan, low.dtype if low.dtype.kind in "fc" else float)
    medians[present] = (low.astype(medians.dtype) + high.astype(medians.dtype)) / 2
    return _returned(medians, input)


def _extremes_by_sorting(input: Array, labels: Array, index: Any) -> dict[str, Any]:
    values, labels = on_host_alike(input, labels)
    if labels is None or index is None:
        labels, index = np.ones(values.shape, bool) if labels is None else labels > 0, 1
    values, cells, first, end = _sorted_within(values, rows_of(labels, index))
    found = {}
    for name, at in ("min", first), ("max", end - 1):
        found[f"{name}_at"] = cells[np.clip(at, 0, cells.size - 1)]
        found[name] = values[found[f"{name}_at"]]
    return found


def _extremes_of_one(input: Array, labels: Array, index: Any, names: tuple[str, ...]) -> list[Any]:
    values, cells = input, None
    if labels is not None:
        input, labels = on_host_alike(input, labels)
        cells = chosen_cells(labels, index)
        values = input.ravel()[cells]
    found = []
    for name in names:
        if name in ("min", "max"):
            found.append(values.min() if name == "min" else values.max())
        else:
            at = values.argmin() if name == "min_at" else values.argmax()
            found.append(_positions(at if cells is None else cells.nonzero()[0][at], input.shape))
    return found


def _extremes(input: Array, labels: Array, index: Any, *names: str) -> list[Any]:
    """Some of min, max, min_at and max_at. An absent label has 0 for each."""
    input = as_array(input)
    if _is_single(input, labels, index):
        return _extremes_of_one(input, labels, index, names)
    values, labels = alike(input, labels)
    asked = "size", "min", "max", *(name for name in names if name.endswith("_at"))
    found = dict(zip(asked, measured(values, rows_of(labels, index), *asked), strict=True))
    present, dtype = found["size"] > 0, numpy_name(dtype_of(input))
    if present.ndim == 0 and not present:
        raise ValueError(f"index is {index}, which selects no cell; an extreme needs one")
    reach = np.maximum(-found["min"], found["max"])[present]
    # With a list of labels SciPy sorts a NaN last, and float64 cannot tell all integers apart.
    if (present.ndim and np.isnan(reach).any()) or ("int64" in dtype and (reach >= EXACT).any()):
        found = _extremes_by_sorting(values, labels, index)
    kept = {name: np.where(present, found[name], 0) for name in names}
    return [
        _positions(table, values.shape)
        if name.endswith("_at")
        else _returned(table.astype(dtype)[()], input)
        for name, table in kept.items()
    ]


def _positions(cells: Any, shape: tuple[int, ...]) -> Any:
    if cells.ndim == 0:
        return tuple(coordinates(cells[()], shape))
    return list(zip(*coordinates(cells.ravel(), shape), strict=True)) or [()] * cells.size


@traceable
def minimum(input: Array, labels: Array = None, index: Any = None) -> Array:
    """The least value within each label of `index`.

    >>> gw.ndimage.minimum([4, 5, 6], [1, 2, 2], [1, 2])
    array([4, 5])
    """
    return _extremes(input, labels, index, "min")[0]


@traceable
def maximum(input: Array, labels: Array = None, index: Any = None) -> Array:
    """The greatest value within each label of `index`.

    >>> gw.ndimage.maximum([4, 5, 6], [1, 2, 2], [1, 2])
    array([4, 6])
    """
    return _extremes(input, labels, index, "max")[0]


def minimum_position(input: Array, labels: Array = None, index: Any = None) -> Any:
    """The coordinates of each label's first least value: a tuple, or a list of them.

    >>> print(*gw.ndimage.minimum_position([[4, 2], [2, 9]]))
    0 1
    """
    return _extremes(input, labels, index, "min_at")[0]


def maximum_position(input: Array, labels: Array = None, index: Any = None) -> Any:
    """The coordinates of each label's first greatest value: a tuple, or a list of them.

    >>> print(*gw.ndimage.maximum_position([[4, 2], [2, 9]]))
    1 1
    """
    return _extremes(input, labels, index, "max_at")[0]


def extrema(input: Array, labels: Array = None, index: Any = None) -> tuple[Any, ...]:
    """`minimum`, `maximum`, `minimum_position` and `maximum_position` at once.

    >>> gw.ndimage.extrema([4, 5, 6], [1, 2, 2], [1, 2])[:2]
    (array([4, 5]), array([4, 6]))
    """
    return tuple(_extremes(input, labels, index, "min", "max", "min_at", "max_at"))


def histogram(
    input: Array, min: float, max: float, bins: int, labels: Array = None, index: Any = None
) -> Any:
    """Counts in `bins` equal bins from `min` to `max`, for each label of `index`, or None.

    With labels it works on the host.

    >>> gw.ndimage.histogram([4, 5, 6], 4, 6, 2)
    array([1, 2])
    """
    input, edges = as_array(input), np.linspace(min, max, bins + 1)
    if labels is None and index is None:
        return _histogram.histogram(input, edges).counts
    if index is None and type(input) is np.ndarray:
        return _histogram.histogram(region(input, labels, None), edges).counts

    def count(values: Any) -> Array:
        places = np.sort(values).searchsorted(limits)
        return _returned(places[1:] - places[:-1], input)

    limits = np.append(edges[:-1], np.nextafter(edges[-1], np.inf))  # the last bin has both ends
    return labeled_comprehension(to_host(input), labels, index, count, object, None)
