"""Compatibility layers, which run programs that were written for other libraries."""
