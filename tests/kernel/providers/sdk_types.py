"""Checks a request against the `TypedDict` that its maker's SDK declares for it: no unknown key, at any depth."""

import collections.abc
import functools
import types
import typing

import typing_extensions

_WRAPPERS = (typing_extensions.Required, typing_extensions.NotRequired, typing.Annotated)


@functools.cache
def _fields(table):
    return typing_extensions.get_type_hints(table, include_extras=True)


def fault_in(value, hint, path="body"):
    """The first thing about `value` that does not fit, or None."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in _WRAPPERS:
        return fault_in(value, arguments[0], path)
    if hasattr(hint, "__value__"):
        return fault_in(value, hint.__value__, path)
    if origin in (typing.Union, types.UnionType):
        faults = [fault_in(value, branch, path) for branch in arguments]
        return max(faults, key=lambda fault: fault.count(".")) if all(faults) else None
    if origin in (typing.Literal, typing_extensions.Literal):
        return None if value in arguments else f"{path}: {value!r} is not one of {arguments}"
    if typing_extensions.is_typeddict(hint):
        return _fault_in_table(value, _fields(hint), path)
    if origin in (dict, collections.abc.Mapping):
        return _fault_in_members(value, dict, arguments[1], path)
    if origin is not None:
        return _fault_in_members(value, list, arguments[0], path)
    fits = hint in (object, typing.Any) or type(value) is hint or (hint is float and type(value) is int)
    return None if fits else f"{path}: not a {hint}"


def _fault_in_members(value, kind, hint, path):
    if not isinstance(value, kind):
        return f"{path}: not a {kind.__name__}"
    members = value.items() if kind is dict else enumerate(value)
    return next(filter(None, (fault_in(member, hint, f"{path}.{key}") for key, member in members)), None)


def _fault_in_table(value, fields, path):
    if not isinstance(value, dict):
        return f"{path}: not an object"
    for name, hint in fields.items():
        if name in value and (fault := fault_in(value[name], hint, f"{path}.{name}")):
            return fault
        if name not in value and typing.get_origin(hint) is typing_extensions.Required:
            return f"{path}: {name} is missing"
    unknown = value.keys() - fields.keys()
    return f"{path}: unknown {sorted(unknown)}" if unknown else None
