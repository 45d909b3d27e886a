"""Density, loss, transducers and maps, against exact solutions."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import hankel2, j0

import gridwave as gw

DECIBELS = 11.513  # Np/m in 1 dB/cm


def line_source(wavelet, dt, distance, speed):
    """The exact trace at this distance from a point in 2D."""
    frequencies = np.fft.rfftfreq(8 * len(wavelet), dt)[1:]
    green = hankel2(0, 2 * np.pi * frequencies * distance / speed) / 4j
    return np.fft.irfft(np.fft.rfft(wavelet, 8 * len(wavelet)) * [0, *green])[: len(wavelet)]


def test_doubling_the_density_reflects_a_third(device):
    density = np.full((90, 90), 1000.0)
    density[60:] = 2000  # the interface lies at 595 m
    wavelet = gw.ricker(15, 0.002, 351)
    receivers = np.array([[300, 450], [400, 700], [200, 300]])
    shot = dict(sources=[[400, 300]], wavelet=wavelet, receivers=receivers, dt=0.002)
    got = gw.wave(np.full((90, 90), 1500, "f4"), 10, density=density, device=device, **shot).traces
    for trace, at in zip(got, receivers, strict=True):
        direct, image = (
            line_source(wavelet, 0.002, np.hypot(*(at - [z, 300])), 1500) for z in (400, 790)
        )
        wanted = direct + image / 3
        assert np.linalg.norm(trace - wanted) < 0.025 * np.linalg.norm(wanted)
        assert np.linalg.norm(trace - direct) > 0.1 * np.linalg.norm(wanted)


def test_a_uniform_density_and_no_loss_change_no_bit(device):
    velocity = np.random.default_rng(0).uniform(1500, 2000, (20, 30)).astype("f4")
    shot = dict(sources=[[55, 72]], wavelet=gw.ricker(12, 0.002, 80), receivers=[[90, 200]])
    shot |= dict(dt=0.002, device=device)
    plain = gw.wave(velocity, 10, **shot).traces
    for medium in (
        dict(density=2200),
        dict(density=np.full((20, 30), 1000), q=np.inf, frequency=12),
        dict(attenuation=np.zeros((20, 1)), frequency=12),
    ):
        assert np.array_equal(gw.wave(velocity, 10, **shot, **medium).traces, plain)


def wavenumbers(frequencies, device, **loss):
    """In 1500 m/s, at 20 cells to the wavelength of 15 Hz, from the ratio of two traces."""
    near, far, dt = 200, 600, 0.002
    shot = dict(sources=[[50, 20]], receivers=[[50, 20 + near], [50, 20 + far]], dt=dt)
    shot |= dict(wavelet=gw.ricker(15, dt, 600), frequency=15, device=device)
    traces = gw.wave(np.full((21, 130), 1500.0), 5, **shot, **loss).traces
    spectra = traces @ np.exp(-2j * np.pi * dt * np.outer(np.arange(600), frequencies))
    k = 2 * np.pi * np.array(frequencies, complex) / 1500
    for _ in range(8):
        k += 1j * np.log(spectra[1] / spectra[0] * hankel2(0, k * near) / hankel2(0, k * far)) / 400
    return k


@pytest.mark.parametrize(
    "loss",
    [dict(q=50), dict(q=20, power=1.5), dict(attenuation=5e-5, power=0.7, band=(6, 30))],
    ids=str,
)
def test_decay_and_phase_speed_at_the_frequency(loss, device):
    (k,) = wavenumbers([15], device, **loss)
    wanted = np.pi * 15 / (loss["q"] * 1500) if "q" in loss else DECIBELS * loss["attenuation"]
    assert -k.imag == pytest.approx(wanted, rel=0.005)
    assert 2 * np.pi * 15 / k.real == pytest.approx(1500, rel=1e-4)


@pytest.mark.parametrize("power", [1, 0, 1.5, 2, 2.2])
def test_decay_follows_its_power_across_a_band(power, device):
    frequencies = 15 * np.geomspace(0.4, 2, 9)
    k = wavenumbers(frequencies, device, q=50, power=power, band=(6, 30))
    wanted = np.pi * 15 / (50 * 1500) * (frequencies / 15) ** power
    assert abs(-k.imag / wanted - 1).max() < 0.05


def oneil(z, radius, diameter, k):
    """The pressure on a bowl's axis, over that of its surface."""
    depth = radius - np.sqrt(radius**2 - diameter**2 / 4)
    rim = np.hypot(z - depth, diameter / 2)
    return abs(2 / (1 - z / radius) * np.sin(k * (rim - z) / 2))


def plane_wave_sum(z, radius, diameter, frequency, top, bottom):
    """The same beyond a plate of bone between two depths, as a sum of plane waves."""
    k = 2 * np.pi * frequency / 1500
    in_bone = 2 * np.pi * frequency / 2800 - 4j * DECIBELS
    rings = (np.arange(400) + 0.5) / 400 * np.arcsin(diameter / 2 / radius)
    areas = 2 * np.pi * radius**2 * np.sin(rings) * (rings[1] - rings[0])
    angles = (np.arange(2000)[:, None] + 0.5) / 2000 * np.pi / 2
    across, along = k * np.sin(angles), k * np.cos(angles)
    sent = j0(across * radius * np.sin(rings)) * np.exp(1j * along * radius * (1 - np.cos(rings)))
    inside = -1j * np.sqrt(across**2 - in_bone**2)
    ratio, turn = inside / 1850 / (along / 1000), inside * (bottom - top)
    passed = 1 / (np.cos(turn) + 0.5j * (ratio + 1 / ratio) * np.sin(turn))
    waves = (sent @ areas)[:, None] * passed * np.exp(-1j * along * (z - (bottom - top)))
    return abs((waves * across).sum(0)) * k / 8000


def focus(h, size, device, plate=None):
    """The amplitude on the axis of a bowl whose radius and diameter are `size`, at 500 kHz."""
    side, dt = 2 * round((size / 2 + h) / h) + 1, h / 3000
    z = np.arange(round(1.1 * size / h)) * h
    bone = np.zeros((len(z), 1, 1), bool)
    if plate is not None:
        bone[(z > plate[0]) & (z < plate[1])] = True
    velocity = np.broadcast_to(np.where(bone, 2800, 1500).astype("f4"), (len(z), side, side))
    middle, end = (side // 2) * h, 1.35 * size / 1500 + 16e-6
    shot = dict(sources=[gw.bowl([0, middle, middle], [size, middle, middle], size)], dt=dt)
    shot |= dict(wavelet=gw.tone(5e5, dt, round(end / dt) + 1), receivers=None, absorb=10)
    shot |= dict(density=np.where(bone, 1850, 1000), attenuation=4 * bone, frequency=5e5)
    shot |= dict(maps="amplitude", map_window=(end - 2e-6, end - dt), device=device)
    return z, gw.wave(velocity, h, **shot).maps["amplitude"][:, side // 2, side // 2]


def test_a_bowl_in_water_has_oneils_focus(device):
    z, got = focus(5e-4, 0.0201, device)
    wanted = oneil(z, 0.0201, 0.0201, 2 * np.pi * 5e5 / 1500)
    assert abs(got - wanted)[z > 0.01].max() < 0.01 * wanted.max()


@pytest.mark.parametrize(("h", "bound"), [(5e-4, 0.05), (2.5e-4, 0.02)])
def test_a_bowl_behind_bone_has_the_focus_of_a_sum_of_plane_waves(h, bound, device):
    plate = np.array([0.004, 0.0065]) + h / 2  # between nodes
    z, got = focus(h, 0.012, device, plate)
    beyond = z > plate[1] + 0.002
    wanted = plane_wave_sum(z[beyond], 0.012, 0.012, 5e5, *plate)
    assert got[beyond].max() == pytest.approx(wanted.max(), rel=bound)


def test_the_references_give_the_benchmarks_figures():
    z = np.arange(0.04, 0.07, 0.0005) + 1e-9
    water = 60 * oneil(z, 0.064, 0.064, 2 * np.pi * 5e5 / 1500)
    bone = 60 * plane_wave_sum(z, 0.064, 0.064, 5e5, 0.03, 0.0365)
    assert (water.max(), z[water.argmax()]) == pytest.approx((1094, 0.062), rel=2e-3)
    assert (bone.max(), z[bone.argmax()]) == pytest.approx((420.5, 0.0555), rel=2e-3)


@pytest.mark.parametrize(
    "loss", [{}, dict(q=10, frequency=2e4, power=2.2, band=(1e4, 5e4))], ids=str
)
@pytest.mark.filterwarnings("ignore:the grid has")
def test_bone_and_air_that_touch_the_layers_stay_stable(loss, device):
    kinds = np.random.default_rng(3).integers(0, 3, (5, 6)).repeat(4, 0).repeat(4, 1)
    velocity, density = np.float32([[1500, 2800, 343], [1000, 1850, 1.2]])[:, kinds]
    dt, steps = 1.8e-7, 100_000
    shot = dict(sources=[[0.0105, 0.0121]], wavelet=gw.ricker(4e4, dt, steps), receivers=None)
    shot |= dict(dt=dt, absorb=10, correct=False, device=device, snapshot_every=200)
    sizes = abs(gw.wave(velocity, 1e-3, density=density, **shot, **loss).snapshots).max((1, 2))
    assert sizes[-100:].max() < 1e-2 * sizes.max()


# ---- Transducers and maps ----


@pytest.mark.parametrize("other_side", [None, [0, 0.1, 0]])
def test_a_wide_source_sends_its_surface_pressure(other_side, device):
    """Until the waves from its edges arrive."""
    shape, middle = (
        ((30, 101), [0.01, 0.05]) if other_side is None else ((30, 101, 101), [0.01, 0.05, 0.05])
    )
    side, ahead = np.eye(len(shape))[[-1, 0]]
    wavelet = gw.tone_burst(1e5, 2, 2.5e-7, 120)
    shot = dict(sources=gw.rectangle(middle, 0.1 * side, other_side), wavelet=wavelet, dt=2.5e-7)
    shot |= dict(receivers=[middle + 0.0075 * ahead], absorb=8, device=device)
    (got,) = gw.wave(np.full(shape, 1500, "f4"), 1e-3, **shot).traces
    assert abs(got - np.roll(wavelet, 20)).max() < 0.01


def test_a_receiver_gives_the_mean_over_its_surface(device):
    u = (np.arange(24) + 0.5) / 24
    rings, turns = (grid.ravel() for grid in np.meshgrid(u, 2 * np.pi * u))
    middle, sides = np.array([60, 70, 80]), np.array([[30, 40, 0], [0, 5, 60]])
    cosines = 1 - rings * (1 - 0.6)  # equal areas of a bowl of radius 50 and diameter 80
    around = np.transpose([0 * turns, np.cos(turns), np.sin(turns)])
    surfaces = {
        gw.rectangle(middle, *sides): np.transpose([rings - 0.5, turns / 2 / np.pi - 0.5]) @ sides,
        gw.disc(middle, [0, 70, 80], 70): 35 * np.sqrt(rings)[:, None] * around,
        gw.bowl(middle, [110, 70, 80], 80): 50 * np.sqrt(1 - cosines**2)[:, None] * around
        + 50 * np.outer(1 - cosines, [1, 0, 0]),
    }
    shot = dict(sources=[[5, 15, 25]], wavelet=gw.ricker(20, 0.002, 90), dt=0.002, absorb=8)
    receivers = [*surfaces, *(middle + np.concatenate(list(surfaces.values())))]
    velocity = np.full((12, 14, 15), 2000, "f4")
    traces = gw.wave(velocity, 10, receivers=receivers, device=device, **shot).traces
    means = traces[3:].reshape(3, 24 * 24, 90).mean(1)
    assert_allclose(traces[:3], means, atol=2e-3 * abs(means).max())


@pytest.mark.parametrize("medium", [{}, dict(q=1e9)], ids=str)
def test_maps_of_a_steady_tone_have_its_amplitude_and_phase(medium, device):
    """The window is no whole number of periods, and a period has only 13 steps."""
    shot = dict(sources=[[200, 200]], wavelet=gw.tone(25, 0.003, 220), receivers=None, dt=0.003)
    shot |= dict(frequency=25, maps=("amplitude", "phase"), map_window=(0.5, 0.593), device=device)
    maps = gw.wave(np.full((41, 41), 1500.0), 10, **shot, **medium).maps
    distance = np.hypot(*(10 * np.indices((41, 41)) - 200))
    wanted = hankel2(0, 2 * np.pi * 25 / 1500 * distance[distance > 50]) / -4
    got = (maps["amplitude"] * np.exp(1j * maps["phase"]))[distance > 50]
    assert abs(got / wanted - 1).max() < 0.01


def lossy_shot(**changes):
    depth = np.linspace(0, 1, 12, dtype="f4")[:, None] + np.zeros(14, "f4")
    shot = dict(velocity=2000 + 300 * depth, spacing=10, density=1000 + 900 * depth, q=30 + depth)
    shot |= dict(sources=[gw.bowl([10, 60], [70, 70], 50)], wavelet=gw.ricker(18, 0.002, 80))
    shot |= dict(receivers=[gw.disc([90, 60], [0, 0], 30), [5, 5]], dt=0.002, absorb=8)
    shot |= dict(frequency=18, maps=("peak", "rms", "amplitude"), map_window=(0.06, 0.12))
    return shot | changes


def test_peak_and_rms_cover_their_window(device):
    got = gw.wave(**lossy_shot(correct=False, snapshot_every=1, device=device))
    assert got.step == 0.002
    assert_array_equal(got.maps["peak"], abs(got.snapshots[30:61]).max(0))
    assert_allclose(got.maps["rms"], np.sqrt((got.snapshots[30:61] ** 2).mean(0)), rtol=1e-5)


def test_a_checkpoint_resumes_to_the_same_bits(device, tmp_path):
    given = lossy_shot(device=device, band=(5, 50))
    first, second = gw.WaveSimulation(**given), gw.WaveSimulation(**given)
    first.advance(45)
    first.save(tmp_path / "run")
    second.restore(tmp_path / "run")
    second.advance()
    got, wanted = second.result(), gw.wave(**given)
    assert_array_equal(got.traces, wanted.traces)
    for name, values in wanted.maps.items():
        assert_array_equal(got.maps[name], values)
    other_bowl = [gw.bowl([10, 60], [70, 70], 51)]
    for changes in dict(density=1), dict(q=31), dict(power=0.9), dict(sources=other_bowl):
        with (
            pytest.raises(ValueError, match="from another"),
            warnings.catch_warnings(action="ignore"),
        ):
            gw.WaveSimulation(**given | changes).restore(tmp_path / "run")


def test_a_checkpoint_of_version_2_keeps_opening(device):
    given = lossy_shot(device=device, velocity=np.full((12, 14), 2000, "f4"), q=30)
    given["density"] = 1000 + 64 * np.arange(12)[:, None]
    given["wavelet"] = np.pad([1, 7, 21, 35, 35, 21, 7, 1], (20, 52))
    with warnings.catch_warnings(action="ignore"):  # so short a pulse disperses
        sim, wanted = gw.WaveSimulation(**given), gw.wave(**given)
    sim.restore(Path(__file__).with_name("version-2.checkpoint"))
    assert sim.info.samples_done == 45
    sim.advance()
    got = sim.result()
    assert_allclose(got.traces, wanted.traces, atol=1e-4 * abs(wanted.traces).max())
    for name, values in wanted.maps.items():
        assert_allclose(got.maps[name], values, atol=1e-4 * values.max())


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (dict(density=np.eye(12, 14)), r"density is 0 at index \(0, 1\).*positive"),
        (dict(density=np.ones((14, 12))), r"density has shape \(14, 12\)"),
        (dict(q=-5), "q is -5"),
        (dict(q=0.2), "q falls to 0.2"),
        (dict(q=None, attenuation=4), r"attenuation reaches 4 dB/cm"),
        (dict(attenuation=0), "q and attenuation are both given"),
        (dict(frequency=None, maps="peak"), "q needs frequency"),
        (dict(frequency=None, q=None), "amplitude and phase need frequency"),
        (dict(frequency=5e5), "frequency is 500000"),
        (dict(power=2), "power is 2.*band"),
        (dict(band=(20, 50)), "must hold frequency"),
        (dict(map_window=(0.1, 0.2)), r"map_window is \(0.1, 0.2\) s.*0 to 0.158 s"),
        (dict(map_window=(0.1, 0.11)), "half a period"),
        (dict(sources=[gw.disc([10, 20], [90, 20], 50)]), r"sources\[0\].*reaches x = -5 m"),
        (dict(sources=[gw.bowl([10, 60], [20, 60], 50)]), "up to twice"),
        (dict(sources=[gw.disc([10, 60], [90, 60], 9), [5, 5]]), "point among transducers"),
        (dict(receivers=[gw.rectangle([10, 60], [0, 0])]), r"receivers\[0\] has a length of 0"),
        (dict(receivers=[gw.disc([1, 1, 1], [2, 1, 1], 1)]), r"receivers has shape \(1, 3\)"),
    ],
)
def test_bad_input_is_refused(changes, words):
    with pytest.raises(ValueError, match=words):
        gw.wave(**lossy_shot(**changes))


def test_a_density_in_grams_draws_a_warning():
    with pytest.warns(UserWarning, match=r"1 to 1.9 looks like g/cm\^3"):
        gw.wave(**lossy_shot(density=np.linspace(1, 1.9, 14)))
