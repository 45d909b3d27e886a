"""Which stream an array's library is told to make it ready on. The GPUs and CuPy are stand-ins."""

import contextlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from gridwave._call import Call

READY, DEFAULT = -1, 1  # in DLPack's terms: no ordering is needed; the legacy default stream


class GpuArray:
    device = contextlib.nullcontext()

    def __init__(self, shape=(2,), dtype="float32", gpu=0):
        self.values = np.zeros(shape, dtype)
        self.data = SimpleNamespace(device_id=gpu, ptr=self.values.ctypes.data)

    def __dlpack__(self, stream, max_version=None):
        self.ready_on = stream
        return self.values.__dlpack__()


streams = {}  # the current one of each GPU


@pytest.fixture
def current(monkeypatch):
    cuda = SimpleNamespace(
        get_current_stream=lambda gpu: SimpleNamespace(ptr=streams[gpu]),
        runtime=SimpleNamespace(getDevice=lambda: 0),
    )
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=GpuArray, cuda=cuda))
    yield streams
    streams.clear()


@pytest.mark.parametrize(
    ("streams", "chosen", "wanted"),
    [
        ({0: 0, 1: 0}, None, (READY, READY)),
        ({0: 70, 1: 0}, None, (READY, READY)),
        ({0: 70, 1: 80}, None, (READY, DEFAULT)),
        ({0: 70, 1: 80}, 90, (90, DEFAULT)),
    ],
)
def test_an_array_on_a_second_gpu_is_ordered_on_that_gpus_default_stream(
    current, streams, chosen, wanted
):
    current.update(streams)
    a, b = GpuArray(gpu=0), GpuArray(gpu=1)
    call = Call(a, "cpu", None, chosen)
    call.input("a", a)
    call.input("b", b)
    assert (a.ready_on, b.ready_on) == wanted


@pytest.mark.parametrize("shape", [(), (0, 3), (4, 5, 6)])
def test_a_result_on_the_current_stream_is_not_exported(current, shape):
    current[0] = 70
    result, view = Call(GpuArray(), "cpu").output(shape, "float32", np.int16)
    assert (view.shape, view.dtype, view.gpu, view.writable) == (shape, "int16", 0, True)
    assert (result.values.shape, result.values.dtype) == (shape, "int16")
    assert not hasattr(result, "ready_on")
