"""Files that the console has previewed stay on this server's disk for a while, so that it uploads them only once.

The page chooses the id. It still has the files, so it sends them again when they are gone or on another replica.
"""

import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

import msgspec

from linserve.errors import Invalid, NotFound
from linserve.server.jobs.submission import Submission
from linserve.server.jobs.upload_folders import discard
from linserve.tables import Upload

ID = re.compile(r"[0-9a-f]{32}")
KEPT_SECONDS = 15 * 60
MOST_KEPT = 4
LABELS = "labels.json"


def with_kept(submission: Submission, run_dir: Path, upload_id: str, into: Path) -> Submission:
    """Keep the submission's data files under this id; or, if it has none, add those that were kept."""
    folder = _folder(run_dir, upload_id)
    if sent := [upload for key, upload in submission.files if key == "data"]:
        # Keeping only saves an upload, so a full disk is no reason to refuse.
        with suppress(OSError):
            _keep(sent, folder)
        return submission
    return replace(submission, files=[*submission.files, *(("data", upload) for upload in _linked(folder, into))])


def forget(run_dir: Path, upload_id: str) -> None:
    discard(_folder(run_dir, upload_id))


def remove_old(run_dir: Path) -> None:
    """Remove the uploads that have lain unused for too long, and all but the few that were used last."""
    with suppress(OSError):
        last_used = {folder: folder.stat().st_mtime for folder in _root(run_dir).iterdir()}
        for rank, folder in enumerate(sorted(last_used, key=last_used.__getitem__, reverse=True)):
            if rank >= MOST_KEPT or time.time() - last_used[folder] > KEPT_SECONDS:
                discard(folder)


def _keep(uploads: Sequence[Upload], folder: Path) -> None:
    folder.mkdir(parents=True)
    for index, upload in enumerate(uploads):
        os.link(cast(Path, upload.content), folder / str(index))
    # Written last, so that an upload is found whole or not at all.
    (folder / LABELS).write_bytes(msgspec.json.encode([upload.name for upload in uploads]))


def _linked(folder: Path, into: Path) -> list[Upload]:
    """The request's folder gets hard links of its own, so a job keeps its files when the upload is removed."""
    try:
        os.utime(folder)
        labels = msgspec.json.decode((folder / LABELS).read_bytes(), type=list[str])
        for index in range(len(labels)):
            os.link(folder / str(index), into / f"kept-{index}")
    except (OSError, msgspec.DecodeError):
        raise NotFound("This server does not have the file any more. Choose it again.", "unknown_upload") from None
    return [Upload(into / f"kept-{index}", label) for index, label in enumerate(labels)]


def _root(run_dir: Path) -> Path:
    return run_dir / "kept-uploads"


def _folder(run_dir: Path, upload_id: str) -> Path:
    if not ID.fullmatch(upload_id):
        raise Invalid("An upload's id is 32 hexadecimal digits.", "invalid_option")
    return _root(run_dir) / upload_id
