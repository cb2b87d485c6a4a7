"""Random statements, functions and modules.

A name's first letter says what it holds: `v` and `p` a number that may be assigned again, `k` and
`trips` a loop's own, `t` a tuple, `o` an optional, `a` an array and `f` a function. No two
definitions in a program share a name.
"""

import ast
from collections import Counter
from collections.abc import Callable, Sequence
from random import Random
from types import NoneType

from fuzz import inputs
from fuzz.generator.expressions import OPERATORS, Callee, Dice, ExpressionWriter, parsed
from fuzz.generator.host import random_host_state
from fuzz.generator.text import suite, with_kernel
from fuzz.oracle import require
from fuzz.oracle.arithmetic import FLOATS, HALVES, NAMES, spelling
from fuzz.oracle.flow import Suite
from fuzz.oracle.program import Translation
from fuzz.oracle.statements import Function, Loop
from fuzz.oracle.terms import Array, Closure, Maybe, Term, Variables, varying

_SIZED = [kind for kind in NAMES if kind not in (bool, int, float)]


def random_module(random: Random, for_numba: bool = False) -> str:
    dice, definitions = Dice(random, [], for_numba=for_numba), ""
    dice.kinds += random.sample(dice.known, random.randint(2, 4))
    if not for_numba and dice.chance(0.3):
        dice.kinds.append(random.choice(HALVES))
    if not for_numba and dice.chance(0.3):
        dice.host = random_host_state(random, dice.kinds, dice.literal)
        definitions = dice.host.text
        dice.translation = Translation(definitions)
    for write in [_record] * dice.chance(0.25) + [_helper] * random.choice([0, 0, 1, 1, 2]):
        definitions += write(dice) + "\n"
        dice.translation = Translation(definitions)
    return with_kernel(definitions, "\n".join(_Writer(dice, {}, None).kernel()))


def _sized(dice: Dice) -> type:
    return dice.random.choice([kind for kind in dice.kinds * 9 + dice.known if kind in _SIZED])


def _record(dice: Dice) -> str:
    dice.callees.append(Callee("Record", [object, object], tuple))
    return suite("class Record(NamedTuple)", [f"{name}: {spelling(_sized(dice))}" for name in "xy"])


def _helper(dice: Dice) -> str:
    variables, parameters = {}, []
    for _ in range(dice.random.randint(1, 3)):
        name, is_pinned = dice.name("p"), dice.chance(0.15)
        variables[name] = Term(name, _sized(dice) if is_pinned else dice.random.choice(dice.kinds))
        parameters.append(f"{name}: {spelling(variables[name].kind)}" if is_pinned else name)
    takes: list[type] = [object] * len(parameters)
    if dice.chance(0.2) and not dice.for_numba:
        # Until the helper is called, the identity stands for the function that it is given.
        parameters.append(name := dice.name("f"))
        variables[name] = ExpressionWriter(dice, {}, False).term("lambda p: p")
        takes.append(Closure)
    name, gives = dice.name("helper"), dice.random.choice([object] * 4 + [tuple, tuple, Maybe])
    body = _Writer(dice, variables, gives).function()
    dice.callees.append(Callee(name, takes, gives))
    return suite(f"def {name}({', '.join(parameters)})", body)


class _Writer:
    """Writes the body of one function. `gives` is None for the kernel."""

    def __init__(self, dice: Dice, variables: Variables, gives: type | None) -> None:
        self._dice, self._gives, self._choose = dice, gives, dice.random.choice
        self._write = ExpressionWriter(dice, variables, in_kernel=gives is None)
        # It cannot know yet which variables are assigned once, so it takes none for a constant.
        self._oracle = Function(dice.translation.call, Counter())
        self._own = {name for name in variables if gives and name.startswith("p")}
        self._shown = 0

    def kernel(self) -> list[str]:
        write = self._write
        body = [self._follow(self._define("v", write.load(kind))) for kind in self._dice.kinds]
        body += self._block(self._dice.random.randint(3, 6), 2, in_loop=False)
        body += [self._show(name) for name, term in write.variables.items() if term.certain]
        return [*body, self._show(write.number(2))]

    def function(self, parameters: Sequence[str] = ()) -> list[str]:
        self._own = set(parameters) or self._own
        return [*self._block(self._dice.random.randint(0, 2), 1, in_loop=False), self._return()]

    def _follow(self, statement: str) -> str:
        """Have the oracle check a statement, and take the variables that it leaves."""
        self._oracle.loops[:] = [Loop()]
        after = self._oracle.block(ast.parse(statement).body, Suite(), self._write.variables)
        require(after is not None, "nothing could follow")
        self._write.variables = after or {}
        return statement

    def _block(self, length: int, depth: int, in_loop: bool) -> list[str]:
        return [self._statement(depth, in_loop) for _ in range(length)]

    def _nested(self, header: str, depth: int, in_loop: bool, *, first: str = "") -> str:
        with self._write.having(self._write.variables):
            body = self._block(self._dice.random.randint(1, 2), depth - 1, in_loop)
        return suite(header, [first, *body])

    def _statement(self, depth: int, in_loop: bool) -> str:
        write, in_kernel = self._write, self._gives is None
        fresh = 1 if depth == 2 else 0.3  # a definition in a nested block is seldom read
        return self._dice.pick(
            (4 * fresh, lambda: self._define("v", write.number(self._choose([0, 1, 2, 3])))),
            (1.2 * fresh, lambda: self._define("t", write.pair(1))),
            (1.5 * fresh, lambda: self._define("o", write.maybe())),
            (1.2 * fresh * in_kernel, lambda: self._define("a", write.array())),
            (0.5 * (depth == 2), self._local),
            (0.6 * fresh, lambda: self._called(self._lambda)),
            (0.6 * (depth == 2), lambda: self._called(self._nested_function)),
            (0.5 * fresh, self._pin),
            (2 if depth == 2 else 5, self._update),
            (3, self._rebind),
            (3, self._keep_best),
            (1, self._unpack),
            (1.5 * in_kernel, self._store),
            (2 * in_kernel, lambda: self._show(write.number(2))),
            (0.15, lambda: f"assert {write.condition(1)}"),
            (3 * in_loop + 0.4, lambda: self._leave(in_loop)),
            (1.5 * depth, lambda: self._if(depth, in_loop)),
            (0.4 * depth, lambda: self._match(depth, in_loop)),
            (0.6 * depth, lambda: self._while(depth, in_loop)),
            (1.6 * depth, lambda: self._for(depth, in_loop)),
            check=self._follow,
        )

    def _define(self, prefix: str, value: str) -> str:
        self._own.add(name := self._dice.name(prefix))
        return f"{name} = {value}"

    def _assignable(self, prefixes: str) -> str:
        """A variable of this function; to assign a captured one would hide it."""
        names = [name for name in self._write.variables if name in self._own]
        require(names := [name for name in names if name[0] in prefixes], "nothing to assign")
        return self._choose(names)

    def _local(self) -> str:
        array, k, length = self._dice.name("a"), self._dice.name("k"), self._choose([2, 3, 4])
        with self._write.having(self._write.variables | {k: Term(k, int)}):
            value = f"{self._write.number(0)} {self._choose(OPERATORS)} {k}"
        made = f"{array} = tn.local({length}, {spelling(_sized(self._dice))})"
        return f"{made}\nfor {k} in range(len({array})): {array}[{k}] = {value}"

    def _called(self, define: Callable[[str], str]) -> str:
        """A function is compiled only where it is called."""
        definition = define(name := self._dice.name("f"))
        return f"{definition}\n{self._define('v', f'{name}({self._write.number(1)})')}"

    def _lambda(self, function: str) -> str:
        return f"{function} = {self._write.new_function()}"

    def _nested_function(self, function: str) -> str:
        name = self._dice.name("p")
        variables = {name: term for name, term in self._write.variables.items() if term.certain}
        variables[name] = Term(name, self._choose(self._dice.kinds))
        body = _Writer(self._dice, variables, object).function([name])
        return suite(f"def {function}({name})", body)

    def _pin(self) -> str:
        self._own.add(name := self._dice.name("v"))
        return f"{name}: {spelling(_sized(self._dice))} = {self._write.number(1)}"

    def _update(self) -> str:
        name, value = self._assignable("vp"), self._write.number(self._choose([1, 2]))
        operator = self._choose(OPERATORS) if self._dice.chance(0.6) else ""
        # Most keep their type; the others are promoted where paths join.
        if self._dice.chance(0.3):
            value = f"{name} {operator} {value}" if operator else value
            return f"{name} = {spelling(self._write.variables[name].kind)}({value})"
        return f"{name} {operator}= {value}"

    def _rebind(self) -> str:
        write, name = self._write, self._assignable("toa")
        if name.startswith("o"):
            return f"{name} = {write.number(1) if self._dice.chance(0.7) else write.maybe()}"
        return f"{name} = {write.pair(1) if name.startswith('t') else write.array()}"

    def _keep_best(self) -> str:
        name, value = self._assignable("o"), self._write.number(1)
        test = f"{name} is None or {value} {self._choose('<>')} {name}"
        return suite(f"if {self._choose([test, self._write.condition(1)])}", [f"{name} = {value}"])

    def _unpack(self) -> str:
        value = self._write.pair(1)
        if self._dice.chance(0.5):
            return f"{self._assignable('vp')}, {self._assignable('vp')} = {value}"
        self._own.update(names := [self._dice.name("v"), self._dice.name("v")])
        return f"{', '.join(names)} = {value}"

    def _store(self) -> str:
        write = self._write
        target = self._dice.pick(
            (1, lambda: write.element(self._choose(self._dice.kinds))),
            (3, lambda: f"{write.variable(Array)}[{write.index(2)}]"),
        )
        operator = self._choose(OPERATORS) if self._dice.chance(0.4) else ""
        return f"{target} {operator}= {write.number(2)}"

    def _show(self, value: str) -> str:
        """Store a value where it loses nothing."""
        term = self._write.term(value)
        if term.kind is tuple:
            return "\n".join(self._show(f"{value}[{k}]") for k in range(len(term.items)))
        if term.kind is Maybe:
            with self._write.given(present := f"{value} is not None", True):
                return suite(f"if {present}", [self._show(value)])
        if term.kind is Array:
            return suite(f"if len({value})", [self._show(f"{value}[-1]")])
        if term.kind is Closure:
            # By now its captures may have other values, and other types.
            return self._dice.pick(
                (9, lambda: self._show(f"{value}({self._write.number(0)})")), (1, str)
            )
        if term.kind is NoneType:
            return ""
        self._shown += 1
        array = "out_f64" if term.kind in FLOATS else "out_i64"
        if term.kind is int and not self._dice.for_numba and self._dice.chance(0.3):
            value = self._write.low_bits(value)  # which must be right even if it has overflowed
        return f"{array}[row, {self._shown % inputs.RESULTS}] = {value}"

    def _return(self) -> str:
        if self._gives is None:
            return "return"
        if self._gives is Maybe:
            return f"return {self._write.maybe()}"
        return f"return {self._write.pair(1) if self._gives is tuple else self._write.number(2)}"

    def _leave(self, in_loop: bool) -> str:
        stays = in_loop and self._dice.chance(0.85)
        jump = self._choose(["break", "continue"]) if stays else self._return()
        return suite(f"if {self._write.condition(1)}", [jump])

    def _if(self, depth: int, in_loop: bool, word: str = "if") -> str:
        condition = self._write.condition(self._choose([1, 2]))
        with self._write.given(condition, True):
            text = self._nested(f"{word} {condition}", depth, in_loop)
        with self._write.given(condition, False):
            if self._dice.chance(0.15):
                return f"{text}\n{self._if(depth, in_loop, 'elif')}"
            return text + self._else(0.5, depth, in_loop)

    def _else(self, probability: float, depth: int, in_loop: bool) -> str:
        return f"\n{self._nested('else', depth, in_loop)}" if self._dice.chance(probability) else ""

    def _match(self, depth: int, in_loop: bool) -> str:
        write, headers = self._write, []
        for _ in range(self._dice.random.randint(1, 3)):
            values = self._choose([range(-1, 4), range(4), [-1, 0, 1, 255, 256, 2**31, 2**32 - 1]])
            pattern = " | ".join(map(str, self._dice.random.sample(values, self._choose([1, 2]))))
            guard = f" if {write.condition(1)}" if self._dice.chance(0.25) else ""
            headers.append(f"case {pattern}{guard}")
        headers += ["case _"] * self._dice.chance(0.5)
        cases = [self._nested(header, depth, in_loop) for header in headers]
        return suite(f"match {self._choose([write.small, write.integer])(1)}", cases)

    def _while(self, depth: int, in_loop: bool) -> str:
        name = self._dice.name("trips")
        header = f"while {name} < {self._dice.random.randint(1, 5)}"
        header += f" and ({self._write.condition(1)})" if self._dice.chance(0.6) else ""
        with self._write.having(self._write.variables | {name: Term(name, int)}):
            loop = self._nested(header, depth, True, first=f"{name} += 1")
        return f"{name} = 0\n{loop}{self._else(0.3, depth, in_loop)}"

    def _range(self) -> str:
        stop, step = self._write.small(1), self._choose([1, 2, 3])
        bounds = [stop, f"-2, {stop}, {step}", f"{stop}, -3, {-step}", "3"]
        return f"range({self._choose(bounds)})"

    def _sequence(self) -> str:
        write, is_ours = self._write, not self._dice.for_numba
        text = self._dice.pick(
            (3, self._range), (2, write.array), (1.5 * is_ours, lambda: write.pair(0))
        )
        return f"reversed({text})" if self._dice.chance(0.15) and is_ours else text

    def _for(self, depth: int, in_loop: bool) -> str:
        over = self._dice.pick(
            (6, self._sequence),
            (1, lambda: f"enumerate({self._sequence()})"),
            (1, lambda: f"zip({self._sequence()}, {self._sequence()})"),
        )
        item = self._write.oracle.iteration(parsed(over)).items[0]
        own = {(name := self._dice.name("k")): varying(name, each) for each in item.items or [item]}
        with self._write.having(self._write.variables | own):
            loop = self._nested(f"for {', '.join(own)} in {over}", depth, True)
        return loop + self._else(0.3, depth, in_loop)
