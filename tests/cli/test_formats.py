"""What other programs write reads right, and what gridwave writes reads back equal in them."""

import gzip
import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import segyio
import tifffile
from astropy.io import fits
from PIL import Image

TYPES = ["bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]
TYPES += ["float16", "float32", "float64"]


def values(shape, dtype):
    """Random values that span the type."""
    random, dtype = np.random.default_rng(1), np.dtype(dtype)
    if dtype.kind == "b":
        return random.random(shape) < 0.5
    if dtype.kind == "f":
        array = random.normal(size=shape).astype(dtype)
        array.flat[:2] = np.nan, -np.inf
        return array
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def read(tool, path, *flags):
    axes = tool.json("convert", path, "read.npy", *flags)["axes"]
    return np.load("read.npy"), axes


def write(tool, array, path, *flags):
    np.save("given.npy", array)
    tool("convert", "given.npy", path, *flags)
    return path


def read_segy(path):
    with segyio.open(path, ignore_geometry=True) as file:
        return file.trace.raw[:]


def read_nifti(path):
    return np.asanyarray(nibabel.load(path).dataobj).T


def read_picture(path):
    with Image.open(path) as picture:
        return np.asarray(picture)


def read_fits(path):
    return fits.getdata(path, memmap=False)


def test_every_sample_file_gives_its_expected_values(tool, data):
    for name, wanted in json.loads((data / "formats/expected.json").read_text()).items():
        path = data / "formats" / name
        if name == "npy/10-complex64.npy":  # listed as one that must not be read as real
            np.testing.assert_array_equal(read(tool, path)[0], np.load(path), strict=True)
            continue
        if wanted["expect"] == "refuse" or name in (
            "jpeg/monkey12.jpg",
            "jpeg/pil_sample_cmyk.jpg",
        ):
            assert name in tool.refuses("convert", path, "read.npy")
            continue
        array, axes = read(tool, path)
        form = (list(array.shape), axes, array.dtype.name)
        assert form == (wanted["shape"], wanted["axes"], wanted["dtype"]), name
        flat = array.ravel().astype(float)
        assert np.isnan(flat).sum() == wanted["nan_count"], name
        if "mean_tolerance" in wanted:
            assert abs(flat.sum() - wanted["sum"]) <= wanted["mean_tolerance"] * flat.size, name
        else:
            checksum = (flat * (np.arange(flat.size) % 251 + 1))[np.isfinite(flat)].sum()
            assert abs(checksum - wanted["checksum"]) <= 1e-9 * wanted["abs_checksum"], name


def test_sample_segy_files_match_segyio(tool, data):
    paths = sorted((data / "seismic").glob("*.sgy"))
    assert paths
    for path in paths:
        order = "little" if "lsb" in path.name else "big"
        with segyio.open(path, ignore_geometry=True, endian=order) as file:
            np.testing.assert_array_equal(read(tool, path)[0], file.trace.raw[:], strict=True)


@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_reads_back_in_other_programs(tool, dtype):
    array = values((2, 5, 7), dtype)
    readers = {"a.npy": np.load, "a.tif": tifffile.imread, "a.btf": tifffile.imread}
    readers |= {"a.fits": read_fits, "a.fits.gz": read_fits, "a.nii.gz": read_nifti}
    readers |= {"a.sgy": lambda path: read_segy(path).reshape(array.shape)}
    readers |= {"a.raw": lambda path: np.fromfile(path, dtype).reshape(array.shape)}
    for path, reader in readers.items():
        np.testing.assert_array_equal(reader(write(tool, array, path)), array, path)
    table = np.loadtxt(write(tool, array[0], "a.csv"), dtype, delimiter=",")
    np.testing.assert_array_equal(table, array[0])


@pytest.mark.parametrize(
    ("shape", "dtype", "endings"),
    [
        ((5, 9), "uint8", "png pgm pnm tif"),
        ((5, 9), "uint16", "png pgm tif"),
        ((5, 9), "bool", "png"),
        ((1, 5, 9), "uint8", "png"),
        ((9,), "uint8", "png"),
        ((5, 9, 2), "uint8", "png"),
        ((5, 9, 3), "uint8", "png ppm pnm tif"),
        ((5, 9, 4), "uint8", "png tif"),
    ],
)
def test_pictures_read_back_in_pillow(tool, shape, dtype, endings):
    array = values(shape, dtype)
    for ending in endings.split():
        path = write(tool, array, f"a.{ending}")
        np.testing.assert_array_equal(read_picture(path).squeeze(), array.squeeze(), path)
        np.testing.assert_array_equal(read(tool, path)[0].squeeze(), array.squeeze(), path)


def test_jpeg_is_close_and_pbm_keeps_its_bits(tool):
    ramp = np.add.outer(np.add.outer(np.arange(20), 3 * np.arange(30)), [0, 50, 100])
    path = write(tool, ramp.astype(np.uint8), "a.jpg")
    assert np.abs(read_picture(path) - ramp).max() <= 4
    assert np.abs(read(tool, path)[0] - ramp).max() <= 4
    bits = values((5, 11), "bool")
    np.testing.assert_array_equal(read_picture(write(tool, bits, "a.pbm")), ~bits)
    np.testing.assert_array_equal(read(tool, "a.pbm")[0], bits)


@pytest.mark.parametrize(
    ("axes", "way"),
    [
        ("TZYX", {"imagej": True}),
        ("ZCYX", {"imagej": True, "truncate": True, "byteorder": ">"}),
        ("CTYX", {"ome": True}),
        ("TCYX", {"bigtiff": True, "tile": (16, 16), "compression": "zlib", "predictor": True}),
        ("ZTYX", {"truncate": True}),
        ("ZYXS", {"rowsperstrip": 2, "planarconfig": "contig"}),
    ],
)
def test_tiff_axes_come_in_and_go_out(tool, axes, way):
    array = values((2, 3, 21, 18), "uint16")
    tifffile.imwrite("in.tif", array, photometric="minisblack", metadata={"axes": axes}, **way)
    got, got_axes = read(tool, "in.tif")
    np.testing.assert_array_equal(got, array)
    tool("convert", "in.tif", "out.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert got_axes == file.series[0].axes == axes
        assert (file.is_imagej, file.is_ome) >= ("imagej" in way, "ome" in way)
        assert file.series[0].dataoffset, "ImageJ needs the planes in one run"
        np.testing.assert_array_equal(file.asarray(), array)


def test_ome_planes_stored_out_of_order(tool):
    array = values((3, 4, 5), "uint8")
    planes = "".join(f'<TiffData IFD="{2 - z}" FirstZ="{z}" PlaneCount="1"/>' for z in range(3))
    xml = f'<OME><Pixels DimensionOrder="XYZCT" SizeZ="3" SizeC="1">{planes}</Pixels></OME>'
    tifffile.imwrite("a.tif", array[::-1], photometric="minisblack", description=xml, metadata=None)
    np.testing.assert_array_equal(read(tool, "a.tif")[0], array)


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "float32"])
def test_fits_image_after_a_table(tool, kind, dtype):
    array = values((6, 7), dtype)
    lossless = {"compression_type": "GZIP_2", "quantize_level": 0}
    table = fits.BinTableHDU.from_columns([fits.Column("a", "J", array=[1])])
    image = kind(array, **lossless if kind is fits.CompImageHDU else {})
    fits.HDUList([fits.PrimaryHDU(), table, image]).writeto("a.fits")
    np.testing.assert_array_equal(read(tool, "a.fits")[0], array, strict=True)


def test_fits_without_its_last_padding(tool):
    array = values((6, 7), "int16")
    fits.writeto("a.fits", array)
    Path("a.fits").write_bytes(Path("a.fits").read_bytes()[: 2880 + array.nbytes])
    np.testing.assert_array_equal(read(tool, "a.fits")[0], array)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Pair, nibabel.Nifti2Pair, nibabel.AnalyzeImage])
def test_either_half_names_a_nifti_pair(tool, kind):
    array = values((2, 5, 7), "float32")
    kind(array.T, np.eye(4)).to_filename("a.img")
    for path in ("a.hdr", "a.img"):
        np.testing.assert_array_equal(read(tool, path)[0], array)
    Path("a.img").unlink()
    assert "no .img file" in tool.refuses("info", "a.hdr")


def test_nifti_gives_time_and_channels_their_own_axes(tool):
    array = values((2, 3, 5, 7), "int16")
    got = read_nifti(write(tool, array, "a.nii", "--layout", "TCYX"))
    np.testing.assert_array_equal(got, array.swapaxes(0, 1)[:, :, None])


def test_segy_volume_and_depth_along_traces(tool):
    array = values((3, 4, 5), "float32")
    cube = segyio.tools.cube(write(tool, array, "a.sgy", "--layout", "ZYX"))
    np.testing.assert_array_equal(cube, np.moveaxis(array, 0, -1))
    assert read(tool, "a.sgy")[0].shape == (20, 3)
    np.testing.assert_array_equal(read(tool, "a.sgy", "--layout", "YXZ")[0], cube)
    with segyio.open("a.sgy", "r+") as file:
        file.header[7] = {segyio.su.xline: 99}
    assert "not a volume" in tool.refuses("info", "a.sgy", "--layout", "YXZ")


def test_npy_orders_and_edge_shapes(tool):
    fortran = np.asfortranarray(values((2, 3, 5), "int32").astype(">i4"))
    for array in (fortran, np.float32(3), np.zeros((0, 4))):
        np.testing.assert_array_equal(np.load(write(tool, array, "a.npy")), array)


def test_raw_must_have_the_size_given(tool):
    array = values((3, 5), "int16")
    array.astype(">i2").tofile("a.dat")
    flags = ["--raw-dtype", "int16be", "--raw-shape"]
    np.testing.assert_array_equal(read(tool, "a.dat", *flags, "3,5")[0], array)
    assert "has 30 bytes" in tool.refuses("info", "a.dat", *flags, "3,4")
    assert "--raw-shape" in tool.refuses("info", "a.dat")


@pytest.mark.parametrize("ending", ["FITS", "Nii.GZ", "TIF", "npy", "PNG", "SEGY", "pgm", "csv"])
def test_a_name_is_only_a_name(tool, ending):
    array = values((5, 9), "uint8")
    for stem in ("!é [1][2:3]", " ~a+1(b)"):
        path = write(tool, array, f"{stem}.{ending}")
        np.testing.assert_array_equal(read(tool, path)[0], array)
    shutil.copy(path, "no extension")
    np.testing.assert_array_equal(read(tool, "no extension")[0], array)


def test_tables_in_utf16_and_with_labels_like_pnm(tool):
    Path("a.txt").write_bytes("µ\tb\r\n1,5\t2\r\n".encode("utf-16"))
    assert read(tool, "a.txt")[0].tolist() == [[1.5, 2]]
    for name in ("b.txt", "STATIONS"):
        Path(name).write_text("P1 1 1\nP2 1 0\n")
        assert read(tool, name)[0].tolist() == [[1, 1], [1, 0]]


def test_other_things_are_refused_by_name(tool):
    np.save("complex.npy", np.ones(3, np.clongdouble))
    np.save("records.npy", np.zeros(3, "i4,f4"))
    np.savez("many.npz", a=[1])
    Path("a.npy.gz").write_bytes(gzip.compress(Path("complex.npy").read_bytes()))
    Image.new("CMYK", (8, 8)).save("inks.jpg")
    for size in (8, 7):
        tifffile.imwrite("mixed.tif", np.zeros((size, 8), np.uint8), append=True)
    causes = {"complex.npy": "complex256", "records.npy": "records", "many.npz": "ZIP"}
    causes |= {"a.npy.gz": "unpack", "inks.jpg": "CMYK", "mixed.tif": "page 2 is 7 x 8"}
    for path, cause in (causes | {".": "folder", "absent.tif": "No such file"}).items():
        assert cause in tool.refuses("info", path)
