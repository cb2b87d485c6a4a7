"""Names and strings in LLVM IR. Whatever a user's text holds, it stays text."""

import re

_BARE = re.compile(r"[A-Za-z_$.][\w$.]*", re.ASCII)


def quoted(text: str) -> str:
    escaped = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}"
        for byte in text.encode(errors="surrogateescape")
    )
    return f'"{"".join(escaped)}"'


def identifier(name: str) -> str:
    return name if _BARE.fullmatch(name) else quoted(name)
