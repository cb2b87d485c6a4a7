"""Finds the methods that a subclass of a built-in type overrides, which a kernel would ignore."""

import numpy as np

_HEAP_TYPE = 1 << 9
"""CPython's `Py_TPFLAGS_HEAPTYPE`, which is set for a class that is created at run time."""

_HARMLESS = frozenset(
    """__module__ __doc__ __dict__ __weakref__ __slots__ __new__ __init__ __del__ __hash__
    __init_subclass__ __class_getitem__ __repr__ __str__ __format__ __reduce__ __reduce_ex__
    __getstate__ __setstate__ __getnewargs__ __copy__ __deepcopy__ __replace__ __setattr__
    __delattr__ __array_finalize__ __array_wrap__ __array_priority__""".split()
)
"""The names that only create, copy or show an instance, and do not change what it computes."""


def overridden_method(cls: type) -> str | None:
    """Return the name of an operator that a class adds, or a built-in method that it overrides."""
    if not cls.__flags__ & _HEAP_TYPE:
        return None
    base = next(ancestor for ancestor in cls.__mro__ if not ancestor.__flags__ & _HEAP_TYPE)
    for owner in cls.__mro__:
        if owner.__flags__ & _HEAP_TYPE and owner not in (np.memmap, np.recarray):
            # `__getitem__` is reported first, as it makes the clearest error message.
            for name in sorted(entries := vars(owner), key=lambda name: name != "__getitem__"):
                is_special = name[:2] == name[-2:] == "__" and callable(entries[name])
                if (is_special or hasattr(base, name)) and name not in _HARMLESS:
                    return name
    return None
