"""Atomic writes, owning a folder, the cache folder, and digests."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import platformdirs

from hgs_nerfstudio.errors import HgsError, WriteError, reading

PARTIAL, LOCK = ".hgs-partial-", ".hgs-lock"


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
    """Remove what a killed run left unfinished below our folder, but not in folders that have owners of their own."""
    for leftover in list(folder.rglob(f"{PARTIAL}*")):
        inner_folders = leftover.relative_to(folder).parents[:-1]
        if not any((folder / inner / LOCK).exists() for inner in inner_folders):
            shutil.rmtree(leftover, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def owning(folder: Path) -> Iterator[None]:
    """Be the one process that writes in a folder. If nothing comes of it, a folder that this made goes again."""
    from filelock import FileLock, Timeout

    made = [path for path in (folder, *folder.parents) if not path.exists()]
    lock = FileLock(folder / LOCK, thread_local=False)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise HgsError(
                f"Another process is writing {folder}. Wait for it to end, or choose another folder."
            ) from None
    try:
        sweep(folder)
        yield
    finally:
        # Windows cannot remove an open file, and a folder that holds something stays.
        with suppress(OSError):
            (folder / LOCK).unlink()
        lock.release()
        with suppress(OSError):
            for path in made:
                path.rmdir()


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


def files_digest(paths: Iterable[Path]) -> str:
    """Of their contents. A file that is missing counts as such."""
    with ThreadPoolExecutor(4) as pool:
        return digest(*pool.map(lambda path: path.is_file() and file_digest(path), paths))


@cache
def code_digest() -> str:
    """Stands for this package's version, between releases too."""
    return files_digest(sorted(Path(__file__).parents[1].rglob("*.py")))


def digest(*parts: object) -> str:
    """A cache key for values whose repr is exact."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
