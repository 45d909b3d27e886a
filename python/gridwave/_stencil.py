"""Repeated star stencils."""

from gridwave import _core
from gridwave._call import Call
from gridwave._tracing import traceable
from gridwave._types import Array, Axes, Boundary, DType, Stream


@traceable
def stencil(
    a: Array,
    coefficients: Array,
    steps: int = 1,
    *,
    axes: Axes = None,
    boundary: Boundary = "fixed",
    fill: float = 0,
    dtype: DType = None,
    out: Array = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
) -> Array:
    """Takes `steps` steps of a star stencil along 2 or 3 `axes`, by default the last 3.

    With `coefficients` c[0] to c[R], for R from 1 to 10, a step sets each cell to c[0] times itself
    plus c[r] times each neighbour r away along an axis. A table with a row for each axis gives each
    axis its own weights, and their c[0] add up. Coefficients on the GPU of `a` are not read back;
    those on the host are checked, and let several steps share a pass over memory.

    `boundary` is one rule or one for each axis: "fixed", under which the outer R cells keep their
    values, "constant" (`fill` lies outside), "clamp", "wrap", "symmetric" or "reflect101".

    >>> spot = np.zeros((5, 5), "float32")
    >>> spot[2, 2] = 8
    >>> gw.stencil(spot, [0.5, 0.125])[1:4]
    array([[0., 0., 1., 0., 0.],
           [0., 1., 4., 1., 0.],
           [0., 0., 1., 0., 0.]], dtype=float32)
    """
    call = Call(a, device, threads, stream)
    source = call.input("a", a)
    table = call.input("coefficients", coefficients)
    result, target = call.output(source.shape, source.result_dtype, dtype, out)
    options = steps, axes, boundary, fill, target.dtype
    plan = call.plan(_core.stencil_plan, source, table.shape or None, *options)
    _core.stencil_run(call, plan, source, table, target)
    return result
