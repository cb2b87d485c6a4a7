"""The C++ that is appended to a user's: a probe of kernels' parameters, and wrappers for calls."""

import re
from collections.abc import Iterable

from tenorite.compiler.cuda_cpp.parameters import STRUCT, ParameterSlot
from tenorite.errors import CompileError
from tenorite.types.annotations import ArrayPattern
from tenorite.types.core import SCALARS, Scalar
from tenorite.types.device_function import DeviceFunction, abi_type

_SPELLINGS = {
    "bool": "bool",
    "i8": "signed char",
    "i16": "short",
    "i32": "int",
    "i64": "long long",
    "u8": "unsigned char",
    "u16": "unsigned short",
    "u32": "unsigned",
    "u64": "unsigned long long",
    "f16": "__half",
    "bf16": "__nv_bfloat16",
    "f32": "float",
    "f64": "double",
}
_HEADERS = {"f16": "cuda_fp16.h", "bf16": "cuda_bf16.h"}
_NUMBERS = [None, *(SCALARS[name] for name in _SPELLINGS)]
_CODES = {spelling: code for code, spelling in enumerate(_SPELLINGS.values(), 1)}
_CODES |= {"long": _CODES["long long"], "unsigned long": _CODES["unsigned long long"]}
_POINTER, _CONST_POINTER = 100, 200
_LINE_DIRECTIVE = '\n#line 1 "<added by Tenorite>"\n'

# NVRTC does not report parameter types, but it does report mangled names. So the probe is a
# template whose arguments are one integer code for each parameter, which its mangled name spells.
# Every added name starts with `tn_`, so that none of the user's macros replaces it.
_PROBE = """struct __half; struct __nv_bfloat16;
template <int tn_N> struct tn_is {{ static constexpr int tn_code = tn_N; }};
template <class tn_T, bool = __is_enum(tn_T)> struct tn_number : tn_is<0> {{}};
template <class tn_T> struct tn_number<tn_T, true> : tn_number<__underlying_type(tn_T)> {{}};
{numbers}
template <class tn_T> struct tn_slot : tn_number<tn_T> {{}};
template <> struct tn_slot<char> : tn_number<signed char> {{}};
template <class tn_T> struct tn_slot<tn_T*> : tn_is<{pointer} + tn_number<tn_T>::tn_code> {{}};
template <class tn_T> struct tn_slot<const tn_T*> : tn_is<{const} + tn_number<tn_T>::tn_code> {{}};
template <int...> struct tn_list {{}};
template <class... tn_T> __device__ tn_list<tn_slot<tn_T>::tn_code...> tn_codes(void (*)(tn_T...));
template <class> __global__ void tn_probe() {{}}
"""


def check_name(name: object) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_:$][\w$:<>,*&+\- ]*", name, re.A):
        raise CompileError(f"{name!r} is not a function's name", 'write one such as "scale<float>"')


def with_probe(source: str) -> str:
    numbers = (f"template <> struct tn_number<{ty}> : tn_is<{n}> {{}};" for ty, n in _CODES.items())
    probe = _PROBE.format(numbers="\n".join(numbers), pointer=_POINTER, const=_CONST_POINTER)
    return f"{source}\n{_LINE_DIRECTIVE}{probe}"


def probe_expression(kernel: str) -> str:
    """Return the name expression whose mangled form encodes a kernel's parameter types."""
    return f"tn_probe<decltype(tn_codes({kernel}))>"


def slots_in_probe(mangled_probe: str) -> list[ParameterSlot]:
    slots = []
    for code in map(int, re.findall(r"Li(\d+)E", mangled_probe)):
        number = _NUMBERS[code % _POINTER]
        if code >= _POINTER:
            slots.append(ParameterSlot(8, "p", number, is_const=code >= _CONST_POINTER))
        else:
            slots.append(ParameterSlot(number.size, "if", number) if number else STRUCT)
    return slots


def with_wrappers(source: str, functions: Iterable[DeviceFunction]) -> str:
    """Append a wrapper for each function. C++ checks its call, and so the declaration."""
    return f"{source}\n{_LINE_DIRECTIVE}" + "".join(map(_wrapper, functions))


def _wrapper(function: DeviceFunction) -> str:
    parameters, arguments, used = [], [], [function.result]
    for index, (name, ty) in enumerate(function.parameters.items()):
        if isinstance(ty, ArrayPattern):
            assert isinstance(ty.element, Scalar)
            const = "const " * (name in function.const)
            parameters.append(f"{const}{_spelling(ty.element)}* tn_{index}")
            arguments.append(f"tn_{index}")
            used.append(ty.element)
        else:
            parameters.append(f"{_spelling(abi_type(ty))} tn_{index}")
            arguments.append(f"({_spelling(ty)})tn_{index}")
            used.append(ty)
    call, result = f"{function.name}({', '.join(arguments)})", function.result
    body = f"{_spelling(result)} tn_result = {call}; return tn_result;" if result else f"{call};"
    returns = _spelling(abi_type(result)) if result else "void"
    headers = (header for name, header in _HEADERS.items() if SCALARS[name] in used)
    return "".join(f"#include <{header}>\n" for header in headers) + (
        f'extern "C" __device__ {returns} {function.symbol}({", ".join(parameters)}) {{\n'
        f"  {body}\n}}\n"
    )


def _spelling(number: Scalar) -> str:
    return _SPELLINGS[number.sized.name]
