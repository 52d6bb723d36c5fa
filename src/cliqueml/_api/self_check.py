"""A pickled `Explainer` keeps a few answers, and proves on loading that it still gives them.

So a damaged byte, or a model that now loads as another one, is refused instead of served.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

import cliqueml
from cliqueml._api.probes import probe_slots, rows_at
from cliqueml._api.state import ExplainerState
from cliqueml._grids.grids import Grid
from cliqueml._models.held_out import HeldOut
from cliqueml._sweep.sweeper import Sweeper
from cliqueml._typing import Array

_PREDICTED_ROWS = 128
_SWEPT_ROWS = 4
#: How far an output may move on another machine, as a share of the largest: in double precision,
#: and in single.
_TOLERANCES = (1e-9, 1e-4)


def record_answers(sweeper: Sweeper, held_out: HeldOut, state: ExplainerState) -> dict[str, Any]:
    """Give the answers to keep, for made-up rows from the grids. A random model has none."""
    grids = state.all_grids
    slots = probe_slots(held_out.table, grids, _PREDICTED_ROWS)
    slots = slots.astype(np.min_scalar_type(slots.max()))
    first, again = (_answers(sweeper, held_out, grids, slots) for _ in range(2))
    is_steady = all(map(np.array_equal, first, again))
    return {"slots": slots, "answers": first if is_steady else None, **_digests(sweeper, state)}


def check_answers(
    kept: dict[str, Any], sweeper: Sweeper, held_out: HeldOut, state: ExplainerState
) -> None:
    """Refuse an explainer that does not give the answers that it `kept`."""
    grids = state.all_grids
    digests = _digests(sweeper, state)
    # Only the same release and engine read a model into the same digest.
    is_same = kept["reader"] != digests["reader"] or kept["digests"] == digests["digests"]
    if is_same and kept["answers"] is not None:
        outputs, _ = kept["answers"]
        is_single = np.array_equal(outputs.astype(np.float32), outputs)
        tolerance = _TOLERANCES[is_single] * max(np.abs(one).max() for one in kept["answers"])
        pairs = zip(_answers(sweeper, held_out, grids, kept["slots"]), kept["answers"], strict=True)
        is_same = all(a.shape == b.shape and np.allclose(a, b, 0, tolerance) for a, b in pairs)
    if not is_same:
        raise ValueError(
            "This Explainer no longer gives the answers that it gave when it was saved. Its file is "
            "damaged, or its model now loads as another one. Copy the file again, or make a new Explainer."
        )


def _answers(
    sweeper: Sweeper, held_out: HeldOut, grids: Sequence[Grid], slots: Array
) -> tuple[Array, Array]:
    """Give the model's own outputs for all the rows, and the effects of the first few."""
    rows = rows_at(held_out.table, grids, slots)
    few = held_out.of_table(rows.take(np.arange(_SWEPT_ROWS)))
    effects = sweeper.quiet().sweep(few, ["effects"], checked=sweeper.engine).effects
    return held_out.predictor.outputs(rows), effects


def _digests(sweeper: Sweeper, state: ExplainerState) -> dict[str, Any]:
    """A few rows miss most of a forest's leaves and some grid values, which these cover."""
    grids = [one.grid_digest for one in (sweeper.replacement, sweeper.sets) if one]
    summary = [np.asarray(one).tobytes() for one in (state.basis.summary or {}).values()]
    of_shapley = hashlib.sha256(b"".join(summary)).hexdigest()
    return {
        "reader": (cliqueml.__version__, sweeper.engine),
        "digests": (sweeper.prepared[0].engine.digest(), *grids, of_shapley),
    }
