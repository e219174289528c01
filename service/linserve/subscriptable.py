"""Structs that can also be read as the JSON objects that they become."""

from collections.abc import Iterator
from typing import Any

import msgspec

from linserve.errors import quoted, suggestion


class Subscriptable(msgspec.Struct, frozen=True):
    """`card["metrics"]` is `card.metrics`, so code that reads the HTTP API's cards also reads Python's."""

    def keys(self) -> list[str]:
        return list(self._by_key())

    def items(self) -> list[tuple[str, Any]]:
        return list(self._by_key().items())

    def get(self, key: str, default: Any = None) -> Any:
        return self._by_key().get(key, default)

    def __getitem__(self, key: str) -> Any:
        if key not in (values := self._by_key()):
            raise KeyError(f"There is no field {quoted(key)}. {suggestion(key, values)}")
        return values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_key())

    def _ipython_key_completions_(self) -> list[str]:
        return self.keys()

    def _by_key(self) -> dict[str, Any]:
        pairs = zip(self.__struct_encode_fields__, msgspec.structs.astuple(self), strict=True)
        return {key: value for key, value in pairs if value is not msgspec.UNSET}
