"""Ready-made convolution kernels: float64 NumPy arrays that sum to 1."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gridwave import _core
from gridwave._call import Call
from gridwave._types import Array

__all__ = ["box", "disk", "from_bead", "gaussian", "widefield"]


def _array(made: tuple[bytes, tuple[int, ...]]) -> NDArray[np.float64]:
    values, shape = made
    return np.frombuffer(values, np.float64).reshape(shape).copy()


def _axis_count(name: str, values: float | Sequence[float], ndim: int | None) -> int:
    if np.ndim(values) == 0:
        return 2 if ndim is None else ndim
    count = int(np.size(values))
    if ndim is not None and count not in (1, ndim):
        raise ValueError(f"{name} has {count} values but ndim is {ndim}; give one, or one per axis")
    return count if ndim is None else ndim


def gaussian(sigma: float | Sequence[float], ndim: int | None = None) -> NDArray[np.float64]:
    """A Gaussian that reaches `int(4 * sigma + 0.5)` cells each way.

    `sigma` is one number, or one per axis. `ndim` defaults to 2, or to the number of sigmas listed.

    >>> gw.kernels.gaussian((1, 2.5)).shape
    (9, 21)
    """
    count = _axis_count("sigma", sigma, ndim)
    return _array(_core.kernel_gaussian(Call(None, "cpu"), count, sigma))


def disk(radius: float, ndim: int = 2) -> NDArray[np.float64]:
    """Equal taps on the cell centres within `radius` of the middle one: a ball if `ndim` is 3.

    >>> gw.kernels.disk(1)
    array([[0. , 0.2, 0. ],
           [0.2, 0.2, 0.2],
           [0. , 0.2, 0. ]])
    """
    return _array(_core.kernel_disk(Call(None, "cpu"), ndim, radius))


def box(size: int | Sequence[int], ndim: int | None = None) -> NDArray[np.float64]:
    """Equal taps. `size` and `ndim` are given as `sigma` and `ndim` are for `gaussian`.

    >>> gw.kernels.box(4, ndim=1)
    array([0.25, 0.25, 0.25, 0.25])
    """
    return _array(_core.kernel_box(Call(None, "cpu"), _axis_count("size", size, ndim), size))


def from_bead(stack: Array) -> NDArray[np.float64]:
    """The PSF in a (z, y, x) stack or an image of one bead or star, for `deconvolve`.

    It takes off the camera's offset, centres the bead to a fraction of a cell, crops to its signal
    and tapers the rim. An array with no bead, with several, or with one cut by a side is refused.

    >>> picture = np.full((40, 40), 100.0)
    >>> picture[5:22, 10:27] += 5000 * gw.kernels.gaussian(2)
    >>> psf = gw.kernels.from_bead(picture)
    >>> int(psf.argmax()) == psf.size // 2
    True
    """
    call = Call(stack)
    return _array(_core.kernel_from_bead(call, call.input("stack", stack)))


def widefield(
    shape: Sequence[int],
    spacing: float | Sequence[float],
    *,
    na: float,
    wavelength: float,
    index: float,
    sample_index: float | None = None,
    depth: float = 0,
) -> NDArray[np.float64]:
    """A widefield microscope's PSF: the scalar Gibson-Lanni model, integrated over each pixel.

    Lengths are in metres. `shape` and `spacing` are (z, y, x), or (y, x) for the plane in focus.
    `wavelength` is the emitted light's and `index` the immersion's. The source lies `depth` from
    the coverslip, in a medium of `sample_index`. Later planes are focused deeper, and the middle
    one is where the axis is brightest.

    >>> psf = gw.kernels.widefield((9, 15, 15), 1e-7, na=1.4, wavelength=520e-9, index=1.515)
    >>> int(psf.argmax()) == psf.size // 2
    True
    """
    optics = na, wavelength, index, sample_index, depth
    return _array(_core.kernel_widefield(Call(None, "cpu"), shape, spacing, *optics))
