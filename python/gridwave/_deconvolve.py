"""Richardson-Lucy deconvolution."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from gridwave import _core, _dask
from gridwave._call import Call
from gridwave._convolve import Anchor
from gridwave._libraries import dtype_name
from gridwave._tracing import traceable
from gridwave._types import Array, Axes, Boundary, DType, Stream


def _warn(call: Call, plan: _core.Plan, stacklevel: int) -> None:
    index = 0
    while text := _core.deconvolve_warning(call, plan, index):
        warnings.warn(text, stacklevel=stacklevel)
        index += 1


def _run(
    psf: Array,
    iterations: int,
    options: tuple[object, ...],
    a: Array,
    levels: Array,
    progress: Callable[[float], object] | None,
    dtype: DType,
    out: Array,
    device: str | None,
    threads: int | None,
    stream: Stream,
) -> Array:
    call = Call(a, device, threads, stream, progress or (lambda _: None))
    source, taps = call.input("a", a), call.table("psf", psf)
    result, target = call.output(source.shape, source.result_dtype, dtype, out)
    plan = call.plan(_core.deconvolve_plan, source, taps, iterations, target.dtype, *options)
    _warn(call, plan, 5)
    start = None if levels is None else call.input("levels", levels)
    _core.deconvolve_run(call, plan, source, start, target)
    return result


def _on_chunk(
    psf: Array,
    iterations: int,
    options: tuple[object, ...],
    a: Array,
    levels: Array = None,
    **keywords: Any,
) -> Array:
    where = keywords["device"], keywords["threads"], None
    return _run(psf, iterations, options, a, levels, None, keywords["dtype"], None, *where)


@traceable
def deconvolve(
    a: Array,
    psf: Array,
    iterations: int = 20,
    *,
    axes: Axes = None,
    boundary: Boundary = "symmetric",
    anchor: Anchor = None,
    background: float = 0,
    psf_background: float = 0,
    accelerate: bool = False,
    method: str = "auto",
    progress: Callable[[float], object] | None = None,
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
) -> Array:
    """Richardson-Lucy: `x <- x * A'(a / (A x + background)) / A'1`, where A convolves with `psf`.

    It starts from each layer's mean. Negative data counts as 0, and non-finite data as unmeasured.
    The PSF may be larger than the image; it has `psf_background` taken off, and is then clipped at
    0 and scaled to sum 1. One that is still mostly a flat pedestal draws a warning. `anchor="peak"`
    centres it on its brightest voxel. `accelerate` extrapolates between the steps, so that a half
    to a third as many will do. `progress` is told the share done. The other arguments are those of
    `convolve`. A Dask array is done lazily, in overlapping chunks.

    >>> gw.deconvolve([0.0, 0, 25, 50, 25, 0, 0], [1, 2, 1], 200).round()
    array([  0.,   0.,   0., 100.,   0.,   0.,   0.])
    """
    options = axes, boundary, anchor, background, psf_background, method, accelerate
    if not _dask.is_lazy(a):
        return _run(
            psf, iterations, options, a, None, progress, dtype, out, device, threads, stream
        )
    call = Call(None, "cpu")
    like, taps = call.input("a", _dask.stand_in(a)), call.table("psf", psf)
    halo = _core.deconvolve_halo(call, like, taps, iterations, None, *options)
    keywords = dict(axes=axes, boundary=boundary, progress=progress, dtype=dtype, out=out)
    keywords |= dict(device=device, threads=threads, stream=stream)
    function = partial(_on_chunk, call.host("psf", psf), iterations, options)
    return _dask.deconvolve(function, a, len(taps.shape), halo, keywords)


class DeconvolvePlan:
    """A deconvolution set up once for a series of arrays of the shape, type and device of `like`.

    It takes the arguments of `deconvolve`, and keeps workspace of any size.

    >>> plan = gw.DeconvolvePlan(np.empty(5), [1, 2, 1], 500)
    >>> plan(np.array([0.0, 25, 50, 25, 0])).round()
    array([  0.,   0., 100.,   0.,   0.])
    """

    def __init__(
        self,
        like: Array,
        psf: Array,
        iterations: int = 20,
        *,
        axes: Axes = None,
        boundary: Boundary = "symmetric",
        anchor: Anchor = None,
        background: float = 0,
        psf_background: float = 0,
        accelerate: bool = False,
        method: str = "auto",
        dtype: DType = None,
        device: str | None = None,
        threads: int | None = None,
        stream: Stream = None,
    ) -> None:
        call = Call(like, device, threads, stream)
        source, taps = call.input("like", like), call.table("psf", psf)
        self._where = device, threads
        self._dtype = source.result_dtype if dtype is None else dtype_name(dtype)
        options = axes, boundary, anchor, background, psf_background, method, accelerate
        self._plan = _core.deconvolve_plan(call, source, taps, iterations, self._dtype, *options)
        _warn(call, self._plan, 3)

    def __call__(
        self,
        a: Array,
        out: Array = None,
        *,
        progress: Callable[[float], object] | None = None,
        stream: Stream = None,
    ) -> Array:
        """Deconvolves `a`."""
        call = Call(a, *self._where, stream, progress or (lambda _: None))
        source = call.input("a", a)
        result, target = call.output(source.shape, self._dtype, None, out)
        _core.deconvolve_run(call, self._plan, source, None, target)
        return result

    @property
    def workspace_bytes(self) -> int:
        """The memory that the plan now holds where it computes."""
        return self._plan.workspace_bytes
