"""HDF5 files, against h5py."""

import json
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

STACK = np.random.default_rng(0).integers(0, 4000, (20, 150, 170), "uint16")
CROP, BOX = "2:19,17:140,33:169", np.s_[2:19, 17:140, 33:169]
LAYOUTS = {
    "contiguous": {},
    "chunked": {"chunks": (3, 64, 50)},
    "deflated": {"chunks": (3, 64, 50), "compression": "gzip"},
    "checked": {"compression": "gzip", "shuffle": True, "fletcher32": True, "dtype": ">u2"},
    "lzf": {"compression": "lzf", "shuffle": True},
    "incompressible": {"compression": "lzf"},
    "scaled": {"scaleoffset": 0, "chunks": (3, 64, 50)},
}


def save(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)


def load(path, name="data"):
    with h5py.File(path) as file:
        return file[name][()]


def read(tool, path, *flags):
    tool("convert", path, "out.npy", *flags)
    return np.load("out.npy")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("version", ["earliest", "v110"])
def test_each_layout_whole_cropped_and_streamed(tool, layout, version):
    with h5py.File("a.h5", "w", libver=version, userblock_size=512) as file:
        file.create_dataset("scan/counts", data=STACK, **LAYOUTS[layout])
    assert_array_equal(read(tool, "a.h5", "--threads", 3), STACK, strict=True)
    assert_array_equal(read(tool, "a.h5", "--crop", CROP), STACK[BOX])
    assert_array_equal(read(tool, "a.h5", "--crop", CROP, "--memory", "512K"), STACK[BOX])


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", ">i2", "u4", ">i8", "u8", "f2", ">f2", "f4", ">f8", "c8", ">c16"]
)
def test_each_type_is_read_and_written(tool, dtype):
    data = (STACK[:2] % 100 * (1 - 2j if "c" in dtype else 1)).astype(dtype)
    save("a.h5", data=data)
    for flags in [], ["--compress"]:
        tool("convert", "a.h5", "b.h5", *flags)
        assert_array_equal(load("b.h5"), data.astype(data.dtype.newbyteorder("<")), strict=True)


def test_chunks_that_were_never_written_have_the_fill_value(tool):
    with h5py.File("a.h5", "w") as file:
        for name, chunks in ("sparse", (4, 32, 32)), ("blank", None):
            file.create_dataset(name, STACK.shape, ">i2", chunks=chunks, fillvalue=-7)
        file["sparse"][3:9, 40:70] = STACK[3:9, 40:70]
    for name in "sparse", "blank":
        assert_array_equal(read(tool, "a.h5", "--part", name), load("a.h5", name))


def test_chunks_outside_the_crop_are_not_read(tool):
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset("data", data=STACK, chunks=(1, 150, 170), fletcher32=True)
        at = dataset.id.get_chunk_info(7).byte_offset
    edited = bytearray(Path("a.h5").read_bytes())
    edited[at + 99] ^= 1
    Path("a.h5").write_bytes(edited)
    assert "the chunk at" in tool.refuses("info", "a.h5")
    assert_array_equal(read(tool, "a.h5", "--crop", "8:,:,:"), STACK[8:])


def test_one_obvious_dataset_needs_no_part(tool):
    save("a.h5", image=STACK, angles=np.arange(20.0), thumbnail=STACK[0, :9, :9], title="scan")
    assert "left out /angles, /thumbnail" in tool("convert", "a.h5", "b.h5").stderr
    assert_array_equal(load("b.h5", "image"), STACK)


def test_datasets_are_listed_and_chosen(tool):
    datasets = {"a/data": STACK[:3], "a/flat": STACK[3:5], "b/data": STACK[5:8]}
    save("a.h5", **datasets, alias=h5py.SoftLink("/b/data"))
    assert "(--part) from 0 (/a/data), 1 (/a/flat)" in tool.refuses("convert", "a.h5", "b.npy")
    assert "/a/flat: 2 x 150 x 170" in tool("info", "a.h5").stdout
    parts = tool.json("info", "a.h5")["parts"]
    assert [part["name"] for part in parts] == [f"/{name}" for name in datasets]
    for part, first in ("/a/data", 0), ("b/data", 5), ("flat", 3), ("2", 5), ("alias", 5):
        assert_array_equal(read(tool, "a.h5", "--part", part)[0], STACK[first])
    for part in "data", "3", "a":
        assert "2 (/b/data)" in tool.refuses("info", "a.h5", "--part", part)


def test_links_and_views_into_other_files(tool):
    os.mkdir("run")
    save("run/frames.h5", padding=np.zeros(99), data=STACK)
    save("run/link.h5", data=h5py.ExternalLink("frames.h5", "data"))
    layout = h5py.VirtualLayout(STACK.shape, STACK.dtype)
    layout[:] = h5py.VirtualSource("frames.h5", "data", STACK.shape)
    with h5py.File("run/view.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    for name in "run/link.h5", "run/view.h5":
        assert_array_equal(read(tool, name, "--crop", CROP), STACK[BOX])
    os.remove("run/frames.h5")
    assert "missing file" in tool.refuses("info", "run/link.h5")


def test_axes_and_voxel_size(tool):
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset("volume", data=STACK.reshape(2, 10, 150, 170))
        tags = json.dumps({"axes": [{"key": key} for key in "tzyx"]})
        dataset.attrs.update(element_size_um=[2, 0.5, 0.25], axistags=tags, operator="Ada")
    assert "operator" in tool("warp", "a.h5", "b.h5", "--resize", "10,75,85").stderr
    with h5py.File("b.h5") as file:
        assert [axis.label for axis in file["volume"].dims] == list("tzyx")
        assert list(file["volume"].attrs["element_size_um"]) == [2, 1, 0.5]
    tool("convert", "b.h5", "c.tif")
    with tifffile.TiffFile("c.tif") as file:
        assert (file.series[0].axes, file.pages[0].resolution) == ("TZYX", (2, 1))
    tool("convert", "c.tif", "d.h5")
    with h5py.File("d.h5") as file:
        assert_allclose(file["data"].attrs["element_size_um"], [2, 1, 0.5])


@pytest.mark.parametrize("flags", [[], ["--compress"]])
def test_a_streamed_output_is_the_same_file(tool, flags, monkeypatch):
    os.mkdir("temporary")
    monkeypatch.setenv("TMPDIR", "temporary")
    data = np.tile(STACK, (3, 1, 1))
    save("a.h5", data=data)
    tool("filter", "a.h5", "b.h5", "--erode", "3,3,3", *flags, "--threads", 1)
    tool("filter", "a.h5", "c.h5", "--erode", "3,3,3", *flags, "--threads", 3, "--memory", "3M")
    assert_array_equal(load("b.h5"), ndimage.minimum_filter(data, 3))
    assert Path("b.h5").read_bytes() == Path("c.h5").read_bytes()
    assert (os.path.getsize("b.h5") < data.nbytes / 2) == bool(flags)
    assert os.listdir("temporary") == []


def test_a_batch_gives_each_file_its_own_choice(tool):
    save("a.h5", left=STACK[0])
    save("b.h5", left=STACK[1], right=STACK[2])
    save("c.h5", right=STACK[3])
    done = tool("convert", "a.h5", "b.h5", "c.h5", "--output-dir", "out", status=1)
    assert "[2/3] failed: b.h5: has several datasets" in done.stderr
    assert_array_equal(load("out/c.h5", "right"), STACK[3])


def test_what_cannot_be_read_or_written_is_refused(tool):
    save("words.h5", names=np.array([b"a", b"b"]), table=np.zeros(3, "f4,i2"))
    assert "no dataset of numbers" in tool.refuses("info", "words.h5")
    save("cut.h5", data=STACK)
    os.truncate("cut.h5", STACK.nbytes)
    assert "cut off" in tool.refuses("info", "cut.h5")
    with h5py.File("plugin.h5", "w") as file:
        file.create_dataset("data", (9, 9), "u1", compression=40000, allow_unknown_filter=True)
    assert "filter 40000" in tool.refuses("info", "plugin.h5")
    with h5py.File("open.h5", "w") as file:
        file["data"] = STACK
        file.flush()
        assert "open for writing" in tool.refuses("info", "open.h5")
    assert "no compress option" in tool.refuses("convert", "open.h5", "b.tif", "--compress")
