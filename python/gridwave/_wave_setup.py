"""The arguments that waves and their gradients share, on their way to the library."""

import inspect
import itertools
import operator
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from gridwave import _cache, _core
from gridwave._call import Call
from gridwave._core import Plan, View
from gridwave._libraries import dtype_name
from gridwave._types import Array
from gridwave._wave_transducers import read_places

PerAxis: TypeAlias = float | Sequence[float]
Absorb: TypeAlias = int | Sequence[Sequence[int]]
Progress: TypeAlias = Callable[[float], object] | None
Pair: TypeAlias = Sequence[float] | None

MODEL_ARRAYS = ("velocity", "density", "q", "attenuation")
DIFFERENTIABLE = (*MODEL_ARRAYS, "wavelet")
MAPS = ("peak", "rms", "amplitude", "phase")


def count(name: str, value: Any, least: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} is {value!r}; use a whole number") from None
    if number < least:
        raise ValueError(f"{name} is {number}; use {least} or more")
    return number


def _absorb_cells(absorb: Absorb, ndim: int) -> list[object]:
    cells = np.asarray(absorb, dtype=object)
    if ndim not in (2, 3):  # the library has the better message
        return [0]
    if cells.shape not in ((), (ndim, 2)):
        raise ValueError(
            f"absorb is {absorb!r}; use one number, or a pair (before, after) for each of "
            f"{ndim} axes"
        )
    return list(cells.flat)


def begin(given: Mapping[str, Any]) -> Call:
    """The call for these keywords. Only one that reports progress hears Ctrl-C on a GPU."""
    progress = given["progress"]
    if progress is not None and not callable(progress):
        raise TypeError(f"progress is {progress!r}; use a function of the share done, or None")
    settings = given["device"], given["threads"], given["stream"]
    return Call(given["velocity"], *settings, progress or (lambda done: None))


class Shots:
    """A shot or a batch, with room for its snapshots. `arguments` keeps its arrays alive."""

    def __init__(
        self, call: Call, given: Mapping[str, Any], shape: tuple[int, ...], dtype: str
    ) -> None:
        sources, emitters = read_places(call, "sources", given["sources"])
        wavelet = call.table("wavelet", given["wavelet"])
        heard, late = given["receivers"], given["delays"]
        receivers = (None, None) if heard is None else read_places(call, "receivers", heard)
        delays = None if late is None else call.table("delays", late)
        self.axis = sources.shape[:1] if sources.ndim == 3 else ()  # of shots, in results
        own_models = self.axis and len(shape) == sources.shape[-1] + 1 > 2
        self.model_shape = shape[1:] if own_models else shape
        self.wavelet_shape = wavelet.shape
        self.snapshots: Array | None = None
        every, view = given.get("snapshot_every"), None
        if every is not None:
            every = count("snapshot_every", every, 1)
            taken = -(-wavelet.shape[-1] // every) if wavelet.shape else 0
            self.snapshots, view = call.output((*self.axis, taken, *self.model_shape), dtype)
        self.arguments = (sources, emitters, *receivers, wavelet, delays, view, every)


class Setup:
    """A model, its scheme and its first shots, from the keywords of `wave`."""

    def __init__(self, call: Call, given: Mapping[str, Any]) -> None:
        self.model = call.input("velocity", given["velocity"])
        self.medium = {
            name: call.input(name, given[name])
            for name in MODEL_ARRAYS[1:]
            if given.get(name) is not None
        }
        dtype = given["dtype"]
        self.dtype = self.model.result_dtype if dtype is None else dtype_name(dtype)
        maps: str | Iterable[str] = given.get("maps", ())
        self.maps = (maps,) if isinstance(maps, str) else tuple(maps)
        self.shots = Shots(call, given, self.model.shape, self.dtype)
        ndim = len(self.shots.model_shape)
        self._options = (
            *map(self.medium.get, MODEL_ARRAYS[1:]),
            given.get("frequency"),
            given.get("power", 1),
            given.get("band"),
            given.get("map_window"),
            ndim,
            *(given[name] for name in ("spacing", "origin", "dt", "step", "max_velocity", "order")),
            _absorb_cells(given["absorb"], ndim),
            given["free_surface"],
            given["correct"],
            self.dtype,
            *self.maps,
        )

    def create(self, call: Call, maker: Callable[..., Plan], *first: object) -> Plan:
        arguments = (*first, self.model, *self.shots.arguments, *self._options)
        try:
            made = maker(call, *arguments)
        except MemoryError:
            _cache.clear_cache()
            made = maker(call, *arguments)
        warn(call, maker is _core.wave_batch, made)
        return made


def warn(call: Call, is_batch: bool, wave: Plan) -> None:
    """Gives the library's warnings, as from the first caller outside the package."""
    texts = (_core.wave_warning(call, is_batch, wave, index) for index in itertools.count())
    for text in itertools.takewhile(bool, texts):
        level, frame = 1, inspect.currentframe()
        while frame and frame.f_globals.get("__package__") == __package__:
            level, frame = level + 1, frame.f_back
        warnings.warn(str(text), stacklevel=level)


class Batch:
    """Shots that are ready to run. Given `every`, it can also run backward, for gradients in the
    velocity, the wavelet and whatever else `wrt` names."""

    def __init__(
        self,
        call: Call,
        setup: Setup,
        every: int | None = None,
        memory: int | None = None,
        wrt: Sequence[str] = (),
    ) -> None:
        for name in MODEL_ARRAYS[1:]:
            if name in wrt and name not in setup.medium:
                raise ValueError(f'wrt names "{name}", but {name} is None; give it')
        loss = "q" if "q" in setup.medium else "attenuation"
        self._results: tuple[str, ...] = (
            "traces",
            *MAPS[:2],
            "illumination",
            "velocity",
            "wavelet",
        )
        self._results += ("density", loss, *MAPS[2:])  # the order of gw_wave_results
        self._setup = setup
        wanted = "density" in wrt, loss in wrt
        self._plan = setup.create(call, _core.wave_batch, every, memory, *wanted)
        info: dict[str, Any] = _core.wave_describe(call, True, self._plan)
        shots = setup.shots
        self.step: float = info["step"]
        self._shapes = {
            "traces": (*shots.axis, info["receivers"], info["samples"]),
            **dict.fromkeys(MAPS, (*shots.axis, *shots.model_shape)),
            **{name: view.shape for name, view in setup.medium.items()},
            "illumination": shots.model_shape,
            "velocity": setup.model.shape,
            "wavelet": shots.wavelet_shape,
        }

    def run(
        self,
        call: Call,
        names: Iterable[str],
        observed: View | None = None,
        cotangent: View | None = None,
    ) -> tuple[float, dict[str, Array]]:
        """The misfit, and the results that are named."""
        arrays, views = {}, {}
        for name in names:
            arrays[name], views[name] = call.output(self._shapes[name], self._setup.dtype)
        wanted = map(views.get, self._results)
        return _core.wave_run(call, self._plan, observed, cotangent, *wanted), arrays
