"""Windows over padded NumPy arrays: for callbacks, and correlations that the library refuses."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridwave._convolve import correlate
from gridwave.ndimage._arguments import MOST_AXES

_NUMPY_MODES: dict[str, Any] = {"clamp": "edge", "reflect101": "reflect"}
_SUMMED_IN_C = frozenset(map(np.dtype, "fdFD"))


def padded(
    values: NDArray[Any], widths: Sequence[tuple[int, int]], rule: str, fill: Any = 0
) -> NDArray[Any]:
    """`values` with cells before and after each axis, by one of the library's boundary rules."""
    if values.ndim == 0:
        return values
    if rule != "constant" and values.size:
        return np.pad(values, widths, _NUMPY_MODES.get(rule, rule))
    sizes = list(zip(values.shape, widths, strict=True))
    whole = np.full([size + sum(width) for size, width in sizes], fill, values.dtype)
    whole[tuple(slice(width[0], width[0] + size) for size, width in sizes)] = values
    return whole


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
