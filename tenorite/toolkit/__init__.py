"""Wrappers for NVIDIA's optional tools and libraries: ptxas, nvdisasm, NVRTC and nvJitLink.

If one is missing, the error names it and says how to install it.
"""
