"""Text rewrites of LLVM IR and PTX that avoid bugs and slow code in NVPTX and ptxas.

LLVM itself creates most of these patterns, so they can be rewritten only in its output. Inline PTX
is never changed.
"""

import re
from collections.abc import Callable

from tenorite.codegen.nvptx import inline_ptx, source_maps
from tenorite.codegen.nvptx.parameter_names import name_parameters

_NAME = r'%(?:[-\w$.]+|"[^"]*")'
_ZERO_OR = re.compile(rf"= select i1 {_NAME}, i\d+ (?:({_NAME}), i\d+ 0|0, i\d+ ({_NAME}))")
_SHIFT = re.compile(rf"^  ({_NAME}) = ((?:shl|lshr) [a-z ]*i(16|32|64) [^,]+), ({_NAME})", re.M)

_LABEL_OR_BRANCH = re.compile(r'\n(?:([-\w$.]+|"[^"\n]*"):|  br .*|define )')
_TARGET = re.compile(rf"label ({_NAME})")
_METADATA_NUMBER = re.compile(r"!(\d+)\s*=")

_NEGATE_16 = re.compile(r"^(\s*)(neg|abs)\.s16\s+(%\w+), (%\w+);", re.M)

_CALL_NUMBER = re.compile(r"(?<=[{}] // callseq )\d+")
_ABS_32 = re.compile(r"^(\s*)abs\.s32\s+(%\w+), (%\w+);", re.M)

_GAP = r"(?:\s|\.loc\s.*\n|\$L__tmp\d+:)*+"
"""Matches what may stand between two instructions. A line table must not change the code."""
_BIT_TEST = re.compile(
    rf"^(\s*shr\.u32\s+(%r\d+), (%r\d+), (\d+);{_GAP}and\.b32\s+(%r\d+), \2, 1;{_GAP})"
    r"(setp\.(?:eq|ne)\.b32\s+%p\d+), \5, 0;",
    re.M,
)

_STORE = re.compile(r"^(\s*)(st(?:\.[\w:]+)*\.[bsu](8|16|32)\s+\[[^\]]*\],)([^;]*);", re.M)
_REGISTER = re.compile(r"%(rs|r|rd)\d+")
_REGISTER_BITS = {"rs": 16, "r": 32, "rd": 64}


def mark_back_edges(ir: str) -> str:
    """Give each plain backward jump loop metadata that asks for nothing, before LLVM optimises.

    When a loop ends with an inner one, LLVM merges their latches unless both have metadata. The
    outer loop then takes the inner one's request to be fully unrolled, however long it is.
    """
    node = f"!{max(map(int, _METADATA_NUMBER.findall(ir)), default=-1) + 1}"
    earlier, parts, done = set[str](), list[str](), 0
    for match in _LABEL_OR_BRANCH.finditer(ir):
        line, label = match[0], match[1]
        if label:
            earlier.add(f"%{label}")
        elif line == "\ndefine ":
            earlier.clear()
        elif earlier.isdisjoint(_TARGET.findall(line)):
            if "!llvm.loop" in line:  # this request reaches its own latch only by such a merge
                return ir
        elif line.startswith("\n  br label") and "!llvm.loop" not in line and ";" not in line:
            parts += ir[done : match.end()], f", !llvm.loop {node}"
            done = match.end()
    # LLVM ignores a node with no property, so this has one that it does not know.
    definition = f'\n{node} = distinct !{{{node}, !{{!"tenorite.loop"}}}}\n'
    return "".join([*parts, ir[done:], definition])


def mask_guarded_shifts(ir: str) -> str:
    """Mask the count of a shift that feeds a select, in LLVM IR.

    NVPTX turns `n < 64 ? x << n : 0` into one shift, which reads only 32 bits of `n`. The mask
    hides that pattern. It changes nothing else, as a larger count was poison.
    """
    if not (guarded := {first or second for first, second in _ZERO_OR.findall(ir)}):
        return ir

    def mask(shift: re.Match[str]) -> str:
        result, operation, bits, count = shift.groups()
        if result not in guarded:
            return shift[0]
        masked = f"%masked.{shift.start()}"
        return (
            f"  {masked} = and i{bits} {count}, {int(bits) - 1}\n  {result} = {operation}, {masked}"
        )

    return _SHIFT.sub(mask, ir)


def emit_with_peepholes(ir: str, emit: Callable[[str], str]) -> str:
    """Turn LLVM IR into PTX with a back end's `emit`, and apply the PTX rewrites."""

    def apply_peepholes(ptx: str) -> str:
        for rewrite in (expand_abs, widen_negations, mask_narrow_stores, join_bit_tests):
            ptx = rewrite(ptx)
        return source_maps.add_inlined_at(number_calls_from_zero(name_parameters(ptx, ir)), ir)

    return inline_ptx.emit_and_rewrite(ir, emit, apply_peepholes)


def number_calls_from_zero(ptx: str) -> str:
    """Renumber the comments on calls, which LLVM counts across all that one process compiles."""
    if "// callseq " not in ptx:
        return ptx
    first = min(map(int, _CALL_NUMBER.findall(ptx)), default=0)
    return _CALL_NUMBER.sub(lambda number: str(int(number[0]) - first), ptx)


def expand_abs(ptx: str) -> str:
    """Replace `abs.s32` with `neg` and `max`.

    ptxas assumes that its result is never negative, and so divides `abs(INT_MIN)` wrongly.
    """
    return _ABS_32.sub(r"\1{ .reg .b32 minus; neg.s32 minus, \3; max.s32 \2, minus, \3; }", ptx)


def widen_negations(ptx: str) -> str:
    """Do `neg.s16` and `abs.s16` in 32 bits.

    With ptxas, they give 32768 for -32768 if the result is then extended.
    """
    wide = r"\1{ .reg .b32 wide; cvt.s32.s16 wide, \4; \2.s32 wide, wide; cvt.u16.u32 \3, wide; }"
    return _NEGATE_16.sub(wide, ptx)


def join_bit_tests(ptx: str) -> str:
    """Test a bit with a mask alone, where NVPTX uses a shift and a mask.

    ptxas can then test several bits in one instruction.
    """

    def rewrite(test: re.Match[str]) -> str:
        before, shifted, source, bit, masked, comparison = test.groups()
        if source in (shifted, masked) or int(bit) > 31:
            return test[0]
        mask = f".reg .b32 bit; and.b32 bit, {source}, {1 << int(bit)};"
        return f"{before}{{ {mask} {comparison}, bit, 0; }}"

    return _BIT_TEST.sub(rewrite, ptx)


def mask_narrow_stores(ptx: str) -> str:
    """Mask a register before a store that takes only its low bits.

    If the register holds a float, ptxas converts the value instead of truncating the bits. An `and`
    makes it an integer.
    """

    def rewrite(store: re.Match[str]) -> str:
        indent, head, bits, values = store.groups()
        masks: list[str] = []

        def low_bits(register: re.Match[str]) -> str:
            if (width := _REGISTER_BITS[register[1]]) <= int(bits):
                return register[0]
            name, mask = f"low{len(masks)}", 2 ** int(bits) - 1
            masks.append(f".reg .b{width} {name}; and.b{width} {name}, {register[0]}, {mask};")
            return name

        values = _REGISTER.sub(low_bits, values)
        return f"{indent}{{ {' '.join(masks)} {head}{values}; }}" if masks else store[0]

    return _STORE.sub(rewrite, ptx)
