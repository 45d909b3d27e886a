"""How arrays are read from, and allocated by, each array library.

No library is imported before one of its arrays has been seen.
"""

import contextlib
import functools
import importlib
import os
import re
import sys
import warnings
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from gridwave._types import Array, DType, Stream

HOST = -1  # in place of a GPU's number

# DLPack forbids 0 for CUDA's default stream; this is cudaStreamLegacy.
_LEGACY_STREAM = 1
_DLPACK_GPUS = (2, 13)  # device and managed memory
_XLA_DETERMINISM = r"--xla_gpu_(deterministic|exclude_nondeterministic)_ops(=true|=1|\s|$)"
_DTYPES = (
    "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 bfloat16 float16 float32 float64 "
    "complex64 complex128"
)
_STABLE = MappingProxyType({"stable": True})
_DTYPE_NAMES = frozenset(_DTYPES.split())


def _bfloat16() -> DType:
    """The type in NumPy and CuPy, which have none of their own."""
    try:
        return importlib.import_module("ml_dtypes").bfloat16
    except ImportError:
        raise TypeError("dtype is bfloat16, which NumPy lacks; install ml_dtypes") from None


@functools.cache
def _adapter(framework: str) -> Any:
    return importlib.import_module(f"gridwave._frameworks.{framework}_adapter")


def numpy_name(dtype: str) -> str:
    """A type of NumPy's own that holds every value of this one."""
    return "float32" if dtype == "bfloat16" else dtype


def _has_masked_values(array: Array, ndim: int) -> bool:
    """As in NumPy's masked arrays, astropy's images, and lists of either."""
    if isinstance(array, (list, tuple)):
        return ndim > 1 and any(_has_masked_values(item, ndim - 1) for item in array)
    mask = getattr(array, "mask", None)
    return mask is not None and not callable(mask) and bool(np.any(mask))  # pandas's is a method


class Library:
    """NumPy, and whatever it can convert. Subclasses serve the other libraries."""

    mutable = True
    stable_sort: Mapping[str, Any] | None = None  # the keywords for that of its arrays' argsort()
    tells_stream = False  # if it does, it has current_stream(gpu) and address(array)

    def adapter(self, array: Array) -> Any:
        """The module that takes over a call, if a framework follows the array; else None."""
        return None

    def wants_determinism(self) -> bool:
        """Whether the library's user has asked for sums in a fixed order."""
        return False

    def is_capturing(self, array: Array) -> bool:
        """Whether work on the array now goes into a CUDA graph, on a stream that is new to it."""
        return False

    def gpu(self, array: Array) -> int:
        """The number of the GPU that holds the array, or HOST."""
        return HOST

    def export(self, name: str, array: Array, stream: int | None) -> Any:
        """A buffer or capsule, ready on `stream`. None means the host, or the current stream."""
        if hasattr(array, "__dask_graph__") and array.__dask_graph__() is not None:
            warnings.warn(
                f"{name} is a Dask array, which this function must load whole; "
                "call its compute() first to say that this is meant",
                stacklevel=3,
            )
        try:
            values = np.asanyarray(array)
        except ValueError as error:
            raise ValueError(f"{name} is not a regular array: {error}") from None
        plain = type(values) is np.ndarray
        if _has_masked_values(array, values.ndim) or (not plain and _has_masked_values(values, 0)):
            raise TypeError(
                f"{name} is a masked array; fill its masked values, or use its data with mask="
            )
        return values if plain else np.asarray(values)

    def keeping(self, dtype: str) -> contextlib.AbstractContextManager[Any]:
        """Inside it, the library's own arithmetic does not narrow arrays of this type."""
        return contextlib.nullcontext()

    def empty(self, shape: tuple[int, ...], dtype: str, like: Array) -> Array:
        """An uninitialised array on the device of `like`."""
        return np.empty(shape, _bfloat16() if dtype == "bfloat16" else dtype)


class _DLPack(Library):
    """Any array with __dlpack__. Results come from its array API namespace."""

    def gpu(self, array: Array) -> int:
        kind, index = array.__dlpack_device__()
        return int(index) if kind in _DLPACK_GPUS else HOST

    def export(self, name: str, array: Array, stream: int | None) -> object:
        stream = _LEGACY_STREAM if stream == 0 else stream
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # a producer from before DLPack 1
            return array.__dlpack__(stream=stream)

    def empty(self, shape: tuple[int, ...], dtype: str, like: Array) -> Array:
        if hasattr(like, "__array_namespace__"):
            space = like.__array_namespace__()
            return space.empty(shape, dtype=getattr(space, dtype), device=like.device)
        if self.gpu(like) == HOST:
            return super().empty(shape, dtype, like)
        raise TypeError(f"{type(like).__name__} has no way to allocate a result; give out=")


class Jax(_DLPack):
    """JAX arrays are immutable, so a result is written before anything else has seen it."""

    mutable = False
    stable_sort = _STABLE

    def wants_determinism(self) -> bool:
        return re.search(_XLA_DETERMINISM, os.environ.get("XLA_FLAGS", "")) is not None

    def keeping(self, dtype: str) -> contextlib.AbstractContextManager[Any]:
        import jax.experimental

        wide: Any = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64
        return wide(True) if dtype.endswith(("64", "128")) else contextlib.nullcontext()

    def empty(self, shape: tuple[int, ...], dtype: str, like: Array) -> Array:
        import jax

        with self.keeping(dtype):
            (device,) = like.devices()
            with jax.ensure_compile_time_eval():  # `like` may be a constant of a traced function
                return jax.numpy.zeros(shape, dtype, device=device)


class _JaxTracer(Library):
    def adapter(self, array: Array) -> Any:
        return _adapter("jax")

    def export(self, name: str, array: Array, stream: int | None) -> object:
        raise TypeError(f"{name} is being traced by JAX; call this outside jit, grad and vmap")


class _CuPy(_DLPack):
    stable_sort = MappingProxyType({})  # it has no other
    tells_stream = True

    def __init__(self) -> None:
        import cupy

        self._cupy = cupy

    def gpu(self, array: Array) -> int:
        return int(array.data.device_id)

    def current_stream(self, gpu: int) -> int:
        return int(self._cupy.cuda.get_current_stream(gpu).ptr)

    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def export(self, name: str, array: Array, stream: int | None) -> object:
        if stream is None:
            return array.__dlpack__(stream=-1)  # no ordering is needed
        with array.device:
            return super().export(name, array, stream)

    def empty(self, shape: tuple[int, ...], dtype: str, like: Array) -> Array:
        kind = _bfloat16() if dtype == "bfloat16" else dtype
        if like.data.device_id == self._cupy.cuda.runtime.getDevice():
            return self._cupy.ndarray(shape, kind)
        with like.device:
            return self._cupy.ndarray(shape, kind)


class _Torch(_DLPack):
    stable_sort = _STABLE
    tells_stream = True

    def __init__(self) -> None:
        import torch.utils.dlpack

        self._torch = torch
        self._dtypes = {name: getattr(torch, name, name) for name in _DTYPE_NAMES}
        self._to_dlpack = torch.utils.dlpack.to_dlpack
        self._duals = torch.autograd.forward_ad
        self._is_transforming = torch._C._are_functorch_transforms_active
        self._dispatch_modes = torch._C._len_torch_dispatch_stack
        self.address = torch.Tensor.data_ptr
        # As in the code that torch.compile generates: 0.1 us, to torch.cuda.current_stream()'s 2.7.
        # A build without CUDA has none.
        self.current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)

    def adapter(self, array: Array) -> Any:
        if (
            (array.requires_grad and self._torch.is_grad_enabled())
            or self._is_transforming()
            or self._dispatch_modes()
            or self._duals._current_level >= 0
        ):
            return _adapter("torch")
        return None

    def wants_determinism(self) -> bool:
        return bool(self._torch.are_deterministic_algorithms_enabled())

    def is_capturing(self, array: Array) -> bool:
        return bool(array.is_cuda and self._torch.cuda.is_current_stream_capturing())

    def gpu(self, array: Array) -> int:
        index: int = array.get_device() if array.is_cuda else HOST
        return index

    def export(self, name: str, array: Array, stream: int | None) -> object:
        if array.requires_grad and self._torch.is_grad_enabled():
            raise ValueError(f"{name} requires a gradient, which would be lost; use its detach()")
        if self._duals._current_level >= 0 and self._duals.unpack_dual(array).tangent is not None:
            raise ValueError(f"{name} has a tangent, which would be lost; use its detach()")
        if array.is_neg() or array.is_conj():  # a lazy view, whose memory has another sign
            if name == "out":
                raise ValueError("out is a lazily negated or conjugated view; use a plain tensor")
            array = array.resolve_neg().resolve_conj()
        if stream is None:
            return self._to_dlpack(array)  # a tenth of the time of __dlpack__
        with self._torch.cuda.device(array.device):
            return super().export(name, array.detach(), stream)

    def empty(self, shape: tuple[int, ...], dtype: str, like: Array) -> Array:
        return like.new_empty(size=shape, dtype=self._dtypes[dtype])  # by name, 0.8 us sooner


NUMPY = Library()
OTHERS: dict[type, Library] = {}  # of the types that only an adapter meets


def _find_library(kind: type) -> Library:
    if kind in OTHERS:
        return OTHERS[kind]
    if "jax.core" in sys.modules and issubclass(kind, sys.modules["jax.core"].Tracer):
        return _JaxTracer()
    if issubclass(kind, np.ndarray) or not hasattr(kind, "__dlpack__"):
        return NUMPY
    known = (("cupy", "ndarray", _CuPy), ("torch", "Tensor", _Torch), ("jax", "Array", Jax))
    for module, base, library in known:
        if module in sys.modules and issubclass(kind, getattr(sys.modules[module], base)):
            return library()
    return _DLPack()


# The library of the arrays of a Python type.
library_of: Callable[[type], Library] = functools.lru_cache(maxsize=64)(_find_library)


def dtype_name(dtype: DType) -> str:
    """The name of an element type given in any library's terms."""
    try:
        return _dtype_name(dtype)
    except TypeError:
        raise TypeError(f"dtype is {dtype!r}; use one of {_DTYPES.replace(' ', ', ')}") from None


@functools.lru_cache(maxsize=64)
def _dtype_name(dtype: DType) -> str:
    if str(dtype) in ("bfloat16", "torch.bfloat16"):
        return "bfloat16"
    name: str = np.dtype(str(dtype)[6:] if str(dtype).startswith("torch.") else dtype).name
    if name not in _DTYPE_NAMES:
        raise TypeError
    return name


def stream_handle(stream: Stream) -> int:
    """The cudaStream_t behind a `stream=` argument."""
    handle: Any = stream
    if hasattr(stream, "cuda_stream"):
        handle = stream.cuda_stream
    elif hasattr(stream, "ptr"):
        handle = stream.ptr
    elif hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    if type(handle) is not int or not 0 <= handle < 2**64:
        raise TypeError(f"stream is {stream!r}; use a CUDA stream, or its handle as an integer")
    return handle
