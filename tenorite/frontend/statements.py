"""Walks statements."""

import ast
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

from tenorite import abi
from tenorite.dialects import mir
from tenorite.dialects.builder import attribute, named_block
from tenorite.errors import CompileError
from tenorite.frontend import indexing, operators
from tenorite.frontend.definition import Definition
from tenorite.frontend.emitter import DeadEnd, Emitter, literal
from tenorite.frontend.expressions import Branches, Expressions, symbol_of
from tenorite.frontend.flow import Flow, Path, Variables
from tenorite.frontend.iteration import Iteration
from tenorite.frontend.unsupported import unsupported
from tenorite.frontend.values import (
    NONE,
    Runtime,
    Tuple,
    Value,
    constant,
    type_of,
    unsuited,
)
from tenorite.lang.annotations import pattern_of
from tenorite.lang.control import unchecked
from tenorite.lang.types import INT, Static

MAX_UNROLLED = 1 << 14
"""Copies of loop bodies in one function."""

_BODY = ("body", "done")


@dataclass(frozen=True)
class Return:
    path: Path
    value: Value
    node: ast.stmt


@dataclass
class _Exits:
    breaks: list[Path] = field(default_factory=list)
    continues: list[Path] = field(default_factory=list)


class Statements:
    def __init__(
        self, definition: Definition, e: Emitter, flow: Flow, expressions: Expressions
    ) -> None:
        self._definition, self._e, self._flow, self._expressions = definition, e, flow, expressions
        self._evaluate = expressions.evaluate
        self._loops: list[_Exits] = []
        self._settled: dict[tuple[ast.stmt, frozenset[object]], Variables] = {}
        self._unrolled = 0
        self.returns: list[Return] = []

    def block(self, body: Sequence[ast.stmt]) -> None:
        e = self._e
        outer = e.location
        for node in body:
            if not self._flow.reachable:
                break
            e.location = self._definition.location(node)
            try:
                if (rule := self._RULES.get(type(node))) is None:
                    raise unsupported(node)
                rule(self, node)
            except DeadEnd:
                self._flow.reachable = False
            except CompileError as error:
                raise self._definition.blame(error, node) from error.__cause__
        e.location = outer

    def _expression(self, node: ast.Expr) -> None:
        self._evaluate(node.value)

    def _pass(self, node: ast.Pass) -> None:
        """Nothing to emit."""

    def _assign(self, node: ast.Assign) -> None:
        value = self._evaluate(node.value)
        for target in node.targets:
            self._bind(target, value)

    def _annotated(self, node: ast.AnnAssign) -> None:
        if isinstance(node.target, ast.Name):
            spelling = node.annotation
            if isinstance(spelling, ast.Constant) and isinstance(spelling.value, str):
                raise CompileError("a variable's annotation cannot be a string", "drop the quotes")
            pattern = pattern_of(constant(self._evaluate(spelling), "an annotation"))
            self._expressions.pins[node.target.id] = pattern
        if node.value:
            self._bind(node.target, self._evaluate(node.value))

    def _bind(self, target: ast.expr, value: Value) -> None:
        e = self._e
        outer, e.location = e.location, self._definition.location(target)
        try:
            if isinstance(target, ast.Name):
                _label(value, target.id)
                self._expressions.assign(target.id, value)
            elif isinstance(target, ast.Tuple | ast.List):
                self._unpack(target.elts, value)
            elif isinstance(target, ast.Subscript):
                array = indexing.assignable(self._evaluate(target.value))
                positions = indexing.locate(e, array, self._evaluate(target.slice))
                indexing.write(e, array, positions, indexing.one_element(value))
            elif not (
                isinstance(target, ast.Attribute)
                and e.extension.set_field(e, self._evaluate(target.value), target.attr, value)
            ):
                raise unsupported(target)
        except CompileError as error:
            raise self._definition.blame(error, target) from error.__cause__
        e.location = outer

    def _unpack(self, targets: Sequence[ast.expr], value: Value) -> None:
        if (found := indexing.items(self._e, value)) is None:
            raise unsuited(value, "only a tuple or a vector can be unpacked, not {}")
        parts = list(found)
        for at, target in enumerate(targets):
            if isinstance(target, ast.Starred) and (spare := len(parts) - len(targets) + 1) >= 0:
                parts[at : at + spare] = [Tuple(tuple(parts[at : at + spare]))]
        if len(parts) != len(targets):
            raise CompileError(f"cannot unpack {len(found)} values into {len(targets)} targets")
        for target, part in zip(targets, parts, strict=True):
            self._bind(target.value if isinstance(target, ast.Starred) else target, part)

    def _augmented(self, node: ast.AugAssign) -> None:
        e, target, symbol = self._e, node.target, symbol_of(node.op)
        if isinstance(target, ast.Subscript):
            array = indexing.assignable(self._evaluate(target.value))
            positions = indexing.locate(e, array, self._evaluate(target.slice))
            old = indexing.read(e, array, positions)
            new = operators.binary(e, symbol, old, self._evaluate(node.value))
            indexing.write(e, array, positions, indexing.one_element(new))
        else:
            before = self._evaluate(target)
            self._bind(target, operators.binary(e, symbol, before, self._evaluate(node.value)))

    def _if(self, node: ast.If) -> None:
        ends: list[Path] = []
        branches = self._expressions.test(node.test)
        for paths, body, name in zip(
            branches, (node.body, node.orelse), ("then", "else"), strict=True
        ):
            if not body:
                ends += paths
            elif self._flow.join(paths, name):
                self.block(body)
                ends += self._flow.leave()
        self._flow.join(ends, "endif", self._definition.names.live_after[node])

    def _while(self, node: ast.While) -> None:
        self._loop(node, "while", lambda: self._expressions.test(node.test, _BODY))

    def _for(self, node: ast.For) -> None:
        e, flow, iteration = self._e, self._flow, self._expressions.iterate(node.iter)
        if iteration.unrolled:
            self._unroll(node, iteration)
            return
        # The counters have slots of their own, so the body may assign to the loop's variable.
        slots = f"for.{node.lineno}"
        flow.store(
            slots, start := e.runtime(Tuple(tuple(each.start for each in iteration.counters)))
        )

        def positions() -> Sequence[Value]:
            loaded = flow.load(slots, type_of(start))
            assert isinstance(loaded, Tuple)
            return loaded.items

        def advance() -> None:
            moved = (
                e.op(mir.AddOp if each.stop is None else mir.AdvanceOp, INT, at, each.step)
                for each, at in zip(iteration.counters, positions(), strict=True)
            )
            flow.store(slots, Tuple(tuple(moved)))

        self._loop(
            node,
            "for",
            test=lambda: flow.fork(iteration.has_item(e, positions()), _BODY),
            begin=lambda: self._bind_item(node.target, iteration, positions()),
            advance=advance,
        )

    def _loop(
        self,
        node: ast.While | ast.For,
        name: str,
        test: Callable[[], Branches],
        begin: Callable[[], None] = lambda: None,
        advance: Callable[[], None] = lambda: None,
    ) -> None:
        """Compile the loop for the types at its head; again, if the body widens any of them."""
        flow, live = self._flow, self._definition.names.live_at_head[node]
        (entry,) = flow.leave()
        variables = flow.merge([entry.variables], live)
        # Remembering the result keeps nested loops from doubling the work at each level.
        own = self._definition.names.mentioned(node)
        key = node, frozenset(flow.merge([variables], own).items())
        variables |= self._settled.get(key, {})
        mark, returns, unrolled = flow.mark(), len(self.returns), self._unrolled
        while True:
            head = Path(named_block(name), variables)
            flow.resume(Path(head.block, dict(variables)))
            inside, done = test()
            breaks: list[Path] = []
            if flow.join(inside, "body") and self._trip(node, begin, breaks):
                advance()
            back = flow.leave()
            variables = flow.merge([head.variables, *(each.variables for each in back)], live)
            if variables == head.variables:
                break
            flow.discard_since(mark)
            del self.returns[returns:]
            self._unrolled = unrolled
        self._settled[key] = flow.merge([variables], own)
        for path in (*back, entry):
            flow.jump(path, head)
        self._leave_loop(node, done, breaks)

    def _trip(
        self, node: ast.While | ast.For, begin: Callable[[], None], breaks: list[Path]
    ) -> bool:
        """Compile the body once. False if no path goes round again."""
        self._loops.append(exits := _Exits(breaks))
        try:
            begin()
        except DeadEnd:
            self._flow.reachable = False
        self.block(node.body)
        self._loops.pop()
        live = self._definition.names.live_at_head[node]
        return self._flow.join([*exits.continues, *self._flow.leave()], "next", live)

    def _unroll(self, node: ast.For, iteration: Iteration) -> None:
        e, flow = self._e, self._flow
        if (trips := iteration.most_trips(MAX_UNROLLED + 1)) is None:
            raise CompileError(
                "only a loop whose length is known at compile time can be unrolled",
                "make its bounds constants",
            )
        self._unrolled += trips
        if self._unrolled > MAX_UNROLLED:
            raise CompileError(
                f"a function unrolls at most {MAX_UNROLLED} trips", "use a plain loop"
            )
        done: list[Path] = []
        breaks: list[Path] = []
        for trip in range(trips):
            at = [each.at(e, Static(trip)) for each in iteration.counters]
            inside, ended = flow.fork(iteration.has_item(e, at), _BODY)
            done += ended
            begin = partial(self._bind_item, node.target, iteration, at)
            if not (flow.join(inside, "body") and self._trip(node, begin, breaks)):
                break
        self._leave_loop(node, [*done, *flow.leave()], breaks)

    def _bind_item(self, target: ast.expr, iteration: Iteration, at: Sequence[Value]) -> None:
        self._bind(target, iteration.item(at))

    def _leave_loop(self, node: ast.While | ast.For, done: list[Path], breaks: list[Path]) -> None:
        names = self._definition.names
        if node.orelse and self._flow.join(done, "else", names.live_at_head[node]):
            self.block(node.orelse)
            done = self._flow.leave()
        self._flow.join([*done, *breaks], "endloop", names.live_after[node])

    def _break(self, node: ast.Break) -> None:
        self._loops[-1].breaks += self._flow.leave()

    def _continue(self, node: ast.Continue) -> None:
        self._loops[-1].continues += self._flow.leave()

    def _return(self, node: ast.Return) -> None:
        value = self._evaluate(node.value) if node.value else NONE
        self.returns += (Return(path, value, node) for path in self._flow.leave())

    def _with(self, node: ast.With) -> None:
        for item in node.items:
            call = item.context_expr
            plain = isinstance(call, ast.Call) and not (
                call.args or call.keywords or item.optional_vars
            )
            if not (
                isinstance(call, ast.Call)
                and plain
                and self._evaluate(call.func) == Static(unchecked)
            ):
                raise CompileError("the only `with` in a kernel is `with tn.unchecked():`")
        checked, self._e.checked = self._e.checked, False
        self.block(node.body)
        self._e.checked = checked

    def _assert(self, node: ast.Assert) -> None:
        if not self._e.checked:
            return
        holds, fails = self._expressions.test(node.test, ("holds", "fails"))
        if self._flow.join(fails, "fails"):
            with contextlib.suppress(DeadEnd):  # the message itself may raise
                message = self._message(node.msg) if node.msg else ast.unparse(node.test)
                self._e.fail(AssertionError, literal(message))
            self._flow.reachable = False
        self._flow.join(holds, "holds")

    def _raise(self, node: ast.Raise) -> None:
        call = node.exc if isinstance(node.exc, ast.Call) else None
        raised, args = (call.func, call.args) if call else (node.exc, [])
        given = constant(self._evaluate(raised), "the exception") if raised else None
        kind = abi.exception_named(getattr(given, "__name__", ""))
        if kind is not given or kind is None or len(args) > 1 or (call and call.keywords):
            raise CompileError("a kernel raises only built-in exceptions, with at most a message")
        raise self._e.fail(kind, literal(self._message(args[0])) if args else "")

    def _message(self, node: ast.expr) -> str:
        if not isinstance(text := constant(self._evaluate(node), "the message"), str):
            raise CompileError("the message must be a string")
        return text.encode(errors="backslashreplace").decode()

    _RULES: ClassVar[dict[type[ast.stmt], Callable[["Statements", Any], None]]] = {
        ast.Expr: _expression,
        ast.Pass: _pass,
        ast.Assign: _assign,
        ast.AnnAssign: _annotated,
        ast.AugAssign: _augmented,
        ast.If: _if,
        ast.While: _while,
        ast.For: _for,
        ast.Break: _break,
        ast.Continue: _continue,
        ast.Return: _return,
        ast.With: _with,
        ast.Assert: _assert,
        ast.Raise: _raise,
    }


def _label(value: Value, name: str) -> None:
    """A new shared or local array takes the name of the first variable that holds it."""
    if isinstance(value, Runtime) and isinstance(op := value.ssa.owner, mir.AllocOp):
        if not op.label.data:
            op.properties["label"] = attribute(name)
