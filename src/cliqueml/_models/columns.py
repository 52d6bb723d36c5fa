"""Give a fitted model the columns that it was trained on, by name and in their own type."""

import inspect
from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline

from cliqueml._data.arrays import DenseTable
from cliqueml._data.frames import PandasTable
from cliqueml._data.inputs import plain_array
from cliqueml._data.table import Table
from cliqueml._messages import listing
from cliqueml._models.anatomy import is_search, parts_of
from cliqueml._models.libraries import is_well_known, library_of


def trained_names(model: Any) -> list[str] | None:
    """Give the names of the columns that the model was trained on, if it knows any."""
    model = model.__self__ if inspect.ismethod(model) else model
    while isinstance(model, Pipeline) or is_search(model):
        if is_search(model):
            model = getattr(model, "best_estimator_", None)
        else:
            model = next(step for _, step in model.steps if step not in (None, "passthrough"))
    names = library_of(model).trained_names(model)
    return None if names is None else [str(name) for name in names]


def match_columns(model: Any, table: Table) -> Table:
    """Give the model its columns by name, in the order and container it was trained on."""
    return _with_booster_categories(model, _in_trained_order(model, table))


def _in_trained_order(model: Any, table: Table) -> Table:
    names = trained_names(model)
    if names is not None and table.named:
        # LightGBM stores spaces as underscores, and every booster stores labels as text.
        spelled = {_spelling(name).replace(" ", "_"): j for j, name in enumerate(table.names)}
        spelled |= {_spelling(name): j for j, name in enumerate(table.names)}
        absent = [name for name in names if name not in spelled]
        if absent:
            raise ValueError(
                f"The model was trained on columns that X lacks: {listing(absent)}. "
                f"X has {listing(table.names)}. Add or rename them."
            )
        order = [spelled[name] for name in names]
        return table if order == list(range(len(table.names))) else table.select(order)
    known = hasattr(model, "fit") and is_well_known(model)
    expected = len(names) if names else getattr(model, "n_features_in_", None) if known else None
    if expected and expected != len(table.names):
        raise ValueError(
            f"The model was trained on {expected} columns, but X has {len(table.names)}. "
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
    coded = library_of(model).categorical_columns(model)
    if coded is None:
        return table
    text = [
        name for name, dtype in table.native.dtypes.items() if pd.api.types.is_string_dtype(dtype)
    ]
    return table.with_categories(text + [table.names[j] for j in coded])
