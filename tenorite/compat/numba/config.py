"""numba's settings. Programs set them to quieten its warnings; here nothing reads them."""

from tenorite.compat.numba.missing import refusing

CUDA_LOW_OCCUPANCY_WARNINGS = CUDA_WARN_ON_IMPLICIT_COPY = DISABLE_PERFORMANCE_WARNINGS = 0
ENABLE_CUDASIM = 0

__getattr__ = refusing("numba.config", [*globals()])
