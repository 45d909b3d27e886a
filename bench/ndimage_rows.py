"""The functions under SciPy's names, beside SciPy on the CPU and cupyx on a GPU.

Both sides get the same call. gridwave's result is checked against the peer's on a small array, and
the peer's timed result against gridwave's, so that SciPy runs its large cases only once.
"""

import functools
import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from harness import Bench, Job, Row, Shape, UnavailableError, Way, need, relative_error
from report import EVERY_FUNCTION, HEADLINE, NATIVE_CALL, SMALL_CALLS

import gridwave as gw

TOLERANCE = 1e-4
CHECKED_SIDE = 24
MOST_COMPARED = 1 << 20  # of a large result's values
MOST_ITEMS = 200  # of a long list, each of which may be read from a GPU


class Data:
    """The arguments of the calls, each made on need."""

    def __init__(self, bench: Bench, shape: Shape) -> None:
        self.xp, self.ndim = bench.xp, len(shape)
        self.a = bench.random(shape)
        kernel = (7, 7) if self.ndim == 2 else (3, 3, 3)
        self.taps = self.xp.asarray(np.random.default_rng(1).random(kernel))
        self.line = self.taps.ravel()[:7]
        self.window = 5 if self.ndim == 2 else 3
        self.cross = abs(np.indices((3,) * self.ndim) - 1).sum(0) <= 1

    @functools.cached_property
    def mask(self) -> Any:
        """Blobs a dozen cells wide, over a third of the array."""
        smooth = gw.gaussian(self.a, (3,) * self.ndim, boundary="wrap")
        return smooth > smooth.mean() + 0.43 * smooth.std()

    @functools.cached_property
    def regions(self) -> tuple[Any, Any]:
        labels, count = gw.label(self.mask)
        return labels, self.xp.arange(1, int(count) + 1)

    @functools.cached_property
    def coordinates(self) -> Any:
        cells = self.xp.indices(self.a.shape, "float32")
        return cells + 3 * self.xp.sin(cells[::-1] / 40)

    @functools.cached_property
    def spectrum(self) -> Any:
        return self.xp.fft.fftn(self.a).astype("complex64")

    @functools.cached_property
    def flood(self) -> tuple[Any, Any]:
        """Two rough plateaus, each with a marker, so that no cell's label rests on a tie."""
        markers = self.xp.zeros(self.a.shape, "int16")
        markers[0, 0], markers[-1, -1] = 1, 2
        heights = (20 * self.a).astype("uint8")
        heights[:, len(heights) // 2 :] += 200
        return heights, markers


def mean_of_three(line: Any, out: Any) -> None:
    out[:] = (line[:-2] + line[1:-1] + line[2:]) / 3


def copy_along(a: Any, axis: int, output: Any, mode: str, cval: float) -> Any:
    if not isinstance(output, type(a)):
        return a.copy()
    output[...] = a
    return output


Arguments = Callable[[Data], tuple[Any, ...]]

# In the order of the chart.
COMMON: dict[str, Arguments] = {
    "gaussian_filter": lambda d: (d.a, 2),
    "uniform_filter": lambda d: (d.a, 9),
    "median_filter": lambda d: (d.a, d.window),
    "maximum_filter": lambda d: (d.a, 9),
    "sobel": lambda d: (d.a,),
    "convolve": lambda d: (d.a, d.taps),
    "binary_dilation": lambda d: (d.mask,),
    "binary_fill_holes": lambda d: (d.mask,),
    "label": lambda d: (d.mask,),
    "distance_transform_edt": lambda d: (d.mask,),
    "zoom": lambda d: (d.a, 1.5, None, 3, "mirror"),  # under "constant" SciPy may lose a row
    "rotate": lambda d: (d.a, 30, (1, 0), False),
    "map_coordinates": lambda d: (d.a, d.coordinates),
}


def sobel(d: Data) -> Any:
    return gw.separable(d.a, [[1, 2, 1]] * (d.ndim - 1) + [[1, 0, -1]], boundary="symmetric")


def zoom(d: Data) -> Any:
    shape = [side * 3 // 2 for side in d.a.shape]
    matrix = np.eye(d.ndim, d.ndim + 1) * (len(d.a) - 1) / (shape[0] - 1)
    return gw.warp(d.a, matrix, shape=shape, filter="spline3", boundary="reflect101")


# The same work in gridwave's own names. The last two differ from SciPy's near the rim.
NATIVE: dict[str, Callable[[Data], Any]] = {
    "gaussian_filter": lambda d: gw.gaussian(d.a, (2,) * d.ndim, boundary="symmetric"),
    "uniform_filter": lambda d: gw.box_mean(d.a, (9,) * d.ndim, boundary="symmetric"),
    "median_filter": lambda d: gw.median(d.a, (d.window,) * d.ndim, boundary="symmetric"),
    "maximum_filter": lambda d: gw.dilate(d.a, (9,) * d.ndim, boundary="symmetric"),
    "sobel": sobel,
    "convolve": lambda d: gw.convolve(d.a, d.taps, boundary="symmetric"),
    "binary_dilation": lambda d: gw.dilate(d.mask, d.cross),
    "binary_fill_holes": lambda d: gw.fill_holes(d.mask),
    "label": lambda d: gw.label(d.mask),
    "distance_transform_edt": lambda d: gw.distance(d.mask, dtype="float64"),
    "zoom": zoom,
    "rotate": lambda d: gw.rotate(d.a, 30, axes=(0, 1), filter="spline3"),
    "map_coordinates": lambda d: gw.sample(d.a, d.coordinates, filter="spline3"),
}

# Several functions for each list of arguments. Those of `signal` have that before their names.
OTHERS: dict[str, Arguments] = {
    "correlate": lambda d: (d.a, d.taps),
    "convolve1d correlate1d": lambda d: (d.a, d.line),
    "gaussian_filter1d gaussian_gradient_magnitude gaussian_laplace": lambda d: (d.a, 2),
    "uniform_filter1d maximum_filter1d minimum_filter1d minimum_filter": lambda d: (d.a, 9),
    "laplace prewitt spline_filter spline_filter1d": lambda d: (d.a,),
    "rank_filter percentile_filter": lambda d: (d.a, 10, 5),
    "generic_filter": lambda d: (d.a, max, 3),
    "generic_filter1d": lambda d: (d.a, mean_of_three, 3),
    "generic_laplace generic_gradient_magnitude": lambda d: (d.a, copy_along),
    "vectorized_filter": lambda d: (d.a, d.xp.max),
    "fourier_gaussian fourier_uniform fourier_ellipsoid fourier_shift": lambda d: (d.spectrum, 2.5),
    "affine_transform": lambda d: (d.a, d.xp.array([[0.91, 0.23], [-0.17, 1.09]]), 0.123),
    "shift": lambda d: (d.a, 2.3),
    "geometric_transform": lambda d: (d.a, lambda index: index[::-1]),
    "grey_dilation grey_erosion grey_opening grey_closing white_tophat black_tophat "
    "morphological_gradient morphological_laplace": lambda d: (d.a, 5),
    "binary_erosion binary_opening binary_closing binary_hit_or_miss distance_transform_cdt "
    "distance_transform_bf": lambda d: (d.mask,),
    "binary_propagation": lambda d: (d.mask & (d.a > 0.99), None, d.mask),
    "generate_binary_structure": lambda d: (2, 1),
    "iterate_structure": lambda d: (d.xp.ones((3, 3), bool), 3),
    "sum sum_labels mean variance standard_deviation minimum maximum median minimum_position "
    "maximum_position extrema center_of_mass": lambda d: (d.a, *d.regions),
    "histogram": lambda d: (d.a, 0, 1, 16, *d.regions),
    "labeled_comprehension": lambda d: (d.a, *d.regions, len, float, 0),
    "find_objects value_indices": lambda d: d.regions[:1],
    "watershed_ift": lambda d: d.flood,
    "signal.convolve signal.correlate signal.fftconvolve signal.oaconvolve signal.convolve2d "
    "signal.correlate2d": lambda d: (d.a, d.taps.astype("float32")),
    "signal.medfilt signal.medfilt2d signal.wiener": lambda d: (d.a, 5),
    "signal.order_filter": lambda d: (d.a, d.xp.ones((3, 3)), 2),
}
CALLS = COMMON | {name: given for names, given in OTHERS.items() for name in names.split()}
KEYWORDS = {"vectorized_filter": {"size": 3}}

# Python calls back for each cell, or SciPy takes time in the square of their number.
SLOW = {"generic_filter", "geometric_transform", "distance_transform_bf"}
# These run on the host, as the manual says, and so have no rows on a GPU.
HOST_ONLY = {
    *("generic_filter", "generic_filter1d", "vectorized_filter", "geometric_transform"),
    *("labeled_comprehension", "histogram", "fourier_ellipsoid", "watershed_ift"),
    *("distance_transform_cdt", "distance_transform_bf"),
    *("generate_binary_structure", "iterate_structure"),
}
# CuPy chooses a method only in 1D, so it is given the faster of these.
CUPY_METHODS = dict.fromkeys(["signal.convolve", "signal.correlate"], ("direct", "fft"))


def numbers(result: Any) -> Any:
    """The numbers in a result of any form, as one float64 array on the host."""
    if isinstance(result, slice):
        return np.array([result.start, result.stop], float)
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, tuple | list) or getattr(result, "dtype", None) == np.dtype(object):
        some = result[:: len(result) // MOST_ITEMS | 1]
        return np.concatenate([np.zeros(0), *map(numbers, some)])
    values = np.ravel(result.get() if hasattr(result, "get") else result)
    values = values[:: values.size // MOST_COMPARED | 1]
    return values.astype(complex).view(float) if values.dtype.kind == "c" else values.astype(float)


def difference(got: Any, wanted: Any) -> float:
    got, wanted = numbers(got), numbers(wanted)
    if got.shape != wanted.shape:
        return math.inf
    return 0 if np.array_equal(got, wanted) else relative_error(got, wanted)


def middle(result: Any) -> Any:
    array = result[0] if isinstance(result, tuple) else result
    return array[tuple(slice(side // 4, side * 3 // 4) for side in array.shape)]


def call_of(package: str, name: str, data: Data) -> Callable[[], Any]:
    part, _, own = name.rpartition(".")
    module = need(f"{package}.{part or 'ndimage'}")
    if not hasattr(module, own):
        raise UnavailableError(f"{module.__name__} has no {own}")
    arguments = CALLS[name](data)
    return partial(getattr(module, own), *arguments, **KEYWORDS.get(name, {}))


def job(bench: Bench, table: str, name: str, shape: Shape) -> Job:
    peer, package = ("CuPy", "cupyx.scipy") if bench.gpu else ("SciPy", "scipy")
    data, few = Data(bench, shape), Data(bench, (CHECKED_SIDE,) * len(shape))
    ours = call_of("gridwave", name, data)

    def peer_calls(given: Data) -> list[Callable[[], Any]]:
        call, methods = call_of(package, name, given), CUPY_METHODS.get(name) if bench.gpu else None
        return [partial(call, method=method) for method in methods] if methods else [call]

    def small_error(_: Any) -> float:
        return difference(call_of("gridwave", name, few)(), peer_calls(few)[0]())

    def theirs() -> Way:
        ways = [
            Way(call, lambda got: difference(got, ours()), TOLERANCE) for call in peer_calls(data)
        ]
        return bench.fastest(*ways) if len(ways) > 1 else ways[0]

    def native() -> Way:
        call = partial(NATIVE[name], data)
        return Way(call, lambda got: difference(middle(got), middle(ours())), TOLERANCE)

    others = {NATIVE_CALL: native} if table == HEADLINE else {}
    return Job(data.a.size, Way(ours, small_error, TOLERANCE), None, {peer: theirs}, others)


def whole_job(bench: Bench, name: str, dtype: str) -> Job:
    """SciPy truncates where the native call rounds, so each pass may differ by 1."""
    a, taps = bench.random((2048, 2048), dtype), np.random.default_rng(1).random((7, 7))
    given, native = {
        "gaussian_filter": (2, gw.gaussian),
        "uniform_filter": (9, gw.box_mean),
        "convolve": (taps / taps.sum(), gw.convolve),
    }[name]
    ours = partial(getattr(need("gridwave.ndimage"), name), a, given)
    theirs = partial(native, a, given, boundary="symmetric", dtype=dtype)

    def way(call: Callable[[], Any], other: Callable[[], Any]) -> Way:
        return Way(call, lambda got: float(abs(numbers(got) - numbers(other())).max()), 2)

    return Job(a.size, way(ours, theirs), None, {}, {NATIVE_CALL: lambda: way(theirs, ours)})


def rows(bench: Bench) -> Iterator[Row]:
    def row(table: str, name: str, side: int, ndim: int = 2) -> Row:
        make = partial(job, bench, table, name, (side,) * ndim)
        return Row(f"{table}, {name} {side}^{ndim}", make, table)

    for name in COMMON:
        yield row(HEADLINE, name, 2048)
        yield row(HEADLINE, name, 256, 3)
    for name, dtype in product(
        ["gaussian_filter", "uniform_filter", "convolve"], ["uint8", "uint16"]
    ):
        yield Row(
            f"whole numbers, {name} {dtype} 2048^2", partial(whole_job, bench, name, dtype), None
        )
    for name in CALLS:
        if not bench.gpu:
            yield row(SMALL_CALLS, name, 32)
        if name not in COMMON and not (bench.gpu and name in HOST_ONLY):
            yield row(EVERY_FUNCTION, name, 96 if name in SLOW else 2048 if bench.gpu else 512)
