"""A fitted model: its card, and the numbers that predict."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args, overload

import msgspec
import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Matrix, Vector
from linserve.caching import Deferrable, cached_property
from linserve.errors import Invalid, quoted, suggestion
from linserve.model.card import Card
from linserve.model.hashing import Hashes
from linserve.model.parts import AppendState, Parameters, RowHashes, Sample
from linserve.model.prediction import Prediction, PredictOptions, check_options, predict
from linserve.model.reading.rows import ARRAYS, Read, RowReader
from linserve.model.reading.values import Unknown, described
from linserve.model.scoring.predictor import Predictor
from linserve.model.scoring.reasons import Reason
from linserve.tables import inherited_reading, read_cells
from linserve.terms.encoding import Encoding

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

FrameLibrary = Literal["polars", "pandas"]


class Explanation(NamedTuple):
    """Rows' scores, split by input.

    `baseline` plus a row's `contributions`, one array per input, is that row's score.

    With more than two classes, the baseline and each contribution have a last axis with an entry per class.
    """

    baseline: float | Vector
    contributions: dict[str, NDArray[np.float64]]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `linserve.train` and `Store.load` return.

    Its methods take `rows` as a list of dicts or of lists, one dict, a dict of columns, a numpy array, a pandas
    or polars frame, or a file's path. With `unknown="average"`, an unseen category is scored at the average
    effect, with a warning.

    `sample`, `append_state` and `row_hashes` derive from training rows; a model loaded only to predict has none of
    them. Nor has it `unlisted_tables`, the appended tables that its card no longer lists.
    """

    card: Card
    parameters: Parameters
    sample: Sample | None = None
    append_state: Deferrable[AppendState] = Deferrable()  # noqa: RUF009 (a descriptor)
    row_hashes: RowHashes | None = None
    unlisted_tables: Hashes | None = None

    def __post_init__(self) -> None:
        if self.card.imputed_means != self.parameters.fills:
            means = {name: float(mean) for name, mean in self.parameters.fills.items()}
            object.__setattr__(self, "card", msgspec.structs.replace(self.card, imputed_means=means))

    def predict(self, rows: Any, *, threshold: float | None = None, unknown: Unknown = "error") -> NDArray[Any]:
        """A number or a label per row, as in `model.predict([{"area": 100, "city": "Nice"}])`."""
        return self._answer(rows, PredictOptions(threshold=threshold), unknown).predictions

    def predict_proba(self, rows: Any, *, unknown: Unknown = "error") -> Matrix:
        """Each row's probability of each of `card.classes`."""
        if not self.card.family.has_classes:
            raise Invalid("This model is a regression, so it has no probabilities. Use predict.", "inapplicable_option")
        probabilities = self._answer(rows, PredictOptions(), unknown).probabilities
        assert probabilities is not None
        return probabilities

    def interval(self, rows: Any, level: float = 0.95, *, unknown: Unknown = "error") -> Matrix:
        """The low and the high end of each row's prediction interval."""
        intervals = self._answer(rows, PredictOptions(interval=level), unknown).intervals
        assert intervals is not None
        return intervals

    def explain(self, rows: Any, *, unknown: Unknown = "error") -> Explanation:
        """How far each input moves each row's score from the mean score of the training rows."""
        answer = self._answer(rows, PredictOptions(explain=True), unknown)
        baseline, contributions = answer.explanation()
        return Explanation(baseline, dict(zip(self.reader.names, contributions.swapaxes(0, 1), strict=True)))

    def reasons(self, rows: Any, count: int = 3, *, unknown: Unknown = "error") -> list[list[Reason]]:
        """For each row, the `count` inputs that move its score most, with their values and contributions."""
        reasons = self._answer(rows, PredictOptions(reasons=count), unknown).reasons
        assert reasons is not None
        return reasons.listed()

    def summary(self) -> str:
        """The coefficients, their tests and the fit's statistics, laid out as R's `summary` does."""
        from linserve.report.text.summary import summarise

        return summarise(self)

    @overload
    def coefficients(self, library: Literal["polars"] = "polars") -> "pl.DataFrame": ...
    @overload
    def coefficients(self, library: Literal["pandas"]) -> "pd.DataFrame": ...
    def coefficients(self, library: FrameLibrary = "polars") -> Any:
        """A frame of `term`, `estimate`, `std_error`, `statistic`, `p_value`, `low` and `high`.

        With more than two classes it also has `class`. A pandas frame is indexed by class and term.
        """
        from linserve.report.frames import coefficient_frame

        return coefficient_frame(self.card, library)

    @overload
    def effects(self, library: Literal["polars"] = "polars") -> "pl.DataFrame": ...
    @overload
    def effects(self, library: Literal["pandas"]) -> "pd.DataFrame": ...
    def effects(self, library: FrameLibrary = "polars") -> Any:
        """For a model with curves, a frame of `term`, `importance`, `degrees_of_freedom` and `shape`."""
        from linserve.report.frames import effect_frame

        return effect_frame(self.card, library)

    def with_card(self, **changes: Any) -> "Model":
        """The same model under a changed card. Terms name their inputs, so `inputs` may be reordered."""
        return replace(self, card=msgspec.structs.replace(self.card, **changes))

    @cached_property
    def predictor(self) -> Predictor:
        parameters = self.parameters
        return Predictor(Encoding(self.card.inputs, parameters.terms, parameters.fills), parameters)

    @cached_property
    def reader(self) -> RowReader:
        return RowReader(self.card.inputs, inherited_reading(self.card.options))

    @cached_property
    def labels(self) -> NDArray[Any]:
        """The classes as an array, in which each keeps its own type."""
        classes = self.card.classes or []
        kinds = set(map(type, classes))
        return np.array(classes, None if len(kinds) == 1 and str not in kinds else object)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the cached parts, which are built again."""
        return Model, tuple(getattr(self, field.name) for field in fields(self))

    def __repr__(self) -> str:
        return f"<Model {self.card.outline}>"

    def _repr_html_(self) -> str:
        """What a notebook shows: the report, with its plots."""
        from linserve.report.notebook import notebook_html

        return notebook_html(self)

    def _answer(self, rows: Any, options: PredictOptions, unknown: Unknown) -> Prediction:
        if unknown not in (choices := get_args(Unknown)):
            raise Invalid(f"unknown cannot be {quoted(unknown)}. {suggestion(unknown, choices)}", "invalid_option")
        check_options(self, options)
        cells, notes = self._read(rows, unknown)
        answer = predict(self, cells, options)
        for note in notes:
            warnings.warn(note.message, stacklevel=3)
        return answer

    def _read(self, rows: Any, unknown: Unknown) -> Read:
        if isinstance(rows, str | PathLike) or hasattr(rows, "columns"):
            return read_cells(rows, self.card.inputs, inherited_reading(self.card.options), unknown)
        if isinstance(rows, Mapping):
            values = {key: _sequence(rows[key]) for key in self.reader.bind(rows, None)}
            if any(isinstance(value, ARRAYS) for value in values.values()):
                return self.reader.columns(values, unknown)
            return self.reader.rows([values], unknown)
        rows = _sequence(rows)
        if not isinstance(rows, ARRAYS):
            message = (
                f"Cannot predict from {described(rows)}. Give a list of rows, a dict, an array, a frame or a path."
            )
            raise Invalid(message, "invalid_rows")
        return self.reader.rows(rows, unknown)


def _sequence(value: Any) -> Any:
    """A series or a range as an array; a single value as it is."""
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        # What lies under a mask is not a value.
        return value.tolist()
    if isinstance(value, range) or hasattr(value, "__array__"):
        return np.asarray(value)[()]
    return value
