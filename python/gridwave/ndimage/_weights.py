"""The ways from SciPy's linear filters into the library: a kernel, or a factor for each axis."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gridwave import _convolve, _core, _smooth
from gridwave._libraries import library_of
from gridwave._tracing import is_traced
from gridwave._types import Array
from gridwave.ndimage._arguments import (
    COMPLEX,
    MOST_AXES,
    Output,
    begin,
    cast,
    complex_dtype,
    dtype_of,
    from_host,
    is_array,
    output_dtype,
    to_host,
)
from gridwave.ndimage._padded import correlate_inside, margins, padded

KEEPING_ZEROS = "truncate,flush"
SKIPPING_ZEROS = "truncate,flush,skip_zeros"
_STEPWISE = "truncate,flush,stepwise"
_COMPLEX_NUMBERS = complex, np.complexfloating
_PLAIN = False, "propagate", 1e-3, "auto"  # normalize, nan, min_weight and method


class Placing(NamedTuple):
    """How weights lie on an array. Each tuple has an entry for each of their axes."""

    axes: tuple[int, ...]
    rules: tuple[str, ...]
    anchors: tuple[int, ...]

    def only(self, kept: Sequence[int]) -> "Placing":
        return Placing(*(tuple(entries[i] for i in kept) for entries in self))  # type: ignore[arg-type]


def stored(values: Array, output: Output, usual: str | None = None) -> Array:
    """A copy of `values` in `output`, or in a new array."""
    if is_traced(values) and not is_array(output):
        whole = Placing((values.ndim - 1,), ("clamp",), (0,))
        return by_factors(
            values, [np.ones(1)], output_dtype(output, usual or dtype_of(values)), whole, 0
        )
    call, source, result, target = begin(values, output, usual)
    cast(call, source, target)
    return result


def check_fill(input: Array, cval: Any) -> None:
    if isinstance(cval, _COMPLEX_NUMBERS) and dtype_of(input) not in COMPLEX:
        raise ValueError(f"cval is {cval}; a complex cval needs a complex input")


def _with_complex_fill(run: Callable[..., Array], input: Array, output: Output, cval: Any) -> Array:
    """The library's fill is real. Its imaginary part is filtered apart, around zeros."""
    check_fill(input, cval)
    dtype = output_dtype(output, dtype_of(input))
    zeros = from_host(np.broadcast_to(np.complex128(0), input.shape), input, dtype)
    with library_of(type(input)).keeping(dtype):
        total = run(input, dtype, cval.real) + 1j * run(zeros, dtype, cval.imag)
    return stored(total, output) if is_array(output) else total


def _on_host(
    input: Array,
    weights: Array,
    output: Output,
    usual: str,
    placing: Placing,
    cval: float,
    conventions: str,
) -> Array:
    """Correlates, with weights that are not conjugated."""
    wide = np.complex128 if usual in COMPLEX else np.float64
    values = to_host(input).astype(wide)
    for i, axis in enumerate(placing.axes):
        widths = margins(values.ndim, [axis], [weights.shape[i]], [placing.anchors[i]])
        values = padded(values, widths, placing.rules[i], cval)
    shape = [1] * values.ndim
    for axis, size in zip(placing.axes, weights.shape, strict=True):
        shape[axis] = size
    sums = correlate_inside(values, weights.astype(wide).reshape(shape), conventions)
    return from_host(sums, input, output, usual)


def by_kernel(
    input: Array,
    weights: Array,
    output: Output,
    placing: Placing,
    cval: Any,
    correlating: bool,
    conventions: str,
) -> Array:
    """Correlates or convolves along rising axes."""
    if isinstance(cval, _COMPLEX_NUMBERS):
        return _with_complex_fill(
            lambda a, to, fill: by_kernel(a, weights, to, placing, fill, correlating, conventions),
            *(input, output, cval),
        )
    if weights.ndim > MOST_AXES and 1 in weights.shape:
        kept = [i for i, size in enumerate(weights.shape) if size > 1] or [0]
        weights, placing = weights.reshape([weights.shape[i] for i in kept]), placing.only(kept)
    usual = dtype_of(input)
    if dtype_of(weights, "weights") in COMPLEX:
        usual = complex_dtype(usual)
    axes, rules, anchors = placing
    if (is_traced(input) or is_traced(weights)) and not is_array(output):
        return (_convolve.correlate if correlating else _convolve.convolve)(
            *(input, weights),
            **{"axes": axes, "boundary": rules, "fill": cval, "anchor": anchors},
            dtype=output_dtype(output, usual),
            conventions=conventions,
        )
    if 1 <= len(axes) <= MOST_AXES:
        call, source, result, target = begin(input, output, usual)
        taps = call.operand("weights", weights)
        options = axes, "same", correlating, rules, cval, anchors, *_PLAIN, conventions
        try:
            plan = call.plan(_core.convolve_plan, source, taps, None, target.dtype, *options)
            _core.convolve_run(call, plan, source, target, taps)
            return result
        except ValueError:
            if np.isfinite(to_host(weights)).all():
                raise
    kernel = to_host(weights, "weights")
    if not correlating:
        mirrored = (size - 1 - at for size, at in zip(kernel.shape, anchors, strict=True))
        placing = Placing(axes, rules, tuple(mirrored))
    kernel = np.asarray(kernel.conj() if correlating else np.flip(kernel))
    return _on_host(input, kernel, output, usual, placing, cval, conventions)


def by_factors(
    input: Array, factors: Sequence[Array], output: Output, placing: Placing, cval: Any
) -> Array:
    """Correlates with each of the real NumPy factors in turn."""
    if isinstance(cval, _COMPLEX_NUMBERS):
        return _with_complex_fill(
            lambda a, to, fill: by_factors(a, factors, to, placing, fill), input, output, cval
        )
    count = len(factors)
    if count == 0:
        return stored(input, output)
    if count > MOST_AXES:
        first = count - MOST_AXES
        dtype = output_dtype(output, dtype_of(input))
        between = by_factors(input, factors[:first], dtype, placing.only(range(first)), cval)
        return by_factors(between, factors[first:], output, placing.only(range(first, count)), cval)
    axes, rules, anchors = placing
    if is_traced(input) and not is_array(output):
        return _smooth.separable(
            *(input, [factor[::-1] for factor in factors]),
            **{"axes": axes, "boundary": rules, "fill": cval},
            anchor=[len(factor) - 1 - at for factor, at in zip(factors, anchors, strict=True)],
            dtype=output_dtype(output, dtype_of(input)),
            conventions=_STEPWISE,
        )
    call, source, result, target = begin(input, output)
    tables = *[call.table("weights", factor) for factor in factors], None, None
    options = axes, "same", True, rules, cval, anchors, *_PLAIN, _STEPWISE
    plan = call.plan(
        _core.separable_plan, source, *tables[:MOST_AXES], None, target.dtype, *options
    )
    _core.convolve_run(call, plan, source, target)
    return result
