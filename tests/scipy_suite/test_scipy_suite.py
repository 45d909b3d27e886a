"""Runs the tests that SciPy ships on gridwave.ndimage and gridwave.signal. -s shows the count."""

import json
import os
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path

import pytest
import scipy

import gridwave as gw

HERE = Path(__file__).parent
EXPECTED = tomllib.loads((HERE / "expected_failures.toml").read_text())


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """In a process of its own, since SciPy's conftest.py changes settings for the whole session."""
    assert scipy.__version__.startswith("1.17."), "install the SciPy of tests/requirements.txt"
    root, folder = Path(scipy.__file__).parent, tmp_path_factory.mktemp("scipy")
    command = [sys.executable, "-m", "pytest", "-p", "in_scipys_place", "-m", "not slow"]
    command += ["-c", os.devnull, f"--rootdir={root}", f"--confcutdir={root}"]
    command += ["-qq", "--tb=line", "--assert=plain", "-p", "no:cacheprovider"]
    command += [f"--outcomes={folder / 'outcomes.json'}"]
    command += [root / "ndimage/tests", root / "signal/tests/test_signaltools.py"]
    search = os.pathsep.join([str(HERE), str(Path(gw.__file__).parents[1])])
    run = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | {"PYTHONPATH": search},
        capture_output=True,
        text=True,
        check=False,
    )
    finished = pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED
    assert run.returncode in finished, run.stdout[-3000:] + run.stderr[-3000:]
    found = json.loads((folder / "outcomes.json").read_text())
    print("\nSciPy", scipy.__version__, dict(Counter(test["outcome"] for test in found.values())))
    return found


def test_just_the_listed_tests_fail(outcomes):
    assert set(EXPECTED) == {"low_level_callable", "long_double", "float16_refused", "wording"}
    listed = {name for names in EXPECTED.values() for name in names}
    failed = {name: test["why"] for name, test in outcomes.items() if test["outcome"] == "failed"}
    unlisted = [f"{name}\n{why}" for name, why in failed.items() if name not in listed]
    assert not unlisted, "\n".join(unlisted)
    assert not listed - set(failed), "these no longer fail; take them off the list"


def test_the_suite_reaches_our_functions(outcomes):
    passed = [test for test in outcomes.values() if test["outcome"] == "passed"]
    offered = {
        f"{part.__name__}.{name}" for part in (gw.ndimage, gw.signal) for name in part.__all__
    }
    untested = offered - {name for test in passed for name in test["reached"]}
    assert untested == {"gridwave.ndimage.labeled_comprehension"}  # for which SciPy has no test
