"""--memory: files go from disk to disk in pieces."""

import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

STACK = np.random.default_rng(0).integers(0, 4000, (150, 50, 60), "uint16")
WRITERS = {
    "in.npy": lambda path: np.save(path, STACK),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(STACK)),
    "plain.tif": lambda path: tifffile.imwrite(path, STACK, rowsperstrip=7),
    "imagej.tif": lambda path: tifffile.imwrite(path, STACK, byteorder=">", imagej=True),
    "packed.tif": lambda path: tifffile.imwrite(path, STACK, compression="zlib", tile=(16, 16)),
}


def load(path):
    return tifffile.imread(path) if path.endswith(".tif") else np.load(path)


@pytest.mark.parametrize("name", WRITERS)
def test_every_layout_streams_to_the_same_values(tool, name):
    WRITERS[name](name)
    assert tool.json("info", name, "--memory", "500K") == tool.json("info", name)
    tool("convert", name, "out.raw", "--dtype", "int32", "--memory", "500K")
    assert_array_equal(np.fromfile("out.raw", "int32"), STACK.ravel())
    tool("convert", name, "out.tif", "--dtype", "float32", "--memory", "500K")
    assert_array_equal(load("out.tif"), STACK)


@pytest.mark.parametrize("ending", [".npy", ".tif"])
@pytest.mark.parametrize(
    "words",
    [
        "convolve --kernel gaussian:0.6 --ndim 3",
        "warp --shift 1.5,2,-3",
        "stencil --coefficients 0.4,0.1 --steps 3 --boundary wrap",
    ],
)
def test_operations_equal_those_in_memory(tool, device, words, ending):
    command, *flags = words.split()
    np.save("in.npy", STACK)
    tool(command, "in.npy", "whole.npy", *flags, "--device", device)
    streamed = [*flags, "--device", device, "--memory", "800K", "--preview", "middle.png"]
    tool(command, "in.npy", "out" + ending, *streamed)
    assert_allclose(load("out" + ending), load("whole.npy"), atol=1e-2)
    assert sorted(os.listdir()) == ["in.npy", "middle.png", "out" + ending, "whole.npy"]


def test_a_histogram_equals_that_in_memory(tool, device):
    np.save("in.npy", STACK.astype("float32"))
    flags = ["in.npy", "--per-layer", "--bins", 9, "--device", device]
    assert tool.json("histogram", *flags, "--memory", "300K") == tool.json("histogram", *flags)


def peak_mebibytes(tool, words, field="VmHWM"):
    command = [tool.path, *words.split(), "--device", "cpu", "--threads", "2"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = max([peak] + [int(x.split()[1]) for x in status.split("\n") if field in x])
        time.sleep(0.002)
    assert process.returncode == 0
    return peak / 1024


@pytest.mark.parametrize(
    "words",
    [
        "histogram in.npy --weights weights.npy --mask in.npy",
        "histogram in.npy --per-layer",
    ],
)
def test_masks_weights_and_counts_follow_the_budget(tool, words):
    shape = (800, 256, 256) if "per-layer" in words else (400, 512, 512)  # 400 MiB of counts
    np.lib.format.open_memmap("in.npy", "w+", "uint16", shape)[:, 0] = 7
    np.lib.format.open_memmap("weights.npy", "w+", "float32", shape)[:, 0] = 1
    # How many pages of mapped files are resident also depends on the machine's load.
    assert 0 < peak_mebibytes(tool, words + " --memory 64M", "RssAnon") < 80


def test_counts_in_a_scratch_file_give_the_same_table(tool):
    np.save("in.npy", STACK[:12])
    tool("histogram", "in.npy", "--per-layer", "--output", "out.csv", "--memory", "4M")
    table = np.loadtxt("out.csv", delimiter=",", skiprows=1)
    assert_array_equal(table[:, 2:].T, [np.bincount(a.ravel(), None, 65536) for a in STACK[:12]])


def test_a_containers_limit_is_the_default_budget(tool, monkeypatch):
    np.save("in.npy", STACK)
    source = Path(__file__).with_name("container.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-ldl", "-o", "container.so"], check=True)
    for name, text in {
        "proc/self/cgroup": "0::/",
        "proc/self/mountinfo": "30 21 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw",
        "sys/fs/cgroup/memory.max": "1048576",
        "sys/fs/cgroup/memory.current": "0",
    }.items():
        Path("machine", name).parent.mkdir(parents=True, exist_ok=True)
        Path("machine", name).write_text(text + "\n")
    monkeypatch.setenv("LD_PRELOAD", str(Path("container.so").resolve()))
    monkeypatch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0", prepend=":")
    words = "stencil in.npy out.npy --coefficients 1,0 --steps 2 --device cpu --threads 1"
    tool(*words.split())
    assert_array_equal(np.load("out.npy"), STACK)
    said = tool.refuses("convert", "in.npy", "out.fits", "--dtype", "float32")
    assert "needs 1.717 MiB of memory, and 1 MiB is" in said


def test_resident_memory_follows_the_budget(tool):
    np.lib.format.open_memmap("in.npy", "w+", "float32", (400, 512, 512))  # 400 MiB, sparse
    words = "stencil in.npy out.npy --coefficients 0.4,0.1 --steps 2 --memory 64M"
    assert 0 < peak_mebibytes(tool, words) < 250
    assert load("out.npy").shape == (400, 512, 512)
    Path("out.npy").unlink()


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("convert in.npy out.fits --dtype float32 --memory 1M", 1, "needs 1.717 MiB"),
        ("convert in.nii out.npy --memory 100K", 1, "only NPY, raw, TIFF"),
        ("stencil in.npy out.npy --coefficients 1,1 --steps 99 --memory 1M", 1, "the work needs"),
        (
            "deconvolve in.npy out.npy --psf box:31 --ndim 3 --memory 1M --threads 1",
            1,
            "the work needs",
        ),
        ("convert in.npy out.npy --memory 12", 2, "512M"),
    ],
)
def test_what_cannot_be_streamed_is_refused(tool, words, status, cause):
    np.save("in.npy", STACK)
    tool("convert", "in.npy", "in.nii")
    Path("out.npy").write_text("kept")
    assert cause in tool.refuses(*words.split(), status=status)
    assert Path("out.npy").read_text() == "kept"


def test_a_gaussian_far_larger_than_the_budget_is_never_formed(tool):
    np.save("in.npy", STACK)
    tool("convolve", "in.npy", "out.npy", "--kernel", "gaussian:30,30,30", "--memory", "8M")
    wanted = ndimage.gaussian_filter(STACK.astype(float), 30, mode="nearest")
    assert_allclose(np.load("out.npy"), wanted, rtol=1e-5)
