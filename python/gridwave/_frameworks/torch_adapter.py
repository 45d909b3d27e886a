"""PyTorch: one autograd.Function, and one operator for compilers, which both take any step.

torch.library.custom_op would serve neither torch.func.grad nor forward mode.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from gridwave import _cache
from gridwave._frameworks import rules
from gridwave._frameworks.forms import Form, result_dtype
from gridwave._frameworks.step import COTANGENT, Step
from gridwave._libraries import dtype_name, library_of
from gridwave._types import Array

_SELF = sys.modules[__name__]
_LIBRARY = library_of(torch.Tensor)

# ---- What rules and rewrites use ----

xp = torch
ARRAY = torch.Tensor
call = partial(rules.call, _SELF)
as_array = partial(rules.as_array, _SELF)
holds_array = partial(rules.holds_array, _SELF)
detach = torch.Tensor.detach


def cast(array: Array, dtype: str) -> Array:
    return array.to(getattr(torch, dtype))


def beside(array: Array, like: Array) -> Array:
    """On the device of `like`. torch.compile turns NumPy's arrays into tensors on the host."""
    return array.to(like.device)


def constant(values: Any, like: Array) -> Array:
    """On the device of `like`. A number gets there without a copy from the host."""
    if isinstance(values, int | float | torch.SymInt | torch.SymFloat):
        dtype = getattr(torch, result_dtype(like))
        return torch.full((), values, dtype=dtype, device=like.device)
    array = np.asarray(values)
    return torch.as_tensor(array.astype(array.dtype.newbyteorder("="), "C"), device=like.device)


def fixed(value: Any) -> Any:
    """A symbolic number becomes its present value, on which the compiled code then depends."""
    if isinstance(value, torch.SymInt):
        return int(value)
    return float(value) if isinstance(value, torch.SymFloat) else value


def store(name: str, out: Array, values: Array) -> None:
    if not isinstance(out, torch.Tensor):
        raise ValueError(f"{name} is not a tensor, so it would lose the gradient; leave it out")
    out.copy_(values)


def _is_transformed() -> bool:
    return bool(torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0)


def begin(step: Step, arrays: Sequence[Array]) -> Sequence[Any]:
    """`apply` for a user's own call."""
    wanted = _needing_gradients(step, arrays)
    for name in wanted:
        if name not in step.operation.differentiable:
            raise ValueError(
                f"{name} requires a gradient, which {step.name} does not give; use its detach()"
            )
    transformed = _is_transformed()
    if (wanted or transformed) and rules.expands(step):
        return rules.expanded(_SELF, step, arrays)
    return (
        _Recorded.apply((step, wanted), *arrays)
        if wanted and not transformed
        else apply(step, arrays)
    )


def apply(step: Step, arrays: Sequence[Array]) -> Sequence[Any]:
    results: Sequence[Any]
    if torch._C._are_functorch_transforms_active():
        results = _Transformable.apply(step, *arrays)
    elif (wanted := _needing_gradients(step, arrays)) or forward_ad._current_level >= 0:
        results = _Recorded.apply((step, wanted), *arrays)
    else:
        results = _run(step, arrays)
    return results


def loop(step: Step, arrays: Sequence[Array], varies: Sequence[bool], size: int) -> list[Array]:
    items = [x.unbind() if flag else [x] * size for x, flag in zip(arrays, varies, strict=True)]
    each = [as_tensors(apply(step, item), item[0]) for item in zip(*items, strict=True)]
    return [torch.stack(results) for results in zip(*each, strict=True)]


# ---- Running ----


def as_tensors(results: Sequence[Any], like: Array) -> list[Array]:
    """A number among the results, such as a count of labels, as a tensor of no axes."""
    kinds = {int: torch.int64, float: torch.float64}
    return [
        x if isinstance(x, torch.Tensor) else like.new_full((), x, dtype=kinds[type(x)])
        for x in results
    ]


def _needing_gradients(step: Step, arrays: Sequence[Array]) -> tuple[str, ...]:
    if not torch.is_grad_enabled():
        return ()
    return tuple(compress(step.slots, [x.requires_grad for x in arrays]))


def _gradient_arrays(step: Step, arrays: Sequence[Array]) -> list[Array]:
    """Each has its array's type and layout, so that autograd takes it without a copy."""
    return [torch.empty_like(arrays[step.slots.index(name)]) for name in step.wrt]


def _compute(step: Step, arrays: Sequence[Array]) -> tuple[Any, ...]:
    outs = _gradient_arrays(step, arrays)
    if not _LIBRARY.is_capturing(arrays[0]):
        return tuple(step.run(arrays, outs))
    with _cache.holding():
        return tuple(step.run(arrays, outs))


def _is_watched() -> bool:
    """Whether a compiler or another dispatch mode must see each operator."""
    return bool(torch._C._len_torch_dispatch_stack())


def _run(step: Step, arrays: Sequence[Array]) -> tuple[Any, ...]:
    if _is_watched():
        return tuple(torch.ops.gridwave.step(step.text(), list(arrays)))
    return _compute(step, arrays)


# ---- Autograd ----


def _record(ctx: Any, step: Step, arrays: Sequence[Array], results: Sequence[Any]) -> None:
    ctx.step, ctx.kept, ctx.count = step, None, len(results)
    ctx.save_for_backward(*arrays)  # which also notices a change in place
    ctx.save_for_forward(*arrays)
    ctx.set_materialize_grads(False)
    if step.operation.constants and not step.wrt:
        constants = [results[index] for index in step.operation.constants]
        ctx.mark_non_differentiable(*(x for x in constants if isinstance(x, torch.Tensor)))


def _is_last_order(step: Step, cotangents: Sequence[Array]) -> bool:
    """Whether these are plain gradients of one real result, which nothing follows further.

    They then skip the general rules, since the host bounds a training step of small kernels.
    """
    return (
        not (step.wrt or torch.is_grad_enabled() or _is_transformed())
        and len(cotangents) == 1
        and cotangents[0] is not None
        and not cotangents[0].is_complex()
    )


def _pull_back(ctx: Any, needed: Sequence[bool], cotangents: Sequence[Array]) -> list[Array]:
    step, kept, ctx.kept = ctx.step, ctx.kept, None  # a wave's history may fill the device
    if kept is not None:
        step = replace(step, options=step.options | {"kept": kept})
    wanted = tuple(compress(step.slots, needed))
    if _is_last_order(step, cotangents):
        rules.check_differentiable(step, wanted)
        back = Step(step.name, step.options, (*step.slots, COTANGENT), wanted)
        found = iter(_run(back, (*ctx.saved_tensors, *cotangents)))
    else:
        slots = rules.result_slots(step, len(cotangents))
        directions = {slot: x for slot, x in zip(slots, cotangents, strict=True) if x is not None}
        found = iter(rules.derivatives(_SELF, step, ctx.saved_tensors, directions, wanted))
    return [next(found) if flag else None for flag in needed]


class _Derivatives(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def backward(ctx: Any, *cotangents: Array) -> tuple[Array, ...]:
        return None, *_pull_back(ctx, ctx.needs_input_grad[1:], cotangents)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Array) -> tuple[Array, ...]:
        step = ctx.step
        directions = {n: x for n, x in zip(step.slots, tangents, strict=True) if x is not None}
        wanted = step.wrt or (COTANGENT,)
        found = rules.derivatives(_SELF, step, ctx.saved_tensors, directions, wanted)
        if not step.wrt:
            return *found, *[None] * (ctx.count - 1)
        zeros = (x.zero_() for x in _gradient_arrays(step, ctx.saved_tensors))
        return tuple(zero if x is None else x for x, zero in zip(found, zeros, strict=True))


class _Recorded(_Derivatives):
    """For plain autograd. With a separate setup_context(), each call would cost 40 us more."""

    @staticmethod
    def forward(ctx: Any, request: tuple[Step, tuple[str, ...]], *arrays: Array) -> Any:
        step, wanted = request
        keep = None if step.wrt or _is_watched() else step.operation.keep
        results, kept = (keep and keep(step.arguments(arrays), wanted)) or (
            _run(step, arrays),
            None,
        )
        _record(ctx, step, arrays, results)
        ctx.kept = kept
        return results


class _Transformable(_Derivatives):
    """For the transforms of torch.func."""

    @staticmethod
    def forward(step: Step, *arrays: Array) -> tuple[Array, ...]:
        return tuple(as_tensors(_run(step, arrays), arrays[0]))

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[Array]) -> None:
        _record(ctx, inputs[0], inputs[1:], output)

    @staticmethod
    def vmap(info: Any, dims: Sequence[int | None], step: Step, *arrays: Array) -> Any:
        results = tuple(rules.batched(_SELF, step, arrays, dims[1:], info.batch_size))
        return results, (0,) * len(results)


# ---- The operator ----


def _operator(text: str, arrays: list[Array]) -> list[Array]:
    step = Step.parse(text)
    results = as_tensors(_compute(step, arrays), arrays[0])
    return results if step.wrt else [x.contiguous() for x in results]


def _present(size: Any) -> int:
    """A size's value now, which unlike int() leaves the compiled code free of it."""
    return int(size.node.hint if isinstance(size, torch.SymInt) else size)


def _fake(text: str, arrays: list[Array]) -> list[Array]:
    step, like = Step.parse(text), arrays[0]
    if step.wrt:
        return _gradient_arrays(step, arrays)
    free = step.operation.keeps_shape(step.options)
    forms = [
        Form(tuple(map(_present if free else int, x.shape)), dtype_name(x.dtype)) for x in arrays
    ]
    return [
        like.new_empty(like.shape if free else shape, dtype=getattr(torch, dtype))
        for shape, dtype in step.forms(forms)
    ]


torch.library.define("gridwave::step", "(str step, Tensor[] arrays) -> Tensor[]")
torch.library.impl("gridwave::step", "default", _operator)
torch.library.register_fake("gridwave::step", _fake)
# For a graph that calls the operator itself, such as an exported one.
torch.library.register_autograd(
    "gridwave::step",
    lambda ctx, cotangents: (None, _pull_back(ctx, ctx.needs_input_grad[1], cotangents)),
    setup_context=lambda ctx, inputs, output: _record(
        ctx, Step.parse(inputs[0]), inputs[1], output
    ),
)
