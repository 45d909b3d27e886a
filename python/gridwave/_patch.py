"""Putting gridwave's functions in SciPy's place."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

from gridwave import ndimage, signal

_Swaps = dict[int, tuple[Callable[..., Any], Callable[..., Any]]]


def _rebind(swaps: _Swaps) -> None:
    """Replaces each function wherever a module holds it, as after `from scipy.ndimage import f`.

    SciPy's private modules keep their own, so its other functions behave as they did.
    """
    for name, module in list(sys.modules.items()):
        package = name.partition(".")[0]
        if package == "gridwave" or (
            package == "scipy" and name not in ("scipy.ndimage", "scipy.signal")
        ):
            continue
        # This way round, a module that loads on first use is not set off.
        names = object.__getattribute__(module, "__dict__") if isinstance(module, type(sys)) else {}
        for key, value in list(names.items()):
            if id(value) in swaps:
                names[key] = swaps[id(value)][1]


def _stand_in(ours: Callable[..., Any]) -> Callable[..., Any]:
    """Its own object, so that undoing a patch leaves those alone who imported ours by its name."""
    return functools.update_wrapper(functools.partial(ours), ours)


def patch_scipy() -> contextlib.AbstractContextManager[Any]:
    """Puts `gridwave.ndimage` and `gridwave.signal` in SciPy's place, for unedited code.

    The patch holds from this call on, for every thread, and also in modules that have already
    imported SciPy's functions by name. Used with `with`, it is undone at the end of the block.

    >>> import scipy.ndimage
    >>> with gw.patch_scipy():
    ...     scipy.ndimage.uniform_filter([np.nan, 0, 3, 3, 3], 3)
    array([nan, nan,  2.,  3.,  3.])
    """
    swaps: _Swaps = {}
    for ours in ndimage, signal:
        theirs = importlib.import_module(ours.__name__.replace("gridwave", "scipy"))
        for name in ours.__all__:
            present, function = getattr(theirs, name, None), getattr(ours, name)
            if present is not None and getattr(present, "func", None) is not function:
                swaps[id(present)] = present, _stand_in(function)
    _rebind(swaps)
    undo = contextlib.ExitStack()
    undo.callback(_rebind, {id(new): (new, old) for old, new in swaps.values()})
    return undo
