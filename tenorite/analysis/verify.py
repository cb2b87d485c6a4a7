"""Checks a whole module. xDSL's `verify` misses dominance and branch types, and is quadratic."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.ir import Block, Operation, OpResult
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import VerifyException

from tenorite.analysis.cfg import Cfg
from tenorite.analysis.edges import edges
from tenorite.dialects import llvm
from tenorite.errors import CompileError, Location
from tenorite.ir import header
from tenorite.ir.constraints import require, same_types
from tenorite.ir.function_ops import Function, Global, SymbolUser
from tenorite.ir.locations import error_at
from tenorite.ir.traits import trait_of


def verify(module: ModuleOp, place_of: Callable[[Operation], Location] | None = None) -> None:
    """Raise a `CompileError` at the first faulty op: at `place_of` it, or else at its location."""
    _Verifier(place_of).module(module)


class _Verifier:
    def __init__(self, place_of: Callable[[Operation], Location] | None) -> None:
        self._place_of = place_of
        self._symbols: dict[str, Operation] = {}

    @contextmanager
    def _checking(self, op: Operation) -> Iterator[None]:
        try:
            yield
        except VerifyException as fault:
            message = f"'{op.name}': {fault}"
            if self._place_of:
                raise CompileError(message, location=self._place_of(op)) from None
            raise error_at(op, message) from None

    def module(self, module: ModuleOp) -> None:
        with self._checking(module):
            require(len(module.regions) == 1 == len(module.regions[0].blocks), "needs one block")
            if (version := module.attributes.get(header.VERSION)) is not None:
                if not isinstance(version, IntegerAttr):
                    raise VerifyException(f"{header.VERSION} must be an integer, not {version}")
                objection = header.check_version(version.value.data)
                require(not objection, objection or "")
        for op in module.ops:
            with self._checking(op):
                if not isinstance(op, Function | Global):
                    raise VerifyException("only functions and globals stand in a module")
                op.verify_()
                name = op.sym_name.data
                require(self._symbols.setdefault(name, op) is op, f"@{name} is defined twice")
        for op in module.ops:
            if isinstance(op, Function) and op.body.first_block:
                self._function(op)

    def _function(self, function: Function) -> None:
        for block in function.body.blocks:
            with self._checking(block.last_op or function):
                ended = block.last_op and trait_of(block.last_op, IsTerminator)
                require(ended, "a block must end with a terminator")
            for op in block.ops:
                with self._checking(op):
                    self._op(op, function)
        cfg = Cfg(function.body)
        for block in function.body.blocks:
            earlier: set[Operation] = set()
            for op in block.ops:
                with self._checking(op):
                    _dominance(op, block, earlier, cfg)
                earlier.add(op)

    def _op(self, op: Operation, function: Function) -> None:
        require(not op.regions and not isinstance(op, Global), "belongs in the module")
        lowered = isinstance(function, llvm.FuncOp)
        require(
            op.dialect_name() not in ("builtin", *(["mir"] if lowered else ["llvm", "nvvm"])),
            f"cannot stand in a {function.name}",
        )
        op.verify_()
        for target, arguments in edges(op):
            same_types("branch operands", (each.type for each in arguments), target.arg_types)
        if isinstance(op, SymbolUser):
            require(op.symbol in self._symbols, f"@{op.symbol} is not defined")
            op.verify_symbol(self._symbols[op.symbol])


def _dominance(op: Operation, block: Block, earlier: set[Operation], cfg: Cfg) -> None:
    for operand in op.operands:
        owner = operand.owner
        home = owner if isinstance(owner, Block) else owner.parent
        if home is None or home.parent is not block.parent:
            visible = False
        elif home is block:
            visible = not isinstance(operand, OpResult) or owner in earlier
        else:
            visible = block not in cfg or (home in cfg and cfg.dominates(home, block))
        name = f"%{operand.name_hint}" if operand.name_hint else "an operand"
        require(visible, f"the definition of {name} does not dominate this use")
