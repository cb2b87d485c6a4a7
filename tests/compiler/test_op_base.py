"""The shortcuts of `ir/operation.py` leave Tenorite's ops behaving as xDSL's own do."""

from abc import ABCMeta

import pytest
from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation

from tenorite.dialects import llvm, mir, nvvm
from tenorite.ir.operation import OpMeta

OPS = [op for dialect in (mir.MIR, llvm.LLVM, nvvm.NVVM) for op in dialect.operations]


def test_isinstance_agrees_with_abcmeta():
    classes = {base for op in OPS for base in op.__mro__ if issubclass(base, Operation)}
    assert all(type(op) is OpMeta for op in OPS)
    for instance in (*(op.create() for op in OPS), None):
        for cls in classes:
            assert isinstance(instance, cls) == ABCMeta.__instancecheck__(cls, instance)


@pytest.mark.parametrize("dialect", [mir.MIR, llvm.LLVM], ids=lambda dialect: dialect.name)
def test_xdsl_would_fill_in_no_default(dialect):
    for op_class in dialect.operations:
        IRDLOperation.__post_init__(op := op_class.create())
        assert op.properties == op.attributes == {}, op.name
