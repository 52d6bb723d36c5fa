"""The output folder. Names that start with "_" are invisible to Parquet readers."""

import json
import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from pyarrow import fs

from cliqueml._stream.storage import Location

SUMMARY = "_summary.csv"
SAMPLE = "_sample.clique"
EFFECTS = "_effects"
VERSION = "version of the format"
TREES = "set of trees"
_RECIPE = "_recipe.json"
#: The draft of a draft has one more dot.
_DRAFT = re.compile(r"\.+(part-|_).*\.tmp")


class OtherResultsError(ValueError):
    """The folder holds parts that this run cannot go on from."""


@dataclass(frozen=True)
class Folder:
    location: Location

    def check_usable(self, source: Location) -> None:
        here = self.location
        same_store = here.filesystem.type_name == source.filesystem.type_name
        if same_store and PurePosixPath(here.path).is_relative_to(source.path):
            raise ValueError(f"folder {here} lies inside the source. Choose another folder.")
        is_file = here.info().type == fs.FileType.File
        names = [] if is_file else [name for name in here.names() if name[0] != "."]
        if is_file or (names and _RECIPE not in names):
            raise ValueError(f"folder {here} holds other files. Choose a new or empty folder.")

    def earlier_recipe(self) -> dict[str, Any] | None:
        file = self.location / _RECIPE
        if not file.exists():
            return None
        try:
            return dict(json.loads(file.read_bytes()))
        except (TypeError, ValueError):
            raise OtherResultsError(
                f"{file} is damaged, so its parts cannot be trusted. Choose another folder."
            ) from None

    def claim(self, recipe: dict[str, Any]) -> None:
        """Record how the parts are made, or refuse if those here were made another way."""
        text = json.dumps(recipe, default=str)
        earlier = self.earlier_recipe()
        if earlier is None:
            (self.location / _RECIPE).write_bytes(text.encode())
        else:
            self._check_same(earlier, json.loads(text))
        for name in self.location.names(recursive=True):
            if _DRAFT.fullmatch(PurePosixPath(name).name):
                (self.location / name).delete()  # Left by a run that was killed.

    def _check_same(self, earlier: dict[str, Any], recipe: dict[str, Any]) -> None:
        for key, value in recipe.items():
            # An earlier release may not have read this model's trees. Its outputs identify it too.
            is_unrecorded = key == TREES and earlier.get(key) is None
            if not is_unrecorded and not _same(earlier.get(key), value):
                raise self.refusal(key + _earlier_settings(earlier.get(key), value))

    def refusal(self, difference: str) -> OtherResultsError:
        return OtherResultsError(
            f"{self.location} holds results for a different {difference}, and they must not be "
            "mixed. Choose another folder, or delete that one."
        )


def _earlier_settings(earlier: Any, value: Any) -> str:
    if not (isinstance(earlier, dict) and isinstance(value, dict)):
        return ""
    changed = [key for key in earlier if key != "fallback" and earlier[key] != value.get(key)]
    return f" (its {changed[0]} was {earlier[changed[0]]!r})" if changed else ""


def _same(earlier: Any, value: Any) -> bool:
    """Compare a list of floats up to the rounding that differs between machines."""
    if isinstance(earlier, dict) and isinstance(value, dict):
        # Why a faster engine did not run changes between releases, and changes no value.
        return earlier | {"fallback": None} == value | {"fallback": None}
    if not (isinstance(value, list) and value and isinstance(value[0], float)):
        return bool(earlier == value)
    tolerance = 1e-9 * np.abs(value).max()
    return np.shape(earlier) == np.shape(value) and bool(np.allclose(earlier, value, 0, tolerance))
