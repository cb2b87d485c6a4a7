"""Random expressions, over the variables that a function has at some point."""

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
from fuzz.oracle.arithmetic import HALVES, INTEGERS, NAMES, spelling
from fuzz.oracle.expressions import Expressions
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
"""A weight, and a way to write some text."""


class Callee(NamedTuple):
    name: str
    takes: list[type]
    gives: type
    """`tuple`, `Maybe`, or `object` for any number."""


@dataclass
class Dice:
    """What all the functions of one program share."""

    random: Random
    kinds: list[type]
    """A few types to a program, so that the same ones meet often."""
    callees: list[Callee] = field(default_factory=list)
    translation: Translation = field(default_factory=lambda: Translation(""))
    for_numba: bool = False
    """Leave out what numba cannot compile."""
    host: HostState = field(default_factory=HostState)
    _numbers: Iterator[int] = field(default_factory=count)

    @property
    def known(self) -> list[type]:
        return [kind for kind in NAMES if not (self.for_numba and kind in HALVES)]

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def literal(self, kind: type) -> str:
        value = inputs.number(self.random, kind)
        text = repr(value) if math.isfinite(value) else re.sub("(?=inf|nan)", "math.", repr(value))
        return text if kind in (bool, int, float) else f"{spelling(kind)}({text})"

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def pick(self, *choices: Choice, check: Callable[[str], object] = str) -> str:
        """Follow one of the choices, and another if it or `check` finds that it is not allowed."""
        weights, makers = zip(*choices, strict=True)
        for _ in range(8):
            try:
                check(text := self.random.choices(makers, weights)[0]())
            except Unspecified:
                continue
            return str(text)
        raise Unspecified("no choice is allowed")


class ExpressionWriter:
    def __init__(self, dice: Dice, variables: Variables, in_kernel: bool) -> None:
        self.dice, self.variables, self.in_kernel = dice, variables, in_kernel
        self._choose = dice.random.choice

    @property
    def oracle(self) -> Expressions:
        return Expressions(self.variables, self.dice.translation.call)

    def term(self, text: str) -> Term:
        return self.oracle.term(parsed(text))

    @contextmanager
    def having(self, variables: Variables) -> Iterator[None]:
        outer, self.variables = self.variables, dict(variables)
        try:
            yield
        finally:
            self.variables = outer

    def variable(self, *kinds: type) -> str:
        """Now and then, one that may be unassigned."""
        rash = self.dice.chance(0.04)
        names = [
            name
            for name, term in self.variables.items()
            if term.kind in kinds and (term.certain or rash)
        ]
        require(names, "no such variable")
        return self._choose(names)

    def has(self, kind: type) -> bool:
        return any(term.kind is kind and term.certain for term in self.variables.values())

    def number(self, depth: int) -> str:
        def part() -> str:
            return self.number(depth - 1 - self.dice.chance(0.3))

        def parts(length: int) -> str:
            return ", ".join(part() for _ in range(length))

        choose, is_ours, host = self._choose, not self.dice.for_numba, self.dice.host
        functions = [each for each in _FUNCTIONS if is_ours or each != "math.isqrt"]
        leaves: list[Choice] = [
            (6, lambda: self.variable(*NAMES)),
            (2, self.literal),
            (2 * bool(host.text), lambda: choose(host.numbers)),
            (2 * bool(host.text), lambda: f"{choose(host.tables)}[{self.index(TABLE_LENGTH)}]"),
            (self.in_kernel, lambda: self.load(choose(self.dice.kinds))),
            (2 * self.has(tuple), self._item),
            (2 * self.has(Array), lambda: f"{self.variable(Array)}[{self.index(2)}]"),
            (0.3 * self.has(Array), lambda: f"len({self.variable(Array)})"),
        ]
        forms: list[Choice] = [
            (16, lambda: f"{part()} {choose(OPERATORS)} {part()}"),
            (1, lambda: f"{part()} ** {choose(['2', '3', '5', self.small(depth - 1)])}"),
            (4, lambda: f"{choose(functions)}({part()})"),
            (is_ours, lambda: self.low_bits(self.integer(depth - 1))),
            (0.3, lambda: f"math.fmod({parts(2)})"),
            (3, lambda: f"{spelling(choose(self.dice.known))}({part()})"),
            (2, lambda: f"{choose(['min', 'max'])}({parts(choose([2, 2, 3]))})"),
            (2, lambda: self.condition(depth)),
            (1.5, lambda: f"{part()} {choose(['and', 'or'])} {part()}"),
            (1.5 + 3 * self.has(Maybe), lambda: self._either(part, part)),
            (0.7 * is_ours, lambda: f"({parts(3)})[{self.index(3)}]"),
            (
                1.3 * is_ours,
                lambda: self._generator(choose("sum sum min max any all".split()), depth),
            ),
            (5, lambda: self.call(object, depth)),
            (8 * self.has(Closure), lambda: f"{self.variable(Closure)}({part()})"),
        ]
        choices = forms if depth > 0 else leaves
        return f"({self.dice.pick(*choices, check=lambda text: self.oracle.number(parsed(text)))})"

    def literal(self) -> str:
        if not self.dice.for_numba and self.dice.chance(0.01):
            return str(self._choose([2**63, 2**63 + 1, 2**64 - 1, 0x9E3779B97F4A7C15]))
        return self.dice.literal(self._choose([int, int, int, float, *self.dice.kinds]))

    def low_bits(self, value: str) -> str:
        forms = "({}) & 255", "({}) % 2**32", "tn.i64({})", "tn.u16({})", "({}) >> 7 & 2**40 - 1"
        return self._choose(forms).format(value)

    def element(self, kind: type) -> str:
        return f"{_argument(kind)}[row, {self.index(inputs.COLUMNS)}]"

    def load(self, kind: type) -> str:
        element = self.element(kind)
        return f"{NAMES[kind]}({element})" if kind in (int, float) else element

    def integer(self, depth: int) -> str:
        text = self.number(depth)
        return text if self.term(text).kind in INTEGERS else f"int({text})"

    def small(self, depth: int) -> str:
        return f"({self.integer(depth)} % {self.dice.random.randint(2, 5)})"

    def index(self, length: int) -> str:
        if not self.variables or self.dice.chance(0.6):
            return str(self.dice.random.randrange(-length, length))
        if self.dice.chance(0.15):
            return self.integer(0)  # often out of bounds
        return f"{self.integer(0)} % {self._choose([length, -length])}"

    def condition(self, depth: int) -> str:
        def part() -> str:
            return self.number(depth - 1)

        def link() -> str:
            return f" {self._choose(_COMPARISONS)} {part()}"

        def both() -> str:
            first, word = self.condition(depth - 1), self._choose(["and", "or"])
            with self.given(first, word == "and"):
                return f"({first}) {word} ({self.condition(depth - 1)})"

        return self.dice.pick(
            (6, lambda: part() + link()),
            (1, lambda: part() + link() + link()),
            (1, part),
            (0.5, lambda: f"{part()} {self._choose(['in', 'not in'])} ({part()}, {part()})"),
            (depth > 0, lambda: f"not ({self.condition(depth - 1)})"),
            (2 * (depth > 0), both),
            (8 * self.has(Maybe), lambda: f"{self.variable(Maybe)} {self._choose(_IS)} None"),
            check=lambda text: self.oracle.test(parsed(text)),
        )

    @contextmanager
    def given(self, condition: str, outcome: bool) -> Iterator[None]:
        with self.having(self.oracle.given(parsed(condition), outcome).variables):
            yield

    def _either(self, first: Callable[[], str], second: Callable[[], str]) -> str:
        condition = self.condition(1)
        with self.given(condition, True):
            a = first()
        with self.given(condition, False):
            return f"({a}) if {condition} else ({second()})"

    def _item(self) -> str:
        whole = self.variables[name := self.variable(tuple)]
        if whole.fields and self.dice.chance(0.7):
            return f"{name}.{self._choose(whole.fields)}"
        if self.dice.for_numba:  # whose items would need one type
            return f"{name}[{self._choose([0, 1])}]"
        return f"{name}[{self.index(len(whole.items))}]"

    def _generator(self, function: str, depth: int) -> str:
        name = self.dice.name("k")
        over = self.dice.pick(
            (2, lambda: f"range({self._choose([2, 3])})"),
            (2, lambda: self.pair(0)),
            (1, lambda: f"range({self.small(0)} + {self._choose([0, 1, 1])})"),
            (1, self.array),
        )
        item = self.oracle.iteration(parsed(over)).items[0]
        with self.having(self.variables | {name: Term(name, item.kind)}):
            value = f"{name} {self._choose(OPERATORS + _COMPARISONS)} {self.number(depth - 1)}"
            only = f" if {self.condition(1)}" if self.dice.chance(0.2) else ""
        return f"{function}({value} for {name} in {over}{only})"

    def call(self, gives: type, depth: int) -> str:
        callees = [each for each in self.dice.callees if each.gives is gives]
        require(callees, "no such helper")
        name, takes, _ = self._choose(callees)
        given = (self.function() if kind is Closure else self.number(depth - 2) for kind in takes)
        return f"{name}({', '.join(given)})"

    def function(self) -> str:
        """A function of one number."""
        if self.has(Closure) and self.dice.chance(0.5):
            return self.variable(Closure)
        return self.new_function()

    def new_function(self) -> str:
        name = self.dice.name("p")
        with self.having(self.variables | {name: Term(name, self._choose(self.dice.kinds))}):
            return f"lambda {name}: {name} {self._choose(OPERATORS)} {self.number(1)}"

    def pair(self, depth: int) -> str:
        """A tuple of two numbers."""

        def two() -> str:
            return f"({self.number(depth)}, {self.number(depth)})"

        return self.dice.pick(
            (2, two),
            (depth, lambda: f"divmod{two()}"),
            (depth, lambda: f"({self._either(two, two)})"),
            (depth * (not self.dice.for_numba), lambda: self._generator("tuple", depth)),
            (8 * depth, lambda: self.call(tuple, 2)),
            (2, lambda: self.variable(tuple)),
            check=lambda text: require(len(self.term(text).items) == 2, "not two"),
        )

    def maybe(self) -> str:
        return self.dice.pick(
            (2, lambda: "None"),
            (2, lambda: self._either(lambda: self.number(1), lambda: "None")),
            (6, lambda: self.call(Maybe, 2)),
        )

    def array(self) -> str:
        """A row of an argument, an array that a variable holds, or a slice of either."""
        start, stop = (self._choose(["", "", self.index(5), self.integer(0)]) for _ in range(2))
        step = self._choose(["", "", "", "-1", "2", "-2", f"int{self.small(0)} - 2 or 1"])
        bounds, argument = f"{start}:{stop}:{step}", _argument(self._choose(self.dice.kinds))
        return self.dice.pick(
            (self.in_kernel, lambda: f"{argument}[row]"),
            (3 * self.in_kernel, lambda: f"{argument}[row, {bounds}]"),
            (2, lambda: self.variable(Array)),
            (2, lambda: f"{self.variable(Array)}[{bounds}]"),
        )


def parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _argument(kind: type) -> str:
    return "in_" + {int: "i64", float: "f64"}.get(kind, NAMES[kind])
