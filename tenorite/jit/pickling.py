"""Sends a kernel to another process.

One that has a name in a module goes as a function would: by that name with `pickle`, and whole with
`cloudpickle` if the module is `__main__`. Any other goes whole. Whole means with its source text.
"""

import io
import pickle
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, reduce
from types import CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import tenorite
from tenorite.capture import annotation_scopes, source
from tenorite.errors import LaunchError, also
from tenorite.types import enclosing

if TYPE_CHECKING:
    from tenorite.jit.kernel import Kernel

SOURCE_MODULE = "tenorite_source_"
"""How the names of `tn.from_source`'s modules start."""


class _Context(NamedTuple):
    """What compiling a function needs, and pickling it leaves behind."""

    function: FunctionType
    file: str
    lines: list[str]
    names: dict[str, object]
    """The variables that its annotations use, where Python has not evaluated those."""


class _Parcel:
    """Unpickles as the kernel, with its classes and functions as the pickler in use treats them."""

    def __init__(self, kernel: "Kernel") -> None:
        self.kernel = kernel

    def __reduce__(self) -> tuple[object, ...]:
        contents = _contents(self.kernel)
        return _unpack, (dumps(contents), contents)


def carrier(kernel: "Kernel") -> Callable[[], object]:
    """A function that pickles by the kernel's name, and holds all of it if pickled by value."""
    parcel = _Parcel(kernel)

    def carry() -> object:
        return parcel

    carry.__module__, carry.__qualname__ = kernel.__module__, f"{kernel.__qualname__}._carrier"
    return carry


def is_named(kernel: Any) -> bool:
    """Whether another process can find it in its module."""
    module, path = kernel.__module__ or "", kernel.__qualname__.split(".")
    named: object = reduce(lambda at, name: getattr(at, name, None), path, sys.modules.get(module))
    return named is kernel and not module.startswith(SOURCE_MODULE)


def reduced(kernel: "Kernel") -> tuple[object, ...]:
    if is_named(kernel):
        return _open, (kernel._carrier,)
    return _unpack, (dumps(_contents(kernel)),)


def _open(carry: Callable[[], Any]) -> "Kernel":
    carried = carry()
    return carried.kernel if isinstance(carried, _Parcel) else carried


def _contents(kernel: "Kernel") -> tuple[object, ...]:
    own = kernel._remade()
    contexts: dict[FunctionType, _Context] = {}

    def note(function: FunctionType) -> None:
        if function not in contexts:
            file = source.place_of(function).file
            names = enclosing.names_in_strings(function) | annotation_scopes.values_of(function)
            contexts[function] = _Context(function, file, source.lines_of(function), names)

    # An annotation may name a class whose methods are new to us.
    known = -1
    while known != len(contexts):
        known = len(contexts)
        dumps((own, [each.names for each in contexts.values()]), note)
    return *own, [*contexts.values()]


def dumps(value: object, note: Callable[[FunctionType], None] = lambda function: None) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, obj: object) -> object:
            how = super().reducer_override(obj)
            if how is not NotImplemented and isinstance(obj, FunctionType):
                note(obj)
            return how

    for name, module in list(sys.modules.items()):
        if re.fullmatch(f"{SOURCE_MODULE}[0-9a-f]+", name):
            cloudpickle.register_pickle_by_value(module)
    try:
        Pickler(stream := io.BytesIO()).dump(value)
    except (pickle.PicklingError, TypeError, NameError) as error:
        raise also(LaunchError, pickle.PicklingError)(
            f"the kernel uses something that cannot be pickled: {error}"
        ) from error
    return stream.getvalue()


@contextmanager
def users_modules_whole() -> Iterator[None]:
    """For a reader that has the installed packages, but not the user's own files."""
    import cloudpickle

    paths = sysconfig.get_paths()
    installed = (*(paths[each] for each in ("stdlib", "purelib", "platlib")), *tenorite.__path__)
    files = {
        module: getattr(module, "__dict__", {}).get("__file__")
        for module in [*sys.modules.values()]
        if isinstance(module, ModuleType)
    }
    before = cloudpickle.list_registry_pickle_by_value()
    own = [
        module
        for module, file in files.items()
        if isinstance(file, str) and file.endswith(".py") and not file.startswith(installed)
        if "-packages" not in file and module.__name__ in sys.modules.keys() - before
    ]
    for each in own:
        cloudpickle.register_pickle_by_value(each)
    try:
        yield
    finally:
        for each in own:
            cloudpickle.unregister_pickle_by_value(each)


class _Slot:
    kernel: "Kernel | None" = None


@lru_cache(maxsize=64)
def _slot(whole: bytes) -> _Slot:
    """A worker is sent the same kernel with each task, and should compile it once."""
    return _Slot()


def _in_file(code: CodeType, file: str) -> CodeType:
    """Newer cloudpickle drops the name, which errors need."""
    inner = (_in_file(c, file) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_filename=file, co_consts=tuple(inner))


def _unpack(whole: bytes, contents: Any = None) -> "Kernel":
    if (slot := _slot(whole)).kernel is None:
        make, arguments, contexts = contents or pickle.loads(whole)
        for each in contexts:
            each.function.__code__ = _in_file(each.function.__code__, each.file)
            source.remember(each.function, each.lines)
            enclosing.remember_names(each.function, each.names)
        slot.kernel = make(*arguments)
    assert slot.kernel
    return slot.kernel
