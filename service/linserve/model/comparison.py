"""The result of comparing two versions on the same rows."""

from typing import Annotated, Literal

import msgspec

from linserve.options.declaration import about
from linserve.terms.notes import Note


class Difference(msgspec.Struct, frozen=True):
    """One metric of both versions."""

    metric: str
    a: float
    b: float
    difference: Annotated[float, about("b minus a.")]
    low: Annotated[float, about("The low end of the difference's 95% confidence interval.")]
    high: Annotated[float, about("Its high end.")]
    better: Annotated[Literal["a", "b"] | None, about("The better version, or null if the interval holds 0.")]


class Comparison(Difference, frozen=True):
    """The deciding metric's figures, and in `metrics` those of every metric that both versions have."""

    a_version: str
    b_version: str
    rows: Annotated[int, about("The rows that were compared.")]
    trained_rows: Annotated[int, about("The rows that a version was, or may have been, trained on.")]
    held_out_rows: Annotated[int, about("Those of them that were compared by a fit that never saw them.")]
    metrics: list[Difference]
    notes: list[Note]
