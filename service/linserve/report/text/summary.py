"""A model as text, in the layout of R's `summary` for `lm`, `glm` and `gam`."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from scipy.special import fdtrc

from linserve.model import Card, Model
from linserve.model.card import INTERCEPT, Coefficient
from linserve.model.metric_names import INTERVAL_LEVEL, finite, measured, with_values
from linserve.options import ALGORITHMS
from linserve.plain_text import printable, table_lines
from linserve.report.classes import positive_of
from linserve.report.effects import Effects
from linserve.report.shapes import shapes_of
from linserve.terms.transforms import Log

WIDTH = 100
FORMULA_TERMS = 30
STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
LEGEND = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"
# The options that change what is estimated, beside the penalty.
SETTINGS = ("weights", "power", "quantile", "variance_ratio", "threshold")
LEAST_SQUARES = ("r2", "adjusted_r2", "log_r2", "log_adjusted_r2", "residual_std", "f_statistic")


class ModelSummary(str):
    """Text that a prompt or a notebook shows as `print` would."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def summarise(model: Model) -> ModelSummary:
    card, effects = model.card, Effects(model)
    sections = (
        _heading(card, effects),
        _residuals(effects),
        _coefficients(card, effects.coefficients),
        _smooth_terms(model),
        _fit(model, effects.coefficients),
        _test_metrics(card),
        _notes(card),
    )
    return ModelSummary("\n\n".join(filter(None, ("\n".join(map(printable, lines)) for lines in sections))))


def _heading(card: Card, effects: Effects) -> Iterator[str]:
    options, classes = card.options, card.classes or []
    yield f"{ALGORITHMS[card.algorithm].title}{' with curves' * bool(card.effects)}: {card.reference}"
    yield from _wrapped(f"Formula: {_formula(effects.model)}")
    if not card.family.is_quadratic:
        yield f"Family: {card.family.name}, link: {card.family.link.name}"
    if classes and card.family.outputs == 1:
        yield f"Estimates are log-odds of {classes[1]} against {classes[0]}."
    elif effects.reference is not None and not card.effects:
        yield f"Estimates are each class's log-odds against {effects.reference}."
    if settings := [f"{name} = {options[name]}" for name in SETTINGS if options.get(name) is not None]:
        yield f"With {', '.join(settings)}"
    if alpha := options.get("alpha"):
        ratio = "" if options.get("l1_ratio") is None else f", l1_ratio = {_number(options['l1_ratio'])}"
        chosen = f" (chosen by {options['folds']}-fold cross-validation)" if card.validation else ""
        yield f"Penalty: alpha = {_number(alpha)}{chosen}{ratio}"
    if card.rows.used:
        left_out = card.rows.read - card.rows.used
        yield f"Observations: {card.rows.used}" + (f" ({left_out} of {card.rows.read} left out)" if left_out else "")
    if not card.converged:
        yield "Warning: the fit did not converge."


def _formula(model: Model) -> str:
    terms, options = list(map(str, model.parameters.terms)), model.card.options
    offsets = []
    if exposure := options.get("exposure"):
        terms.remove(logarithm := str(Log(exposure)))
        offsets.append(f"offset({logarithm})")
    if len(terms) > FORMULA_TERMS:
        terms[FORMULA_TERMS:] = [f"({len(terms) - FORMULA_TERMS} more terms)"]
    if (intercept := options.get("intercept", "fit")) != "fit":
        offsets += [f"offset({_number(intercept)})", "0"] if intercept else ["0"]
    return f"{options.get('target') or model.card.target} ~ {' + '.join(terms + offsets) or 1}"


def _residuals(effects: Effects) -> Iterator[str]:
    """R gives them for models that fit the target itself. A sample keeps no weights, so these are never weighted."""
    model, card, sample = effects.model, effects.model.card, effects.sample
    if sample is None or effects.cells is None or card.family.link.multiplies:
        return
    fitted = ~sample.held_out if card.options.get("test_data") else slice(None)
    residuals = (sample.target - model.predictor.scores(effects.cells)[:, 0])[fitted]
    if len(residuals):
        sampled = "" if len(residuals) == card.rows.used else f" (a sample of {len(residuals)})"
        yield f"{'Unweighted residuals' if card.options.get('weights') else 'Residuals'}{sampled}:"
        quartiles = np.quantile(residuals, [0, 0.25, 0.5, 0.75, 1])
        # As R's zapsmall does, since an exact fit to a row leaves only rounding error.
        quartiles[np.abs(quartiles) < 1e-7 * np.abs(quartiles).max()] = 0
        yield from table_lines(["Min", "1Q", "Median", "3Q", "Max"], [_column(quartiles.tolist())], text_columns=0)


def _coefficients(card: Card, coefficients: Sequence[Coefficient]) -> Iterator[str]:
    has_errors = any(c.std_error is not None for c in coefficients)
    title = "Parametric coefficients" if card.effects else "Coefficients"
    for number, (label, rows) in enumerate(groupby(coefficients, lambda c: c.label)):
        yield from [""] * bool(number)
        yield f"{title} for class {label}:" if card.family.outputs > 1 else f"{title}:"
        yield from _tested(card, list(rows)) if has_errors else _untested(list(rows))
    if has_errors:
        yield from ("---", LEGEND)
        if card.std_errors and (words := card.std_errors.words) != "classical":
            freedom = card.std_errors.clusters and card.std_errors.degrees_of_freedom
            yield f"Standard errors are {words}" + (f"; t tests on {freedom:g} DF." if freedom else ".")
    elif card.options.get("alpha"):
        slopes = [c.estimate for c in coefficients if c.term != INTERCEPT]
        yield f"Nonzero: {np.count_nonzero(slopes)} of {len(slopes)} slopes. A penalised fit has no standard errors."
    elif not card.effects:
        yield "This fit has no standard errors."


def _tested(card: Card, rows: Sequence[Coefficient]) -> list[str]:
    freedom = card.std_errors.degrees_of_freedom if card.std_errors else card.family.statistic == "t"
    letter = "t" if freedom else "z"
    numbers = _column([*(None if _is_aliased(c) else c.estimate for c in rows), *(c.std_error for c in rows)])
    columns = (
        [c.term for c in rows],
        numbers[: len(rows)],
        numbers[len(rows) :],
        [_number(c.statistic, ".3f" if abs(c.statistic or 0) < 1e6 else ".3e") for c in rows],
        [_p_value(c.p_value) for c in rows],
        [_stars(c.p_value).ljust(3) for c in rows],
    )
    header = ["", "Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)", ""]
    return table_lines(header, zip(*columns, strict=True))


def _untested(rows: Sequence[Coefficient]) -> list[str]:
    """A coefficient that the penalty has removed is a dot, as in glmnet."""
    estimates = _column([c.estimate for c in rows])
    lines = ([c.term, text if c.estimate else "."] for c, text in zip(rows, estimates, strict=True))
    return table_lines(["", "Estimate"], lines)


def _is_aliased(coefficient: Coefficient) -> bool:
    """In a fit that has standard errors: whether the term repeats others, and was left out."""
    return coefficient.std_error is None and not coefficient.estimate


def _smooth_terms(model: Model) -> Iterator[str]:
    if shapes := shapes_of(model):
        importances = _column([shape.effect.importance for shape in shapes])
        rows = (
            [shape.effect.term, shape.words, f"{shape.effect.degrees_of_freedom:.2f}", importance]
            for shape, importance in zip(shapes, importances, strict=True)
        )
        yield "Smooth terms:"
        yield from table_lines(["", "Shape", "edf", "Importance"], rows, text_columns=2)
        yield "edf: effective degrees of freedom. Importance: the standard deviation of what a term adds to the score."


def _fit(model: Model, coefficients: Sequence[Coefficient]) -> Iterator[str]:
    """The lines that end R's summaries, and then whichever training metrics they have no place for."""
    card = model.card
    found = {metric: value for metric, (value,) in with_values(card.metrics.train) if value is not None}
    figures = {metric.name: value for metric, value in found.items()}
    said = {"cost", "log_cost", "aic", "dispersion", "deviance", "null_deviance"}
    if "residual_std" in figures and (interval_model := model.parameters.interval_model):
        said |= set(LEAST_SQUARES) - ({"r2"} if "log_r2" in figures else set())
        yield from _least_squares(card, figures, len(interval_model.slots), interval_model.degrees_of_freedom)
    if "dispersion" in figures and card.family.has_dispersion:
        yield f"(Dispersion parameter for {card.family.name} family taken to be {figures['dispersion']:.7g})"
    elif "dispersion" in figures:
        said.remove("dispersion")
    for name, freedom in zip(("null_deviance", "deviance"), _deviance_freedom(card, coefficients), strict=True):
        if name in figures:
            label = "Residual deviance" if name == "deviance" else "Null deviance"
            yield f"{label:>17}: {_number(figures[name], '.6g')}" + _on(freedom)
    if "aic" in figures:
        yield f"AIC: {_number(figures['aic'], '.6g')}"
    yield from _wrapped(",  ".join(f"{m.label}: {_number(value)}" for m, value in found.items() if m.name not in said))


def _least_squares(card: Card, figures: dict[str, float], slopes: int, freedom: int) -> Iterator[str]:
    prefix, scale = ("log_", " (of the logarithm)") if "log_r2" in figures else ("", "")
    yield f"Residual standard error: {_number(figures['residual_std'])}{_on(freedom)}{scale}"
    r2, adjusted = (_number(figures.get(prefix + name)) for name in ("r2", "adjusted_r2"))
    yield f"Multiple R-squared: {r2},  Adjusted R-squared: {adjusted}{scale}"
    if (statistic := figures.get("f_statistic")) is not None:
        classical = " (classical)" if card.std_errors and card.std_errors.kind != "classical" else ""
        p_value = _p_value(fdtrc(slopes, freedom, max(statistic, 0)), 4)
        yield f"F-statistic{classical}: {_number(statistic)} on {slopes} and {freedom} DF,  p-value: {p_value}"


def _deviance_freedom(card: Card, coefficients: Sequence[Coefficient]) -> tuple[float | None, float | None]:
    """Of the null and the residual deviance. Under a penalty, the count of coefficients would overstate the fit's."""
    if card.family.outputs > 1:
        return None, None
    rows, intercepts = card.rows.used, card.options.get("intercept", "fit") == "fit"
    if card.options.get("alpha"):
        return rows - intercepts, None
    slopes = sum(c.term != INTERCEPT and not _is_aliased(c) for c in coefficients)
    spent = sum(effect.degrees_of_freedom for effect in card.effects) if card.effects else slopes
    return rows - intercepts, rows - intercepts - spent


def _test_metrics(card: Card) -> Iterator[str]:
    if not (rows := [row for row in measured(card.metrics) if row.test is not None and row.metric.name != "cost"]):
        return
    yield from _wrapped(f"On {card.rows.test} test rows" + (f" ({card.holdout.words}):" if card.holdout else ":"))
    positive = positive_of(card)
    lines = (
        [
            row.metric.label + (f" for {positive}" if row.metric.of_positive and positive is not None else ""),
            _number(row.test),
            " to ".join(map(_number, row.interval or ())),
            "" if row.baseline is None else _number(row.baseline),
        ]
        for row in rows
    )
    yield from table_lines(["", "Value", f"{INTERVAL_LEVEL:.0%} interval", "Baseline"], lines)


def _notes(card: Card) -> Iterator[str]:
    for note in card.notes:
        yield from _wrapped(f"Note: {note.message}")


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(printable(text), WIDTH, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)


def _on(freedom: float | None) -> str:
    return "" if freedom is None else f" on {round(freedom, 1):.12g} degrees of freedom"


def _number(value: Any, style: str = ".4g") -> str:
    """With the style "g", a whole part is written out, as R does."""
    if finite(value) is None:
        return "NA"
    return f"{value:.0f}" if "e+" in (text := f"{value:z{style}}") and "g" in style and abs(value) < 1e12 else text


def _column(values: Sequence[float | None]) -> list[str]:
    """One count of decimals that leaves each number four digits, or else scientific notation."""
    powers = [math.floor(math.log10(abs(value))) for value in values if finite(value) and value] or [0]
    decimals = max(3 - min(powers), 0)
    style = f".{decimals}f" if max(*powers, 0) + 1 + decimals <= 11 else ".4e"
    return [_number(value, style) for value in values]


def _p_value(value: float | None, digits: int = 3) -> str:
    return "< 2.2e-16" if value is not None and value < 2.2e-16 else _number(value, f".{digits}g")


def _stars(p_value: float | None) -> str:
    return "" if p_value is None else next((stars for limit, stars in STARS if p_value < limit), "")
