"""The Python that a kernel cannot hold, and what to write instead."""

import ast

from tenorite.errors import CompileError

_LOOP = "write a for loop"
_ARGUMENT = "write the result to an array argument"

_ADVICE: dict[type[ast.AST], tuple[str, str]] = {
    ast.List: ("a list", "use a tuple, or tn.local for items that change"),
    ast.Dict: ("a dict", "use a tuple, or an array argument"),
    ast.Set: ("a set", "use a tuple"),
    ast.ListComp: ("a comprehension", _LOOP),
    ast.SetComp: ("a comprehension", _LOOP),
    ast.DictComp: ("a comprehension", _LOOP),
    ast.GeneratorExp: ("a generator expression", _LOOP),
    ast.Yield: ("yield", _LOOP),
    ast.YieldFrom: ("yield", _LOOP),
    ast.JoinedStr: ("an f-string", "strings exist only at compile time"),
    ast.Lambda: ("a lambda", "define a helper with def, outside the kernel"),
    ast.FunctionDef: ("a nested function", "define it outside the kernel"),
    ast.ClassDef: ("a class definition", "use a tuple"),
    ast.Slice: ("a slice of an array", "slice it on the host, or add an offset to the index"),
    ast.Try: ("try", "test for the condition with an if"),
    ast.TryStar: ("try", "test for the condition with an if"),
    ast.Match: ("match", "use if and elif"),
    ast.Import: ("import", "import at the top of the file"),
    ast.ImportFrom: ("import", "import at the top of the file"),
    ast.Global: ("global", f"globals are constants; {_ARGUMENT}"),
    ast.Nonlocal: ("nonlocal", f"enclosing variables are constants; {_ARGUMENT}"),
    ast.Delete: ("del", "leave it out"),
    ast.MatMult: ("the @ operator", _LOOP),
    ast.Attribute: ("an assignment to an attribute", "use a variable or an array element"),
}


def unsupported(node: ast.AST) -> CompileError:
    what, hint = _ADVICE.get(type(node), (f"the syntax {type(node).__name__}", ""))
    return CompileError(f"{what} cannot be compiled in a kernel", hint)
