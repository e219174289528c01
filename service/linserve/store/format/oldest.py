"""The oldest format in which a model can be stored.

A release that reads only format 1 ignores what it does not know. So a model is format 1 only if it uses nothing
beyond the lists here, which never grow.
"""

import msgspec

from linserve.model import Model

ALGORITHMS = {"linear", "ridge", "lasso", "elastic_net", "deming", "logistic"}
INPUT_TYPES = {"number", "category", "date"}
INPUT_FIELDS = {"name", "type", "levels", "imputed", "unit"}


def oldest_format(model: Model) -> int:
    card = model.card
    inputs = msgspec.to_builtins(card.inputs)
    is_plain = card.algorithm in ALGORITHMS and all(
        column["type"] in INPUT_TYPES and column.keys() <= INPUT_FIELDS for column in inputs
    )
    return 1 if is_plain else 2
