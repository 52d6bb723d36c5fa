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


class Fitting(TypedDict):
    """The model, and the rows that it explains."""

    model: str
    task_inferred: bool
    cv: int | str | None
    repeats: int
    #: If each fold is a stretch of time, where the dates are, in words.
    folds_along: NotRequired[str]
    params: NotRequired[dict[str, Any]]
    best_params: NotRequired[dict[str, Any]]


class ConditionalFit(TypedDict):
    """The share of a feature that the other columns explain, and whether its value passed the check."""

    feature: Hashable
    predictability: float
    reliable: bool
