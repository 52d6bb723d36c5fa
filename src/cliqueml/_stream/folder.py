"""The output folder. Names that start with "_" are invisible to Parquet readers."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cliqueml._machine import atomic
from cliqueml._stream.source import Part
from cliqueml._typing import Array

SUMMARY = "_summary.csv"
SAMPLE = "_sample.clique"
_RECIPE = "_recipe.json"


@dataclass(frozen=True)
class Folder:
    path: Path

    def values_file(self, part: Part) -> Path:
        return self.path / f"part-{part.number:08}.parquet"

    def _totals_file(self, part: Part) -> Path:
        return self.path / "_totals" / f"part-{part.number:08}.npz"

    def write_totals(self, part: Part, **arrays: Any) -> None:
        with atomic(self._totals_file(part)) as draft, draft.open("wb") as file:
            np.savez(file, **arrays)

    def read_totals(self, part: Part) -> dict[str, Array]:
        with self._totals_file(part).open("rb") as file, np.load(file) as arrays:
            return dict(arrays)

    def is_finished(self, part: Part) -> bool:
        try:
            return bool(
                self.read_totals(part)
                and pq.read_metadata(self.values_file(part)).num_rows == part.n_rows
            )
        except (OSError, EOFError, ValueError, zipfile.BadZipFile, pa.ArrowException):
            return False

    def check_usable(self, source: Path) -> None:
        if self.path.is_relative_to(source):
            raise ValueError(f"output {self.path} lies inside the source. Choose another folder.")
        foreign = self.path.exists() and not (self.path / _RECIPE).exists()
        if foreign and (
            not self.path.is_dir() or any(p.name[0] != "." for p in self.path.iterdir())
        ):
            raise ValueError(f"output {self.path} holds other files. Choose a new or empty folder.")

    def claim(self, recipe: dict[str, Any]) -> None:
        """Record how the parts are made, or refuse if those here were made another way."""
        path = self.path / _RECIPE
        recipe = json.loads(json.dumps(recipe, default=str))
        if not path.exists():
            with atomic(path) as draft:
                draft.write_text(json.dumps(recipe), encoding="utf-8")
            return
        try:
            earlier = dict(json.loads(path.read_bytes()))
        except (TypeError, ValueError):
            raise ValueError(
                f"{path} is damaged, so its parts cannot be trusted. Choose another output."
            ) from None
        for key, value in recipe.items():
            if not _same(earlier.get(key), value):
                raise ValueError(
                    f"{self.path} holds results for a different {key}, and they must not be mixed. "
                    "Choose another output, or delete that folder."
                )
        for draft in [*self.path.glob(".part-*.tmp"), *self.path.glob("_totals/.part-*.tmp")]:
            draft.unlink()  # Left by a run that was killed.


def _same(earlier: Any, value: Any) -> bool:
    """Compare a list of floats up to the rounding that differs between machines."""
    if not (isinstance(value, list) and value and isinstance(value[0], float)):
        return bool(earlier == value)
    return np.shape(earlier) == np.shape(value) and bool(
        np.allclose(earlier, value, 0, 1e-9 * np.abs(value).max())
    )
