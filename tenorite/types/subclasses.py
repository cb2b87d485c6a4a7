"""Finds what a subclass of a built-in type changes. A kernel would treat it as the plain type."""

import numpy as np

_HEAP_TYPE = 1 << 9

_HARMLESS = frozenset(
    """__module__ __doc__ __dict__ __weakref__ __slots__ __new__ __init__ __del__ __hash__
    __init_subclass__ __class_getitem__ __repr__ __str__ __format__ __reduce__ __reduce_ex__
    __getstate__ __setstate__ __getnewargs__ __copy__ __deepcopy__ __replace__ __setattr__
    __delattr__ __array_finalize__ __array_wrap__ __array_priority__""".split()
)
"""These make, copy or show an instance, and do not change what it computes."""


def overridden_method(cls: type) -> str | None:
    """An operator or a method of the built-in base that the class replaces or adds, if any."""
    if not cls.__flags__ & _HEAP_TYPE:
        return None
    base = next(each for each in cls.__mro__ if not each.__flags__ & _HEAP_TYPE)
    for own in cls.__mro__:
        if own.__flags__ & _HEAP_TYPE and own not in (np.memmap, np.recarray):
            # Indexing comes first, as it is what a reader would most miss.
            for name, value in sorted(vars(own).items(), key=lambda item: item[0] != "__getitem__"):
                is_special = name.startswith("__") and name.endswith("__") and callable(value)
                if (is_special or hasattr(base, name)) and name not in _HARMLESS:
                    return name
    return None
