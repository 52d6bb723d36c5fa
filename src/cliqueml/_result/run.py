"""How a result was made: as a record, and as the dict that users see and files store."""

from collections.abc import Hashable
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from cliqueml._typing import ConditionalFit, Scale, Score

#: With ``stability=``, the most rows that meet every fold's model.
STABILITY_ROWS = 10_000
#: Each reason for which the command skips pairs, with the words that a file stores for it.
WHY_NO_PAIRS = {
    "per_row_grid": "they need a grid that all rows share",
    "one_feature": "there is only one feature",
    "memory": "they would need over half of this machine's memory",
    "slow": "this model would be slow; pass pairs=10 to find them anyway",
}


@dataclass(frozen=True, kw_only=True)
class Run:
    """A field with a default does not apply to every run, or is not in every release's files."""

    model: str
    task_inferred: bool
    cv: int | str | None
    repeats: int
    #: If each fold is a stretch of time, where the dates are, in words.
    folds_along: str | None = None
    params: dict[str, Any] | None = None
    best_params: dict[str, Any] | None = None
    task: str
    classes: list[Any] | None
    labelled: bool
    loss: str
    grid: str
    n_grid: int
    reference_rows: int
    random_state: int
    fallback: str | None
    loss_parameter: float | list[float] | None = None
    #: The times of survival curves.
    times: list[float] | None = None
    #: The link on which an offset was added.
    offset: str | None = None
    #: The score in squared error or accuracy.
    score: Score | None
    #: The score in any other loss. False if the loss is no other, and None if it has no baseline.
    loss_score: Score | Literal[False] | None = False
    #: The weight of each class in the scores and summaries, unless all are alike.
    class_weight: dict[Any, float] | None = None
    conditional: list[ConditionalFit] | None = None
    collinear_sets: list[list[Hashable]] = field(default_factory=list)
    #: Equal for two runs whose grids hold the same values.
    grid_digest: str | None = None
    outputs: list[Any] = field(default_factory=list)
    #: The one of `outputs` that the effects follow, a pair of them, or None for each row's class.
    output: Any = None
    scale: Scale | None = None
    unused_columns: list[Hashable]
    #: Of pairs: how many had a chance to be kept.
    pairs_tried: int | None = None
    #: The scale of the effects of pairs, and of any effects on a link.
    additive_scale: str | None = None
    #: Of pairs: "score" or "loss". Format version 2 lacks it, and holds the second.
    pair_test: str | None = None
    #: Of a score test: each pair's factor on the variance, and its weight in the correction.
    pair_inflation: list[float] | None = None
    pair_priors: list[float] | None = None
    #: Of pairs: the rows that their test took, if that is a sample.
    tested_rows: int | None = None
    #: How any Shapley values were found, "exact" or "sampled", and the scale on which they add up.
    shapley: str | None = None
    shapley_scale: str | None = None
    #: A key of `WHY_NO_PAIRS`.
    pairs_skipped: str | None = None
    #: The rows of the stream that this is a sample of.
    sampled_from: int = 0
    #: The file that the command read, and its rows without a target.
    source: str | None = None
    rows_left_out: int | None = None
    #: The target's unit, which only the wording uses.
    unit: str = ""
    #: Equal for selections from one run with groups, which number their groups alike.
    run_digest: str | None = None
    #: Of a selection of rows: those of the whole run, which the scores and notes describe.
    selected_from: int | None = None

    @property
    def main_score(self) -> Score | None:
        """The score in the run's own loss."""
        return self.score if self.loss_score is False else self.loss_score


def settings_of(run: Run) -> dict[str, Any]:
    """List the fields that apply to a run, which are those that do not hold their default."""
    settings = {
        one.name: getattr(run, one.name)
        for one in fields(run)
        if one.name == "output" or getattr(run, one.name) != one.default
    }
    if not run.outputs:  # Release 1.0.0 followed none.
        del settings["outputs"], settings["output"]
    if reason := run.pairs_skipped:
        settings["pairs_skipped"] = WHY_NO_PAIRS.get(reason, reason)
    return settings


def run_from(settings: dict[str, Any]) -> Run:
    """Rebuild a run from the settings that any release saved."""
    known = {one.name: settings[one.name] for one in fields(Run) if one.name in settings}
    if text := known.get("pairs_skipped"):
        reasons = {words: reason for reason, words in WHY_NO_PAIRS.items()}
        known["pairs_skipped"] = reasons.get(text, text)
    return Run(**known)
