import contextvars
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cliqueml as cq
from cliqueml._cli import main
from cliqueml._note import NAMED_GROUPS, ON_COMMAND_LINE, Note, fill, option
from cliqueml._workers.threads import Threads
from tests.samples import numbers, shown


def for_command(note):
    context = contextvars.copy_context()
    context.run(ON_COMMAND_LINE.set, True)
    return context.run(note.shown)


def test_the_command_names_flags_and_the_file_keeps_python(capsys):
    base = np.random.default_rng(0).normal(size=(100, 4))
    frame = pd.DataFrame(base, columns=["grid='all'", "it's task=", "c", "d"])
    frame.assign(y=base[:, 0] > 0).to_parquet("data.parquet")
    assert main(["explain", "data.parquet", "--target=y", "--scale=link", "--out=out"]) == 0
    text = capsys.readouterr().out
    assert main(["show", "out", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    for printed in (text, " ".join(found["notes"]), Path("out/report.html").read_text()):
        assert "Use --scale response, or calibrate the model." in printed
    assert all(name in text for name in frame)
    saved = cq.load("out/explanation.clique")
    assert "Use scale='response', or" in " ".join(saved.notes)
    assert "Use scale=&#39;response&#39;, or" in cq.report(saved, "python.html").read_text()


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


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--loss brier", "--loss brier is for classifiers"),
        ("--loss pinball", "Pass --loss-parameter 0.9."),
        ("--cv oob --preset linear", "such as --cv 5."),
        ("--pairs 2 --grid permutation", "which --grid permutation is not"),
    ],
)
def test_errors_name_flags_too(capsys, flags, expected):
    assert main(["explain", "--example", "interaction", *flags.split()]) == 1
    assert expected in capsys.readouterr().err


def test_an_error_in_a_thread_is_worded_for_the_same_reader():
    def words():
        ON_COMMAND_LINE.set(True)
        return list(Threads(2).map(str, [(option("n_grid", 50),)] * 20))

    assert set(contextvars.copy_context().run(words)) == {"--n-grid 50"}
    assert str(option("n_grid", 50)) == "n_grid=50"


def test_a_note_is_worded_from_its_parts_and_never_by_pattern():
    finding = fill("{} is not in {}.", "Column grid= {}", option("reference"))
    note = Note("example", finding, fill("Pass {} or {}.", option("n_grid", 50), NAMED_GROUPS))
    assert str(note) == (
        "Column grid= {} is not in reference=. Pass n_grid=50 or feature_groups={name: columns}."
    )
    assert for_command(note.after("In a: ")) == (
        "In a: Column grid= {} is not in --reference. "
        "Pass --n-grid 50 or --feature-group NAME=COLUMN,COLUMN."
    )


def test_notes_read_the_same_from_a_run_and_from_its_file():
    base = np.random.default_rng(0).normal(size=(100, 22))
    reference = pd.DataFrame(np.hstack([base, base])).add_prefix("grid={}")
    X = reference.copy()
    X.iloc[:20, 0] += 100
    exp = cq.explain_fitted(lambda rows: rows.sum(axis=1), X, reference=reference)
    exp.save("result.clique")
    saved = cq.load("result.clique")
    own = exp._result.notes
    assert [note.kind for note in own] == ["training_rows", "outside_reference"]
    assert own[1].features == ["grid={}0"]
    assert saved.notes == exp.notes
    worded = [for_command(note) for note in own]
    assert worded == [for_command(note) for note in saved._result.notes]
    assert "outside --reference, in 'grid={}0' (20)" in worded[1]
    assert repr(cq.compare(exp, saved)).count("Note: In both: ") == 2


def test_skipped_pairs_name_the_flag_that_finds_them():
    result = cq.explain("linear", *numbers(n=60))._result
    slow = cq.Explanation(replace(result, run=replace(result.run, pairs_skipped="slow")))
    stored = "this model would be slow; pass pairs=10 to find them anyway"
    assert slow.settings["pairs_skipped"] == stored
    assert "because this model would be slow; pass --pairs 10 to find them anyway." in shown(slow)
