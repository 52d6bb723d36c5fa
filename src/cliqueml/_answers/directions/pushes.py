"""Which way a result's features and pairs push, in words."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from cliqueml._answers.directions.directions import by_output
from cliqueml._answers.formatting import capitalised, cell_text, told_apart
from cliqueml._answers.output_scale import effect_scale
from cliqueml._result.result import Result
from cliqueml._result.run import Run
from cliqueml._stats.directions import Direction
from cliqueml._typing import Array

_CLASSES_IN_SENTENCE = 2
_EXTREMES = {"valley": "lowest", "peak": "highest"}
#: A rule's figures come from the rows that did not choose it.
CHECKING_ROWS = "the rows kept to check this"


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


def _clause(result: Result, f: int, direction: Direction, k: int) -> str:
    """Only a number that the model gave for these very rows is worded as a what-if."""
    output = effect_scale(result).name(k)
    leader, *others = result.columns[result.names[f]]
    if direction.shape:
        return _shape_clause(result, direction, output)
    sign = -1 if direction.kind == "down" else 1
    if direction.kind == "level" and direction.change:
        sign = np.sign(direction.change)
    is_what_if = direction.kind != "mixed" and sign * direction.change > 0
    if others and not is_what_if:
        return f"its columns together can raise or lower {output}"
    if direction.kind == "mixed":
        return f"its direction is mixed: it can raise or lower {output}"
    if not is_what_if:
        return _tendency(result, direction, output)
    ends = [one[0] if others else one for one in (direction.start, direction.end)]
    start, end = told_apart(ends[0], ends[1], direction.kind == "level" and not pd.isna(ends[1]))
    is_choice = direction.kind == "level" or (start, end) == ("0", "1")
    move = f"being {end} rather than {start}" if is_choice else f"going from {start} to {end}"
    if others:
        subject = move if result.is_set(f) else f"{leader} {move}"
        move = f"{subject}, with the other {'column' if len(others) == 1 else 'columns'} following,"
    return f"{move} {_outcome(result, direction.change, output)}"


def _outcome(result: Result, change: float, output: str) -> str:
    verb = "raises" if change > 0 else "lowers"
    weighted = "" if result.run.output is None else with_class_weights(result.run)
    return f"{verb} {output} by {effect_scale(result).amount(change)}{weighted}"


def _shape_clause(result: Result, direction: Direction, output: str) -> str:
    most = _EXTREMES[str(direction.shape)]
    more = "higher" if direction.shape == "valley" else "lower"
    if not direction.turn:
        return f"{output} is {most} in the middle"
    (start, before), (turn, _), (end, after) = direction.turn
    amount = effect_scale(result).amount
    return (
        f"{output} is {most} in the middle, at {told_apart(turn, end)[0]}. It is {amount(before)} "
        f"{more} at {told_apart(start, turn)[0]}, and {amount(after)} {more} at "
        f"{told_apart(turn, end)[1]}{with_class_weights(result.run)}"
    )


def _tendency(result: Result, direction: Direction, output: str) -> str:
    if direction.kind == "level":
        return f"its effect on {output} is highest in the rows where it is {cell_text(direction.label)}"
    if result.centres is not None:
        verb = "raise" if direction.kind == "up" else "lower"
        return f"a value above that of similar rows tends to {verb} {output}"
    side = "higher" if direction.kind == "up" else "lower"
    return f"its effect on {output} is {side} in rows with a higher value"


def _pair_clause(result: Result, f: int, k: int, direction: Direction) -> str:
    output = effect_scale(result).name(k)
    if direction.kind == "mixed":
        return f"each changes what the other does to {output}"
    first, second = result.names[f]
    size = f"{effect_scale(result).amount(direction.change)} {'more' if direction.change > 0 else 'less'}"
    return (
        f"where {second} is {direction.end[1]}, {first} being {direction.start[1]} adds {size} to "
        f"{output} than elsewhere"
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
    if result.run.output is not None:
        ((k, one),) = found.items()
        if one.if_missing is None:
            return _clause(result, f, one, k)
        outcome = _outcome(result, one.if_missing, "it")
        return f"{_clause(result, f, one, k)}. A missing value {outcome}, against a known one"
    clear = [(k, one) for k, one in found.items() if one.kind != "mixed"]
    clauses = [
        f"{rows_of} {cell_text(result.run.outputs[k])}, {_clause(result, f, one, k)}"
        for k, one in clear[:_CLASSES_IN_SENTENCE]
    ]
    clauses[1:] = map(capitalised, clauses[1:])
    return ". ".join(clauses) or "its direction is mixed within every class"


def shapes(result: Result, names: Iterable[Hashable]) -> dict[Hashable, str]:
    """Describe those of the features whose curve turns just once."""
    if result.run.output is None or result.are_pairs:
        return {}
    found = {
        name: one.shape
        for name in names
        for one in by_output(result, result.position(name), result.scored).values()
    }
    return {name: f"{_EXTREMES[shape]} in the middle" for name, shape in found.items() if shape}


def push_sentence(result: Result, name: Hashable) -> str | None:
    """Say which way a feature pushes all scored rows, if it does."""
    f = result.position(name)
    clause = push(result, f, result.scored)
    return clause and f"{result.title(f)}: {clause}."
