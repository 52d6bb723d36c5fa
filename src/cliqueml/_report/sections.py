"""What the report's sections show, as plain data for the template."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._analysis.regions import halves
from cliqueml._method.tasks import SURVIVAL
from cliqueml._note import Note, fill, option
from cliqueml._report import charts
from cliqueml._report.formats import Format
from cliqueml._result import errors, evidence, pushes, words
from cliqueml._result.contents import Contents
from cliqueml._result.directions import direction_table
from cliqueml._result.figures import cell_text
from cliqueml._result.sizes import measure_of, rises
from cliqueml._typing import Array

MOST_FEATURES = 200
_PUSHES = 6
_REGIONS = 12
_PAIRS = 15
_DIRECTIONS = {"up": "↑ raises", "down": "↓ lowers", "mixed": "mixed", "none": "", None: ""}
_PAIR_DIRECTIONS = _DIRECTIONS | {"up": "↑ boost", "down": "↓ damp"}
_SURVIVAL_DIRECTIONS = _DIRECTIONS | {"up": "↑ longer, less risk", "down": "↓ shorter, more risk"}
_HIDDEN_SETTINGS = {
    "score",
    "loss_score",
    "classes",
    "outputs",
    "conditional",
    "grid_digest",
    "times",
}
_NO_EFFECTS = Note(
    "no_effects",
    "This result was saved by cliqueml 1.0.0.",
    "Run it again to see predictions, and which way each feature pushes.",
)
_NO_UNIT = Note("no_unit", "The unit of time is unknown.", fill("Name it with {}.", option("unit")))


def leading_names(contents: Contents) -> list[Hashable]:
    return list(contents.ranking.index[:MOST_FEATURES])


def pair_names(pairs: Contents) -> tuple[list[Hashable], list[Hashable]]:
    """Give the pairs that the findings name, and the other leading ones."""
    clear = evidence.clear_pairs(pairs)
    told = [name for name in pairs.ranking.index if name in clear][:_PAIRS]
    others = [name for name in pairs.ranking.index if name not in clear]
    return told, others[: _PAIRS - len(told)]


def ranking(
    contents: Contents, names: Sequence[Hashable], tests: pd.DataFrame | None
) -> dict[str, Any]:
    sizes = rises(contents, names, contents.scored)
    write = Format.of_sizes(sizes[:, 0], measure_of(contents.settings).unit)
    bare = replace(write, unit="")
    labelled = contents.settings["labelled"]
    directions = list(direction_table(contents, contents.scored).direction)
    wording = _SURVIVAL_DIRECTIONS if contents.task is SURVIVAL else _DIRECTIONS
    wording = _PAIR_DIRECTIONS if contents.are_pairs else wording
    verdicts = {} if tests is None else _verdicts(contents, tests)
    lines = []
    for name, (size, low, high) in zip(names, sizes, strict=True):
        f = contents.position(name)
        line = {
            "name": contents.title(f),
            "sizes": (size, low, high),
            "figure": write(size, signed=labelled),
            "interval": "" if np.isnan(low) else f"{bare(low)} to {bare(high)}",
            "direction": wording.get(directions[f], f"↑ if {cell_text(directions[f])}"),
            "real": verdicts.get(name, "not clear"),
        }
        lines.append(line)
    return {
        "lines": lines,
        "scale": charts.Scale(sizes),
        "heading": "Rise in error" if labelled else "Importance",
        "has_tests": tests is not None,
        "has_directions": contents.effects is not None and contents.settings["output"] is not None,
    }


def _verdicts(contents: Contents, tests: pd.DataFrame) -> dict[Hashable, str]:
    doubtful = evidence.doubtful(contents)
    found = {
        name: "in doubt" if name in doubtful else "yes" for name in tests.index[tests.selected]
    }
    return found | {
        name: "near-copy" for copies in tests.get("alternatives", []) for name in copies
    }


def push_cards(contents: Contents, tests: pd.DataFrame | None) -> list[dict[str, Any]]:
    """With several classes, the directions are in each class's card instead."""
    if contents.effects is None or contents.settings["output"] is None:
        return []
    cards = []
    for name in contents.ranking.index[:_PUSHES]:
        f = contents.position(name)
        if text := pushes.push(contents, f, contents.scored):
            card = {
                "name": contents.title(f),
                "sentence": f"{contents.title(f)}: {text}.",
                "chart": charts.effect_chart(contents, f),
                "is_real": tests is None or name in tests.index[tests.selected],
            }
            cards.append(card)
    return cards


def region_cards(contents: Contents) -> list[dict[str, Any]]:
    cards = []
    for region in words.by_effect(contents.regions())[:_REGIONS]:
        headline = pushes.region_headline(contents, region)
        more = pushes.region_sentence(contents, region).removeprefix(headline)[2:]
        ratio, *interval = pushes.region_ratios(contents, region)
        elsewhere = 1 / measure_of(contents.settings).ratio(region.ratio)
        card = {
            "name": contents.title(contents.position(region.feature)),
            "short": f"{headline}.",
            "more": more and f"{more[0].upper()}{more[1:]}.",
            "bars": _sides([1, elsewhere], [ratio, "1×"] if elsewhere else ["all", "none"]),
            "interval": interval if elsewhere else None,
            "alternatives": region.alternatives,
            "rows": _rows_behind(contents, region.inside),
        }
        cards.append(card)
    return cards


def failure_cards(contents: Contents, failures: list[errors.Failure]) -> list[dict[str, Any]]:
    measure = measure_of(contents.settings)
    cards = []
    for one in failures:
        losses = np.array([one.loss_inside, one.loss_outside])
        card = {
            "sentence": f"{errors.headline(contents, one)}.",
            "bars": _sides(measure.size(losses), list(map(measure.text, losses))),
            "rows": _rows_behind(contents, one.slice.inside),
        }
        cards.append(card)
    return cards


def pair_section(contents: Contents) -> dict[str, Any] | None:
    pairs = contents.pairs
    if pairs is None:
        return None
    told, others = pair_names(pairs)
    return {
        "sentences": pushes.pair_findings(contents),
        "ranking": ranking(pairs, told + others, evidence.usual_tests(pairs)),
        "n_told": len(told),
    }


def for_analyst(
    contents: Contents, more_notes: list[Note], failures: list[errors.Failure]
) -> dict[str, Any]:
    """Give the notes in full, advice on the model's failures, and the settings."""
    settings = contents.settings
    lacks_unit = contents.task is SURVIVAL and pushes.time_unit(contents).startswith("units of")
    notes = [*contents.notes, *more_notes, words.skipped_pairs(settings)]
    notes += [_NO_EFFECTS] * (contents.effects is None) + [_NO_UNIT] * lacks_unit
    texts = [note.shown() for note in notes if note]
    for failure in failures:
        if advice := errors.advice(contents, failure):
            texts.append(f"Where {failure.slice.rule}. {advice}.")
    if not contents.regions() and (reason := contents.why_no_regions()):
        texts.append(reason)
    shown = {k: v for k, v in settings.items() if v not in (None, []) and k not in _HIDDEN_SETTINGS}
    return {"notes": texts, "run": words.run_sentence(contents), "settings": shown}


def _sides(sizes: Any, texts: list[str]) -> list[dict[str, Any]]:
    return charts.bars(["There", "Elsewhere"], sizes, texts)


def _rows_behind(contents: Contents, inside: Array) -> str:
    """Say which rows a rule picks, and on which its figures were measured."""
    confirming = inside[halves(contents.scored_design)[1]]
    return (
        f"The rule fits {inside.sum():,} of {len(inside):,} rows. The bars come from those kept "
        f"back to check it: {confirming.sum():,} there and {(~confirming).sum():,} elsewhere."
    )
