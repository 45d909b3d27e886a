"""The functions of `scipy.ndimage`, for NumPy, CuPy, PyTorch and JAX arrays.

They take SciPy's arguments and follow its conventions. A result is of the input's library, and on
its device.
"""

from gridwave.ndimage._interpolation import (
    affine_transform,
    geometric_transform,
    map_coordinates,
    rotate,
    shift,
    spline_filter,
    spline_filter1d,
    zoom,
)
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
    "affine_transform",
    "geometric_transform",
    "map_coordinates",
    "maximum_filter",
    "maximum_filter1d",
    "median_filter",
    "minimum_filter",
    "minimum_filter1d",
    "percentile_filter",
    "rank_filter",
    "rotate",
    "shift",
    "spline_filter",
    "spline_filter1d",
    "zoom",
]
