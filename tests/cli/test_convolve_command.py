"""gridwave convolve and gridwave deconvolve."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal


@pytest.fixture
def stack(tool):
    values = np.random.default_rng(1).random((6, 12, 17))
    np.save("in.npy", values)
    return values


@pytest.mark.parametrize(
    ("flags", "sigma"),
    [
        (["gaussian:1.5"], (0, 1.5, 1.5)),
        (["gaussian:0.5,1,2"], (0.5, 1, 2)),
        (["gaussian:1", "--ndim", 3], 1),
        (["gaussian:1", "--axes", 0], (1, 0, 0)),
    ],
)
def test_a_gaussian_lies_along_the_axes_asked_for(tool, device, stack, flags, sigma):
    tool("convolve", "in.npy", "out.npy", "--device", device, "--kernel", *flags)
    assert_allclose(np.load("out.npy"), ndimage.gaussian_filter(stack, sigma, mode="nearest"))


def test_a_kernel_comes_from_a_table(tool, stack):
    Path("kernel.csv").write_text("1, 2, 3\n4, 5, 9\n")
    flags = ["--extent", "full", "--boundary", "constant", "--normalize", "--correlate"]
    report = tool.json("convolve", "in.npy", "out.npy", "--kernel", "kernel.csv", *flags)
    wanted = signal.correlate(stack, np.array([[[1, 2, 3], [4, 5, 9]]]) / 24)
    assert_allclose(np.load("out.npy"), wanted)
    assert (report["shape"], report["kernel_axes"]) == ([6, 13, 19], [1, 2])


def test_one_column_of_a_table_filters_a_signal(tool):
    np.save("signal.npy", [0.0, 0, 1, 0, 0])
    Path("taps.txt").write_text("1\n2\n4\n")
    tool("convolve", "signal.npy", "out.npy", "--kernel", "taps.txt", "--anchor", 0)
    assert_allclose(np.load("out.npy"), [0, 0, 1, 2, 4])


def test_holes_masked_cells_and_the_outside_are_left_out(tool):
    np.save("in.npy", [[2, np.nan, 4, 100, 8]])
    np.save("mask.npy", [[1, 1, 1, 0, 1]])
    flags = [
        "--nan",
        "interpolate",
        "--mask",
        "mask.npy",
        "--boundary",
        "constant",
        "--fill",
        "nan",
    ]
    tool("convolve", "in.npy", "out.npy", "--kernel", "box:1,3", *flags)
    assert_allclose(np.load("out.npy"), [[2, 3, 4, 6, 8]])


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ([], 2, "--kernel"),
        (["--kernel", "gaussian:wide"], 2, "wide"),
        (["--kernel", "gaussian:-1"], 2, "sigma is -1"),
        (["--kernel", "gaussian:1e9"], 2, "the most is"),
        (["--kernel", "box:2.5"], 2, "whole number"),
        (["--kernel", "box:3,3", "--ndim", 3], 2, "--ndim is 3"),
        (["--kernel", "box:3", "--method", "quick"], 2, "separable"),
        (["--kernel", "box:3", "--nan", "skip"], 2, "interpolate"),
        (["--kernel", "missing.npy"], 1, "missing.npy"),
        (["--kernel", "disk:2", "--method", "separable"], 1, "rank 1"),
        (["--kernel", "box:30", "--extent", "valid"], 1, "30 taps"),
    ],
)
def test_a_refusal_leaves_the_output_alone(tool, stack, flags, status, words):
    Path("out.npy").write_text("kept")
    assert words in tool.refuses("convolve", "in.npy", "out.npy", *flags, status=status)
    assert Path("out.npy").read_text() == "kept"


@pytest.mark.parametrize("name", ["zstack_dapi.tif", "timelapse_cells.tif"])
def test_microscope_stacks_match_scipy(tool, device, data, name):
    path = data / "samples" / name
    tool("convolve", path, "out.npy", "--kernel", "gaussian:2", "--device", device)
    values = pytest.importorskip("tifffile").imread(path).astype(float)
    wanted = ndimage.gaussian_filter(values, 2, mode="nearest", axes=(-2, -1))
    assert_allclose(np.load("out.npy"), wanted, rtol=1e-5, atol=1e-6 * values.max())


def test_a_photo_keeps_its_colours_and_its_type(tool, device, data):
    image = pytest.importorskip("PIL.Image")
    path = data / "samples/photo_coffee.png"
    tool("convolve", path, "out.png", "--kernel", "box:5", "--device", device)
    wanted = ndimage.uniform_filter(np.asarray(image.open(path), float), (5, 5, 1), mode="nearest")
    assert_array_equal(np.asarray(image.open("out.png")), wanted.round())


def test_a_measured_psf_sharpens_a_stack_without_shift_or_rim(tool, device, data):
    path, psf = data / "samples/zstack_dapi.tif", data / "samples/psf_measured.tif"
    flags = ["--anchor", "peak", "--psf-background", 160, "--iterations", 10, "--device", device]
    tool("deconvolve", path, "out.npy", "--psf", psf, *flags)
    before, after = pytest.importorskip("tifffile").imread(path).astype(float), np.load("out.npy")
    assert after.sum() == pytest.approx(before.sum(), rel=0.05)
    assert after.std() > 1.2 * before.std()
    overlap = signal.correlate(after - after.mean(), before - before.mean(), "same")
    assert np.unravel_index(overlap.argmax(), overlap.shape) == tuple(n // 2 for n in after.shape)
    for axis in range(3):
        profile = np.moveaxis(after[:, :40], axis, 0).mean(axis=(1, 2))  # rows beside the nucleus
        assert profile[0] > 0.9 * profile[4]
        assert profile[-1] > 0.9 * profile[-5]


def test_each_channel_takes_its_kernel_from_the_file(tool):
    rng = np.random.default_rng(0)
    stack, kernels = rng.random((2, 2, 9, 11), "f4"), rng.random((2, 3, 5), "f4")
    tifffile.imwrite("in.ome.tif", stack, metadata={"axes": "CZYX"})
    tifffile.imwrite("psf.ome.tif", kernels, metadata={"axes": "CYX"})
    tool("convolve", "in.ome.tif", "out.npy", "--kernel", "psf.ome.tif")
    pairs = zip(stack, kernels, strict=True)
    wanted = [ndimage.convolve(planes, kernel[None], mode="nearest") for planes, kernel in pairs]
    assert_allclose(np.load("out.npy"), wanted, 1e-5)


def test_nan_preserve_keeps_the_holes(tool):
    np.save("in.npy", [[2, np.nan, 4, 8]])
    tool("convolve", "in.npy", "out.npy", "--kernel", "box:1,3", "--nan", "preserve")
    assert_allclose(np.load("out.npy"), [[2, np.nan, 6, 20 / 3]])
