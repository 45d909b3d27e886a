"""Metadata survives an operation, and follows a geometric one or is dropped with a word."""

import nibabel
import numpy as np
import pytest
import segyio
import tifffile
from astropy.io import fits
from astropy.wcs import WCS
from PIL import Image, ImageCms

SHEAR = np.array([[0.9, 0.3, 2], [-0.1, 1.2, -1.5]])
TURN = np.array([[1.6, 1.2, 2], [-1.2, 1.6, -1.5]])
SCALE = np.array([[2, 0, 0.5], [0, 0.5, -0.25]])
SHIFT = np.array([[1, 0, 2.5], [0, 1, -3]])
PROJECTIVE = np.array([[1, 0, 0], [0, 1, 0], [0.01, 0, 1]])
POINTS = np.array([[0, 0, 1], [7, 2, 1], [3, 9, 1]]).T  # y, x, 1
PLANE = np.zeros((8, 10), np.float32)


def blur(tool, source, result):
    tool("convolve", source, result, "--kernel", "box:3")


def warp(tool, source, result, matrix):
    """Return what the tool said."""
    np.savetxt("matrix.txt", matrix)
    return tool("warp", source, result, "--matrix", "matrix.txt").stderr


def imagej_scale(path):
    with tifffile.TiffFile(path) as file:
        settings = file.imagej_metadata
        return (*file.pages[0].resolution, settings.get("spacing"), settings.get("unit"))


def test_imagej_pixel_size(tool):
    settings = {"axes": "TZCYX", "unit": "micron", "spacing": 1.5, "finterval": 30}
    array = np.zeros((2, 4, 3, 8, 10), np.uint16)
    tifffile.imwrite("in.tif", array, imagej=True, resolution=(4, 4), metadata=settings)
    blur(tool, "in.tif", "out.tif")
    assert imagej_scale("out.tif") == (4, 4, 1.5, "micron")
    with tifffile.TiffFile("out.tif") as file:
        assert (file.series[0].axes, file.imagej_metadata["finterval"]) == ("TZCYX", 30)
    for matrix, wanted in ((SCALE, (8, 2)), (TURN, (2, 2))):
        assert "pixel size" not in warp(tool, "in.tif", "out.tif", matrix)
        assert imagej_scale("out.tif") == (*wanted, 1.5, "micron")
    warp(tool, "in.tif", "out.tif", np.diag([2, 1, 1, 0])[:3])
    assert imagej_scale("out.tif") == (4, 4, 3, "micron")
    for matrix in (SHEAR, PROJECTIVE):
        assert "pixel size" in warp(tool, "in.tif", "out.tif", matrix)
        assert imagej_scale("out.tif")[3] is None

    tool("convert", "in.tif", "out.tif", "--dtype", "float64")  # a type that ImageJ lacks
    with tifffile.TiffFile("out.tif") as file:
        assert 'PhysicalSizeX="0.25" PhysicalSizeXUnit="µm"' in file.ome_metadata


def test_ome_pixel_size_and_channel_names(tool):
    settings = {"axes": "CYX", "PhysicalSizeX": 65, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 2}
    settings["Channel"] = {"Name": ["DAPI", "a & b"]}
    tifffile.imwrite("in.tif", np.stack([PLANE, PLANE]), ome=True, metadata=settings)
    warp(tool, "in.tif", "out.tif", SCALE)
    with tifffile.TiffFile("out.tif") as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert [pixels[f"PhysicalSize{key}"] for key in ("X", "XUnit", "Y")] == [32.5, "nm", 4]
    assert [channel["Name"] for channel in pixels["Channel"]] == ["DAPI", "a & b"]


@pytest.mark.parametrize("source", ["jpg", "png", "tif"])
def test_photos_stay_upright_and_in_colour(tool, source):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    tags = Image.Exif()
    tags[274] = 6
    Image.new("RGB", (10, 8)).save(f"in.{source}", exif=tags, icc_profile=profile, dpi=(254, 254))
    for ending in ("jpg", "png", "tif"):
        tool("convert", f"in.{source}", f"out.{ending}")
        with Image.open(f"out.{ending}") as picture:
            assert (picture.getexif()[274], picture.info["icc_profile"]) == (6, profile)
            assert ending != source or picture.info["dpi"] == pytest.approx((254, 254))


SKY = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 80, "CRVAL2": -20}
SKY |= {"CRPIX1": 4.5, "CRPIX2": 2, "OBJECT": "M 13"}
STEPS = {"CDELT1": -0.01, "CDELT2": 0.02}
SIP = {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "A_ORDER": 2, "B_ORDER": 2}
SIP |= {"A_2_0": 0.01, "B_1_1": -0.02, **STEPS}


def assert_same_sky(matrix, key=" "):
    before, after = (WCS(fits.getheader(path), key=key) for path in ("in.fits", "out.fits"))
    wanted = before.all_pix2world(*(matrix @ POINTS)[::-1], 0)
    np.testing.assert_allclose(after.all_pix2world(*POINTS[1::-1], 0), wanted, rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    "form",
    [
        STEPS,
        {"CROTA2": 25, **STEPS},
        {"PC1_2": 0.3, "PC2_1": -0.2, **STEPS},
        {"CD1_1": -0.01, "CD1_2": 0.003, "CD2_2": 0.02},
    ],
)
def test_fits_world_coordinates_follow(tool, form):
    other = {"CTYPE1B": "U", "CTYPE2B": "V", "CRPIX1B": 3, "CDELT2B": 7}
    fits.writeto("in.fits", PLANE, fits.Header(SKY | form | other))
    for matrix in (SHEAR, SCALE, SHIFT):
        assert "WCS" not in warp(tool, "in.fits", "out.fits", matrix)
        assert_same_sky(matrix)
        assert_same_sky(matrix, "B")


def test_fits_coordinates_that_cannot_follow_are_dropped(tool):
    fits.writeto("in.fits", PLANE, fits.Header(SKY | SIP))
    warp(tool, "in.fits", "out.fits", SHIFT)
    assert_same_sky(SHIFT)
    for matrix in (SCALE, PROJECTIVE):
        assert "WCS" in warp(tool, "in.fits", "out.fits", matrix)
        assert list(fits.getheader("out.fits"))[5:] == ["OBJECT", "HISTORY"]


def test_fits_header_survives_without_its_storage_cards(tool):
    primary = fits.PrimaryHDU(header=fits.Header({"TELESCOP": "long " * 30 + ".", "OBJECT": "all"}))
    image = fits.CompImageHDU(np.full((8, 10), 40000, np.uint16), fits.Header(SKY | STEPS))
    image.header["HISTORY"] = "flat-fielded"
    fits.HDUList([primary, image]).writeto("in.fits", checksum=True)
    blur(tool, "in.fits", "out.fits")
    with fits.open("out.fits") as file:
        file.verify("exception")
        header = file[0].header
        np.testing.assert_allclose(file[0].data, 40000, rtol=1e-6)
    assert {key: header[key] for key in SKY} == SKY
    *earlier, added = header["HISTORY"]
    assert (header["TELESCOP"], earlier) == (primary.header["TELESCOP"], ["flat-fielded"])
    assert added.startswith("gridwave")
    assert not {"BZERO", "CHECKSUM", "ZIMAGE", "XTENSION"} & set(header)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_nifti_affine(tool, kind):
    affine = np.array([[0, -2, 0, 10], [2, 0, 0, -20], [0, 0, -3, 5], [0, 0, 0, 1]])
    image = kind(np.zeros((10, 8, 6, 2), np.int16), affine)
    image.set_qform(affine, "scanner")
    image.header.set_zooms((2, 2, 3, 0.75))
    image.to_filename("in.nii.gz")
    blur(tool, "in.nii.gz", "out.nii")
    result = nibabel.load("out.nii")
    assert (type(result), result.header.get_zooms()) == (kind, (2, 2, 3, 0.75))
    np.testing.assert_array_equal(result.affine, affine)

    for matrix in (TURN, SCALE, SHEAR):
        said = warp(tool, "in.nii.gz", "out.nii", matrix)
        step = np.eye(4)
        step[:2, :2], step[:2, 3] = matrix[::-1, 1::-1], matrix[::-1, 2]
        result = nibabel.load("out.nii")
        np.testing.assert_allclose(result.affine, affine @ step, atol=1e-5)
        qform, code = result.get_qform(coded=True)
        assert ("qform" in said) == (code == 0) == (matrix is SHEAR)
        assert matrix is SHEAR or np.allclose(qform, affine @ step, atol=1e-3)
    assert "affine" in warp(tool, "in.nii.gz", "out.nii", PROJECTIVE)
    assert nibabel.load("out.nii").header["sform_code"] == 0


def test_segy_headers(tool):
    segyio.tools.from_array3D("in.sgy", np.ones((2, 3, 5), np.float32), dt=2500)
    blur(tool, "in.sgy", "out.sgy")
    with segyio.open("in.sgy") as before, segyio.open("out.sgy") as after:
        assert (after.text[0], segyio.tools.dt(after)) == (before.text[0], 2500)
        assert dict(after.header[4]) == dict(before.header[4])
    assert "SEG-Y headers" in warp(tool, "in.sgy", "out.sgy", SHIFT)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image, nibabel.Nifti1Pair])
@pytest.mark.parametrize("order", "<>")
def test_nifti_extensions(tool, kind, order):
    image = kind(np.zeros((4, 5, 6), np.int16), np.eye(4), kind.header_class(endianness=order))
    wanted = [(6, b"a comment"), (4, b"<AFNI/>" * 9)]
    image.header.extensions += [nibabel.nifti1.Nifti1Extension(*pair) for pair in wanted]
    path = "in.img" if kind is nibabel.Nifti1Pair else "in.nii.gz"
    image.to_filename(path)
    blur(tool, path, "out.nii")
    kept = nibabel.load("out.nii").header.extensions
    assert [(extension.code, extension.content) for extension in kept] == wanted
    assert "NIfTI extensions" in tool("convert", path, "out.tif").stderr
    assert "NIfTI extensions" in warp(tool, path, "out.nii", SCALE)
    assert not nibabel.load("out.nii").header.extensions


def test_nifti_meaning_of_the_values(tool):
    image = nibabel.Nifti1Image(np.arange(120, dtype=np.float32).reshape(4, 5, 6), np.eye(4))
    image.header.set_intent("t test", (12,))
    image.header["cal_max"] = 50
    image.to_filename("in.nii")
    assert "leaves out" not in tool("convert", "in.nii", "out.nii").stderr
    header = nibabel.load("out.nii").header
    assert (header.get_intent()[:2], header["cal_max"]) == (("t test", (12,)), 50)
    assert "intent" in tool("contrast", "in.nii", "out.nii", "--otsu").stderr
    header = nibabel.load("out.nii").header
    assert (header.get_intent()[0], header["cal_max"]) == ("none", 0)


def test_analyze_origin_is_named(tool):
    image = nibabel.Spm99AnalyzeImage(np.zeros((4, 5, 6), np.int16), None)
    image.header["origin"][:3] = 2, 3, 4
    image.to_filename("in.img")
    assert "origin" in tool("convert", "in.hdr", "out.nii").stderr


def test_segy_extended_text_headers(tool):
    form = segyio.spec()
    form.samples, form.tracecount, form.format, form.ext_headers = range(10), 8, 5, 2
    with segyio.create("in.sgy", form) as file:
        file.trace = PLANE + 1
        file.text[1], file.text[2] = b"first".ljust(3200), b"second".ljust(3200)
    warp(tool, "in.sgy", "out.sgy", np.eye(2, 3))
    with segyio.open("out.sgy", ignore_geometry=True) as file:
        assert [bytes(file.text[i]).strip() for i in (1, 2)] == [b"first", b"second"]
        np.testing.assert_array_equal(file.trace.raw[:], PLANE + 1)
    assert "extended text headers" in tool("convert", "in.sgy", "out.npy").stderr


@pytest.mark.parametrize(("traces", "samples"), [(6, 20), (6, 80), (6, 64), (3, 20)])
def test_segy_events_keep_their_times(tool, traces, samples):
    times = 100 + 4 * np.arange(40, dtype=np.float32)
    segyio.tools.from_array2D("in.sgy", np.tile(times, (6, 1)), dt=4000, delrt=100)
    said = tool("warp", "in.sgy", "out.sgy", "--resize", f"{samples},{traces}").stderr
    assert "--axes 1,0" in said
    assert ("SEG-Y headers" in said) == (traces != 6)
    with segyio.open("out.sgy", ignore_geometry=True) as file:
        assert file.trace.raw[:].shape == (traces, samples)
        np.testing.assert_allclose(file.trace[1][4:-4], file.samples[4:-4], atol=0.01)
