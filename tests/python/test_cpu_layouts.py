"""On the CPU, an array's layout and stored type change no bit of a result.

The arrays span several tiles, so that the transposing and colour-splitting loaders meet their
seams and ragged ends.
"""

import numpy as np
import pytest

import gridwave as gw

SHAPES = [(270, 1101), (37, 21, 83)]
LAYOUTS = {
    "Fortran": np.asfortranarray,
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "reversed Fortran": lambda a: np.flip(np.flip(a).copy("F")),
    "upside down": lambda a: a[::-1].copy()[::-1],
    "every other cell": lambda a: np.repeat(a, 2, -1)[..., ::2],
    "Fortran int16": lambda a: a.astype("int16", order="F"),
    "uint8": lambda a: a.astype("uint8"),
    "float16": lambda a: a.astype("float16"),
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
}


def scattered(shape, filter):
    coords = np.random.default_rng(2).uniform(-3, np.c_[list(shape)] + 2, (len(shape), 701))
    return lambda a, **more: gw.sample(a, coords.astype("float32"), filter=filter, **more)


def operations(shape):
    return [
        *(scattered(shape, filter) for filter in ("nearest", "linear", "cubic")),
        lambda a, **more: gw.shift(a, [1.5, -0.3, 2.25][: len(shape)], filter="cubic", **more),
        lambda a, **more: gw.warp(a, np.diag([4.1] * len(shape) + [1]), fill=3, **more),
        lambda a, **more: gw.resize(a, [n * 3 // 7 for n in shape], **more),
        lambda a, **more: gw.resize(a, [3] * len(shape), filter="cubic", **more),
        lambda a, **more: gw.stencil(a, [0.3, 0.1, 0.01], boundary="reflect101", **more),
        lambda a, **more: gw.stencil(a, [0.4, 0.1], 7, boundary="constant", fill=3, **more),
    ]


def image(shape):
    return np.random.default_rng(1).integers(0, 256, shape).astype("float32")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_layouts(shape, layout, dtype):
    a = image(shape).astype(dtype)
    options = {"axes": tuple(range(len(shape))), "dtype": dtype, "device": "cpu"}
    for operation in operations(shape):
        result = operation(LAYOUTS[layout](a), **options)
        assert result.flags.c_contiguous
        assert np.array_equal(result, operation(a, **options))


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize("colours", [2, 3, 4, 5])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_interleaved_colours(shape, colours, dtype):
    a = image((*shape, colours))
    options = {"axes": tuple(range(len(shape))), "device": "cpu"}
    for operation in operations(shape):
        planes = [operation(a[..., c].copy(), **options) for c in range(colours)]
        result = operation(a.astype(dtype), **options)
        axis = 0 if planes[0].ndim == 1 else -1  # sample() puts the layers first
        assert np.array_equal(result, np.stack(planes, axis))
