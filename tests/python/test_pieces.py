"""Under a small memory budget, host arrays go in pieces and give the same answers."""

import contextlib
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gridwave as gw

RULES = st.sampled_from(["constant", "clamp", "wrap", "symmetric", "reflect101"])
SHAPES = st.sampled_from([(200, 30, 40), (3, 260, 300), (2, 70, 41, 39), (400, 601)])
quickly = settings(max_examples=25, deadline=None, derandomize=True)


@contextlib.contextmanager
def budget(amount):
    os.environ["GRIDWAVE_MEMORY"] = amount
    try:
        yield
    finally:
        del os.environ["GRIDWAVE_MEMORY"]


def both(call, amount="700K"):
    """The result under a budget below the input's size, and without any."""
    with budget(amount):
        got = call()
    return got, call()


def random(shape, dtype="float32"):
    return (np.random.default_rng(shape).random(shape) * 200).astype(dtype)


@quickly
@given(
    shape=SHAPES,
    rule=RULES,
    extent=st.sampled_from(["same", "full", "valid"]),
    normalize=st.booleans(),
)
def test_kernel_adjoint(device, shape, rule, extent, normalize):
    a, kernel = random(shape, "float64"), random((4, 3))
    options = {"boundary": rule, "fill": 7, "extent": extent, "normalize": normalize}
    b = random(gw.convolve(a, kernel, device="cpu", **options).shape) - 100
    got, wanted = both(
        lambda: gw.ConvolvePlan(a, kernel, device=device, **options).kernel_adjoint(a, b)
    )
    assert_allclose(got, wanted, atol=1e-6 * np.abs(wanted).max())


@quickly
@given(
    shape=SHAPES,
    taps=st.lists(st.integers(1, 6), min_size=1, max_size=3),
    rule=RULES,
    extent=st.sampled_from(["same", "full", "valid"]),
    holes=st.sampled_from(["none", "nan", "mask"]),
    method=st.sampled_from(["direct", "fft"]),
)
def test_convolve(device, shape, taps, rule, extent, holes, method):
    a, taps = random(shape), [min(t, n) for t, n in zip(taps, shape[::-1], strict=False)][::-1]
    options = {"boundary": rule, "fill": 7, "extent": extent, "anchor": [0] * len(taps)}
    a[a < 0.01] = np.nan
    options |= {"none": {}, "nan": {"nan": "interpolate"}, "mask": {"mask": a > 9}}[holes]
    kernel, small = random(taps) + 1, "2M" if method == "fft" else "900K"
    got, wanted = both(
        lambda: gw.convolve(a, kernel, method=method, device=device, **options), small
    )
    assert_allclose(got, wanted, atol=1e-4 * np.nanmax(wanted))


def test_a_plan_stays_within_the_budget_and_keeps_its_mask(device):
    a, kernel = random((400, 60, 50)), random((5, 3, 3))
    mask = a > 20
    wanted = gw.convolve(a, kernel, mask=mask, device=device)
    with budget("2M"):
        plan = gw.ConvolvePlan(a, kernel, mask=mask, device=device, threads=1)
        mask[:] = False
        for _ in range(2):
            assert_allclose(plan(a), wanted, rtol=1e-5)
        assert 0 < plan.workspace_bytes - mask.nbytes < 2 << 20


@quickly
@given(shape=SHAPES, rule=RULES | st.just("fixed"), steps=st.integers(1, 3), flip=st.booleans())
def test_stencil(device, shape, rule, steps, flip):
    a = random(shape, "uint16")[:: -1 if flip else 1]
    got, wanted = both(
        lambda: gw.stencil(a, [0.4, 0.1], steps, boundary=rule, device=device), "900K"
    )
    assert_allclose(got, wanted, rtol=0 if device == "cpu" else 1e-6)


@quickly
@given(shape=SHAPES, rule=RULES, dims=st.integers(2, 3), each=st.booleans(), lean=st.booleans())
def test_warp(device, shape, rule, dims, each, lean):
    a, dims = random(shape), min(dims, len(shape))
    rng = np.random.default_rng(shape)
    matrix = np.eye(dims + 1) + rng.normal(
        0, 0.02, (*(shape[:-dims] if each else ()), dims + 1, dims + 1)
    )
    matrix[..., -1, :] = [1e-4 * lean] * dims + [1]
    matrix[..., :-1, -1] *= 100
    options = {"boundary": rule, "fill": 9, "filter": "cubic", "return_mask": True}
    amount = "3M" if rule == "wrap" and device != "cpu" else "700K"  # it reads whole axes
    got, wanted = both(lambda: gw.warp(a, matrix, device=device, **options), amount)
    assert_allclose(got[0], wanted[0], atol=1e-3)
    assert_array_equal(got[1], wanted[1])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(90, 100, 140), (300, 1100, 3), (20, 30, 200, 16), (2100, 600)])
def test_the_cpus_tiles_fit_any_budget(shape, order):
    a = np.asarray(random(shape, "uint16"), order=order)
    axes = tuple(range(len(shape) - (shape[-1] <= 16)))
    options = {"axes": axes, "dtype": "float64", "device": "cpu", "threads": 1}
    for call in (
        lambda: gw.shift(a, [0.5] * len(axes), **options),
        lambda: gw.resize(a, [shape[axis] // 2 for axis in axes], **options),
        lambda: gw.stencil(a, [0.4, 0.1, 0.01], **options),
    ):
        assert_array_equal(*both(call, "2M"))


@pytest.mark.parametrize("axes", [None, (1, 2), (0, 2), 0])
def test_histogram(device, axes):
    a, mask = random((300, 31, 47)), random((31, 47)) > 50
    for extras in {}, {"mask": mask, "weights": a.astype("uint8")}:

        def call(extras=extras):
            return gw.histogram(a, 7, (20, 180), axes=axes, device=device, **extras)

        got, wanted = both(call)
        assert_array_equal(got.counts, wanted.counts)
        assert_array_equal(got.above, wanted.above)


def test_large_arrays_overlap_their_transfers(gpu):
    a = np.random.default_rng(0).random((70, 1024, 1024), "float32")
    for call in (
        lambda **where: gw.convolve(a, random((3, 3, 3)), boundary="wrap", **where),
        lambda **where: gw.stencil(a, [0.4, 0.1], 2, **where),
        lambda **where: gw.shift(a, random((70, 2)), **where),
        lambda **where: gw.histogram(a, 99, **where).counts,
    ):
        wanted = call(device="cpu")
        assert abs(call(device=gpu) - wanted).max() <= 1e-5 * wanted.max()


def test_what_cannot_fit_is_refused_with_its_need(device):
    with budget("100K"), pytest.raises(MemoryError, match=r"needs .* MiB.*budget is 100 KiB"):
        gw.stencil(random((100, 100, 100)), [0.4, 0.1], 60, device=device)
    with budget("lots"), pytest.raises(ValueError, match="GRIDWAVE_MEMORY"):
        gw.convert([1])


@pytest.mark.parametrize("filter", ["area", "lanczos3", "linear", "nearest", "spline3"])
@pytest.mark.parametrize("shape", [(170, 333), (530, 700)])
def test_resize(device, filter, shape):
    a = random((400, 601))
    got, wanted = both(lambda: gw.resize(a, shape, filter=filter, threads=1, device=device))
    assert_allclose(got, wanted, atol=1e-3)


@pytest.mark.parametrize("rule", ["constant", "clamp", "symmetric"])
def test_a_spline_warp(device, rule):
    a, options = random((400, 601)), {"filter": "spline5", "boundary": rule, "device": device}
    assert_allclose(*both(lambda: gw.rotate(a, 5, **options)), atol=1e-3)


def test_a_splines_layers_go_in_batches(device):
    a, coords = random((7, 2, 40, 50)), random((2, 30)) / 2
    options = {"filter": "spline3", "device": device}
    assert_allclose(*both(lambda: gw.sample(a, coords, **options), "500K"), atol=1e-4)
    moves = random((7, 1, 2)) / 20
    assert_allclose(*both(lambda: gw.shift(a, moves, **options), "750K"), atol=1e-4)


@pytest.mark.parametrize("mode", ["constant", "grid-constant", "mirror", "nearest"])
def test_a_smooth_map(device, mode):
    a = random((400, 601, 2))
    y, x = np.mgrid[:420, :500]
    coords = np.float32([y - 9 + 5 * np.sin(x / 40), 1.25 * x - 11 + 0.02 * y])
    coords[0, 100:300, 200:] = np.nan
    options = {"axes": (0, 1), "filter": "spline3", "mode": mode, "fill": 3, "device": device}
    assert_allclose(*both(lambda: gw.sample(a, coords, **options), "900K"), atol=1e-3)


def test_zoomed_labels_break_their_ties_alike(device):
    a, matrix = random((480, 600), "uint8"), [[5 / 6, 0, 0], [0, 23 / 10, 0]]
    options = {"shape": (575, 260), "filter": "nearest", "mode": "constant", "device": device}
    assert_array_equal(*both(lambda: gw.warp(a, matrix, **options), "300K"))
