"""Reads line tables back out of LLVM IR, PTX and SASS; and completes PTX's."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from tenorite.errors import Location


class Line(NamedTuple):
    text: str
    places: tuple[Location, ...] = ()
    """Where it came from, then the calls that it was inlined through."""


_Spot = tuple[str, int, int]
"""A file as the table spells it, a line and a column."""

_NODE = re.compile(r"^!(\d+) = (?:distinct )?!(DI\w+)\((.*)\)$", re.M)
_FIELD = re.compile(r'(\w+): (?:"([^"]*)"|!?(\d+))')
_ATTACHED = re.compile(r",? !dbg !(\d+)")
_FILE = re.compile(r'^\s*\.file\s+(\d+) .*"([^"]*)"$', re.M)
_LOC = re.compile(r"\s*\.loc\s+(\d+ \d+ \d+)(?:.*inlined_at (\d+ \d+ \d+))?")
_COMMENTED_LOC = re.compile(r"^\t\.loc\t(\d+) (\d+) (\d+)(?: *// (.*))?$", re.M)
_SPOT = re.compile(r"(.*?):(\d+)(?::(\d+))?(?: \])*")
_SASS_PLACE = re.compile(r'\s*//## File "([^"]*)", line (\d+)')


def _unescaped(name: str) -> str:
    return name.replace("\\\\", "\\").replace("\\5C", "\\")


def _place(file: str, line: int, column: int = 1) -> Location:
    return Location(unquote(file, errors="surrogateescape"), line, column)


class _Metadata:
    def __init__(self, ir: str) -> None:
        self._nodes = {
            number: {"": kind} | {key: a or b for key, a, b in _FIELD.findall(fields)}
            for number, kind, fields in _NODE.findall(ir)
        }

    def _frame(self, node: dict[str, str]) -> tuple[_Spot, str]:
        scope = self._nodes[node["scope"]]
        file = _unescaped(self._nodes[scope["file"]]["filename"])
        while "name" not in scope:
            scope = self._nodes[scope["scope"]]
        return (file, int(node["line"]), int(node.get("column", 0))), scope["name"]

    def names(self) -> dict[_Spot, str]:
        """Of the function that each inlined spot is in."""
        return dict(self._frame(each) for each in self._nodes.values() if "inlinedAt" in each)

    def places(self, number: str | None) -> Iterator[Location]:
        while (node := self._nodes.get(number or "")) and node[""] == "DILocation":
            if (spot := self._frame(node)[0])[1]:
                yield _place(*spot)
            number = node.get("inlinedAt")


def with_calls(ptx: str, ir: str) -> str:
    """Say through which calls each line was inlined. LLVM writes that only in comments."""
    if "inlinedAt:" not in ir:
        return ptx
    names, labels = _Metadata(ir).names(), dict[str, str]()
    files = {_unescaped(name): number for number, name in _FILE.findall(ptx)}
    listed = len(files)
    latest: list[str] = []

    def directives(found: re.Match[str]) -> str:
        if " @[ " not in (found[4] or ""):
            latest[:] = ["\t.loc\t{} {} {}".format(*found.groups())]
            return latest[0]
        chain, caller = [], None
        for text in reversed(found[4].split(" @[ ")):
            parts = _SPOT.fullmatch(text)
            assert parts, text
            file, line, column = spot = parts[1], int(parts[2]), int(parts[3] or 0)
            at = f"{files.setdefault(file, str(len(files) + 1))} {line} {column}"
            chain.append(f"\t.loc\t{at}")
            if caller:
                name = names.get(spot, "helper")
                label = labels.setdefault(name, f"$L__info_string{len(labels)}")
                chain[-1] += f", function_name {label}, inlined_at {caller}"
            caller = at
        # `inlined_at` refers to an earlier directive, which must be there.
        known = len(chain) - 1 if chain[:-1] == latest[:-1] else 0
        latest[:] = chain
        return "\n".join(chain[known:])

    def in_function(text: str) -> str:
        latest.clear()
        return _COMMENTED_LOC.sub(directives, text)

    lines = ["".join(map(in_function, re.split(r"(?m)(?=^\{$)", ptx))).rstrip()]
    for name, number in [*files.items()][listed:]:
        lines.append('\t.file\t{} "{}"'.format(number, name.replace("\\", "\\\\")))
    if labels:
        lines.append("\t.section\t.debug_str\n\t{")
        for name, label in labels.items():
            lines += f"{label}:", f".b8 {','.join(map(str, name.encode()))},0"
        lines.append("\t}")
    return "\n".join(lines) + "\n"


def ir_lines(ir: str) -> Iterator[Line]:
    """Without the table."""
    metadata = _Metadata(ir)
    for text in ir.splitlines():
        if text.startswith("!"):
            continue
        found = _ATTACHED.search(text)
        yield Line(_ATTACHED.sub("", text), tuple(metadata.places(found[1] if found else None)))


def ptx_lines(ptx: str) -> Iterator[Line]:
    """Without the table."""
    files = {number: _unescaped(name) for number, name in _FILE.findall(ptx)}
    chains: dict[str, tuple[Location, ...]] = {}
    places: tuple[Location, ...] = ()
    for text in re.split(r"(?m)^\s*\.(?:file|section)\s", ptx)[0].splitlines():
        if found := _LOC.match(text):
            file, line, column = found[1].split()
            own = [_place(files[file], int(line), int(column))] if int(line) else []
            places = chains[found[1]] = (*own, *chains.get(found[2], ()))
        elif not re.fullmatch(r"\$L__(tmp|func_begin|func_end)\d+:|\s*//.*", text):
            places = () if text == "}" else places
            code = re.sub(r"\s+// .*", "", text)
            yield Line(code, places if code.startswith("\t") else ())


def sass_lines(listing: str) -> Iterator[Line]:
    """The instructions and labels in what `nvdisasm -c -gi` prints."""
    places: tuple[Location, ...] = ()
    is_new = True
    for text in listing.splitlines():
        if found := _SASS_PLACE.match(text):
            places, is_new = (*(() if is_new else places), _place(found[1], int(found[2]))), False
        elif found := re.fullmatch(r"\s*/\*([0-9a-f]+)\*/\s+(.*?) ?;", text):
            is_new = True
            yield Line(f"  /*{found[1]}*/  {found[2]};", places)
        elif text.startswith(".text."):
            places = ()
        elif text.endswith(":"):
            yield Line(text)
