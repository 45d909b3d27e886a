"""gridwave wave"""

import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gridwave as gw

RECEIVERS = [[20, 100], [35.5, 250], [20, 390]]
COMMON = ["--spacing", 10, "--receivers", "line.csv", "--ricker", 12, "--dt", 0.002]
SHOT = [*COMMON, "--source", "50,200", "--duration", 0.4]


@pytest.fixture
def model(tool):
    velocity = np.repeat(np.linspace(1500, 2500, 30, dtype="float32")[:, None], 40, 1)
    np.save("model.npy", velocity)
    Path("line.csv").write_text("name,X,Z\n" + "".join(f"g,{x},{z}\n" for z, x in RECEIVERS))
    return velocity


def in_python(model, source=(50, 200), **options):
    wavelet = gw.ricker(12, 0.002, 201)
    shot = {"sources": [source], "receivers": RECEIVERS, "wavelet": wavelet}
    return gw.wave(model, 10, dt=0.002, **shot, **options)


def test_a_shot_with_snapshots_maps_and_a_plot(tool, device, model):
    flags = ["--snapshot-every", 100, "--maps", "peak", "--plot", "shot.png", "--device", device]
    said = tool("wave", "model.npy", "out.npy", *SHOT, "--free-surface", *flags).stderr
    assert all(word in said for word in ("grid 30 x 40", "step", "cells per wavelength", "memory"))
    wanted = in_python(model, free_surface=True, snapshot_every=100, maps="peak", device=device)
    assert_array_equal(np.load("out.npy"), wanted.traces)
    assert_array_equal(np.load("out-000200.npy"), wanted.snapshots[2])
    assert_array_equal(np.load("out-peak.npy"), wanted.maps["peak"])
    assert tool.json("info", "shot.png")["axes"] == "YXS"


def test_a_raw_model_in_km_per_second_with_x_first(tool, model):
    (model.T / 1000).tofile("model.raw")
    flags = ["--raw-shape", "40,30", "--raw-dtype", "float32", "--layout", "XZ"]
    tool("wave", "model.raw", "out.npy", *SHOT, *flags, "--velocity-unit", "km/s")
    wanted = in_python(model).traces
    assert_allclose(np.load("out.npy"), wanted, atol=1e-4 * abs(wanted).max())


def test_each_shot_is_a_gather_with_its_geometry(tool, model):
    segyio = pytest.importorskip("segyio")
    Path("shots.csv").write_text("z,x\n50,200\n60,125\n")
    flags = ["--shots", "shots.csv", "--duration", 0.4, "--device", "cpu"]
    tool("wave", "model.npy", "out.sgy", *COMMON, *flags)
    with segyio.open("out-0001.sgy", ignore_geometry=True) as gather:
        assert_array_equal(gather.trace.raw[:], in_python(model, (60, 125), device="cpu").traces)
        assert segyio.tools.dt(gather) == 2000
        header = gather.header[1]
        scalar = header[segyio.TraceField.SourceGroupScalar]
        scale = scalar if scalar > 0 else -1 / scalar
        assert header[segyio.TraceField.SourceX] * scale == 125
        assert header[segyio.TraceField.GroupX] * scale == 250


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_resumes_to_the_same_bits(tool, device, model, stop):
    seconds = 30 if device == "cpu" else 150
    long = [*COMMON, "--source", "50,200", "--duration", seconds, "--device", device]
    tool("wave", "model.npy", "whole.npy", *long)
    command = ["wave", "model.npy", "out.npy", *long, "--checkpoint", "run"]
    often = [tool.path, *map(str, command), "--checkpoint-every", "0.001"]
    with subprocess.Popen(often, stderr=subprocess.DEVNULL) as process:
        while not Path("run").exists() and process.poll() is None:
            pass
        process.send_signal(stop)
    assert process.returncode == (-stop if stop == signal.SIGKILL else 1)
    assert not Path("out.npy").exists()
    assert "another set-up" in tool.refuses(*command, "--order", 4, "--quiet")
    tool(*command)
    assert_array_equal(np.load("out.npy"), np.load("whole.npy"))
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("--duration 1", 2, "--source"),
        ("--source 50,200", 2, "--duration"),
        ("--source 1,2,3 --duration 1", 2, "z,x"),
        ("--source 50,2000 --duration 1", 1, "sources[0]"),
        ("--source 50,200 --duration 1 --order 5", 2, "even"),
        ("--source 50,200 --duration 1 --maps x", 2, "peak"),
        ("--source 50,200 --duration 1 --q 50", 2, "--frequency"),
        ("--source 50,200 --duration 1 --q 50 --attenuation 1", 2, "give one"),
        ("--source 50,200 --duration 1 --density 0", 1, "density is 0"),
        ("--source 50,200 --duration 1 --density 1,850", 1, "a number or a file"),
        ("--source 50,200 --duration 1 --density line.csv", 1, "line.csv"),
        ("--source 50,200 --duration 1 --maps rms --map-window 2,3", 1, "from 0 to 1 s"),
        ("--bowl 50,200:99,200 --duration 1", 2, "z,x:z,x:diameter"),
        ("--bowl 50,200:99,200:30:1 --duration 1", 2, "z,x:z,x:diameter"),
        ("--bowl 50:200,99,200:30 --duration 1", 2, "z,x:z,x:diameter"),
        ("--bowl 50,200:99,200:30 --source 9,9 --duration 1", 2, "--bowl"),
        ("--source 50,200 --duration 1 --source-shape bowl", 2, "z,x,cz,cx,diameter"),
        ("--source 50,20,99,20,60 --duration 1 --source-shape disc", 1, "reaches x = -10 m"),
    ],
)
def test_a_refusal_leaves_the_output_alone(tool, model, flags, status, words):
    Path("out.npy").write_text("kept")
    arguments = "wave", "model.npy", "out.npy", *COMMON, *flags.split()
    assert words in tool.refuses(*arguments, status=status)
    assert Path("out.npy").read_text() == "kept"


def test_a_job_that_cannot_fit_is_refused(tool):
    np.save("model.npy", np.full((9, 9, 9), 1500, "float32"))
    Path("line.csv").write_text("1,1,1\n")
    flags = [*COMMON, "--source", "1,1,1", "--duration", 1, "--absorb", 10000]
    assert "GiB of memory" in tool.refuses("wave", "model.npy", "out.npy", *flags)


SURVEY = [*COMMON, "--shots", "shots.csv", "--duration", 0.4, "--max-velocity", 2600]
SURVEY += ["--delays", "late.csv", "--device", "cpu"]


@pytest.fixture
def gradient(tool, model):
    """Writes the gathers of a faster model, and gives the gradient that they lead to."""
    Path("shots.csv").write_text("z,x\n50,200\n60,125\n20,300\n")
    Path("late.csv").write_text("0\n0.011\n0.004\n")
    np.save("true.npy", model + 50)
    tool("wave", "true.npy", "seen.sgy", *SURVEY)
    shots = {"sources": [[[50, 200]], [[60, 125]], [[20, 300]]], "delays": [[0], [0.011], [0.004]]}
    shots |= {"receivers": RECEIVERS, "wavelet": gw.ricker(12, 0.002, 201), "dt": 0.002}
    shots |= {"max_velocity": 2600, "device": "cpu"}
    observed = gw.wave(model + 50, 10, **shots).traces
    np.save("seen.npy", observed)
    np.save("flat.npy", observed.reshape(9, -1))
    return gw.wave_gradient(model, 10, observed=observed, **shots)


@pytest.mark.parametrize("observed", ["seen.sgy", "seen.npy", "flat.npy"])
def test_a_gradient_has_the_axes_of_its_model(tool, model, gradient, observed):
    np.save("turned.npy", model.T)
    flags = [
        "--observed",
        observed,
        "--layout",
        "XZ",
        "--illumination",
        "lit.npy",
        "--plot",
        "g.png",
    ]
    assert (
        tool.json("gradient", "turned.npy", "g.npy", *SURVEY, *flags)["misfit"] == gradient.misfit
    )
    assert_array_equal(np.load("g.npy").T, gradient.velocity)
    assert_array_equal(np.load("lit.npy").T, gradient.illumination)
    assert tool.json("info", "g.png")["axes"] == "YXS"


@pytest.mark.parametrize("ranks", [2, 4])
def test_ranks_share_the_shots_of_a_gradient(mpi, gradient, ranks):
    flags = " ".join(map(str, SURVEY))
    said = mpi(ranks, f"gradient model.npy g.npy --observed seen.sgy {flags}")
    assert float(said.removeprefix("misfit ")) == pytest.approx(gradient.misfit, rel=1e-12)
    assert_allclose(np.load("g.npy"), gradient.velocity, rtol=1e-6)


def test_gathers_that_do_not_fit_are_refused(tool, gradient):
    def refusal(observed, **changes):
        flags = dict(zip(SURVEY[::2], SURVEY[1::2], strict=True)) | {"--observed": observed}
        flags |= {f"--{name}": value for name, value in changes.items()}
        return tool.refuses("gradient", "model.npy", "g.npy", *sum(flags.items(), ()))

    assert "0.002 s apart, but --dt is 0.001" in refusal("seen.sgy", dt=0.001, duration=0.2)
    assert "201 samples or 0.4 s" in refusal("seen.npy", duration=0.5)
    assert "3 x 3 traces" in refusal("seen-0001.sgy")
    assert "fewest checkpoints" in refusal("seen.npy", memory="200K")
    assert not Path("g.npy").exists()


# ---- Density, loss and transducers ----

ULTRASOUND = "--tone 4e5,6e4 --dt 2e-7 --duration 2e-5 --map-window 1.5e-5,2e-5 --absorb 8"
BOWL = "--bowl 0,0.003,0.004:0.008,0.003,0.004:0.005"


def test_a_nifti_model_gives_its_spacing_and_its_maps_lie_over_it(tool, device):
    nibabel = pytest.importorskip("nibabel")
    bone = np.zeros((24, 14, 16), "float32")  # z, y, x
    bone[8:11, :9] = 1
    model = {"velocity": 1500 + 1300 * bone, "density": 1000 + 850 * bone, "attenuation": 4 * bone}
    affine = np.array([[0.625, 0, 0, -7], [0, 0.5, 0, 3], [0, 0, 0.375, 1], [0, 0, 0, 1]])
    for name, values in model.items():
        image = nibabel.Nifti1Image(values.T, affine)
        nibabel.save(image, "unitless.nii")
        image.header.set_xyzt_units("mm")
        nibabel.save(image, f"{name}.nii.gz")
    flags = f"{ULTRASOUND} {BOWL} --density density.nii.gz --attenuation attenuation.nii.gz"
    flags += f" --maps amplitude,phase --plot focus.png --device {device}"
    tool("wave", "velocity.nii.gz", "out.nii", *flags.split())
    shot = {"sources": [gw.bowl([0, 0.003, 0.004], [0.008, 0.003, 0.004], 0.005)], "dt": 2e-7}
    shot |= {"wavelet": 6e4 * gw.tone(4e5, 2e-7, 101), "receivers": None, "frequency": 4e5}
    shot |= {"maps": ("amplitude", "phase"), "map_window": (1.5e-5, 2e-5), "absorb": 8}
    wanted = gw.wave(spacing=(375e-6, 500e-6, 625e-6), device=device, **model, **shot).maps
    for name, file in ("amplitude", "out.nii"), ("phase", "out-phase.nii"):
        assert_allclose(nibabel.load(file).get_fdata().T, wanted[name], rtol=1e-3, atol=1e-3)
        assert_array_equal(nibabel.load(file).affine, affine)
    tool("convert", "focus.png", "focus.npy")
    redness = -np.diff(np.load("focus.npy")[12:-12, 12:-12, :2].astype(int))[..., 0]
    place = np.array(np.unravel_index(redness.argmax(), redness.shape)) / redness.shape * (24, 16)
    section = wanted["amplitude"][:, 6]
    assert section[tuple(place.astype(int))] > 0.95 * section.max()
    assert "no unit" in tool.refuses("wave", "unitless.nii", "out.nii", *flags.split(), status=2)


def test_tables_of_transducers_in_a_raw_medium_and_its_gradients(tool, model):
    density = 1000 + model / 2
    model.T.tofile("model.vp")
    density.T.tofile("model.rho")
    Path("shots.csv").write_text("z,x,az,ax\n50,200,10,40\n60,125,0,25\n")
    Path("line.csv").write_text("Diameter (cm),X,Z,cz,cx\n3000,100,20,90,100\n4500,300,200,0,0\n")
    flags = [*COMMON, "--duration", 0.4, "--shots", "shots.csv", "--source-shape", "rectangle"]
    flags += ["--receiver-shape", "disc", "--raw-shape", "40,30", "--raw-dtype", "float32"]
    flags += ["--layout", "XZ", "--density", "model.rho", "--frequency", 12, "--device", "cpu"]
    flags += ["--power", 0.8, "--band", "4,30"]
    tool("wave", "model.vp", "seen.npy", *flags, "--q", 30)
    flags += ["--density-gradient", "density.npy", "--loss-gradient", "q.npy", "--q", 50]
    tool("gradient", "model.vp", "velocity.npy", "--observed", "seen.npy", *flags)
    shots = [[gw.rectangle([50, 200], [10, 40])], [gw.rectangle([60, 125], [0, 25])]]
    discs = [gw.disc([20, 100], [90, 100], 30), gw.disc([200, 300], [0, 0], 45)]
    given = {"sources": shots, "receivers": discs, "wavelet": gw.ricker(12, 0.002, 201)}
    given |= {"dt": 0.002, "density": density, "frequency": 12, "power": 0.8, "band": (4, 30)}
    seen = gw.wave(model, 10, q=30, device="cpu", **given).traces
    assert_array_equal(np.load("seen-0001.npy"), seen[1])
    given |= {"q": np.full_like(model, 50), "wrt": ("velocity", "density", "q")}
    wanted = gw.wave_gradient(model, 10, observed=seen, device="cpu", **given)
    for name in given["wrt"]:
        assert_array_equal(np.load(f"{name}.npy").T, getattr(wanted, name))


def test_bowls_fire_together_in_a_gradient(tool, model):
    flags = [*COMMON, "--duration", 0.4, "--bowl", "9,90:99,99:70", "--bowl", "40,300:90,250:45"]
    np.save("seen.npy", np.zeros((3, 201)))
    tool("gradient", "model.npy", "out.npy", "--observed", "seen.npy", *flags, "--device", "cpu")
    given = {"sources": [gw.bowl([9, 90], [99, 99], 70), gw.bowl([40, 300], [90, 250], 45)]}
    given |= {"receivers": RECEIVERS, "wavelet": gw.ricker(12, 0.002, 201), "dt": 0.002}
    wanted = gw.wave_gradient(model, 10, observed=np.zeros((3, 201)), device="cpu", **given)
    assert_array_equal(np.load("out.npy"), wanted.velocity)


def test_a_model_without_a_spacing_needs_one(tool, model):
    assert "give --spacing" in tool.refuses("wave", "model.npy", "out.npy", *SHOT[2:], status=2)
