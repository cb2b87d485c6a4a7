"""Generates random expressions over the variables that are in scope."""

import ast
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from random import Random
from typing import NamedTuple

from fuzz import inputs
from fuzz.generator.host import TABLE_LENGTH, HostState
from fuzz.oracle import Unspecified, require
from fuzz.oracle.arithmetic import HALVES, INTEGERS, TYPE_NAMES, source_name
from fuzz.oracle.expressions import ExpressionRewriter
from fuzz.oracle.program import Translation
from fuzz.oracle.terms import Array, Closure, Maybe, Term, Variables

OPERATORS = "+ + - - * * / // // // % % & | ^ << >>".split()
_COMPARISONS = "== != < <= > >=".split()
_IS = ["is", "is not", "is not"]
_FUNCTIONS = (
    "- - - + ~ ~ abs abs round math.floor math.ceil math.trunc math.sqrt math.fabs math.isnan "
    "math.isinf math.isfinite math.isqrt tn.popcount tn.clz"
).split()

Choice = tuple[float, Callable[[], str]]
"""A weight, and a function that writes some source text."""


class Callee(NamedTuple):
    """A helper function or record class that the program has defined."""

    name: str
    parameter_types: list[type]
    result_type: type
    """The type of the result: `tuple`, `Maybe`, or `object` for any number."""


@dataclass
class Context:
    """The random generator and other state that all the functions of one program share."""

    random: Random
    types: list[type]
    """The program's number types. There are only a few, so that the same ones meet often."""
    callees: list[Callee] = field(default_factory=list)
    translation: Translation = field(default_factory=lambda: Translation(""))
    for_numba: bool = False
    """Whether to leave out what numba cannot compile."""
    host: HostState = field(default_factory=HostState)
    _numbers: Iterator[int] = field(default_factory=count)

    @property
    def all_types(self) -> list[type]:
        return [ty for ty in TYPE_NAMES if not (self.for_numba and ty in HALVES)]

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def literal(self, ty: type) -> str:
        value = inputs.random_number(self.random, ty)
        text = repr(value) if math.isfinite(value) else re.sub("(?=inf|nan)", "math.", repr(value))
        return text if ty in (bool, int, float) else f"{source_name(ty)}({text})"

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def pick(self, *choices: Choice, check: Callable[[str], object] = str) -> str:
        """Make a weighted choice, and retry if it or `check` raises `Unspecified`."""
        weights, writers = zip(*choices, strict=True)
        for _ in range(8):
            try:
                check(text := self.random.choices(writers, weights)[0]())
            except Unspecified:
                continue
            return str(text)
        raise Unspecified("no choice is allowed")


class ExpressionWriter:
    """Writes expressions. Most methods return source text of the kind that they are named for.

    `depth` limits how deeply the expression nests.
    """

    def __init__(self, context: Context, variables: Variables, in_kernel: bool) -> None:
        self.context, self.variables, self.in_kernel = context, variables, in_kernel
        self._choose = context.random.choice

    @property
    def oracle(self) -> ExpressionRewriter:
        return ExpressionRewriter(self.variables, self.context.translation.call)

    def term(self, text: str) -> Term:
        return self.oracle.term(parse_expression(text))

    @contextmanager
    def scope(self, variables: Variables) -> Iterator[None]:
        """Use a copy of `variables` as the scope, inside a `with` block."""
        outer, self.variables = self.variables, dict(variables)
        try:
            yield
        finally:
            self.variables = outer

    def variable(self, *types: type) -> str:
        """Choose a variable of one of the types. Now and then it may be an unassigned one."""
        allow_unassigned = self.context.chance(0.04)
        names = [
            name
            for name, term in self.variables.items()
            if term.ty in types and (term.is_assigned or allow_unassigned)
        ]
        require(names, "no such variable")
        return self._choose(names)

    def has(self, ty: type) -> bool:
        return any(term.ty is ty and term.is_assigned for term in self.variables.values())

    def number(self, depth: int) -> str:
        def part() -> str:
            return self.number(depth - 1 - self.context.chance(0.3))

        def parts(length: int) -> str:
            return ", ".join(part() for _ in range(length))

        choose, is_native, host = self._choose, not self.context.for_numba, self.context.host
        functions = [name for name in _FUNCTIONS if is_native or name != "math.isqrt"]
        leaves: list[Choice] = [
            (6, lambda: self.variable(*TYPE_NAMES)),
            (2, self.literal),
            (2 * bool(host.text), lambda: choose(host.numbers)),
            (2 * bool(host.text), lambda: f"{choose(host.tables)}[{self.index(TABLE_LENGTH)}]"),
            (self.in_kernel, lambda: self.load(choose(self.context.types))),
            (2 * self.has(tuple), self._item),
            (2 * self.has(Array), lambda: f"{self.variable(Array)}[{self.index(2)}]"),
            (0.3 * self.has(Array), lambda: f"len({self.variable(Array)})"),
        ]
        compounds: list[Choice] = [
            (16, lambda: f"{part()} {choose(OPERATORS)} {part()}"),
            (1, lambda: f"{part()} ** {choose(['2', '3', '5', self.small(depth - 1)])}"),
            (4, lambda: f"{choose(functions)}({part()})"),
            (is_native, lambda: self.low_bits(self.integer(depth - 1))),
            (0.3, lambda: f"math.fmod({parts(2)})"),
            (3, lambda: f"{source_name(choose(self.context.all_types))}({part()})"),
            (2, lambda: f"{choose(['min', 'max'])}({parts(choose([2, 2, 3]))})"),
            (2, lambda: self.condition(depth)),
            (1.5, lambda: f"{part()} {choose(['and', 'or'])} {part()}"),
            (1.5 + 3 * self.has(Maybe), lambda: self._conditional(part, part)),
            (0.7 * is_native, lambda: f"({parts(3)})[{self.index(3)}]"),
            (
                1.3 * is_native,
                lambda: self._generator(choose("sum sum min max any all".split()), depth),
            ),
            (5, lambda: self.call(object, depth)),
            (8 * self.has(Closure), lambda: f"{self.variable(Closure)}({part()})"),
        ]
        choices = compounds if depth > 0 else leaves
        chosen = self.context.pick(
            *choices, check=lambda text: self.oracle.number(parse_expression(text))
        )
        return f"({chosen})"

    def literal(self) -> str:
        if not self.context.for_numba and self.context.chance(0.01):
            return str(self._choose([2**63, 2**63 + 1, 2**64 - 1, 0x9E3779B97F4A7C15]))
        return self.context.literal(self._choose([int, int, int, float, *self.context.types]))

    def low_bits(self, value: str) -> str:
        templates = (
            "({}) & 255",
            "({}) % 2**32",
            "tn.i64({})",
            "tn.u16({})",
            "({}) >> 7 & 2**40 - 1",
        )
        return self._choose(templates).format(value)

    def element(self, ty: type) -> str:
        return f"{_input_name(ty)}[row, {self.index(inputs.COLUMNS)}]"

    def load(self, ty: type) -> str:
        element = self.element(ty)
        return f"{TYPE_NAMES[ty]}({element})" if ty in (int, float) else element

    def integer(self, depth: int) -> str:
        text = self.number(depth)
        return text if self.term(text).ty in INTEGERS else f"int({text})"

    def small(self, depth: int) -> str:
        """Write an integer from 0 to 4."""
        return f"({self.integer(depth)} % {self.context.random.randint(2, 5)})"

    def index(self, length: int) -> str:
        if not self.variables or self.context.chance(0.6):
            return str(self.context.random.randrange(-length, length))
        if self.context.chance(0.15):
            return self.integer(0)  # often out of bounds
        return f"{self.integer(0)} % {self._choose([length, -length])}"

    def condition(self, depth: int) -> str:
        def part() -> str:
            return self.number(depth - 1)

        def link() -> str:
            return f" {self._choose(_COMPARISONS)} {part()}"

        def both() -> str:
            first, word = self.condition(depth - 1), self._choose(["and", "or"])
            with self.assuming(first, word == "and"):
                return f"({first}) {word} ({self.condition(depth - 1)})"

        return self.context.pick(
            (6, lambda: part() + link()),
            (1, lambda: part() + link() + link()),
            (1, part),
            (0.5, lambda: f"{part()} {self._choose(['in', 'not in'])} ({part()}, {part()})"),
            (depth > 0, lambda: f"not ({self.condition(depth - 1)})"),
            (2 * (depth > 0), both),
            (8 * self.has(Maybe), lambda: f"{self.variable(Maybe)} {self._choose(_IS)} None"),
            check=lambda text: self.oracle.test(parse_expression(text)),
        )

    @contextmanager
    def assuming(self, condition: str, outcome: bool) -> Iterator[None]:
        """Narrow the variables, inside a `with` block, as if `condition` gave `outcome`."""
        with self.scope(self.oracle.assuming(parse_expression(condition), outcome).variables):
            yield

    def _conditional(self, first: Callable[[], str], second: Callable[[], str]) -> str:
        condition = self.condition(1)
        with self.assuming(condition, True):
            a = first()
        with self.assuming(condition, False):
            return f"({a}) if {condition} else ({second()})"

    def _item(self) -> str:
        aggregate = self.variables[name := self.variable(tuple)]
        if aggregate.fields and self.context.chance(0.7):
            return f"{name}.{self._choose(aggregate.fields)}"
        if self.context.for_numba:  # for a run-time index, numba needs items of one type
            return f"{name}[{self._choose([0, 1])}]"
        return f"{name}[{self.index(len(aggregate.items))}]"

    def _generator(self, function: str, depth: int) -> str:
        name = self.context.name("k")
        iterable = self.context.pick(
            (2, lambda: f"range({self._choose([2, 3])})"),
            (2, lambda: self.pair(0)),
            (1, lambda: f"range({self.small(0)} + {self._choose([0, 1, 1])})"),
            (1, self.array),
        )
        item = self.oracle.iteration(parse_expression(iterable)).items[0]
        with self.scope(self.variables | {name: Term(name, item.ty)}):
            value = f"{name} {self._choose(OPERATORS + _COMPARISONS)} {self.number(depth - 1)}"
            filter_text = f" if {self.condition(1)}" if self.context.chance(0.2) else ""
        return f"{function}({value} for {name} in {iterable}{filter_text})"

    def call(self, result_type: type, depth: int) -> str:
        callees = [callee for callee in self.context.callees if callee.result_type is result_type]
        require(callees, "no such helper")
        chosen = self._choose(callees)
        arguments = (
            self.function() if ty is Closure else self.number(depth - 2)
            for ty in chosen.parameter_types
        )
        return f"{chosen.name}({', '.join(arguments)})"

    def function(self) -> str:
        """Write an expression for a function of one number."""
        if self.has(Closure) and self.context.chance(0.5):
            return self.variable(Closure)
        return self.new_function()

    def new_function(self) -> str:
        name = self.context.name("p")
        with self.scope(self.variables | {name: Term(name, self._choose(self.context.types))}):
            return f"lambda {name}: {name} {self._choose(OPERATORS)} {self.number(1)}"

    def pair(self, depth: int) -> str:
        """Write a tuple of two numbers."""

        def two() -> str:
            return f"({self.number(depth)}, {self.number(depth)})"

        return self.context.pick(
            (2, two),
            (depth, lambda: f"divmod{two()}"),
            (depth, lambda: f"({self._conditional(two, two)})"),
            (depth * (not self.context.for_numba), lambda: self._generator("tuple", depth)),
            (8 * depth, lambda: self.call(tuple, 2)),
            (2, lambda: self.variable(tuple)),
            check=lambda text: require(len(self.term(text).items) == 2, "not two"),
        )

    def maybe(self) -> str:
        return self.context.pick(
            (2, lambda: "None"),
            (2, lambda: self._conditional(lambda: self.number(1), lambda: "None")),
            (6, lambda: self.call(Maybe, 2)),
        )

    def array(self) -> str:
        """Write a row of an argument, a variable that holds an array, or a slice of either."""
        start, stop = (self._choose(["", "", self.index(5), self.integer(0)]) for _ in range(2))
        step = self._choose(["", "", "", "-1", "2", "-2", f"int{self.small(0)} - 2 or 1"])
        bounds, argument = f"{start}:{stop}:{step}", _input_name(self._choose(self.context.types))
        return self.context.pick(
            (self.in_kernel, lambda: f"{argument}[row]"),
            (3 * self.in_kernel, lambda: f"{argument}[row, {bounds}]"),
            (2, lambda: self.variable(Array)),
            (2, lambda: f"{self.variable(Array)}[{bounds}]"),
        )


def parse_expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _input_name(ty: type) -> str:
    return "in_" + {int: "i64", float: "f64"}.get(ty, TYPE_NAMES[ty])
