"""A test run that checks nothing must not look like one that passed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
TOOL = Path(os.environ.get("GRIDWAVE_TOOL", TESTS.parent / "build/bin/gridwave"))
SKIPPED = 77


def run(*command, **settings):
    others = {name: value for name, value in os.environ.items() if "GRIDWAVE_TEST_" not in name}
    settings = {f"GRIDWAVE_TEST_{name}": value for name, value in settings.items()}
    environment = others | settings | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("program", "settings", "status", "words"),
    [
        ("copy", {"FILTER": "large_integers*"}, 0, "PASSED"),
        ("copy", {"TARGET": "cuda"}, SKIPPED, "cuda cannot run"),
        ("copy", {"TARGET": "cuda", "GPU": "1"}, 1, "cuda cannot run"),
        ("copy", {"TARGET": "gpu"}, 1, '"gpu"; use the start of one of: cpu-baseline'),
        ("checks", {"TARGET": "gpu"}, 1, '"gpu"; use the start of one of: cpu-baseline'),
        ("copy", {"FILTER": "large_integers"}, 1, "matches no test"),
        ("checks", {"FILTER": "large_integers*"}, 1, "matches no test"),
    ],
)
def test_a_c_program_says_what_happened(program, settings, status, words):
    path = TOOL.with_name(f"test_runtime_{program}")
    if not path.exists():
        pytest.skip("the C tests were not built")
    got, output = run(path, **settings)
    assert (got, words in output) == (status, True), output


def test_a_missing_gpu_library_fails_where_a_gpu_is_required(tmp_path):
    (tmp_path / "conftest.py").write_text((TESTS / "conftest.py").read_text())
    (tmp_path / "test_imports.py").write_text(
        "import sys, pytest\n"
        "@pytest.mark.parametrize('name', ['cupy', 'torch', 'jax', 'zarr'])\n"
        "def test_import(name, monkeypatch):\n"
        "    monkeypatch.setitem(sys.modules, name, None)\n"
        "    pytest.importorskip(name)\n"
    )
    assert "3 failed, 1 skipped" in run(sys.executable, "-m", "pytest", tmp_path, GPU="1")[1]
