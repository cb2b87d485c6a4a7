"""A Python function, read and analysed once for all of its specialisations."""

import ast
from inspect import CO_GENERATOR, signature
from types import FunctionType

from xdsl.dialects.builtin import LocationAttr

from tenorite.dialects.locations import file_location
from tenorite.errors import CompileError
from tenorite.frontend.names import Names
from tenorite.frontend.source import source_of
from tenorite.frontend.unsupported import unsupported
from tenorite.lang.annotations import patterns_of


class Definition:
    """What is known about a function before any argument is."""

    def __init__(self, function: FunctionType) -> None:
        self.function = function
        self.source = source_of(function)
        self.node = self.source.node
        self.names = Names(self.node)
        self.patterns = patterns_of(function)
        self.signature = signature(function, follow_wrapped=False)
        self._locations: dict[tuple[int, int], LocationAttr] = {}
        if function.__code__.co_flags & CO_GENERATOR:
            found = (
                each for each in ast.walk(self.node) if isinstance(each, ast.Yield | ast.YieldFrom)
            )
            raise self.blame(unsupported(node := next(found)), node)
        if self.node.args.kwarg:
            error = CompileError("**kwargs cannot be compiled", "name the parameters")
            raise error.at(self.source.location(self.node))

    def location(self, node: ast.expr | ast.stmt) -> LocationAttr:
        if (key := (node.lineno, node.col_offset)) not in self._locations:
            column = self.source.column(*key)
            self._locations[key] = file_location(self.source.file, node.lineno, column)
        return self._locations[key]

    def blame(self, error: CompileError, node: ast.expr | ast.stmt) -> CompileError:
        """Put an error at a node, unless a node inside that one has taken it."""
        return error if error.location else error.at(self.source.location(node))
