"""From a Python call to a launch: kernels, argument binding, and compiling on demand."""
