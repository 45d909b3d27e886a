"""The shapes and types of arrays whose values cannot be read."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gridwave._core import View
from gridwave._libraries import NUMPY, dtype_name
from gridwave._types import Array

# A function's arguments by name, with its defaults filled in.
Arguments: TypeAlias = dict[str, Any]


class Form(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


def shape_of(given: Any) -> tuple[int, ...]:
    """Of any library's array, a number, or nested lists of those."""
    if isinstance(given, list | tuple):
        return (len(given), *(shape_of(given[0]) if given else ()))
    return tuple(getattr(given, "shape", ()))


def form_of(given: Any) -> Form:
    """Of any library's array, or of a number, which a compiled function returns as an array."""
    array = given if hasattr(given, "dtype") else np.asarray(given)
    return Form(tuple(array.shape), dtype_name(array.dtype))


def stand_in(form: Form) -> Array:
    """Ones on the host, in the memory of one. Unlike zeros, they are a valid kernel or window."""
    one = NUMPY.empty((), form.dtype, None)
    one[()] = 1
    return np.broadcast_to(one, form.shape)


def result_dtype(array: Array) -> str:
    """The usual type of arithmetic on it."""
    return View("the array", stand_in(Form((), dtype_name(array.dtype)))).result_dtype


def is_inexact(dtype: str) -> bool:
    return "float" in dtype or "complex" in dtype
