"""The ordinary fit of straight lines, which a chosen model must be sure to match before it replaces them.

On few rows any choice, even that of how far to shrink, can be unlucky. So where the evidence is weak, none is made.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from linserve.families import Family
from linserve.solvers.additive.components import BENDS, LINES, STEPS, Component, spans_of
from linserve.solvers.additive.observations import Observations
from linserve.solvers.additive.posterior import Posterior
from linserve.terms.transforms import Weekday

# With more columns than this, or fewer rows for each, an ordinary fit is no match for a shrunk one.
MOST_COLUMNS, FEWEST_ROWS_A_COLUMN = 64, 1.5
# A column is aliased if those before it leave less than this share of its length, as in R.
ALIASED = 1e-7
# A gain in log likelihood that chance seldom gives. Chance costs less with more rows, so each takes a little off it.
SURE_GAIN, ALLOWANCE_A_ROW = 14.0, 0.025


def ordinary_fit(family: Family, components: Sequence[Component], sample: Observations) -> Posterior | None:
    """The maximum likelihood fit of the components' lines and levels, if the sample determines one."""
    lines = list(_lines(components))
    columns = sum(each.size for each in lines)
    if columns > min(MOST_COLUMNS, len(sample) / FEWEST_ROWS_A_COLUMN - 1) or any(each.is_sparse for each in lines):
        return None
    posterior = Posterior(family, sample, _without_aliases(lines, sample), np.float64)
    posterior.fit(1)
    return posterior if posterior.converge() else None


def is_surely_no_worse(chosen: Posterior, ordinary: Posterior) -> bool:
    """Whether the chosen model is sure to match the ordinary one, by the likelihood of rows left out in turn."""
    sample, family = chosen.sample, chosen.likelihood.family
    (rows, scores), (_, ordinary_scores) = chosen.leave_one_out_scores(), ordinary.leave_one_out_scores()
    gains = sample.weights[rows] * (family.loss(ordinary_scores, sample.y[rows]) - family.loss(scores, sample.y[rows]))
    gain = gains.mean() / (chosen.likelihood.null_dispersion * chosen.dispersion)
    return not (gain + ALLOWANCE_A_ROW) * len(sample) < SURE_GAIN


def _lines(components: Sequence[Component]) -> Iterator[Component]:
    for each in components:
        if isinstance(each.term.parts[0], Weekday) and each.kind in LINES:
            yield replace(each, table=each.table[:, :0])
        elif each.kind not in (*BENDS, STEPS):
            yield replace(each, kind="ordinary") if each.kind in LINES else each


def _without_aliases(components: list[Component], sample: Observations) -> list[Component]:
    columns = np.hstack([np.ones((len(sample), 1)), *(sample.values(each.term, each.table) for each in components)])
    columns[:, 1:] -= columns[:, 1:].mean(axis=0)
    left_over = np.abs(np.diagonal(np.linalg.qr(columns, "r")))
    is_kept = (left_over > ALIASED * np.linalg.norm(columns, axis=0))[1:]
    return [
        replace(each, table=each.table[:, is_kept[span]]) if each.kind == "ordinary" else each
        for each, span in zip(components, spans_of(components), strict=True)
    ]
