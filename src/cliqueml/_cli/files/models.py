"""Load a trained model from a file. Nothing that could run code is loaded unless it is trusted."""

from pathlib import Path
from typing import Any

import joblib

from cliqueml._cli.files.sheet import ReadError
from cliqueml._messages import first_line, listing
from cliqueml._models.libraries import library_named, mlflow

#: Parts of ordinary models that skops does not trust by default. All are plain data.
_PLAIN_TYPES = {
    "collections.OrderedDict",
    "collections.defaultdict",
    "numpy.dtype",
    "sklearn.tree._tree.Tree",
    "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "lightgbm.sklearn.LGBMRegressor",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRegressor",
}


def load_model(source: str, trusted: bool) -> Any:
    if mlflow.is_logged(source):
        if not trusted:
            raise ReadError(
                f"{source} is an MLflow model, and loading one runs any code that was logged with "
                "it. Add --trust-model if you trust whoever made it."
            )
        return mlflow.load(source)
    path = Path(source)
    with path.open("rb") as file:
        head = file.read(4096)
    try:
        return _load(path, head, trusted)
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0].replace("sksurv", "scikit-survival")
        raise ReadError(
            f"This model file needs {package}. Install it with: pip install {package}"
        ) from None
    except (ImportError, ReadError):  # These already say what to do.
        raise
    except Exception as error:
        raise ReadError(f"The model in {path} cannot be loaded ({first_line(error)}).") from error


def _load(path: Path, head: bytes, trusted: bool) -> Any:
    for package in ("lightgbm", "xgboost", "catboost", "onnx"):
        if (model := library_named(package).load(path, head)) is not None:
            return model
    if head.startswith(b"PK\x03\x04"):
        from skops import io as skops

        unknown = skops.get_untrusted_types(file=path)
        if not trusted and set(unknown) - _PLAIN_TYPES:
            raise ReadError(
                f"{path} holds types that could run code: {listing(sorted(set(unknown) - _PLAIN_TYPES))}. "
                "If you trust whoever made it, add --trust-model."
            )
        return skops.load(path, trusted=unknown)
    if not trusted:
        raise ReadError(
            f"{path} is not a LightGBM, XGBoost, CatBoost, ONNX or skops file. If it is a pickle, "
            "loading it runs any code in it: add --trust-model only if you trust whoever made it."
        )
    return joblib.load(path)
