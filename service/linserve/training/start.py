"""Where a training starts from: nothing, an earlier version's options and inputs, or the live version's rows."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from linserve.model.card import Provenance, RowCounts
from linserve.model.fingerprints import with_table
from linserve.model.hashing import Hashes
from linserve.model.parts import RowHashes, Sample
from linserve.options import Options, Reading
from linserve.tables import Arrays, bound_to
from linserve.tables.table import Source, Table
from linserve.training.append.base import AppendBase
from linserve.training.append.repeats import refuse_repeated_rows
from linserve.training.comparison.row_hashes import hash_training_rows
from linserve.training.describe.options import given_options_of
from linserve.training.design.rows import Rows
from linserve.training.like.inputs import plan_with_inputs
from linserve.training.like.options import Like
from linserve.training.mapping import Mapper
from linserve.training.plan.plan import Plan
from linserve.training.plan.planner import make_plan
from linserve.version import __version__


class Start:
    """A training from nothing. `base` is the version that a training extends, and `rows` counts that one's rows."""

    base: AppendBase | None = None

    @property
    def rows(self) -> RowCounts:
        return RowCounts(0, 0, 0)

    def prepared(self, data: Any, given: Options) -> tuple[Any, Options]:
        """The data and the options, as far as they can be settled before anything is read."""
        return data, replace(given, target=data.target) if isinstance(data, Arrays) and given.target is None else given

    def reading(self, options: Options) -> Reading:
        return options

    def plan(self, source: Source, options: Options, max_terms: int, mapper: Mapper) -> tuple[Options, Plan, Table]:
        """The options that were asked of this table, its plan, and the table as it was read."""
        return options, *make_plan(source, options, max_terms, mapper)

    def sampled(self, plan: Plan, share: float) -> Rows | None:
        """That share of the earlier rows, as far as they were kept."""
        return None

    def row_hashes(self, plan: Plan, sample: Sample, table: Table, mapper: Mapper) -> RowHashes | None:
        return hash_training_rows(plan, sample, table, mapper, None)

    def given_options(self, given: Options, asked: Options, plan: Plan) -> dict[str, Any]:
        """What `like` will inherit from the new model."""
        return given_options_of(asked, plan)

    def provenance(self, table: Table, seconds: float) -> tuple[Provenance, Hashes | None]:
        """The card's provenance, and the hashes of the tables that it has no room to list."""
        return Provenance([table.fingerprint], __version__, seconds, 1), None


@dataclass(frozen=True)
class StartLike(Start):
    like: Like

    def prepared(self, data: Any, given: Options) -> tuple[Any, Options]:
        card = self.like.card
        data, test_data = (bound_to(each, card.inputs, card.target) for each in (data, given.test_data))
        return data, replace(given, test_data=test_data)

    def reading(self, options: Options) -> Reading:
        return self.like.reading

    def plan(self, source: Source, options: Options, max_terms: int, mapper: Mapper) -> tuple[Options, Plan, Table]:
        options, inputs = self.like.for_table(options, source.names)
        return options, *plan_with_inputs(source, options, max_terms, mapper, inputs)


@dataclass(frozen=True)
class StartAppending(Start):
    base: AppendBase

    @property
    def rows(self) -> RowCounts:
        return self.base.model.card.rows

    def prepared(self, data: Any, given: Options) -> tuple[Any, Options]:
        return data, self.base.options(given)

    def reading(self, options: Options) -> Reading:
        return self.base.reading(options)

    def plan(self, source: Source, options: Options, max_terms: int, mapper: Mapper) -> tuple[Options, Plan, Table]:
        return options, *self.base.plan(source, options, max_terms, mapper)

    def sampled(self, plan: Plan, share: float) -> Rows | None:
        return self.base.sampled(plan, share * self.rows.used)

    def row_hashes(self, plan: Plan, sample: Sample, table: Table, mapper: Mapper) -> RowHashes | None:
        """The hashes of the earlier rows and the table's. Rows that would count twice are refused."""
        hashes = hash_training_rows(plan, sample, table, mapper, self.base.model)
        refuse_repeated_rows(self.base, hashes, plan, table, mapper)
        return hashes

    def given_options(self, given: Options, asked: Options, plan: Plan) -> dict[str, Any]:
        return self.base.given_options(given)

    def provenance(self, table: Table, seconds: float) -> tuple[Provenance, Hashes | None]:
        before = self.base.model.card.provenance
        fingerprints, unlisted = with_table(before, self.base.model.unlisted_tables, table.fingerprint)
        return Provenance(fingerprints, __version__, seconds, before.tables + 1), unlisted


def start_from(base: AppendBase | None, like: Like | None) -> Start:
    return StartAppending(base) if base else StartLike(like) if like else Start()
