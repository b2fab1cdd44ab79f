"""The folder that seeding works in. It outlasts a kill or a full disk, so that the next run continues."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from hgs_nerfstudio.errors import HgsError, WriteError
from hgs_nerfstudio.runtime import storage

ABANDONED_AFTER_SECONDS = 7 * 24 * 3600


def _remove_abandoned(parent: Path) -> None:
    for mark in parent.glob("*/used"):
        # Another process may be removing its own folder just now.
        with suppress(FileNotFoundError):
            if time.time() - mark.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                shutil.rmtree(mark.parent)


@contextmanager
def workspace_for(key: str) -> Iterator[Path]:
    """The one folder for this key, once no other process is in it. It goes when the work is done, or is refused."""
    folder = storage.cache_folder() / "unfinished" / key
    with storage.writing(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            folder.mkdir(exist_ok=True)
            (folder / "used").touch()
            _remove_abandoned(folder.parent)
            storage.sweep(folder)
            try:
                yield folder
            except HgsError as error:
                if not isinstance(error, WriteError):
                    shutil.rmtree(folder)
                raise
            shutil.rmtree(folder)
