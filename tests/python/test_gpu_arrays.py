"""CuPy, PyTorch and JAX arrays on a GPU: where results lie, and the order of work on streams."""

import numpy as np
import pytest
from operations import EVERY, QUEUED, WITH_OUT, assert_same, each, image

import gridwave as gw

# About a tenth of a second: far longer than Python takes to queue what follows it.
SLOW_CYCLES = 200_000_000
SPIN = """extern "C" __global__ void spin(long long cycles) {
    for (const long long start = clock64(); clock64() - start < cycles;) {}
}"""


class CuPy:
    def __init__(self, cupy):
        self.kind, self.upload, self.download = cupy.ndarray, cupy.asarray, cupy.asnumpy
        self.synchronize = cupy.cuda.runtime.deviceSynchronize
        self._cuda, self._spin = cupy.cuda, cupy.RawKernel(SPIN, "spin")
        self._spin.compile()

    def stream(self):
        return self._cuda.Stream(non_blocking=True)

    def use(self, stream):
        return stream

    def stall(self):
        self._spin((1,), (1,), (np.int64(SLOW_CYCLES),))

    def is_done(self, stream):
        return stream.done


class Torch:
    def __init__(self, torch):
        self.kind, self.synchronize = torch.Tensor, torch.cuda.synchronize
        self.stream, self.use = torch.cuda.Stream, torch.cuda.stream
        self._torch = torch
        torch.cuda._sleep(1)

    def upload(self, a):
        return self._torch.from_numpy(a).cuda()

    def download(self, a):
        assert a.is_cuda
        return a.cpu().numpy()

    def stall(self):
        self._torch.cuda._sleep(SLOW_CYCLES)

    def is_done(self, stream):
        return stream.query()


@pytest.fixture(scope="module", params=["cupy", "torch"])
def library(request):
    return {"cupy": CuPy, "torch": Torch}[request.param](request.getfixturevalue(request.param))


@each(EVERY)
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "float32", "float64"])
def test_the_result_is_the_same_kind_of_array(library, operation, dtype):
    a = image(dtype)
    result = operation(library.upload(a)[1:, ::2].T)
    assert type(result) is library.kind
    assert_same(library.download(result), operation(a[1:, ::2].T, device="cpu"))


@each(WITH_OUT)
def test_out_may_lie_on_either_device(library, operation):
    a, wanted = image(), operation(image(), device="cpu")
    for source in a, library.upload(a):
        out = library.upload(np.zeros_like(a))
        assert operation(source, out=out) is out
        assert_same(library.download(out), wanted)
    assert_same(operation(library.upload(a), out=np.zeros_like(a)), wanted)


def prepare(library, operation, stream):
    """An array of zeros and its values to come. The operation has run, so it need not allocate."""
    a, values = library.upload(np.zeros_like(image())), library.upload(image())
    library.synchronize()
    with library.use(stream):
        a[...] = a * 1
        library.download(operation(a) * 1)
    return a, values


@each(QUEUED)
def test_work_queues_behind_a_slow_producer_without_waiting(library, operation):
    stream = library.stream()
    a, values = prepare(library, operation, stream)
    with library.use(stream):
        library.stall()
        a[...] = values
        consumed = operation(a) * 1
        assert not library.is_done(stream)
        assert_same(library.download(consumed), operation(image(), device="cpu"))


@each(EVERY)
def test_a_first_call_waits_for_a_slow_producer(library, operation):
    stream = library.stream()
    a, values = prepare(library, gw.convert, stream)
    gw.clear_cache()
    with library.use(stream):
        library.stall()
        a[...] = values
        assert_same(library.download(operation(a)), operation(image(), device="cpu"))


@each(EVERY)
def test_a_chosen_stream_waits_for_the_current_one(library, operation):
    producer, chosen = library.stream(), library.stream()
    a, values = prepare(library, operation, chosen)
    with library.use(producer):
        library.download(operation(a))
        library.stall()
        a[...] = values
        result = operation(a, stream=chosen)
    if operation in QUEUED.values():
        assert not library.is_done(chosen)
    with library.use(chosen):
        assert_same(library.download(result), operation(image(), device="cpu"))


def test_the_slow_producer_does_catch_unordered_work(library):
    producer, other = library.stream(), library.stream()
    a, values = prepare(library, gw.convert, other)
    with library.use(producer):
        library.stall()
        a[...] = values
    with library.use(other):
        assert not library.download(gw.convert(a)).any()
    library.synchronize()


def test_two_libraries_on_two_streams_are_ordered(cupy, torch):
    a, out = cupy.zeros((40, 56), "float32"), torch.zeros((40, 56), device="cuda")
    library, values = CuPy(cupy), cupy.asarray(image())
    gw.convert(a, out=out)
    library.synchronize()
    with library.stream(), torch.cuda.stream(torch.cuda.Stream()):
        library.stall()
        a[...] = values
        assert_same(gw.convert(a, out=out).cpu().numpy(), image())


@each(WITH_OUT)
def test_a_call_can_be_captured_in_a_graph(cupy, operation):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        a = cupy.zeros(image().shape, "float32")
        out = operation(a)
        stream.begin_capture()
        operation(a, out=out)
        graph = stream.end_capture()
        a.set(image())
        graph.launch()
        assert_same(out.get(), operation(image(), device="cpu"))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
def test_cupy_arrays_may_be_reversed_or_empty(cupy, dtype):
    a = cupy.asarray(image(dtype))
    np.testing.assert_array_equal(gw.convert(a[::-1, ::-3]).get(), image(dtype)[::-1, ::-3])
    assert gw.convert(a[:0]).shape == (0, 56)


def test_results_come_from_the_librarys_allocator(cupy, torch):
    for a, used in [
        (cupy.zeros(1 << 18, "float32"), cupy.get_default_memory_pool().used_bytes),
        (torch.zeros(1 << 18, device="cuda"), torch.cuda.memory_allocated),
    ]:
        before = used()
        result = gw.convert(a)
        assert used() - before == result.nbytes
        del result
        assert used() == before


def test_torch_tensors_on_the_host_stay_there(torch):
    a = torch.from_numpy(image())
    for source in a, a.pin_memory():
        result = gw.convert(source, torch.float64, device=torch.device("cuda:0"))
        assert_same(result.numpy(), image("float64"))


def test_torch_tensors_are_read_as_torch_reads_them(torch):
    negated = torch.tensor([1 + 2j], device="cuda").conj().imag
    assert gw.convert(negated).item() == -2
    conjugated = torch.tensor([1 + 2j], device="cuda").conj()
    assert gw.convert(conjugated).item() == 1 - 2j
    with pytest.raises(ValueError, match="out is a lazily"):
        gw.convert([1j], out=conjugated)
    with pytest.raises(TypeError, match="use bool, integers"):
        gw.convert(torch.zeros(3, device="cuda").to(torch.float8_e4m3fn))


def test_a_gradient_is_not_lost_silently(torch):
    a = torch.nn.Parameter(torch.ones(3, device="cuda"))
    with pytest.raises(ValueError, match="detach"):
        gw.convert(a)
    with torch.no_grad():
        assert gw.convert(a).tolist() == [1, 1, 1]


@each(EVERY)
@pytest.mark.parametrize("platform", ["gpu", "cpu"])
def test_jax_arrays_give_new_jax_arrays(jax, operation, platform):
    place = jax.devices(platform)[0]
    first = operation(jax.device_put(image(), place) * 1)
    second = operation(jax.device_put(image() + 1, place))
    assert isinstance(first, jax.Array)
    assert first.devices() == {place}
    assert_same(np.asarray(first), operation(image(), device="cpu"))
    assert_same(np.asarray(second), operation(image() + 1, device="cpu"))


def test_jax_results_keep_64_bits_and_are_never_overwritten(jax):
    a = jax.numpy.arange(3)
    assert gw.convert(a, "float64").dtype == "float64"
    one, two = gw.convert(a[1]), gw.convert(a[2])
    assert (int(one), int(two), int(jax.numpy.zeros((), "int32"))) == (1, 2, 0)
    with pytest.raises(ValueError, match="out is read-only"):
        gw.convert(a, out=a + 1)
