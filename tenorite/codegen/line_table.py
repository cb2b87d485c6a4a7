"""The metadata that makes `.loc` directives, so that profilers can name Python lines."""

from urllib.parse import quote

from xdsl.ir import Operation

from tenorite.codegen.quoting import quoted
from tenorite.dialects import llvm
from tenorite.dialects.locations import places
from tenorite.errors import Location


class LineTable:
    def __init__(self) -> None:
        self._nodes: dict[str, str] = {}
        self._unit = self._scope = ""

    def _node(self, text: str) -> str:
        return self._nodes.setdefault(text, f"!{len(self._nodes)}")

    def _file(self, place: Location) -> str:
        # ptxas rejects a file name that is not plain ASCII.
        name = quote(place.file, safe="/\\: <>+,=@()[]", errors="surrogateescape")
        return self._node(f'!DIFile(filename: {quoted(name)}, directory: "")')

    def enter(self, function: llvm.FuncOp) -> str:
        """Start a function; returns its node."""
        place = next(places(function.location), Location("<unknown>", 0))
        file = self._file(place)
        # `LineTablesOnly` would mark the whole target `debug`, which turns ptxas's optimiser off.
        self._unit = self._unit or self._node(
            f"distinct !DICompileUnit(language: DW_LANG_Python, file: {file}, "
            "isOptimized: true, emissionKind: DebugDirectivesOnly)"
        )
        self._scope = self._node(
            f"distinct !DISubprogram(name: {quoted(function.symbol)}, file: {file}, "
            f"line: {place.line}, type: !DISubroutineType(types: !{{}}), "
            f"spFlags: DISPFlagDefinition, unit: {self._unit})"
        )
        return self._scope

    def location(self, op: Operation) -> str | None:
        if (place := next(places(op.location), None)) is None:
            return None
        parts = f"scope: {self._scope}, file: {self._file(place)}, discriminator: 0"
        scope = self._node(f"!DILexicalBlockFile({parts})")
        column = min(place.column, 65535)
        return self._node(f"!DILocation(line: {place.line}, column: {column}, scope: {scope})")

    def text(self) -> str:
        if not self._unit:
            return ""
        version = self._node('!{i32 2, !"Debug Info Version", i32 3}')
        lines = [f"!llvm.dbg.cu = !{{{self._unit}}}", f"!llvm.module.flags = !{{{version}}}"]
        return "\n".join(lines + [f"{name} = {text}" for text, name in self._nodes.items()])
