"""Gradients, batches and compilation in PyTorch."""

from functools import partial

import numpy as np
import pytest
import torch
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
    STACK,
    WAVELET,
    arrays_of,
    assert_all_close,
    assert_close,
    assert_maps,
    each,
    evaluate,
    leaves,
    real,
    together,
)

import gridwave as gw


@pytest.fixture
def tensor(device):
    def make(array, grad=False, dtype=None):
        return torch.tensor(np.array(array), device=device, dtype=dtype, requires_grad=grad)

    return make


@pytest.fixture
def compiled():
    torch.compiler.reset()
    return lambda function, backend="aot_eager", **options: torch.compile(
        function, backend=backend, fullgraph=True, **options
    )


def to_numpy(result):
    return tuple(
        x.detach().cpu().resolve_conj().numpy() if torch.is_tensor(x) else x for x in leaves(result)
    )


def loss_of(function):
    return lambda *arrays: (function(*arrays).abs() ** 2).sum()


def gradients(function, arrays):
    return torch.autograd.grad(loss_of(function)(*arrays), arrays)


layer = partial(gw.correlate, axes=(2, 3), boundary="constant")

# Sums by atomics on a GPU differ from run to run.
CHECK = {"fast_mode": True, "nondet_tol": 1e-12, "atol": 1e-7, "rtol": 1e-5}


@each(LINEAR)
def test_derivatives_of_both_modes_and_second_order(case, tensor):
    arrays = [tensor(x, True) for x in case.arrays]
    assert_close(to_numpy(case.function(*arrays)), case.function(*case.arrays))
    assert torch.autograd.gradcheck(case.function, arrays, check_forward_ad=True, **CHECK)
    assert torch.autograd.gradgradcheck(case.function, arrays, check_fwd_over_rev=True, **CHECK)


@each(NONLINEAR)
def test_gradients(case, tensor):
    arrays = [tensor(x, True) for x in case.arrays]
    assert_close(to_numpy(case.function(*arrays)), case.function(*case.arrays))
    assert torch.autograd.gradcheck(case.function, arrays, **CHECK)


@each(LINEAR, NONLINEAR, OPAQUE)
def test_vmap(case, tensor):
    assert_maps(case, torch.func.vmap, tensor, to_numpy)


@each(LINEAR, NONLINEAR)
def test_gradients_of_each_item_of_a_batch(case, tensor):
    first, *others = arrays = [tensor(x, True) for x in case.arrays]
    grad = torch.func.grad(loss_of(case.function), tuple(range(len(arrays))))
    got = torch.func.vmap(grad, (0, *[None] * len(others)))(
        torch.stack([first, 1.1 * first]), *others
    )
    for index, item in enumerate([first, 1.1 * first]):
        wanted = gradients(case.function, [item, *others])
        assert_close(to_numpy(tuple(x[index] for x in got)), to_numpy(wanted))


def test_compiled_gradients(tensor, compiled):
    table = LINEAR | NONLINEAR
    every = arrays_of(table, lambda x: tensor(x, True))
    results = compiled(together(evaluate, table))(every)
    sum((x.abs() ** 2).sum() for x in results.values()).backward()
    got = {name: tuple(x.grad for x in arrays) for name, arrays in every.items()}
    wanted = together(lambda case, *arrays: gradients(case.function, arrays), table)(every)
    assert_all_close(got, wanted, to_numpy)


def test_compiled_without_gradients(tensor, compiled):
    function = together(evaluate, OPAQUE)
    got = compiled(function)(arrays_of(OPAQUE, tensor))
    assert_all_close(got, function(arrays_of(OPAQUE, np.asarray)), to_numpy)


def test_the_default_compiler_with_transforms_inside(tensor, compiled):
    """It has no operation of PyTorch's own, whose C++ would take half a minute to compile."""

    def pull_back(item, taps):
        result, back = torch.func.vjp(lambda x: gw.gaussian(gw.correlate(x.mT, taps), 1), item)
        return back(result)[0]

    step, arrays = torch.func.vmap(pull_back, (0, None)), (tensor(STACK), tensor(KERNEL))
    got = compiled(lambda *x: step(*x), "inductor", options={"cpp.vec_isa_ok": False})(*arrays)
    assert_close(to_numpy(got), to_numpy(step(*arrays)))


def test_a_compiled_histogram(tensor, compiled):
    got = compiled(lambda a: gw.histogram(a, 4, (0.7, 1.3)))(tensor(IMAGE))
    wanted = gw.histogram(IMAGE, 4, (0.7, 1.3))
    assert (repr(got), got.below, got.percentile(50)) == (
        repr(wanted),
        wanted.below,
        wanted.percentile(50),
    )


def test_one_compilation_serves_every_size(tensor, compiled):
    kernel = tensor(KERNEL, True)
    function = compiled(lambda a: gw.convolve(gw.gaussian(a, 1), kernel), dynamic=True)
    gradients(function, [tensor(real(4, 8, 9), True)])
    with torch.compiler.set_stance("fail_on_recompile"):
        a = tensor(real(5, 11, 12), True)
        assert_close(to_numpy(function(a)), gw.convolve(gw.gaussian(*to_numpy(a), 1), KERNEL))


def test_compiled_options_may_change(tensor, compiled):
    function = compiled(lambda a, sigma, size: gw.box_mean(gw.gaussian(a, sigma), size))
    for sigma, size in (1.0, 2), (1.5, 3), (0.7, 4):
        wanted = gw.box_mean(gw.gaussian(IMAGE, sigma), size)
        assert_close(to_numpy(function(tensor(IMAGE), sigma, size)), wanted)


def test_compiled_out_and_sizes_from_the_data(tensor, compiled):
    out = tensor(IMAGE, dtype=torch.float32)
    compiled(lambda a: gw.convolve(a, KERNEL, out=out))(tensor(IMAGE))
    assert_close(to_numpy(out), gw.convolve(IMAGE, KERNEL, dtype="float32"))
    in_parts = torch.compile(lambda a: gw.measure(a + 1).size, backend="eager")
    assert in_parts(tensor([[0, 1, 1]])).tolist() == [1, 2]


@each(LINEAR, NONLINEAR, OPAQUE, only="correlate-fill gaussian warp stencil wave label")
def test_the_operator(case, tensor):
    calls = []

    class Listener(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if function is torch.ops.gridwave.step.default:
                calls.append(args)
            return function(*args, **kwargs or {})

    arrays = [tensor(x, x.dtype == float) for x in case.arrays]
    with Listener():
        result = case.function(*arrays)
        if arrays[0].requires_grad:
            result.sum().backward()
    assert len(calls) == 1 + arrays[0].requires_grad
    for index, (text, tensors) in enumerate(calls):
        fresh = [x.detach().clone().requires_grad_(x.requires_grad and not index) for x in tensors]
        torch.library.opcheck(torch.ops.gridwave.step.default, (text, fresh))


def test_export(tensor):
    class Blur(torch.nn.Module):
        def forward(self, a):
            return gw.convolve(a, KERNEL)

    a = tensor(IMAGE, True)
    exported = torch.export.export(Blur(), (a,)).module()
    assert_close(to_numpy(gradients(exported, [a])), to_numpy(gradients(Blur(), [a])))


def test_holes_have_no_gradient_and_spoil_none(tensor):
    holed = IMAGE.copy()
    holed[:3, :3] = np.nan
    a, kernel = tensor(holed, True), tensor(KERNEL, True)
    for nan in "interpolate", "preserve":
        result = gw.convolve(a, kernel, nan=nan)
        assert_close(
            to_numpy(result.nan_to_num(9)),
            np.nan_to_num(gw.convolve(holed, KERNEL, nan=nan), nan=9),
        )
        da, dk = torch.autograd.grad(result.nansum(), [a, kernel])
        assert (da[:3, :3] == 0).all() and da.isfinite().all() and dk.isfinite().all()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@each(LINEAR, NONLINEAR, only="convolve-each-layer box_mean warp shift resize")
def test_halves_in_channels_last_under_autocast(case, dtype, tensor, device):
    kind = getattr(torch, dtype)
    a, *others = (tensor(x, dtype=kind) for x in case.arrays)
    arrays = [x.requires_grad_() for x in (a.to(memory_format=torch.channels_last), *others)]
    with torch.autocast(device, kind):
        assert case.function(*arrays).dtype == torch.float32
        got = gradients(case.function, arrays)
    assert got[0].is_contiguous(memory_format=torch.channels_last)
    for one, wanted in zip(
        got, gradients(case.function, [x.double() for x in arrays]), strict=True
    ):
        assert one.dtype == kind
        assert_close(to_numpy(one.double()), to_numpy(wanted), torch.finfo(kind).eps)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("side", [3, 7, 13, 31])
def test_a_layer_matches_pytorchs_own(side, dtype, tensor):
    a, taps, cotangent = (
        tensor(real(*shape) - 1, dtype=dtype)
        for shape in ((2, 16, 56, 56), (16, side, side), (2, 16, 56, 56))
    )
    if dtype == torch.bfloat16:
        a, cotangent = (x.to(memory_format=torch.channels_last) for x in (a, cotangent))

    def step(function, *arrays):
        result = function(*(x.requires_grad_() for x in arrays))
        return result, *torch.autograd.grad(result, arrays, cotangent.to(result.dtype))

    def theirs(x, w):
        return torch.nn.functional.conv2d(x, w[:, None], padding=side // 2, groups=len(w))

    wanted = step(theirs, a.double(), taps.double())
    got = step(partial(layer, dtype=dtype), a, taps)
    assert got[1].stride() == a.stride()
    tolerance = max(torch.finfo(dtype).eps, 3e-6)
    assert_close(to_numpy(tuple(x.double() for x in got)), to_numpy(wanted), tolerance)


@pytest.mark.parametrize("side", [7, 13, 31])
def test_a_layer_keeps_its_accuracy_where_errors_cannot_cancel(side, tensor):
    """Each channel is flat, and its kernel has one tap that is not 0."""
    a, taps = real(1, 256, 1, 1) * np.ones((56, 56)), real(256, 1, 1) * np.pad([[1]], side // 2)
    a, taps = (tensor(x, dtype=torch.float32) for x in (a, taps))
    got, wanted = layer(a, taps), layer(a.double(), taps.double())
    assert ((got - wanted).norm(dim=(2, 3)) / wanted.norm(dim=(2, 3))).max() < 1e-6


@pytest.mark.parametrize("side", [7, 13, 31])
def test_no_data_values_that_the_loss_leaves_out_spoil_no_gradient(side, tensor):
    a, taps, cotangent = (
        tensor(real(*shape), dtype=torch.float32)
        for shape in ((2, 3, 56, 56), (3, side, side), (2, 3, 56, 56))
    )
    cotangent[..., :20, :20] = 0
    taps.requires_grad_()
    wanted = torch.autograd.grad(layer(a.double(), taps), taps, cotangent.double())
    a[0, 1, 2, 3] = torch.finfo(a.dtype).min
    got = torch.autograd.grad(layer(a, taps), taps, cotangent)
    assert_close(to_numpy(got), to_numpy(wanted), 1e-6)


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def test_gradients_repeat_bit_for_bit_when_asked(tensor, deterministic):
    arrays = [tensor(x, True, torch.float32) for x in (real(3, 300, 300), AFFINE / 9, real(5, 5))]

    def function(a, matrix, kernel):
        return gw.convolve(gw.warp(a, matrix, boundary="wrap", filter="cubic"), kernel)

    first, *later = (gradients(function, arrays) for _ in range(4))
    assert all(all(map(torch.equal, first, again)) for again in later)


@pytest.mark.parametrize("changed", [0, 1])
def test_a_change_in_place_before_the_backward_pass_raises(tensor, changed):
    arrays = [tensor(x, True) * 1 for x in (IMAGE, KERNEL)]
    result = gw.convolve(*arrays)
    arrays[changed].mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_a_numpy_kernel_may_change_before_the_backward_pass(tensor):
    a, kernel = tensor(IMAGE, True), KERNEL.copy()
    result = gw.convolve(a, kernel, boundary="wrap")
    kernel[:] = 0
    result.sum().backward()
    assert_close(to_numpy(a.grad), np.full(IMAGE.shape, KERNEL.sum()))


def test_a_wave_goes_backward_twice(tensor):
    velocity = tensor(MODEL, True)
    loss = gw.wave(velocity, 10, wavelet=WAVELET, **SHOT).traces.square().sum() / 2
    first, second = (torch.autograd.grad(loss, velocity, retain_graph=True)[0] for _ in range(2))
    wanted = gw.wave_gradient(
        velocity.detach(), 10, wavelet=WAVELET, observed=np.zeros((2, 60)), **SHOT
    )
    assert torch.equal(first, second)
    assert_close(to_numpy(first), to_numpy(wanted.velocity))


def test_a_derivative_that_is_not_offered_raises(tensor):
    a, matrix, one = tensor(IMAGE, True), tensor(AFFINE, True), tensor(1.0, True)
    for name, call in {
        "a": lambda: gw.median(a, 3),
        "sigma": lambda: gw.gaussian(a, one),
        "fill": lambda: gw.shift(a, (1, 1), fill=one),
        "psf": lambda: gw.deconvolve(IMAGE, a),
        "like": lambda: gw.ConvolvePlan(a, KERNEL),
    }.items():
        with pytest.raises(ValueError, match=f"^{name} requires a gradient.*detach"):
            call()
    with pytest.raises(NotImplementedError, match="median has no derivative in a"):
        torch.func.grad(lambda x: torch.func.vmap(lambda y: gw.median(y, 3))(x).sum())(a)
    with pytest.raises(NotImplementedError, match="only a first derivative in matrix"):
        torch.func.jvp(lambda m: gw.warp(a, m), (matrix,), (matrix,))
    with pytest.raises(NotImplementedError, match="only a first derivative in matrix"):
        torch.autograd.functional.hessian(lambda m: gw.warp(a, m).sum(), matrix)
    with pytest.raises(NotImplementedError, match="only the first result of wave"):
        gw.wave(tensor(MODEL, True), 10, wavelet=WAVELET, **SHOT, **MAPS).maps[
            "peak"
        ].sum().backward()
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(a.detach(), a.detach())
        with pytest.raises(NotImplementedError, match="median has no derivative in a"):
            gw.median(dual, 3)
        with pytest.raises(ValueError, match="a has a tangent"):
            gw.histogram(dual)


def test_bad_arguments_raise_as_they_do_without_a_gradient(tensor):
    a = tensor(IMAGE, True)
    with pytest.raises(ValueError, match="boundary"):
        gw.convolve(a, KERNEL, boundary="edge")
    with pytest.raises(ValueError, match=r"ax[ie]s"):
        torch.func.vmap(lambda x: gw.convolve(x, [1, 2], axes=-2))(a)
    with pytest.raises(TypeError, match="kernel"):
        gw.convolve(a)
    with pytest.raises(TypeError, match="multiple values"):
        gw.convolve(a, KERNEL, kernel=KERNEL)
    with pytest.raises(ValueError, match="shape is 'fit'"):
        gw.warp(a, tensor(AFFINE, True), shape="fit")


@pytest.mark.parametrize("warm_up_elsewhere", [False, True])
@each(LINEAR, NONLINEAR, only="convolve-each-layer gaussian separable sample warp rotate stencil")
def test_a_step_is_captured_in_a_cuda_graph(case, warm_up_elsewhere, gpu):
    """Capturing fails on any wait for the GPU."""
    arrays = [torch.tensor(x, device=gpu, requires_grad=True) for x in case.arrays]
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream() if warm_up_elsewhere else stream):
        gradients(case.function, arrays)
    with torch.cuda.graph(graph, stream=stream):
        got = gradients(case.function, arrays)
    gw.clear_cache()
    with torch.no_grad():
        for array in arrays:
            array.mul_(1.01)
    graph.replay()
    assert_close(to_numpy(got), to_numpy(gradients(case.function, arrays)))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_cuda_graph_repeats_a_training_step_bit_for_bit(dtype, layout, gpu, deterministic):
    """At sizes that take the kernels for training."""

    def function(a, matrix, coefficients, *kernels):
        terms = [layer(a, taps) for taps in kernels]
        terms += [gw.warp(a, matrix, boundary=rule) for rule in ("constant", "clamp")]
        return sum(terms) + gw.stencil(a, coefficients, axes=(2, 3), boundary="clamp")

    given = real(4, 16, 56, 56), AFFINE, real(3), *(real(16, n, n) for n in (7, 13, 31))
    a, *others = (torch.tensor(x, device=gpu, dtype=dtype) for x in given)
    arrays = [x.requires_grad_() for x in (a.to(memory_format=layout), *others)]
    wanted, graph = gradients(function, arrays), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        got = gradients(function, arrays)
    for _ in range(3):
        graph.replay()
        assert all(map(torch.equal, got, wanted))
