"""The predict engine sends several features to a forest in one batch."""

import pytest
from sklearn.ensemble import RandomForestRegressor

import cliqueml as cq
from tests import naive
from tests.samples import assert_close, numbers


def test_features_share_the_batches_of_a_forest(monkeypatch):
    X, y = numbers()
    model = RandomForestRegressor(3).fit(X, y)
    expected = naive.importance(model, X, y)
    predict = RandomForestRegressor.predict
    sizes = []

    def counted(self, batch):
        sizes.append(len(batch))
        return predict(self, batch)

    monkeypatch.setattr(RandomForestRegressor, "predict", counted)
    assert_close(cq.explain_fitted(model, X, y, engine="predict").values, expected)
    assert sum(size > len(X) for size in sizes) == 1


@pytest.mark.filterwarnings("ignore:overflow encountered")
def test_a_shared_batch_that_fails_names_the_feature():
    X, y = numbers()
    model = RandomForestRegressor(3).fit(X, y)
    reference = X.copy()
    reference[::2, 2] = 1e60  # Beyond the single precision that a forest takes.
    with pytest.raises(ValueError, match=r"failed where feature \S*2\S* is 1e\+60"):
        cq.explain_fitted(model, X, y, reference=reference, engine="predict")
