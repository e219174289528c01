"""A TransformedTargetRegressor that fits a logarithm becomes a model that predicts as it does, with no smearing."""

import dataclasses
import math
import warnings
from typing import Any

import numpy as np
from msgspec.structs import replace
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from linserve.errors import quoted
from linserve.families import Gaussian
from linserve.families.log_target import LogGaussian, LogOnePlus
from linserve.interop.sklearn_import.tracing import unsupported
from linserve.model import Model
from linserve.terms.notes import Note

PROBES = np.linspace(-20, 20, 81)
# Each family, with the logarithms of the bases that are tried for it.
LOGARITHMS = ((LogGaussian(), [1.0, math.log(10), math.log(2)]), (LogOnePlus(), [1.0]))


def without_target_transform(original: Any) -> tuple[Any, Any]:
    """The model that predicts the transformed target, and the TransformedTargetRegressor around it, if there is one."""
    if type(original) is TransformedTargetRegressor:
        check_is_fitted(original)
        return original.regressor_, original
    if type(original) is Pipeline:
        *first, (name, last) = original.steps
        inner, wrapper = without_target_transform(last)
        if wrapper is not None:
            return Pipeline([*first, (name, inner)]), wrapper
    return original, None


def with_target_transform(model: Model, wrapper: Any) -> Model:
    """`model` predicts what `wrapper` transforms its target to. The transform is recognised by its values."""
    card, parameters = model.card, model.parameters
    with warnings.catch_warnings(action="ignore"):
        targets = np.ravel(wrapper.transformer_.inverse_transform(PROBES[:, None]))
    matches = [
        (family, scale)
        for family, scales in LOGARITHMS
        for scale in scales
        if np.allclose(family.mean(scale * PROBES), targets, rtol=1e-10, atol=0)
    ]
    if not matches or card.family != Gaussian():
        way_out = "It must wrap a linear regressor, and transform the target by log, log2, log10 or log1p."
        raise unsupported(wrapper, way_out)
    family, scale = matches[0]
    score = family.link.score_name.format(target=card.target)
    message = (
        f"The coefficients are those of {quoted(score)}, a natural logarithm. As in the original, a prediction only "
        "undoes that logarithm, so it is usually below the mean."
    )
    parameters = dataclasses.replace(
        parameters, intercept=scale * parameters.intercept, weights=scale * parameters.weights
    )
    return dataclasses.replace(model, parameters=parameters).with_card(
        family=family,
        coefficients=[replace(each, estimate=scale * each.estimate) for each in card.coefficients],
        options=card.options | ({"target": score} if isinstance(family, LogGaussian) else {}),
        notes=[*card.notes, Note("log_target", message, card.target)],
    )
