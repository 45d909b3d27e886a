"""Where a public function hands its call to PyTorch's or JAX's adapter."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numpy as np

from gridwave import _core
from gridwave._call import Call
from gridwave._types import Array

Function = TypeVar("Function", bound=Callable[..., Any])

# The traceable functions without their wrappers, by name: "convolve", "ndimage.convolve".
FUNCTIONS: dict[str, Callable[..., Any]] = {}


def traceable(function: Function) -> Function:
    """Marks a function whose results' shapes follow from its arguments' shapes and its options."""
    package = [part for part in function.__module__.split(".")[1:] if not part.startswith("_")]
    name = ".".join([*package, function.__name__])
    FUNCTIONS[name] = function
    find, ndarray = _core.find_adapter, np.ndarray

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        # torch.compile reads this code instead of running it, and cannot see into find().
        if "torch" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling():
            from gridwave._frameworks import dynamo

            return dynamo.call(name, args, kwargs)
        adapter = find(Call, ndarray, args, kwargs)
        return function(*args, **kwargs) if adapter is None else adapter.call(name, args, kwargs)

    wrapped = cast(Function, wrapper)
    wrapped.__kwdefaults__ = function.__kwdefaults__
    return wrapped


def is_traced(array: Array) -> bool:
    """Whether a framework follows the array, or one in a list, so that it must not be read."""
    return _core.find_adapter(Call, np.ndarray, array) is not None


def namespace(array: Array) -> Any:
    """`torch` or `jax.numpy`, for an array that is traced."""
    return _core.find_adapter(Call, np.ndarray, array).xp


@contextmanager
def rehearsal() -> Iterator[None]:
    """On this thread, calls check their arguments and make their plans, but run none."""
    before = _core.rehearse(True)
    try:
        yield
    finally:
        _core.rehearse(before)
