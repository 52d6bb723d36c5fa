"""Programs written against release 1.0.0, through its public names alone.

``python -m tests.released.programs FOLDER`` saves their results. The folder ``1.0.0`` beside this
file was written by that release: never write it again, and never change a program.
"""

import importlib
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, model_selection, svm, tree

import cliqueml as cq


def table(n=60, seed=0):
    """Give a frame with gaps and levels, and a numeric target. The legacy generator is frozen."""
    rng = np.random.RandomState(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n).round(3),
            "count": rng.randint(0, 6, n),
            "depth": rng.exponential(size=n).round(3),
            "soil": pd.Categorical(rng.choice(["clay", "loam", "sand"], n)),
        }
    )
    y = X["size"] * (X["count"] > 2) + X.depth + (X.soil == "clay") + 0.1 * rng.normal(size=n)
    X["depth"] = X.depth.mask(rng.random_sample(n) < 0.1)
    return X, y.rename("y")


X, Y = table()
NEW, NEW_Y = table(seed=1)
PLAIN = X.drop(columns="soil").fillna(0)
NEW_PLAIN = NEW.drop(columns="soil").fillna(0)
TWO = np.where(Y.median() < Y, "high", "low")
THREE = np.searchsorted(Y.quantile([0.33, 0.66]), Y)
SEVERAL = np.column_stack([Y, X["size"]])
LABELS = np.column_stack([Y > 1, X["size"] > 0]).astype(int)
WEIGHTS = 1 + np.arange(60) % 3


def forest(kind="Regressor"):
    return getattr(ensemble, f"RandomForest{kind}")(12, min_samples_leaf=2)


def booster(library, name, **params):
    return getattr(importlib.import_module(library), name)(n_estimators=10, **params)


def lightgbm(name):
    return booster("lightgbm", name, min_child_samples=4, min_data_per_group=3, verbose=-1)


def cubed(truth, prediction):
    return np.abs(truth - prediction) ** 3


def formula(rows):
    return rows["size"] * (rows["count"] > 2) + rows.depth.fillna(1)


def curve_of(model, feature, **options):
    return cq.curves(cq.cross_fit(model, X, THREE, cv=3, repeats=2), X, feature, **options)


#: A name starts with the optional library that its program needs, if there is one.
EXPLANATIONS = {
    "forest-preset": lambda: cq.explain("forest", X, Y, cv=3),
    "boosting-preset": lambda: cq.explain("boosting", X, TWO, cv=3, loss="log_loss"),
    "linear-preset": lambda: cq.explain("linear", X, Y, grid="interpolated", n_grid=7),
    "permutation": lambda: cq.explain(forest("Classifier"), PLAIN, THREE, grid="permutation"),
    "all-values": lambda: cq.explain(forest(), PLAIN, Y, grid="all", loss="absolute_error"),
    "zero-one": lambda: cq.explain(forest("Classifier"), PLAIN, TWO, loss="zero_one"),
    "out-of-bag": lambda: cq.explain(forest(), PLAIN, Y, cv="oob", repeats=2, grid="midpoint"),
    "weights-groups": lambda: cq.explain(
        linear_model.Ridge(), PLAIN, Y, sample_weight=WEIGHTS, groups=np.arange(60) // 5
    ),
    "overlapping-splits": lambda: cq.explain(
        forest(), PLAIN, Y, cv=model_selection.ShuffleSplit(3, test_size=0.3), repeats=3
    ),
    "several-outputs": lambda: cq.explain(forest(), PLAIN.to_numpy(), SEVERAL, grid="uniform"),
    "multi-label": lambda: cq.explain(forest("Classifier"), PLAIN, LABELS, loss="log_loss"),
    "labels-only": lambda: cq.explain(svm.SVC(), PLAIN, THREE, grid="permutation", n_grid=6),
    "search": lambda: cq.explain(
        model_selection.GridSearchCV(tree.DecisionTreeRegressor(), {"max_depth": [1, 4]}),
        PLAIN,
        Y,
        loss=cubed,
    ),
    "feature-groups": lambda: cq.explain(
        "forest", X, Y, cv=2, features={"ground": ["soil", "depth"], "both": ["size", "depth"]}
    ),
    "function": lambda: cq.explain_fitted(formula, NEW, reference=X, grid={"size": [-1, 0, 2]}),
    "lightgbm-regressor": lambda: cq.explain(lightgbm("LGBMRegressor"), X, Y, cv=3),
    "lightgbm-booster": lambda: cq.explain_fitted(
        lightgbm("LGBMClassifier").fit(X, THREE).booster_, NEW, reference=X
    ),
    "xgboost-classifier": lambda: cq.explain(
        booster("xgboost", "XGBClassifier", enable_categorical=True), X, TWO, cv=3
    ),
    "catboost-regressor": lambda: cq.explain(
        booster("catboost", "CatBoostRegressor", depth=3), PLAIN, Y, cv=3
    ),
}
CURVES = {
    "curves-of-trees": lambda: curve_of("forest", "depth", n_grid=9),
    "curves-of-levels": lambda: curve_of("boosting", "soil"),
    "curves-of-a-function": lambda: cq.curves(formula, NEW, "size", grid=[2, -1, 0]),
}
STREAMS = {
    "streamed-tree": lambda: tree.DecisionTreeRegressor(random_state=0).fit(PLAIN, Y),
    "streamed-function": lambda: formula,
}


def stream(name, folder):
    """Stream the three files of ``rows``, which lies beside the output folder."""
    return cq.explain_dataset(
        STREAMS[name](), folder / "rows", folder / name, target="y", grid="permutation", n_grid=5
    )


def stream_on_quantiles(folder):
    """The folder of this name that 1.1.0 wrote has format version 2."""
    rows = Path(__file__).with_name("1.0.0") / "rows"
    return cq.explain_dataset(formula, rows, folder / "streamed-quantiles", target="y")


def save_all(folder):
    (folder / "rows").mkdir(parents=True)
    for start in (0, 20, 40):
        rows = NEW_PLAIN.assign(y=NEW_Y)[start : start + 20]
        rows.to_parquet(folder / "rows" / f"from-{start:02}.parquet", index=False)
    arrays = {name: program().ice for name, program in CURVES.items()}
    for name, program in EXPLANATIONS.items():
        explanation = program()
        explanation.save(folder / f"{name}.clique")
        arrays[name] = explanation.values
    np.savez_compressed(folder / "arrays.npz", **arrays)
    for name in STREAMS:
        stream(name, folder)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    save_all(Path(sys.argv[1]))
