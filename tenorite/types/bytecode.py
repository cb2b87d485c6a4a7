"""Answers the few questions that only bytecode can, by instructions that every Python has.

What a kernel computes never comes from here: that is read from its source.
"""

import dis
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain, takewhile
from types import CodeType, FrameType
from typing import NamedTuple

_VARIABLE_READS = "LOAD_GLOBAL", "LOAD_NAME"
_ATTRIBUTE_READS = "LOAD_ATTR", "LOAD_METHOD"


class Read(NamedTuple):
    """A read of a variable that is not local, and of attributes after it, as in `np.linalg.inv`."""

    variable: str
    attributes: list[str]


def _inner(code: CodeType) -> Iterator[CodeType]:
    return (constant for constant in code.co_consts if isinstance(constant, CodeType))


@lru_cache(maxsize=1024)
def global_names(code: CodeType) -> tuple[str, ...]:
    """Return the globals and builtins that some code, or the code inside it, reads."""
    names = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    return tuple(dict.fromkeys(chain(names, *map(global_names, _inner(code)))))


def outside_reads(code: CodeType, captures: tuple[str, ...]) -> list[Read] | None:
    """Return the globals and captures that some code, or the code inside it, reads.

    The result is None if it may reach outside itself in any other way: by an import, an assignment,
    a private attribute, or an instruction with a name that is not known here.
    """
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    reads = []
    for index, step in enumerate(steps):
        is_capture = step.opname.endswith("_DEREF") and step.argval in captures
        if step.opname in _VARIABLE_READS or (is_capture and step.opname == "LOAD_DEREF"):
            path = takewhile(lambda later: later.opname in _ATTRIBUTE_READS, steps[index + 1 :])
            reads.append(Read(step.argval, [later.argval for later in path]))
        elif step.opname in _ATTRIBUTE_READS:
            if step.argval.startswith("_"):
                return None
        elif is_capture or step.opcode in dis.hasname or step.opname == "LOAD_BUILD_CLASS":
            return None
    for inner in _inner(code):
        if (more := outside_reads(inner, captures)) is None:
            return None
        reads += more
    return reads


def is_importing_name(frame: FrameType) -> bool:
    """Return whether a frame is reading a name for `from ... import`."""
    return frame.f_code.co_code[frame.f_lasti] == dis.opmap["IMPORT_FROM"]


def does_nothing(function: Callable[..., object]) -> bool:
    """Return whether a function's body is only a docstring, `pass` or `...`."""
    # This Python's own output for such a body says which instructions do nothing.
    idle = {"NOP", *(step.opname for step in dis.get_instructions(lambda: None))}
    steps = list(dis.get_instructions(function))[1:]
    return all(step.opname in idle and step.argval is None for step in steps)
