"""What we read from an ONNX graph is what its session computes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

import cliqueml as cq
from tests.samples import assert_close, needs

onnx, runtime, skl2onnx = map(needs, ["onnx", "onnxruntime", "skl2onnx"])
make = onnx.helper

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 3)).round(1).astype(np.float32)
WEIGHTS = np.array([[0.5], [-1.0], [0.25]], np.float32)
RAW = X @ WEIGHTS[:, 0]
RAW_EFFECTS = (X - X.mean(axis=0)) * WEIGHTS[:, 0]
TWO = (RAW > 0).astype(int)
SUM = make.make_node("MatMul", ["x", "w"], ["raw"])


def graph_of(nodes, kind=onnx.TensorProto.FLOAT, width=3, **stored):
    inputs = [make.make_tensor_value_info("x", kind, (None, width))]
    outputs = [onnx.ValueInfoProto(name=nodes[-1].output[0])]
    tensors = [onnx.numpy_helper.from_array(np.float32(v), name) for name, v in stored.items()]
    versions = [make.make_opsetid("", 17), make.make_opsetid("ai.onnx.ml", 3)]
    graph = make.make_graph(nodes, "test", inputs, outputs, tensors)
    return make.make_model(graph, opset_imports=versions, ir_version=10)


def session_then_replaced(first, second):
    onnx.save(first, "model.onnx")
    session = runtime.InferenceSession("model.onnx")
    onnx.save(second, "model.onnx")
    return session


def assert_is_not_pickled(explainer):
    with pytest.raises(ValueError, match="does not answer as its graph .* cannot be pickled"):
        pickle.dumps(explainer)


def test_a_replaced_file_lends_the_session_no_link():
    other = graph_of([SUM, make.make_node("Exp", ["raw"], ["y"])], w=WEIGHTS)
    session = session_then_replaced(graph_of([SUM], w=WEIGHTS), other)
    explainer = cq.Explainer(session, X, grid="all", scale="link")
    assert_close(explainer.effects(X), RAW_EFFECTS, 1e-5)
    assert_is_not_pickled(explainer)


def test_replaced_trees_are_not_read_though_they_agree_on_the_rows():
    rows = X[:, [0, 0, 1]]
    trees = [
        DecisionTreeRegressor(max_depth=2).fit(rows * (np.arange(3) == j), X[:, 0]) for j in (0, 1)
    ]
    session = session_then_replaced(*(skl2onnx.to_onnx(tree, rows) for tree in trees))
    explainer = cq.Explainer(session, rows)
    assert_close(explainer.effects(rows), cq.Explainer(trees[0], rows).effects(rows), 1e-5)
    assert_is_not_pickled(explainer)


def test_classes_are_not_taken_from_a_replaced_file():
    models = [LogisticRegression().fit(X, y) for y in (TWO, 1 - TWO)]
    session = session_then_replaced(*(skl2onnx.to_onnx(model, X) for model in models))
    with pytest.raises(ValueError, match="file is replaced. Pass a function"):
        cq.explain_fitted(session, X)


def test_an_added_initializer_counts_on_the_link_scale():
    proto = graph_of([SUM, make.make_node("Sigmoid", ["raw"], ["y"])], w=3 * WEIGHTS)
    options = runtime.SessionOptions()
    weights = runtime.OrtValue.ortvalue_from_numpy(WEIGHTS)
    options.add_initializer("w", weights)
    session = runtime.InferenceSession(proto.SerializeToString(), options)
    explainer = cq.Explainer(session, X, classes=[0, 1], grid="all", scale="link")
    assert_close(explainer.effects(X), RAW_EFFECTS, 1e-4)
    assert_is_not_pickled(explainer)


def scaled(link, factor, *last):
    kind, *inputs = last or ("Mul", "linked", "factor")
    nodes = [SUM, make.make_node(link, ["raw"], ["linked"]), make.make_node(kind, inputs, ["y"])]
    return graph_of(nodes, w=WEIGHTS, factor=[factor])


@pytest.mark.parametrize(
    ("link", "factor", "last"),
    [
        ("Sigmoid", 0.5, ()),
        ("Sigmoid", 0.5, ("Mul", "factor", "linked")),
        ("Exp", -1, ()),
        ("Exp", -1, ("Neg", "linked")),
    ],
)
def test_an_offset_goes_before_a_link_with_a_factor(link, factor, last):
    offset = np.linspace(-1, 1, len(X))
    exp = cq.explain_fitted(scaled(link, factor, *last), X, RAW, offset=offset, task="regression")
    function = np.exp if link == "Exp" else special.expit
    assert_close(np.ravel(exp.predictions), factor * function(RAW + offset), 1e-5)


@pytest.mark.parametrize(("link", "factor", "y"), [("Sigmoid", 0.5, TWO), ("Exp", -1, RAW)])
def test_a_factor_leaves_the_raw_score_additive(link, factor, y):
    exp = cq.explain_fitted(scaled(link, factor), X, y, grid="all", scale="link", pairs=3)
    assert_close(exp.effects, RAW_EFFECTS, 1e-4)
    assert np.abs(exp.pairs.effects).max() < 1e-4


def test_a_gap_gets_the_code_that_a_category_mapper_lists():
    levels = {"cats_strings": ["a", "b", "nan"], "cats_int64s": [1, 2, 7], "default_int64": -1}
    nodes = [
        make.make_node("CategoryMapper", ["x"], ["code"], domain="ai.onnx.ml", **levels),
        make.make_node("Cast", ["code"], ["y"], to=onnx.TensorProto.FLOAT),
    ]
    rows = pd.DataFrame({"soil": ["a", "b", None, "c"] * 5})
    exp = cq.explain_fitted(graph_of(nodes, onnx.TensorProto.STRING, 1), rows)
    assert_close(np.ravel(exp.predictions), [1, 2, 7, -1] * 5)


@pytest.mark.parametrize("classes", [(1, 2), (-1, 1)])
@pytest.mark.parametrize("loss", ["brier", "zero_one"])
def test_catboost_s_export_keeps_two_integer_classes(classes, loss):
    y = np.array(classes)[TWO]
    model = needs("catboost").CatBoostClassifier(8, depth=2, verbose=False, thread_count=1)
    model.fit(X, y).save_model("model.onnx", format="onnx")
    ours, own = (
        cq.explain_fitted(one, X, y, loss=loss) for one in (onnx.load("model.onnx"), model)
    )
    assert_close(ours.values, own.values, 1e-5)
