"""numba's settings. Programs set them to quieten its warnings; here nothing reads them."""

CUDA_LOW_OCCUPANCY_WARNINGS = CUDA_WARN_ON_IMPLICIT_COPY = DISABLE_PERFORMANCE_WARNINGS = 0
ENABLE_CUDASIM = 0
