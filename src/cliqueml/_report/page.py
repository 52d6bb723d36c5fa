"""Fill in the report's template. Summaries are plain HTML; only the explorer needs a script."""

from importlib import resources
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from cliqueml._analysis.regions import Region, format_ratio
from cliqueml._report.rows import row_data
from cliqueml._result import figures, pushes, words
from cliqueml._result.contents import Contents
from cliqueml._result.explanation import Explanation

_RANKED = 200
_RANKED_OPEN = 12
_REGIONS = 12
_CLASSES = 30
_CLASS_FEATURES = 15
#: Without rows, a smaller class is left out, since its mean would give its rows away.
_FEWEST_IN_CLASS = 5


class _Scale:
    """Places values along a strip, in per cent, with zero in view."""

    def __init__(self, values: Any) -> None:
        self.low = min(0.0, np.nanmin(values))
        self.high = max(0.0, np.nanmax(values))

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low or 1), 2)

    def span(self, a: float, b: float) -> str:
        if np.isnan([a, b]).any():
            return "display:none"
        return f"left:{self.at(min(a, b))}%;width:{abs(self.at(b) - self.at(a)):.2f}%"


def _box(contents: Contents, region: Region) -> dict[str, Any]:
    values = contents.scored_values[:, contents.position(region.feature)]
    weights = contents.design.weights[contents.scored]
    sides: list[dict[str, Any]] = [
        {
            "label": label,
            "n": int(rows.sum()),
            "q": np.quantile(
                values[rows],
                [0.05, 0.25, 0.5, 0.75, 0.95],
                weights=weights[rows],
                method="inverted_cdf",
            ),
        }
        for label, rows in ((str(region.rule), region.inside), ("Elsewhere", ~region.inside))
    ]
    scale = _Scale([side["q"] for side in sides])
    *medians, low, high = figures.numbers(
        [*(side["q"][2] for side in sides), scale.low, scale.high]
    )
    for side, median in zip(sides, medians, strict=True):
        side["median"] = median
    return {
        "region": region,
        "sentence": pushes.region_sentence(contents, region),
        "sides": sides,
        "scale": scale,
        "ends": (low, high),
    }


def _by_class(explanation: Explanation, include_rows: bool) -> dict[str, Any] | None:
    contents = explanation._contents
    if not contents.task.has_classes or not isinstance(contents.target, pd.Series):
        return None
    labels = contents.target.iloc[contents.scored]
    weights = contents.design.weights[contents.scored]
    counts = labels[weights > 0].value_counts()
    counts = counts[counts >= (1 if include_rows else _FEWEST_IN_CLASS)]
    shown = counts.head(_CLASSES).sort_index()
    if not len(shown):
        return None
    masks = [(labels == label).to_numpy(bool) for label in shown.index]
    means = np.array([np.average(contents.scored_values[rows], 0, weights[rows]) for rows in masks])
    top = np.argsort(-means.max(axis=0), kind="stable")[:_CLASS_FEATURES]
    reach = np.abs(means[:, top]).max() or 1
    lines = [(contents.names[f], [(value, value / reach) for value in means[:, f]]) for f in top]
    return {"counts": shown, "lines": lines, "n_left_out": labels.nunique() - len(shown)}


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def render(explanation: Explanation, include_rows: bool) -> str:
    contents = explanation._contents
    summary = explanation.summary()
    ranked = summary.head(_RANKED)
    target = contents.target
    regions = words.by_effect(contents.regions())
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(ratio=format_ratio, count="{:,}".format)
    rows = None
    plotly = None
    if include_rows:
        from plotly.offline import get_plotlyjs

        rows = row_data(contents, list(ranked.index))
        plotly = get_plotlyjs()
    return environment.from_string(_asset("report.html")).render(
        target=target.name if isinstance(target, pd.Series) else None,
        run=words.run_sentence(contents),
        score=words.score_sentence(contents.settings),
        leaders=words.leaders_sentence(summary),
        loss=words.loss_label(contents.settings),
        notes=words.shown_notes(contents),
        ranked=list(ranked.itertuples()),
        figures=dict(zip(ranked.index, words.summary_figures(ranked), strict=True)),
        ranked_open=_RANKED_OPEN,
        ranking_scale=_Scale(ranked[["mean", "ci_low", "ci_high"]].to_numpy()),
        n_features=len(summary),
        n_rows=len(contents.scored),
        why_no_regions=contents.why_no_regions(),
        n_regions=len(regions),
        boxes=[_box(contents, region) for region in regions[:_REGIONS]],
        classes=_by_class(explanation, include_rows),
        settings={
            k: v
            for k, v in contents.settings.items()
            if v not in (None, [])
            and k not in ("score", "loss_score", "classes", "outputs", "conditional")
        },
        rows=rows,
        plotly=plotly,
        style=_asset("report.css"),
        script=_asset("report.js"),
    )
