"""Which way a result's features and pairs push, in words."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from cliqueml._answers.directions.directions import by_output
from cliqueml._answers.formatting import cell_text, told_apart
from cliqueml._answers.output_scale import effect_scale
from cliqueml._result.result import Result
from cliqueml._result.run import Run
from cliqueml._stats.directions import Direction
from cliqueml._typing import Array

_CLASSES_IN_SENTENCE = 2
#: A rule's figures come from the rows that did not choose it.
CHECKING_ROWS = "the half of the rows kept to check this"


def with_class_weights(run: Run) -> str:
    """Give what follows a mean over rows, which the plain mean would not bear out."""
    return ", with the class weights" if run.class_weight else ""


def weighting(by_row: bool, by_class: bool) -> str:
    """Give the sentences, each after a space, that say how a result's rows count."""
    rows = " Rows count by their weights." if by_row else ""
    classes = (
        " The classes are weighted, so rows of some classes count for more." if by_class else ""
    )
    return rows + classes


def _clause(result: Result, direction: Direction, k: int) -> str:
    """Only a number that the model gave for these very rows is worded as a what-if."""
    output = effect_scale(result).name(k)
    if direction.kind == "mixed":
        return f"its direction is mixed: it can raise or lower {output}"
    sign = -1 if direction.kind == "down" else 1
    if direction.kind == "level" and direction.change:
        sign = np.sign(direction.change)
    if not sign * direction.change > 0:
        return _tendency(result, direction, output)
    are_levels = direction.kind == "level" and not pd.isna(direction.end)
    start, end = told_apart(direction.start, direction.end, are_levels)
    outcome = f"{'raises' if sign > 0 else 'lowers'} {output} by {effect_scale(result).amount(direction.change)}"
    if result.run.output is not None:
        outcome += with_class_weights(result.run)
    if direction.kind == "level" or (start, end) == ("0", "1"):
        return f"being {end} rather than {start} {outcome}"
    return f"going from {start} to {end} {outcome}"


def _tendency(result: Result, direction: Direction, output: str) -> str:
    if direction.kind == "level":
        return f"its effect on {output} is highest in the rows where it is {cell_text(direction.label)}"
    than = "" if result.centres is None else " than similar rows"
    side = "higher" if direction.kind == "up" else "lower"
    return f"its effect on {output} is {side} in rows with a higher value{than}"


def _pair_clause(result: Result, f: int, k: int, direction: Direction) -> str:
    output = effect_scale(result).name(k)
    if direction.kind == "mixed":
        return f"each changes what the other does to {output}"
    first, second = result.names[f]
    size = f"{effect_scale(result).amount(direction.change)} {'more' if direction.change > 0 else 'less'}"
    return (
        f"comparing rows where {first} is {direction.start[1]} with those where it is "
        f"{direction.start[0]}, the pair adds {size} to {output} if {second} is "
        f"{direction.end[1]} than if it is {direction.end[0]}"
    )


def push(result: Result, f: int, rows: Array) -> str | None:
    """Say which way a feature pushes these rows and how far, or None if it does not."""
    if result.effects is None:
        return None
    found = {k: one for k, one in by_output(result, f, rows).items() if one.kind != "none"}
    if not found:
        return None
    rows_of = "in rows of class" if result.run.labelled else "in rows predicted as"
    if result.are_pairs:
        k, direction = next(iter(found.items()))
        clause = _pair_clause(result, f, k, direction)
        if result.run.output is not None:
            return clause
        return f"{rows_of} {cell_text(result.run.outputs[k])}, {clause}"
    if len(result.columns[result.names[f]]) > 1:
        weights = result.design.weights[rows]
        size = effect_scale(result).amount(
            np.average(np.abs(result.effects[rows, f]), weights=weights)
        )
        return f"its columns together move {effect_scale(result).name()} by {size} on average"
    if result.run.output is not None:
        return next(_clause(result, one, k) for k, one in found.items())
    clear = [(k, one) for k, one in found.items() if one.kind != "mixed"]
    clauses = [
        f"{rows_of} {cell_text(result.run.outputs[k])}, {_clause(result, one, k)}"
        for k, one in clear[:_CLASSES_IN_SENTENCE]
    ]
    return "; ".join(clauses) or "its direction is mixed within every class"


def push_sentence(result: Result, name: Hashable) -> str | None:
    """Say which way a feature pushes all scored rows, if it does."""
    f = result.position(name)
    clause = push(result, f, result.scored)
    return clause and f"{result.title(f)}: {clause}."
