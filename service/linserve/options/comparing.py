"""The options of `compare`."""

from typing import Annotated, Literal

from linserve.options.declaration import Days, Reading, about


class CompareOptions(Reading, frozen=True, kw_only=True):
    """Which rows two versions are compared on, and by what."""

    metric: Annotated[
        str | None, about("The metric that decides, such as mae or auc.", default="rmse, log_loss or pinball")
    ] = None
    days: Annotated[Days | None, about("On labelled traffic: only that of the last so many days.", default="all")] = (
        None
    )
    trained_rows: Annotated[
        Literal["skip", "keep"],
        about("Whether to skip or keep rows that a version was trained on. Keeping them understates its error."),
    ] = "skip"
