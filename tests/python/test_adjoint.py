"""The transposes under the options that the C tests lack, against the float64 forward functions."""

import numpy as np
import pytest

import gridwave as gw
from gridwave import _adjoint

MODES = ["constant", "grid-constant", "nearest", "mirror", "reflect", "wrap", "grid-wrap"]
FILTERS = ["nearest", "linear", "cubic", "spline2", "spline3", "spline4", "spline5", "lanczos3"]
GRADIENTS = {
    gw.sample: _adjoint.sample_gradients,
    gw.warp: _adjoint.warp_gradients,
    gw.shift: _adjoint.shift_gradients,
    gw.stencil: _adjoint.stencil_gradients,
}


def like(rng, a):
    noise = rng.normal(size=(2, *np.shape(a)))
    return noise[0] + 1j * noise[1] if np.iscomplexobj(a) else noise[0]


def dot(a, b):
    return np.vdot(b, a).real


def check(rng, function, a, operand, **options):
    g, probe, direction = (
        like(rng, function(a, operand, **options)),
        like(rng, a),
        like(rng, operand),
    )
    in_data, in_operand = GRADIENTS[function](a, operand, g, **options)
    linear = function(probe, operand, **{**options, "fill": 0})
    assert dot(in_data, probe) == pytest.approx(dot(linear, g), abs=1e-10)
    ends = [function(a, operand + step * direction, **options) for step in (1e-7, -1e-7)]
    assert dot(in_operand, direction) == pytest.approx(
        dot(ends[0] - ends[1], g) / 2e-7, rel=1e-5, abs=1e-5
    )


@pytest.mark.parametrize("mode", MODES)
def test_scipys_modes(device, rng, mode):
    a = rng.normal(size=(2, 9, 11))
    matrix = np.array([[2.1, 0.73, -15.31], [-0.62, 2.43, -3.27]]) + rng.normal(0, 0.01, (2, 3))
    for filter in ["nearest", "linear", "spline2", "spline3", "spline5"]:
        options = {"filter": filter, "mode": mode, "fill": 2, "device": device}
        check(rng, gw.warp, a, matrix, **options)
        check(rng, gw.sample, a, rng.uniform(-18, 28, (3, 40)), **options)
        check(rng, gw.sample, a, rng.uniform(-18, 28, (2, 40)), prefilter=False, **options)


@pytest.mark.parametrize("filter", FILTERS)
def test_lines_and_complex_data(device, rng, filter):
    a = like(rng, np.zeros((3, 7, 12), complex))
    options = {"filter": filter, "device": device, "fill": 1 - 2j}
    check(rng, gw.sample, a, rng.uniform(-3, 15, (1, 4, 5)), **options)
    check(rng, gw.warp, a, rng.uniform(0.5, 1.5, (7, 1, 2)), boundary="wrap", **options)
    check(rng, gw.sample, a, rng.uniform(-2, 9, (2, 30)), axes=(2, 0), **options)
    check(rng, gw.shift, a, rng.normal(size=(3, 2)), boundary=("constant", "symmetric"), **options)


@pytest.mark.parametrize("leading", [(), (2, 1, 1), (3, 1), (2, 1, 4), (4,), (2, 3, 4)])
def test_broadcast_matrices_sum_their_layers(device, rng, leading):
    matrices = np.eye(3) + rng.normal(0, 0.03, (*leading, 3, 3))
    check(rng, gw.warp, rng.normal(size=(2, 3, 4, 6, 7)), matrices, device=device)


def test_points_with_many_axes_that_do_not_join(device, rng):
    coords = rng.uniform(-1, 6, (2, 3, 4, 2, 3, 2)).transpose(0, 5, 4, 3, 2, 1)
    check(rng, gw.sample, rng.normal(size=(2, 5, 6)), coords, device=device)


def test_a_complex_stencil(device, rng):
    a = like(rng, np.zeros((9, 12), complex))
    options = {"steps": 3, "boundary": ("constant", "reflect101"), "fill": 2, "device": device}
    check(rng, gw.stencil, a, rng.uniform(0, 0.2, (2, 3)), **options)


@pytest.mark.parametrize("filter", [*FILTERS, "area"])
def test_resizing(device, rng, filter):
    for before, after in [
        ((9, 40), (27, 13)),
        ((12, 6), (8, 4)),
        ((4, 6), (6, 15)),
        ((5, 1), (1, 9)),
    ]:
        a = like(rng, np.zeros((*before, 3), complex))
        options = {"axes": (0, 1), "filter": filter, "device": device}
        resized = gw.resize(a, after, **options)
        g = like(rng, resized)
        back = _adjoint.resize_gradients(a, g, **options)
        assert dot(back, a) == pytest.approx(dot(resized, g), abs=1e-10)


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("filter", ["linear", "cubic", "lanczos3"])
def test_whole_pixel_shifts_move_every_value_alone(device, rng, filter, deterministic):
    g = rng.normal(size=(20, 30)).astype("float32")
    g[3, 4], g[8, 9], g[12, 20], g[15, 15] = np.nan, np.inf, -np.inf, 1e9
    options = {"filter": filter, "boundary": "wrap", "deterministic": deterministic}
    back, none = _adjoint.shift_gradients(
        g, (2, -3), g, wanted=(True, False), device=device, **options
    )
    np.testing.assert_allclose(back, np.roll(g, (-2, 3), (0, 1)), 1e-6)
    assert none is None


def test_a_masked_loss_has_a_finite_gradient(device, rng):
    a, matrix = rng.normal(size=(20, 30)), [[0.91, 0.23, 1.317], [-0.21, 1.13, 0.419]]
    g = np.isfinite(gw.warp(a, matrix, fill=np.nan)).astype(float)
    masked = _adjoint.warp_gradients(a, matrix, g, fill=np.nan, device=device)
    plain = _adjoint.warp_gradients(a, matrix, g, device=device)
    assert not g.all()
    np.testing.assert_allclose(masked[1], plain[1], equal_nan=False)


def test_half_precision_with_channels_last(device, rng):
    a, g = rng.normal(size=(2, 2, 20, 24, 6)).astype("float16").transpose(0, 1, 4, 2, 3)
    matrix = np.float32([[0.91, 0.23, 1.317], [-0.21, 1.13, 0.419]])
    out = np.empty_like(a), np.empty_like(matrix)
    _adjoint.warp_gradients(a, matrix, g, out=out, device=device)
    wanted = _adjoint.warp_gradients(a.astype(float), matrix, g.astype(float))
    np.testing.assert_allclose(out[0], wanted[0], 1e-3, 1e-5)
    np.testing.assert_allclose(out[1], wanted[1], 1e-3)


def test_no_points_give_zeros(device):
    back, _ = _adjoint.sample_gradients(np.ones((3, 4)), np.ones((2, 0)), np.ones(0), device=device)
    assert back.shape == (3, 4) and not back.any()
