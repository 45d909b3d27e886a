"""Warps, beside NPP, PyTorch and CuPy on a GPU, and OpenCV and SciPy on the CPU."""

import ctypes
import itertools
import math
import operator
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import harness
import numpy as np
from harness import Bench, Job, Row, Shape, Way, Work, compiled, need, pointer, read

import gridwave as gw

DEGREES = 30
CHECKED_CELLS = 5000
# Positions are right to 1e-4 pixel, and neighbouring pixels of the random data are unrelated.
TOLERANCE, ROUNDED_TOLERANCE = 1e-4, 5e-3
# Peers round positions, and each has a cubic of its own. Half a pixel's shift would give 0.25.
PEER_TOLERANCE = {"linear": 0.02, "cubic": 0.05}
SCIPY_PLANES = 32


def turn(side: int, ndim: int = 2) -> Any:
    """About the centre: in the (y, x) plane, and for a volume in the (z, y) plane as well."""
    cosine, sine = math.cos(math.radians(DEGREES)), math.sin(math.radians(DEGREES))
    matrix = np.eye(ndim)
    for first in range(ndim - 1):
        plane = np.eye(ndim)
        plane[first : first + 2, first : first + 2] = [[cosine, sine], [-sine, cosine]]
        matrix = matrix @ plane
    centre = np.full(ndim, (side - 1) / 2)
    return np.column_stack([matrix, centre - matrix @ centre])


def x_first(matrix: Any) -> Any:
    return np.ascontiguousarray(matrix[::-1][:, [1, 0, 2]])


def error_of(
    a: Any,
    source: Any,
    axes: Shape,
    filter: str = "linear",
    boundary: str | None = "constant",
    shape: Shape = (),
) -> Callable[[Any], float]:
    """`source` is a matrix or a map. With no boundary, the edges go unchecked."""
    cells, moved = harness.some_cells(shape or a.shape, CHECKED_CELLS), list(axes)
    if source.ndim == 2:
        positions = source[:, :-1] @ cells[moved] + source[:, -1:]
    else:
        positions = read(source, [np.arange(len(axes))[:, None], *cells])
    wanted, under = 0, cells.copy()
    for offset in itertools.product(
        (-1, 0, 1, 2) if filter == "cubic" else (0, 1), repeat=len(axes)
    ):
        under[moved] = np.floor(positions).astype(int) + np.array(offset)[:, None]
        t = abs(positions - under[moved])
        near, far = (1.5 * t - 2.5) * t * t + 1, ((2.5 - 0.5 * t) * t - 4) * t + 2
        weights = np.where(t < 1, near, far) if filter == "cubic" else 1 - t
        wanted += weights.prod(0) * read(a, under, boundary or "constant")
    kept = ((positions > 2) & (positions < a.shape[axes[0]] - 3)).all(0) | bool(boundary)
    return harness.error_at(cells[:, kept], wanted[kept])


def peer(call: Work, a: Any, source: Any, axes: Shape, filter: str = "linear") -> Way:
    error = error_of(a, source, axes, filter, None)
    return Way(call, lambda got: error(got.reshape(a.shape)), PEER_TOLERANCE[filter])


def map_of(bench: Bench, matrix: Any, side: int) -> Any:
    axes = bench.xp.ix_(*[bench.xp.arange(side, dtype="float32")] * len(matrix))
    rows = [sum(map(operator.mul, row, axes), row[-1]) for row in matrix.tolist()]
    return bench.xp.stack(rows)


def pytorch(a: Any, positions: Any, filter: str = "linear") -> Work:
    """With the layers as channels, and its grid made beforehand."""
    torch, ndim = need("torch"), len(positions)
    grid = torch.from_dlpack(positions).flip(0).movedim(0, -1) * (2 / (a.shape[-1] - 1)) - 1
    layers = torch.from_dlpack(a).reshape(1, -1, *a.shape[-ndim:])
    sample = torch.nn.functional.grid_sample
    return partial(sample, layers, grid[None].contiguous(), f"bi{filter}", align_corners=True)


def cupy(a: Any, matrix: Any) -> Work:
    whole = np.eye(3, 4)
    whole[-len(matrix) :, -1 - len(matrix) :] = matrix
    return partial(
        need("cupyx.scipy.ndimage").affine_transform, a, need("cupy").array(whole), order=1
    )


def rotation(bench: Bench, a: Any, **options: Any) -> Job:
    axes, filter = options.get("axes", (-2, -1)), options.get("filter", "linear")
    error = error_of(a, turn(a.shape[axes[0]]), axes, filter, options.get("boundary", "constant"))
    tolerance = ROUNDED_TOLERANCE if options.get("dtype") == "uint8" else TOLERANCE
    written = a.itemsize if "dtype" in options else harness.result_bytes(a)
    plain = Way(lambda: gw.rotate(a, DEGREES, **options), error, tolerance)
    return Job(a.size, plain, bench.copy_rate / (a.itemsize + written))


def raced(bench: Bench, filter: str = "linear", dtype: str = "float32", colours: Shape = ()) -> Job:
    layers, side = (64, 2048) if bench.gpu else (1, 4096)
    a, matrix = bench.random((layers, side, side, *colours), dtype), turn(side)
    job = rotation(bench, a, axes=(1, 2), filter=filter, dtype=dtype)
    way = partial(peer, a=a, source=matrix, axes=(1, 2), filter=filter)

    def npp(stack: Any) -> Way:
        count, n = stack.shape[:2]
        rest = (
            a.itemsize,
            count,
            n,
            (ctypes.c_double * 6)(*x_first(turn(n)).flat),
            filter == "cubic",
        )
        warp = compiled("npp_warp.cu").warp
        call = harness.writing(stack, lambda out: warp(pointer(a), out, *rest))
        return peer(call, stack, turn(n), (1, 2), filter)

    def opencv() -> Way:
        cv2 = need("cv2")
        flags = getattr(cv2, f"INTER_{filter.upper()}") | cv2.WARP_INVERSE_MAP
        return way(partial(cv2.warpAffine, a[0], x_first(matrix), (side, side), flags=flags))

    if not bench.gpu:
        job.peers["OpenCV"] = opencv
        return job
    # NPP goes layer by layer, or takes the same memory as one image, whichever is faster.
    mosaic = a.reshape(1, side * math.isqrt(layers), -1, *colours)
    job.peers["NPP"] = lambda: bench.fastest(npp(a), npp(mosaic))
    if dtype == "float32":
        job.peers["PyTorch"] = lambda: way(pytorch(a, map_of(bench, matrix, side), filter))
        if filter == "linear":
            job.peers["CuPy"] = lambda: way(cupy(a, matrix))
    return job


def texture(bench: Bench) -> Job:
    a, matrix = bench.random((64, 2048, 2048)), turn(2048)
    warp = partial(gw.Texture(a, boundary="constant", precision="hardware").warp, matrix)
    return Job(
        a.size, Way(warp, error_of(a, matrix, (1, 2)), ROUNDED_TOLERANCE), bench.copy_rate / 8
    )


def remap(bench: Bench, side: int) -> Job:
    """A rotation with ripples, as from a lens or a flow field."""
    a, positions = bench.random((side, side)), map_of(bench, turn(side), side)
    positions += 5 * bench.xp.sin(positions[::-1] / 40)
    way, (y, x) = partial(peer, a=a, source=positions, axes=(0, 1)), positions

    def npp() -> Way:
        run = compiled("npp_warp.cu").remap
        return way(
            harness.writing(a, lambda out: run(pointer(a), out, side, pointer(y), pointer(x)))
        )

    on_cpu = {"OpenCV": lambda: way(partial(need("cv2").remap, a, x, y, need("cv2").INTER_LINEAR))}
    on_gpu = {
        "NPP": npp,
        "PyTorch": lambda: way(pytorch(a, positions)),
        "CuPy": lambda: way(
            partial(need("cupyx.scipy.ndimage").map_coordinates, a, positions, order=1)
        ),
    }
    plain = Way(lambda: gw.sample(a, positions), error_of(a, positions, (0, 1)), TOLERANCE)
    return Job(a.size, plain, bench.copy_rate / 16, on_gpu if bench.gpu else on_cpu)


def volume(bench: Bench, side: int = 512) -> Job:
    a, matrix, axes = bench.random((side,) * 3), turn(side, 3), (0, 1, 2)
    way = partial(peer, a=a, source=matrix, axes=axes)

    def scipy() -> Way:
        """It takes seconds, so every core does some evenly spread planes."""
        transform, apart = need("scipy.ndimage").affine_transform, side // SCIPY_PLANES
        pool, sparse = ThreadPoolExecutor(os.cpu_count()), matrix * [apart, 1, 1, 1]

        def plane(z: int) -> Any:
            start = matrix[:, 3] + z * sparse[:, 0]
            return transform(a, matrix[:, :3], start, (1, side, side), order=1)

        error = error_of(a, sparse, axes, boundary=None, shape=(SCIPY_PLANES, side, side))
        planes = partial(pool.map, plane, range(SCIPY_PLANES))
        return Way(lambda: np.concatenate(list(planes())), error, TOLERANCE, 1 / apart)

    on_gpu = {
        "CuPy": lambda: way(cupy(a, matrix)),
        "PyTorch": lambda: way(pytorch(a, map_of(bench, matrix, side))),
    }
    plain = Way(lambda: gw.warp(a, matrix), error_of(a, matrix, axes), TOLERANCE)
    return Job(a.size, plain, bench.copy_rate / 8, on_gpu if bench.gpu else {"SciPy": scipy})


def rows(bench: Bench) -> Iterator[Row]:
    name, side = ("rotate 64x2048^2", 8192) if bench.gpu else ("rotate 4096^2", 4096)
    for filter in "linear", "cubic":
        yield Row(f"{name}, {filter}", partial(raced, bench, filter))
    if bench.gpu:
        yield Row(f"{name}, a Texture of hardware precision", partial(texture, bench))
    yield Row(f"{name} uint16", partial(raced, bench, dtype="uint16"))
    yield Row(f"{name} RGB uint8", partial(raced, bench, dtype="uint8", colours=(3,)))
    yield Row("rotate 512^3", partial(volume, bench))
    yield Row(f"sample {side}^2 through a map", partial(remap, bench, side))
