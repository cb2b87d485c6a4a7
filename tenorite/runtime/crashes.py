"""Turns a fault in the compiler into an error that says so, and a file that reproduces it."""

import base64
import os
import pickle
import shlex
import tempfile
import textwrap
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

import tenorite
from tenorite.errors import CompilerCrash, TenoriteError

if TYPE_CHECKING:
    from tenorite.runtime.compiler import Request

REQUESTS = "tenorite_requests"
"""The global of a Python reproducer that the command line compiles, in place of its kernels."""

loaded_files: list[str] = []
"""The extensions that `--load` has named."""


class Evidence(NamedTuple):
    text: str
    suffix: str
    command: Sequence[str]
    """The words of a `tenorite` command that takes the file."""


@contextmanager
def reported(evidence: Callable[[], Evidence]) -> Iterator[None]:
    try:
        yield
    except CompilerCrash as crash:
        if not crash.hint:
            _explain(crash, crash, evidence)
        raise
    except (TenoriteError, OSError, MemoryError, ImportError, Warning):
        raise
    except Exception as error:
        made = CompilerCrash(f"the compiler crashed with {type(error).__name__}: {error}")
        _explain(made, error, evidence)
        raise made from error


def _explain(crash: CompilerCrash, cause: Exception, evidence: Callable[[], Evidence]) -> None:
    crash.hint = "this is a bug in Tenorite"
    try:
        text, suffix, (command, *options) = evidence()
        trace = f"Tenorite {tenorite.__version__}\n{''.join(traceback.format_exception(cause))}"
        comment = "# " if suffix == ".py" else "// "
        notes = "".join(f"{comment}{line}\n" for line in trace.splitlines())
        crash.reproducer = _write(f"{text}\n{notes}", suffix)
    except Exception as error:
        crash.hint += f"; no file could be written to reproduce it: {error}"
        return
    loads = [word for each in loaded_files for word in ("--load", each)]
    words = shlex.join(["tenorite", command, crash.reproducer, *options, *loads])
    crash.hint += f"; please report it, with the file that reproduces it:\n    {words}"


def _write(text: str, suffix: str) -> str:
    handle, path = tempfile.mkstemp(suffix, "tenorite_crash_")
    with os.fdopen(handle, "w", encoding="utf-8", errors="backslashreplace") as stream:
        stream.write(text)
    return path


def of_requests(
    requests: Sequence["Request"], options: Sequence[str] = (), simulated: bool = False
) -> Evidence:
    """The `mir` stage, if the compiler gets that far. It needs none of the user's files."""
    from tenorite.dialects.syntax import to_text
    from tenorite.frontend import source
    from tenorite.runtime import compiler, pickling
    from tenorite.runtime.kernel import Kernel

    with suppress(Exception):
        if not simulated:
            return Evidence(to_text(compiler.to_mir(requests)[0]), ".mlir", ["compile", *options])
    kernels = [(Kernel(function, chosen), given) for function, given, chosen in requests]
    with pickling.users_modules_whole():
        packed = base64.b64encode(pickling.dumps((kernels, simulated))).decode()
    lines = [
        *(f"# {each.__qualname__}{given.types}" for each, given, _ in requests),
        *(f"#     {line}" for each in requests for line in _lines(source.lines_of(each[0]), each)),
        "from tenorite.runtime.crashes import restore",
        f'{REQUESTS} = restore("""',
        *textwrap.wrap(packed, 96),
        '""")',
    ]
    return Evidence("\n".join(lines), ".py", ["compile", *options])


def _lines(lines: Sequence[str], request: "Request") -> list[str]:
    code = request[0].__code__
    last = max(line or 0 for _, _, line in code.co_lines())
    return "".join(lines[code.co_firstlineno - 1 : last]).splitlines()


def restore(packed: str) -> list["Request"]:
    from tenorite.runtime.devices import SIMULATOR

    kernels, simulated = pickle.loads(base64.b64decode(packed))
    requests = [(each._function, given, each._options) for each, given in kernels]
    for each in requests if simulated else ():
        SIMULATOR.build(*each, None)
    return requests
