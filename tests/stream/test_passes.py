"""How often a source is read, and what a rerun trusts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

import cliqueml as cq
from cliqueml._stream import source
from tests.samples import assert_close, encoded, mixed, needs

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(60_000, 9))).add_prefix("x")
FRAME = X.assign(y=X.x0 * X.x1)
TREE = DecisionTreeRegressor(max_depth=6, random_state=0).fit(X[:2000], FRAME.y[:2000])


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch, _fresh_start):
    monkeypatch.setattr(source, "PART_CELLS", 75_000)
    monkeypatch.setattr("cliqueml._stream.sample.SAMPLE_ROWS", 500)


@pytest.fixture
def counted():
    """Give the URL of a store that adds up the bytes read from it, and those counts."""
    fsspec = needs("fsspec")
    local = needs("fsspec.implementations.local")
    counts = []

    class Counting(local.LocalFileSystem):
        protocol = "counted"
        cachable = False

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("counted://"))

        def _open(self, *arguments, **options):
            file = super()._open(*arguments, **options)
            read = file.f.read
            file.read = lambda size=-1: (data := read(size), counts.append(len(data)))[0]
            return file

    fsspec.register_implementation("counted", Counting, clobber=True)
    return f"counted://{Path('in.parquet').resolve().as_posix()}", counts


def stream(rows="in.parquet", model=TREE, **options):
    options = {"target": "y", "n_grid": 3, "n_jobs": 1, "reference": X[:300]} | options
    return pd.read_parquet(cq.explain_dataset(model, rows, "out", **options))


@pytest.mark.parametrize("row_group_size", [30_000, 60_000])
@pytest.mark.parametrize(("reference", "passes"), [(X[:300], 1), (None, 2)], ids=["given", "none"])
def test_the_source_is_read_once_with_a_reference_and_twice_without(
    counted, row_group_size, reference, passes, monkeypatch
):
    monkeypatch.setattr("cliqueml._stream.reader._REMOTE_BUFFER", 2**12)
    FRAME.to_parquet(
        "in.parquet", row_group_size=row_group_size, data_page_size=2**12, use_dictionary=False
    )
    url, counts = counted
    size = Path("in.parquet").stat().st_size
    for _ in ("run", "rerun"):
        counts.clear()
        assert len(stream(url, reference=reference)) == len(X)
        assert passes - 0.1 < sum(counts) / size < passes + 0.2  # Footers and the first row.
    assert len(list(Path("out").glob("part-*"))) == 8


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_one_pass_gives_the_values_and_the_sample_of_the_whole_table(n_jobs):
    FRAME[:30_000].to_parquet("in.parquet")
    result = stream(n_jobs=n_jobs)
    whole = cq.explain_fitted(TREE, FRAME[:30_000], "y", n_grid=3, reference=X[:300])
    np.testing.assert_array_equal(result[list(X)], whole.values)
    sample = cq.load("out/_sample.clique")
    rows = sample.data.index
    assert len(rows) == 500
    np.testing.assert_array_equal(sample.data, X.loc[rows])
    np.testing.assert_array_equal(sample.target, FRAME.y[rows])
    np.testing.assert_array_equal(sample.values, whole.values[rows])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_first_row_of_gaps_misleads_no_plan(library):
    rows, y = mixed(200)
    rows.loc[0, ["size", "maybe", "town", "when"]] = None
    rows = rows.astype({"town": "category"})
    model = encoded(DecisionTreeRegressor(random_state=0)).fit(rows, y)
    rows.assign(y=y).to_parquet("in.parquet")
    reference = rows if library == "pandas" else needs("polars").from_pandas(rows)
    expected = cq.explain_fitted(model, rows, y, n_grid=3, reference=reference)
    assert_close(stream(model=model, reference=reference)[list(rows)], expected.values)


def test_a_function_learns_its_classes_from_across_a_sorted_source():
    rows = X[:900].assign(y=np.digitize(X.x0[:900], [-0.5, 0.5]) * 10).sort_values("y")
    fitted = LogisticRegression().fit(rows[list(X)], rows.y)
    rows.to_parquet("in.parquet", row_group_size=100)
    result = stream(model=lambda batch: fitted.predict_proba(batch))
    expected = cq.explain_fitted(fitted, rows, "y", n_grid=3, reference=X[:300])
    assert_close(result[list(X)], expected.values)


def test_a_source_that_changed_but_kept_its_size_and_footer_is_refused():
    FRAME[:9000].to_parquet("in.parquet", compression=None, use_dictionary=False)
    stream()
    data = Path("in.parquet").read_bytes()
    Path("in.parquet").write_bytes(data.replace(X.x3[4000].tobytes(), np.float64(0.5).tobytes()))
    with pytest.raises(ValueError, match="different source"):
        stream()


@pytest.mark.parametrize("name", ["part-00000001.parquet", "_totals/part-00000001.npz"])
def test_a_zeroed_block_is_found_and_its_part_redone(name):
    FRAME[:22_500].to_parquet("in.parquet")
    first = stream()
    summary = Path("out/_summary.csv").read_bytes()
    file = Path("out", name)
    good = file.read_bytes()
    other = Path("out/part-00000000.parquet").stat().st_mtime_ns
    for start in (0, 8192, len(good) - 4096):
        damaged = good[:start] + bytes(4096) + good[start + 4096 :]
        file.write_bytes(damaged)
        pd.testing.assert_frame_equal(stream(), first)
        assert file.read_bytes() != damaged
        assert Path("out/_summary.csv").read_bytes() == summary
    assert Path("out/part-00000000.parquet").stat().st_mtime_ns == other


@pytest.mark.parametrize(
    ("grid", "reference"),
    [("permutation", None), ("permutation", X[:300]), ("conditional", X[:300])],
    ids=["permutation", "permutation-reference", "conditional"],
)
def test_the_sample_draws_what_its_rows_drew_in_the_parts(grid, reference):
    FRAME[:9000].to_parquet("in.parquet", row_group_size=2000)
    result = stream(grid=grid, reference=reference)
    sample = cq.load("out/_sample.clique")
    rows = sample.data.index
    assert len(rows) == 500
    assert_close(sample.values, result.loc[rows, list(X)])
    assert_close(sample.effects, pd.read_parquet("out/_effects").loc[rows, list(X)])


def test_a_feature_named_as_a_formula_stays_text_in_the_summary():
    X[:50].set_axis(["=1+1", "a\rb", *X.columns[2:]], axis=1).to_parquet("in.parquet")
    cq.explain_dataset(lambda rows: rows.to_numpy()[:, :2].sum(axis=1), "in.parquet", "out")
    summary = pd.read_csv("out/_summary.csv", index_col=0)
    assert len(summary) == 9
    assert set(summary.index[:2]) == {"'=1+1", "a\rb"}
