"""The Python that a kernel cannot hold, and what to write instead."""

import ast

from tenorite.errors import CompileError

_LOOP = "write a for loop"

_ADVICE: dict[type[ast.AST], tuple[str, str]] = {
    ast.List: (
        "an empty list, which could only grow,",
        "make an array with tn.local, and count its items",
    ),
    ast.Dict: ("a dict", "use a tuple, a dataclass or an array argument"),
    ast.DictComp: ("a dict", "use a tuple, a dataclass or an array argument"),
    ast.Set: ("a set", "use a tuple"),
    ast.SetComp: ("a set", "use a tuple"),
    ast.GeneratorExp: (
        "a generator expression that is kept or passed on",
        "use it directly in sum(...), tuple(...) or a for loop; or write a list comprehension",
    ),
    ast.Yield: ("a generator's yield", f"{_LOOP}, or return a tuple; in __iter__, iter((a, b))"),
    ast.YieldFrom: ("a generator's yield", _LOOP),
    ast.ClassDef: ("a class definition", "define a dataclass outside the kernel"),
    ast.Try: ("try", "test for the condition with an if"),
    ast.TryStar: ("try", "test for the condition with an if"),
    ast.Import: ("import", "import at the top of the file"),
    ast.ImportFrom: ("import", "import at the top of the file"),
    ast.Global: (
        "assigning a global",
        "globals are constants; write the result to an array argument",
    ),
    ast.Delete: ("del", "leave it out"),
    ast.AsyncFunctionDef: ("an async function", "use a plain def"),
}

_TYPE_PARAMETER = "a type parameter of a nested function", "define the function outside the kernel"
_NEWER_ADVICE = {
    "TypeAlias": ("a type statement", "assign the type to a variable, or define the alias outside"),
    "TemplateStr": ("a t-string", "write an f-string"),
    "TypeVar": _TYPE_PARAMETER,
    "TypeVarTuple": _TYPE_PARAMETER,
    "ParamSpec": _TYPE_PARAMETER,
}
"""The advice for nodes that Python 3.11 lacks, by the names of their classes."""


def unsupported(node: ast.AST) -> CompileError:
    name = type(node).__name__
    what, hint = _ADVICE.get(type(node)) or _NEWER_ADVICE.get(name, (f"the syntax {name}", ""))
    return CompileError(f"{what} cannot be compiled in a kernel", hint)
