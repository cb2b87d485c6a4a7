"""A differential fuzzer: random kernels against CPython and NumPy. See docs/fuzzing.md."""
