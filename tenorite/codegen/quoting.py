"""Escapes names and strings for LLVM IR, so that a user's text is never read as IR."""

import re
from urllib.parse import quote

_BARE = re.compile(r"[A-Za-z_$.][\w$.]*", re.ASCII)
_UNSAFE = re.compile(rb'[^ -~]|["\\]')


def quoted(text: str) -> str:
    raw = text.encode(errors="surrogateescape")
    escaped = _UNSAFE.sub(lambda match: b"\\%02X" % ord(match[0]), raw)
    return f'"{escaped.decode()}"'


def escape_file_name(file: str) -> str:
    """Percent-encode a file name for a line table, as ptxas accepts only plain ASCII there."""
    return quote(file, safe="/\\: <>+,=()[]", errors="surrogateescape")


def identifier(name: str) -> str:
    return name if _BARE.fullmatch(name) else quoted(name)
