"""What every command does about its outputs: their paths, their disk, stops, and what it says."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_array_equal

SHOT = "--spacing 10 --source 20,20 --receivers line.csv --ricker 12 --dt 0.002"


@pytest.fixture(autouse=True)
def inputs(tool):
    np.save("in.npy", np.full((20, 30), 1500, "float32"))
    np.save("mask.npy", np.ones((20, 30), bool))
    Path("line.csv").write_text("z,x\n50,100\n")


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "words",
    [
        "convolve in.npy out.png --kernel box:3 --preview ./out.png",
        "convolve in.npy mask.npy --kernel box:3 --mask mask.npy",
        "warp in.npy out.npy --rotate 5 --return-mask link.npy",
        "histogram in.npy --weights line.csv --output line.csv",
        f"wave in.npy in.npy {SHOT} --duration 0.1",
        f"wave in.npy out.npy {SHOT} --duration 0.1 --checkpoint line.csv",
    ],
)
def test_an_output_takes_no_other_files_place(tool, words):
    Path("link.npy").symlink_to("in.npy")
    before = contents()
    assert "a file of its own" in tool.refuses(*words.split(), status=2)
    assert contents() == before


@pytest.mark.parametrize("name", ["out.npy", "out.fits"])
def test_an_output_beyond_the_disk_is_refused_with_its_size(tool, name):
    said = tool.refuses("warp", "in.npy", name, "--resize", f"{2**25},{2**24}")
    assert re.search(r"needs 2(\.0)? PiB of space", said)


def test_snapshots_that_fit_the_disk_only_one_by_one_are_refused(tool):
    np.lib.format.open_memmap("big.npy", "w+", "float32", (16384, 16384))  # 1 GiB, sparse
    disk = os.statvfs(".")
    count = 2 * disk.f_bavail * disk.f_frsize // 2**30 + 2
    words = f"wave big.npy out.npy {SHOT} --duration {0.002 * (count - 1)} --snapshot-every 1"
    said = tool.refuses(*words.split(), "--memory", "64M")
    assert f"{count} files such as out-000000.npy need" in said


@pytest.fixture(autouse=True)
def interruptible():
    """A background job ignores SIGINT, and the tool would inherit that."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


def stop_in_the_write(tool, words, pipe, stop):
    """Stop the tool while it writes to a full pipe. Return its status and all that it wrote."""
    os.mkfifo(pipe)
    command = [tool.path, *words.split(), "--quiet"]
    with subprocess.Popen(command) as process, Path(pipe).open("rb", buffering=0) as reader:
        written = reader.read(1)
        process.send_signal(stop)
        written += reader.readall()
    Path(pipe).unlink()
    return process.returncode, written


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_cancels_a_write_and_keeps_the_old_file(tool, stop):
    np.save("in.npy", np.random.default_rng(0).integers(0, 256, (3000, 3000), "uint8"))
    Path("out.nii.gz").write_text("kept")
    before = contents()
    with subprocess.Popen([tool.path, "convert", "in.npy", "out.nii.gz"]) as process:
        status = Path(f"/proc/{process.pid}/status")
        # The signal is caught only during the write.
        while not int(status.read_text().split("SigCgt:")[1].split()[0], 16) >> (stop - 1) & 1:
            assert process.poll() is None
        process.send_signal(stop)
    assert process.returncode == -stop
    assert contents() == before


def test_a_stop_ends_a_long_table(tool):
    words = "histogram in.npy --bins 200000 --range 0,2000 --output out.csv"
    status, written = stop_in_the_write(tool, words, "out.csv", signal.SIGINT)
    assert status == -signal.SIGINT
    assert written.count(b"\n") < 100000


def test_a_stop_in_a_waves_last_write_saves_the_run(tool):
    Path("line.csv").write_text("z,x\n" + "50,100\n" * 4000)
    words = f"wave in.npy out.npy {SHOT} --duration 0.4 --checkpoint run"
    assert stop_in_the_write(tool, words, "out.npy", signal.SIGINT)[0] == 1
    assert "resumed from run" in tool(*words.split()).stderr
    tool(*words.replace("out.npy", "whole.npy").split())
    assert_array_equal(np.load("out.npy"), np.load("whole.npy"))


def test_a_file_name_stays_text_in_json_and_svg(tool):
    name = b'caf\xe9 <"&\x01.npy'
    Path("in.npy").rename(os.fsdecode(name))
    command = [tool.path, "convert", name, b"a" + name, "--json"]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    assert json.loads(printed.decode())["output"] == 'acaf\ufffd <"&\x01.npy'
    tool("histogram", os.fsdecode(name), "--plot", "chart.svg")
    assert 'caf\ufffd <"&?.npy' in ElementTree.parse("chart.svg").getroot().itertext()


def test_the_librarys_warnings_are_printed_even_when_quiet(tool):
    psf = np.full((15, 15), 140.0)
    psf[7, 7] += 2000
    np.save("psf.npy", psf)
    blurred = "deconvolve in.npy out.npy --psf psf.npy --iterations 1"
    coarse = f"wave in.npy out.npy {SHOT} --duration 0.1".replace("ricker 12", "ricker 60")
    for words in blurred, coarse:
        done = tool(*words.split(), "--quiet", "--json")
        warnings = json.loads(done.stdout)["warnings"]
        assert warnings
        assert done.stderr == "".join(f"gridwave: warning: {text}\n" for text in warnings)
