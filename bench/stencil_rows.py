"""Stencils, beside a blocked OpenMP loop on the CPU, and a plain kernel and JAX on a GPU.

A point is one cell of the array, shell included, for one step.
"""

import ctypes
import platform
from collections.abc import Iterator
from functools import partial
from typing import Any

import harness
import numpy as np
from harness import Bench, Job, Row, Shape, Way, compiled, need, pointer, relative_error

import gridwave as gw

CHECKED_SIDE = 20
PADDING = {"clamp": "edge", "constant": "constant"}


def step_inside(u: Any, weights: Any) -> Any:
    """One step of the cells inside the shell, for any library with NumPy's slicing."""
    radius = len(weights) - 1

    def moved(axis: int, by: int) -> Any:
        starts = [radius + (by if i == axis else 0) for i in range(u.ndim)]
        sides = zip(starts, u.shape, strict=True)
        return u[tuple(slice(start, start + n - 2 * radius) for start, n in sides)]

    offsets = [(axis, by) for axis in range(u.ndim) for by in range(-radius, radius + 1) if by]
    return sum(
        (weights[abs(by)] * moved(axis, by) for axis, by in offsets), weights[0] * moved(0, 0)
    )


def corner(a: Any, side: int, axes: Shape = (0, 1, 2), shell: int = 0) -> Any:
    """The far corner of the last layer, inside a shell."""
    cells = [n - 1 for n in a.shape]
    for axis, steps in zip(axes, np.ix_(*[np.arange(1 - side, 1)] * len(axes)), strict=True):
        cells[axis] = cells[axis] - shell + steps
    return harness.read(a, cells)


def weights_for(radius: int, ndim: int) -> list[float]:
    weights = np.linspace(2, 1, radius + 1)
    return (weights / (weights[0] + 2 * ndim * weights[1:].sum())).tolist()


def stencil(bench: Bench, a: Any, radius: int, steps: int = 1, **options: Any) -> Job:
    """Checked at the far corner. Each step of the reference uses up a radius on the near sides."""
    axes, boundary = options.get("axes", tuple(range(a.ndim))), options.get("boundary", "fixed")
    weights = weights_for(radius, len(axes))
    u = corner(a, CHECKED_SIDE + radius * steps, axes)
    for _ in range(steps):
        if boundary == "fixed":
            stepped, u = step_inside(u, weights), u[(slice(radius, None),) * u.ndim]
            u[(slice(-radius),) * u.ndim] = stepped
        else:
            u = step_inside(np.pad(u, (0, radius), PADDING[boundary]), weights)
    plain = Way(
        lambda: gw.stencil(a, weights, steps, **options),
        lambda got: relative_error(corner(got, CHECKED_SIDE, axes), u),
        1e-13 if harness.result_bytes(a) == 8 else 1e-6 * max(1, steps / 10),
    )
    return Job(a.size * steps, plain, bench.copy_rate / (a.itemsize + harness.result_bytes(a)))


def loop_tunings(source: str) -> list[tuple[Any, ctypes.c_int64]]:
    """Builds with the compiler's choice of vectors and with the widest, and rows in a block."""
    wide = ["-mprefer-vector-width=512"] if platform.machine() == "x86_64" else []
    builds = compiled(source), compiled(source, *wide)
    return [(build, ctypes.c_int64(rows)) for build in builds for rows in (16, 32)]


def raced(bench: Bench, side: int) -> Job:
    """The peers leave the shell unwritten, or out."""
    a, weights = bench.random((side,) * 3), weights_for(4, 3)
    job, table = stencil(bench, a, 4), np.array(weights, np.float32)
    wanted = step_inside(corner(a, CHECKED_SIDE + 8), weights)

    def way(call: Any, shell: int = 4) -> Way:
        return Way(
            call, lambda got: relative_error(corner(got, CHECKED_SIDE, shell=shell), wanted), 1e-6
        )

    def from_c(function: Any, *sizes: Any) -> Way:
        return way(
            harness.writing(a, lambda out: function(out, pointer(a), *sizes, pointer(table)))
        )

    def loop() -> Way:
        tunings, size = loop_tunings("stencil_loop.c"), ctypes.c_int64(side)
        return bench.fastest(*(from_c(build.stencil_loop, size, rows) for build, rows in tunings))

    def jax() -> Way:
        step = need("jax").jit(lambda u: step_inside(u, weights))
        u = need("jax.dlpack").from_dlpack(a)
        return way(lambda: step(u).block_until_ready(), 0)

    cells = {"thread per cell": lambda: from_c(compiled("stencil_cells.cu").stencil_cells, side)}
    job.peers = cells | {"JAX": jax} if bench.gpu else {"OpenMP loop": loop}
    return job


def rows(bench: Bench) -> Iterator[Row]:
    def row(name: str, shape: Shape, *sizes: int, dtype: str = "float32", **options: Any) -> Row:
        table = "rates" if options.pop("listed", False) else None
        return Row(
            f"stencil {name}",
            lambda: stencil(bench, bench.random(shape, dtype), *sizes, **options),
            table,
        )

    side, steps = (512, 100) if bench.gpu else (384, 20)
    cube, image = (side,) * 3, (8192, 8192)
    for n in sorted({384, side}):
        yield Row(f"stencil {n}^3, radius 4", partial(raced, bench, n))
    for n in (side - 1, side + 1, 1024)[: 2 + bench.gpu]:
        yield row(f"{n}^3, radius 4", (n,) * 3, 4)
    for radius in (1, 2, 3, 5, 6, 7, 8, 9, 10) if bench.gpu else (1, 10):
        yield row(f"{side}^3, radius {radius}", cube, radius, listed=radius in (1, 10))
    yield row(f"{side}^3, radius 1, {steps} steps", cube, 1, steps, listed=True)
    for dtype in "uint16", "float64":
        yield row(f"{side}^3 {dtype}, radius 4", cube, 4, dtype=dtype)
    yield row("8192^2, radius 4", image, 4, listed=True)
    yield row(f"8192^2, radius 1, {steps} steps", image, 1, steps, listed=True)
    yield row("16384 layers of 64^2, radius 4", (16384, 64, 64), 4, axes=(1, 2))
