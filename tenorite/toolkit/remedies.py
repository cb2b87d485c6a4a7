"""Words the advice on how to install a missing part of NVIDIA's toolkit."""

import sys


def install_advice(command: str) -> str:
    """Return the clause that ends the error for a missing part, given the command to install it."""
    if sys.platform in ("linux", "win32"):
        return f"to get it: {command}"
    return "NVIDIA makes it only for Linux and Windows"
