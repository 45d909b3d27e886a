"""Histograms, and the statistics read from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridwave import _core, _dask
from gridwave._call import Call
from gridwave._core import View
from gridwave._libraries import numpy_name
from gridwave._tracing import traceable
from gridwave._types import Array, Axes, Stream

_TALLIES = 3  # below, above, NaN


# Neither class is frozen, which would add a tenth to the cost of a small call.
@dataclass(eq=False)
class _Bins:
    """Even bins over `range`, or those between `given` edges."""

    count: int
    range: tuple[float, float] | None
    given: NDArray[np.float64] | None

    @cached_property
    def edges(self) -> NDArray[np.float64]:
        edges = np.empty(self.count + 1) if self.given is None else self.given
        if self.given is None:
            _core.histogram_edges(Call(edges, "cpu"), self.count, self.range, View("edges", edges))
        edges.flags.writeable = False
        return edges

    def options(self) -> tuple[int, tuple[float, float] | None, View | None]:
        return self.count, self.range, None if self.given is None else View("bins", self.given)


@dataclass(eq=False, repr=False)
class Histogram:
    """The result of `histogram`.

    `counts` has shape (layers..., bins), and `below`, `above` and `nan` have shape (layers...).
    They are of the input's library and on its device. `edges` and the statistics are NumPy's.
    """

    counts: Array
    _outside: Array
    _bins: _Bins
    _dtype: str  # of the values counted

    @property
    def edges(self) -> NDArray[np.float64]:
        """The bins + 1 edges."""
        return self._bins.edges

    @property
    def below(self) -> Array:
        """The tally of values under the first edge."""
        return self._outside[..., 0][()]

    @property
    def above(self) -> Array:
        """The tally of values over the last edge."""
        return self._outside[..., 1][()]

    @property
    def nan(self) -> Array:
        """The tally of NaNs."""
        return self._outside[..., 2][()]

    def percentile(self, q: float | Sequence[float], *, stream: Stream = None) -> Any:
        """The value under which `q` percent of each layer lies, with shape (q..., layers...).

        With a bin for each integer value this is NumPy's "inverted_cdf"; wider bins are
        interpolated. A percentile that lies below or above the bins is given as the outer edge.

        >>> gw.histogram(np.array([1, 2, 2, 9], "uint8")).percentile([50, 100])
        array([2., 9.])
        """
        call = Call(self.counts, "cpu", None, stream)
        counts, outside = call.input("counts", self.counts), call.input("tallies", self._outside)
        wanted = call.table("q", q)
        found = np.empty((*counts.shape[:-1], *wanted.shape))
        edges = View("edges", self.edges)
        _core.histogram_percentile(
            call, counts, outside, edges, self._dtype, wanted, View("the result", found)
        )
        return np.moveaxis(found, range(-wanted.ndim, 0), range(wanted.ndim))[()]

    def otsu(self, *, stream: Stream = None) -> Any:
        """Each layer's Otsu threshold. The foreground is the values above it.

        >>> float(gw.histogram(np.array([1, 2, 3, 50, 52], "uint8")).otsu())
        3.0
        """
        call = Call(self.counts, "cpu", None, stream)
        counts = call.input("counts", self.counts)
        found = np.empty(counts.shape[:-1])
        edges = View("edges", self.edges)
        _core.histogram_otsu(call, counts, edges, self._dtype, View("the result", found))
        return found[()]

    def add(
        self,
        a: Array,
        *,
        axes: Axes = None,
        mask: Array = None,
        weights: Array = None,
        device: str | None = None,
        threads: int | None = None,
        stream: Stream = None,
    ) -> None:
        """Counts more values, of the same type, into this histogram's bins.

        >>> h = gw.histogram([0.5], bins=2, range=(0, 2))
        >>> h.add([0.1, 1.5])
        >>> h.counts
        array([2, 1])
        """
        call = Call(a, device, threads, stream)
        source = call.input("a", a)
        if source.dtype != self._dtype:
            raise TypeError(f"a is {source.dtype}; this histogram counts {self._dtype}")
        results = [
            call.output(tuple(result.shape), "int64", None, result)[1]
            for result in (self.counts, self._outside)
        ]
        plan = call.plan(_core.histogram_plan, source, axes, *self._bins.options(), True)
        kept, weighed = optional(call, "mask", mask), optional(call, "weights", weights)
        _core.histogram_run(call, plan, source, kept, weighed, *results)

    def __add__(self, other: "Histogram") -> "Histogram":
        """The histogram of both sets of values. The edges and layers must be the same."""
        if not isinstance(other, Histogram):
            return NotImplemented
        if not np.array_equal(self.edges, other.edges):
            raise ValueError(f"{self} and {other} have different edges; give both the same bins")
        if self.counts.shape != other.counts.shape:
            raise ValueError(f"{self} and {other} have different layers")
        return replace(
            self,
            counts=self.counts + other.counts,
            _outside=self._outside + other._outside,
            _dtype=self._dtype
            if self._dtype == other._dtype
            else np.promote_types(numpy_name(self._dtype), numpy_name(other._dtype)).name,
        )

    def __radd__(self, other: int) -> "Histogram":
        """Lets sum() start from 0."""
        if type(other) is not int or other != 0:
            return NotImplemented
        return replace(self, counts=self.counts + 0, _outside=self._outside + 0)

    def __repr__(self) -> str:
        layers = tuple(self.counts.shape[:-1])
        return (
            f"<Histogram of {self._dtype}: {self._bins.count} bins from {self.edges[0]:g} "
            f"to {self.edges[-1]:g}" + (f", layers {layers}>" if layers else ">")
        )


def optional(call: Call, name: str, array: Array) -> View | None:
    return None if array is None else call.input(name, array)


def _given_edges(call: Call, bins: Array) -> NDArray[np.float64] | None:
    if np.ndim(bins) == 0:
        return None
    edges = call.host("bins", bins, "float64").copy()
    if edges.ndim != 1 or edges.size < 2:
        raise ValueError(
            f"bins has shape {edges.shape}; give a number, or a row of 2 or more edges"
        )
    return edges


@traceable
def histogram(
    a: Array,
    bins: int | Array = None,
    range: Sequence[float] | None = None,
    *,
    axes: Axes = None,
    mask: Array = None,
    weights: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
) -> Histogram:
    """Counts the values along `axes` (default: all), once for each layer of the other axes.

    `bins` is a number of even bins over `range`, or increasing edges. A value v is in bin i when
    edges[i] <= v < edges[i + 1], and the last bin includes its upper edge. By default, bool and 8-
    and 16-bit integers get a bin for each value of the type, and other types get 256 bins from
    their finite minimum to their maximum.

    `mask` is true where a value counts. With `weights`, the counts are float64 sums. Both are
    broadcast to `a`.

    >>> h = gw.histogram([0.0, 49.0, 98.0, 147.0, 200.0], bins=3, range=(0, 147))
    >>> h.counts, h.edges, int(h.above)
    (array([1, 1, 2]), array([  0.,  49.,  98., 147.]), 1)
    """
    if _dask.is_lazy(a):
        like, counts, outside = _dask.histogram(histogram, **locals())
        return Histogram(counts, outside, like._bins, like._dtype)
    call = Call(a, device, threads, stream)
    source = call.input("a", a)
    kept, weighed = optional(call, "mask", mask), optional(call, "weights", weights)
    edges = None if bins is None or isinstance(bins, int) else _given_edges(call, bins)
    asked = (bins, range, None) if edges is None else (None, range, View("bins", edges))
    shape, span = _core.histogram_resolve(call, source, kept, axes, *asked)
    if range is None and edges is None and source.dtype.endswith(("32", "64")):
        # The range is this array's own, so the plan would only crowd the cache.
        plan = _core.histogram_plan(call, source, axes, shape[-1], span, None, False)
    else:
        plan = call.plan(_core.histogram_plan, source, axes, shape[-1], span, asked[2], False)
    dtype = "int64" if weights is None else "float64"
    counts, counts_view = call.output(shape, dtype)
    outside, outside_view = call.output((*shape[:-1], _TALLIES), dtype)
    _core.histogram_run(call, plan, source, kept, weighed, counts_view, outside_view)
    return Histogram(counts, outside, _Bins(shape[-1], span, edges), source.dtype)
