"""The table of operations. A traceable function with no entry has no derivatives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from gridwave import _adjoint, _wave_setup
from gridwave._frameworks import gradients, rewrites, waves
from gridwave._frameworks.forms import Arguments, Form, form_of, shape_of, stand_in
from gridwave._frameworks.rewrites import Expansion
from gridwave._histogram import Histogram, _Bins
from gridwave._rank import _sort_window
from gridwave._regions import Measures
from gridwave._tracing import FUNCTIONS
from gridwave._types import Array

PER_AXIS = -1  # in `layered`: as many as the call has axes


def _as_leaves(result: Any) -> tuple[Any, ...]:
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def _as_result(leaves: tuple[Any, ...], keywords: Arguments) -> Any:
    return leaves[0] if len(leaves) == 1 else tuple(leaves)


@dataclass(frozen=True)
class Operation:
    """The defaults describe a function that is compiled whole and mapped by a loop."""

    # gradients(cotangent, outs, arguments) gives those that `outs` names, of the first result.
    # Each is written into its entry of `outs`, unless that is None.
    gradients: Callable[[Array, dict[str, Array], Arguments], dict[str, Array]] | None = None
    differentiable: tuple[str, ...] = ()
    # Those that the result is linear in, but for `fill`. They have derivatives of every order.
    linear: Callable[[Arguments], tuple[str, ...]] = lambda given: ("a",)
    constants: tuple[int, ...] = ()  # results that count as fixed
    # keep(arguments, wrt) may give the results, and what `gradients` can reuse as its `kept`.
    keep: Callable[[Arguments, tuple[str, ...]], tuple[tuple[Any, ...], Any] | None] | None = None

    # rewrite(adapter, name, arguments) gives the result by way of other traceable functions, or
    # None to leave the call as it is. An expansion does so only when there is a derivative to take.
    rewrite: Callable[[Any, str, Arguments], Any] | None = None
    expansion: Callable[[Arguments, tuple[str, ...]], Expansion | None] = lambda options, slots: (
        None
    )

    # How many axes the call works on if it names none. Given this, a batch is more layers.
    usual_axes: Callable[[Arguments], int] | None = None
    # Arguments whose leading axes broadcast to the layers, and how many axes follow those.
    layered: Mapping[str, int] = field(default_factory=dict)

    keeps_shape: Callable[[Arguments], bool] = lambda given: False  # in every result
    sized_by_data: Callable[[Arguments], bool] = lambda keywords: False
    forms: Callable[[Arguments], list[Form]] | None = None  # if a rehearsal cannot tell them
    unpack: Callable[[Any], tuple[Any, ...]] = _as_leaves
    pack: Callable[[tuple[Any, ...], Arguments], Any] = _as_result


def _always(given: Arguments) -> bool:
    return True


def _window_axes(given: Arguments) -> int:
    cells, _, sizes = _sort_window(given["window"])
    if cells is not None:
        return len(shape_of(cells))
    return min(given["a"].ndim, 2) if sizes is None else len(sizes)


def _smoothed_axes(*names: str) -> Callable[[Arguments], int]:
    def count(given: Arguments) -> int:
        shapes = [shape_of(given[name]) for name in names]
        return next((shape[0] for shape in shapes if shape), min(given["a"].ndim, 2))

    return count


def _fits_an_array(keywords: Arguments) -> bool:
    """torch.compile traces NumPy's arrays too, so only a list is a fixed matrix."""
    return isinstance(keywords.get("shape"), str) and hasattr(keywords.get("matrix"), "shape")


def _as_histogram(leaves: tuple[Any, ...], keywords: Arguments) -> Histogram:
    (counts, outside), (low, high) = leaves, keywords["range"]
    bins = _Bins(counts.shape[-1], (low, high), None)
    return Histogram(counts, outside, bins, str(keywords["a"].dtype).removeprefix("torch."))


def _statistic(name: str) -> Operation:
    def forms(given: Arguments) -> list[Form]:
        """From one cell, since a rehearsal would find no label."""
        index = None if given["index"] is None else np.ones(shape_of(given["index"]), int)
        labels = None if given["labels"] is None else np.ones(1, int)
        cell = stand_in(Form((1,), form_of(given["input"]).dtype))
        return [form_of(FUNCTIONS[name](cell, labels, index))]

    return Operation(forms=forms)


_filter = partial(
    Operation,
    differentiable=("a",),
    expansion=rewrites.filter_expansion,
    layered={"kernel": PER_AXIS, "mask": PER_AXIS},
    keeps_shape=lambda given: given["extent"] == "same",
)


def _convolution(correlate: bool) -> Operation:
    return _filter(
        gradients=partial(gradients.convolution, correlate),
        differentiable=("a", "kernel"),
        # The peak of a tangent is not that of its kernel.
        linear=lambda given: ("a",) if isinstance(given.get("anchor"), str) else ("a", "kernel"),
        usual_axes=lambda given: len(shape_of(given["kernel"])),
    )


def _with_operand(function: Callable[..., _adjoint.Pair], name: str, **rest: Any) -> Operation:
    return Operation(partial(gradients.with_operand, function, name), ("a", name), **rest)


_RANK = Operation(usual_axes=_window_axes, keeps_shape=_always)
_CONTRAST = Operation(
    usual_axes=lambda given: given["a"].ndim, layered={"mask": PER_AXIS}, keeps_shape=_always
)
# Their Python is traced, down to the functions that it calls.
_SCIPY = Operation(rewrite=rewrites.scipy_form)
_SCIPY_LINEAR = {
    "ndimage": "affine_transform convolve convolve1d correlate correlate1d gaussian_filter "
    "gaussian_filter1d gaussian_gradient_magnitude gaussian_laplace laplace map_coordinates "
    "prewitt rotate shift sobel spline_filter spline_filter1d uniform_filter uniform_filter1d zoom",
    "signal": "convolve convolve2d correlate correlate2d fftconvolve oaconvolve wiener",
}
_STATISTICS = "maximum mean median minimum standard_deviation sum sum_labels variance"
# Those of SciPy's names whose Python does arithmetic on the input, which XLA's buffers cannot.
_FOURIER = "fourier_ellipsoid fourier_gaussian fourier_shift fourier_uniform"
_SUMS = "gaussian_gradient_magnitude gaussian_laplace laplace"
IN_NUMPY = {
    *(f"ndimage.{name}" for name in f"{_STATISTICS} {_FOURIER} {_SUMS}".split()),
    *(f"signal.{name}" for name in _SCIPY_LINEAR["signal"].split()),
}

OPAQUE = Operation()
OPERATIONS = {
    "convolve": _convolution(correlate=False),
    "correlate": _convolution(correlate=True),
    "gaussian": _filter(gradients=gradients.gaussian, usual_axes=_smoothed_axes("sigma", "order")),
    "box_mean": _filter(gradients=gradients.box_mean, usual_axes=_smoothed_axes("size")),
    "separable": _filter(
        gradients=gradients.separable,
        rewrite=rewrites.separable,
        usual_axes=lambda given: len(given["factors"]),
    ),
    "sample": _with_operand(
        _adjoint.sample_gradients,
        "coords",
        usual_axes=lambda given: shape_of(given["coords"])[0],
    ),
    "warp": _with_operand(
        _adjoint.warp_gradients,
        "matrix",
        rewrite=rewrites.fitted_warp,
        usual_axes=lambda given: shape_of(given["matrix"])[-1] - 1,
        layered={"matrix": 2},
        keeps_shape=lambda given: given.get("shape", ()) is None,
        sized_by_data=_fits_an_array,
    ),
    "rotate": Operation(rewrite=rewrites.rotate),
    "shift": _with_operand(
        _adjoint.shift_gradients,
        "offsets",
        usual_axes=lambda given: shape_of(given["offsets"])[-1],
        layered={"offsets": 1},
        keeps_shape=_always,
    ),
    "resize": Operation(gradients.resize, ("a",), usual_axes=lambda given: np.size(given["shape"])),
    "stencil": _with_operand(
        _adjoint.stencil_gradients,
        "coefficients",
        usual_axes=lambda given: min(given["a"].ndim, 3),
        keeps_shape=_always,
    ),
    "wave": Operation(
        waves.gradients,
        _wave_setup.DIFFERENTIABLE,
        linear=lambda given: (),
        constants=(waves.STEP,),
        keep=waves.forward,
        forms=waves.forms,
        unpack=waves.unpack,
        pack=waves.pack,
    ),
    "histogram": Operation(
        rewrite=rewrites.histogram,
        sized_by_data=lambda keywords: keywords.get("range") is None,
        unpack=lambda result: (result.counts, result._outside),
        pack=_as_histogram,
    ),
    "measure": Operation(
        sized_by_data=lambda keywords: keywords.get("count") is None,
        unpack=lambda result: tuple(x for x in vars(result).values() if x is not None),
        pack=lambda leaves, keywords: Measures(*leaves),
    ),
    **dict.fromkeys(("median", "rank", "erode", "dilate", "opening", "closing", "top_hat"), _RANK),
    **dict.fromkeys(("stretch", "equalize", "binarize"), _CONTRAST),
    **dict.fromkeys(
        ("clahe", "convert", "deconvolve", "fill_holes"), Operation(keeps_shape=_always)
    ),
    **{f"{home}.{name}": _SCIPY for home, names in _SCIPY_LINEAR.items() for name in names.split()},
    **{f"ndimage.{name}": _statistic(f"ndimage.{name}") for name in _STATISTICS.split()},
}
