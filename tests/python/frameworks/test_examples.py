"""The examples, and the manual's page."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import torch

import gridwave as gw

ROOT = Path(__file__).parents[3]


def run(name, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name])
    return runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


def test_the_layer_learns_its_kernels(monkeypatch):
    try:
        names = run("learned_kernel.py", monkeypatch)
    finally:
        torch.set_default_device(None)
    assert (names["layer"].weight - names["truth"]).norm() < 1e-2 * names["truth"].norm()


def test_the_volumes_are_registered_to_a_tenth_of_a_cell(monkeypatch):
    names = run("register_volumes.py", monkeypatch)
    np.testing.assert_allclose(names["moves"], names["truth"], atol=0.1)


def test_the_manual():
    page = (ROOT / "docs/frameworks.md").read_text()
    blocks = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {"gw": gw, "np": np})
