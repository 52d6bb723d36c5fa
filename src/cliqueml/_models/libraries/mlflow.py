"""MLflow: a logged model is unwrapped to its library's own, which has probabilities and a fast engine."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from cliqueml._data.inputs import as_table
from cliqueml._messages import first_line, show
from cliqueml._models.libraries import defaults, library_of
from cliqueml._models.libraries.pyspark import refusal

#: A scheme has two letters or more, unlike a Windows drive.
_URI = re.compile(r"[a-z][a-z0-9+-]+:/")
#: The flavours whose pyfunc only calls the model inside it.
_NATIVE = ("sklearn", "lightgbm", "xgboost", "catboost", "statsmodels")


def is_logged(model: Any) -> bool:
    """Say whether this is a URI, such as ``models:/churn/3``, or the folder of a saved model."""
    if not isinstance(model, str | os.PathLike):
        return False
    return bool(_URI.match(os.fspath(model))) or os.path.isfile(Path(model, "MLmodel"))  # noqa: PTH113


def load(uri: str | os.PathLike[str]) -> Any:
    """Load a model. That runs any code that was logged with it."""
    try:
        import mlflow.pyfunc
    except ImportError:
        raise ImportError(f"{uri} needs MLflow. Install cliqueml's mlflow extra.") from None
    try:
        is_spark = "spark" in mlflow.models.Model.load(os.fspath(uri)).flavors
        loaded = None if is_spark else mlflow.pyfunc.load_model(os.fspath(uri))
    except (mlflow.MlflowException, OSError) as error:
        raise ValueError(
            f"MLflow cannot load {uri}: {first_line(error).rstrip('.')}. Check the name, and that "
            "MLFLOW_TRACKING_URI names the store that holds it."
        ) from error
    if is_spark:
        raise refusal()
    return Library("mlflow").adopt(loaded)


class Library(defaults.Library):
    def adopt(self, model: Any) -> Any:
        if not hasattr(model, "get_raw_model"):
            return model
        flavour = str(model.loader_module).removeprefix("mlflow.")
        if flavour == "spark":
            raise refusal()
        schema = model.metadata.get_input_schema()
        if flavour not in _NATIVE:
            return Pyfunc(model, schema)
        native = model.get_raw_model()
        names = _column_names(schema)
        if names and hasattr(native, "fit") and library_of(native).trained_names(native) is None:
            # Only the signature knows the order of the columns.
            ordering = ColumnTransformer([("signature", "passthrough", names)])
            ordering.fit(pd.DataFrame(np.zeros((1, len(names))), columns=names))
            return Pipeline([("order", ordering), ("model", native)])
        return native


def _column_names(schema: Any) -> list[str] | None:
    has_columns = schema and schema.has_input_names() and not schema.is_tensor_spec()
    return list(map(str, schema.required_input_names())) if has_columns else None


class Pyfunc:
    """Calls a custom pyfunc with the types of its signature. Users' pickles name this class."""

    def __init__(self, model: Any, schema: Any) -> None:
        self.model = model
        self.schema = schema
        is_complete = schema and not schema.optional_input_names()
        self.feature_names_in_ = _column_names(schema) if is_complete else None

    def predict(self, batch: Any) -> Any:
        if self.schema is None:
            return self.model.predict(batch)
        if self.schema.is_tensor_spec():
            return self.model.predict(np.asarray(batch, self.schema.numpy_types()[0]))
        frame = as_table(batch).to_pandas()
        named = self.schema.has_input_names()
        if named and not as_table(batch).named:
            frame.columns = self.schema.input_names()[: frame.shape[1]]
        names = self.schema.input_names() if named else frame.columns
        for name, dtype in zip(names, self.schema.pandas_types(), strict=False):
            if name in frame:
                frame[name] = _as_type(frame[name], dtype)
        return self.model.predict(frame)


def _as_type(column: pd.Series, dtype: Any) -> pd.Series:
    """MLflow refuses even a safe cast, such as that of whole floats to integers."""
    if dtype.kind not in "iuf":
        return column.astype(object) if isinstance(column.dtype, pd.CategoricalDtype) else column
    numbers = pd.to_numeric(column.astype(object) if column.dtype.kind == "O" else column)
    if dtype.kind != "f" and not (numbers.notna().all() and (numbers % 1 == 0).all()):
        raise ValueError(
            f"The model's signature takes only whole numbers in {show(column.name)}, which has a "
            "fraction or a missing value. Log the model with that column as a double."
        )
    return numbers.astype(dtype)
