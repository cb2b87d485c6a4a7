"""The NVIDIA-specific part of code generation: targets, libdevice and the PTX back ends."""
