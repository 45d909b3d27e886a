"""A pytest plugin that runs SciPy's own tests with gridwave's functions in place of SciPy's.

It writes the outcome of each test that reached one of them, and the functions that it reached, as
JSON to the file given by --outcomes.
"""

import functools
import json
import re
from pathlib import Path

import hypothesis
import pytest
import scipy.ndimage
import scipy.signal
from scipy._lib._array_api import xp_capabilities_table

import gridwave as gw

# SciPy keeps the tests of our ten signal functions in one file with many others.
OF_OUR_SIGNAL = re.compile(r"(?<!de)conv|corr|medfilt|order_?filt|wiener", re.IGNORECASE)

reached = set()  # by the test under way
outcomes = {}


def substitute(theirs, ours, name):
    original, replacement = getattr(theirs, name), getattr(ours, name)

    @functools.wraps(original)
    def noting(*args, **kwargs):
        reached.add(f"{ours.__name__}.{name}")
        return replacement(*args, **kwargs)

    if original in xp_capabilities_table:  # where the tests' decorators look a function up
        xp_capabilities_table[noting] = xp_capabilities_table[original]
    setattr(theirs, name, noting)


def pytest_addoption(parser):
    parser.addoption("--outcomes", type=Path, required=True)


def pytest_collection():
    for theirs, ours in (scipy.ndimage, gw.ndimage), (scipy.signal, gw.signal):
        for name in ours.__all__:
            substitute(theirs, ours, name)
    # Shrinking a failing example can take minutes.
    hypothesis.settings.register_profile("unshrunk", hypothesis.settings(), phases=["generate"])
    hypothesis.settings.load_profile("unshrunk")


def pytest_collection_modifyitems(items):
    def is_ours(item):
        return item.nodeid.startswith("ndimage") or OF_OUR_SIGNAL.search(item.nodeid.split("[")[0])

    items[:] = filter(is_ours, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    reached.clear()
    return (yield)


def pytest_runtest_logreport(report):
    if report.failed or (report.when == "call" and reached):
        why = report.longreprtext[-400:]
        outcomes[report.nodeid] = {"outcome": report.outcome, "reached": list(reached), "why": why}


def pytest_sessionfinish(session):
    session.config.option.outcomes.write_text(json.dumps(outcomes))
