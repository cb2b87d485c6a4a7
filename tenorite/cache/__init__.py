"""The disk cache, in which compiled code outlasts a process. See docs/cache.md.

`store` holds the files. `kernels` finds a compiled kernel in them, under a key that `keys` computes
from the kernel and `toolchain` from the compiler. A disk that fails is a cache miss, not an error.
"""
