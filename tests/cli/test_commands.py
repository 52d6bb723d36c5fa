import json
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cliqueml as cq
from cliqueml._cli import main
from tests.samples import assert_close, mixed, needs, real_data

X, y = mixed(120)
FRAME = X.drop(columns="when").assign(site=np.arange(120) // 4, w=np.arange(120) % 3 + 1, y=y)


@pytest.fixture
def run(capsys):
    FRAME.to_csv("data.csv", index=False)

    def run(line, *more, code=0):
        assert main([*line.split(), *map(str, more)]) == code, capsys.readouterr()
        return capsys.readouterr()

    return run


def test_an_example_ends_with_findings_and_names_its_report(run):
    out, err = run("explain --example and_gate --out out")
    assert all(text in out for text in ("classification", "accuracy", "v1 matters", "where v2 >"))
    assert out.splitlines()[-1].startswith(f"Wrote {Path('out/report.html')}, and beside it imp")
    assert not err
    table = pd.read_csv("out/importance.csv")
    assert list(table) == ["row", "v1", "v2", "v3"]
    assert_close(table.iloc[:, 1:], cq.load("out/explanation.clique").values, 1e-14)
    assert run("show out").out.strip() in out
    assert json.loads(run("show out/explanation.clique --json").out)["regions"][0]["by"] in (
        "v1",
        "v2",
    )


def test_results_are_overwritten_only_when_asked(run):
    line = "explain data.csv --target y --preset linear --out out"
    run(line)
    Path("out/importance.csv").write_text("mine")
    assert "--overwrite" in run(line, code=1).err
    assert "--overwrite" in run("report out", code=1).err
    assert Path("out/importance.csv").read_text() == "mine"
    run(line, "--overwrite")
    run("report out --out small.html --no-rows")
    assert Path("small.html").stat().st_size < 50_000
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "effects.csv",
        "explanation.clique",
        "importance.csv",
        "report.html",
        "shapley.csv",
    ]


def test_flags_give_what_the_library_gives(run):
    found = json.loads(
        run(
            "explain data.csv --target y --out out --json --preset linear --cv 3 --groups site",
            *["--sample-weight", "w", "--repeats", "2"],
            *[
                "--loss",
                "absolute_error",
                "--grid",
                "midpoint",
                "--n-grid",
                "7",
                "--random-state",
                "4",
                "--n-jobs",
                "1",
            ],
            *["--feature-group", "place=town,grade", "--drop", "maybe", "--categorical", "count"],
        ).out
    )
    features = {"place": ["town", "grade"]} | {name: [name] for name in ("size", "count", "flag")}
    expected = cq.explain(
        "linear", FRAME.drop(columns="maybe").astype({"count": "category"}), "y", cv=3, groups="site",
        sample_weight="w",
        repeats=2, loss="absolute_error", grid="midpoint", n_grid=7, random_state=4, features=features,
    )  # fmt: skip
    assert_close(cq.load("out/explanation.clique").values, expected.values)
    assert found["features"][0]["feature"] == expected.summary().index[0]
    assert found["input"]["columns"]["category"] == ["count", "flag", "town", "grade"]


def test_preset_parameters_reach_the_model(run):
    run("explain data.csv --target y --out out --cv oob --param n_estimators=3 --param max_depth=1")
    exp = cq.load("out/explanation.clique")
    assert (exp.fold < 0).any()
    assert exp.settings["params"] == {"n_estimators": 3, "max_depth": 1}


def test_what_was_inferred_is_printed_and_names_are_literal(run):
    name = "[bold]</script><b>$a$b$" + "n" * 100
    frame = FRAME.rename(columns={"flag": name, "count": "\x1b[2J"}).assign(
        id=range(500, 620), y=np.where(X.index < 3, np.nan, y)
    )
    Path("messy.csv").write_text("Survey\n" + frame.to_csv(sep=";", decimal=",", index=False))
    out = run("explain messy.csv --target y --preset linear").out
    assert all(
        text in out
        for text in (
            "semicolon",
            "header on line 2",
            "decimal comma",
            "'id'",
            "3 rows with no target",
            name,
        )
    )
    assert "\x1b" not in out
    assert pd.read_csv("cliqueml-results/importance.csv").row[0] == 503


@pytest.mark.parametrize(
    ("name", "target"), [("concrete.csv", "Strength"), ("lichen.csv", "LobaOreg")]
)
def test_the_paper_s_data_runs_on_the_tree_engine(run, name, target):
    found = json.loads(run("explain --cv oob --json --target", target, real_data(name)).out)
    assert found["engine"] == "trees"
    assert found["features"][0]["feature"] in ("Age", "ACONIF")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("explain", "--example"),
        ("explain data.csv", "--target"),
        ("explain nothing.csv --target y", "No such file or directory: nothing.csv"),
        ("explain data.csv --target sise", "Did you mean 'size'"),
        ("explain data.csv --target y --groups sight", "Did you mean 'site'"),
        ("explain data.csv --target y --param trees=3", "no parameter 'trees'"),
        ("explain data.csv --target y --param 3", "NAME=VALUE"),
        ("explain data.csv --target y --cv many", "--cv"),
        ("explain data.csv --target y --grid fine", "fine"),
        ("explain data.csv --target y --feature-group size=town,grade", "Rename"),
        ("explain data.csv --target y --out data.csv/out", "not a folder"),
        ("explain data.csv --target y --trust-model", "needs --model-file"),
        ("explain data.csv --model-file m --cv 3", "already trained"),
        ("explain --example corners --sep ;", "applies to a file"),
        ("show data.csv", "not a .clique file"),
    ],
)
def test_an_error_is_one_line(run, capsys, line, message):
    assert main(line.split()) in (1, 2)
    err = capsys.readouterr().err
    assert message in err
    assert err.count("\n") == 1
    assert not Path("cliqueml-results").exists()


@pytest.mark.parametrize(
    "kind", ["lightgbm", "xgboost.json", "xgboost.ubj", "catboost", "skops", "pickle"]
)
def test_a_trained_model_is_explained_from_its_file(run, kind):
    rows = FRAME[
        ["count", "size", "grade"] if kind.startswith(("light", "xg")) else ["count", "size"]
    ]
    path, trust = f"model.{kind}", []
    if kind == "lightgbm":
        model = needs(kind).LGBMRegressor(n_estimators=5, verbose=-1).fit(rows, y)
        model.booster_.save_model(path)
    elif kind.startswith("xgboost"):
        model = needs("xgboost").XGBRegressor(n_estimators=5, enable_categorical=True).fit(rows, y)
        model.save_model(path)
    elif kind == "catboost":
        model = needs(kind).CatBoostRegressor(5, verbose=0, allow_writing_files=False).fit(rows, y)
        model.save_model(path)
    elif kind == "skops":
        needs("skops.io").dump(model := RandomForestRegressor(3).fit(rows, y), path)
    else:
        joblib.dump(model := RandomForestRegressor(3).fit(rows, y), path)
        assert "--trust-model" in run("explain data.csv --target y --model-file", path, code=1).err
        trust = ["--trust-model"]
    FRAME[:60].to_csv("train.csv", index=False)
    run("explain data.csv --target y --out out --reference train.csv --model-file", path, *trust)
    exp = cq.load("out/explanation.clique")
    assert_close(
        exp.to_frame()[list(rows)],
        cq.explain_fitted(model, rows, y, reference=rows[:60]).values,
        1e-6,
    )


def test_a_skops_file_with_a_function_needs_trust(run):
    model = make_pipeline(FunctionTransformer(np.nan_to_num), RandomForestRegressor(2)).fit(
        FRAME[["size"]], y
    )
    needs("skops.io").dump(model, "model.skops")
    assert "nan_to_num" in run("explain data.csv --model-file model.skops", code=1).err
    assert "change in output" in run("explain data.csv --model-file model.skops --trust-model").out


def test_a_group_of_one_keeps_its_column_out_of_a_tied_set(run):
    X, y = cq.datasets.interaction(150)
    X.assign(copy=2 * X.v1, y=y).to_csv("tied.csv", index=False)
    line = "explain tied.csv --target y --preset linear --overwrite"
    assert "is tied to" in run(line).out
    assert "is tied to" not in run(f"{line} --feature-group v1=v1").out
