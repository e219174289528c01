"""A fitted scikit-learn model becomes an ordinary one, checked against the original.

`tracing` follows each input through the pipeline as a polynomial (`algebra`), `heads` reads the final estimator's
weights, and `folding` multiplies the two out into terms.
"""

import os
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import joblib
import msgspec
import numpy as np
import sklearn
from sklearn.exceptions import InconsistentVersionWarning, NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from linserve.arrays import Matrix
from linserve.errors import Invalid, LinserveError, Malformed, NotFound, listed, quoted
from linserve.interop.probing import check_agreement, level_values, probes
from linserve.interop.sklearn_import.folding import inputs_of, parameters_of
from linserve.interop.sklearn_import.heads import LinearHead, check_kind, read_head
from linserve.interop.sklearn_import.log_targets import with_target_transform, without_target_transform
from linserve.interop.sklearn_import.tracing import Trace, TracedCell
from linserve.model import Card, Model
from linserve.model.card import INTERCEPT, Coefficient, Metrics, Provenance, RowCounts, timestamp
from linserve.model.parts import Parameters
from linserve.options import Options, fields_of
from linserve.tables import Arrays
from linserve.tables.arrays import input_names
from linserve.terms.encoding import Encoding
from linserve.terms.inputs import Input
from linserve.terms.names import fold
from linserve.terms.notes import Note
from linserve.version import __version__


def from_sklearn(original: Any, target: str | None = None) -> Model:
    """The model that predicts as a fitted scikit-learn estimator or pipeline does. `target` names what it predicts.

    `original` may also be the path of a joblib file. Loading one runs the code in it, so it must be trusted.
    """
    original, notes = _load(Path(original)) if isinstance(original, str | os.PathLike) else (original, [])
    original = _unwrapped(original)
    if isinstance(fitted := getattr(original, "model_", None), Model):
        renamed = {"target": target or fitted.card.target}
        given = fitted.card.given_options
        return fitted.with_card(**renamed, given_options=given and given | renamed)
    try:
        original, wrapper = without_target_transform(original)
        model = _convert(_unwrapped(original), target, notes)
        return model if wrapper is None else with_target_transform(model, wrapper)
    except LinserveError:
        raise
    except NotFittedError:
        raise Invalid("The model has not been fitted. Call fit before saving it.", "not_fitted") from None
    except (AttributeError, LookupError, TypeError, ValueError) as fault:
        raise Invalid(
            f"The model does not run under scikit-learn {sklearn.__version__}: {quoted(fault, 300)}. "
            "Fit it with that version and save it again.",
            "unusable_model",
        ) from fault


def _load(path: Path) -> tuple[Any, list[Note]]:
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            original = joblib.load(path)
    except OSError as fault:
        raise NotFound(f"Cannot read {quoted(path, 200)}: {fault.strerror or fault}.", "unreadable_file") from None
    except Exception as fault:  # Unpickling can raise anything.
        raise Malformed(
            f"Cannot load {quoted(path, 200)}: {type(fault).__name__}: {quoted(fault, 200)}. It must be written by "
            f"joblib.dump, and hold only classes that scikit-learn {sklearn.__version__} has.",
            "not_joblib",
        ) from None
    older = {w.message.original_sklearn_version for w in caught if isinstance(w.message, InconsistentVersionWarning)}
    message = f"The file was written by scikit-learn {listed(older)}, but was read by {sklearn.__version__}."
    return original, [Note("other_sklearn_version", message)] if older else []


def _unwrapped(original: Any) -> Any:
    """A search predicts with its best estimator."""
    is_search = type(original).__module__.startswith("sklearn.model_selection.")
    return _unwrapped(original.best_estimator_) if is_search and hasattr(original, "best_estimator_") else original


def _steps(original: Any) -> list[Any]:
    """Every step in order, the estimator last."""
    original = _unwrapped(original)
    if type(original) is not Pipeline:
        return [original]
    *first, last = (step for _, step in original.steps)
    return [*(step for step in first if step not in (None, "passthrough")), *_steps(last)]


def _convert(original: Any, target: str | None, notes: list[Note]) -> Model:
    started = time.perf_counter()
    *transformers, estimator = steps = _steps(original)
    check_kind(estimator)
    check_is_fitted(estimator)
    head = read_head(estimator)
    given = getattr(steps[0], "feature_names_in_", None)
    width = getattr(steps[0], "n_features_in_", len(head.weights))
    trace = Trace(input_names(width) if given is None else _names(given))
    columns: Sequence[Any] = [TracedCell(position) for position in range(width)]
    for step in transformers:
        columns = trace.through(step, columns)
    columns = [trace.numeric(column) for column in columns]
    # Rows sent as arrays bind by position, so without names even a dropped column keeps its place.
    inputs = inputs_of(trace, keep_unused=given is None)
    parameters = parameters_of(trace, inputs, columns, head)
    target = target or str(getattr(estimator, "linserve_target_", Arrays.target))
    model = Model(_card(head, tuple(inputs.values()), parameters, target), parameters)

    batches = probes(model, {trace.names[position]: span for position, span in trace.ranges.items()})
    gap = check_agreement(model, original, batches, lambda cells: _as_input(cells, trace, inputs, given))
    message = (
        f"Imported from scikit-learn's {type(estimator).__name__}. On {sum(map(len, batches)):,} made-up rows the two "
        f"differ by at most {gap:.1g} of a prediction's size. Training rows, metrics and intervals are unknown."
    )
    return model.with_card(
        notes=[Note("imported", message), *notes, *_input_notes(trace, inputs)],
        provenance=Provenance([], __version__, round(time.perf_counter() - started, 4)),
    )


def _names(given: Sequence[str]) -> list[str]:
    spellings: dict[str, str] = {}
    for name in given:
        if not name.strip() or fold(name) in spellings:
            raise Invalid(
                f"The model has a column named {quoted(name)}, but every name must be filled in and differ from the "
                "others by more than case and space. Rename it and fit again.",
                "duplicate_column",
            )
        spellings[fold(name)] = name.strip()
    return list(spellings.values())


def _as_input(cells: Matrix, trace: Trace, inputs: dict[int, Input], names: Sequence[str] | None) -> Any:
    """Cells as the original takes them: an array, or a frame if it was fitted on one."""
    columns: list[Any] = [np.zeros(len(cells))] * len(trace.names)
    for (position, column), values in zip(inputs.items(), cells.T, strict=True):
        columns[position] = values
        if known := trace.levels.get(position):
            values = level_values([*map(known.get, column.levels), known.get(None)], values)
            is_numeric = all(isinstance(value, int | float) for value in known.values())
            columns[position] = values.astype(np.float64) if is_numeric else values
    if names is None:
        return np.column_stack(columns)
    import polars as pl

    # As objects, since a column of text would turn NaN into None, which an imputer treats differently.
    return pl.DataFrame(
        pl.Series(name, values.tolist(), pl.Object if values.dtype == object else pl.Float64)
        for name, values in zip(names, columns, strict=True)
    )


def _card(head: LinearHead, inputs: tuple[Input, ...], parameters: Parameters, target: str) -> Card:
    encoding = Encoding(inputs, parameters.terms, parameters.fills)
    terms = [INTERCEPT, *(label for term in encoding.terms for label in encoding.labels(term))]
    estimates = np.vstack([parameters.intercept, parameters.weights]).T.tolist()
    labels = head.classes if head.classes and len(estimates) > 1 else [msgspec.UNSET]
    settings = msgspec.structs.asdict(head.family) | {"target": target, "algorithm": head.algorithm}
    return Card(
        name="default",
        created=timestamp(),
        algorithm=head.algorithm,
        family=head.family,
        target=target,
        classes=head.classes,
        inputs=inputs,
        coefficients=[
            Coefficient(term, estimate, label=label)
            for label, row in zip(labels, estimates, strict=True)
            for term, estimate in zip(terms, row, strict=True)
        ],
        rows=RowCounts(0, 0, 0),
        metrics=Metrics({}),
        options={name: settings.get(name) for name in fields_of(Options)},
        provenance=Provenance([], __version__, 0.0),
    )


def _input_notes(trace: Trace, inputs: dict[int, Input]) -> Iterator[Note]:
    if unused := [name for position, name in enumerate(trace.names) if position not in inputs]:
        yield Note("column_left_out", f"The pipeline drops {listed(unused)}, so the model does not take them.")
    starts = ["each number's training mean"] if trace.numbers & trace.means.keys() else []
    if unknown := [trace.names[position] for position in sorted(trace.numbers - trace.means.keys())]:
        starts = [f"0 for {listed(unknown)}", *(["the training mean for other numbers"] if starts else [])]
    if trace.levels:
        starts.append("the plain average of a category's levels, which is also what unknown=average gives")
    message = f"The mean training prediction is unknown, so explain measures from {', and from '.join(starts)}."
    yield Note("averages_unknown", message)
    if lenient := [trace.names[position] for position in sorted(trace.lenient)]:
        message = (
            f"The original accepts unseen levels of {listed(lenient)}. Here they are refused, "
            "unless the request sets unknown to average."
        )
        yield Note("unseen_levels_refused", message)
