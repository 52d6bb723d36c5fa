"""The plain sentences that open the report, each with the place of its picture."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from cliqueml._method.tasks import ANOMALY, SURVIVAL
from cliqueml._result import errors, evidence, pushes, words
from cliqueml._result.contents import Contents
from cliqueml._result.figures import listed


@dataclass(frozen=True)
class Finding:
    question: str
    sentences: list[str]
    anchor: str


def target_name(contents: Contents) -> str:
    if contents.task is SURVIVAL:
        return "survival"
    if contents.task is ANOMALY:
        return "the anomaly score"
    is_named = isinstance(contents.target, pd.Series) and contents.target.name is not None
    return str(contents.target.name) if is_named else "the model"  # type: ignore[union-attr]


def source_sentence(contents: Contents) -> str:
    settings = contents.settings
    n_rows, n_features = contents.values.shape
    text = f"{n_rows:,} rows and {n_features:,} {'pairs' if contents.are_pairs else 'features'}"
    if settings.get("sampled_from", 0) > n_rows:
        text += f", sampled from {settings['sampled_from']:,} rows"
    text += f", from {settings['source']}." if "source" in settings else "."
    if left_out := settings.get("rows_left_out"):
        text += f" {left_out:,} more rows were left out, because their target is missing."
    if n_unscored := n_rows - len(contents.scored):
        text += f" {n_unscored:,} of the rows only trained the model, and are not explained."
    return text + pushes.weighting(contents.weights is not None, bool(settings.get("class_weight")))


def findings(
    contents: Contents, tests: pd.DataFrame | None, cards: dict[str, Any]
) -> list[Finding]:
    labelled = contents.settings["labelled"]
    regions = [card["short"] for card in cards["regions"][:2]] or [
        "No rule clearly says where one matters more."
        + " The rows or groups are too few to tell." * bool(contents.why_no_regions())
    ]
    failures = cards["growth"] + [card["sentence"] for card in cards["failures"][:2]]
    failures += [cards["confusions"]["sentence"]] if cards["confusions"] else []
    directions = [card["sentence"] for card in cards["pushes"] if card["is_real"]][:3]
    if directions and contents.task is SURVIVAL:
        directions.append("A shorter time means a higher risk.")
    failures = failures or [errors.why_no_failures(contents) or "Its errors show no clear pattern."]
    which_way = Finding("Which way?", directions, "directions")
    has_many_classes = len(contents.settings["classes"] or []) > 2
    if cards["classes"] and has_many_classes and contents.settings.get("output") is None:
        which_way = Finding("Which way?", ["That differs from class to class."], "classes")
    pairs = cards["pairs"]["sentences"][:2] if cards["pairs"] else []
    first = "What does the score say?" if contents.task is ANOMALY else "How good is the model?"
    found = [
        Finding(first, words.quality(contents), "errors" if labelled else "reading"),
        Finding("Which rows are unusual?", cards["unusual"], "inspector"),
        Finding("What matters?", words.leaders(contents), "ranking"),
        which_way,
        Finding("Is it real?", [] if tests is None else _significant(contents, tests), "ranking"),
        Finding("Where does it matter?", regions, "regions"),
        Finding("What works together?", pairs, "pairs"),
        Finding("Where does the model fail?", failures if labelled else [], "errors"),
    ]
    return [finding for finding in found if finding.sentences]


def _significant(contents: Contents, tests: pd.DataFrame) -> list[str]:
    names = [contents.title(contents.position(name)) for name in tests.index[tests.selected]]
    unit = "pair" if contents.are_pairs else "feature"
    if not names:
        return [f"No {unit} stands out from chance."]
    does = "help the model"
    doubt = "Some may only stand in for a similar feature."
    if evidence.is_conditional(contents):
        does = "add something that the other features do not"
        doubt = "Some of these tests are in doubt."
    counted = f"{len(names):,} of {len(tests):,} {unit}s"
    text = f"{counted} {does} by more than chance would explain: {listed(names)}."
    return [text, doubt] if evidence.caution(contents, tests) else [text]
