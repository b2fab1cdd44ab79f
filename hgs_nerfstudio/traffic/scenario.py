"""Scenarios: lists of changes to a street's traffic, and their YAML files."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import yaml

from hgs_nerfstudio.errors import HgsError, reading

# No number in a scenario is larger: seconds, metres, or metres a second squared.
LIMIT = 20_000
MAX_BYTES = 2**20
SHAPE = "A scenario is a list of edits, each of which starts like `- actor: 1`."


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and abs(float(value)) <= LIMIT


def _are_waypoints(rows: Any) -> bool:
    if not isinstance(rows, Sequence) or not all(isinstance(row, Sequence) and len(row) == 3 for row in rows):
        return False
    times = [row[0] for row in rows]
    return len(rows) > 1 and all(_is_number(value) for row in rows for value in row) and times == sorted(set(times))


@dataclass(frozen=True)
class Edit:
    """One actor's changes, which apply in the order of these fields. Times are the street's."""

    actor: int
    """Its number."""
    source: str | Path | None = None
    """Another run or packed street, from which it is brought in. It needs waypoints."""
    copy: bool = False
    """Change a copy. Copies and those brought in take the next free numbers."""
    remove: bool = False
    waypoints: Sequence[Sequence[float]] | None = None
    """A new way: rows of seconds, metres along the recorded drive, and metres to the right of it."""
    delay: float = 0.0
    """Seconds."""
    lateral: float = 0.0
    """Metres to its own right."""
    lateral_at: float | None = None
    """When it starts to move over. With None, it is there all along."""
    lateral_seconds: float = 2.0
    stop_at: float | None = None
    """When it starts to brake. It then stands for good."""
    braking: float = 6.0
    """Metres a second squared."""
    lines: dict[str, str] = field(default_factory=dict, repr=False, compare=False)
    """Where each field stands in its file, for messages."""

    def error(self, name: str, fault: str) -> HgsError:
        place = self.lines.get(name) or self.lines.get("actor") or f"The edit of actor {self.actor}"
        return HgsError(f"{place}: {fault}")

    def _require(self, name: str, is_right: bool, wanted: str) -> None:
        if not is_right:
            raise self.error(name, f"{name} is {getattr(self, name)!r:.80}, but it takes {wanted}.")

    def __post_init__(self) -> None:
        self._require("actor", isinstance(self.actor, Integral) and _is_number(self.actor), "an actor's number")
        self._require("source", isinstance(self.source, str | Path | None), "the path of a run or a packed street")
        for name in ("copy", "remove"):
            self._require(name, isinstance(getattr(self, name), bool), "true or false")
        for name in ("delay", "lateral", "lateral_at", "stop_at"):
            is_unset = name.endswith("_at") and getattr(self, name) is None
            self._require(name, is_unset or _is_number(getattr(self, name)), f"a number of at most {LIMIT:,}")
        for name in ("lateral_seconds", "braking"):
            self._require(name, _is_number(getattr(self, name)) and getattr(self, name) >= 0.1, "a number from 0.1 up")
        rows = "two or more rows of [seconds, metres along, metres to the right], at rising times"
        self._require("waypoints", self.waypoints is None or _are_waypoints(self.waypoints), rows)
        if self.source is not None and self.waypoints is None:
            raise self.error("source", "an actor from another street needs waypoints in this one.")
        if self.lateral_at is not None and not self.lateral:
            raise self.error("lateral_at", "lateral_at needs lateral, the metres by which it moves over.")
        if self.remove and (self.copy or self.source is not None):
            raise self.error("remove", "an actor cannot be both added and removed.")


def _edit(node: yaml.Node, values: Any, path: Path) -> Edit:
    def line(of: yaml.Node) -> str:
        return f"{path}, line {of.start_mark.line + 1}"

    if not isinstance(values, dict):
        raise HgsError(f"{line(node)}: {SHAPE}")
    known, lines = [own.name for own in fields(Edit) if own.name != "lines"], dict[str, str]()
    for key, _ in node.value:
        name = str(key.value).replace("-", "_")
        if name not in known:
            nearest = get_close_matches(name, known, n=1)
            advice = f"Is it {nearest[0]}?" if nearest else f"It has {', '.join(known)}."
            raise HgsError(f"{line(key)}: an edit has no {key.value}. {advice}")
        if name in lines:
            raise HgsError(f"{line(key)}: {name} is given twice. Start each edit with a dash.")
        lines[name] = line(key)
    if "actor" not in lines:
        raise HgsError(f"{line(node)}: the edit names no actor. {SHAPE}")
    values = {name.replace("-", "_"): value for name, value in values.items()}
    if isinstance(values.get("source"), str):
        values["source"] = path.parent / values["source"]
    return Edit(**values, lines=lines)


def read_scenario(path: Path) -> list[Edit]:
    """A source's path is taken from the file's own folder."""
    with reading(path, SHAPE, yaml.YAMLError, RecursionError):
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BYTES >> 20} MiB")
        content = path.read_bytes()
        root, entries = yaml.compose(content, yaml.SafeLoader), yaml.safe_load(content)
    if root is None or not isinstance(entries, list):
        raise HgsError(f"{path}, line {root.start_mark.line + 1 if root else 1}: {SHAPE}")
    return [_edit(node, values, path) for node, values in zip(root.value, entries, strict=True)]
