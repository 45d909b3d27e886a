"""The gradients of `sum(f(a, operand) * cotangent)` for the sampling functions and the stencil.

Each function takes the arguments of its `f`, and returns the gradients in `a` and in the operand,
with None for one that is not `wanted`. They go to the arrays in `out`, which may have any
floating-point type and strides. Only the operand's gradient reads the values of `a`. For complex
data the sum is the real part of `f` times the cotangent's conjugate.
"""

from collections.abc import Callable

from gridwave import _core
from gridwave._call import Call
from gridwave._core import Plan, View
from gridwave._types import Array, Axes, Boundary, Stream

Pair = tuple[Array, Array]


def _gradients(
    call: Call,
    run: Callable[..., None],
    plan: Plan,
    views: tuple[View, View, View],
    wanted: tuple[bool, bool],
    deterministic: bool,
    out: Pair,
) -> Pair:
    """`views` are those of `a`, the operand and the cotangent."""
    (first, first_view), (second, second_view) = (
        call.output(view.shape, view.result_dtype, None, given) if wants else (None, None)
        for view, wants, given in zip(views[:2], wanted, out, strict=True)
    )
    run(call, plan, *views, first_view, second_view, deterministic)
    return first, second


def _views(
    call: Call, a: Array, name: str, operand: Array, cotangent: Array
) -> tuple[View, View, View]:
    return call.input("a", a), call.input(name, operand), call.input("cotangent", cotangent)


def _for_positions(name: str) -> Callable[..., Pair]:
    """The function for the operand of this name."""

    def gradients(
        a: Array,
        operand: Array,
        cotangent: Array,
        *,
        wanted: tuple[bool, bool] = (True, True),
        axes: Axes = None,
        filter: str = "linear",
        boundary: Boundary = "constant",
        fill: complex = 0,
        mode: str | None = None,
        prefilter: bool = True,
        deterministic: bool = False,
        out: Pair = (None, None),
        device: str | None = None,
        threads: int | None = None,
        stream: Stream = None,
    ) -> Pair:
        call = Call(a, device, threads, stream)
        views = source, positions, weights = _views(call, a, name, operand, cotangent)
        form, options = positions.shape or None, (axes, filter, boundary, fill, mode, prefilter)
        if name == "coords":
            plan = call.plan(_core.sample_adjoint_plan, source, form, *options)
        else:
            whole = weights.shape if name == "matrix" else None
            plan = call.plan(_core.warp_adjoint_plan, source, form, whole, *options)
        return _gradients(call, _core.adjoint_run, plan, views, wanted, deterministic, out)

    return gradients


sample_gradients = _for_positions("coords")
warp_gradients = _for_positions("matrix")
shift_gradients = _for_positions("offsets")


def resize_gradients(
    a: Array,
    cotangent: Array,
    *,
    axes: Axes = None,
    filter: str = "linear",
    deterministic: bool = False,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
) -> Array:
    """The one gradient, in `a`. `axes` defaults to the last two."""
    call = Call(a, device, threads, stream)
    source, weights = call.input("a", a), call.input("cotangent", cotangent)
    plan = call.plan(_core.resize_adjoint_plan, source, weights.shape or None, axes, filter)
    result, target = call.output(source.shape, source.result_dtype, None, out)
    _core.adjoint_run(call, plan, source, None, weights, target, None, deterministic)
    return result


def stencil_gradients(
    a: Array,
    coefficients: Array,
    cotangent: Array,
    steps: int = 1,
    *,
    wanted: tuple[bool, bool] = (True, True),
    axes: Axes = None,
    boundary: Boundary = "fixed",
    fill: float = 0,
    deterministic: bool = False,
    out: Pair = (None, None),
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
) -> Pair:
    call = Call(a, device, threads, stream)
    views = source, table, weights = _views(call, a, "coefficients", coefficients, cotangent)
    options = steps, axes, boundary, fill, weights.dtype
    plan = call.plan(_core.stencil_plan, source, table.shape or None, *options)
    return _gradients(call, _core.stencil_adjoint, plan, views, wanted, deterministic, out)
