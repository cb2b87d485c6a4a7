"""NVIDIA's optional tools and libraries. Whatever is missing is named, with how to install it."""
