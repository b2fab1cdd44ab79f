"""The one rule for what a command may replace, and for what it need not make again.

A file is ours if the ledger in its output folder lists exactly its content. It is current if it was also made by this
code from the same things. Anything else is the user's, a file of ours that they have edited included.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.runtime import storage

LEDGER = ".hybrid-gs-outputs.jsonl"


class Entry(NamedTuple):
    """A line of the ledger. Files are named from its folder."""

    file: str
    sha256: str
    key: str | None
    describes: dict[str, str | None]
    """The files that it belongs with, each with the key that it had then."""
    is_precious: bool


def _read_ledger(path: Path) -> dict[str, list[Entry]]:
    entries = defaultdict(list)
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        # A full disk may have cut a line short. Its file was then never put in place.
        with suppress(ValueError, TypeError):
            entry = Entry(**json.loads(line))
            if not Path(entry.file).is_absolute() and ".." not in Path(entry.file).parts:
                entries[entry.file].append(entry)
    return entries


class Outputs:
    """The files that one command is going to write below one folder."""

    def __init__(
        self, folder: Path, plan: Mapping[Path, str | None], overwrite: bool, inputs: Iterable[Path] = ()
    ) -> None:
        """Refuses at once, with nothing written, unless every file of the plan may be replaced.

        `plan` gives each file a key that changes with what it is made from, or None if it is always made anew.
        """
        self._folder, self._inputs = folder, {path.resolve() for path in inputs}
        self._keys = {path: key and storage.digest(key, storage.code_digest()) for path, key in plan.items()}
        self._entries = _read_ledger(folder / LEDGER)
        self._found = {path: self._entry_of(path) for path in plan}
        for path in plan:
            self._refuse_unless_replaceable(path, overwrite)
        storage.check_writable(folder)

    def _name(self, path: Path) -> str:
        return path.relative_to(self._folder).as_posix()

    def _entry_of(self, path: Path) -> Entry | None:
        """The latest that vouches for what is there now."""
        entries = self._entries.get(self._name(path))
        if not entries or not path.is_file():
            return None
        content = storage.file_digest(path)
        return next((entry for entry in reversed(entries) if entry.sha256 == content), None)

    def _refuse_unless_replaceable(self, path: Path, overwrite: bool) -> None:
        if path.is_dir():
            raise HgsError(f"{path} is a folder, where a file should go. Choose another --output.")
        if overwrite or not os.path.lexists(path):
            return
        entry = self._found[path]
        if entry is None:
            reason = "exists, and is not as hybrid-gs wrote it"
        elif path.resolve() in self._inputs:
            reason = "is one of this command's inputs"
        elif entry.is_precious and not self.is_current(path):
            reason = "exists, and was made from something else"
        else:
            return
        raise HgsError(f"{path} {reason}. Choose another --output, or pass --overwrite.")

    def is_current(self, path: Path) -> bool:
        entry = self._found[path]
        return entry is not None and entry.key is not None and entry.key == self._keys[path]

    def discard_outdated_companions(self) -> None:
        """Remove our files that describe an earlier state of a planned one, such as the depth of a moved camera."""
        planned = {self._name(path): key for path, key in self._keys.items()}

        def is_outdated(entry: Entry) -> bool:
            return any(planned.get(name, key) != key for name, key in entry.describes.items())

        for name, entries in self._entries.items():
            path = self._folder / name
            if any(map(is_outdated, entries)) and path.resolve() not in self._inputs:
                entry = self._entry_of(path)
                if entry is not None and is_outdated(entry):
                    with storage.writing(path):
                        path.unlink()

    @contextmanager
    def writing(self, path: Path, describes: Iterable[Path] = (), is_precious: bool = False) -> Iterator[Path]:
        """Yield a temporary path for a planned file.

        A precious file may be the last copy of a street or a network, so nothing else replaces it unasked.
        """
        with storage.atomic(path) as draft:
            yield draft
            described = {self._name(other): self._keys[other] for other in describes}
            entry = Entry(self._name(path), storage.file_digest(draft), self._keys[path], described, is_precious)
            # Entered first, so that a kill leaves the old file or the new one, and the ledger knows both.
            with (self._folder / LEDGER).open("a", encoding="utf-8") as ledger:
                ledger.write("\n" + json.dumps(entry._asdict()))

    def write(self, path: Path, content: bytes | str, describes: Iterable[Path] = ()) -> None:
        with self.writing(path, describes) as draft:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)


def one_output(path: Path, overwrite: bool, key: str | None = None, inputs: Iterable[Path] = ()) -> Outputs:
    return Outputs(path.parent, {path: key}, overwrite, inputs)
