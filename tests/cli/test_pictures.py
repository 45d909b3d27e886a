"""Commands take a picture or section as it is shown: its opacity, orientation and axes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

Image = pytest.importorskip("PIL.Image")


@pytest.mark.parametrize(
    "words",
    [
        "warp --resize 4,4",
        "warp --rotate 30",
        "convolve --kernel gaussian:1",
        "deconvolve --psf box:3 --iterations 2",
        "stencil --coefficients 0.2,0.2 --steps 2 --boundary clamp",
    ],
)
def test_a_hidden_colour_does_not_bleed(tool, words):
    picture = np.full((8, 8, 4), (0, 255, 0, 0), "uint8")
    picture[:, :3] = 200, 40, 90, 255
    Image.fromarray(picture).save("in.png")
    command, *flags = words.split()
    tool(command, "in.png", "out.png", *flags)
    result = np.array(Image.open("out.png")).astype(int)
    assert ((result[..., 3] > 0) & (result[..., 3] < 255)).any()
    assert abs(result[result[..., 3] > 0][:, :3] - (200, 40, 90)).max() <= 1


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_warp_takes_the_picture_as_shown(tool, orientation):
    upright = pytest.importorskip("PIL.ImageOps").exif_transpose
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(np.arange(24, dtype="uint8").reshape(4, 6)).save("in.png", exif=exif)
    tool("warp", "in.png", "out.png", "--shift", "1,2", "--boundary", "wrap")
    wanted = np.roll(upright(Image.open("in.png")), (1, 2), (0, 1))
    assert_array_equal(upright(Image.open("out.png")), wanted)


def test_a_segy_resize_says_which_axes_it_took(tool):
    pytest.importorskip("segyio").tools.from_array2D("in.sgy", np.ones((6, 40), "float32"))
    words = "warp", "in.sgy", "out.sgy", "--resize", "6,20"
    assert "6 x 40 (XZ), and its axes are taken as ZX, which is --axes 1,0" in tool(*words).stderr
    assert tool.json("info", "out.sgy")["shape"] == [20, 6]
    assert "taken as" not in tool(*words, "--axes", "0,1").stderr
    assert tool.json("info", "out.sgy")["shape"] == [6, 20]
