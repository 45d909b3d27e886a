"""gridwave inside a process: importing, threads, signals and forks."""

import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from operations import EVERY, each, image

import gridwave as gw

# Each would take many minutes, in little memory.
ENDLESS = {
    "histogram": lambda: gw.histogram(
        np.broadcast_to(image("float32"), (1 << 30, 40, 56)), 7, (0, 99), device="cpu"
    ),
    "deconvolve": lambda: gw.deconvolve(
        image(shape=(200, 200)), np.ones((9, 9)), 10**6, device="cpu"
    ),
    "stencil": lambda: gw.stencil(image(), [0.6, 0.1], 10**9, device="cpu"),
}


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.linux
def test_importing_and_small_work_start_neither_cuda_nor_another_library():
    loaded = python("""if True:
        import sys, gridwave as gw
        gw.convolve([[1.0, 2.0]], [[1.0]], device="auto")
        print(open("/proc/self/maps").read(), *sys.modules)
    """)
    assert "_core.abi3.so" in loaded
    for name in "libcuda.so", "libcufft", " cupy ", " torch ", " jax ", " dask ":
        assert name not in loaded


@each(ENDLESS)
def test_ctrl_c_ends_long_work_while_other_threads_run(operation):
    # The timer's thread can only send the signal if the GIL is released.
    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            operation()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)


@each(EVERY)
def test_threads_may_make_the_same_call_at_once(operation, device):
    images = [image(shape=(150, 200)) * scale for scale in range(1, 17)]
    wanted = [operation(a, device=device) for a in images]
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda a: operation(a, device=device), images))
    np.testing.assert_array_equal(got, wanted)


def blur_and_count_threads():
    blurred = gw.convolve(image(shape=(600, 800)), np.ones((5, 5)), device="cpu", threads=3)
    return blurred, len(list(Path("/proc/self/task").iterdir()))


@pytest.mark.linux
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_computes_on_all_its_threads():
    wanted, _ = blur_and_count_threads()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        got, threads = pool.apply_async(blur_and_count_threads).get(timeout=30)
    np.testing.assert_array_equal(got, wanted)
    assert threads >= 3
    np.testing.assert_array_equal(blur_and_count_threads()[0], wanted)


def test_the_environment_is_read_at_each_call(monkeypatch):
    gw.convert([1])
    monkeypatch.setenv("GRIDWAVE_DEVICE", "quantum")
    with pytest.raises(ValueError, match='GRIDWAVE_DEVICE: device is "quantum"'):
        gw.convert([1])
    assert gw.convert([1], device="cpu").tolist() == [1]
    monkeypatch.setenv("GRIDWAVE_ISA", "baseline")
    assert gw.devices()[0].description.startswith("baseline instructions")


def test_every_listed_device_computes():
    for device in gw.devices():
        assert gw.stencil(np.ones((3, 3)), [1, 1], device=device.name)[1, 1] == 5
        assert (device.memory_bytes is None) == (device.name == "cpu")


@pytest.mark.parametrize(
    "start", ["gw.convert([1], device='cuda')", "import cupy; cupy.ones(1).get()"]
)
def test_auto_keeps_a_forked_child_on_the_cpu(cupy, start):
    printed = python(f"""if True:
        import os, numpy as np, gridwave as gw
        {start}
        if os.fork() == 0:
            a = np.ones((1000, 1000), "float32")
            print(gw.stencil(a, [0.5, 0.125], 3000, device="auto", threads=1).mean())
            try:
                gw.stencil(a, [0.5, 0.125], device="cuda")
            except RuntimeError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert printed.startswith("1.0\n")
    assert "forked" in printed


def test_a_thread_without_a_cuda_context_is_left_without(gpu):
    printed = python("""if True:
        import ctypes, numpy as np, gridwave as gw
        gw.convolve(np.ones((3000, 3000), "float32"), np.ones((3, 3)), device="cuda")
        gw.clear_cache()
        context = ctypes.c_void_p(1)
        print(ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context)), context.value)
    """)
    assert printed == "0 None\n"
