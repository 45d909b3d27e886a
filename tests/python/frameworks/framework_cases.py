"""Small calls of each function that PyTorch and JAX can trace."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

import gridwave as gw
from gridwave import ndimage, signal

_rng = np.random.default_rng(5)


def real(*shape):
    return _rng.uniform(0.5, 1.5, shape)


def complexes(*shape):
    return real(*shape) + 1j * real(*shape)


def near(values):
    """Away from whole cells, where linear interpolation has no derivative."""
    return np.asarray(values, float) + _rng.uniform(0.01, 0.06, np.shape(values))


@dataclass
class Case:
    function: Callable
    arrays: tuple


def case(function, *arrays):
    return Case(function, arrays)


def with_options(function, *arrays, **options):
    return Case(lambda *given: function(*given, **options), arrays)


def each(*tables, only=None):
    cases = {name: case for table in tables for name, case in table.items()}
    names = list(cases) if only is None else only.split()
    return pytest.mark.parametrize("case", [cases[name] for name in names], ids=names)


IMAGE, STACK, VOLUME = real(6, 7), real(2, 3, 5, 6), real(5, 6, 7)
KERNEL, MASK = real(3, 2), _rng.random((6, 7)) > 0.3
AFFINE, PROJECTIVE = near(np.eye(2, 3)), np.eye(3) + near(np.zeros((3, 3))) / 3
FILLED = {"boundary": "constant", "fill": 0.7}
CVAL = {"mode": "constant", "cval": 0.7}
SHOT = {"sources": [[55, 40]], "receivers": [[20, 90], [80, 25]], "dt": 0.008, "absorb": 8}
SHOT |= {"order": 4, "max_velocity": 2600}
SHOTS = SHOT | {"sources": [[[55, 40]], [[30, 70]]]}
TONE = {"frequency": 6.5}
FOCUSED = SHOT | TONE | {"sources": [gw.bowl([20, 50], [60, 50], 40)]}
FOCUSED |= {"receivers": gw.disc([70, 50], [0, 50], 20)}
MODEL, WAVELET = 1500 * real(10, 11), gw.ricker(6.5, 0.008, 60)


def traces(shot):
    return lambda c, s: gw.wave(1500 * c, 10, wavelet=s, **shot).traces


# These have derivatives of every order, in both modes.
LINEAR = {
    "convolve": case(gw.convolve, IMAGE, KERNEL),
    "correlate-fill": with_options(gw.correlate, IMAGE, KERNEL, extent="full", **FILLED),
    "convolve-anchor": with_options(
        gw.convolve, STACK, KERNEL, axes=(3, 1), anchor=(0, 1), boundary=("wrap", "reflect101")
    ),
    "convolve-each-layer": with_options(gw.convolve, STACK, real(3, 3, 3), axes=(2, 3)),
    "convolve-normalize": with_options(
        gw.convolve, STACK, real(3, 2, 3), axes=(2, 3), normalize=True, **FILLED
    ),
    "convolve-fft": with_options(gw.convolve, VOLUME, real(2, 3, 2), method="fft", extent="valid"),
    "convolve-mask": with_options(gw.convolve, IMAGE, real(3, 3), mask=MASK, **FILLED),
    "convolve-fixed-kernel": case(lambda a: gw.convolve(a, KERNEL, boundary="symmetric"), IMAGE),
    "convolve-fixed-data": case(lambda k: gw.convolve(IMAGE, k), KERNEL),
    "correlate-complex": case(gw.correlate, complexes(5, 6), complexes(2, 3)),
    "convolve-complex-kernel": case(gw.convolve, IMAGE, complexes(2, 3)),
    "convolve-complex-data": with_options(gw.convolve, complexes(5, 6), KERNEL, **FILLED),
    "gaussian": with_options(gw.gaussian, VOLUME, sigma=(1, 0, 2), order=(0, 0, 1), **FILLED),
    "gaussian-mask": with_options(gw.gaussian, IMAGE, sigma=1, mask=MASK),
    "box_mean": with_options(gw.box_mean, STACK, size=4, boundary="symmetric"),
    "separable-fixed": with_options(gw.separable, IMAGE, factors=[[1, 2], np.arange(3.0)]),
    "separable": case(
        lambda a, y, x: gw.separable(a, [y, x], boundary=("wrap", "clamp")), IMAGE, real(2), real(3)
    ),
    "separable-fill": case(lambda a, y: gw.separable(a, [y, [1, 2]], **FILLED), IMAGE, real(3)),
    "resize": with_options(gw.resize, STACK, shape=(3, 9), filter="cubic"),
    "rotate-fixed": with_options(gw.rotate, IMAGE, degrees=112, **FILLED),
    "warp-fit": with_options(gw.warp, IMAGE, matrix=[[1, 0.3, 0], [0, 0.8, 1]], shape="fit"),
    "stencil-fixed": with_options(gw.stencil, IMAGE, coefficients=(0.5, 0.1), steps=3),
    "ndimage-zoom": with_options(ndimage.zoom, VOLUME, zoom=(1, 1.5, 0.6), mode="nearest"),
    "ndimage-spline_filter": case(ndimage.spline_filter, STACK),
    "ndimage-spline_filter1d": with_options(ndimage.spline_filter1d, IMAGE, order=2, axis=0),
    "ndimage-convolve": with_options(ndimage.convolve, IMAGE, KERNEL, origin=(1, -1), **CVAL),
    "ndimage-correlate": with_options(ndimage.correlate, STACK, KERNEL, axes=(3, 2), mode="wrap"),
    "ndimage-convolve1d": with_options(ndimage.convolve1d, IMAGE, real(4), axis=0),
    "ndimage-correlate1d": case(ndimage.correlate1d, complexes(5, 6), complexes(3)),
    "ndimage-gaussian_filter": with_options(ndimage.gaussian_filter, STACK, sigma=0.6, **CVAL),
    "ndimage-gaussian_filter1d": with_options(ndimage.gaussian_filter1d, IMAGE, sigma=1, order=1),
    "ndimage-gaussian_laplace": with_options(ndimage.gaussian_laplace, IMAGE, sigma=1, truncate=2),
    "ndimage-gaussian_gradient_magnitude": with_options(
        ndimage.gaussian_gradient_magnitude, IMAGE, sigma=1
    ),
    "ndimage-uniform_filter": with_options(ndimage.uniform_filter, IMAGE, size=(2, 3), origin=-1),
    "ndimage-uniform_filter1d": with_options(ndimage.uniform_filter1d, IMAGE, size=4),
    "ndimage-laplace": with_options(ndimage.laplace, IMAGE, **CVAL),
    "ndimage-prewitt": with_options(ndimage.prewitt, IMAGE, **CVAL),
    "ndimage-sobel": with_options(ndimage.sobel, VOLUME, axis=1, mode="mirror"),
    "signal-convolve": with_options(signal.convolve, IMAGE, KERNEL, mode="same"),
    "signal-correlate": case(signal.correlate, complexes(2, 3), complexes(5, 6)),
    "signal-convolve2d": with_options(signal.convolve2d, IMAGE, KERNEL, fillvalue=0.7),
    "signal-correlate2d": with_options(signal.correlate2d, IMAGE, KERNEL, boundary="symm"),
    "signal-fftconvolve": with_options(
        signal.fftconvolve, real(1, 6, 7), real(2, 3, 2), axes=(1, 2)
    ),
    "signal-oaconvolve": with_options(signal.oaconvolve, KERNEL, IMAGE, mode="valid"),
    "signal-wiener": with_options(signal.wiener, IMAGE, noise=0.01),
}
# These have gradients.
NONLINEAR = {
    "convolve-peak": with_options(gw.convolve, IMAGE, KERNEL, anchor="peak", normalize=True),
    "sample": with_options(gw.sample, STACK, 5 * real(2, 4) - 3, filter="cubic", fill=0.7),
    "sample-complex": case(gw.sample, complexes(5, 6), 3 * real(2, 4)),
    "warp": with_options(gw.warp, STACK, near([np.eye(2, 3)] * 3), shape=(4, 7), fill=0.7),
    "warp-projective": with_options(gw.warp, IMAGE, PROJECTIVE, filter="spline3", boundary="wrap"),
    "warp-volume": case(
        lambda a, m: gw.warp(a, m, return_mask=True)[0], VOLUME, near(np.eye(3, 4))
    ),
    "warp-lists": case(lambda t: gw.warp(IMAGE, [[1, t[0], 0.3], [0, 1, t[1]]]), near([0, 0.5])),
    "shift": with_options(gw.shift, STACK, near(np.ones((3, 2))), boundary="clamp"),
    "rotate": with_options(gw.rotate, IMAGE, near(200), filter="lanczos3"),
    "stencil": with_options(gw.stencil, VOLUME, real(3) / 8, steps=2, boundary="reflect101"),
    "wave": case(traces(SHOT), real(10, 11), WAVELET),
    "wave-shots": case(traces(SHOTS), real(2, 10, 11), WAVELET),
    "wave-density-q": case(
        lambda c, rho, q: traces(SHOT | {"density": 1e3 * rho, "q": 30 * q, **TONE})(c, WAVELET),
        *(real(10, 11), real(10, 11), real(10, 1)),
    ),
    "wave-transducers": case(
        lambda loss: traces(FOCUSED | {"attenuation": 1e-4 * loss})(MODEL / 1500, WAVELET), real()
    ),
    "ndimage-map_coordinates": with_options(
        ndimage.map_coordinates, IMAGE, 9 * real(2, 5) - 6, cval=0.7
    ),
    "ndimage-affine_transform": with_options(
        ndimage.affine_transform, IMAGE, near(np.eye(2)), near([0, 1]), mode="wrap"
    ),
    "ndimage-shift": with_options(
        ndimage.shift, STACK, near([0, 1, 0, -1]), order=1, mode="mirror"
    ),
    "ndimage-rotate": with_options(ndimage.rotate, VOLUME, near(33), reshape=False, order=2),
}
# These only compile and map.
OPAQUE = {
    "convert": with_options(gw.convert, 9 * IMAGE, dtype="uint8"),
    "median": with_options(gw.median, STACK, window=3),
    "top_hat": with_options(gw.top_hat, IMAGE, window=MASK[:3, :3]),
    "erode-window": case(gw.erode, IMAGE, MASK[:3, :3]),
    "stretch": case(lambda a, mask: gw.stretch(a, mask=mask), IMAGE, MASK),
    "deconvolve": with_options(gw.deconvolve, IMAGE, KERNEL, iterations=3),
    "label": case(gw.label, MASK),
    "distance": with_options(gw.distance, MASK, return_indices=True),
    "measure": case(lambda a, v: gw.measure(a, v, count=1).mean, MASK.astype("int32"), IMAGE),
    "ndimage-median_filter": with_options(ndimage.median_filter, VOLUME, size=3, output=np.float32),
    "ndimage-bytes": with_options(ndimage.zoom, (99 * IMAGE).astype("uint8"), zoom=1.5),
    "ndimage-4-axes": case(ndimage.map_coordinates, STACK, real(4, 3)),
    "histogram": case(lambda a: gw.histogram(a, 4, (0.7, 1.3), axes=1).counts, IMAGE),
    "clahe": with_options(gw.clahe, real(16, 18), tiles=2),
    "combine": with_options(gw.combine, VOLUME, method="median"),
    "register": case(gw.register, real(3, 16, 18)),
    "ndimage-binary_dilation": with_options(ndimage.binary_dilation, MASK, iterations=0),
    "ndimage-grey_opening": with_options(ndimage.grey_opening, IMAGE, size=3),
    "ndimage-label": case(ndimage.label, MASK),
    "ndimage-edt": with_options(ndimage.distance_transform_edt, MASK, return_indices=True),
    "ndimage-fourier_shift": with_options(ndimage.fourier_shift, IMAGE, shift=0.3),
    "ndimage-mean": with_options(ndimage.mean, IMAGE, MASK.astype("int32"), index=[0, 1]),
    "ndimage-maximum": with_options(ndimage.maximum, IMAGE, MASK.astype("int32"), index=1),
    "signal-medfilt": case(signal.medfilt, IMAGE),
    "signal-bytes": case(signal.convolve, (9 * IMAGE).astype("uint8"), MASK[:2, :3]),
    "warp-mask": with_options(gw.warp, IMAGE, AFFINE, return_mask=True),
    "wave-maps": case(
        lambda c: maps_of(gw.wave(1500 * c, 10, wavelet=WAVELET, **SHOT, **MAPS)), real(10, 11)
    ),
}
MAPS = TONE | {"maps": ("rms", "peak", "phase"), "snapshot_every": 7, "map_window": (0.1, 0.4)}


def maps_of(result):
    return result.snapshots, result.maps["peak"], result.maps["rms"], result.step


def leaves(result):
    return result if isinstance(result, tuple) else (result,)


def assert_close(got, wanted, tolerance=1e-11, name=""):
    """Of NumPy arrays or numbers, or tuples of them."""
    for one, other in zip(leaves(got), leaves(wanted), strict=True):
        one, other = np.asarray(one), np.asarray(other)
        assert (one.shape, one.dtype) == (other.shape, other.dtype), name
        allowed = tolerance * float(np.abs(other).max())
        np.testing.assert_allclose(one, other, rtol=0, atol=allowed, err_msg=name)


def together(function, table):
    """`function(case, *arrays)` for a table's cases at once, as each compilation is slow."""
    return lambda every: {name: function(case, *every[name]) for name, case in table.items()}


def evaluate(case, *arrays):
    return case.function(*arrays)


def arrays_of(table, convert):
    return {name: list(map(convert, case.arrays)) for name, case in table.items()}


def assert_all_close(got, wanted, to_numpy):
    assert got.keys() == wanted.keys()
    for name in wanted:
        assert_close(to_numpy(got[name]), to_numpy(wanted[name]), name=name)


def batch_of(array):
    """Three arrays like it, along a last axis."""
    if array.dtype.kind in "biu":
        return np.stack([array, array[::-1], array[:, ::-1]], -1)
    return np.stack([array, array * 1.01, array * 0.98], -1)


def assert_maps(case, mapped, convert, to_numpy):
    """`mapped(function, dims)` over all of the arrays, then over each alone, is a loop."""
    count = len(case.arrays)
    choices = {
        (-1,) * count,
        *(tuple(-1 if i == j else None for i in range(count)) for j in range(count)),
    }
    for dims in choices:
        given = [
            x if dim is None else batch_of(x) for x, dim in zip(case.arrays, dims, strict=True)
        ]
        items = [
            [x if dim is None else x[..., i] for x, dim in zip(given, dims, strict=True)]
            for i in range(3)
        ]
        results = [leaves(case.function(*item)) for item in items]
        got = mapped(case.function, dims)(*map(convert, given))
        assert_close(to_numpy(got), tuple(map(np.stack, zip(*results, strict=True))))
