"""Windows over padded NumPy arrays: for callbacks, and correlations that the library refuses."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridwave._convolve import correlate
from gridwave.ndimage._arguments import MOST_AXES

_NUMPY_MODES: dict[str, Any] = {"clamp": "edge", "reflect101": "reflect"}
_SUMMED_IN_C = frozenset(map(np.dtype, "fdFD"))


@lru_cache(32)
def _outside(size: int, before: int, after: int, rule: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """The cells of a padded axis that lie outside, and those inside that they repeat."""
    sources = np.pad(
        np.arange(before, before + size), (before, after), _NUMPY_MODES.get(rule, rule)
    )
    places = np.r_[:before, before + size : before + size + after]
    return places, sources[places]


def padded(
    values: NDArray[Any],
    widths: Sequence[tuple[int, int]],
    rule: str,
    fill: Any = 0,
    dtype: Any = None,
) -> NDArray[Any]:
    """A copy of `values` with cells before and after each axis, by one of the boundary rules."""
    sizes = list(zip(values.shape, widths, strict=True))
    shape, dtype = [size + sum(width) for size, width in sizes], dtype or values.dtype
    repeats = rule != "constant" and values.size > 0
    whole: Any = np.empty(shape, dtype) if repeats else np.full(shape, fill, dtype)
    whole[*[slice(before, before + size) for size, (before, _) in sizes], ...] = values
    for axis, (size, width) in enumerate(sizes):
        if repeats and any(width):
            places, sources = _outside(size, *width, rule)
            earlier = (slice(None),) * axis
            whole[*earlier, places] = whole[*earlier, sources]
    return np.asarray(whole)


def margins(
    ndim: int, axes: Sequence[int], sizes: Sequence[int], anchors: Sequence[int]
) -> list[tuple[int, int]]:
    """How far a window reaches before and after its anchor, along every axis of an array."""
    reach = {axis: (at, size - 1 - at) for axis, size, at in zip(axes, sizes, anchors, strict=True)}
    return [reach.get(axis, (0, 0)) for axis in range(ndim)]


def correlate_inside(
    values: NDArray[Any], kernel: NDArray[Any], conventions: str = ""
) -> NDArray[Any]:
    """The sums of products wherever `kernel` fits, for any one type and number of axes.

    Floats go through the library along the last axes. Other types, and kernels that are not finite,
    go a tap at a time.
    """
    shape = [size - taps + 1 for size, taps in zip(values.shape, kernel.shape, strict=True)]
    in_c = values.dtype in _SUMMED_IN_C and bool(np.isfinite(kernel).all())
    leading = max(kernel.ndim - MOST_AXES, 0) if in_c else kernel.ndim
    sums = np.zeros(shape, values.dtype)
    for index in np.ndindex(kernel.shape[:leading]) if sums.size else ():
        part = values[tuple(slice(at, at + size) for at, size in zip(index, shape, strict=False))]
        if in_c:
            sums += correlate(part, kernel[index].conj(), extent="valid", conventions=conventions)
        elif kernel[index] != 0 or "skip_zeros" not in conventions:
            with np.errstate(invalid="ignore"):
                sums += part * kernel[index]
    return sums
