"""Convolution and deconvolution against NumPy, SciPy and astropy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal

import gridwave as gw

nan = np.nan
METHODS = ["direct", "separable", "fft"]
PAD_MODES = {
    "constant": "constant",
    "clamp": "edge",
    "wrap": "wrap",
    "symmetric": "symmetric",
    "reflect101": "reflect",
}


def relative_error(got, wanted):
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


def reference(a, kernel, boundary="clamp", anchor=None):
    anchor = [size // 2 for size in kernel.shape] if anchor is None else anchor
    pads = [(size - 1 - at, at) for size, at in zip(kernel.shape, anchor, strict=True)]
    return signal.convolve(np.pad(a.astype(float), pads, PAD_MODES[boundary]), kernel, "valid")


@pytest.mark.parametrize("method", METHODS)
def test_one_nan_stays_local(device, method):
    a = [[1, 2, 3, 4, nan, 6, 7, 8, 9]]
    got = gw.convolve(a, [[1, 2, 1]], boundary="constant", method=method, device=device)
    assert_allclose(got, [[4, 8, 12, nan, nan, nan, 28, 32, 26]], rtol=1e-13)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("min_weight", [1e-3, 0, 0.25])
def test_a_hole_wider_than_the_kernel_stays_nan(device, method, min_weight):
    options = {"boundary": "wrap", "nan": "interpolate", "normalize": True, "method": method}
    a = [[2, 4, nan, nan, nan, 8, 6]]
    got = gw.convolve(a, [[1, 2, 1]], min_weight=min_weight, device=device, **options)
    assert_allclose(got, [[3.5, 10 / 3, 4, nan, 8, 22 / 3, 5.5]], rtol=1e-13)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("boundary", "wanted"),
    [
        ("symmetric", [[2684, 12828], [3170, 15290], [3251, 15732]]),
        ("reflect101", [[1991, 9152], [2288, 10646], [2486, 11642]]),
        ("wrap", [[2585, 12330], [2873, 13796], [2756, 13242]]),
    ],
)
def test_a_kernel_far_longer_than_the_image(device, method, boundary, wanted):
    kernel = np.array([1] + [2, 5, 3, 3, 5, 2, 1] * 3 + [2, 5, 3])[:, None]
    a = [[1.0, 2], [10, 30], [100, 500]]
    got = gw.convolve(a, kernel, boundary=boundary, method=method, device=device)
    assert_allclose(got, wanted, rtol=1e-13)


@pytest.mark.parametrize(
    ("anchor", "wanted"),
    [
        (None, [0, 1, 2, 4, 8, 0, 0]),
        ((0, 1), [0, 0, 1, 2, 4, 8, 0]),
        ("peak", [1, 2, 4, 8, 0, 0, 0]),
    ],
)
def test_an_even_kernel(device, anchor, wanted):
    a = [[0.0, 0, 0, 1, 0, 0, 0]]
    got = gw.convolve(a, [[1, 2, 4, 8]], boundary="constant", anchor=anchor, device=device)
    assert_allclose(got, [wanted], atol=1e-14)


def test_integer_output_rounds_and_saturates(device):
    a = np.array([[10, 10, 250, 250, 13, 10]], np.uint8)
    got = gw.convolve(a, [[-0.75, 2.5, -0.75]], dtype="uint8", device=device)
    assert got.dtype == np.uint8
    assert_array_equal(got, [[10, 0, 255, 255, 0, 8]])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    data=st.data(),
    ndim=st.integers(1, 3),
    method=st.sampled_from(["auto", "direct", "fft"]),
    boundary=st.sampled_from(list(PAD_MODES)),
    dtype=st.sampled_from(["uint8", "int16", "int32", "float16", "float32", ">f4", "float64"]),
)
def test_any_problem_matches_numpy_padding(device, data, ndim, method, boundary, dtype):
    rng = np.random.default_rng(ndim)
    a = rng.uniform(1, 100, [data.draw(st.integers(1, 20)) for _ in range(ndim)]).astype(dtype)
    kernel = rng.uniform(0.5, 1, [data.draw(st.integers(1, 7)) for _ in range(ndim)])
    anchor = [data.draw(st.integers(0, size - 1)) for size in kernel.shape]
    options = {"boundary": boundary, "method": method, "device": device}
    bound = 1e-13 if dtype in ("int32", "float64") else 1e-6
    wanted = reference(a, kernel, boundary, anchor)
    assert relative_error(gw.convolve(a, kernel, anchor=anchor, **options), wanted) < bound
    mirrored = [size - 1 - at for size, at in zip(kernel.shape, anchor, strict=True)]
    got = gw.correlate(a, np.flip(kernel), anchor=mirrored, **options)
    assert relative_error(got, wanted) < bound


@pytest.mark.parametrize("extent", ["full", "valid"])
def test_extents_match_scipy(device, rng, extent):
    a, kernel = rng.random((9, 14)), rng.random((4, 5))
    for ours, theirs in [(gw.convolve, signal.convolve), (gw.correlate, signal.correlate)]:
        got = ours(a, kernel, boundary="constant", extent=extent, device=device)
        assert_allclose(got, theirs(a, kernel, extent), rtol=1e-12)


def test_a_mask_broadcasts_and_acts_as_nan_does(device, rng):
    a, mask = rng.random((20, 30, 3)), rng.random((20, 30, 1)) > 0.3
    options = {"axes": (0, 1), "boundary": ("wrap", "constant"), "fill": 2, "device": device}
    wanted = gw.convolve(np.where(mask, a, nan), gw.kernels.disk(2), nan="interpolate", **options)
    assert_allclose(gw.convolve(a, gw.kernels.disk(2), mask=mask, **options), wanted, rtol=1e-12)
    plan = gw.ConvolvePlan(a, gw.kernels.disk(2), mask=mask, **options)
    assert_allclose(plan(a), wanted, rtol=1e-12)


def test_calls_with_different_masks_share_a_plan(device, rng):
    a, kernel = rng.random((20, 30)), gw.kernels.disk(2)
    for mask in rng.random((20, 30)) > 0.3, rng.random(30) > 0.3, rng.integers(0, 3, (20, 1)):
        wanted = gw.convolve(np.where(mask, a, nan), kernel, nan="interpolate", device=device)
        assert_allclose(gw.convolve(a, kernel, mask=mask, device=device), wanted, rtol=1e-12)


def test_a_call_with_a_mask_can_be_captured(cupy, rng):
    a, mask = cupy.asarray(rng.random((200, 300), "f4")), cupy.ones((200, 300), bool)
    for kernel in gw.kernels.disk(2), gw.kernels.gaussian(3), gw.kernels.disk(20):
        with cupy.cuda.Stream() as stream:
            out = gw.convolve(a, kernel, mask=mask)
            stream.begin_capture()
            gw.convolve(a, kernel, mask=mask, out=out)
            graph = stream.end_capture()
            mask[...] = cupy.asarray(rng.random(mask.shape) > 0.2)
            graph.launch(stream)
            stream.synchronize()
        assert_allclose(out.get(), gw.convolve(a.get(), kernel, mask=mask.get()), rtol=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_signed_kernel_with_holes_follows_the_formula(device, rng, method, dtype):
    a, valid = rng.random((70, 90)).astype(dtype), rng.random((70, 90)) > 0.2
    valid[20:40, 30:45] = False
    line = np.array([-1, 0.5, 3, 6, 3, -0.5, -1])
    kernel = np.outer(-line, -line[::-1])
    share = reference(valid, kernel) / kernel.sum()
    wanted = np.where(share < 0.0101, nan, reference(a * valid, kernel) / np.maximum(share, 0.01))
    assert (share < 0).any()
    options = {"min_weight": 0.0101, "method": method, "device": device}
    holed = gw.convolve(np.where(valid, a, nan), kernel, nan="interpolate", **options)
    for got in holed, gw.convolve(a, kernel, mask=valid, **options):
        assert_allclose(got, wanted, rtol=1e-4, atol=1e-2)


@pytest.mark.filterwarnings("ignore:nan_treatment")
def test_the_astropy_recipe_gives_the_same_nans(device, rng):
    a, psf = rng.random((40, 50)), 3 * gw.kernels.gaussian(1)
    a[10:30, 10:30] = nan
    wanted = pytest.importorskip("astropy.convolution").convolve(a, psf)
    options = {"boundary": "constant", "nan": "interpolate", "normalize": True, "min_weight": 0}
    assert_allclose(gw.convolve(a, psf, device=device, **options), wanted, rtol=1e-9)


def test_a_float64_output_is_computed_in_float64(device, rng):
    a, kernel = rng.random((40, 50), np.float32), rng.random((9, 9))
    got = gw.convolve(a, kernel, dtype=np.float64, method="fft", device=device)
    assert relative_error(got, reference(a, kernel)) < 1e-13


@pytest.mark.parametrize("extent", ["same", "full", "valid"])
def test_empty_input_gives_an_empty_result(device, extent):
    got = gw.convolve(np.empty((0, 5)), np.ones((3, 1)), extent=extent, device=device)
    assert got.shape == (0, 5)
    assert gw.deconvolve(np.empty((0, 5)), [1, 1], device=device).shape == (0, 5)


@pytest.mark.parametrize("boundary", PAD_MODES)
@pytest.mark.parametrize("method", ["direct", "fft"])
def test_the_adjoint_keeps_inner_products(device, rng, boundary, method):
    x, y = rng.random((2, 2, 7, 30))
    options = {"boundary": boundary, "anchor": (8, 0), "method": method, "device": device}
    plan = gw.ConvolvePlan(x, rng.random((10, 4)), **options)
    assert plan.method == method
    assert np.vdot(plan(x), y) == pytest.approx(np.vdot(x, plan.adjoint(y)), rel=1e-13)


def test_auto_follows_the_kernel_and_workspace_does_not_follow_the_image(rng):
    def plan(kernel, side=4096):
        like = np.broadcast_to(np.float32(0), (side, side))
        return gw.ConvolvePlan(like, kernel, device="cpu", threads=2)

    assert plan(rng.random((3, 3))).method == "direct"
    assert plan(gw.kernels.box(9)).method == "separable"
    assert plan(gw.kernels.disk(30)).method == "fft"
    for kernel in rng.random((3, 3)), gw.kernels.disk(30):
        assert 0 < plan(kernel, 100_000).workspace_bytes < 16 << 20


def test_kernels_match_their_definitions():
    impulse = np.zeros((9, 21))
    impulse[4, 10] = 1
    wanted = ndimage.gaussian_filter(impulse, (1.1, 2.4), mode="constant")
    assert_allclose(gw.kernels.gaussian((1.1, 2.4)), wanted, rtol=1e-13)
    assert_array_equal(gw.kernels.gaussian(0, ndim=3), [[[1]]])
    ball = (np.square(np.mgrid[-2:3, -2:3, -2:3]).sum(axis=0) <= 2.5**2) * 1.0
    assert_allclose(gw.kernels.disk(2.5, 3), ball / ball.sum(), rtol=1e-15)
    assert_allclose(gw.kernels.box((2, 3)), np.full((2, 3), 1 / 6), rtol=1e-15)


ONES = np.ones((4, 5))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: gw.convolve(ONES, np.ones((2, 2, 2))), "kernel has 3 axes"),
        (lambda: gw.convolve(ONES, np.ones((0, 2))), r"kernel has shape \(0, 2\)"),
        (lambda: gw.convolve(ONES, 3), "1, 2 or 3 axes"),
        (lambda: gw.convolve(ONES, [[1, nan]]), r"holds nan at \(0, 1\)"),
        (lambda: gw.convolve(ONES, [1, 1], axes=(0, 1)), "axes names 2"),
        (lambda: gw.convolve(ONES, [1, 1], anchor=2), "anchor is"),
        (lambda: gw.convolve(ONES, [[1, 1]], anchor=0), "anchor has 1"),
        (lambda: gw.convolve(ONES, [1, 1], anchor="middle"), "peak"),
        (lambda: gw.convolve(ONES, np.ones(6), extent="valid"), "6 taps"),
        (lambda: gw.convolve(ONES, [0.1, 0.2, -0.3], normalize=True), "sums to"),
        (lambda: gw.convolve(ONES, [1, -2], nan="interpolate"), "sums to -1.*positive sum"),
        (lambda: gw.convolve(ONES, [0.1, 0.2, -0.3], mask=ONES), "positive sum"),
        (lambda: gw.convolve(ONES, [0, 0], nan="interpolate"), "positive sum"),
        (lambda: gw.convolve(ONES, [1], mask=np.ones(4)), "broadcast"),
        (lambda: gw.convolve(ONES, [1], min_weight=2), "min_weight is 2"),
        (lambda: gw.convolve(ONES, np.eye(2), method="separable"), "rank 1"),
        (lambda: gw.convolve(ONES, [1], method="quick"), "auto, direct, separable or fft"),
        (lambda: gw.convolve(ONES, [1], boundary="reflect"), "symmetric.*reflect101"),
        (lambda: gw.convolve(ONES, [1], out=ONES), "overlaps"),
        (lambda: gw.ConvolvePlan(ONES, [1])(np.ones((5, 4))), "shape"),
        (lambda: gw.ConvolvePlan(ONES, [1], nan="interpolate").adjoint(ONES), "adjoint"),
        (lambda: gw.deconvolve(ONES, [1], -1), "iterations is -1"),
        (lambda: gw.deconvolve(ONES, [1, nan]), "psf holds nan"),
        (lambda: gw.deconvolve(ONES, [1, 2], psf_background=2), "leaves nothing"),
        (lambda: gw.deconvolve(ONES, [1], background=-1), "background is -1"),
        (lambda: gw.kernels.gaussian(-1), "sigma is -1"),
        (lambda: gw.kernels.gaussian(1e9), "the most is"),
        (lambda: gw.kernels.gaussian((1, 2), ndim=3), "ndim is 3"),
        (lambda: gw.kernels.disk(1, ndim=4), "ndim is 4"),
        (lambda: gw.kernels.box(0), "size is 0"),
    ],
)
def test_refusals_name_the_cause(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_deconvolution_takes_off_the_psf_background_and_centres_on_the_peak(device):
    truth = np.ones((24, 24))
    truth[9, 14] = 500
    psf = np.pad(gw.kernels.gaussian(1), ((0, 30), (5, 0)))
    blurred = gw.convolve(truth, psf, anchor="peak", boundary="symmetric")
    got = gw.deconvolve(blurred, 1e3 * psf + 7, 50, anchor="peak", psf_background=7, device=device)
    assert got[9, 14] > 4 * blurred[9, 14]
    assert got.sum() == pytest.approx(truth.sum(), rel=1e-6)


@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_a_psf_that_is_mostly_pedestal_draws_a_warning(rng, ndim):
    psf = np.pad(gw.kernels.gaussian(1.5, ndim), 8)
    bead = 140 + 800 * psf / psf.max() + rng.normal(0, 0.1, psf.shape)
    for call in gw.deconvolve, gw.deconvolve, gw.DeconvolvePlan:
        with pytest.warns(UserWarning, match="psf_background.* about 1(39|40)") as seen:
            call(np.ones((9,) * ndim), bead, 1, psf_background=10)
        assert seen[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_a_sound_psf_draws_no_warning(rng):
    wide, bead = gw.kernels.gaussian(5)[17:24, 17:24], np.pad(gw.kernels.gaussian(1.5), 8)
    for psf in [[1, 2, 1]], gw.kernels.box(9), gw.kernels.disk(6), rng.random((9, 9)), wide, bead:
        gw.deconvolve(ONES, psf, 1)
    gw.deconvolve(ONES, 140 + 2000 * bead, 1, psf_background=140)


def test_deconvolution_reports_progress_and_can_be_stopped(device):
    def stop(done):
        raise InterruptedError(done)

    with pytest.raises(InterruptedError) as stopped:
        gw.deconvolve(np.ones((200, 200)), np.ones((3, 3)), 10**6, progress=stop, device=device)
    assert 0 <= stopped.value.args[0] < 1


@pytest.mark.filterwarnings("ignore:nan_treatment")
@pytest.mark.parametrize("method", METHODS)
def test_a_sky_map_with_holes_matches_astropy(device, sample_image, method):
    sky, kernel = sample_image("sky_bolocam.fits"), gw.kernels.gaussian(1.5)
    convolve = pytest.importorskip("astropy.convolution").convolve
    wanted = convolve(sky.astype(float), kernel, boundary="extend")
    share = ndimage.convolve(np.isfinite(sky) * 1.0, kernel, mode="nearest")
    got = gw.convolve(sky, kernel, nan="interpolate", method=method, device=device)
    assert_array_equal(np.isnan(got), share < 1e-3)
    assert relative_error(got[share > 1e-3], wanted[share > 1e-3]) < 1e-5
    assert relative_error(got[share > 0.5], wanted[share > 0.5]) < 1e-6


def test_a_deconvolution_plan_forgets_its_earlier_input(device, rng):
    psf, (first, second) = rng.random((5, 7)), rng.random((2, 3, 20, 30), np.float32)
    plan = gw.DeconvolvePlan(first, psf, 4, background=0.1, device=device)
    plan(1e6 * first)
    wanted = gw.deconvolve(second, psf, 4, background=0.1, device=device)
    np.testing.assert_array_equal(plan(second), wanted)
    assert plan.workspace_bytes > 2 * first.nbytes
    with pytest.raises(ValueError, match="shape"):
        plan(second[1:])


def test_fortran_order_and_the_other_byte_order_give_the_same_bits():
    rng = np.random.default_rng(0)
    for _ in range(100):
        dtype = np.dtype(rng.choice(["u1", ">u2", "f2", "f4", ">f4", ">f8", "i4"]))
        a = (rng.random(rng.integers(1, 200, 2)) * 100).astype(dtype, order="F")
        plain = a.astype(dtype.newbyteorder("="), order="C")
        kernel = rng.random(rng.integers(1, 40, 2))
        rule = str(rng.choice(["constant", "clamp", "wrap", "symmetric", "reflect101"]))
        got, wanted = (gw.convolve(x, kernel, boundary=rule, device="cpu") for x in (a, plain))
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize(
    ("side", "method"), [(7, "direct"), (13, "direct"), (21, "fft"), (99, "fft")]
)
def test_negative_16_bit_values_keep_their_sign(side, method, device):
    rng = np.random.default_rng(0)
    a, kernel = rng.integers(-32768, 32768, (500, 600), np.int16), rng.random((side, side))
    got, wanted = (
        gw.convolve(x, kernel, method=method, device=device) for x in (a, a.astype("f4"))
    )
    np.testing.assert_allclose(got, wanted, atol=1e-5 * abs(wanted).max())


LAYOUTS = [  # shape, axes, kernel's shape
    ((300, 200), (0, 1), (5, 7)),
    ((150, 290, 3), (0, 1), (7, 5)),
    ((60, 70, 4), (0, 1), (9, 9)),
    ((70, 40, 45), (1, 2), (5, 3)),
    ((75, 40, 45), (0, 1, 2), (5, 3, 4)),
    ((3, 5, 37, 12, 20), (2, 3, 4), (3, 3, 3)),
    ((290, 150), (0, 1), (201, 121)),
]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("shape", "axes", "taps"), LAYOUTS)
def test_colours_and_fortran_order_give_the_same_result(device, rng, shape, axes, taps, method):
    a, kernel = rng.random(shape, "f4") + 1, np.ones(())
    for size in taps:
        kernel = np.multiply.outer(kernel, rng.random(size) + 0.1)
    a.flat[rng.choice(a.size, 2)] = 1e8, -1e30
    valid = np.ones(shape, bool)
    valid.flat[rng.choice(a.size, 3)] = False
    last = range(-len(axes), 0)
    options = {"boundary": "symmetric", "device": device}
    planes = np.moveaxis(np.where(valid, a, nan), axes, last).copy()
    wanted = gw.convolve(planes.astype(float), kernel, nan="interpolate", **options)
    wanted = np.moveaxis(wanted, last, axes)
    for order in "CF":
        holed = np.array(np.where(valid, a, nan), order=order)
        for holes in {"nan": "interpolate"}, {"mask": valid}:
            got = gw.convolve(holed, kernel, axes=axes, method=method, **holes, **options)
            assert got.flags.c_contiguous
            assert_allclose(got, wanted, rtol=1e-3)
