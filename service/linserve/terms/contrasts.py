"""Which bases of a term, such as its categories, have a baseline, by R's rule for treatment contrasts."""

from collections.abc import Sequence

from linserve.terms.encoding import Term
from linserve.terms.transforms import Basis


def with_baseline(terms: Sequence[Term], has_intercept: bool) -> list[set[Basis]]:
    """For each term, the bases whose first column gets no coefficient there.

    A basis has a baseline in a term when the model also holds that term without the basis. The
    intercept is the empty term; without one, the first lone basis keeps every column and stands in for it.
    """
    held = {frozenset(term.parts) for term in terms}
    if has_intercept:
        held.add(frozenset())
    found = []
    for term in terms:
        parts = frozenset(term.parts)
        found.append({basis for basis in term.bases if parts - {basis} in held})
        if len(parts) == 1 and term.bases:
            held.add(frozenset())
    return found
