"""Transforms that depend on the data, as a curve's knots do, are fitted to a sample of the training rows.

An additive model places its own, in each of its fits.
"""

from functools import cache

import numpy as np
from msgspec.structs import replace

from linserve.tables.table import Table
from linserve.terms.encoding import Term
from linserve.terms.transforms import Transform
from linserve.training.mapping import Mapper
from linserve.training.plan.plan import Plan
from linserve.training.sample import sample_rows

SAMPLE_ROWS = 50_000


def with_fitted_transforms(plan: Plan, table: Table, mapper: Mapper) -> Plan:
    if not plan.needs_sample or plan.is_additive:
        return plan
    rows = sample_rows(plan.reader(table), table, SAMPLE_ROWS, plan.options.seed, mapper)
    cells = rows.cells[~plan.split().held_out(rows)]
    position = {column.name: at for at, column in enumerate(plan.inputs)}

    @cache
    def fitted(part: Transform) -> Transform:
        if not part.needs_sample:
            return part
        x, column = cells[:, position[part.input]], table.columns[part.input]
        seen = np.sort(x[~np.isnan(x)])
        return part.fitted(seen if len(seen) else np.array([column.low, column.high]), plan.used)

    return replace(plan, written=tuple(Term(tuple(map(fitted, term.parts))) for term in plan.written))
