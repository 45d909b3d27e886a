"""Compressed FITS images read right or are refused, and every header that is written is true."""

from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS, DistortionLookupTable

PLANE = np.ones((8, 10), np.float32)
BLUR = ["--kernel", "box:3"]
OPERATIONS = [["convert"], ["convolve", *BLUR], ["warp", "--resize", "5,7"]]
INTEGERS = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]


def shuffle_cards(path, random):
    """Reorder the extension's cards, but for the eight whose place is fixed."""
    whole = Path(path).read_bytes()
    start = whole.index(b"XTENSION") + 8 * 80
    end = next(at for at in range(start, len(whole), 80) if whole[at : at + 8] == b"END     ")
    cards = random.permutation(np.frombuffer(whole[start:end], "V80"))
    Path(path).write_bytes(whole[:start] + cards.tobytes() + whole[end:])


@pytest.mark.parametrize("method", ["RICE_1", "GZIP_1", "GZIP_2", "HCOMPRESS_1", "NOCOMPRESS"])
def test_tiles_in_any_card_order(tool, method):
    random = np.random.default_rng(1)
    for dtype in map(np.dtype, [*INTEGERS, "float32", "float64"]):
        if dtype.kind == "f":
            array = random.normal(size=(2, 20, 30)).astype(dtype)
            array[0, 3, 4] = np.nan
        elif method == "HCOMPRESS_1" or (method == "RICE_1" and dtype.itemsize == 8):
            if dtype.itemsize == 8 or dtype == "uint32":
                continue  # beyond these methods
            array = random.integers(0, 100, (2, 20, 30), dtype)
        else:
            array = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (2, 20, 30), dtype)
        header = fits.Header({"OBJECT": "M 13"})
        image = fits.CompImageHDU(array, header, compression_type=method, tile_shape=(1, 16, 16))
        image.writeto("a.fits", overwrite=True)
        wanted = fits.getdata("a.fits", memmap=False)
        shuffle_cards("a.fits", random)
        if method == "NOCOMPRESS" or dtype.name.endswith("int64"):
            assert f"holds {method} tiles" in tool.refuses("convert", "a.fits", "b.fits")
            continue
        tool("convert", "a.fits", "b.fits")
        with fits.open("b.fits", memmap=False) as file:
            file.verify("exception")
            assert file[0].data.dtype.name == dtype.name
            np.testing.assert_allclose(
                file[0].data, wanted, atol=1e-6 * (dtype.kind == "f"), rtol=0
            )
            assert file[0].header["OBJECT"] == "M 13"
            assert not [key for key in file[0].header if key.startswith(("Z", "T"))]


def test_tiles_in_the_column_for_uncompressed_ones(tool):
    array = np.arange(6, dtype=np.int16).reshape(2, 3)
    columns = [fits.Column("COMPRESSED_DATA", "PB()", array=[[], []])]
    columns.append(fits.Column("UNCOMPRESSED_DATA", "PI()", array=list(array)))
    cards = {"ZIMAGE": True, "ZCMPTYPE": "NOCOMPRESS", "ZBITPIX": 16, "ZNAXIS": 2}
    cards |= {"ZNAXIS1": 3, "ZNAXIS2": 2, "ZTILE1": 3, "ZTILE2": 1}
    fits.BinTableHDU.from_columns(columns, fits.Header(cards)).writeto("a.fits")
    tool("convert", "a.fits", "a.npy")
    np.testing.assert_array_equal(np.load("a.npy"), array, strict=True)


def test_64_bit_integers_are_exact_or_called_rounded(tool):
    array = np.array([[2**62 + 1, -1]])
    fits.writeto("a.fits", array)
    tool("convert", "a.fits", "a.npy")
    np.testing.assert_array_equal(np.load("a.npy"), array, strict=True)
    fits.setval("a.fits", "BLANK", value=-1)
    assert "rounds" in tool("convert", "a.fits", "a.npy").stderr
    np.testing.assert_array_equal(np.load("a.npy"), [[2.0**62, np.nan]])


def test_header_padded_with_zeros(tool):
    fits.writeto("a.fits", PLANE, fits.Header({"END-DATE": 1, "OBJECT": "M 13"}))
    whole = Path("a.fits").read_bytes()
    Path("a.fits").write_bytes(whole[:2880].rstrip().ljust(2880, b"\0") + whole[2880:])
    tool("convert", "a.fits", "b.fits")
    assert list(fits.getheader("b.fits"))[5:] == ["END-DATE", "OBJECT", "HISTORY"]
    np.testing.assert_array_equal(fits.getdata("b.fits"), PLANE)


def test_other_hdus_are_named(tool):
    images = [fits.ImageHDU(PLANE, name="SCI"), fits.CompImageHDU(PLANE, name="ERR")]
    table = fits.BinTableHDU.from_columns([fits.Column("a", "J", array=[1])], name="BEAMS")
    primary = fits.PrimaryHDU(header=fits.Header({"CASAMBM": True}))
    fits.HDUList([primary, *images, table]).writeto("a.fits")
    said = tool("convert", "a.fits", "b.fits").stderr
    assert "read HDU 1 (SCI), and left out HDU 2 (ERR), 3 (BEAMS)" in said
    assert "CASAMBM" not in fits.getheader("b.fits"), "it announces the table of beams"


def sky():
    world = WCS(naxis=2)
    world.wcs.ctype, world.wcs.crval = ["RA---TAN", "DEC--TAN"], [80, -20]
    world.wcs.cdelt, world.wcs.crpix = [-0.01, 0.02], [4, 5]
    return world


@pytest.mark.parametrize("stages", [["cpdis1", "cpdis2"], ["det2im1", "det2im2"]])
def test_no_card_points_to_a_distortion_table(tool, stages):
    world = sky()
    for stage in stages:
        setattr(world, stage, DistortionLookupTable(PLANE / 10, (1, 1), (1, 1), (1, 1)))
    file = world.to_fits()
    file[0].data = PLANE
    file.writeto("a.fits")
    for command, *flags in OPERATIONS:
        assert "distortion tables" in tool(command, "a.fits", "b.fits", *flags).stderr
        result = WCS(fits.getheader("b.fits"))
        assert result.has_celestial
        assert not result.has_distortion


def test_alternate_systems_are_dropped_whole(tool):
    header = sky().to_header() + sky().to_header(key="O")
    header.update(RESTFRQO=0.0, A_ORDERO=2, A_2_0O=0.01)
    fits.writeto("a.fits", PLANE, header)
    np.savetxt("matrix.txt", np.eye(3) + 0.01)
    assert "WCS" in tool("warp", "a.fits", "b.fits", "--matrix", "matrix.txt").stderr
    header = fits.getheader("b.fits")
    assert not [key for key in header if key.endswith("O")]
    assert header["RADESYS"] == "ICRS"


@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
def test_astropy_loads_the_wcs_of_every_sample_output(tool, data):
    paths = [path for path in data.glob("*/**/*.fits*") if path.name != "tb.fits"]
    assert any("dss" in path.name for path in paths), "a plate solution"
    for path in paths:
        before = WCS(fits.getheader(path))
        for command, *flags in OPERATIONS:
            said = tool(command, path, "b.fits", *flags).stderr
            after = WCS(fits.getheader("b.fits"))
            if before.has_celestial and command == "warp":
                assert after.has_celestial != ("world coordinates" in said), path
            elif before.has_celestial:
                assert after.pixel_to_world(3, 4) == before.pixel_to_world(3, 4), path


def test_history_follows_the_earlier_cards(tool):
    name = "é " + "long " * 30 + ".fits"
    fits.writeto(name, PLANE, fits.Header([("HISTORY", "flat-fielded")]))
    np.save("a.npy", PLANE)
    for path, earlier in ((name, "flat-fielded "), ("a.npy", "")):
        tool("convolve", path, "b.fits", *BLUR)
        with fits.open("b.fits") as file:
            file.verify("exception")
            history = " ".join(file[0].header["HISTORY"])
        assert history.startswith(earlier + "gridwave")
        assert "box:3" in history


def test_a_filter_makes_the_beam_stale(tool):
    beam = {"BMAJ": 0.01, "BMIN": 0.005, "BPA": 30, "PPBEAM": 23.8, "BUNIT": "Jy/beam"}
    fits.writeto("a.fits", PLANE, fits.Header(beam))
    assert "stale" not in tool("convert", "a.fits", "b.fits").stderr
    said = tool("convolve", "a.fits", "b.fits", *BLUR).stderr
    assert f"({', '.join(beam)}) are stale" in said
    assert "beam before" in str(fits.getheader("b.fits")["HISTORY"])
    assert "BUNIT" in tool("contrast", "a.fits", "b.fits", "--otsu").stderr
    assert "BUNIT" not in fits.getheader("b.fits")


@pytest.mark.parametrize(
    ("cards", "scale", "zero"),
    [
        (["BZERO= 32768"], 1, 32768),
        (["BSCALE =2.5", "BZERO =-1 / typed"], 2.5, -1),
        (["bzero   = 32768"], 1, 32768),
        (["BSCALE  = 1", "BSCALE  = 2"], 1, 0),
        (["BSCALE  = 2", "BSCALE  = 1", "BZERO=32768"], 2, 32768),
    ],
)
def test_typed_and_repeated_cards_scale_the_values_once(tool, cards, scale, zero):
    stored = np.arange(-7, 8, dtype=">i2").reshape(3, 5)
    fixed = fits.PrimaryHDU(stored).header.tostring(endcard=False, padding=False)
    header = fixed + "".join(card.ljust(80) for card in [*cards, "END"])
    Path("a.fits").write_bytes(header.ljust(2880).encode() + stored.tobytes().ljust(2880, b"\0"))
    tool("convert", "a.fits", "b.fits")
    tool("convert", "b.fits", "c.npy")
    for got in fits.getdata("b.fits", memmap=False), np.load("c.npy"):
        np.testing.assert_array_equal(got, stored.astype(float) * scale + zero)


@pytest.mark.parametrize("keyword", [b"NAXIS", b"NAXIS2"])
def test_a_damaged_size_is_not_read_as_an_empty_image(tool, keyword):
    fits.writeto("a.fits", np.ones((3, 5), np.int16))
    damaged = Path("a.fits").read_bytes().replace(keyword + b" ", keyword + b"\0")
    Path("b.fits").write_bytes(damaged)
    assert "NAXIS cards" in tool.refuses("info", "b.fits")
