"""Runs the commands that the manual shows, and checks its links and its written-out pages."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LINE = re.compile(r"^(?:(?:mpirun -n \d+|srun) )?gridwave(?:-mpi)? [^|\n]*$", re.MULTILINE)


def commands(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return LINE.findall("".join(blocks).replace("\\\n", ""))


def expanded(words):
    return [
        name for word in words for name in (sorted(Path().glob(word)) if "*" in word else [word])
    ]


def make_inputs():
    rng = np.random.default_rng(0)
    stack = rng.integers(200, 900, (8, 30, 40), np.uint16)
    for name, axes in {"stack": "ZYX", "cells": "ZYX", "movie": "TYX"}.items():
        tifffile.imwrite(f"{name}.tif", stack, imagej=True, metadata={"axes": axes})
    nibabel.save(nibabel.Nifti1Image((stack > 880).astype(np.uint8), np.eye(4)), "mask.nii")
    nibabel.save(nibabel.Nifti1Image(stack - 200, np.eye(4)), "scan.nii.gz")
    tifffile.imwrite("mask.tif", (stack[0] > 300).astype(np.uint8))
    bead = 3000 * np.exp(-(np.mgrid[-7:8, -12:13, -12:13] ** 2).sum(0) / 4)
    tifffile.imwrite("bead.tif", rng.poisson(bead + 100).astype(np.uint16))
    Image.fromarray(rng.integers(0, 256, (30, 40, 3), np.uint8)).save("photo.png")
    fits.writeto("sky.fits", np.where(stack[0] > 880, np.nan, stack[0]))
    for i in range(5):
        fits.writeto(f"m31-{i}.fits", stack[0, i : i + 24, :32])
    np.zeros((480, 640), np.uint16).tofile("frame.raw")
    for name, least in ("speeds", 1500), ("density", 1000):
        volume = nibabel.Nifti1Image(
            np.float32(least + rng.random((33, 33, 33))), np.diag([0.5] * 3 + [1])
        )
        volume.header.set_xyzt_units("mm")
        nibabel.save(volume, f"{name}.nii")
    np.save("model.npy", np.full((60, 100), 2000, np.float32))
    np.savetxt("drift.csv", rng.normal(size=(8, 2)), delimiter=",")
    Path("line.csv").write_text("x,z\n100,20\n300,20\n")
    Path("shots.csv").write_text("x,z\n400,20\n600,20\n")


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_commands(page, tool, request):
    make_inputs()
    for line in commands(page):
        launcher, ranked, words = line.partition("gridwave-mpi ")
        if ranked:
            assert launcher
            request.getfixturevalue("mpi")(2, words)
        elif line != "gridwave selftest":  # which is slow, and has its own test
            tool(*expanded(shlex.split(line, comments=True)[1:]))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_references_are_current(tool):
    script = [sys.executable, ROOT / "scripts/write-references.py", "."]
    subprocess.run(script, check=True, env=os.environ | {"GRIDWAVE_TOOL": str(tool.path)})
    for name in "python-reference.md", "command-reference.md":
        assert Path(name).read_text() == (ROOT / "docs" / name).read_text(), "run make references"
