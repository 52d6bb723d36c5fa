"""One row: its leading features, its prediction and its truth."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._answers.formatting import capitalised, cell_text, number, value_text
from cliqueml._answers.output_scale import prediction_scale
from cliqueml._answers.reasons.reasons import reasons
from cliqueml._answers.summary.means import weighted_median
from cliqueml._messages import check_choice, check_integer
from cliqueml._question.question import leading_class
from cliqueml._question.tasks import ANOMALY, SURVIVAL
from cliqueml._result.arguments import find_row
from cliqueml._result.result import Result

_MOST_UNUSUAL = 5


def top_features(result: Result, row: int, k: int, by: str) -> pd.DataFrame:
    """Give the table of `Explanation.top`."""
    i = find_row(result, row)
    check_choice("by", by, ["importance", "size", "effect"])
    key = result.matrix("effects" if by == "effect" else "values")[i]
    key = key if by == "importance" else np.abs(key)
    order = np.argsort(-key, kind="stable")[: check_integer("k", k, 1)]
    table = pd.DataFrame({"importance": result.values[i, order]}, result.names[order])
    if result.stderr is not None:
        table["stderr"] = result.stderr[i, order]
    cells = [
        tuple(result.series(column).iloc[i] for column in result.columns[name])
        for name in table.index
    ]
    table["value"] = pd.Series([c[0] if len(c) == 1 else c for c in cells], table.index, object)
    if result.effects is not None:
        table["effect"] = result.effects[i, order]
        table.attrs = row_outcome(result, i)
    if result.shapley is not None:
        table["shapley"] = result.shapley[i, order]
    if result.firm is not None:
        table["firm"] = result.firm[i, order]
    if pd.api.types.is_integer(label := result.data.index[i]) and label != i:
        table.attrs["label"] = int(label)
        table.columns.name = f"row labelled {label}"
    return table


def row_outcome(result: Result, i: int) -> dict[Hashable, Any]:
    """Give a row's followed "output", its "prediction", and the "truth" if it is known."""
    column = result.followed[i]
    truth = None
    if result.target is not None:
        labels = pd.DataFrame(result.target).iloc[i].tolist()
        truth = labels[0 if len(labels) == 1 else min(column, len(labels) - 1)]
        if result.against is not None and len(labels) > 1:
            truth -= labels[result.against]
        if result.task is SURVIVAL:
            truth = tuple(result.outcomes[i].tolist())
    output = result.run.outputs[column] if result.against is None else result.run.output
    return {"output": output, "prediction": float(result.followed_prediction[i]), "truth": truth}


def row_title(result: Result, i: int) -> str:
    label = result.data.index[i]
    is_position = isinstance(label, int | np.integer) and label == i
    return f"Row {i}" if is_position else f"Row at position {i}, labelled {cell_text(label)}"


def with_value(result: Result, f: int, i: int) -> str:
    """Name a feature with its value in one row. A set shows that of its leading column."""
    leader, *others = result.columns[result.names[f]]
    if others and not result.is_set(f):
        return result.title(f)
    is_level = result.column(leader, np.array([i])).kind == "level"
    value = value_text(result.series(leader).iloc[i], is_level)
    return f"{leader} = {value} (+{len(others)} tied)" if others else f"{result.title(f)} = {value}"


def outcome_sentence(result: Result, i: int) -> str:
    """Say what the model predicted for a row, and what was true."""
    outcome = row_outcome(result, i)
    value = outcome["prediction"]
    name = prediction_scale(result).name(result.followed[i])
    parts = [f"{capitalised(name)} is {prediction_scale(result).text(value)}"]
    if result.run.output is None and result.predictions is not None:
        chosen = int(leading_class(result.predictions[[i]])[0])
        if chosen != result.followed[i]:
            parts.append(f"the model chose {cell_text(result.run.outputs[chosen])}")
    if isinstance(outcome["truth"], tuple):
        time, event = outcome["truth"]
        parts.append(f"{'the event came' if event else 'it was censored'} at {value_text(time)}")
    elif outcome["truth"] is not None:
        parts.append(f"the truth is {value_text(outcome['truth'], result.task.categorical)}")
    return f"{'; '.join(parts)}."


def unusual_rows(result: Result) -> list[str]:
    """Give a detector's highest scores, each with its first reason."""
    if result.task is not ANOMALY or result.are_pairs or not len(result.scored):
        return []
    scores = result.followed_prediction[result.scored]
    lines = []
    if len(scores) > 1:
        of_sample = " of this sample" if result.run.sampled_from > len(scores) else ""
        median = weighted_median(result, result.followed_prediction, result.scored)
        lines.append(f"The median score{of_sample} is {number(median)}. The highest:")
    for k in np.argsort(-scores, kind="stable")[:_MOST_UNUSUAL]:
        i = result.scored[k]
        why = reasons(result.select(np.array([i])), 1, "up").sentence
        reason = next(iter(why), "no single feature raises it.")
        lines.append(f"{row_title(result, i)} (score {number(scores[k])}): {reason}")
    return lines
