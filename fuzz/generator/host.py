"""Host state for a program to read, and a function that changes it between two launches."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

from fuzz.generator.text import suite
from fuzz.oracle.arithmetic import spelling
from fuzz.oracle.host import CHANGE

TABLE_LENGTH = 4


class HostState(NamedTuple):
    text: str = ""
    """The statements that define it."""
    numbers: tuple[str, ...] = ()
    """Expressions that read a number from it."""
    tables: tuple[str, ...] = ()


def random_host_state(
    random: Random, kinds: list[type], literal: Callable[[type], str]
) -> HostState:
    plain, member, hidden = (random.choice([int, float, *kinds]) for _ in range(3))
    elements = [random.choice([kind for kind in kinds if kind is not bool] or [int]) for _ in "abc"]

    def table(kind: type) -> str:
        items = ", ".join(literal(kind) for _ in range(TABLE_LENGTH))
        return f"np.array([{items}], {spelling(kind)})"

    def element(kind: type) -> str:
        return f"[{random.randrange(TABLE_LENGTH)}] = {literal(kind)}"

    changes = [
        f"host_number = {literal(plain)}",
        f"host_object.number = {literal(member)}",
        f"host_dict['key'] = {literal(hidden)}",
        f"host_table{element(elements[0])}",
        f"host_table = {table(elements[0])}",
        f"host_object.table{element(elements[1])}",
        f"host_tuple[0]{element(elements[2])}",
    ]
    chosen = random.sample(changes, random.choice([1, 2, 4, len(changes)]))
    lines = [
        f"host_number = {literal(plain)}",
        f"host_table = {table(elements[0])}",
        f"host_object = Namespace(number={literal(member)}, table={table(elements[1])})",
        f"host_tuple = ({table(elements[2])},)",
        f"host_dict = {{'key': {literal(hidden)}}}",
        suite("def host_read()", ["return host_dict['key']"]),
        suite(f"def {CHANGE}()", ["global host_number, host_table", *chosen]),
    ]
    numbers = "host_number", "host_object.number", "tn.comptime(host_read())"
    tables = "host_table", "host_object.table", "host_tuple[0]"
    return HostState("\n".join(lines) + "\n", numbers, tables)
