"""Finding and reading a scene's files as users have them."""

import unicodedata
from pathlib import Path, PurePosixPath

from hgs_nerfstudio.errors import reading
from hgs_nerfstudio.imaging.images import is_image
from hgs_nerfstudio.scene.frame import Mask, natural_order


def content_lines(path: Path) -> list[tuple[int, str]]:
    """The numbered lines that are neither blank nor comments, stripped."""
    with reading(path, "It must be UTF-8 text."):
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
    return [(number, line) for number, line in enumerate(lines, 1) if line and not line.startswith("#")]


def clean_name(name: str) -> str:
    """One spelling for a name that may have passed through Windows or macOS."""
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/")).as_posix()


def subfolders(folder: Path) -> list[Path]:
    found = (path for path in folder.iterdir() if path.is_dir() and not path.name.startswith((".", "__MACOSX")))
    return sorted(found, key=lambda path: natural_order(path.name))


class ImageFinder:
    """Finds an image whatever its extension has become. Each folder is listed once."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, Path]] = {}

    def find(self, path: Path) -> Path | None:
        if path.is_file():
            return path
        if path.parent not in self._listings:
            files = sorted(path.parent.iterdir()) if path.parent.is_dir() else []
            self._listings[path.parent] = {clean_name(file.stem): file for file in files if is_image(file)}
        listing = self._listings[path.parent]
        # COLMAP names a mask after its image's whole name, as in a.jpg.png.
        return listing.get(clean_name(path.name)) or listing.get(clean_name(path.stem))

    def photo(self, path: Path) -> Path:
        return self.find(path) or path

    def mask(self, *candidates: Path, bright_hides: bool) -> Mask | None:
        found = next(filter(None, map(self.find, candidates)), None)
        return None if found is None else Mask(found, bright_hides)
