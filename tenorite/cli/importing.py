"""Runs a Python file as a module, so that its `__main__` block does not run."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from itertools import takewhile
from pathlib import Path
from types import ModuleType

from tenorite.cli import files
from tenorite.codegen.nvptx import backends
from tenorite.errors import CompileError, DriverError, KernelError, Location
from tenorite.jit.from_source import code_of


def import_file(file: str, by_name: bool = False) -> ModuleType:
    """`by_name` is for an extension. If it has been imported, that module is the one in force."""
    known = sys.modules.get(Path(file).stem)
    if by_name and known and files.are_same(getattr(known, "__file__", None), file):
        return known
    source = files.read_bytes(file)
    if source.startswith(files.UTF16_MARKS):
        raise CompileError(f"{file} is UTF-16, which Python cannot read", "save it as UTF-8")
    code, path = code_of(source, file), Path(file).resolve()
    packages = list(takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents))
    taken = path.stem in sys.modules or path.stem == "__main__"
    module = ModuleType(f"{path.stem}_input" if taken else path.stem)
    module.__file__ = file
    module.__package__ = ".".join(folder.name for folder in reversed(packages))
    sys.modules[module.__name__] = module
    backends.LLVMLITE.start()  # before the file's neighbours can hide the modules that it needs
    try:
        with _as_script(file, [path.parent, *(top.parent for top in packages[-1:])]):
            exec(code, vars(module))
    except CompileError:
        raise
    except (Exception, SystemExit) as error:
        raise _failure(file, error) from None
    return module


@contextmanager
def _as_script(file: str, folders: list[Path]) -> Iterator[None]:
    before = sys.path, sys.argv
    sys.path, sys.argv = [*map(str, folders), *sys.path], [file]
    try:
        with redirect_stdout(sys.stderr):  # stdout is for the result
            yield
    finally:
        sys.path, sys.argv = before


def _failure(file: str, error: BaseException) -> CompileError:
    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename == file]
    ran = isinstance(error, DriverError | KernelError | SystemExit)
    return CompileError(
        f"importing this file raised {type(error).__name__}: {error}",
        'put code that should not run here under `if __name__ == "__main__":`' * ran,
        Location(file, frames[-1].lineno or 1, (frames[-1].colno or 0) + 1) if frames else None,
    )
