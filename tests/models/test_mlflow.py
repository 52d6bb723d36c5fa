"""Models in a real MLflow store, in a local folder."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge

import cliqueml as cq
from cliqueml._cli import main
from tests.samples import assert_close, encoded, mixed, needs

X, Y = cq.datasets.and_gate(120)


@pytest.fixture
def mlflow(monkeypatch):
    module = needs("mlflow")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Path("store").resolve().as_uri())
    yield module
    module.set_tracking_uri(None)
    module.tracking.fluent._active_experiment_id = None


def logged(mlflow, flavour, model, **options):
    if flavour == "sklearn":
        options["serialization_format"] = "cloudpickle"
    with mlflow.start_run():
        log = getattr(mlflow, flavour).log_model
        return log(model, name="model", pip_requirements=[], **options).model_uri


MODELS = {
    "sklearn": lambda: encoded(RandomForestClassifier(5)),
    "lightgbm": lambda: needs("lightgbm").LGBMClassifier(n_estimators=5, verbose=-1),
    "xgboost": lambda: needs("xgboost").XGBClassifier(n_estimators=5),
    "catboost": lambda: needs("catboost").CatBoostClassifier(5, verbose=False),
}


@pytest.mark.parametrize("flavour", MODELS)
def test_a_logged_model_gives_the_numbers_and_engine_of_the_bare_one(mlflow, flavour):
    rows, y = mixed() if flavour == "sklearn" else (X, Y)
    y = (y > y.mean()) * 1
    model = MODELS[flavour]().fit(rows, y)
    uri = logged(mlflow, flavour, model)
    bare = cq.explain_fitted(model, rows, y)
    for given in (uri, mlflow.pyfunc.load_model(uri)):
        found = cq.explain_fitted(given, rows, y)
        assert found.engine == bare.engine == "trees"
        assert_close(found.values, bare.values)
    assert_close(cq.Explainer(uri, rows).effects(rows), bare.effects)


def test_the_signature_orders_the_columns_of_a_model_without_names(mlflow):
    model = Ridge().fit(X.to_numpy(), X @ [1, 2, 4])
    uri = logged(mlflow, "sklearn", model, signature=mlflow.models.infer_signature(X))
    turned = X[X.columns[::-1]]
    found = cq.explain_fitted(uri, turned).to_frame("effects")[X.columns]
    assert_close(found, cq.explain_fitted(model, X.to_numpy()).effects)


def custom(mlflow, function, example):
    class Custom(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return function(model_input)

    with mlflow.start_run():
        return mlflow.pyfunc.log_model(
            name="model",
            python_model=Custom(),
            signature=mlflow.models.infer_signature(example),
            pip_requirements=[],
        ).model_uri


def test_a_custom_pyfunc_gets_the_types_of_its_signature(mlflow):
    def formula(rows):
        return (rows.v1 * rows.visits).to_numpy()

    rows = X.assign(visits=np.arange(len(X), dtype=np.int32) % 7)
    found = cq.explain_fitted(custom(mlflow, formula, rows), rows.astype(float))
    assert_close(found.effects, cq.explain_fitted(formula, rows).effects)


def test_a_model_that_gives_only_labels_is_said_to(mlflow):
    def vote(rows):
        return (rows.v1 > 0).to_numpy() * 1

    assert "gives only labels" in repr(cq.explain_fitted(custom(mlflow, vote, X), X, Y))
    model = RandomForestClassifier(5).fit(X, Y)
    assert "gives only labels" not in repr(cq.explain_fitted(model, X, Y))


def test_the_command_loads_a_registered_model_only_on_trust(mlflow, capsys):
    model = RandomForestClassifier(5).fit(X, Y)
    logged(mlflow, "sklearn", model, registered_model_name="churn")
    X.assign(y=Y).to_parquet("rows.parquet")
    line = ["explain", "rows.parquet", "--target", "y", "--out", "out", "--model-file"]
    assert main([*line, "models:/churn/1"]) == 1
    assert "--trust-model" in capsys.readouterr().err
    assert main([*line, "models:/churn/2", "--trust-model"]) == 1
    assert "MLflow cannot load models:/churn/2" in capsys.readouterr().err
    assert main([*line, "models:/churn/1", "--trust-model"]) == 0
    assert_close(cq.load("out/explanation.clique").values, cq.explain_fitted(model, X, Y).values)
