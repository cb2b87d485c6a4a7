"""Atomics and fences.

They are inline PTX because LLVM's NVPTX back end drops the ordering and scope of `atomicrmw`.
"""

from tenorite.dialects.nvvm.spec import define

_SCOPES = ["cta", "gpu", "sys"]
_ORDERS = ["relaxed", "acquire", "release", "acq_rel"]
_BIT_TYPES = ["b32", "b64"]
_UPDATES = [
    *(f"add.{ty}" for ty in ("u32", "u64", "f32", "f64")),
    *(f"{name}.{ty}" for name in ("min", "max") for ty in ("s32", "u32", "s64", "u64")),
    *(f"{name}.{ty}" for name in ("and", "or", "xor", "exch") for ty in _BIT_TYPES),
]

AtomOp = define(
    "atom",
    "Updates memory atomically, and gives the old value.",
    operands=("ptr", "{update}"),
    result="{update}",
    modifiers={"order": _ORDERS, "scope": _SCOPES, "update": _UPDATES},
    ptx="atom.{order}.{scope}{space}.{update} $0, [$1], $2;",
    effects="memory",
)
RedOp = define(
    "red",
    "Updates memory atomically. It has no result, and cannot be part of an acquire pattern.",
    operands=("ptr", "{update}"),
    modifiers={
        "order": ["relaxed", "release"],
        "scope": _SCOPES,
        "update": [update for update in _UPDATES if not update.startswith("exch")],
    },
    ptx="red.{order}.{scope}{space}.{update} [$0], $1;",
    effects="memory",
)
CompareAndSwapOp = define(
    "atom.cas",
    "Stores the third operand if memory holds the second, and gives the old value.",
    operands=("ptr", "{type}", "{type}"),
    result="{type}",
    modifiers={"order": _ORDERS, "scope": _SCOPES, "type": _BIT_TYPES},
    ptx="atom.{order}.{scope}{space}.cas.{type} $0, [$1], $2, $3;",
    effects="memory",
)
LoadOp = define(
    "ld",
    "Reads memory atomically.",
    operands=("ptr",),
    result="{type}",
    modifiers={"order": ["relaxed", "acquire"], "scope": _SCOPES, "type": _BIT_TYPES},
    ptx="ld.{order}.{scope}{space}.{type} $0, [$1];",
    effects="memory",
)
StoreOp = define(
    "st",
    "Writes memory atomically.",
    operands=("ptr", "{type}"),
    modifiers={"order": ["relaxed", "release"], "scope": _SCOPES, "type": _BIT_TYPES},
    ptx="st.{order}.{scope}{space}.{type} [$0], $1;",
    effects="memory",
)
FenceOp = define(
    "fence",
    "Orders the thread's memory accesses, with sequential consistency.",
    modifiers={"scope": _SCOPES},
    ptx="fence.sc.{scope};",
    effects="memory",
)
