"""The tensor cores: a warp's `mma.sync` and a warpgroup's `wgmma`, and what feeds them."""

from collections.abc import Iterable

from tenorite.dialects.nvvm.spec import OpSpec, Variant, define, numbers

DEPTHS = {"f16": 16, "bf16": 16, "tf32": 8, "s8": 32, "u8": 32, "e4m3": 32, "e5m2": 32}
"""The extent along k of one instruction, by its operands' type. It is always 32 bytes."""

_MATRICES = {"count": ["x1", "x2", "x4"], "order": ["rows", "trans"]}


def _listed(places: Iterable[int]) -> str:
    return "{" + ", ".join(f"${each}" for each in places) + "}"


def _moving(name: str, count: str, order: str) -> str:
    return f"{name}.sync.aligned.m8n8.{count}{'.trans' * (order == 'trans')}.shared.b16"


def _ldmatrix(count: str, order: str) -> Variant:
    n = int(count[1])
    text = f"{_moving('ldmatrix', count, order)} {_listed(range(n))}, [${n}];"
    return Variant(text, ("shared",), ("b32",) * n)


def _stmatrix(count: str, order: str) -> Variant:
    n = int(count[1])
    text = f"{_moving('stmatrix', count, order)} [$0], {_listed(range(1, n + 1))};"
    return Variant(text, ("shared", *("b32",) * n))


LoadMatrixOp = define(
    OpSpec(
        "ldmatrix",
        "Reads 8 x 8 matrices of 16-bit words. Each lane gives the address of one row.",
        modifiers=_MATRICES,
        build_variant=_ldmatrix,
        convergent=True,
        effects="memory",
        min_ptx=65,
    )
)
StoreMatrixOp = define(
    OpSpec(
        "stmatrix",
        "Writes 8 x 8 matrices of 16-bit words. Each lane gives the address of one row.",
        modifiers=_MATRICES,
        build_variant=_stmatrix,
        convergent=True,
        effects="memory",
        min_sm=90,
        min_ptx=78,
    )
)
ToTf32Op = define(
    OpSpec(
        "cvt.tf32",
        "Rounds a float to 10 bits of fraction, with ties away from zero.",
        ("f32",),
        "b32",
        ptx="cvt.rna.tf32.f32 $0, $1;",
        effects="none",
        min_sm=80,
        min_ptx=70,
    )
)


def _mma(type: str) -> Variant:
    total = "s32" if type in ("s8", "u8") else "f32"
    name = f"mma.sync.aligned.m16n8k{DEPTHS[type]}.row.col.{total}.{type}.{type}.{total}"
    groups = map(_listed, (range(4), range(4, 8), range(8, 10), range(10, 14)))
    return Variant(f"{name} {', '.join(groups)};", ("b32",) * 6 + (total,) * 4, (total,) * 4)


MmaOp = define(
    OpSpec(
        "mma.sync",
        "Adds a product to a warp's 16 x 8 sum. Takes 4 registers of A, 2 of B and 4 of the sum.",
        modifiers={"type": ["f16", "bf16", "tf32", "s8", "u8"]},
        build_variant=_mma,
        convergent=True,
        min_sm=80,
        min_ptx=70,
    )
)
SmallFloatMmaOp = define(
    OpSpec(
        "mma.sync.fp8",
        "The same for 8-bit floats.",
        modifiers={"type": ["e4m3", "e5m2"]},
        build_variant=_mma,
        convergent=True,
        min_sm=89,
        min_ptx=84,
    )
)


def _hopper(name: str, summary: str, **rest: object) -> OpSpec:
    known = {"convergent": True, "effects": "memory", "trap_on_failure": True, **rest}
    return OpSpec(name, summary, min_sm=90, arch_specific=True, min_ptx=80, **known)  # type: ignore[arg-type]


DescriptorOp = define(
    _hopper(
        "wgmma.descriptor",
        "Puts a matrix's address into a descriptor that has its other fields.",
        operands=("shared", "b64"),
        result="b64",
        ptx="{{ .reg .b32 at; .reg .b64 wide; bfe.u32 at, $1, 4, 14; cvt.u64.u32 wide, at; "
        "or.b64 $0, wide, $2; }}",
        convergent=False,
        effects="none",
    )
)


def _wgmma(type: str, n: str, sum: str, a: str = "k_major", b: str = "k_major") -> Variant:
    count, adds = int(n) // 2, sum == "add"
    first = count * (1 + adds)
    left = ("b32",) * 4 if a == "registers" else ("b64",)
    words = [
        _listed(range(count)),
        _listed(range(first, first + 4)) if a == "registers" else f"${first}",
        f"${first + len(left)}",
        f"{int(adds)}, 1, 1",
    ]
    if DEPTHS[type] == 16:
        words += (str(int(each == "mn_major")) for each in (a, b) if each != "registers")
    name = f"wgmma.mma_async.sync.aligned.m64n{n}k{DEPTHS[type]}.f32.{type}.{type}"
    totals = ("f32",) * count
    return Variant(
        f"{name} {', '.join(words)};", (*totals * adds, *left, "b64"), totals, count * adds
    )


_PRODUCT = {"n": numbers(range(8, 257, 8)), "sum": ["add", "replace"]}
_MAJORS = ["k_major", "mn_major"]

WgmmaOp = define(
    _hopper(
        "wgmma.mma_async",
        "Starts a warpgroup's 64 x n product. Takes the sum if it adds, A, and B's descriptor.",
        modifiers={"type": ["f16", "bf16"], **_PRODUCT, "a": [*_MAJORS, "registers"], "b": _MAJORS},
        build_variant=_wgmma,
    )
)
SmallFloatWgmmaOp = define(
    _hopper(
        "wgmma.mma_async.fp8",
        "The same for 8-bit floats, which cannot be transposed.",
        modifiers={"type": ["e4m3", "e5m2"], **_PRODUCT, "a": ["k_major", "registers"]},
        build_variant=_wgmma,
    )
)
WgmmaFenceOp = define(
    _hopper(
        "wgmma.fence",
        "Orders the use of registers before the products that follow.",
        ptx="wgmma.fence.sync.aligned;",
    )
)
WgmmaCommitOp = define(
    _hopper(
        "wgmma.commit_group",
        "Makes a group of the products that have been started.",
        ptx="wgmma.commit_group.sync.aligned;",
    )
)
WgmmaWaitOp = define(
    _hopper(
        "wgmma.wait_group",
        "Waits for all but the latest groups of products.",
        modifiers={"pending": numbers(range(8))},
        ptx="wgmma.wait_group.sync.aligned {pending};",
    )
)


def _pin(type: str, count: str) -> Variant:
    registers = (type,) * int(count)
    return Variant("// pinned", registers, registers, len(registers))


PinOp = define(
    _hopper(
        "wgmma.pin",
        "Gives its operands back. LLVM cannot move their making or their use across it.",
        modifiers={"type": ["f32", "b32"], "count": numbers(range(1, 129))},
        build_variant=_pin,
    )
)
KeepOp = define(
    _hopper(
        "wgmma.keep",
        "Does nothing with the four registers of a factor, so that they are not reused sooner.",
        operands=("b32",) * 4,
        ptx="// kept $0, $1, $2, $3",
    )
)
SetRegistersOp = define(
    _hopper(
        "setmaxnreg",
        "Gives a warpgroup's registers to the block's pool, or waits for more from it.",
        modifiers={"change": ["dec", "inc"], "count": numbers(range(24, 257, 8))},
        ptx="setmaxnreg.{change}.sync.aligned.u32 {count};",
    )
)
