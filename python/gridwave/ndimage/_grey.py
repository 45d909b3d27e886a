"""Grey morphology. Each function is erosions and dilations, and sums of their results."""

import warnings
from collections.abc import Callable

import numpy as np

from gridwave import _core
from gridwave._call import Call
from gridwave._core import View
from gridwave._family import member
from gridwave._types import Array, Axes
from gridwave.ndimage._arguments import Output, boundary, is_array, listed_axes, to_host
from gridwave.ndimage._windows import (
    Mode,
    Origin,
    Size,
    Window,
    begin_real,
    converted,
    laid,
    select,
    window_of,
)

# The values of gw_rank_update.
_ADD, _SUBTRACT, _SUBTRACT_FROM = range(3)


def _raised_window(
    ndim: int, footprint: Array, structure: Array, mode: Mode, origin: Origin, axes: Axes
) -> Window:
    offsets = to_host(structure, "structure").astype(np.float64)
    cells = np.ones(offsets.shape, bool) if footprint is None else to_host(footprint) != 0
    listed = listed_axes(axes, ndim)
    if offsets.ndim != len(listed) or cells.shape != offsets.shape:
        raise RuntimeError(
            f"structure has shape {offsets.shape}; it must have {len(listed)} axes, as filtered, "
            "and the shape of the footprint"
        )
    rising, indices = laid(ndim, listed, cells.shape, origin)
    return Window(rising, cells.shape, indices, (boundary(mode),) * len(listed), cells, offsets)  # type: ignore[arg-type]


class _Steps:
    """One call's window, and what is done with it from `source` to `target`."""

    def __init__(self, call: Call, source: View, target: View, window: Window, cval: float):
        self.call, self.source, self.target = call, source, target
        self.window, self.cval = window, cval

    def _temporary(self, like: View) -> View:
        return self.call.output(like.shape, like.dtype)[1]

    def _erode(self, source: View, target: View) -> View:
        window = self.window
        if window.offsets is not None:
            window = window._replace(offsets=-window.offsets)
        select(self.call, source, target, window, 0, self.cval)
        return target

    def _dilate(self, source: View, target: View) -> View:
        select(self.call, source, target, self.window.mirrored(), -1, self.cval)
        return target

    def _update(self, update: int, term: View) -> None:
        term = converted(self.call, term, self.target.dtype)
        _core.rank_accumulate(self.call, term, update, self.target)

    def erosion(self) -> None:
        self._erode(self.source, self.target)

    def dilation(self) -> None:
        self._dilate(self.source, self.target)

    def opening(self) -> None:
        self._dilate(self._erode(self.source, self._temporary(self.source)), self.target)

    def closing(self) -> None:
        self._erode(self._dilate(self.source, self._temporary(self.source)), self.target)

    def white_tophat(self) -> None:
        self.opening()
        self._update(_SUBTRACT_FROM, self.source)

    def black_tophat(self) -> None:
        self.closing()
        self._update(_SUBTRACT, self.source)

    def _with_dilation(self, update: int) -> None:
        if self.source.dtype == self.target.dtype == "bool":
            raise TypeError("input is bool, which has no differences; convert it to integers")
        self.erosion()
        self._update(update, self._dilate(self.source, self._temporary(self.source)))

    def gradient(self) -> None:
        self._with_dilation(_SUBTRACT_FROM)

    def laplace(self) -> None:
        self._with_dilation(_ADD)
        self._update(_SUBTRACT, self.source)
        self._update(_SUBTRACT, self.source)


def _grey(
    work: Callable[[_Steps], None],
    /,
    input: Array,
    size: Size = None,
    footprint: Array = None,
    structure: Array = None,
    output: Output = None,
    mode: Mode = "reflect",
    cval: float = 0.0,
    origin: Origin = 0,
    *,
    axes: Axes = None,
) -> Array:
    if size is None and footprint is None and structure is None:
        raise ValueError("size, footprint and structure are all None; give one of them")
    if size is not None and footprint is not None:
        warnings.warn("ignoring size because footprint is set", stacklevel=4)
        size = None
    if work in (_Steps.gradient, _Steps.laplace) and not is_array(output):
        output = None  # SciPy heeds only an array here
    call, source, result, target = begin_real(input, output)
    if structure is None:
        window = window_of(source.ndim, size, footprint, mode, origin, axes, True)
    else:
        window = _raised_window(source.ndim, footprint, structure, mode, origin, axes)
    work(_Steps(call, source, target, window, cval))
    return result


grey_erosion = member(
    _grey,
    _Steps.erosion,
    "grey_erosion",
    """The least value in a box of `size` or under `footprint`, after subtracting `structure`.

    >>> gw.ndimage.grey_erosion([5, 1, 4, 2, 3], structure=[0, 1, 0])
    array([1, 0, 1, 1, 2])
    """,
)

grey_dilation = member(
    _grey,
    _Steps.dilation,
    "grey_dilation",
    """The greatest value in the mirrored window, after adding `structure`.

    >>> gw.ndimage.grey_dilation([0, 0, 7, 0, 0], structure=[1, 2, 0])
    array([2, 8, 9, 7, 2])
    """,
)

grey_opening = member(
    _grey,
    _Steps.opening,
    "grey_opening",
    """`grey_erosion`, then `grey_dilation`.

    >>> gw.ndimage.grey_opening([0, 9, 0, 5, 5, 5, 0], 3)
    array([0, 0, 0, 5, 5, 5, 0])
    """,
)

grey_closing = member(
    _grey,
    _Steps.closing,
    "grey_closing",
    """`grey_dilation`, then `grey_erosion`.

    >>> gw.ndimage.grey_closing([5, 0, 5, 1, 1, 1, 5], 3)
    array([5, 5, 5, 1, 1, 1, 5])
    """,
)

white_tophat = member(
    _grey,
    _Steps.white_tophat,
    "white_tophat",
    """The input less its `grey_opening`.

    >>> gw.ndimage.white_tophat([2, 9, 2, 5, 5, 5, 2], 3)
    array([0, 7, 0, 0, 0, 0, 0])
    """,
)

black_tophat = member(
    _grey,
    _Steps.black_tophat,
    "black_tophat",
    """The input's `grey_closing`, less the input.

    >>> gw.ndimage.black_tophat([5, 0, 5, 1, 1, 1, 5], 3)
    array([0, 5, 0, 0, 0, 0, 0])
    """,
)

morphological_gradient = member(
    _grey,
    _Steps.gradient,
    "morphological_gradient",
    """`grey_dilation` less `grey_erosion`.

    >>> gw.ndimage.morphological_gradient([1, 1, 1, 4, 4], 3)
    array([0, 0, 3, 3, 0])
    """,
)

morphological_laplace = member(
    _grey,
    _Steps.laplace,
    "morphological_laplace",
    """`grey_dilation` plus `grey_erosion`, less twice the input.

    >>> gw.ndimage.morphological_laplace([1, 1, 1, 4, 4], 3)
    array([ 0,  0,  3, -3,  0])
    """,
)
