"""`labels=` and ``--label`` change the words that a reader sees, and nothing else."""

import json
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import cliqueml as cq
from cliqueml._cli import main
from tests.present.test_plain_words import text_of

X, Y = cq.datasets.interaction(300)
X = X.assign(v5=X.v1 * 2 + 1)
TABLE = X.assign(churn=(Y > 0).astype(int)).set_axis(pd.date_range("2024-01-01", periods=300))
NAMES = {"v1": "Age", "v2": "Bills", "v3": "Calls", "v4": "Debt", "v5": "Era", "churn": "Outcome"}
LABELS = NAMES | {1: "leaving", "0": "staying"}
OWN_NAME = re.compile(r"\bv\d\b|churn")


@pytest.fixture(scope="module")
def exp():
    return cq.explain("forest", TABLE, "churn", pairs=3, shapley=True, class_weight={1: 2})


def test_the_report_is_that_of_a_table_with_those_names(exp):
    renamed = TABLE.rename(columns=NAMES)
    expected = cq.explain("forest", renamed, "Outcome", pairs=3, shapley=True, class_weight={1: 2})
    assert "Age (+1 tied)" in text_of(cq.report(expected)) or "Era (+1" in text_of(
        cq.report(expected)
    )
    assert cq.report(exp, labels=NAMES) == cq.report(expected)
    assert exp.feature_names == list(X)


def test_a_class_is_named_by_its_label_alone(exp):
    page, plain = (text_of(cq.report(exp, labels=labels)) for labels in (LABELS, NAMES))
    assert "the chance of leaving" in page
    amounts = [re.findall(r"by (\d+) points", one) for one in (page, plain)]
    assert amounts[0] == amounts[1] != []


PLOTS = {
    "ranking": {},
    "beeswarm": {"what": "effects"},
    "scatter": {"feature": "v2", "color": "v3"},
    "effects": {"feature": "v2"},
    "box": {"feature": "v2", "by": "churn"},
    "embedding": {"feature": "v2", "coordinates": ("v1", "v3")},
    "row": {"row": 3},
    "waterfall": {"row": 3},
    "heatmap": {},
    "region_map": {},
    "pixels": {"by": "target", "shape": (1, 5)},
    "pairs": {},
    "timeline": {},
}


def words_in(ax):
    ax.figure.canvas.draw()
    words = " ".join(one.get_text() for one in ax.figure.findobj(Text))
    plt.close("all")
    return words


@pytest.mark.parametrize("name", cq.plot.__all__)
def test_every_plot_takes_them(exp, name):
    subject = exp
    if name == "curves":
        subject = cq.curves(cq.cross_fit("linear", X, Y > 0), X, "v1")
    elif name == "comparison":
        subject = cq.compare(exp[:150], exp[150:], what="prediction")
    words = words_in(getattr(cq.plot, name)(subject, **PLOTS.get(name, {}), labels=LABELS))
    assert not OWN_NAME.search(words)
    assert any(label in words for label in LABELS.values())


def test_a_pair_is_asked_for_by_its_own_names_in_either_order(exp):
    first, second = exp.pairs.feature_names[0]
    ax = cq.plot.pairs(exp, (second, first), labels=LABELS)
    assert (ax.get_xlabel(), ax.get_ylabel()) == (NAMES[second], NAMES[first])


def test_several_targets_and_a_calendar_column():
    table = X.assign(month=np.arange(300) // 150 + 1)
    both = cq.explain("linear", table, pd.DataFrame({"a": Y, "b": -Y}))
    assert "the predicted Cost" in cq.report(both, labels={"a": "Cost"})
    gap = cq.compare(both[:150], both[150:])
    assert "Is the data broken" not in cq.report(gap, labels={"month": "Period"})


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"chrun": "Outcome"}, "Did you mean 'churn'"),
        ({"v1": "v2"}, "Two names would be shown as 'v2'"),
        ({0: "same", 1: "same"}, "Two names would be shown as 'same'"),
        ({"v1": " "}, "must be some text"),
        (["Age"], "must map names to text"),
    ],
)
def test_a_bad_label_is_named(exp, labels, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cq.report(exp, labels=labels)


def test_the_command_labels_text_and_leaves_data_alone(capsys):
    TABLE.to_csv("rows.csv", index=False)
    flags = [word for name, text in LABELS.items() for word in ("--label", f"{name}={text}")]
    line = ["explain", "rows.csv", "--target", "churn", "--preset", "linear", "--out", "out"]
    assert main([*line, "--label", "chrun=x"]) == 1
    assert "Did you mean 'churn'" in capsys.readouterr().err
    assert not Path("out").exists()

    assert main([*line, *flags]) == 0
    assert "the chance of leaving" in capsys.readouterr().out
    assert "Bills" in Path("out/report.html").read_text(encoding="utf-8")
    assert list(pd.read_csv("out/importance.csv")) == ["row", *X]
    assert cq.load("out/explanation.clique").feature_names == list(X)
    for command in (["show", "out"], ["compare", "out", "out"]):
        assert main([*command, *flags]) == 0
        assert "Bills" in capsys.readouterr().out
        assert main([*command, *flags, "--json"]) == 0
        assert "Bills" not in json.dumps(json.loads(capsys.readouterr().out))
    assert main(["report", "out", "--out", "again.html", "--label", "v2=a=b"]) == 0
    assert "a=b" in Path("again.html").read_text(encoding="utf-8")
