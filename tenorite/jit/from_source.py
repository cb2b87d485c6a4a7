"""`tn.from_source`: kernels from a string of Python."""

import hashlib
import io
import linecache
import re
import sys
import textwrap
from contextlib import suppress
from importlib.util import decode_source
from types import CodeType, ModuleType

from tenorite.capture import file_sources
from tenorite.errors import CompileError, Location
from tenorite.jit.pickling import SOURCE_MODULE


def from_source(text: str) -> ModuleType:
    """Run Python source as a new module, whose functions compile though they have no file."""
    if not isinstance(text, str):
        raise CompileError(f"from_source() takes a string, not {type(text).__name__}")
    lines = io.StringIO(text.removeprefix("\ufeff"), newline=None).read()
    text = textwrap.dedent(lines)
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
    file = f"<source {digest}>"
    # With no time stamp, linecache never evicts it.
    linecache.cache[file] = len(text), None, io.StringIO(text).readlines(), file
    module = ModuleType(f"{SOURCE_MODULE}{digest}")
    module.__file__ = file
    # A class's annotations are read in its module, which is found by name.
    if re.search(r"^\s*class\s", text, re.M):
        sys.modules[module.__name__] = module
    exec(compile_python(text, file), vars(module))
    return module


def compile_python(source: str | bytes, file: str) -> CodeType:
    """Compile Python source, and raise a `CompileError` for what Python rejects."""
    try:
        code = compile(source, file, "exec", dont_inherit=True)
    except SyntaxError as error:
        place = Location(file, error.lineno or 1, max(error.offset or 1, 1), text=error.text or "")
        raise CompileError(f"{type(error).__name__}: {error.msg}", location=place) from None
    except (ValueError, RecursionError, MemoryError) as error:
        reason = str(error) or "it is nested too deeply"
        raise CompileError(f"Python cannot compile {file}: {reason}") from None
    if isinstance(source, bytes):  # it is from a file, which may be edited while the code runs
        with suppress(UnicodeError):  # Python lets a comment hold any bytes
            file_sources.record(code, decode_source(source))
    return code
