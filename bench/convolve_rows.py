"""Convolution, beside NPP, a cuFFT pipeline and CuPy on a GPU, and OpenCV and SciPy on the CPU."""

import ctypes
import itertools
import weakref
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import harness
import numpy as np
from harness import Bench, Job, Row, Shape, Way, Work, compiled, need, pointer, read

import gridwave as gw

CHECKED_PRODUCTS = 1_000_000
PEER_TOLERANCE = 1e-5
PIPELINE_SIZES = 5
STARS, BRIGHTEST = 1000, 1e7


def random_kernel(*sides: int) -> Any:
    return np.random.default_rng(1).random(sides, np.float32)


def formula(a: Any, kernel: Any, boundary: str, axes: Shape | None = None) -> tuple[Any, Any]:
    """Some cells, and the convolution there. NaNs are left out, and the other taps rescaled."""
    cells = harness.some_cells(a.shape, min(max(CHECKED_PRODUCTS // kernel.size, 8), 1000))
    under = [at.reshape(-1, *[1] * kernel.ndim) for at in cells]
    taps = np.indices(kernel.shape, sparse=True)
    for axis, tap in zip(axes or range(-kernel.ndim, 0), taps, strict=True):
        under[axis] = under[axis] + tap.size // 2 - tap
    values = read(a, under, boundary).reshape(cells.shape[1], -1)
    weights = kernel.ravel().astype(np.float64)
    kept = (~np.isnan(values) * weights).sum(1) / weights.sum()
    return cells, np.nansum(values * weights, 1) / kept


def convolution(bench: Bench, a: Any, kernel: Any, **options: Any) -> Job:
    checked = formula(a, kernel, options.get("boundary", "clamp"), options.get("axes"))
    tolerance = 1e-13 if harness.result_bytes(a) == 8 else 1e-6
    plain = Way(lambda: gw.convolve(a, kernel, **options), harness.error_at(*checked), tolerance)
    return Job(a.size, plain, bench.copy_rate / (a.itemsize + harness.result_bytes(a)))


def smooth_sizes(least: int) -> Iterator[int]:
    """The sizes from `least` on that have no prime factor above 7."""
    return (size for size in itertools.count(least) if pow(210, size.bit_length(), size) == 0)


def pipeline_at(a: Any, taps: Any, padded: Shape) -> Work:
    library = compiled("cufft_pipeline.cu")
    library.pipeline_create.restype = ctypes.c_void_p
    sizes = a.shape, taps.shape, [side // 2 for side in taps.shape], padded
    pairs = [(ctypes.c_int * 2)(*size) for size in sizes]
    made = ctypes.c_void_p(library.pipeline_create(*pairs, pointer(taps)))
    if not made:
        raise RuntimeError(f"cuFFT could not plan {padded}")
    work = harness.writing(a, partial(library.pipeline_run, made, pointer(a)))
    weakref.finalize(work, library.pipeline_destroy, made)
    return work


def on_every_core(work: Work) -> Any:
    with need("scipy.fft").set_workers(-1):
        return work()


def raced(bench: Bench, shape: Shape, kernel: Any, *peers: str, **options: Any) -> Job:
    a = bench.random(shape, options.pop("type", "float32"))
    job, taps = convolution(bench, a, kernel, **options), bench.xp.asarray(kernel, "float32")

    def way(call: Work) -> Way:
        return Way(call, job.plain.error, PEER_TOLERANCE)

    def pipeline() -> Way:
        sides = (smooth_sizes(n + side - 1) for n, side in zip(shape, taps.shape, strict=True))
        sizes = itertools.islice(zip(*sides, strict=False), PIPELINE_SIZES)
        return bench.fastest(*(way(pipeline_at(a, taps, size)) for size in sizes))

    def npp() -> Way:
        run, arguments = compiled("npp_filter.cu").filter, (len(a), pointer(taps), len(taps))
        return way(harness.writing(a, lambda out: run(pointer(a), out, *arguments)))

    def cupy() -> Way:
        ndimage = need("cupyx.scipy.ndimage")
        return way(partial(ndimage.convolve, a, taps, mode="nearest"))

    def cupy_separable() -> Way:
        along, y, x = need("cupyx.scipy.ndimage").convolve1d, taps.sum(1), taps.sum(0)
        return way(lambda: along(along(a, y, 0, mode="nearest"), x, 1, mode="nearest"))

    def opencv(name: str, *kernels: Any) -> Way:
        cv2 = need("cv2")
        return way(partial(getattr(cv2, name), a, -1, *kernels, borderType=cv2.BORDER_REPLICATE))

    # These know only the zero boundary, which is less work. They anchor an even side earlier.
    def by_fft(module: str, name: str) -> Way:
        call = partial(getattr(need(module), name), a, taps, "same")
        centred = np.pad(kernel, [(1 - side % 2, 0) for side in kernel.shape])
        error = harness.error_at(*formula(a, centred, "constant"))
        return Way(call if bench.gpu else partial(on_every_core, call), error, PEER_TOLERANCE)

    known = {
        "cuFFT pipeline": pipeline,
        "NPP": npp,
        "CuPy convolve": cupy,
        "CuPy convolve1d": cupy_separable,
        "CuPy fftconvolve": partial(by_fft, "cupyx.scipy.signal", "fftconvolve"),
        "OpenCV filter2D": lambda: opencv("filter2D", np.flip(taps).copy()),
        "OpenCV sepFilter2D": lambda: opencv("sepFilter2D", taps.sum(0), taps.sum(1)),
        "SciPy fftconvolve": partial(by_fft, "scipy.signal", "fftconvolve"),
        "SciPy oaconvolve": partial(by_fft, "scipy.signal", "oaconvolve"),
    }
    job.peers = {name: known[name] for name in peers}
    job.others["plan"] = lambda: replace(
        job.plain, call=partial(gw.ConvolvePlan(a, kernel, **options), a)
    )
    return job


def with_holes(bench: Bench, shape: Shape, side: int) -> Job:
    shares = harness.uniform()
    a = bench.random(shape, shares=np.where(shares < 0.01, np.nan, shares))
    return convolution(bench, a, random_kernel(side, side), nan="interpolate")


def star_field(bench: Bench, side: int, sigma: float) -> Job:
    """A sky of about 1, with peaks spread evenly in magnitude. Each checked cell must be right."""
    sky = np.resize((0.5 + harness.uniform()).astype(np.float32), (side, side))
    star = gw.kernels.gaussian(sigma) if sigma else np.ones((1, 1))
    places = np.random.default_rng(3).integers(0, side - len(star), (STARS, 2))
    for (y, x), peak in zip(places, np.geomspace(10, BRIGHTEST, STARS), strict=True):
        sky[y : y + len(star), x : x + len(star)] += star * (peak / star.max())
    a, kernel = bench.xp.asarray(sky), random_kernel(31, 31)
    job, (cells, wanted) = convolution(bench, a, kernel), formula(a, kernel, "clamp")
    job.plain = Way(job.plain.call, lambda got: np.abs(read(got, cells) / wanted - 1).max(), 1e-3)
    return job


def with_new_taps(bench: Bench, side: int, on_device: bool) -> Job:
    """Each call brings other values: from the host, or lying where the data does."""
    a, kernel = bench.random((4096, 4096)), random_kernel(side, side)
    job = convolution(bench, a, kernel)
    # Scaling by a power of two changes every tap, and nothing after normalizing.
    kernels = [kernel * scale for scale in (1, 2, 4)]
    turns = itertools.cycle(map(bench.xp.asarray, kernels) if on_device else kernels)
    error = harness.error_at(*formula(a, kernel / kernel.sum(dtype=float), "clamp"))
    reused = job.plain
    job.plain = Way(lambda: gw.convolve(a, next(turns), normalize=True), error, reused.tolerance)
    job.others["reused"] = lambda: reused

    def cupy() -> Way:
        """It knows only the zero boundary, which is less work."""
        call = partial(need("cupyx.scipy.signal").fftconvolve, a, bench.xp.asarray(kernel), "same")
        return Way(call, harness.error_at(*formula(a, kernel, "constant")), PEER_TOLERANCE)

    job.peers = {"CuPy fftconvolve": cupy} if bench.gpu else {}
    return job


def depthwise(bench: Bench, side: int) -> Job:
    """A kernel for each channel: the correlation, and its gradients in the data and the taps."""
    a = bench.random((64 if bench.gpu else 4, 128, 56, 56))
    taps = bench.xp.asarray(random_kernel(128, side, side))
    plan = gw.ConvolvePlan(a, taps, correlate=True, axes=(2, 3), boundary="constant")

    def ours() -> Any:
        return plan(a, kernel=taps), plan.adjoint(a, kernel=taps), plan.kernel_adjoint(a, a)

    def error(got: Any) -> float:
        """With `a` as the cotangent, each of the three has the same product with its partner."""
        parts = zip(map(bench.xp.asarray, got), (a, a, taps), strict=True)
        dots = [float((x.ravel().astype(float) * y.ravel()).sum()) for x, y in parts]
        return max(dots) / min(dots) - 1

    def pytorch() -> Way:
        torch = need("torch")
        x, w = (torch.from_dlpack(array).requires_grad_() for array in (a, taps[:, None]))

        def theirs() -> Any:
            y = torch.nn.functional.conv2d(x, w, padding=side // 2, groups=len(w))
            return y.detach(), *torch.autograd.grad(y, (x, w), x.detach())

        return Way(theirs, error, 1e-3)

    return Job(a.size, Way(ours, error, 1e-6), peers={"PyTorch": pytorch})


def rows(bench: Bench) -> Iterator[Row]:
    def row(name: str, shape: Shape, sides: Shape, *peers: str, **options: Any) -> Row:
        table = options.pop("table", "rates")
        make = partial(raced, bench, shape, random_kernel(*sides), *peers, **options)
        return Row(f"convolve {name}", make, table)

    n, image = 8192 if bench.gpu else 4096, (4096, 4096)
    direct = ("NPP", "CuPy convolve") if bench.gpu else ("OpenCV filter2D",)
    whole = ("CuPy fftconvolve",) if bench.gpu else ("SciPy fftconvolve",)
    by_fft = ("cuFFT pipeline", *whole) if bench.gpu else (*direct, *whole, "SciPy oaconvolve")
    for side in 3, 5, 7:
        yield row(f"{n}^2, {side}x{side}", (n, n), (side, side), *direct)
    if bench.gpu:
        yield row("2000^2, 7x6", (2000, 2000), (7, 6), *by_fft)
        yield row("2000^2, 7x6, method fft", (2000, 2000), (7, 6), method="fft", table=None)
        yield row("8191^2, 7x7", (8191, 8191), (7, 7), table=None)
        yield row("8192^2 uint16, 7x7", (n, n), (7, 7), type="uint16", table=None)
        yield row("16384x64^2, 7x7", (16384, 64, 64), (7, 7))
    for side in 31, 63, 127, 511:
        yield row(f"4096^2, {side}x{side}", image, (side, side), *by_fft)
    planar = 1024 if bench.gpu else 512
    yield row(f"128x{planar}^2, 31x63x63", (128, planar, planar), (31, 63, 63), *whole)
    for side in 3, 5:
        peers = ("CuPy convolve",) if bench.gpu else ()
        yield row(
            f"128x{planar}^2, {side}x{side}x{side}", (128, planar, planar), (side,) * 3, *peers
        )
    for side in 31, 511:
        make = partial(with_new_taps, bench, side, False)
        yield Row(f"convolve 4096^2, a new {side}x{side} kernel on each call", make)
    if bench.gpu:
        make = partial(with_new_taps, bench, 31, True)
        yield Row("convolve 4096^2, a new 31x31 kernel on the GPU", make)
    for side in 7, 13, 31:
        name = f"correlate {64 if bench.gpu else 4}x128x56^2, {side}x{side} for each channel"
        yield Row(f"{name}, with both gradients", partial(depthwise, bench, side))
    sigma, peer = (2, "CuPy convolve1d") if bench.gpu else (3, "OpenCV sepFilter2D")
    make = partial(raced, bench, image, gw.kernels.gaussian(sigma), peer)
    yield Row(f"convolve 4096^2, Gaussian of sigma {sigma}", make)
    for size, side in (n, 7), (4096, 31):
        make = partial(with_holes, bench, (size, size), side)
        yield Row(f"convolve {size}^2, {side}x{side}, 1% NaNs interpolated", make)
    for name, sigma in ("point", 0), ("round", 1.5):
        make = partial(star_field, bench, 4096, sigma)
        yield Row(f"convolve 4096^2, 31x31, {name} stars of contrast 1e7", make)
