"""Versions and aliases, kept in a folder or on S3."""

from linserve.store.backends.base import Backend, Unreadable
from linserve.store.listing import Listed
from linserve.store.references import LIVE, Reference, parse_reference
from linserve.store.state import State
from linserve.store.store import Store

__all__ = ["LIVE", "Backend", "Listed", "Reference", "State", "Store", "Unreadable", "parse_reference"]
