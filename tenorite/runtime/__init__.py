"""The host side: kernels, arrays, devices and launches. It loads the compiler only to compile."""
