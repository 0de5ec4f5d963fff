"""Runtime type checks of the API's arguments, so that a wrong type fails early and by name."""

import functools
import inspect
import os
import reprlib
from annotationlib import Format
from collections.abc import Callable, Collection, Sequence
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, NamedTuple, TypeAliasType, get_args, get_origin

import numpy as np

from rpdlc.domain.errors import InputError
from rpdlc.domain.read_options import ReadOptions


class _TypeCheck(NamedTuple):
    """A predicate for one annotated type, and the type's description in error messages."""

    description: str
    accepts: Callable[[Any], bool]


def _is_string_collection(value: object) -> bool:
    return isinstance(value, Collection) and all(isinstance(item, str) for item in value)


_TYPE_CHECKS: dict[object, _TypeCheck] = {
    int: _TypeCheck("an integer", lambda value: isinstance(value, Integral)),
    float: _TypeCheck("a number", lambda value: isinstance(value, Real)),
    bool: _TypeCheck("True or False", lambda value: isinstance(value, Integral | np.bool_)),
    str: _TypeCheck("a string", lambda value: isinstance(value, str)),
    os.PathLike: _TypeCheck("a path", lambda value: isinstance(value, os.PathLike)),
    Callable: _TypeCheck("a function", callable),
    ReadOptions: _TypeCheck("a ReadOptions", lambda value: isinstance(value, ReadOptions)),
    Sequence[str]: _TypeCheck("a list of strings", _is_string_collection),
    NoneType: _TypeCheck("None", lambda value: value is None),
}


def check_argument_types[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate `function` to raise `InputError` for an argument that violates its annotation.

    Only parameters whose types are all in `_TYPE_CHECKS` are checked. The readers validate the
    others, such as graphs and tables.
    """
    # A method's annotations may refer to its class, which is not defined yet.
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    checks_by_parameter: dict[str, list[_TypeCheck]] = {}
    for name, parameter in signature.parameters.items():
        types = [
            member if member in _TYPE_CHECKS else get_origin(member)
            for member in _flatten_union(parameter.annotation)
        ]
        if all(member in _TYPE_CHECKS for member in types):
            checks_by_parameter[name] = [_TYPE_CHECKS[member] for member in types]

    @functools.wraps(function)
    def call_with_checks(*args: P.args, **kwargs: P.kwargs) -> R:
        for name, value in (*zip(signature.parameters, args, strict=False), *kwargs.items()):
            checks = checks_by_parameter.get(name)
            if checks and not any(check.accepts(value) for check in checks):
                expected = " or ".join(check.description for check in checks)
                raise build_type_error(name, expected, value)
        return function(*args, **kwargs)

    return call_with_checks


def _flatten_union(annotation: object) -> list[object]:
    """Return the member types of `annotation`, expanding type aliases and nested unions."""
    if isinstance(annotation, TypeAliasType):
        return _flatten_union(annotation.__value__)
    if isinstance(annotation, UnionType):
        return [leaf for member in get_args(annotation) for leaf in _flatten_union(member)]
    return [annotation]


def build_type_error(name: str, expected: str, value: object) -> InputError:
    """Build the error for a `value` of the parameter `name` that is not of the `expected` type."""
    short_repr = " ".join(reprlib.repr(value).split())
    return InputError(f"`{name}` must be {expected}, not {type(value).__name__} ({short_repr})")
