"""Values from JSON, TOML, flags, forms and Python become checked options."""

import math
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from linserve.errors import Invalid, quoted, suggestion
from linserve.options.algorithms import ALGORITHMS, INFERENCE
from linserve.options.declaration import NAME_RULE, AlgorithmName, Field, Options, PartialOptions, fields_of

Declared = TypeVar("Declared", bound=msgspec.Struct)

# A column's name may hold a comma, so these lists are split only once the header is known.
COLUMN_LISTS = ("features", "exclude", "categorical", "increasing", "decreasing")
DESCENT_OPTIONS = ("learning_rate", "epochs", "batch_size", "shuffle", "initial", "log_every")
# For each option that only some algorithms take, those algorithms.
APPLIES_TO = {
    name: tuple(algorithm.name for algorithm in ALGORITHMS.values() if name in algorithm.options)
    for each in ALGORITHMS.values()
    for name in each.options
}
# Options whose values all have these types are remembered once they are checked.
SCALARS = {bool, int, float, str, type(None)}
BOTH_TESTS = "Give test_size or test_data, not both."
BOOLEAN_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def parse_options(given: Mapping[str, Any]) -> Options:
    """Checked training options. Each value may be typed or text; None and "" mean unset."""
    return _recalled(**given) if SCALARS.issuperset(map(type, given.values())) else _parsed(given)


@lru_cache(maxsize=4, typed=True)
def _recalled(**given: Any) -> Options:
    return _parsed(given)


def _parsed(given: Mapping[str, Any]) -> Options:
    options = parse_fields(Options, given)
    if options.test_data is not None and options.test_size:
        raise Invalid(BOTH_TESTS, "invalid_option")
    _check_reset(options)
    _check_feedback(options)
    if not options.append and options.like is None:
        check_applicable(options, None if options.algorithm == "auto" else options.algorithm)
        return options
    stated = frozenset(name for name, value in given.items() if _is_set(value))
    if options.like is not None and "name" not in stated:
        options = msgspec.structs.replace(options, name=options.like.partition("@")[0])
    return PartialOptions(**msgspec.structs.asdict(options), stated=stated)


def parse_fields(declaration: type[Declared], given: Mapping[str, Any]) -> Declared:
    """Fill any declared struct from typed values or text, naming the field at fault."""
    fields = fields_of(declaration)
    for name in given:
        if name not in fields:
            raise Invalid(f"There is no option {quoted(name)}. {suggestion(name, fields)}", "unknown_option")
    return declaration(**{name: _convert(declaration, name, value) for name, value in given.items() if _is_set(value)})


def check_applicable(options: Options, algorithm: AlgorithmName | None) -> None:
    """Refuse an option that would be ignored."""
    for name, message in inapplicable(options, algorithm).items():
        raise Invalid(message, "inapplicable_option", option=name)


def inapplicable(options: Options, algorithm: AlgorithmName | None) -> dict[str, str]:
    """Each option that is set but that the others rule out, with the reason. `algorithm` is None until it is known.

    These are refused when they are given, and dropped when `like` would inherit them.
    """
    reasons = {
        name: f"{name} applies only to gradient descent. Remove it, or set solver to gradient."
        for name in (() if options.solver == "gradient" else DESCENT_OPTIONS)
        if getattr(options, name) not in (None, ())
    }
    for name, algorithms in APPLIES_TO.items():
        if algorithm and getattr(options, name) is not None and not applies(name, options, algorithm):
            way_out = f"Remove it, or set algorithm to {' or '.join(algorithms)}."
            reasons[name] = f"{name} does not apply to algorithm {algorithm}. {way_out}"
    if options.test_data is not None and options.test_size:
        reasons["test_size"] = BOTH_TESTS
    if options.std_errors == "clustered" and options.group_by is None:
        reasons["std_errors"] = "Clustered standard errors need groups. Name their column in group_by."
    if algorithm and options.solver == "gradient" and not ALGORITHMS[algorithm].can_descend:
        reasons["solver"] = f"{ALGORITHMS[algorithm].title} has no gradient solver. Use solver exact."
    if algorithm and ALGORITHMS[algorithm].compares_methods:
        if options.intercept != "fit":
            reasons["intercept"] = "Deming regression always fits its intercept. Remove intercept."
        if options.missing == "impute":
            reasons["missing"] = "Deming regression always drops incomplete rows. Remove missing."
    return reasons | _ruled_out_by_curves(options, algorithm)


def _ruled_out_by_curves(options: Options, algorithm: AlgorithmName | None) -> dict[str, str]:
    """A clash is listed under both options, so that `like` drops whichever it would inherit."""
    if not options.curves:
        if options.pairs is None and not options.increasing and not options.decreasing:
            return {}
        has_curve = any("curve" in feature.lower() for feature in options.features)
        names = ("pairs",) if has_curve else ("pairs", "increasing", "decreasing")
        given = (name for name in names if getattr(options, name) not in (None, ()))
        return {name: f"{name} applies only with curves. Remove it, or set curves." for name in given}
    clashes = {
        name: f"{name} does not apply to curves, which choose their own penalties. Remove one of them."
        for name in ("alpha", "l1_ratio", "folds", *INFERENCE)
        if getattr(options, name) is not None
    }
    if options.intercept != "fit":
        clashes["intercept"] = "A model with curves always fits its intercept. Remove intercept."
    if options.solver != "exact":
        clashes["solver"] = "Gradient descent cannot fit curves. Use solver exact."
    if algorithm and not ALGORITHMS[algorithm].has_curves:
        suited = " or ".join(name for name, each in ALGORITHMS.items() if each.has_curves)
        clashes["algorithm"] = (
            f"curves does not apply to algorithm {algorithm}. Remove it, or set algorithm to {suited}."
        )
    return clashes | {"curves": next(iter(clashes.values()))} if clashes else {}


def applies(name: str, options: Options, algorithm: AlgorithmName) -> bool:
    """With an alpha of 0, a penalised algorithm has intervals like any least squares."""
    return algorithm in APPLIES_TO[name] or (name in INFERENCE and options.alpha == 0)


def _is_set(value: Any) -> bool:
    return value is not None and not (isinstance(value, str) and not value)


def _check_reset(options: Options) -> None:
    if options.reset and options.like is None:
        raise Invalid("reset applies only with like. Remove it, or name a version in like.", "inapplicable_option")
    for name in options.reset:
        if name not in fields_of(Options):
            message = f"reset cannot be {quoted(name)}, which is no option. {suggestion(name, fields_of(Options))}"
            raise Invalid(message, "invalid_option")


def _check_feedback(options: Options) -> None:
    if options.feedback_days is not None and not options.from_feedback:
        raise Invalid("feedback_days applies only with from_feedback. Remove it, or set that.", "inapplicable_option")
    if options.from_feedback and options.append:
        message = "from_feedback takes all the labelled traffic each time, so append would repeat rows. Remove append."
        raise Invalid(message, "inapplicable_option")


@cache
def _holder(declaration: type[msgspec.Struct], name: str) -> Any:
    """A struct of that one field. msgspec compiles a struct's checks once, but a bare annotation's on every call."""
    return msgspec.defstruct("Holder", [("value", fields_of(declaration)[name].annotation)])


def _convert(declaration: type[msgspec.Struct], name: str, value: Any) -> Any:
    field = fields_of(declaration)[name]
    kind = field.kinds[0]
    if isinstance(kind, inspect.AnyType):
        return value
    if field.name == "positive" and not isinstance(value, str) and str(value) in ("True", "False"):
        return str(value).lower()
    try:
        if isinstance(kind, inspect.VarTupleType):
            plain: Any = [_scalar(item, (kind.item_type,)) for item in _items(field, value)]
        else:
            plain = _scalar(value, field.kinds)
        return msgspec.convert({"value": plain}, _holder(declaration, name)).value
    except (ValueError, OverflowError, msgspec.ValidationError):
        hint = suggestion(value, field.words) if field.is_choice else f"It takes {_accepted(field)}."
        raise Invalid(f"{field.name} cannot be {quoted(value)}. {hint}", "invalid_option", option=name) from None


def _items(field: Field, value: Any) -> list[Any]:
    many = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    items = list(value) if many else [value]
    if field.name in COLUMN_LISTS:
        return items
    return [part for item in items for part in (_split(item) if isinstance(item, str) else [item])]


def _split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _scalar(value: Any, kinds: tuple[inspect.Type, ...]) -> Any:
    """Text becomes the number or boolean that the field wants, and a number becomes wanted text."""
    value = value.item() if hasattr(value, "item") else value
    wanted = {type(kind) for kind in kinds}
    if isinstance(value, str):
        if any(isinstance(kind, inspect.LiteralType) and value in kind.values for kind in kinds):
            return value
        if inspect.BoolType in wanted:
            return (BOOLEAN_WORDS | {"1": True, "0": False}).get(value.lower(), value)
        if wanted & {inspect.IntType, inspect.FloatType}:
            value = float(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(value)
    if inspect.IntType in wanted and isinstance(value, float) and value.is_integer():
        return int(value)
    if inspect.StrType in wanted and type(value) in (int, float):
        return str(value)
    if isinstance(value, str) and (not value.encode() or "\0" in value):
        raise ValueError(value)
    return value


def _accepted(field: Field) -> str:
    return " or ".join(_described(kind) for kind in field.kinds)


def _described(kind: inspect.Type) -> str:
    match kind:
        case inspect.VarTupleType():
            return f"a list, each item {_described(kind.item_type)}"
        case inspect.LiteralType():
            return " or ".join(map(quoted, kind.values))
        case inspect.BoolType():
            return "true or false"
        case inspect.IntType() | inspect.FloatType():
            bounds = {"above": kind.gt, "at least": kind.ge, "below": kind.lt, "at most": kind.le}
            limits = " and ".join(f"{word} {bound:,}" for word, bound in bounds.items() if bound is not None)
            noun = "a whole number" if isinstance(kind, inspect.IntType) else "a finite number"
            return f"{noun}, {limits}" if limits else noun
        case inspect.StrType() if kind.pattern:
            return NAME_RULE
        case _:
            return "text"
