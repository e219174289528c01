"""Terms, and how a matrix of cells turns into their values.

A term is a product of transforms. It owns one *slot* per combination of its bases' columns, such as its categories'
levels, so a term without a basis has one. A model holds one weight per slot, baselines included.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise, product, starmap

import msgspec
import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Indices, Matrix, Vector
from linserve.caching import cached_property
from linserve.terms.inputs import Input
from linserve.terms.transforms import Basis, Category, Factor, Power, Transform

# Each row's slot, and the share of the row that goes there; None stands for all of it.
Corner = tuple[Indices, Vector | None]


class Term(msgspec.Struct, frozen=True, gc=False):
    """A product of transforms, in the order written."""

    parts: tuple[Transform, ...]

    def __str__(self) -> str:
        return self.plain_input or ":".join(map(str, self.parts))

    @property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(part for part in self.parts if isinstance(part, Factor))

    @property
    def bases(self) -> tuple[Basis, ...]:
        return tuple(part for part in self.parts if isinstance(part, Basis))

    @property
    def categories(self) -> tuple[str, ...]:
        return tuple(part.input for part in self.parts if type(part) is Category)

    @property
    def plain_input(self) -> str | None:
        """The input, if the term is just that number."""
        part = self.parts[0]
        return part.input if type(part) is Power and len(self.parts) == 1 and part.power == 1 else None

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part.input for part in self.parts))


def corners(axes: Iterable[tuple[int, Indices, Vector | None]]) -> list[Corner]:
    """Where rows lie in a grid, the last axis varying fastest. An axis is its size and what `Basis.locate` gives."""
    found: list[Corner] = []
    for size, index, fraction in axes:
        sides: list[Corner] = [(index, None)] if fraction is None else [(index, 1 - fraction), (index + 1, fraction)]
        found = [(at * size + side, _times(share, part)) for at, share in found for side, part in sides] or sides
    return found


def _times(first: Vector | None, second: Vector | None) -> Vector | None:
    return second if first is None else first if second is None else first * second


class Encoding:
    """Terms over cells whose columns are `inputs`. `fills` holds the stand-in for each imputed number.

    Thousands of terms may each be just an input, so they are handled together: `sources` has each one's column, and
    -1 for the rest. `compound` lists the indexes of that rest, and `basis_terms` those of them that have a basis.
    `is_identity` says that the slots' values are the cells as they stand.
    """

    def __init__(self, inputs: Sequence[Input], terms: Sequence[Term], fills: Mapping[str, float]) -> None:
        self.inputs = tuple(inputs)
        self.terms = tuple(terms)
        self.fills = dict(fills)
        self.position = {column.name: index for index, column in enumerate(self.inputs)}
        sources = [self.position[name] if (name := term.plain_input) else -1 for term in self.terms]
        self.sources = np.array(sources, np.intp)
        self.is_identity = not fills and sources == list(range(len(self.inputs)))
        self.compound: list[int] = (self.sources < 0).nonzero()[0].tolist() if -1 in sources else []
        self.basis_terms = [index for index in self.compound if self.terms[index].bases]
        self._sizes = [1] * len(self.terms)
        for index in self.basis_terms:
            self._sizes[index] = math.prod(self.shape(self.terms[index]))
        self.width = sum(self._sizes)

    @cached_property
    def spans(self) -> list[slice]:
        """For each term, its slots."""
        return list(starmap(slice, pairwise(accumulate(self._sizes, initial=0))))

    @cached_property
    def term_of(self) -> NDArray[np.intp]:
        """For each slot, the index of its term."""
        terms = np.arange(len(self.terms))
        return terms.repeat(self._sizes) if self.basis_terms else terms

    @cached_property
    def has_basis(self) -> NDArray[np.bool_]:
        """For each slot, whether its term has a basis."""
        has_basis = np.zeros(self.width, bool)
        for index in self.basis_terms:
            has_basis[self.spans[index]] = True
        return has_basis

    @cached_property
    def plain_columns(self) -> NDArray[np.intp]:
        """For each slot, the column of cells that is its value as it stands, or -1."""
        columns = self.sources[self.term_of]
        if self.fills:
            columns[np.isin(columns, [self.position[name] for name in self.fills])] = -1
        return columns

    @cached_property
    def slot_labels(self) -> list[str]:
        if not self.compound:
            return [self.inputs[column].name for column in self.sources.tolist()]
        return [label for term in self.terms for label in self.labels(term)]

    def categories(self, term: Term) -> list[Input]:
        return [self.inputs[self.position[name]] for name in term.categories]

    def column(self, part: Transform) -> Input:
        return self.inputs[self.position[part.input]]

    def shape(self, term: Term) -> list[int]:
        """The size of each of the term's bases."""
        return [basis.size(self.column(basis)) for basis in term.bases]

    def locate(self, basis: Basis, cells: Matrix) -> tuple[Indices, Vector | None]:
        return basis.locate(cells[:, self.position[basis.input]], self.column(basis))

    def values(self, term: Term, cells: Matrix) -> Vector | None:
        """The product of the term's numeric factors for each row; None when it has none."""
        result = None
        for factor in term.factors:
            x = factor.of(cells[:, self.position[factor.input]], self.fills.get(factor.input))
            with np.errstate(all="ignore"):
                result = x if result is None else result * x
        return result

    def slots(self, term: Term, cells: Matrix) -> list[Corner]:
        """The slots, within the term's span, that each row has a share in. Every level must be a known one."""
        return corners((basis.size(self.column(basis)), *self.locate(basis, cells)) for basis in term.bases)

    def labels(self, term: Term) -> list[str]:
        """The name of each of the term's slots, such as "city=Nice:area"."""
        if name := term.plain_input:
            return [name]
        return [":".join(parts) for parts in product(*map(self._part_labels, term.parts))]

    def _part_labels(self, part: Transform) -> list[str]:
        return part.labels(self.column(part)) if isinstance(part, Basis) else [str(part)]
