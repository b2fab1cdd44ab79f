"""Atomic writes, and the cache folder."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from hgs_nerfstudio.errors import HgsError, WriteError, reading

PARTIAL = ".hgs-partial-"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk or a locked folder into a message."""
    try:
        yield
    except OSError as error:
        raise WriteError(
            f"Cannot write {path} ({error}). Free some space, or choose a folder you can write."
        ) from error


@contextmanager
def atomic(path: Path, staging: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path to write a file or a new folder at; it becomes `path` only once it is whole.

    `staging` is where the unfinished copy lies, for folders whose readers tolerate no stray entry.
    """
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=PARTIAL, dir=staging or path.parent))
        try:
            draft = scratch / path.name
            yield draft
            for written in (draft, *draft.rglob("*")):
                if written.is_file():
                    with written.open("r+b") as file:
                        os.fsync(file.fileno())
            draft.replace(path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def sweep(folder: Path) -> None:
    """Remove what a killed run left unfinished below a folder that no other process is writing."""
    for leftover in list(folder.rglob(f"{PARTIAL}*")):
        shutil.rmtree(leftover, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def refuse_existing(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise HgsError(f"{path} exists already. Choose another --output, or pass --overwrite.")


def check_writable(folder: Path, size: int = 0) -> None:
    """Fail now, not after the long work, unless the folder can take a file of `size` bytes."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            file.truncate(size)
        if shutil.disk_usage(folder).free < size:
            raise OSError(f"it needs room for {size / 1e6:,.0f} MB")


def cache_folder() -> Path:
    return Path(os.environ.get("HGS_CACHE") or platformdirs.user_cache_dir("hybrid-gs"))


def file_digest(path: Path) -> str:
    with reading(path, "Restore it."), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_states(paths: Iterable[Path]) -> list[tuple[int, int]]:
    """Sizes and times, which stand for files too large or too many to read for a cache key."""
    states = []
    for path in paths:
        with reading(path, "Restore it."):
            states.append((path.stat().st_size, path.stat().st_mtime_ns))
    return states


def digest(*parts: object) -> str:
    """A cache key for values whose repr is exact."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
