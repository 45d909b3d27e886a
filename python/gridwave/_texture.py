"""Layered textures."""

from collections.abc import Sequence

import numpy as np

from gridwave import _core
from gridwave._call import Call
from gridwave._core import View
from gridwave._libraries import HOST, library_of
from gridwave._types import Array, Boundary, DType, Stream


def _factor(call: Call, name: str, value: Array, neutral: int) -> View | None:
    return None if isinstance(value, int | float) and value == neutral else call.table(name, value)


class Texture:
    """(layers, height, width) data, copied to a device once and sampled many times.

    Results are of the same kind of array as `layers`, or as `coords` or `out` if that is on a GPU.
    With (height, width) data they have no layer axis.

    filter, boundary, fill
        As for `sample`.
    normalized
        Coordinates from 0 to 1 span a layer: `x = u * width - 0.5`. A matrix then works on such
        coordinates, the output's as well as the texture's.
    precision
        "exact", or "hardware" for the GPU's texture units: float32 data, "nearest" or "linear",
        and weights of 8 fractional bits. The CPU rounds its weights alike.

    >>> texture = gw.Texture([[[0.0, 10.0]], [[20.0, 40.0]]])
    >>> texture.sample([[0, 0], [0.5, 0.25]], layer=[0, 1])
    array([ 5., 25.])
    """

    def __init__(
        self,
        layers: Array,
        *,
        filter: str = "linear",
        boundary: Boundary = "clamp",
        fill: float = 0,
        normalized: bool = False,
        precision: str = "exact",
        device: str | None = None,
        threads: int | None = None,
        stream: Stream = None,
    ) -> None:
        call = Call(layers, device, threads, stream)
        source = call.input("layers", layers)
        self._texture = _core.texture_create(
            call, source, filter, boundary, fill, normalized, precision
        )
        gpu = _core.texture_gpu(call, self._texture)
        self._device = "cpu" if gpu == HOST else f"cuda:{gpu}"
        self._threads = threads
        self._shape = source.shape
        self._result_dtype = source.result_dtype
        self._like, _ = call.output((1,), "uint8")  # stands for `layers`, without keeping them

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the layers."""
        return self._shape

    @property
    def device(self) -> str:
        """Where the layers lie: "cpu" or "cuda:N"."""
        return self._device

    def _call(self, stream: Stream, *arrays: Array) -> Call:
        on_gpu = (x for x in arrays if x is not None and library_of(type(x)).gpu(x) != HOST)
        return Call(next(on_gpu, self._like), self._device, self._threads, stream)

    def replace(self, layer: int, values: Array, *, stream: Stream = None) -> None:
        """Replaces one layer by a (height, width) array, converted to the texture's type."""
        call = self._call(stream, values)
        _core.texture_replace(call, self._texture, layer, call.input("values", values))

    def sample(
        self,
        coords: Array,
        layer: Array = None,
        *,
        gain: Array = 1,
        offset: Array = 0,
        dtype: DType = None,
        out: Array = None,
        stream: Stream = None,
    ) -> Array:
        """`gain * value + offset` at `coords`, of shape (2, points...).

        layer
            None samples every layer, giving (layers, points...). An integer, or integers that
            broadcast to (points...), pick each point's layer; one out of range gives `fill`.
        gain, offset
            A number, or one per layer.
        """
        call = self._call(stream, out, coords)
        points = call.input("coords", coords)
        picks = None if layer is None else call.input("layer", layer)
        scaling = _factor(call, "gain", gain, 1), _factor(call, "offset", offset, 0)
        shape = _core.texture_sample_shape(call, self._texture, points, picks)
        result, target = call.output(shape, self._result_dtype, dtype, out)
        _core.texture_sample(call, self._texture, points, picks, target, *scaling)
        return result

    def warp(
        self,
        matrix: Array,
        *,
        shape: Sequence[int] | None = None,
        gain: Array = 1,
        offset: Array = 0,
        dtype: DType = None,
        out: Array = None,
        stream: Stream = None,
    ) -> Array:
        """`gain * value + offset` where a 2x3 or 3x3 matrix, or one per layer, sends each pixel."""
        call = self._call(stream, out)
        entries = call.input("matrix", matrix)
        scaling = _factor(call, "gain", gain, 1), _factor(call, "offset", offset, 0)
        whole = self._shape
        if shape is not None:
            form = View("layers", np.broadcast_to(np.uint8(0), whole))
            whole = _core.warp_shape(call, form, (-2, -1), shape)
        result, target = call.output(whole, self._result_dtype, dtype, out)
        _core.texture_warp(call, self._texture, entries, target, *scaling)
        return result
