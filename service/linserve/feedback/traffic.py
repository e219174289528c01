"""One model's traffic, for Python, the command line and the server alike."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from linserve.errors import Conflict, Invalid
from linserve.feedback.ids import checked_ids
from linserve.feedback.options import Erased, FeedbackOptions, Receipt
from linserve.feedback.report import Performance, usable_report
from linserve.feedback.upkeep import ended_erasures, needs_tidying, take_turn
from linserve.model.card import timestamp
from linserve.model.hashing import hash_texts
from linserve.options import parse_fields
from linserve.options.declaration import DEFAULT_STORE
from linserve.store import Reference, Store, parse_reference
from linserve.store.recording import KEEP_DAYS, Recording, RecordingOptions
from linserve.store.traffic import DAY, OUTCOMES, RECORDS, now

if TYPE_CHECKING:
    import polars as pl

    from linserve.feedback.archive import Archive


class Traffic:
    """A stored model's recorded predictions, their outcomes and its live error.

    A version in `model`, as in houses@3, matters only to `feedback`: it scores labelled rows in the live one's place.

    >>> traffic = linserve.Traffic("houses", "models/store")
    >>> traffic.record(keep_days=90)
    >>> traffic.feedback(ids=["a17", "a18"], actuals=[310_000, 255_000])
    >>> traffic.performance().versions[0].metrics["rmse"]
    """

    def __init__(self, model: str | Reference, store: str | os.PathLike[str] = DEFAULT_STORE) -> None:
        self.store = store if isinstance(store, Store) else Store(store)
        self._reference = parse_reference(model)
        self.name = self._reference.name

    def __repr__(self) -> str:
        return f"Traffic({str(self._reference)!r}, {self.store.location!r})"

    @property
    def recording(self) -> Recording | None:
        return self.store.state(self.name).recording

    def record(self, share: float | None = None, keep_days: float | None = None) -> Recording:
        """Have every server on this store record the model's predictions, by default all of them for 30 days."""
        options = parse_fields(RecordingOptions, {"share": share, "keep_days": keep_days})
        if options.keep_days is None:
            self._check_that_nothing_expires_unasked()
        files = self.store.change_recording(self.name, lambda recording: recording.started(options))
        files.expire()
        return files.recording

    def stop_recording(self) -> Recording | None:
        """The records stay until they expire."""
        return self.recording and self.store.change_recording(self.name, Recording.stopped).recording

    def feedback(
        self, data: Any = None, *, ids: Any = None, actuals: Any = None, instances: Any = None, **options: Any
    ) -> Receipt:
        """Store outcomes: `ids` and `actuals`, or a table in any form that `train` takes.

        The table has the ids and the target, or every input and the target. A later outcome for an id replaces the
        earlier one. If any row is at fault, nothing is stored.
        """
        from linserve.feedback.outcomes import open_outcomes, table_of

        parsed = parse_fields(FeedbackOptions, options)
        model = self.store.load(self._reference, training_data=False)
        if data is None:
            data = table_of(model, ids, actuals, instances, parsed)
        elif not (ids is None and actuals is None and instances is None):
            raise Invalid("Give either a table, or ids and actuals.", "invalid_data")
        with open_outcomes(model, data, parsed) as table:
            return table.store_in(self._new_or_existing_archive())

    def performance(self) -> Performance:
        """The live error by version and by day. A large model's report may be a few minutes old."""
        if (files := self.store.traffic_files(self.name)) is None:
            return Performance(self.name, timestamp())
        return usable_report(files) or self.measure()

    def measure(self) -> Performance:
        """The live error, measured now even if a recent report is stored."""
        from linserve.feedback.performance import measure

        archive = self._archive()
        return measure(archive) if archive else Performance(self.name, timestamp())

    def labelled_blocks(self, each_version: bool = False) -> Iterator["pl.DataFrame"]:
        """The records that have an outcome, in blocks of one version each and in no particular order.

        The columns are a record's (id, time, version, input_NAME, prediction and others) and `actual`. An id comes
        once or, with `each_version`, once for each version that predicted it.
        """
        from linserve.feedback.join import LabelledTraffic

        if archive := self._archive():
            yield from LabelledTraffic(archive, each_version)

    def labelled(self, each_version: bool = False) -> "pl.DataFrame":
        """`labelled_blocks` as one table, oldest first. An input that a row's version did not have is null."""
        return _stacked(list(self.labelled_blocks(each_version)))

    def records(self, ids: Any = None, limit: int | None = None) -> "pl.DataFrame":
        """The newest `limit` records, of these `ids` or of all, oldest first. `actual` is null until it is known."""
        import polars as pl

        from linserve.feedback.join import latest_outcomes

        wanted = None if ids is None else _listed_ids(ids)
        if (archive := self._archive()) is None:
            return _stacked([])
        frames: list[pl.DataFrame] = []
        for frame in archive.frames(RECORDS):
            rows = frame if wanted is None else frame.filter(pl.col("id").is_in(wanted))
            if limit is None:
                frames.append(rows)
            else:
                frames = [_stacked([*frames, rows.top_k(limit, by="time")]).tail(limit)]
        outcomes = latest_outcomes(archive).select("id", "actual")
        return _stacked(frames).join(outcomes, "id", "left", maintain_order="left")

    def erase(self, ids: Any) -> Erased:
        """Remove every record and outcome of these ids, also from servers' buffers and from versions' samples."""
        from linserve.feedback.learned import erase_from_model, versions_trained_on

        if not (texts := _listed_ids(ids)):
            raise Invalid("Give at least one id to erase.", "invalid_ids")
        hashes = hash_texts(texts)
        # A model that learned from another's traffic may have none of its own.
        if not (self._archive() or any(versions_trained_on(self.store, self.name, hashes))):
            return Erased(self.name, 0, 0, [], [])
        archive = self._new_or_existing_archive()
        removed = archive.erase(texts)
        return Erased(self.name, removed[RECORDS], removed[OUTCOMES], *erase_from_model(archive, hashes))

    def tidy(self) -> None:
        """Delete what has expired, merge small files and end old erasures. A server does this by itself."""
        if archive := self._archive():
            archive.files.expire()
            if needs_tidying(archive.files) and take_turn(archive.files):
                archive.merge_small_files()
                _end_erasures(archive)

    def _check_that_nothing_expires_unasked(self) -> None:
        files = self.store.traffic_files(self.name)
        if files is None or files.recording.keep_days is not None:
            return
        if any(file.latest < now() - KEEP_DAYS * DAY for file in files.files(OUTCOMES)):
            message = (
                f"{self.name} has outcomes over {KEEP_DAYS} days old, which recording would delete by default. "
                "Say in keep_days how long to keep them."
            )
            raise Conflict(message, "keep_days_required")

    def _archive(self) -> "Archive | None":
        from linserve.feedback.archive import Archive

        files = self.store.traffic_files(self.name)
        return Archive(self.store, files) if files else None

    def _new_or_existing_archive(self) -> "Archive":
        from linserve.feedback.archive import Archive

        return self._archive() or Archive(self.store, self.store.change_recording(self.name))


def _end_erasures(archive: "Archive") -> None:
    """They are applied once more, in case a writer of records or of a version was killed."""
    if ended := ended_erasures(archive.files):
        from linserve.feedback.learned import erase_from_model

        archive.apply(ended)
        erase_from_model(archive, archive.erased_ids(ended))
        archive.files.delete(ended)


def _listed_ids(ids: Any) -> list[str]:
    """One id, or any collection of them."""
    return checked_ids([ids] if isinstance(ids, str) or not isinstance(ids, Iterable) else list(ids))


def _stacked(frames: Sequence["pl.DataFrame"]) -> "pl.DataFrame":
    import polars as pl

    from linserve.feedback.archive import TIME

    empty = pl.DataFrame(schema={"id": pl.String, "time": TIME, "version": pl.Int32})
    return pl.concat([empty, *frames], how="diagonal_relaxed").unique().sort("time", "id")
