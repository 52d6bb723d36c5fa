"""Claim the output folder for one run. Names that start with "_" are invisible to Parquet readers."""

import json
import re
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from pyarrow import fs

from cliqueml._stream.storage import Location

SUMMARY = "_summary.csv"
SAMPLE = "_sample.clique"
EFFECTS = "_effects/"
SHAPLEY = "_shapley/"
TOGETHER = "_together/"
TREES = "set of trees"
#: Every release has used this name and key, so each can tell another's folder.
_MANIFEST = "_recipe.json"
_VERSION_KEY = "version of the format"
_VERSION = 4
#: The draft of a draft has one more dot.
_DRAFT = re.compile(r"\.+(part-|_).*\.tmp")


class OtherResultsError(ValueError):
    """The folder holds parts that this run cannot go on from."""


def refusal(folder: Location, difference: str) -> OtherResultsError:
    return OtherResultsError(
        f"{folder} holds results for a different {difference}, and they must not be "
        "mixed. Choose another folder, or delete that one."
    )


def check_usable(folder: Location, source: Location) -> dict[str, Any] | None:
    """Refuse a folder that no run may write to. Give the manifest of the run that began it, if any."""
    same_store = folder.filesystem.type_name == source.filesystem.type_name
    if same_store and PurePosixPath(folder.path).is_relative_to(source.path):
        raise ValueError(f"folder {folder} lies inside the source. Choose another folder.")
    is_file = folder.info().type == fs.FileType.File
    names = [] if is_file else [name for name in folder.names() if name[0] != "."]
    if is_file or (names and _MANIFEST not in names):
        raise ValueError(f"folder {folder} holds other files. Choose a new or empty folder.")
    if not names:
        return None
    try:
        manifest = dict(json.loads((folder / _MANIFEST).read_bytes()))
    except (TypeError, ValueError):
        raise OtherResultsError(
            f"{folder / _MANIFEST} is damaged, so its parts cannot be trusted. Choose another folder."
        ) from None
    if manifest.get(_VERSION_KEY) not in range(1, _VERSION):
        return manifest
    if SUMMARY in names and SAMPLE in names:
        raise OtherResultsError(
            f"{folder} holds the finished results of cliqueml 1.x, which still open. To compute "
            "them again, choose another folder."
        )
    raise OtherResultsError(
        f"{folder} was begun by cliqueml 1.x, and this release cannot resume it. Finish it with "
        "the release that began it, or start again in another folder."
    )


def claim(folder: Location, manifest: dict[str, Any], earlier: dict[str, Any] | None) -> None:
    """Record how the parts are made, or refuse if the `earlier` ones were made another way."""
    text = json.dumps({_VERSION_KEY: _VERSION, **manifest}, default=str)
    if earlier is None:
        (folder / _MANIFEST).write_bytes(text.encode())
    else:
        for key, value in json.loads(text).items():
            # The first run's engine may not have read the trees. The outputs identify them too.
            is_unrecorded = key == TREES and earlier.get(key) is None
            if not is_unrecorded and not _same(earlier.get(key), value):
                raise refusal(folder, key + _earlier_option(earlier.get(key), value))
    for name in folder.names(recursive=True):
        if _DRAFT.fullmatch(PurePosixPath(name).name):
            (folder / name).delete()  # Left by a run that was killed.


def _earlier_option(earlier: Any, value: Any) -> str:
    """Name the first option that has changed, and its earlier value."""
    if not (isinstance(earlier, dict) and isinstance(value, dict)):
        return ""
    changed = [key for key in earlier if earlier[key] != value.get(key)]
    return f" (its {changed[0]} was {earlier[changed[0]]!r})" if changed else ""


def _same(earlier: Any, value: Any) -> bool:
    """Compare a list of floats up to the rounding that differs between machines."""
    if not (isinstance(value, list) and value and isinstance(value[0], float)):
        return bool(earlier == value)
    tolerance = 1e-9 * np.abs(value).max()
    return np.shape(earlier) == np.shape(value) and bool(np.allclose(earlier, value, 0, tolerance))
