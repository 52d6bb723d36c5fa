"""What the commands print."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from cliqueml._analysis.regions import region_table
from cliqueml._files.tables import Reading
from cliqueml._messages import listing
from cliqueml._result import errors, evidence, pushes, words
from cliqueml._result.contents import Contents
from cliqueml._result.directions import by_output
from cliqueml._result.explanation import Explanation
from cliqueml._terminal import printable

_SHOWN_REGIONS = 8
_SHOWN_DIRECTIONS = 5


def describe_reading(path: Path, reading: Reading) -> str:
    kinds = [
        f"{len(names)} {kind}" + (f" ({listing(names, 4)})" if kind != "number" else "")
        for kind, names in reading.kinds().items()
    ]
    lines = [
        f"Read {path.name}: {reading.format}.",
        f"  {len(reading.frame):,} rows. Columns: {', '.join(kinds)}.",
        f"  Row label: {'the position, from 0' if reading.label is None else f'{reading.label!r}, an identifier'}.",
        *[f"  Left out: {reading.left_out:,} rows with no target."] * bool(reading.left_out),
        *(f"  {remark}" for remark in reading.remarks),
    ]
    return printable("\n".join(lines)) + "\n"


def as_text(explanation: Explanation, files: list[str]) -> str:
    contents = explanation._contents
    summary = explanation.summary()
    regions = words.by_effect(contents.regions())
    lines = [f"Explained {words.run_sentence(contents)}.", *words.quality(contents)]
    if unusual := words.unusual_rows(contents):
        lines += ["", "\n  ".join(unusual)]
    leading = words.leading_table(contents, summary)
    tests = evidence.usual_tests(contents)
    if tests is not None:
        marks = tests.selected.map({True: "yes", False: "no"})
        marks[tests.selected & tests.index.isin(evidence.doubtful(contents))] = "in doubt"
        leading["significant"] = marks.reindex(summary.index).to_numpy()[: len(leading)]
    with pd.option_context("display.max_colwidth", None):
        table = leading.to_string()
    lines += ["", *words.leaders(contents), words.importance_key(contents), table, ""]
    if tests is not None:
        caution = evidence.caution(contents, tests)
        lines += [
            f"Significant: it {evidence.question(contents)} ({tests.selected.sum():,} of "
            f"{len(tests):,} features, at a false discovery rate of 5%).",
            *([caution.shown()] if caution else []),
            "",
        ]
    if directions := pushes.feature_sentences(contents, summary.index[:_SHOWN_DIRECTIONS]):
        lines += ["Which way they push:", *(f"  {sentence}" for sentence in directions), ""]
    if firmness := words.firmness(contents):
        lines += [firmness, ""]
    lines.append("Where the model relies on them:" if regions else "No region was confirmed.")
    if not regions and (reason := contents.why_no_regions()):
        lines.append(f"  {reason}")
    for region in regions[:_SHOWN_REGIONS]:
        facts = [f"{region.inside.sum():,} of {len(region.inside):,} rows"]
        if region.mean_outside:
            facts.append("95% interval {1} to {2}".format(*pushes.region_ratios(contents, region)))
        if region.alternatives:
            facts.append(f"{listing(region.alternatives, 3)} would pick nearly the same rows")
        lines += [f"  {pushes.region_sentence(contents, region)}", f"    ({'; '.join(facts)})"]
    lines += [f"  ... and {len(regions) - _SHOWN_REGIONS} more"] * (len(regions) > _SHOWN_REGIONS)
    lines += _pair_lines(contents)
    if contents.settings["labelled"] and (failures := _failure_lines(contents)):
        lines += ["", "Where the model fails:", *(f"  {one}" for one in failures)]
    lines += [f"\nNote: {note.shown()}" for note in contents.notes]
    if files:
        lines += ["", *(f"Wrote {path}" for path in files)]
    return printable("\n".join(lines))


def _failure_lines(contents: Contents) -> list[str]:
    lines = errors.growth(contents)
    for one in errors.find_failures(contents):
        lines.append(f"{errors.headline(contents, one)} ({one.slice.inside.sum():,} rows).")
        if advice := errors.advice(contents, one):
            lines.append(f"  {advice}.")
    return lines


def _pair_lines(contents: Contents) -> list[str]:
    if skipped := words.skipped_pairs(contents.settings):
        return ["", skipped.shown()]
    if contents.pairs is None:
        return []
    return ["", "What works together:", *(f"  {one}" for one in pushes.pair_findings(contents))]


def _pairs(explanation: Explanation) -> Any:
    if explanation.pairs is None:
        return None
    table = explanation.pairs.summary()
    if (tests := evidence.usual_tests(explanation.pairs._contents)) is not None:
        table = table.join(tests.drop(columns="mean"))
    return records(table.reset_index(names="pair"))


def records(table: pd.DataFrame) -> Any:
    """JSON has no NaN or infinity, so both become null."""
    return json.loads(
        table.to_json(orient="records", date_format="iso", double_precision=15, default_handler=str)
    )


def _directions(explanation: Explanation) -> Any:
    """List each feature's direction and its size, for every output that the effects follow."""
    contents = explanation._contents
    if contents.effects is None:
        return None
    outputs = contents.settings["outputs"]
    lines = [
        (name, outputs[k], one.label, one.change, one.start, one.end)
        for name in contents.ranking.index
        for k, one in by_output(contents, contents.position(name), contents.scored).items()
    ]
    columns = ["feature", "output", "direction", "change", "from", "to"]
    return records(pd.DataFrame(lines, columns=columns, dtype=object))


def as_json(explanation: Explanation, files: list[str], reading: Reading | None = None) -> str:
    settings = dict(explanation.settings)
    contents = explanation._contents
    tests = evidence.usual_tests(contents)
    caution = evidence.caution(contents, tests)
    regions = contents.regions()
    found = {
        "input": reading and {
            "format": reading.format, "columns": reading.kinds(), "row_label": reading.label,
            "rows_left_out": reading.left_out, "remarks": reading.remarks,
        },
        "n_rows": len(explanation),
        "task": settings["task"],
        "engine": explanation.engine,
        "score": settings.pop("score"),
        "loss_score": settings.pop("loss_score", None),
        "features": records(explanation.summary().reset_index()),
        "significance": None if tests is None else {
            "question": evidence.question(contents),
            "caution": caution and str(caution),
            "features": records(tests.reset_index()),
        },
        "directions": _directions(explanation),
        "pairs": _pairs(explanation),
        "errors": records(errors.error_table(contents)) if settings["labelled"] else None,
        "regions": records(region_table(regions, partial(pushes.region_sentence, contents))),
        "why_no_regions": None if regions else contents.why_no_regions(),
        "notes": [note.shown() for note in contents.notes],
        "settings": settings,
        "files": files,
    }  # fmt: skip
    return json.dumps(found, indent=2, default=str, allow_nan=False)
