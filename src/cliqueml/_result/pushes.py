"""Which way a result's features push, in words."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._analysis.directions import Direction
from cliqueml._analysis.regions import Region, is_saturation
from cliqueml._result.contents import Contents
from cliqueml._result.directions import by_output, sampled
from cliqueml._result.figures import cell_text, number
from cliqueml._typing import Array

_CLASSES_IN_SENTENCE = 2
_SATURATION = "; this is no interaction, since elsewhere the chance is just nearer to 0 or 1"


def output_name(contents: Contents, k: int | None = None) -> str:
    """Name what the effects move, such as "the chance of sex = F". By default, for all rows."""
    settings = contents.settings
    outputs = settings["outputs"]
    label = settings["output"] if k is None else outputs[k]
    additive = settings.get("additive_scale", "output")
    if additive == "risk score":
        return "the model's risk score"
    if settings["scale"] == "survival":
        column = next(iter(pd.DataFrame(contents.target)), None)
        time = column if isinstance(column, str) else "time"
        unit = re.search(r"(?<![a-z])(hour|day|week|month|year)s(?![a-z])", time.lower())
        span = f"{number(label)} {unit[0] if unit else f'units of {time}'}"
        return f"the mean survival time within the first {span}"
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


def prediction_name(contents: Contents, k: int | None = None) -> str:
    """Name the prediction itself. The effects of pairs are on another scale."""
    if not contents.are_pairs:
        return output_name(contents, k)
    settings = contents.settings.copy()
    settings["additive_scale"] = "output"
    return output_name(replace(contents, settings=settings), k)


def is_in_points(contents: Contents) -> bool:
    has_link = contents.settings.get("additive_scale", "output") != "output"
    return not has_link and contents.settings["scale"] in ("probability", "label")


def amount(contents: Contents, change: float) -> str:
    """Write the size of a change in the prediction's own units."""
    if not is_in_points(contents):
        return number(abs(change))
    points = f"{float(f'{100 * abs(change):.2g}'):g}"
    return f"{points} point{'s' * (points != '1')}"


def signed_amount(contents: Contents, change: float) -> str:
    sign = "+" if change > 0 else "\N{MINUS SIGN}"
    return "0" if change == 0 else sign + amount(contents, change)


def _clause(contents: Contents, direction: Direction, k: int) -> str:
    output = output_name(contents, k)
    if direction.kind == "mixed":
        return f"its direction is mixed: it can raise or lower {output}"
    start, end = (_value_text(value) for value in (direction.start, direction.end))
    if isinstance(direction.start, float | np.floating) and direction.kind != "level":
        start, end = _told_apart(float(direction.start), float(direction.end))
    verb = "raises" if direction.change > 0 else "lowers"
    outcome = f"{verb} {output} by {amount(contents, direction.change)}"
    if direction.kind == "level":
        return f"being {end} rather than {start} {outcome}"
    if direction.against_similar:
        return f"among similar rows, being {end} higher {outcome}"
    if direction.quartiles:
        return f"going from its lower to its upper quartile ({start} to {end}) {outcome}"
    return f"going from {start} to {end} {outcome}"


def _pair_clause(contents: Contents, f: int, k: int, direction: Direction) -> str:
    output = output_name(contents, k)
    if direction.kind == "mixed":
        return f"each changes what the other does to {output}, in no single direction"
    first, second = contents.names[f]
    size = f"{amount(contents, direction.change)} {'more' if direction.change > 0 else 'less'}"
    return (
        f"going from {direction.start[0]} to {direction.start[1]} in {first} adds {size} to {output} "
        f"where {second} is {direction.end[1]} than where it is {direction.end[0]}"
    )


def pair_sentence(contents: Contents, f: int) -> str:
    first, second = contents.names[f]
    return f"{first} and {second} work together: {push(contents, f, contents.scored)}."


def _told_apart(start: float, end: float) -> tuple[str, str]:
    """Write two values with enough digits to show the step between them."""
    step = abs(end - start)
    if not 0 < step < max(abs(start), abs(end)) / 10:
        return number(start), number(end)
    decimals = max(0, 1 - int(np.floor(np.log10(step))))
    return f"{start:,.{decimals}f}", f"{end:,.{decimals}f}"


def _value_text(value: Any) -> str:
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = pd.Series([value]).iloc[0]
    return number(float(value)) if isinstance(value, float | np.floating) else cell_text(value)


def push(contents: Contents, f: int, rows: Array) -> str | None:
    """Say which way a feature pushes these rows and how far, or None if it does not."""
    if contents.effects is None:
        return None
    found = {k: one for k, one in by_output(contents, f, rows).items() if one.kind != "none"}
    if not found:
        return None
    if contents.are_pairs:
        return _pair_clause(contents, f, *next(iter(found.items())))
    if len(contents.columns[contents.names[f]]) > 1:
        weights = contents.design.weights[rows]
        size = amount(contents, np.average(np.abs(contents.effects[rows, f]), weights=weights))
        return f"its columns together move {output_name(contents)} by {size} on average"
    if contents.settings["output"] is not None:
        return next(_clause(contents, one, k) for k, one in found.items())
    clear = [(k, one) for k, one in found.items() if one.kind != "mixed"]
    clauses = [
        f"in class {cell_text(contents.settings['outputs'][k])}, {_clause(contents, one, k)}"
        for k, one in clear[:_CLASSES_IN_SENTENCE]
    ]
    return "; ".join(clauses) or "its direction is mixed within every class"


def region_sentence(contents: Contents, region: Region) -> str:
    f = contents.position(region.feature)
    there = push(contents, f, contents.scored[region.inside])
    sentence = region.sentence if there is None else f"{region.sentence}; there, {there}"
    return sentence + _SATURATION * _saturates(contents, f, region)


def _saturates(contents: Contents, f: int, region: Region) -> bool:
    first, *others = contents.columns[region.feature]
    is_binary = contents.task.has_classes and len(contents.settings["classes"] or []) == 2
    if not is_binary or contents.settings.get("scale") != "probability" or others:
        return False
    rows = sampled(contents, contents.scored)
    own = contents.deviation(f, rows) or contents.column(first, rows)
    inside = region.inside[np.searchsorted(contents.scored, rows)]
    effects = contents.matrix("effects")[rows, f]
    chances = contents.followed_prediction[rows]
    return is_saturation(effects, chances, own, inside, contents.design.weights[rows])


def feature_sentences(contents: Contents, names: pd.Index) -> list[str]:
    """Give a sentence for each of these features that pushes at all."""
    pushes = [(name, push(contents, contents.position(name), contents.scored)) for name in names]
    return [f"{name}: {text}." for name, text in pushes if text]
