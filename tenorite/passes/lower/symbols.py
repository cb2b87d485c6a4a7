"""The globals and declarations that lowering adds to a module."""

from collections.abc import Sequence

from xdsl.dialects.builtin import LocationAttr, ModuleOp, SymbolRefAttr
from xdsl.ir import Attribute, Operation

from tenorite.dialects import llvm, mir
from tenorite.ir.builder import UNIT
from tenorite.ir.function_ops import Function, Global
from tenorite.ir.symbols import SymbolNames


class ModuleSymbols:
    def __init__(self, module: ModuleOp) -> None:
        taken = (op.sym_name.data for op in module.ops if isinstance(op, Function | Global))
        self.names = SymbolNames(taken)
        self.added: list[Operation] = []
        """The new ops, which the caller must insert in the module."""
        self.tables = {op.sym_name.data: op for op in module.ops if isinstance(op, mir.TableOp)}
        self._declared: dict[str, SymbolRefAttr] = {}

    def declare_function(
        self,
        name: str,
        inputs: Sequence[Attribute],
        results: Sequence[Attribute],
        location: LocationAttr,
        convergent: bool = False,
    ) -> SymbolRefAttr:
        """Declare an external function, unless that has been done, and return its symbol."""
        if name not in self._declared:
            self._declared[name] = SymbolRefAttr(name)
            self.added.append(llvm.FuncOp.declare(name, inputs, results, location))
            if convergent:
                self.added[-1].attributes[llvm.CONVERGENT] = UNIT
        return self._declared[name]
