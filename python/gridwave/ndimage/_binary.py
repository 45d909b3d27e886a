"""Binary morphology."""

import operator
from typing import Any

import numpy as np

from gridwave import _core
from gridwave._core import View
from gridwave._libraries import HOST
from gridwave._tracing import traceable
from gridwave._types import Array, Axes
from gridwave.ndimage._arguments import (
    Output,
    apart,
    as_array,
    from_host,
    is_array,
    listed_axes,
    output_array,
    per_axis,
    remembered,
    to_host,
)
from gridwave.ndimage._structures import cells_of, neighbours
from gridwave.ndimage._windows import Origin, Window, laid, real_input, select

# The values of gw_binary_kind, and GW_UNTIL_STABLE.
_ERODE, _DILATE, _OPENING, _CLOSING, _HIT_OR_MISS, _FILL_HOLES = range(6)
_UNTIL_STABLE = -1

_RANKS = {_ERODE: 0, _DILATE: -1}
_CROSS = Window((0, 1), (3, 3), (1, 1), ("constant", "constant"), neighbours(2, 1) > 0)

_Structure = tuple[View | None, list[int] | None]  # its cells and shifts


def _structure(
    name: str, structure: Array, origin: Origin, ndim: int, axes: tuple[int, ...]
) -> _Structure:
    cells = neighbours(len(axes), 1) if structure is None else cells_of(structure, name)
    if cells.ndim != len(axes):
        raise RuntimeError(f"{name} has {cells.ndim} axes; it must have {len(axes)}, as filtered")
    if cells.size == 0:
        raise RuntimeError(f"{name} has shape {cells.shape}; it must not be empty")
    table = View(name, np.array(cells, np.float64, order="C"))
    if not axes or (type(origin) is int and origin == 0):
        return table, None
    indices = laid(ndim, axes, cells.shape, origin)[1]
    return table, [at - side // 2 for at, side in zip(indices, cells.shape, strict=True)]


@remembered
def _options(
    ndim: int,
    structure: Array,
    origin: Origin,
    misses: tuple[Array, Origin] | None,
    kind: int,
    iterations: int,
    axes: Axes,
    border_value: int,
) -> tuple[Any, ...]:
    """Those of the plan, but for whether it has a mask."""
    steps, border = operator.index(iterations), operator.index(border_value) != 0
    listed = listed_axes(axes, ndim)
    hit = _structure("structure", structure, origin, ndim, listed)
    miss = _structure("structure2", *misses, ndim, listed) if misses else (None, None)
    return (
        *hit,
        *miss,
        kind,
        steps if steps > 0 else _UNTIL_STABLE,
        tuple(sorted(listed)) or None,
        border,
    )


def _binary(
    kind: int,
    input: Array,
    structure: Array,
    iterations: int,
    mask: Array,
    output: Output,
    border_value: int,
    origin: Origin,
    axes: Axes,
    misses: tuple[Array, Origin] | None = None,
) -> Array:
    """The result is bool unless `output` is an array, which may be the input."""
    call, source = real_input(input)
    options = _options(source.ndim, structure, origin, misses, kind, iterations, axes, border_value)
    result, target = output_array(call, output if is_array(output) else None, source.shape, "bool")
    plain = structure is None and mask is None and output is None and axes is None
    if plain and call.gpu != HOST and source.ndim == 2 and source.dtype == "bool":
        _, shifts, _, _, _, steps, _, border = options
        if kind in _RANKS and steps == 1 and shifts is None:  # one launch, where bits take three
            select(call, source, target, _CROSS, _RANKS[kind], border)
            return result
    if mask is not None:
        mask = apart(call, call.input("mask", as_array(mask, "mask")), target)
        if mask.shape != source.shape:
            raise RuntimeError(f"mask has shape {mask.shape}; it must be {source.shape}")
    plan = call.plan(_core.binary_plan, source, *options, mask is not None)
    _core.binary_run(call, plan, source, mask, target)
    return result


@traceable
def binary_erosion(
    input: Array,
    structure: Array = None,
    iterations: int = 1,
    mask: Array = None,
    output: Output = None,
    border_value: int = 0,
    origin: Origin = 0,
    brute_force: bool = False,
    *,
    axes: Axes = None,
) -> Array:
    """Keeps the cells where all of `structure`, by default a cross, lies on non-zero cells.

    `iterations` below 1 go on until nothing changes. Only the non-zero cells of `mask` may change.
    `border_value` lies outside. `brute_force` has no effect.

    >>> gw.ndimage.binary_erosion([1, 1, 1, 1, 0]).astype(int)
    array([0, 1, 1, 0, 0])
    """
    return _binary(_ERODE, input, structure, iterations, mask, output, border_value, origin, axes)


@traceable
def binary_dilation(
    input: Array,
    structure: Array = None,
    iterations: int = 1,
    mask: Array = None,
    output: Output = None,
    border_value: int = 0,
    origin: Origin = 0,
    brute_force: bool = False,
    *,
    axes: Axes = None,
) -> Array:
    """Lays `structure` on each non-zero cell, with the arguments of `binary_erosion`.

    >>> gw.ndimage.binary_dilation([0, 0, 1, 0, 0]).astype(int)
    array([0, 1, 1, 1, 0])
    """
    return _binary(_DILATE, input, structure, iterations, mask, output, border_value, origin, axes)


@traceable
def binary_opening(
    input: Array,
    structure: Array = None,
    iterations: int = 1,
    output: Output = None,
    origin: Origin = 0,
    mask: Array = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: Axes = None,
) -> Array:
    """`binary_erosion`, then `binary_dilation`: removes what cannot hold the structure.

    >>> gw.ndimage.binary_opening([1, 0, 1, 1, 1]).astype(int)
    array([0, 0, 1, 1, 1])
    """
    return _binary(_OPENING, input, structure, iterations, mask, output, border_value, origin, axes)


@traceable
def binary_closing(
    input: Array,
    structure: Array = None,
    iterations: int = 1,
    output: Output = None,
    origin: Origin = 0,
    mask: Array = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: Axes = None,
) -> Array:
    """`binary_dilation`, then `binary_erosion`: fills gaps that cannot hold the structure.

    >>> gw.ndimage.binary_closing([0, 1, 0, 1, 0]).astype(int)
    array([0, 1, 1, 1, 0])
    """
    return _binary(_CLOSING, input, structure, iterations, mask, output, border_value, origin, axes)


@traceable
def binary_hit_or_miss(
    input: Array,
    structure1: Array = None,
    structure2: Array = None,
    output: Output = None,
    origin1: Origin = 0,
    origin2: Origin | None = None,
    *,
    axes: Axes = None,
) -> Array:
    """Finds where `structure1` lies on non-zero cells, and `structure2` on zeros.

    The second defaults to the first's complement. Given an `output` array, it returns None.

    >>> gw.ndimage.binary_hit_or_miss([0, 1, 0, 1, 1], [0, 1, 0]).astype(int)
    array([0, 1, 0, 0, 0])
    """
    input = as_array(input)
    if structure1 is None:
        structure1 = neighbours(len(listed_axes(axes, input.ndim)), 1)
    if structure2 is None:
        structure2 = ~cells_of(structure1, "structure1")
    misses = structure2, origin1 if origin2 is None else origin2
    result = _binary(_HIT_OR_MISS, input, structure1, 1, None, output, 0, origin1, axes, misses)
    return None if result is output else result


@traceable
def binary_propagation(
    input: Array,
    structure: Array = None,
    mask: Array = None,
    output: Output = None,
    border_value: int = 0,
    origin: Origin = 0,
    *,
    axes: Axes = None,
) -> Array:
    """Dilates the input within `mask` until nothing changes.

    >>> gw.ndimage.binary_propagation([1, 0, 0, 0, 0], mask=[1, 1, 0, 1, 1]).astype(int)
    array([1, 1, 0, 0, 0])
    """
    return _binary(_DILATE, input, structure, 0, mask, output, border_value, origin, axes)


@traceable
def binary_fill_holes(
    input: Array,
    structure: Array = None,
    output: Output = None,
    origin: Origin = 0,
    *,
    axes: Axes = None,
) -> Array:
    """Sets all but the zeros that the border reaches, in steps of `structure`.

    Given an `output` array, it returns None.

    >>> gw.ndimage.binary_fill_holes([0, 1, 0, 1, 0]).astype(int)
    array([0, 1, 1, 1, 0])
    """
    result = _binary(_FILL_HOLES, input, structure, 0, None, output, 0, origin, axes)
    return None if result is output else result


def iterate_structure(structure: Array, iterations: int, origin: Origin | None = None) -> Any:
    """The structure with which one dilation does what `iterations` do with this one.

    Given an `origin`, it also returns that of the new structure.

    >>> gw.ndimage.iterate_structure([1, 0, 1], 2).astype(int)
    array([1, 0, 1, 0, 1])
    """
    structure = as_array(structure, "structure")
    if iterations < 2:
        return from_host(to_host(structure).copy(), structure)
    cells = cells_of(structure)
    seed = np.zeros([iterations * (side - 1) + 1 for side in cells.shape], bool)
    corner = [(iterations - 1) * (side // 2) for side in cells.shape]
    seed[tuple(map(slice, corner, map(operator.add, corner, cells.shape)))] = cells
    grown = _binary(_DILATE, seed, cells, iterations - 1, None, None, 0, 0, None)
    result = from_host(grown, structure)
    if origin is None:
        return result
    return result, [iterations * at for at in per_axis("origin", origin, cells.ndim)]
