"""The notes that lowering leaves on a kernel for its launcher, and how to read them back."""

from typing import Any

from tenorite import abi
from tenorite.abi.messages import Message
from tenorite.dialects import llvm
from tenorite.ir.builder import plain
from tenorite.ir.locations import places

ARRAY = "tenorite.array"
"""On an array's pointer parameter: "read" or "write"."""
TENSOR_MAP = "tenorite.tensor_map"
"""On a tensor map parameter: the fields of an `abi.TensorMap`."""
ALLOCATION = "tenorite.allocation"
"""On the op that gives the address of an array that is no argument: its name, its shape, and its
element's size and grain. The shape of dynamic shared memory is (-1,)."""
PRINTS = "tenorite.prints"
"""On a kernel: the message and value kinds of each print."""
COOPERATIVE = "tenorite.cooperative"
WGMMA = "tenorite.wgmma"
"""On a kernel that has the instructions of sm_90a."""
CHECK = "tenorite.check"
"""On the branch that reports a check: its number, error, message and value kinds."""
STATIC_SHARED, DYNAMIC_SHARED = "tenorite.static_shared", "tenorite.dynamic_shared"


def interface_of(kernel: llvm.FuncOp) -> abi.Interface:
    checks = {}
    for block in kernel.body.blocks:
        if block.last_op and CHECK in block.last_op.attributes:
            note: Any = plain(block.last_op.attributes[CHECK])
            number, error, message, kinds = note
            checks[number] = abi.Check(
                error, Message(message, kinds), tuple(places(block.last_op.location))
            )
    uses = (plain(each[ARRAY]) for each in kernel.parameter_attributes() if ARRAY in each)
    sizes: list[Any] = [
        plain(kernel.attributes[name]) if name in kernel.attributes else 0
        for name in (STATIC_SHARED, DYNAMIC_SHARED)
    ]
    written = tuple(use == "write" for use in uses)
    prints: Any = plain(kernel.attributes[PRINTS]) if PRINTS in kernel.attributes else ()
    maps: list[Any] = [
        plain(each[TENSOR_MAP]) for each in kernel.parameter_attributes() if TENSOR_MAP in each
    ]
    return abi.Interface(
        kernel.symbol,
        written,
        tuple(checks[number] for number in sorted(checks)),
        tuple(Message(*each) for each in prints),
        COOPERATIVE in kernel.attributes,
        sizes[0],
        sizes[1],
        tuple(abi.TensorMap(*each) for each in maps),
        WGMMA in kernel.attributes,
    )
