"""Surfaces that send and receive waves."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridwave._call import Call
from gridwave._core import View

_KINDS = ("point", "bowl", "disc", "rectangle")  # in the order of gw_wave_transducer_kind

Vector = tuple[float, ...]


@dataclass(frozen=True)
class Transducer:
    """What `bowl`, `disc` and `rectangle` give: one entry of a list of `sources` or `receivers`.

    As a source, its wavelet is its surface pressure in pascals. As a receiver, it gives the mean
    pressure over its surface.

    >>> gw.disc([0, 0.01], [1, 0.01], 0.005).position
    (0.0, 0.01)
    """

    kind: str
    position: Vector  # a bowl's apex, or the middle of the others
    towards: Vector = ()
    diameter: float = 0
    side: Vector = ()
    other_side: Vector = ()


def _vectors(**given: Any) -> list[Vector]:
    vectors: list[Vector] = []
    for name, value in given.items():
        try:
            vectors.append(tuple(float(number) for number in value))
        except (TypeError, ValueError):
            raise TypeError(f"{name} is {value!r}; use (z, x) or (z, y, x) in metres") from None
        if len(vectors[-1]) not in (2, 3) or len(vectors[-1]) != len(vectors[0]):
            raise ValueError(f"{name} is {value!r}; use (z, x) throughout, or (z, y, x)")
    return vectors


def _round(kind: str, diameter: float, **points: Any) -> Transducer:
    position, towards = _vectors(**points)
    try:
        return Transducer(kind, position, towards, float(diameter))
    except (TypeError, ValueError):
        raise TypeError(f"diameter is {diameter!r}; use a length in metres") from None


def bowl(apex: Iterable[float], centre: Iterable[float], diameter: float) -> Transducer:
    """A spherical cap, or in 2D an arc, focused on `centre`, its centre of curvature.

    `apex` is the middle of its surface, and `diameter` that of its rim. All are in metres.

    >>> gw.bowl([0, 0.04, 0.04], [0.064, 0.04, 0.04], 0.064).kind
    'bowl'
    """
    return _round("bowl", diameter, apex=apex, centre=centre)


def disc(middle: Iterable[float], towards: Iterable[float], diameter: float) -> Transducer:
    """A flat disc, or in 2D a segment, that faces the point `towards`. All are in metres.

    >>> gw.disc([0, 0.04, 0.04], [0.1, 0.04, 0.04], 0.02).diameter
    0.02
    """
    return _round("disc", diameter, middle=middle, towards=towards)


def rectangle(
    middle: Iterable[float], side: Iterable[float], other_side: Iterable[float] | None = None
) -> Transducer:
    """A flat element whose sides are these vectors, in metres. In 2D it is a segment, with one.

    >>> gw.rectangle([0, 0.01, 0.02], [0, 0.005, 0], [0, 0, 0.0003]).side
    (0.0, 0.005, 0.0)
    """
    other = {} if other_side is None else {"other_side": other_side}
    position, first, *second = _vectors(middle=middle, side=side, **other)
    if len(position) == 3 and not second:
        raise ValueError("other_side is None; in 3D a rectangle needs both sides")
    return Transducer("rectangle", position, side=first, other_side=second[0] if second else ())


def _is_list(places: Any) -> bool:
    return isinstance(places, list | tuple) or getattr(places, "dtype", None) is np.dtype(object)


def has_transducers(places: Any) -> bool:
    return isinstance(places, Transducer) or (
        _is_list(places) and any(map(has_transducers, places))
    )


def _positions(places: Any, rows: list[list[float]]) -> Any:
    """Nested lists with a position for each transducer. Adds a row to `rows` for every place."""
    if not isinstance(places, Transducer):
        if has_transducers(places) or np.ndim(places) > 1:
            return [_positions(place, rows) for place in places]
        places = Transducer("point", _vectors(position=places)[0])
    vectors = (places.towards, places.side, places.other_side)
    padded = (number for vector in vectors for number in (*vector, 0, 0, 0)[:3])
    rows.append([_KINDS.index(places.kind), places.diameter, *padded])
    return places.position


def read_places(call: Call, name: str, places: Any) -> tuple[View, View | None]:
    """The positions of sources or receivers, and the table of their transducers if any."""
    if not has_transducers(places):
        return call.table(name, places), None
    rows: list[list[float]] = []
    positions = _positions([places] if isinstance(places, Transducer) else places, rows)
    return call.table(name, positions), call.table(name, np.array(rows, float))
