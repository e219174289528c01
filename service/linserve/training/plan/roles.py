"""The role that the options give each column, which a table's header is enough to settle."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from linserve.errors import Invalid, quoted, suggestion
from linserve.options import Options
from linserve.terms.formula import EVERY, Product, column_list, parse_features
from linserve.terms.names import Names
from linserve.training.plan.log_target import parse_target
from linserve.training.plan.splitting import with_split_columns


class ColumnRoles(NamedTuple):
    """`options` name columns as the table spells them, and `features` are the columns that `products` name.

    "." stands for the usable `candidates`. Of the inputs, the `wanted` ones are used whatever they look like, and the
    `optional` ones only if they are usable.
    """

    options: Options
    target: str
    products: list[Product]
    features: frozenset[str]
    candidates: list[str]
    wanted: list[str]
    optional: list[str]


def column_roles(options: Options, columns: Sequence[str], max_terms: int) -> ColumnRoles:
    """Its lists are shared with later trainings on the same columns, so they must not be changed."""
    if options.test_data is None:
        return _roles(options, tuple(columns), max_terms)
    roles = _roles(replace(options, test_data=None), tuple(columns), max_terms)
    return roles._replace(options=replace(roles.options, test_data=options.test_data))


def named_columns(products: Sequence[Product]) -> dict[str, None]:
    """The columns that `features` names itself, and not through ".", in order."""
    return dict.fromkeys(f.input for factors in products for f in factors if f != EVERY)


@lru_cache(maxsize=4)
def _roles(options: Options, columns: tuple[str, ...], max_terms: int) -> ColumnRoles:
    names = Names(columns)
    if options.target is None:
        raise Invalid(f"Name the column to predict as target. {suggestion('', columns)}", "missing_option")
    target, written_target = parse_target(options.target, names)
    options = replace(
        with_split_columns(options, names),
        target=written_target,
        weights=options.weights and names.require(options.weights, "weights"),
        exposure=options.exposure and names.require(options.exposure, "exposure"),
        exclude=tuple(column_list(options.exclude, names, "exclude")),
        categorical=tuple(column_list(options.categorical, names, "categorical")),
        increasing=tuple(column_list(options.increasing, names, "increasing")),
        decreasing=tuple(column_list(options.decreasing, names, "decreasing")),
    )
    products = parse_features(options.features, names, max_terms)
    named = named_columns(products)
    _check_clashes(named, target, options)
    features = frozenset(named)
    taken = {target, options.weights, options.exposure, options.group_by, *options.exclude}
    candidates = [name for name in columns if name not in taken] if any(EVERY in p for p in products) else []
    # Naming a column as categorical says that it is wanted, whatever it looks like.
    named |= dict.fromkeys(name for name in options.categorical if name in candidates)
    optional = [name for name in candidates if name not in named]
    return ColumnRoles(options, target, products, features, candidates, list(named), optional)


def _check_clashes(features: Collection[str], target: str, options: Options) -> None:
    clashes = [
        (target, "the target", "a feature", target in features),
        (target, "the target", "the weights", target == options.weights),
        (target, "the target", "group_by", target == options.group_by),
        (options.weights, "the weights", "categorical", options.weights in options.categorical),
        (target, "the target", "the exposure", target == options.exposure),
        (options.exposure, "the exposure", "categorical", options.exposure in options.categorical),
        *((name, "a feature", "excluded", name in features) for name in options.exclude),
    ]
    for name, one, other, clash in clashes:
        if clash:
            raise Invalid(f"The column {quoted(name)} cannot be both {one} and {other}.", "invalid_option", column=name)
