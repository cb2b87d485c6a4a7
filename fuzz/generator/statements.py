"""Generates random statements, functions and modules.

A variable's prefix says what it holds: `v` and `p` a number that may be reassigned, `k` and `trips`
a loop counter, `t` a tuple, `o` an optional, `a` an array and `f` a function. No two definitions in
a program share a name.
"""

import ast
from collections import Counter
from collections.abc import Callable, Sequence
from random import Random
from types import NoneType

from fuzz import inputs
from fuzz.generator.expressions import (
    OPERATORS,
    Callee,
    Context,
    ExpressionWriter,
    parse_expression,
)
from fuzz.generator.host import random_host_state
from fuzz.generator.text import suite, with_kernel
from fuzz.oracle import require
from fuzz.oracle.arithmetic import FLOATS, HALVES, TYPE_NAMES, source_name
from fuzz.oracle.flow import Suite
from fuzz.oracle.program import Translation
from fuzz.oracle.statements import FunctionRewriter, Loop
from fuzz.oracle.terms import Array, Closure, Maybe, Term, Variables, make_dynamic

_SIZED = [ty for ty in TYPE_NAMES if ty not in (bool, int, float)]


def random_module(random: Random, for_numba: bool = False) -> str:
    context, definitions = Context(random, [], for_numba=for_numba), ""
    context.types += random.sample(context.all_types, random.randint(2, 4))
    if not for_numba and context.chance(0.3):
        context.types.append(random.choice(HALVES))
    if not for_numba and context.chance(0.3):
        context.host = random_host_state(random, context.types, context.literal)
        definitions = context.host.text
        context.translation = Translation(definitions)
    for write in [_write_record] * context.chance(0.25) + [_write_helper] * random.choice(
        [0, 0, 1, 1, 2]
    ):
        definitions += write(context) + "\n"
        context.translation = Translation(definitions)
    return with_kernel(definitions, "\n".join(_Writer(context, {}, None).kernel()))


def _sized_type(context: Context) -> type:
    return context.random.choice(
        [ty for ty in context.types * 9 + context.all_types if ty in _SIZED]
    )


def _write_record(context: Context) -> str:
    context.callees.append(Callee("Record", [object, object], tuple))
    return suite(
        "class Record(NamedTuple)",
        [f"{name}: {source_name(_sized_type(context))}" for name in "xy"],
    )


def _write_helper(context: Context) -> str:
    variables, parameters = {}, []
    for _ in range(context.random.randint(1, 3)):
        name, is_annotated = context.name("p"), context.chance(0.15)
        variables[name] = Term(
            name, _sized_type(context) if is_annotated else context.random.choice(context.types)
        )
        parameters.append(f"{name}: {source_name(variables[name].ty)}" if is_annotated else name)
    parameter_types: list[type] = [object] * len(parameters)
    if context.chance(0.2) and not context.for_numba:
        # Until the helper is called, the identity stands in for its function argument.
        parameters.append(name := context.name("f"))
        variables[name] = ExpressionWriter(context, {}, False).term("lambda p: p")
        parameter_types.append(Closure)
    name, result_type = (
        context.name("helper"),
        context.random.choice([object] * 4 + [tuple, tuple, Maybe]),
    )
    body = _Writer(context, variables, result_type).function()
    context.callees.append(Callee(name, parameter_types, result_type))
    return suite(f"def {name}({', '.join(parameters)})", body)


class _Writer:
    """Writes the body of one function. `result_type` is None for the kernel."""

    def __init__(self, context: Context, variables: Variables, result_type: type | None) -> None:
        self._context, self._result_type, self._choose = context, result_type, context.random.choice
        self._write = ExpressionWriter(context, variables, in_kernel=result_type is None)
        # It is not yet known which variables are assigned only once, so none counts as a constant.
        self._oracle = FunctionRewriter(context.translation.call, Counter())
        self._locals = {name for name in variables if result_type and name.startswith("p")}
        self._output_count = 0

    def kernel(self) -> list[str]:
        write = self._write
        body = [self._apply(self._define("v", write.load(ty))) for ty in self._context.types]
        body += self._block(self._context.random.randint(3, 6), 2, in_loop=False)
        body += [self._output(name) for name, term in write.variables.items() if term.is_assigned]
        return [*body, self._output(write.number(2))]

    def function(self, parameters: Sequence[str] = ()) -> list[str]:
        self._locals = set(parameters) or self._locals
        return [*self._block(self._context.random.randint(0, 2), 1, in_loop=False), self._return()]

    def _apply(self, statement: str) -> str:
        """Have the oracle type-check a statement, and update the variables in scope."""
        self._oracle.loops[:] = [Loop()]
        after = self._oracle.block(ast.parse(statement).body, Suite(), self._write.variables)
        require(after is not None, "nothing could follow")
        self._write.variables = after or {}
        return statement

    def _block(self, length: int, depth: int, in_loop: bool) -> list[str]:
        return [self._statement(depth, in_loop) for _ in range(length)]

    def _nested(self, header: str, depth: int, in_loop: bool, *, first: str = "") -> str:
        with self._write.scope(self._write.variables):
            body = self._block(self._context.random.randint(1, 2), depth - 1, in_loop)
        return suite(header, [first, *body])

    def _statement(self, depth: int, in_loop: bool) -> str:
        write, in_kernel = self._write, self._result_type is None
        definition_weight = (
            1 if depth == 2 else 0.3
        )  # a definition in a nested block is seldom read
        return self._context.pick(
            (
                4 * definition_weight,
                lambda: self._define("v", write.number(self._choose([0, 1, 2, 3]))),
            ),
            (1.2 * definition_weight, lambda: self._define("t", write.pair(1))),
            (1.5 * definition_weight, lambda: self._define("o", write.maybe())),
            (1.2 * definition_weight * in_kernel, lambda: self._define("a", write.array())),
            (0.5 * (depth == 2), self._local_array),
            (0.6 * definition_weight, lambda: self._define_and_call(self._lambda)),
            (0.6 * (depth == 2), lambda: self._define_and_call(self._nested_function)),
            (0.5 * definition_weight, self._annotated_assignment),
            (2 if depth == 2 else 5, self._update),
            (3, self._rebind),
            (3, self._keep_best),
            (1, self._unpack),
            (1.5 * in_kernel, self._store),
            (2 * in_kernel, lambda: self._output(write.number(2))),
            (0.15, lambda: f"assert {write.condition(1)}"),
            (3 * in_loop + 0.4, lambda: self._early_exit(in_loop)),
            (1.5 * depth, lambda: self._if(depth, in_loop)),
            (0.4 * depth, lambda: self._match(depth, in_loop)),
            (0.6 * depth, lambda: self._while(depth, in_loop)),
            (1.6 * depth, lambda: self._for(depth, in_loop)),
            check=self._apply,
        )

    def _define(self, prefix: str, value: str) -> str:
        self._locals.add(name := self._context.name(prefix))
        return f"{name} = {value}"

    def _assignable(self, prefixes: str) -> str:
        """Choose a local variable. Assigning to a captured one would shadow it."""
        names = [name for name in self._write.variables if name in self._locals]
        require(names := [name for name in names if name[0] in prefixes], "nothing to assign")
        return self._choose(names)

    def _local_array(self) -> str:
        array, k, length = self._context.name("a"), self._context.name("k"), self._choose([2, 3, 4])
        with self._write.scope(self._write.variables | {k: Term(k, int)}):
            value = f"{self._write.number(0)} {self._choose(OPERATORS)} {k}"
        allocation = f"{array} = tn.local({length}, {source_name(_sized_type(self._context))})"
        return f"{allocation}\nfor {k} in range(len({array})): {array}[{k}] = {value}"

    def _define_and_call(self, define: Callable[[str], str]) -> str:
        """Define a function and call it, since a function is compiled only where it is called."""
        definition = define(name := self._context.name("f"))
        return f"{definition}\n{self._define('v', f'{name}({self._write.number(1)})')}"

    def _lambda(self, function: str) -> str:
        return f"{function} = {self._write.new_function()}"

    def _nested_function(self, function: str) -> str:
        name = self._context.name("p")
        variables = {name: term for name, term in self._write.variables.items() if term.is_assigned}
        variables[name] = Term(name, self._choose(self._context.types))
        body = _Writer(self._context, variables, object).function([name])
        return suite(f"def {function}({name})", body)

    def _annotated_assignment(self) -> str:
        self._locals.add(name := self._context.name("v"))
        return f"{name}: {source_name(_sized_type(self._context))} = {self._write.number(1)}"

    def _update(self) -> str:
        name, value = self._assignable("vp"), self._write.number(self._choose([1, 2]))
        operator = self._choose(OPERATORS) if self._context.chance(0.6) else ""
        # Most keep their type; the others are promoted where paths join.
        if self._context.chance(0.3):
            value = f"{name} {operator} {value}" if operator else value
            return f"{name} = {source_name(self._write.variables[name].ty)}({value})"
        return f"{name} {operator}= {value}"

    def _rebind(self) -> str:
        write, name = self._write, self._assignable("toa")
        if name.startswith("o"):
            return f"{name} = {write.number(1) if self._context.chance(0.7) else write.maybe()}"
        return f"{name} = {write.pair(1) if name.startswith('t') else write.array()}"

    def _keep_best(self) -> str:
        name, value = self._assignable("o"), self._write.number(1)
        test = f"{name} is None or {value} {self._choose('<>')} {name}"
        return suite(f"if {self._choose([test, self._write.condition(1)])}", [f"{name} = {value}"])

    def _unpack(self) -> str:
        value = self._write.pair(1)
        if self._context.chance(0.5):
            return f"{self._assignable('vp')}, {self._assignable('vp')} = {value}"
        self._locals.update(names := [self._context.name("v"), self._context.name("v")])
        return f"{', '.join(names)} = {value}"

    def _store(self) -> str:
        write = self._write
        target = self._context.pick(
            (1, lambda: write.element(self._choose(self._context.types))),
            (3, lambda: f"{write.variable(Array)}[{write.index(2)}]"),
        )
        operator = self._choose(OPERATORS) if self._context.chance(0.4) else ""
        return f"{target} {operator}= {write.number(2)}"

    def _output(self, value: str) -> str:
        """Write statements that store `value` in an output array, without losing precision."""
        term = self._write.term(value)
        if term.ty is tuple:
            return "\n".join(self._output(f"{value}[{k}]") for k in range(len(term.items)))
        if term.ty is Maybe:
            with self._write.assuming(present := f"{value} is not None", True):
                return suite(f"if {present}", [self._output(value)])
        if term.ty is Array:
            return suite(f"if len({value})", [self._output(f"{value}[-1]")])
        if term.ty is Closure:
            # By now its captures may have other values, and other types.
            return self._context.pick(
                (9, lambda: self._output(f"{value}({self._write.number(0)})")), (1, str)
            )
        if term.ty is NoneType:
            return ""
        self._output_count += 1
        array = "out_f64" if term.ty in FLOATS else "out_i64"
        if term.ty is int and not self._context.for_numba and self._context.chance(0.3):
            value = self._write.low_bits(value)  # which must be right even if it has overflowed
        return f"{array}[row, {self._output_count % inputs.RESULTS}] = {value}"

    def _return(self) -> str:
        if self._result_type is None:
            return "return"
        if self._result_type is Maybe:
            return f"return {self._write.maybe()}"
        return (
            f"return {self._write.pair(1) if self._result_type is tuple else self._write.number(2)}"
        )

    def _early_exit(self, in_loop: bool) -> str:
        is_loop_jump = in_loop and self._context.chance(0.85)
        jump = self._choose(["break", "continue"]) if is_loop_jump else self._return()
        return suite(f"if {self._write.condition(1)}", [jump])

    def _if(self, depth: int, in_loop: bool, word: str = "if") -> str:
        condition = self._write.condition(self._choose([1, 2]))
        with self._write.assuming(condition, True):
            text = self._nested(f"{word} {condition}", depth, in_loop)
        with self._write.assuming(condition, False):
            if self._context.chance(0.15):
                return f"{text}\n{self._if(depth, in_loop, 'elif')}"
            return text + self._else(0.5, depth, in_loop)

    def _else(self, probability: float, depth: int, in_loop: bool) -> str:
        return (
            f"\n{self._nested('else', depth, in_loop)}" if self._context.chance(probability) else ""
        )

    def _match(self, depth: int, in_loop: bool) -> str:
        write, headers = self._write, []
        for _ in range(self._context.random.randint(1, 3)):
            values = self._choose([range(-1, 4), range(4), [-1, 0, 1, 255, 256, 2**31, 2**32 - 1]])
            pattern = " | ".join(
                map(str, self._context.random.sample(values, self._choose([1, 2])))
            )
            guard = f" if {write.condition(1)}" if self._context.chance(0.25) else ""
            headers.append(f"case {pattern}{guard}")
        headers += ["case _"] * self._context.chance(0.5)
        cases = [self._nested(header, depth, in_loop) for header in headers]
        return suite(f"match {self._choose([write.small, write.integer])(1)}", cases)

    def _while(self, depth: int, in_loop: bool) -> str:
        name = self._context.name("trips")
        header = f"while {name} < {self._context.random.randint(1, 5)}"
        header += f" and ({self._write.condition(1)})" if self._context.chance(0.6) else ""
        with self._write.scope(self._write.variables | {name: Term(name, int)}):
            loop = self._nested(header, depth, True, first=f"{name} += 1")
        return f"{name} = 0\n{loop}{self._else(0.3, depth, in_loop)}"

    def _range(self) -> str:
        stop, step = self._write.small(1), self._choose([1, 2, 3])
        bounds = [stop, f"-2, {stop}, {step}", f"{stop}, -3, {-step}", "3"]
        return f"range({self._choose(bounds)})"

    def _sequence(self) -> str:
        write, is_native = self._write, not self._context.for_numba
        text = self._context.pick(
            (3, self._range), (2, write.array), (1.5 * is_native, lambda: write.pair(0))
        )
        return f"reversed({text})" if self._context.chance(0.15) and is_native else text

    def _for(self, depth: int, in_loop: bool) -> str:
        iterable = self._context.pick(
            (6, self._sequence),
            (1, lambda: f"enumerate({self._sequence()})"),
            (1, lambda: f"zip({self._sequence()}, {self._sequence()})"),
        )
        item = self._write.oracle.iteration(parse_expression(iterable)).items[0]
        targets = {
            (name := self._context.name("k")): make_dynamic(name, part)
            for part in item.items or [item]
        }
        with self._write.scope(self._write.variables | targets):
            loop = self._nested(f"for {', '.join(targets)} in {iterable}", depth, True)
        return loop + self._else(0.3, depth, in_loop)
