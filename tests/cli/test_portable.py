"""What differs between Linux and Windows. The Windows wheel runs these under Wine."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import segyio
import tifffile
from numpy.testing import assert_array_equal
from scipy import ndimage

FOLDER = Path("données 细胞 🔬")
STACK = np.random.default_rng(0).integers(0, 256, (12, 200, 300), "uint8")  # with every line end


@pytest.fixture(autouse=True)
def folder(tool, monkeypatch):
    (FOLDER / "временная").mkdir(parents=True)
    monkeypatch.setenv("TMPDIR", str(FOLDER / "временная"))
    yield
    assert not [*FOLDER.glob("временная/*"), *Path().rglob(".gridwave*")]


@pytest.mark.parametrize(
    "extension", ["tif", "png", "pgm", "fits", "fits.gz", "nii.gz", "mrc", "h5", "csv"]
)
def test_each_format_under_a_unicode_name(tool, extension):
    if extension == "h5" and sys.platform == "win32":
        pytest.skip("the Windows wheel has no HDF5")
    source, target = FOLDER / "λ.npy", FOLDER / f"β.{extension}"
    np.save(source, STACK[0])
    target.write_text("to be replaced")
    assert tool.json("convert", source, target)["output"] == str(target)
    tool("convert", target, "back.npy", "--crop", "3:,5:")
    assert_array_equal(np.load("back.npy"), STACK[0, 3:, 5:])


def test_jpeg_and_its_failure(tool):
    np.save("a.npy", np.full((64, 64), 77, "uint8"))
    tool("convert", "a.npy", FOLDER / "a.jpg")
    assert tool.json("info", FOLDER / "a.jpg")["mean"] == 77
    os.truncate(FOLDER / "a.jpg", 200)
    assert str(FOLDER) in tool.refuses("info", FOLDER / "a.jpg")


def test_a_compressed_file_is_streamed(tool):
    source, target = FOLDER / "λ.ome.tif", FOLDER / "β.mrc.gz"
    tifffile.imwrite(source, STACK, compression="zlib", metadata={"axes": "ZYX"})
    for name in target, "b.tif":
        tool("filter", source, name, "--erode", "3,3,3", "--memory", "1M")
        tool("convert", name, "c.npy", "--memory", "1M")
        assert_array_equal(np.load("c.npy"), ndimage.minimum_filter(STACK, 3))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_is_read_and_ebcdic_written(tool, encoding):
    Path("a.csv").write_bytes("\ufeff1.5,\u22122\r\n3,4\r\n".encode(encoding))
    tool("convert", "a.csv", "b.sgy", "--dtype", "float32")
    assert Path("b.sgy").read_bytes()[:3].decode("cp037") == "C 1"
    with segyio.open("b.sgy", ignore_geometry=True) as file:
        assert sorted(file.trace.raw[:].flat) == [-2, 1.5, 3, 4]


def test_a_batch_with_the_systems_separator(tool):
    names = [FOLDER / "λ.npy", FOLDER / "β.npy", FOLDER / "ψ.npy"]
    np.save(names[0], STACK[0])
    np.save(names[2], STACK[2])
    names[1].write_text("damaged")
    inputs = [FOLDER / "*.npy"] if sys.platform == "win32" else names  # it has no shell to do so
    target = Path("neu", "größer").resolve()
    done = tool("convert", *inputs, "--output-dir", target, "--json", status=1)
    assert json.loads(done.stdout)["written"] == 2
    assert_array_equal(np.load(target / "ψ.npy"), STACK[2])
    assert "replace the input" in tool.refuses("convert", *names, "--output-dir", FOLDER, status=2)


def test_a_file_may_be_its_own_output(tool):
    np.save("a.npy", STACK[0])
    tool("convert", "a.npy", "a.npy", "--dtype", "int16")
    assert_array_equal(np.load("a.npy"), STACK[0].astype("int16"), strict=True)
