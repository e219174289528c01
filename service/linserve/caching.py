"""Attributes that are computed when they are first read."""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class cached_property(Generic[Value]):
    """As that of functools, which in Python 3.11 makes all instances of a class wait for one lock."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._name] = self._compute(instance)
        return value


class Deferrable(Generic[Value]):
    """A dataclass field that is None by default, and that may be given a `partial` which computes its value."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Value | None:
        if instance is None:
            return None
        value: Value | partial[Value | None] | None = instance.__dict__[self._name]
        if isinstance(value, partial):
            value = instance.__dict__[self._name] = value()
        return value

    def __set__(self, instance: Any, value: Value | partial[Value] | partial[Value | None] | None) -> None:
        instance.__dict__[self._name] = value


def with_fields(instance: Value, **changes: Any) -> Value:
    """As `dataclasses.replace`, for a dataclass with no `__post_init__`. A deferred field stays deferred."""
    changed = object.__new__(type(instance))
    changed.__dict__.update(instance.__dict__, **changes)
    return changed
