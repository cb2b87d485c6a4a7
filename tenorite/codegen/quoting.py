"""Names and strings in LLVM IR. Whatever a user's text holds, it stays text."""

import re
from urllib.parse import quote

_BARE = re.compile(r"[A-Za-z_$.][\w$.]*", re.ASCII)
_UNSAFE = re.compile(rb'[^ -~]|["\\]')


def quoted(text: str) -> str:
    raw = text.encode(errors="surrogateescape")
    escaped = _UNSAFE.sub(lambda found: b"\\%02X" % ord(found[0]), raw)
    return f'"{escaped.decode()}"'


def in_line_table(file: str) -> str:
    """ptxas rejects a file name that is not plain ASCII."""
    return quote(file, safe="/\\: <>+,=()[]", errors="surrogateescape")


def identifier(name: str) -> str:
    return name if _BARE.fullmatch(name) else quoted(name)
