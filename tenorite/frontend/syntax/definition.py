"""A Python function, parsed and analysed once for all of its specialisations."""

import ast
import re
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cache
from inspect import Parameter, Signature
from types import FunctionType
from typing import Self

from xdsl.dialects.builtin import LocationAttr

from tenorite.capture import annotation_scopes
from tenorite.capture.source import Node, Source, as_definition, errors_at, source_of
from tenorite.errors import CompileError
from tenorite.frontend.syntax.name_analysis import Names, first_yield, free_names
from tenorite.frontend.syntax.unsupported import unsupported
from tenorite.ir.locations import file_location
from tenorite.types.annotations import Pattern, patterns_of
from tenorite.types.reflection import signature_of


class Definition:
    """A function's syntax tree, signature and annotations."""

    def __init__(
        self,
        function: FunctionType,
        source: Source,
        patterns: Mapping[str, Pattern],
        captures: tuple[str, ...],
    ) -> None:
        self.function = function
        """The function whose globals it uses: itself, or the outermost that it is nested in."""
        self.source, self.node, self.patterns = source, source.node, dict(patterns)
        self.__name__ = self.node.name
        self.names = Names(self.node, captures)
        self.uncaptured = annotation_scopes.names_of(function)
        """The enclosing variables that Python did not capture, as only annotations use them."""
        self.signature = _signature(self.node.args)
        self.free_names = cache(free_names)
        """Returns the free names of a function inside this one."""
        self._locations: dict[tuple[int, int], LocationAttr] = {}
        self._nested: dict[Hashable, Definition] = {}
        if node := first_yield(self.node):
            raise self.blame(unsupported(node), node)

    @classmethod
    def parse(
        cls,
        function: FunctionType,
        captures: tuple[str, ...] | None = None,
        is_annotated: bool = True,
    ) -> Self:
        """Parse a host function.

        `captures` is None for a plain function, whose defaults and enclosing variables are
        constants. A closure gets its defaults and the named captures with each call.
        """
        # Recursion needs an annotated result, so without annotations any function may recurse.
        with errors_at(function):
            patterns = patterns_of(function) if is_annotated else {"return": None}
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
        """Return the definition of a function or a lambda inside this one."""
        if (key := (node, *patterns.items())) not in self._nested:
            source = replace(
                self.source, node=as_definition(node) if isinstance(node, ast.Lambda) else node
            )
            self._nested[key] = Definition(self.function, source, patterns, captures)
        return self._nested[key]

    def mangle(self, name: str) -> str:
        """Return an attribute's real name: in a class, `__x` is `_Class__x`."""
        if not name.startswith("__") or name.endswith("__"):
            return name
        # A function's name is followed by `<locals>`, and a class's is not.
        classes = re.findall(r"(\w+)\.(?!<locals>)", self.function.__code__.co_qualname)
        return f"_{classes[-1].lstrip('_')}{name}" if classes else name

    @property
    def returns_self(self) -> bool:
        """Whether every path returns the first parameter, as an in-place operator's usually do."""
        first = next(iter(self.signature.parameters), "")
        results = (node.value for node in ast.walk(self.node) if isinstance(node, ast.Return))
        return (
            all(isinstance(result, ast.Name) and result.id == first for result in results)
            and isinstance(self.node.body[-1], ast.Return)
            and self.names.may_be_constant(first)
        )

    def location(self, node: Node) -> LocationAttr:
        if (key := (node.lineno, node.col_offset)) not in self._locations:
            column = self.source.column(*key)
            self._locations[key] = file_location(self.source.file, node.lineno, column)
        return self._locations[key]

    def blame(self, error: CompileError, node: Node) -> CompileError:
        """Give an error a node's location, unless it already has one in the user's code."""
        if error.location and not error.location.is_in_library:
            return error
        return error.add_locations(self.source.location(node))


def defaults_of(args: ast.arguments) -> dict[str, ast.expr]:
    """Return the expression for each parameter that has a default."""
    parameters = [*args.posonlyargs, *args.args, *args.kwonlyargs]
    defaults = [*args.defaults, *args.kw_defaults]
    pairs = zip(parameters[len(parameters) - len(defaults) :], defaults, strict=True)
    return {parameter.arg: default for parameter, default in pairs if default}


def _signature(args: ast.arguments) -> Signature:
    """Return the signature of a closure, with None standing for each default."""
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
            Parameter(
                parameter.arg, kind, default=None if parameter.arg in defaults else Parameter.empty
            )
            for kind, group in groups.items()
            for parameter in group
        ]
    )
