"""All that is NVIDIA's in code generation: targets, libdevice, and the back ends that make PTX."""
