"""Training options, declared once. Flags, request validation, OpenAPI, forms and docs derive from them."""

from linserve.options.algorithms import ALGORITHMS
from linserve.options.declaration import (
    NAME_PATTERN,
    AlgorithmName,
    Field,
    Options,
    Reading,
    fields_of,
)
from linserve.options.evaluating import EvaluateOptions
from linserve.options.parsing import check_applicable, parse_fields, parse_options

__all__ = [
    "ALGORITHMS",
    "NAME_PATTERN",
    "AlgorithmName",
    "EvaluateOptions",
    "Field",
    "Options",
    "Reading",
    "check_applicable",
    "fields_of",
    "parse_fields",
    "parse_options",
]
