"""Labels, holes, distances and measures, beside OpenCV, cc3d, edt and SciPy, or beside CuPy.

Masks are smoothed noise above a threshold. Results are checked in the first corner, against SciPy
on that corner alone, at the cells whose answer cannot depend on the rest.
"""

import math
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import harness
import numpy as np
from harness import Bench, Job, Row, Shape, Way, need

import gridwave as gw

CORNER = {2: 512, 3: 64}
THREADS = len(os.sched_getaffinity(0))


def corner(a: Any) -> Any:
    return harness.read(a, np.ix_(*[np.arange(CORNER[a.ndim])] * a.ndim))


def ndimage(bench: Bench) -> Any:
    return need("cupyx.scipy.ndimage" if bench.gpu else "scipy.ndimage")


def blobs(bench: Bench, shape: Shape, sigma: float = 3, share: float = 0.25) -> Any:
    smooth = gw.gaussian(bench.random(shape), (sigma,) * len(shape))
    sample = harness.read(smooth, harness.some_cells(shape, 10_000))
    return smooth > float(np.quantile(sample, 1 - share))


def reaching_far_sides(labels: Any) -> Any:
    """The cells of the corner's regions that may go on beyond it."""
    sides = [labels.take(-1, axis).ravel() for axis in range(labels.ndim)]
    return np.isin(labels, np.concatenate(sides)) & (labels > 0)


def label(bench: Bench, a: Any) -> Job:
    wanted = need("scipy.ndimage").label(corner(a))[0]
    sure = ~reaching_far_sides(wanted)

    def error(got: Any) -> float:
        """Peers number regions in their own order, so the two must only pair off."""
        ours, theirs = wanted[sure], corner(got)[sure]
        pairs = len(np.unique(theirs * (wanted.max() + 1) + ours))
        return 2 * pairs - len(np.unique(ours)) - len(np.unique(theirs))

    def opencv() -> Way:
        components = need("cv2").connectedComponents
        return Way(lambda: components(a.view("u1"), connectivity=4)[1], error, 0.5)

    def cc3d() -> Way:
        components = need("cc3d").connected_components
        return Way(lambda: components(a, connectivity=2 * a.ndim, binary_image=True), error, 0.5)

    peers: dict[str, Callable[[], Way]] = {"OpenCV": opencv} if a.ndim == 2 else {"cc3d": cc3d}
    if bench.gpu:
        peers = {"CuPy": lambda: Way(lambda: ndimage(bench).label(a)[0], error, 0.5)}
    return Job(a.size, Way(lambda: gw.label(a)[0], error, 0.5), bench.copy_rate / 5, peers)


def fill_holes(bench: Bench, a: Any) -> Job:
    wanted = need("scipy.ndimage").binary_fill_holes(corner(a))
    sure = ~reaching_far_sides(need("scipy.ndimage").label(~wanted)[0])

    def way(function: Any) -> Way:
        return Way(lambda: function(a), lambda got: (corner(got) != wanted)[sure].sum(), 0.5)

    peers = {"CuPy" if bench.gpu else "SciPy": lambda: way(ndimage(bench).binary_fill_holes)}
    return Job(a.size, way(gw.fill_holes), bench.copy_rate / 2, peers)


def distance(bench: Bench, a: Any, spacing: tuple[float, ...] | None = None) -> Job:
    spacing = spacing or (1,) * a.ndim
    wanted = need("scipy.ndimage").distance_transform_edt(corner(a), spacing)
    sure = wanted <= CORNER[a.ndim] - np.indices(wanted.shape).max(0)

    def way(function: Any, **options: Any) -> Way:
        return Way(
            lambda: function(a, **options),
            lambda got: harness.relative_error(corner(got)[sure], wanted[sure]),
            1e-6,
        )

    peers = {"edt": lambda: way(need("edt").edt, anisotropy=spacing, parallel=THREADS)}
    if bench.gpu:
        peers = {"CuPy": lambda: way(ndimage(bench).distance_transform_edt, sampling=spacing)}
    return Job(a.size, way(gw.distance, spacing=spacing), bench.copy_rate / 5, peers)


def measure(bench: Bench, shape: Shape, side: int) -> Job:
    """Square regions. All eight measures are taken, and the first region's mean is checked."""
    y, x = (bench.xp.arange(n, dtype="int32") // side for n in shape)
    labels, values = y[:, None] * (shape[1] // side) + x + 1, bench.random(shape)
    count = math.prod(shape) // side**2
    wanted = harness.read(values, np.ix_(np.arange(side), np.arange(side))).mean()
    error = harness.error_at([np.array([0])], wanted)
    plain = Way(lambda: gw.measure(labels, values, count=count).mean, error, 1e-12)

    def means() -> Way:
        index = bench.xp.arange(1, count + 1, dtype="int32")
        return Way(partial(ndimage(bench).mean, values, labels, index), error, 1e-6)

    return Job(labels.size, plain, bench.read_rate / 8, {"CuPy mean": means} if bench.gpu else {})


def rows(bench: Bench) -> Iterator[Row]:
    def on_blobs(job: Any, shape: Shape, *look: float, **options: Any) -> Callable[[], Job]:
        return lambda: job(bench, blobs(bench, shape, *look), **options)

    image = (4096, 4096)
    volume, name = ((256, 512, 512), "256x512^2") if bench.gpu else ((256,) * 3, "256^3")
    yield Row("label 4096^2", on_blobs(label, image))
    yield Row(f"label {name}", on_blobs(label, volume))
    yield Row("label 4096^2, noise", on_blobs(label, image, 0, 0.6), None)
    yield Row("fill holes 4096^2", on_blobs(fill_holes, image, 3, 0.33))
    yield Row("distance 4096^2", on_blobs(distance, image))
    yield Row(f"distance {name}", on_blobs(distance, volume))
    yield Row("distance 4096^2, large regions", on_blobs(distance, image, 40, 0.8), None)
    yield Row(f"distance {name}, uneven", on_blobs(distance, volume, spacing=(2.3, 1, 1)), None)
    yield Row(
        "measure 4096^2, one region",
        partial(measure, bench, image, 4096),
        "rates" if bench.gpu else None,
    )
    yield Row("measure 4096^2, a million regions", partial(measure, bench, image, 4))
