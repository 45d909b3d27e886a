"""Histograms, beside CUB, CuPy and PyTorch on a GPU and three CPU libraries, and `stretch`."""

import ctypes
from collections.abc import Iterator
from functools import partial
from typing import Any

import harness
import numpy as np
from harness import PERIOD, Bench, Job, Row, Shape, Way, Work, compiled, need, pointer, read, top_of

import gridwave as gw

GPU_BYTES = 1 << 30
SPREADS = {"uniform": 1, "narrow": 0.02, "constant": 0}  # as shares of the type's range
PEER_TOLERANCE = 1e-4  # some count, or find their bins, in float32


def tallied(line: Any) -> tuple[Any, Any]:
    """One period of evenly spaced test data, and how often each of its values recurs."""
    places = np.arange(min(PERIOD, len(line)))
    return read(line, [places]), (len(line) - places + PERIOD - 1) // PERIOD


def histogram(bench: Bench, a: Any, bins: int = 256, **options: Any) -> Job:
    """The last layer is checked. The bins are a power of two, so scaling finds them exactly."""
    top, axes, line = top_of(a.dtype), options.get("axes"), harness.memory_of(a)
    if axes:
        line = line[a.shape[-1] - 1 :: a.shape[-1]] if axes[0] == 0 else line[-a[0].size :]
    values, repeats = tallied(line)
    wanted = np.bincount(np.minimum(values * bins / top, bins - 1).astype(int), repeats, bins)
    last_layer = [a.size // line.size - 1] if axes else []
    error = harness.error_at([*last_layer, np.arange(bins)], wanted)
    plain = Way(lambda: gw.histogram(a, bins, (0, top), **options).counts, error, 0)
    return Job(a.size, plain, bench.read_rate / a.itemsize)


def cub(bench: Bench, a: Any, bins: int) -> Work:
    run, size = compiled("cub_histogram.cu").histogram, ctypes.c_size_t()
    values = ctypes.byref(size), pointer(a), a.itemsize, ctypes.c_int64(a.size)
    run(None, *values, None, bins)
    scratch, counts = bench.xp.empty(size.value + 1, "uint8"), bench.xp.empty(bins, "uint32")
    return harness.writing(counts, lambda out: run(pointer(scratch), *values, out, bins))


def raced(bench: Bench, dtype: str, bins: int, texture: str) -> Job:
    shape = (GPU_BYTES // np.dtype(dtype).itemsize // 16384, 16384) if bench.gpu else (4096, 4096)
    spread, span = SPREADS[texture], [0, top_of(dtype)]
    a = bench.random(shape, dtype, 0.4 * (1 - spread) + spread * harness.uniform())
    job, floats, each_value = histogram(bench, a, bins), dtype == "float32", bins == span[1]
    calls: dict[str, Any] = {}  # the peers that take this type and number of bins
    if bench.gpu:
        calls["CUB"] = partial(cub, bench, a, bins)
        if texture == "uniform":  # on the others these two take seconds a call
            calls["CuPy"] = lambda: lambda: bench.xp.histogram(a, bins, span)[0]
            if floats:
                calls["PyTorch"] = lambda: partial(need("torch").from_dlpack(a).histc, bins, *span)
            elif dtype == "uint8" and each_value:
                calls["PyTorch"] = lambda: need("torch").from_dlpack(a.ravel()).bincount
    else:
        calls["OpenCV"] = lambda: lambda: need("cv2").calcHist([a], [0], None, [bins], span).ravel()
        if floats:
            calls["fast-histogram"] = lambda: partial(
                need("fast_histogram").histogram1d, a, bins, span
            )
        elif each_value:
            calls["ihist"] = lambda: partial(need("ihist").histogram, a)
    for name, make in calls.items():
        job.peers[name] = lambda make=make: Way(make(), job.plain.error, PEER_TOLERANCE)
    return job


def layered(bench: Bench, shape: Shape, dtype: str, bins: int, axes: Shape) -> Job:
    return histogram(bench, bench.random(shape, dtype), bins, axes=axes)


def stretch(bench: Bench, layers: int, dtype: str) -> Job:
    """It must read the array twice and write it once."""
    a, xp = bench.random((layers, 1024, 1024), dtype), bench.xp
    values, repeats = tallied(harness.memory_of(a))
    low, high = np.percentile(values, (0.5, 99.5), weights=repeats, method="inverted_cdf")
    cells = harness.some_cells(a.shape, 10_000)
    error = harness.error_at(cells, np.clip((read(a, cells) - low) / (high - low), 0, 1))

    def by_percentile() -> Any:
        low, high = xp.percentile(a, (0.5, 99.5)).astype("float32")
        return ((a - low) / (high - low)).clip(0, 1)

    peers = {"CuPy" if bench.gpu else "NumPy": lambda: Way(by_percentile, error, PEER_TOLERANCE)}
    roofline = bench.copy_rate / (2 * a.itemsize + 4)
    return Job(a.size, Way(lambda: gw.stretch(a), error, 1e-6), roofline, peers)


def rows(bench: Bench) -> Iterator[Row]:
    listed = [("uint8", 256), ("uint16", 4096), ("uint16", 65536), ("float32", 256)]
    for kind in *listed, ("uint8", 64), ("float32", 4096):
        for texture in SPREADS:
            name = "histogram {}, {} bins, {}".format(*kind, texture)
            yield Row(
                name, partial(raced, bench, *kind, texture), "rates" if kind in listed else None
            )
    side, layers = (8192, 4096) if bench.gpu else (4096, 256)
    for dtype, bins in ("uint8", 256), ("uint16", 4096), ("float32", 256):
        name = f"histogram {dtype}, {bins} bins"
        make = partial(layered, bench, (layers, 256, 256), dtype, bins, (1, 2))
        yield Row(f"{name}, each of {layers} layers", make, "rates" if dtype == "uint16" else None)
        yield Row(
            f"{name}, RGB", partial(layered, bench, (side, side, 3), dtype, bins, (0, 1)), None
        )
    layers = 128 if bench.gpu else 16
    for dtype in "uint16", "float32":
        yield Row(f"stretch {layers}x1024^2 {dtype}", partial(stretch, bench, layers, dtype))
