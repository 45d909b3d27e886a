"""The operations on Dask arrays, chunk by chunk. Dask is imported once such an array is seen."""

import itertools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gridwave._libraries import NUMPY, library_of
from gridwave._types import Array, Axes

Keywords = dict[str, Any]


def is_lazy(a: Array) -> bool:
    """Whether it is a Dask array."""
    return "dask.array" in sys.modules and isinstance(a, sys.modules["dask.array"].Array)


def _check_sizes(a: Array) -> None:
    if np.isnan(a.shape).any():
        raise ValueError("a has chunks of unknown size; call its compute_chunk_sizes() first")


def stand_in(a: Array) -> Array:
    """A NumPy array of the same shape and type, which takes no memory."""
    _check_sizes(a)
    return _stand_in(a, a.shape)


def refuse_placing(keywords: Keywords) -> None:
    """Takes out the keywords that say where a result goes, which must be None."""
    for name in "out", "stream":
        if keywords.pop(name, None) is not None:
            raise TypeError(f"{name}= does not go with a Dask array; store the result instead")


def _for_chunks(a: Array, keywords: Keywords) -> Keywords:
    refuse_placing(keywords)
    if keywords.pop("progress", None) is not None:
        raise TypeError("progress= does not go with a Dask array; use Dask's own progress bar")
    _check_sizes(a)
    # Dask already runs a chunk on each core.
    return keywords | {"threads": keywords["threads"] or 1}


def _resolve(axes: Axes, ndim: int, usual: int) -> tuple[int, ...]:
    """For axes that the operation has accepted."""
    return tuple(int(i) % ndim for i in np.atleast_1d(range(-usual, 0) if axes is None else axes))


def _stand_in(a: Array, shape: Sequence[int]) -> Array:
    """Zeros for a trial call, which checks the arguments before any chunk is computed."""
    return np.broadcast_to(np.zeros((), a.dtype), shape)


def _alike(name: str, companion: Array, a: Array) -> Array:
    import dask.array as da

    if library_of(type(companion)) is NUMPY and not is_lazy(companion):
        companion = NUMPY.export(name, companion, None)
    return da.broadcast_to(da.asarray(companion), a.shape).rechunk(a.chunks)


def convolve(function: Callable[..., Array], a: Array, kernel: Array, **keywords: Any) -> Array:
    """Each chunk takes a halo from its neighbours, and none at a true edge unless that wraps."""
    import dask.array as da

    keywords, kernel = _for_chunks(a, keywords), NUMPY.export("kernel", kernel, None)
    mask, extent = keywords.pop("mask"), keywords["extent"]
    trial = keywords | {"extent": "same" if extent == "valid" else extent}
    named = np.size(keywords["axes"]) if keywords["axes"] is not None else kernel.ndim
    axes = _resolve(keywords["axes"], a.ndim, kernel.ndim)
    hollow = [0 if axis in axes else size for axis, size in enumerate(a.shape)]
    dtype = function(_stand_in(a, hollow), kernel, **trial).dtype
    rules = np.broadcast_to(keywords["boundary"], named)
    leading = kernel.ndim - named
    layers = [axis for axis in range(a.ndim) if axis not in axes][a.ndim - kernel.ndim :]
    growth = {"same": 0, "full": 1, "valid": -1}[extent]
    chunks, depth, edge = list(a.chunks), {}, {}
    added = [0] * a.ndim
    for axis, taps, rule in zip(axes, kernel.shape[leading:], rules, strict=True):
        halo = taps // 2 if keywords["anchor"] is None and extent == "same" else taps - 1
        least = min(halo + 1, a.shape[axis])
        chunks[axis] = da.overlap.ensure_minimum_chunksize(least, chunks[axis])
        depth[axis] = halo if len(chunks[axis]) > 1 else 0
        edge[axis] = "periodic" if rule == "wrap" and depth[axis] else "none"
        added[axis] = growth * (taps - 1) if a.shape[axis] else 0
        if a.shape[axis] + added[axis] < 1 <= a.shape[axis]:
            raise ValueError(f"extent is valid, but the kernel is longer than axis {axis}")
    kept = [(*sizes[:-1], sizes[-1] + more) for sizes, more in zip(chunks, added, strict=True)]

    def on_chunk(block: Array, valid: Array = None, *, block_id: tuple[int, ...]) -> Array:
        crop = []
        for axis, nth in enumerate(block_id):
            start = depth.get(axis, 0) if nth > 0 or edge.get(axis) == "periodic" else 0
            crop.append(slice(start, start + kept[axis][nth]))
        own = tuple(
            slice(sum(chunks[axis][: block_id[axis]]), sum(chunks[axis][: block_id[axis] + 1]))
            if size > 1
            else slice(None)
            for axis, size in zip(layers, kernel.shape[:leading], strict=True)
        )
        return function(block, kernel[own], mask=valid, **keywords)[tuple(crop)]

    source = a.rechunk(tuple(chunks))
    inputs = [source] if mask is None else [source, _alike("mask", mask, source)]
    padded = [da.overlap.overlap(x, depth, edge, allow_rechunk=False) for x in inputs]
    meta = a._meta.astype(dtype)
    result = da.map_blocks(on_chunk, *padded, chunks=tuple(kept), meta=meta)
    return result.rechunk(a.chunks) if extent == "same" else result


def overlapped(
    function: Callable[..., Array],
    a: Array,
    usual: int,
    halos: Callable[[int], Sequence[int]],
    keywords: Keywords,
    *by_layer: Array,
) -> Array:
    """A filter along `axes`, else the last `usual`, which reads `halos(len(axes))` either way.

    Its further arguments have size 1 along those axes, and the chunks of `a` along the others.
    """
    import dask.array as da

    keywords = _for_chunks(a, keywords)
    dtype = function(_stand_in(a, (0,) * a.ndim), **keywords).dtype
    if a.size == 0:
        return a.astype(dtype)
    axes = _resolve(keywords["axes"], a.ndim, usual)
    rules = np.broadcast_to(keywords["boundary"], len(axes))
    chunks, depth, edge = list(a.chunks), {}, {}
    for axis, halo, rule in zip(axes, halos(len(axes)), rules, strict=True):
        least = min(halo + 1, a.shape[axis])
        chunks[axis] = da.overlap.ensure_minimum_chunksize(least, chunks[axis])
        depth[axis] = halo if len(chunks[axis]) > 1 else 0
        edge[axis] = "periodic" if rule == "wrap" and depth[axis] else "none"
    padded = da.overlap.overlap(a.rechunk(tuple(chunks)), depth, edge, allow_rechunk=False)
    result = da.map_blocks(
        lambda *x: function(*x, **keywords),
        padded,
        *by_layer,
        chunks=padded.chunks,
        meta=a._meta.astype(dtype),
    )
    return da.overlap.trim_internal(result, depth, edge).rechunk(a.chunks)


def deconvolve(
    function: Callable[..., Array], a: Array, usual: int, halo: Sequence[int], keywords: Keywords
) -> Array:
    """Chunks grow until they outweigh their halos. Each starts from its whole layer's mean."""
    import dask.array as da
    from dask.graph_manipulation import clone

    axes = _resolve(keywords["axes"], a.ndim, usual)
    least = {axis: min(4 * halo[axis], a.shape[axis]) for axis in axes if a.size}
    a = a.rechunk(
        {i: da.overlap.ensure_minimum_chunksize(n, a.chunks[i]) for i, n in least.items()}
    )
    levels = []
    if any(a.numblocks[axis] > 1 for axis in least):
        again = clone(a)  # read twice, or Dask would hold every chunk until the mean is known
        finite = da.isfinite(again)
        total = da.where(finite & (again > 0), again, 0).sum(axes, float, keepdims=True)
        levels = [total / da.maximum(finite.sum(axes, keepdims=True), 1)]
    return overlapped(function, a, usual, lambda _: [halo[i] for i in axes], keywords, *levels)


def warp(
    function: Callable[..., Array], name: str, own_axes: int, a: Array, **keywords: Any
) -> Array:
    """Each chunk holds whole layers. The argument `name` has `own_axes` after any for layers."""
    import dask.array as da

    keywords = _for_chunks(a, keywords)
    given = NUMPY.export(name, keywords.pop(name), None)
    own_shape = given.shape[max(given.ndim - own_axes, 0) :]
    with_mask, shape = keywords.pop("return_mask"), keywords.get("shape")
    first = given[(0,) * (given.ndim - own_axes)][()]
    dtype = function(_stand_in(a, (1,) * a.ndim), first, **keywords).dtype
    dims = own_shape[-1] - (own_axes - 1) if own_axes else 2
    axes = _resolve(keywords["axes"], a.ndim, dims)
    layers = [axis for axis in range(a.ndim) if axis not in axes]
    each = np.broadcast_to(given, (*(a.shape[axis] for axis in layers), *own_shape))
    source = a.rechunk(dict.fromkeys(axes, -1))
    chunks = list(source.chunks)
    for axis, size in zip(axes, shape, strict=True) if shape is not None else ():
        chunks[axis] = (size,)
    starts = [[0, *itertools.accumulate(sizes)] for sizes in chunks]
    varies = given.ndim > own_axes
    table = each if varies else first

    def on_chunk(block: Array, mask: bool, *, block_id: tuple[int, ...]) -> Array:
        place = tuple(slice(*starts[axis][block_id[axis] :][:2]) for axis in layers)
        result = function(block, table[place] if varies else table, return_mask=mask, **keywords)
        return result[1] if mask else result

    def lazily(mask: bool) -> Array:
        meta = a._meta.astype(bool if mask else dtype)
        return da.map_blocks(on_chunk, source, mask, chunks=tuple(chunks), meta=meta)

    return (lazily(False), lazily(True)) if with_mask else lazily(False)


def resize(function: Callable[..., Array], a: Array, shape: Any, **keywords: Any) -> Array:
    """Each chunk holds whole layers."""
    import dask.array as da

    keywords = _for_chunks(a, keywords)
    dtype = function(_stand_in(a, (1,) * a.ndim), np.minimum(shape, 1).tolist(), **keywords).dtype
    axes = _resolve(keywords["axes"], a.ndim, len(shape))
    source = a.rechunk(dict.fromkeys(axes, -1))
    chunks = list(source.chunks)
    for axis, size in zip(axes, shape, strict=True):
        chunks[axis] = (int(size),)

    def on_chunk(block: Array) -> Array:
        return function(block, shape, **keywords)

    return da.map_blocks(on_chunk, source, chunks=tuple(chunks), meta=a._meta.astype(dtype))


def sample(function: Callable[..., Array], a: Array, coords: Array, **keywords: Any) -> Array:
    """Each chunk holds whole layers, and is read at every point."""
    import dask.array as da

    keywords, coords = _for_chunks(a, keywords), NUMPY.export("coords", coords, None)
    few = coords[(..., *[slice(1)] * (coords.ndim - 1))]
    dtype = function(_stand_in(a, (1,) * a.ndim), few, **keywords).dtype
    axes = _resolve(keywords["axes"], a.ndim, len(coords))
    layers = [axis for axis in range(a.ndim) if axis not in axes]
    points = dict(enumerate(coords.shape[1:], a.ndim))

    def on_chunk(block: Array) -> Array:
        return function(block, coords, **keywords)

    layout = {"new_axes": points, "concatenate": True, "dtype": dtype}
    source = a.rechunk(dict.fromkeys(axes, -1))
    return da.blockwise(on_chunk, (*layers, *points), source, tuple(range(a.ndim)), **layout)


def _along(
    function: Callable[..., Array], a: Array, axes: Sequence[int], keywords: Keywords, **layout: Any
) -> Array:
    """Each chunk holds the whole of `axes`, and is cut along the others to the usual size."""
    import dask.array as da

    mask = keywords.pop("mask")
    if any(a.numblocks[axis] > 1 for axis in axes) and a.size:
        a = a.rechunk(tuple(-1 if axis in axes else "auto" for axis in range(a.ndim)))
    inputs = [a] if mask is None else [a, _alike("mask", mask, a)]

    def on_chunk(block: Array, valid: Array = None) -> Array:
        return function(block, mask=valid, **keywords)

    return da.map_blocks(on_chunk, *inputs, **layout)


def by_layers(function: Callable[..., Array], a: Array, **keywords: Any) -> Array:
    """For a function of whole layers, which by default have the last two axes."""
    keywords = _for_chunks(a, keywords)
    trial = function(_stand_in(a, (0,) * a.ndim), **keywords | {"mask": None})
    axes = _resolve(keywords["axes"], a.ndim, min(a.ndim, 2))
    return _along(function, a, axes, keywords, meta=trial)


def reduce(function: Callable[..., Array], frames: Array, **keywords: Any) -> Array:
    """For a function that takes `axis` away."""
    keywords = _for_chunks(frames, keywords)
    trial = function(_stand_in(frames, (0,) * frames.ndim), **keywords | {"mask": None})
    axes = _resolve(keywords["axis"], frames.ndim, 1)
    return _along(function, frames, axes, keywords, meta=trial, drop_axis=axes)


def _extremes(block: Array, valid: Array = True) -> Array:
    values = block[np.isfinite(block) & (valid != 0)]
    return np.array([values.min(), values.max()] if values.size else [], block.dtype)


def histogram(
    function: Callable[..., Any], a: Array, bins: Array, **keywords: Any
) -> tuple[Any, Array, Array]:
    """A histogram with the right bins, then the whole array's counts and outside tallies."""
    import dask
    import dask.array as da

    keywords = _for_chunks(a, keywords)
    axes, span = keywords.pop("axes"), keywords.pop("range")
    dtype = "int64" if keywords["weights"] is None else "float64"
    given = {name: keywords.pop(name) for name in ("mask", "weights")}
    companions = {name: _alike(name, x, a) for name, x in given.items() if x is not None}
    like = function(_stand_in(a, (1,) * a.ndim), bins, span, axes=axes, **keywords)
    if span is None and np.ndim(bins) == 0 and (a.dtype.itemsize > 2 or a.dtype.kind not in "biu"):
        arrays = [a, companions["mask"]] if "mask" in companions else [a]
        blocks = zip(*(x.to_delayed().flat for x in arrays), strict=True)
        ends = dask.compute(*(dask.delayed(_extremes)(*block) for block in blocks))
        like = function(np.concatenate(ends), bins, **keywords)
    count = len(like.edges) - 1
    resolved = (like.edges,) if np.ndim(bins) else (count, like.edges[[0, -1]])
    worked = _resolve(axes, a.ndim, a.ndim)

    def on_chunk(block: Array, *others: Array) -> Array:
        extras = dict(zip(companions, others, strict=True))
        part = function(block, *resolved, axes=axes, **extras, **keywords)
        return np.expand_dims(np.concatenate([part.counts, part._outside], axis=-1), worked)

    chunks = [(1,) * len(sizes) if axis in worked else sizes for axis, sizes in enumerate(a.chunks)]
    width = count + like._outside.shape[-1]
    layout = {"chunks": (*chunks, (width,)), "new_axis": a.ndim, "dtype": dtype}
    parts = da.map_blocks(on_chunk, a, *companions.values(), **layout)
    total = parts.sum(axis=worked).compute()
    return like, total[..., :count].copy(), total[..., count:].copy()
