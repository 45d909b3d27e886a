"""Richardson-Lucy, beside cuCIM and a CuPy loop on a GPU and scikit-image on the CPU.

The stack is one block of beads, mirrored and repeated, and the PSF is its own mirror image. Under
the symmetric rule the result then repeats too, so the reference need only work on one period.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import harness
import numpy as np
from convolve_rows import on_every_core, smooth_sizes
from harness import Bench, Job, Row, Way, Work, need

import gridwave as gw

SHAPE, PERIOD, ITERATIONS = (128, 512, 512), (32, 64, 64), 20
PEER_ITERATIONS = 2  # scikit-image's take over a second each, so a few are timed and scaled up
# After 20 iterations a zero boundary has moved the middle by 2e-3. One iteration fewer gives 2e-2.
LOOP_TOLERANCE = 5e-3


def cone_of_light(side: int) -> Any:
    """A widefield microscope's blur, roughly. It is not separable."""
    z, y, x = np.ogrid[-15:16, -(side // 2) : side // 2 + 1, -(side // 2) : side // 2 + 1]
    variance = 2 + z**2 / 3
    psf = np.exp(-(y**2 + x**2) / (2 * variance) - z**2 / 100) / variance
    return (psf / psf.sum()).astype(np.float32)


def blur_period(psf: Any) -> Any:
    """The function that convolves one period."""
    wrapped = np.zeros(PERIOD)
    wrapped[tuple(map(slice, psf.shape))] = psf / psf.sum(dtype=np.float64)
    spectrum = np.fft.rfftn(np.roll(wrapped, [-(side // 2) for side in psf.shape], (0, 1, 2)))
    return lambda values: np.fft.irfftn(np.fft.rfftn(values) * spectrum)


def cupy_loop(xp: Any, a: Any, psf: Any) -> Work:
    """With both spectra and A'1 stored beforehand, and the zero boundary, which is less work."""
    size = [next(smooth_sizes(n + taps - 1)) for n, taps in zip(a.shape, psf.shape, strict=True)]
    inner = tuple(slice(t // 2, t // 2 + n) for n, t in zip(a.shape, psf.shape, strict=True))
    blur, gather = (xp.fft.rfftn(xp.asarray(taps), size) for taps in (psf, np.flip(psf)))

    def apply(spectrum: Any, values: Any) -> Any:
        product = xp.fft.rfftn(values, size)
        product *= spectrum
        return xp.fft.irfftn(product, size)[inner]

    scale = 1 / apply(gather, xp.ones_like(a))

    def run() -> Any:
        estimate = xp.empty_like(a)
        estimate[...] = a.mean()
        for _ in range(ITERATIONS):
            estimate *= apply(gather, a / apply(blur, estimate)) * scale
        return estimate

    return run


def deconvolution(bench: Bench, side: int) -> Job:
    psf = cone_of_light(side)
    blur, half = blur_period(psf), [n // 2 for n in PERIOD]
    beads = 1 + 1000 * (np.random.default_rng(1).random(half) < 0.002)
    period = blur(np.pad(beads, [(0, n) for n in half], "symmetric")).astype(np.float32)
    a = bench.xp.tile(bench.xp.asarray(period), np.floor_divide(SHAPE, PERIOD).tolist())
    estimates = [np.full(PERIOD, period.mean(dtype=np.float64))]
    for _ in range(ITERATIONS):
        estimates.append(estimates[-1] * blur(period / blur(estimates[-1])))

    def error(cells: Any, iterations: int) -> Any:
        return harness.error_at(cells, estimates[iterations][tuple((cells.T % PERIOD).T)])

    # The peers' zero boundary hardly reaches the middle.
    anywhere = harness.some_cells(SHAPE, 100_000)
    middle = anywhere // 8 + np.array(SHAPE)[:, None] * 7 // 16

    def scikit_image() -> Way:
        run = partial(need("skimage.restoration").richardson_lucy, a, psf, PEER_ITERATIONS, False)
        share = PEER_ITERATIONS / ITERATIONS
        return Way(partial(on_every_core, run), error(middle, PEER_ITERATIONS), 1e-3, share)

    plain = Way(lambda: gw.deconvolve(a, psf, ITERATIONS), error(anywhere, ITERATIONS), 1e-5)
    if not bench.gpu:
        return Job(a.size, plain, peers={"scikit-image": scikit_image})
    checked = error(middle, ITERATIONS), LOOP_TOLERANCE

    def cucim() -> Way:
        run = need("cucim.skimage.restoration").richardson_lucy
        return Way(partial(run, a, bench.xp.asarray(psf), ITERATIONS, clip=False), *checked)

    peers = {"cuCIM": cucim, "CuPy loop": lambda: Way(cupy_loop(bench.xp, a, psf), *checked)}
    plan = {"plan": lambda: replace(plain, call=partial(gw.DeconvolvePlan(a, psf, ITERATIONS), a))}
    return Job(a.size, plain, peers=peers, others=plan)


def rows(bench: Bench) -> Iterator[Row]:
    for side in (33, 63) if bench.gpu else (63,):
        name = f"deconvolve 128x512^2, 31x{side}x{side}, 20 iterations"
        yield Row(name, partial(deconvolution, bench, side))
