"""Reads annotations and signatures in the same way on every version of Python.

From 3.14 on, Python evaluates annotations when they are first read, so a read can raise. This
module returns such an annotation as text, as if its author had quoted it.
"""

import inspect
import sys
import typing
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format, get_annotations


def evaluated_annotations(owner: Any) -> dict[str, object] | None:
    """Return the annotations of a function or a class, or None if one cannot be evaluated yet."""
    try:
        if isinstance(owner, type):
            return inspect.get_annotations(owner)
        return getattr(owner, "__annotations__", {})
    except Exception:  # `annotations_of` keeps the text, and evaluating that reports the error
        return None


def annotations_of(owner: Any) -> dict[str, object]:
    """Return the annotations of a function or a class, with text for those that fail."""
    annotations = evaluated_annotations(owner)
    if sys.version_info >= (3, 14) and annotations is None:
        texts = get_annotations(owner, format=Format.STRING)
        try:
            values = get_annotations(owner, format=Format.FORWARDREF)
        except Exception:  # an annotation raised for some other reason than a missing name
            values = texts
        return {
            name: sys.intern(texts[name]) if _is_unresolved(value) else value
            for name, value in values.items()
        }
    return {} if annotations is None else annotations


def _is_unresolved(annotation: object) -> bool:
    is_text = isinstance(annotation, str | typing.ForwardRef)
    return is_text or any(map(_is_unresolved, typing.get_args(annotation)))


def signature_of(function: Callable[..., object], follow_wrapped: bool = True) -> inspect.Signature:
    """Return a function's signature, even if its annotations cannot be evaluated."""
    try:
        return inspect.signature(function, follow_wrapped=follow_wrapped)
    except Exception:
        if sys.version_info >= (3, 14):  # an error that is not an annotation's is raised again
            return inspect.signature(
                function, follow_wrapped=follow_wrapped, annotation_format=Format.STRING
            )
        raise


def own_annotations(function: FunctionType) -> dict[str, object]:
    """Return a function's annotations, unless `functools.wraps` copied them from another."""
    if (wrapped := getattr(function, "__wrapped__", None)) is None:
        return annotations_of(function)
    annotate = getattr(function, "__annotate__", None)
    if annotate is not None and annotate is getattr(wrapped, "__annotate__", None):
        return {}
    annotations, original = annotations_of(function), getattr(wrapped, "__func__", wrapped)
    return {} if annotations == evaluated_annotations(original) else annotations


def type_parameters(owner: object) -> dict[str, object]:
    """Return the type parameters of a function or a class, as in `def f[T]()`, by name."""
    return {variable.__name__: variable for variable in getattr(owner, "__type_params__", ())}


def variables_in_signature(function: FunctionType) -> dict[str, object]:
    """Return a function's type parameters, and the variables that its annotations have captured."""
    variables = type_parameters(function)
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
