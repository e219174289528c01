"""Reaching S3, for the store and for tables. It needs the `s3` extra, which is imported on first use."""

import re
from datetime import timedelta
from typing import TYPE_CHECKING

from linserve.errors import Invalid

if TYPE_CHECKING:
    from obstore.store import S3Store


def require_s3(needed_by: str) -> None:
    try:
        import obstore.store  # noqa: F401
    except ImportError as error:
        message = f"{needed_by} needs linserve's s3 extra. Add it with: pip install obstore"
        raise Invalid(message, "missing_extra") from error


def open_bucket(bucket: str, prefix: str | None, timeout: timedelta) -> "S3Store":
    """A client that gives up soon on a server that is down. `timeout` is for one request."""
    from obstore.store import S3Store

    return S3Store(
        bucket,
        prefix=prefix,
        client_options={
            "timeout": timeout,
            "connect_timeout": timedelta(seconds=2),
            "allow_http": True,  # It applies only to an endpoint that the user wrote as http://.
        },
        retry_config={
            "max_retries": 3,
            "retry_timeout": timedelta(seconds=3),
            "backoff": {
                "init_backoff": timedelta(milliseconds=50),
                "max_backoff": timedelta(milliseconds=500),
                "base": 2,
            },
        },
    )


def cause_of(error: Exception) -> str:
    """The server's own code and message, or else the end of the first line: the rest can name the access key."""
    text = str(error)
    if reply := re.search(r"<Code>(.*?)</Code>\s*<Message>(.*?)\.?</Message>", text):
        return f"{reply[1]} ({reply[2]})"
    return text.partition("\n")[0].rpartition(" - ")[2][:300]
