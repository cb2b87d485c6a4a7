"""A GPU as a device, over the CUDA driver."""
