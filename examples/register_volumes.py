"""Registers two volumes by gradient descent in JAX: python register_volumes.py [FIXED.npy]

The moving volume is the fixed one under a known affine map, so that the result can be checked.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np

import gridwave as gw

if len(sys.argv) > 1:
    fixed = np.load(sys.argv[1]).astype("float32")
else:
    fixed = gw.gaussian(np.random.default_rng(0).random((40, 48, 56), "float32"), (3, 3, 3))
fixed = (fixed - fixed.mean()) / fixed.std()
half = (np.array(fixed.shape) - 1) / 2


def matrix_of(moves):
    """Its parameters are all in cells: how far each face of the volume moves, and its centre."""
    linear = jnp.eye(3) + moves[:, :3] / half
    return jnp.column_stack([linear, half - linear @ half + moves[:, 3]])


truth = np.array([[0.5, 2, -1, 1.5], [-2, -0.5, 2.5, -2], [1, -2, 1, 3]])
inverse = np.linalg.inv(np.vstack([matrix_of(truth), [0, 0, 0, 1]]))
moving = gw.warp(fixed, inverse[:3], filter="spline3", boundary="reflect101")


@jax.jit
@jax.value_and_grad
def misfit(moves, moving, fixed):
    moved, inside = gw.warp(moving, matrix_of(moves), boundary="clamp", return_mask=True)
    return jnp.mean((moved - fixed) ** 2, where=inside)


moves = velocity = jnp.zeros((3, 4))
for sigma in 3, 1:  # blurred first, or the descent stops in a local minimum
    pair = [gw.gaussian(jnp.asarray(volume), (sigma,) * 3) for volume in (moving, fixed)]
    rate = 0.5 / np.mean(np.square(np.gradient(pair[1])))  # below 1 / the misfit's curvature
    for _ in range(60):
        value, gradient = misfit(moves, *pair)
        velocity = 0.7 * velocity - rate * gradient
        moves += velocity
    print(f"sigma {sigma}: misfit {value:.2g}, error {abs(moves - truth).max():.3f} cells")
