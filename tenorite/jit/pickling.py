"""Sends a kernel to another process.

A kernel that has a name in a module travels as a function would: by that name with `pickle`, and by
value with `cloudpickle` if the module is `__main__`. Any other travels by value, which includes its
source text. cloudpickle is imported late, to keep start-up short.
"""

import io
import pickle
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import tenorite
from tenorite.capture import annotation_scopes, source
from tenorite.errors import LaunchError, combined_error_class
from tenorite.memo import Memo
from tenorite.types import enclosing

_received: Memo[bytes, Any] = Memo(64)
"""The kernels that have been unpickled. A worker gets one with each task, but compiles it once."""

SOURCE_MODULE = "tenorite_source_"
"""The prefix of the names of the modules that `tn.from_source` makes."""


class _FunctionSource(NamedTuple):
    """What the compiler needs of a function, but pickling leaves behind."""

    function: FunctionType
    file: str
    lines: list[str]
    names: dict[str, object]
    """The variables that its annotations use, where Python has not evaluated those."""


class DeferredCall(NamedTuple):
    """A call for another process to make, with the source of the functions in its arguments."""

    make: Callable[..., Any]
    arguments: tuple[object, ...]
    sources: list[_FunctionSource]

    def run(self) -> Any:
        for function, file, lines, names in self.sources:
            function.__code__ = _with_filename(function.__code__, file)
            source.remember(function, lines)
            enclosing.remember_names(function, names)
        return self.make(*self.arguments)


class _Parcel:
    """Unpickles as the kernel, with its classes and functions as the pickler in use treats them."""

    def __init__(self, kernel: Any) -> None:
        self.kernel = kernel

    def __reduce__(self) -> tuple[object, ...]:
        call = with_sources(*self.kernel.constructor_call())
        return _rebuild, (dumps(call), call)


def make_carrier(kernel: Any) -> Callable[[], object]:
    """Return a function that pickles as the kernel's name, or by value as the whole kernel."""
    parcel = _Parcel(kernel)

    def carry() -> object:
        return parcel

    carry.__module__, carry.__qualname__ = kernel.__module__, f"{kernel.__qualname__}.carrier"
    return carry


def is_importable(kernel: Any) -> bool:
    """Return whether another process can find a kernel by its name in its module."""
    module, path = kernel.__module__ or "", kernel.__qualname__.split(".")
    named: object = reduce(
        lambda holder, name: getattr(holder, name, None), path, sys.modules.get(module)
    )
    return named is kernel and not module.startswith(SOURCE_MODULE)


def reduce_kernel(kernel: Any) -> tuple[object, ...]:
    if is_importable(kernel):
        return _open_carrier, (kernel.carrier,)
    return _rebuild, (dumps(with_sources(*kernel.constructor_call())),)


def _open_carrier(carry: Callable[[], Any]) -> Any:
    carried = carry()
    return carried.kernel if isinstance(carried, _Parcel) else carried


def with_sources(make: Callable[..., Any], arguments: tuple[object, ...]) -> DeferredCall:
    """Gather the source of every function that would be pickled by value with these arguments."""
    sources: dict[FunctionType, _FunctionSource] = {}

    def note(function: FunctionType) -> None:
        if function not in sources:
            file = source.location_of(function).file
            names = enclosing.names_in_strings(function) | annotation_scopes.values_of(function)
            sources[function] = _FunctionSource(function, file, source.lines_of(function), names)

    # This runs to a fixed point, as an annotation may name a class that has more functions.
    count = -1
    while count != len(sources):
        count = len(sources)
        dumps((make, arguments, [entry.names for entry in sources.values()]), note)
    return DeferredCall(make, arguments, [*sources.values()])


def dumps(value: object, note: Callable[[FunctionType], None] = lambda function: None) -> bytes:
    """Pickle with cloudpickle, and call `note` on each function that is pickled by value."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, obj: object) -> object:
            reduction = super().reducer_override(obj)
            if reduction is not NotImplemented and isinstance(obj, FunctionType):
                note(obj)
            return reduction

    for name, module in list(sys.modules.items()):
        if re.fullmatch(f"{SOURCE_MODULE}[0-9a-f]+", name):
            cloudpickle.register_pickle_by_value(module)
    try:
        Pickler(stream := io.BytesIO()).dump(value)
    except (pickle.PicklingError, TypeError, NameError) as error:
        raise combined_error_class(LaunchError, pickle.PicklingError)(
            f"the kernel uses something that cannot be pickled: {error}"
        ) from error
    return stream.getvalue()


@contextmanager
def users_modules_by_value() -> Iterator[None]:
    """Pickle the user's own modules by value, for a reader that has only installed packages."""
    import cloudpickle

    paths = sysconfig.get_paths()
    installed = (*(paths[name] for name in ("stdlib", "purelib", "platlib")), *tenorite.__path__)
    eligible = sys.modules.keys() - cloudpickle.list_registry_pickle_by_value()
    users_modules = {
        module
        for module in [*sys.modules.values()]
        if isinstance(module, ModuleType)
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        if file.endswith(".py") and not file.startswith(installed)
        if "-packages" not in file and module.__name__ in eligible
    }
    for module in users_modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in users_modules:
            cloudpickle.unregister_pickle_by_value(module)


def _with_filename(code: CodeType, file: str) -> CodeType:
    """Restore the file name, which errors need and newer versions of cloudpickle drop."""
    inner = (_with_filename(c, file) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_filename=file, co_consts=tuple(inner))


def _rebuild(pickled: bytes, call: DeferredCall | None = None) -> Any:
    return _received.get(pickled) or _received.store(pickled, (call or pickle.loads(pickled)).run())
