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
SPLINE_REACH = 12  # cells, past which a cubic spline has weights below 1e-7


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


def cubic_spline(distance: Any) -> Any:
    """The cubic spline through a 1 among zeros, whose coefficients are powers of its pole."""
    cells = np.floor(distance)[..., None] + np.arange(-1, 3)
    t = abs(distance[..., None] - cells)
    basis = ((2 - t) ** 3 - 4 * np.maximum(1 - t, 0) ** 3) / 6
    return (basis * math.sqrt(3) * (math.sqrt(3) - 2) ** abs(cells)).sum(-1)


def curve_error(
    a: Any, matrix: Any, shape: Shape, axes: Shape, curve: Callable[[Any], Any], boundary: str
) -> Callable[[Any], float]:
    """For a filter of any `curve` along two axes, with its weights scaled to sum 1."""
    cells = harness.some_cells(shape, CHECKED_CELLS // 10)
    positions = matrix[:, :-1] @ cells[list(axes)] + matrix[:, -1:]
    taps = np.floor(positions).astype(int)[..., None] + np.arange(-SPLINE_REACH, SPLINE_REACH + 2)
    down, across = curve(taps - positions[..., None])
    under = list(cells[..., None, None])
    under[axes[0]], under[axes[1]] = taps[0][:, :, None], taps[1][:, None, :]
    weights = down[:, :, None] * across[:, None, :]
    wanted = (weights * read(a, under, boundary)).sum((1, 2)) / weights.sum((1, 2))
    return harness.error_at(cells, wanted)


def scaling(ratio: float) -> Any:
    return np.array([[ratio, 0, (ratio - 1) / 2], [0, ratio, (ratio - 1) / 2]])


def spline(bench: Bench, move: str, side: int) -> Job:
    a, shape = bench.random((side, side)), (side * 3 // 2 if move == "zoom" else side,) * 2
    ours, by, matrix, options = {
        "zoom": (gw.resize, shape, scaling(1 / 1.5), {"mode": "nearest", "grid_mode": True}),
        "shift": (gw.shift, (0.3, 0.7), np.array([[1, 0, -0.3], [0, 1, -0.7]]), {}),
        "rotate": (gw.rotate, DEGREES, turn(side), {"reshape": False}),
    }[move]
    rule = "clamp" if move == "zoom" else "constant"
    error = curve_error(a, matrix, shape, (0, 1), cubic_spline, rule)
    name, module = ("CuPy", "cupyx.scipy.ndimage") if bench.gpu else ("SciPy", "scipy.ndimage")

    def theirs() -> Way:
        call = partial(getattr(need(module), move), a, 1.5 if move == "zoom" else by)
        return Way(partial(call, **{"mode": "grid-constant", **options}), error, ROUNDED_TOLERANCE)

    plain, points = Way(partial(ours, a, by, filter="spline3"), error, TOLERANCE), math.prod(shape)
    return Job(points, plain, bench.copy_rate / (4 + 4 * a.size / points), {name: theirs})


def deskew(bench: Bench) -> Job:
    a, shape = bench.random((400, 512, 1024), "uint16"), (400, 512, 1944)
    shear = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [-2.3, 0, 1, 0]])
    error = error_of(a, shear, (0, 1, 2), shape=shape)

    def theirs() -> Way:
        transform = need("cupyx.scipy.ndimage").affine_transform
        options = {"output_shape": shape, "output": "float32", "order": 1, "mode": "grid-constant"}
        return Way(partial(transform, a, bench.xp.asarray(shear), **options), error, TOLERANCE)

    plain = Way(partial(gw.warp, a, shear, shape=shape), error, TOLERANCE)
    return Job(math.prod(shape), plain, bench.copy_rate / 5, {"CuPy": theirs})


def halve_frames(bench: Bench) -> Job:
    a, shape = bench.random((16, 3, 2160, 3840)), (1080, 1920)
    error = curve_error(
        a, scaling(2), (16, 3, *shape), (2, 3), lambda d: np.maximum(2 - abs(d), 0), "clamp"
    )

    def theirs() -> Way:
        """It does not clamp, so it differs a little at the edges."""
        torch = need("torch")
        resize = partial(torch.nn.functional.interpolate, mode="bilinear", antialias=True)
        return Way(partial(resize, torch.from_dlpack(a), shape), error, PEER_TOLERANCE["cubic"])

    plain = Way(partial(gw.resize, a, shape), error, TOLERANCE)
    return Job(a.size, plain, bench.copy_rate / 5, {"PyTorch": theirs})


def resize_picture(bench: Bench, given: Shape, shape: Shape, filter: str) -> Job:
    """Under both of these filters, the two nearest cells count as under the plain linear one."""
    a, matrix = bench.random((*given, 3), "uint8"), scaling(given[0] / shape[0])
    error = error_of(a, matrix, (0, 1), boundary="clamp", shape=(*shape, 3))

    def theirs() -> Way:
        cv2 = need("cv2")
        how = getattr(cv2, f"INTER_{filter.upper()}")
        return Way(partial(cv2.resize, a, shape[::-1], interpolation=how), error, ROUNDED_TOLERANCE)

    call = partial(gw.resize, a, shape, axes=(0, 1), filter=filter, dtype="uint8")
    points = 3 * max(math.prod(given), math.prod(shape))
    return Job(
        points, Way(call, error, ROUNDED_TOLERANCE), bench.copy_rate / 1.25, {"OpenCV": theirs}
    )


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
    for move in "zoom", "shift", "rotate":
        yield Row(f"{move} {side // 2}^2, cubic B-spline", partial(spline, bench, move, side // 2))
    if bench.gpu:
        yield Row("deskew 400x512x1024 uint16", partial(deskew, bench))
        yield Row("halve 16x3 4K frames", partial(halve_frames, bench))
    else:
        full, half = (2160, 3840), (1080, 1920)
        yield Row("halve 4K RGB uint8, area", partial(resize_picture, bench, full, half, "area"))
        yield Row("double HD RGB uint8", partial(resize_picture, bench, half, full, "linear"))
