"""Terms, and how a matrix of cells turns into their values.

A term is a product of numeric factors and categories. It owns one *slot* per combination of its
categories' levels, so a purely numeric term has one. A model holds one weight per slot, baselines
included, and predicts a category by looking its slot up.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise, product, starmap
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from linserve.terms.inputs import Input, Matrix, Vector

MISSING_LEVEL = "(missing)"


class Factor(msgspec.Struct, frozen=True, order=True, omit_defaults=True, gc=False):
    """A function of one numeric input: x^power, log(x)^power, or 1 where x is missing and else 0."""

    input: str
    function: Literal["value", "log", "missing"] = "value"
    power: int = 1

    def __str__(self) -> str:
        base = {"value": self.input, "log": f"log({self.input})", "missing": f"{self.input}={MISSING_LEVEL}"}
        return base[self.function] + (f"^{self.power}" if self.power != 1 else "")

    def of(self, x: Vector, fill: float | None) -> Vector:
        """The factor's values, with `fill` standing in for a missing x. Outside its domain, not finite."""
        if self.function == "missing":
            return np.isnan(x).astype(np.float64)
        if fill is not None:
            x = np.where(np.isnan(x), fill, x)
        with np.errstate(all="ignore"):
            x = np.log(x) if self.function == "log" else x
            return x if self.power == 1 else x**self.power


class Term(msgspec.Struct, frozen=True, gc=False):
    """A product whose parts are numeric factors and the names of categories, in the order written."""

    parts: tuple[Factor | str, ...]

    def __str__(self) -> str:
        return self.plain_input or ":".join(map(str, self.parts))

    @property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(part for part in self.parts if isinstance(part, Factor))

    @property
    def categories(self) -> tuple[str, ...]:
        return tuple(part for part in self.parts if isinstance(part, str))

    @property
    def plain_input(self) -> str | None:
        """The input, if the term is just that number."""
        part = self.parts[0]
        if type(part) is Factor and len(self.parts) == 1 and part.power == 1 and part.function == "value":
            return part.input
        return None

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(p if isinstance(p, str) else p.input for p in self.parts))


class Encoding:
    """Terms over cells whose columns are `inputs`. `fills` holds the stand-in for each imputed number.

    Thousands of terms may each be just an input, so they are handled together: `sources` has each one's column, and
    -1 for the rest. `compound` lists the indexes of that rest, and `level_terms` those of them that have a category.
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
        self.compound: list[int] = (self.sources < 0).nonzero()[0].tolist()
        self.level_terms = [index for index in self.compound if self.terms[index].categories]
        self._sizes = [1] * len(self.terms)
        for index in self.level_terms:
            self._sizes[index] = math.prod(category.slots for category in self.categories(self.terms[index]))
        self.width = sum(self._sizes)

    @cached_property
    def spans(self) -> list[slice]:
        """For each term, its slots."""
        return list(starmap(slice, pairwise(accumulate(self._sizes, initial=0))))

    @cached_property
    def term_of(self) -> NDArray[np.intp]:
        """For each slot, the index of its term."""
        terms = np.arange(len(self.terms))
        return terms.repeat(self._sizes) if self.level_terms else terms

    @cached_property
    def is_level(self) -> NDArray[np.bool_]:
        """For each slot, whether its term has a category."""
        is_level = np.zeros(self.width, bool)
        for index in self.level_terms:
            is_level[self.spans[index]] = True
        return is_level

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

    def values(self, term: Term, cells: Matrix) -> Vector | None:
        """The product of the term's numeric factors for each row; None when it has none."""
        result = None
        for factor in term.factors:
            x = factor.of(cells[:, self.position[factor.input]], self.fills.get(factor.input))
            with np.errstate(all="ignore"):
                result = x if result is None else result * x
        return result

    def slots(self, term: Term, cells: Matrix) -> NDArray[np.intp]:
        """Each row's slot within the term's span, the last category varying fastest; -1 if unseen."""
        slots = np.zeros(len(cells), np.intp)
        unseen = np.zeros(len(cells), bool)
        for category in self.categories(term):
            codes = cells[:, self.position[category.name]]
            codes = np.where(np.isnan(codes), len(category.levels) if category.imputed else -1, codes)
            unseen |= codes < 0
            slots = slots * category.slots + codes.astype(np.intp)
        slots[unseen] = -1
        return slots

    def labels(self, term: Term) -> list[str]:
        """The name of each of the term's slots, such as "city=Nice:area"."""
        if name := term.plain_input:
            return [name]
        return [":".join(parts) for parts in product(*map(self._part_labels, term.parts))]

    def _part_labels(self, part: Factor | str) -> list[str]:
        if isinstance(part, Factor):
            return [str(part)]
        category = self.inputs[self.position[part]]
        return [f"{part}={level}" for level in (*category.levels, MISSING_LEVEL)[: category.slots]]
