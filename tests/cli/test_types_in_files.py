"""bfloat16 and complex values in files and commands."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from ml_dtypes import bfloat16
from scipy import ndimage

FIELD = np.random.default_rng(1).standard_normal((30, 80)).view(complex)


@pytest.mark.parametrize("dtype", ["<c8", ">c8", "<c16", ">c16"])
@pytest.mark.parametrize("order", "CF")
def test_complex_values_go_through_npy_nifti_and_raw(tool, dtype, order):
    a = FIELD.astype(dtype, order=order)
    np.save("a.npy", a)
    tool("convert", "a.npy", "b.nii")
    np.testing.assert_array_equal(np.asarray(nibabel.load("b.nii").dataobj).T, a)
    tool("convert", "b.nii", "c.raw")
    tool("convert", "c.raw", "d.npy", "--raw-shape", "30,40", "--raw-dtype", a.dtype.name)
    assert np.load("d.npy").dtype == a.dtype.name
    np.testing.assert_array_equal(np.load("d.npy"), a)


@pytest.mark.parametrize("budget", [[], ["--memory", "1M"]])
def test_complex_data_and_kernels_are_filtered(tool, budget):
    a, kernel = np.tile(FIELD, (12, 6)), FIELD[:3, :5]
    np.save("a.npy", a)
    np.save("k.npy", kernel)
    tool("convolve", "a.npy", "b.npy", "--kernel", "k.npy", *budget)
    wanted = ndimage.convolve(a, kernel, mode="nearest")
    np.testing.assert_allclose(np.load("b.npy"), wanted, atol=1e-12)
    np.save("real.npy", a.real)
    tool("convolve", "real.npy", "b.npy", "--kernel", "k.npy", *budget)
    wanted = ndimage.convolve(a.real, kernel, mode="nearest")
    np.testing.assert_allclose(np.load("b.npy"), wanted, atol=1e-12)
    tool("warp", "a.npy", "b.npy", "--rotate", "180", *budget)
    np.testing.assert_array_equal(np.load("b.npy"), a[::-1, ::-1])


@pytest.mark.parametrize("fill", [0, 2])
def test_ranks_share_a_complex_stencil(mpi, fill):
    np.save("a.npy", FIELD)
    mpi(
        2, f"stencil a.npy b.npy --coefficients 0.6,0.1 --steps 2 --boundary constant --fill {fill}"
    )
    wanted, star = FIELD, [[0, 0.1, 0], [0.1, 0.6, 0.1], [0, 0.1, 0]]
    for _ in range(2):
        wanted = ndimage.convolve(wanted, star, mode="constant", cval=fill)
    np.testing.assert_allclose(np.load("b.npy"), wanted, atol=1e-14)


def test_info_gives_magnitudes(tool):
    np.save("a.npy", [3 + 4j, -1j, complex(0, np.nan)])
    found = tool.json("info", "a.npy")
    wanted = {"dtype": "complex128", "of": "magnitudes", "min": 1, "max": 5, "mean": 3, "nan": 1}
    assert {key: found[key] for key in wanted} == wanted


@pytest.mark.parametrize(
    "words",
    [
        *(f"convert a.npy b.{kind}" for kind in ("tif", "png", "fits", "sgy", "csv")),
        "convert a.npy b.npy --dtype float32",
        "convert a.npy b.npy --preview b.png",
        "histogram a.npy",
        "contrast a.npy b.npy --equalize",
        "deconvolve a.npy b.npy --psf gaussian:1",
    ],
)
def test_complex_values_are_refused_by_name(tool, words):
    np.save("a.npy", FIELD)
    assert "complex128" in tool.refuses(*words.split())
    assert not list(Path().glob("b.*"))


@pytest.mark.parametrize("budget", [[], ["--memory", "1M"]])
def test_bfloat16_is_kept_in_raw_files_and_widened_in_others(tool, budget):
    a = np.tile(FIELD.real, (30, 20)).astype("float32")
    np.save("a.npy", a)
    tool("convert", "a.npy", "b.raw", "--dtype", "bfloat16", *budget)
    assert Path("b.raw").read_bytes() == a.astype(bfloat16).tobytes()
    for path, read in ("c.npy", np.load), ("c.tif", tifffile.imread):
        tool("convert", "b.raw", path, "--raw-shape", "900,800", "--raw-dtype", "bfloat16", *budget)
        assert read(path).dtype == "float32"
        np.testing.assert_array_equal(read(path), a.astype(bfloat16).astype("float32"))
