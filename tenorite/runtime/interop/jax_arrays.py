"""Reads JAX's arrays, through DLPack."""

from tenorite.runtime.interface import ArrayArg
from tenorite.runtime.interop import dlpack


def read(parameter: str, value: object) -> ArrayArg:
    array = dlpack.read(parameter, value)
    array.writable = False  # JAX's arrays are immutable, though its capsules do not say so
    return array
