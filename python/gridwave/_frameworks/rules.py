"""How a call becomes a step, and a step's derivatives and batches, for either framework.

`adapter` is torch_adapter or jax_adapter.

A step and its gradients are all partial derivatives of one number, vdot(result, cotangent). So to
differentiate any of them along a slot that the number is linear in, put the direction in that slot
and take the partial derivative in another. That one rule gives both modes and every order.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from gridwave._frameworks.forms import Arguments, Form, stand_in
from gridwave._frameworks.operations import OPAQUE, OPERATIONS, PER_AXIS
from gridwave._frameworks.step import COTANGENT, Step, bind
from gridwave._libraries import NUMPY, dtype_name
from gridwave._types import Array

_MOST_AXES = 8
_PLAIN = frozenset({type(None), str, int, float, bool})

# ---- Calls ----


def _first_array(adapter: Any, given: Any) -> Array | None:
    if isinstance(given, adapter.ARRAY):
        return given
    for item in given if isinstance(given, (list, tuple)) else ():
        if type(item) not in _PLAIN and (array := _first_array(adapter, item)) is not None:
            return array
    return None


def holds_array(adapter: Any, given: Any) -> bool:
    """Whether it is an array of the framework, or a list with one in it."""
    return _first_array(adapter, given) is not None


def as_array(adapter: Any, given: Any, like: Array) -> Array:
    """Any argument as one array of the framework, even [[c, s, 0], [-s, c, 0]]."""
    if isinstance(given, adapter.ARRAY):
        return given
    if not isinstance(given, list | tuple):
        return adapter.constant(given, like)
    return adapter.xp.stack([as_array(adapter, item, like) for item in given])


def _fixed(adapter: Any, name: str, given: Any) -> Any:
    """An option, copied if it could change before a gradient or a compiled program reads it."""
    if type(given) in _PLAIN or (type(given) is tuple and _PLAIN.issuperset(map(type, given))):
        return given
    if isinstance(given, list | tuple):
        items = [_fixed(adapter, name, item) for item in given]
        return items if isinstance(given, list) else tuple(items)
    if hasattr(given, "__array__") and not isinstance(given, type | np.generic):
        return NUMPY.export(name, given, None).copy()
    return adapter.fixed(given)


def call(adapter: Any, name: str, args: Sequence[Any], kwargs: Arguments) -> Any:
    """What the traceable function `name` returns."""
    operation, given = OPERATIONS.get(name, OPAQUE), bind(name, args, kwargs)
    main = next(iter(given))
    for target in "out", "output":
        out = given.get(target)
        if out is not None and hasattr(out, "__dlpack__") and not isinstance(out, type):
            return _into(adapter, name, target, given)
    if _first_array(adapter, given[main]) is None:
        values = NUMPY.export(main, given[main], None)
        given[main] = adapter.constant(values, _first_array(adapter, list(given.values())))
    if operation.rewrite and (result := operation.rewrite(adapter, name, given)) is not None:
        return result
    arrays, options = {}, given.copy()
    for key, value in given.items():
        if type(value) in _PLAIN:
            continue
        if isinstance(value, adapter.ARRAY):
            arrays[key] = options.pop(key)
        elif (like := _first_array(adapter, value)) is None:
            options[key] = _fixed(adapter, key, value)
        else:
            arrays[key] = as_array(adapter, options.pop(key), like)
    step = Step(name, options, tuple(arrays))
    return operation.pack(adapter.begin(step, list(arrays.values())), given)


def _into(adapter: Any, name: str, target: str, given: Arguments) -> Array:
    out = given[target]
    if target == "out":
        given |= {"out": None, "dtype": given["dtype"] or out.dtype}
    else:
        given["output"] = out.dtype
    result = call(adapter, name, (), given)
    first, *rest = result if isinstance(result, tuple) else (result,)
    if tuple(out.shape) != tuple(first.shape):
        raise ValueError(f"{target} has shape {tuple(out.shape)}; it must be {tuple(first.shape)}")
    adapter.store(target, out, first)
    return (out, *rest) if rest else out


def expands(step: Step) -> bool:
    """Whether the step's derivatives come from those of simpler steps."""
    return not step.wrt and step.operation.expansion(step.options, step.slots) is not None


def expanded(adapter: Any, step: Step, arrays: Sequence[Array]) -> list[Array]:
    """The result of a step that expands."""
    expand = step.operation.expansion(step.options, step.slots)
    assert expand

    def value() -> Array:
        return adapter.apply(step, list(map(adapter.detach, arrays)))[0]

    return [expand(adapter, step.name, step.arguments(arrays), value)]


# ---- Derivatives ----


def result_slots(step: Step, count: int) -> tuple[str, ...]:
    """The slot that each result is the partial derivative in."""
    return step.wrt or (COTANGENT, *(f"result {index}" for index in range(1, count)))


def check_differentiable(step: Step, names: Iterable[str]) -> None:
    for name in names:
        if name != COTANGENT and name not in step.operation.differentiable:
            raise NotImplementedError(
                f"{step.name} has no derivative in {name}; use detach() or stop_gradient() on it"
            )


def refuse_beyond_gradients(step: Step, name: str) -> NoReturn:
    raise NotImplementedError(
        f"{step.name} has only a first derivative in {name}, and only in reverse mode"
    )


def is_linear(step: Step, name: str) -> bool:
    return name == COTANGENT or name in step.operation.linear(step.options)


def derivatives(
    adapter: Any, step: Step, arrays: Sequence[Array], directions: Arguments, wanted: Sequence[str]
) -> list[Array | None]:
    """The partial derivatives in `wanted`, summed along `directions`. None stands for zero."""
    check_differentiable(step, wanted)
    totals: dict[str, Array] = {}
    for slot, direction in directions.items():
        if slot not in step.slots and slot != COTANGENT:
            raise NotImplementedError(
                f"only the first result of {step.name} has derivatives; "
                "use detach() or stop_gradient() on the others"
            )
        check_differentiable(step, (slot,))
        if not is_linear(step, slot):
            refuse_beyond_gradients(step, slot)
        given = dict(zip(step.slots, arrays, strict=True)) | {slot: direction}
        if slot == "a" and "fill" in given:
            given["fill"] = adapter.xp.zeros_like(given["fill"])
        others = [name for name in wanted if name != slot]
        for name, part in _partials(adapter, along(step, slot), given, others).items():
            totals[name] = totals[name] + part if name in totals else part
    return [totals.get(name) for name in wanted]


def along(step: Step, slot: str) -> Step:
    """The step for a direction in place of this slot's array."""
    if slot == "a" and "fill" in step.options:
        return replace(step, options=step.options | {"fill": 0})
    if slot == "kernel" and step.options["method"] == "separable":  # a direction has any rank
        return replace(step, options=step.options | {"method": "auto"})
    return step


def _partials(adapter: Any, step: Step, arrays: Arguments, names: list[str]) -> Arguments:
    found = {}
    if wrt := tuple([name for name in names if name != COTANGENT]):
        found = _gradients(adapter, Step(step.name, step.options, tuple(arrays), wrt), arrays)
    if COTANGENT in names:
        inputs = {name: array for name, array in arrays.items() if name != COTANGENT}
        forward = Step(step.name, step.options, tuple(inputs))
        found[COTANGENT] = adapter.apply(forward, list(inputs.values()))[0]
    return found


def _gradients(adapter: Any, step: Step, arrays: Arguments) -> Arguments:
    main = step.slots[0]
    own, result = dtype_name(arrays[main].dtype), dtype_name(arrays[COTANGENT].dtype)
    widened = "complex" in result and "complex" not in own  # the transposes take one kind of number
    if widened:
        arrays = arrays | {main: adapter.cast(arrays[main], result)}
    found = dict(zip(step.wrt, adapter.apply(step, list(arrays.values())), strict=True))
    if widened and main in found:
        found[main] = adapter.cast(adapter.xp.real(found[main]), own)
    return found


# ---- Batches ----


def batched(
    adapter: Any, step: Step, arrays: Sequence[Array], dims: Sequence[int | None], size: int
) -> Sequence[Array]:
    """The results, with a first axis of `size`, for arrays that have it at `dims` or lack it."""
    xp, operation = adapter.xp, step.operation
    fronted = [
        x if dim is None else xp.moveaxis(x, dim, 0) for x, dim in zip(arrays, dims, strict=True)
    ]
    varies = [dim is not None for dim in dims]
    spread = {name for name, flag in zip(step.slots, varies, strict=True) if flag} | {*step.wrt}
    items = [
        Form(tuple(map(int, x.shape[flag:])), dtype_name(x.dtype))
        for x, flag in zip(fronted, varies, strict=True)
    ]
    fits = all(len(item.shape) < _MOST_AXES for item in items)
    if not (operation.usual_axes and fits and spread <= {"a", COTANGENT, *operation.layered}):
        return list(adapter.loop(step, fronted, varies, size))
    shapes = [form.shape for form in step.forms(items)]
    axes = _axes_under_batch(step, items)
    layers = len(items[0].shape) - len(axes)
    stacks = []
    for name, array, item in zip(step.slots, fronted, items, strict=True):
        if name in spread or name in ("a", COTANGENT):
            array = xp.broadcast_to(array, (size, *item.shape))
        if name in spread and name in operation.layered:
            own = len(axes) if operation.layered[name] == PER_AXIS else operation.layered[name]
            array = array[(slice(None), *[None] * (layers + own - len(item.shape)))]
        stacks.append(array)
    results = adapter.apply(replace(step, options=step.options | {"axes": axes}), stacks)
    return [xp.reshape(x, (size, *shape)) for x, shape in zip(results, shapes, strict=True)]


def _axes_under_batch(step: Step, items: Sequence[Form]) -> tuple[int, ...]:
    """Counted from the end, so that a new first axis leaves them as they are."""
    assert step.operation.usual_axes
    axes, ndim = step.options["axes"], len(items[0].shape)
    if axes is None:
        return tuple(
            range(-step.operation.usual_axes(step.arguments(list(map(stand_in, items)))), 0)
        )
    return tuple(int(axis) % ndim - ndim for axis in np.atleast_1d(axes))
