"""A file or folder, on this machine or in an object store.

Each file passes through the local temporary folder, goes up under a hidden name, and is then moved.
Arrow moves nothing on an Azure account without a hierarchical namespace. There, each file is sent a
second time, under its own name, so a killed run may leave an empty part until it is resumed. That
is tested against a stand-in that refuses moves, not against Azure.
"""

import glob
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

import pyarrow as pa
from pyarrow import fs

from cliqueml._machine import atomic

_URL = re.compile(r"([a-z][a-z0-9+.:-]+)://", re.IGNORECASE)
_PYARROW_SCHEMES = ("file", "s3", "gs", "gcs", "abfs", "abfss", "hdfs", "viewfs")


class _LiteralNames(fs.FSSpecHandler):  # type: ignore[misc]
    """fsspec's `mv` and `rm` take a name with ``*``, ``?`` or ``[`` for a pattern of other names."""

    def move(self, src: str, dest: str) -> None:
        if glob.escape(src) == src:
            super().move(src, dest)
        else:
            self.fs.cp_file(src, dest)
            self.fs.rm_file(src)

    def delete_file(self, path: str) -> None:
        if glob.escape(path) == path:
            super().delete_file(path)
        else:
            self.fs.rm_file(path)


@dataclass(frozen=True)
class Location:
    """`path` is the name within `filesystem`. `url` is as given, so it may hold credentials.

    ``locate(location.url)`` gives the location again, and ``str(location)`` is safe to show.
    """

    filesystem: fs.FileSystem = field(repr=False, compare=False)
    path: str = field(repr=False)
    url: str = field(repr=False)

    def __str__(self) -> str:
        return without_credentials(self.url)

    def __truediv__(self, name: str) -> "Location":
        if _URL.match(self.url):
            address, mark, query = self.url.partition("?")
            url = f"{address.rstrip('/')}/{name}{mark}{query}"
        else:
            url = str(Path(self.url, name))
        return replace(self, path=f"{self.path.rstrip('/')}/{name}", url=url)

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    @property
    def name(self) -> str:
        return PurePosixPath(str(self).replace(os.sep, "/")).name

    def info(self) -> fs.FileInfo:
        with self._failing_to("reach"):
            return self.filesystem.get_file_info(self.path)

    def exists(self) -> bool:
        return bool(self.info().type != fs.FileType.NotFound)

    def names(self, recursive: bool = False) -> list[str]:
        """List a folder, by paths relative to it. A missing folder is empty."""
        selector = fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        with self._failing_to("list"):
            found = self.filesystem.get_file_info(selector)
        return [PurePosixPath(one.path).relative_to(self.path).as_posix() for one in found]

    def open(self) -> pa.NativeFile:
        with self._failing_to("read"):
            return self.filesystem.open_input_file(self.path)

    def read_bytes(self) -> bytes:
        with self.open() as file, self._failing_to("read"):
            return bytes(file.read())

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a local file to write, which appears here only once it is complete."""
        if self.is_local:
            with atomic(Path(self.path)) as draft:
                yield draft
            return
        with tempfile.TemporaryDirectory() as folder:
            draft = Path(folder, "draft")
            yield draft
            self._upload(draft)

    def write_bytes(self, data: bytes) -> None:
        with self.writing() as draft:
            draft.write_bytes(data)

    def delete(self) -> None:
        """Remove the file, if it is there."""
        if self.exists():
            with self._failing_to("delete"):
                self.filesystem.delete_file(self.path)

    def _upload(self, draft: Path) -> None:
        """Go through a hidden name, since a stream that fails may keep what it was sent."""
        folder, _, name = self.path.rpartition("/")
        hidden = f"{folder}/.{name}.{uuid.uuid4().hex[:8]}.tmp"
        with self._failing_to("write"):
            if self.filesystem.type_name != "s3":  # S3 needs no folders.
                self.filesystem.create_dir(folder)
            try:
                self._send(draft, hidden)
            except NotImplementedError:  # Azure moves nothing without a hierarchical namespace.
                self._send(draft, self.path)

    def _send(self, draft: Path, path: str) -> None:
        """Copy the draft to `path`, and move it here from there. A failure leaves nothing behind."""
        try:
            with (
                draft.open("rb") as file,
                self.filesystem.open_output_stream(path, compression=None) as stream,
            ):
                shutil.copyfileobj(file, stream, 2**23)
            if path != self.path:
                self.filesystem.move(path, self.path)
        except BaseException:
            with suppress(OSError):
                self.filesystem.delete_file(path)
            raise

    @contextmanager
    def _failing_to(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            kind = FileNotFoundError if isinstance(error, FileNotFoundError) else OSError
            raise kind(f"Could not {verb} {self}: {without_credentials(str(error))}") from None


def is_url(place: str | os.PathLike[str]) -> bool:
    return _URL.match(os.fspath(place)) is not None


def locate(place: str | os.PathLike[str]) -> Location:
    """Take a path, or a URL that pyarrow or fsspec knows."""
    url = os.fspath(place)
    match = _URL.match(url)
    if match is None:
        return Location(fs.LocalFileSystem(), Path(url).resolve().as_posix(), url)
    try:
        if match[1].lower() in _PYARROW_SCHEMES:
            filesystem, path = fs.FileSystem.from_uri(url)
        else:
            import fsspec

            other, path = fsspec.url_to_fs(url)
            filesystem = fs.PyFileSystem(_LiteralNames(other))
    except ImportError as error:
        raise ValueError(
            f"{match[1]}:// needs fsspec, and its package for that store ({error}). Install them."
        ) from None
    except (OSError, ValueError, pa.ArrowException) as error:
        shown = without_credentials(url)
        # A URL that fails to parse is quoted in pieces, and a piece may be a part of the secret.
        cause = str(error) if shown == url else "check it, and percent-encode any credentials"
        raise ValueError(f"{shown} cannot be opened: {cause}.") from None
    return Location(filesystem, path.rstrip("/") or path, url)


def without_credentials(text: str) -> str:
    """Drop the user, the password and the query from every URL in a text."""
    text = re.sub(r"://[^\s/:]*(:\S*)?@", "://", text)
    return re.sub(r"(://[^\s?]*)\?\S*", r"\1", text)
