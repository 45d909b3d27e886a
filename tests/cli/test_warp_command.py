"""gridwave warp"""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

LINEAR = {"order": 1, "mode": "grid-constant"}
DRIFT = np.array([[0, 0], [1.5, -2], [-0.25, 3]])


@pytest.fixture
def movie(tool):
    a = np.random.default_rng(1).random((3, 12, 15))
    np.save("in.npy", a)
    return a


def drifted(movie):
    return [ndimage.shift(frame, by, **LINEAR) for frame, by in zip(movie, DRIFT, strict=True)]


@pytest.mark.parametrize(
    ("name", "axes"),
    [("zstack_dapi.tif", (1, 2)), ("timelapse_cells.tif", (1, 2)), ("photo_coffee.png", (0, 1))],
)
def test_real_files_turn_as_in_scipy(tool, device, data, name, axes):
    tool("convert", data / "samples" / name, "in.npy")
    tool("warp", data / "samples" / name, "out.npy", "--rotate", 30, "--device", device)
    a = np.load("in.npy").astype(float)
    wanted = ndimage.rotate(a, 30, axes, reshape=False, **LINEAR)
    assert_allclose(np.load("out.npy"), wanted, atol=1e-4 * a.max())


@pytest.mark.parametrize(
    "table",
    [
        "0 0\n1.5 -2\n-0.25 3\n",
        "dy,dx\r\n0,0\r\n1.5,-2\r\n-0.25,3\r\n",
        "\ufeffframe;dX;dY\n1;0;0\n2;-2;1,5\n3;3;-0,25\n",
        "Drift\n\nX\tY\n0\t0\n-2\t1.5\n3\t-0.25",
    ],
)
def test_a_table_shifts_each_frame(tool, movie, table):
    Path("drift.csv").write_text(table)
    tool("warp", "in.npy", "out.npy", "--shifts", "drift.csv", "--layout", "TYX")
    assert_allclose(np.load("out.npy"), drifted(movie), atol=1e-12)


def test_a_table_of_matrices_with_a_mask(tool, device, movie):
    np.savetxt("m.csv", [[1, 0, -dy, 0, 1, -dx] for dy, dx in DRIFT], delimiter=",")
    flags = ["--matrix", "m.csv", "--return-mask", "mask.npy", "--device", device]
    tool("warp", "in.npy", "out.npy", *flags)
    assert_allclose(np.load("out.npy"), drifted(movie), atol=1e-12)
    assert_array_equal(np.load("mask.npy"), np.array(drifted(np.ones_like(movie))) == 1)


def test_a_map_moves_colours_together(tool, device):
    rng = np.random.default_rng(2)
    photo, coords = rng.random((10, 14, 3)), rng.uniform(-1, 11, (2, 6, 7))
    np.save("in.npy", photo)
    np.save("map.npy", coords)
    tool("warp", "in.npy", "out.npy", "--map", "map.npy", "--layout", "YXS", "--device", device)
    wanted = [ndimage.map_coordinates(photo[..., i], coords, **LINEAR) for i in range(3)]
    assert_allclose(np.load("out.npy"), np.dstack(wanted), atol=1e-12)


def test_a_volume_is_shifted_and_enlarged(tool, movie):
    tool("warp", "in.npy", "out.npy", "--shift", "0.5,-1,2")
    assert_allclose(np.load("out.npy"), ndimage.shift(movie, (0.5, -1, 2), **LINEAR), atol=1e-12)
    tool("warp", "in.npy", "out.npy", "--resize", "6,24,30")
    wanted = ndimage.zoom(movie, 2, order=1, mode="nearest", grid_mode=True)
    assert_allclose(np.load("out.npy"), wanted, atol=1e-12)


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("", 2, "--rotate"),
        ("--rotate 3 --shift 1,1", 2, "--shift"),
        ("--rotate nan", 2, "finite"),
        ("--rotate 3 --filter spline", 2, "cubic"),
        ("--resize 0,5", 2, "1 or more"),
        ("--resize 5,5 --boundary wrap", 2, "does not go with"),
        ("--shifts two.csv", 1, "2 rows"),
        ("--matrix two.csv", 1, "2 x 3"),
        ("--map in.npy", 1, "a map is"),
        ("--deskew 30", 1, "give --spacing DZ,DX"),
        ("--deskew 180 --spacing 4,1", 2, "along the scan"),
        ("--deskew 30 --spacing 4,0", 2, "positive"),
    ],
)
def test_a_refusal_leaves_the_output_alone(tool, movie, flags, status, words):
    Path("two.csv").write_text("1,2\n3,4\n")
    Path("out.npy").write_text("kept")
    assert words in tool.refuses("warp", "in.npy", "out.npy", *flags.split(), status=status)
    assert Path("out.npy").read_text() == "kept"


def test_a_fitted_box_and_the_wider_filters(tool, movie):
    np.save("turn.npy", [[0, 1, 40], [-1, 0, 0]])
    tool(
        "warp", "in.npy", "out.npy", "--matrix", "turn.npy", "--shape", "fit", "--filter", "spline3"
    )
    assert_allclose(np.load("out.npy"), np.rot90(movie, 1, (1, 2)), atol=1e-12)
    tool("warp", "in.npy", "out.npy", "--resize", "6,5", "--filter", "area")
    assert_allclose(np.load("out.npy"), movie.reshape(3, 6, 2, 5, 3).mean((2, 4)))


@pytest.mark.parametrize("degrees", [31.8, 148.2])
def test_deskewing_gives_the_new_voxel_size(tool, device, degrees):
    import tifffile

    a = np.random.default_rng(1).random((9, 6, 20), np.float32)
    sizes = {"axes": "ZYX", "spacing": 0.4, "unit": "um"}
    tifffile.imwrite("in.tif", a, imagej=True, resolution=(10, 10), metadata=sizes)
    tool("warp", "in.tif", "out.tif", "--deskew", degrees, "--device", device)
    moves = np.arange(9) * 4 * np.cos(np.radians(degrees))
    moves -= np.floor(moves.min())
    wide = np.pad(a, [(0, 0), (0, 0), (0, 28)])
    wanted = [ndimage.shift(p, (0, by), **LINEAR) for p, by in zip(wide, moves, strict=True)]
    with tifffile.TiffFile("out.tif") as file:
        assert_allclose(file.asarray(), wanted, atol=1e-5)
        assert_allclose(file.imagej_metadata["spacing"], 0.4 * np.sin(np.radians(degrees)), 1e-6)
        assert_allclose(file.pages[0].resolution, 10)
    np.save("in.npy", a)
    tool("warp", "in.npy", "out.npy", "--deskew", degrees, "--spacing", "4,1")
    assert_allclose(np.load("out.npy"), wanted, atol=1e-5)
