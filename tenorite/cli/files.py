"""Reading and writing the files that a command names."""

import codecs
import os
import sys
from pathlib import Path

from tenorite.errors import CompileError

STANDARD = "-"
UTF16_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE


def read_bytes(file: str) -> bytes:
    try:
        return sys.stdin.buffer.read() if file == STANDARD else Path(file).read_bytes()
    except OSError as error:
        raise CompileError(f"cannot read {file}: {error.strerror}") from None


def read_text(file: str) -> str:
    data = read_bytes(file)
    # PowerShell's `>` writes UTF-16.
    wide = data.startswith(UTF16_MARKS)
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise CompileError(f"{file} is not UTF-8 text: byte {error.start} is invalid") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def is_standard(file: str | None) -> bool:
    return file in (None, STANDARD)


def are_same(a: str | None, b: str | None) -> bool:
    if not a or not b or STANDARD in (a, b):
        return is_standard(a) and is_standard(b)
    both_exist = os.path.exists(a) and os.path.exists(b)
    return os.path.samefile(a, b) if both_exist else os.path.abspath(a) == os.path.abspath(b)


def write(file: str | None, contents: str | bytes, unless: str | None = None) -> None:
    """Write to a file or to stdout; but never over the input, `unless`."""
    if file is None or file == STANDARD:
        if isinstance(contents, str):
            sys.stdout.write(contents)
        else:
            sys.stdout.buffer.write(contents)
        return
    try:
        if are_same(file, unless):
            raise CompileError(f"{file} is the input, and would be overwritten")
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    except OSError as error:
        raise CompileError(f"cannot write {file}: {error.strerror}") from None
