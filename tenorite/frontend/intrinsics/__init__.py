"""The functions that the compiler knows. To add one, copy a neighbour in its family's file."""

import math
import sys
import typing
from collections.abc import Mapping, Sequence
from enum import EnumType
from functools import partial
from types import FunctionType, ModuleType

import numpy as np

from tenorite.capture import string_sources
from tenorite.errors import CompileError
from tenorite.frontend.core.arguments import bind, call_checked, signature_of
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.special_methods import find_method, refuse_hooks, user_class
from tenorite.frontend.core.user_builder import Intrinsic
from tenorite.frontend.core.values import Value, type_error
from tenorite.frontend.intrinsics import (
    assembly,
    builtins,
    complex_maths,
    hardware,
    iterables,
    maths,
    memory,
    threads,
    ufuncs,
)
from tenorite.frontend.intrinsics.registry import Handler
from tenorite.frontend.semantics import classes, externals, operators, structs
from tenorite.frontend.semantics.iteration import source_for
from tenorite.frontend.syntax.hints import advice_on_arrays
from tenorite.lang.control import unchecked
from tenorite.types.aggregates import struct_kind
from tenorite.types.core import SUPPORTED, Static, complex_named_by, scalar_named_by
from tenorite.types.device_function import DeviceFunction

_HANDLERS: dict[int, tuple[Handler, bool]] = {
    id(function): entry
    for family in (
        assembly,
        builtins,
        complex_maths,
        hardware,
        iterables,
        maths,
        memory,
        threads,
        ufuncs,
    )
    for function, entry in family.handles.table.items()
}


def call(
    e: Emitter, callee: Static, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value | None:
    """Compile a call of a known function. None means that the callee is a helper to compile."""
    function = callee.value
    name = str(getattr(function, "__name__", callee))
    if id(function) in _HANDLERS:
        handler, plain = _HANDLERS[id(function)]
        if not kwargs and (own := _call_special_method(e, function, args)):
            return own
        if plain:
            args = [e.decay(each) for each in args]
            kwargs = {keyword: e.decay(each) for keyword, each in kwargs.items()}
        # Our own declarations have the defaults.
        if hasattr(function, "__wrapped__") and function.__module__.startswith("tenorite."):
            return handler(e, *bind(name, signature_of(function), args, kwargs).values())
        return call_checked(name, handler, e, args, kwargs)
    if function is getattr(sys.modules.get("ml_dtypes"), "finfo", call):
        return builtins.on_host(function, e, *args, **kwargs)
    if isinstance(function, FunctionType) and function is not unchecked and not source_for(callee):
        if not _is_numpys(function) and function not in string_sources.WRAPPERS:
            return None
    if isinstance(function, Intrinsic):
        return function.compile(e, args, kwargs)
    if isinstance(function, DeviceFunction):
        return externals.call(e, function, args, kwargs)
    if made := _instantiate(e, typing.get_origin(function) or function, args, kwargs):
        return made
    if source_for(callee):
        raise CompileError(
            f"{name}() cannot be kept or passed on",
            "use it directly in a for loop, sum(...) or tuple(...)",
        )
    if function is unchecked:
        raise CompileError("unchecked() can stand only in a with statement")
    if not hasattr(function, "over") and (
        method := find_method(type(function), "__call__", e.guards)
    ):
        return e.caller(e, Static(method), [callee, *args], kwargs)
    if not callable(function):
        raise type_error(callee, "{} cannot be called")
    if _is_numpys(function):
        name = f"np.{name}"
    raise CompileError(f"{name}() cannot be called in a kernel", _advice(function))


_SPECIAL_METHODS: dict[object, str] = {
    math.floor: "__floor__",
    math.ceil: "__ceil__",
    math.trunc: "__trunc__",
    round: "__round__",
    divmod: "__divmod__",
    pow: "__pow__",
}


def _call_special_method(e: Emitter, function: object, args: Sequence[Value]) -> Value | None:
    """For the functions that first ask their argument's class."""
    if not any(map(user_class, args)):
        return None
    if isinstance(function, np.ufunc):
        for each in args:
            refuse_hooks(user_class(each), ["__array_ufunc__"], e.guards)
    if (name := _SPECIAL_METHODS.get(function)) is None or (function is pow and len(args) == 2):
        return None
    if function is divmod and len(args) == 2:
        return operators.call_special_method(e, "divmod", *args)
    return e.call_special_method(name, *args)


def _instantiate(
    e: Emitter, cls: object, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value | None:
    if kind := struct_kind(cls):
        return structs.construct(e, kind, args, kwargs)
    if part := complex_named_by(cls):
        return call_checked("complex", partial(complex_maths.construct, part), e, args, kwargs)
    if not ((to := scalar_named_by(cls)) or isinstance(cls, EnumType)):
        return None
    if kwargs or len(args) > 1 or not (to or args):
        raise CompileError(f"{to or getattr(cls, '__name__', '')}() takes one value")
    if to:
        return builtins.conversion(e, args[0] if args else Static(0), to)
    assert isinstance(cls, EnumType)
    return classes.member_with(e, cls, e.unwrap_optional(args[0]))  # type: ignore[arg-type]


def _is_numpys(function: object) -> bool:
    return vars(np).get(getattr(function, "__name__", "")) is function


def _advice(function: object) -> str:
    name = getattr(function, "__name__", "")
    if hasattr(function, "over"):
        return "it is a kernel; a helper is a plain function, with no decorator"
    if isinstance(function, type) and hasattr(function, "itemsize"):
        return f"the number types are {SUPPORTED}"
    if name.removesuffix("_like") in (
        "zeros",
        "ones",
        "empty",
        "array",
        "full",
        "arange",
        "bytearray",
    ):
        return "a kernel allocates with tn.local or tn.shared; a table comes from tn.comptime(...)"
    if _is_numpys(function) and name in ("ndindex", "ndenumerate", "nditer"):
        return "write nested loops"
    if _is_numpys(function) and (advice := advice_on_arrays(name)):
        return advice
    if function in (dict, set):
        return "use a tuple, a dataclass or an array"
    if function in (str, repr, format, chr) or isinstance(getattr(function, "__self__", None), str):
        return "strings exist only at compile time: print an f-string, or use tn.comptime(...)"
    if (module := getattr(function, "__module__", "")) in ("itertools", "operator"):
        return "write nested loops" if module == "itertools" else "write a lambda"
    if hasattr(function, "cache_info"):
        return "it is under functools.cache; call its .__wrapped__, or drop the decorator"
    if isinstance(function, type) and module != "builtins":
        return "make the class a dataclass or a NamedTuple"
    rule = "a kernel calls functions written in Python, math's, NumPy's ufuncs and Tenorite's"
    owner = getattr(function, "__self__", None)
    is_method = owner is not None and not isinstance(owner, ModuleType)
    if str(module).partition(".")[0] in _CALCULATORS and not is_method:
        return f"{rule}; with constant arguments, wrap the call in tn.comptime(...)"
    return f"{rule}; call this one on the host, and pass its result as an argument"


_CALCULATORS = "builtins", "math", "cmath", "numpy", "_operator", "_struct", "_bisect", "zlib"
"""The packages whose functions depend only on their arguments, but for those in `host_effects`."""
