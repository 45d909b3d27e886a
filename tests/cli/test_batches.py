"""IN... --output-dir DIR."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

NAMES = ["a.npy", "b.npy", "c.npy", "d.npy"]


@pytest.fixture(autouse=True)
def folder(tool):
    """Two alike, and then another shape and another type."""
    rng = np.random.default_rng(0)
    forms = [((20, 30), "u2"), ((20, 30), "u2"), ((24, 18), "u2"), ((24, 18), "f4")]
    for name, (shape, dtype) in zip(NAMES, forms, strict=True):
        np.save(name, rng.integers(0, 900, shape).astype(dtype))


def tree():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    "words",
    [
        "convert --dtype uint8",
        "convolve --kernel gaussian:1.5",
        "convolve --kernel disk:5 --method fft",
        "deconvolve --psf gaussian:1 --iterations 3",
        "contrast --stretch 1,99",
        "filter --median 3",
        "warp --rotate 20",
        "label --threshold otsu",
        "distance --threshold 100",
        "stencil --coefficients 0.2,0.2 --steps 3",
    ],
)
def test_each_output_is_that_of_a_run_of_its_own(tool, words):
    command, *flags = words.split()
    done = tool(command, *NAMES, "--output-dir", "new/folder", *flags)
    assert "[4/4] wrote new/folder/d.npy" in done.stderr
    assert done.stderr.endswith("wrote 4 files in new/folder\n")
    for name in NAMES:
        tool(command, name, "alone.npy", *flags)
        assert Path("new/folder", name).read_bytes() == Path("alone.npy").read_bytes()


def test_a_bad_file_does_not_stop_the_rest(tool):
    Path("b.npy").write_bytes(Path("b.npy").read_bytes()[:-9])
    np.save("c.npy", np.ones(9))
    words = ["convolve", *NAMES, "--output-dir", "out", "--kernel", "box:3", "--axes", "0,1"]
    done = tool(*words, "--json", "--quiet", status=1)
    assert sorted(os.listdir("out")) == ["a.npy", "d.npy"]
    cut, flat, count = done.stderr.splitlines()
    assert "[2/4] failed: b.npy: is cut off" in cut
    assert "[3/4] failed: c.npy: --axes" in flat
    assert "2 of 4 files failed" in count
    report = json.loads(done.stdout)
    assert (report["written"], report["failed"]) == (2, 2)
    assert [file["input"] for file in report["files"]] == NAMES
    assert report["files"][3]["output"] == "out/d.npy"


def test_a_file_that_fails_late_reports_only_its_error(tool):
    words = ["convolve", "d.npy", "--output-dir", "out", "--kernel", "box:3", "--extension", "png"]
    (file,) = json.loads(tool(*words, "--json", status=1).stdout)["files"]
    assert set(file) == {"input", "error"}


def test_other_outputs_and_results_carry_the_inputs_name(tool):
    os.mkdir("views")
    flags = "--threshold 800 --extension .tif --table cells.csv --preview views/small.png"
    done = tool("label", "a.npy", "c.npy", "--output-dir", "out/", *flags.split())
    assert sorted(os.listdir("out")) == ["a.tif", "a_cells.csv", "c.tif", "c_cells.csv"]
    assert Image.open("views/c_small.png").size == (18, 24)
    counts = [f"{name}.npy: {tifffile.imread(f'out/{name}.tif').max()} regions" for name in "ac"]
    assert done.stdout.splitlines() == counts


def test_an_extension_of_two_parts_is_replaced_whole(tool):
    tool("convert", "a.npy", "--output-dir", ".", "--extension", "nii.gz")
    tool("convert", "a.nii.gz", "--output-dir", "out", "--extension", "npy")
    assert os.listdir("out") == ["a.npy"]


@pytest.mark.parametrize(
    ("arguments", "words", "status"),
    [
        ("a.npy b.npy c.npy", "--output-dir", 2),
        ("--output-dir out", "needs IN", 2),
        ("a.npy b.npy --extension tif", "goes with --output-dir", 2),
        ("b.npy a.npy old/a.npy --output-dir new/out", "both be written to new/out/a.npy", 2),
        ("a.npy a.tif --output-dir out --extension png", "both be written to out/a.png", 2),
        ("b.npy a.npy --output-dir .", "would replace the input", 2),
        ("b.npy old/a.npy --output-dir link", "link/a.npy would replace the input old/a.npy", 2),
        ("b.npy a.npy --output-dir old --mask old/a.npy", "would replace the input old/a.npy", 2),
        ("a.npy b.npy --output-dir out --boundary none", "--boundary", 2),
        ("a.npy b.npy --output-dir out --mask absent.npy", "absent.npy", 1),
        ("a.npy --output-dir b.npy", "Not a directory", 1),
    ],
)
def test_a_refused_batch_changes_nothing(tool, arguments, words, status):
    os.mkdir("old")
    os.symlink("old", "link")
    np.save("old/a.npy", np.ones((20, 30)))
    before = tree()
    assert words in tool.refuses("convolve", *arguments.split(), "--kernel", "box:3", status=status)
    assert tree() == before
