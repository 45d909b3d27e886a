"""Affine maps, and the warps along at most three axes that make one up."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gridwave._tracing import is_traced, namespace
from gridwave._types import Array
from gridwave.ndimage._arguments import (
    MOST_AXES,
    per_axis,
    to_host,
)

# An affine map, with its offsets as the last column. An entry is a number, or a traced scalar.
Rows: TypeAlias = list[list[Any]]


class Route(NamedTuple):
    """The way to an output of `shape`."""

    rows: Rows
    shape: tuple[int, ...]
    on_cells: bool  # every position is a cell, whose value the filter would return
    warps: list[tuple[Array, tuple[int, ...], tuple[int, ...]]]  # matrix, axes and sizes; or none


# ---- Rows ----


def _entries(given: Any) -> Any:
    """A number or an array as nested lists of floats, or of traced scalars."""
    if type(given) in (int, float):
        return float(given)
    if isinstance(given, list | tuple):
        return [_entries(item) for item in given]
    if is_traced(given):
        return [_entries(given[i]) for i in range(given.shape[0])] if given.ndim else given
    return to_host(given, "a matrix, offset or angle").astype(float, casting="same_kind").tolist()


def each_axis(name: str, given: Any, count: int) -> Sequence[Any]:
    values = _entries(given)
    return per_axis(name, values, count) if type(values) is list else [values] * count


def diagonal(scales: Sequence[Any], offsets: Sequence[Any]) -> Rows:
    rows = [[0.0] * len(scales) + [offset] for offset in offsets]
    for axis, scale in enumerate(scales):
        rows[axis][axis] = scale
    return rows


def affine_rows(matrix: Array, offset: Any, ndim: int, columns: int) -> Rows:
    """Each form of `affine_transform`'s matrix, for an output of `columns` axes."""
    given = _entries(matrix)
    form = tuple(matrix.shape) if hasattr(matrix, "shape") else np.shape(_zeros_like(given))
    if len(form) not in (1, 2) or not form[0]:
        raise RuntimeError(f"no proper affine matrix provided: its shape is {form}")
    if form in ((ndim, ndim + 1), (ndim + 1, ndim + 1)):
        for row in given[ndim:]:
            if any(type(x) is float and x != (i == ndim) for i, x in enumerate(row)):
                raise ValueError(
                    f"a homogeneous matrix of shape {form} must end in the row "
                    f"{[0] * ndim + [1]}, not {row}"
                )
        offset, given = [row[-1] for row in given[:ndim]], [row[:-1] for row in given[:ndim]]
    if len(given) != ndim:
        raise RuntimeError(f"affine matrix has wrong number of rows: {len(given)}, not {ndim}")
    offsets = each_axis("offset", offset, ndim)
    if len(form) == 1:
        rows = diagonal(given, offsets)
    else:
        rows = [[*row, last] for row, last in zip(given, offsets, strict=True)]
    if len(rows[0]) != columns + 1:
        raise RuntimeError(
            f"affine matrix has wrong number of columns: {len(rows[0]) - 1}, not {columns}"
        )
    return rows


def _zeros_like(entries: Any) -> Any:
    return [_zeros_like(item) for item in entries] if type(entries) is list else 0


# ---- Routes ----


def matrix_of(rows: Rows) -> Array:
    traced = [entry for row in rows for entry in row if type(entry) is not float]
    if not traced:
        return np.array(rows)
    stack, zero = namespace(traced[0]).stack, namespace(traced[0]).zeros_like(traced[0])
    return stack([stack([zero + entry for entry in row]) for row in rows])


def _is(entry: Any, number: float) -> bool:
    return type(entry) is float and entry == number


def _stands_alone(rows: Rows, axis: int) -> bool:
    others = (i for i in range(len(rows)) if i != axis)
    return all(_is(rows[axis][i], 0) and _is(rows[i][axis], 0) for i in others)


def _moving_axes(rows: Rows, before: Sequence[int], after: Sequence[int]) -> list[int]:
    """The axes that are not layers. The longest others make them two, which is faster than one."""
    still = [
        axis
        for axis, row in enumerate(rows)
        if before[axis] == after[axis]
        and _is(row[axis], 1)
        and _is(row[-1], 0)
        and _stands_alone(rows, axis)
    ]
    layers = sorted(still, key=before.__getitem__)[: max(len(rows) - 2, 0)]
    return [axis for axis in range(len(rows)) if axis not in layers]


def _in_threes(axes: Sequence[int]) -> list[tuple[int, ...]]:
    """As few groups as hold the axes, of even sizes."""
    count = -(-len(axes) // MOST_AXES)
    ends = [len(axes) * nth // count for nth in range(count + 1)]
    return [tuple(axes[first:end]) for first, end in itertools.pairwise(ends)]


def route_of(
    rows: Rows,
    before: Sequence[int],
    after: tuple[int, ...],
    keeps_cells: bool,
    axes: Sequence[int] | None = None,
) -> Route:
    """`keeps_cells` says that the filter returns a cell's own value at its centre."""
    ndim = len(rows)
    on_cells = keeps_cells and all(type(x) is float and x.is_integer() for row in rows for x in row)
    if len(after) != ndim:
        return Route(rows, after, on_cells, [])
    if axes is None:
        axes = _moving_axes(rows, before, after) if keeps_cells and ndim > 2 else range(ndim)
    if len(axes) > MOST_AXES and not all(_stands_alone(rows, axis) for axis in axes):
        return Route(rows, after, on_cells, [])
    warps = [
        (
            matrix_of([[rows[i][j] for j in (*group, -1)] for i in group]),
            group,
            tuple(after[i] for i in group),
        )
        for group in _in_threes(axes)
    ]
    return Route(rows, after, on_cells, warps)
