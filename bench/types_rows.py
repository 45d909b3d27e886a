"""bfloat16 and complex arrays. A complex cell counts as one point."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import harness
import numpy as np
from convolve_rows import formula, random_kernel
from harness import Bench, Job, Row, Way, need

import gridwave as gw

KERNEL = random_kernel(7, 7)
OPERATIONS: dict[str, Callable[..., Any]] = {
    "convolve 7x7": partial(gw.convolve, kernel=KERNEL),
    "rotate": partial(gw.rotate, degrees=20),
    "stencil 2D": partial(gw.stencil, coefficients=(0.6, 0.1), steps=1),
}


def shape_for(bench: Bench) -> tuple[int, int]:
    return (8192, 8192) if bench.gpu else (4096, 4096)


def error_from(wanted: Any) -> Callable[[Any], float]:
    """Against the operation on float32, which other rows check."""
    cells = harness.some_cells(wanted.shape, 1000)
    return harness.error_at(cells, harness.read(wanted, cells))


def bfloat16(bench: Bench, operation: Callable[..., Any]) -> Job:
    wide = bench.random(shape_for(bench), "uint8").astype("float32")  # exact in either type
    if bench.gpu:
        torch = need("torch")
        a, half = (torch.from_dlpack(wide).to(kind) for kind in (torch.bfloat16, torch.float16))
    else:
        a, half = wide.astype(need("ml_dtypes").bfloat16), wide.astype("float16")
    error = error_from(operation(wide))
    job = Job(wide.size, Way(partial(operation, a), error, 1e-6), bench.copy_rate / 6)
    job.others["float16"] = lambda: Way(partial(operation, half), error, 1e-6)
    return job


def field(bench: Bench) -> Any:
    return bench.random((*shape_for(bench), 2)).view("complex64")[..., 0]


def complex_data(bench: Bench, operation: Callable[..., Any]) -> Job:
    a = field(bench)
    part = a.imag.copy()
    error = error_from(operation(part))
    plain = Way(partial(operation, a), lambda got: error(got.imag), 1e-6)
    job = Job(a.size, plain, bench.copy_rate / 16)
    job.others["float32"] = lambda: Way(partial(operation, part), error, 0, share=0.5)
    return job


def complex_kernel(bench: Bench, side: int) -> Job:
    a, (real, imaginary) = field(bench), random_kernel(2, side, side)
    kernel = real + 1j * imaginary
    cells, crossed = formula(a.real, imaginary, "clamp")
    imaginary_error = harness.error_at(cells, crossed + formula(a.imag, real, "clamp")[1])

    def way(call: harness.Work) -> Way:
        return Way(call, lambda got: imaginary_error(got.imag), 1e-5)

    job = Job(a.size, way(partial(gw.convolve, a, kernel)), bench.copy_rate / 16)
    if side < 10:
        name, module = ("CuPy", "cupyx.scipy.ndimage") if bench.gpu else ("SciPy", "scipy.ndimage")
        taps = bench.xp.asarray(kernel, np.complex64)
        job.peers[name] = lambda: way(partial(need(module).convolve, a, taps, mode="nearest"))
    return job


def rows(bench: Bench) -> Iterator[Row]:
    for name, operation in OPERATIONS.items():
        yield Row(f"bfloat16, {name}", partial(bfloat16, bench, operation), None)
        yield Row(f"complex64, {name}", partial(complex_data, bench, operation), None)
    for side in 7, 63:
        yield Row(
            f"complex64, complex kernel {side}x{side}", partial(complex_kernel, bench, side), None
        )
