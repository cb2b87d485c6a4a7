"""Name lookup in one function: its variables, its captures, and what its closures capture."""

import ast
import builtins
from collections.abc import Hashable, Mapping

from tenorite.capture import annotation_scopes
from tenorite.capture.guards import MISSING
from tenorite.errors import CompileError
from tenorite.frontend.core.arguments import apply_annotation
from tenorite.frontend.core.emitter import CaptureBinder, Emitter
from tenorite.frontend.core.values import (
    UNSET,
    Aggregate,
    Dynamic,
    Value,
    items_if_kind,
    kinds_in,
    make_aggregate,
)
from tenorite.frontend.semantics import captures, cells
from tenorite.frontend.syntax.definition import Definition
from tenorite.frontend.syntax.hints import spelling_hint
from tenorite.frontend.visit.cfg_builder import CfgBuilder, unassigned_message
from tenorite.types.aggregates import MAYBE_UNASSIGNED, Captured, Cell, Closure
from tenorite.types.annotations import Pattern


class Scope(CaptureBinder):
    def __init__(self, definition: Definition, e: Emitter, cfg: CfgBuilder, depth: int) -> None:
        self._definition, self._e, self._cfg, self._depth = definition, e, cfg, depth
        self._names = definition.names
        self.annotations: dict[str, Pattern] = {}
        """The annotation of each variable that has one, which converts whatever is assigned."""
        self.unassigned_reads: dict[ast.Name, CompileError | None] = {}
        """The error for each read that no assignment reaches. Another trip may reset it to None."""
        self.overlay: dict[str, Value] = {}
        """The variables of the comprehensions that are being compiled."""
        if self._names.makes_closures:
            e.capture_binder = self

    def enter(self, closure: Value, instance: Hashable) -> None:
        """Bind a closure's captures and allocate the cells. This must precede any assignment."""
        if isinstance(closure, Aggregate) and isinstance(kind := closure.kind, Closure):
            for name, value in zip(kind.captures, closure.items[len(kind.defaults) :], strict=True):
                self._cfg.assign(name, value)
        for name in self._names.cells:
            self._cfg.bind(name, cells.make(self._e, [instance], f".{name}", UNSET))

    def _cell(self, name: str) -> Aggregate | None:
        """Return the cell of a variable that some function declares `nonlocal`, or else None."""
        if name not in (*self._names.cells, *self._names.nonlocals):
            return None
        cell = captures.value_of(self._cfg.read(name) or UNSET)
        if not (isinstance(cell, Aggregate) and isinstance(cell.kind, Cell)):
            raise CompileError(
                f"'{name}' is a variable of the host, so a kernel cannot assign it",
                "write the result to an array argument",
            )
        return cell

    def assign(self, name: str, value: Value) -> None:
        if pattern := self.annotations.get(name):
            value = apply_annotation(self._e, pattern, value, f"'{name}'")
        if cell := self._cell(name):
            cells.write(self._e, cell, value, f"the nonlocal '{name}'")
        else:
            self._cfg.assign(name, value)

    def host(self, name: str) -> object:
        """Return a global, a builtin, or a variable of the host function around this one."""
        function = self._definition.function
        if name in self._definition.uncaptured:
            return annotation_scopes.value_of(function, name)
        if (host := self._e.guards.variable(function, name)) is MISSING:
            candidates = *self.overlay, *self._cfg.variables, *function.__globals__, *dir(builtins)
            raise CompileError(f"name '{name}' is not defined", spelling_hint(name, candidates))
        return host

    def is_local(self, name: str) -> bool:
        return name in self.overlay or self._names.is_local(name)

    def read(self, node: ast.Name) -> Value:
        e, name = self._e, node.id
        if name in self.overlay:
            return self.overlay[name]
        if not self._names.is_local(name):
            return e.lift(self.host(name), name)
        if isinstance(value := self._cfg.read(name), Dynamic):
            self.unassigned_reads[node] = None
            return value
        failure = UnboundLocalError, unassigned_message(name)
        if value is None:
            error = CompileError(unassigned_message(name), "give it a value first")
            self.unassigned_reads.setdefault(node, self._definition.blame(error, node))
            raise e.fail(*failure)
        value = captures.value_of(value)
        if parts := items_if_kind(value, MAYBE_UNASSIGNED):
            is_assigned, value = parts
            e.check(is_assigned, *failure)
        if isinstance(value, Aggregate) and isinstance(value.kind, Cell):
            value = cells.read(e, value, *failure)
        if value is UNSET:  # it is a capture, which a later call may find assigned
            raise e.fail(*failure)
        self.unassigned_reads[node] = None
        return value

    def closure(
        self,
        node: ast.FunctionDef | ast.Lambda,
        defaults: Mapping[str, Value],
        patterns: Mapping[str, Pattern],
    ) -> Aggregate:
        """Make a nested function's value. It holds a comprehension's variables by value, and this
        function's variables by name."""
        used = self._definition.free_names(node)
        by_value = tuple(name for name in used if name in self.overlay)
        by_name = tuple(
            name for name in used if self._names.is_local(name) and name not in by_value
        )
        code = self._definition.nested(node, patterns, by_value + by_name)
        kind = Closure(
            code, tuple(defaults), by_value + by_name, captures_loop_variable=bool(by_value)
        )
        names = (Aggregate((), Captured(name, self._depth)) for name in by_name)
        return make_aggregate(
            (*defaults.values(), *(self.overlay[name] for name in by_value), *names), kind
        )

    def bind(self, value: Value, escapes: bool = False) -> Value:
        return captures.bind(
            value, self._depth, lambda name: self._cfg.capture(name) or UNSET, escapes
        )

    def unbind(self, value: Value) -> Value:
        return captures.unbind(value, self._depth)


def check_outlives_step(value: Value) -> Value:
    """Return a value, after checking that it may outlive one step of a comprehension."""
    if not isinstance(value, Aggregate):
        return value
    if any(isinstance(kind, Closure) and kind.captures_loop_variable for kind in kinds_in(value)):
        raise CompileError(
            "this function outlives the comprehension whose variable it captures",
            "give it the variable as a default, as in `lambda x, i=i: ...`",
        )
    return value
