"""Structuring elements, which are small and made on the host."""

import functools
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridwave._types import Array
from gridwave.ndimage._arguments import as_array, from_host, per_axis, to_host
from gridwave.ndimage._windows import Origin


@functools.lru_cache(maxsize=64)
def neighbours(ndim: int, connectivity: int) -> NDArray[np.float64]:
    """A structure as the library reads it. It is shared, so it must not be changed."""
    differing = np.abs(np.indices((3,) * ndim) - 1).sum(0)
    return np.asarray(differing <= connectivity, np.float64)


def cells_of(structure: Array, name: str = "structure") -> NDArray[np.bool_]:
    return to_host(structure, name).astype(bool, copy=False)


def generate_binary_structure(rank: int, connectivity: int) -> NDArray[np.bool_]:
    """The cells of a 3 x 3 x ... box that are off its middle along at most `connectivity` axes.

    >>> gw.ndimage.generate_binary_structure(2, 1).astype(int)
    array([[0, 1, 0],
           [1, 1, 1],
           [0, 1, 0]])
    """
    return neighbours(max(operator.index(rank), 0), max(connectivity, 1)).astype(bool)


def iterate_structure(structure: Array, iterations: int, origin: Origin | None = None) -> Any:
    """The structure with which one dilation does what `iterations` do with this one.

    Given an `origin`, it also returns that of the new structure.

    >>> gw.ndimage.iterate_structure([1, 0, 1], 2).astype(int)
    array([1, 0, 1, 0, 1])
    """
    structure = as_array(structure, "structure")
    if iterations < 2:
        return from_host(to_host(structure).copy(), structure)
    grown = cells = cells_of(structure)
    places = np.argwhere(cells).tolist()
    for _ in range(iterations - 1):
        last, grown = grown, np.zeros(np.add(grown.shape, cells.shape) - 1, bool)
        for place in places:
            grown[tuple(slice(i, i + n) for i, n in zip(place, last.shape, strict=True))] |= last
    result = from_host(grown, structure)
    if origin is None:
        return result
    return result, [iterations * at for at in per_axis("origin", origin, cells.ndim)]
