import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import cliqueml as cq
from tests.samples import mixed, needs, rise

NAMES = ["$a$b$", "</script><b>", "=SUM(A1)", "long name " * 12]
PLOTS = {
    "ranking": lambda exp, **kw: cq.plot.ranking(exp, **kw),
    "beeswarm": lambda exp, **kw: cq.plot.beeswarm(exp, **kw),
    "scatter": lambda exp, **kw: cq.plot.scatter(exp, 0, **kw),
    "box": lambda exp, **kw: cq.plot.box(exp, 0, **kw),
    "row": lambda exp, **kw: cq.plot.row(exp, 3, **kw),
    "heatmap": lambda exp, **kw: cq.plot.heatmap(exp, by=np.arange(len(exp)) % 3, **kw),
    "region_map": lambda exp, **kw: cq.plot.region_map(exp, **kw),
    "pixels": lambda exp, **kw: cq.plot.pixels(exp, **kw),
    "embedding": lambda exp, **kw: cq.plot.embedding(exp, 0, **kw),
}
pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "error::RuntimeWarning", "ignore::cliqueml.CliqueWarning"
)


@pytest.fixture(autouse=True)
def _never_shown(monkeypatch):
    monkeypatch.setattr(plt, "show", lambda: pytest.fail("a plot called show"))
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def exp():
    X, y = cq.datasets.interaction()
    return cq.explain("forest", X.set_axis(NAMES, axis=1), y, cv="oob", repeats=2)


def texts(ax):
    ax.figure.canvas.draw()
    return [artist.get_text().replace("\n", " ") for artist in ax.figure.findobj(plt.Text)]


@pytest.mark.parametrize("name", PLOTS)
def test_each_plot_uses_its_axes_labels_the_loss_and_changes_nothing(exp, name):
    _, ax = plt.subplots()
    data, style = exp.data.copy(), dict(plt.rcParams)
    assert PLOTS[name](exp, ax=ax) is ax
    assert len(plt.get_fignums()) == 1
    assert any("typical error" in text for text in texts(PLOTS[name](exp)))
    pd.testing.assert_frame_equal(exp.data, data)
    assert dict(plt.rcParams) == style


def test_names_are_shown_literally(exp):
    assert {r"\$a\$b\$", *(name.strip() for name in NAMES[1:])} <= set(texts(cq.plot.ranking(exp)))


def test_the_marks_are_the_values(exp):
    loss = exp.baseline_loss
    sizes = rise(loss[:, None], exp.values)
    bars = [bar.get_width() for bar in cq.plot.ranking(exp).patches]
    assert bars == pytest.approx(list(rise(loss.mean(), exp.summary()["mean"])))
    bars = [bar.get_width() for bar in cq.plot.row(exp, 5).patches]
    assert bars == list(rise(loss[5], exp.top(5).importance))
    ax = cq.plot.scatter(exp, 0)
    drawn = {tuple(point) for point in ax.collections[0].get_offsets().tolist()}
    assert drawn == set(zip(exp.data.iloc[:, 0], sizes[:, 0], strict=True))
    assert exp.regions(0).rule[0] in texts(ax)
    np.testing.assert_array_equal(
        cq.plot.pixels(exp, row=2).images[0].get_array()[1:], sizes[2].reshape(2, 2)
    )
    assert cq.plot.heatmap(exp).images[0].get_array().shape == (4, 4)
    side = np.arange(400) < 100
    tiles = cq.plot.heatmap(exp, by=side).images[0].get_array()
    assert sorted(tiles[:, 1]) == pytest.approx(
        sorted(rise(loss[side].mean(), exp.values[side].mean(axis=0)))
    )


def test_every_kind_of_column_can_be_drawn():
    X, y = mixed(200)
    folds = cq.cross_fit("linear", X, y > np.median(y), cv=[(range(100), range(100, 200))])
    exp = cq.explain(folds, X, y > np.median(y))
    for name, other in zip(X, np.roll(list(X), 1), strict=True):
        assert name in texts(cq.plot.scatter(exp, name, color=other))
        assert f"{name} by {other}" in texts(cq.plot.box(exp, name, by=other))
        assert "Probability of class True" in texts(cq.plot.curves(cq.curves(folds, X, name)))
        plt.close("all")
    assert "No region was confirmed." in texts(cq.plot.region_map(exp[150:]))
    assert "count" in texts(cq.plot.embedding(exp, "flag", coordinates=["size", "count"]))
    low, high = exp.to_frame("effects").flag.groupby(X.flag).mean().sort_values().index
    assert f"flag (low: {low}, high: {high})" in texts(cq.plot.beeswarm(exp))


@pytest.mark.parametrize(
    ("shape", "remark"), [((200, 1024), "of 1,024 features"), ((50_000, 4), "of 50,000 rows")]
)
def test_large_results_draw_a_labelled_part(shape, remark):
    X = np.random.default_rng(0).random(shape)
    exp = cq.explain_fitted(
        DecisionTreeRegressor(max_depth=6).fit(X[:200], X[:200, 0] * X[:200, 1]), X
    )
    ax = cq.plot.beeswarm(exp)
    assert any(remark in text for text in texts(ax))
    assert len(ax.get_yticks()) <= 12
    assert len(ax.collections[0].get_offsets()) <= 1500


def test_curves_of_several_classes_have_a_legend():
    X, y = mixed(200)
    labels = pd.qcut(y, 3, labels=list("abc"))
    result = cq.curves(cq.cross_fit("linear", X, labels), X, "count")
    assert {"a", "b", "c"} <= set(texts(cq.plot.curves(result)))
    np.testing.assert_array_equal(
        cq.plot.curves(result, output="c", ice=False).lines[0].get_ydata(), result.pdp[2]
    )


@pytest.mark.filterwarnings("ignore")
def test_phate_gives_an_embedding(exp):
    needs("phate")
    assert "PHATE 1" in texts(cq.plot.embedding(exp[:120], 0, coordinates="phate"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda exp: cq.plot.ranking(exp.values), "Pass an Explanation"),
        (lambda exp: cq.plot.ranking(exp[[]]), "no rows"),
        (lambda exp: cq.plot.scatter(exp, "nope"), "not an explained feature"),
        (lambda exp: cq.plot.pixels(exp, shape=(3, 3)), "shape="),
        (lambda exp: cq.plot.heatmap(exp, by=NAMES[0]), "Bin it"),
        (lambda exp: cq.plot.embedding(exp, 0, coordinates=np.zeros((400, 3))), "shape"),
        (lambda exp: cq.plot.curves(exp), "cliqueml.curves"),
    ],
)
def test_bad_arguments_are_named(exp, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(exp)


@pytest.mark.filterwarnings("error:Glyph")
def test_a_name_gets_any_installed_font_that_has_its_letters():
    X, y = cq.datasets.interaction(60)
    name = "\N{HIRAGANA LETTER NO}"  # Of matplotlib's own fonts, only STIX has it.
    exp = cq.explain("linear", X.rename(columns={"v1": name}), y)
    for ax in (cq.plot.ranking(exp), cq.plot.effects(exp, name), cq.plot.row(exp, 0)):
        ax.figure.canvas.draw()


def test_a_row_s_position_and_label_are_told_apart():
    X, y = cq.datasets.interaction(60)
    exp = cq.explain("linear", X[::-1], y[::-1])
    assert cq.plot.row(exp, 5).get_title("left").startswith("Row at position 5, labelled 54")


def test_the_ranking_of_effects_gives_their_mean_size():
    rows, y = cq.datasets.interaction()
    weights = np.linspace(0.1, 2, len(y))
    exp = cq.explain_fitted(lambda rows: 3 * rows.v4 - rows.v1, rows, y, sample_weight=weights)
    ax = cq.plot.ranking(exp, k=2, what="effects")
    assert [label.get_text() for label in ax.get_yticklabels()] == ["v4", "v1"]
    sizes = np.average(np.abs(exp.effects), axis=0, weights=weights)[[3, 0]]
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(sizes)


def test_durations_are_drawn_in_their_own_units():
    X = pd.DataFrame({"wait": pd.to_timedelta(np.arange(30), "D")})

    def model(rows):
        return rows.wait.dt.days

    effects = cq.plot.effects(cq.explain_fitted(model, X), "wait")
    for ax in (effects, cq.plot.curves(cq.curves(model, X, "wait"))):
        ticks = {tick.get_text(): tick.get_position()[0] for tick in ax.get_xticklabels()}
        assert ticks["10 days"] == 10 * 86_400


def test_large_ticks_have_commas():
    X, y = cq.datasets.interaction(100)
    assert "100,000" in texts(cq.plot.effects(cq.explain("linear", X * 1e5, y), "v1"))
