"""Devices, memory, streams, and other libraries' arrays."""
