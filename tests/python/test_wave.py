"""The wave solver from Python. Its physics is tested in C."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gridwave as gw

DT = 0.002


def setup(shape=(30, 40), **changes):
    """Arguments that are exact in binary, so that they are the same on every machine."""
    ndim = len(shape)
    wavelet = np.zeros(120)
    wavelet[:33] = np.convolve(np.poly(-np.ones(30)) / 2**30, [-1, 2, -1])
    arguments = {
        "velocity": (2000 + np.indices(shape).sum(0) % 7 * 50).astype("float32"),
        "spacing": 2,
        "sources": [[11, 13, 9][:ndim]],
        "receivers": [[4, 20, 8][:ndim], [15.5, 3, 17][:ndim]],
        "wavelet": wavelet,
        "dt": DT,
    }
    return arguments | changes


def test_a_point_source_matches_the_exact_wave(device):
    shot = {"sources": [[0, 0, 0]], "receivers": [[0, 0, 300]], "wavelet": gw.ricker(15, DT, 201)}
    r = gw.wave(np.full((9, 9, 39), 1500, "float32"), 10, origin=-40, dt=DT, device=device, **shot)
    a = (np.pi * 15 * (np.arange(201) * DT - 0.1 - 300 / 1500)) ** 2
    exact = (1 - 2 * a) * np.exp(-a) / (4 * np.pi * 300)
    assert r.traces.dtype == "float32"
    assert np.linalg.norm(r.traces[0] - exact) < 1e-2 * np.linalg.norm(exact)


def test_maps_and_traces_agree_with_the_snapshots(device):
    extras = {"snapshot_every": 1, "maps": ("peak", "rms"), "correct": False}
    r = gw.wave(**setup(device=device, **extras))
    assert r.snapshots.shape == (120, 30, 40)
    assert_array_equal(r.traces[0], r.snapshots[:, 2, 10])
    assert (r.maps["peak"] >= abs(r.snapshots).max(0)).all()
    assert_allclose(r.maps["rms"], np.sqrt(np.mean(r.snapshots.astype(float) ** 2, 0)), rtol=1e-5)


@pytest.mark.parametrize("shape", [(30, 40), (12, 13, 14)])
def test_the_peak_map_follows_every_step(device, shape):
    def run(dt, **extras):
        wavelet = gw.tone_burst(25, 4, dt, round(0.2 / dt) + 1)
        return gw.wave(
            **setup(shape, wavelet=wavelet, dt=dt, step=0.00025, device=device, **extras)
        )

    every_step = run(0.00025, maps="peak", snapshot_every=1)
    assert_array_equal(every_step.maps["peak"], abs(every_step.snapshots).max(0))
    # Four samples a period miss most crests.
    coarse = run(0.01, maps=("peak", "rms"), snapshot_every=1)
    assert_allclose(coarse.maps["peak"], every_step.maps["peak"], rtol=0.03)
    assert_allclose(coarse.maps["rms"] ** 2, np.mean(coarse.snapshots**2, 0), rtol=1e-4)


@pytest.mark.parametrize(
    ("correct", "gain"), [(False, 1), (True, 1 / np.sqrt(1 - (np.pi / 16) ** 2))]
)
def test_the_correction_strengthens_a_steady_field_as_documented(device, correct, gain):
    """The trace is true to the wavelet; the field at the same node is `gain` times as strong."""
    time = np.arange(641)
    wavelet = np.sin(2 * np.pi * time / 16) * np.sin(np.pi * time / 640) ** 2
    r = gw.wave(**setup(dt=0.0004, wavelet=wavelet, correct=correct, maps="peak", device=device))
    assert r.step == 0.0004
    assert r.maps["peak"][2, 10] == pytest.approx(gain * abs(r.traces[0]).max(), rel=0.01)


def test_a_later_shot_equals_a_fresh_one(device):
    arguments = setup(device=device)
    sim = gw.WaveSimulation(**setup(device=device, sources=[[30, 30]]))
    sim.advance(50)
    sim.start(**{name: arguments[name] for name in ("sources", "wavelet", "receivers")})
    sim.advance()
    assert_array_equal(sim.result().traces, gw.wave(**arguments).traces)


@pytest.mark.parametrize("shape", [(30, 40), (12, 13, 14)])
def test_a_resumed_run_has_the_same_bits(device, tmp_path, shape):
    arguments = setup(shape, device=device, absorb=8, maps="rms", snapshot_every=25)
    first, second = gw.WaveSimulation(**arguments), gw.WaveSimulation(**arguments)
    first.advance(37)
    first.save(tmp_path / "run")
    second.restore(tmp_path / "run")
    second.advance()
    got, wanted = second.result(), gw.wave(**arguments)
    assert_array_equal(got.traces, wanted.traces)
    assert_array_equal(got.snapshots, wanted.snapshots)
    assert_array_equal(got.maps["rms"], wanted.maps["rms"])


@pytest.mark.filterwarnings("ignore:an absorbing layer")
def test_a_version_1_checkpoint_still_resumes(device):
    arguments = setup((12, 14), device=device, absorb=4, maps="peak", snapshot_every=30)
    sim = gw.WaveSimulation(**arguments)
    sim.restore(Path(__file__).with_name("version-1.checkpoint"))
    assert sim.info.samples_done == 20
    saved = sim.result().maps["peak"]
    sim.advance()
    got, wanted = sim.result(), gw.wave(**arguments)
    assert_allclose(got.traces, wanted.traces, atol=1e-4 * abs(wanted.traces).max())
    assert saved.min() > 0
    assert (saved <= got.maps["peak"]).all()
    assert (got.maps["peak"] <= wanted.maps["peak"] * 1.001).all()


@pytest.mark.parametrize(
    ("changes", "damage", "words"),
    [
        ({"velocity": np.full((30, 40), 2300, "float32")}, bytes, "another velocity model"),
        ({"order": 6}, bytes, "another set-up"),
        ({"sources": [[12, 13]]}, bytes, "another shot"),
        ({}, lambda data: data[:-9], "damaged"),
        ({}, lambda data: data[:999] + bytes([data[999] ^ 1]) + data[1000:], "checksum"),
        ({}, lambda data: b"", "not a gridwave checkpoint"),
    ],
)
def test_a_wrong_checkpoint_changes_nothing(tmp_path, changes, damage, words):
    path, other = tmp_path / "run", gw.WaveSimulation(**setup(**changes))
    other.advance(10)
    other.save(path)
    path.write_bytes(damage(path.read_bytes()))
    sim = gw.WaveSimulation(**setup())
    sim.advance(5)
    before = sim.field
    with pytest.raises(ValueError, match=words):
        sim.restore(path)
    assert sim.info.samples_done == 5
    assert_array_equal(sim.field, before)


def test_memory_is_three_fields_and_the_layers(device):
    model = np.broadcast_to(np.float32(2000), (160, 160, 160))
    info = gw.WaveSimulation(**setup((9, 9, 9), velocity=model, device=device)).info
    fields, layers = 3 * 200**3, 3 * 6 * 20 * 200**2
    assert 1 <= info.memory_bytes / 4 / (fields + layers) <= 1.15


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"spacing": 40}, "cells per shortest wavelength.*peak frequency to [1-9]"),
        ({"spacing": 40, "wavelet": np.pad(np.hanning(9), 40)}, "highest frequency to [1-9]"),
        ({"velocity": np.full((30, 40), 1.5)}, "km/s"),
        ({"free_surface": True, "receivers": [[0, 10]]}, "records zero"),
    ],
)
def test_a_doubtful_set_up_draws_a_warning(changes, words):
    with pytest.warns(UserWarning, match=words):
        gw.WaveSimulation(**setup(**changes))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"receivers": [[4, 20], [4, 79]]}, r"receivers\[1\]"),
        ({"velocity": 1 - np.eye(30, 40, 3)}, r"index \(0, 3\)"),
        ({"step": DT}, "stability limit"),
        ({"step": 0.0003}, "must divide dt"),
        ({"order": 7}, "order is 7"),
        ({"absorb": [5, 5]}, "absorb"),
        ({"wavelet": np.full(9, 1e38), "spacing": 2, "dt": 0.1}, "non-finite"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_refusal_names_the_cause(changes, words):
    with pytest.raises(ValueError, match=words):
        gw.wave(**setup(**changes))


def test_a_model_on_the_gpu_stays_there(cupy):
    arguments = setup(maps="peak")
    wanted = gw.wave(**arguments, device="cpu")
    got = gw.wave(**arguments | {"velocity": cupy.asarray(arguments["velocity"])})
    assert_allclose(got.traces.get(), wanted.traces, atol=1e-4 * abs(wanted.traces).max())
    assert_allclose(got.maps["peak"].get(), wanted.maps["peak"], rtol=1e-4)
