"""Whether a second model can lower a slice's error, and whether errors grow with the prediction."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special

import cliqueml as cq
from cliqueml._answers.errors import learning
from cliqueml._api.explanation import Explanation
from cliqueml._present.findings import findings
from cliqueml._present.json_text import findings_json
from tests.samples import shown

N = 900
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(-1, 1, (N, 4)), columns=list("abcd"))
NOISE = RNG.normal(size=N)
INSIDE = (X.c > 0.4).to_numpy()
MISSED = 2 * X.a + 0.5 * NOISE + 2 * INSIDE * np.sign(X.b)


def explained(y, rows=X, model=lambda rows: 2 * rows.a, **options):
    return cq.explain_fitted(model, rows, y, n_grid=3, **options)


def promised(sentence):
    return float(re.search(r"to about ([\d.]+)", sentence)[1])


def test_a_missed_interaction_is_learnt_down_to_the_noise(monkeypatch, tmp_path):
    exp = explained(MISSED)
    found = exp.errors()
    assert found.learnable.dtype == "boolean"
    assert found.learnable.tolist() == [True]
    assert re.search("mainly from b( and c)?$", found.sentence[0])
    assert 0.45 < promised(found.sentence[0]) < 0.9
    monkeypatch.setattr(learning, "lessons", None)  # It is fitted once.
    assert json.loads(findings_json(findings(exp._result), []))["errors"][0]["learnable"] is True
    assert ". More work can help" in cq.report(exp, tmp_path / "a.html").read_text("utf-8")
    assert explained(2 * X.a + NOISE).errors().empty


def test_uneven_noise_is_unexplained():
    found = explained(2 * X.a + (1 + 2 * INSIDE) * NOISE).errors()
    assert found.learnable.tolist() == [False]
    assert found.sentence[0].endswith("so the error is unexplained")


def test_a_shrunken_prediction_only_needs_rescaling():
    found = explained(4 * X.a + 0.5 * NOISE).errors().iloc[0]
    assert not found.learnable
    assert "Rescaling the predictions" in found.sentence
    assert promised(found.sentence) == pytest.approx(0.5, abs=0.1)


def test_the_quirks_of_groups_and_of_folds_are_not_learnt():
    groups = np.arange(N) // 6
    rows = X.iloc[6 * groups].reset_index(drop=True)
    y = 2 * rows.a + (1 + 4 * (rows.c > 0.2)) * NOISE[groups]
    assert explained(y, rows, groups=groups).errors().learnable.tolist() == [False]
    # Each fold's model is off in its own way, and a column tells the folds apart.
    fold = np.arange(N) % 5
    y = 2 * X.a + 0.5 * NOISE + 2 * INSIDE * np.array([1, -1, 1, -1, 1])[fold]
    result = explained(y, X.assign(d=fold))._result
    assert Explanation(result).errors().learnable[0]
    assert not Explanation(replace(result, fold=fold)).errors().learnable.any()


def test_rows_of_little_weight_teach_nothing():
    is_light = np.arange(N) % 2 == 0
    y = np.where(is_light, MISSED + 4 * INSIDE * X.b, 2 * X.a + (0.5 + INSIDE) * NOISE)
    found = explained(y, sample_weight=np.where(is_light, 1e-4, 1)).errors()
    assert found.learnable.tolist() == [False]


@pytest.mark.parametrize(
    "column",
    [
        np.where(X.b > 0, "yes", None),
        pd.Timestamp("2020-01-01") + pd.to_timedelta(100 * X.b, "D"),
        X.d.mask(X.b > 0),
    ],
    ids=["text", "dates", "gaps"],
)
def test_any_kind_of_column_can_teach_at_any_scale(column):
    rows = X.assign(b=column, d=0)
    found = explained(1e-9 * MISSED, rows, lambda rows: 2e-9 * rows.a).errors()
    assert "mainly from b" in found.sentence[0]


@pytest.mark.parametrize(("n_classes", "loss"), [(2, "brier"), (3, "log_loss")])
def test_classes_that_swap_are_learnt(n_classes, loss):
    def chances(rows):
        return special.softmax(np.outer(8 * rows.a, np.linspace(-1, 1, n_classes)), axis=1)

    swapped = X.assign(a=X.a.mask(INSIDE, X.b))
    y = (chances(swapped).cumsum(axis=1) < special.ndtr(NOISE)[:, None]).sum(axis=1)
    found = explained(y, model=chances, loss=loss, task="classification").errors().iloc[0]
    assert found.learnable
    assert "b" in re.split(", | and ", found.sentence.partition("mainly from ")[2])


def test_counts_are_judged_by_their_deviance():
    y = np.random.default_rng(1).poisson(np.exp(1 + X.a + 2 * INSIDE * X.b))
    found = explained(y, model=lambda rows: np.exp(1 + rows.a), loss="poisson").errors()
    assert found.learnable[0]
    assert 1 < promised(found.sentence[0]) < found.loss_inside[0] / 5  # The true model has 1.


def test_it_cannot_be_told_for_other_losses_or_without_predictions():
    result = explained(MISSED)._result
    run = replace(result.run, scale=None, output=None, outputs=[])
    old = Explanation(replace(result, effects=None, predictions=None, run=run))
    for exp in (old, explained(MISSED, loss=("pinball", 0.9))):
        found = exp.errors()
        assert found.learnable.isna().tolist() == [True]
        assert "second model" not in found.sentence[0]


def test_errors_that_grow_with_the_prediction_are_said_first():
    y = 2 * X.a + np.exp(X.a) * NOISE
    exp = explained(y)
    squares = np.square(y - 2 * X.a).to_numpy()[np.argsort(X.a.to_numpy())]
    low, _, high = np.sqrt(squares.reshape(3, -1).mean(axis=1))
    said = f"The typical error is {high:.3g} for the highest third of the predictions"
    for text in (shown(exp), Path(cq.report(exp, "grows.html")).read_text("utf-8")):
        assert f"{said}, and {low:.3g} for the lowest." in text
        assert text.index(said) < text.index("as large where", text.index("model fail"))
    assert "Errors grow" not in shown(explained(2 * X.a + NOISE))
