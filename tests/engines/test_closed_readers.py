"""What a later version of a library might add makes its reader fall back, and say why."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn import ensemble, preprocessing, tree
from sklearn.pipeline import make_pipeline

import cliqueml as cq
from cliqueml._messages import Unsupported
from cliqueml._models.libraries import scikit_learn, ubjson
from tests import naive
from tests.engines.test_tree_libraries import CAT, GB, HGB, LGB, XGB
from tests.samples import assert_close, needs, numbers

X, Y = numbers()


def assert_falls_back(model, reason):
    exp = cq.explain_fitted(model, X, Y, n_grid=4)
    assert exp.engine == "predict"
    assert f"{reason} is not known" in exp.settings["fallback"]
    assert_close(exp.values, naive.importance(model, X, Y, n_grid=4), 2e-5)


def put(export, path, value):
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("/"))
    for key in parents:
        export = export[key]
    export[last] = value


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (tree.DecisionTreeRegressor(), tree.DecisionTreeRegressor),
        (ensemble.HistGradientBoostingRegressor(**HGB), ensemble.HistGradientBoostingRegressor),
        (ensemble.BaggingRegressor(tree.ExtraTreeRegressor()), tree.ExtraTreeRegressor),
    ],
)
def test_a_new_scikit_learn_parameter(model, kind, monkeypatch):
    model.fit(X, Y)
    get_params = kind.get_params
    monkeypatch.setattr(kind, "get_params", lambda *a, **k: get_params(*a, **k) | {"tilt": 1})
    assert_falls_back(model, "parameter 'tilt'")


def test_a_step_with_a_new_parameter_is_learnt_from_its_outputs(monkeypatch):
    model = make_pipeline(preprocessing.StandardScaler(), tree.DecisionTreeRegressor()).fit(X, Y)
    transform, get_params = type(model[0]).transform, type(model[0]).get_params
    monkeypatch.setattr(type(model[0]), "transform", lambda *a: transform(*a)[:, ::-1])
    monkeypatch.setattr(
        type(model[0]), "get_params", lambda *a, **k: get_params(*a, **k) | {"flip": True}
    )
    fast, slow = (cq.explain_fitted(model, X, Y, engine=one) for one in ("trees", "predict"))
    assert_close(fast.values, slow.values)


@pytest.mark.parametrize(
    ("model", "field", "reason"),
    [
        (ensemble.RandomForestRegressor(**GB), "tilt", "node field 'tilt'"),
        (ensemble.HistGradientBoostingRegressor(**HGB), "tilt", "node field 'tilt'"),
        (ensemble.GradientBoostingRegressor(**GB), "split_kind", "split kind 3"),
    ],
)
def test_a_new_scikit_learn_node_field_or_split_kind(model, field, reason, monkeypatch):
    def stack(tables):
        nodes = np.concatenate(tables)
        fields = {name: nodes[name] for name in nodes.dtype.names} | {field: np.full(len(nodes), 3)}
        out = np.empty(len(nodes), [(k, v.dtype, v.shape[1:]) for k, v in fields.items()])
        for name, values in fields.items():
            out[name] = values
        return out

    monkeypatch.setattr(scikit_learn, "_stack", stack)
    assert_falls_back(model.fit(X, Y), reason)


def test_a_new_scikit_learn_link():
    model = ensemble.HistGradientBoostingRegressor(**HGB).fit(X, Y)
    model._loss.link = type("ProbitLink", (type(model._loss.link),), {})()
    assert_falls_back(model, "link 'ProbitLink'")


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("version=v4", "version=v5", "format version 'v5'"),
        ("\nlabel_index", "\ntilt=1\nlabel_index", "model field 'tilt'"),
        ("\nTree=3\n", "\nTree=3\ntilt=1\n", "tree field 'tilt'"),
        ("decision_type=2", "decision_type=18", "split kind 18"),
        ("objective=regression", "objective=regression cube", "objective option 'cube'"),
    ],
)
def test_a_new_lightgbm_export(old, new, reason, monkeypatch):
    model = needs("lightgbm").LGBMRegressor(**LGB).fit(X, Y).booster_
    text = model.model_to_string().replace(old, new)
    monkeypatch.setattr(type(model), "model_to_string", lambda self, **_: text)
    assert_falls_back(model, reason)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_a_new_lightgbm_prediction_parameter():
    kind = needs("lightgbm").LGBMRegressor
    assert_falls_back(kind(**LGB, pred_tilt=1).fit(X, Y), "prediction parameter 'pred_tilt'")
    harmless = kind(**LGB, predict_disable_shape_check=True, extra_trees=True).fit(X, Y)
    assert cq.explain_fitted(harmless, X, Y).engine == "trees"


@pytest.mark.parametrize(
    ("path", "value", "reason"),
    [
        ("version", [3, 99, 0], "format version '3.99'"),
        ("learner/learner_model_param/tilt", "1", "model field 'tilt'"),
        ("learner/gradient_booster/name", "oblique", "booster 'oblique'"),
        ("learner/gradient_booster/model/trees/5/tilt", [1], "model field 'tilt'"),
        ("learner/gradient_booster/model/trees/5/tree_param/tilt", "1", "model field 'tilt'"),
        ("learner/gradient_booster/model/trees/5/split_type", [2], "split kind 2"),
    ],
)
def test_a_new_xgboost_export(path, value, reason, monkeypatch):
    model = needs("xgboost").XGBRegressor(**XGB).fit(X, Y)
    export = ubjson.decode(bytes(model.get_booster().save_raw("ubj")))
    put(export, path, value)
    monkeypatch.setattr(ubjson, "decode", lambda data: export)
    assert_falls_back(model, reason)


@pytest.mark.parametrize("data", [b"H1", b"[$H#L"])
def test_a_new_binary_value_type(data):
    with pytest.raises(Unsupported, match="value type 'H' is not known"):
        ubjson.decode(data)


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("tilt", "model field 'tilt'"),
        ("features_info/float_features/1/tilt", "feature field 'tilt'"),
        ("features_info/float_features/1/nan_value_treatment", "treatment of NaN 'New'"),
        ("oblivious_trees/5/tilt", "node field 'tilt'"),
        ("oblivious_trees/5/splits/0/split_type", "split kind 'New'"),
        ("trees/5/left/tilt", "node field 'tilt'"),
        ("trees/5/split/split_type", "split kind 'New'"),
    ],
)
def test_a_new_catboost_export(path, reason, monkeypatch):
    kind = needs("catboost").CatBoostRegressor
    policy = "Depthwise" if path.startswith("trees") else "SymmetricTree"
    model = kind(**CAT, grow_policy=policy).fit(X, Y)
    save = kind.save_model

    def save_changed(self, file, **options):
        save(self, file, **options)
        export = json.loads(Path(file).read_bytes())
        put(export, path, "New")
        Path(file).write_text(json.dumps(export))

    monkeypatch.setattr(kind, "save_model", save_changed)
    assert_falls_back(model, reason)
