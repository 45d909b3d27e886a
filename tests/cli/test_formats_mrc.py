"""MRC files, against mrcfile."""

import io
import struct
from pathlib import Path

import mrcfile
import nibabel
import numpy as np
import pytest
import tifffile
from mrcfile.dtypes import get_ext_header_dtype
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

VOLUME = np.random.default_rng(0).integers(0, 120, (9, 50, 71))
MAP = (VOLUME / 7 + 1000).astype("f4")
CROP, BOX = "2:5,17:40,33:70", np.s_[2:5, 17:40, 33:70]


def save(path, data, voxel=(1.5, 2, 3), **fields):
    with mrcfile.new(path, data, overwrite=True) as file:
        file.voxel_size = voxel
        for name, value in fields.items():
            file.header[name] = value


def patch(path, at, layout, *values):
    edited = bytearray(Path(path).read_bytes())
    struct.pack_into(layout, edited, at, *values)
    Path(path).write_bytes(edited)


def save_packed(path, mode, payload):
    """A mode that mrcfile does not write."""
    save(path, VOLUME.astype("i1"))
    Path(path).write_bytes(Path(path).read_bytes()[:1024] + payload.tobytes())
    patch(path, 12, "<i", mode)


def read(tool, path, *flags):
    tool("convert", path, "out.npy", *flags)
    return np.load("out.npy")


def load(path):
    """The values and the header of a file that keeps to the standard."""
    faults = io.StringIO()
    assert mrcfile.validate(path, faults), faults.getvalue()
    with mrcfile.open(path) as file:
        return file.data, file.header


def voxel_size(path):
    with mrcfile.open(path) as file:
        return file.voxel_size.item()


@pytest.mark.parametrize("dtype", ["i1", "<i2", ">i2", "<u2", "<f2", "<f4", ">f4", "<c8", ">c8"])
def test_each_mode_is_read_and_written(tool, dtype):
    data = (VOLUME - 1j * VOLUME[::-1] if "c" in dtype else VOLUME - 60 * ("i" in dtype)).astype(
        dtype
    )
    save("a.mrc", data)
    assert_array_equal(read(tool, "a.mrc"), data.astype(data.dtype.newbyteorder("=")), strict=True)
    assert_array_equal(read(tool, "a.mrc", "--crop", CROP), data[BOX])
    assert "left out" not in tool("convert", "a.mrc", "b.mrc").stderr
    assert_array_equal(mrcfile.read("b.mrc"), data, strict=True)
    assert voxel_size("b.mrc") == (1.5, 2, 3)


@pytest.mark.parametrize("mode", [3, 16, 101])
def test_the_modes_that_mrcfile_lacks(tool, mode):
    if mode == 3:
        wanted, stored = VOLUME - 2j * VOLUME, np.stack([VOLUME, -2 * VOLUME], -1).astype("<i2")
    elif mode == 16:
        wanted = stored = np.stack([VOLUME, VOLUME + 9, VOLUME * 2], -1).astype("u1")
    else:
        wanted = VOLUME % 16
        even = np.pad(wanted, ((0, 0), (0, 0), (0, 1)))
        stored = (even[..., ::2] + 16 * even[..., 1::2]).astype("u1")
    save_packed("a.mrc", mode, stored)
    assert_array_equal(read(tool, "a.mrc"), wanted)
    assert_array_equal(read(tool, "a.mrc", "--crop", CROP), wanted[BOX])
    tool("convert", "a.mrc", "b.mrc")
    assert_array_equal(read(tool, "b.mrc"), wanted)


def test_unsigned_bytes_stay_positive(tool):
    data = (VOLUME * 2).astype("u1")
    save_packed("a.mrc", 0, data)
    patch("a.mrc", 152, "<2i", 1146047817, 0)  # IMOD's stamp, without its flag for signed bytes
    tool("convert", "a.mrc", "b.mrc")
    assert_array_equal(read(tool, "b.mrc"), data, strict=True)
    assert "as uint16" in tool("convert", "out.npy", "c.mrc").stderr
    assert_array_equal(load("c.mrc")[0], data)


@pytest.mark.parametrize("order", [(1, 3, 2), (2, 1, 3), (2, 3, 1), (3, 1, 2), (3, 2, 1)])
def test_permuted_axes_come_out_as_zyx(tool, order):
    stored = np.ascontiguousarray(MAP.transpose([3 - axis for axis in order[::-1]]))
    names = ["mapc", "mapr", "maps", "nxstart", "nystart", "nzstart"]
    fields = dict(zip(names, [*order, *(10 * axis for axis in order)], strict=True))
    save("a.map", stored, mx=71, my=50, mz=9, cella=(71, 100, 27), **fields)
    assert_array_equal(read(tool, "a.map"), MAP)
    assert_array_equal(
        read(tool, "a.map", "--crop", "1:,3:,2:", "--memory", "256K"), MAP[1:, 3:, 2:]
    )
    tool("convert", "a.map", "b.map", "--crop", CROP)
    data, header = load("b.map")
    assert_array_equal(data, MAP[BOX])
    assert [header[name] for name in names] == [1, 2, 3, 43, 37, 32]
    assert voxel_size("b.map") == (1, 2, 3)


def test_images_volumes_and_stacks_of_either(tool):
    save("image.mrc", MAP[0])
    save("volume.mrc", MAP)
    save("images.mrc", MAP, ispg=0, mz=1)
    save("volumes.mrc", MAP.reshape(3, 3, 50, 71))
    for name, axes in ("image", "YX"), ("volume", "ZYX"), ("images", "IYX"), ("volumes", "IZYX"):
        assert tool.json("info", f"{name}.mrc")["axes"] == axes
        tool("convert", f"{name}.mrc", "b.mrc")
        (old, before), (new, after) = load(f"{name}.mrc"), load("b.mrc")
        assert_array_equal(new, old, strict=True)
        assert (after.ispg, after.mz, after.cella) == (before.ispg, before.mz, before.cella)


def test_the_extended_header_follows_its_sections(tool):
    records = np.zeros(9, get_ext_header_dtype(b"FEI1"))
    records["Metadata size"], records["Alpha tilt"] = records.itemsize, np.arange(9)
    with mrcfile.new("a.mrc", MAP) as file:
        file.set_extended_header(records)
        file.header.exttyp, file.voxel_size = b"FEI1", 2
    tool("convert", "a.mrc", "b.mrc", "--crop", CROP)
    with mrcfile.open("b.mrc") as file:
        assert_array_equal(file.data, MAP[BOX])
        assert list(file.indexed_extended_header["Alpha tilt"]) == [2, 3, 4]
    assert "extended header" in tool("warp", "a.mrc", "c.mrc", "--resize", "9,25,35").stderr
    assert load("c.mrc")[1].nsymbt == 0


def test_the_voxel_size_and_origin_follow_a_resize(tool):
    save("a.mrc", MAP[:8, :, :70], origin=(10, 20, 30))
    tool("warp", "a.mrc", "b.mrc", "--resize", "4,25,35")
    header = load("b.mrc")[1]
    assert voxel_size("b.mrc") == (3, 4, 6)
    assert header.origin.item() == (10.75, 21, 31.5)
    assert b"warp --resize 4,25,35" in header.label[1]


def test_the_voxel_size_crosses_formats(tool):
    save("a.mrc", MAP)
    tool("convert", "a.mrc", "b.tif")
    with tifffile.TiffFile("b.tif") as file:
        assert file.imagej_metadata["unit"] == "nm"
        sizes = [*(1 / np.array(file.pages[0].resolution)), file.imagej_metadata["spacing"]]
    assert_allclose(sizes, (0.15, 0.2, 0.3), rtol=1e-6)
    assert "pixel size" not in tool("convert", "b.tif", "c.mrc").stderr
    assert_allclose(voxel_size("c.mrc"), (1.5, 2, 3), rtol=1e-6)
    nibabel.Nifti1Image(MAP.T, np.diag([2, 2, 2, 1])).to_filename("unitless.nii")
    tool("convert", "unitless.nii", "d.mrc")
    assert voxel_size("d.mrc") == (0, 0, 0)


@pytest.mark.parametrize("name", ["b.mrc", "b.map.gz"])
def test_a_streamed_output_has_its_figures(tool, name):
    data = np.tile(MAP, (5, 2, 2))
    save("a.mrc", data)
    tool("filter", "a.mrc", name, "--dilate", "3,3,3", "--memory", "2M")
    result, header = load(name)
    assert_array_equal(result, ndimage.maximum_filter(data, 3))
    exact = result.astype("f8")
    assert_allclose([header.dmean, header.rms], [exact.mean(), exact.std()], rtol=1e-5)
    assert_array_equal(read(tool, name, "--crop", CROP), result[BOX])


def test_an_old_header_without_signature_or_stamp(tool):
    save("a.rec", MAP.astype(">f4"))
    patch("a.rec", 208, "8x")
    assert_array_equal(read(tool, "a.rec"), MAP)


@pytest.mark.parametrize(
    ("at", "value", "words"),
    [
        (8, 10, "cut off"),
        (0, 2**31 - 1, "cut off"),
        (4, 0, "claims 0 rows"),
        (12, 7, "MRC mode 7"),
        (64, 2, "MAPC"),
        (92, 2**30, "cut off"),
        (92, -4, "cut off"),
    ],
)
def test_a_damaged_header_is_refused(tool, at, value, words):
    save("a.mrc", MAP)
    patch("a.mrc", at, "<i", value)
    assert words in tool.refuses("info", "a.mrc")


def test_a_type_without_a_mode_is_refused(tool):
    np.save("a.npy", VOLUME / 3)
    assert "not float64" in tool.refuses("convert", "a.npy", "b.mrc")
    assert not Path("b.mrc").exists()


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_a_nifti_file_with_mrcs_mark_is_still_nifti(tool, kind):
    nibabel.save(kind(MAP.T, np.eye(4)), "in.nii")
    patch("in.nii", 208, "4s", b"MAP ")  # in version 1, a part of the description
    tool("convert", "in.nii", "out.npy")
    assert_array_equal(np.load("out.npy"), MAP)
