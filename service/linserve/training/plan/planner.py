"""Options and a table's columns decide the algorithm, the inputs and the terms."""

import math
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from linserve.errors import Invalid, listed, quoted
from linserve.options import ALGORITHMS, Options
from linserve.tables.table import Source, Table
from linserve.terms.encoding import Term
from linserve.terms.formula import build_terms
from linserve.terms.notes import Note
from linserve.terms.transforms import Category, Log, Power
from linserve.training.design.faults import located
from linserve.training.mapping import Mapper
from linserve.training.plan.family_choice import choose_algorithm, make_target
from linserve.training.plan.knots import with_fitted_transforms
from linserve.training.plan.log_target import check_has_logarithm, with_logarithm
from linserve.training.plan.missing_values import handle_missing
from linserve.training.plan.monotone import check_directions
from linserve.training.plan.plan import Plan
from linserve.training.plan.roles import ColumnRoles, column_roles
from linserve.training.plan.singletons import without_singletons
from linserve.training.plan.sparse_categories import harmful_categories
from linserve.training.plan.splitting import group_type, with_split

# The squares of smaller values, and of their rounding errors, underflow.
LEAST_EXPONENT = -130


def make_plan(
    source: Source, options: Options, max_terms: int, mapper: Mapper, keep: Collection[str] = ()
) -> tuple[Plan, Table]:
    """The columns in `keep` are not left out for having few rows a level."""
    roles = column_roles(options, source.names, max_terms)
    options, target = roles.options, roles.target
    table = _read_columns(source, roles)
    required = {*roles.wanted, target, options.weights, options.exposure}
    left_out = {c.name: c.left_out for c in table.columns.values() if c.left_out and c.name not in required}
    types = {column.name: column.type for column in table.columns.values()}

    def planned() -> Plan:
        usable = [name for name in roles.candidates if name not in left_out] if left_out else roles.candidates
        terms = build_terms(roles.products, usable, types, max_terms)
        return _plan_terms(terms, table, target, options, roles.features, list(left_out.values()), mapper)

    with located(table):
        plan = planned()
        check_directions(plan)
        if plan.is_additive:
            # Its penalties keep rare levels from doing harm, and many levels cost it little.
            return plan, table
        optional = {name for name, kind in types.items() if kind == "category"}.difference(required, keep)
        if optional and (harmful := harmful_categories(plan, table, optional, max_terms, mapper)):
            left_out |= harmful
            plan = planned()
        plan.check_size(max_terms)
        return without_singletons(plan, table, mapper), table


def _plan_terms(
    terms: list[Term],
    table: Table,
    target: str,
    options: Options,
    named: frozenset[str],
    left_out: list[Note],
    mapper: Mapper,
) -> Plan:
    names = list(dict.fromkeys([part.input for term in terms for part in term.parts]))
    _check_inputs(table, names, left_out)
    if options.exposure:
        _check_exposure_is_not_fitted(options.exposure, terms)
        names = list(dict.fromkeys([*names, options.exposure]))
    _check_sizes(table, terms, target)
    if is_logged := options.target != target:
        check_has_logarithm(table.columns[target])
    algorithm = choose_algorithm(table.columns[target], options)
    options = replace(options, algorithm=algorithm)
    if ALGORITHMS[algorithm].compares_methods:
        options = _deming_options(options, terms)
    if options.solver == "gradient" and (
        others := [b for term in terms for b in term.bases if type(b) is not Category]
    ):
        message = f"Gradient descent cannot fit the term {quoted(others[0])}. Use solver exact."
        raise Invalid(message, "inapplicable_option")
    if options.curves and options.missing == "auto" and any(table.columns[name].missing for name in names):
        # A gap's indicator is penalised like any other term, so nothing is gained by dropping its row.
        options = replace(options, missing="impute")
    handling = handle_missing(table, names, target, options, mapper)
    plan = Plan(
        options=replace(options, missing="impute" if handling.imputes else "drop"),
        algorithm=algorithm,
        target=make_target(table.columns[target], handling, options),
        inputs=handling.inputs,
        written=tuple(terms),
        gapped=handling.gapped,
        named=named,
        labelled=handling.labelled,
        used=handling.used,
        notes=[*table.notes, *left_out, *handling.notes],
    )
    if is_logged:
        plan = replace(plan, target=with_logarithm(plan.target, algorithm))
    return with_fitted_transforms(with_split(plan, table, mapper), table, mapper)


def _read_columns(source: Source, roles: ColumnRoles) -> Table:
    options, target, required, optional = roles.options, roles.target, roles.wanted, roles.optional
    numbers = [name for name in (options.weights, options.exposure) if name]
    typed = [*required, target, *numbers]
    keys = [
        name for name in (options.group_by, options.order_by) if name and name in source.names and name not in optional
    ]
    return source.read(
        list(dict.fromkeys([*typed, *filter(None, keys)])),
        optional,
        types={**dict.fromkeys(numbers, "number"), **group_type(options, typed)},
        as_typed=[name for name in options.categorical if name == target or name in required],
        target=target,
    )


def _check_exposure_is_not_fitted(exposure: str, terms: Sequence[Term]) -> None:
    if (offset := Term((Log(exposure),))) in terms:
        way_out = "Remove exposure to estimate it, or remove the term."
        message = f"exposure fixes the coefficient of {quoted(offset)} at 1, but features asks for it. {way_out}"
        raise Invalid(message, "invalid_option", column=exposure, option="exposure")


def _check_inputs(table: Table, names: Sequence[str], left_out: Sequence[Note]) -> None:
    if not names:
        reasons = "".join(f" {note.message}" for note in left_out[:5])
        raise Invalid(f"The table has no usable column to predict from.{reasons}", "no_usable_columns")
    for name in names:
        if table.columns[name].missing == table.rows:
            raise Invalid(
                f"The column {quoted(name)} is empty, so it cannot be a feature.", "empty_column", column=name
            )


def _check_sizes(table: Table, terms: Sequence[Term], target: str) -> None:
    if not [column for column in table.columns.values() if column.low > -1 and column.high < 1]:
        return
    sizes = {name: max(-column.low, column.high) for name, column in table.columns.items()}
    exponents = {name: math.log10(size) for name, size in sizes.items() if size > 0}
    for term in (*terms, Term((Power(target),))):
        if sum(f.power * exponents.get(f.input, 0) for f in term.factors if type(f) is Power) < LEAST_EXPONENT:
            message = f"The values of {quoted(term)} are too small to square and sum. Use a smaller unit."
            raise Invalid(message, "underflow", column=term.inputs[0])


def _deming_options(options: Options, terms: Sequence[Term]) -> Options:
    if len(terms) != 1 or terms[0].bases:
        message = f"Deming regression takes one numeric feature, not {listed(terms)}. Name it in features."
        raise Invalid(message, "invalid_option")
    if options.intercept != "fit" or options.missing == "impute":
        message = "Deming regression always fits its intercept and drops incomplete rows. Remove intercept and missing."
        raise Invalid(message, "inapplicable_option")
    return replace(options, missing="drop")
