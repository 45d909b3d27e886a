"""Calls that are traced as simpler ones, whose derivatives the framework then chains.

See `Operation.rewrite`. They use only what `torch` and `jax.numpy` spell alike.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gridwave import _sample
from gridwave._frameworks.forms import (
    Arguments,
    Form,
    form_of,
    is_inexact,
    result_dtype,
    shape_of,
    stand_in,
)
from gridwave._libraries import dtype_name
from gridwave._tracing import FUNCTIONS, is_traced, rehearsal
from gridwave._types import Array

Value = Callable[[], Array]  # computes the call's own result, without derivatives
Expansion = Callable[[Any, str, Arguments, Value], Array]


def _hollow(array: Array) -> Array:
    shape, dtype = form_of(array)
    return stand_in(Form(tuple(map(int, shape)), dtype))


def _check(name: str, given: Arguments, **stand_ins: Any) -> None:
    """Raises what the function itself would, before its arguments are taken apart."""
    plain = {"a": _hollow(given["a"]), "device": "cpu", "stream": None, "fill": 0}
    with rehearsal():
        FUNCTIONS[name](**given | plain | stand_ins)


def _without(given: Arguments, name: str) -> Arguments:
    return {key: value for key, value in given.items() if key != name}


# ---- Linear filters ----


def filter_expansion(options: Arguments, slots: tuple[str, ...]) -> Expansion | None:
    if "mask" in slots or options["mask"] is not None or options["nan"] != "propagate":
        return _with_holes
    scaled = "kernel" in slots and options["normalize"]
    return _normalized if scaled and not isinstance(options.get("anchor"), str) else None


def _with_holes(adapter: Any, name: str, given: Arguments, value: Value) -> Array:
    """sum(k) * sum(k * a over valid) / sum(k over valid). A NaN result has no derivative."""
    xp, a, mask, fill = adapter.xp, given["a"], given["mask"], given["fill"]
    exact = value()
    kept, valid = xp.isfinite(exact), xp.isfinite(a)
    if mask is not None:
        valid = valid & (adapter.beside(adapter.as_array(mask, a), a) != 0)
    share = adapter.cast(valid, result_dtype(xp.real(a)))
    outside_counts = bool(np.isfinite(fill))

    def filtered(values: Array, outside: float) -> Array:
        plain = {"a": values, "fill": outside, "mask": None, "nan": "propagate", "dtype": None}
        return adapter.call(name, (), given | plain)

    total = filtered(xp.where(valid, a, 0), fill if outside_counts else 0)
    weight = xp.where(kept, filtered(share, float(outside_counts)), 1)
    mean = total / weight * filtered(xp.ones_like(share), 1)
    return xp.where(kept, adapter.cast(mean, dtype_name(exact.dtype)), exact)


def _normalized(adapter: Any, name: str, given: Arguments, value: Value) -> Array:
    """Scales a traced kernel here, which leaves the convolution linear in its taps."""
    kernel, axes = given["kernel"], given["axes"]
    own = tuple(range(-(kernel.ndim if axes is None else np.size(axes)), 0))
    kernel = adapter.cast(kernel, result_dtype(kernel))
    scaled = kernel / adapter.xp.sum(kernel, axis=own, keepdims=True)
    return adapter.call(name, (), given | {"kernel": scaled, "normalize": False})


def separable(adapter: Any, name: str, given: Arguments) -> Array | None:
    """Factors of the framework's own go one at a time, as kernels that stay on their device."""
    a, factors = given["a"], given["factors"]
    if not hasattr(factors, "__len__") or not any(map(adapter.holds_array, factors)):
        return None
    _check(name, given, factors=[np.ones(shape_of(factor)) for factor in factors], mask=None)
    lines, rest = [adapter.as_array(factor, a) for factor in factors], _without(given, "factors")
    if "stepwise" in given["conventions"]:
        raise ValueError("conventions has stepwise, which needs factors that are not traced")
    count = len(lines)
    has_fill = is_traced(given["fill"]) or given["fill"] != 0
    has_holes = given["mask"] is not None or given["nan"] != "propagate"
    if has_fill or has_holes or isinstance(given["anchor"], str):  # these do not part by axis
        kernel = functools.reduce(lambda product, line: product[..., None] * line, lines)
        return adapter.call("convolve", (), rest | {"kernel": kernel})
    axes = range(-count, 0) if given["axes"] is None else given["axes"]
    each = {"axes": axes, "boundary": given["boundary"], "anchor": given["anchor"]}
    wide = given["dtype"] is not None and dtype_name(given["dtype"]) in ("float64", "complex128")
    for nth, line in enumerate(lines):
        own = {key: np.broadcast_to(value, count).tolist()[nth] for key, value in each.items()}
        dtype = given["dtype"] if wide or nth == count - 1 else None
        a = adapter.call("convolve", (), rest | own | {"a": a, "kernel": line, "dtype": dtype})
    return a


# ---- Sampling ----


def fitted_warp(adapter: Any, name: str, given: Arguments) -> Any:
    if not isinstance(given["shape"], str):
        return None
    if is_traced(given["matrix"]):
        raise ValueError("shape is 'fit', which depends on a matrix that is traced; give the sizes")
    fit = given["matrix"], given["shape"], given["axes"], given["stream"]
    matrix, shape = _sample._fit(_hollow(given["a"]), *fit)
    return adapter.call(name, (), given | {"matrix": matrix, "shape": shape})


def rotate(adapter: Any, name: str, given: Arguments) -> Any:
    """The warp by gw_rotation_matrix()."""
    a, degrees = given["a"], given["degrees"]
    if is_traced(degrees):
        degrees = adapter.cast(adapter.as_array(degrees, a), "float64")
    _check(name, given, degrees=_hollow(degrees) if is_traced(degrees) else degrees)
    c, s = _sample.cosine_and_sine(degrees)
    axes = (-2, -1) if given["axes"] is None else given["axes"]
    y, x = ((int(a.shape[axis]) - 1) / 2 for axis in axes)
    matrix = [[c, s, y - c * y - s * x], [-s, c, x + s * y - c * x]]
    return adapter.call("warp", (), _without(given, "degrees") | {"matrix": matrix})


# ---- Histograms ----


def histogram(adapter: Any, name: str, given: Arguments) -> Any:
    """Only given a range are the edges known before the values."""
    return FUNCTIONS[name](**given) if given["range"] is None else None


# ---- SciPy's names ----


def scipy_form(adapter: Any, name: str, given: Arguments) -> Any:
    """A result in whole numbers has no derivative, and is left to the function's own rounding."""
    arrays = [given[key] for key in ("input", "in1", "in2", "im") if key in given]
    output = given.get("output")
    dtypes = [form_of(array).dtype for array in arrays] if output is None else [dtype_name(output)]
    return FUNCTIONS[name](**given) if any(map(is_inexact, dtypes)) else None
