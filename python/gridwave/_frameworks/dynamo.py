"""The part of a call that torch.compile reads as bytecode. It is kept apart, as it loads slowly."""

from collections.abc import Sequence
from typing import Any

import torch

from gridwave._frameworks import torch_adapter
from gridwave._frameworks.forms import Arguments
from gridwave._frameworks.operations import OPAQUE, OPERATIONS
from gridwave._tracing import FUNCTIONS
from gridwave._types import Array


def _leaves(name: str, args: Sequence[Any], kwargs: Arguments) -> tuple[Array, ...]:
    results = OPERATIONS.get(name, OPAQUE).unpack(torch_adapter.call(name, args, kwargs))
    return tuple(torch_adapter.as_tensors(results, results[0]))


# The compiler's next stage runs it on fake tensors, so it may use any Python.
torch.compiler.allow_in_graph(_leaves)


def _holds_tensor(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return any(_holds_tensor(item) for item in given)
    return isinstance(given, torch.Tensor)


def call(name: str, args: Sequence[Any], kwargs: Arguments) -> Any:
    operation = OPERATIONS.get(name, OPAQUE)
    if operation.sized_by_data(kwargs) or not _holds_tensor([*args, *kwargs.values()]):
        return FUNCTIONS[name](*args, **kwargs)  # which ends the graph, and runs as it is
    return operation.pack(_leaves(name, args, kwargs), kwargs)
