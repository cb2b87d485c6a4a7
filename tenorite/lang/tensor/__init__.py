"""Tensor cores, asynchronous copies and clusters.

All of it is written in the kernel language, over the few intrinsics in `primitives`.
"""
