"""JAX: one primitive that takes any step, and one for tangents that can only be transposed.

custom_vjp would serve neither forward mode nor jax.hessian.
"""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from gridwave._frameworks import rules, xla
from gridwave._frameworks.forms import Form, form_of, is_inexact, result_dtype
from gridwave._frameworks.step import COTANGENT, Step
from gridwave._histogram import Histogram
from gridwave._regions import Measures
from gridwave._types import Array
from gridwave._wave import WaveResult

_SELF = sys.modules[__name__]

# ---- What rules and rewrites use ----

xp = jnp
ARRAY = jax.Array
call = partial(rules.call, _SELF)
as_array = partial(rules.as_array, _SELF)
holds_array = partial(rules.holds_array, _SELF)
detach = jax.lax.stop_gradient


def cast(array: Array, dtype: str) -> Array:
    return array.astype(_available(dtype))


def beside(array: Array, like: Array) -> Array:
    return array


def constant(values: Any, like: Array) -> Array:
    if isinstance(values, int | float):
        return jnp.asarray(values, _available(result_dtype(like)))
    array = np.asarray(values)
    return jnp.asarray(array.astype(array.dtype.newbyteorder("=")))


def fixed(value: Any) -> Any:
    return value


def store(name: str, out: Array, values: Array) -> NoReturn:
    raise ValueError(f"{name} is an array, which JAX cannot trace a result into; leave it out")


def apply(step: Step, arrays: Sequence[Array]) -> Sequence[Array]:
    forms = step.forms(list(map(form_of, arrays)))
    narrowed = tuple(Form(shape, _available(dtype).name) for shape, dtype in forms)
    results: Sequence[Array] = _step.bind(*arrays, step=step, forms=narrowed)
    return results


begin = apply


def loop(step: Step, arrays: Sequence[Array], varies: Sequence[bool], size: int) -> Sequence[Array]:
    def one(items: list[Array]) -> Sequence[Array]:
        return apply(
            step, [x if item is None else item for x, item in zip(arrays, items, strict=True)]
        )

    mapped = [x if flag else None for x, flag in zip(arrays, varies, strict=True)]
    results: Sequence[Array] = jax.lax.map(one, mapped)
    return results


def _available(dtype: str) -> Any:
    """Without jax_enable_x64, the type of half the size."""
    return jax.dtypes.canonicalize_dtype(jnp.dtype(dtype))


# ---- The step ----


def _shapes(*_: Any, forms: Sequence[Form], **__: Any) -> list[Any]:
    return [jax.core.ShapedArray(shape, jnp.dtype(dtype)) for shape, dtype in forms]


def _eagerly(*arrays: Array, step: Step, forms: Sequence[Form]) -> list[Array]:
    results = step.run([jnp.asarray(x) for x in arrays])
    return [jnp.asarray(x, form.dtype) for x, form in zip(results, forms, strict=True)]


def _lower(context: Any, *operands: Any, step: Step, forms: Sequence[Form]) -> Any:
    compiled = partial(xla.compiled, step, forms)
    return mlir.lower_fun(compiled, multiple_results=True)(context, *operands)


def _batch(arrays: Sequence[Array], dims: Sequence[int | None], *, step: Step, **_: Any) -> Any:
    size = next(x.shape[dim] for x, dim in zip(arrays, dims, strict=True) if dim is not None)
    results = rules.batched(_SELF, step, arrays, dims, size)
    return results, [0] * len(results)


def _zero(array: Array) -> Any:
    return ad.Zero(jax.typeof(array).to_tangent_aval())


def _jvp(arrays: Sequence[Array], tangents: Sequence[Any], *, step: Step, forms: Any) -> Any:
    moving = {n: x for n, x in zip(step.slots, tangents, strict=True) if type(x) is not ad.Zero}
    constants = () if step.wrt else step.operation.constants
    varying = [i for i, form in enumerate(forms) if is_inexact(form.dtype) and i not in constants]
    if varying:
        rules.check_differentiable(step, moving)
        if rules.expands(step):
            return _jvp_of_expanded(step, arrays, moving)
    results = _step.bind(*arrays, step=step, forms=forms)
    found: dict[int, Array] = {}
    if varying and all(rules.is_linear(step, name) for name in moving):
        wanted = step.wrt or (COTANGENT,)
        found = dict(enumerate(rules.derivatives(_SELF, step, arrays, moving, wanted)))
    elif varying:
        parts = _tangent.bind(
            *arrays, *moving.values(), step=step, forms=forms, names=tuple(moving)
        )
        found = {index: parts[index] for index in varying}
    return results, [_zero(x) if found.get(i) is None else found[i] for i, x in enumerate(results)]


def _jvp_of_expanded(step: Step, arrays: Sequence[Array], moving: dict[str, Array]) -> Any:
    given = dict(zip(step.slots, arrays, strict=True))

    def function(changed: dict[str, Array]) -> Any:
        return rules.expanded(_SELF, step, list((given | changed).values()))

    return jax.jvp(function, ({name: given[name] for name in moving},), (moving,))


def _pull_back(
    step: Step, arrays: Sequence[Array], cotangents: Sequence[Any], wanted: Sequence[str]
) -> list[Array | None]:
    """JAX transposes, where the rules take the conjugate transpose."""
    slots = rules.result_slots(step, len(cotangents))
    pairs = zip(slots, cotangents, strict=True)
    directions = {slot: jnp.conj(x) for slot, x in pairs if type(x) is not ad.Zero}
    found = rules.derivatives(_SELF, step, arrays, directions, wanted)
    return [None if x is None else jnp.conj(x) for x in found]


def _transpose(cotangents: Sequence[Any], *arrays: Any, step: Step, **_: Any) -> list[Array | None]:
    unknown = [ad.is_undefined_primal(x) for x in arrays]
    wanted = [name for name, flag in zip(step.slots, unknown, strict=True) if flag]
    if len(wanted) > 1 or not rules.is_linear(step, wanted[0]):
        raise NotImplementedError(f"{step.name} is not linear in {' and '.join(wanted)}")
    known = [
        jnp.zeros(x.aval.shape, x.aval.dtype) if flag else x
        for x, flag in zip(arrays, unknown, strict=True)
    ]
    (found,) = _pull_back(rules.along(step, wanted[0]), known, cotangents, wanted)
    return [found if flag else None for flag in unknown]


_step = Primitive("gridwave")
_step.multiple_results = True
_step.def_impl(_eagerly)
_step.def_abstract_eval(_shapes)
mlir.register_lowering(_step, _lower)
batching.primitive_batchers[_step] = _batch
ad.primitive_jvps[_step] = _jvp
ad.primitive_transposes[_step] = _transpose

# ---- The tangent of a step that is not linear. Its operands: the arrays, then their tangents ----


def _refuse(*_: Any, step: Step, names: Sequence[str], **__: Any) -> NoReturn:
    rules.refuse_beyond_gradients(step, next(n for n in names if not rules.is_linear(step, n)))


def _transpose_tangent(
    cotangents: Sequence[Any], *operands: Any, step: Step, names: Sequence[str], **_: Any
) -> list[Array | None]:
    arrays, tangents = operands[: len(step.slots)], operands[len(step.slots) :]
    wanted = [name for name, x in zip(names, tangents, strict=True) if ad.is_undefined_primal(x)]
    found = dict(zip(wanted, _pull_back(step, arrays, cotangents, wanted), strict=True))
    return [*[None] * len(arrays), *map(found.get, names)]


_tangent = Primitive("gridwave_tangent")
_tangent.multiple_results = True
_tangent.def_impl(_refuse)
_tangent.def_abstract_eval(_shapes)
mlir.register_lowering(_tangent, _refuse)
batching.primitive_batchers[_tangent] = _refuse
ad.primitive_jvps[_tangent] = _refuse
ad.primitive_transposes[_tangent] = _transpose_tangent

# So that a jitted function may return them.
jax.tree_util.register_dataclass(WaveResult)
jax.tree_util.register_dataclass(Measures)
jax.tree_util.register_dataclass(Histogram, ["counts", "_outside"], ["_bins", "_dtype"])
