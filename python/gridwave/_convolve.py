"""Convolution and correlation."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from gridwave import _core, _dask
from gridwave._call import Call
from gridwave._core import View
from gridwave._libraries import dtype_name
from gridwave._tracing import traceable
from gridwave._types import Array, Axes, Boundary, DType, Stream

Anchor: TypeAlias = int | Sequence[int] | str | None

_COMPLEX = {"float32": "complex64", "float64": "complex128"}
_PARTS = {whole: part for part, whole in _COMPLEX.items()}

# axes, extent, correlate, boundary, fill, anchor, normalize, nan, min_weight, method and
# conventions, as the binding reads them. A named tuple would add a fifth to a small call's cost.
_Options: TypeAlias = tuple[Axes, str, bool, Boundary, float, Anchor, bool, str, float, str, str]


def result_dtype(source: View, *kernels: View) -> str:
    """The usual type of a result, which a complex kernel makes complex."""
    usual = source.result_dtype
    for kernel in kernels:
        if kernel.dtype in _PARTS:
            return _COMPLEX.get(usual, usual)
    return usual


def _filter(
    call: Call, a: Array, kernel: Array, mask: Array, dtype: DType, out: Array, options: _Options
) -> Array:
    source, taps = call.input("a", a), call.operand("kernel", kernel)
    shape = _core.convolve_shape(call, source, taps, options[0], options[1])
    result, target = call.output(shape, result_dtype(source, taps), dtype, out)
    if mask is None:
        plan = call.plan(_core.convolve_plan, source, taps, None, target.dtype, *options)
        _core.convolve_run(call, plan, source, target, taps)
    else:
        # One cell stands for the mask in the plan, which then serves any mask of its type.
        valid = call.input("mask", mask)
        cell = View("mask", np.ones(1, valid.dtype))
        plan = call.plan(_core.convolve_plan, source, taps, cell, target.dtype, *options)
        _core.convolve_run_masked(call, plan, source, valid, target, taps)
    return result


@traceable
def convolve(
    a: Array,
    kernel: Array,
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
    """`out[i] = sum over j of kernel[j] * a[i + anchor - j]`, for a kernel of 1, 2 or 3 axes.

    axes
        One for each axis of the kernel; by default the last ones. The others are layers. If they
        are given, further leading axes of the kernel broadcast to the layers: a kernel for each.
    boundary, fill
        "constant" (`fill`), "clamp", "wrap", "symmetric" or "reflect101"; one, or one per axis.
    anchor
        An index into the kernel, or "peak" for its largest tap. The default is `size // 2`.
    extent
        "same", "full" (n + k - 1) or "valid" (n - k + 1).
    normalize
        Scales the kernel to sum 1.
    nan
        "propagate" makes an output non-finite exactly where the kernel's box covers a non-finite
        input. "interpolate" leaves such inputs out and rescales the rest. "preserve" does so
        too, but leaves the holes themselves NaN.
    mask
        Inputs are left out where this is false. It broadcasts to the shape of `a`.
    min_weight
        An output is NaN where less than this share of the kernel's sum is left.
    method
        "direct", "separable", "fft", or "auto" for the fastest. It changes only the speed.
    conventions
        Ways of SciPy's filters, with commas between: "truncate" for integer results that lose their
        fraction and wrap, "skip_zeros" for zero taps that hide a NaN, "flush" for 0 in place of an
        FFT's round-off, and in `separable`, "stepwise" for storing the result of each factor.

    >>> gw.convolve([2.0, 4.0, np.nan, 8.0], [1, 2, 1], normalize=True, nan="interpolate").round(2)
    array([2.5 , 3.33, 6.  , 8.  ])
    """
    if _dask.is_lazy(a):
        return _dask.convolve(convolve, **locals())
    placing = axes, extent, False, boundary, fill, anchor
    options = *placing, normalize, nan, min_weight, method, conventions
    return _filter(Call(a, device, threads, stream), a, kernel, mask, dtype, out, options)


@traceable
def correlate(
    a: Array,
    kernel: Array,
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
    """`out[i] = sum over j of kernel[j] * a[i - anchor + j]`, with the arguments of `convolve`.

    >>> gw.correlate([1, 4, 9, 16], [-1, 1], extent="valid")
    array([3., 5., 7.])
    """
    if _dask.is_lazy(a):
        return _dask.convolve(correlate, **locals())
    placing = axes, extent, True, boundary, fill, anchor
    options = *placing, normalize, nan, min_weight, method, conventions
    return _filter(Call(a, device, threads, stream), a, kernel, mask, dtype, out, options)


class ConvolvePlan:
    """A convolution set up once for arrays of the shape, type and device of `like`.

    It takes the arguments of `convolve`, and correlates if `correlate` is true. It keeps the
    kernel's spectrum, its workspace and a copy of the mask. Each method takes `kernel=`, other
    taps of the same shape for that one call.

    >>> plan = gw.ConvolvePlan(np.empty(4), [1, 2, 1])
    >>> plan(np.array([1.0, 0, 0, 0]))
    array([3., 1., 0., 0.])
    """

    def __init__(
        self,
        like: Array,
        kernel: Array,
        *,
        correlate: bool = False,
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
        device: str | None = None,
        threads: int | None = None,
        stream: Stream = None,
    ) -> None:
        call = Call(like, device, threads, stream)
        source, taps = call.input("like", like), call.input("kernel", kernel)
        valid = None if mask is None else View("mask", call.host("mask", mask))
        options = (
            axes,
            extent,
            correlate,
            boundary,
            fill,
            anchor,
            normalize,
            nan,
            min_weight,
            method,
        )
        self._where = device, threads
        self._input_shape, self._kernel_shape = source.shape, taps.shape
        self._output_shape = _core.convolve_shape(call, source, taps, axes, extent)
        self._dtype = result_dtype(source, taps) if dtype is None else dtype_name(dtype)
        # An integer output is the caller's wish for images, not for what the adjoint gathers.
        self._adjoint_dtype = (
            source.result_dtype if "int" in self._dtype or self._dtype == "bool" else self._dtype
        )
        self._complex_kernel = taps.dtype in _PARTS
        self._plan = _core.convolve_plan(call, source, taps, valid, self._dtype, *options)
        self._method = _core.convolve_method(call, self._plan)
        self._spare: _core.Plan | None = None

    def _plan_for(self, call: Call, kernel: Array) -> tuple[_core.Plan, View | None]:
        """Other taps go through a second plan, so that the first keeps its tables."""
        if kernel is None:
            return self._plan, None
        taps = call.input("kernel", kernel)
        if self._spare is None:
            self._spare = _core.convolve_copy(call, self._plan, taps)
        return self._spare, taps

    def __call__(
        self, a: Array, out: Array = None, *, kernel: Array = None, stream: Stream = None
    ) -> Array:
        """Convolves `a`."""
        call = Call(a, *self._where, stream)
        result, target = call.output(self._output_shape, self._dtype, None, out)
        plan, taps = self._plan_for(call, kernel)
        _core.convolve_run(call, plan, call.input("a", a), target, taps)
        return result

    def adjoint(
        self, b: Array, out: Array = None, *, kernel: Array = None, stream: Stream = None
    ) -> Array:
        """The conjugate transpose, so that `vdot(plan(x), b) == vdot(x, plan.adjoint(b))`.

        `fill` counts as 0. A plan that leaves inputs out refuses.
        """
        call = Call(b, *self._where, stream)
        result, target = call.output(self._input_shape, self._adjoint_dtype, None, out)
        plan, taps = self._plan_for(call, kernel)
        _core.convolve_adjoint(call, plan, call.input("b", b), target, taps)
        return result

    def kernel_adjoint(
        self, a: Array, b: Array, out: Array = None, *, kernel: Array = None, stream: Stream = None
    ) -> Array:
        """The gradient of `vdot(plan(a), b)` in the taps, summed over the layers that share them.

        The taps themselves matter only under `normalize` or `anchor="peak"`. A plan that leaves
        inputs out refuses.

        >>> plan = gw.ConvolvePlan(np.empty(4), [0, 0], correlate=True, extent="valid")
        >>> plan.kernel_adjoint(np.array([1.0, 2, 3, 4]), np.ones(3))
        array([6., 9.])
        """
        call = Call(a, *self._where, stream)
        plan, taps = self._plan_for(call, kernel)
        dtype = self._adjoint_dtype
        if not (self._complex_kernel if taps is None else taps.dtype in _PARTS):
            dtype = _PARTS.get(dtype, dtype)
        result, target = call.output(self._kernel_shape, dtype, None, out)
        arrays = call.input("a", a), call.input("b", b), target
        _core.convolve_kernel_adjoint(call, plan, *arrays, taps)
        return result

    @property
    def method(self) -> str:
        """The method in use: "direct", "separable" or "fft"."""
        return self._method

    @property
    def workspace_bytes(self) -> int:
        """The memory that the plan now holds where it computes."""
        return sum(plan.workspace_bytes for plan in (self._plan, self._spare) if plan)
