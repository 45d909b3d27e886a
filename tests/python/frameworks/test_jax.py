"""Gradients, batches and compilation in JAX."""

import jax
import numpy as np
import pytest
from framework_cases import (
    AFFINE,
    IMAGE,
    KERNEL,
    LINEAR,
    MAPS,
    MODEL,
    NONLINEAR,
    OPAQUE,
    SHOT,
    WAVELET,
    arrays_of,
    assert_all_close,
    assert_close,
    assert_maps,
    each,
    evaluate,
    leaves,
    together,
)
from jax.test_util import check_grads

import gridwave as gw


@pytest.fixture(autouse=True)
def on_device_in_float64(device):
    with jax.default_device(jax.devices(device)[0]), jax.enable_x64(True):
        yield


def to_numpy(result):
    return tuple(map(np.asarray, leaves(result)))


def inputs(case):
    return tuple(map(jax.numpy.asarray, case.arrays))


def grad_of(case):
    def loss(*arrays):
        return (abs(case.function(*arrays)) ** 2).sum()

    return jax.grad(loss, tuple(range(len(case.arrays))))


CHECK = {"eps": 1e-6, "atol": 1e-7, "rtol": 1e-5}


# JAX compiles each operation of an eager call, so only some cases go through its every transform.
# Its rules are those of PyTorch, which is given them all.


@each(LINEAR, only="correlate-fill correlate-complex resize")
def test_derivatives_of_both_modes_and_second_order(case):
    check_grads(case.function, inputs(case), 2, **CHECK)


@each(LINEAR, NONLINEAR, only="convolve-mask convolve-complex-kernel warp rotate stencil wave")
def test_gradients(case):
    check_grads(jax.jit(case.function), inputs(case), 1, ["rev"], **CHECK)


def test_compiled_gradients_against_differences():
    table, rng = LINEAR | NONLINEAR, np.random.default_rng(0)
    every = jax.jit(together(lambda case, *arrays: grad_of(case)(*arrays), table))
    for name, got in every(arrays_of(table, np.asarray)).items():
        case = table[name]
        moves = [1e-6 * x * rng.normal(size=x.shape) for x in case.arrays]
        ends = (map(end, case.arrays, moves) for end in (np.add, np.subtract))
        more, less = ((abs(case.function(*end)) ** 2).sum() for end in ends)
        change = sum((x * y).sum().real for x, y in zip(to_numpy(got), moves, strict=True))
        assert change == pytest.approx((more - less) / 2, rel=1e-5), name


def test_jit():
    table = LINEAR | NONLINEAR | OPAQUE
    function, every = together(evaluate, table), arrays_of(table, np.asarray)
    assert_all_close(jax.jit(function)(every), function(every), to_numpy)


@each(LINEAR, NONLINEAR, OPAQUE, only="convolve sample warp wave median label")
def test_vmap(case):
    assert_maps(case, lambda *how: jax.jit(jax.vmap(*how)), np.asarray, to_numpy)


@each(LINEAR, NONLINEAR, only="convolve-each-layer shift stencil")
def test_compiled_gradients_of_each_item_of_a_batch(case):
    (first, *others), grad = case.arrays, grad_of(case)
    mapped = jax.jit(jax.vmap(grad, (0, *[None] * len(others))))
    got, one = to_numpy(mapped(np.stack([first, 1.1 * first]), *others)), jax.jit(grad)
    for index, item in enumerate([first, 1.1 * first]):
        assert_close(tuple(x[index] for x in got), to_numpy(one(item, *others)))


@each(LINEAR, NONLINEAR, only="correlate-fill warp shift stencil")
def test_the_gradient_in_the_data_alone_inside_a_checkpointed_loop(case):
    a, operand = inputs(case)

    def loss(a):
        body = jax.checkpoint(
            lambda total, gain: (total + case.function(gain * a, operand).sum(), 0)
        )
        return jax.lax.scan(body, 0.0, np.array([1.0, 2.0]))[0]

    wanted = jax.grad(lambda a: 3 * case.function(a, operand).sum())(a)
    assert_close(to_numpy(jax.jit(jax.grad(loss))(a)), to_numpy(wanted))


def test_hessian():
    hessian = jax.hessian(lambda k: (gw.correlate(IMAGE, k, extent="valid") ** 2).sum() / 2)
    got = jax.jit(hessian)(KERNEL)
    windows = np.lib.stride_tricks.sliding_window_view(IMAGE, KERNEL.shape)
    assert_close(to_numpy(got), np.einsum("yxab,yxcd->abcd", windows, windows))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_narrow_types_without_x64(dtype):
    with jax.enable_x64(False):
        a, degrees = jax.numpy.asarray(IMAGE, dtype), jax.numpy.float32(20)
        grad = jax.grad(lambda a, degrees: gw.gaussian(gw.rotate(a, degrees), 1).sum(), (0, 1))
        got = [grad(a, degrees), jax.jit(grad)(a, degrees)]
        counts = jax.jit(lambda a: gw.convolve(a, KERNEL))(np.ones((4, 4), "int32"))
    assert_close(to_numpy(counts), np.full((4, 4), KERNEL.sum(), "float32"), 1e-6)
    for da, angle in got:
        assert da.dtype == dtype
        wanted = to_numpy(grad(a.astype(float), 20.0))
        assert_close(to_numpy((da.astype(float), angle.astype(float))), wanted, 1e-2)


def test_constants_and_results_of_a_jitted_function():
    constant = jax.numpy.asarray(IMAGE)
    got = jax.jit(lambda a, fill: a + gw.gaussian(constant, 1) + gw.shift(a, (9, 9), fill=fill))(
        IMAGE, 2.0
    )
    assert_close(to_numpy(got), IMAGE + gw.gaussian(IMAGE, 1) + 2)
    result = jax.jit(lambda c: gw.wave(c, 10, wavelet=WAVELET, **SHOT))(MODEL)
    assert isinstance(result, gw.WaveResult)


def test_a_derivative_that_is_not_offered_raises():
    with pytest.raises(NotImplementedError, match="median has no derivative in a"):
        jax.grad(lambda a: gw.median(a, 3).sum())(IMAGE)
    with pytest.raises(NotImplementedError, match="gaussian has no derivative in sigma"):
        jax.grad(lambda sigma: gw.gaussian(IMAGE, sigma).sum())(1.0)
    for transform in jax.jacfwd, jax.hessian, lambda f: jax.jit(jax.jacfwd(f)):
        with pytest.raises(NotImplementedError, match="only a first derivative in matrix"):
            transform(lambda m: gw.warp(IMAGE, m).sum())(AFFINE)
    with pytest.raises(NotImplementedError, match="only the first result of wave"):
        jax.grad(lambda c: gw.wave(c, 10, wavelet=WAVELET, **SHOT, **MAPS).snapshots.sum())(MODEL)


def test_what_cannot_be_traced_says_so():
    with pytest.raises(ValueError, match="boundary"):
        jax.jit(lambda a: gw.convolve(a, KERNEL, boundary="edge"))(IMAGE)
    with pytest.raises(ValueError, match="shapes that measure returns"):
        jax.jit(gw.measure)(np.ones((3, 3), "int32"))
    with pytest.raises(ValueError, match="out is an array"):
        jax.jit(lambda a: gw.convert(a, out=np.empty(IMAGE.shape)))(IMAGE)
    with pytest.raises(TypeError, match="a is being traced by JAX"):
        jax.jit(gw.histogram)(IMAGE)
