"""The C++ that is added to a user's, to learn a kernel's parameters and to call a function."""

import re
from collections.abc import Iterable

from tenorite.compiler.cuda_cpp.parameters import ParameterSlot
from tenorite.errors import CompileError
from tenorite.types.annotations import ArrayPattern
from tenorite.types.core import SCALARS, Scalar
from tenorite.types.device_function import DeviceFunction, transport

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
_CODES = {spelling: at for at, spelling in enumerate(_SPELLINGS.values(), 1)}
_CODES |= {"long": _CODES["long long"], "unsigned long": _CODES["unsigned long long"]}
_POINTER, _CONST_POINTER = 100, 200
_OURS = '\n#line 1 "<added by Tenorite>"\n'

# NVRTC tells nothing of types, but it mangles a name that is made of a number for each.
# All that is added is named so that none of the user's macros will replace it.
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


def checked_name(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_:$][\w$:<>,*&+\- ]*", name, re.A):
        raise CompileError(f"{name!r} is not a function's name", 'write one such as "scale<float>"')
    return name


def with_probe(source: str) -> str:
    numbers = (f"template <> struct tn_number<{of}> : tn_is<{n}> {{}};" for of, n in _CODES.items())
    probe = _PROBE.format(numbers="\n".join(numbers), pointer=_POINTER, const=_CONST_POINTER)
    return f"{source}\n{_OURS}{probe}"


def probe_of(kernel: str) -> str:
    return f"tn_probe<decltype(tn_codes({kernel}))>"


def slots_in(mangled_probe: str) -> list[ParameterSlot]:
    slots = []
    for code in map(int, re.findall(r"Li(\d+)E", mangled_probe)):
        number = _NUMBERS[code % _POINTER]
        if code >= _POINTER:
            slots.append(ParameterSlot(8, "p", number, is_const=code >= _CONST_POINTER))
        else:
            slots.append(
                ParameterSlot(number.size, "if", number) if number else ParameterSlot(0, "")
            )
    return slots


def with_wrappers(source: str, functions: Iterable[DeviceFunction]) -> str:
    """C++ checks each call, so a declaration that is wrong is an error and not a wrong result."""
    return f"{source}\n{_OURS}" + "".join(map(_wrapper, functions))


def _wrapper(function: DeviceFunction) -> str:
    parameters, arguments, used = [], [], [function.result]
    for at, (name, of) in enumerate(function.parameters.items()):
        if isinstance(of, ArrayPattern):
            assert isinstance(of.element, Scalar)
            const = "const " * (name in function.const)
            parameters.append(f"{const}{_spelling(of.element)}* tn_{at}")
            arguments.append(f"tn_{at}")
            used.append(of.element)
        else:
            parameters.append(f"{_spelling(transport(of))} tn_{at}")
            arguments.append(f"({_spelling(of)})tn_{at}")
            used.append(of)
    call, result = f"{function.name}({', '.join(arguments)})", function.result
    body = f"{_spelling(result)} tn_result = {call}; return tn_result;" if result else f"{call};"
    returns = _spelling(transport(result)) if result else "void"
    headers = (each for name, each in _HEADERS.items() if SCALARS[name] in used)
    return "".join(f"#include <{each}>\n" for each in headers) + (
        f'extern "C" __device__ {returns} {function.symbol}({", ".join(parameters)}) {{\n'
        f"  {body}\n}}\n"
    )


def _spelling(number: Scalar) -> str:
    return _SPELLINGS[number.sized.name]
