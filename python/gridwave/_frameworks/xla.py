"""A step inside a program that XLA has compiled, on that program's own buffers and stream.

It goes through jaxlib's handler on the XLA FFI, whose ABI would else be ours to follow.
"""

import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
from jax.experimental.buffer_callback import Buffer, buffer_callback

from gridwave import _libraries
from gridwave._convert import convert
from gridwave._core import View
from gridwave._frameworks.forms import Form, form_of
from gridwave._frameworks.operations import IN_NUMPY
from gridwave._frameworks.step import COTANGENT, Step
from gridwave._libraries import HOST, NUMPY, library_of
from gridwave._types import Array


class _Running(threading.local):
    stream: int | None = None
    unused: list[Any]  # result buffers that the next new arrays of their forms will be


_running = _Running()


class _Buffers(_libraries.Jax):
    """XLA has allocated the results already, and has no memory to give for anything else."""

    mutable = True
    tells_stream = True

    def current_stream(self, gpu: int) -> int | None:
        return _running.stream

    def address(self, array: Array) -> int:
        return View("the result", array.__dlpack__()).span[0]

    def export(self, name: str, array: Array, stream: int | None) -> object:
        return array.__dlpack__()

    def empty(self, shape: tuple[int, ...], dtype: str, like: Array) -> Array:
        for index, buffer in enumerate(_running.unused):
            if form_of(buffer) == (shape, dtype):
                return _running.unused.pop(index)
        return NUMPY.empty(shape, dtype, None)


_libraries.OTHERS[Buffer] = _Buffers()


def _on_host(buffer: Any) -> Array:
    if library_of(Buffer).gpu(buffer) == HOST:
        return buffer.__array__()
    return convert(buffer, out=NUMPY.empty(*form_of(buffer), None), stream=_running.stream)


def _argument(step: Step, name: str, buffer: Any) -> Array:
    """Options are read on the host, and so is all that SciPy's forms may treat as NumPy's."""
    if buffer.ndim == 0 and name not in (step.slots[0], COTANGENT, *step.operation.differentiable):
        return _on_host(buffer).item()
    is_image = name in (step.slots[0], "mask", "coordinates") and buffer.ndim > 0
    stays = "." not in step.name or (is_image and step.name not in IN_NUMPY)
    return buffer if stays else _on_host(buffer)


def _run(step: Step, context: Any, outs: Sequence[Any], *buffers: Any) -> None:
    on_gpu = library_of(Buffer).gpu(outs[0]) != HOST
    _running.stream = stream = context.stream if on_gpu else None
    # Two results of one form might each be given the other's buffer.
    forms = list(map(form_of, outs))
    unique = [out for out, form in zip(outs, forms, strict=True) if forms.count(form) == 1]
    _running.unused = [] if step.wrt else unique
    arrays = [
        outs[0] if buffer is None else _argument(step, name, buffer)
        for name, buffer in zip(step.slots, buffers, strict=True)
    ]
    where = {"stream": stream} if "stream" in step.options else {}
    results = step.run(arrays, outs if step.wrt else (), **where)
    for result, out in zip(results, outs, strict=True):
        if result is not out:
            convert(result, out=out, stream=stream)


def compiled(step: Step, forms: Sequence[Form], *arrays: Array) -> Sequence[Array]:
    """The results, as values of the program that is being lowered."""
    if step.wrt == ("a",):  # which needs only the form of `a`, and its gradient has that
        arrays = (None, *arrays[1:])
    shapes = [jax.ShapeDtypeStruct(shape, dtype) for shape, dtype in forms]
    results: Sequence[Array] = buffer_callback(partial(_run, step), shapes)(*arrays)
    return results
