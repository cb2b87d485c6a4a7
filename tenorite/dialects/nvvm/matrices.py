"""Tensor core ops: a warp's `mma.sync`, a warpgroup's `wgmma`, and the ops that feed them."""

from collections.abc import Iterable
from functools import partial

from tenorite.dialects.nvvm.spec import Variant, define, numbers

K_EXTENTS = {"f16": 16, "bf16": 16, "tf32": 8, "s8": 32, "u8": 32, "e4m3": 32, "e5m2": 32}
"""The extent along k of one instruction, by operand type. It always spans 32 bytes."""

_INTEGERS, _MIXED_INTEGERS = ["s8", "u8"], ["s8.u8", "u8.s8"]
_SMALL_FLOATS = ["e4m3", "e5m2", "e4m3.e5m2", "e5m2.e4m3"]
_MATRICES = {"count": ["x1", "x2", "x4"], "order": ["rows", "trans"]}


def factor_types(modifier: str) -> tuple[str, str]:
    """Return the types of A and B. A product's `type` names both, or one that they share."""
    a, _, b = modifier.partition(".")
    return a, b or a


def _accumulator_type(factor: str) -> str:
    return "s32" if factor in _INTEGERS else "f32"


def _register_list(indices: Iterable[int]) -> str:
    return "{" + ", ".join(f"${index}" for index in indices) + "}"


def _matrix_opcode(name: str, count: str, order: str) -> str:
    return f"{name}.sync.aligned.m8n8.{count}{'.trans' * (order == 'trans')}.shared.b16"


def _ldmatrix(count: str, order: str) -> Variant:
    n = int(count[1])
    text = f"{_matrix_opcode('ldmatrix', count, order)} {_register_list(range(n))}, [${n}];"
    return Variant(text, ("shared",), ("b32",) * n)


def _stmatrix(count: str, order: str) -> Variant:
    n = int(count[1])
    text = f"{_matrix_opcode('stmatrix', count, order)} [$0], {_register_list(range(1, n + 1))};"
    return Variant(text, ("shared", *("b32",) * n))


LoadMatrixOp = define(
    "ldmatrix",
    "Reads 8 x 8 matrices of 16-bit words. Each lane gives the address of one row.",
    modifiers=_MATRICES,
    build_variant=_ldmatrix,
    convergent=True,
    effects="memory",
    min_ptx=65,
)
StoreMatrixOp = define(
    "stmatrix",
    "Writes 8 x 8 matrices of 16-bit words. Each lane gives the address of one row.",
    modifiers=_MATRICES,
    build_variant=_stmatrix,
    convergent=True,
    effects="memory",
    min_sm=90,
    min_ptx=78,
)
ToTf32Op = define(
    "cvt.tf32",
    "Rounds a float to 10 bits of fraction, with ties away from zero.",
    operands=("f32",),
    result="b32",
    ptx="cvt.rna.tf32.f32 $0, $1;",
    effects="none",
    min_sm=80,
    min_ptx=70,
)


def _mma(type: str) -> Variant:
    a, b = factor_types(type)
    acc = _accumulator_type(a)
    name = f"mma.sync.aligned.m16n8k{K_EXTENTS[a]}.row.col.{acc}.{a}.{b}.{acc}"
    groups = map(_register_list, (range(4), range(4, 8), range(8, 10), range(10, 14)))
    return Variant(f"{name} {', '.join(groups)};", ("b32",) * 6 + (acc,) * 4, (acc,) * 4)


MmaOp = define(
    "mma.sync",
    "Adds A x B to a warp's 16 x 8 accumulator. Takes 4 registers of A, 2 of B and 4 of C.",
    modifiers={"type": ["f16", "bf16", "tf32", *_INTEGERS, *_MIXED_INTEGERS]},
    build_variant=_mma,
    convergent=True,
    min_sm=80,
    min_ptx=70,
)
SmallFloatMmaOp = define(
    "mma.sync.fp8",
    "Is `mma.sync` for 8-bit floats.",
    modifiers={"type": _SMALL_FLOATS},
    build_variant=_mma,
    convergent=True,
    min_sm=89,
    min_ptx=84,
)


def _double_mma(space: str, sm: int) -> Variant:
    """Before sm_90 the only shape is 8 x 8 x 4, so each half of the rows takes two instructions."""
    steps: list[list[Iterable[int]]] = [[range(4), range(4, 8), range(8, 10), range(10, 14)]]
    if sm < 90:
        sums, totals = ((0, 1), (2, 3)), ((10, 11), (12, 13))
        steps = [
            [sums[half], [4 + 2 * k + half], [8 + k], (sums if k else totals)[half]]
            for k in range(2)
            for half in range(2)
        ]
    name = f"mma.sync.aligned.{'m8n8k4' if sm < 90 else 'm16n8k8'}.row.col.f64.f64.f64.f64"
    text = " ".join(f"{name} {', '.join(map(_register_list, groups))};" for groups in steps)
    return Variant(text, ("f64",) * 10, ("f64",) * 4)


DoubleMmaOp = define(
    "mma.sync.f64",
    "Is `mma.sync` for `f64`, with the layouts of tf32. It rounds as fused multiply-adds do.",
    build_variant=_double_mma,
    varies_by_target=True,
    convergent=True,
    min_sm=80,
    min_ptx=70,
    min_ptx_from_sm_90=78,
)


_hopper = partial(
    define,
    convergent=True,
    effects="memory",
    trap_on_failure=True,
    min_sm=90,
    arch_specific=True,
    min_ptx=80,
)


DescriptorOp = _hopper(
    "wgmma.descriptor",
    "Inserts a matrix's address into a descriptor whose other fields are set.",
    operands=("shared", "b64"),
    result="b64",
    ptx="{{ .reg .b32 at; .reg .b64 wide; bfe.u32 at, $1, 4, 14; cvt.u64.u32 wide, at; "
    "or.b64 $0, wide, $2; }}",
    convergent=False,
    effects="none",
)


def _wgmma(type: str, n: str, sum: str, a: str = "k_major", b: str = "k_major") -> Variant:
    count, accumulates = int(n) // 2, sum == "add"
    a_type, b_type = factor_types(type)
    acc, k = _accumulator_type(a_type), K_EXTENTS[a_type]
    a_index = count * (1 + accumulates)
    a_types = ("b32",) * 4 if a == "registers" else ("b64",)
    fields = [
        _register_list(range(count)),
        _register_list(range(a_index, a_index + 4)) if a == "registers" else f"${a_index}",
        f"${a_index + len(a_types)}",
        str(int(accumulates)),
    ]
    if acc == "f32":  # only floats have the scales that can negate A and B
        fields += "1", "1"
    if k == 16:
        fields += (str(int(major == "mn_major")) for major in (a, b) if major != "registers")
    name = f"wgmma.mma_async.sync.aligned.m64n{n}k{k}.{acc}.{a_type}.{b_type}"
    acc_types = (acc,) * count
    return Variant(
        f"{name} {', '.join(fields)};",
        (*acc_types * accumulates, *a_types, "b64"),
        acc_types,
        count * accumulates,
    )


_WGMMA_MODIFIERS = {"n": numbers(range(8, 257, 8)), "sum": ["add", "replace"]}
_MAJORS = ["k_major", "mn_major"]

WgmmaOp = _hopper(
    "wgmma.mma_async",
    "Starts a 64 x n matrix multiply. Takes the accumulator if it adds, A, and B's descriptor.",
    modifiers={
        "type": ["f16", "bf16"],
        **_WGMMA_MODIFIERS,
        "a": [*_MAJORS, "registers"],
        "b": _MAJORS,
    },
    build_variant=_wgmma,
)
SmallFloatWgmmaOp = _hopper(
    "wgmma.mma_async.fp8",
    "Is `wgmma.mma_async` for 8-bit floats, which cannot be transposed.",
    modifiers={"type": _SMALL_FLOATS, **_WGMMA_MODIFIERS, "a": ["k_major", "registers"]},
    build_variant=_wgmma,
)
_INTEGER_MODIFIERS = {
    **_WGMMA_MODIFIERS,
    "n": numbers((8, 16, 24, *range(32, 257, 16))),
    "a": ["k_major", "registers"],
}
IntegerWgmmaOp = _hopper(
    "wgmma.mma_async.int8",
    "Is `wgmma.mma_async` for 8-bit integers, which cannot be transposed. The sums wrap.",
    modifiers={"type": _INTEGERS, **_INTEGER_MODIFIERS},
    build_variant=_wgmma,
)
MixedIntegerWgmmaOp = _hopper(
    "wgmma.mma_async.int8.mixed",
    "Is `wgmma.mma_async.int8` for one signed operand and one unsigned.",
    modifiers={"type": _MIXED_INTEGERS, **_INTEGER_MODIFIERS},
    build_variant=_wgmma,
    min_ptx=84,
)
WGMMA_OPS = WgmmaOp, SmallFloatWgmmaOp, IntegerWgmmaOp, MixedIntegerWgmmaOp
WgmmaFenceOp = _hopper(
    "wgmma.fence",
    "Orders earlier register accesses before the wgmmas that follow.",
    ptx="wgmma.fence.sync.aligned;",
)
WgmmaCommitOp = _hopper(
    "wgmma.commit_group",
    "Commits the wgmmas that have been started, as one group.",
    ptx="wgmma.commit_group.sync.aligned;",
)
WgmmaWaitOp = _hopper(
    "wgmma.wait_group",
    "Waits until at most `pending` groups of wgmmas are incomplete.",
    modifiers={"pending": numbers(range(8))},
    ptx="wgmma.wait_group.sync.aligned {pending};",
)


def _pin(type: str, count: str) -> Variant:
    registers = (type,) * int(count)
    return Variant("// pinned", registers, registers, len(registers))


PinOp = _hopper(
    "wgmma.pin",
    "Returns its operands. LLVM cannot move their definitions or their uses across it.",
    modifiers={"type": ["f32", "b32", "s32"], "count": numbers(range(1, 129))},
    build_variant=_pin,
)
KeepOp = _hopper(
    "wgmma.keep",
    "Keeps the four registers of an A operand live, so that they are not reused sooner.",
    operands=("b32",) * 4,
    ptx="// kept $0, $1, $2, $3",
)
SetRegistersOp = _hopper(
    "setmaxnreg",
    "Releases a warpgroup's registers to the block's pool, or waits for more from it.",
    modifiers={"change": ["dec", "inc"], "count": numbers(range(24, 257, 8))},
    ptx="setmaxnreg.{change}.sync.aligned.u32 {count};",
)
