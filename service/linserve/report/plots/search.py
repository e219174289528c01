"""How the fit was found: the loss of descent, and the choice of a penalty."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from linserve.model.card import Epoch, Validation
from linserve.report.effects import Effects
from linserve.report.figures import figure
from linserve.report.plots.canvas import BLUE, GUIDE, Plot, label, legend, logarithmic_if_steep, series
from linserve.report.wording import counted

MOST_EPOCHS = 1000


def plots(effects: Effects) -> Iterator[Plot]:
    card = effects.model.card
    if history := card.loss_history:
        ending = "converged within" if card.converged else "had not converged after"
        caption = f"Descent {ending} {counted(history[-1].epoch, 'epoch')}, at a cost of {figure(history[-1].cost)}."
        yield Plot("loss", "Loss curve", caption, partial(_loss, history))
    if validation := card.validation:
        alpha = card.options["alpha"]
        caption = f"The band is one standard error. The dashed line is the chosen alpha, {figure(alpha, 3)}."
        yield Plot("validation", "Validation curve", caption, partial(_validation, validation, alpha))
        if validation.path:
            caption = "How the largest effects, per standard deviation of each term, shrink as the penalty grows."
            yield Plot("path", "Coefficient path", caption, partial(_path, effects, validation, alpha))


def _loss(history: Sequence[Epoch], axes: Axes) -> None:
    picked = np.unique(np.linspace(0, len(history) - 1, MOST_EPOCHS).round().astype(int))
    epochs, costs = np.array([(history[index].epoch, history[index].cost) for index in picked]).T
    axes.plot(epochs, costs, color=BLUE, marker="o" if len(epochs) <= 30 else "", markersize=4)
    axes.locator_params("x", integer=True)
    label(axes, "epoch", "cost")
    logarithmic_if_steep(axes, axes.yaxis, costs.tolist())


def _validation(validation: Validation, alpha: float, axes: Axes) -> None:
    cost, error = np.array(validation.cost), np.array(validation.cost_std_error)
    axes.fill_between(validation.alphas, cost - error, cost + error, color=BLUE, alpha=0.13, linewidth=0)
    axes.plot(validation.alphas, cost, color=BLUE)
    _alpha_axis(axes, validation, alpha, "cost on unseen folds")
    logarithmic_if_steep(axes, axes.yaxis, (cost - error).tolist())


def _path(effects: Effects, validation: Validation, alpha: float, axes: Axes) -> None:
    alphas, lines = np.array(validation.alphas), []
    for name, estimates in validation.path.items():
        lines.append((name, alphas, np.array(estimates) * effects.deviation(_term_of(name, effects))))
    chosen = np.abs(alphas - alpha).argmin()
    lines.sort(key=lambda line: -abs(line[2][chosen]))
    legend(axes, series(axes, lines))
    _alpha_axis(axes, validation, alpha, "effect")


def _term_of(name: str, effects: Effects) -> str:
    """With more than two classes, a path is called "term (class)"."""
    terms = (name.removesuffix(f" ({label})") for label in effects.model.card.classes or ())
    return next((term for term in terms if term != name and term in effects.slots), name)


def _alpha_axis(axes: Axes, validation: Validation, alpha: float, y: str) -> None:
    axes.axvline(alpha, **GUIDE)
    label(axes, "alpha", y)
    logarithmic_if_steep(axes, axes.xaxis, validation.alphas)
