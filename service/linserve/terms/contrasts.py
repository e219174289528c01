"""Which categories of a term have a baseline, by R's rule for treatment contrasts."""

from collections.abc import Sequence

from linserve.terms.encoding import Term


def with_baseline(terms: Sequence[Term], has_intercept: bool) -> list[set[str]]:
    """For each term, the categories whose first level gets no coefficient there.

    A category has a baseline in a term when the model also holds that term without the category. The
    intercept is the empty term; without one, the first lone category keeps every level and stands in for it.
    """
    held = {frozenset(term.parts) for term in terms}
    if has_intercept:
        held.add(frozenset())
    found = []
    for term in terms:
        parts = frozenset(term.parts)
        found.append({name for name in term.categories if parts - {name} in held})
        if len(parts) == 1 and term.categories:
            held.add(frozenset())
    return found
