"""Type aliases for the whole package, and the types of the public options."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Literal, NotRequired, Protocol, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]


class Splitter(Protocol):
    def split(self, X: Any, y: Any, groups: Any) -> Iterable[tuple[ArrayLike, ArrayLike]]: ...


CrossValidation: TypeAlias = int | str | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]
LossLike: TypeAlias = str | tuple[str, Any] | Callable[[Array, Array], ArrayLike]
GridLike: TypeAlias = str | Mapping[Any, Iterable[Any]]
Features: TypeAlias = Hashable | Iterable[Hashable] | Mapping[Any, Hashable | Iterable[Hashable]]
FeatureGroups: TypeAlias = str | Mapping[Any, Hashable | Iterable[Hashable]] | None
Pairs: TypeAlias = int | Iterable[tuple[Hashable, Hashable]] | None
ClassWeight: TypeAlias = str | Mapping[Any, float] | None
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
#: What predictions and effects measure. A "margin" is a classifier's decision function.
Scale: TypeAlias = Literal["prediction", "probability", "margin", "label", "survival"]


class Score(TypedDict):
    """`skill` is the share of the `baseline`'s error that the model removes."""

    metric: str
    value: float
    baseline: float
    skill: float


class FitSettings(TypedDict):
    """The model, and the rows that it explains."""

    model: str
    task_inferred: bool
    cv: int | str | None
    repeats: int
    #: If each fold is a stretch of time, where the dates are, in words.
    folds_along: NotRequired[str]
    sampled_from: NotRequired[int]
    params: NotRequired[dict[str, Any]]
    best_params: NotRequired[dict[str, Any]]


class SweepSettings(FitSettings):
    """`offset` names the link on which one was added. `times` are those of survival curves."""

    task: str
    classes: list[Any] | None
    labelled: bool
    loss: str
    loss_parameter: NotRequired[float | list[float]]
    times: NotRequired[list[float]]
    offset: NotRequired[str]
    grid: str
    n_grid: int
    reference_rows: int
    random_state: int
    fallback: str | None


class ConditionalFit(TypedDict):
    """The share of a feature that the other columns explain, and whether its value passed the check."""

    feature: Hashable
    predictability: float
    reliable: bool


class Assessment(TypedDict):
    """`score` judges squared error or accuracy; `loss_score` is there for any other loss."""

    score: Score | None
    #: The weight of each class in the scores and summaries, unless all are alike.
    class_weight: NotRequired[dict[Any, float]]
    loss_score: NotRequired[Score | None]
    conditional: NotRequired[list[ConditionalFit]]
    collinear_sets: NotRequired[list[list[Hashable]]]


class Settings(SweepSettings, Assessment):
    """`output` is the one of `outputs` that the effects follow, or None for each row's own class."""

    unused_columns: list[Hashable]
    #: Equal for two runs whose grids hold the same values.
    grid_digest: NotRequired[str]
    #: The file that the command read, and its rows without a target.
    source: NotRequired[str]
    rows_left_out: NotRequired[int]
    #: The target's unit, which only the wording uses.
    unit: NotRequired[str]
    #: Of a selection of rows: those of the whole run, which the scores and notes describe.
    selected_from: NotRequired[int]
    #: Equal for selections from one run with groups, which number their groups alike.
    run_digest: NotRequired[str]
    outputs: NotRequired[list[Any]]
    output: NotRequired[Any]
    scale: NotRequired[Scale]
    #: Of pairs: how many had a chance to be kept.
    pairs_tried: NotRequired[int]
    #: The scale of the effects of pairs, and of any effects on a link.
    additive_scale: NotRequired[str]
    #: Of pairs: "score" or "loss". Format version 2 lacks it, and holds the second.
    pair_test: NotRequired[str]
    #: Of a score test: each pair's factor on the variance, and its weight in the correction.
    pair_inflation: NotRequired[list[float]]
    pair_priors: NotRequired[list[float]]
    pairs_skipped: NotRequired[str]
