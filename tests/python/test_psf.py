"""PSFs from a bead and from the optics, against known beads and the diffraction integral."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, ndimage, special

import gridwave as gw

OIL = {"na": 1.4, "wavelength": 520e-9, "index": 1.515}
SIGMA = 3, 1.5, 1.5


def spot(shape, centre, sigma=SIGMA):
    axes = np.ix_(*(np.arange(n) - c for n, c in zip(shape, centre, strict=True)))
    return np.exp(-sum((x / s) ** 2 for x, s in zip(axes, sigma[-len(shape) :], strict=True)) / 2)


def photograph(rng, light):
    """With a drifting offset, hot pixels and bright edge columns."""
    picture = rng.poisson(light + 20) + rng.normal(100, 5, light.shape)
    picture += np.linspace(0, 10, len(light))[:, None, None] if light.ndim == 3 else 0
    picture[..., [0, -1]] += 30
    picture[..., 7, 50] = 60000
    return picture.astype(np.uint16)


@pytest.mark.parametrize("centre", [(20.3, 40.6, 25.5), (17, 20, 31), (40.4, 25.2)])
@pytest.mark.parametrize("height", [500, 20000])
def test_a_noisy_bead_gives_its_own_shape_centred(rng, centre, height):
    shape = (41, 64, 64)[-len(centre) :]
    psf = gw.kernels.from_bead(photograph(rng, height * spot(shape, centre)))
    middle = np.array(psf.shape) // 2
    wanted = spot(psf.shape, middle)
    assert psf.sum() == pytest.approx(1) and psf.min() >= 0 and max(psf.shape[-2:]) < 25
    assert_allclose(ndimage.center_of_mass(psf), middle, atol=0.1)
    assert abs(psf - wanted / wanted.sum()).sum() < (0.2 if height == 500 else 0.03)


def test_an_aberrated_bead_is_one_bead():
    psf = gw.kernels.widefield(
        (61, 65, 65), (2e-7, 8e-8, 8e-8), **OIL, sample_index=1.33, depth=2e-5
    )
    found = gw.kernels.from_bead(100 + 1e6 * psf)
    assert found.shape[0] > 40 and abs(found.argmax() // found[0].size - len(found) // 2) <= 1


@pytest.mark.parametrize(
    ("beads", "cause"),
    [
        ([], "has no bead"),
        (
            [(3000, 20, 20, 20), (900, 12, 40, 44)],
            r"several beads, at \(20, 20, 20\) and at \(12, 40, 44\)",
        ),
        ([(3000, 20, 30, 28), (2900, 20, 30, 34)], "several beads"),
        ([(3000, 10, 30, 30), (2900, 30, 30, 30)], "several beads"),
        ([(3000, 1, 30, 30)], "cut by a side"),
    ],
)
def test_a_picture_without_one_whole_bead_is_refused(rng, beads, cause):
    shape = 41, 64, 64
    light = sum((height * spot(shape, centre) for height, *centre in beads), np.zeros(shape))
    with pytest.raises(ValueError, match=cause):
        gw.kernels.from_bead(photograph(rng, light))


@pytest.mark.parametrize(
    "stack", [np.zeros((9, 9)), np.full((9, 9), np.nan), np.ones(9), np.ones((0, 9))]
)
def test_a_blank_picture_is_refused(stack):
    with pytest.raises(ValueError, match="bead"):
        gw.kernels.from_bead(stack)


def test_the_focal_plane_is_the_airy_pattern_summed_over_pixels():
    fine = (np.arange(12 * 41) - 6 * 41 - 20) / 41, (np.arange(15 * 41) - 7 * 41 - 20) / 41
    v = 2 * np.pi * 1.4 / 520e-9 * np.hypot(fine[0][:, None] * 3e-7, fine[1] * 1e-7) + 1e-12
    wanted = ((special.j1(v) / v) ** 2).reshape(12, 41, 15, 41).sum((1, 3))
    got = gw.kernels.widefield((12, 15), (3e-7, 1e-7), **OIL)
    assert_allclose(got, wanted / wanted.sum(), atol=3e-4 * got.max())


@pytest.mark.parametrize(("sample_index", "depth"), [(None, 0), (1.47, 2e-5), (1.33, 4e-6)])
def test_the_axis_follows_the_pupil_integral(sample_index, depth):
    k, inside = 2 * np.pi / 520e-9, sample_index or 1.515
    s = np.linspace(0, 1.4, 4001)

    def intensity(z):
        path = depth * np.emath.sqrt(inside**2 - s**2) - z[:, None] * np.sqrt(1.515**2 - s**2)
        return abs(integrate.simpson(np.exp(1j * k * path) * s)) ** 2

    focus = depth * 1.515 / inside
    for reach in 2e-6, 4e-8, 1e-9:
        z = focus + np.linspace(-reach, reach, 101)
        focus = z[intensity(z).argmax()]
    wanted = intensity(focus + 2e-7 * np.arange(-15, 16))
    optics = OIL | {"sample_index": sample_index, "depth": depth}
    got = gw.kernels.widefield((31, 1, 1), (2e-7, 1e-9, 1e-9), **optics)
    assert_allclose(got.ravel(), wanted / wanted.sum(), atol=2e-3 * got.max())


def test_defocus_keeps_the_light_of_each_plane():
    planes = gw.kernels.widefield((5, 201, 201), (5e-7, 2e-7, 2e-7), **OIL).sum((1, 2))
    assert_allclose(planes, 0.2, rtol=2e-3)


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"index": 1.33}, "na is 1.4, which is above the refractive index of 1.33"),
        ({"wavelength": 520}, "wavelength is 520 m"),
        ({"spacing": 0.1}, "in metres"),
        ({"spacing": (1e-7, 1e-7)}, "spacing has 2 values"),
        ({"spacing": -1e-7}, "spacing is -1e-07"),
        ({"depth": 5, "sample_index": 1.33}, "in metres"),
        ({"shape": (0, 5, 5)}, "shape is"),
        ({"na": np.nan}, "na is nan"),
    ],
)
def test_impossible_optics_are_refused(wrong, cause):
    with pytest.raises(ValueError, match=cause):
        gw.kernels.widefield(**{"shape": (5, 5, 5), "spacing": 1e-7} | OIL | wrong)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(7, 15, 15), (15, 31, 31), (31, 31, 31), (63, 63, 63)])
@pytest.mark.parametrize(("na", "index"), [(1.4, 1.515), (0.8, 1)])
def test_the_haze_of_a_widefield_psf_is_not_called_a_pedestal(shape, na, index):
    psf = gw.kernels.widefield(shape, (3e-7, 1e-7, 1e-7), na=na, wavelength=520e-9, index=index)
    flat = np.ones((4, 8, 8))
    np.testing.assert_allclose(gw.deconvolve(flat, psf, 1), flat, 1e-6)
    with pytest.warns(UserWarning, match="pedestal"):
        gw.deconvolve(flat, psf + 2 * psf.mean(), 1)
