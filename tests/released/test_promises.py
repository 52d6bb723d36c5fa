"""Programs written against a release give the same results, and what it saved still opens."""

import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble

import cliqueml as cq
from cliqueml._models.encoder import TableEncoder
from cliqueml._models.fitting import presets
from tests.released import programs, programs_1_1
from tests.samples import assert_close, is_older, needs

SAVED = Path(__file__).with_name("1.0.0")


#: The releases saved their results with scikit-learn 1.9. Version 1.6 grows other trees here.
OTHER_TREES = [
    "forest-preset", "all-values", "out-of-bag", "several-outputs", "overlapping-splits",
    "feature-groups", "curves-of-trees", "pairs",
]  # fmt: skip
#: Version 1.10 fits other histogram boosters.
OTHER_BOOSTERS = ["boosting-preset", "curves-of-levels"]


@pytest.fixture(autouse=True)
def _upgraded(monkeypatch):
    """Take the steps in docs/changes.md that give the numbers of 1.x. The programs stay as they are."""
    for name in ("explain", "explain_fitted", "explain_dataset", "curves"):
        monkeypatch.setattr(cq, name, partial(getattr(cq, name), grid="quantile"))
    for name in ("difference", "interval"):
        renamed = getattr(cq.Comparison, name)
        monkeypatch.setattr(cq.Comparison, f"loss_{name}", renamed, raising=False)
    # The presets of trees now order a category by the target, and boosting has a penalty for
    # classes. Nothing else may differ.
    booster = ensemble.HistGradientBoostingClassifier
    unpenalised = {booster.__name__: lambda l2_regularization, **shape: booster(**shape)}
    monkeypatch.setattr(presets, "ensemble", SimpleNamespace(**vars(ensemble) | unpenalised))
    monkeypatch.setattr(presets, "TableEncoder", lambda for_trees, _: TableEncoder(for_trees))
    fitted = cq.explain_fitted

    def with_listed_quantiles(model, X, y=None, **options):
        """A mapping leaves the other features on the default grid, so they get a run of their own."""
        found = fitted(model, X, y, **options)
        if isinstance(listed := options.get("grid"), dict):
            others = fitted(model, X, y, **options | {"grid": "quantile"}).values
            values = np.where(
                [name in listed for name in found.feature_names], found.values, others
            )
            return cq.Explanation(replace(found._result, values=values))
        return found

    monkeypatch.setattr(cq, "explain_fitted", with_listed_quantiles)


def skip_if_the_model_differs(name):
    other_trees = name in OTHER_TREES and is_older("sklearn", 1, 9)
    other_booster = name in OTHER_BOOSTERS and not is_older("sklearn", 1, 10)
    if other_trees or other_booster:
        pytest.skip("it runs, but this scikit-learn fits another model than the release's did")


def saved_array(name):
    with np.load(SAVED / "arrays.npz") as arrays:
        return arrays[name]


@pytest.mark.parametrize("name", programs.EXPLANATIONS)
def test_a_program_gives_what_the_release_gave(name):
    library = name.partition("-")[0]
    if library in ("lightgbm", "xgboost", "catboost"):
        needs(library)
    before = cq.load(SAVED / f"{name}.clique")
    now = programs.EXPLANATIONS[name]()
    skip_if_the_model_differs(name)
    assert_close(now.values, saved_array(name))
    np.testing.assert_allclose(now.baseline_loss, before.baseline_loss, rtol=1e-9, atol=1e-12)
    np.testing.assert_array_equal(now.fold, before.fold)
    if before.stderr is not None:
        assert_close(now.stderr, before.stderr)
    assert now.feature_names == before.feature_names
    assert before.engine in (now.engine, "predict")  # A faster engine may have taken over.
    for key, value in before.settings.items():
        if key == "score" and value:
            assert now.settings[key] == pytest.approx(value)
        elif key != "fallback" or now.engine == before.engine:
            assert now.settings[key] == value


@pytest.mark.parametrize("name", programs.CURVES)
def test_curves_are_those_of_the_release(name):
    now = programs.CURVES[name]()
    skip_if_the_model_differs(name)
    assert_close(now.ice, saved_array(name))


@pytest.mark.parametrize("name", programs.EXPLANATIONS)
def test_a_file_of_the_release_opens_whole(name):
    explanation = cq.load(SAVED / f"{name}.clique")
    np.testing.assert_array_equal(explanation.values, saved_array(name))
    assert len(explanation.data) == len(explanation.baseline_loss) == 60
    assert str(explanation.summary().index[0]) in repr(explanation)


STREAMS = {
    **{f"1.0.0/{name}": partial(programs.stream, name) for name in programs.STREAMS},
    "1.1.0/streamed-quantiles": programs.stream_on_quantiles,
}


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_gives_what_the_release_s_folder_holds(name):
    saved = SAVED.parent / name
    shutil.copytree(SAVED / "rows", "new/rows")
    folder = STREAMS[name](Path("new"))
    assert_close(pd.read_parquet(folder), pd.read_parquet(saved))
    now, before = (cq.load(one / "_sample.clique") for one in (folder, saved))
    assert_close(now.values, before.values)
    assert now.settings["score"] == pytest.approx(before.settings["score"])
    now, before = (pd.read_csv(one / "_summary.csv") for one in (folder, saved))
    pd.testing.assert_frame_equal(now[list(before)], before)


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize(
    ("lost", "message"),
    [
        ([], "finished results of cliqueml 1.x, which still open"),
        (["part-00000001.parquet", "_summary.csv"], "Finish it with the release that began it"),
    ],
    ids=["finished", "unfinished"],
)
def test_a_rerun_leaves_a_folder_of_an_earlier_release_untouched(name, lost, message):
    saved = SAVED.parent / name
    folder = Path(shutil.copytree(saved.parent, "copy"), saved.name)
    for file in lost:
        (folder / file).unlink()
    (folder / ".part-00000001.parquet.0123abcd.tmp").write_text("half")

    def files():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before = files()
    with pytest.raises(ValueError, match=message):
        STREAMS[name](folder.parent)
    assert files() == before


@pytest.mark.parametrize("name", programs_1_1.EXPLANATIONS)
def test_later_programs_and_their_files_give_what_each_release_gave(name):
    if name.startswith("sksurv"):
        needs("sksurv")
    now = programs_1_1.EXPLANATIONS[name]()
    skip_if_the_model_differs(name)
    for folder in (SAVED.with_name("1.1.0"), SAVED.with_name("1.2.0")):
        saved = cq.load(folder / f"{name}.clique")
        with np.load(folder / "arrays.npz") as arrays:
            for explanation, tolerance in ((saved, 1e-9), (now, 1e-5)):  # Solvers stop early.
                for key, answer in programs_1_1.answers(explanation).items():
                    assert_close(answer, arrays[f"{name}-{key}"], tolerance)
        assert "Findings" in cq.report(saved, "report.html").read_text("utf-8")


def test_a_sample_of_version_2_has_its_effects_and_claims_no_what_if():
    folder = SAVED.with_name("1.1.0") / "streamed-quantiles"
    sample = cq.load(folder / "_sample.clique")
    assert_close(sample.effects, pd.read_parquet(folder / "_effects").drop(columns="row"))
    assert sample.summary().change.isna().all()
    assert "going from" not in repr(sample)
    assert "in rows with a higher value" in repr(sample)


@pytest.mark.skipif(is_older("pandas", 3, 0), reason="pandas 2 cannot read pandas 3's pickles")
@pytest.mark.parametrize(
    "path", sorted(SAVED.parent.glob("explainer-*/*.pickle")), ids=lambda path: path.stem
)
def test_a_pickled_explainer_of_a_release_gives_what_it_gave(path):
    if path.stem == "lightgbm":
        needs("lightgbm")
    explainer, rows, target, values, effects, means = pickle.loads(path.read_bytes())
    found = explainer.explain(rows, target)
    assert_close(found.values, np.array(values))
    assert_close(found.summary()["mean"], np.array(means))
    assert_close(explainer.effects(rows), np.array(effects))


@pytest.mark.skipif(is_older("pandas", 3, 0), reason="pandas 2 cannot read pandas 3's pickles")
def test_a_pickle_opens_in_a_process_that_has_not_imported_the_package():
    path = SAVED.with_name("explainer-1") / "conditional.pickle"
    code = f"import pickle; print(pickle.load(open({str(path)!r}, 'rb'))[0])"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=SAVED.parents[2], text=True)
    assert "4 features" in printed
