"""Gaussian, box and other separable filters."""

from collections.abc import Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

import numpy as np

from gridwave import _core, _dask, kernels
from gridwave._call import Call
from gridwave._convolve import Anchor, result_dtype
from gridwave._core import View
from gridwave._libraries import NUMPY
from gridwave._tracing import traceable
from gridwave._types import Array, Axes, Boundary, DType, Stream

_MOST_AXES = 3
_NUMBERS = frozenset({int, float})
_other_options = itemgetter(
    "boundary", "fill", "anchor", "normalize", "nan", "min_weight", "method"
)


def _listed(name: str, given: Any) -> tuple[Any, ...] | None:
    """None for a single number."""
    if type(given) in _NUMBERS:
        return None
    listed = given if isinstance(given, tuple) else np.asarray(given, object).tolist()
    if not isinstance(listed, tuple | list):
        return None
    if not 1 <= len(listed) <= _MOST_AXES or not all(map(np.isscalar, listed)):
        raise ValueError(f"{name} is {given!r}; give one number, or one for each of 1 to 3 axes")
    return tuple(listed)


def _usual_count(a: Array) -> int:
    """The axes that one number is for."""
    shape = a.shape if hasattr(a, "shape") else Call(a).input("a", a).shape
    return 1 if len(shape) == 1 else 2


def _for_each_axis(a: Array, axes: Axes, **arguments: Any) -> list[tuple[Any, ...]]:
    """Each argument's value for each axis. The first list among them, or `axes`, sets the count."""
    lists = {name: _listed(name, given) for name, given in arguments.items()}
    if axes is not None:
        first, count = "axes", len(_listed("axes", axes) or (axes,))
    else:
        counts = ((name, len(listed)) for name, listed in lists.items() if listed)
        first, count = next(counts, ("", _usual_count(a)))
    for name, listed in lists.items():
        if listed and len(listed) != count:
            raise ValueError(
                f"{name} has {len(listed)} values but {first} has {count}; "
                "give one number, or one for each axis"
            )
    return [
        lists[name] or (given[()] if isinstance(given, np.ndarray) else given,) * count
        for name, given in arguments.items()
    ]


@lru_cache(16, typed=True)
def bell(sigma: float, order: int, truncate: float) -> Array:
    return np.frombuffer(_core.gaussian_factor(Call(None, "cpu"), sigma, order, truncate)[0])


@lru_cache(16, typed=True)
def flat(size: int) -> Array:
    return kernels.box(size, 1)


def bells(a: Array, axes: Axes, sigma: Any, order: Any, truncate: float) -> list[Array]:
    """The factors of `gaussian`."""
    if axes is None and type(sigma) in _NUMBERS and type(order) is int:  # the usual call
        return [bell(sigma, order, truncate)] * _usual_count(a)
    sigmas, orders = _for_each_axis(a, axes, sigma=sigma, order=order)
    return list(map(bell, sigmas, orders, (truncate,) * _MOST_AXES))


def flats(a: Array, axes: Axes, size: Any) -> list[Array]:
    """The factors of `box_mean`."""
    if axes is None and type(size) is int:
        return [flat(size)] * _usual_count(a)
    return list(map(flat, *_for_each_axis(a, axes, size=size)))


def _lazily(a: Array, factors: Sequence[Array], correlate: bool, keywords: dict[str, Any]) -> Array:
    lines = [NUMPY.export("factors", factor, None) for factor in factors]

    def on_chunk(block: Array, _: Array, **given: Any) -> Array:
        return _filter(block, lines, correlate, {"mask": None, "out": None, "stream": None} | given)

    form = np.broadcast_to(np.uint8(0), [line.size for line in lines])
    return _dask.convolve(on_chunk, a, form, **keywords)


def _filter(a: Array, factors: Sequence[Array], correlate: bool, given: dict[str, Any]) -> Array:
    """`given` holds the keywords of `convolve`."""
    if _dask.is_lazy(a):
        keywords = {name: given[name] for name in separable.__kwdefaults__ or () if name in given}
        return _lazily(a, factors, correlate, keywords)
    call = Call(a, given["device"], given["threads"], given["stream"])
    source, axes, extent = call.input("a", a), given["axes"], given["extent"]
    lines = [call.table("factors", factor, True) for factor in factors]
    tables = (*lines, None, None)[:_MOST_AXES]
    shape = (
        source.shape
        if extent == "same"
        else _core.separable_shape(call, source, *tables, axes, extent)
    )
    result, target = call.output(shape, result_dtype(source, *lines), given["dtype"], given["out"])
    valid = None if given["mask"] is None else call.input("mask", given["mask"])
    # One cell stands for the mask in the plan, which then serves any mask of its type.
    cell = None if valid is None else View("mask", np.ones(1, valid.dtype))
    options = axes, extent, correlate, *_other_options(given), given.get("conventions", "")
    plan = call.plan(_core.separable_plan, source, *tables, cell, target.dtype, *options)
    if valid is None:
        _core.convolve_run(call, plan, source, target)
    else:
        _core.convolve_run_masked(call, plan, source, valid, target)
    return result


@traceable
def gaussian(
    a: Array,
    sigma: float | Sequence[float],
    *,
    order: int | Sequence[int] = 0,
    truncate: float = 4.0,
    axes: Axes = None,
    boundary: Boundary = "clamp",
    fill: float = 0,
    anchor: Anchor = None,
    extent: str = "same",
    normalize: bool = False,
    nan: str = "propagate",
    mask: Array = None,
    min_weight: float = 1e-3,
    method: str = "auto",
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
) -> Array:
    """Smooths with a Gaussian of any width, or takes its derivatives.

    sigma
        In cells. One number is for the last two axes, or for each of `axes`; a sequence of n is
        for the last n. 0 leaves an axis alone.
    order
        The derivative, from 0 to 3; one, or one per axis.
    truncate
        The taps reach `int(truncate * sigma + 0.5)` cells each way.

    The other arguments are those of `convolve`.

    >>> gw.gaussian([0, 0, 0, 8.0, 0, 0, 0], 1).round(1)
    array([0. , 0.4, 1.9, 3.2, 1.9, 0.4, 0. ])
    """
    return _filter(a, bells(a, axes, sigma, order, truncate), False, locals())


@traceable
def box_mean(
    a: Array,
    size: int | Sequence[int],
    *,
    axes: Axes = None,
    boundary: Boundary = "clamp",
    fill: float = 0,
    anchor: Anchor = None,
    extent: str = "same",
    normalize: bool = False,
    nan: str = "propagate",
    mask: Array = None,
    min_weight: float = 1e-3,
    method: str = "auto",
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
) -> Array:
    """The mean over a box. No value, however large, reaches past its window.

    `size` is given as `sigma` is for `gaussian`. The box lies as `correlate` lays a kernel, so one
    of even size has its extra cell before the output. The other arguments are those of `convolve`.

    >>> gw.box_mean([0, 0, 6.0, 0, 3], 3)
    array([0., 2., 2., 3., 2.])
    """
    return _filter(a, flats(a, axes, size), True, locals())


@traceable
def separable(
    a: Array,
    factors: Sequence[Array],
    *,
    axes: Axes = None,
    boundary: Boundary = "clamp",
    fill: float = 0,
    anchor: Anchor = None,
    extent: str = "same",
    normalize: bool = False,
    nan: str = "propagate",
    mask: Array = None,
    min_weight: float = 1e-3,
    method: str = "auto",
    conventions: str = "",
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
) -> Array:
    """Convolves with the outer product of `factors`: one 1D kernel for each of 1 to 3 axes.

    The other arguments are those of `convolve`.

    >>> gw.separable([[0, 1, 4], [0, 1, 4]], [[1, 2, 1], [1, 0, -1]])
    array([[ 4., 16., 12.],
           [ 4., 16., 12.]])
    """
    if not hasattr(factors, "__len__"):
        raise TypeError(f"factors is {factors!r}; give a sequence of 1D kernels")
    if not 1 <= len(factors) <= _MOST_AXES:
        raise ValueError(f"factors has {len(factors)} entries; give 1, 2 or 3 kernels of one axis")
    return _filter(a, factors, False, locals())
