"""Full-waveform inversion: python invert.py PICTURE.png [MODEL.npy SPACING]

A model is (z, x) in m/s. Needs SciPy and Matplotlib.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize

import gridwave as gw

if len(sys.argv) > 2:
    true, spacing = np.load(sys.argv[2]).astype("float32"), float(sys.argv[3])
else:  # a fast lens in a slope
    z, x = np.indices((40, 80))
    lens = np.hypot((z - 18) / 5, (x - 40) / 12) < 1
    true, spacing = np.float32(1800 + 15 * z + 400 * lens), 10.0
start = gw.gaussian(true, 10, boundary="clamp")
start[:4] = true[:4]  # known, and left alone: the gradient is singular at the sources
low, high, width = float(true.min()), float(true.max()), (true.shape[1] - 1) * spacing
dt, top = 0.5 * spacing / high, low / (10 * spacing)  # the highest peak frequency for this grid
samples = round(2.5 * len(true) * spacing / true.mean() / dt + 10 / top / dt)
survey = {
    "sources": [[[spacing, x]] for x in np.linspace(0, width, 2 + true.shape[1] // 25)],
    "receivers": [[spacing, x] for x in np.arange(true.shape[1]) * spacing],
    "dt": dt,
    "max_velocity": high,
}


def improve(model: np.ndarray, frequency: float) -> np.ndarray:
    shots = survey | {"wavelet": gw.ricker(frequency, dt, samples)}
    shots["observed"] = gw.wave(true, spacing, **shots).traces
    first = gw.wave_gradient(model, spacing, **shots)
    weight = 1000 * np.sqrt(first.illumination.mean() / first.illumination)  # lifts the depths
    weight[:4] = 1e-6

    def misfit(change: np.ndarray) -> tuple[float, np.ndarray]:
        trial = np.clip(model + weight * change.reshape(model.shape), low, high)
        g = gw.wave_gradient(trial.astype("float32"), spacing, **shots)
        return g.misfit / first.misfit, np.float64(weight * g.velocity / first.misfit).ravel()

    bounds = np.stack([(low - model) / weight, (high - model) / weight], -1).reshape(-1, 2)
    best = minimize(misfit, np.zeros(model.size), jac=True, bounds=bounds, options={"maxiter": 10})
    print(f"{frequency:.1f} Hz: the misfit fell to {best.fun:.1%}")
    return np.clip(model + weight * best.x.reshape(model.shape), low, high).astype("float32")


found = np.clip(start, low, high)
for share in (0.3, 0.6, 1):  # low frequencies first, or the fit skips cycles
    found = improve(found, share * top)
before, after = (np.sqrt(np.mean((model - true) ** 2)) for model in (start, found))
print(f"the model's error fell from {before:.0f} to {after:.0f} m/s")
figure, panels = plt.subplots(3, figsize=(8, 9), layout="constrained")
for panel, (name, model) in zip(
    panels, {"true": true, "start": start, "found": found}.items(), strict=True
):
    image = panel.imshow(model, vmin=low, vmax=high, extent=(0, width, len(true) * spacing, 0))
    panel.set(title=name, ylabel="depth (m)")
figure.colorbar(image, ax=panels, label="m/s")
figure.savefig(sys.argv[1])
