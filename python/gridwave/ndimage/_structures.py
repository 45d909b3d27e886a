"""Structuring elements, which are small and made on the host."""

import functools
import operator

import numpy as np
from numpy.typing import NDArray

from gridwave._types import Array
from gridwave.ndimage._arguments import to_host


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
