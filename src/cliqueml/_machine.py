"""What this machine offers: its memory, locks, and files that appear whole or not at all."""

import os
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil


def machine_memory() -> int:
    """Give the memory of this machine in bytes, or the limit of this container if that is lower."""
    total: int = psutil.virtual_memory().total
    try:
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return total


class Turns:
    """A lock that its holder may take again. It is free in another process, forked or not."""

    def __init__(self) -> None:
        self._locks: dict[int, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Turns, ()

    def __enter__(self) -> None:
        self._locks.setdefault(os.getpid(), threading.RLock()).acquire()

    def __exit__(self, *error: object) -> None:
        self._locks[os.getpid()].release()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden file to write, which takes the place of `path` once it is complete."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise write_error(path, error, keeps_old=os.path.lexists(path)) from error
    finally:
        if draft.exists():
            draft.unlink()


def write_error(place: object, error: OSError, keeps_old: bool) -> OSError:
    """Name the `place` that the user knows. The error's own text may name a draft."""
    cause = os.strerror(error.errno) if error.errno else error.strerror or error
    message = f"Could not write {place}: {cause}."
    return OSError(error.errno, f"{message} The old result is kept." if keeps_old else message)
