"""Faults that the user can mend."""

import errno
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# The exit status that shells give a command stopped by Ctrl-C.
INTERRUPTED = 130


class HgsError(Exception):
    """Bad input or a missing resource. The message names the cause and the remedy."""


class WriteError(HgsError):
    """A full disk or a locked folder. The input is not at fault, so the work done on it is worth keeping."""


@contextmanager
def reading(path: Path, remedy: str, *library_errors: type[Exception]) -> Iterator[None]:
    """Turn a parser's failure into a message that names the file."""
    expected: tuple[type[Exception], ...] = (OSError, ValueError, LookupError, EOFError, *library_errors)
    try:
        yield
    except expected as error:
        raise HgsError(f"Cannot read {path} ({type(error).__name__}: {error}). {remedy}") from error


def _is_full_disk(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def naming_a_full_disk() -> Iterator[None]:
    """For what libraries write, such as TensorBoard's log. Its thread hands the error on, so need not print it too."""
    usual = threading.excepthook
    threading.excepthook = lambda crash: None if _is_full_disk(crash.exc_value) else usual(crash)
    try:
        yield
    except OSError as error:
        if not _is_full_disk(error):
            raise
        raise WriteError(f"The disk is full ({error}). Free some space, and run again to continue.") from error
    finally:
        threading.excepthook = usual


def _is_interruption(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, KeyboardInterrupt) or _is_interruption(error.__cause__))


@contextmanager
def exit_on_error() -> Iterator[None]:
    """At a command's top level: the message and a non-zero exit, with no traceback."""
    try:
        with naming_a_full_disk():
            yield
    except HgsError as error:
        raise SystemExit(f"Error: {error}") from None
    except RuntimeError as error:
        # By name, so that a command's help need not import torch.
        if type(error).__name__ != "OutOfMemoryError":
            raise
        raise SystemExit(
            "Error: The GPU ran out of memory. Close what else uses it, or set CUDA_VISIBLE_DEVICES= to run on the "
            "CPU; then run the same command to continue."
        ) from None
    except (KeyboardInterrupt, SystemError) as error:
        # Numba hands on an interruption as the cause of a SystemError.
        if not _is_interruption(error):
            raise
        advice = str(error) if isinstance(error, KeyboardInterrupt) else ""
        print(f"\nInterrupted. {advice or 'Run the same command to continue.'}", file=sys.stderr)
        raise SystemExit(INTERRUPTED) from None


def hide_interruptions() -> None:
    """In a command whose top level is not ours: Ctrl-C still ends it with a failing status, but with no traceback."""
    usual = sys.excepthook
    sys.excepthook = lambda kind, error, trace: None if _is_interruption(error) else usual(kind, error, trace)


def check_format(source: object, found: int, newest: int) -> None:
    if found > newest:
        raise HgsError(f"{source} has format {found}, and this release reads up to {newest}. Upgrade hybrid-gs.")
