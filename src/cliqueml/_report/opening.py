"""The plain sentences that open the report, each with the place of its picture."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._method.tasks import SURVIVAL
from cliqueml._result import errors, evidence, words
from cliqueml._result.contents import Contents
from cliqueml._result.figures import joined, number
from cliqueml._typing import Settings

_MEANINGS = {
    "squared_error": "the square of the gap between the prediction and the truth",
    "absolute_error": "the gap between the prediction and the truth",
    "brier": "the squared gap between each predicted chance and what happened (0 or 1), so 0 is perfect",
    "log_loss": "how surprised the model was by what happened, so 0 is perfect",
    "zero_one": "1 for a wrong class, and 0 for the right one",
    "hinge": "how far a row falls short of lying safely on the right side of the decision",
    "pinball": "the gap between the prediction and the truth, weighted so that the wanted quantile does best",
    "integrated_brier": "the squared gap between the predicted chance of lasting and what happened, averaged over time",
    **dict.fromkeys(
        ["poisson", "gamma", "tweedie"],
        "the gap between the prediction and the truth, allowing larger values to vary more",
    ),
}


@dataclass(frozen=True)
class Finding:
    question: str
    sentences: list[str]
    anchor: str


def loss_meaning(settings: Settings) -> str:
    return _MEANINGS.get(settings["loss"], "a measure that the author of this report chose")


def target_name(contents: Contents) -> str:
    if contents.task is SURVIVAL:
        return "survival"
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
    return text


def findings(
    contents: Contents, tests: pd.DataFrame | None, cards: dict[str, Any]
) -> list[Finding]:
    labelled = contents.settings["labelled"]
    regions = [card["short"] for card in cards["regions"][:2]] or [
        "No rule clearly says where one matters more."
        + " The rows or groups are too few to tell." * bool(contents.why_no_regions())
    ]
    failures = [card["sentence"] for card in cards["failures"][:2]] or [
        errors.why_no_failures(contents) or "Its errors show no clear pattern."
    ]
    directions = [card["sentence"] for card in cards["pushes"][:3]]
    which_way = Finding("Which way?", directions, "directions")
    has_many_classes = len(contents.settings["classes"] or []) > 2
    if cards["classes"] and has_many_classes and contents.settings.get("output") is None:
        which_way = Finding("Which way?", ["That differs from class to class."], "classes")
    pairs = cards["pairs"]["sentences"][:2] if cards["pairs"] else []
    found = [
        Finding("How good is the model?", _quality(contents), "errors" if labelled else "reading"),
        Finding("What matters?", _leaders(contents), "ranking"),
        which_way,
        Finding("Is it real?", [] if tests is None else _significant(contents, tests), "ranking"),
        Finding("Where does it matter?", regions, "regions"),
        Finding("What works together?", pairs, "pairs"),
        Finding("Where does the model fail?", failures if labelled else [], "errors"),
    ]
    return [finding for finding in found if finding.sentences]


def _quality(contents: Contents) -> list[str]:
    settings = contents.settings
    score = settings["score"]
    if not settings["labelled"]:
        return [
            "These rows have no known outcome, so this report says what moves the model, not whether it is right."
        ]
    if score is None:
        return []
    lead = "On these rows" if settings["cv"] is None else "On rows that it had not seen"
    lead = words.whole_run(settings) or lead
    value = score["value"]
    if score["metric"] == "accuracy":
        return [
            f"{lead}, it picks the right class {value:.0%} of the time. "
            f"Always guessing the commonest gives {score['baseline']:.0%}."
        ]
    if score["metric"] == "concordance":
        return [
            f"{lead}, it tells which of two lasts longer {value:.0%} of the time. Guessing gives 50%."
        ]
    skill = (settings.get("loss_score") or score)["skill"]
    if skill <= 0:
        return [f"{lead}, it does no better than one constant guess."]
    text = [
        f"{lead}, its error is {min(skill, 0.99):.0%}{' or more' * (skill > 0.995)} "
        "lower than that of the best constant guess."
    ]
    if contents.residuals is not None and settings["loss"] != "pinball":
        rows = contents.scored
        miss = np.average(np.abs(contents.residuals[rows]), weights=contents.design.weights[rows])
        article = "Here, a" if "selected_from" in settings else "A"
        text.append(f"{article} prediction is off by {number(miss)} on average.")
    return text


def _leaders(contents: Contents) -> list[str]:
    ranking = contents.ranking.rename(index=lambda name: contents.title(contents.position(name)))
    text = [words.leaders_sentence(ranking)]
    first = ranking.iloc[0]
    if first.ci_low > 0 and first.relative > 0:
        rise = f"rise by {share(first.relative)}"
        if first.relative >= 1:
            rise = f"be {1 + first.relative:,.{int(first.relative < 9)}f} times as large"
        change = "were swapped for other rows' values"
        if contents.are_pairs:
            change = "merely added up"
        elif evidence.is_conditional(contents):
            change = "were swapped for the values of similar rows"
        text.append(f"If {ranking.index[0]} {change}, its error would {rise}.")
    return text


def share(value: float) -> str:
    return f"{value:,.{int(abs(value) < 0.0995)}%}".replace("-0.0%", "0.0%")


def _significant(contents: Contents, tests: pd.DataFrame) -> list[str]:
    names = [contents.title(contents.position(name)) for name in tests.index[tests.selected]]
    unit = "pair" if contents.are_pairs else "feature"
    if not names:
        return [f"No {unit} stands out from chance."]
    listed = joined(names if len(names) <= 5 else [*names[:4], f"{len(names) - 4:,} more"])
    does = "help the model"
    doubt = "Some may only stand in for a similar feature."
    if evidence.is_conditional(contents):
        does = "add something that the other features do not"
        doubt = "Some of these tests are in doubt."
    counted = f"{len(names):,} of {len(tests):,} {unit}s"
    text = f"{counted} {does} by more than chance would explain: {listed}."
    return [text, doubt] if evidence.caution(contents, tests) else [text]
