"""Joins a Python kernel with the `__device__` functions that it calls."""

from collections.abc import Collection

from tenorite.lang.external import DeviceFunction
from tenorite.toolkit import nvjitlink


def linked(ptx: str, functions: Collection[DeviceFunction], arch: str) -> bytes:
    """A cubin."""
    by_code: dict[str, list[DeviceFunction]] = {}
    for each in functions:
        by_code.setdefault(each.library.digest, []).append(each)
    parts = [
        (own[0].library.file, own[0].library.for_linking(arch, own)) for own in by_code.values()
    ]
    return nvjitlink.link([("kernel", ptx.encode()), *parts], arch)
