"""Whole shots; batches and gradients beside Deepwave; and steps beside a blocked OpenMP loop and
Devito on the CPU and JAX on a GPU.

A point is one cell, absorbing layers included, for one step.
"""

import ctypes
import itertools
import math
import os
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from harness import Bench, Job, Row, Shape, Way, need, pointer, read, relative_error, uniform
from stencil_rows import CHECKED_SIDE, corner, loop_tunings, step_inside

import gridwave as gw

SPACING, DT, SPEED = 10.0, 1e-3, 2500.0
SOURCES, RECEIVERS = 64, 256
PULSE = [0.3, 1, 0.3]
ORDER_8 = [3 * -205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560]


def shot(bench: Bench, shape: Shape, samples: int, frequency: float = 15) -> Job:
    """A receiver in each column. One trace is checked against the uniform medium's exact one."""
    velocity, middle = bench.xp.asarray(np.full(shape, SPEED, "float32")), np.array(shape) // 2
    receivers = SPACING * np.array([[*middle[:-1], x] for x in range(shape[-1])])
    distance, times = 30 * SPACING, np.arange(samples) * DT

    def ricker(t: Any) -> Any:
        phase = (np.pi * (frequency * t - 1.5)) ** 2
        return (1 - 2 * phase) * np.exp(-phase)

    wanted = ricker(times - distance / SPEED) / (4 * np.pi * distance)
    if len(shape) == 2:  # the wave from a line of such sources
        delays = np.cosh(np.arange(0.005, 6, 0.01))[:, None] * distance / SPEED
        wanted = ricker(times - delays).sum(0) * 0.01 / (2 * np.pi)
    given = {"sources": [SPACING * middle], "receivers": receivers, "wavelet": ricker(times)}
    plain = Way(
        lambda: gw.wave(velocity, SPACING, dt=DT, **given).traces,
        lambda got: relative_error(read(got, [middle[-1] + 30, np.arange(samples)]), wanted),
        0.01,
    )
    return Job(math.prod(n + 40 for n in shape) * samples, plain, bench.copy_rate / 16)


def survey(
    bench: Bench,
    shape: Shape,
    shots: int,
    samples: int,
    gradient: bool,
    medium: int = 0,
    sparing: bool = False,
) -> Job:
    """Shots along the top of a slope, with a receiver in each column, beside Deepwave.

    Traces are checked against the first shot's alone in float64, and the gradient of half their
    energy against a central difference of it. A `medium` of 1 adds density, and 2 a q as well; the
    gradient is then in those too. If `sparing`, it has a tenth of the memory of Deepwave's history,
    which takes a float32 for each point.
    """
    points = math.prod(n + 40 for n in shape) * samples * shots
    slope = np.linspace(1500, 3500, shape[0], dtype="float32")
    model = np.ascontiguousarray(np.broadcast_to(slope, shape[::-1]).T)
    velocity, middle, dt = bench.xp.asarray(model), [n // 2 for n in shape[1:-1]], 0.0009
    sources = np.array([[[2, *middle, (s + 1) * shape[-1] // (shots + 1)]] for s in range(shots)])
    receivers = np.array([[2, *middle, x] for x in range(shape[-1])])
    wavelet = gw.ricker(12, dt, samples)
    given: dict[str, Any] = {"sources": SPACING * sources, "receivers": SPACING * receivers}
    given |= {"wavelet": wavelet, "dt": dt, "max_velocity": 3501}
    properties = dict([("density", 1000 + model / 3), ("q", model / 40)][:medium])
    given |= {name: bench.xp.asarray(values) for name, values in properties.items()}
    given |= {"frequency": 12} if "q" in properties else {}
    silence = bench.xp.zeros((shots, len(receivers), samples), "float32")
    exact = velocity.astype("float64")

    def host(array: Any) -> Any:
        return array.get() if bench.gpu else array

    def wanted() -> Any:
        if not gradient:
            return host(gw.wave(exact, SPACING, **given | {"sources": SPACING * sources[0]}).traces)
        runs = (gw.wave(exact * (1 + by), SPACING, **given).traces for by in (1e-4, -1e-4))
        more, less = (float((traces**2).sum()) / 2 for traces in runs)
        return np.array([(more - less) / 2e-4])

    truth = wanted()

    def error(got: Any, scale: Any = 1) -> float:
        if gradient:
            return relative_error(np.array([np.vdot(np.float64(got), model)]) * scale**2, truth)
        return relative_error(got[0] * scale, truth)

    def ours() -> Any:
        if gradient:
            options: dict[str, Any] = {"observed": silence, "wrt": ("velocity", *properties)}
            options |= {"memory": 4 * points // 10} if sparing else {}
            return gw.wave_gradient(velocity, SPACING, **options, **given).velocity
        return gw.wave(velocity, SPACING, **given).traces

    def deepwave() -> Way:
        library, torch = need("deepwave"), need("torch")
        tensor = partial(torch.tensor, device="cuda" if bench.gpu else "cpu")
        theirs = {
            "source_amplitudes": tensor(np.float32(wavelet)).repeat(shots, 1, 1),
            "source_locations": tensor(sources),
            "receiver_locations": tensor(receivers).repeat(shots, 1, 1),
        }
        speeds = tensor(model, requires_grad=gradient)

        def run() -> Any:
            traces = library.scalar(speeds, SPACING, dt, accuracy=8, pml_freq=12, **theirs)[-1]
            return torch.autograd.grad(traces.square().sum() / 2, speeds)[0] if gradient else traces

        # Its sources have the other sign, and are not divided by the volume of a cell.
        scale = -(SPACING ** -len(shape))
        return Way(run, lambda got: error(got.cpu().numpy(), scale), 0.1)

    def staggered() -> Way:
        """Its sources are rates, and with q its speed is that of frequency 0."""
        library, torch = need("deepwave"), need("torch")
        tensor = partial(torch.tensor, device="cuda" if bench.gpu else "cpu")
        lossy, at = "q" in properties, tuple(sources[:, 0].T)
        rate = tensor(np.float32(np.cumsum(wavelet) * dt / SPACING ** len(shape)))
        kind, heard = ("pressure_rate" if lossy else "volume_rate"), tensor(receivers)
        settings = {"accuracy": 8, "pml_freq": 12} | ({"q_freq": 12} if lossy else {})
        speeds = model * (1 - 0.5 / properties["q"]) if lossy else model
        arrays = [tensor(a, requires_grad=gradient) for a in (speeds, *properties.values())]
        propagate = library.viscoacoustic if lossy else library.acoustic

        def run() -> Any:
            fired = rate * (arrays[0][at] ** 2 if lossy else 1 / arrays[1][at])[:, None, None]
            theirs = {"sources": {kind: (fired, tensor(sources))}}
            theirs |= {"receivers": {"p": heard.repeat(shots, 1, 1)}}
            traces = propagate(*arrays, SPACING, dt, **theirs, **settings).receiver_amplitudes_p
            return torch.autograd.grad(traces.square().sum() / 2, arrays)[0] if gradient else traces

        return Way(run, lambda got: error(got.cpu().numpy()), 0.1)

    plain = Way(ours, lambda got: error(host(got)), 1e-3)
    return Job(
        points,
        plain,
        bench.copy_rate / ((16, 20, 32)[medium] * (3 if gradient else 1)),
        {"Deepwave": staggered if medium else deepwave},
    )


def step_error(older: Any, now: Any, newer: Any, velocity: Any, weights: Any = ORDER_8) -> float:
    """How far three boxes of fields in a row are from the equation, inside their shell."""
    inside = (slice(len(weights) - 1, 1 - len(weights)),) * now.ndim
    change = (velocity[inside] * DT / SPACING) ** 2 * step_inside(now, weights)
    return relative_error(newer[inside], 2 * now[inside] - older[inside] + change)


def peers(bench: Bench, velocity: Any, steps: int) -> dict[str, Any]:
    """Plain order-8 steps, without sources or receivers."""
    side, factor = len(velocity), (velocity * np.float32(DT / SPACING)) ** 2
    now, older = (bench.random(velocity.shape, shares=np.roll(uniform(), n)) for n in (100, 200))
    box = partial(corner, side=CHECKED_SIDE)

    def checked(call: Any, step: Any, fields: Any, share: float) -> Way:
        """`step` takes one step from `fields`, as they then are, and returns the new field."""

        def error(_: Any) -> float:
            before = [box(field) for field in fields]
            return step_error(*before, box(step()), box(velocity))

        return Way(call, error, 1e-5, share)

    def loop(build: Any, rows: Any) -> Way:
        table = np.array(ORDER_8, np.float32)

        def step() -> Any:
            arrays = pointer(older), pointer(now), pointer(factor)
            build.wave_loop(*arrays, ctypes.c_int64(side), rows, pointer(table))
            return older

        return checked(step, step, (older, now), 1 / steps)

    def devito() -> Way:
        os.environ.update(DEVITO_LANGUAGE="openmp", DEVITO_LOGGING="ERROR")
        library = need("devito")
        grid = library.Grid(velocity.shape, extent=((side - 1) * SPACING,) * 3)
        u = library.TimeFunction(name="u", grid=grid, time_order=2, space_order=8)
        speed = library.Function(name="speed", grid=grid)
        speed.data[:], u.data[0], u.data[1] = velocity, older, now
        update = 2 * u - u.backward + (speed * DT) ** 2 * u.laplace
        operator, fields = library.Operator(library.Eq(u.forward, update)), np.asarray(u.data)

        def run(count: int, x: int, y: int) -> Any:
            operator.apply(time_m=1, time_M=count, x0_blk0_size=x, y0_blk0_size=y)
            return fields[2]

        ways = [
            checked(partial(run, steps, *block), partial(run, 1, *block), fields[:2], 1)
            for block in ((8, 8), (32, 16), (64, 32))
        ]
        return bench.fastest(*ways)

    def jax() -> Way:
        library, inside = need("jax"), (slice(4, -4),) * 3
        step = library.jit(
            lambda v, u, f: 2 * u[inside] - v[inside] + f[inside] * step_inside(u, ORDER_8)
        )
        arrays = [need("jax.dlpack").from_dlpack(a) for a in (older, now, factor)]

        def error(got: Any) -> float:
            newer = np.pad(corner(got, CHECKED_SIDE - 8), 4)
            return step_error(box(older), box(now), newer, box(velocity))

        return Way(lambda: step(*arrays).block_until_ready(), error, 1e-5, 1 / steps)

    def loops() -> Way:
        return bench.fastest(*(loop(*tuning) for tuning in loop_tunings("wave_loop.c")))

    return {"JAX": jax} if bench.gpu else {"OpenMP loop": loops, "Devito": devito}


def stepping(bench: Bench, shape: Shape, steps: int, order: int, absorb: int, dtype: str) -> Job:
    """Sources fire all over a random model, so that few cells hold zeros; one is at the middle."""
    velocity, middle = bench.random(shape, dtype, SPEED + 500 * uniform()), np.array(shape) // 2
    points = np.random.default_rng(3).uniform(
        0, np.subtract(shape, 1), (SOURCES + RECEIVERS, len(shape))
    )
    points[0] = middle
    sources, receivers = np.split(SPACING * points, [SOURCES])
    calls = itertools.count(most_calls := 8 * (bench.rounds + 1), -1)
    wavelet = np.pad(PULSE, (0, most_calls * steps))
    settings = {"dt": DT, "step": DT, "correct": False, "order": order, "absorb": absorb}
    with warnings.catch_warnings(action="ignore"):  # so short a pulse disperses
        sim = gw.WaveSimulation(
            velocity, SPACING, sources=sources, wavelet=wavelet, receivers=receivers, **settings
        )

    def error(_: Any) -> float:
        radius, fields = order // 2, []
        box = np.ix_(*(np.arange(-radius - 2, radius + 2) + at for at in middle))
        for _ in range(3):
            sim.advance(1)
            fields.append(read(sim.field, box))
        distances = np.arange(1, radius + 1.0)
        weights = np.linalg.solve(distances ** (2 * distances[:, None]), np.eye(radius)[0])
        return step_error(*fields, read(velocity, box), [-2 * len(shape) * sum(weights), *weights])

    def advance() -> None:
        assert next(calls) > 0, "past the shot's end, advance() would do nothing"
        sim.advance(steps)

    plain = Way(advance, error, 1e-12 if dtype == "float64" else 1e-6)
    roofline = bench.copy_rate / (4 * velocity.itemsize)
    raced = (len(shape), order, absorb, dtype) == (3, 8, 0, "float32")
    cells = math.prod(sim.info.grid)
    return Job(cells * steps, plain, roofline, peers(bench, velocity, steps) if raced else {})


def through_bone(bench: Bench, side: int, steps: int, bowl: bool) -> Job:
    """Steps with density and loss, driven by a point or a bowl half as wide as the model.

    The start of the trace at the source is checked against that of float64.
    """
    h, dt, frequency = 5e-4, 6.25e-8, 5e5
    bone = (abs(np.arange(side) - side // 2) < side // 16)[:, None, None]
    apex, radius = h * np.array([side // 2 - side // 16 - 2, side // 2, side // 2]), h * side / 2
    calls = itertools.count(most_calls := 8 * (bench.rounds + 1), -1)
    given: dict[str, Any] = {"density": np.where(bone, 1850, 1000), "attenuation": 4 * bone}
    given |= {"sources": [gw.bowl(apex, np.add(apex, [radius, 0, 0]), radius) if bowl else apex]}
    given |= {"wavelet": gw.tone(frequency, dt, most_calls * steps), "receivers": [apex]}
    given |= {"frequency": frequency, "dt": dt, "absorb": 0, "correct": False}
    velocity = bench.xp.asarray(np.where(bone, 2800, 1500).astype("float32"))
    velocity = bench.xp.broadcast_to(velocity, (side,) * 3)

    def start(dtype: str) -> gw.WaveSimulation:
        with warnings.catch_warnings(action="ignore"):  # so short a tone has a wide band
            return gw.WaveSimulation(velocity, h, dtype=dtype, **given)

    sim = start("float32")

    def error(_: Any) -> float:
        exact = start("float64")
        exact.advance(min(sim.info.samples_done, 5))
        wanted = exact.result().traces
        at = [0, np.arange(wanted.shape[1])]
        return relative_error(read(sim.result().traces, at), read(wanted, at))

    def advance() -> None:
        assert next(calls) > 0, "past the shot's end, advance() would do nothing"
        sim.advance(steps)

    return Job(side**3 * steps, Way(advance, error, 1e-4), bench.copy_rate / 32)


def rows(bench: Bench) -> Iterator[Row]:
    def row(name: str, shape: Shape, steps: int, listed: bool = True, **options: Any) -> Row:
        options = {"order": 8, "absorb": 0, "dtype": "float32"} | options
        make = partial(stepping, bench, shape, steps, **options)
        return Row(f"wave steps {name}", make, "rates" if listed else None)

    side, steps = (512, 40) if bench.gpu else (384, 5)
    cube = (side,) * 3
    yield row(f"{side}^3", cube, steps)
    yield row(f"{side}^3 with CPML", cube, steps, absorb=20)
    for order in (2, 12, 16, 20) if bench.gpu else ():
        yield row(f"{side}^3, order {order}", cube, steps, order == 16, order=order)
    yield row(f"{side}^3 float64", cube, steps, dtype="float64")
    for bowl in False, True:
        width = 512 if bench.gpu else 256
        name = f"wave steps {width}^3 with density and loss" + ", from a bowl" * bowl
        yield Row(name, partial(through_bone, bench, width, steps, bowl))
    yield row("8192^2 with CPML", (8192, 8192), steps, absorb=20)
    yield row("401x1601 with CPML", (401, 1601), 20 * steps, False, absorb=20)
    yield row("64^3 with CPML", (64, 64, 64), 20 * steps, absorb=20)
    yield Row(
        "wave 401x1601, a whole shot of 2000 samples", partial(shot, bench, (401, 1601), 2000)
    )
    n = 256 if bench.gpu else 96
    yield Row(f"wave {n}^3, a whole shot of 300 samples", partial(shot, bench, (n,) * 3, 300))
    surveys: list[tuple[Shape, int, int]] = [((70, 70), 16, 1000), ((174, 500), 2, 1000)]
    if bench.gpu:
        surveys = [((70, 70), 64, 1000), ((174, 500), 32, 2000), ((401, 1601), 8, 2000)]
        surveys.append(((256, 256, 256), 1, 300))
    for (shape, shots, samples), medium, gradient in itertools.product(
        surveys, range(3), (False, True)
    ):
        # Deepwave's gradient in q takes 5 GB for each shot of 174x500 on a GPU.
        count = shots // 2 if bench.gpu and gradient and (medium, shape[0]) == (2, 174) else shots
        name = f"wave {'x'.join(map(str, shape))}, a batch of {count}, {samples} samples"
        name += ("", ", density", ", density and q")[medium] + ", with its gradient" * gradient
        make = partial(survey, bench, shape, count, samples, gradient, medium)
        if not medium or (len(shape) == 2 and shape[0] < 400):  # the rest need too much memory
            yield Row(name, make)
        if bench.gpu and gradient and not medium and shape[0] > 100:
            yield Row(name + " in a tenth of the memory", partial(make, sparing=True))
