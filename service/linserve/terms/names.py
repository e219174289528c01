"""Column names match ignoring case and surrounding space."""

import unicodedata
from collections.abc import Iterable

from linserve.caching import cached_property
from linserve.errors import Invalid, quoted, suggestion


def fold(text: str) -> str:
    """The form under which two spellings of a name are the same."""
    return (text if text.isascii() else unicodedata.normalize("NFC", text)).strip().casefold()


class Names:
    """A table's column names, looked up the forgiving way. `code` is that of the refusal when one is absent."""

    def __init__(self, names: Iterable[str], code: str = "unknown_column") -> None:
        self._code = code
        self._exact = dict.fromkeys(names)

    @cached_property
    def _by_fold(self) -> dict[str, str]:
        return {fold(name): name for name in self._exact}

    def get(self, name: str) -> str | None:
        """The table's own spelling of `name`, if it has that column."""
        return name if name in self._exact else self._by_fold.get(fold(name))

    def require(self, name: str, role: str) -> str:
        """As `get`, but an absent column is refused. `role` says who asked, such as "target"."""
        found = self.get(name)
        if found is None:
            message = f"The table has no column {quoted(name)} ({role}). {self.hint(name)}"
            raise Invalid(message, self._code, column=name[:200])
        return found

    def hint(self, name: str) -> str:
        return suggestion(name, self._exact)
