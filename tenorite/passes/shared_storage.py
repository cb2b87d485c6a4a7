"""Lets copies of one shared array, which inlining or unrolling has made, be one memory again.

A shared `mir.alloc` with a storage key is one memory with all others that have its key and type.
The inliner qualifies the key with the path of calls that reaches it. The path starts at the
nearest call that has a key of its own, so all calls with one key share their callee's arrays.
"""

from xdsl.ir import Attribute, Operation

from tenorite.dialects import mir
from tenorite.ir.builder import attribute, plain
from tenorite.ir.locations import all_places
from tenorite.passes.edit import erase, insert_first


def qualify_key(original: Operation, copy: Operation, call: mir.CallOp) -> None:
    """Give its key to the copy of a call or an allocation that inlining `call` has made."""
    own, outer = _key(original), _key(call)
    if own.startswith(mir.ABSOLUTE_KEY) or not (own or (outer and isinstance(copy, mir.CallOp))):
        return
    key = f"{outer or _position(call)}/{own or _position(original)}"
    copy.attributes[mir.STORAGE_KEY] = attribute(key)


def merge_shared_arrays(function: mir.FuncOp) -> None:
    """Leave one allocation for each key, in the entry block, and drop the keys."""
    merged: dict[tuple[str, Attribute], mir.AllocOp] = {}
    for op in [op for op in function.operations() if isinstance(op, mir.AllocOp) and _key(op)]:
        first = merged.setdefault((_key(op), op.result.type), op)
        if first is not op:
            op.result.replace_all_uses_with(first.result)
            erase(op)
    for op in reversed(merged.values()):
        del op.attributes[mir.STORAGE_KEY]
        assert op.parent is not None
        op.parent.detach_op(op)
        insert_first(function.entry, op)


def _key(op: Operation) -> str:
    key = op.attributes.get(mir.STORAGE_KEY)
    return "" if key is None else str(plain(key))


def _position(op: Operation) -> str:
    return ",".join(f"{place.line}:{place.column}" for place in all_places(op.location))
