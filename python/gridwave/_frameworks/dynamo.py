"""The part of a call that torch.compile reads as bytecode. It is kept apart, as it loads slowly."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch

from gridwave._frameworks import torch_adapter
from gridwave._frameworks.forms import Arguments
from gridwave._frameworks.operations import OPAQUE, OPERATIONS
from gridwave._tracing import FUNCTIONS
from gridwave._types import Array
from gridwave._wave_transducers import Transducer

_FIELDS = tuple(field.name for field in dataclasses.fields(Transducer))


def _converted(given: Any, inward: bool) -> Any:
    """A graph holds no object of ours, so a transducer goes into one as a dict of its fields."""
    if isinstance(given, list | tuple):
        items = [_converted(item, inward) for item in given]
        return items if isinstance(given, list) else tuple(items)
    if inward:
        return {x: getattr(given, x) for x in _FIELDS} if isinstance(given, Transducer) else given
    return Transducer(**given) if isinstance(given, dict) else given


def _leaves(name: str, args: Sequence[Any], kwargs: Arguments) -> tuple[Array, ...]:
    kwargs = {key: _converted(value, False) for key, value in kwargs.items()}
    results = OPERATIONS.get(name, OPAQUE).unpack(torch_adapter.call(name, args, kwargs))
    return tuple(torch_adapter.as_tensors(results, results[0]))


# The compiler's next stage runs it on fake tensors, so it may use any Python.
torch.compiler.allow_in_graph(_leaves)


def _holds_tensor(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return any(_holds_tensor(item) for item in given)
    return isinstance(given, torch.Tensor)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _outside_graph(name: str, args: Sequence[Any], kwargs: Arguments) -> Any:
    return FUNCTIONS[name](*args, **kwargs)


def call(name: str, args: Sequence[Any], kwargs: Arguments) -> Any:
    operation = OPERATIONS.get(name, OPAQUE)
    names = FUNCTIONS[name].__code__.co_varnames
    keywords = {names[place]: value for place, value in enumerate(args)} | kwargs
    if operation.sized_by_data(keywords) or not _holds_tensor(list(keywords.values())):
        return _outside_graph(name, args, kwargs)
    kwargs = {key: _converted(value, True) for key, value in kwargs.items()}
    return operation.pack(_leaves(name, args, kwargs), keywords)
