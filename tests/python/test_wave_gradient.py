"""Batches of shots against single ones, and gradients against differences and dot products."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gridwave as gw

pytestmark = pytest.mark.filterwarnings("ignore:the grid has", "ignore:an absorbing layer")


RANGES = {"density": (900, 2700), "q": (8, 60), "attenuation": (0, 1e-3)}


def with_surfaces(sources, receivers, far):
    """Transducers of each kind, which overlap each other and reach into the layers."""
    ndim, slant = len(far), np.array([3, 4, 12])[-len(far) :]
    sides = [slant, [9, 0, 2]][: ndim - 1]
    middles = 12 + sources[:, 0] * (1 - 24 / far)
    bowls = [[gw.bowl(at, at + slant, 15), gw.rectangle(at, *sides)] for at in middles]
    heard = [gw.disc(far / 2, far, 35), *receivers.reshape(-1, ndim)[:3]]
    return {"sources": bowls, "receivers": heard}


def survey(shape=(14, 19), shots=3, own=False, samples=24, medium=(), surfaces=False, **changes):
    """Points lie between nodes, on them, and in corners, where their taps reach into the layers."""
    random, ndim, each = np.random.default_rng(5), len(shape), (shots,) if own else ()
    far = 10.0 * (np.array(shape) - 1)
    sources = random.uniform(0, far, (shots, 2, ndim))
    receivers = random.uniform(0, far, (*each, 4, ndim))
    sources[:1, 1], receivers[..., 0, :], receivers[..., 1, :] = 20, far - 3, 30
    given = {
        "velocity": random.uniform(1800, 2400, (*each, *shape)),
        "spacing": 10,
        "sources": sources,
        "receivers": receivers,
        "wavelet": random.normal(size=(*each, 2, samples)),
        "dt": 0.0035,
        "absorb": 8,
        "max_velocity": 2500,
    }
    given |= {name: random.uniform(*RANGES[name], (*each, *shape)) for name in medium}
    return given | (with_surfaces(sources, receivers, far) if surfaces else {}) | changes


def alone(batch, shot):
    first = batch["sources"][0][0]
    axes = dict.fromkeys(("velocity", *RANGES), len(getattr(first, "position", first)))
    axes |= {"receivers": 2, "wavelet": 2, "delays": 1}
    own = [k for k in axes if getattr(batch.get(k), "ndim", 0) > axes[k]]
    return batch | {k: batch[k][shot] for k in (*own, "sources")}


DELAYS = np.array([[0, 0.0123], [0.007, 0.002], [1, 0.03]])
EVERYTHING = {
    "own": True,
    "delays": DELAYS,
    "free_surface": True,
    "origin": -1,
    "spacing": (11, 12),
}
CASES = {
    "plain": {},
    "every option": EVERYTHING | {"absorb": [[5, 9], [8, 0]], "order": 10},
    "uncorrected": {"correct": False, "dt": 0.0015, "order": 4, "absorb": [[8, 0], [0, 3]]},
    "uncorrected sub-steps": {"correct": False, "wavelet": np.hanning(20), "order": 20},
    "3D": {
        "shape": (6, 7, 9),
        "shots": 2,
        "own": True,
        "samples": 8,
        "delays": [0.001, 0],
        "absorb": [[0, 8], [8, 2], [3, 8]],
    },
}
LOSSY = {"medium": ("density", "attenuation"), "frequency": 40}
CASES |= {
    "density": CASES["uncorrected"] | {"medium": ("density",)},
    "density at order 20": CASES["uncorrected sub-steps"] | {"medium": ("density",)},
    "q": {"medium": ("q",), "frequency": 40, "power": 0.6},
    "transducers": {"surfaces": True},
    "a medium with every option": CASES["every option"] | LOSSY | {"surfaces": True},
    "a band": {"medium": ("density", "q"), "frequency": 40, "band": (5, 140)},
    "broadcast": {"density": np.linspace(1e3, 2e3, 14)[:, None], "q": 30.0, "frequency": 40},
    "a medium in 3D": CASES["3D"] | LOSSY | {"surfaces": True},
}
cases = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@cases
def test_a_batch_has_the_bits_of_its_shots(device, case):
    maps = ("peak", "rms", *(("amplitude", "phase") if "frequency" in case else ()))
    batch = survey(**case, device=device, dtype="float32", maps=maps, snapshot_every=5)
    got = gw.wave(**batch)
    for shot in range(len(batch["sources"])):
        wanted = gw.wave(**alone(batch, shot))
        assert wanted.traces.any()
        assert_array_equal(got.traces[shot], wanted.traces)
        assert_array_equal(got.snapshots[shot], wanted.snapshots)
        for name, values in wanted.maps.items():
            assert_array_equal(got.maps[name][shot], values)


@cases
def test_gradients_match_central_differences_and_dot_products(device, case):
    given, random = survey(**case, device=device), np.random.default_rng(6)
    traces = gw.wave(**given).traces
    observed = traces + traces.std() * random.normal(size=traces.shape)
    model = [name for name in ("velocity", *RANGES) if name in given]
    g = gw.wave_gradient(**given, observed=observed, wrt=(*model, "wavelet"))
    assert_array_equal(g.traces, traces)
    assert g.misfit == pytest.approx(((traces - observed) ** 2).sum() / 2, rel=1e-12)

    def change(name, by):
        return gw.wave(**given | {name: given[name] + by}).traces - traces

    nudge = random.normal(size=g.wavelet.shape)
    wanted = np.vdot(change("wavelet", nudge), traces - observed)
    assert np.vdot(g.wavelet, nudge) == pytest.approx(wanted, rel=1e-10)
    for name in model:
        nudge = 5e-6 * given[name] * random.normal(size=np.shape(given[name]))
        wanted = np.vdot(change(name, nudge) - change(name, -nudge), traces - observed) / 2
        assert np.vdot(getattr(g, name), nudge) == pytest.approx(wanted, rel=1e-7), name
    assert_allclose(gw.wave_gradient(**given, observed=observed).velocity, g.velocity, rtol=1e-12)


media = pytest.mark.parametrize("medium", [{"medium": ()}, LOSSY], ids=["plain", "lossy"])


@media
def test_float32_is_close_to_float64_and_a_cotangent_to_a_residual(device, medium):
    wrt = ("velocity", "wavelet", *medium["medium"])
    given = survey(**EVERYTHING, **medium, device=device, wrt=wrt)
    wanted = gw.wave_gradient(**given, observed=np.zeros((3, 4, 24)))
    got = gw.wave_gradient(**given, cotangent=wanted.traces, dtype="float32")
    assert got.misfit == pytest.approx(2 * wanted.misfit, rel=1e-4)
    for name in (*wrt, "illumination"):
        a, b = getattr(got, name), getattr(wanted, name)
        assert a.dtype == "float32"
        assert np.linalg.norm(a - b) < 1e-4 * np.linalg.norm(b)


@media
@pytest.mark.parametrize("every", [1, 3])
def test_memory_and_threads_change_no_bit(device, every, medium):
    given = survey(shots=2, samples=40, device=device, dtype="float32", every=every, **medium)
    given |= {"observed": np.ones((2, 4, 40)), "wrt": ("velocity", "wavelet", *medium["medium"])}
    with pytest.raises(MemoryError, match=r"fewest checkpoints; memory is 1000 ") as refusal:
        gw.wave_gradient(**given, memory=1000)
    least = int(re.search(r"(\d+) bytes", str(refusal.value))[1])
    wanted = gw.wave_gradient(**given)
    for threads, memory in enumerate((least, 1.5 * least, 3 * least), 1):
        got = gw.wave_gradient(**given, memory=memory, threads=threads)
        for name in ("misfit", "traces", "illumination", *given["wrt"]):
            assert_array_equal(getattr(got, name), getattr(wanted, name))


@media
def test_a_smooth_field_needs_only_some_steps(device, medium):
    given = survey(shots=1, wavelet=gw.ricker(20, 0.002, 130), dt=0.002, device=device, **medium)
    given["cotangent"] = gw.wave(**given).traces * np.hanning(130)
    wrt = ("velocity", *medium["medium"])
    results = [gw.wave_gradient(**given, every=every, wrt=wrt) for every in (1, 2)]
    for name in wrt:
        wanted, got = (getattr(result, name) for result in results)
        assert 0 < np.linalg.norm(got - wanted) < 1e-4 * np.linalg.norm(wanted)


@media
def test_illumination_is_the_field_squared(device, medium):
    given = survey(device=device, **medium)
    fields = gw.wave(**given, snapshot_every=1).snapshots
    g = gw.wave_gradient(**given, cotangent=np.ones((3, 4, 24)), wrt=())
    assert g.velocity is None
    assert_allclose(g.illumination, (fields**2).sum((0, 1)), rtol=1e-12)


@pytest.mark.parametrize("correct", [False, True])
def test_a_delay_moves_the_wavelet(device, correct):
    def ricker(delay):
        phase = (np.pi * 30 * (np.arange(90) * 0.002 - 0.05 - delay)) ** 2
        return (1 - 2 * phase) * np.exp(-phase)

    given = alone(survey(dt=0.002, correct=correct, device=device), 0)
    got = gw.wave(**given | {"wavelet": ricker(0)}, delays=[0.0131, 7]).traces
    wanted = gw.wave(**given | {"wavelet": [ricker(0.0131), np.zeros(90)]}).traces
    assert_allclose(got, wanted, atol=1e-5 * abs(wanted).max())


def test_max_velocity_pins_the_step_and_the_checkpoint(tmp_path):
    given = alone(survey(receivers=None), 0)
    free, pinned = (gw.WaveSimulation(**given | {"max_velocity": top}) for top in (None, 9000))
    assert pinned.info.step_limit * 9000 == pytest.approx(
        free.info.step_limit * given["velocity"].max()
    )
    assert pinned.result().traces.shape == (0, 0)
    free.save(tmp_path / "run")
    with pytest.raises(ValueError, match="max_velocity"):
        gw.WaveSimulation(**given).restore(tmp_path / "run")


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("shape", [(0, 4, 24), (3, 0, 24), (3, 4, 0), (3, 4, 1)])
def test_nothing_recorded_gives_a_gradient_of_zero(device, shape, own):
    given = survey(shots=shape[0], own=own, samples=shape[2], device=device, correct=shape[2] != 1)
    given["receivers"] = given["receivers"][..., : shape[1], :]
    g = gw.wave_gradient(**given, observed=np.ones(shape), wrt=("velocity", "wavelet"))
    assert g.traces.shape == gw.wave(**given).traces.shape == shape
    assert not g.velocity.any()
    assert not g.wavelet.any()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"observed": np.ones((3, 24, 4))}, r"\(3, 24, 4\).*\(3, 4, 24\).*0.0035 s"),
        (
            {"observed": np.where(np.arange(12).reshape(3, 4, 1) == 9, np.nan, np.ones(24))},
            "receiver 1 of shot 2",
        ),
        ({"cotangent": np.ones((3, 4, 24))}, "either observed or cotangent"),
        ({"max_velocity": 2000}, r"reaches 239\d.*above max_velocity, 2000 m/s"),
        ({"max_velocity": -1}, "max_velocity is -1"),
        (
            {"sources": [[[0, 0], [0, 0]]] * 2 + [[[0, 0], [0, 181]]]},
            r"sources\[2, 1\] has x = 181",
        ),
        ({"receivers": np.ones((2, 4, 2))}, r"\(3, m, 2\)"),
        ({"wavelet": np.ones((3, 24))}, r"broadcasts to \(3, 2, samples\)"),
        ({"velocity": np.ones((2, 14, 19))}, "2 models.*3 shots"),
        ({"delays": [0, -1]}, r"delays is -1 at index \(0, 1\)"),
        ({"delays": [0, 0, 0]}, "delays has shape"),
        ({"wrt": "spacing"}, "wrt is 'spacing'"),
        ({"wrt": "density"}, "density is None"),
        ({"every": 0}, "every is 0"),
    ],
)
def test_bad_input_is_refused_before_the_work(changes, words):
    seen = []
    with pytest.raises(ValueError, match=words):
        gw.wave_gradient(**survey(observed=np.ones((3, 4, 24)), progress=seen.append) | changes)
    assert seen == []


def test_a_staged_simulation_takes_one_shot():
    with pytest.raises(ValueError, match="axis of 3 shots"):
        gw.WaveSimulation(**survey())


def test_a_gradient_of_a_model_on_the_gpu_stays_there(cupy):
    given = survey(observed=np.ones((3, 4, 24)))
    wanted = gw.wave_gradient(**given, device="cpu").velocity
    got = gw.wave_gradient(**given | {k: cupy.asarray(given[k]) for k in ("velocity", "observed")})
    assert_allclose(got.velocity.get(), wanted, atol=1e-9 * abs(wanted).max())


def test_the_example_inverts_a_model(tmp_path):
    pytest.importorskip("matplotlib")
    script = Path(__file__).parents[2] / "examples/invert.py"
    np.save(tmp_path / "true.npy", np.repeat([[2000], [2200]], [8, 6], 0) + np.zeros(24))
    command = [sys.executable, script, tmp_path / "found.png", tmp_path / "true.npy", "10"]
    said = subprocess.check_output(command, text=True)
    before, after = map(float, re.search(r"error fell from (\d+) to (\d+)", said).groups())
    assert after < 0.8 * before
    assert (tmp_path / "found.png").exists()
