"""The web console, and the report over HTTP."""

from linserve.server.console.routes import blueprint

__all__ = ["blueprint"]
