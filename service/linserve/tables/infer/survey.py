"""The one pass over a table's files, which profiles each column and keeps its raw values for converting."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np

from linserve.errors import Invalid, LinserveError, quoted, suggestion
from linserve.tables.convert.date_text import DateFormats
from linserve.tables.convert.markers import Markers
from linserve.tables.formats.parts import SETS_OF_NAMES, Chunk, ColumnRequest, Kind, Part, Piece, Positions
from linserve.tables.infer.profile import Profile
from linserve.tables.infer.profiling import add_piece, finish_profile
from linserve.tables.spool import Kept, Spool, fetch
from linserve.terms.names import Names
from linserve.terms.notes import Note


class KeptPiece(NamedTuple):
    """A `Piece` in a spool, where its texts are in MessagePack."""

    values: Kept | None
    codes: Kept | None
    texts: Kept | None
    kind: Kind

    def fetch(self) -> Piece:
        values, codes, texts = (None if kept is None else fetch(kept) for kept in (self.values, self.codes, self.texts))
        return Piece(values, codes, () if texts is None else msgspec.msgpack.decode(texts.data), self.kind)


class KeptChunk(NamedTuple):
    start: int
    positions: Positions
    pieces: dict[str, KeptPiece]
    faults: Mapping[int, LinserveError]

    @property
    def rows(self) -> int:
        return len(self.positions.numbers)


@dataclass
class Survey:
    """What the first pass over a table's parts finds."""

    profiles: dict[str, Profile]
    chunks: list[KeptChunk] = field(default_factory=list)
    by_part: list[list[KeptChunk]] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    rows: int = 0


def survey(
    parts: Sequence[Part],
    wanted: ColumnRequest,
    markers: Markers,
    formats: DateFormats,
    spool: Spool,
    begun: Iterator[Chunk] | None = None,
) -> Survey:
    """`wanted` may spell the names in its own way, and the result follows it.

    `begun` gives the chunks of a table's only part, if the caller has started to read them.
    """
    result = Survey({name: Profile() for name in wanted.names})
    for part, spelling, own in list(per_part(parts, wanted)):
        first, notes = len(result.chunks), list[Note]()
        for chunk in begun or part.chunks(own):
            notes += chunk.notes
            if not chunk.rows:
                continue
            pieces = {}
            for name, profile in result.profiles.items():
                piece = chunk.pieces[spelling[name]]
                if not (name in wanted.verbatim and wanted.predicting):
                    add_piece(profile, piece, markers.of(name), formats, parse=name not in wanted.verbatim)
                pieces[name] = _kept(piece, spool)
            result.chunks.append(KeptChunk(result.rows, chunk.positions, pieces, chunk.faults))
            result.rows += chunk.rows
        result.notes += [*part.notes, *notes]
        if own_chunks := result.chunks[first:]:
            result.by_part.append(own_chunks)
    for name, profile in result.profiles.items():
        is_declared = profile.counts["declared"] and name not in wanted.numbers and name not in wanted.dates
        finish_profile(profile, formats, parse=not (name in wanted.verbatim or is_declared))
    return result


def per_part(parts: Sequence[Part], wanted: ColumnRequest) -> Iterator[tuple[Part, dict[str, str], ColumnRequest]]:
    """Each part, its own spelling of each wanted name, and `wanted` in that spelling."""
    for part in parts:
        names = Names(part.header.names)
        spelling = {}
        for name in wanted.names:
            if (own := names.get(name)) is None:
                hint = suggestion(name, part.header.names)
                message = f"{part.label or 'The table'} has no column {quoted(name)}. {hint}"
                raise Invalid(message, "missing_column" if wanted.predicting else "unknown_column", column=name)
            spelling[name] = own
        sets = {field: {spelling[name] for name in getattr(wanted, field)} for field in SETS_OF_NAMES}
        yield part, spelling, wanted._replace(names=[*spelling.values()], **sets)  # type: ignore[arg-type]


def _kept(piece: Piece, spool: Spool) -> KeptPiece:
    packed = np.frombuffer(msgspec.msgpack.encode(piece.texts), np.uint8) if piece.texts else None
    values, codes, texts = (
        None if array is None else spool.keep(array) for array in (piece.values, piece.codes, packed)
    )
    return KeptPiece(values, codes, texts, piece.kind)
