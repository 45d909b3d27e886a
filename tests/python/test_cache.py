"""The plans that one-call functions keep: reused when they may be, and never when they may not."""

import os
import sys

import numpy as np
import pytest
from operations import EVERY, KERNEL, assert_same, each, image

import gridwave as gw
from gridwave import _cache
from gridwave._libraries import NUMPY


@pytest.fixture(autouse=True)
def empty_cache():
    gw.clear_cache()


def plans():
    return set(_cache._plans.values())


@each(EVERY)
def test_a_repeated_call_makes_no_new_plan(operation):
    operation(image())
    first = plans()
    operation(image() + 1)
    assert plans() == first


def test_a_capturing_stream_takes_over_the_plan_of_a_warm_up_and_holds_it(monkeypatch):
    for stream in 3, 4:
        gw.gaussian(image(), 1, device="cpu", stream=stream)
    warm = plans()
    monkeypatch.setattr(NUMPY, "is_capturing", lambda array: True)
    monkeypatch.setattr(_cache, "_held", set())
    with _cache.holding():
        gw.gaussian(image(), 1, device="cpu", stream=5)
        gw.gaussian(image(), 1, device="cpu", stream=5)
    assert (len(warm), plans()) == (2, warm)
    assert len(_cache._held & warm) == 1
    gw.gaussian(image(), 2, device="cpu", stream=5)
    assert len(plans()) == 3


def test_equal_arguments_share_a_plan_until_the_cache_is_cleared():
    for kernel in KERNEL, KERNEL.copy(), np.asfortranarray(KERNEL):
        gw.convolve(image(), kernel, boundary=["constant", "wrap"], fill=float("nan"))
    assert len(plans()) == 1
    gw.clear_cache()
    assert not plans()


@pytest.mark.parametrize("method", ["direct", "fft"])
def test_a_kernel_changed_in_place_is_noticed(method, device):
    kernel = np.ones((9, 9))
    before = gw.convolve(np.ones((30, 30)), kernel, method=method, device=device)
    kernel[8, 8] += 1
    after = gw.convolve(np.ones((30, 30)), kernel, method=method, device=device)
    np.testing.assert_allclose([before, after], [np.full((30, 30), 81), np.full((30, 30), 82)])


def test_a_gpu_kernel_changed_in_place_is_noticed(cupy):
    a, kernel = cupy.asarray(image()), cupy.asarray(KERNEL)
    before = gw.convolve(a, kernel, method="fft")
    kernel *= 2
    assert_same(gw.convolve(a, kernel, method="fft").get(), 2 * before.get())


def test_kernels_of_the_same_bytes_are_told_apart():
    taps = np.arange(1, 7, dtype="<u2")
    for kernel in taps.reshape(2, 3), taps.reshape(3, 2), taps.view(">u2"), taps.view("float16"):
        assert_same(gw.convolve(image(), kernel), gw.convolve(image(), kernel.astype(float)))


@pytest.mark.parametrize("kind", [list, np.array])
def test_an_option_changed_in_place_is_noticed(kind):
    axes = kind([0, 1])
    gw.convolve(image(), KERNEL, axes=axes)
    axes[:] = [1, 0]
    assert_same(gw.convolve(image(), KERNEL, axes=axes), gw.convolve(image(), KERNEL.T))


def test_a_cached_plan_does_not_excuse_a_wrong_type():
    gw.stencil(image(), [0.6, 0.1], 2)
    with pytest.raises(TypeError, match=r"steps is 2\.0"):
        gw.stencil(image(), [0.6, 0.1], 2.0)


def test_the_least_recently_used_plan_makes_room():
    gw.convolve(image(), KERNEL)
    (favourite,) = plans()
    for fill in range(2, 2 * _cache.MOST_PLANS):
        gw.convolve(image(), KERNEL, fill=fill)
        gw.convolve(image(), KERNEL)
    assert len(plans()) == _cache.MOST_PLANS
    assert favourite in plans()


def test_workspace_is_bounded(monkeypatch, device):
    monkeypatch.setattr(_cache, "MOST_BYTES", 1 << 22)
    for side in 30, 40, 50, 60, 128:
        gw.stencil(image(shape=(side,) * 3), [0.4, 0.1], 9, device=device, threads=2)
        assert 0 < sum(plan.workspace_bytes for plan in plans()) <= 1 << 22


@pytest.mark.parametrize(
    ("cuda", "path"), [(12, "cufft/lib/libcufft.so.11"), (13, "cu13/lib/libcufft.so.12")]
)
def test_cufft_is_found_in_nvidias_package(tmp_path, monkeypatch, cuda, path):
    library = tmp_path / "nvidia" / path
    library.parent.mkdir(parents=True)
    library.touch()
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    monkeypatch.delitem(sys.modules, "nvidia", raising=False)
    assert _cache.packaged_cufft(cuda) == os.fsencode(library)
    assert _cache.packaged_cufft(25 - cuda) is None


def test_long_kernels_that_differ_in_one_tap_are_told_apart():
    a, kernels = np.ones(5), np.ones((3, 2000))
    kernels[1, 0], kernels[2, -1] = 2, 3
    for _ in range(2):
        sums = [gw.convolve(a, kernel)[0] for kernel in kernels]
        np.testing.assert_allclose(sums, [2000, 2001, 2002])
        assert len(plans()) == 1


def test_each_layout_on_a_gpu_has_its_plan(cupy):
    a = cupy.ones((3, 40, 56), "float32")
    for layout in a, cupy.asfortranarray(a), a.copy():
        gw.convolve(layout, KERNEL)
    assert len(plans()) == 2
