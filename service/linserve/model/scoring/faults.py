"""Why a row has no prediction."""

import math

import numpy as np

from linserve.arrays import Matrix
from linserve.errors import Invalid, quoted
from linserve.model.scoring.predictor import Predictor


def cell_fault(row: int, column: str, problem: str, code: str) -> Invalid:
    """The error for one cell; `problem` continues a sentence that starts with the column's name."""
    return Invalid(f"Row {row}: {quoted(column)} {problem}", code, row=row, column=column)


def refusal(predictor: Predictor, cells: Matrix, row: int) -> Invalid:
    """The cause behind a row whose figures are not finite."""
    encoding, values = predictor.encoding, cells[row].tolist()
    for column, value in zip(encoding.inputs, values, strict=True):
        if math.isinf(value):
            return cell_fault(row, column.name, "is not a finite number.", "not_finite")
        if math.isnan(value) and not column.imputed:
            problem = (
                "is missing (null, or one of the model's missing_values), and this model does not impute it. "
                "Give a value, or train with missing=impute."
            )
            return cell_fault(row, column.name, problem, "missing_value")
    for factor in (factor for term in encoding.terms for factor in term.factors):
        value = values[encoding.position[factor.input]]
        if not factor.accepts(value):
            problem = f"is {value:g}, but the model's term {quoted(factor)} needs {factor.domain}."
            return cell_fault(row, factor.input, problem, "out_of_domain")
    effects = np.abs(predictor.contributions(cells[row : row + 1])[0]).max(axis=1)
    sizes = [abs(value) if not math.isnan(value) else 0.0 for value in values]
    worst = int(np.lexsort((sizes, np.nan_to_num(effects, nan=np.inf)))[-1])
    problem = f"is {values[worst]:g}, which makes the result too large to represent. Check its value and units."
    return cell_fault(row, encoding.inputs[worst].name, problem, "overflow")
