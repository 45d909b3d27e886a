"""Histograms, convolution, sampling and stencils on CPU and GPU.

Functions take NumPy arrays, lists and DLPack arrays (CuPy, PyTorch, JAX), and return the same kind
of array on the same device. They share three keywords:

device
    Where host arrays are computed: "auto", "cpu", "cuda" or "cuda:N". The default is
    $GRIDWAVE_DEVICE, else "auto". A GPU array is computed where it lies.
threads
    CPU threads. The default is $OMP_NUM_THREADS, else the cores that the process may use.
stream
    The CUDA stream to queue on. The default is the current stream of the array's library.
"""

from gridwave import _core, kernels, ndimage, signal
from gridwave._cache import clear_cache
from gridwave._contrast import binarize, clahe, equalize, stretch
from gridwave._convert import convert
from gridwave._convolve import ConvolvePlan, convolve, correlate
from gridwave._deconvolve import DeconvolvePlan, deconvolve
from gridwave._devices import Device, devices
from gridwave._histogram import Histogram, histogram
from gridwave._patch import patch_scipy
from gridwave._rank import closing, dilate, erode, median, opening, rank, top_hat
from gridwave._regions import Measures, distance, fill_holes, label, measure
from gridwave._register import combine, register
from gridwave._sample import resize, rotate, sample, shift, warp
from gridwave._smooth import box_mean, gaussian, separable
from gridwave._stencil import stencil
from gridwave._texture import Texture
from gridwave._wave import WaveInfo, WaveResult, WaveSimulation, ricker, tone, tone_burst, wave
from gridwave._wave_gradient import WaveGradient, wave_gradient
from gridwave._wave_transducers import Transducer, bowl, disc, rectangle

__version__: str = _core.VERSION

__all__ = [
    "ConvolvePlan",
    "DeconvolvePlan",
    "Device",
    "Histogram",
    "Measures",
    "Texture",
    "Transducer",
    "WaveGradient",
    "WaveInfo",
    "WaveResult",
    "WaveSimulation",
    "binarize",
    "bowl",
    "box_mean",
    "clahe",
    "clear_cache",
    "closing",
    "combine",
    "convert",
    "convolve",
    "correlate",
    "deconvolve",
    "devices",
    "dilate",
    "disc",
    "distance",
    "equalize",
    "erode",
    "fill_holes",
    "gaussian",
    "histogram",
    "kernels",
    "label",
    "measure",
    "median",
    "ndimage",
    "opening",
    "patch_scipy",
    "rank",
    "rectangle",
    "register",
    "resize",
    "ricker",
    "rotate",
    "sample",
    "separable",
    "shift",
    "signal",
    "stencil",
    "stretch",
    "tone",
    "tone_burst",
    "top_hat",
    "warp",
    "wave",
    "wave_gradient",
]
