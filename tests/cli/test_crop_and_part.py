"""--crop and --part."""

import os
from pathlib import Path

import nibabel
import numpy as np
import pytest
import segyio
import tifffile
from astropy.io import fits
from astropy.wcs import WCS
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

STACK = np.random.default_rng(0).integers(0, 4000, (9, 50, 70), "uint16")
RGB = np.moveaxis(STACK[:3], 0, -1).astype("uint8")
WRITERS = {
    "plain.npy": lambda path: np.save(path, STACK),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(STACK.astype(">u2"))),
    "plain.tif": lambda path: tifffile.imwrite(path, STACK, byteorder=">"),
    "strips.tif": lambda path: tifffile.imwrite(path, STACK, compression="zlib", rowsperstrip=7),
    "tiles.tif": lambda path: tifffile.imwrite(path, STACK, compression="zlib", tile=(16, 32)),
    "plain.fits": lambda path: fits.writeto(path, STACK),
    "tiles.fits": lambda path: fits.CompImageHDU(STACK, tile_shape=(1, 16, 32)).writeto(path),
    "packed.nii.gz": lambda path: nibabel.Nifti1Image(STACK.T, np.eye(4)).to_filename(path),
}


def read(tool, path, *flags):
    tool("convert", path, "out.npy", *flags)
    return np.load("out.npy")


@pytest.mark.parametrize("name", WRITERS)
def test_a_crop_equals_the_slice(tool, name):
    WRITERS[name](name)
    for text in "2:5,17:40,33:69", "3:4,:,:", ":,-20:,:", "1:-1,49:,0:1":
        wanted = STACK[
            tuple(slice(*(int(n) if n else None for n in r.split(":"))) for r in text.split(","))
        ]
        assert_array_equal(read(tool, name, "--crop", text), wanted)


@pytest.mark.parametrize("name", ["plain.npy", "fortran.npy", "plain.tif", "tiles.tif"])
def test_a_crop_that_stays_in_its_file(tool, name):
    WRITERS[name](name)
    flags, wanted = ["--crop", "1:,3:48,5:66", "--memory", "256K"], STACK[1:, 3:48, 5:66]
    assert_array_equal(read(tool, name, *flags), wanted)
    assert tool.json("info", name, *flags)["mean"] == pytest.approx(wanted.mean(), rel=1e-12)


@pytest.mark.parametrize("name", ["a.png", "a.ppm", "a.tif", "planar.tif"])
def test_ranges_pass_over_colour_unless_they_name_it(tool, name):
    if name == "planar.tif":
        tifffile.imwrite(name, STACK[:3].astype("uint8"), photometric="rgb", tile=(16, 16))
    else:
        Image.fromarray(RGB).save(name)
    assert_array_equal(read(tool, name, "--crop", "5:20,30:"), RGB[5:20, 30:])
    assert_array_equal(read(tool, name, "--crop", "5:20,:,1:"), RGB[5:20, :, 1:])
    assert_array_equal(read(tool, name, "--crop", "s=-1"), RGB[..., 2:])


def test_letters_pick_times_and_channels_which_keep_their_names(tool):
    movie = STACK.reshape(3, 3, 5, 10, 70)
    about = {"axes": "TCZYX", "Channel": {"Name": ["a", "b", "c"]}, "PhysicalSizeX": 0.25}
    tifffile.imwrite("a.ome.tif", movie, metadata=about, compression="zlib")
    tool("convert", "a.ome.tif", "b.ome.tif", "--crop", "T=0:2,C=1:,1:4,2:9,:60")
    with tifffile.TiffFile("b.ome.tif") as file:
        assert_array_equal(file.asarray(), movie[:2, 1:, 1:4, 2:9, :60])
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert [channel["Name"] for channel in pixels["Channel"]] == ["b", "c"]
    assert pixels["PhysicalSizeX"] == 0.25


def test_tiles_outside_the_crop_are_not_read(tool):
    WRITERS["tiles.tif"]("a.tif")
    edited = bytearray(Path("a.tif").read_bytes())
    with tifffile.TiffFile("a.tif") as file:
        for page, tile in (0, 4), (1, 0), (1, 5), (1, 7):
            edited[file.pages[page].dataoffsets[tile]] ^= 0xFF
    Path("a.tif").write_bytes(edited)
    assert "damaged" in tool.refuses("info", "a.tif")
    assert_array_equal(read(tool, "a.tif", "--crop", "1:,16:32,32:64"), STACK[1:, 16:32, 32:64])


def test_a_crop_of_a_file_that_memory_could_not_hold(tool):
    image = nibabel.Nifti1Image(np.zeros((1, 1, 1), "int16"), np.eye(4))
    image.header.set_data_shape((2000, 2000, 2000))
    Path("a.nii").write_bytes(image.header.binaryblock)
    os.truncate("a.nii", 352 + 2 * 2000**3)
    assert read(tool, "a.nii", "--crop=-3:,5:9,:7", "--memory", "8M").shape == (3, 4, 7)


def assert_same_sky(tool, path):
    tool("convert", path, "b.fits", "--crop", "7:40,11:45")
    old, new = (WCS(fits.getheader(name)) for name in (path, "b.fits"))
    assert_allclose(new.all_pix2world(3, 4, 0), old.all_pix2world(14, 11, 0), rtol=0, atol=1e-10)


def test_fits_coordinates_follow(tool):
    header = fits.Header({"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRPIX1": 20.5, "CRPIX2": 9})
    header.update(CD1_1=-1e-3, CD1_2=2e-4, CD2_2=1e-3, LTV1=-100.0, LTV2=0.0, DATASEC="[1:70,1:50]")
    fits.writeto("a.fits", STACK[0], header)
    assert_same_sky(tool, "a.fits")
    header = fits.getheader("b.fits")
    assert (header["LTV1"], header["LTV2"], header.get("DATASEC")) == (-111, -7, None)


@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
@pytest.mark.parametrize("name", ["dss.14.29.56-62.41.05.fits.gz", "sip-wcs.fits"])
def test_plate_solutions_and_sip_follow(tool, name):
    path = Path(os.environ.get("GRIDWAVE_TEST_DATA", "absent"), "formats/fits", name)
    if not path.exists():
        pytest.skip("GRIDWAVE_TEST_DATA has no such file")
    assert_same_sky(tool, path)


def test_affines_and_origins_follow(tool):
    affine = np.array([[0, 2, 0, 10], [-3, 0, 0, 20], [0, 0, 4, 30], [0, 0, 0, 1.0]])
    image = nibabel.Nifti1Image(STACK.T, affine)
    image.set_qform(affine, 1)
    image.to_filename("a.nii")
    tool("convert", "a.nii", "b.nii", "--crop", "2:,5:,11:")
    for form in nibabel.load("b.nii").get_qform(), nibabel.load("b.nii").get_sform():
        assert_allclose(form, image.slicer[11:, 5:, 2:].affine, atol=1e-5)
    about = {"axes": "ZYX", "xorigin": 30, "zorigin": 1}
    tifffile.imwrite("a.tif", STACK, imagej=True, metadata=about)
    tool("convert", "a.tif", "b.tif", "--crop", "2:,5:,11:")
    with tifffile.TiffFile("b.tif") as file:
        assert (file.imagej_metadata["xorigin"], file.imagej_metadata["zorigin"]) == (19, -1)


def test_traces_keep_their_headers_and_times(tool):
    cube = STACK[:4, :5].astype("float32")
    segyio.tools.from_array3D("a.sgy", cube, dt=4000)
    tool("convert", "a.sgy", "b.sgy", "--layout", "YXZ", "--crop", "10:30,1:3,2:")
    with segyio.open("b.sgy") as file:
        assert_array_equal(segyio.tools.cube(file), cube[1:3, 2:, 10:30])
        assert (list(file.ilines), list(file.xlines), file.samples[0]) == ([2, 3], [3, 4, 5], 40)


def test_a_mask_is_cropped_with_its_image(tool):
    np.save("a.npy", STACK)
    np.save("mask.npy", STACK[0] > 2000)
    flags = ["--crop", "1:3,5:20,30:", "--mask", "mask.npy", "--bins", 1]
    tool("histogram", "a.npy", *flags, "--output", "counts.csv")
    count = np.loadtxt("counts.csv", delimiter=",", skiprows=1)[-1]
    assert count == 2 * np.sum(STACK[0, 5:20, 30:] > 2000)


@pytest.mark.parametrize(
    ("flags", "words", "status"),
    [
        ("--crop 10,20,30,40", "START:STOP", 2),
        ("--crop 0:8:2", "START:STOP", 2),
        ("--crop 0:8,", "START:STOP", 2),
        ("--crop 0:99999999999999999999", "START:STOP", 2),
        ("--crop 0:71", "within 0:70", 1),
        ("--crop 5:5", "not empty", 1),
        ("--crop=-51:,:", "within 0:50", 1),
        ("--crop :,:,:,:", "4 ranges", 1),
        ("--crop T=1", "names T", 1),
        ("--crop X=1,2:4", "two ranges", 1),
        ("--part 1", 'no part "1"', 1),
    ],
)
def test_what_does_not_fit_is_refused(tool, flags, words, status):
    np.save("a.npy", STACK)
    assert words in tool.refuses("convert", "a.npy", "b.npy", *flags.split(), status=status)


def test_fits_extensions_by_number_name_and_version(tool):
    images = [
        fits.ImageHDU(STACK[i], name=name, ver=1 + i // 2)
        for i, name in enumerate(["SCI", "ERR", "SCI"])
    ]
    table = fits.BinTableHDU(np.zeros(2, [("x", "f4")]))
    fits.HDUList([fits.PrimaryHDU(), *images, table]).writeto("a.fits")
    for part, plane in ("2", 1), ("err", 1), ("SCI", 0), ("SCI,2", 2):
        assert_array_equal(read(tool, "a.fits", "--part", part), STACK[plane])
    assert "HDU 3 of the same name" in tool("info", "a.fits", "--part", "SCI").stderr
    for part in "0", "4", "DQ":
        assert "1 (SCI), 2 (ERR), 3 (SCI)" in tool.refuses("info", "a.fits", "--part", part)
    assert "part 2  ERR: 50 x 70\n" in tool("info", "a.fits").stdout


def test_ome_series_by_number_and_name(tool):
    series = {"first": STACK[:2], "small": STACK[0, :5], "last": STACK[2:4]}
    with tifffile.TiffWriter("a.ome.tif") as file:
        for name, array in series.items():
            file.write(array, metadata={"Name": name, "axes": "ZYX"[-array.ndim :]})
    for number, (name, array) in enumerate(series.items()):
        assert_array_equal(read(tool, "a.ome.tif", "--part", number), array)
        assert_array_equal(read(tool, "a.ome.tif", "--part", name), array)
    parts = tool.json("info", "a.ome.tif")["parts"]
    assert [(part["name"], tuple(part["shape"])) for part in parts] == [
        (n, a.shape) for n, a in series.items()
    ]
    assert "2 (last)" in tool.refuses("info", "a.ome.tif", "--part", 3)
