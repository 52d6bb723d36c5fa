"""The plain sentences that open the report."""

from typing import Any

import pandas as pd

from cliqueml._answers.directions import pushes
from cliqueml._answers.errors import errors
from cliqueml._answers.formatting import listed
from cliqueml._answers.significance import evidence
from cliqueml._present.findings import Findings
from cliqueml._question.tasks import ANOMALY, SURVIVAL
from cliqueml._result.result import Result


def target_name(result: Result) -> str | None:
    if result.task is SURVIVAL:
        return "survival"
    if result.task is ANOMALY:
        return "the anomaly score"
    name = result.target.name if isinstance(result.target, pd.Series) else None
    return None if name is None else str(name)


def source_sentence(found: Findings) -> str:
    result = found.whole
    run = result.run
    n_rows, n_features = result.values.shape
    text = f"{n_rows:,} rows and {n_features:,} {'pairs' if result.are_pairs else 'features'}"
    if run.sampled_from > n_rows:
        text += f", sampled from {run.sampled_from:,} rows"
    text += f", from {run.source}." if run.source is not None else "."
    if len(found.result.names) != n_features:
        text += f" Some features are tied, so they count as {len(found.result.names):,}."
    if left_out := run.rows_left_out:
        text += f" {left_out:,} more rows were left out, because their target is missing."
    if n_unscored := n_rows - len(result.scored):
        text += f" {n_unscored:,} of the rows only trained the model, and are not explained."
    return text + pushes.weighting(result.weights is not None, bool(run.class_weight))


def questions(found: Findings, cards: dict[str, Any]) -> list[tuple[str, str, list[str]]]:
    """Give each question that has an answer, the section with its picture, and its sentences."""
    result = found.result
    labelled = result.run.labelled
    first = "What does the score say?" if result.task is ANOMALY else "How good is the model?"
    asked = [
        (first, "errors" if labelled else "reading", found.quality),
        ("Which rows are unusual?", "inspector", cards["unusual"]),
        ("Which way?", *_directions(result, cards)),
        ("Is it real?", "ranking", _significant(found)),
        ("Where does it matter?", "regions", _regions(found, cards)),
        ("What works together?", "pairs", list(found.pair_sentences[:2])),
        ("Where does the model fail?", "errors", _failures(found, cards) if labelled else []),
    ]
    return [(question, section, sentences) for question, section, sentences in asked if sentences]


def _directions(result: Result, cards: dict[str, Any]) -> tuple[str, list[str]]:
    if cards["classes"] and len(result.run.classes or []) > 2 and result.run.output is None:
        return "classes", ["That differs from class to class."]
    sentences = [card["sentence"] for card in cards["pushes"] if card["is_real"]][:3]
    if sentences and result.task is SURVIVAL:
        sentences.append("A shorter time means a higher risk.")
    return "directions", sentences


def _regions(found: Findings, cards: dict[str, Any]) -> list[str]:
    reason = " The rows or groups are too few to tell." if found.why_no_regions else ""
    headlines = [card["short"] for card in cards["regions"][:2]]
    return headlines or [f"No rule clearly says where one matters more.{reason}"]


def _failures(found: Findings, cards: dict[str, Any]) -> list[str]:
    sentences = [
        *found.error_patterns,
        *(f"{card['sentence']} {card['more']}".rstrip() for card in cards["failures"][:2]),
    ]
    if cards["confusions"]:
        sentences.append(cards["confusions"]["sentence"])
    return sentences or [
        errors.why_no_failures(found.result) or "No kind of row stands out with unexpected errors."
    ]


def _significant(found: Findings) -> list[str]:
    result = found.result
    if (tests := found.tests) is None:
        return []
    names = [result.title(result.position(name)) for name in tests.index[tests.selected]]
    unit = "pair" if result.are_pairs else "feature"
    if not names:
        return [f"No {unit} stands out from chance."]
    doubt = "Some may only stand in for a similar feature."
    if evidence.is_conditional(result):
        doubt = "Some of these tests are in doubt."
    text = f"{evidence.count_sentence(result, tests)}: {listed(names)}."
    return [text, doubt] if found.caution else [text]
