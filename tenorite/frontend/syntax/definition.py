"""A Python function, read and analysed once for all of its specialisations."""

import ast
import re
from collections.abc import Hashable, Mapping
from dataclasses import replace
from inspect import Parameter, Signature
from types import FunctionType
from typing import Self

from xdsl.dialects.builtin import LocationAttr

from tenorite.capture import annotation_scopes
from tenorite.capture.source import Node, Source, as_definition, placing, source_of
from tenorite.errors import CompileError
from tenorite.frontend.syntax.name_analysis import Names, first_yield
from tenorite.frontend.syntax.unsupported import unsupported
from tenorite.ir.locations import file_location
from tenorite.types.annotations import Pattern, patterns_of
from tenorite.types.reflection import signature_of


class Definition:
    """What is known about a function before any argument is."""

    def __init__(
        self,
        function: FunctionType,
        source: Source,
        patterns: Mapping[str, Pattern],
        captures: tuple[str, ...],
    ) -> None:
        self.function = function
        """Itself, or the outermost that it is nested in: where its globals are."""
        self.source, self.node, self.patterns = source, source.node, dict(patterns)
        self.__name__ = self.node.name
        self.names = Names(self.node, captures)
        self.uncaptured = annotation_scopes.names_of(function)
        """The enclosing variables that Python did not capture, as only annotations use them."""
        self.signature = _signature(self.node.args)
        self._locations: dict[tuple[int, int], LocationAttr] = {}
        self._nested: dict[Hashable, Definition] = {}
        if node := first_yield(self.node):
            raise self.blame(unsupported(node), node)

    @classmethod
    def parse(
        cls, function: FunctionType, captures: tuple[str, ...] | None = None, annotated: bool = True
    ) -> Self:
        """A closure's defaults and captures come with each call; a function's are constants."""
        # With no annotations to ask for, any function may be recursive.
        with placing(function):
            patterns = patterns_of(function) if annotated else {"return": None}
        definition = cls(function, source_of(function), patterns, captures or ())
        if captures is None:
            definition.signature = signature_of(function, follow_wrapped=False)
        return definition

    def nested(
        self,
        node: ast.FunctionDef | ast.Lambda,
        patterns: Mapping[str, Pattern],
        captures: tuple[str, ...],
    ) -> "Definition":
        if (key := (node, *patterns.items())) not in self._nested:
            source = replace(
                self.source, node=as_definition(node) if isinstance(node, ast.Lambda) else node
            )
            self._nested[key] = Definition(self.function, source, patterns, captures)
        return self._nested[key]

    def mangled(self, name: str) -> str:
        """An attribute's real name: in a class, `__x` is `_Class__x`."""
        if not name.startswith("__") or name.endswith("__"):
            return name
        # A function's name is followed by `<locals>`, and a class's is not.
        classes = re.findall(r"(\w+)\.(?!<locals>)", self.function.__code__.co_qualname)
        return f"_{classes[-1].lstrip('_')}{name}" if classes else name

    @property
    def returns_its_first(self) -> bool:
        """Whether every `return` gives the first parameter, as an in-place operator's does."""
        first = next(iter(self.signature.parameters), "")
        results = [each.value for each in ast.walk(self.node) if isinstance(each, ast.Return)]
        same = all(isinstance(each, ast.Name) and each.id == first for each in results)
        return (
            same
            and isinstance(self.node.body[-1], ast.Return)
            and self.names.may_be_constant(first)
        )

    def location(self, node: Node) -> LocationAttr:
        if (key := (node.lineno, node.col_offset)) not in self._locations:
            column = self.source.column(*key)
            self._locations[key] = file_location(self.source.file, node.lineno, column)
        return self._locations[key]

    def blame(self, error: CompileError, node: Node) -> CompileError:
        """Put an error at a node, unless a node inside that one has taken it."""
        return (
            error
            if error.location and not error.location.is_in_library
            else error.at(self.source.location(node))
        )


def defaults_of(args: ast.arguments) -> dict[str, ast.expr]:
    positional = [*args.posonlyargs, *args.args]
    pairs = [
        *zip(positional[len(positional) - len(args.defaults) :], args.defaults, strict=True),
        *zip(args.kwonlyargs, args.kw_defaults, strict=True),
    ]
    return {each.arg: default for each, default in pairs if default}


def _signature(args: ast.arguments) -> Signature:
    groups = {
        Parameter.POSITIONAL_ONLY: args.posonlyargs,
        Parameter.POSITIONAL_OR_KEYWORD: args.args,
        Parameter.VAR_POSITIONAL: [args.vararg] if args.vararg else [],
        Parameter.KEYWORD_ONLY: args.kwonlyargs,
        Parameter.VAR_KEYWORD: [args.kwarg] if args.kwarg else [],
    }
    defaults = defaults_of(args)
    return Signature(
        [
            Parameter(each.arg, kind, default=None if each.arg in defaults else Parameter.empty)
            for kind, group in groups.items()
            for each in group
        ]
    )
