"""What the report's sections show, as plain data for the template."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from cliqueml._analysis.regions import Region, format_ratio
from cliqueml._report import charts
from cliqueml._result import errors, evidence, pushes, words
from cliqueml._result.contents import Contents
from cliqueml._result.directions import direction_table
from cliqueml._result.figures import cell_text
from cliqueml._result.sizes import measure_of, rises, size_table
from cliqueml._typing import Array

_PUSHES = 6
_REGIONS = 12
_PAIRS = 15
_DIRECTIONS = {"up": "↑ raises", "down": "↓ lowers", "mixed": "mixed", "none": "", None: ""}
_PAIR_DIRECTIONS = _DIRECTIONS | {"up": "↑ boost", "down": "↓ damp"}


def ranking(
    contents: Contents, summary: pd.DataFrame, tests: pd.DataFrame | None
) -> dict[str, Any]:
    sizes = rises(contents, summary.index, contents.scored)
    figures = size_table(contents, summary.index, contents.scored).to_dict("records")
    labelled = contents.settings["labelled"]
    selected = set() if tests is None else set(tests.index[tests.selected])
    doubtful = set(evidence.doubtful(contents))
    names = _PAIR_DIRECTIONS if contents.are_pairs else _DIRECTIONS
    lines = [
        {
            "name": contents.title(contents.position(name)),
            "sizes": sizes[k],
            "figure": figures[k]["rise" if labelled else "change"],
            "interval": figures[k].get("95% interval", ""),
            "direction": names[direction] if direction in names else f"↑ if {cell_text(direction)}",
            "real": "no" if name not in selected else "in doubt" if name in doubtful else "yes",
        }
        for k, (name, direction) in enumerate(summary.get("direction", pd.Series()).items())
    ]
    return {
        "lines": lines,
        "scale": charts.Scale(sizes),
        "heading": "Rise in error" if labelled else "Importance",
        "has_tests": tests is not None,
        "has_directions": contents.effects is not None and contents.settings["output"] is not None,
    }


def push_cards(contents: Contents) -> list[dict[str, Any]]:
    """With several classes, the directions are in each class's card instead."""
    if contents.effects is None or contents.settings["output"] is None:
        return []
    cards = []
    for name in contents.ranking.index[:_PUSHES]:
        f = contents.position(name)
        if text := pushes.push(contents, f, contents.scored):
            title = contents.title(f)
            chart = charts.effect_chart(contents, f)
            cards.append({"name": title, "sentence": f"{title}: {text}.", "chart": chart})
    return cards


def region_cards(contents: Contents, regions: list[Region]) -> list[dict[str, Any]]:
    return [
        {
            "region": region,
            "name": contents.title(contents.position(region.feature)),
            "short": f"{region.sentence}.",
            "more": _more(contents, region),
            "bars": _region_bars(region),
        }
        for region in regions[:_REGIONS]
    ]


def failure_cards(contents: Contents, failures: list[errors.Failure]) -> list[dict[str, Any]]:
    measure = measure_of(contents.settings)
    cards = []
    for one in failures:
        losses = [one.loss_inside, one.loss_outside]
        bars = _sides(one.slice.inside, map(measure.size, losses), map(measure.text, losses))
        texts = {"title": errors.headline(contents, one), "advice": errors.advice(contents, one)}
        cards.append({"sentence": f"{errors.sentence(contents, one)}.", "bars": bars, **texts})
    return cards


def pair_section(contents: Contents) -> dict[str, Any] | None:
    if skipped := words.skipped_pairs(contents.settings):
        return {"sentences": [str(words.reworded(skipped))], "ranking": None}
    pairs = contents.pairs
    if pairs is None:
        return None
    directions = direction_table(pairs, pairs.scored).direction
    summary = pairs.ranking.head(_PAIRS).assign(direction=directions)
    return {
        "sentences": pushes.pair_findings(contents),
        "ranking": ranking(pairs, summary, evidence.usual_tests(pairs)),
    }


def _more(contents: Contents, region: Region) -> str:
    """Give what a region's full sentence adds to its short one."""
    text = pushes.region_sentence(contents, region).removeprefix(region.sentence)[2:]
    return f"{text[0].upper()}{text[1:]}." if text else ""


def _region_bars(region: Region) -> list[dict[str, Any]]:
    texts = [format_ratio(region.ratio), "1×"] if region.mean_outside else ["all", "none"]
    return _sides(region.inside, [region.mean_inside, region.mean_outside], texts)


def _sides(inside: Array, sizes: Iterable[float], texts: Iterable[str]) -> list[dict[str, Any]]:
    labels = [f"There ({inside.sum():,} rows)", f"Elsewhere ({(~inside).sum():,} rows)"]
    return charts.bars(list(zip(labels, sizes, strict=True)), list(texts))
