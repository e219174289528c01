"""What each training option is called, what it accepts and what it means."""

from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, get_args, get_type_hints

import msgspec
from msgspec import Meta, inspect

from linserve.options.algorithms import ALGORITHMS

DEFAULT_STORE = "models/store"
MAX_TERMS = 5000
NO_ORDER = "none"
# The lookahead is there because Python's $ also matches before a final newline.
NAME_PATTERN = r"^[a-z0-9_][a-z0-9_-]{0,63}$(?!\n)"
NAME_RULE = "up to 64 lower-case letters, digits, _ and -, not starting with -"

if TYPE_CHECKING:
    AlgorithmName = str
else:
    AlgorithmName = Literal[tuple(ALGORITHMS)]
Positive = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(ge=1, le=10**9)]
Days = Annotated[float, Meta(gt=0, le=36500)]


def about(text: str, *, default: str | None = None, inherited: bool = True) -> Meta:
    """The meaning of a field and, where the value alone would not say it, its default in words.

    A training option that concerns one run, and not the model, is not `inherited` through `like`.
    """
    return Meta(description=text, extra={"default": default, "inherited": inherited})


class Reading(msgspec.Struct, frozen=True, kw_only=True):
    """How to read a table. What is left unset is found from the file."""

    missing_values: Annotated[
        tuple[str, ...], about("Further markers of a missing cell, such as -200, or wind=-200 for one column.")
    ] = ()
    separator: Annotated[str | None, about("The character between cells, or 'tab'.", default="found from the file")] = (
        None
    )
    decimal: Annotated[Literal[".", ","] | None, about("The decimal mark.", default="found from the file")] = None
    encoding: Annotated[
        str | None, about("The text encoding, such as cp1252 or gbk.", default="found from the file")
    ] = None
    sheet: Annotated[
        str | None, about("The worksheet, by name or by number from 1.", default="found from the file")
    ] = None
    header: Annotated[
        Count | Literal["none"] | None,
        about(
            "The row of column names, counted from 1; or none, for column_1, column_2 and so on.",
            default="found from the file",
        ),
    ] = None
    totals: Annotated[
        Literal["skip", "keep"] | None,
        about("Whether rows of totals are skipped, or kept as data.", default="skip; when predicting, as in training"),
    ] = None
    date_format: Annotated[
        str | None, about("How dates are written, such as %d/%m/%Y.", default="found from the file")
    ] = None
    time_format: Annotated[
        tuple[str, ...],
        about("Whether 03:45 is hh:mm or mm:ss, or lap=mm:ss for one column.", default="hh:mm where the file shows it"),
    ] = ()
    century_start: Annotated[
        Annotated[int, Meta(ge=1000, le=2900)] | None,
        about("The earliest year that two digits may mean, such as 1930.", default="found from the file"),
    ] = None
    percent: Annotated[
        Literal["points", "fraction"] | None,
        about("Whether 25% is read as 25 (points) or as 0.25 (fraction).", default="points"),
    ] = None


class Options(Reading, frozen=True, kw_only=True):
    """Everything that decides a fit. None means unset, so that a misplaced option can be refused."""

    name: Annotated[
        Annotated[str, Meta(pattern=NAME_PATTERN)],
        about("The model's name: up to 64 lower-case letters, digits, _ and -."),
    ] = "default"
    target: Annotated[
        str | None, about("The column to predict, or log(column) to fit its logarithm.", default="required")
    ] = None
    features: Annotated[
        tuple[str, ...],
        about(
            "Terms: a column, x^2, log(x), curve(x), year(d), month(d), weekday(d), hour(d), season(d), "
            "a:b (the product), a*b (a, b and a:b) or . (every usable column).",
            default="every usable column",
        ),
    ] = ()
    exclude: Annotated[tuple[str, ...], about("Columns to leave out.")] = ()
    categorical: Annotated[tuple[str, ...], about("Columns to treat as categories, exactly as typed.")] = ()
    curves: Annotated[
        bool, about("Choose the model's shape from the data: a curve for each number, and the pairs that interact.")
    ] = False
    pairs: Annotated[
        Annotated[int, Meta(ge=0, le=1000)] | Literal["auto"] | None,
        about("With curves: the most interactions to add; 0 gives a purely additive model.", default="auto"),
    ] = None
    increasing: Annotated[tuple[str, ...], about("With curves: inputs whose effect may only rise.")] = ()
    decreasing: Annotated[tuple[str, ...], about("With curves: inputs whose effect may only fall.")] = ()
    algorithm: Annotated[
        Literal["auto"] | AlgorithmName,
        about("The kind of model. auto is logistic for a boolean, 0/1 or text target, otherwise linear."),
    ] = "auto"
    alpha: Annotated[
        Annotated[float, Meta(ge=0, le=1e100)] | Literal["auto"] | None,
        about(
            "Penalty strength; auto picks it by cross-validation.",
            default="auto for ridge, lasso and elastic net; otherwise none",
        ),
    ] = None
    l1_ratio: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        about("The share of the penalty that is L1.", default="0.5 for elastic net, otherwise 0"),
    ] = None
    folds: Annotated[Annotated[int, Meta(ge=2, le=20)] | None, about("Cross-validation folds.", default="5")] = None
    intercept: Annotated[
        float | Literal["fit"], about("fit, or a number at which to fix the intercept (0 for none).")
    ] = "fit"
    scale: Annotated[
        Literal["standard", "minmax", "none"], about("How terms are scaled for penalties and descent.")
    ] = "standard"
    solver: Annotated[Literal["exact", "gradient"], about("Solve exactly, or by gradient descent.")] = "exact"
    learning_rate: Annotated[
        Positive | None, about("The step size of descent, on scaled terms.", default="from the data")
    ] = None
    epochs: Annotated[Count | None, about("Run exactly this many passes of descent.", default="until converged")] = None
    batch_size: Annotated[
        Count | None, about("Rows per step of descent; 1 is stochastic descent.", default="all rows")
    ] = None
    shuffle: Annotated[bool | None, about("Shuffle the rows before each epoch of descent.", default="true")] = None
    initial: Annotated[
        tuple[float, ...],
        about("Where descent starts, on scaled terms, intercept first when fitted.", default="zeros"),
    ] = ()
    log_every: Annotated[
        Count | None, about("Epochs between entries of loss_history.", default="about 100 entries")
    ] = None
    variance_ratio: Annotated[Positive | None, about("Deming: Var(error in x) / Var(error in y).", default="1")] = None
    power: Annotated[
        Annotated[float, Meta(ge=1, le=3)] | None,
        about("Tweedie: the power of the mean to which the variance is proportional.", default="1.5"),
    ] = None
    quantile: Annotated[
        Annotated[float, Meta(ge=1e-6, le=1 - 1e-6)] | None,
        about("Quantile regression: the share of targets that should lie below the prediction.", default="0.5"),
    ] = None
    weights: Annotated[str | None, about("A column of row weights, as in R's lm.")] = None
    exposure: Annotated[
        str | None, about("With a log link: a column to which the target is proportional, such as years insured.")
    ] = None
    positive: Annotated[
        str | None,
        about("The class that precision, recall and threshold refer to.", default="the rare one of two"),
    ] = None
    threshold: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        about("With two classes, the probability above which positive is predicted.", default="0.5"),
    ] = None
    missing: Annotated[
        Literal["auto", "drop", "impute"],
        about("What to do with incomplete rows. auto imputes if they are many or differ in the target, else drops."),
    ] = "auto"
    test_size: Annotated[
        Annotated[float, Meta(ge=0, lt=1)] | None,
        about("The share of rows held out to measure the model.", default="0.2; 0 under 50 rows"),
    ] = None
    test_data: Annotated[Any, about("A separate table to measure the model on.", inherited=False)] = None
    group_by: Annotated[
        str | None, about("A column whose rows belong together. Test rows and folds take whole groups.")
    ] = None
    order_by: Annotated[
        str | None,
        about(
            "A date or number. The latest rows are the test rows, and folds only look forward. none turns that off.",
            default="a date input by which the table is sorted",
        ),
    ] = None
    std_errors: Annotated[
        Literal["classical", "hc1", "hc3", "clustered"] | None,
        about(
            "The kind of standard errors. hc1 and hc3 allow for unequal variances, and clustered for groups too.",
            default="clustered with group_by, otherwise classical",
        ),
    ] = None
    confidence: Annotated[
        Annotated[float, Meta(gt=0, lt=1)] | None,
        about("The level of coefficient intervals.", default="0.95"),
    ] = None
    seed: Annotated[
        Annotated[int, Meta(ge=0, le=2**32 - 1)],
        about("The same data, options and seed give the same model."),
    ] = 0
    promote: Annotated[
        Literal["auto", "always", "never"],
        about("Whether the new version goes live. auto holds back one that looks unsafe.", inherited=False),
    ] = "auto"
    append: Annotated[bool, about("Add these rows to what the live version has learned.", inherited=False)] = False
    like: Annotated[
        str | None,
        about(
            "A stored version, such as houses or houses@3, whose name, inputs and given options apply again.",
            inherited=False,
        ),
    ] = None
    reset: Annotated[
        tuple[str, ...], about("With like: options to put back to their defaults, such as weights.", inherited=False)
    ] = ()
    from_feedback: Annotated[
        bool, about("With like: train on that model's labelled traffic, in place of a table.", inherited=False)
    ] = False
    feedback_days: Annotated[
        Days | None,
        about("With from_feedback: only the traffic of the last so many days.", default="all", inherited=False),
    ] = None
    keep_versions: Annotated[
        Count | None,
        about(
            "Then delete all but the newest so many versions, those with an alias, the canary and the rollback target.",
            default="all",
            inherited=False,
        ),
    ] = None


class PartialOptions(Options, frozen=True, kw_only=True):
    """Options that a stored version completes, under `append` or `like`. Only those in `stated` were given."""

    stated: frozenset[str]


class Field(NamedTuple):
    """One declared option or setting, as flags, forms and docs need it."""

    name: str
    annotation: Any
    kinds: tuple[inspect.Type, ...]
    default: Any
    description: str
    default_text: str
    is_inherited: bool

    @property
    def is_list(self) -> bool:
        return isinstance(self.kinds[0], inspect.VarTupleType)

    @property
    def is_flag(self) -> bool:
        return isinstance(self.kinds[0], inspect.BoolType)

    @property
    def words(self) -> tuple[str, ...]:
        """The fixed words it accepts, which may stand beside numbers."""
        return tuple(str(v) for k in self.kinds if isinstance(k, inspect.LiteralType) for v in k.values)

    @property
    def is_choice(self) -> bool:
        return all(isinstance(kind, inspect.LiteralType) for kind in self.kinds)


@cache
def fields_of(declaration: type[msgspec.Struct]) -> dict[str, Field]:
    """The fields of a struct whose annotations end in `about(...)`: its own first, then inherited ones."""
    hints = get_type_hints(declaration, include_extras=True)
    fields = [_field(info.name, hints[info.name], info.default) for info in msgspec.structs.fields(declaration)]
    fields.sort(key=lambda field: field.name not in declaration.__annotations__)
    return {field.name: field for field in fields}


def _field(name: str, annotation: Any, default: Any) -> Field:
    meta = get_args(annotation)[-1]
    kind = inspect.type_info(annotation)
    kind = kind.type if isinstance(kind, inspect.Metadata) else kind
    kinds = kind.types if isinstance(kind, inspect.UnionType) else (kind,)
    kinds = tuple(k for k in kinds if not isinstance(k, inspect.NoneType))
    plain = "none" if default is None or default == () else str(default).lower()
    default_text = meta.extra["default"] or plain
    return Field(name, annotation, kinds, default, meta.description, default_text, meta.extra["inherited"])
