"""The IR verifier, for a whole module.

xDSL's `verify` is not used, because it misses dominance and branch types, and is quadratic.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.ir import Block, Operation, OpResult
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import VerifyException

from tenorite.analysis.cfg import Cfg
from tenorite.analysis.edges import outgoing_edges
from tenorite.dialects import llvm
from tenorite.errors import CompileError, Location
from tenorite.ir import header
from tenorite.ir.constraints import require, require_types
from tenorite.ir.function_ops import Function, Global, SymbolUser
from tenorite.ir.locations import error_at
from tenorite.ir.traits import trait_of


def verify(module: ModuleOp, locate: Callable[[Operation], Location] | None = None) -> None:
    """Raise a `CompileError` for the first invalid op.

    The error points to `locate(op)` if `locate` is given, and otherwise to the op's own location.
    """
    _Verifier(locate).verify_module(module)


class _Verifier:
    def __init__(self, locate: Callable[[Operation], Location] | None) -> None:
        self._locate = locate
        self._symbols: dict[str, Operation] = {}

    @contextmanager
    def _checking(self, op: Operation) -> Iterator[None]:
        """Report a `VerifyException` as a `CompileError` about `op`."""
        try:
            yield
        except VerifyException as error:
            message = f"'{op.name}': {error}"
            if self._locate:
                raise CompileError(message, location=self._locate(op)) from None
            raise error_at(op, message) from None

    def verify_module(self, module: ModuleOp) -> None:
        with self._checking(module):
            require(len(module.regions) == 1 == len(module.regions[0].blocks), "needs one block")
            if (version := module.attributes.get(header.VERSION)) is not None:
                if not isinstance(version, IntegerAttr):
                    raise VerifyException(f"{header.VERSION} must be an integer, not {version}")
                if problem := header.version_error(version.value.data):
                    raise VerifyException(problem)
        for op in module.ops:
            with self._checking(op):
                if not isinstance(op, Function | Global):
                    raise VerifyException("only functions and globals stand in a module")
                op.verify_()
                name = op.sym_name.data
                require(self._symbols.setdefault(name, op) is op, f"@{name} is defined twice")
        for op in module.ops:
            if isinstance(op, Function) and op.body.first_block:
                self._verify_function(op)

    def _verify_function(self, function: Function) -> None:
        for block in function.body.blocks:
            with self._checking(block.last_op or function):
                is_terminated = block.last_op and trait_of(block.last_op, IsTerminator)
                require(is_terminated, "a block must end with a terminator")
            for op in block.ops:
                with self._checking(op):
                    self._verify_op(op, function)
        cfg = Cfg(function.body)
        for block in function.body.blocks:
            earlier: set[Operation] = set()
            for op in block.ops:
                with self._checking(op):
                    _verify_dominance(op, block, earlier, cfg)
                earlier.add(op)

    def _verify_op(self, op: Operation, function: Function) -> None:
        require(not op.regions and not isinstance(op, Global), "belongs in the module")
        illegal = ("builtin", *(["mir"] if isinstance(function, llvm.FuncOp) else ["llvm", "nvvm"]))
        require(op.dialect_name() not in illegal, f"cannot stand in a {function.name}")
        op.verify_()
        for target, operands in outgoing_edges(op):
            require_types(
                "branch operands", (operand.type for operand in operands), target.arg_types
            )
        if isinstance(op, SymbolUser):
            require(op.symbol in self._symbols, f"@{op.symbol} is not defined")
            op.verify_symbol(self._symbols[op.symbol])


def _verify_dominance(op: Operation, block: Block, earlier: set[Operation], cfg: Cfg) -> None:
    """`earlier` holds the ops that come before `op` in its block."""
    for operand in op.operands:
        owner = operand.owner
        definer = owner if isinstance(owner, Block) else owner.parent
        if definer is None or definer.parent is not block.parent:
            dominates = False
        elif definer is block:
            dominates = not isinstance(operand, OpResult) or owner in earlier
        else:
            dominates = block not in cfg or (definer in cfg and cfg.dominates(definer, block))
        name = f"%{operand.name_hint}" if operand.name_hint else "an operand"
        require(dominates, f"the definition of {name} does not dominate this use")
