"""What the benchmark's rows share: data, reading results, timing, rooflines and compiled peers.

A file named *_rows.py defines `rows(bench)`, which yields a `Row` for each case on `bench.device`.
References are computed by NumPy in float64 at a sample of cells, so checking costs little.
"""

import ctypes
import functools
import importlib
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

Shape = tuple[int, ...]
Work = Callable[[], Any]

PEERS = Path(__file__).parent / "peers"
LINKED = {
    "cufft_pipeline.cu": ["-lcufft"],
    "npp_filter.cu": ["-lnppif", "-lnppc"],
    "npp_warp.cu": ["-lnppig", "-lnppc"],
    "cub_histogram.cu": [],
    "stencil_cells.cu": [],
}
PERIOD = 1_048_573  # of the test data in memory; a prime, so that no two rows or layers are alike
ROOFLINE_BYTES = 1 << 30
BATCH_SECONDS = 0.01  # so that one wait for the GPU is under 1% of a batch
ROUND_SECONDS = 0.3  # a call that takes longer sits out some rounds


class UnavailableError(Exception):
    """A peer's package, library or compiler is not on this machine."""


@dataclass
class Way:
    """One way to do a job, and how to tell whether it did."""

    call: Work
    error: Callable[[Any], float]  # of what `call` returns
    tolerance: float
    share: float = 1  # of the job's points that one call does


@dataclass
class Job:
    """The plain call, and makers of the other ways. Only `peers` are left out by --no-peers."""

    points: float
    plain: Way
    roofline: float | None = None  # points per second
    peers: dict[str, Callable[[], Way]] = field(default_factory=dict)
    others: dict[str, Callable[[], Way]] = field(default_factory=dict)


@dataclass
class Row:
    """`table` is the row's place in the manual. A row with none only guards against slowdowns."""

    name: str
    make: Callable[[], Job]
    table: str | None = "rates"


def need(module: str) -> Any:
    """Import a peer's package."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnavailableError(str(error)) from error


def build(source: str, *flags: str) -> ctypes.CDLL:
    if source.endswith(".cu"):
        nvcc = shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
        command = [nvcc, "-arch=native", "-Xcompiler=-fPIC"]
    else:
        command = [os.environ.get("CC", "cc"), "-march=native", "-fopenmp", "-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/{Path(source).stem}.so"
        command += ["-O3", "-shared", "-o", library, str(PEERS / source), *flags]
        try:
            subprocess.run(command + LINKED.get(source, []), check=True, capture_output=True)
        except FileNotFoundError as error:
            raise UnavailableError(str(error)) from error
        except subprocess.CalledProcessError as error:
            raise UnavailableError(f"{source}: {error.stderr.decode()[:300]}") from error
        return ctypes.CDLL(library)


@functools.cache
def building(source: str, *flags: str) -> Future[ctypes.CDLL]:
    return ThreadPoolExecutor(1).submit(build, source, *flags)


def compiled(source: str, *flags: str) -> Any:
    """A .c or .cu file of peers/, built for this machine."""
    return building(source, *flags).result()


def pointer(array: Any) -> ctypes.c_void_p:
    """The address of a NumPy or CuPy array, for a compiled peer."""
    return ctypes.c_void_p(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def library_of(a: Any) -> Any:
    return np if isinstance(a, np.ndarray) else need("cupy")


def writing(like: Any, function: Callable[[ctypes.c_void_p], int]) -> Work:
    """Gives a compiled peer, which returns 0 if done, a new output on each call."""
    empty = library_of(like).empty

    def call() -> Any:
        out = empty(like.shape, like.dtype)
        if status := function(pointer(out)):
            raise RuntimeError(f"status {status}")
        return out

    return call


def memory_of(a: Any) -> Any:
    """The elements from the first of `a` to its last, in the order of memory."""
    span = sum((n - 1) * stride for n, stride in zip(a.shape, a.strides, strict=True))
    as_strided = library_of(a).lib.stride_tricks.as_strided
    return as_strided(a, (span // a.itemsize + 1,), (a.itemsize,))


def read(a: Any, cells: Sequence[Any], boundary: str = "clamp") -> Any:
    """`a[cells]` in float64 on the host, from any library, under "clamp" or "constant" (0)."""
    xp = library_of(a)
    a = a if isinstance(a, xp.ndarray) else xp.from_dlpack(a)
    offsets, outside = 0, False
    for at, n, stride in zip(cells, a.shape, a.strides, strict=True):
        offsets = offsets + np.clip(at, 0, n - 1) * (stride // a.itemsize)
        outside = outside | (at < 0) | (at >= n)
    # One flat gather, since CuPy would compile a kernel for each other kind of indexing.
    values = memory_of(a).take(xp.asarray(np.ravel(offsets)))
    values = (values if xp is np else values.get()).reshape(np.shape(offsets)).astype(np.float64)
    return np.where(outside, 0, values) if boundary == "constant" else values


def some_cells(shape: Shape, count: int) -> Any:
    """(axes, count) random cells: two opposite corners, and a sixth of the rest on each edge."""
    sides = np.array(shape)[:, None]
    shares = np.random.default_rng(2).uniform(-0.1, 1.1, (len(shape), count))
    shares[:, :2] = 0, 1
    return np.clip(shares * sides, 0, sides - 1).astype(np.int64)


def relative_error(got: Any, wanted: Any) -> float:
    return float(np.linalg.norm(np.ravel(got) - np.ravel(wanted)) / np.linalg.norm(wanted))


def error_at(cells: Sequence[Any], wanted: Any) -> Callable[[Any], float]:
    return lambda got: relative_error(read(got, cells), wanted)


def result_bytes(a: Any) -> int:
    """Of an element of the default result."""
    return 8 if a.itemsize == 8 or (a.itemsize == 4 and a.dtype.kind != "f") else 4


def top_of(dtype: Any) -> int:
    return 1 if np.dtype(dtype).kind == "f" else int(np.iinfo(dtype).max) + 1


@functools.cache
def uniform() -> Any:
    return np.random.default_rng(0).random(PERIOD)


class Bench:
    """Makes data and times work on one device: "cpu" or "cuda"."""

    def __init__(self, device: str, rounds: int) -> None:
        self.device, self.gpu, self.rounds = device, device == "cuda", rounds
        self.xp = need("cupy") if self.gpu else np
        self.wait = self.xp.cuda.runtime.deviceSynchronize if self.gpu else lambda: None

    def random(self, shape: Shape, dtype: str = "float32", shares: Any = None) -> Any:
        """PERIOD `shares` of the range from 0 to `top_of(dtype)`, repeated. Uniform by default."""
        block = ((uniform() if shares is None else shares) * top_of(dtype)).astype(dtype)
        flat = self.xp.empty(math.prod(shape), dtype)
        done = min(PERIOD, flat.size)
        flat[:done] = self.xp.asarray(block[:done])
        while done < flat.size:
            flat[done : 2 * done] = flat[: min(done, flat.size - done)]
            done *= 2
        return flat.reshape(shape)

    def batch(self, work: Work, calls: int = 1) -> float:
        """Wall seconds for each of some calls, queued one after another."""
        self.wait()
        start = time.perf_counter()
        for _ in range(calls):
            work()
        self.wait()
        return (time.perf_counter() - start) / calls

    def time(self, *works: Work) -> list[float]:
        """Median seconds of works that have run before. They take turns, to share any noise."""
        once = [self.batch(work) for work in works]
        samples: list[list[float]] = [[] for _ in works]
        for _ in range(self.rounds):
            for work, seconds, taken in zip(works, once, samples, strict=True):
                if seconds * (len(taken) + 1) < ROUND_SECONDS * self.rounds:
                    taken.append(self.batch(work, math.ceil(BATCH_SECONDS / seconds)))
        return [statistics.median(taken or [one]) for taken, one in zip(samples, once, strict=True)]

    def free_memory(self) -> None:
        """Hands back what CuPy and PyTorch keep, which the other libraries could not use."""
        if self.gpu:
            self.xp.get_default_memory_pool().free_all_blocks()
            if torch := sys.modules.get("torch"):
                torch.cuda.empty_cache()

    def fastest(self, *tunings: Way) -> Way:
        return min(tunings, key=lambda way: min(self.batch(way.call) for _ in range(3)))

    @functools.cached_property
    def copy_rate(self) -> float:
        """Bytes read plus written per second."""
        source, target = (self.random((ROOFLINE_BYTES // 4,)) for _ in range(2))
        if self.gpu:
            copy = functools.partial(target.data.copy_from_device_async, source.data, source.nbytes)
        else:
            arguments = pointer(target), pointer(source), ctypes.c_size_t(source.nbytes)
            copy = functools.partial(compiled("memory.c").copy, *arguments)
        return 2 * ROOFLINE_BYTES / self.time(copy)[0]

    @functools.cached_property
    def read_rate(self) -> float:
        """Bytes read per second."""
        source = self.random((ROOFLINE_BYTES // 4,))
        if not self.gpu:
            read_all, size = compiled("memory.c").read_all, ctypes.c_size_t(source.nbytes)
            return ROOFLINE_BYTES / self.time(lambda: read_all(pointer(source), size))[0]
        kernel = self.xp.RawKernel((PEERS / "memory.cu").read_text(), "read_all")
        kernel.compile()
        arguments = (source, np.int64(source.nbytes // 16), self.xp.zeros(1, "uint32"))
        processors = self.xp.cuda.Device().attributes["MultiProcessorCount"]
        grids = [(blocks * processors,) for blocks in (4, 16, 64)]
        reads = [functools.partial(kernel, grid, (512,), arguments) for grid in grids]
        return ROOFLINE_BYTES / min(self.time(*reads))
