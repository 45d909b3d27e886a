"""Gaussian and box filters, beside CuPy and cuCIM on a GPU and OpenCV on the CPU."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import harness
import numpy as np
from harness import Bench, Job, Row, Shape, Way, need, read

import gridwave as gw

CHECKED_PRODUCTS = 1_000_000
PEER_TOLERANCE = 1e-5
BYTE_TOLERANCE = 1e-2  # rounding to whole numbers, and OpenCV's taps of 8 bits


def formula(a: Any, taps: Any, axes: Shape) -> tuple[Any, Any]:
    """Some cells, and there the correlation with an odd number of taps along each of `axes`."""
    count = CHECKED_PRODUCTS // taps.size ** len(axes)
    cells = harness.some_cells(a.shape, min(max(count, 3), 1000))
    offsets = np.indices([taps.size] * len(axes), sparse=True)
    wanted = []
    for some in np.array_split(cells, 1 if count else cells.shape[1], axis=1):
        under = [at.reshape(-1, *[1] * len(axes)) for at in some]
        for axis, offset in zip(axes, offsets, strict=True):
            under[axis] = under[axis] + offset - taps.size // 2
        values = read(a, under)
        for _ in axes:
            values = values @ taps
        wanted.append(values)
    return cells, np.concatenate(wanted)


def smoothing(bench: Bench, shape: Shape, dtype: str, ndim: int, box: bool, size: int) -> Job:
    """Along the first `ndim` axes. `size` is a box's side, or else a Gaussian's sigma."""
    a, axes = bench.random(shape, dtype), tuple(range(ndim))
    taps = (gw.kernels.box if box else gw.kernels.gaussian)(size, 1)
    error, bytewise = harness.error_at(*formula(a, taps, axes)), dtype == "uint8"
    ours = partial(gw.box_mean if box else gw.gaussian, a, size, axes=axes, dtype=dtype)
    plain = Way(ours, error, BYTE_TOLERANCE if bytewise else 1e-6)
    job = Job(a.size, plain, bench.copy_rate / (2 * a.itemsize))
    tolerance = BYTE_TOLERANCE if bytewise else PEER_TOLERANCE

    def cupy() -> Way:
        ndimage = need("cupyx.scipy.ndimage")
        theirs = ndimage.uniform_filter if box else ndimage.gaussian_filter
        return Way(partial(theirs, a, size, mode="nearest"), error, tolerance)

    def cucim() -> Way:
        theirs = need("cucim.skimage.filters").gaussian
        return Way(partial(theirs, a, sigma=size, mode="nearest"), error, tolerance)

    def opencv() -> Way:
        cv2, sides = need("cv2"), (taps.size, taps.size)
        theirs = partial(cv2.blur, a, sides) if box else partial(cv2.GaussianBlur, a, sides, size)
        return Way(partial(theirs, borderType=cv2.BORDER_REPLICATE), error, tolerance)

    if bench.gpu:
        job.peers = {"CuPy": cupy} | ({"cuCIM": cucim} if ndim == 2 and not box else {})
    elif ndim == 2:
        job.peers = {"OpenCV": opencv}
    return job


def rows(bench: Bench) -> Iterator[Row]:
    def gaussian(name: str, shape: Shape, sigma: int, dtype: str = "float32", ndim: int = 2) -> Row:
        make = partial(smoothing, bench, shape, dtype, ndim, False, sigma)
        return Row(f"gaussian {name}, sigma {sigma}", make)

    def box(name: str, shape: Shape, side: int, dtype: str = "float32") -> Row:
        make = partial(smoothing, bench, shape, dtype, 2, True, side)
        return Row(f"box_mean {name}, {side}x{side}", make)

    if bench.gpu:
        for sigma in 1, 2, 5, 20:
            yield gaussian("8192^2", (8192, 8192), sigma)
        for sigma in 1, 2, 4, 10, 25:
            yield gaussian("256x1024^2", (256, 1024, 1024), sigma, ndim=3)
        yield box("8192^2", (8192, 8192), 51)
        return
    image = 4096, 4096
    yield gaussian("4096^2", image, 1)
    yield gaussian("4096^2 uint8", image, 1, "uint8")
    yield gaussian("4K RGB uint8", (2160, 3840, 3), 1, "uint8")
    yield gaussian("64x512^2", (64, 512, 512), 2, ndim=3)
    for side in 5, 51:
        yield box("4096^2 uint8", image, side, "uint8")
