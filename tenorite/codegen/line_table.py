"""The metadata that makes `.loc` directives, so that debuggers can name Python lines."""

from xdsl.ir import Operation

from tenorite.codegen.quoting import in_line_table, quoted
from tenorite.dialects import llvm
from tenorite.errors import Location
from tenorite.ir.locations import frames, places


class LineTable:
    def __init__(self) -> None:
        self._nodes: dict[str, str] = {}
        self._unit = self._scope = ""

    def _node(self, text: str) -> str:
        return self._nodes.setdefault(text, f"!{len(self._nodes)}")

    def _file(self, place: Location) -> str:
        name = quoted(in_line_table(place.file))
        return self._node(f'!DIFile(filename: {name}, directory: "")')

    def _function(self, name: str, file: str, line: int) -> str:
        return self._node(
            f"distinct !DISubprogram(name: {quoted(name)}, file: {file}, line: {line}, "
            f"scopeLine: {line}, type: !DISubroutineType(types: !{{}}), "
            f"spFlags: DISPFlagDefinition, unit: {self._unit})"
        )

    def enter(self, function: llvm.FuncOp) -> str:
        """Start a function; returns its node."""
        place = next(places(function.location), Location("<unknown>", 0))
        file = self._file(place)
        # `LineTablesOnly` would mark the whole target `debug`, which turns ptxas's optimiser off.
        self._unit = self._unit or self._node(
            f"distinct !DICompileUnit(language: DW_LANG_Python, file: {file}, "
            "isOptimized: true, emissionKind: DebugDirectivesOnly)"
        )
        self._scope = self._function(function.symbol, file, place.line)
        return self._scope

    def location(self, op: Operation) -> str | None:
        node = None
        for place, name in reversed(frames(op.location)):
            file = self._file(place)
            if node is None:
                block = f"scope: {self._scope}, file: {file}, discriminator: 0"
                scope = self._node(f"!DILexicalBlockFile({block})")
            else:
                scope = f"{self._function(name or 'helper', file, 0)}, inlinedAt: {node}"
            column = min(place.column, 65535)
            node = self._node(f"!DILocation(line: {place.line}, column: {column}, scope: {scope})")
        return node

    def text(self) -> str:
        if not self._unit:
            return ""
        version = self._node('!{i32 2, !"Debug Info Version", i32 3}')
        lines = [f"!llvm.dbg.cu = !{{{self._unit}}}", f"!llvm.module.flags = !{{{version}}}"]
        return "\n".join(lines + [f"{name} = {text}" for text, name in self._nodes.items()])
