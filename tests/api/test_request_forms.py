"""A request's cell is converted by its own value and the reference's type, and by nothing else."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge

import cliqueml as cq


def table(n, seed, missing=0.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n).round(3),
            "single": rng.normal(size=n).round(3).astype(np.float32),
            "count": rng.integers(0, 40, n),
            "open": rng.random(n) < 0.5,
            "shop": rng.choice(["202", "303", "007"], n),
            "town": pd.Categorical(rng.choice(["Aix", "Bonn"], n), ["Bonn", "Aix"]),
            "floor": pd.Categorical(rng.choice([10, 20, 30], n), [10, 20, 30]),
            "zip": pd.Categorical(rng.choice(["01", "02"], n), ["01", "02"]),
            "when": (pd.Timestamp("2024") + pd.to_timedelta(rng.integers(0, 9**7, n), "s")).as_unit(
                "s"
            ),
        }
    )
    return X.mask(rng.random(X.shape) < missing) if missing else X


def model(X):
    days = (X["when"] - pd.Timestamp("2024")).dt.total_seconds() / 86400
    terms = [X["size"], X["single"], X["count"], X["open"], X["shop"] == "202", X["shop"] == "007"]
    terms += [X["town"].cat.codes, X["floor"].cat.codes, X["zip"].cat.codes, days]
    return sum((k + 1) * term.astype(float).fillna(-3) for k, term in enumerate(terms)).to_numpy()


def through_json(X):
    return json.loads(X.to_json(orient="records", date_format="iso"))


def through_csv(X):
    return io.StringIO(X.to_csv(index=False))


FORMS = {
    "dicts": lambda X: X.to_dict("records"),
    "json": through_json,
    "pandas of a CSV": lambda X: pd.read_csv(through_csv(X)),
    "text of a CSV": lambda X: pd.read_csv(through_csv(X), dtype=str),
    "polars of a CSV": lambda X: pl.read_csv(through_csv(X)),
    "pandas": lambda X: X,
    "polars": lambda X: pl.DataFrame(through_json(X)),
    "arrow": lambda X: pa.Table.from_pandas(X.astype({"open": "boolean"}), preserve_index=False),
}
REFERENCE = table(300, 0)


@pytest.fixture(scope="module")
def explainer():
    return cq.Explainer(model, REFERENCE, n_grid=5)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(1, 4))
def test_a_row_has_one_answer_in_every_form_alone_and_beside_missing_values(explainer, form, seed):
    row = table(1, seed)
    others = table(6, seed + 10, missing=0.4)
    expected = explainer.effects(row)
    np.testing.assert_array_equal(explainer.effects(FORMS[form](row)), expected)
    batch = pd.concat([row, others], ignore_index=True)
    found = explainer.effects(FORMS[form](batch))
    np.testing.assert_array_equal(found[:1], expected)
    np.testing.assert_array_equal(found[-1:], explainer.effects(through_json(batch)[-1]))


def request(**changes):
    return through_json(REFERENCE[:1])[0] | changes


@pytest.mark.parametrize("text", ["05/01/2024", "13/01/2024", "5 Jan 2024", "now"])
def test_a_date_that_is_not_iso_text_is_refused(explainer, text):
    with pytest.raises(ValueError, match=f"has '{text}'. Pass dates or times, or ISO text"):
        explainer.effects([request(), request(when=text)])


def test_a_time_zone_is_named_and_milliseconds_are_accepted(explainer):
    with pytest.raises(
        ValueError, match="in the time zone UTC, but the reference's dates have no zone"
    ):
        explainer.effects(request(when="2024-01-05T14:00:00.000Z"))
    effects = explainer.effects([request(when=f"2024-01-05T14:00:00{end}") for end in ("", ".250")])
    np.testing.assert_array_equal(*effects)


def test_times_in_several_zones_are_each_converted_to_the_reference_s():
    X = pd.DataFrame({"when": pd.date_range("2024", periods=48, freq="h", tz="Europe/Paris")})
    explainer = cq.Explainer(lambda X: X["when"].dt.hour, X)
    texts = ["2024-01-01T13:00Z", "2024-01-01T09:00-04:00", "2024-01-01 14:00"]
    np.testing.assert_allclose(explainer.explain([{"when": one} for one in texts]).predictions, 14)


def test_a_number_that_could_be_two_levels_is_refused():
    explainer = cq.Explainer(lambda X: X.code.str.len(), pd.DataFrame({"code": ["07", "007"] * 9}))
    with pytest.raises(ValueError, match="has 7. That could be '007', '07'. Pass it as text"):
        explainer.effects({"code": 7})


def test_half_a_character_is_named(explainer):
    with pytest.raises(ValueError, match="Column 'shop' of X has .* no valid text"):
        explainer.effects(request(shop="\ud83d"))


def test_the_keys_of_json_match_integer_column_names_and_an_empty_request_is_plain():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)))
    explainer = cq.Explainer(Ridge().fit(X, X[0]), X)
    np.testing.assert_array_equal(explainer.effects({"1": 2, "0": 1}), explainer.effects([1, 2]))
    with pytest.raises(ValueError, match="X lacks these columns of the reference: 0, 1"):
        explainer.effects({})


@pytest.mark.parametrize("fitted", [Ridge(), RandomForestRegressor(3, max_depth=4, random_state=0)])
def test_a_pickle_with_a_damaged_number_is_refused_or_gives_the_same_answers(fitted):
    X, y = cq.datasets.interaction(200)
    explainer = cq.Explainer(fitted.fit(X, y), X)
    expected = explainer.effects(X)
    saved = pickle.dumps(explainer)
    own = fitted.coef_ if isinstance(fitted, Ridge) else fitted[0].tree_.value.ravel()[-8:]
    n_refused = 0
    for number in [*own, X.v1.max(), X.v2.min()]:
        damaged = bytearray(saved)
        damaged[saved.index(np.float64(number).tobytes()) + 6] ^= 0x14
        try:
            np.testing.assert_array_equal(pickle.loads(damaged).effects(X), expected)
        except ValueError as error:
            n_refused += "no longer gives the answers" in str(error)
    assert n_refused >= 5


class Scaled:
    factor = 1.0

    def predict(self, X):
        return self.factor * X.v1.to_numpy()


def test_a_model_that_loads_as_another_one_is_refused(monkeypatch):
    saved = pickle.dumps(cq.Explainer(Scaled(), cq.datasets.interaction()[0]))
    monkeypatch.setattr(Scaled, "factor", 1.001)
    with pytest.raises(ValueError, match="no longer gives the answers"):
        pickle.loads(saved)
