"""Rank filters and morphology, beside CuPy or cuCIM on a GPU, and OpenCV or SciPy on the CPU."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import harness
import numpy as np
from harness import Bench, Job, Row, Shape, Way, need

import gridwave as gw

CHECKED_SIDE = 12
SCIPY_CELLS = 1 << 16  # SciPy takes minutes over a whole image, so it gets the first rows

# gridwave's name: SciPy's and CuPy's, and the steps of the reference.
FILTERS: dict[str, tuple[str, list[Callable[..., Any]]]] = {
    "median": ("median_filter", [np.median]),
    "erode": ("minimum_filter", [np.min]),
    "top_hat": ("white_tophat", [np.min, np.max]),
    "dilate": ("binary_dilation", [np.max]),
}


def corner(a: Any, sides: Shape) -> Any:
    return harness.read(a, np.ix_(*map(np.arange, sides)))


def checker(a: Any, name: str, cells: Any, iterations: int) -> Callable[[Any], float]:
    """Compares the first corner. Each step of the reference uses up a radius on the far sides."""
    steps, radii = FILTERS[name][1] * iterations, [n // 2 for n in cells.shape]
    wanted = corner(a, tuple(CHECKED_SIDE + radius * len(steps) for radius in radii))
    for step in steps:
        padded = np.pad(wanted, [(radius, 0) for radius in radii], "edge")
        wanted = step(np.lib.stride_tricks.sliding_window_view(padded, cells.shape)[..., cells], -1)
    if name == "top_hat":
        wanted = corner(a, wanted.shape) - wanted
    return lambda got: float(np.abs(corner(got, wanted.shape) - wanted).max())


def opencv_call(a: Any, name: str, cells: Any, iterations: int) -> Callable[[], Any]:
    cv2 = need("cv2")
    if name == "median":
        return partial(cv2.medianBlur, a, len(cells))
    kind = {"erode": cv2.MORPH_ERODE, "dilate": cv2.MORPH_DILATE, "top_hat": cv2.MORPH_TOPHAT}[name]
    image = a.view("uint8") if a.dtype == bool else a
    return partial(cv2.morphologyEx, image, kind, cells.astype("uint8"), iterations=iterations)


def job(bench: Bench, name: str, shape: Shape, dtype: str, window: Any, iterations: int) -> Job:
    if dtype == "bool":
        a = bench.random(shape) > 0.99
    else:
        a = bench.random(shape, "uint16") >> 4 if dtype == "12-bit" else bench.random(shape, dtype)
    is_box = isinstance(window, tuple)
    cells = np.ones(window, bool) if is_box else window > 0
    error = checker(a, name, cells, iterations)

    def ndimage() -> Way:
        module = need("cupyx.scipy.ndimage" if bench.gpu else "scipy.ndimage")
        function, footprint = getattr(module, FILTERS[name][0]), bench.xp.asarray(cells)
        rows = (
            len(a) if bench.gpu else max(SCIPY_CELLS * len(a) // a.size, CHECKED_SIDE + len(cells))
        )
        if dtype == "bool":
            call = partial(function, a[:rows], footprint, iterations, brute_force=True)
        else:
            keywords = {"size": window} if is_box else {"footprint": footprint}
            call = partial(function, a[:rows], mode="nearest", **keywords)
        return Way(call, error, 0, rows / len(a))

    def cucim() -> Way:
        median = need("cucim.skimage.filters").median
        return Way(partial(median, a, window, algorithm="histogram"), error, 0)

    plain = partial(getattr(gw, name), a, window, *[iterations] * (name != "median"))
    made = Job(a.size, Way(plain, error, 0), bench.copy_rate / (2 * a.itemsize))
    in_opencv = name != "median" or (is_box and (dtype == "uint8" or len(cells) <= 5))
    if not bench.gpu and a.ndim == 2 and in_opencv:
        made.peers = {"OpenCV": lambda: Way(opencv_call(a, name, cells, iterations), error, 0)}
    elif bench.gpu and name == "median" and len(cells) > 15:  # CuPy sorts every window
        made.peers = {"cuCIM": cucim}
    else:
        made.peers = {"CuPy" if bench.gpu else "SciPy": ndimage}
    return made


def rows(bench: Bench) -> Iterator[Row]:
    def row(
        name: str, label: str, dtype: str, window: Any, iterations: int = 1, *, listed: bool = True
    ) -> Row:
        flat = len(window) == 2 if isinstance(window, tuple) else window.ndim == 2
        shape, size = ((4096, 4096), "4096^2") if flat else ((64, 512, 512), "64x512^2")
        make = partial(job, bench, name, shape, dtype, window, iterations)
        return Row(f"{name} {size} {dtype}, {label}", make, "rates" if listed else None)

    for side in 3, 5, 7, 15:
        yield row(
            "median", f"{side}x{side}", "float32", (side, side), listed=bench.gpu or side != 7
        )
    for side in (31,) if bench.gpu else (3, 5, 15, 31):
        yield row("median", f"{side}x{side}", "uint8", (side, side), listed=side > 5)
    if bench.gpu:
        yield row("median", "31x31", "12-bit", (31, 31))
    yield row("median", "disk of radius 7", "uint16", gw.kernels.disk(7), listed=False)
    if bench.gpu:
        yield row("median", "1x3", "float32", (1, 3), listed=False)
        yield row("erode", "cross", "uint16", gw.kernels.disk(1, ndim=3), listed=False)
    yield row("median", "3^3", "uint16", (3, 3, 3))
    for side in 5, 51:
        yield row("erode", f"{side}x{side}", "uint16", (side, side))
    yield row("erode", "5x5", "float32", (5, 5), listed=not bench.gpu)
    yield row("top_hat", "disk of radius 15", "uint16", gw.kernels.disk(15))
    yield row("dilate", "cross, 5 iterations", "bool", gw.kernels.disk(1), 5)
