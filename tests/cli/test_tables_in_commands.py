"""Each command's use of a table's units, order and time column."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

WAVE = "wave model.npy out.npy --spacing 10 --source 20,300 --dt 0.002 --duration 0.3"
RECEIVERS = f"{WAVE} --ricker 12 --receivers t.csv"
WAVELET = f"{WAVE} --receivers line.csv --wavelet t.csv"
VELOCITY = "wave t.csv out.npy --spacing 300 --source 0,0 --dt 0.01 --duration 1 --ricker 1"
VELOCITY += " --receivers line.csv"
SHIFTS = "warp movie.npy out.npy --shifts t.csv"
MATRIX = "warp movie.npy out.npy --matrix t.csv"
KERNEL = "convolve movie.npy out.npy --kernel t.csv"


@pytest.fixture(autouse=True)
def inputs(tool):
    np.save("model.npy", np.full((20, 60), 1500, "float32"))
    np.save("movie.npy", np.random.default_rng(0).random((2, 6, 7)))
    Path("line.csv").write_text("100,200\n")


@pytest.mark.parametrize(
    ("words", "plain", "saved"),
    [
        (RECEIVERS, "30.48 500", "x (km),z (ft)\n0.5,100\n"),
        (RECEIVERS, "100 500", "name;x;z;\n-;km;-;\nA;0,5;100;\n"),
        (WAVELET, "0\n1\n-2\n0.5", "time,amplitude\n0,0\n0.002,1\n0.004,-2\n0.006,0.5\n"),
        (WAVELET, "0\n0\n1\n-2", "p (Pa),t (ms)\n-2,6\n1,4\n"),
        (WAVELET, "0\n1\n-2\n0.5", "0 0\n0.002 1\n0.004 -2\n0.006 0.5\n"),
        (VELOCITY, "1500 1600\n2000 2500", "# Units: km/s\n1.5 1.6\n2 2.5\n"),
        (SHIFTS, "1 2\n3 4", "frame,dx (px),dy (px),error (um)\n2,4,3,0\n1,2,1,0\n"),
        (MATRIX, "1 0 1 0 1 2\n1 0 0 0 1 0", "frame,a,b,c,d,e,f\n1,1,0,0,0,1,0\n0,1,0,1,0,1,2\n"),
        (KERNEL, "0.25 0.5\n1 2", "k = [1 2; 4 8] / 4;\n"),
    ],
)
def test_a_saved_table_equals_the_plain_one(tool, words, plain, saved):
    results = []
    for text in plain, saved:
        Path("t.csv").write_text(text)
        tool(*words.split())
        results.append(np.load("out.npy"))
    assert results[0].any()
    assert_array_equal(*results)


@pytest.mark.parametrize(
    ("words", "text", "cause"),
    [
        (RECEIVERS, "x (deg),z\n5,100\n", '"deg"'),
        (WAVELET, "time,amplitude\n0,0\n0.004,1\n0.008,2\n", "--dt 0.002"),
        (WAVELET, "time,amplitude\n-0.002,0\n0,1\n", "starts at time -0.002"),
        (SHIFTS, "dy (um),dx (um)\n1,2\n3,4\n", '"um"'),
        (SHIFTS, "dz (um),dy,dx\n1,2,3\n", '"um"'),
        (SHIFTS, "frame,dy,dx\n1,1,2\n1,3,4\n", "both have frame 1"),
        (MATRIX, "a,b,tx,c,d,ty\n1,0,1,0,1,2\n", "tx before ty"),
        (KERNEL, "x (mm),weight\n1,2\n3,4\n", '"mm"'),
    ],
)
def test_a_table_that_would_be_misread_is_refused(tool, words, text, cause):
    Path("t.csv").write_text(text)
    said = tool.refuses(*words.split())
    assert "t.csv" in said and cause in said


def test_kilometres_per_second_are_not_converted_twice(tool):
    Path("t.csv").write_text("# Units: km/s\n1.5 1.6\n2 2.5\n")
    tool(*VELOCITY.split())
    wanted = np.load("out.npy")
    tool(*VELOCITY.split(), "--velocity-unit", "km/s")
    assert_allclose(np.load("out.npy"), wanted, atol=1e-9 * abs(wanted).max())
