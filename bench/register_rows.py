"""Registration, combining and CLAHE, beside scikit-image, NumPy and OpenCV, or cuCIM and CuPy."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import harness
import numpy as np
from harness import Bench, Job, Row, Shape, Way, need

import gridwave as gw

MARGIN = 16  # cells, and the largest drift
PIXELS = 0.03  # the error allowed in a shift
PEER_PIXELS = 0.1  # a circular correlation is drawn towards 0, most along a short axis


def drifting(bench: Bench, count: int, shape: Shape) -> tuple[Any, Any]:
    """Noisy views of smoothed noise, and the shifts that undo their drift."""
    rng, axes = np.random.default_rng(0), range(len(shape))
    shifts = rng.uniform(-MARGIN, MARGIN, (count, len(shape))) * (np.arange(count) > 0)[:, None]
    sides = [n + 2 * MARGIN for n in shape]
    spectrum = np.fft.rfftn(rng.standard_normal(sides, np.float32))
    scipy = need("scipy.ndimage")
    spectrum = scipy.fourier_gaussian(spectrum, 1, sides[-1])
    frames = bench.xp.empty((count, *shape), "float32")
    for frame, shift in zip(frames, shifts, strict=True):
        moved = np.fft.irfftn(scipy.fourier_shift(spectrum, -shift, sides[-1]), sides, axes)
        seen = moved[(slice(MARGIN, -MARGIN),) * len(shape)]
        frame[...] = bench.xp.asarray(seen + 0.05 * seen.std() * rng.standard_normal(shape))
    return frames, shifts


def register(bench: Bench, count: int, shape: Shape) -> Job:
    frames, shifts = drifting(bench, count, shape)
    some = min(count - 1, 4)  # the pairs that a peer does

    def error(got: Any) -> float:
        found = harness.read(got, np.indices(got.shape))
        return float(np.abs(found - shifts[-len(found) :]).max())

    def peer() -> Way:
        home = "cucim.skimage" if bench.gpu else "skimage"
        correlate = need(f"{home}.registration").phase_cross_correlation
        find = partial(correlate, frames[0], upsample_factor=50, normalization=None)

        def call() -> Any:
            return bench.xp.stack([bench.xp.asarray(find(x)[0]) for x in frames[-some:]])

        return Way(call, error, PEER_PIXELS, some / (count - 1))

    plain = Way(lambda: gw.register(frames), error, PIXELS)
    return Job(
        frames.size, plain, bench.read_rate / 4, {"cuCIM" if bench.gpu else "scikit-image": peer}
    )


def clipped_mean(a: Any, axis: int) -> Any:
    xp = harness.library_of(a)
    distance = abs(a - xp.median(a, axis))
    kept = distance <= 3 * 1.4826 * xp.median(distance, axis)
    return (a * kept).sum(axis) / kept.sum(axis)


def combine(bench: Bench, method: str, shape: Shape) -> Job:
    frames, cells = bench.random(shape), harness.some_cells(shape[1:], 500)
    theirs = {"mean": bench.xp.mean, "median": bench.xp.median, "clipped": clipped_mean}[method]
    ours = {"mean": np.mean, "median": np.median, "clipped": clipped_mean}[method]
    columns = harness.read(frames, [np.arange(shape[0])[:, None], *cells])
    error = harness.error_at(cells, ours(columns, 0))
    peers = {"CuPy" if bench.gpu else "NumPy": lambda: Way(lambda: theirs(frames, 0), error, 1e-6)}
    plain = Way(lambda: gw.combine(frames, method), error, 1e-6)
    return Job(frames.size, plain, bench.read_rate / 4, peers)


def clahe(bench: Bench, dtype: str, bins: int | None = None) -> Job:
    """Checked against OpenCV, which has a bin for each value and rounds to the input's type."""
    opencv, top = need("cv2").createCLAHE(2.0).apply, harness.top_of(dtype) - 1
    y, x = np.ogrid[0:9:4096j, 0:9:4096j]
    shares = (2 + np.sin(y) * np.cos(x)) / 4 + np.random.default_rng(0).uniform(
        -0.25, 0.25, (4096, 4096)
    )
    image = (shares * (top + 1)).astype(dtype)
    image[0, :2] = 0, top
    a, cells = bench.xp.asarray(image), harness.some_cells(image.shape, 2000)
    fine = bins is not None or top == 255
    wanted = (
        opencv(image)[*cells] / top if fine else opencv((image >> 8).astype("u1"))[*cells] / 255
    )

    def way(call: Callable[[], Any], white: float = 1) -> Way:
        return Way(call, harness.error_at(cells, wanted * white), 0.01)

    def cucim() -> Way:
        """It stretches its result to the whole range, and shares out what it clips otherwise."""
        equalize = need("cucim.skimage.exposure").equalize_adapthist
        return Way(lambda: equalize(a, clip_limit=2 / 256), harness.error_at(cells, wanted), 0.05)

    peers: dict[str, Callable[[], Way]] = {}
    if bench.gpu and bins is None:
        peers = {"cuCIM": cucim}
    elif not bench.gpu and fine:
        peers = {"OpenCV": lambda: way(lambda: opencv(a), top)}
    plain = way(lambda: gw.clahe(a, bins=bins))
    return Job(a.size, plain, bench.copy_rate / (2 * a.itemsize + 4), peers)


def rows(bench: Bench) -> Iterator[Row]:
    yield Row("register 64x1024^2", partial(register, bench, 64, (1024, 1024)))
    yield Row("register 256x256^2", partial(register, bench, 256, (256, 256)))
    yield Row("register 4 volumes of 64x256^2", partial(register, bench, 4, (64, 256, 256)))
    for method in "mean", "median", "clipped":
        yield Row(f"combine 32x1024^2, {method}", partial(combine, bench, method, (32, 1024, 1024)))
    yield Row("clahe 4096^2 uint8", partial(clahe, bench, "uint8"))
    yield Row("clahe 4096^2 uint16", partial(clahe, bench, "uint16"))
    yield Row("clahe 4096^2 uint16, 65536 bins", partial(clahe, bench, "uint16", 65536))
