"""The S3 client, and the rule by which its failed requests are tried again."""

import random
import re
import time
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

from linserve.extras import require_extra

if TYPE_CHECKING:
    from obstore.store import S3Config, S3Store

Result = TypeVar("Result")

RETRY_SECONDS = 3.0
FIRST_PAUSE, LONGEST_PAUSE = 0.01, 0.8
# The replies that mean "try again": every server error but NotImplemented, throttling, and a slow upload.
_TRANSIENT = re.compile(r"status code: (5(?!01)\d\d|408|429|400.*<Code>RequestTimeout<)", re.DOTALL)


def require_s3(needed_by: str) -> None:
    require_extra("s3", needed_by)


def open_bucket(bucket: str, prefix: str | None, timeout: timedelta, path_style: bool = False) -> "S3Store":
    """A client whose requests each get `timeout`. Make them through `retried`."""
    from obstore.store import S3Store

    # Not every service has DeleteObjects, which obstore would otherwise use even for one key.
    config: S3Config = {"disable_bulk_delete": True}
    if path_style:
        config["virtual_hosted_style_request"] = False
    return S3Store(
        bucket,
        prefix=prefix,
        config=config,
        client_options={
            "timeout": timeout,
            "connect_timeout": timedelta(seconds=2),
            "allow_http": True,  # It applies only to an endpoint that the user wrote as http://.
        },
        # One quick resend, so that a single failed page does not restart a long listing.
        retry_config={
            "max_retries": 1,
            "retry_timeout": timedelta(seconds=0.5),
            "backoff": {"init_backoff": timedelta(milliseconds=50), "max_backoff": timedelta(seconds=1), "base": 2},
        },
    )


def retried(request: Callable[[], Result]) -> Result:
    """The result of `request`, which is repeated with exponential backoff for RETRY_SECONDS after it first fails.

    obstore's own retries cannot do this. They count from the start of the first try, so that a time-out uses
    them all up, and they leave out most failures of a conditional PUT.
    """
    deadline, pause = None, FIRST_PAUSE
    while True:
        try:
            return request()
        except Exception as error:
            deadline = deadline or time.monotonic() + RETRY_SECONDS
            left = deadline - time.monotonic()
            if left <= 0 or not _is_transient(error):
                raise
        time.sleep(min(random.uniform(pause / 2, pause), left))
        pause = min(2 * pause, LONGEST_PAUSE)


def _is_transient(error: Exception) -> bool:
    """Whether there was no whole reply, or one that asks for another try. obstore gives the status only as text."""
    from obstore.exceptions import AlreadyExistsError, GenericError

    if isinstance(error, GenericError) and "status code: " in str(error):
        return bool(_TRANSIENT.search(str(error)))
    # A create lets AlreadyExistsError through only when no object is there, as after a 409.
    return isinstance(error, GenericError | AlreadyExistsError)


def cause_of(error: Exception) -> str:
    """The server's own code and message, or else the end of the first line: the rest can name the access key."""
    text = str(error)
    if reply := re.search(r"<Code>(.*?)</Code>\s*<Message>(.*?)\.?</Message>", text):
        return f"{reply[1]} ({reply[2]})"
    return text.partition("\n")[0].rpartition(" - ")[2][:300]
