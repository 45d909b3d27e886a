"""Writes small seed files for the fuzzers, one folder for each parser: seeds.py FOLDER."""

import io
import sys
import zlib
from pathlib import Path

import mrcfile
import nibabel
import numpy as np
import segyio
import tifffile
from astropy.io import fits
from PIL import Image

VALUES = np.arange(2 * 3 * 16 * 16, dtype=np.uint16).reshape(2, 3, 16, 16)
SMALL = VALUES[0, 0, :3, :5]
CHOICES = [b"@@@1:,:-1\n0", b"@@@X=1,y=-2:", b"@@@:,0:1,1:2\n\nTYX", b"@@@1:2\nSCI,2"]


def npy(folder):
    for i, array in enumerate([SMALL, SMALL.T.astype(">f8"), SMALL[0] > 1, VALUES[:, :, :2, :2]]):
        np.save(folder / f"{i}.npy", array)


def pnm(folder):
    texts = [b"P1 2 2 0110", b"P2\n# note\n2 1 999 5 998", b"P3 1 1 9 1 2 3", b"P4 9 1 ab"]
    for i, text in enumerate([*texts, b"P5 2 1 65535\nabcd", b"P6 1 1 255\r\nabc"]):
        (folder / f"{i}.pnm").write_bytes(text)


def segy(folder):
    for code in (1, 5):
        cube = VALUES[:, :, 0, :3].astype(np.float32)
        segyio.tools.from_array3D(folder / f"{code}.sgy", cube, format=code)


def tiff(folder):
    ways = [
        {"imagej": True, "metadata": {"axes": "ZCYX", "unit": "um", "spacing": 2}},
        {"imagej": True, "truncate": True},
        {"ome": True, "metadata": {"axes": "CZYX", "PhysicalSizeX": 0.5}},
        {"photometric": "rgb", "planarconfig": "separate", "bigtiff": True, "byteorder": ">"},
        {"photometric": "minisblack", "tile": (16, 16), "compression": "zlib", "predictor": True},
        {
            "extratags": [
                (33550, "d", 3, (2, 2, 0)),
                (33922, "d", 6, [1] * 6),
                (42113, "s", 0, "9"),
            ]
        },
        {"imagej": True, "metadata": {"cf": 0, "c0": 1, "xorigin": 2, "order": "zct"}},
    ]
    for i, way in enumerate(ways):
        tifffile.imwrite(folder / f"{i}.tif", VALUES[..., :2, :5], **way)
    for name, ome in (("series", False), ("series.ome", True)):
        with tifffile.TiffWriter(folder / f"{name}.tif", ome=ome) as file:
            for axes in ("ZYX", "ZYX", "TYX"):
                file.write(VALUES[:, 0, :2, :5], metadata={"axes": axes})
    for mode in ("1", "P"):
        Image.fromarray(SMALL.astype(np.uint8)).convert(mode).save(folder / f"{mode}.tif")


def nifti(folder):
    for i, kind in enumerate([nibabel.Nifti1Image, nibabel.Nifti2Image]):
        image = kind(VALUES[..., :2, :2] / 7, np.diag([2.0, 3, 4, 1]))
        image.set_data_dtype(np.int16)
        image.set_qform(image.affine, 1)
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension(6, b"note"))
        image.to_filename(folder / f"{i}.nii")


def cards(folder):
    forms = [{"CD1_1": 2.0, "CD2_2": 1.0}, {"CROTA2": 9.0, "CRPIX1A": 1}, {"A_ORDER": 2, "LTV1": 1}]
    forms.append({"CPDIS1": "Lookup", "CTYPE2": "WAVE-TAB", "BMAJ": 1, "AMDX1": 2})
    for i, form in enumerate(forms):
        header = fits.Header({"CRPIX1": 2.0, "CDELT2": 0.1, "CTYPE1": "RA---TAN", **form})
        fits.writeto(folder / f"{i}.fits", SMALL, header, overwrite=True)


def mrc(folder):
    forms = [
        ("i1", {}),
        (">i2", {"mapc": 3, "maps": 1, "nxstart": 4, "ispg": 19, "cellb": (90, 94, 90)}),
        ("f4", {"ispg": 401, "mz": 1, "origin": (1, 2, 3)}),
        ("f2", {"ispg": 0, "mz": 1, "exttyp": b"FEI1"}),
        ("u2", {"exttyp": b"SERI"}),
        ("c8", {"mode": 3}),
        ("f4", {"mode": 16}),
        ("i1", {"mode": 101}),
    ]
    for i, (dtype, fields) in enumerate(forms):
        with mrcfile.new(folder / f"{i}.mrc", VALUES[0, :, :3, :5].astype(dtype)) as file:
            file.set_extended_header(np.full(6 * ("exttyp" in fields), 8, "i4"))
            file.voxel_size = 1.5
            for name, value in fields.items():
                file.header[name] = value
        (folder / f"{i}").write_bytes((folder / f"{i}.mrc").read_bytes() + CHOICES[i % 3])


def hdf5(folder):
    """Recipes, as fuzz_hdf5.c reads them."""
    shuffled = bytes(range(32))
    chunks = [shuffled, zlib.compress(shuffled), b"\1ab\xe0\x15\1", shuffled + b"\0\0\0\0"]
    tags = b'{"key": "z"}, {"key": "y"}, {"key": "x"}'
    for i, filters in enumerate([0, 1, 2, 0o23, 4, 0o43, 5, 0o523]):
        chunk = chunks[(0, 0, 1, 1, 2, 2, 3, 1)[i]]
        recipe = bytes([3, 2, 3, 5, 2, 2, 4, 2 + i % 2, *filters.to_bytes(2, "little"), i])
        texts = b"".join(bytes([len(text)]) + text for text in (b"a/b", b"time", tags, chunk))
        (folder / f"{i}").write_bytes(recipe + texts + CHOICES[i % 3])


def choice(folder):
    """The other parsers' files, with a crop, a part and a layout."""
    images = [fits.ImageHDU(SMALL, name="SCI", ver=version) for version in (1, 2)]
    fits.HDUList([fits.PrimaryHDU(), *images]).writeto(folder.parent / "cards/parts.fits")
    for i, path in enumerate(sorted(folder.parent.glob("*/*.*"))):
        for j in 0, 3 if path.suffix == ".fits" else 1 + i % 2:
            if path.parent.name != "table":
                (folder / f"{i}-{j}").write_bytes(path.read_bytes() + CHOICES[j])


def exif(folder):
    tags = Image.Exif()
    tags[274] = 6
    for name in ("png", "jpeg"):
        stream = io.BytesIO()
        Image.fromarray(SMALL.astype(np.uint8)).save(stream, name, exif=tags, dpi=(72, 96))
        (folder / f"0.{name}").write_bytes(stream.getvalue())


def table(folder):
    texts = [
        'Survey 1\nname,"X (m)",y,depth\n"R,1",1.5,-2e3,1/9\nR2,4,5,nan\nend of list\n',
        "\ufeff# x z\r\n1 2 # note\r\n\r\n3\t4\r\n",
        "x;z\n1.500,5;\u22122\n1\u00a0000;0,25\n;\n",
        "amplitude\n0\n0,05\n-0,5\n",
        ",0,1\n0,1.0,2.0\n1,3.0,#N/A\n",
    ]
    for i, text in enumerate(texts):
        (folder / f"{i}.txt").write_bytes(text.encode())
    (folder / "wide.txt").write_bytes(texts[2].encode("utf-16"))


for write in (npy, pnm, segy, tiff, nifti, cards, mrc, hdf5, exif, table, choice):
    place = Path(sys.argv[1]) / write.__name__
    place.mkdir(parents=True, exist_ok=True)
    write(place)
