"""What to fit: options and a table's columns decide the algorithm, the inputs and the terms."""

import math
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from linserve.errors import Invalid, listed, quoted, suggestion
from linserve.model.card import Label
from linserve.options import Algorithm, Options, check_applicable
from linserve.tables.table import Column, Source, Table
from linserve.terms.contrasts import with_baseline
from linserve.terms.encoding import Encoding, Factor, Term
from linserve.terms.formula import EVERY, build_terms, check_term_count, column_list, parse_features
from linserve.terms.inputs import Input, Vector
from linserve.terms.names import Names
from linserve.terms.notes import Note
from linserve.training.design.rows import Target, located
from linserve.training.mapping import Mapper
from linserve.training.plan.counts import MAX_CLASSES
from linserve.training.plan.missing_values import cover

FOLDS = 5
# The squares of smaller values, and of their rounding errors, underflow.
LEAST_EXPONENT = -130
L1_RATIOS = {"ridge": 0.0, "lasso": 1.0, "elastic_net": 0.5, "logistic": 0.0}


class Plan(Struct, frozen=True, dict=True):
    """`written` are the terms that the user asked for. `options` name columns as the table spells them."""

    options: Options
    algorithm: Algorithm
    target: Target
    inputs: tuple[Input, ...]
    written: tuple[Term, ...]
    gapped: frozenset[str]
    used: int
    notes: list[Note]

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """The written terms, then an indicator for each number that has gaps."""
        if not self.gapped:
            return self.written
        numbers = (c.name for c in self.inputs if c.type != "category" and c.name in self.gapped)
        return (*self.written, *(Term((Factor(name, "missing"),)) for name in numbers))

    @cached_property
    def encoding(self) -> Encoding:
        """Of `terms`, before any fit has chosen the stand-ins for gaps."""
        return Encoding(self.inputs, self.terms, {})

    @cached_property
    def baselines(self) -> list[set[str]]:
        return with_baseline(self.terms, self.fixed_intercept is None)

    @property
    def ranges_depend_on_means(self) -> bool:
        """Summaries cannot say how the range of a power or product moves with an imputed value, so that comes first."""
        derived = (term for term in self.written if not term.plain_input)
        return self.options.scale == "minmax" and any(f.input in self.gapped for t in derived for f in t.factors)

    @property
    def fixed_intercept(self) -> float | None:
        return None if self.options.intercept == "fit" else self.options.intercept

    @property
    def lists_intercept(self) -> bool:
        """A fixed intercept is among the card's coefficients, unless it is 0."""
        return self.fixed_intercept != 0

    @property
    def alpha(self) -> float | Literal["auto"] | None:
        if self.options.alpha is None and self.algorithm in L1_RATIOS and self.algorithm != "logistic":
            return "auto"
        return self.options.alpha

    @property
    def l1_ratio(self) -> float:
        return L1_RATIOS.get(self.algorithm, 0.0) if self.options.l1_ratio is None else self.options.l1_ratio

    @property
    def folds(self) -> int:
        """1 when there is sure to be no cross-validation."""
        if self.algorithm not in L1_RATIOS or isinstance(self.alpha, float):
            return 1
        return self.options.folds or FOLDS

    def check_size(self, max_terms: int) -> None:
        if self.encoding.width <= max_terms:
            return
        levels = {c.name: len(c.levels) + (c.name in self.gapped) for c in self.inputs if c.type == "category"}
        sizes = (
            math.prod(max(levels[name] - (name in baselines), 1) for name in term.categories)
            for term, baselines in zip(self.terms, self.baselines, strict=True)
        )
        widest = max(levels, key=levels.__getitem__, default=None)
        cause = f" Each level is a term, and {quoted(widest)} has {levels[widest]:,}." if widest else ""
        check_term_count(sum(sizes), max_terms, cause)


def make_plan(source: Source, options: Options, max_terms: int, mapper: Mapper) -> tuple[Plan, Table]:
    names = Names(source.names)
    if options.target is None:
        raise Invalid(f"Name the column to predict as target. {suggestion('', source.names)}", "missing_option")
    target = names.require(options.target, "target")
    options = replace(
        options,
        target=target,
        weights=options.weights and names.require(options.weights, "weights"),
        exclude=tuple(column_list(options.exclude, names, "exclude")),
        categorical=tuple(column_list(options.categorical, names, "categorical")),
    )
    products = parse_features(options.features, names, max_terms)
    named = dict.fromkeys(f.input for factors in products for f in factors if f != EVERY)
    _check_roles(named, target, options)
    taken = {target, options.weights, *options.exclude}
    candidates = [name for name in source.names if name not in taken] if any(EVERY in p for p in products) else []
    # Naming a column as categorical says that it is wanted, whatever it looks like.
    named |= dict.fromkeys(name for name in options.categorical if name in candidates)
    table = _read_columns(source, [*named], [name for name in candidates if name not in named], target, options)

    required = {*named, target, options.weights}
    left_out = {c.name: c.left_out for c in table.columns.values() if c.left_out and c.name not in required}
    categories = {column.name for column in table.columns.values() if column.type == "category"}
    terms = build_terms(products, [name for name in candidates if name not in left_out], categories, max_terms)
    used_names = list(dict.fromkeys([p if isinstance(p, str) else p.input for term in terms for p in term.parts]))
    _check_inputs(table, used_names, list(left_out.values()))
    _check_sizes(table, [*terms, Term((Factor(target),))])
    algorithm = _algorithm(table.columns[target], options)
    options = replace(options, algorithm=algorithm)
    if algorithm == "deming":
        options = _deming_options(options, terms)
    with located(table):
        coverage = cover(table, used_names, target, options, mapper)
    plan = Plan(
        options=replace(options, missing="impute" if coverage.imputes else "drop"),
        algorithm=algorithm,
        target=_target(table.columns[target], coverage.targets, options),
        inputs=coverage.inputs,
        written=tuple(terms),
        gapped=coverage.gapped,
        used=coverage.used,
        notes=[*table.notes, *left_out.values(), *coverage.notes],
    )
    plan.check_size(max_terms)
    return plan, table


def _read_columns(source: Source, required: list[str], optional: list[str], target: str, options: Options) -> Table:
    weights = [options.weights] if options.weights else []
    return source.read(
        list(dict.fromkeys([*required, target, *weights])),
        optional,
        types=dict.fromkeys(weights, "number"),
        as_typed=[name for name in options.categorical if name == target or name in required],
        target=target,
    )


def _check_roles(features: Collection[str], target: str, options: Options) -> None:
    clashes = [
        (target, "the target", "a feature", target in features),
        (target, "the target", "the weights", target == options.weights),
        (options.weights, "the weights", "categorical", options.weights in options.categorical),
        *((name, "a feature", "excluded", name in features) for name in options.exclude),
    ]
    for name, one, other, clash in clashes:
        if clash:
            raise Invalid(f"The column {quoted(name)} cannot be both {one} and {other}.", "invalid_option", column=name)


def _check_inputs(table: Table, names: Sequence[str], left_out: Sequence[Note]) -> None:
    if not names:
        reasons = "".join(f" {note.message}" for note in left_out[:5])
        raise Invalid(f"The table has no usable column to predict from.{reasons}", "no_usable_columns")
    for name in names:
        if table.columns[name].missing == table.rows:
            raise Invalid(
                f"The column {quoted(name)} is empty, so it cannot be a feature.", "empty_column", column=name
            )


def _check_sizes(table: Table, terms: Sequence[Term]) -> None:
    if not any(column.low > -1 and column.high < 1 for column in table.columns.values()):
        return
    sizes = {name: max(-column.low, column.high) for name, column in table.columns.items()}
    exponents = {name: math.log10(size) for name, size in sizes.items() if size > 0}
    for term in terms:
        if sum(f.power * exponents.get(f.input, 0) for f in term.factors if f.function == "value") < LEAST_EXPONENT:
            message = f"The values of {quoted(term)} are too small to square and sum. Use a smaller unit."
            raise Invalid(message, "underflow", column=term.inputs[0])


def _algorithm(target: Column, options: Options) -> Algorithm:
    is_text = target.type == "category"
    if options.algorithm == "auto":
        is_binary = target.type == "number" and target.whole and (target.low, target.high) == (0, 1)
        algorithm: Algorithm = "logistic" if is_text or is_binary else "linear"
        check_applicable(options, algorithm)
        return algorithm
    if is_text and options.algorithm != "logistic" and target.levels and not target.boolean:
        raise Invalid(
            f"Algorithm {options.algorithm} predicts numbers, but the target {quoted(target.name)} holds "
            f"{listed(target.levels, 3)}. Use algorithm logistic, which takes alpha and l1_ratio for a penalty.",
            "target_not_numeric",
            column=target.name,
        )
    return options.algorithm


def _deming_options(options: Options, terms: Sequence[Term]) -> Options:
    if len(terms) != 1 or terms[0].categories:
        message = f"Deming regression takes one numeric feature, not {listed(terms)}. Name it in features."
        raise Invalid(message, "invalid_option")
    if options.intercept != "fit" or options.missing == "impute":
        message = "Deming regression always fits its intercept and drops incomplete rows. Remove intercept and missing."
        raise Invalid(message, "inapplicable_option")
    return replace(options, missing="drop")


def _target(column: Column, values: Vector, options: Options) -> Target:
    if options.algorithm == "logistic":
        return Target(column.name, _classes(column, values, options))
    return Target(column.name, kind="boolean" if column.boolean else "date" if column.type == "date" else None)


def _classes(target: Column, values: Vector, options: Options) -> tuple[Label, ...]:
    if target.type == "date":
        message = f"The target {quoted(target.name)} holds dates. Use algorithm linear, or list it in categorical."
        raise Invalid(message, "invalid_option", column=target.name)
    if len(values) > MAX_CLASSES:
        way_out = "Group the rare ones" if target.type == "category" else "Use algorithm linear"
        message = f"The target {quoted(target.name)} has more than {MAX_CLASSES} classes. {way_out}, or pick another."
        raise Invalid(message, "too_many_classes", column=target.name)
    classes: tuple[Label, ...]
    if target.type == "category":
        levels = [target.levels[int(code)] for code in values]
        classes = tuple(level == "true" for level in levels) if target.boolean else tuple(levels)
    else:
        classes = tuple(int(value) if target.whole and abs(value) < 2**53 else value for value in values.tolist())
    if len(classes) < 2:
        message = f"The target {quoted(target.name)} is {listed(classes)} in every usable row; a classifier needs two."
        raise Invalid(message, "one_class", column=target.name)
    if len(classes) > 2 and options.intercept not in ("fit", 0):
        raise Invalid("With more than two classes, intercept is fit or 0.", "inapplicable_option")
    return classes
