"""The contexts and plans that one-call functions keep between calls."""

import functools
import importlib.util
import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path

from gridwave import _core

MOST_PLANS = 32
MOST_BYTES = 1 << 30

# Where NVIDIA's pip packages put cuFFT, by the major version of CUDA.
_CUFFT_IN_PACKAGE = {12: "cufft/lib/libcufft.so.11", 13: "cu13/lib/libcufft.so.12"}

# Each plan is its own key; Call.plan() searches and adds. Every step on it is atomic, so there is
# no lock for a fork or a signal handler to find held. A plan serves only the thread that made it.
_plans: dict[_core.Plan, _core.Plan] = {}
_held: set[_core.Plan] = set()


def packaged_cufft(cuda_major: int) -> bytes | None:
    """The path of the cuFFT that pip installed for this version of CUDA, if any."""
    spec = importlib.util.find_spec("nvidia") if cuda_major in _CUFFT_IN_PACKAGE else None
    for folder in (spec and spec.submodule_search_locations) or ():
        path = Path(folder, _CUFFT_IN_PACKAGE[cuda_major])
        if path.is_file():
            return os.fsencode(path)
    return None


@functools.lru_cache(maxsize=16, typed=True)
def context(device: str | None, threads: int | None, environment: Hashable) -> Hashable:
    """A context for these settings. `environment` is there so that a change to it is noticed."""
    return _core.context_create(device, threads, packaged_cufft(_core.CUDA_MAJOR))


class Trimmer:
    """Drops the least recently used plans that are beyond the bounds, when it is itself dropped.

    A call that makes a plan holds one, since the workspace is only complete once the plan has run.
    """

    def __del__(self) -> None:
        plans = held = 0
        for plan in sorted(_plans.copy(), key=attrgetter("last_use"), reverse=True):
            size = plan.workspace_bytes
            if plans < MOST_PLANS and held + size <= MOST_BYTES:
                plans += 1
                held += size
            else:
                _plans.pop(plan, None)


@contextmanager
def holding() -> Iterator[None]:
    """Keeps the plans used inside for good: nothing tells when a CUDA graph is done with them."""
    before = max((plan.last_use for plan in _plans.copy()), default=0)
    yield
    _held.update(plan for plan in _plans.copy() if plan.last_use > before)


def clear_cache() -> None:
    """Frees the plans, workspace and pinned memory that functions keep between calls.

    >>> gw.clear_cache()
    """
    _plans.clear()
    context.cache_clear()
    _core.context_forget()


# Another thread may be inside a plan or a context at the moment of a fork.
if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=clear_cache)
