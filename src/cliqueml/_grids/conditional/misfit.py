"""How much of a feature's value comes from what its conditional model missed.

For each mean value that may be a finding, a second model predicts the feature from the other
columns, on up to 1,000 of the explained rows, leaving each row out. It is a kernel ridge: linear in
up to 36 inputs, and of any smooth shape in the best three of those. If what it adds to the first
model accounts for over a tenth of the mean value, the feature is in doubt.

With under 300 rows, this check is too weak to rely on. A finding is then also in doubt if the first
model needed boosted trees. Under 30 rows, that is the only check. The verdict belongs to the run: a
selection of rows keeps it, a stream judges its sample, and a run without `y`, or of one row, has no
findings to doubt.
"""

import numpy as np
import pandas as pd
from scipy.linalg import lapack
from scipy.spatial.distance import cdist

from cliqueml._data.table import Table
from cliqueml._grids.conditional.inputs import SCORES, Encoder
from cliqueml._grids.grids import Grid
from cliqueml._typing import Array

_MOST_INPUTS = 36


def misfit_values(
    encoder: Encoder, table: Table, inputs: Array, grid: Grid, slots: Array, values: Array
) -> Array:
    """Give the part of each row's value that is due to misfit. `slots` ``(rows, M)`` replaced it.

    A value is about a slope times the feature's distance from the mean of its replacements. As far
    as a second model predicts that distance, the value belongs to the other columns. `inputs` are
    the `table`, encoded.
    """
    columns = grid.feature.columns
    codings = [encoder.codings[j] for j in columns]
    own = np.hstack([encoder.codings[j].apply(table.column(j))[SCORES] for j in columns])
    of_slots = np.hstack([c.apply(k)[SCORES] for c, k in zip(codings, grid.keys, strict=True)])
    distance = own - sum(of_slots[one] for one in slots.T) / slots.shape[1]
    sizes = np.square(distance).sum(axis=1)
    others = inputs[SCORES][:, ~np.isin(encoder.owner, columns)]
    if not others.size or not sizes.any():
        return np.zeros(len(values))
    correction = distance - _held_out_errors(others, own - own.mean(axis=0))
    trust = np.vdot(correction, distance) / np.vdot(correction, correction)
    slopes = values / (sizes + sizes.mean() / 4)  # Short distances say little of the slope.
    return np.asarray(max(trust, 0) * (correction * distance).sum(axis=1) * slopes)


def _held_out_errors(inputs: Array, targets: Array) -> Array:
    """Give the leave-one-out errors of a kernel ridge: linear, plus any smooth shape in three inputs."""
    widest = targets[:, targets.var(axis=0).argmax()]
    x = inputs[:, _likeliest(inputs, widest)]
    x = x - x.mean(axis=0)
    ranks = (pd.DataFrame(x).rank().to_numpy() - 0.5) / len(x)
    three = ranks[:, _best_three(ranks, widest - x @ np.linalg.lstsq(x, widest, rcond=None)[0])]
    x = x.astype(np.float32)
    kernel = np.exp(-8 * cdist(three, three, "sqeuclidean").astype(np.float32)) + 0.03 * x @ x.T
    kernel[np.diag_indices(len(x))] += 0.3
    # The kernel's inverse is root.T @ root. Single precision will do, thanks to the penalty.
    root = lapack.strtri(lapack.spotrf(kernel, lower=True)[0], lower=True)[0]
    return np.asarray(
        root.T @ (root @ targets.astype(np.float32)) / np.square(root).sum(axis=0)[:, None]
    )


def _likeliest(inputs: Array, target: Array) -> Array:
    """Choose numbers before flags, and then the inputs whose size goes with the target's."""
    is_number = ((inputs > inputs.min(axis=0)) & (inputs < inputs.max(axis=0))).any(axis=0)
    sizes = np.abs(target) - np.abs(target).mean()
    evidence = np.abs(sizes @ np.abs(inputs)) + np.abs(target @ inputs)
    return np.lexsort((-evidence, ~is_number))[:_MOST_INPUTS]


def _best_three(ranks: Array, target: Array) -> Array:
    """Try every three inputs, cut into thirds, and give those whose cells explain most."""
    n_rows, n = ranks.shape
    thirds = np.eye(3, dtype=np.float32)[(3 * ranks).astype(np.intp)].reshape(n_rows, -1)
    gains = np.zeros((n, n, n))
    for k, inside in enumerate(thirds.T > 0):
        first = k // 3  # Each three is tried under its first input.
        flags = thirds[inside, 3 * first :]
        sums = (flags.T * target[inside].astype(np.float32)) @ flags
        cells = (np.square(sums) / (flags.T @ flags + 3)).reshape(n - first, 3, n - first, 3)
        gains[first, first:, first:] += np.einsum("iajb->ij", cells)
    return np.unique(np.unravel_index(gains.argmax(), gains.shape))
