"""The functions of `scipy.ndimage`, for NumPy, CuPy, PyTorch and JAX arrays.

They take SciPy's arguments and follow its conventions. A result is of the input's library, and on
its device.
"""

from gridwave.ndimage._rank import (
    maximum_filter,
    maximum_filter1d,
    median_filter,
    minimum_filter,
    minimum_filter1d,
    percentile_filter,
    rank_filter,
)

__all__ = [
    "maximum_filter",
    "maximum_filter1d",
    "median_filter",
    "minimum_filter",
    "minimum_filter1d",
    "percentile_filter",
    "rank_filter",
]
