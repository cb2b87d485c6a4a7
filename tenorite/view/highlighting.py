"""Splits each stage's text into a few kinds of token, for the page and for terminals."""

from collections.abc import Iterator
from functools import cache
from typing import Any, ClassVar

from pygments import token as t
from pygments.lexer import RegexLexer
from pygments.lexers.python import PythonLexer

_KINDS = {
    t.Comment: "comment",
    t.String: "string",
    t.Number: "number",
    t.Keyword.Type: "type",
    t.Keyword: "keyword",
    t.Operator.Word: "keyword",
    t.Name.Variable: "value",
    t.Name.Builtin: "type",
    t.Name.Function: "symbol",
    t.Name.Decorator: "symbol",
    t.Name.Label: "symbol",
}
_STRING = r'"(?:\\.|[^"\\\n])*"'
_REST = [
    (_STRING, t.String),
    (r"-?(?:0[xXfFdD][0-9a-fA-F]+|\d+(?:\.\d*)?(?:e[-+]?\d+)?)\b", t.Number),
    (r"[\w.$]+|\s+|.", t.Text),
]


class _Mlir(RegexLexer):  # type: ignore[misc]
    tokens: ClassVar = {
        "root": [
            (rf'//.*|loc\((?:{_STRING}|[^"\n])*?\)(?= *\{{?$)', t.Comment),
            (r"%[\w.$#-]+", t.Name.Variable),
            (r"[@^][\w.$-]+", t.Name.Function),
            (r"![\w.]+|\b(?:[su]?i|b?f)\d+\b", t.Keyword.Type),
            (r"[a-z_]\w*\.[a-z_][\w.]*\b(?! =)", t.Keyword),
            *_REST,
        ]
    }


class _LlvmIr(RegexLexer):  # type: ignore[misc]
    tokens: ClassVar = {
        "root": [
            (r";.*", t.Comment),
            (rf"%(?:[\w.$-]+|{_STRING})", t.Name.Variable),
            (rf"@(?:[\w.$-]+|{_STRING})|^[\w.$-]+:", t.Name.Function),
            (r"\b(?:i\d+|ptr|void|half|bfloat|float|double|label)\b", t.Keyword.Type),
            (r"(?:^|(?<=^  )|(?<= = ))(?:tail )?[a-z_]+\b", t.Keyword),
            *_REST,
        ]
    }


class _Ptx(RegexLexer):  # type: ignore[misc]
    tokens: ClassVar = {
        "root": [
            (r"//.*", t.Comment),
            (r"%[\w.]+", t.Name.Variable),
            (r"\$[\w$]+", t.Name.Label),
            (r"\.[a-z]\w*", t.Keyword.Type),
            (r"\b[a-z]\w*(?:\.[\w:]+)+|\b(?:bra|ret|exit|trap|call)\b", t.Keyword),
            *_REST,
        ]
    }


class _Sass(RegexLexer):  # type: ignore[misc]
    tokens: ClassVar = {
        "root": [
            (r"/\*.*?\*/", t.Comment),
            (r"\bU?[RP](?:\d+|Z|T)\b|\bSR_[\w.]+", t.Name.Variable),
            (r"\.L_\w+|^[\w$]+:", t.Name.Label),
            (r"\b[A-Z][\w.]*", t.Keyword),
            *_REST,
        ]
    }


_LEXERS = {".py": PythonLexer, ".mlir": _Mlir, ".ll": _LlvmIr, ".ptx": _Ptx, ".sass": _Sass}
_ESCAPES = {
    "comment": 90,
    "string": 32,
    "number": 33,
    "type": 36,
    "keyword": 35,
    "value": 34,
    "symbol": 1,
}


@cache
def _kind(token: Any) -> str:
    return next((kind for each, kind in _KINDS.items() if token in each), "")


def tokens(text: str, suffix: str) -> Iterator[tuple[str, str]]:
    """Each kind, or "", with its text. Joined, those are the whole."""
    for _, token, part in _LEXERS[suffix]().get_tokens_unprocessed(text):
        yield _kind(token), part


def for_terminal(text: str, suffix: str) -> str:
    return "".join(
        f"\x1b[{_ESCAPES[kind]}m{part}\x1b[0m" if kind else part
        for kind, part in tokens(text, suffix)
    )
