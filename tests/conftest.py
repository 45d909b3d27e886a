"""Fixtures for every pytest folder."""

import os
import re
import sys
from pathlib import Path

import pytest

MISSING_GPU_LIBRARY = re.compile(r"could not import '(cupy|cupyx|torch|jax)\b")


def pytest_runtest_setup(item):
    if item.get_closest_marker("linux") and sys.platform != "linux":
        pytest.skip("it needs Linux's /proc")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Under GRIDWAVE_TEST_GPU, an `importorskip` of CuPy, PyTorch or JAX fails."""
    report = yield
    required = os.environ.get("GRIDWAVE_TEST_GPU")
    if required and report.skipped and MISSING_GPU_LIBRARY.search(report.longreprtext):
        report.outcome, report.longrepr = "failed", report.longrepr[2]
    return report


@pytest.fixture(scope="session")
def data():
    """The folder of real sample files."""
    if not os.environ.get("GRIDWAVE_TEST_DATA"):
        pytest.skip("GRIDWAVE_TEST_DATA is not set")
    return Path(os.environ["GRIDWAVE_TEST_DATA"]).resolve()
