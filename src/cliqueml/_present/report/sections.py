"""What the report's sections show, as plain data for the template."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cliqueml._answers.errors import errors
from cliqueml._answers.formatting import cell_text
from cliqueml._answers.output_scale import known_time_unit
from cliqueml._answers.pairs.pairs import clear_pairs
from cliqueml._answers.regions.regions import region_details, region_headline, region_ratios
from cliqueml._answers.summary import words
from cliqueml._answers.summary.loss_words import measure_of, rises
from cliqueml._answers.summary.means import ranking_of
from cliqueml._note import Note, fill, option
from cliqueml._present.findings import Findings
from cliqueml._present.report import charts
from cliqueml._present.report.formats import Format
from cliqueml._question.tasks import SURVIVAL
from cliqueml._result.result import Result
from cliqueml._result.run import settings_of
from cliqueml._stats.rules import Rule
from cliqueml._stats.slices import halves
from cliqueml._typing import Array

MOST_FEATURES = 200
_REGIONS = 12
_PAIRS = 15
_DIRECTIONS = {"up": "↑ raises", "down": "↓ lowers", "mixed": "mixed", "none": "", None: ""}
_PAIR_DIRECTIONS = _DIRECTIONS | {"up": "↑ boost", "down": "↓ damp"}
_SURVIVAL_DIRECTIONS = _DIRECTIONS | {"up": "↑ longer, less risk", "down": "↓ shorter, more risk"}
_HIDDEN = {"score", "loss_score", "classes", "outputs", "conditional", "grid_digest", "times"}
_NO_EFFECTS = Note(
    "no_effects",
    "This result was saved by cliqueml 1.0.0.",
    "Run it again to see predictions, and which way each feature pushes.",
)
_NO_UNIT = Note("no_unit", "The unit of time is unknown.", fill("Name it with {}.", option("unit")))


def leading_names(result: Result) -> list[Hashable]:
    return list(ranking_of(result).index[:MOST_FEATURES])


def pair_names(pairs: Result) -> tuple[list[Hashable], list[Hashable]]:
    """Give the pairs that the findings name, and the other leading ones."""
    clear = clear_pairs(pairs)
    told = [name for name in ranking_of(pairs).index if name in clear][:_PAIRS]
    others = [name for name in ranking_of(pairs).index if name not in clear]
    return told, others[: _PAIRS - len(told)]


def ranking(found: Findings, names: Sequence[Hashable]) -> dict[str, Any]:
    result = found.result
    sizes = rises(result, names, result.scored)
    write = Format.of_sizes(sizes[:, 0], measure_of(result.run).unit)
    bare = replace(write, unit="")
    labelled = result.run.labelled
    directions = dict(found.summary.direction.items())
    wording = _SURVIVAL_DIRECTIONS if result.task is SURVIVAL else _DIRECTIONS
    wording = _PAIR_DIRECTIONS if result.are_pairs else wording
    lines = []
    for name, (size, low, high) in zip(names, sizes, strict=True):
        line = {
            "name": result.title(result.position(name)),
            "sizes": (size, low, high),
            "figure": write(size, signed=labelled),
            "interval": "" if np.isnan(low) else f"{bare(low)} to {bare(high)}",
            "direction": found.shapes.get(name)
            or wording.get(directions[name], f"↑ if {cell_text(directions[name])}"),
            "verdict": found.verdicts.get(name),
        }
        lines.append(line)
    return {
        "lines": lines,
        "scale": charts.Strip(sizes),
        "heading": "Rise in error" if labelled else "Importance",
        "has_tests": found.tests is not None,
        "has_directions": result.effects is not None and result.run.output is not None,
    }


def push_cards(found: Findings) -> list[dict[str, Any]]:
    """With several classes, the directions are in each class's card instead."""
    result = found.result
    if result.run.output is None:
        return []
    return [
        {
            "name": result.title(result.position(name)),
            "sentence": sentence,
            "chart": charts.effect_chart(result, result.position(name)),
            "is_real": found.tests is None or found.verdicts.get(name) in ("yes", "in doubt"),
        }
        for name, sentence in zip(found.summary.index, found.directions, strict=False)
        if sentence
    ]


def pair_section(pairs: Findings) -> dict[str, Any]:
    told, others = pair_names(pairs.result)
    return {"ranking": ranking(pairs, told + others), "n_told": len(told)}


def region_cards(found: Findings) -> list[dict[str, Any]]:
    result = found.result
    cards = []
    for region in found.regions[:_REGIONS]:
        details = ". ".join(region_details(result, region))
        ratio, *interval = region_ratios(result, region)
        elsewhere = 1 / measure_of(result.run).ratio(region.ratio)
        card = {
            "name": result.title(result.position(region.feature)),
            "short": f"{region_headline(result, region)}.",
            "more": details and f"{details}.",
            "bars": _sides([1, elsewhere], [ratio, "1×"] if elsewhere else ["all", "none"]),
            "interval": interval if elsewhere else None,
            "alternatives": region.alternatives,
            "rows": _rows_behind(result, region.inside),
            "rule": _in_full(region.rule),
        }
        cards.append(card)
    return cards


def failure_cards(found: Findings) -> list[dict[str, Any]]:
    result = found.result
    measure = measure_of(result.run)
    cards = []
    for one in found.failures:
        first, _, *more = errors.sentences(result, one)  # The bars stand for the second.
        losses = np.array([one.loss_inside, one.loss_outside])
        card = {
            "sentence": f"{first}.",
            "more": " ".join(f"{text}." for text in more),
            "bars": _sides(measure.size(losses), list(map(measure.text, losses))),
            "rows": _rows_behind(result, one.slice.inside),
            "rule": _in_full(one.slice.rule),
        }
        cards.append(card)
    return cards


def for_analyst(found: Findings) -> dict[str, Any]:
    """Give the notes in full, advice on the model's failures, and how the run was made."""
    result = found.result
    notes = [
        *result.notes,
        found.caution,
        found.skipped_pairs,
        _NO_EFFECTS if result.effects is None else None,
        _NO_UNIT if result.task is SURVIVAL and not known_time_unit(result) else None,
    ]
    texts = [note.shown() for note in notes if note]
    for failure in found.failures:
        if advice := errors.advice(result, failure):
            texts.append(f"Where {failure.slice.rule.in_short}. {advice}.")
    if found.why_no_regions:
        texts.append(found.why_no_regions)
    recorded = settings_of(result.run).items()
    shown = {
        key: value for key, value in recorded if value not in (None, []) and key not in _HIDDEN
    }
    return {"notes": texts, "run": words.run_sentence(found.whole), "details": shown}


def _in_full(rule: Rule) -> str | None:
    return None if rule.in_short == str(rule) else str(rule)


def _sides(sizes: Any, texts: list[str]) -> list[dict[str, Any]]:
    return charts.bars(["There", "Elsewhere"], sizes, texts)


def _rows_behind(result: Result, inside: Array) -> str:
    """Say which rows a rule picks, and on which its figures were measured."""
    confirming = inside[halves(result.scored_design)[1]]
    return (
        f"The rule fits {inside.sum():,} of {len(inside):,} rows. The bars come from those kept "
        f"back to check it: {confirming.sum():,} there and {(~confirming).sum():,} elsewhere."
    )
