"""The syntax of `features`. It is matched against column names and never evaluated."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from itertools import combinations, product

from msgspec.structs import replace

from linserve.errors import Invalid, TooLarge, quoted
from linserve.terms.encoding import Term
from linserve.terms.inputs import InputType
from linserve.terms.names import Names
from linserve.terms.transforms import BY_TAG, Category, Factor, Power, Transform

MAX_POWER = 20
MAX_PARTS = 8
# The most separators that one column's name may hold and still be found inside a longer text.
MAX_SEPARATORS = 8

# "." until the usable columns are known. No column has an empty name.
EVERY = Power("")
Product = tuple[Transform, ...]
FUNCTIONS = {tag: kind for tag, kind in BY_TAG.items() if kind.is_written}
HOLDS = {"number": "numbers", "category": "categories"}

_POWER = re.compile(r"(.+)\^\s*([-+.\d]{1,9})", re.DOTALL)
# Signs of a formula in R's or Python's syntax.
_FOREIGN = re.compile(r"[+~(/]|^-|^[01]$")
_CALL = re.compile(rf"({'|'.join(FUNCTIONS)})\s*\((.+)\)", re.DOTALL | re.IGNORECASE)


def column_list(entries: Sequence[str], names: Names, role: str) -> list[str]:
    """The columns that comma-separated `entries` name, in the table's spelling."""
    if not entries:
        return []
    pieces = (piece for entry in entries for piece in _split(entry, ",", names.get) if piece)
    return list(dict.fromkeys(names.require(piece, role) for piece in pieces))


def parse_features(entries: Sequence[str], names: Names, max_terms: int) -> list[Product]:
    """The products that `entries` ask for; `a*b` gives a, b and a:b."""

    def split(text: str, separator: str) -> list[str]:
        return _split(text, separator, lambda piece: _transform(piece, names))

    if not entries:
        return [(EVERY,)]
    products: list[Product] = []
    for text in (piece for entry in entries for piece in split(entry, ",") if piece):
        crossed = [[_require(part, text, names) for part in split(piece, ":")] for piece in split(text, "*")]
        if sum(map(len, crossed)) > MAX_PARTS:
            raise TooLarge(f"The feature {quoted(text)} multiplies more than {MAX_PARTS} parts.", "too_many_terms")
        for size in range(1, len(crossed) + 1):
            products += [tuple(f for part in parts for f in part) for parts in combinations(crossed, size)]
        check_term_count(len(products), max_terms)
    return products


def build_terms(
    products: list[Product], usable: Sequence[str], types: Mapping[str, InputType], max_terms: int
) -> list[Term]:
    """Distinct terms in the order written, with "." expanded and categories told from numbers."""
    if products == [(EVERY,)]:
        check_term_count(len(usable), max_terms)
        return _plain_terms(usable, types)
    terms: dict[Hashable, Term] = {}
    for factors in products:
        if factors == (EVERY,):
            terms |= {term.parts[0]: term for term in _plain_terms(usable, types)}
        else:
            for each in product(*(map(Power, usable) if factor == EVERY else [factor] for factor in factors)):
                term = _term(each, types)
                terms.setdefault(frozenset(term.parts) if len(term.parts) > 1 else term.parts[0], term)
                check_term_count(len(terms), max_terms)
        check_term_count(len(terms), max_terms)
    return list(terms.values())


def _plain_terms(names: Sequence[str], types: Mapping[str, InputType]) -> list[Term]:
    return list(_terms_by_type(tuple(names), tuple(map(types.__getitem__, names))))


@lru_cache(maxsize=2)
def _terms_by_type(names: tuple[str, ...], types: tuple[InputType, ...]) -> list[Term]:
    pairs = zip(names, types, strict=True)
    return [Term((Category(name) if kind == "category" else Power(name),)) for name, kind in pairs]


def check_term_count(count: int, max_terms: int, cause: str = "") -> None:
    if count > max_terms:
        raise TooLarge(
            f"The model would have more than {max_terms:,} terms.{cause} "
            "Name fewer features, exclude some columns, or raise max_terms.",
            "too_many_terms",
        )


def _split(text: str, separator: str, is_known: Callable[[str], object]) -> list[str]:
    """Split at `separator`, except inside a column's own name."""
    if is_known(text.strip()):
        return [text.strip()]
    pieces = text.split(separator)
    found, start = [], 0
    while start < len(pieces):
        ends = range(min(len(pieces), start + MAX_SEPARATORS + 1), start + 1, -1)
        end = next((e for e in ends if is_known(separator.join(pieces[start:e]).strip())), start + 1)
        found.append(separator.join(pieces[start:end]).strip())
        start = end
    return found


def _unwrap(text: str, names: Names) -> tuple[str, type[Transform], str]:
    """The name inside `function(name)^power`, the function, and the power as written."""
    power = "1"
    if not names.get(text) and (match := _POWER.fullmatch(text)):
        text, power = match[1].strip(), match[2]
    if not names.get(text) and (match := _CALL.fullmatch(text)):
        return match[2].strip(), FUNCTIONS[match[1].lower()], power
    return text, Power, power


def _transform(text: str, names: Names) -> Transform | None:
    name, kind, power = _unwrap(text, names)
    column = names.get(name)
    if column is None or not power.isdecimal() or not 1 <= int(power) <= MAX_POWER:
        return None
    if issubclass(kind, Factor):
        return kind(column, int(power))
    if int(power) != 1:
        raise Invalid(
            f"{quoted(kind(column))} has several columns, so it cannot be raised to a power.",
            "bad_term",
            option="features",
        )
    return kind(column)


def _require(text: str, feature: str, names: Names) -> Transform:
    if factor := _transform(text, names):
        return factor
    if text == ".":
        return EVERY
    name = _unwrap(text, names)[0]
    if not names.get(name) and (not name or _FOREIGN.search(name)):
        raise Invalid(
            f"The feature {quoted(feature)} is neither a column nor a term. Terms are separated by commas, and each "
            f"is a column, x^2, {', '.join(f'{tag}(x)' for tag in FUNCTIONS)}, a:b or a*b; "
            f"for no intercept, set intercept to 0. {names.hint(name)}",
            "unknown_column",
            column=name[:200] or None,
        )
    names.require(name, "features" if name == feature else f"in the feature {quoted(feature)}")
    raise Invalid(
        f"In the feature {quoted(feature)}, a power must be a whole number from 1 to {MAX_POWER}.",
        "bad_term",
        option="features",
    )


def _term(parts: Product, types: Mapping[str, InputType]) -> Term:
    """The product, with a category told from a number and repeated factors gathered into a power."""
    powers: Counter[Transform] = Counter()
    for part in parts:
        kind = types[part.input]
        if kind == "category" and part == Power(part.input):
            part = Category(part.input)
        if kind not in part.takes:
            needs, holds = HOLDS.get(part.takes[0], f"{part.takes[0]}s"), HOLDS.get(kind, f"{kind}s")
            message = f"{quoted(part)} needs {needs}, but the column {quoted(part.input)} holds {holds}."
            raise Invalid(message, "bad_term", column=part.input, option="features")
        powers[replace(part, power=1) if isinstance(part, Factor) else part] += getattr(part, "power", 1)
    return Term(tuple(replace(part, power=n) if isinstance(part, Factor) else part for part, n in powers.items()))
