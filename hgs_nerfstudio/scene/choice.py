"""Choosing one of the scenes that a folder holds."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hgs_nerfstudio.errors import HgsError

MAX_LISTED = 20


class Entry(NamedTuple):
    root: Path
    in_tables: str
    """Its name, if it shares its folder with other scenes."""

    def path_below(self, data: Path) -> str:
        parts = (self.root / self.in_tables).relative_to(data).parts
        return "/".join(parts) or self.root.resolve().name


def _listing(names: Sequence[str]) -> str:
    more = f", and {len(names) - MAX_LISTED} more up to {names[-1]}" if len(names) > MAX_LISTED else ""
    return ", ".join(names[:MAX_LISTED]) + more


def chosen_entry(entries: Sequence[Entry], data: Path, name: str) -> Entry:
    """`name` is the end of a scene's path below `data`. It may be empty where there is one scene."""
    paths = {entry: entry.path_below(data) for entry in entries}
    found = [entry for entry, path in paths.items() if not name or f"/{path}".endswith(f"/{name.strip('/')}")]
    if len(found) == 1:
        return found[0]
    listed = [paths[entry] for entry in found or entries]
    last_parts = [path.rpartition("/")[2] for path in listed]
    names = last_parts if len(set(last_parts)) == len(listed) else listed
    fault = f"holds {len(found)} scenes" if found else f"has no scene called {name}. It holds these"
    raise HgsError(
        f"{data} {fault}: {_listing(names)}. Name one, as in --scene-name {names[0]} (for ns-train, after street-data)."
    )
