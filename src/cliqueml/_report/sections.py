"""What the report's sections show, as plain data for the template."""

from typing import Any

import numpy as np
import pandas as pd

from cliqueml._analysis.regions import Region
from cliqueml._report import charts
from cliqueml._report.opening import share
from cliqueml._result import errors, evidence, pushes, words
from cliqueml._result.contents import Contents
from cliqueml._result.directions import direction_table
from cliqueml._result.figures import cell_text
from cliqueml._result.findings import pair_findings
from cliqueml._typing import Array

_PUSHES = 6
_REGIONS = 12
_PAIRS = 15
_DIRECTIONS = {"up": "↑ raises", "down": "↓ lowers", "mixed": "mixed", "none": "", None: ""}
_PAIR_DIRECTIONS = _DIRECTIONS | {"up": "↑ boost", "down": "↓ damp"}


def ranking(
    contents: Contents, summary: pd.DataFrame, tests: pd.DataFrame | None
) -> dict[str, Any]:
    """Give each line's size as a share of the model's error, where there is one."""
    is_relative = bool(summary.relative.notna().all())
    sizes = summary[["mean", "ci_low", "ci_high"]].to_numpy()
    if is_relative:
        rows = contents.scored
        loss = np.average(contents.baseline_loss[rows], weights=contents.design.weights[rows])
        sizes = sizes / loss
        figures = [
            (f"{'+' * bool(a > 0)}{share(a)}", f"{share(b)} to {share(c)}") for a, b, c in sizes
        ]
    else:
        figures = words.summary_figures(summary)
    selected = set() if tests is None else set(tests.index[tests.selected])
    doubtful = set(evidence.doubtful(contents))
    names = _PAIR_DIRECTIONS if contents.are_pairs else _DIRECTIONS
    lines = [
        {
            "name": contents.title(contents.position(name)),
            "sizes": sizes[k],
            "figure": figures[k][0],
            "interval": figures[k][1],
            "direction": names[direction] if direction in names else f"↑ if {cell_text(direction)}",
            "real": "no" if name not in selected else "in doubt" if name in doubtful else "yes",
        }
        for k, (name, direction) in enumerate(summary.get("direction", pd.Series()).items())
    ]
    return {
        "lines": lines,
        "scale": charts.Scale(sizes),
        "is_relative": is_relative,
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
            "bars": _sides(region.inside, region.mean_inside, region.mean_outside),
        }
        for region in regions[:_REGIONS]
    ]


def failure_cards(contents: Contents, failures: list[errors.Failure]) -> list[dict[str, Any]]:
    return [
        {
            "sentence": f"{errors.sentence(contents, one, 'error')}.",
            "interval": one.interval,
            "bars": _sides(one.slice.inside, one.loss_inside, one.loss_outside),
        }
        for one in failures
    ]


def pair_section(contents: Contents) -> dict[str, Any] | None:
    if skipped := words.skipped_pairs(contents.settings):
        return {"sentences": [str(words.reworded(skipped))], "ranking": None}
    pairs = contents.pairs
    if pairs is None:
        return None
    directions = direction_table(pairs, pairs.scored).direction
    summary = pairs.ranking.head(_PAIRS).assign(direction=directions)
    return {
        "sentences": pair_findings(pairs),
        "ranking": ranking(pairs, summary, evidence.usual_tests(pairs)),
    }


def _more(contents: Contents, region: Region) -> str:
    """Give what a region's full sentence adds to its short one."""
    text = pushes.region_sentence(contents, region).removeprefix(region.sentence)[2:]
    return f"{text[0].upper()}{text[1:]}." if text else ""


def _sides(inside: Array, there: float, elsewhere: float) -> list[dict[str, Any]]:
    first = (f"There ({inside.sum():,} rows)", there)
    second = (f"Elsewhere ({(~inside).sum():,} rows)", elsewhere)
    return charts.bars([first, second])
