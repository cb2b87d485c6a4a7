"""Atomics and fences.

They are inline PTX because LLVM's NVPTX back end drops the ordering and scope of `atomicrmw`.
"""

from tenorite.dialects.nvvm.spec import OpSpec, define

_SCOPES = ["cta", "gpu", "sys"]
_ORDERS = ["relaxed", "acquire", "release", "acq_rel"]
_WORDS = ["b32", "b64"]
_UPDATES = [
    *(f"add.{of}" for of in ("u32", "u64", "f32", "f64")),
    *(f"{name}.{of}" for name in ("min", "max") for of in ("s32", "u32", "s64", "u64")),
    *(f"{name}.{of}" for name in ("and", "or", "xor", "exch") for of in _WORDS),
]

AtomOp = define(
    OpSpec(
        "atom",
        "Updates memory atomically, and gives the old value.",
        operands=("ptr", "{update}"),
        result="{update}",
        modifiers={"order": _ORDERS, "scope": _SCOPES, "update": _UPDATES},
        ptx="atom.{order}.{scope}{space}.{update} $0, [$1], $2;",
        effects="memory",
    )
)
RedOp = define(
    OpSpec(
        "red",
        "Updates memory atomically. It gives no value, and is no part of an acquire pattern.",
        operands=("ptr", "{update}"),
        modifiers={
            "order": ["relaxed", "release"],
            "scope": _SCOPES,
            "update": [update for update in _UPDATES if not update.startswith("exch")],
        },
        ptx="red.{order}.{scope}{space}.{update} [$0], $1;",
        effects="memory",
    )
)
CompareAndSwapOp = define(
    OpSpec(
        "atom.cas",
        "Stores the third operand if memory holds the second, and gives the old value.",
        operands=("ptr", "{type}", "{type}"),
        result="{type}",
        modifiers={"order": _ORDERS, "scope": _SCOPES, "type": _WORDS},
        ptx="atom.{order}.{scope}{space}.cas.{type} $0, [$1], $2, $3;",
        effects="memory",
    )
)
LoadOp = define(
    OpSpec(
        "ld",
        "Reads memory atomically.",
        operands=("ptr",),
        result="{type}",
        modifiers={"order": ["relaxed", "acquire"], "scope": _SCOPES, "type": _WORDS},
        ptx="ld.{order}.{scope}{space}.{type} $0, [$1];",
        effects="memory",
    )
)
StoreOp = define(
    OpSpec(
        "st",
        "Writes memory atomically.",
        operands=("ptr", "{type}"),
        modifiers={"order": ["relaxed", "release"], "scope": _SCOPES, "type": _WORDS},
        ptx="st.{order}.{scope}{space}.{type} [$0], $1;",
        effects="memory",
    )
)
FenceOp = define(
    OpSpec(
        "fence",
        "Orders the thread's memory accesses, with sequential consistency.",
        modifiers={"scope": _SCOPES},
        ptx="fence.sc.{scope};",
        effects="memory",
    )
)
