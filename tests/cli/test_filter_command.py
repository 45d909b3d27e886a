"""gridwave filter"""

from pathlib import Path

import numpy as np
import pytest

ndimage = pytest.importorskip("scipy.ndimage")
CROSS = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]])


@pytest.fixture
def volume(tool):
    a = np.random.default_rng(1).integers(0, 4000, (6, 12, 15), np.uint16)
    np.save("in.npy", a)
    return a


@pytest.mark.parametrize(
    ("words", "peer", "window"),
    [
        ("--median 3", "median_filter", np.ones((1, 3, 3))),
        ("--median 3 --ndim 3", "median_filter", np.ones((3, 3, 3))),
        ("--median 5 --axes 0", "median_filter", np.ones((5, 1, 1))),
        ("--erode 2,3,4", "grey_erosion", np.ones((2, 3, 4))),
        ("--dilate 3 --iterations 2", "grey_dilation", np.ones((1, 5, 5))),
        ("--opening disk:1", "grey_opening", CROSS[None]),
        ("--closing cross.csv", "grey_closing", CROSS[None]),
        ("--top-hat 5", "white_tophat", np.ones((1, 5, 5))),
    ],
)
def test_each_filter_matches_scipy(tool, device, volume, words, peer, window):
    Path("cross.csv").write_text("0,1,0\n1,1,1\n0,1,0\n")
    report = tool.json("filter", "in.npy", "out.npy", *words.split(), "--device", device)
    assert (report["filter"], report["dtype"]) == (words.split()[0][2:], "uint16")
    wanted = getattr(ndimage, peer)(volume, footprint=window, mode="nearest")
    np.testing.assert_array_equal(np.load("out.npy"), wanted, strict=True)


def test_nans_are_omitted_within_a_budget(tool):
    a = np.ones((600, 700), np.float32)
    a[::7, ::5] = np.nan
    np.save("in.npy", a)
    tool("filter", "in.npy", "out.npy", "--opening", 3, "--nan", "omit", "--memory", "1M")
    assert (np.load("out.npy") == 1).all()


def test_a_top_hat_keeps_a_pictures_opacity(tool):
    image = pytest.importorskip("PIL.Image")
    a = np.full((9, 9, 4), 200, np.uint8)
    a[4, 4, 0] = 250
    image.fromarray(a).save("in.png")
    tool("filter", "in.png", "out.png", "--top-hat", 3)
    got = np.asarray(image.open("out.png"))
    assert (got[4, 4].tolist(), got[0, 0].tolist()) == ([50, 0, 0, 200], [0, 0, 0, 200])


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("", 2, "--median"),
        ("--median 3 --erode 3", 2, "--erode"),
        ("--median 0", 2, "size 0"),
        ("--erode 2.5", 2, "size 2.5"),
        ("--erode 3x3", 2, "3x3"),
        ("--erode disk:-1", 2, "--erode"),
        ("--median 3 --iterations 2", 2, "--iterations"),
        ("--median 3,3 --ndim 3", 2, "--ndim"),
        ("--median zeros.csv", 1, "window is empty"),
        ("--median absent.npy", 1, "absent.npy"),
    ],
)
def test_bad_windows_are_named(tool, volume, words, status, message):
    Path("zeros.csv").write_text("0, 0\n0, 0\n")
    assert message in tool.refuses("filter", "in.npy", "out.npy", *words.split(), status=status)
