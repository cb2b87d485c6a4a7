"""numba's settings. Programs set them to silence its warnings, and nothing here reads them."""

from tenorite.compat.numba.missing import module_getattr

CUDA_LOW_OCCUPANCY_WARNINGS = CUDA_WARN_ON_IMPLICIT_COPY = DISABLE_PERFORMANCE_WARNINGS = 0
ENABLE_CUDASIM = 0

__getattr__ = module_getattr("numba.config", [*globals()])
