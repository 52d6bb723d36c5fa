"""The flags of ``cliqueml explain``, by topic. Each has its Python argument's name."""

import ast
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

# The names in the registries, which are too slow to import for --help. A test keeps them equal.
LossName = Literal[
    "auto",
    "objective",
    "squared_error",
    "absolute_error",
    "brier",
    "log_loss",
    "zero_one",
    "hinge",
    "poisson",
    "gamma",
    "tweedie",
    "pinball",
    "integrated_brier",
]
GridName = Literal[
    "weighted",
    "quantile",
    "interpolated",
    "midpoint",
    "uniform",
    "all",
    "permutation",
    "conditional",
]
EngineName = Literal[
    "auto", "trees", "linear", "kernel", "mlp", "neighbors", "composite", "predict"
]


@Parameter(name="*", group=Group("Reading the file", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class FileFlags:
    """Overrides of what is inferred from the file.

    Parameters
    ----------
    drop
        A column to leave out. Repeat for more.
    categorical
        A column to treat as categories, even if it holds numbers. Repeat for more.
    id
        The column of row labels, or "none" to keep every column as a feature.
    missing
        A cell that means missing, such as -999. Repeat for more.
    sep
        The separator: a character, or tab, semicolon, comma, bar or space.
    decimal
        The decimal mark.
    date_order
        The order of day, month and year.
    encoding
        The text encoding, such as utf-8 or latin-1.
    header_line
        The line of the column names, counted from 1; 0 if there is none.
    skip_line
        A line to leave out, such as one of units. Repeat for more.
    sheet
        The sheet of a workbook.
    """

    drop: Annotated[list[str], Parameter(show_default=False)] = field(default_factory=list)
    categorical: Annotated[list[str], Parameter(show_default=False)] = field(default_factory=list)
    id: str | None = None
    missing: Annotated[list[str], Parameter(show_default=False, allow_leading_hyphen=True)] = field(
        default_factory=list
    )
    sep: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    encoding: str | None = None
    header_line: int | None = None
    skip_line: Annotated[list[int], Parameter(show_default=False)] = field(default_factory=list)
    sheet: str | None = None

    def ids(self) -> list[str]:
        return [] if self.id in (None, "none") else [str(self.id)]


@Parameter(name="*", group=Group("Training a model", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class FitFlags:
    """How to train and cross-validate.

    Parameters
    ----------
    preset
        The model to train; by default auto, which is a forest for a small table and otherwise boosting.
    param
        NAME=VALUE for the preset's scikit-learn model, such as n_estimators=500. Repeat for more.
    cv
        The number of folds (by default, 5), or "oob" for one forest scored out of bag.
    groups
        A column whose rows must stay in one fold, such as a site or a patient.
    sample_weight
        A column of row weights.
    repeats
        How many times to repeat with new folds, which gives each value a standard error.
    stability
        Mark the effects whose sign should survive a new training sample. On unless --cv is oob.
    """

    preset: Literal["auto", "forest", "boosting", "linear", "mlp"] | None = None
    param: list[str] | None = None
    cv: str | None = None
    groups: str | None = None
    sample_weight: str | None = None
    repeats: int | None = None
    stability: Annotated[bool | None, Parameter(negative="--no-stability")] = None

    def params(self) -> dict[str, Any]:
        return {name: _literal(value) for name, value in pairs("--param", self.param, "NAME=VALUE")}

    def options(self) -> dict[str, Any]:
        cv = 5 if self.cv is None else _literal(self.cv)
        if cv != "oob" and not isinstance(cv, int):
            raise ValueError(f"--cv must be a number of folds, or oob; got {self.cv!r}.")
        repeats = 1 if self.repeats is None else self.repeats
        stability = cv != "oob" if self.stability is None else self.stability
        return {"cv": cv, "repeats": repeats, "stability": stability}


@Parameter(name="*", group=Group("Explaining a trained model", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    """A model that is already trained.

    Parameters
    ----------
    model_file
        A LightGBM, XGBoost, CatBoost, ONNX or skops file, or an MLflow URI. Give rows that it did not train on.
    trust_model
        Also load a pickle, an MLflow model or any skops file. This runs whatever code is in it.
    reference
        A file of rows to take the grids from, usually the training rows.
    classes
        A class label of a native booster. Repeat for each, in the booster's order.
    stream
        Stream a Parquet file or folder of any size, to importance.parquet. Run again to resume.
    """

    model_file: str | None = None
    trust_model: bool = False
    reference: Path | None = None
    classes: list[str] | None = None
    stream: bool = False


@Parameter(name="*", group=Group("The method", sort_key=4))
@dataclass(frozen=True, kw_only=True)
class SweepFlags:
    """What to compute, and with which resources.

    Parameters
    ----------
    task
        By default, inferred from the target. With anomaly there is none: it says why rows are unusual.
    loss
        By default, squared error for regression and Brier for classes; objective is the model's own.
    loss_parameter
        The quantile of pinball, the power of tweedie, or a time of integrated_brier. Repeat for more.
    offset
        A column that is added on the link scale, such as the log of an exposure.
    grid
        The values that replace each feature; quantile is the paper's, and conditional takes them from similar rows.
    n_grid
        The number of grid values.
    features
        A column to explain. Repeat for more; by default, all.
    feature_group
        NAME=COLUMN,COLUMN,... to replace columns together. Repeat for more.
    feature_groups
        Find groups of correlated columns, and replace each together.
    pairs
        How many leading pairs of features to find; by default 10 where that is cheap. 0 for none.
    pair
        COLUMN,COLUMN for a pair of your own choice. Repeat for more.
    shapley
        Split each prediction into parts that add up. By default, only where that is exact and quick.
    output
        The class that the effects follow; by default the second of two, or else each row's own.
        A,B follows A less B.
    scale
        With link, the effects are in log-odds or logarithms.
    class_weight
        Weights for the summaries: auto (the model's own; the default), balanced, none, or
        CLASS=WEIGHT. Repeat that for more.
    engine
        The exact engine for a kind of model, or predict for any; auto takes the fastest.
    n_jobs
        The number of threads; by default, all cores.
    max_memory
        The working memory of the sweep.
    random_state
        The seed.
    scheduler
        The address of a Dask scheduler to run on.
    """

    task: Literal["auto", "regression", "classification", "survival", "anomaly"] = "auto"
    loss: LossName = "auto"
    loss_parameter: list[float] | None = None
    offset: str | None = None
    grid: GridName = "weighted"
    n_grid: int = 25
    features: list[str] | None = None
    feature_group: list[str] | None = None
    feature_groups: Literal["correlated"] | None = None
    pairs: int | None = None
    pair: list[str] | None = None
    shapley: Annotated[bool | None, Parameter(negative="--no-shapley")] = None
    output: str | None = None
    scale: Literal["response", "link"] = "response"
    class_weight: list[str] | None = None
    engine: EngineName = "auto"
    n_jobs: int | None = None
    max_memory: str = "1GB"
    random_state: int = 0
    scheduler: str | None = None

    def groups(self) -> dict[str, list[str]]:
        found = pairs("--feature-group", self.feature_group, "NAME=COLUMN,COLUMN")
        return {name: [column.strip() for column in columns.split(",")] for name, columns in found}

    def named_columns(self) -> list[str]:
        grouped = [column for group in self.groups().values() for column in group]
        return [*(self.features or []), *grouped]

    def options(self, columns: list[str]) -> dict[str, Any]:
        """`columns` are the feature columns. Those in no group are explained on their own."""
        from cliqueml._grids.pairs import IfCheap

        groups = self.groups()
        grouped = {column for group in groups.values() for column in group}
        alone = self.features or [column for column in columns if column not in grouped]
        if clash := set(groups) & set(alone):
            raise ValueError(
                f"--feature-group {clash.pop()!r} has the name of another feature. Rename it."
            )
        features = groups | {column: [column] for column in alone} if groups else self.features
        own = ("feature_group", "scheduler", "loss_parameter", "pair")
        options = {k: v for k, v in vars(self).items() if k not in own} | {"features": features}
        if groups and self.feature_groups is None:  # This also keeps them out of any tied set.
            options["feature_groups"] = groups
        if self.pair and self.pairs is not None:
            raise ValueError("Give --pairs or --pair, not both.")
        named = [[name.strip() for name in pair.split(",")] for pair in self.pair or []]
        options["pairs"] = named or (IfCheap(10) if self.pairs is None else self.pairs or None)
        options["shapley"] = "auto" if self.shapley is None else self.shapley
        options["class_weight"] = _class_weight(self.class_weight or ["auto"])
        if given := self.loss_parameter:
            options["loss"] = (self.loss, given[0] if len(given) == 1 else given)
        return options


def _class_weight(given: list[str]) -> Any:
    if len(given) == 1 and (word := given[0].lower()) in ("auto", "balanced", "none"):
        return None if word == "none" else word
    split = [text.rpartition("=") for text in given]  # A class may be called "<=50K".
    weights = {label: _literal(weight) for label, _, weight in split}
    if "" in weights or len(weights) < len(given):
        raise ValueError(
            "--class-weight must be auto, balanced, none, or CLASS=WEIGHT with each class once; "
            f"got {' '.join(given)!r}."
        )
    return weights


def pairs(flag: str, given: list[str] | None, form: str) -> list[tuple[str, str]]:
    found = [text.partition("=")[::2] for text in given or []]
    for (name, value), text in zip(found, given or [], strict=True):
        if not name or not value or [other for other, _ in found].count(name) > 1:
            raise ValueError(f"{flag} must be {form}, with each name once; got {text!r}.")
    return found


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text.capitalize() if text in ("true", "false", "none") else text)
    except (SyntaxError, ValueError):
        return text
