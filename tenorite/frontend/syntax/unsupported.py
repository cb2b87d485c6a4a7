"""Errors for the Python syntax that a kernel cannot use, with hints on what to write instead."""

import ast

from tenorite.errors import CompileError

_ADVICE = {
    "List": (
        "an empty list, which could only grow,",
        "make an array with tn.local, and count its items",
    ),
    "Dict DictComp": ("a dict", "use a tuple, a dataclass or an array argument"),
    "Set SetComp": ("a set", "use a tuple"),
    "GeneratorExp": (
        "a generator expression that is kept or passed on",
        "use it directly in sum(...), tuple(...) or a for loop; or write a list comprehension",
    ),
    "Yield": (
        "a generator's yield",
        "write a for loop, or return a tuple; in __iter__, iter((a, b))",
    ),
    "YieldFrom": ("a generator's yield", "write a for loop"),
    "ClassDef": ("a class definition", "define a dataclass outside the kernel"),
    "Try TryStar": ("try", "test for the condition with an if"),
    "Import ImportFrom": ("import", "import at the top of the file"),
    "Global": (
        "assigning a global",
        "globals are constants; write the result to an array argument",
    ),
    "Delete": ("del", "leave it out"),
    "AsyncFunctionDef": ("an async function", "use a plain def"),
    "TypeAlias": ("a type statement", "assign the type to a variable, or define the alias outside"),
    "TemplateStr": ("a t-string", "write an f-string"),
    "TypeVar TypeVarTuple ParamSpec": (
        "a type parameter of a nested function",
        "define the function outside the kernel",
    ),
}
"""A description and a hint for each class of node, by name, since Python 3.11 lacks some."""


def unsupported(node: ast.AST) -> CompileError:
    name = type(node).__name__
    matches = (advice for names, advice in _ADVICE.items() if name in names.split())
    what, hint = next(matches, (f"the syntax {name}", ""))
    return CompileError(f"{what} cannot be compiled in a kernel", hint)
