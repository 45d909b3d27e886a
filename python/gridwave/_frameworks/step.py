"""One call as data: a function's name, its fixed options, and the names of its arrays."""

import base64
import dataclasses
import functools
import importlib
import inspect
import json
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from gridwave._frameworks.forms import Arguments, Form, form_of, stand_in
from gridwave._frameworks.operations import OPAQUE, OPERATIONS, Operation
from gridwave._libraries import dtype_name
from gridwave._tracing import FUNCTIONS, rehearsal
from gridwave._types import Array
from gridwave._wave_transducers import Transducer

COTANGENT = "cotangent"  # the slot that stands for the first result


@functools.cache
def _parameters(name: str) -> tuple[frozenset[str], tuple[str, ...], Arguments]:
    """All the names, those that may go by position, and the defaults, the main array first."""
    every = inspect.signature(FUNCTIONS[name]).parameters.values()
    positional = tuple(one.name for one in every if one.kind is one.POSITIONAL_OR_KEYWORD)
    defaults = {one.name: one.default for one in every if one.default is not one.empty}
    return frozenset(one.name for one in every), positional, {positional[0]: None} | defaults


def bind(name: str, args: Sequence[Any], kwargs: Arguments) -> Arguments:
    """The arguments by name, the main array first."""
    names, positional, defaults = _parameters(name)
    given = defaults.copy()
    given.update(zip(positional, args, strict=False), **kwargs)
    # Signature.bind() takes as long as a small call, so it is left to word the errors.
    repeated = not kwargs.keys().isdisjoint(positional[: len(args)])
    if repeated or not 0 < len(args) <= len(positional) or given.keys() != names:
        inspect.signature(FUNCTIONS[name]).bind(*args, **kwargs)
    return given


@dataclasses.dataclass(eq=False, slots=True)
class Step:
    """Given `wrt`, it gives the gradients of vdot(result, cotangent) in those arrays.

    It is never changed. Freezing it would double the time of making one.
    """

    name: str
    options: Arguments
    slots: tuple[str, ...]  # the main array's first
    wrt: tuple[str, ...] = ()
    operation: Operation = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.operation = OPERATIONS.get(self.name, OPAQUE)

    def arguments(self, arrays: Sequence[Array]) -> Arguments:
        return dict(zip(self.slots, arrays, strict=True)) | self.options

    def run(
        self, arrays: Sequence[Array], outs: Sequence[Array] = (), **more: Any
    ) -> Sequence[Any]:
        """The results. Gradients go into `outs`, if there are any."""
        given, operation = self.arguments(arrays) | more, self.operation
        if not self.wrt:
            return operation.unpack(FUNCTIONS[self.name](**given))
        assert operation.gradients
        wanted = dict(zip(self.wrt, outs, strict=True)) if outs else dict.fromkeys(self.wrt)
        found = operation.gradients(given.pop(COTANGENT), wanted, given)
        return [found[name] for name in self.wrt]

    def forms(self, forms: Sequence[Form]) -> list[Form]:
        """Those of the results, for arrays of these forms. Bad arguments raise here."""
        if self.wrt:
            return [forms[self.slots.index(name)] for name in self.wrt]
        if self.operation.sized_by_data(self.options):
            raise ValueError(
                f"the shapes that {self.name} returns here depend on values that are being "
                "traced; give them, or call it outside the traced function"
            )
        arrays = list(map(stand_in, forms))
        if self.operation.forms:
            return self.operation.forms(self.arguments(arrays))
        where: Arguments = {"device": "cpu", "stream": None, "progress": None}
        with rehearsal(), warnings.catch_warnings(action="ignore"):
            found = self.run(arrays, **{k: v for k, v in where.items() if k in self.options})
        return list(map(form_of, found))

    def text(self) -> str:
        """JSON, as a compiled graph holds the step and a compiler's cache knows it."""
        options = {name: _encode(name, value) for name, value in self.options.items()}
        return json.dumps([self.name, options, self.slots, self.wrt])

    @classmethod
    @functools.lru_cache(maxsize=256)
    def parse(cls, text: str) -> Self:
        name, options, slots, wrt = json.loads(text, object_hook=_decode)
        if name not in FUNCTIONS:
            importlib.import_module(f"gridwave.{name.partition('.')[0]}")
        return cls(name, options, tuple(slots), tuple(wrt))


def _encode(name: str, value: Any) -> Any:
    """JSON's own values as they are, and any other as {"=": [its kind, its parts...]}."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [_encode(name, item) for item in value]
    if isinstance(value, tuple | range):
        return {"=": ["tuple", *_encode(name, list(value))]}
    if isinstance(value, complex):
        return {"=": ["complex", value.real, value.imag]}
    if isinstance(value, np.ndarray):
        values = value.astype(value.dtype.newbyteorder("=")).tobytes()
        return {"=": ["array", *form_of(value), base64.b64encode(values).decode()]}
    if isinstance(value, Transducer):
        return {"=": ["transducer", *_encode(name, list(dataclasses.astuple(value)))]}
    if name in ("dtype", "output"):
        return dtype_name(value)
    if name == "device":
        return str(value)
    raise TypeError(f"{name} is {value!r}, which a compiled function cannot hold; leave it out")


def _decode(entry: dict[str, Any]) -> Any:
    match entry.get("="):
        case ["tuple", *items]:
            return tuple(items)
        case ["complex", real, imaginary]:
            return complex(real, imaginary)
        case ["transducer", *fields]:
            return Transducer(*fields)
        case ["array", shape, dtype, values]:
            kind = stand_in(Form((), dtype)).dtype
            return np.frombuffer(base64.b64decode(values), kind).reshape(shape)
    return entry
