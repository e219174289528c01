"""The target's column decides the algorithm that `auto` stands for, the family and the classes."""

from typing import Literal

from msgspec.structs import asdict

from linserve.arrays import Vector
from linserve.errors import Invalid, listed, quoted
from linserve.families import family_of
from linserve.model.card import Label
from linserve.options import AlgorithmName, Options, check_applicable
from linserve.tables.table import Column
from linserve.training.design.target import Target
from linserve.training.plan.counts import MAX_CLASSES
from linserve.training.plan.missing_values import MissingHandling


def choose_algorithm(target: Column, options: Options) -> AlgorithmName:
    is_text = target.type == "category"
    if options.algorithm == "auto":
        is_binary = target.type == "number" and target.whole and (target.low, target.high) == (0, 1)
        algorithm: AlgorithmName = "logistic" if is_text or is_binary else "linear"
        check_applicable(options, algorithm)
        return algorithm
    if is_text and not family_of(options.algorithm).has_classes and target.levels and not target.boolean:
        raise Invalid(
            f"Algorithm {options.algorithm} predicts numbers, but the target {quoted(target.name)} holds "
            f"{listed(target.levels, 3)}. Use algorithm logistic, which takes alpha and l1_ratio for a penalty.",
            "target_not_numeric",
            column=target.name,
        )
    return options.algorithm


def make_target(column: Column, handling: MissingHandling, options: Options) -> Target:
    family, given = family_of(options.algorithm), asdict(options)
    if handling.has_proportions and options.solver == "gradient":
        raise Invalid("Gradient descent cannot fit proportions. Use solver exact.", "inapplicable_option")
    if family.has_classes and not handling.has_proportions:
        classes = _classes(column, handling.targets, options)
        return Target(column.name, family.build(given, len(classes)), classes)
    kind: Literal["boolean", "date"] | None = "boolean" if column.boolean else "date" if column.type == "date" else None
    return Target(column.name, family.build(given, 0), kind=kind, exposure=options.exposure)


def _classes(target: Column, values: Vector, options: Options) -> tuple[Label, ...]:
    if target.type == "date":
        message = f"The target {quoted(target.name)} holds dates. Use algorithm linear, or list it in categorical."
        raise Invalid(message, "invalid_option", column=target.name)
    if len(values) > MAX_CLASSES:
        way_out = "Group the rare ones" if target.type == "category" else "Use algorithm linear"
        if target.type == "number" and 0 <= target.low < target.high <= 100:
            way_out += ", turn percentages into proportions from 0 to 1"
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
