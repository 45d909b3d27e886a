"""The functions of `scipy.ndimage`, for NumPy, CuPy, PyTorch and JAX arrays.

They take SciPy's arguments and follow its conventions. A result is of the input's library, and on
its device.
"""

__all__: list[str] = []
