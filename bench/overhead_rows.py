"""What a call costs on an 8x8 array, beside `a + a` in the array's own library."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from harness import Bench, Job, Row, Way, need

import gridwave as gw

KERNEL = np.random.default_rng(0).random((3, 3))
MATRIX = np.array([[1.0, 0.0, 1.0], [0.0, 1.0, 2.0]])

# Each call, and what it gives at index 3 of its flattened result for an array of ones.
OPERATIONS: dict[str, tuple[Callable[[Any], Any], float]] = {
    "histogram": (lambda a: gw.histogram(a, 4, (0, 1)).counts, 64),
    "convolve": (lambda a: gw.convolve(a, KERNEL), KERNEL.sum()),
    "warp": (lambda a: gw.warp(a, MATRIX), 1),
    "stencil": (lambda a: gw.stencil(a, (0.5, 0.25), boundary="wrap"), 1.5),
}


def overhead(bench: Bench, library: str, operation: str) -> Job:
    a = need(library.lower().removeprefix("py")).from_dlpack(
        bench.xp.asarray(np.ones((8, 8), "f4"))
    )

    def way(call: Callable[[Any], Any], wanted: float) -> Way:
        return Way(partial(call, a), lambda got: abs(float(got.ravel()[3]) / wanted - 1), 1e-6)

    return Job(1, way(*OPERATIONS[operation]), others={"a + a": lambda: way(lambda a: a + a, 2)})


def rows(bench: Bench) -> Iterator[Row]:
    for library in ("CuPy", "PyTorch") if bench.gpu else ("NumPy",):
        for operation in OPERATIONS:
            make = partial(overhead, bench, library, operation)
            yield Row(f"overhead, {operation}, {library}", make, "overhead")
