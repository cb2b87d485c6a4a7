"""A random program for each seed. The oracle's types steer it away from what is not allowed."""

import ast
import math
import re
from collections.abc import Callable
from random import Random
from textwrap import indent

from fuzz import inputs
from fuzz.arithmetic import FLOATS, INTEGERS, KINDS, NAMES, spelling
from fuzz.expressions import Expressions, Variables, bound
from fuzz.oracle import Translation
from fuzz.promotion import Term, Unspecified

_OPERATORS = "+ + - - * * / // // // % % & | ^ << >>".split()
_COMPARISONS = "== != < <= > >=".split()
_FUNCTIONS = (
    "- - + ~ ~ abs abs round math.floor math.ceil math.trunc math.sqrt math.fabs math.isnan "
    "math.isinf math.isfinite"
).split()


def generate(seed: int) -> str:
    """The text of a module whose kernel is `program`."""
    random = Random(seed)
    while True:
        try:
            source = _Writer(random).module()
            Translation(source).kernel()
        except Unspecified:
            continue
        return source


def with_kernel(helpers: str, body: str) -> str:
    """A module whose kernel takes the arrays that `body` names."""
    arrays = ", ".join(sorted(set(re.findall(r"\b(?:in|out)_\w+", body))))
    kernel = _suite(f"def program({arrays})", ["row = tn.global_idx.x", body])
    text = f"import math\nimport tenorite as tn\n{helpers}\n@tn.kernel(fma=False)\n{kernel}"
    return ast.unparse(ast.parse(text)) + "\n"


def _suite(header: str, body: list[str]) -> str:
    return f"{header}:\n" + indent("\n".join(body), "    ")


class _Writer:
    def __init__(self, random: Random) -> None:
        self.random = random
        # A few types to a program, so that the same ones meet often.
        self.kinds = random.sample(list(NAMES), random.randint(2, 4))
        self.helpers: list[tuple[str, int, bool]] = []
        """The name of each, its number of parameters, and whether it gives a pair."""
        self.translation = Translation("")
        self.variables: Variables = {}
        self.names = self.results = 0
        self.in_helper = self.gives_pair = False

    def module(self) -> str:
        helpers = ""
        for number in range(self.random.choice([0, 0, 1, 1, 2])):
            helpers += self._helper(f"helper{number}") + "\n"
            self.translation = Translation(helpers)
        self.in_helper, self.variables = False, {}
        body = [self._define(self._load(kind)) for kind in self.kinds]
        body += self._block(self.random.randint(2, 4), 2, in_loop=False)
        body += [self._show(name) for name in list(self.variables)[-4:]]
        body.append(self._show(self._expression(2)))
        return with_kernel(helpers, "\n".join(body))

    def _helper(self, name: str) -> str:
        self.in_helper, self.gives_pair = True, self._chance(0.3)
        parameters = [self._name("p") for _ in range(self.random.randint(1, 3))]
        self.variables = {each: Term(each, self.random.choice(self.kinds)) for each in parameters}
        body = [*self._block(self.random.randint(0, 2), 1, in_loop=False), self._return()]
        self.helpers.append((name, len(parameters), self.gives_pair))
        return _suite(f"def {name}({', '.join(parameters)})", body)

    def _chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def _name(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def _pick(self, *choices: tuple[float, Callable[[], str]]) -> str:
        """Follow one of the weighted choices, and another if that is not allowed."""
        weights, makers = zip(*choices, strict=True)
        for _ in range(20):
            try:
                return str(self.random.choices(makers, weights)[0]())
            except Unspecified:
                continue
        raise Unspecified("no choice is allowed")

    # Expressions

    def _term(self, text: str) -> Term:
        node = ast.parse(text, mode="eval").body
        return Expressions(self.variables, self.translation.call).term(node)

    def _expression(self, depth: int) -> str:
        def checked(make: Callable[[], str]) -> Callable[[], str]:
            return lambda: (text := f"({make()})", self._term(text))[0]

        def part() -> str:
            return self._expression(depth - 1 - self._chance(0.3))

        def parts(count: int) -> str:
            return ", ".join(part() for _ in range(count))

        if depth <= 0:
            return self._pick(
                (6, lambda: self.random.choice(list(self.variables))),
                (2, checked(self._literal)),
                (0 if self.in_helper else 1, lambda: self._load(self.random.choice(self.kinds))),
            )
        choose = self.random.choice
        forms: list[tuple[float, Callable[[], str]]] = [
            (14, lambda: f"{part()} {choose(_OPERATORS)} {part()}"),
            (1, lambda: f"{part()} ** {choose(['2', '3', '5', self._small(depth - 1)])}"),
            (4, lambda: f"{choose(_FUNCTIONS)}({part()})"),
            (3, lambda: f"{spelling(choose(list(NAMES)))}({part()})"),
            (2, lambda: f"{choose(['min', 'max'])}({parts(choose([2, 2, 3]))})"),
            (2, lambda: self._condition(depth)),
            (1.5, lambda: f"{part()} {choose(['and', 'or'])} {part()}"),
            (1.5, lambda: f"{part()} if {self._condition(depth - 1)} else {part()}"),
            (0.7, lambda: f"({parts(3)})[{self._index(3)}]"),
            (5, lambda: self._call(depth, pair=False)),
        ]
        return self._pick(*((weight, checked(make)) for weight, make in forms))

    def _literal(self) -> str:
        kind = self.random.choice([int, int, int, float, *self.kinds])
        value = inputs.number(self.random, kind)
        text = repr(value) if math.isfinite(value) else re.sub("(?=inf|nan)", "math.", repr(value))
        return text if kind in (bool, int, float) else f"{spelling(kind)}({text})"

    def _element(self, kind: type) -> str:
        name = {int: "i64", float: "f64"}.get(kind, NAMES[kind])
        return f"in_{name}[row, {self._index(inputs.COLUMNS)}]"

    def _load(self, kind: type) -> str:
        element = self._element(kind)
        return f"{NAMES[kind]}({element})" if kind in (int, float) else element

    def _integer(self, depth: int) -> str:
        text = self._expression(depth)
        return text if self._term(text).kind in INTEGERS else f"int({text})"

    def _small(self, depth: int) -> str:
        return f"({self._integer(depth)} % {self.random.randint(2, 5)})"

    def _index(self, length: int) -> str:
        if not self.variables or self._chance(0.6):
            return str(self.random.randrange(-length, length))
        if self._chance(0.15):
            return self._integer(0)  # often out of bounds
        return f"{self._integer(0)} % {self.random.choice([length, -length])}"

    def _condition(self, depth: int) -> str:
        def part() -> str:
            return self._expression(depth - 1)

        def link() -> str:
            return f" {self.random.choice(_COMPARISONS)} {part()}"

        def inner() -> str:
            return f"({self._condition(depth - 1)})"

        return self._pick(
            (6, lambda: part() + link()),
            (1, lambda: part() + link() + link()),
            (1, part),
            (0.5, lambda: f"{part()} {self.random.choice(['in', 'not in'])} ({part()}, {part()})"),
            (depth > 0, lambda: f"not {inner()}"),
            (2 * (depth > 0), lambda: f"{inner()} {self.random.choice(['and', 'or'])} {inner()}"),
        )

    def _call(self, depth: int, pair: bool) -> str:
        if not (helpers := [each for each in self.helpers if each[2] == pair]):
            raise Unspecified("no such helper")
        name, count, _ = self.random.choice(helpers)
        return f"{name}({', '.join(self._expression(depth - 2) for _ in range(count))})"

    # Statements

    def _block(self, length: int, depth: int, in_loop: bool) -> list[str]:
        return [self._statement(depth, in_loop) for _ in range(length)]

    def _nested(self, header: str, depth: int, in_loop: bool, *, first: str = "") -> str:
        outer = dict(self.variables)
        try:
            body = [first, *self._block(self.random.randint(1, 2), depth - 1, in_loop)]
        finally:
            self.variables = outer
        return _suite(header, body)

    def _statement(self, depth: int, in_loop: bool) -> str:
        nested, in_kernel = depth < 2, not self.in_helper
        return self._pick(
            (1 if nested else 4, lambda: self._define(self._expression(self.random.randint(0, 3)))),
            (5 if nested else 2, self._update),
            (1, self._unpack),
            (0.4, self._pin),
            (1.5 * in_kernel, self._store),
            (2 * in_kernel, lambda: self._show(self._expression(2))),
            (3 * in_loop + 0.4, lambda: self._leave(in_loop)),
            (1.5 * depth, lambda: self._if(depth, in_loop)),
            (1.5 * depth, lambda: self._loop(depth, in_loop)),
        )

    def _define(self, value: str) -> str:
        name = self._name("v")
        self.variables[name] = bound(name, self._term(value), once=True)
        return f"{name} = {value}"

    def _pin(self) -> str:
        name, value = self._name("v"), self._expression(1)
        if (kind := self._term(value).kind) in (bool, int, float):
            raise Unspecified("only sized types are pinned")
        kind = KINDS[NAMES[kind][0] + "64"] if self._chance(0.5) else kind
        self.variables[name] = Term(name, kind)
        return f"{name}: {spelling(kind)} = {value}"

    def _update(self) -> str:
        if not (names := [name for name in self.variables if name[0] in "vp"]):
            raise Unspecified("nothing to assign")
        name, value = self.random.choice(names), self._expression(self.random.randint(1, 2))
        operator = self.random.choice(_OPERATORS) if self._chance(0.6) else ""
        term = self._term(f"{name} {operator} {value}" if operator else value)
        # Most keep their type; the others are promoted where paths join.
        if term.kind is not (kind := self.variables[name].kind) and self._chance(0.5):
            value = f"{name} {operator} {value}" if operator else value
            return f"{name} = {spelling(kind)}({value})"
        self.variables[name] = Term(name, term.kind)
        return f"{name} {operator}= {value}"

    def _unpack(self) -> str:
        pair = f"{self._expression(1)}, {self._expression(1)}"
        value = self._pick(
            (1, lambda: pair), (1, lambda: f"divmod({pair})"), (6, lambda: self._call(2, pair=True))
        )
        items, names = self._term(value).items, [self._name("v"), self._name("v")]
        if len(old := [name for name in self.variables if name[0] == "v"]) > 1:
            names = self.random.choice([names, self.random.sample(old, 2)])
        for name, item in zip(names, items, strict=True):
            self.variables[name] = Term(name, item.kind)
        return f"{', '.join(names)} = {value}"

    def _store(self) -> str:
        target, value = self._element(self.random.choice(self.kinds)), self._expression(2)
        operator = self.random.choice(_OPERATORS) if self._chance(0.4) else ""
        if operator:
            self._term(f"{target} {operator} {value}")
        return f"{target} {operator}= {value}"

    def _show(self, value: str) -> str:
        """Store a value where it loses nothing."""
        self.results += 1
        array = "out_f64" if self._term(value).kind in FLOATS else "out_i64"
        return f"{array}[row, {self.results % inputs.RESULTS}] = {value}"

    def _return(self) -> str:
        values = [self._expression(2) for _ in range(self.in_helper * (1 + self.gives_pair))]
        return f"return {', '.join(values)}"

    def _leave(self, in_loop: bool) -> str:
        jump = self.random.choice(["break", "continue"]) if in_loop else ""
        jump = jump if jump and self._chance(0.85) else self._return()
        return _suite(f"if {self._condition(1)}", [jump])

    def _if(self, depth: int, in_loop: bool) -> str:
        headers = [f"if {self._condition(2)}"]
        headers += [f"elif {self._condition(1)}"] if self._chance(0.2) else []
        headers += ["else"] if self._chance(0.5) else []
        return "\n".join(self._nested(header, depth, in_loop) for header in headers)

    def _loop(self, depth: int, in_loop: bool) -> str:
        outer = dict(self.variables)
        try:
            if self._chance(0.4):
                name = self._name("trips")
                header = f"while {name} < {self.random.randint(1, 5)}"
                header += f" and ({self._condition(1)})" if self._chance(0.6) else ""
                start, first = f"{name} = 0\n", f"{name} += 1"
            else:
                name, start, first = self._name("k"), "", ""
                stop, step = self._small(1), self.random.choice([1, 2, 3])
                bounds = [stop, f"-2, {stop}, {step}", f"{stop}, -3, {-step}", "3"]
                header = f"for {name} in range({self.random.choice(bounds)})"
            self.variables[name] = Term(name, int)
            text = start + self._nested(header, depth, True, first=first)
        finally:
            self.variables = outer
        return text + (f"\n{self._nested('else', depth, in_loop)}" if self._chance(0.3) else "")
