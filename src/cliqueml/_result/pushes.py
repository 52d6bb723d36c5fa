"""Which way a result's features push, and which work together, in words."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._analysis.contrasts import format_ratio
from cliqueml._analysis.directions import Direction
from cliqueml._analysis.regions import Region
from cliqueml._method.tasks import ANOMALY
from cliqueml._result import evidence
from cliqueml._result.contents import Contents
from cliqueml._result.directions import by_output
from cliqueml._result.figures import cell_text, joined, number, percent, told_apart, with_unit
from cliqueml._result.sizes import measure_of
from cliqueml._typing import Array, Settings

_CLASSES_IN_SENTENCE = 2
_MOST_PAIRS = 5
#: A rule's figures come from the rows that did not choose it.
CHECKING_ROWS = "the half of the rows kept to check this"
_ONLY_IN_CHANCE = (
    "; this holds for the chance, which hardly moves near 0 or 1, but not clearly for the log-odds"
)


def output_name(contents: Contents, k: int | None = None) -> str:
    """Name what the effects move, such as "the chance of sex = F". By default, for all rows."""
    settings = contents.settings
    outputs = settings["outputs"]
    label = settings["output"] if k is None else outputs[k]
    additive = settings.get("additive_scale", "output")
    if contents.against is not None:
        first, second = (output_name(following(contents, one)) for one in settings["output"])
        if additive == "log-odds":
            return f"{first} against {cell_text(outputs[contents.against])}"
        return f"{first} less {second}"
    if contents.task is ANOMALY:
        return f"{'the log of ' * (additive == 'log')}the anomaly score"
    if additive == "risk score":
        return "the model's risk score"
    if settings["scale"] == "survival":
        span = f"{number(outputs[0])} and {number(label)} {time_unit(contents)}"
        return f"the mean survival time (counted between {span})"
    if settings["scale"] == "prediction":
        if isinstance(label, float) and 0 < label < 1 and len(outputs) > 1:
            return f"the predicted {label:g} quantile"
        if isinstance(label, str):
            return f"the {'log of the ' * (additive == 'log')}predicted {label}"
        if additive == "log":
            return "the log of the prediction"
        return "the prediction" if len(outputs) == 1 else f"output {label}"
    target = contents.target
    name = target.name if isinstance(target, pd.Series) else None
    if label is None:
        subject = "the row's own class" if settings["labelled"] else "the predicted class"
    elif not contents.task.has_classes:
        subject = label if isinstance(label, str) else f"label {label}"
    elif name is None:
        subject = f"class {cell_text(label)}"
    else:
        subject = f"{name} = {cell_text(label)}"
    lead = {"probability": "the chance of", "margin": "the score for", "label": "the vote for"}
    return f"{lead[settings['scale']] if additive == 'output' else f'the {additive} of'} {subject}"


def following(contents: Contents, output: Any) -> Contents:
    """Give the same result with another followed output, to name that."""
    settings = contents.settings.copy()
    settings["output"] = output
    return replace(contents, settings=settings)


def time_name(contents: Contents) -> str:
    column = next(iter(pd.DataFrame(contents.target)), None)
    return column if isinstance(column, str) else "time"


def time_unit(contents: Contents) -> str:
    """Give the stated unit of survival time, or else any that its column's name holds."""
    time = time_name(contents)
    unit = re.search(r"(?<![a-z])(hour|day|week|month|year)s(?![a-z])", time.lower())
    return contents.settings.get("unit", unit[0] if unit else f"units of {time}")


def prediction_name(contents: Contents, k: int | None = None) -> str:
    """Name the prediction itself. The effects may be on another scale."""
    return output_name(without_link(contents), k)


def without_link(contents: Contents) -> Contents:
    """Give the same result as if it were on the response scale, to word a prediction or a miss."""
    settings = contents.settings.copy()
    settings["additive_scale"] = "output"
    return replace(contents, settings=settings)


def is_in_points(contents: Contents) -> bool:
    has_link = contents.settings.get("additive_scale", "output") != "output"
    return not has_link and contents.settings["scale"] in ("probability", "label")


def effect_unit(contents: Contents) -> str:
    """Give the unit of the effects. On a link scale, they have none."""
    if is_in_points(contents):
        return "points"
    if contents.settings.get("additive_scale", "output") != "output":
        return ""
    if contents.settings["scale"] == "survival":
        return time_unit(contents).removesuffix(f" of {time_name(contents)}")
    return contents.settings.get("unit", "")


def amount(contents: Contents, change: float) -> str:
    """Write the size of a change in the prediction's own units."""
    if not is_in_points(contents):
        return with_unit(number(abs(change)), effect_unit(contents))
    points = f"{float(f'{100 * abs(change):.2g}'):g}"
    return f"{points} point{'s' * (points != '1')}"


def signed_amount(contents: Contents, change: float) -> str:
    sign = "+" if change > 0 else "\N{MINUS SIGN}"
    return "0" if change == 0 else sign + amount(contents, change)


def prediction_text(contents: Contents, value: float) -> str:
    """Write a prediction itself, on the response scale."""
    plain = without_link(contents)
    return percent(value) if is_in_points(plain) else with_unit(number(value), effect_unit(plain))


def with_class_weights(settings: Settings) -> str:
    """Give what follows a mean over rows, which the plain mean would not bear out."""
    return ", with the class weights" * bool(settings.get("class_weight"))


def weighting(by_row: bool, by_class: bool) -> str:
    """Give the sentences, each after a space, that say how a result's rows count."""
    rows = " Rows count by their weights."
    classes = " The classes are weighted, so rows of some classes count for more."
    return rows * by_row + classes * by_class


def _clause(contents: Contents, direction: Direction, k: int) -> str:
    """Only a number that the model gave for these very rows is worded as a what-if."""
    output = output_name(contents, k)
    if direction.kind == "mixed":
        return f"its direction is mixed: it can raise or lower {output}"
    sign = -1 if direction.kind == "down" else 1
    if direction.kind == "level" and direction.change:
        sign = np.sign(direction.change)
    if not sign * direction.change > 0:
        return _tendency(contents, direction, output)
    are_levels = direction.kind == "level" and not pd.isna(direction.end)
    start, end = told_apart(direction.start, direction.end, are_levels)
    outcome = (
        f"{'raises' if sign > 0 else 'lowers'} {output} by {amount(contents, direction.change)}"
    )
    if contents.settings["output"] is not None:
        outcome += with_class_weights(contents.settings)
    if direction.kind == "level" or (start, end) == ("0", "1"):
        return f"being {end} rather than {start} {outcome}"
    return f"going from {start} to {end} {outcome}"


def _tendency(contents: Contents, direction: Direction, output: str) -> str:
    if direction.kind == "level":
        return f"its effect on {output} is highest in the rows where it is {cell_text(direction.label)}"
    than = " than similar rows" * (contents.centres is not None)
    side = "higher" if direction.kind == "up" else "lower"
    return f"its effect on {output} is {side} in rows with a higher value{than}"


def _pair_clause(contents: Contents, f: int, k: int, direction: Direction) -> str:
    output = output_name(contents, k)
    if direction.kind == "mixed":
        return f"each changes what the other does to {output}"
    first, second = contents.names[f]
    size = f"{amount(contents, direction.change)} {'more' if direction.change > 0 else 'less'}"
    return (
        f"comparing rows where {first} is {direction.start[1]} with those where it is "
        f"{direction.start[0]}, the pair adds {size} to {output} if {second} is "
        f"{direction.end[1]} than if it is {direction.end[0]}"
    )


def pair_findings(contents: Contents) -> list[str]:
    """Describe a result's clear pairs, and square them with its regions and its leading pairs."""
    pairs = contents.pairs
    assert pairs is not None
    clear = evidence.clear_pairs(pairs)
    sentences = []
    for (first, second), copies in list(clear.items())[:_MOST_PAIRS]:
        how = push(pairs, pairs.position((first, second)), pairs.scored)
        others = f" {_titles(pairs, copies)} may tell the same story." if copies else ""
        sentences.append(f"{first} and {second} work together: {how}.{others}")
    sentences = sentences or [_no_pair(contents, pairs)]
    told = [*clear, *(copy for copies in clear.values() for copy in copies)]
    leaders = pairs.ranking.head(3)
    if unsure := [name for name in leaders.index[leaders.ci_low > 0] if name not in told]:
        sentences.append(
            f"The model {'also ' * bool(clear)}leans on {_titles(pairs, unsure)}, but the test "
            "cannot tell that from the features' own effects."
        )
    return sentences


def _titles(pairs: Contents, names: Iterable[Hashable]) -> str:
    return joined(pairs.title(pairs.position(name)) for name in names)


def _no_pair(contents: Contents, pairs: Contents) -> str:
    regions = contents.regions()
    if not regions:
        return "No pair of features clearly works together."
    scale = pairs.settings["additive_scale"]
    beyond_chance = [region for region in regions if not region.only_in_chance]
    is_on_one_scale = scale == "log-odds" and contents.settings["labelled"] and beyond_chance
    if scale != "output" and not is_on_one_scale:
        return (
            f"No pair of features clearly works together in {output_name(pairs)}. The regions "
            f"are in {output_name(contents)}, and can arise without one."
        )
    region, *_ = beyond_chance or regions
    hint = f"{region.feature} × {region.rule.conditions[0].column}"
    return f"The regions point to {hint}, but no pair listed passes the stricter test of pairs."


def push(contents: Contents, f: int, rows: Array) -> str | None:
    """Say which way a feature pushes these rows and how far, or None if it does not."""
    if contents.effects is None:
        return None
    found = {k: one for k, one in by_output(contents, f, rows).items() if one.kind != "none"}
    if not found:
        return None
    rows_of = "in rows of class" if contents.settings["labelled"] else "in rows predicted as"
    if contents.are_pairs:
        k, direction = next(iter(found.items()))
        clause = _pair_clause(contents, f, k, direction)
        if contents.settings["output"] is not None:
            return clause
        return f"{rows_of} {cell_text(contents.settings['outputs'][k])}, {clause}"
    if len(contents.columns[contents.names[f]]) > 1:
        weights = contents.design.weights[rows]
        size = amount(contents, np.average(np.abs(contents.effects[rows, f]), weights=weights))
        return f"its columns together move {output_name(contents)} by {size} on average"
    if contents.settings["output"] is not None:
        return next(_clause(contents, one, k) for k, one in found.items())
    clear = [(k, one) for k, one in found.items() if one.kind != "mixed"]
    clauses = [
        f"{rows_of} {cell_text(contents.settings['outputs'][k])}, {_clause(contents, one, k)}"
        for k, one in clear[:_CLASSES_IN_SENTENCE]
    ]
    return "; ".join(clauses) or "its direction is mixed within every class"


def region_ratios(contents: Contents, region: Region) -> list[str]:
    """Write a region's ratio and the ends of its interval, on the scale of printed sizes."""
    measure = measure_of(contents.settings)
    return [format_ratio(measure.ratio(ratio)) for ratio in (region.ratio, *region.interval)]


def region_headline(contents: Contents, region: Region) -> str:
    how = "only" if np.isinf(region.ratio) else f"{region_ratios(contents, region)[0]} more"
    return f"{region.feature} matters {how} where {region.rule}"


def region_sentence(contents: Contents, region: Region) -> str:
    f = contents.position(region.feature)
    there = push(contents, f, contents.scored[region.inside])
    sentence = region_headline(contents, region) + f"; there, {there}" * (there is not None)
    return sentence + _ONLY_IN_CHANCE * region.only_in_chance


def feature_sentences(contents: Contents, names: pd.Index) -> list[str]:
    """Give a sentence for each of these features that pushes at all."""
    pushes = [(f, push(contents, f, contents.scored)) for f in map(contents.position, names)]
    return [f"{contents.title(f)}: {text}." for f, text in pushes if text]
