"""Load a trained model from a file. Nothing that could run code is loaded unless it is trusted."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import Any

import joblib

from cliqueml._files.sheet import ReadError
from cliqueml._messages import listing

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
    *(
        f"lightgbm.{name}"
        for name in ("basic.Booster", "sklearn.LGBMClassifier", "sklearn.LGBMRegressor")
    ),
    *(
        f"xgboost.{name}"
        for name in ("core.Booster", "sklearn.XGBClassifier", "sklearn.XGBRegressor")
    ),
}


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        package = name.partition(".")[0]
        raise ReadError(
            f"This model file needs {package}. Install it with: pip install {package}"
        ) from None


def load_model(path: Path, trusted: bool) -> Any:
    with path.open("rb") as file:
        head = file.read(4096)
    try:
        return _load(path, head, trusted)
    except ReadError:
        raise
    except Exception as error:
        raise ReadError(
            f"The model in {path} cannot be loaded ({str(error).partition(chr(10))[0]})."
        ) from error


def _load(path: Path, head: bytes, trusted: bool) -> Any:
    if head.startswith((b"tree\n", b"tree\r\n")):
        text = path.read_text(encoding="utf-8")
        if "end of trees" not in text:  # LightGBM would end the process.
            raise ReadError(f"The LightGBM model in {path} is cut short. Save it again.")
        return _library("lightgbm").Booster(model_str=text)
    is_json = head.lstrip().startswith(b"{")
    if is_json and b"learner" in head:
        xgboost = _library("xgboost")
        booster = xgboost.Booster(model_file=bytearray(path.read_bytes()))
        best = booster.attr("best_iteration")  # Use the trees that the saved wrapper would use.
        return booster if best is None else booster[: int(best) + 1]
    if head.startswith(b"CBM1") or is_json:
        return (
            _library("catboost")
            .CatBoost()
            .load_model(str(path), format="json" if is_json else "cbm")
        )
    if head.startswith(b"PK\x03\x04"):
        skops = _library("skops.io")
        unknown = skops.get_untrusted_types(file=path)
        if not trusted and set(unknown) - _PLAIN_TYPES:
            raise ReadError(
                f"{path} holds types that could run code: {listing(sorted(set(unknown) - _PLAIN_TYPES))}. "
                "If you trust whoever made it, add --trust-model."
            )
        return skops.load(path, trusted=unknown)
    if not trusted:
        raise ReadError(
            f"{path} is not a LightGBM, XGBoost, CatBoost or skops file. If it is a pickle, "
            "loading it runs any code in it: add --trust-model only if you trust whoever made it."
        )
    return joblib.load(path)
