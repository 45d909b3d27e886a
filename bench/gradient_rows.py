"""A step of PyTorch's autograd, forward and back to both arguments, beside PyTorch's own."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from harness import Bench, Job, Row, Shape, Way, need
from sample_rows import turn

import gridwave as gw

# Of sums over a whole array. PyTorch's positions are float32, so a few points take another slope.
TOLERANCE, WARP_TOLERANCE, BFLOAT16_TOLERANCE = 1e-5, 1e-3, 1e-2


def step(function: Callable[..., Any], a: Any, operand: Any) -> Callable[[], Any]:
    """The data is also the cotangent."""
    grad, leaves = need("torch").autograd.grad, [x.detach().requires_grad_() for x in (a, operand)]
    grad(leaves[1], leaves[1], operand)  # the first one imports for seconds

    def call() -> Any:
        result = function(*leaves)
        return result.detach(), *grad(result, leaves, a)

    return call


def dot(x: Any, y: Any) -> float:
    return float((x.double() * y).sum())


def layer(bench: Bench, side: int, dtype: str) -> Job:
    torch = need("torch")
    a = torch.from_dlpack(bench.random((64 if bench.gpu else 4, 128, 56, 56)))
    taps = torch.from_dlpack(bench.random((128, side, side))) / side**2
    if dtype == "bfloat16":
        a, taps = a.to(torch.bfloat16, memory_format=torch.channels_last), taps.bfloat16()

    def way(function: Callable[..., Any]) -> Way:
        def error(got: Any) -> float:
            """Each of the three has the same product with its partner."""
            dots = list(map(dot, got, (a, a, taps)))
            return max(dots) / min(dots) - 1

        tolerance = BFLOAT16_TOLERANCE if dtype == "bfloat16" else TOLERANCE
        return Way(step(function, a, taps), error, tolerance)

    def theirs(x: Any, w: Any) -> Any:
        return torch.nn.functional.conv2d(x, w[:, None], padding=side // 2, groups=len(w))

    ours = partial(gw.correlate, axes=(2, 3), boundary="constant", dtype=dtype)
    return Job(a.numel(), way(ours), peers={"PyTorch": lambda: way(theirs)})


def warp(bench: Bench, shape: Shape) -> Job:
    """A matrix for each item of the batch, which its channels share."""
    torch, ndim, side = need("torch"), len(shape) - 2, shape[-1]
    a = gw.gaussian(torch.from_dlpack(bench.random(shape)), (2,) * ndim)
    matrix = np.tile(turn(side, ndim), (shape[0], 1, 1, 1))
    matrix = torch.tensor(matrix, dtype=a.dtype, device=a.device)
    half, functional = (side - 1) / 2, torch.nn.functional

    def theirs(x: Any, m: Any) -> Any:
        """Its positions go from -1 to 1, with x first."""
        linear, offsets = m[:, 0, :, :-1], m[:, 0, :, -1]
        offsets = offsets / half + linear.sum(-1) - 1
        theta = torch.cat([linear.flip(-1), offsets[..., None]], -1).flip(1)
        grid = functional.affine_grid(theta, shape, align_corners=True)
        return functional.grid_sample(x, grid, align_corners=True)

    # The first item's product with the cotangent, and its rate of change as the matrix grows.
    first, own, apart = a[0].double(), matrix[0, 0].double(), 1e-5
    less, product, more = (dot(gw.warp(first, own * (1 + h)), first) for h in (-apart, 0, apart))
    wanted = product, product, (more - less) / (2 * apart)

    def way(function: Callable[..., Any]) -> Way:
        def error(got: Any) -> float:
            dots = (dot(x[0], y) for x, y in zip(got, (first, first, own), strict=True))
            return max(abs(found / right - 1) for found, right in zip(dots, wanted, strict=True))

        return Way(step(function, a, matrix), error, WARP_TOLERANCE)

    return Job(a.numel(), way(gw.warp), peers={"PyTorch": lambda: way(theirs)})


def rows(bench: Bench) -> Iterator[Row]:
    batch = 64 if bench.gpu else 4
    for dtype, kind in ("float32", ""), ("bfloat16", " bfloat16 channels-last"):
        for side in 7, 13, 31:
            name = f"autograd, correlate {batch}x128x56^2{kind}, {side}x{side} for each channel"
            yield Row(name, partial(layer, bench, side, dtype))
    batch, side = (16, 192) if bench.gpu else (2, 128)
    yield Row(f"autograd, warp {batch}x3x1024^2", partial(warp, bench, (batch, 3, 1024, 1024)))
    yield Row(f"autograd, warp 2x{side}^3", partial(warp, bench, (2, 1, side, side, side)))
