"""gridwave deconvolve with a bead, with optics and in tiles; and the same tiles in Dask."""

import dask.array as da
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from scipy import ndimage

import gridwave as gw

OPTICS = "--na 1.4 --wavelength 520 --index 1.515"


def scene(shape, psf):
    """Clouds and stars that brighten along x, so that each tile has another mean."""
    rng = np.random.default_rng(0)
    light = ndimage.gaussian_filter(rng.random(shape) ** 8, 2) * np.linspace(100, 3000, shape[-1])
    light.flat[rng.integers(0, light.size, 200)] += rng.uniform(0, 5000, 200)
    return rng.poisson(gw.convolve(light + 20, psf)).astype(np.float32)


@pytest.mark.parametrize(
    ("psf", "options"),
    [
        (gw.kernels.box(7), {}),
        (gw.kernels.disk(3), {"accelerate": True, "background": 20, "boundary": "wrap"}),
        (np.eye(7) / 7, {"iterations": 3, "accelerate": True, "boundary": "constant"}),
    ],
)
def test_tiles_and_chunks_leave_no_seams(tool, psf, options):
    a = scene((2, 420, 500), psf) * np.float32([1, 3])[:, None, None]
    a[0, 100:104, 248:252] = np.nan
    wanted = gw.deconvolve(a, psf, **options)
    np.save("in.npy", a)
    np.save("psf.npy", psf)
    flags = " ".join(
        f"--{name} {'' if value is True else value}" for name, value in options.items()
    )
    tool("deconvolve", *f"in.npy out.npy --psf psf.npy --memory 4M {flags}".split())
    lazy = gw.deconvolve(da.from_array(a, (1, 50, 60)), psf, **options)
    assert lazy.chunksize[0] == 1 and lazy.numblocks[2] > 1
    for got in np.load("out.npy"), lazy.compute():
        error = abs(got - wanted).max((1, 2)) / wanted.max((1, 2))
        assert error.max() < 1e-3


def test_a_stack_far_larger_than_the_budget_is_done_in_place(tool):
    np.save("in.npy", np.full((30, 500, 500), 7, np.uint16))
    tool(
        "deconvolve",
        *["in.npy", "out.npy", "--psf", "box:3,3,3", "--iterations", "2", "--memory", "16M"],
    )
    assert_allclose(np.load("out.npy"), 7, rtol=1e-5)


def test_optics_take_the_spacing_from_the_file(tool):
    a = scene((6, 30, 32), gw.kernels.gaussian(1))
    metadata = {"axes": "ZYX", "spacing": 300, "unit": "nm"}
    tifffile.imwrite("in.tif", a, imagej=True, resolution=(0.01, 0.01), metadata=metadata)
    np.save("in.npy", a)
    said = tool.json("deconvolve", "in.tif", "out.npy", *OPTICS.split(), "--accelerate")
    psf = gw.kernels.widefield(
        said["kernel_shape"], (3e-7, 1e-7, 1e-7), na=1.4, wavelength=520e-9, index=1.515
    )
    assert_allclose(np.load("out.npy"), gw.deconvolve(a, psf, accelerate=True), rtol=1e-3)
    assert "give --spacing" in tool.refuses("deconvolve", "in.npy", "x.npy", *OPTICS.split())
    tool("deconvolve", "in.npy", "x.npy", *OPTICS.split(), "--accelerate", "--spacing", ".3,.1,.1")
    assert_allclose(np.load("x.npy"), np.load("out.npy"), rtol=1e-3)


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("", 2, "--bead"),
        ("--bead in.npy --psf box:3", 2, "--bead"),
        ("--bead in.npy --anchor peak", 2, "--anchor goes only with --psf"),
        ("--psf box:3 --index 1", 2, "--index goes only with --na"),
        ("--bead in.npy", 1, "in.npy: the bead's picture has no bead"),
        ("--na 1.4 --index 1.5", 2, "--wavelength"),
        ("--na 1.4 --index 1.5 --wavelength 0.52", 2, "it is in nm"),
        ("--na 1.4 --index 1 --wavelength 520 --spacing 1,1", 1, "above the refractive index"),
    ],
)
def test_a_wrong_psf_is_refused(tool, flags, status, cause):
    np.save("in.npy", np.ones((9, 9)))
    assert cause in tool.refuses("deconvolve", "in.npy", "out.npy", *flags.split(), status=status)


def test_a_real_bead_leaves_no_lines_and_keeps_the_flux(tool, data):
    stack, bead = data / "samples/zstack_dapi.tif", data / "samples/psf_measured.tif"
    tool("deconvolve", stack, "sharp.tif", "--bead", bead, "--accelerate")
    before, after = tifffile.imread(stack).astype(float), tifffile.imread("sharp.tif")
    assert after.sum() == pytest.approx(before.sum(), rel=0.03)
    psf = gw.kernels.from_bead(tifffile.imread(bead))
    errors = [(gw.convolve(x, psf, boundary="symmetric") - before).std() for x in (after, before)]
    assert errors[0] < errors[1] / 2  # blurred again, it explains the data
    columns = after[:, :35].mean((0, 1))  # of the dark field above the nucleus
    kinks = abs(np.diff(columns, 2))
    assert kinks.max() < 6 * np.median(kinks)  # four deviations of noise; a line gives 200
