"""Distances to the nearest zero."""

import math
import sys
import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gridwave import _core
from gridwave._regions import distance
from gridwave._tracing import traceable
from gridwave._types import Array
from gridwave.ndimage._arguments import (
    apart,
    as_array,
    dtype_of,
    from_host,
    listed_axes,
    output_array,
    per_axis,
    to_host,
)
from gridwave.ndimage._rows import coordinates
from gridwave.ndimage._structures import neighbours
from gridwave.ndimage._windows import real_input

Sampling: TypeAlias = float | Sequence[float] | None

_TAXICAB = ("taxicab", "cityblock", "manhattan")


class _Wanted:
    """Which of the distances and the indices are asked for, and the arrays given for them."""

    def __init__(self, shape: Sequence[int], dtype: str, flags: Sequence[bool], *given: Array):
        self.flags, self.given = flags, given
        self.forms = (tuple(shape), dtype), ((len(shape), *shape), "int32")
        if not any(flags):
            raise RuntimeError("return_distances and return_indices are both false; set one")
        names = "distances", "indices"
        for name, flag, array, form in zip(names, flags, given, self.forms, strict=True):
            if array is not None and not flag:
                raise RuntimeError(f"{name} is given, so return_{name} must be true")
            if array is not None and (tuple(array.shape), dtype_of(array, name)) != form:
                raise RuntimeError(
                    f"{name} is {array.dtype} of shape {tuple(array.shape)}; "
                    f"it must be {form[1]} of shape {form[0]}"
                )

    def returned(self, *results: Array) -> Any:
        """The results that were asked for and not written to given arrays."""
        pairs = zip(results, self.flags, self.given, strict=True)
        new = tuple(result for result, flag, given in pairs if flag and given is None)
        return new if len(new) == 2 else new[0] if new else None

    def delivered(self, like: Array, *results: Any) -> Any:
        """The same for results that were formed on the host."""
        rows = zip(results, self.flags, self.given, self.forms, strict=True)
        return self.returned(
            *(
                flag and from_host(values, like, given, form[1])
                for values, flag, given, form in rows
            )
        )


def _spacing(sampling: Sampling, ndim: int) -> tuple[float, ...]:
    if sampling is None:
        return (1,) * ndim
    return tuple(map(abs, per_axis("sampling", sampling, ndim)))


@traceable
def distance_transform_edt(
    input: Array,
    sampling: Sampling = None,
    return_distances: bool = True,
    return_indices: bool = False,
    distances: Array = None,
    indices: Array = None,
) -> Any:
    """The Euclidean distance to the nearest zero, with cells `sampling` apart, and its indices.

    What is written to a given array is not returned.

    >>> gw.ndimage.distance_transform_edt([1, 1, 0, 1], 0.5)
    array([1. , 0.5, 0. , 0.5])
    """
    input = as_array(input)
    call, source = real_input(input if input.ndim else input.reshape(1))
    shape, flags = source.shape, (return_distances, return_indices)
    plain = return_distances and not return_indices and distances is None and indices is None
    wanted = None if plain else _Wanted(shape, "float64", flags, distances, indices)
    axes, spacing = listed_axes(None, len(shape)), _spacing(sampling, len(shape))
    result, target = output_array(call, distances, shape, "float64")
    found, nearest = None, None
    if return_indices:
        found, nearest = output_array(call, indices, (len(shape), *shape), "int32")
    if distances is not None:
        source = apart(call, source, target)
    # Of zeros equally near, SciPy names the first in Fortran order.
    plan = call.plan(_core.regions_plan, source, axes, 1, spacing, None, bool(return_indices), True)
    _core.distance(call, plan, source, target, nearest)
    return result if wanted is None else wanted.returned(result, found)


def _chamfer(
    mask: NDArray[Any], structure: NDArray[Any], with_indices: bool, last: bool
) -> tuple[Any, Any]:
    call, source = real_input(mask)
    steps, target = call.output(source.shape, "int32")
    cells, nearest = call.output(source.shape, "int64") if with_indices else (None, None)
    _core.chamfer(call, source, call.table("metric", structure), target, nearest, last)
    if cells is None:
        return steps, None
    cells = cells.astype(np.int32) if cells.size <= 2**31 else cells  # which divides faster
    return steps, np.array(coordinates(cells, mask.shape), np.int32)


def _chamfer_structure(metric: Any, ndim: int) -> NDArray[Any]:
    if isinstance(metric, str):
        if metric != "chessboard" and metric not in _TAXICAB:
            raise ValueError(f"invalid metric provided: {metric!r}; use chessboard or taxicab")
        return neighbours(ndim, 1 if metric in _TAXICAB else ndim)
    cells = to_host(metric, "metric")
    if cells.shape != (3,) * ndim:
        raise ValueError(f"metric has shape {cells.shape}; it must be {(3,) * ndim}")
    if cells.dtype.kind != "f":
        return cells
    # SciPy's tests hold it to this.
    message = f"metric is {cells.dtype}, which links no cells, as in SciPy; give it as bool"
    warnings.warn(message, RuntimeWarning, stacklevel=4)
    return np.zeros_like(cells)


@traceable
def distance_transform_cdt(
    input: Array,
    metric: Any = "chessboard",
    return_distances: bool = True,
    return_indices: bool = False,
    distances: Array = None,
    indices: Array = None,
) -> Any:
    """The fewest steps to a zero, or -1, and its indices, found on the host.

    `metric` is "chessboard", "taxicab", or a bool array of the steps with a side of 3.

    >>> gw.ndimage.distance_transform_cdt([[0, 1], [1, 1]], "taxicab")
    array([[0, 1],
           [1, 2]], dtype=int32)
    """
    input = as_array(input)
    wanted = _Wanted(input.shape, "int32", (return_distances, return_indices), distances, indices)
    structure = _chamfer_structure(metric, input.ndim)
    return wanted.delivered(input, *_chamfer(to_host(input), structure, return_indices, False))


def _euclidean_from_the_end(mask: NDArray[Any], sampling: Sampling) -> tuple[Any, Any]:
    axes, spacing = tuple(range(mask.ndim)), _spacing(sampling, mask.ndim)
    lengths, indices = distance(
        np.flip(mask), axes=axes, spacing=spacing, return_indices=True, dtype="float64"
    )
    last = np.reshape(mask.shape, (-1,) + (1,) * mask.ndim) - 1
    return np.flip(lengths).copy(), last - np.flip(indices, tuple(range(1, indices.ndim)))


@traceable
def distance_transform_bf(
    input: Array,
    metric: str = "euclidean",
    sampling: Sampling = None,
    return_distances: bool = True,
    return_indices: bool = False,
    distances: Array = None,
    indices: Array = None,
) -> Any:
    """What a search of every zero gives, in linear time on the host.

    `metric` is "euclidean", "taxicab" or "chessboard". Of zeros equally near, the indices name the
    last in C order.

    >>> gw.ndimage.distance_transform_bf([0, 1, 0], "taxicab", return_indices=True)
    (array([0, 1, 0], dtype=uint32), array([[0, 2, 2]], dtype=int32))
    """
    input, metric = as_array(input), metric.lower()
    if metric not in ("euclidean", "chessboard", *_TAXICAB):
        raise RuntimeError(f"metric is {metric!r}; use euclidean, taxicab or chessboard")
    dtype = "float64" if metric == "euclidean" else "uint32"
    wanted = _Wanted(input.shape, dtype, (return_distances, return_indices), distances, indices)
    mask = to_host(input)
    if mask.all():
        farthest = math.sqrt(sys.float_info.max) if metric == "euclidean" else 2**32 - 1
        results = np.full(mask.shape, farthest), np.zeros(*wanted.forms[1])
    elif metric == "euclidean":
        results = _euclidean_from_the_end(mask, sampling)
    else:
        results = _chamfer(mask, _chamfer_structure(metric, mask.ndim), return_indices, True)
    return wanted.delivered(input, *results)
