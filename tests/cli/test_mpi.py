"""gridwave-mpi gives the bits of gridwave."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

# With its layers the grid has 48 planes, so 2, 3, 4 and 8 ranks cut it at these depths.
CUTS = [40, 80, 100, 160, 220, 240, 280]
DEPTHS = [0, 310, *(cut + aside for cut in CUTS for aside in (-10, -3, 0))]
SHOT = "--spacing 10 --absorb 8 --receivers line.csv --ricker 12 --dt 0.002 --duration 0.16"


def make_model(shape):
    np.save("model.npy", np.random.default_rng(1).uniform(1800, 2500, shape).astype("float32"))
    np.save("density.npy", np.random.default_rng(2).uniform(1000, 2500, shape))
    points = [[z, *[33 + i] * (len(shape) - 1)] for i, z in enumerate(DEPTHS)]
    np.savetxt("line.csv", points, delimiter=",")


def assert_same_files(*endings):
    for ending in endings:
        assert Path("many" + ending).read_bytes() == Path("one" + ending).read_bytes(), ending
    assert np.load("one" + endings[0]).any()


@pytest.mark.parametrize("ranks", [1, 2, 3, 4, 8])
@pytest.mark.parametrize(
    ("shape", "flags"), [((32, 9, 11), ""), ((32, 30), "--order 2 --dtype float64 --no-correct")]
)
def test_waves_with_points_on_and_beside_the_cuts(tool, mpi, device, ranks, shape, flags):
    make_model(shape)
    flags += f" {SHOT} --sources line.csv --maps peak,rms --snapshot-every 50 --device {device}"
    tool("wave", "model.npy", "one.npy", *flags.split(), "--plot", "one.png")
    report = json.loads(mpi(ranks, f"wave model.npy many.npy {flags} --plot many.png --json"))
    assert report["output"] == "many.npy"
    assert_same_files(".npy", "-peak.npy", "-rms.npy", "-000050.npy", ".png")


MEDIUM = "--density density.npy --q 40 --frequency 12"


@pytest.mark.parametrize(("ranks", "shape"), [(3, (32, 9, 11)), (8, (32, 30))])
def test_a_medium_with_transducers_across_the_cuts(tool, mpi, device, ranks, shape):
    make_model(shape)
    aside = [40] * (len(shape) - 1)
    bowls = [[z, *aside, z + 9, *np.add(aside, 50), 50] for z in (30, 100, 163, 280)]
    np.savetxt("line.csv", bowls, delimiter=",")
    flags = f"{SHOT} {MEDIUM} --band 4,30 --sources line.csv --maps amplitude,phase,peak"
    flags += f" --source-shape bowl --receiver-shape disc --map-window 0.05,0.15 --device {device}"
    tool("wave", "model.npy", "one.npy", *flags.split())
    mpi(ranks, f"wave model.npy many.npy {flags}")
    assert_same_files(".npy", "-amplitude.npy", "-phase.npy", "-peak.npy")


@pytest.mark.parametrize("medium", ["", MEDIUM], ids=["plain", "lossy"])
def test_a_checkpoint_resumes_on_another_number_of_ranks(tool, mpi, device, medium):
    make_model((32, 30))
    flags = f"{SHOT} {medium} --sources line.csv --free-surface --maps rms --device {device}"
    flags = flags.replace("0.16", "8")
    tool("wave", "model.npy", "one.npy", *flags.split())
    words = f"wave model.npy many.npy {flags} --checkpoint run"
    with mpi.start(3, words + " --checkpoint-every 0.001") as process:
        while not Path("run").exists() and process.poll() is None:
            pass
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        os.kill(int(children[-1]), signal.SIGTERM)
        assert "the same command resumes" in process.communicate(timeout=100)[1]
    assert not Path("many.npy").exists()
    mpi(2, words)
    assert_same_files(".npy", "-rms.npy")


@pytest.mark.parametrize("split", ["model", "shots"])
def test_several_shots(tool, mpi, split):
    make_model((32, 30))
    Path("shots.csv").write_text("50,50\n155,90\n300,20\n")
    flags = f"{SHOT} --shots shots.csv --split {split} --device cpu"
    tool("wave", "model.npy", "one.npy", *flags.split())
    report = json.loads(mpi(2, f"wave model.npy many.npy {flags} --json"))
    assert [shot["output"] for shot in report["shots"]] == [f"many-000{i}.npy" for i in range(3)]
    assert_same_files("-0000.npy", "-0001.npy", "-0002.npy")


@pytest.mark.parametrize(
    ("ranks", "shape", "flags"),
    [
        (2, (300, 9, 11), "0.4,0.1 --steps 11 --boundary wrap"),
        (3, (25, 12, 11), "0.2,0.1,0.03 --steps 4"),
        (4, (17, 40), "0.2,0.1,0.1 --steps 3 --boundary reflect101 --dtype uint8"),
        (3, (2, 200, 30), "0.6,0.1 --steps 5 --boundary constant --fill 9 --axes 1,2"),
    ],
)
def test_stencils(tool, mpi, device, ranks, shape, flags):
    np.save("in.npy", np.random.default_rng(2).integers(0, 255, shape, "uint8"))
    flags = f"--coefficients {flags} --device {device}"
    tool("stencil", "in.npy", "one.npy", *flags.split())
    mpi(ranks, f"stencil in.npy many.npy {flags}")
    if device == "cpu":
        assert_same_files(".npy")
    else:  # fused steps round differently
        assert_array_equal(abs(np.load("many.npy") - np.load("one.npy").astype(float)) < 1.01, True)


@pytest.mark.parametrize(
    ("ranks", "words", "status", "cause"),
    [
        (3, f"wave model.npy out.npy {SHOT} --source 9,9 --ordr 4", 2, "--order"),
        (3, f"wave bad.npy out.npy {SHOT} --source 9,9", 1, "index (30, 5)"),
        (3, f"wave model.npy out.npy {SHOT} --source 9,9 --checkpoint bad.npy", 1, "checkpoint"),
        (2, f"wave model.npy out.npy {SHOT} --shots two.csv --split shots", 1, "out-0001.npy"),
        (5, f"wave model.npy out.npy {SHOT} --source 9,9 --order 20", 1, "use at most 4"),
        (2, "info model.npy", 2, "only wave and stencil"),
    ],
)
def test_an_error_ends_every_rank_with_one_message(mpi, ranks, words, status, cause):
    make_model((32, 30))
    model = np.load("model.npy")
    model[30, 5] = -1
    np.save("bad.npy", model)
    Path("two.csv").write_text("9,9\n19,9\n")
    Path("out-0001.npy").mkdir()  # which only the second rank meets
    assert cause in mpi(ranks, words + " --quiet --device cpu", status)
    assert not Path("out.npy").exists()
