"""Reads annotations and signatures in one way on every Python.

From 3.14 on, Python evaluates annotations when they are first read, so a read can raise. Here such
an annotation is its text, as if its author had quoted it.
"""

import inspect
import sys
import typing
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any


def evaluated_annotations(owner: Any) -> dict[str, object] | None:
    """Return the annotations of a function or a class, or None if one cannot be evaluated yet."""
    try:
        if isinstance(owner, type):
            return inspect.get_annotations(owner)
        return getattr(owner, "__annotations__", {})
    except Exception:  # `annotations_of` keeps the text, and evaluating that reports the error
        return None


if sys.version_info >= (3, 14):
    from annotationlib import Format, get_annotations

    def annotations_of(owner: Any) -> dict[str, object]:
        """Return the annotations of a function or a class, with text for those that fail."""
        if (annotations := evaluated_annotations(owner)) is not None:
            return annotations
        texts = get_annotations(owner, format=Format.STRING)
        try:
            values = get_annotations(owner, format=Format.FORWARDREF)
        except Exception:  # it fails for more than a missing name
            values = texts
        return {
            name: sys.intern(texts[name]) if _is_unresolved(value) else value
            for name, value in values.items()
        }

    def _is_unresolved(annotation: object) -> bool:
        if isinstance(annotation, str | typing.ForwardRef):
            return True
        return any(map(_is_unresolved, typing.get_args(annotation)))

    def signature_of(
        function: Callable[..., object], follow_wrapped: bool = True
    ) -> inspect.Signature:
        """Return a function's signature, even if its annotations cannot be evaluated."""
        try:
            return inspect.signature(function, follow_wrapped=follow_wrapped)
        except Exception:  # an error that is not an annotation's is raised again below
            return inspect.signature(
                function, follow_wrapped=follow_wrapped, annotation_format=Format.STRING
            )

else:

    def annotations_of(owner: Any) -> dict[str, object]:
        """Return the annotations of a function or a class."""
        return evaluated_annotations(owner) or {}

    def signature_of(
        function: Callable[..., object], follow_wrapped: bool = True
    ) -> inspect.Signature:
        """Return a function's signature."""
        return inspect.signature(function, follow_wrapped=follow_wrapped)


def own_annotations(function: FunctionType) -> dict[str, object]:
    """Return a function's annotations, unless `functools.wraps` copied them from another."""
    if (wrapped := getattr(function, "__wrapped__", None)) is None:
        return annotations_of(function)
    annotate = getattr(function, "__annotate__", None)
    if annotate is not None and annotate is getattr(wrapped, "__annotate__", None):
        return {}
    annotations, original = annotations_of(function), getattr(wrapped, "__func__", wrapped)
    return {} if annotations == evaluated_annotations(original) else annotations


def variables_in_signature(function: FunctionType) -> dict[str, object]:
    """Return a function's type parameters, and the variables that its annotations have captured."""
    variables = {
        variable.__name__: variable for variable in getattr(function, "__type_params__", ())
    }
    if isinstance(annotate := getattr(function, "__annotate__", None), FunctionType):
        variables |= captured_variables(annotate)
    return variables


def captured_variables(function: FunctionType) -> dict[str, object]:
    """Return the enclosing variables that a function has captured, and that have a value."""
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            variables[name] = cell.cell_contents
    return variables
