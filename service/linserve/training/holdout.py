"""Measure a new model on rows that it has not learned from: held-out ones, or a separate table."""

from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import asdict

from linserve.errors import Invalid
from linserve.features.inputs import Matrix
from linserve.features.notes import Note
from linserve.model import Model
from linserve.model.parts import Rivalry
from linserve.model.predictor import Predictor
from linserve.options import Reading
from linserve.tables import carried_reading, open_source
from linserve.tables.table import Source, Table
from linserve.training.evaluation import measure_table, measuring_notes, read_labelled
from linserve.training.fitting import Fits
from linserve.training.mapping import Mapper
from linserve.training.measures import Measurer, Tally, checked_scores, held_out_metrics
from linserve.training.rivalry import rivalry_of
from linserve.training.rows import RowReader, Rows
from linserve.training.sampling import gather, pick_rows, sample_size


@dataclass(frozen=True)
class Measurement:
    """`sampled` are some of the measured rows, and `scores` what the fit that never saw them gave."""

    rows: int = 0
    metrics: dict[str, Any] | None = None
    notes: list[Note] = field(default_factory=list)
    sampled: Rows | None = None
    scores: Matrix | None = None
    rivalry: Rivalry | None = None


@dataclass(frozen=True)
class Examiner:
    fits: Fits
    mapper: Mapper
    live: Model | None

    def on_held_out_rows(self, source: Source, table: Table, reader: RowReader) -> Measurement:
        trial, split = self.fits.trial, self.fits.stored.problem.split
        if not split.test_size:
            return Measurement()
        if trial is None or isinstance(trial, Invalid):
            why = f"the rows that are not held out cannot be fitted. {trial}" if trial else "no row was held out."
            return Measurement(notes=[Note("not_measured", f"There are no test metrics, because {why}")])
        tallies = Measurer(reader, trial.predictor, split).over(table, self.mapper)
        notes = []
        if self.fits.stored.fit.converged and not trial.fit.converged:
            notes.append(Note("test_fit_not_converged", "The fit behind the test metrics did not converge."))
        sampled = self.fits.sampled.where(split.held_out(self.fits.sampled.row))
        return self._measurement(source, table, trial.predictor, tallies, sampled, notes)

    def on_test_data(self, usual: Reading) -> Measurement:
        plan, predictor = self.fits.stored.problem.plan, self.fits.stored.predictor
        options = plan.options
        with open_source(options.test_data, carried_reading(asdict(usual), options)) as source:
            table, reader = read_labelled(source, plan.inputs, plan.target, options.weights)
            tallies = measure_table(table, Measurer(reader, predictor), self.mapper)
            sampled = gather(table, reader, pick_rows(table.rows, sample_size(len(plan.inputs)) / 4, options.seed))
            return self._measurement(source, table, predictor, tallies, sampled, measuring_notes(table, tallies))

    def _measurement(
        self, source: Source, table: Table, unseen: Predictor, tallies: list[Tally], sampled: Rows, notes: list[Note]
    ) -> Measurement:
        stored = self.fits.stored
        plan = stored.problem.plan
        return Measurement(
            rows=sum(tally.rows for tally in tallies),
            metrics=held_out_metrics(tallies, centred=plan.fixed_intercept != 0),
            notes=notes,
            sampled=sampled,
            scores=checked_scores(unseen, sampled),
            rivalry=rivalry_of(self.live, source, table, plan.target, sampled, unseen, stored.predictor),
        )
