"""Give a fitted model the columns that it was trained on, by name and in their own type."""

import re
from collections import Counter
from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline

from cliqueml._data.arrays import DenseTable
from cliqueml._data.frames import PandasTable
from cliqueml._data.inputs import plain_array
from cliqueml._data.table import Table
from cliqueml._messages import listing
from cliqueml._models.encoder import TableEncoder
from cliqueml._models.libraries import is_known_estimator, library_of
from cliqueml._models.nesting import first_part, fitted_parts, inherits, parts_of

#: What InterpretML calls the columns of an array.
_MADE_UP = re.compile(r"feature_\d{4}")


def trained_names(model: Any) -> list[str] | None:
    """Give the names of the columns that the model was trained on, if it knows any."""
    names = _stated_names(model)
    return None if names and _are_made_up(model, names) else names


def is_among(model: Any, column: str, trained: list[str]) -> bool:
    """Say whether a column is one of the model's `trained_names`, however it stores them."""
    return column in trained or library_of(model).stored_name(column) in trained


def _are_made_up(model: Any, names: list[str]) -> bool:
    return all(map(_MADE_UP.fullmatch, names)) and not is_known_estimator(first_part(model))


def _stated_names(model: Any) -> list[str] | None:
    first = first_part(model)
    names = library_of(first).trained_names(first)
    return None if names is None else [str(name) for name in names]


def names_for(model: Any, table: Table) -> list[str] | None:
    """Give the names by which the model takes this table's columns, or None if it has none."""
    names = _stated_names(model)
    if not table.named:
        return names
    own = {_spelling(name) for name in table.names}
    first = first_part(model)
    if names is None:
        return None if is_known_estimator(first) else _likely_names(first, own)
    if own.issuperset(names) or is_known_estimator(first):
        return names
    if own.isdisjoint(names) and _are_made_up(model, names):
        return None
    # A model may also list what it makes of a date column, such as its year.
    dates = [str(n) for j, n in enumerate(table.names) if table.series(j).dtype.kind == "M"]
    endings = tuple(f"_{name}" for name in dates if name in names)
    return [name for name in names if name in own or not name.endswith(endings)]


def _likely_names(model: Any, own: set[str]) -> list[str] | None:
    """Trust a list that has all of our columns, or that has one name for each of the model's inputs."""
    n_inputs = None if getattr(model, "formula", None) else getattr(model, "n_features_in_", None)
    found = None
    for listed in library_of(model).likely_names(model):
        names = list(dict.fromkeys(map(_spelling, listed)))
        if own.issubset(names):
            return [name for name in names if name in own]
        if len(listed) != n_inputs or own.isdisjoint(names):
            continue
        # Such as "soil[clay]", which the model makes of a column that it does not list.
        unlisted = own.difference(names)
        is_derived = any(column in name for name in set(names) - own for column in unlisted)
        if not is_derived and (found is None or len(names) < len(found)):
            found = names
    return found


def match_columns(model: Any, table: Table, argument: str = "X") -> Table:
    """Give the model its columns by name, in the order and container it was trained on."""
    return _with_booster_categories(model, _in_trained_order(model, table, argument))


def _in_trained_order(model: Any, table: Table, argument: str) -> Table:
    names = names_for(model, table)
    if names is not None and table.named:
        # Every booster stores labels as text. A spelling that two columns share matches neither.
        stored = list(map(library_of(model).stored_name, map(_spelling, table.names)))
        counts = Counter(stored)
        spelled = {name: j for j, name in enumerate(stored) if counts[name] == 1}
        spelled |= {_spelling(name): j for j, name in enumerate(table.names)}
        absent = [name for name in names if name not in spelled]
        if absent:
            raise ValueError(
                f"The model was trained on columns that {argument} lacks: {listing(absent)}. "
                f"{argument} has {listing(table.names)}. Add or rename them."
            )
        order = [spelled[name] for name in names]
        return table if order == list(range(len(table.names))) else table.select(order)
    known = is_known_estimator(model)
    expected = len(names) if names else getattr(model, "n_features_in_", None) if known else None
    if expected and expected != len(table.names):
        raise ValueError(
            f"The model was trained on {expected} columns, but {argument} has {len(table.names)}. "
            "Pass the same columns, in the same order."
        )
    if names is not None and table.library == "numpy":
        frame = pd.DataFrame(table.native, columns=names, copy=False).infer_objects()
        return PandasTable(frame, names)
    hides_names = any(library_of(part).hides_names for part in parts_of(model))
    trained_on_array = names is None and expected and not hides_names
    if trained_on_array and table.named and all(isinstance(name, str) for name in table.names):
        return DenseTable(plain_array(table.to_pandas()), table.names)
    return table


def _spelling(name: Any) -> str:
    return " ".join(map(str, name)) if isinstance(name, tuple) else str(name)


def _with_booster_categories(model: Any, table: Table) -> Table:
    """Restore categories that a file lost. XGBoost would silently take numbers for their codes."""
    if not isinstance(table, PandasTable):
        return table
    names = []
    for booster, sees_all in fitted_parts(model):
        coded = library_of(booster).categorical_columns(booster)
        if coded is not None and sees_all:
            dtypes = table.native.dtypes.items()
            names += [name for name, dtype in dtypes if pd.api.types.is_string_dtype(dtype)]
            names += [table.names[j] for j in coded]
        elif coded and (trained := trained_names(booster)):
            names += [n for n in table.names if any(_is_named(n, trained[j]) for j in coded)]
    return table.with_categories(names)


def trained_levels(model: Any, column: str) -> list[Any]:
    """Give the levels that an encoder or a booster in the model has learned for a column."""
    for part, _ in fitted_parts(model):
        for name, levels in _levels_in(part).items():
            if _is_named(column, name):
                return list(pd.Series(levels).dropna())
    return []


def _levels_in(part: Any) -> dict[str, Any]:
    names = getattr(part, "feature_names_in_", None)
    if isinstance(part, TableEncoder) and names is not None:
        return {name: levels for name, levels in zip(names, part.levels(), strict=True) if levels}
    if inherits(part, "sklearn", "_BaseEncoder") and names is not None:
        return dict(zip(names, part.categories_, strict=True))
    if isinstance(part, Pipeline) and names is not None:  # An imputer passes on no names.
        steps = [step for _, step in part.steps if not inherits(step, "sklearn", "_BaseImputer")]
        if steps and inherits(steps[0], "sklearn", "_BaseEncoder"):
            return dict(zip(names, steps[0].categories_, strict=False))
    return library_of(part).trained_levels(part)


def _is_named(column: Any, trained: str) -> bool:
    """A `ColumnTransformer` puts its step's name before that of a column."""
    spellings = (_spelling(column), _spelling(column).replace(" ", "_"))
    return trained in spellings or trained.partition("__")[2] in spellings
