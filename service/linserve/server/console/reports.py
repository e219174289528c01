"""Reports are drawn in a side process, and each worker remembers the last few."""

from functools import lru_cache
from pathlib import Path

from linserve.report import Report, make_report, open_model
from linserve.server.access import is_admin
from linserve.server.context import current
from linserve.server.models.cache import Identity
from linserve.server.processes.offload import offload
from linserve.store import Store, parse_reference
from linserve.store.promotion.gate import HELD_BACK

# A report is a few hundred kilobytes.
REMEMBERED = 16


def report_of(ref: str, in_console: bool = False) -> Report:
    """The report that the current caller may see.

    `in_console`, the note on why it is held back is left out, since the page has that beside the Promote button.
    """
    service, reference = current(), parse_reference(ref)
    state = service.store.state(reference.name)
    identity = Identity(state.name, state.resolve(reference), state.origin)
    is_held_back = identity.version in state.waiting
    revision = is_held_back, service.store.checksum(identity.reference)
    return _drawn(service.run_dir, service.store.location, identity, is_admin(), in_console, revision)


@lru_cache(REMEMBERED)
def _drawn(
    run_dir: Path, location: str, identity: Identity, show_rows: bool, in_console: bool, revision: tuple[bool, str]
) -> Report:
    """A version's `revision` changes when it stops being held back, and when a row is erased from it."""
    with current().threads.reserved(evaluating=True):
        return offload(run_dir, _draw, location, identity, show_rows, in_console)


def _draw(location: str, identity: Identity, show_rows: bool, in_console: bool) -> Report:
    model = open_model(Store(location), identity.reference)
    if in_console:
        model = model.with_card(notes=[note for note in model.card.notes if note.code != HELD_BACK])
    return make_report(model, show_rows)._replace(files={})
