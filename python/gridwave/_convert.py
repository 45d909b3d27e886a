"""Conversion between element types, layouts and devices."""

from gridwave import _core
from gridwave._call import Call
from gridwave._tracing import traceable
from gridwave._types import Array, DType, Stream


@traceable
def convert(
    a: Array,
    dtype: DType = None,
    *,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
) -> Array:
    """Copies `a` into a new array of `dtype` (by default its own), or into `out` on any device.

    Integers are stored as every operation stores them: rounded half to even and saturated, with 0
    for NaN. Values are not rescaled.

    >>> gw.convert([-3.0, 0.5, 1.5, 300.0, float("nan")], "uint8")
    array([  0,   0,   2, 255,   0], dtype=uint8)
    """
    call = Call(a, device, threads, stream)
    source = call.input("a", a)
    result, target = call.output(source.shape, source.dtype, dtype, out)
    _core.copy(call, source, target)
    return result
