"""Faults that the user can mend."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class HgsError(Exception):
    """Bad input or a missing resource. The message names the cause and the remedy."""


@contextmanager
def reading(path: Path, remedy: str, *library_errors: type[Exception]) -> Iterator[None]:
    """Turn a parser's failure into a message that names the file."""
    expected: tuple[type[Exception], ...] = (OSError, ValueError, LookupError, EOFError, *library_errors)
    try:
        yield
    except expected as error:
        raise HgsError(f"Cannot read {path} ({type(error).__name__}: {error}). {remedy}") from error


@contextmanager
def exit_on_error() -> Iterator[None]:
    """At a command's top level: the message and a non-zero exit, with no traceback."""
    try:
        yield
    except HgsError as error:
        raise SystemExit(f"Error: {error}") from None


def check_format(source: object, found: int, newest: int) -> None:
    if found > newest:
        raise HgsError(f"{source} has format {found}, and this release reads up to {newest}. Upgrade hybrid-gs.")
