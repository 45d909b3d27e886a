"""The gradients of each operation, on arrays that hold values. See `Operation.gradients`."""

from collections.abc import Callable, Sequence
from operator import itemgetter

from gridwave import _adjoint, _core, _smooth
from gridwave._call import Call
from gridwave._frameworks.forms import Arguments
from gridwave._libraries import library_of
from gridwave._types import Array

Outs = dict[str, Array]

# Keywords that shape a result, whose part the cotangent now plays.
_OF_RESULTS = frozenset({"out", "dtype", "return_mask", "shape"})
_RULES = itemgetter("boundary", "fill", "anchor", "normalize", "nan", "min_weight", "method")


def _begin(cotangent: Array, given: Arguments) -> Call:
    return Call(cotangent, given["device"], given["threads"], given["stream"])


def _options(given: Arguments, correlate: bool) -> tuple[object, ...]:
    return given["axes"], given["extent"], correlate, *_RULES(given)


def convolution(correlate: bool, cotangent: Array, outs: Outs, given: Arguments) -> Outs:
    call = _begin(cotangent, given)
    source, taps = call.input("a", given["a"]), call.operand("kernel", given["kernel"])
    weights = call.input("the cotangent", cotangent)
    plan = call.plan(
        _core.convolve_plan, source, taps, None, weights.dtype, *_options(given, correlate)
    )
    found = {}
    if "a" in outs:
        found["a"], target = call.output(source.shape, source.dtype, None, outs["a"])
        _core.convolve_adjoint(call, plan, weights, target, taps)
    if "kernel" in outs:
        found["kernel"], target = call.output(taps.shape, taps.dtype, None, outs["kernel"])
        # Giving the taps again costs a launch. It guards against another thread's, which matter
        # only through their sum or their peak.
        again = "a" not in outs or given["normalize"] or isinstance(given["anchor"], str)
        _core.convolve_kernel_adjoint(call, plan, source, weights, target, taps if again else None)
    return found


def _factored(
    factors: Sequence[Array], correlate: bool, cotangent: Array, outs: Outs, given: Arguments
) -> Outs:
    call = _begin(cotangent, given)
    source, weights = call.input("a", given["a"]), call.input("the cotangent", cotangent)
    tables = *(call.table("factors", factor, True) for factor in factors), None, None
    plan = call.plan(
        _core.separable_plan, source, *tables[:3], None, weights.dtype, *_options(given, correlate)
    )
    found, target = call.output(source.shape, source.dtype, None, outs["a"])
    _core.convolve_adjoint(call, plan, weights, target, None)
    return {"a": found}


def gaussian(cotangent: Array, outs: Outs, given: Arguments) -> Outs:
    factors = _smooth.bells(*(given[name] for name in ("a", "axes", "sigma", "order", "truncate")))
    return _factored(factors, False, cotangent, outs, given)


def box_mean(cotangent: Array, outs: Outs, given: Arguments) -> Outs:
    factors = _smooth.flats(given["a"], given["axes"], given["size"])
    return _factored(factors, True, cotangent, outs, given)


def separable(cotangent: Array, outs: Outs, given: Arguments) -> Outs:
    return _factored(given["factors"], False, cotangent, outs, given)


def _keywords(cotangent: Array, given: Arguments, *others: str) -> Arguments:
    """Those of a function of `_adjoint`, but for `others`."""
    kept = {name: given[name] for name in given.keys() - _OF_RESULTS - {*others}}
    return kept | {"deterministic": library_of(type(cotangent)).wants_determinism()}


def with_operand(
    function: Callable[..., _adjoint.Pair],
    name: str,
    cotangent: Array,
    outs: Outs,
    given: Arguments,
) -> Outs:
    """In the data, and in the coordinates, matrix, offsets or coefficients of this name."""
    names = "a", name
    found = function(
        *(given["a"], given[name], cotangent),
        wanted=("a" in outs, name in outs),
        out=tuple(map(outs.get, names)),
        **_keywords(cotangent, given, *names),
    )
    return dict(zip(names, found, strict=True))


def resize(cotangent: Array, outs: Outs, given: Arguments) -> Outs:
    axes = tuple(range(-len(given["shape"]), 0)) if given["axes"] is None else given["axes"]
    keywords = _keywords(cotangent, given | {"axes": axes})
    return {"a": _adjoint.resize_gradients(cotangent=cotangent, out=outs["a"], **keywords)}
