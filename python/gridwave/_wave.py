"""Acoustic waves."""

import contextlib
import os
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridwave import _core
from gridwave._call import Call
from gridwave._core import View
from gridwave._tracing import traceable
from gridwave._types import Array, DType, Stream
from gridwave._wave_setup import (
    Absorb,
    Batch,
    Pair,
    PerAxis,
    Progress,
    Setup,
    Shots,
    begin,
    count,
    warn,
)


def _wavelet(name: str, samples: int, *arguments: float) -> NDArray[np.float64]:
    values = np.empty(count("samples", samples, 0))
    _core.wavelet(Call(values, "cpu"), View("the wavelet", values), name, *arguments)
    return values


def ricker(frequency: float, dt: float, samples: int) -> NDArray[np.float64]:
    """A Ricker wavelet of this peak frequency in Hz, centred on the time 1.5 / frequency.

    >>> int(gw.ricker(15, 0.002, 101).argmax())
    50
    """
    return _wavelet("ricker", samples, frequency, dt)


def tone_burst(frequency: float, cycles: float, dt: float, samples: int) -> NDArray[np.float64]:
    """A sine of this frequency in Hz, under a Hann window of `cycles` cycles from time 0.

    >>> gw.tone_burst(1e6, 2, 0.25e-6, 6).round(3)[1::2]
    array([ 0.146, -0.854,  0.854])
    """
    return _wavelet("tone_burst", samples, frequency, dt, cycles)


def tone(frequency: float, dt: float, samples: int) -> NDArray[np.float64]:
    """A steady sine of this frequency in Hz, which rises smoothly over its first three cycles.

    >>> gw.tone(1e6, 0.25e-6, 16).round(3)[1::4]
    array([0.017, 0.371, 0.854, 1.   ])
    """
    return _wavelet("tone", samples, frequency, dt)


@dataclass(frozen=True, eq=False)
class WaveResult:
    """What a shot has recorded. Its arrays are of the velocity's library and device.

    Those of a batch have a first axis of shots.
    """

    traces: Array  # (receivers, samples); sample n is at time n * dt
    step: float  # the solver's own, in seconds
    snapshots: Array | None  # the field at samples 0, snapshot_every, 2 * snapshot_every, ...
    maps: dict[str, Array]


@dataclass(frozen=True)
class WaveInfo:
    """How a simulation is set up, and how far it has come. Units are SI."""

    device: str
    dtype: str
    shape: tuple[int, ...]
    grid: tuple[int, ...]  # with the absorbing layers
    step: float
    step_limit: float
    steps: int  # those that the correction adds included
    steps_done: int
    samples: int
    samples_done: int
    receivers: int
    peak_frequency: float
    highest_frequency: float  # the highest with 5% of the peak's amplitude
    cells_per_wavelength: float  # the shortest wavelength over the largest spacing
    memory_bytes: int


class WaveSimulation:
    """A shot that can be run in stages, saved, and followed by others over the same model.

    The arguments are those of `wave`, for one shot.

    >>> sim = gw.WaveSimulation(np.full((40, 60), 1500.0), 10, dt=0.002, sources=[[200, 100]],
    ...                         wavelet=gw.ricker(15, 0.002, 201), receivers=[[200, 400]])
    >>> sim.advance(120)
    >>> sim.field.shape, sim.result().traces.shape
    ((40, 60), (1, 120))
    """

    def __init__(
        self,
        velocity: Array,
        spacing: PerAxis,
        *,
        sources: Array,
        wavelet: Array,
        receivers: Array | None,
        dt: float,
        order: int = 8,
        absorb: Absorb = 20,
        free_surface: bool = False,
        step: float | None = None,
        correct: bool = True,
        origin: PerAxis = 0,
        snapshot_every: int | None = None,
        maps: str | Iterable[str] = (),
        progress: Progress = None,
        dtype: DType = None,
        device: str | None = None,
        threads: int | None = None,
        stream: Stream = None,
        max_velocity: float | None = None,
        delays: Array | None = None,
        density: Array | None = None,
        q: Array | None = None,
        attenuation: Array | None = None,
        frequency: float | None = None,
        power: float = 1,
        band: Pair = None,
        map_window: Pair = None,
    ) -> None:
        given = dict(locals())
        call = begin(given)
        self._open(call, given, Setup(call, given))

    def _open(self, call: Call, given: Mapping[str, Any], setup: Setup) -> None:
        self._settings = (given["device"], given["threads"], given["stream"])
        self._progress: Progress = given["progress"]
        self._like = call.output((1,), "float32")[0]  # stands for the velocity, which may be freed
        self._shape, self._dtype, self._maps = setup.model.shape, setup.dtype, setup.maps
        self._every: int | None = given["snapshot_every"]
        self._shot = setup.shots
        self._last_field: Array | None = None
        self._wave = setup.create(call, _core.wave_create)

    def start(
        self,
        *,
        sources: Array,
        wavelet: Array,
        receivers: Array | None,
        delays: Array | None = None,
    ) -> None:
        """Start again from rest with another shot. Earlier results stay as they are."""
        given = {"snapshot_every": self._every, **locals()}
        call = self._call()
        shot = Shots(call, given, self._shape, self._dtype)
        _core.wave_start(call, self._wave, *shot.arguments)
        self._shot, self._last_field = shot, None
        warn(call, False, self._wave)

    def advance(self, samples: int | None = None) -> None:
        """Do this many more samples, or all that are left.

        After Ctrl-C, or an exception from `progress`, the simulation can be saved or carried on.
        """
        _core.wave_advance(self._call(self._progress), self._wave, samples)

    @property
    def info(self) -> WaveInfo:
        """The grid, the step, the memory and the samples done."""
        fields: dict[str, Any] = _core.wave_describe(self._call(), False, self._wave)
        return WaveInfo(**fields)

    @property
    def field(self) -> Array:
        """A copy of the pressure now: after k samples, at time (k - 1) * dt.

        Under `correct` it is the field of the warped wavelet, as snapshots and maps are.
        """
        call = self._call()
        field, view = call.output(self._shape, self._dtype)
        if self._last_field is None:
            _core.wave_field(call, self._wave, view)
        else:
            _core.copy(call, call.input("the field", self._last_field), view)
        return field

    def result(self) -> WaveResult:
        """What has been recorded so far. In mid-run, the end of corrected traces is provisional."""
        info = self.info
        if info.samples_done == info.samples and info.steps_done < info.steps:
            # Correcting the traces takes the field past the last sample, if it is not past already.
            with contextlib.suppress(ValueError):
                self._last_field = self.field
        return self._result(None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint. The file appears whole or not at all."""
        target = Path(path).resolve()
        if target.exists() and not target.is_file():
            raise ValueError(f"path is {os.fspath(path)!r}, which is not a regular file")
        temporary = target.with_name(f".gridwave-{secrets.token_hex(8)}")
        try:
            with temporary.open("xb") as file:
                _core.wave_save(self._call(), self._wave, file.fileno())
                os.fsync(file.fileno())
            temporary.replace(target)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        finally:
            temporary.unlink(missing_ok=True)

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Continue from a checkpoint of the same model, set-up and shot.

        Any other, or a damaged one, raises ValueError and changes nothing.
        """
        data = np.memmap(path, np.uint8, "r") if Path(path).stat().st_size else np.empty(0, "uint8")
        try:
            _core.wave_restore(self._call(), self._wave, View("the checkpoint", data))
        except (OSError, ValueError) as error:
            raise ValueError(f"{os.fspath(path)}: {error}") from None
        self._last_field = None

    def _call(self, progress: Progress = None) -> Call:
        # Only a call that reports progress hears Ctrl-C on a GPU.
        return Call(self._like, *self._settings, progress or (lambda done: None))

    def _result(self, progress: Progress) -> WaveResult:
        info, call = self.info, self._call(progress)
        traces, view = call.output((info.receivers, info.samples_done), self._dtype)
        _core.wave_traces(call, self._wave, view)
        maps = {}
        for name in self._maps:
            maps[name], view = call.output(self._shape, self._dtype)
            _core.wave_map(call, self._wave, view, name)
        snapshots = self._shot.snapshots
        if snapshots is not None and self._every and info.samples_done < info.samples:
            snapshots = snapshots[: -(-info.samples_done // self._every), ...]
        return WaveResult(traces, info.step, snapshots, maps)


@traceable
def wave(
    velocity: Array,
    spacing: PerAxis,
    *,
    sources: Array,
    wavelet: Array,
    receivers: Array | None,
    dt: float,
    order: int = 8,
    absorb: Absorb = 20,
    free_surface: bool = False,
    step: float | None = None,
    correct: bool = True,
    origin: PerAxis = 0,
    snapshot_every: int | None = None,
    maps: str | Iterable[str] = (),
    progress: Progress = None,
    dtype: DType = None,
    device: str | None = None,
    threads: int | None = None,
    stream: Stream = None,
    max_velocity: float | None = None,
    delays: Array | None = None,
    density: Array | None = None,
    q: Array | None = None,
    attenuation: Array | None = None,
    frequency: float | None = None,
    power: float = 1,
    band: Pair = None,
    map_window: Pair = None,
) -> WaveResult:
    """Solve p_tt / c^2 - rho div(grad(p) / rho) = sum of s(t) * delta(x - source), in 2D or 3D.

    Units are SI.

    velocity
        (z, x) or (z, y, x) in m/s, depth first. Node i lies at `origin + i * spacing`, each of
        which is one number or one for each axis.
    sources, receivers
        (n, ndim) positions in metres, anywhere in the model. Sources of shape (shots, n, ndim) fire
        a batch, whose receivers may be (shots, m, ndim), and whose velocity may have a first axis
        of shots too. `receivers` may be None. In a list, a `bowl`, `disc` or `rectangle` may take
        the place of a position: its wavelet is its surface pressure, and its trace its mean one.
    wavelet
        (samples,) or (sources, samples), `dt` seconds apart. The traces have the same samples. In a
        batch, any shape that broadcasts to (shots, sources, samples).
    delays
        Seconds by which each source fires late.
    density
        In kg/m^3. Like `q` and `attenuation`, a number or an array that broadcasts to the model.
    q, attenuation
        The loss at `frequency`: a quality factor, or dB/cm. The velocity is the phase speed there.
    power, band
        Loss grows as `f**power`: near `frequency`, or across `band=(low, high)` in Hz, which a
        power of 0 or less, or 2 or more, needs.
    max_velocity
        The speed that the step and the layers are made for, so that they stay the same as a model
        changes. By default, the model's greatest.
    order
        Of the differences in space: even, 2 to 20.
    absorb
        Cells of absorbing layer outside the model: one number, or a pair for each axis. A face
        with none is pressure-free, as `free_surface` makes the first depth node.
    step
        The solver's own, which must divide `dt`. By default a stable one is chosen.
    correct
        Removes the time step's dispersion from the traces, by warping the wavelet before the run
        and the traces after it. Snapshots, peak, rms and `field` get only half: with
        `s = pi * f * step`, a steady tone is `1 / sqrt(1 - s**2)` times too strong in them, which
        is 2% at 16 steps a period.
    snapshot_every
        Keeps the field every so many samples.
    maps
        At each node: "peak", the pressure's largest magnitude at any step; "rms", its root mean
        square over the samples; "amplitude" and "phase", those of the best fit of
        `amplitude * cos(2 pi frequency t + phase)`.
    map_window
        (start, end) in seconds, which the maps cover. By default, the whole record.
    progress
        Is told the share done, from 0 to 1.

    >>> r = gw.wave(np.full((40, 60), 1500.0), 10, dt=0.002, sources=[[200, 100]],
    ...             wavelet=gw.ricker(15, 0.002, 201), receivers=[[200, 400]])
    >>> r.traces.shape, int(r.traces.argmax())
    ((1, 201), 153)
    """
    given = dict(locals())
    call, report = begin(given), progress or (lambda done: None)
    setup = Setup(call, given)
    if setup.shots.axis:
        batch = Batch(call, setup)
        _, arrays = batch.run(call, ("traces", *setup.maps))
        report(1.0)
        return WaveResult(arrays.pop("traces"), batch.step, setup.shots.snapshots, arrays)
    simulation = WaveSimulation.__new__(WaveSimulation)
    simulation._open(call, given, setup)
    info = simulation.info
    # The correction's extra steps come after those of the samples.
    share = max(info.samples - 1, 0) * round(dt / info.step) / max(info.steps, 1)
    _core.wave_advance(simulation._call(lambda done: report(done * share)), simulation._wave, None)
    result = simulation._result(lambda done: report(share + done * (1 - share)))
    report(1.0)
    return result
