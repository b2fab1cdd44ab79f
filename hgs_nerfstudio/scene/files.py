"""Finding and reading a scene's files as users have them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hgs_nerfstudio.errors import reading
from hgs_nerfstudio.imaging.images import is_image
from hgs_nerfstudio.scene.frame import Mask
from hgs_nerfstudio.scene.names import clean_name, natural_order, without_extension

# nerfstudio and others keep reduced copies of these folders beside them, as images_2 and so on.
REDUCED_FOLDERS, REDUCTIONS = ("images", "masks"), (2, 4, 8, 16)


def content_lines(path: Path) -> list[tuple[int, str]]:
    """The numbered lines that are neither blank nor comments, stripped."""
    with reading(path, "It must be UTF-8 text."):
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
    return [(number, line) for number, line in enumerate(lines, 1) if line and not line.startswith("#")]


def read_json(path: Path, remedy: str) -> Any:
    with reading(path, remedy):
        return json.loads(path.read_text(encoding="utf-8-sig"))


def subfolders(folder: Path) -> list[Path]:
    entries = folder.iterdir() if folder.is_dir() else ()
    found = (path for path in entries if path.is_dir() and not path.name.startswith((".", "__MACOSX")))
    return sorted(found, key=lambda path: natural_order(path.name))


def with_reduced_copies(path: Path) -> Iterator[Path]:
    """The path, and then where its reduced copies would be, the largest first."""
    yield path
    folder = next((folder for folder in (path, *path.parents) if folder.name in REDUCED_FOLDERS), None)
    if folder is not None:
        for factor in REDUCTIONS:
            yield folder.with_name(f"{folder.name}_{factor}") / path.relative_to(folder)


class ImageFinder:
    """Finds an image whatever its extension has become, or else a reduced copy. Each folder is listed once."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, Path]] = {}

    def _find_beside(self, path: Path) -> Path | None:
        if path.is_file():
            return path
        if path.parent not in self._listings:
            files = sorted(path.parent.iterdir()) if path.parent.is_dir() else []
            self._listings[path.parent] = {clean_name(file.stem): file for file in files if is_image(file)}
        listing, name = self._listings[path.parent], clean_name(path.name)
        # COLMAP names a mask after its image's whole name, as in a.jpg.png.
        return listing.get(name) or listing.get(without_extension(name))

    def find(self, path: Path) -> Path | None:
        return next(filter(None, map(self._find_beside, with_reduced_copies(path))), None)

    def photo(self, path: Path) -> Path:
        return self.find(path) or path

    def mask(self, *candidates: Path, bright_hides: bool) -> Mask | None:
        found = next(filter(None, map(self.find, candidates)), None)
        return None if found is None else Mask(found, bright_hides)
