"""Generates host state for a program to read, and a function that changes it between launches."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

from fuzz.generator.text import suite
from fuzz.oracle.arithmetic import source_name
from fuzz.oracle.host import CHANGE

TABLE_LENGTH = 4


class HostState(NamedTuple):
    text: str = ""
    """The statements that define the state."""
    numbers: tuple[str, ...] = ()
    """Expressions that read a number from the state."""
    tables: tuple[str, ...] = ()
    """Expressions that read a constant array from the state."""


def random_host_state(
    random: Random, types: list[type], literal: Callable[[type], str]
) -> HostState:
    global_type, attribute_type, comptime_type = (
        random.choice([int, float, *types]) for _ in range(3)
    )
    table_types = [random.choice([ty for ty in types if ty is not bool] or [int]) for _ in "abc"]

    def table(ty: type) -> str:
        items = ", ".join(literal(ty) for _ in range(TABLE_LENGTH))
        return f"np.array([{items}], {source_name(ty)})"

    def element(ty: type) -> str:
        return f"[{random.randrange(TABLE_LENGTH)}] = {literal(ty)}"

    changes = [
        f"host_number = {literal(global_type)}",
        f"host_object.number = {literal(attribute_type)}",
        f"host_dict['key'] = {literal(comptime_type)}",
        f"host_table{element(table_types[0])}",
        f"host_table = {table(table_types[0])}",
        f"host_object.table{element(table_types[1])}",
        f"host_tuple[0]{element(table_types[2])}",
    ]
    chosen = random.sample(changes, random.choice([1, 2, 4, len(changes)]))
    lines = [
        f"host_number = {literal(global_type)}",
        f"host_table = {table(table_types[0])}",
        f"host_object = Namespace(number={literal(attribute_type)}, table={table(table_types[1])})",
        f"host_tuple = ({table(table_types[2])},)",
        f"host_dict = {{'key': {literal(comptime_type)}}}",
        suite("def host_read()", ["return host_dict['key']"]),
        suite(f"def {CHANGE}()", ["global host_number, host_table", *chosen]),
    ]
    numbers = "host_number", "host_object.number", "tn.comptime(host_read())"
    tables = "host_table", "host_object.table", "host_tuple[0]"
    return HostState("\n".join(lines) + "\n", numbers, tables)
