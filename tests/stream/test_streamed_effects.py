"""Effects go to a sub-folder, so that the parts keep their columns."""

import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

import cliqueml as cq
from tests.samples import assert_close, numbers

X, y = numbers("multi-class")
X = pd.DataFrame(X, columns=list("abcd"))
MODEL = RandomForestClassifier(4, random_state=0).fit(X, y)


@pytest.mark.parametrize("output", [None, 2])
def test_streamed_effects_equal_those_in_memory(output):
    X.assign(y=y).to_parquet("rows.parquet")
    folder = cq.explain_dataset(MODEL, "rows.parquet", "out", target="y", output=output)
    exp = cq.explain_fitted(MODEL, X, y, output=output)
    assert_close(pd.read_parquet(folder)[list(X)], exp.values)
    assert_close(pd.read_parquet(folder / "_effects")[list(X)], exp.effects)
    assert_close(cq.load(folder / "_sample.clique").predictions, exp.predictions)
    (folder / "_effects" / "part-00000000.parquet").unlink()
    cq.explain_dataset(MODEL, "rows.parquet", "out", target="y", output=output)
    assert_close(pd.read_parquet(folder / "_effects")[list(X)], exp.effects)
    with pytest.raises(ValueError, match="different output"):
        cq.explain_dataset(MODEL, "rows.parquet", "out", target="y", output=0)
