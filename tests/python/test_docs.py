"""Runs the examples in the docstrings and in the manual."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest

import gridwave as gw

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(?:python|pycon)\n(.*?)^```", re.MULTILINE | re.DOTALL)
GPU_IMPORT = re.compile(r"\b(?:import|from) (cupy|torch|jax)\b")
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE

# A wheel's libgridwave-wheel.so is listed too, and is no module.
MODULES = [f"gridwave.{m.name}" for m in pkgutil.iter_modules(gw.__path__) if m.name.isidentifier()]
DOCSTRINGS = [
    docstring
    for name in MODULES
    for docstring in doctest.DocTestFinder().find(importlib.import_module(name))
    if docstring.examples
]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]


def pages(*, on_gpu):
    return [
        pytest.param(page, id=page.name)
        for page in PAGES
        if any(bool(GPU_IMPORT.search(code)) == on_gpu for code in BLOCK.findall(page.read_text()))
    ]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_session(session):
    assert doctest.DocTestRunner(optionflags=FLAGS).run(session, clear_globs=False).failed == 0
    return session.globs


def run_page(page, *, with_gpu):
    """Runs a page's blocks from top to bottom, each seeing what the earlier ones defined."""
    text, names = page.read_text(), {"gw": gw, "np": np}
    for block in BLOCK.finditer(text):
        code, line = block[1], text.count("\n", 0, block.start(1))
        if GPU_IMPORT.search(code) and not with_gpu:
            continue
        for library in re.findall(r"^import (\w+)", code, re.MULTILINE):
            pytest.importorskip(library)
        if code.startswith(">>>"):
            parser = doctest.DocTestParser()
            names = run_session(parser.get_doctest(code, names, page.name, str(page), line))
        else:
            exec(compile("\n" * line + code, page, "exec"), names)


@pytest.mark.parametrize("docstring", DOCSTRINGS, ids=lambda docstring: docstring.name)
def test_docstring(docstring):
    docstring.globs = {"gw": gw, "np": np}
    run_session(docstring)


@pytest.mark.parametrize("page", pages(on_gpu=False))
def test_page(page):
    run_page(page, with_gpu=False)


@pytest.mark.parametrize("page", pages(on_gpu=True))
def test_page_with_its_gpu_examples(page, gpu):
    run_page(page, with_gpu=True)


@pytest.mark.parametrize("name", gw.__all__)
def test_every_public_name_has_a_docstring(name):
    assert getattr(gw, name).__doc__


def equivalent_calls():
    section = (ROOT / "docs/coming-from.md").read_text().split("## Calls that ")[1]
    return re.findall(r"^\| `(.*)` \| `(.*)` \|$", section, re.MULTILINE)


@pytest.mark.parametrize(("theirs", "ours"), equivalent_calls())
def test_calls_said_to_give_the_same_values(theirs, ours):
    rng = np.random.default_rng(0)
    names = {"gw": gw, "np": np, "s": 1.3, "n": 4, "lo": 0.1, "hi": 0.8, "y": 1, "x": 2}
    shapes = {"a": (20, 30), "k": (4, 5), "psf": (3, 5), "m": (2, 3)}
    names |= {name: rng.random(shape) for name, shape in shapes.items()}
    names["coords"] = rng.uniform(-2, 32, (2, 50))
    library = theirs.partition(".")[0]
    homes = {"ndimage": "scipy.ndimage", "signal": "scipy.signal", "np": "numpy", "cv2": "cv2"}
    names[library] = pytest.importorskip(homes.get(library, f"astropy.{library}"))
    np.testing.assert_allclose(eval(ours, names), eval(theirs, names), atol=1e-10)
