import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cliqueml as cq
from cliqueml._cli import main
from tests.samples import numbers


def test_the_command_names_flags_and_the_file_keeps_python(capsys):
    base = np.random.default_rng(0).normal(size=(100, 4))
    names = ["grid='all'", "it's task=", *"cdefgh"]
    frame = pd.DataFrame(np.hstack([base, 2 * base]), columns=names)
    frame.assign(y=base.sum(axis=1)).to_parquet("data.parquet")
    assert main(["explain", "data.parquet", "--target=y", "--preset=linear", "--out=out"]) == 0
    text = capsys.readouterr().out
    assert main(["show", "out", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    for shown in (text, found["notes"][0], Path("out/report.html").read_text()):
        assert "--feature-groups correlated or --feature-group NAME=COLUMN,COLUMN." in shown
    for j in range(4):
        assert f"{names[j]!r}, {names[j + 4]!r}" in text
    assert len(found["settings"]["collinear_sets"]) == 4
    saved = cq.load("out/explanation.clique")
    assert "feature_groups={name: columns}" in saved.notes[0]
    assert "feature_groups={name: columns}" in cq.report(saved, "python.html").read_text()


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        (
            "A fold's 'n_grid=3': use grid='conditional'.",
            "A fold's 'n_grid=3': use --grid conditional.",
        ),
        ("Pass feature_groups=, or n_grid=50.", "Pass --feature-groups, or --n-grid 50."),
        ("Rows' copies in reference=. Set loss=.", "Rows' copies in --reference. Set --loss."),
        ("If so, set task to 'regression'.", "If so, pass --task regression."),
        (
            "max_depth=3 and subgrid=2 are the model's.",
            "max_depth=3 and subgrid=2 are the model's.",
        ),
    ],
)
def test_any_option_in_a_note_becomes_its_flag(note, expected):
    from cliqueml._cli.wording import in_flags

    assert in_flags(note) == expected


@pytest.mark.parametrize("scale", [1e-2, 3e4, 3e7])
def test_a_column_of_numbers_has_one_format(scale):
    X, y = numbers(n=200)
    exp = cq.explain("linear", X, scale * y)
    changes = cq.explain_fitted(lambda rows: scale * rows @ [1, 0.1, 0.01, 0.001], X)
    page = cq.report(changes, "report.html", include_rows=False).read_text()
    for text in (repr(exp), page):
        table = re.sub(r"going from .*? (raises|lowers)", "", text)
        ends = re.findall(r"(\d[\d,.e+-]*) to (-?\d[\d,.e+-]*)", table)
        assert len(ends) >= 4
        assert len({"e" in end for pair in ends[:4] for end in pair}) == 1


def test_errors_name_flags_too(capsys):
    assert main(["explain", "--example", "interaction", "--loss", "brier"]) == 1
    assert "--loss brier is for classifiers" in capsys.readouterr().err
