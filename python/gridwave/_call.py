"""One call of an operation: its context and stream, and the arrays that go in and out."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridwave import _cache, _core
from gridwave._core import Plan, View
from gridwave._libraries import HOST, NUMPY, dtype_name, library_of, numpy_name, stream_handle
from gridwave._types import Array, DType


def _check_real(name: str, view: View) -> None:
    if view.dtype.startswith("complex"):
        raise TypeError(f"{name} is {view.dtype}; use real numbers here, not complex numbers")


class Call(_core.Call):
    """Made afresh for each call, and passed first to every function of `_core`.

    The steps that every call takes are the base class's, which `_core.pyi` describes.
    """

    __slots__ = ("_trimmer",)

    # The base class uses these, and the two private methods.
    _context = staticmethod(_cache.context)
    _dtype_name = staticmethod(dtype_name)
    _library_of = staticmethod(library_of)
    _ndarray = np.ndarray
    _plans = _cache._plans
    _stream_handle = staticmethod(stream_handle)

    def host(self, name: str, array: Array, dtype: str | None = None) -> NDArray[Any]:
        """A real argument as a NumPy array in C order. A GPU array is waited for and copied."""
        library = library_of(type(array))
        if library is NUMPY:
            array = NUMPY.export(name, array, None)
            _check_real(name, View(name, array))  # which refuses text and objects
            return np.asarray(array, dtype, order="C")
        on_another_gpu = self.gpu != HOST and library.gpu(array) not in (HOST, self.gpu)
        call = Call(array) if on_another_gpu else self
        view = call.input(name, array)
        _check_real(name, view)
        copy = np.empty(view.shape, dtype or numpy_name(view.dtype))
        _core.copy(call, view, View(name, copy))
        return copy

    def _given_output(self, shape: tuple[int, ...], dtype: DType, out: Array) -> tuple[Array, View]:
        library = library_of(type(out))
        if library is NUMPY and not isinstance(out, np.ndarray):
            raise TypeError(f"out is a {type(out).__name__}; use an array")
        view = self.input("out", out)
        if not (view.writable and library.mutable):
            raise ValueError("out is read-only; use an array that can be written")
        if view.shape != shape:
            raise ValueError(f"out has shape {view.shape}; it must be {shape}")
        if dtype is not None and dtype_name(dtype) != view.dtype:
            raise TypeError(f"out is {view.dtype} but dtype is {dtype_name(dtype)}; give only one")
        return out, view

    def _make_plan(self, create: Callable[..., Plan], arguments: tuple[object, ...]) -> Plan:
        self._trimmer = _cache.Trimmer()
        try:
            return create(self, *arguments)
        except MemoryError:
            _cache.clear_cache()
            return create(self, *arguments)
