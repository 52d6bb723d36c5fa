"""Nothing that we store holds data that the job did not need, and an unclear request is refused."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import cliqueml as cq
from tests.samples import assert_close, is_older, needs

rng = np.random.default_rng(0)
X = pd.DataFrame({"a": rng.normal(size=900), "b": rng.normal(size=900)})
X["town"] = rng.choice(["Aix", "Bonn"], 900)
X["email"] = [f"person{k}@example.org" for k in range(900)]
X["phone"] = 5_550_000_000 + np.arange(900)
Y = (X.a - X.b + (X.town == "Aix") + rng.normal(size=900)).rename("y")
USED = ["a", "b", "town"]


def pipeline(rows):
    steps = make_column_transformer(("passthrough", ["a", "b"]), (OneHotEncoder(), ["town"]))
    return make_pipeline(steps, Ridge()).fit(rows, Y)


def by_hand(rows):
    return rows["a"] - rows["b"] + (rows["town"] == "Aix")


def secrets_in(data):
    phones = [np.array(X.phone, dtype).tobytes() for dtype in (np.int64, np.float64)]
    cells = [one[k : k + 8] for one in phones for k in range(0, len(one), 8)]
    return data.count(b"@example.org") + sum(cell in data for cell in cells)


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, lambda X: X.astype({"email": "category"}), pl.from_pandas]
)
@pytest.mark.parametrize("options", [{}, {"grid": "permutation"}, {"features": ["a"]}])
def test_a_pickled_explainer_holds_nothing_of_the_columns_that_its_model_drops(convert, options):
    rows = convert(X)
    if not hasattr(rows, "size") and is_older("sklearn", 1, 7):
        pytest.skip("this scikit-learn cannot fit the pipeline on polars")
    model = pipeline(rows)
    options = {"features": USED} | options
    saved = pickle.dumps(cq.Explainer(model, rows, **options))
    assert secrets_in(pickle.dumps(X)) > 900
    assert secrets_in(saved) == 0
    exp = pickle.loads(saved).explain(rows[:50], Y[:50])
    assert_close(
        exp.values, cq.explain_fitted(model, rows[:50], Y[:50], reference=rows, **options).values
    )
    assert not exp.notes


@pytest.mark.parametrize("grid", ["weighted", "conditional"])
def test_an_identifier_that_the_model_drops_is_not_stored_even_as_a_feature(grid):
    explainer = cq.Explainer(pipeline(X), X, grid=grid)
    assert b"@example.org" not in pickle.dumps(explainer)
    assert not explainer.effects(X[:20])[:, 3].any()


def test_an_identifier_that_the_model_reads_keeps_its_grid():
    lengths = X.email.str.len()
    explainer = cq.Explainer(lambda rows: rows.email.str.len(), X)
    np.testing.assert_allclose(
        explainer.effects(X[:20])[:, 3], (lengths - lengths.mean())[:20], atol=0.1
    )


@pytest.mark.parametrize("reference", [None, X])
@pytest.mark.parametrize(
    ("model", "features"), [(pipeline(X[USED]), None), (pipeline(X), USED), (by_hand, USED)]
)
def test_a_stream_keeps_only_the_columns_that_its_model_uses(model, features, reference):
    X.assign(y=Y).to_parquet("rows.parquet")
    options = {"target": "y", "features": features, "reference": reference}
    folder = cq.explain_dataset(model, "rows.parquet", "out", **options)
    sample = cq.load(folder / "_sample.clique")
    assert list(sample.data) == USED
    assert_close(sample.values, cq.explain_fitted(model, X, Y, features=USED).values)
    cq.report(sample, folder / "report.html")
    assert sum(secrets_in(path.read_bytes()) for path in folder.rglob("*") if path.is_file()) == 0


@pytest.mark.parametrize("model", [pipeline(X[USED]), pipeline(X)])
def test_a_report_leaves_out_what_the_model_does_not_use(model):
    page = cq.report(cq.explain_fitted(model, X, Y), "report.html").read_text("utf-8")
    assert "Bonn" in page
    assert "@example.org" not in page


def test_a_pickled_selector_holds_its_decision_and_its_tests_but_no_rows():
    rows = X[["a", "b", "phone"]].astype(float)
    model = make_pipeline(cq.CliqueSelector(Ridge()), Ridge()).fit(rows, Y)
    saved = pickle.dumps(model)
    assert secrets_in(saved) == 0
    assert len(saved) < 5000
    loaded = pickle.loads(saved)
    np.testing.assert_array_equal(loaded.predict(rows), model.predict(rows))
    pd.testing.assert_frame_equal(loaded[0].significance_, model[0].explanation_.significance())


def test_a_misplaced_folder_and_a_report_that_is_no_html_are_errors():
    X.to_parquet("rows.parquet")
    with pytest.raises(TypeError, match="folder"):
        cq.explain_dataset(by_hand, "rows.parquet", output="typo")
    with pytest.raises(ValueError, match=r"End the name in \.html"):
        cq.report(cq.explain_fitted(by_hand, X[USED]), "x.pdf")
    assert [path.name for path in Path().iterdir()] == ["rows.parquet"]


def test_a_model_that_was_fitted_with_an_offset_is_refused_without_one():
    sm = needs("statsmodels.api")
    rows = X[["a", "b"]]
    exposure = np.full(900, 2.0)
    model = sm.GLM(np.round(np.exp(Y / 4)), rows, sm.families.Poisson(), exposure=exposure).fit()
    explainer = cq.Explainer(model, rows)
    rows.to_parquet("rows.parquet")
    for call in (
        lambda: explainer.effects(rows),
        lambda: explainer.explain(rows),
        lambda: cq.explain_fitted(model, rows),
        lambda: cq.explain_dataset(model, "rows.parquet", "out"),
    ):
        with pytest.raises(ValueError, match="fitted with an offset"):
            call()
    effects = [explainer.effects(rows, offset=np.log(exposure / k)) for k in (1, 2)]
    assert_close(effects[0], 2 * effects[1])


NAMELESS = Ridge().fit(X[["a", "b"]].to_numpy(), Y)


@pytest.mark.parametrize("model", [NAMELESS, lambda rows: NAMELESS.predict(rows.to_numpy())])
def test_two_orders_of_columns_are_refused_for_a_model_that_goes_by_position(model):
    reference, rows = X[["a", "b"]], X[["b", "a"]][:9]
    explainer = cq.Explainer(model, reference)
    rows.to_parquet("rows.parquet")
    for call in (
        lambda: cq.explain_fitted(model, rows, reference=reference),
        lambda: cq.curves(model, rows, "a", reference=reference),
        lambda: cq.explain_dataset(model, "rows.parquet", "out", reference=reference),
        lambda: explainer.effects(rows),
    ):
        with pytest.raises(ValueError, match="no names to say which is right"):
            call()
    assert_close(explainer.effects(rows.to_dict("records")), explainer.effects(reference[:9]))


@pytest.mark.parametrize("model", [pipeline(X[USED]), by_hand])
def test_a_model_that_finds_its_columns_by_name_takes_any_order(model):
    rows = X[USED[::-1]][:9]
    effects = cq.explain_fitted(model, rows, reference=X[USED]).effects
    assert_close(effects[:, ::-1], cq.Explainer(model, X[USED]).effects(rows))
