"""Writes small seed files for the fuzzers, one folder for each parser: seeds.py FOLDER."""

import io
import sys
from pathlib import Path

import nibabel
import numpy as np
import segyio
import tifffile
from astropy.io import fits
from PIL import Image

VALUES = np.arange(2 * 3 * 16 * 16, dtype=np.uint16).reshape(2, 3, 16, 16)
SMALL = VALUES[0, 0, :3, :5]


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


for write in (npy, pnm, segy, tiff, nifti, cards, exif, table):
    place = Path(sys.argv[1]) / write.__name__
    place.mkdir(parents=True, exist_ok=True)
    write(place)
