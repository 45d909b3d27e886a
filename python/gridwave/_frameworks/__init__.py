"""The adapters of PyTorch and JAX. Each is imported when its framework first follows an array.

operations  what is known of each function: its derivatives, and how it takes a batch
gradients   the calls that compute gradients
rewrites    calls whose derivatives come from simpler ones
step        one call as data, and how to run it
rules       derivatives and batches of a step, for either framework
"""
