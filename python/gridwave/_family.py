"""Public functions that differ only in what they compute, and share one signature."""

import inspect
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from gridwave._tracing import traceable
from gridwave._types import Array

Arguments = ParamSpec("Arguments")
Kind = TypeVar("Kind")


def member(
    family: Callable[Concatenate[Kind, Arguments], Array], kind: Kind, name: str, doc: str
) -> Callable[Arguments, Array]:
    """`family` with `kind` as its first argument, as a traceable function of its own."""

    def function(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Array:
        return family(kind, *args, **kwargs)

    whole = inspect.signature(family)
    vars(function)["__signature__"] = whole.replace(parameters=list(whole.parameters.values())[1:])
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = family.__module__, doc
    return traceable(function)
