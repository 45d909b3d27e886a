"""Fixtures for the tests of the Python package."""

import os

import numpy as np
import pytest

import gridwave as gw

# JAX would take three quarters of the GPU's memory at its first call.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

collect_ignore = ["frameworks"]  # `make test-frameworks` names it, and installs what it needs


def lack_gpu(reason):
    """Skips, or fails if GRIDWAVE_TEST_GPU says that there must be a GPU."""
    (pytest.fail if os.environ.get("GRIDWAVE_TEST_GPU") else pytest.skip)(reason)


def require_gpu():
    try:
        gw.convert([0], device="cuda")
    except RuntimeError as error:
        lack_gpu(str(error))


# The fixtures are of session scope so that Hypothesis tests may use them.
@pytest.fixture(scope="session")
def gpu():
    require_gpu()
    return "cuda"


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    """Each value of device= that computes host arrays in a different place."""
    if request.param == "cuda":
        require_gpu()
    return request.param


@pytest.fixture(scope="session")
def cupy(gpu):
    return pytest.importorskip("cupy")


@pytest.fixture(scope="session")
def torch(gpu):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        lack_gpu("this PyTorch has no GPU support")
    return torch


@pytest.fixture(scope="session")
def jax(gpu):
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        lack_gpu("this JAX has no GPU support")
    return jax


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture(scope="session")
def sample_image(data):
    """Reads a file of samples/ by name, with a reader that shares no code with gridwave."""

    def read(name):
        path = data / "samples" / name
        if name.endswith(".fits"):
            return pytest.importorskip("astropy.io.fits").getdata(path)
        if name.endswith(".nii.gz"):
            return np.asarray(pytest.importorskip("nibabel").load(path).dataobj).T
        if name.endswith(".tif"):
            return pytest.importorskip("tifffile").imread(path)
        return np.asarray(pytest.importorskip("PIL.Image").open(path))

    return read


@pytest.fixture
def on_device(device, monkeypatch):
    """Computes host arrays on each device in turn, for functions that have no device=."""
    monkeypatch.setenv("GRIDWAVE_DEVICE", device)
