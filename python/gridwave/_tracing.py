"""Where a public function hands its call to PyTorch's or JAX's adapter."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

from gridwave._types import Array

Function = TypeVar("Function", bound=Callable[..., Any])


def traceable(function: Function) -> Function:
    """Marks a function whose results' shapes follow from its arguments' shapes and its options."""
    return function


def is_traced(array: Array) -> bool:
    """Whether a framework is following the array, so that its values must not be read."""
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if torch and isinstance(array, torch.Tensor):
        return bool(array.requires_grad and torch.is_grad_enabled())
    return bool(jax and isinstance(array, jax.core.Tracer))


def namespace(array: Array) -> Any:
    """`torch` or `jax.numpy`, for a traced array."""
    torch = sys.modules.get("torch")
    return torch if torch and isinstance(array, torch.Tensor) else sys.modules["jax.numpy"]
