"""Each operation on other types and layouts, and on host arrays taken through the GPU."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import harness
from convolve_rows import convolution, random_kernel
from harness import Bench, Job, Row, Way
from histogram_rows import histogram
from sample_rows import rotation
from stencil_rows import stencil

import gridwave as gw

# Each operation's number of axes, and its job.
OPERATIONS: dict[str, tuple[int, Callable[..., Job]]] = {
    **{
        f"convolve {side}x{side}": (2, partial(convolution, kernel=random_kernel(side, side)))
        for side in (3, 7, 31, 127)
    },
    "convolve Gaussian of sigma 2": (2, partial(convolution, kernel=gw.kernels.gaussian(2))),
    "rotate": (2, rotation),
    "stencil 2D": (2, partial(stencil, radius=4)),
    "stencil 3D": (3, partial(stencil, radius=4)),
    "histogram": (2, histogram),
}
TYPES = {name: name for name in ("float16", "int16", "float64", "int32")} | {"big-endian": ">f4"}
VARIANTS = ["constant", *TYPES, "Fortran", "RGB"]


def layouts(bench: Bench, operation: str) -> Job:
    """Dense float32 under "clamp", and each variant of it. The rates are for each value."""
    ndim, make = OPERATIONS[operation]
    sides = {2: 8192, 3: 512} if bench.gpu else {2: 4096, 3: 256}
    shape = (sides[ndim],) * ndim
    bounded = operation != "histogram"

    def job(variant: str | None) -> Job:
        options = {"boundary": "constant" if variant == "constant" else "clamp"} if bounded else {}
        if variant == "RGB":
            return make(bench, bench.random((*shape, 3)), axes=tuple(range(ndim)), **options)
        a = bench.random(shape, TYPES.get(variant, "float32"))
        return make(bench, a.T if variant == "Fortran" else a, **options)

    def way(variant: str) -> Way:
        return replace(job(variant).plain, share=3 if variant == "RGB" else 1)

    # No Python library hands over a big-endian GPU array.
    absent = {"big-endian": bench.gpu, "constant": not bounded}
    others = {name: partial(way, name) for name in VARIANTS if not absent.get(name)}
    return replace(job(None), others=others)


def from_host(bench: Bench, operation: str, dtype: str = "float32") -> Job:
    a, (_, make) = Bench("cpu", 0).random((64, 1024, 1024), dtype), OPERATIONS[operation]
    job = replace(make(bench, a, device="cuda"), roofline=None)
    if a.dtype.isnative:
        cells, back = harness.some_cells(a.shape, 100), operation != "histogram"
        error = harness.error_at(cells, harness.read(a, cells))
        copy = (lambda: bench.xp.asarray(a).get()) if back else (lambda: bench.xp.asarray(a))
        job.peers["CuPy's copies alone"] = lambda: Way(copy, error, 0)
    job.peers["gridwave on the host's CPU"] = lambda: make(bench, a, device="cpu").plain
    return job


def rows(bench: Bench) -> Iterator[Row]:
    for operation in OPERATIONS:
        yield Row(f"layouts, {operation}", partial(layouts, bench, operation), "layouts")
    if bench.gpu:
        for operation in "histogram", "convolve 7x7", "rotate", "stencil 3D":
            yield Row(f"host, {operation}", partial(from_host, bench, operation), "host")
        make = partial(from_host, bench, "convolve 7x7", ">f4")
        yield Row("host, convolve 7x7, big-endian", make, "host")
