"""The moments of each class's values, from the finished parts and the source's target.

Class weights then touch only the summary, so any folder can be finished with any of them.
"""

import numpy as np

from cliqueml._analysis.means import moments
from cliqueml._data.target import class_positions, labels_of
from cliqueml._stream.folder import Folder
from cliqueml._stream.parts import read_values
from cliqueml._stream.reader import read_rows, to_frame
from cliqueml._stream.source import Part
from cliqueml._typing import Array


def class_moments(
    folder: Folder, run: list[Part], target: str, classes: Array, n_features: int
) -> list[tuple[int, Array]]:
    """Give a class's position and its `moments`, for each class in each part."""
    start = run[0].first
    rows = np.arange(start, run[-1].first + run[-1].n_rows)
    codes = class_positions(labels_of(to_frame(read_rows(run, rows, [target]))[target]), classes)
    found = []
    for part in run:
        values = read_values(folder, part, n_features)
        own = codes[part.first - start :][: part.n_rows]
        found += [(int(k), moments(values[own == k])) for k in np.unique(own)]
    return found
