"""Registration of frames, and combining them cell by cell."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gridwave import _core, _dask
from gridwave._call import Call
from gridwave._convert import convert
from gridwave._histogram import optional
from gridwave._libraries import HOST
from gridwave._sample import shift
from gridwave._tracing import traceable
from gridwave._types import Array, Axes, DType, Stream

_NAMED_FRAMES = 10  # in a warning


def _find_shifts(
    frames: Array,
    reference: str | Array,
    axes: Axes,
    max_shift: float | Sequence[float] | None,
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
    progress: Callable[[float], object] | None = None,
) -> tuple[Array, Array]:
    """The shifts, and which frames are flat."""
    call = Call(frames, device, threads, stream, progress)
    source = call.input("frames", frames)
    given = None if isinstance(reference, str) else call.operand("reference", reference)
    options = (reference if given is None else given), axes, max_shift
    if call.gpu == HOST:  # a kept plan would hold memory and save no time
        plan = _core.register_plan(call, source, *options)
    else:
        plan = call.plan(_core.register_plan, source, *options)
    shifts, target = call.output(_core.register_shape(call, source, axes), "float64", dtype, out)
    flat = np.zeros(source.shape[0], bool)
    _core.register_run(call, plan, source, given, target, _core.View("flat", flat))
    return shifts, flat & (0 not in source.shape)


def _by_chunks(frames: Array, reference: str | Array, **keywords: Any) -> tuple[Array, Array]:
    """Computes a chunk of whole frames at a time. Each follows the frame that it is to match."""
    progress, named = keywords.pop("progress"), isinstance(reference, str)
    trial = _dask.stand_in(frames)[:0]
    shifts = np.zeros((len(frames), *_find_shifts(trial, reference, **keywords)[0].shape[1:]))
    flat = np.zeros(len(frames), bool)
    lead, base, start = trial, np.zeros(shifts.shape[1:]), 0
    for count in filter(None, frames.chunks[0]):
        chunk = np.concatenate([lead, frames[start : start + count].compute()])
        found, blank = (x[len(lead) :] for x in _find_shifts(chunk, reference, **keywords))
        for i, frame in enumerate(range(start, start + count)):
            shifts[frame] = shifts[frame - 1] if blank[i] else base + found[i]
        flat[start : start + count] = blank
        usable = np.flatnonzero(~blank)
        if named and usable.size and (reference == "previous" or len(lead) == 0):
            i = usable[-1 if reference == "previous" else 0]
            lead, base = chunk[[len(lead) + i]], shifts[start + i]
        start += count
        if progress:
            progress(start / len(frames))
    return shifts, flat


def _by_chunks_to_mean(frames: Array, **keywords: Any) -> tuple[Array, Array]:
    """The passes of the library's "mean": to the first frame, then to the mean of the result."""

    def centred(reference: str | Array) -> tuple[Array, Array]:
        shifts, flat = _by_chunks(frames, reference, **keywords)
        if not flat.all():
            shifts[flat.argmin() :] -= shifts[~flat].mean(0)
        return shifts, flat

    shifts, flat = centred("first")
    if np.count_nonzero(~flat) <= 2:
        return shifts, flat
    moved, inside = shift(frames, shifts, axes=keywords["axes"], fill=np.nan, return_mask=True)
    mean = combine(moved[~flat]).compute()
    common = inside[~flat].all(0).compute()
    return centred(np.where(common, mean, np.nan) if common.mean() > 1 / 16 else mean)


def _warn_of_flat(flat: Array) -> None:
    numbers = np.flatnonzero(flat)
    names = ", ".join(map(str, numbers[:_NAMED_FRAMES]))
    if len(numbers) > _NAMED_FRAMES:
        names += f" and {len(numbers) - _NAMED_FRAMES} more"
    subject = f"frame {names} is" if len(numbers) == 1 else f"frames {names} are"
    warnings.warn(f"{subject} flat, and given the preceding frame's shift, or 0", stacklevel=4)


@traceable
def register(
    frames: Array,
    reference: str | Array = "first",
    *,
    axes: Axes = None,
    max_shift: float | Sequence[float] | None = None,
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
    progress: Callable[[float], object] | None = None,
) -> Array:
    """The shifts, to a fraction of a cell, with which `shift` lays each frame on the reference.

    Axis 0 counts the frames, and `axes` are 2 or 3 of the others, by default all. Any that remain
    share their frame's shift, and have size 1 in the result. `reference` is an array of one frame's
    shape, "first", "previous" (whose steps are added up) or "mean" (of the aligned frames).
    `max_shift` is one number or one for each axis, by default a quarter of each size.

    Gain and offset may differ, and NaNs are left out. A flat frame gets the preceding frame's
    shift, and a warning.

    >>> y, x = np.mgrid[:40, :40]
    >>> spots = [np.exp(-((y - cy) ** 2 + (x - 20) ** 2) / 9) for cy in (20, 22.5)]
    >>> gw.register(spots)[:, 0].round(2)
    array([ 0. , -2.5])
    """
    keywords = {"axes": axes, "max_shift": max_shift, "device": device, "threads": threads}
    if _dask.is_lazy(frames):
        _dask.refuse_placing({"out": out, "stream": stream})
        if isinstance(reference, str) and reference == "mean":
            shifts, flat = _by_chunks_to_mean(frames, progress=progress, **keywords)
        else:
            given = np.asarray(reference) if _dask.is_lazy(reference) else reference
            shifts, flat = _by_chunks(frames, given, progress=progress, **keywords)
        shifts = convert(shifts, dtype or "float64")
    else:
        shifts, flat = _find_shifts(
            frames, reference, axes, max_shift, dtype, out, device, threads, stream, progress
        )
    if flat.any():
        _warn_of_flat(flat)
    return shifts


@traceable
def combine(
    frames: Array,
    method: str = "mean",
    *,
    axis: int = 0,
    mask: Array = None,
    sigma: float = 3,
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
    progress: Callable[[float], object] | None = None,
) -> Array:
    """The "mean", "median", "clipped" mean, "max", "min" or "sum" of the frames at each cell.

    NaNs are left out, as are cells where `mask` is false, and the result is NaN where none remain.
    The median of an even count is the mean of the middle two. "clipped" takes the values within
    `sigma` robust deviations (1.4826 times the median absolute deviation) of the median.

    >>> gw.combine([[1.0, 5.0], [2.0, np.nan], [3.0, 7.0], [900.0, 6.0]], "clipped")
    array([2., 6.])
    """
    if _dask.is_lazy(frames):
        return _dask.reduce(combine, **locals())
    call = Call(frames, device, threads, stream, progress)
    source = call.input("frames", frames)
    plan = call.plan(_core.combine_plan, source, method, axis, sigma)
    shape = list(source.shape)
    del shape[axis]
    result, target = call.output(tuple(shape), source.result_dtype, dtype, out)
    _core.combine_run(call, plan, source, optional(call, "mask", mask), target)
    return result
