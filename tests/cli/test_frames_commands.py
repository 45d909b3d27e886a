"""gridwave align and stack, and contrast on files larger than the memory."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

SHIFTS = np.array([(0, 0), (2.3, -4.6), (-5.5, 1.25), (7, 3.1), (0.4, 0.2)])


def film(seed=0, side=64, shifts=SHIFTS):
    scene = ndimage.gaussian_filter(np.random.default_rng(seed).random((side + 20,) * 2), 2)
    return np.stack([ndimage.shift(scene, -s)[10:-10, 10:-10] for s in shifts]) * 4000


def saved_shifts():
    return np.loadtxt("drift.csv", delimiter=",", skiprows=1)[:, 1:]


def test_channels_follow_one_and_the_table_feeds_warp(tool, device):
    movie = np.stack([film(1, shifts=0 * SHIFTS), film()], 1).astype(np.uint16)
    tifffile.imwrite("in.tif", movie, imagej=True, resolution=(4, 4), metadata={"axes": "TCYX"})
    flags = "--channel", 1, "--save-shifts", "drift.csv", "--device", device
    report = tool.json("align", "in.tif", "out.tif", *flags)
    assert_allclose(report["shifts"], SHIFTS, atol=0.01)
    assert_array_equal(saved_shifts(), report["shifts"])
    tool("warp", "in.tif", "warped.tif", "--shifts", "drift.csv", "--device", device)
    assert_array_equal(tifffile.imread("out.tif"), tifffile.imread("warped.tif"))
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages[0].resolution == (4, 4)
    assert "follow channel 0" in tool("align", "in.tif", "out.tif", *flags[2:]).stderr
    assert_allclose(saved_shifts(), 0, atol=1e-6)


def test_volumes_move_in_3d_or_sideways(tool):
    scene = ndimage.gaussian_filter(np.random.default_rng(0).random((24, 44, 44)), 1.5)
    np.save("in.npy", [scene[2:-2, 2:-2, 2:-2], scene[3:-1, :-4, 4:]])
    tool("align", "in.npy", "out.npy", "--save-shifts", "drift.csv")
    assert_allclose(saved_shifts(), [(0, 0, 0), (1, -2, 2)], atol=0.01)
    tool("warp", "in.npy", "warped.npy", "--shifts", "drift.csv")
    assert_array_equal(np.load("out.npy"), np.load("warped.npy"))
    assert len(tool.json("align", "in.npy", "out.npy", "--axes", "2,3")["shifts"][0]) == 2


@pytest.mark.parametrize(
    ("reference", "origin"),
    [("previous", 0), ("mean", SHIFTS.mean(0)), (4, SHIFTS[4]), ("one.npy", SHIFTS[1])],
)
def test_references(tool, reference, origin):
    np.save("in.npy", np.moveaxis(film(), 0, -1))
    np.save("one.npy", film()[1])
    report = tool.json("align", "in.npy", "out.npy", "--reference", reference, "--axis", 2)
    assert_allclose(report["shifts"], SHIFTS - origin, atol=0.01)


def test_doubtful_frames_are_named(tool):
    movie = film()
    movie[2] = 9
    np.save("in.npy", movie)
    said = tool("align", "in.npy", "out.npy", "--max-shift", 6).stderr
    assert "frame 2 is flat" in said
    assert "frame 3 is at the limit of 6 pixels" in said


def test_a_scene_that_changes_is_followed_from_frame_to_frame(tool):
    """Each frame shares one of its two patterns with the next, and so frame 2 none with frame 0."""
    shifts = np.outer(range(5), (0.8, -0.5))
    patterns = [film(seed, 160, shifts) for seed in range(6)]
    np.save("in.npy", [patterns[i][i] + patterns[i + 1][i] for i in range(5)])
    said = tool("align", "in.npy", "out.npy", "--save-shifts", "drift.csv").stderr
    assert "frame 2 no longer matches the first" in said
    assert_allclose(saved_shifts(), shifts, atol=0.5)
    forced = tool.json("align", "in.npy", "out.npy", "--reference", "first")["shifts"]
    assert np.abs(forced - shifts).max() > 2
    np.save("in.npy", film())
    assert "no longer" not in tool("align", "in.npy", "out.npy").stderr


def test_hot_pixels_do_not_hold_despeckled_frames(tool):
    hot = np.random.default_rng(0).random((64, 64)) < 0.01
    np.save("in.npy", np.where(hot, 60000, film()).astype(np.uint16))
    assert "try --despeckle" in tool("align", "in.npy", "out.npy").stderr
    report = tool.json("align", "in.npy", "out.npy", "--despeckle", "--reference", 1)
    assert_allclose(report["shifts"], SHIFTS - SHIFTS[1], atol=0.03)
    assert (np.load("out.npy")[1][hot] == 60000).all()


def test_the_sample_time_lapse(tool, data):
    path = data / "samples/timelapse_cells.tif"
    said = tool("align", path, "steady.tif", "--save-shifts", "drift.csv").stderr
    assert "no longer matches the first" in said
    assert np.abs(np.diff(saved_shifts(), axis=0)).max() < 3
    tool("warp", path, "warped.tif", "--shifts", "drift.csv")
    assert saved_shifts().shape == (48, 2)
    assert_array_equal(tifffile.imread("steady.tif"), tifffile.imread("warped.tif"))


def test_exposures_are_aligned_and_a_trail_is_rejected(tool, device):
    movie = film(side=96).astype(np.float32)
    wanted = movie[2].copy()
    movie[3, 40] += 300
    names = [f"{i}.fits" for i in range(5)]
    for name, frame in zip(names, movie, strict=True):
        fits.writeto(name, frame, fits.Header({"OBJECT": name, "CRPIX1": 10.0, "CRPIX2": 20.0}))
    flags = "--align", "--reference", 2, "--filter", "spline3", "--method", "median"
    tool("stack", *names, "--output", "out.fits", *flags, "--device", device)
    stacked, header = fits.getdata("out.fits", header=True)
    assert_allclose(stacked[20:-20, 20:-20], wanted[20:-20, 20:-20], atol=2)
    assert header["OBJECT"] == "0.fits"
    assert_allclose([header["CRPIX2"], header["CRPIX1"]], [20, 10] - SHIFTS[2], atol=0.02)


def test_one_file_along_an_axis_and_files_of_several_types(tool):
    volume = np.random.default_rng(0).integers(0, 999, (3, 4, 20, 30), np.uint16)
    tifffile.imwrite("in.tif", volume, imagej=True, metadata={"axes": "TZYX"})
    assert tool.json("stack", "in.tif", "--output", "out.tif")["axes"] == "ZYX"
    assert_allclose(tifffile.imread("out.tif"), volume.mean(0), 1e-7)
    tool("stack", "in.tif", "--output", "out.tif", "--axis", "z", "--method", "max")
    assert_array_equal(tifffile.imread("out.tif"), volume.max(1))
    np.save("half.npy", volume - 0.5)
    said = tool("stack", "in.tif", "half.npy", "--output", "out.npy", "--method", "sum").stderr
    assert "half.npy is float64" in said
    assert_array_equal(np.load("out.npy"), 2 * volume - 0.5)


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("stack a.npy b.npy --output out.npy", 1, "b.npy is 20 x 31, but a.npy is 20 x 30"),
        ("stack a.npy gone.npy --output out.npy", 1, "gone.npy"),
        ("stack a.npy out.npy --output out.npy", 2, "out.npy"),
        ("stack a.npy --output out.npy", 1, "single image"),
        ("stack a.npy a.npy --output out.npy --axis 0", 2, "--axis goes with one input"),
        ("stack in.npy --output out.npy --method mode", 2, "median"),
        ("stack in.npy --output out.npy --sigma 2", 2, "only with --method clipped"),
        ("stack in.npy --output out.npy --reference mean", 2, "only with --align"),
        ("align a.npy out.npy", 1, "single image"),
        ("align in.npy out.npy --reference last", 2, "first, previous"),
        ("align in.npy out.npy --reference 5", 1, "there are 5 frames"),
        ("align in.npy out.npy --reference a.npy", 1, "is 20 x 30, but a frame of in.npy is 64"),
        ("align in.npy out.npy --channel 1", 1, "--channel is 1"),
        ("align in.npy out.npy --axes 0,1", 2, "counts the frames"),
        ("align in.npy out.npy --max-shift -1", 2, "0 or more"),
        ("contrast a.npy out.npy --clahe -1", 2, "positive"),
        ("contrast a.npy out.npy --otsu --tiles 2", 2, "only with --clahe"),
    ],
)
def test_refusals_overwrite_nothing(tool, words, status, cause):
    np.save("in.npy", film())
    np.save("a.npy", np.ones((20, 30)))
    np.save("b.npy", np.ones((20, 31)))
    Path("out.npy").write_text("kept")
    assert cause in tool.refuses(*words.split(), status=status)
    assert Path("out.npy").read_text() == "kept"


def test_clahe_takes_planes_or_volumes(tool, device):
    planes = (film() % 256).astype(np.uint8)
    np.save("in.npy", planes)
    tool("contrast", "in.npy", "out.npy", "--clahe", 3, "--dtype", "uint8", "--device", device)
    wanted = [cv2.createCLAHE(3).apply(plane) for plane in planes]
    assert_allclose(np.load("out.npy").astype(int), wanted, atol=1)
    tool("contrast", "in.npy", "out.npy", "--clahe", 0, "--tiles", "1,1,1", "--device", device)
    shares = np.bincount(planes.ravel()).cumsum() / planes.size
    assert_allclose(np.load("out.npy"), shares[planes], 1e-6)


@pytest.mark.parametrize(
    "words",
    [
        "align in.npy OUT --reference mean",
        "align in.npy OUT --reference previous",
        "stack in.npy --output OUT --align --method clipped",
        "stack in.npy in.npy --output OUT --method median",
        "contrast in.npy OUT --clahe 2 --axes 0,1,2 --tiles 2",
        "contrast in.npy OUT --stretch 1,99",
        "contrast in.npy OUT --otsu",
    ],
)
def test_a_file_larger_than_the_memory_gives_the_same(tool, words):
    np.save("in.npy", np.tile(film().astype(np.float32), (24, 1, 1)))
    flags = "--device", "cpu", "--threads", 2
    tool(*words.replace("OUT", "whole.npy").split(), *flags)
    tool(*words.replace("OUT", "out.npy").split(), *flags, "--memory", "500K")
    assert_allclose(np.load("out.npy"), np.load("whole.npy"), atol=1e-2, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", ">f8", "uint32", "int64"])
def test_equalizing_more_than_the_memory_holds_is_exact(tool, dtype):
    """One value alone fills more than a band, and so does a narrow range of them."""
    rng = np.random.default_rng(0)
    whole = np.dtype(dtype).kind != "f"
    ends = (np.iinfo(dtype).min, np.iinfo(dtype).max) if whole else (-np.inf, np.inf, np.nan)
    parts = [1e9 * rng.random(90_000), rng.normal(5000, 30, 110_000), [77] * 89_000]
    values = np.concatenate([np.array(part, dtype) for part in [*parts, np.resize(ends, 1000)]])
    np.save("in.npy", rng.permutation(values).astype(dtype).reshape(500, -1))
    np.save("mask.npy", rng.random(580) < 0.9)
    flags = "--equalize", "--mask", "mask.npy", "--device", "cpu"
    tool("contrast", "in.npy", "whole.npy", *flags)
    tool("contrast", "in.npy", "out.npy", *flags, "--memory", "1M")
    assert_array_equal(np.load("out.npy"), np.load("whole.npy"))
