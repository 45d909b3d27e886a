"""gridwave label and gridwave distance."""

import csv

import nibabel
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image
from scipy import ndimage

VOXEL = (2.0, 0.25, 0.25)


def read_table(path):
    with open(path, encoding="utf-8") as text:
        return [{name: float(cell) for name, cell in row.items()} for row in csv.DictReader(text)]


def save_cells(unit="um"):
    """A speck, a hollow box and a solid one."""
    a = np.full((7, 30, 40), 100, np.uint16)
    a[0, 0, 0] = a[1:6, 3:13, 4:14] = a[2:5, 20:25, 20:36] = 900
    a[3, 6:9, 6:9] = 100
    about = {"axes": "ZYX", "spacing": VOXEL[0], "unit": unit}
    tifffile.imwrite("cells.tif", a, imagej=True, resolution=(4, 4), metadata=about)
    return a


@pytest.mark.parametrize("threshold", ["otsu", "100"])
def test_counts_and_measures_in_the_files_units(tool, threshold):
    a = save_cells()
    flags = ["--fill-holes", "--min-size", 30, "--table", "cells.csv", "--preview", "cells.png"]
    report = tool.json("label", "cells.tif", "labels.tif", "--threshold", threshold, *flags)
    assert (report["count"], report["too_small"]) == (2, 1)
    wanted = np.zeros_like(a)
    wanted[1:6, 3:13, 4:14], wanted[2:5, 20:25, 20:36] = 1, 2
    np.testing.assert_array_equal(tifffile.imread("labels.tif"), wanted, strict=True)
    hollow, solid = read_table("cells.csv")
    assert (hollow["cells"], hollow["volume (µm^3)"], hollow["min"]) == (500, 62.5, 100)
    assert hollow["mean"] == a[wanted == 1].mean()
    assert [solid[f"centroid_{axis} (µm)"] for axis in "zyx"] == [6, 5.5, 6.875]
    assert (solid["start_x (px)"], solid["stop_x (px)"], solid["variance"]) == (20, 36, 0)
    picture = np.asarray(Image.open("cells.png"))
    colours = [np.unique(picture[wanted[3] == label], axis=0) for label in range(3)]
    assert not colours[0].any()
    assert len(np.unique(np.concatenate(colours), axis=0)) == 3


def test_time_points_are_layers(tool):
    a = np.zeros((2, 5, 6), np.uint8)
    a[:, 1, 1] = a[1, 2, 2] = 1
    tifffile.imwrite("movie.tif", a, imagej=True, metadata={"axes": "TYX"})
    assert tool("label", "movie.tif", "out.tif").stdout == "3 regions\n"
    tool("label", "movie.tif", "out.tif", "--connectivity", 2, "--table", "t.csv")
    assert [(row["t"], row["area (px^2)"]) for row in read_table("t.csv")] == [(0, 1), (1, 2)]


def test_many_labels_take_a_wider_type_and_none_an_empty_table(tool):
    a = np.indices((600, 500)).sum(0) % 2
    np.save("a.npy", a)
    tool("label", "a.npy", "out.npy", "--threshold", 0.5)
    np.testing.assert_array_equal(np.load("out.npy"), ndimage.label(a)[0], strict=True)
    assert "write the labels to a .tif" in tool.refuses("label", "a.npy", "out.png")
    tool("label", "a.npy", "out.png", "--threshold", 5, "--table", "t.csv", "--min-size", 2)
    assert read_table("t.csv") == []


def test_a_files_unit_stays_within_its_cell(tool):
    save_cells('a,"b')
    tool("label", "cells.tif", "out.tif", "--table", "t.csv")
    assert read_table("t.csv")[0]["volume (a  b^3)"] == 7 * 30 * 40 / 8


def test_distances_take_each_formats_spacing(tool):
    mask = (save_cells() > 100).astype(np.uint8)
    sizes = dict(zip(("PhysicalSizeZ", "PhysicalSizeY", "PhysicalSizeX"), VOXEL, strict=True))
    tifffile.imwrite("a.ome.tif", mask, metadata={"axes": "ZYX", **sizes})
    scan = nibabel.Nifti1Image(mask.T, np.diag([*VOXEL[::-1], 1]))
    scan.header.set_xyzt_units("mm")
    nibabel.save(scan, "a.nii")
    cards = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CDELT1": -0.25, "CDELT2": 0.5}
    fits.writeto("a.fits", mask[3], fits.Header(cards))
    Image.fromarray(mask[3]).save("dots.tif", dpi=(300, 300))
    for words, unit, spacing in [
        ("cells.tif --threshold 100", "µm", VOXEL),
        ("a.ome.tif", "µm", VOXEL),
        ("a.nii", "mm", VOXEL),
        ("a.nii --spacing 3,2,1", "", (3, 2, 1)),
        ("a.fits", "deg", (0.5, 0.25)),
        ("dots.tif", "px", (1, 1)),
    ]:
        name, *flags = words.split()
        assert tool.json("distance", name, "out.npy", *flags)["unit"] == unit
        wanted = ndimage.distance_transform_edt(mask if len(spacing) == 3 else mask[3], spacing)
        np.testing.assert_allclose(np.load("out.npy"), wanted, rtol=1e-7)


def test_complex_values_are_refused_by_name(tool):
    np.save("a.npy", np.ones((3, 3), np.complex64))
    assert "a.npy is complex64" in tool.refuses("label", "a.npy", "out.npy", "--threshold", 1)


def test_a_missing_depth_is_named(tool):
    about = {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite("a.ome.tif", save_cells(), metadata=about)
    assert "lengths are in cells" in tool("distance", "a.ome.tif", "out.npy").stderr


@pytest.mark.parametrize(
    "flags",
    ["--threshold high", "--spacing 1,2", "--spacing 0", "--min-size -1", "--connectivity 4"],
)
def test_wrong_flags_are_named(tool, flags):
    save_cells()
    name = flags.split()[0]
    assert name in tool.refuses("label", "cells.tif", "out.tif", *flags.split(), status=2)
