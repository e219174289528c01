"""Options in the signatures that `help` and a notebook's completion read while Python runs."""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any, TypeVar

import msgspec

from linserve.options.declaration import fields_of

Function = TypeVar("Function", bound=Callable[..., Any])


def lists_options(declaration: type[msgspec.Struct]) -> Callable[[Function], Function]:
    """A decorator that shows each declared option in place of a function's `**options`. Calls are not affected."""

    def decorate(function: Function) -> Function:
        written = signature(function)
        own = [each for each in written.parameters.values() if each.kind is not Parameter.VAR_KEYWORD]
        options = [
            Parameter(f.name, Parameter.KEYWORD_ONLY, default=f.default) for f in fields_of(declaration).values()
        ]
        vars(function)["__signature__"] = written.replace(parameters=own + options)
        return function

    return decorate
