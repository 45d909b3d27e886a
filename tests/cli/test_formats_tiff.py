"""Which pages of a TIFF file make up its image, and what becomes of the rest and of its tags."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import tifffile

GREY = {"photometric": "minisblack"}
BARE = {"metadata": None, **GREY}


def read(tool, path):
    """Return the array, its axes, and what the tool said."""
    said = tool("convert", path, "read.npy").stderr
    return np.load("read.npy"), tool.json("info", path)["axes"], said


def numbered(*shape):
    """Planes of 4 x 5, each filled with its number."""
    return np.arange(np.prod(shape), dtype=np.uint8).repeat(20).reshape(*shape, 4, 5)


def ome(*images, root=""):
    space = 'xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"'
    return f'<?xml version="1.0"?><OME {space} {root}>{"".join(images)}</OME>'


def image(table, order="XYCZT", name="", **sizes):
    sizes = {"X": 5, "Y": 4, "Z": 1, "C": 1, "T": 1} | sizes
    words = " ".join(f'Size{letter}="{size}"' for letter, size in sizes.items())
    pixels = f'<Pixels DimensionOrder="{order}" Type="uint8" {words}>{table}</Pixels>'
    return f'<Image Name="{name}">{pixels}</Image>'


@pytest.mark.parametrize("order", ["".join(order) for order in itertools.permutations("ZCT")])
def test_ome_table_places_shuffled_planes(tool, order):
    sizes = {"Z": 4, "C": 2, "T": 3}
    axes = order[::-1]
    wanted = numbered(2, *map(sizes.get, axes))
    pages = np.random.default_rng(1).permutation(48).reshape(wanted.shape[:-2])
    tables = ["", ""]
    for (position, *index), page in np.ndenumerate(pages):
        first = " ".join(f'First{letter}="{i}"' for letter, i in zip(axes, index, strict=True))
        tables[position] += f'<TiffData {first} IFD="{page}"/>'
    xml = ome(*(image(table, "XY" + order, **sizes) for table in tables))
    stored = wanted.reshape(48, 4, 5)[pages.ravel().argsort()]
    tifffile.imwrite("a.tif", stored, description=xml, **BARE)
    got, got_axes, _ = read(tool, "a.tif")
    np.testing.assert_array_equal(got, wanted)
    assert got_axes == f"I{axes}YX"


def test_ome_is_parsed_as_xml(tool):
    xml = """<?xml version='1.0'?><!-- <Pixels SizeZ="9"> -->
    <o:OME xmlns:o='urn:x'><o:Image><o:Description><![CDATA[<TiffData IFD="1"/>]]></o:Description>
    <o:Pixels PhysicalSizeZ = '7' SizeZ = '3' ID='a>b' DimensionOrder='XYZ&#67;T'>
    <o:TiffData FirstZ='1'\tIFD='0' PlaneCount='2'></o:TiffData><o:TiffData IFD='2'/>
    </o:Pixels></o:Image></o:OME>"""
    tifffile.imwrite("a.tif", numbered(3), description=xml, **BARE)
    assert read(tool, "a.tif")[0][:, 0, 0].tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    ("xml", "planes", "cause"),
    [
        (ome(image('<TiffData FirstZ="1"/>', Z=4)), [0, 0, 1, 2], "1 of its 4 planes"),
        (ome(image("<TiffData/>", Z=2)), [0, 1], "page 3"),
        (ome(image('<TiffData FirstZ="3"/>', Z=3)), [0, 1, 2], "outside the image"),
        (ome(image("<TiffData/>", Z=10**9)), [0, 1, 2], "3 are stored"),
        (ome(image("<TiffData>", Z=3)), [0, 1, 2], "mismatched tag"),
    ],
)
def test_ome_table_that_does_not_fit_is_named(tool, xml, planes, cause):
    tifffile.imwrite("a.tif", numbered(3), description=xml, **BARE)
    got, _, said = read(tool, "a.tif")
    assert got[:, 0, 0].tolist() == planes
    assert cause in said


@pytest.mark.parametrize("is_ome", [True, False])
@pytest.mark.parametrize(
    "series",
    [
        [((2, 8, 8), "CYX"), ((12, 8, 8), "ZYX")],
        [((6, 8, 8), "TYX"), ((6, 8, 8), "ZYX")],
        [((2, 8, 8), "ZYX"), ((2, 7, 8), "ZYX")],
        [((8, 8), "YX"), ((5, 8, 8), "ZYX")],
        [((3, 8, 8), "CYX"), ((8, 8, 3), "YXS")],
        [((4, 4), "YX"), ((64, 64), "YX")],
    ],
)
def test_first_of_unlike_series_is_read(tool, series, is_ome):
    with tifffile.TiffWriter("a.tif", ome=is_ome) as file:
        for value, (shape, axes) in enumerate(series, 1):
            colours = {"photometric": "rgb"} if "S" in axes else GREY
            file.write(np.full(shape, value, np.uint8), metadata={"axes": axes}, **colours)
    got, axes, said = read(tool, "a.tif")
    assert (got.shape, axes) == series[0]
    assert (got == 1).all()
    assert "left out" in said


@pytest.mark.parametrize("is_ome", [True, False])
def test_like_series_are_one_more_axis(tool, is_ome):
    with tifffile.TiffWriter("a.tif", ome=is_ome) as file:
        for stack in numbered(2, 3):
            file.write(stack, metadata={"axes": "ZYX"}, **GREY)
    got, axes, _ = read(tool, "a.tif")
    np.testing.assert_array_equal(got, numbered(2, 3))
    assert axes == "IZYX"


@pytest.mark.parametrize("companion", [False, True])
def test_ome_set_is_read_whole_from_any_file(tool, companion):
    wanted = numbered(2, 3)
    run = '<TiffData FirstC="{0}" PlaneCount="3"><UUID FileName="c{0}.tif">urn:uuid:{0}</UUID>'
    whole = image("".join(run.format(c) + "</TiffData>" for c in range(2)), "XYZCT", Z=3, C=2)
    Path("set").mkdir()
    Path("set/all.ome").write_text(ome(whole))
    content = '<BinaryOnly MetadataFile="all.ome"/>' if companion else whole
    for c in range(2):
        xml = ome(content, root=f'UUID="urn:uuid:{c}"')
        tifffile.imwrite(f"set/c{c}.tif", wanted[c], description=xml, **BARE)
    for c in range(2):
        got, axes, said = read(tool, f"set/c{c}.tif")
        np.testing.assert_array_equal(got, wanted)
        assert axes == "CZYX"
        assert f"c{1 - c}.tif" in said
    Path("set/c1.tif").rename("set/renamed.tif")
    np.testing.assert_array_equal(read(tool, "set/renamed.tif")[0], wanted)
    got, _, said = read(tool, "set/c0.tif")
    np.testing.assert_array_equal(got, wanted[0])
    assert "lacks c1.tif" in said


def test_ome_series_in_other_files_are_named(tool):
    run = '<TiffData PlaneCount="3"><UUID FileName="p{0}.tif">urn:uuid:{0}</UUID></TiffData>'
    xml = ome(*(image(run.format(p), name=f"Pos{p}", T=3) for p in range(2)))
    tifffile.imwrite("p1.tif", numbered(3), description=xml, **BARE)
    got, axes, said = read(tool, "p1.tif")
    assert (got.shape, axes) == ((3, 4, 5), "TYX")
    assert '"Pos0" in p0.tif' in said


@pytest.mark.parametrize("order", ["czt", "zct", "tcz", "ctz", "ztc", "tzc"])
def test_imagej_order(tool, order):
    text = f"ImageJ=1.53\nimages=24\nchannels=2\nslices=3\nframes=4\norder={order}\n"
    tifffile.imwrite("a.tif", numbered(24), description=text, **BARE)
    tool("convert", "a.tif", "b.tif")
    got, axes, _ = read(tool, "a.tif")
    for path in ("a.tif", "b.tif"):
        with tifffile.TiffFile(path) as file:
            assert axes == file.series[0].axes == order[::-1].upper() + "YX"
            np.testing.assert_array_equal(got, file.asarray())


def test_marked_thumbnail_is_passed_over(tool):
    with tifffile.TiffWriter("a.tif") as file:
        file.write(np.zeros((2, 2), np.uint8), subfiletype=1, **BARE)
        file.write(numbered(3), **BARE)
    got, _, said = read(tool, "a.tif")
    np.testing.assert_array_equal(got, numbered(3))
    assert "page 1 (2 x 2)" in said


@pytest.mark.parametrize("side", [32, 24, 8])
def test_slide_is_read_without_its_thumbnail(tool, side):
    slide = np.full((32, 32, 3), 7, np.uint8)
    way = {"description": "Aperio Image Library v12", "metadata": None}
    with tifffile.TiffWriter("a.svs") as file:
        file.write(slide, tile=(16, 16), **way)
        file.write(np.zeros((side, side, 3), np.uint8), **way)
        file.write(np.zeros((20, 30, 3), np.uint8), subfiletype=1, **way)
    got, _, said = read(tool, "a.svs")
    np.testing.assert_array_equal(got, slide)
    assert "page 2" in said


@pytest.mark.parametrize("no_data", [None, -9999])
@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("gap", [0, 1, 3])
def test_sparse_tiles_hold_the_no_data_value(tool, gap, compression, no_data):
    tiles = (np.full((16, 16), i + 1, np.int16) for i in range(4))
    tags = [(42113, "s", 0, str(no_data))] if no_data else []
    form = {"shape": (30, 20), "dtype": np.int16, "tile": (16, 16)}
    tifffile.imwrite("a.tif", tiles, compression=compression, extratags=tags, **form)
    with tifffile.TiffFile("a.tif", mode="r+") as file:
        for tag in map(file.pages[0].tags.get, ("TileOffsets", "TileByteCounts")):
            tag.overwrite([0 if i == gap else value for i, value in enumerate(tag.value)])
    got, _, said = read(tool, "a.tif")
    wanted = np.where(np.arange(4) == gap, no_data or 0, [1, 2, 3, 4]).reshape(2, 2)
    np.testing.assert_array_equal(got, np.kron(wanted, np.ones((16, 16)))[:30, :20])
    assert "1 of its tiles" in said


def test_imagej_calibration_lasts_while_the_values_do(tool):
    settings = {"cf": 0, "c0": -1024, "c1": 1, "vunit": "HU", "xorigin": 3}
    tifffile.imwrite("a.tif", numbered(3), imagej=True, metadata={"axes": "ZYX", **settings})
    assert "leaves out" not in tool("convert", "a.tif", "b.tif").stderr
    with tifffile.TiffFile("b.tif") as file:
        assert file.imagej_metadata.items() >= settings.items()
    assert "calibration" in tool("convert", "a.tif", "b.npy").stderr
    assert "calibration" in tool("convolve", "a.tif", "b.tif", "--kernel", "box:3").stderr
    with tifffile.TiffFile("b.tif") as file:
        assert "cf" not in file.imagej_metadata


def geotiff(path, placement, raster_type, **way):
    keys = (1, 1, 0, 2, 1025, 0, 1, raster_type, 3072, 0, 1, 32633)
    tags = [(code, "d", len(values), values) for code, values in placement.items()]
    tags += [(34735, "H", len(keys), keys), (42113, "s", 0, "nan"), (65000, "H", 1, 7)]
    tifffile.imwrite(path, np.ones((8, 10), np.float32), extratags=tags, **way)


def places(path, rows, columns):
    """Easting and northing of pixel centres, by the GeoTIFF standard's formulas."""
    with tifffile.TiffFile(path) as file:
        tags = file.geotiff_metadata
    assert tags["ProjectedCSTypeGeoKey"] == 32633
    half = 0.5 * (tags["GTRasterTypeGeoKey"] == 1)
    i, j = columns + half, rows + half
    if "ModelTransformation" in tags:
        assert not {"ModelTiepoint", "ModelPixelScale"} & set(tags)
        return (np.array(tags["ModelTransformation"]) @ [i, j, 0 * i, 1 + 0 * i])[:2]
    (i0, j0, _, x, y, _), (across, down, _) = tags["ModelTiepoint"], tags["ModelPixelScale"]
    return x + (i - i0) * across, y - (j - j0) * down


TIED = {33550: (30, 20, 0), 33922: (1, 2, 0, 5e5, 4e6, 0)}
TURNED = {34264: (24, 12, 0, 5e5, 18, -16, 0, 4e6, 0, 0, 0, 0, 0, 0, 0, 1)}


@pytest.mark.parametrize("placement", [TIED, TURNED])
@pytest.mark.parametrize(
    ("raster_type", "way"), [(1, {}), (2, {"byteorder": ">", "bigtiff": True})]
)
def test_geotiff_keeps_each_pixel_in_its_place(tool, placement, raster_type, way):
    geotiff("a.tif", placement, raster_type, **way)
    points = np.array([[0, 0, 1], [7, 2, 1], [3, 9, 1]]).T
    said = tool("convolve", "a.tif", "b.tif", "--kernel", "box:3").stderr
    assert "GeoTIFF" not in said
    assert "tag 65000" in said
    np.testing.assert_array_equal(places("b.tif", *points[:2]), places("a.tif", *points[:2]))
    for matrix in ([[2, 0, 0.5], [0, 0.5, -3]], [[-1, 0, 7], [0, 1, 0]], [[1, 3, 2], [-1, 2, 5]]):
        np.savetxt("matrix.txt", matrix)
        assert "GeoTIFF" not in tool("warp", "a.tif", "b.tif", "--matrix", "matrix.txt").stderr
        wanted = places("a.tif", *(matrix @ points))
        np.testing.assert_allclose(places("b.tif", *points[:2]), wanted, rtol=0, atol=1e-6)


def test_geotiff_that_cannot_be_kept_is_named(tool):
    geotiff("a.tif", TIED, 1)
    assert "GeoTIFF" in tool("convert", "a.tif", "b.fits").stderr
    geotiff("control.tif", {33922: (0, 0, 0, 1, 2, 0, 9, 7, 0, 5, 6, 0)}, 1)
    for path, matrix in (("a.tif", np.eye(3) + 0.01), ("control.tif", np.eye(2, 3) * 2)):
        np.savetxt("matrix.txt", matrix)
        assert "GeoTIFF" in tool("warp", path, "b.tif", "--matrix", "matrix.txt").stderr
        with tifffile.TiffFile("b.tif") as file:
            assert not {33550, 33922, 34735} & set(file.pages[0].tags.keys())
