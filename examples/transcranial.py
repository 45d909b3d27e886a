"""Focused ultrasound in water, and through a plate of bone.

Usage: python transcranial.py PICTURE.png [CELLS_PER_WAVELENGTH]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import gridwave as gw

FREQUENCY, PRESSURE, RADIUS, DIAMETER = 5e5, 60e3, 0.064, 0.064
h = 1500 / FREQUENCY / (float(sys.argv[2]) if len(sys.argv) > 2 else 6)
dt, end = h / 3000, 76e-6

# The bone's faces lie midway between nodes.
z = np.arange(-h / 2, 0.072, h)
x = h * np.arange(-round(0.033 / h), round(0.033 / h) + 1)
plate = ((z > 0.030) & (z < 0.0365))[:, None, None]

_, panels = plt.subplots(1, 2, figsize=(10, 5), layout="constrained")
for panel, name, bone in zip(panels, ("Water", "Bone"), (plate & False, plate), strict=True):
    velocity = np.where(bone, 2800, 1500).astype("float32")
    amplitude = gw.wave(
        np.broadcast_to(velocity, (len(z), len(x), len(x))),
        h,
        origin=(z[0], x[0], x[0]),
        density=np.where(bone, 1850, 1000),
        attenuation=np.where(bone, 4, 0),
        frequency=FREQUENCY,
        sources=[gw.bowl((0, 0, 0), (RADIUS, 0, 0), DIAMETER)],
        wavelet=PRESSURE * gw.tone(FREQUENCY, dt, round(end / dt) + 1),
        receivers=None,
        dt=dt,
        absorb=10,
        maps="amplitude",
        map_window=(end - 2 / FREQUENCY, end),
    ).maps["amplitude"]
    section = amplitude[:, len(x) // 2] / 1e3
    axis = section[:, len(x) // 2] * (z > 0.04)
    print(f"{name}: {axis.max():.1f} kPa at {1e3 * z[axis.argmax()]:.2f} mm")
    plt.colorbar(panel.pcolormesh(1e3 * x, 1e3 * z, section), label="kPa")
    panel.set(title=name, xlabel="x (mm)", ylabel="z (mm)", ylim=(72, 0), aspect="equal")
plt.savefig(sys.argv[1])
