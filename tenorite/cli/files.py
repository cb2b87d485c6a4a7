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


def write(file: str | None, text: str, unless: str | None = None) -> None:
    """Write to a file or to stdout; but never over the input, `unless`."""
    if file is None or file == STANDARD:
        sys.stdout.write(text)
        return
    try:
        if (
            unless
            and os.path.exists(file)
            and os.path.exists(unless)
            and os.path.samefile(file, unless)
        ):
            raise CompileError(f"{file} is the input, and would be overwritten")
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).write_text(text, encoding="utf-8", newline="\n")
    except OSError as error:
        raise CompileError(f"cannot write {file}: {error.strerror}") from None
