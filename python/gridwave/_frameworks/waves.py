"""gw.wave as an operation: its results as a flat tuple, their forms, and its gradients."""

from typing import Any

from gridwave._call import Call
from gridwave._convert import convert
from gridwave._frameworks.forms import Arguments, Form, result_dtype, shape_of
from gridwave._libraries import dtype_name
from gridwave._types import Array
from gridwave._wave import WaveResult
from gridwave._wave_setup import Batch, Setup, begin, count
from gridwave._wave_transducers import Transducer

STEP = 1  # its place among the results


def _map_names(given: Arguments) -> tuple[str, ...]:
    maps = given.get("maps", ())
    return (maps,) if isinstance(maps, str) else tuple(dict.fromkeys(maps))


def unpack(result: WaveResult) -> tuple[Any, ...]:
    snapshots = () if result.snapshots is None else (result.snapshots,)
    return result.traces, result.step, *snapshots, *result.maps.values()


def pack(leaves: tuple[Any, ...], keywords: Arguments) -> WaveResult:
    kept = keywords.get("snapshot_every") is not None
    maps = dict(zip(_map_names(keywords), leaves[3 if kept else 2 :], strict=True))
    return WaveResult(leaves[0], leaves[STEP], leaves[2] if kept else None, maps)


def _shape_of_places(places: Any) -> tuple[int, ...]:
    """A transducer counts as its position."""
    if isinstance(places, Transducer):
        return (len(places.position),)
    if isinstance(places, list | tuple) and places:
        return (len(places), *_shape_of_places(places[0]))
    return shape_of(places)


def forms(given: Arguments) -> list[Form]:
    """From the shapes alone, since no stand-in would be a valid model or position."""
    velocity, sources = given["velocity"], _shape_of_places(given["sources"])
    dtype = result_dtype(velocity) if given["dtype"] is None else dtype_name(given["dtype"])
    shots, samples = sources[:-2], shape_of(given["wavelet"])[-1:]
    heard = given["receivers"]
    receivers = _shape_of_places(heard)[-2:-1] or (int(isinstance(heard, Transducer)),)
    model = velocity.shape[-sum(sources[-1:]) :]
    found = [Form((*shots, *receivers, *samples), dtype), Form((), "float64")]
    if given["snapshot_every"] is not None:
        taken = -(-sum(samples) // count("snapshot_every", given["snapshot_every"], 1))
        found.append(Form((*shots, taken, *model), dtype))
    return found + [Form((*shots, *model), dtype)] * len(_map_names(given))


def _batch(given: Arguments, wrt: tuple[str, ...]) -> tuple[Call, Batch]:
    call = begin(given)
    setup = Setup(call, given | {"snapshot_every": None, "maps": (), "map_window": None})
    return call, Batch(call, setup, every=1, wrt=wrt)


def forward(given: Arguments, wrt: tuple[str, ...]) -> tuple[tuple[Any, ...], Batch] | None:
    """The results, and the batch with its history, which spares the gradients a run forward."""
    if given["snapshot_every"] is not None or _map_names(given):
        return None
    call, batch = _batch(given, wrt)
    _, found = batch.run(call, ("traces",))
    if given["progress"]:
        given["progress"](1.0)
    return (found["traces"], batch.step), batch


def gradients(cotangent: Array, outs: dict[str, Array], given: Arguments) -> dict[str, Array]:
    given = given | {"progress": None}  # which has been told that the work is done
    call, batch = (begin(given), given["kept"]) if "kept" in given else _batch(given, tuple(outs))
    _, found = batch.run(call, outs, None, call.input("the cotangent", cotangent))
    return {
        name: found[name] if out is None else convert(found[name], out=out, stream=given["stream"])
        for name, out in outs.items()
    }
