"""The names of one function: its variables, what it captures, and what its closures capture."""

import ast
import builtins
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

from tenorite.errors import CompileError
from tenorite.frontend import cells
from tenorite.frontend.arguments import annotated
from tenorite.frontend.definition import Definition
from tenorite.frontend.emitter import Emitter, Lender, literal
from tenorite.frontend.flow import Flow, unassigned
from tenorite.frontend.names import free_names
from tenorite.frontend.observations import MISSING
from tenorite.frontend.values import UNSET, Tuple, Value
from tenorite.frontend.wording import suggestion
from tenorite.lang.annotations import Pattern
from tenorite.lang.kinds import Cell, Closure
from tenorite.lang.types import Static


class _Itself(NamedTuple):
    """Stands among a closure's captures for that closure, which cannot hold itself."""

    code: Hashable


class Scope(Lender):
    def __init__(self, definition: Definition, e: Emitter, flow: Flow, depth: int) -> None:
        self._definition, self._e, self._flow, self._depth = definition, e, flow, depth
        self._names = definition.names
        self.pins: dict[str, Pattern] = {}
        """The annotations of variables."""
        self.unassigned: dict[ast.Name, CompileError | None] = {}
        """For each read, its error while no assignment has reached it on any trip of a loop."""
        self.overlay: dict[str, Value] = {}
        """The variables of the comprehensions that are being compiled."""
        if self._names.makes_closures:
            e.lender = self

    def enter(self, closure: Value, specialisation: Hashable) -> None:
        """Take a closure's captures, and make the cells. It comes before any assignment."""
        if isinstance(closure, Tuple) and isinstance(kind := closure.kind, Closure):
            for name, value in zip(kind.captures, closure.items[len(kind.defaults) :], strict=True):
                self._flow.assign(name, _tied(value, closure, kind.code))
        for name in self._names.cells:
            empty = Tuple((Static(False), UNSET))
            self._flow.hold(name, cells.make(self._e, specialisation, f".{name}", empty))

    def _cell(self, name: str) -> Tuple | None:
        if name not in (*self._names.cells, *self._names.nonlocals):
            return None
        cell = self._flow.read(name)
        if not (isinstance(cell, Tuple) and isinstance(cell.kind, Cell)):
            raise CompileError(
                f"'{name}' is a variable of the host, so a kernel cannot assign it",
                "write the result to an array argument",
            )
        return cell

    def assign(self, name: str, value: Value) -> None:
        if pattern := self.pins.get(name):
            value = annotated(self._e, pattern, value, f"'{name}'")
        if cell := self._cell(name):
            cells.write(self._e, cell, Tuple((Static(True), value)), f"the nonlocal '{name}'")
        else:
            self._flow.assign(name, value)

    def host(self, name: str) -> object:
        """A global, a builtin, or a variable of the host function around this one."""
        function = self._definition.function
        if (host := self._e.observed.variable(function, name)) is MISSING:
            known = *self.overlay, *self._flow.variables, *function.__globals__, *dir(builtins)
            raise CompileError(f"name '{name}' is not defined", suggestion(name, known))
        return host

    def is_local(self, name: str) -> bool:
        return name in self.overlay or self._names.is_local(name)

    def read(self, node: ast.Name) -> Value:
        e, name = self._e, node.id
        if name in self.overlay:
            return self.overlay[name]
        if not self._names.is_local(name):
            return e.lift(self.host(name), name)
        value = self._flow.read(name)
        if isinstance(value, Tuple) and isinstance(value.kind, Cell):
            content = cells.read(e, value)
            assert isinstance(content, Tuple)
            is_set, value = content.items
            e.check(is_set, UnboundLocalError, unassigned(literal(name)))
        if value is None or value is UNSET:
            error = CompileError(unassigned(name), "give it a value first")
            self.unassigned.setdefault(node, self._definition.blame(error, node))
            raise e.fail(UnboundLocalError, unassigned(literal(name)))
        self.unassigned[node] = None
        return value

    def closure(
        self,
        node: ast.FunctionDef | ast.Lambda,
        defaults: Mapping[str, Value],
        patterns: Mapping[str, Pattern],
    ) -> Tuple:
        used = free_names(node)
        held = tuple(name for name in used if name in self.overlay)
        variables = tuple(name for name in used if self._names.is_local(name) and name not in held)
        code = self._definition.nested(node, patterns, held + variables)
        frame = self._depth if variables else None
        kind = Closure(code, tuple(defaults), held, frame, variables, fleeting=bool(held))
        return Tuple((*defaults.values(), *(self.overlay[name] for name in held)), kind)

    def lend(self, value: Value, keep: bool = True, around: tuple[Hashable, ...] = ()) -> Value:
        """Unless this function is to `keep` them, its closures take the variables for good."""
        if not isinstance(value, Tuple):
            return value
        kind = value.kind
        if not (isinstance(kind, Closure) and kind.frame == self._depth and not kind.lent):
            return value.map(lambda item: self.lend(item, keep, around))
        if kind.code in around:
            return Static(_Itself(kind.code))
        captured = (self._flow.read(name) or UNSET for name in kind.variables)
        items = [self.lend(each, keep, around) for each in value.items]
        items += (self.lend(each, keep, (*around, kind.code)) for each in captured)
        kind = replace(kind, captures=kind.captures + kind.variables, lent=keep)
        return Tuple(tuple(items), kind if keep else replace(kind, frame=None, variables=()))

    def reclaim(self, value: Value) -> Value:
        if not isinstance(value, Tuple):
            return value
        if isinstance(kind := value.kind, Closure) and kind.frame == self._depth and kind.lent:
            own = len(kind.captures) - len(kind.variables)
            kind = replace(kind, captures=kind.captures[:own], lent=False)
            value = Tuple(value.items[: len(kind.defaults) + own], kind)
        return value.map(self.reclaim)


def _tied(value: Value, closure: Tuple, code: Hashable) -> Value:
    """A capture, with the closure put wherever it stands for itself."""
    if isinstance(value, Static):
        return closure if isinstance(value.value, _Itself) and value.value.code == code else value
    if not isinstance(value, Tuple) or (
        isinstance(value.kind, Closure) and value.kind.code == code
    ):
        return value
    return value.map(lambda item: _tied(item, closure, code))
