"""Gradients of a wave's traces."""

from collections.abc import Iterable
from dataclasses import dataclass

from gridwave._types import Array, DType, Stream
from gridwave._wave_setup import (
    DIFFERENTIABLE,
    Absorb,
    Batch,
    Pair,
    PerAxis,
    Progress,
    Setup,
    begin,
    count,
)


@dataclass(frozen=True, eq=False)
class WaveGradient:
    """A misfit and its gradients. The arrays are of the velocity's library and device."""

    misfit: float  # given a cotangent, sum(traces * cotangent)
    step: float  # the solver's own, in seconds
    traces: Array
    illumination: Array  # the field squared, summed over samples and shots
    velocity: Array | None = None  # each in its argument's shape, if `wrt` names it
    wavelet: Array | None = None
    density: Array | None = None
    q: Array | None = None
    attenuation: Array | None = None


def wave_gradient(
    velocity: Array,
    spacing: PerAxis,
    *,
    sources: Array,
    wavelet: Array,
    receivers: Array,
    dt: float,
    observed: Array | None = None,
    cotangent: Array | None = None,
    wrt: str | Iterable[str] = ("velocity",),
    memory: float | None = None,
    every: int = 1,
    order: int = 8,
    absorb: Absorb = 20,
    free_surface: bool = False,
    step: float | None = None,
    correct: bool = True,
    origin: PerAxis = 0,
    max_velocity: float | None = None,
    delays: Array | None = None,
    progress: Progress = None,
    dtype: DType = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
    density: Array | None = None,
    q: Array | None = None,
    attenuation: Array | None = None,
    frequency: float | None = None,
    power: float = 1,
    band: Pair = None,
) -> WaveGradient:
    """The exact gradient of a misfit of the traces that `wave` gives for the same arguments.

    The step and the absorbing layers count as fixed; `max_velocity` makes them so.

    observed, cotangent
        One of them, in the shape of the traces. The misfit is `sum((traces - observed)**2) / 2`,
        or `sum(traces * cotangent)`.
    wrt
        Any of "velocity", "density", "q", "attenuation" and "wavelet".
    memory
        The most bytes to hold on the device. The forward field is stored if it fits, else
        recomputed from checkpoints, with the same bits.
    every
        Keeps every nth step of the solver for the model's gradients, which stay accurate while
        they are at most `1 / (4 * highest frequency)` apart.

    >>> shot = dict(sources=[[200, 100]], receivers=[[200, 400]], dt=0.002,
    ...             wavelet=gw.ricker(15, 0.002, 201), max_velocity=1600)
    >>> observed = gw.wave(np.full((40, 60), 1520.0), 10, **shot).traces
    >>> g = gw.wave_gradient(np.full((40, 60), 1500.0), 10, observed=observed, **shot)
    >>> g.velocity.shape, bool(g.velocity.sum() < 0)  # a faster model fits better
    ((40, 60), True)
    """
    given = dict(locals())
    names = (wrt,) if isinstance(wrt, str) else tuple(wrt)
    if any(name not in DIFFERENTIABLE for name in names):
        raise ValueError(f"wrt is {wrt!r}; use any of {', '.join(DIFFERENTIABLE)}")
    if (observed is None) == (cotangent is None):
        raise ValueError("give either observed or cotangent, in the shape of the traces")
    if isinstance(memory, float) and 1 <= memory < 2**63:  # such as 4e9
        memory = int(memory)
    budget = None if memory is None else count("memory", memory, 1)
    call = begin(given)
    data = [
        None if given[name] is None else call.input(name, given[name])
        for name in ("observed", "cotangent")
    ]
    batch = Batch(call, Setup(call, given), count("every", every, 1), budget, names)
    misfit, arrays = batch.run(call, ("traces", "illumination", *names), *data)
    if progress:
        progress(1.0)
    return WaveGradient(misfit, batch.step, **arrays)
