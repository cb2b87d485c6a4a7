"""The limits of the GPU that the simulator stands for."""

MAX_SHARED = 227 * 1024
MULTIPROCESSORS, THREADS_PER_MULTIPROCESSOR, BLOCKS_EACH = 132, 2048, 32
